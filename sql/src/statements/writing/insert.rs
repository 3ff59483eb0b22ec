//! INSERT: of VALUES, of a query, and into several tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, lit, not, when};
use firndb::Transaction;
use firndb_query::Raise;
use firndb_query::binder::{Binder, Relation, refuse_clauses};
use firndb_query::values::{Conversion, Type, evaluate};
use sqlparser::ast::{
    self, MultiTableInsertIntoClause, MultiTableInsertType, MultiTableInsertValue, SetExpr, TableObject,
};

use super::parameter_sets::values_of;
use super::target::{Target, is_default};
use crate::execution::{Rows, batch_bytes};
use crate::session::Session;
use crate::{Error, Result};

/// How many rows of an insert into several tables wait for each, so that its partitions aren't tiny.
const WAITING_BYTES: usize = 32 << 20;

/// How many sets of parameters make one batch.
const SETS_IN_BATCH: usize = 8192;

const INSERTED: &str = "number of rows inserted";

pub(super) struct Insertion {
    overwrites: bool,
    form: Form,
}

enum Form {
    Values(Target, Vec<RecordBatch>),
    Query(Target, LogicalPlan),
    /// For each INTO, the plan has a column that says whether a row goes there, and then the row's values.
    Several(Vec<(Target, Vec<usize>)>, LogicalPlan),
}

impl Insertion {
    pub fn plan(binder: &mut Binder, insert: &ast::Insert) -> Result<Self> {
        let query = source_of(insert)?;
        let form = match (&insert.multi_table_insert_type, &insert.table) {
            (Some(kind), _) => several(binder, insert, query, *kind == MultiTableInsertType::First)?,
            (None, TableObject::TableName(name)) => {
                let target = Target::named(binder, name)?.taking_rows()?;
                let columns = target.columns(binder, &insert.columns)?;
                match plain_values(query) {
                    Some(values) => {
                        let rows: Vec<&[ast::Expr]> =
                            values.rows.iter().map(|row| row.content.as_slice()).collect();
                        rows.iter().try_for_each(|row| Target::check_count(columns.len(), row.len()))?;
                        // Rows that say DEFAULT in the same places make one batch.
                        let alike = |a: &&[ast::Expr], b: &&[ast::Expr]| {
                            a.iter().map(is_default).eq(b.iter().map(is_default))
                        };
                        let batches =
                            rows.chunk_by(alike).map(|rows| batch_of(binder, &target, &columns, rows));
                        let batches = batches.collect::<Result<_>>()?;
                        Form::Values(target, batches)
                    }
                    None => {
                        let rows = binder.query(query)?;
                        let values = target.assign(
                            columns.into_iter(),
                            rows.outputs().map(|(_, value)| value).collect(),
                            &binder.context,
                        )?;
                        let plan = target.project(rows.plan, target.with_defaults(binder, values)?)?;
                        let plan = target.sorted(plan)?;
                        Form::Query(target, plan)
                    }
                }
            }
            (None, other) => return Err(Error::unsupported(format!("INSERT INTO {other}"))),
        };
        Ok(Self { overwrites: insert.overwrite, form })
    }

    /// Plans an INSERT of one row of VALUES for many sets of parameters. Other forms give `None`.
    pub fn plan_many(
        binder: &mut Binder,
        insert: &ast::Insert,
        sets: &[Vec<ScalarValue>],
    ) -> Result<Option<Self>> {
        let rows = plain_values(source_of(insert)?).map(|values| values.rows.as_slice());
        let (None, TableObject::TableName(name), Some([row])) =
            (&insert.multi_table_insert_type, &insert.table, rows)
        else {
            return Ok(None);
        };
        // A parameter in IDENTIFIER(…) may name another table or column for each set.
        let mut parts = insert.columns.iter().chain([name]).flat_map(|name| &name.0);
        if parts.any(|part| part.as_ident().is_none()) {
            return Ok(None);
        }
        let target = Target::named(binder, name)?.taking_rows()?;
        let columns = target.columns(binder, &insert.columns)?;
        Target::check_count(columns.len(), row.content.len())?;
        let mut batches = Vec::new();
        for sets in sets.chunks(SETS_IN_BATCH) {
            let mut arrays = Vec::new();
            for (&column, cell) in columns.iter().zip(&row.content).filter(|(_, cell)| !is_default(cell)) {
                let values = values_of(binder, cell, &Type::of(target.field(column)), sets);
                arrays.push((column, values.map_err(|error| error.for_column(target.field(column).name()))?));
            }
            batches.push(with_defaults(binder, &target, arrays, sets.len())?);
        }
        Ok(Some(Self { overwrites: insert.overwrite, form: Form::Values(target, batches) }))
    }

