//! A table's columns and indexes, and what is remembered of their changes.

use std::collections::BTreeMap;

use arrow_schema::{DataType, FieldRef};
use bytes::Bytes;

use crate::wire::{Cursor, Wire, wire_struct};
use crate::{ColumnId, Result, Sequence};

/// A table's columns.
#[derive(Clone, Debug, PartialEq)]
pub struct TableDefinition {
    /// The columns, in order.
    pub columns: Vec<Column>,
    /// The first ID that no column has had.
    pub next_column: ColumnId,
    /// The declared key. It speeds up merges, and is enforced only if an index says so.
    pub key: Vec<ColumnId>,
    /// The metadata of the table's Arrow schema.
    pub metadata: BTreeMap<String, String>,
    /// The latest changes of columns, oldest first, for the table's consumers.
    pub alterations: Vec<Alteration>,
    /// Its enforced keys, its secondary indexes and its clustering key.
    pub indexes: Vec<Index>,
}

/// Columns by which a table's rows are found or ordered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    /// Unique within the table.
    pub name: String,
    /// What it is for.
    pub role: IndexRole,
    /// Its columns, the most significant first.
    pub columns: Vec<ColumnId>,
}
wire_struct!(Index { name, role, columns });

/// What an [`Index`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexRole {
    /// No two rows have one value of it, and none has a NULL in it. A table has one at most.
    Primary,
    /// No two rows have one value of it, unless that has a NULL in it.
    Unique,
    /// It only finds rows.
    Secondary,
    /// Compaction sorts the rows by it. A table has one at most.
    Clustering,
}

impl IndexRole {
    const ALL: [Self; 4] = [Self::Primary, Self::Unique, Self::Secondary, Self::Clustering];

    /// Whether writers must keep its values apart.
    pub fn is_enforced(self) -> bool {
        matches!(self, Self::Primary | Self::Unique)
    }
}

impl Wire for IndexRole {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let tag = input.get::<u8>()?;
        Self::ALL
            .get(usize::from(tag))
            .copied()
            .ok_or_else(|| input.corrupt(format!("no index has the role {tag}")))
    }
}

/// One column of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// What partitions know it by.
    pub id: ColumnId,
    /// Its name, type, nullability and metadata.
    pub field: FieldRef,
    /// Its value in partitions written before it was added, as one inline row. NULL if absent.
    pub fill: Option<Bytes>,
    /// Its value in rows that are inserted without one, in the same form.
    pub default: Option<Bytes>,
    /// Whether it allowed NULL once, so that old rows may hold NULL whatever the field says.
    pub was_nullable: bool,
    /// Whether its type was worked out from values, so that a load may widen it.
    pub is_guessed: bool,
    /// Its types from the first change that was more than a widening on, oldest first, without the present one.
    pub earlier_types: Vec<DataType>,
}

/// A commit added, dropped or changed a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Alteration {
    /// The commit.
    pub commit: Sequence,
    /// The column.
    pub column: ColumnId,
    /// The column's field until then. Absent if the commit added it.
    pub before: Option<FieldRef>,
}
wire_struct!(Alteration { commit, column, before });

impl Column {
    /// A column with a declared type and no past.
    pub fn new(id: ColumnId, field: FieldRef) -> Self {
        let earlier_types = Vec::new();
        Self { id, field, fill: None, default: None, was_nullable: false, is_guessed: false, earlier_types }
    }
}

/// This is the form of format version 1. The column history follows it under a tag of its own.
impl Wire for Column {
    fn put(&self, out: &mut Vec<u8>) {
        self.id.put(out);
        self.field.put(out);
        self.fill.put(out);
        self.default.put(out);
        self.was_nullable.put(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let column = Self::new(input.get()?, input.get()?);
        Ok(Self { fill: input.get()?, default: input.get()?, was_nullable: input.get()?, ..column })
    }
}

impl Wire for TableDefinition {
    fn put(&self, out: &mut Vec<u8>) {
        self.columns.put(out);
        self.next_column.put(out);
        self.key.put(out);
        self.metadata.put(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(Self {
            columns: input.get()?,
            next_column: input.get()?,
            key: input.get()?,
            metadata: input.get()?,
            alterations: Vec::new(),
            indexes: Vec::new(),
        })
    }
}

impl TableDefinition {
    /// Whether it holds anything that format version 1 has no place for.
    pub fn has_column_history(&self) -> bool {
        self.columns.iter().any(|column| column.is_guessed || !column.earlier_types.is_empty())
    }

    pub(super) fn put_column_history(&self, out: &mut Vec<u8>) {
        for column in &self.columns {
            column.is_guessed.put(out);
            column.earlier_types.put(out);
        }
    }

    pub(super) fn with_column_history(mut self, input: &mut Cursor<'_>) -> Result<Self> {
        for column in &mut self.columns {
            (column.is_guessed, column.earlier_types) = (input.get()?, input.get()?);
        }
        Ok(self)
    }

    /// Reads the indexes that follow the column history.
    pub(super) fn with_indexes(mut self, input: &mut Cursor<'_>) -> Result<Self> {
        self.indexes = input.get()?;
        let is_known = |id: &ColumnId| self.columns.iter().any(|column| column.id == *id);
        if self.indexes.iter().any(|index| index.columns.is_empty() || !index.columns.iter().all(is_known)) {
            return Err(input.corrupt("an index has no columns, or one that its table lacks"));
        }
        Ok(self)
    }

    /// The clustering key and its fingerprint, which changes whenever the order of the key's values may.
    pub fn clustering(&self) -> Option<(&Index, u64)> {
        let index = self.indexes.iter().find(|index| index.role == IndexRole::Clustering)?;
        let mut described = Vec::with_capacity(8);
        for column in index.columns.iter().filter_map(|id| self.columns.iter().find(|it| it.id == *id)) {
            column.id.put(&mut described);
            (column.earlier_types.len() as u64).put(&mut described);
        }
        Some((index, xxhash_rust::xxh3::xxh3_64(&described)))
    }

    /// The definition without its indexes as bytes, to pass to a consumer.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        self.put_column_history(&mut out);
        self.alterations.put(&mut out);
        out
    }

    /// Reads what [`encode`](Self::encode) gave.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut input = Cursor::new(bytes, 0);
        let mut definition = input.get::<Self>()?.with_column_history(&mut input)?;
        definition.alterations = input.get()?;
        input.finish().map(|()| definition)
    }
}
