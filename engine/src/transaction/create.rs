//! Creating objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_schema::Schema;
use firndb_format::log::{Definition, Object, Operations, TableDefinition};
use firndb_format::{ColumnId, ObjectId};

use super::Transaction;
use crate::base::{check_name, code};
use crate::catalog::parent_of;
use crate::conform::{check_columns, new_column};
use crate::evolution::SOURCE_COLUMNS;
use crate::state::Table;
use crate::{Error, ErrorKind, IndexKind, Name, ObjectKind, Result, property};

/// Choices for [`Transaction::create_table_with`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableOptions {
    key: Vec<String>,
    /// Each enforced key and secondary index, with its name and its columns.
    indexes: Vec<(String, IndexKind, Vec<String>)>,
    cluster_by: Vec<String>,
    guessed: Vec<String>,
    properties: Vec<(String, String)>,
}

impl TableOptions {
    /// Declares the columns that merges will match on, so that what finds them is built as rows are written
    /// and not at the first merge. The key is not enforced: [`primary_key`](Self::primary_key) is.
    #[must_use]
    pub fn key(mut self, columns: &[&str]) -> Self {
        self.key = columns.iter().map(ToString::to_string).collect();
        self
    }

    /// Gives the table an enforced key, called `primary_key`. No write can leave two rows with one value of it, and its
    /// columns are NOT NULL. It is also the [declared key](Self::key), and the one that [`get`](crate::Snapshot::get) takes.
    #[must_use]
    pub fn primary_key(self, columns: &[&str]) -> Self {
        self.with_index("primary_key", IndexKind::PrimaryKey, columns)
    }

    /// Adds an enforced key, called `unique_` and its columns' names. Any number of rows may have a NULL in it.
    #[must_use]
    pub fn unique_key(self, columns: &[&str]) -> Self {
        self.with_index(&format!("unique_{}", columns.join("_")), IndexKind::Unique, columns)
    }

    /// Adds a secondary index, which finds rows by its first columns and gives them in its order.
    #[must_use]
    pub fn index(self, name: &str, columns: &[&str]) -> Self {
        self.with_index(name, IndexKind::Secondary, columns)
    }

    /// Has compaction keep the rows sorted by these columns, so that a range of them lies together.
    #[must_use]
    pub fn cluster_by(mut self, columns: &[&str]) -> Self {
        self.cluster_by = columns.iter().map(ToString::to_string).collect();
        self
    }

    fn with_index(mut self, name: &str, kind: IndexKind, columns: &[&str]) -> Self {
        self.indexes.push((name.to_owned(), kind, columns.iter().map(ToString::to_string).collect()));
        self
    }

