//! The catalog: a tree of named objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Envelope;
use super::table::{Alteration, TableDefinition};
use crate::wire::{Cursor, Wire, wire_struct};
use crate::{ObjectId, Result, Sequence, Timestamp};

/// A database, schema, table, stream or view, or the account at the root of them all.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Its identity, through renames.
    pub id: ObjectId,
    /// The object that holds it. The account holds itself.
    pub parent: ObjectId,
    /// Unique among the parent's children that aren't dropped, and whose kinds share names.
    pub name: String,
    /// When it was created.
    pub created: Timestamp,
    /// When it was dropped, if it was.
    pub dropped: Option<Timestamp>,
    /// Settings and remarks.
    pub properties: BTreeMap<String, String>,
    /// What it is.
    pub definition: Definition,
}

/// A table's alterations are stored as this property, which format version 1 keeps and ignores. So altering a table that has
/// a stream doesn't close the folder to the first release.
const ALTERATIONS: &str = "firn.alterations";

impl Wire for Object {
    fn put(&self, out: &mut Vec<u8>) {
        self.id.put(out);
        self.parent.put(out);
        self.name.put(out);
        self.created.put(out);
        self.dropped.put(out);
        match &self.definition {
            Definition::Table(table) if !table.alterations.is_empty() => {
                let (mut properties, mut alterations) = (self.properties.clone(), Vec::new());
                table.alterations.put(&mut alterations);
                properties.insert(ALTERATIONS.to_owned(), hex::encode(alterations));
                properties.put(out);
            }
            _ => self.properties.put(out),
        }
        self.definition.put(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let mut object = Self {
            id: input.get()?,
            parent: input.get()?,
            name: input.get()?,
            created: input.get()?,
            dropped: input.get()?,
            properties: input.get()?,
            definition: input.get()?,
        };
        if let Definition::Table(table) = &mut object.definition
            && let Some(alterations) =
                object.properties.get(ALTERATIONS).and_then(|text| alterations_in(text))
        {
            object.properties.remove(ALTERATIONS);
            Arc::make_mut(table).alterations = alterations;
        }
        Ok(object)
    }
}

/// The first release let a program set a property of any name, so one that holds something else is no damage.
fn alterations_in(text: &str) -> Option<Vec<Alteration>> {
    let bytes = hex::decode(text).ok()?;
    let mut input = Cursor::new(&bytes, 0);
    let alterations = input.get::<Vec<Alteration>>().ok().filter(|list| !list.is_empty())?;
    input.finish().ok().map(|()| alterations)
}

/// What a catalog object is.
#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    /// The root.
    Account,
    /// A holder of schemas.
    Database,
    /// A holder of tables, streams and views.
    Schema,
    /// Rows.
    Table(Arc<TableDefinition>),
    /// An offset into a table's changes.
    Stream(StreamDefinition),
    /// A view, as the first release stored it. [`Object::envelope`] reads it and the five after it.
    View(String),
    /// A stage, as the first release stored it.
    Stage(String),
    /// A file format, as the first release stored it.
    FileFormat(String),
    /// An external table, as the first release stored it.
    ExternalTable(String),
    /// A pipe, as the first release stored it.
    Pipe(String),
    /// A task, as the first release stored it.
    Task(String),
    /// One of the [kinds of definition](crate::objects), or a kind that only a later Firn knows.
    Typed(Arc<Envelope>),
}

fn put_text(tag: u8, text: &String, out: &mut Vec<u8>) {
    out.push(tag);
    text.put(out);
}

impl Wire for Definition {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Account => out.push(0),
            Self::Database => out.push(1),
            Self::Schema => out.push(2),
            Self::Table(table) if !table.indexes.is_empty() => {
                out.push(13);
                table.put(out);
                table.put_column_history(out);
                table.indexes.put(out);
            }
            Self::Table(table) if table.has_column_history() => {
                out.push(12);
                table.put(out);
                table.put_column_history(out);
            }
            Self::Table(table) => {
                out.push(3);
                table.put(out);
            }
            Self::Stream(stream) => {
                out.push(4);
                stream.put(out);
            }
            Self::View(text) => put_text(5, text, out),
            Self::Stage(text) => put_text(6, text, out),
            Self::FileFormat(text) => put_text(7, text, out),
            Self::ExternalTable(text) => put_text(8, text, out),
            Self::Pipe(text) => put_text(9, text, out),
            Self::Task(text) => put_text(10, text, out),
            Self::Typed(envelope) => {
                out.push(11);
                envelope.put(out);
            }
        }
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(match input.get::<u8>()? {
            0 => Self::Account,
            1 => Self::Database,
            2 => Self::Schema,
            3 => Self::Table(input.get()?),
            4 => Self::Stream(input.get()?),
            5 => Self::View(input.get()?),
            6 => Self::Stage(input.get()?),
            7 => Self::FileFormat(input.get()?),
            8 => Self::ExternalTable(input.get()?),
            9 => Self::Pipe(input.get()?),
            10 => Self::Task(input.get()?),
            11 => Self::Typed(input.get()?),
            12 => Self::Table(Arc::new(input.get::<TableDefinition>()?.with_column_history(input)?)),
            13 => {
                let table = input.get::<TableDefinition>()?.with_column_history(input)?;
                Self::Table(Arc::new(table.with_indexes(input)?))
            }
            other => return Err(input.corrupt(format!("there is no object of kind {other}"))),
        })
    }
}

/// A stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamDefinition {
    /// The table whose changes it gives.
    pub source: ObjectId,
    /// It has delivered the changes up to and including this commit.
    pub offset: Sequence,
    /// Whether it gives inserts only.
    pub append_only: bool,
    /// Whether it has yet to deliver the rows that the table had at the offset.
    pub initial_rows: bool,
}
wire_struct!(StreamDefinition { source, offset, append_only, initial_rows });
