//! Creating objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Schema};
use firndb_format::log::{Column, Definition, Object, Operations, StreamDefinition, TableDefinition};
use firndb_format::values::stored_type;
use firndb_format::{ColumnId, ObjectId};

use super::resolve::{parent_of, resolve_any};
use super::{ObjectKind, Table, resolve};
use crate::changes::Backlog;
use crate::error::code;
use crate::past::Past;
use crate::retention::Retention;
use crate::transaction::OWN_COMMIT;
use crate::{
    ACTION_COLUMN, Error, ErrorKind, IS_UPDATE_COLUMN, Name, Point, ROW_ID_COLUMN, Result, Transaction,
    property,
};

const LONGEST_NAME: usize = 255;
const MOST_COLUMNS: usize = 10_000;

/// Choices for [`Transaction::create_table_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableOptions {
    key: Vec<String>,
    properties: Vec<(String, String)>,
}

impl TableOptions {
    /// Declares the columns that merges will match on, so that what finds them is built as rows are written
    /// and not at the first merge. The key is not enforced.
    #[must_use]
    pub fn key(mut self, columns: &[&str]) -> Self {
        self.key = columns.iter().map(ToString::to_string).collect();
        self
    }

    /// Sets [`property::FAVOUR_SIZE`].
    #[must_use]
    pub fn favour_size(self, favour_size: bool) -> Self {
        self.property(property::FAVOUR_SIZE, &favour_size.to_string())
    }

    /// Sets any [property].
    #[must_use]
    pub fn property(mut self, key: &str, value: &str) -> Self {
        self.properties.push((key.to_owned(), value.to_owned()));
        self
    }
}

/// Choices for [`Transaction::create_stream_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StreamOptions {
    pub(crate) append_only: bool,
    initial_rows: bool,
    start: Option<Point>,
}

impl StreamOptions {
    /// Starts the stream at a point in its table's past, and not now.
    #[must_use]
    pub fn start(mut self, start: Point) -> Self {
        self.start = Some(start);
        self
    }

    /// Gives each inserted row as it was first inserted, and no updates or deletes.
    #[must_use]
    pub fn append_only(mut self, append_only: bool) -> Self {
        self.append_only = append_only;
        self
    }

    /// Whether the stream is to be [append-only](Self::append_only).
    pub fn is_append_only(&self) -> bool {
        self.append_only
    }

    /// Until it is first consumed, gives the rows that the table had at the stream's start, as inserts.
    #[must_use]
    pub fn initial_rows(mut self, initial_rows: bool) -> Self {
        self.initial_rows = initial_rows;
        self
    }
}

/// Creating objects. Each fails if its name is taken.
impl Transaction {
    /// Creates a database, with a schema `PUBLIC`.
    pub fn create_database(&mut self, name: impl Into<Name>) -> Result<()> {
        self.atomically(|tx| {
            let database =
                tx.create(ObjectKind::Database, &name.into(), Definition::Database, BTreeMap::new())?;
            tx.create_schema(Name::from_parts([&database.name, "PUBLIC"]))
        })
    }

    /// Creates a schema.
    pub fn create_schema(&mut self, name: impl Into<Name>) -> Result<()> {
        self.create(ObjectKind::Schema, &name.into(), Definition::Schema, BTreeMap::new()).map(drop)
    }

    /// Stores the text of a query under a name. The engine doesn't read it.
    #[doc(hidden)]
    pub fn create_view(&mut self, name: impl Into<Name>, query: &str) -> Result<()> {
        self.create(ObjectKind::View, &name.into(), Definition::View(query.to_owned()), BTreeMap::new())
            .map(drop)
    }

    /// Stores text under a name, as an object of one of the SQL layer's kinds.
    #[doc(hidden)]
    pub fn create_object(&mut self, kind: ObjectKind, name: impl Into<Name>, text: &str) -> Result<()> {
        self.create(kind, &name.into(), defined_by_text(kind, text)?, BTreeMap::new()).map(drop)
    }

