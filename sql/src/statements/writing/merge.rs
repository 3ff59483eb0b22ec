//! MERGE: the source joined with the table, as loosely as its clauses need.

use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{JoinType, lit};
use firndb::layer::NameMatch;
use firndb_query::Raise;
use firndb_query::binder::{Attribute, Binder, Visibility, refuse_clauses, unknown_column};
use sqlparser::ast::{self, MergeAction, MergeClauseKind, MergeInsertKind, MergeUpdateKind};

use super::change::{Action, Change, Clause, Kind};
use super::merge_key::{MergeKey, reads_table, source_filters};
use super::target::{Assigned, Target};
use crate::{Error, Result};

impl Change {
    pub fn merge(binder: &mut Binder, merge: &ast::Merge) -> Result<Self> {
        refuse_clauses(&[
            (merge.output.is_some(), "RETURNING"),
            (merge.clauses.is_empty(), "MERGE with no WHEN clause"),
        ])?;
        let (target, rows, row_id) = Target::with_rows(binder, &merge.table)?;
        let target = target.taking_rows()?;
        let mut source = binder.factor(&merge.source)?;
        let has = |wanted: &[MergeClauseKind]| {
            merge.clauses.iter().any(|clause| wanted.contains(&clause.clause_kind))
        };
        let keeps_source = has(&[MergeClauseKind::NotMatched, MergeClauseKind::NotMatchedByTarget]);
        let keeps_target = has(&[MergeClauseKind::NotMatchedBySource]);
        let mut has_source = lit(true);
        if keeps_target {
            let (plan, mut marker) = binder.extend(source.plan, vec![has_source])?;
            (source.plan, has_source) = (plan, marker.pop().unwrap_or_default().is_not_null());
        }
        let (own, theirs) = (rows.attributes.clone(), source.attributes.clone());
        let both = [own.as_slice(), &theirs].concat();
        let on = binder.with_columns(&both, |binder| binder.plain_condition(&merge.on, "ON"))?;

        let mut clauses = Vec::new();
        for clause in &merge.clauses {
            let (situation, scope) = match clause.clause_kind {
                MergeClauseKind::Matched => {
                    (row_id.clone().is_not_null().and(has_source.clone()), both.clone())
                }
                MergeClauseKind::NotMatchedBySource => (!has_source.clone(), preferring(&own, &theirs)),
                _ => (row_id.clone().is_null(), preferring(&theirs, &own)),
            };
            let bound = binder.with_columns(&scope, |binder| {
                let applies = match &clause.predicate {
                    // AND may work out its right side for rows that its left has ruled out.
                    Some(condition) => {
                        datafusion::logical_expr::when(situation, binder.plain_condition(condition, "WHEN")?)
                            .otherwise(lit(false))?
                    }
                    None => situation,
                };
                let (action, values) = action(binder, &target, &clause.action, &theirs)?;
                Ok(Clause { applies, action, values })
            });
            clauses.push(bound.map_err(|error| error.at(clause.when_token.0.span.start))?);
        }
        let values = clauses
            .iter()
            .flat_map(|clause| clause.values.iter().map(|(_, value)| value).chain([&clause.applies]));
        let depends_on_all_rows =
            reads_table(&target.name, &source.plan, values.chain([&on])) || keeps_target;
        let mut key = if depends_on_all_rows { MergeKey::default() } else { MergeKey::of(&on, &own) };
        if !keeps_source && !key.0.is_empty() {
            match source_filters(&on, &own) {
                Some(filters) => source = source.filtered(conjunction(filters))?,
                None => key = MergeKey::default(),
            }
        }
        if !key.0.is_empty() {
            clauses.push(Clause { applies: lit(true), action: Action::Leave, values: Vec::new() });
        }
        let kind = match (keeps_source || !key.0.is_empty(), keeps_target) {
            (false, false) => JoinType::Inner,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (true, true) => JoinType::Full,
        };
        let joined = binder.join_where(source, kind, rows, on)?;
        Self::new(binder, target, Kind::Merge { key }, joined.plan, row_id, clauses)
    }
}

/// Where one side is all NULL, a name with no qualifier means the other.
fn preferring(present: &[Attribute], absent: &[Attribute]) -> Vec<Attribute> {
    let absent =
        absent.iter().map(|attribute| Attribute { visibility: Visibility::Qualified, ..attribute.clone() });
    present.iter().cloned().chain(absent).collect()
}

fn action(
    binder: &mut Binder,
    target: &Target,
    action: &MergeAction,
    source: &[Attribute],
) -> Result<(Action, Assigned)> {
    match action {
        MergeAction::Delete { .. } => Ok((Action::Delete, Vec::new())),
        MergeAction::Update(update)
            if update.update_predicate.is_none() && update.delete_predicate.is_none() =>
        {
            match &update.kind {
                MergeUpdateKind::Set(assignments) => {
                    Ok((Action::Update, target.updated(binder, assignments)?))
                }
                MergeUpdateKind::Wildcard => Ok((Action::Update, by_name(binder, target, source)?)),
            }
        }
        MergeAction::Insert(insert) if insert.insert_predicate.is_none() => match &insert.kind {
            MergeInsertKind::Values(ast::Values { rows, .. }) if rows.len() == 1 => {
                let columns = target.columns(binder, &insert.columns)?;
                Ok((Action::Insert, target.inserted(binder, &columns, &rows[0].content)?))
            }
            MergeInsertKind::Wildcard => Ok((Action::Insert, by_name(binder, target, source)?)),
            other => Err(Error::unsupported(format!("INSERT {other} in a MERGE"))),
        },
        other => Err(Error::unsupported(format!("{other} in a MERGE"))),
    }
}

/// Databricks' `UPDATE SET *` and `INSERT *`: each column takes the source's of its name.
fn by_name(binder: &Binder, target: &Target, source: &[Attribute]) -> Result<Assigned> {
    let value = |field: &arrow::datatypes::FieldRef| match NameMatch::find(
        field.name(),
        source.iter().map(|a| (a.name.as_str(), a)),
    ) {
        NameMatch::One(attribute) => Ok(attribute.value.clone()),
        _ => Err(unknown_column(std::slice::from_ref(field.name()))),
    };
    let values = target.schema.fields().iter().map(value).collect::<Result<Vec<_>>>()?;
    target.assign(0..values.len(), values, &binder.context)
}