    /// Says that these columns' types were worked out from values, so that [a load](Transaction::write_evolving) may
    /// widen them. The others are declared, and stay strict.
    #[must_use]
    pub fn guessed(mut self, columns: &[&str]) -> Self {
        self.guessed = columns.iter().map(ToString::to_string).collect();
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

/// Creating objects. Each fails if its name is taken.
impl Transaction {
    /// Creates a database, with a schema `PUBLIC`.
    pub fn create_database(&mut self, name: impl Into<Name>) -> Result<()> {
        self.atomically(|tx| {
            let database =
                tx.create(ObjectKind::Database, &name.into(), Definition::Database, BTreeMap::new())?;
            tx.create_schema(Name::from_parts([&database.name, Name::DEFAULT_SCHEMA]))
        })
    }

    /// Creates a schema.
    pub fn create_schema(&mut self, name: impl Into<Name>) -> Result<()> {
        self.create(ObjectKind::Schema, &name.into(), Definition::Schema, BTreeMap::new()).map(drop)
    }

    /// Creates an empty table. A dictionary column gets the type of its values.
    pub fn create_table(&mut self, name: impl Into<Name>, schema: &Schema) -> Result<()> {
        self.create_table_with(name, schema, TableOptions::default())
    }

    /// Creates an empty table, with keys, indexes or properties.
    pub fn create_table_with(
        &mut self,
        name: impl Into<Name>,
        schema: &Schema,
        options: TableOptions,
    ) -> Result<()> {
        let columns = (1..).zip(schema.fields()).map(|(id, field)| new_column(ColumnId(id), field));
        let mut definition = TableDefinition {
            columns: columns.collect::<Result<_>>()?,
            next_column: ColumnId(schema.fields().len() as u32 + 1),
            key: Vec::new(),
            metadata: schema.metadata.clone().into(),
            alterations: Vec::new(),
            indexes: Vec::new(),
        };
        // A replica is often made from the schema of a stream's changes.
        definition.metadata.remove(SOURCE_COLUMNS);
        let guessed: BTreeSet<&String> = options.guessed.iter().collect();
        for column in &mut definition.columns {
            column.is_guessed = guessed.contains(column.field.name());
        }
        if definition.columns.iter().filter(|column| column.is_guessed).count() < guessed.len() {
            return Err(Error::invalid(
                "A guessed column must be one of the table's, spelled as in the schema",
            ));
        }
        check_columns(&definition.columns)?;
        let properties = options.properties.iter().map(|(key, value)| property::checked(key, value));
        let (properties, definition) =
            (properties.collect::<Result<_>>()?, Definition::Table(Arc::new(definition)));
        self.atomically(|tx| {
            let object = tx.create(ObjectKind::Table, &name.into(), definition, properties)?;
            tx.touch_table(object.id, Operations::CREATE)?;
            if !options.key.is_empty() {
                let table = Table::of(&object, &tx.state)?;
                let key = table.key(&borrowed(&options.key))?;
                let key = key.iter().map(|column| column.id).collect();
                let definition =
                    Definition::Table(Arc::new(TableDefinition { key, ..(*table.definition).clone() }));
                tx.put(Object { definition, ..(*object).clone() });
            }
            if options.indexes.is_empty() && options.cluster_by.is_empty() {
                return Ok(());
            }
            let name = tx.state.catalog.full_name(&object);
            for (index, kind, columns) in &options.indexes {
                tx.create_index(&name, index, *kind, &borrowed(columns))?;
            }
            if !options.key.is_empty() {
                tx.set_key(&name, &borrowed(&options.key))?;
            }
            tx.cluster_by(&name, &borrowed(&options.cluster_by))?;
            tx.forget_alterations(&name)
        })
    }

    /// Makes a new table one that was created as it is now: its columns have no past, and its first version is no change.
    fn forget_alterations(&mut self, name: &Name) -> Result<()> {
        let table = self.resolve_table(name)?;
        let mut definition = TableDefinition { alterations: Vec::new(), ..(*table.definition).clone() };
        definition.columns.iter_mut().for_each(|column| column.was_nullable = false);
        self.put(Object { definition: Definition::Table(Arc::new(definition)), ..(*table.object).clone() });
        self.edit_pending_table(table.object.id, |pending| pending.operations = Operations::CREATE);
        Ok(())
    }

    pub(crate) fn create(
        &mut self,
        kind: ObjectKind,
        name: &Name,
        definition: Definition,
        mut properties: BTreeMap<String, String>,
    ) -> Result<Arc<Object>> {
        // Each of the kinds that `Other` stands for has names of its own. Only a clone or an attachment, whose names are free, has one.
        let parent = match kind {
            ObjectKind::Other => parent_of(&self.state.catalog, kind, name)?,
            _ => self.vacancy(kind, name)?,
        };
        if let Some(session) = name.session {
            self.tie_to_handle(kind, name, &mut properties)?;
            properties.insert(property::SESSION.to_owned(), format!("{session:016x}"));
        }
        let (id, name, created) =
            (ObjectId(self.pin.engine.folder.random()?), name.object().to_owned(), self.now());
        Ok(self.put(Object { id, parent, name, created, dropped: None, properties, definition }))
    }

    /// The object that would hold one of this name, if the name is good and free.
    pub(super) fn vacancy(&self, kind: ObjectKind, name: &Name) -> Result<ObjectId> {
        let catalog = &self.state.catalog;
        let parent = parent_of(catalog, kind, name)?;
        check_name(name.object())?;
        let is_rival = |other: &&Arc<Object>| {
            other.name == name.object()
                && kind.shares_names_with(other)
                && property::session_of(other) == name.session
        };
        match catalog.named_like(parent, name.object()).iter().find(is_rival) {
            Some(other) => {
                let message = format!("Object '{}' already exists.", catalog.full_name(other));
                Err(Error::new(ErrorKind::AlreadyExists, message).with_code(code::ALREADY_EXISTS))
            }
            None => Ok(parent),
        }
    }
}

fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