    /// Replaces that text.
    #[doc(hidden)]
    pub fn set_text(&mut self, kind: ObjectKind, name: impl Into<Name>, text: &str) -> Result<()> {
        let object = Object::clone(resolve(&self.state.catalog, kind, &name.into())?);
        self.put(Object { definition: defined_by_text(kind, text)?, ..object });
        Ok(())
    }

    /// Creates an empty table. A dictionary column gets the type of its values.
    pub fn create_table(&mut self, name: impl Into<Name>, schema: &Schema) -> Result<()> {
        self.create_table_with(name, schema, TableOptions::default())
    }

    /// Creates an empty table, with a key or properties.
    pub fn create_table_with(
        &mut self,
        name: impl Into<Name>,
        schema: &Schema,
        options: TableOptions,
    ) -> Result<()> {
        let columns = (1..).zip(schema.fields()).map(|(id, field)| new_column(ColumnId(id), field));
        let definition = TableDefinition {
            columns: columns.collect::<Result<_>>()?,
            next_column: ColumnId(schema.fields().len() as u32 + 1),
            key: Vec::new(),
            metadata: schema.metadata.clone().into(),
        };
        check_columns(&definition.columns)?;
        let properties = options.properties.iter().map(|(key, value)| property::checked(key, value));
        let (properties, definition) =
            (properties.collect::<Result<_>>()?, Definition::Table(Arc::new(definition)));
        self.atomically(|tx| {
            let object = tx.create(ObjectKind::Table, &name.into(), definition, properties)?;
            tx.touch_table(object.id, Operations::CREATE)?;
            if !options.key.is_empty() {
                let table = Table::of(&object, &tx.state)?;
                let key = table.key(&options.key.iter().map(String::as_str).collect::<Vec<_>>())?;
                let key = key.iter().map(|column| column.id).collect();
                let definition =
                    Definition::Table(Arc::new(TableDefinition { key, ..(*table.definition).clone() }));
                tx.put(Object { definition, ..(*object).clone() });
            }
            Ok(())
        })
    }

    /// Creates a standard stream that starts now.
    pub fn create_stream(&mut self, name: impl Into<Name>, table: impl Into<Name>) -> Result<()> {
        self.create_stream_with(name, table, StreamOptions::default())
    }

    /// Creates a stream. It starts after what this transaction has already written to the table, and in that
    /// case the transaction can write no more to it.
    pub fn create_stream_with(
        &mut self,
        name: impl Into<Name>,
        table: impl Into<Name>,
        options: StreamOptions,
    ) -> Result<()> {
        let (table, catalog) = (table.into(), &self.state.catalog);
        if resolve_any(catalog, ObjectKind::Table, &table)?
            .is_some_and(|o| ObjectKind::of(o) == ObjectKind::Stream)
        {
            let message = format!("Stream on stream is not supported: '{table}' is a stream.");
            return Err(Error::invalid(message).with_code(code::STREAM_ON_STREAM));
        }
        let source = resolve(catalog, ObjectKind::Table, &table)?;
        check_streamable(Table::of(source, &self.state)?.columns())?;
        let source = source.id;
        let offset = if self.has_written(source) { OWN_COMMIT } else { self.pin.state.sequence };
        let StreamOptions { append_only, initial_rows, start } = options;
        let mut stream = StreamDefinition { source, offset, append_only, initial_rows };
        if let Some(start) = start {
            let (past, pin) = (Past::of(self, &table)?, &self.pin);
            stream.offset =
                past.offset_of(start).map_or_else(|| past.resolve(start).map(|stamp| stamp.sequence), Ok)?;
            // Another kind of stream may need more of the past than the one whose offset it takes.
            let retention = Retention::in_force(&pin.state.catalog, source);
            if Backlog::of(&pin.engine.log, &stream, &past.table.rows, retention, pin.now)?.is_stale {
                return Err(past.not_retained("The changes since that offset are no longer retained"));
            }
        }
        self.create(ObjectKind::Stream, &name.into(), Definition::Stream(stream), BTreeMap::new())?;
        self.start_stream(stream);
        Ok(())
    }

