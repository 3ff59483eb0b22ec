//! UPDATE and DELETE, and what they share with MERGE: a query that gives, for each row, its ID, the clause that
//! applies to it and its new values.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, kernels::cmp};
use arrow::datatypes::UInt64Type;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, Projection, lit};
use firndb::{RowEdit, Transaction};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Relation, refuse_clauses};
use roaring::RoaringTreemap;
use sqlparser::ast::{self, FromTable, TableWithJoins, UpdateTableFromKind};

use super::merge_key::{KeyColumn, MergeKey};
use super::target::{Assigned, Target};
use crate::execution::Rows;
use crate::session::Session;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Insert,
    Update,
    Delete,
    /// Nothing. The row only tells which key a merge looked for.
    Leave,
}

pub(super) struct Clause {
    pub applies: Expr,
    pub action: Action,
    pub values: Assigned,
}

pub(super) enum Kind {
    /// A row that is joined several times takes the first values that come.
    Update {
        is_joined: bool,
    },
    Delete,
    Merge {
        key: MergeKey,
    },
}

impl Kind {
    fn key(&self) -> &[KeyColumn] {
        if let Self::Merge { key } = self { &key.0 } else { &[] }
    }
}

pub(super) struct Change {
    /// The query. Its columns are the row's ID, the clause's index, the values, and last the columns of a merge's key.
    pub plan: LogicalPlan,
    target: Target,
    kind: Kind,
    /// For each clause, the columns that it sets and their places in the plan's.
    clauses: Vec<(Action, Vec<(usize, usize)>)>,
}