    /// The names of the counts that running it gives.
    pub fn count_names(&self) -> Vec<String> {
        let Form::Several(intos, _) = &self.form else { return vec![INSERTED.to_owned()] };
        let is_first = |at: &usize| intos[..*at].iter().all(|(known, _)| known.name != intos[*at].0.name);
        (0..intos.len()).filter(is_first).map(|at| inserted_into(&intos[at].0)).collect()
    }

    pub fn into_plan(self) -> Result<LogicalPlan> {
        match self.form {
            Form::Values(..) => Ok(Relation::one_row()?.plan),
            Form::Query(_, plan) | Form::Several(_, plan) => Ok(plan),
        }
    }

    pub fn run(self, session: &Session, transaction: &mut Transaction) -> Result<Rows> {
        let (target, batches): (_, Box<dyn Iterator<Item = Result<RecordBatch>>>) = match self.form {
            Form::Values(target, batches) => (target, Box::new(batches.into_iter().map(Ok))),
            Form::Query(target, plan) => (target, Box::new(session.executor.run(plan)?)),
            Form::Several(intos, plan) => {
                for (target, _) in intos.iter().filter(|_| self.overwrites) {
                    transaction.truncate(&target.name)?;
                }
                return distribute(transaction, &intos, session.executor.run(plan)?);
            }
        };
        let counts = match self.overwrites {
            true => transaction.overwrite(&target.name, batches)?,
            false => transaction.append(&target.name, batches)?,
        };
        Rows::counts(&[(INSERTED, counts.inserted)], counts.inserted)
    }
}

fn source_of(insert: &ast::Insert) -> Result<&ast::Query> {
    refuse_clauses(&[
        (
            insert.or.is_some() || insert.on.is_some() || insert.ignore || insert.replace_into,
            "INSERT with a rule for conflicts",
        ),
        (insert.returning.is_some() || insert.output.is_some(), "RETURNING"),
        (insert.partitioned.is_some(), "INSERT with PARTITION"),
    ])?;
    insert.source.as_deref().ok_or_else(|| Error::unsupported("INSERT with no VALUES and no query"))
}

/// The rows of VALUES, if the query is nothing else.
fn plain_values(query: &ast::Query) -> Option<&ast::Values> {
    let SetExpr::Values(values) = &*query.body else { return None };
    (query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none()).then_some(values)
}

fn inserted_into(target: &Target) -> String {
    format!("{INSERTED} into {}", target.name.object())
}

fn batch_of(
    binder: &mut Binder,
    target: &Target,
    columns: &[usize],
    rows: &[&[ast::Expr]],
) -> Result<RecordBatch> {
    let given: Vec<_> =
        columns.iter().copied().enumerate().filter(|(at, _)| !is_default(&rows[0][*at])).collect();
    let mut arrays = Vec::new();
    for &(at, column) in &given {
        let cells = rows.iter().map(|row| binder.constant(&row[at])).collect::<Result<_>>()?;
        let values = binder.column_of(cells, &Type::of(target.field(column)), Conversion::Assign);
        arrays.push((column, values.map_err(|error| error.for_column(target.field(column).name()))?));
    }
    with_defaults(binder, target, arrays, rows.len())
}

/// A batch of some columns' values, by their indexes, and of the defaults of the others.
fn with_defaults(
    binder: &mut Binder,
    target: &Target,
    mut arrays: Vec<(usize, ArrayRef)>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let blank = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?;
    let placeholders = arrays.iter().map(|(column, _)| (*column, Expr::default())).collect();
    for (column, default) in target.with_defaults(binder, placeholders)?.into_iter().skip(arrays.len()) {
        arrays.push((column, evaluate(&default, &blank)?));
    }
    let fields: Vec<_> = arrays
        .iter()
        .map(|(column, values)| Field::new(target.field(*column).name(), values.data_type().clone(), true))
        .collect();
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        arrays.into_iter().map(|(_, values)| values).collect(),
        &options,
    )?)
}

