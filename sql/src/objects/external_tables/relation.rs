//! External tables, directory tables and the streams on them, as a query sees them.

use std::sync::Arc;

use arrow::datatypes::Field;
use firndb::layer::definitions::{self, Stage};
use firndb::{ACTION_COLUMN, IS_UPDATE_COLUMN, ObjectInfo, ObjectKind, ROW_ID_COLUMN, StreamInfo, code};
use firndb_connectors::stages::Location;
use firndb_query::Raise;
use firndb_query::binder::{Attribute, Binder, NamedArguments, Namespace, Relation, Visibility};
use firndb_query::providers::Provider;
use firndb_query::syntax::StagePath;
use firndb_query::values::by_row::by_row;
use firndb_query::values::{Conversion, Type, Value};
use sqlparser::ast::Spanned;

use super::reading::ExternalRead;
use super::registry::{self, Registered};
use super::{EXPRESSION, ExternalTable};
use crate::objects::stages::{self, directory};
use crate::{Error, Result};

pub(crate) const VALUE: &str = "VALUE";
pub(crate) const FILENAME: &str = "METADATA$FILENAME";
pub(super) const ROW_NUMBER: &str = "METADATA$FILE_ROW_NUMBER";

/// Whether an external table or a stream on one may have a column of this name unasked.
pub(crate) fn is_reserved(name: &str) -> bool {
    name == VALUE || name.to_uppercase().starts_with("METADATA$")
}

pub(crate) fn table_rows(binder: &mut Binder, table: &ObjectInfo) -> Result<Relation> {
    external_rows(binder, table, registry::files(table)?, false)
}

/// A stream on a stage or on an external table.
pub(crate) fn stream_rows(binder: &mut Binder, stream: &StreamInfo, source: &ObjectInfo) -> Result<Relation> {
    let no_part = || Error::new(code::INTERNAL, format!("The stream {} has no offset.", stream.name()));
    let part = stream.parts().into_iter().next().ok_or_else(no_part)?;
    binder.streams.push(part.name());
    match source.kind() {
        ObjectKind::Stage => {
            let changes = binder.read(stream.name().object(), Provider::stream(&part)?)?;
            with_file_urls(binder, source, changes)
        }
        _ => external_rows(binder, source, registry::added(source, part.changes()?)?, true),
    }
}

/// `DIRECTORY(@stage)`
pub(crate) fn directory_rows(binder: &mut Binder, arguments: &NamedArguments) -> Result<Relation> {
    let usage =
        || Error::new(code::BAD_ARGUMENT, "DIRECTORY takes a stage with no path, as in DIRECTORY(@stage).");
    let [(None, stage)] = arguments else { return Err(usage()) };
    let path = StagePath::parse(&binder.text(stage)?, stage.span().start)?;
    if !path.prefix.is_empty() {
        return Err(usage());
    }
    let location = stages::named_location(binder, &path, "A directory table")?;
    let files = binder.read("DIRECTORY", Provider::of_table(&directory::table(location.stage())?))?;
    with_file_urls(binder, location.stage(), files)
}

/// Gives the rows of an internal stage's directory table the URLs that its files have now.
fn with_file_urls(binder: &mut Binder, stage: &ObjectInfo, mut files: Relation) -> Result<Relation> {
    let position = |name| files.attributes.iter().position(|it| it.name == name);
    let (None, Some(path), Some(url)) =
        (definitions::read::<Stage>(stage)?.url, position(directory::PATH), position(directory::FILE_URL))
    else {
        return Ok(files);
    };
    let (folder, path) = (Location::of_stage(stage, "")?.address("")?, files.attributes[path].value.clone());
    let name = format!("file_url_{}", stage.id());
    let urls = by_row(&name, vec![path], Type::TEXT, &binder.context, move |row| {
        Ok(url::Url::from_file_path(folder.join(row.text(0)?)).ok().map(String::from))
    });
    let (plan, columns) = binder.extend(files.plan, vec![urls.expr])?;
    for column in columns {
        files.attributes[url].value = Value::new(column, Type::TEXT);
    }
    Ok(Relation { plan, attributes: files.attributes })
}

fn external_rows(
    binder: &mut Binder,
    object: &ObjectInfo,
    files: Vec<Registered>,
    is_stream: bool,
) -> Result<Relation> {
    let (table, columns) = (ExternalTable::of(object)?, super::columns(object)?);
    let read = ExternalRead::new(binder, table, &columns, files)?;
    let Relation { plan, attributes: mut known } =
        binder.read(object.name().object(), Provider::external(Arc::new(read)))?;
    let row_id = known.iter().position(|it| it.name == ROW_ID_COLUMN).map(|at| known.remove(at));
    for field in columns.fields() {
        if let Some(text) = field.metadata().get(EXPRESSION) {
            let value = virtual_column(binder, object, field, text, &known)?;
            known.push(Attribute::new(field.name().clone(), value));
        }
    }
    let named =
        |name: &str| known.iter().find(|it| it.name == name).map(|it| (it.name.clone(), it.value.clone()));
    let mut values: Vec<_> = columns.fields().iter().filter_map(|field| named(field.name())).collect();
    if is_stream {
        values.push((ACTION_COLUMN.to_owned(), Value::constant("INSERT")));
        values.push((IS_UPDATE_COLUMN.to_owned(), Value::constant(false)));
        values.extend(row_id.map(|row_id| (row_id.name, row_id.value)));
    }
    let shown = values.len() + usize::from(is_stream);
    let mut relation = binder
        .project(plan, values.into_iter().chain([FILENAME, ROW_NUMBER].map(named).into_iter().flatten()))?;
    relation.attributes.iter_mut().skip(shown).for_each(|it| it.visibility = Visibility::Hidden);
    Ok(relation)
}

/// An expression over what the files give, and the columns before it.
fn virtual_column(
    binder: &mut Binder,
    table: &ObjectInfo,
    field: &Field,
    text: &str,
    known: &[Attribute],
) -> Result<Value> {
    let value = binder.stored(text, Namespace::of(&table.name()), |binder, source| {
        let expr = source.parser().parse_expr()?;
        let value =
            binder.with_columns(known, |binder| binder.plain_value(&expr, "an external table's column"))?;
        value.convert(&Type::of(field), Conversion::Cast, &binder.context)
    });
    value.map_err(|error| error.for_column(field.name()))
}