impl Change {
    pub fn update(binder: &mut Binder, update: &ast::Update) -> Result<Self> {
        refuse_clauses(&[
            (update.returning.is_some() || update.output.is_some(), "RETURNING"),
            (
                update.limit.is_some() || !update.order_by.is_empty() || update.or.is_some(),
                "UPDATE with LIMIT, ORDER BY or OR",
            ),
        ])?;
        let from = match &update.from {
            Some(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from)) => {
                from.as_slice()
            }
            None => &[],
        };
        let (target, rows, row_id) = matching(binder, &update.table, from, update.selection.as_ref())?;
        let target = target.taking_rows()?;
        let values =
            binder.with_columns(&rows.attributes, |binder| target.updated(binder, &update.assignments))?;
        let clause = Clause { applies: lit(true), action: Action::Update, values };
        Self::new(
            binder,
            target,
            Kind::Update { is_joined: !from.is_empty() },
            rows.plan,
            row_id,
            vec![clause],
        )
    }

    pub fn delete(binder: &mut Binder, delete: &ast::Delete) -> Result<Self> {
        refuse_clauses(&[
            (delete.returning.is_some() || delete.output.is_some(), "RETURNING"),
            (delete.limit.is_some() || !delete.order_by.is_empty(), "DELETE with LIMIT or ORDER BY"),
        ])?;
        let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
        let ([table], []) = (tables.as_slice(), delete.tables.as_slice()) else {
            return Err(Error::unsupported("DELETE from several tables"));
        };
        let (target, rows, row_id) =
            matching(binder, table, delete.using.as_deref().unwrap_or_default(), delete.selection.as_ref())?;
        let clause = Clause { applies: lit(true), action: Action::Delete, values: Vec::new() };
        Self::new(binder, target, Kind::Delete, rows.plan, row_id, vec![clause])
    }

    /// Plans the change. Each row goes to the first clause that applies, and only that clause's values are worked out
    /// for it.
    pub fn new(
        binder: &mut Binder,
        target: Target,
        kind: Kind,
        rows: LogicalPlan,
        row_id: Expr,
        clauses: Vec<Clause>,
    ) -> Result<Self> {
        let branches = clauses
            .iter()
            .zip(0_u64..)
            .map(|(clause, index)| (Box::new(clause.applies.clone()), Box::new(lit(index))));
        let (plan, mut chosen) =
            binder.extend(rows, vec![Expr::Case(Case::new(None, branches.collect(), None))])?;
        let chosen = chosen.pop().unwrap_or_default();
        let rows = Relation { plan, attributes: Vec::new() }.filtered(Some(chosen.clone().is_not_null()))?;

        let (mut columns, mut layout) = (Vec::<(usize, Vec<_>)>::new(), Vec::new());
        let is_alone = clauses.len() == 1;
        for (clause, index) in clauses.into_iter().zip(0_u64..) {
            let place = |(column, value): (usize, Expr)| {
                let at = columns.iter().position(|(known, _)| *known == column).unwrap_or_else(|| {
                    columns.push((column, Vec::new()));
                    columns.len() - 1
                });
                columns[at].1.push((Box::new(chosen.clone().eq(lit(index))), Box::new(value)));
                (column, 2 + at)
            };
            layout.push((clause.action, clause.values.into_iter().map(place).collect()));
        }
        let values = columns.into_iter().map(|(_, mut branches)| match is_alone {
            true => branches.pop().map(|(_, value)| *value).unwrap_or_default(),
            false => Expr::Case(Case::new(None, branches, None)),
        });
        let exprs = [row_id, chosen]
            .into_iter()
            .chain(values)
            .chain(kind.key().iter().map(|key| key.value.clone()))
            .map(|expr| expr.alias(binder.fresh("new").name))
            .collect();
        let plan = LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan))?);
        Ok(Self { plan, target, kind, clauses: layout })
    }

    pub fn run(self, session: &Session, transaction: &mut Transaction) -> Result<Rows> {
        let (mut seen, mut repeated) = (RoaringTreemap::new(), RoaringTreemap::new());
        let mut edits = |batch: Result<RecordBatch>| {
            let mut batch = batch?;
            if matches!(self.kind, Kind::Update { is_joined: true }) {
                let ids = batch.column(0).as_primitive::<UInt64Type>();
                let is_first = ids.values().iter().map(|id| {
                    let is_first = seen.insert(*id);
                    repeated.extend((!is_first).then_some(*id));
                    Some(is_first)
                });
                batch = filter_record_batch(&batch, &is_first.collect::<BooleanArray>())?;
            }
            self.edits(&batch)
        };
        let batches = session.executor.run(self.plan.clone())?;
        let edits = batches.flat_map(|batch| {
            edits(batch)
                .map_or_else(|error| vec![Err(error.into())], |edits| edits.into_iter().map(Ok).collect())
        });
        let names = self.kind.key().iter().map(|key| self.target.field(key.column).name().as_str());
        let key: Option<Vec<&str>> = matches!(self.kind, Kind::Merge { .. }).then(|| names.collect());
        let counts = transaction.edit_rows(&self.target.name, key.as_deref(), edits)?;

        let columns = self.counts([counts.inserted, counts.updated, counts.deleted, repeated.len()]);
        Rows::counts(&columns, counts.inserted + counts.updated + counts.deleted)
    }

    /// Those of the counts that this statement shows, with their names.
    pub fn counts(&self, [inserted, updated, deleted, repeated]: [u64; 4]) -> Vec<(&'static str, u64)> {
        let all = [
            (Action::Insert, "number of rows inserted", inserted),
            (Action::Update, "number of rows updated", updated),
            (Action::Delete, "number of rows deleted", deleted),
        ];
        let present =
            all.into_iter().filter(|(action, ..)| self.clauses.iter().any(|clause| clause.0 == *action));
        let mut columns: Vec<_> = present.map(|(_, name, count)| (name, count)).collect();
        if matches!(self.kind, Kind::Update { .. }) {
            columns.push(("number of multi-joined rows updated", repeated));
        }
        columns
    }

    fn edits(&self, batch: &RecordBatch) -> Result<Vec<RowEdit>> {
        let mut edits = Vec::new();
        if let Kind::Merge { key } = &self.kind
            && !key.0.is_empty()
        {
            let places = key.0.iter().map(|key| key.column).zip(batch.num_columns() - key.0.len()..);
            edits
                .extend(key.sought_by(self.target.batch(batch, places)?)?.into_iter().map(RowEdit::LookedUp));
        }
        for ((action, places), index) in self.clauses.iter().zip(0..) {
            let rows = filter_record_batch(
                batch,
                &cmp::eq(batch.column(1), &arrow::array::UInt64Array::new_scalar(index))?,
            )?;
            let (ids, values) = (
                rows.column(0).as_primitive::<UInt64Type>().clone(),
                self.target.batch(&rows, places.iter().copied())?,
            );
            edits.push(match action {
                _ if rows.num_rows() == 0 => continue,
                Action::Insert => RowEdit::Insert(values),
                Action::Update => RowEdit::Update(ids, values),
                Action::Delete => RowEdit::Delete(ids),
                Action::Leave => continue,
            });
        }
        Ok(edits)
    }
}

/// The target's rows that WHERE picks, joined with those of FROM or USING.
fn matching(
    binder: &mut Binder,
    table: &TableWithJoins,
    others: &[TableWithJoins],
    selection: Option<&ast::Expr>,
) -> Result<(Target, Relation, Expr)> {
    refuse_clauses(&[(!table.joins.is_empty(), "a join as the table to change")])?;
    let (target, mut rows, row_id) = Target::with_rows(binder, &table.relation)?;
    if !others.is_empty() {
        rows = firndb_query::binder::join_on(
            rows,
            datafusion::logical_expr::JoinType::Inner,
            binder.tables(others)?,
            None,
        )?;
    }
    let condition = binder.with_columns(&rows.attributes, |binder| {
        selection.map(|expr| binder.plain_condition(expr, "WHERE")).transpose()
    })?;
    Ok((target, rows.filtered(condition)?, row_id))
}