/// `INSERT ALL` and `INSERT FIRST`.
fn several(
    binder: &mut Binder,
    insert: &ast::Insert,
    query: &ast::Query,
    stops_at_first: bool,
) -> Result<Form> {
    let source = binder.query(query)?;
    let (mut intos, mut exprs) = (Vec::new(), Vec::new());
    binder.with_columns(&source.attributes, |binder| {
        let mut branches: Vec<(Expr, &[MultiTableInsertIntoClause])> =
            vec![(lit(true), &insert.multi_table_into_clauses)];
        let mut any_earlier = lit(false);
        for clause in &insert.multi_table_when_clauses {
            let holds = binder.plain_condition(&clause.condition, "WHEN")?.is_true();
            let applies =
                if stops_at_first { not(any_earlier.clone()).and(holds.clone()) } else { holds.clone() };
            branches.push((applies, &clause.into_clauses));
            any_earlier = any_earlier.or(holds);
        }
        branches
            .extend(insert.multi_table_else_clause.as_deref().map(|otherwise| (not(any_earlier), otherwise)));
        for (applies, into) in
            branches.iter().flat_map(|(applies, intos)| intos.iter().map(move |into| (applies, into)))
        {
            let target = Target::named(binder, &into.table_name)?.taking_rows()?;
            let names: Vec<ast::ObjectName> = into.columns.iter().map(|name| name.clone().into()).collect();
            let columns = target.columns(binder, &names)?;
            let values = match &into.values {
                Some(row) => {
                    let cell = |cell: &MultiTableInsertValue| match cell {
                        MultiTableInsertValue::Expr(expr) => expr.clone(),
                        MultiTableInsertValue::Default => ast::Expr::Identifier("DEFAULT".into()),
                    };
                    target.inserted(binder, &columns, &row.values.iter().map(cell).collect::<Vec<_>>())?
                }
                None => {
                    let values = target.assign(
                        columns.into_iter(),
                        source.outputs().map(|(_, value)| value).collect(),
                        &binder.context,
                    )?;
                    target.with_defaults(binder, values)?
                }
            };
            exprs.push(applies.clone().alias(binder.fresh("applies").name));
            for (_, value) in &values {
                exprs.push(when(applies.clone(), value.clone()).end()?.alias(binder.fresh("value").name));
            }
            intos.push((target, values.into_iter().map(|(column, _)| column).collect()));
        }
        Ok(())
    })?;
    Ok(Form::Several(intos, LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(source.plan))?)))
}

fn distribute(
    transaction: &mut Transaction,
    intos: &[(Target, Vec<usize>)],
    batches: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<Rows> {
    let mut tables: Vec<(&Target, Vec<RecordBatch>, u64)> = Vec::new();
    for (target, _) in intos {
        if tables.iter().all(|(known, ..)| known.name != target.name) {
            tables.push((target, Vec::new(), 0));
        }
    }
    let mut batches = batches.peekable();
    while let Some(batch) = batches.next().transpose()? {
        let mut start = 0;
        for (target, columns) in intos {
            let values = target.batch(&batch, columns.iter().copied().zip(start + 1..))?;
            let rows = filter_record_batch(&values, batch.column(start).as_boolean())?;
            tables
                .iter_mut()
                .filter(|table| table.0.name == target.name)
                .for_each(|table| table.1.push(rows.clone()));
            start += 1 + columns.len();
        }
        for (target, waiting, inserted) in &mut tables {
            if batches.peek().is_none() || waiting.iter().map(batch_bytes).sum::<usize>() >= WAITING_BYTES {
                *inserted += transaction.append(&target.name, std::mem::take(waiting))?.inserted;
            }
        }
    }
    let names: Vec<_> = tables.iter().map(|(target, ..)| inserted_into(target)).collect();
    let counts: Vec<_> = names.iter().map(String::as_str).zip(tables.iter().map(|table| table.2)).collect();
    Rows::counts(&counts, counts.iter().map(|(_, count)| count).sum())
}
