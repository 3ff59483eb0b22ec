//! CREATE, ALTER and SHOW of external tables.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use arrow::datatypes::{Field, FieldRef};
use firndb::ObjectKind::ExternalTable as KIND;
use firndb::layer::definitions::{self, TableFormat};
use firndb::layer::hidden_tables::{self, COLUMNS};
use firndb::{Name, Transaction, code};
use firndb_connectors::stages::whole_match;
use firndb_query::Raise;
use firndb_query::binder::settings::{self, Given};
use firndb_query::binder::{Binder, spelled};
use firndb_query::syntax::ExternalBody;
use sqlparser::ast::{Expr, visit_expressions};

use super::stages::{note_auto_refresh, reference};
use super::tables;
use crate::execution::listing::Listing;
use crate::objects::external_tables::{self, EXPRESSION, ExternalTable, registry};
use crate::objects::file_formats::stored;
use crate::objects::{lookup, stages};
use crate::statements::listings::entry::{Entry, OWNER};
use crate::{Error, Result};

/// The options that aren't plain properties.
pub(crate) const OPTIONS: &[&str] =
    &["AUTO_REFRESH", "FILE_FORMAT", "PATTERN", "REFRESH_ON_CREATE", "TABLE_FORMAT"];

const TABLE_FORMATS: [(&str, TableFormat); 2] =
    [("DELTA", TableFormat::Delta), ("ICEBERG", TableFormat::Iceberg)];

pub(crate) fn create(
    binder: &mut Binder,
    transaction: &mut Transaction,
    (name, statement): (&Name, &str),
    body: &ExternalBody,
    given: Given,
) -> Result<()> {
    note_auto_refresh(binder, given, "EXTERNAL TABLE")?;
    let object = definitions::create(transaction, name, &definition(binder, statement, body, given)?)?;
    registry::create(transaction, &object)?;
    let table = ExternalTable::of(&transaction.object(KIND, name)?)?;
    let is_lake = table.lake.is_some();
    let own = if body.columns.is_empty() {
        table.own_columns(binder)?
    } else {
        declared(binder, name, body, is_lake)?
    };
    let columns = external_tables::with_whole_row(own);
    check_partitions(columns.fields(), body, is_lake)?;
    hidden_tables::set_columns(transaction, &object, &COLUMNS, &columns)?;
    if given.flag(binder, "REFRESH_ON_CREATE")?.unwrap_or(true) {
        table.refresh(transaction, "")?;
    }
    // What is wrong with a column's expression is to show now, and not at the first read.
    binder.snapshot = firndb::Snapshot::clone(transaction);
    external_tables::table_rows(binder, &transaction.object(KIND, name)?).map(drop)
}

fn definition(
    binder: &mut Binder,
    statement: &str,
    body: &ExternalBody,
    given: Given,
) -> Result<definitions::ExternalTable> {
    let location = stages::named_location(binder, &body.location, "An external table")?;
    let (pattern, format_name) = (given.text(binder, "PATTERN")?, given.text(binder, "TABLE_FORMAT")?);
    pattern.as_deref().map(whole_match).transpose()?;
    let mut table_format = None;
    if let Some((setting, name)) = given.get("TABLE_FORMAT").zip(format_name) {
        let known = TABLE_FORMATS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
        table_format = Some(known.ok_or_else(|| settings::bad_value(setting, name, "DELTA or ICEBERG"))?.1);
        if pattern.is_some() {
            return Err(Error::compilation(
                "PATTERN can't go with TABLE_FORMAT: such a table lists its own files.",
            ));
        }
    }
    let format = given.get("FILE_FORMAT").map(|setting| stored::choice_of(binder, setting));
    Ok(definitions::ExternalTable {
        statement: statement.to_owned(),
        stage: definitions::ObjectId(location.stage().id()),
        path: location.prefix().to_owned(),
        pattern,
        format: format.transpose()?.flatten(),
        table_format,
        infers_columns: body.columns.is_empty(),
    })
}

