//! Dynamic, event, interactive and hybrid tables, as the statements about any table tell them apart.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use firndb::layer::NameMatch;
use firndb::{Name, ObjectInfo, TableInfo, code};
use firndb_query::Raise;
use firndb_query::binder::parts_of_text;
use firndb_query::syntax::TableForm;

use super::lookup::{self, keyword};
use super::property_keys::{self as key, is_on};
use super::{clustering, constraints};
use crate::{Error, Result};

pub(crate) fn has_form(object: &ObjectInfo, form: TableForm) -> bool {
    object.as_table().is_some_and(|table| match form {
        TableForm::Dynamic => table.is_dynamic(),
        TableForm::Event => is_on(object, key::EVENT),
        TableForm::Interactive => is_on(object, key::INTERACTIVE),
        TableForm::Hybrid => !constraints::enforced(&table).is_empty(),
    })
}

/// The form that the object was created with, if it is no plain table. A hybrid table is a plain one with enforced keys.
pub(crate) fn form_of(object: &ObjectInfo) -> Option<TableForm> {
    [TableForm::Interactive, TableForm::Dynamic, TableForm::Event]
        .into_iter()
        .find(|form| has_form(object, *form))
}

/// `DYNAMIC TABLE` or `VIEW`, as statements spell it.
pub(crate) fn phrase(object: &ObjectInfo) -> String {
    form_of(object).map_or_else(|| keyword(object.kind()), |form| form.phrase().to_owned())
}

pub(crate) fn wrong_kind(object: &ObjectInfo, wanted: &str) -> Error {
    lookup::wrong_kind(object, &phrase(object), wanted)
}

/// Fails if a statement named a form that the object lacks. The plain word TABLE stands for any.
pub(crate) fn require(object: &ObjectInfo, named: Option<TableForm>) -> Result<()> {
    named
        .filter(|form| !has_form(object, *form))
        .map_or(Ok(()), |form| Err(wrong_kind(object, form.phrase())))
}

/// Orders the rows for an interactive table by its CLUSTER BY. The plan has the table's columns at these places, in its order.
pub(crate) fn sorted(
    table: &TableInfo,
    plan: LogicalPlan,
    place_of: impl Fn(usize) -> Option<usize>,
) -> Result<LogicalPlan> {
    if !has_form(table, TableForm::Interactive) {
        return Ok(plan);
    }
    let places = sort_columns(table)?.into_iter().filter_map(place_of);
    let keys: Vec<_> =
        places.map(|place| Expr::from(plan.schema().qualified_field(place)).sort(true, false)).collect();
    Ok(if keys.is_empty() { plan } else { LogicalPlanBuilder::from(plan).sort(keys)?.build()? })
}

/// The columns that an interactive table's CLUSTER BY names.
pub(crate) fn sort_columns(table: &TableInfo) -> Result<Vec<usize>> {
    let (schema, name) = (table.schema(), table.name());
    let lacking = || {
        Error::compilation(format!(
            "Interactive table {name} needs CLUSTER BY, with the columns to sort it by."
        ))
    };
    let keys = clustering::text(table).ok_or_else(lacking)?;
    let column = |text: &str| {
        let wanted = parts_of_text(text).ok().filter(|parts| parts.len() == 1)?.pop()?;
        NameMatch::first(
            &wanted,
            schema.fields().iter().map(|field| field.name().as_str()).zip(0..),
            Name::same_but_for_case,
        )
    };
    let no_column = |text: &str| {
        let message = format!(
            "Interactive table {name} is sorted by its CLUSTER BY, and {text} is none of its columns."
        );
        Error::new(code::UNKNOWN_COLUMN, message)
    };
    keys.split(", ").map(|text| column(text).ok_or_else(|| no_column(text))).collect()
}