    pub(crate) fn create(
        &mut self,
        kind: ObjectKind,
        name: &Name,
        definition: Definition,
        properties: BTreeMap<String, String>,
    ) -> Result<Arc<Object>> {
        let parent = self.vacancy(kind, name)?;
        let (id, name, created) =
            (ObjectId(self.pin.engine.folder.random()?), name.object().to_owned(), self.now());
        Ok(self.put(Object { id, parent, name, created, dropped: None, properties, definition }))
    }

    /// The object that would hold one of this name, if the name is good and free.
    pub(super) fn vacancy(&self, kind: ObjectKind, name: &Name) -> Result<ObjectId> {
        let catalog = &self.state.catalog;
        let parent = parent_of(catalog, kind, name)?;
        check_name(name.object())?;
        match catalog
            .named_like(parent, name.object())
            .iter()
            .find(|other| other.name == name.object() && kind.shares_names_with(other))
        {
            Some(other) => {
                let message = format!("Object '{}' already exists.", catalog.full_name(other));
                Err(Error::new(ErrorKind::AlreadyExists, message).with_code(code::ALREADY_EXISTS))
            }
            None => Ok(parent),
        }
    }
}

fn defined_by_text(kind: ObjectKind, text: &str) -> Result<Definition> {
    let define = match kind {
        ObjectKind::View => Definition::View,
        ObjectKind::Stage => Definition::Stage,
        ObjectKind::FileFormat => Definition::FileFormat,
        ObjectKind::ExternalTable => Definition::ExternalTable,
        ObjectKind::Pipe => Definition::Pipe,
        ObjectKind::Task => Definition::Task,
        other => return Err(Error::invalid(format!("An object of the kind {other} isn't made from text"))),
    };
    Ok(define(text.to_owned()))
}

fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.chars().count() > LONGEST_NAME {
        let shown: String = name.chars().take(40).collect();
        return Err(Error::invalid(format!(
            "A name has 1 to {LONGEST_NAME} characters, and \"{shown}\" doesn't"
        )));
    }
    Ok(())
}

pub(super) fn new_column(id: ColumnId, field: &Field) -> Result<Column> {
    crate::column::check_metadata(field)?;
    let data_type = stored_type(field.data_type());
    let data_type = data_type.map_err(|error| Error::invalid(format!("Column {}: {error}", field.name())))?;
    let stored =
        Field::new(field.name(), data_type, field.is_nullable()).with_metadata(field.metadata().clone());
    Ok(Column { id, field: FieldRef::new(stored), fill: None, default: None, was_nullable: false })
}

/// A table may keep a stream's own columns, as a copy of one does, but it can't then have a stream.
pub(crate) fn check_streamable(columns: &[Column]) -> Result<()> {
    let own = [ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN];
    let mut names = columns.iter().map(|column| column.field.name());
    names.find(|name| own.iter().any(|own| own.eq_ignore_ascii_case(name))).map_or(Ok(()), |name| {
        Err(Error::invalid(format!(
            "The table can't have a stream or give its changes, which add a column {name} of their own"
        )))
    })
}

pub(super) fn check_columns(columns: &[Column]) -> Result<()> {
    if !(1..=MOST_COLUMNS).contains(&columns.len()) {
        return Err(Error::invalid(format!(
            "A table has 1 to {MOST_COLUMNS} columns, not {}",
            columns.len()
        )));
    }
    let mut names = BTreeSet::new();
    for name in columns.iter().map(|column| column.field.name()) {
        check_name(name)?;
        if !names.insert(name) {
            return Err(
                Error::invalid(format!("duplicate column name '{name}'")).with_code(code::DUPLICATE_COLUMN)
            );
        }
    }
    Ok(())
}