fn declared(binder: &Binder, name: &Name, body: &ExternalBody, is_lake: bool) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    for (column, expression) in &body.columns {
        let mut field = tables::field(binder, name, column, None)?;
        if external_tables::is_taken(&field, is_lake && expression.is_none()) {
            let message =
                format!("An external table can't declare a column {}: that name is its own.", field.name());
            return Err(Error::new(code::DUPLICATE_COLUMN, message).at(column.name.span.start));
        }
        if let Some((_, text)) = expression {
            field.metadata_mut().insert(EXPRESSION.to_owned(), text.clone());
        }
        fields.push(field);
    }
    Ok(fields)
}

/// A partition column must follow from a file's name, so that a filter on it can skip files. A Delta or Iceberg
/// table has its own way to give it a value.
fn check_partitions(fields: &[FieldRef], body: &ExternalBody, is_lake: bool) -> Result<()> {
    let mut by_name = BTreeSet::from([external_tables::FILENAME.to_owned()]);
    for (column, expression) in &body.columns {
        let reads_rows = |expr: &Expr| match expr {
            Expr::Identifier(name)
                if !by_name.contains(&spelled(name)) && has_column(fields, &spelled(name)) =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        };
        if expression.as_ref().is_some_and(|(expr, _)| visit_expressions(expr, reads_rows).is_continue()) {
            by_name.insert(spelled(&column.name));
        }
    }
    for column in &body.partition_by {
        let field = fields.get(lookup::column_index(fields.iter().map(|field| field.name()), column)?);
        if let Some(field) = field.filter(|field| !is_lake && !by_name.contains(field.name())) {
            let message = format!(
                "The partition column {} must be worked out from METADATA$FILENAME alone.",
                field.name()
            );
            return Err(Error::compilation(message).at(column.span.start));
        }
    }
    Ok(())
}

fn has_column(fields: &[FieldRef], name: &str) -> bool {
    external_tables::is_reserved(name) || fields.iter().any(|field| field.name() == name)
}

pub(crate) fn alter(binder: &mut Binder, given: Given) -> Result<()> {
    if let Some(fixed) =
        OPTIONS.iter().filter(|name| **name != "AUTO_REFRESH").find_map(|name| given.get(name))
    {
        let message = format!("An external table's {} can't be altered: create it again.", fixed.name);
        return Err(Error::compilation(message).at(fixed.place));
    }
    note_auto_refresh(binder, given, "EXTERNAL TABLE")
}

pub(crate) fn show(start: Listing<Entry>) -> Listing<Entry> {
    let table = |entry: &Entry| ExternalTable::of(&entry.object);
    let definition = |entry: &Entry| definitions::read::<definitions::ExternalTable>(&entry.object).ok();
    let format = |entry: &Entry, wanted: &str| {
        let of_stage = || stages::file_format(table(entry).ok()?.location.stage()).ok()?;
        let options = stored::settings_of(definition(entry)?.format.or_else(of_stage)?);
        Some(options.into_iter().find(|option| option.name == wanted)?.value?.to_string())
    };
    let table_format = |entry: &Entry| {
        let format = definition(entry)?.table_format;
        let known = TABLE_FORMATS.into_iter().find(|(_, known)| Some(*known) == format);
        Some(known.map_or("UNSPECIFIED", |(name, _)| name).to_owned())
    };
    start
        .text("database_name", Entry::database)
        .text("schema_name", Entry::schema)
        .text("invalid", |entry| table(entry).is_err().to_string())
        .text("invalid_reason", |entry| table(entry).err().map(|error| error.to_string()))
        .same(&["owner"], OWNER)
        .text("comment", |entry| entry.comment().unwrap_or_default())
        .text("stage", |entry| table(entry).ok().map(|table| reference(table.location.stage())))
        .text("location", |entry| table(entry).ok().map(|it| it.location.shown(it.location.prefix())))
        .text("file_format_name", |entry| format(entry, "FORMAT_NAME"))
        .text("file_format_type", |entry| format(entry, "TYPE").map(|name| name.to_uppercase()))
        .null(&["cloud", "region", "notification_channel"])
        .time("last_refreshed_on", |entry| Some(registry::table(&entry.object).ok()?.changed()))
        .text("table_format", table_format)
        .null(&["last_refresh_details"])
        .same(&["owner_role_type"], "ROLE")
}
