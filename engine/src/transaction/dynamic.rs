//! The writes of a refresh: a dynamic table's columns and rows, and its offsets in its sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use firndb_format::log::{Counts, Definition, Object, Operations, StreamDefinition, TableDefinition};
use firndb_format::objects::Kind;
use firndb_format::objects::hidden_tables::SOURCE_PREFIX;

use super::Transaction;
use crate::base::code;
use crate::catalog::stream_of;
use crate::conform::{InputRows, check_columns};
use crate::partitions::Selection;
use crate::readers::SignedRows;
use crate::state::{LINEAGE_COLUMN, Table};
use crate::write::{CHUNK_BYTES, CHUNK_ROWS, Difference, OWN_COMMIT, stored_counterparts};
use crate::{Error, Name, ObjectInfo, ObjectKind, Result, StreamInfo, TableOptions, column, property};

impl Transaction {
    pub(super) fn refuse_dynamic(&self, table: &Table) -> Result<()> {
        if !table.is_dynamic() || self.refreshing == Some(table.object.id) {
            return Ok(());
        }
        let name = self.state.catalog.full_name(&table.object);
        let message = format!(
            "Dynamic table {name} has the rows and columns of its query. Change its sources, or its query."
        );
        Err(Error::invalid(message).with_code(code::WRITE_TO_DYNAMIC_TABLE))
    }

    /// Runs `work` as one statement that may write to the dynamic table.
    pub(crate) fn as_refresh<T>(
        &mut self,
        name: &Name,
        work: impl FnOnce(&mut Self, Table) -> Result<T>,
    ) -> Result<T> {
        let table = self.resolve_table(name)?;
        if !table.is_dynamic() {
            return Err(Error::invalid(format!("{name} is not a dynamic table")));
        }
        let outcome = self.atomically(|tx| {
            tx.refreshing = Some(table.object.id);
            work(tx, tx.target(name)?)
        });
        self.refreshing = None;
        outcome
    }

    pub(crate) fn create_dynamic(
        &mut self,
        name: &Name,
        columns: &Schema,
        options: TableOptions,
    ) -> Result<()> {
        let lineage = Arc::new(Field::new(LINEAGE_COLUMN, DataType::UInt64, false));
        let stored = Schema::new(columns.fields().iter().cloned().chain([lineage]).collect::<Vec<_>>());
        self.atomically(|tx| {
            tx.create_table_with(name, &stored, options.key(&[LINEAGE_COLUMN]))?;
            let mut object = Object::clone(&tx.resolve_table(name)?.object);
            object.properties.insert(property::DYNAMIC.to_owned(), true.to_string());
            tx.put(object);
            Ok(())
        })
    }

    /// Makes the clone of a dynamic table, which this transaction has just made, a table like any other.
    pub(crate) fn make_clone_plain(&mut self, name: &Name) -> Result<()> {
        let table = self.resolve_table(name)?.shown();
        let mut object = Object::clone(&table.object);
        object.properties.remove(property::DYNAMIC);
        let attached: Vec<_> = self.state.catalog.children(object.id).cloned().collect();
        for child in attached.into_iter().filter(|child| child.typed_kind() != Some(Kind::CONSTRAINTS)) {
            self.put(Object { dropped: Some(self.now()), ..Object::clone(&child) });
        }
        self.put(Object { definition: Definition::Table(table.definition), ..object });
        Ok(())
    }

    /// A column of the same name keeps its values if they fit its new type, so that a stream shows only those that change.
    pub(crate) fn set_dynamic_columns(&mut self, name: &Name, wanted: &Schema) -> Result<()> {
        self.as_refresh(name, |tx, table| {
            for column in table.shown().columns() {
                let own = column.field.name();
                let is_kept = match wanted.field_with_name(own) {
                    Ok(field) => {
                        tx.convert_column(name, own, field.data_type(), column::max_length(field)?).is_ok()
                    }
                    Err(_) => false,
                };
                if !is_kept {
                    tx.drop_column(name, own)?;
                }
            }
            for field in wanted.fields() {
                if tx.resolve_table(name)?.columns().iter().all(|column| column.field.name() != field.name())
                {
                    tx.add_column(name, field, None)?;
                }
            }
            let table = tx.resolve_table(name)?;
            let mut definition = TableDefinition::clone(&table.definition);
            definition
                .columns
                .sort_by_key(|column| wanted.index_of(column.field.name()).unwrap_or(usize::MAX));
            check_columns(&definition.columns)?;
            tx.redefine(&table, definition)
        })
    }

    pub(crate) fn replace_dynamic_rows(
        &mut self,
        name: &Name,
        rows: &mut dyn Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Counts> {
        self.as_refresh(name, |tx, table| {
            let (mut writer, engine) = (tx.writer(&table)?, Arc::clone(&tx.pin.engine));
            let rows = rows.map(|batch| InputRows::of(&batch?, &table));
            if table.rows.sizes.rows == 0 {
                rows.into_iter().try_for_each(|rows| writer.insert(&rows?))?;
            } else {
                let mut difference = Difference::new(&engine)?;
                InputRows::in_chunks(rows, CHUNK_ROWS, CHUNK_BYTES)
                    .try_for_each(|chunk| difference.add_new(chunk?))?;
                difference.add_old(&table, table.rows.partitions().map(Selection::live))?;
                difference.write(&mut writer)?;
            }
            tx.finish(writer, Operations::MERGE, None)
        })
    }

    pub(crate) fn change_dynamic_rows(
        &mut self,
        name: &Name,
        removed: &RecordBatch,
        added: &RecordBatch,
    ) -> Result<Option<Counts>> {
        self.as_refresh(name, |tx, table| {
            let (mut writer, engine) = (tx.writer(&table)?, Arc::clone(&tx.pin.engine));
            let Some(old) = stored_counterparts(&engine, &table, &InputRows::of(removed, &table)?)? else {
                return Ok(None);
            };
            let mut difference = Difference::new(&engine)?;
            difference.add_old(&table, old.into_iter())?;
            difference.add_new(InputRows::of(added, &table)?)?;
            difference.write(&mut writer)?;
            tx.finish(writer, Operations::MERGE, None).map(Some)
        })
    }

    /// The stream's changes, and then those that this transaction has made to its table.
    pub(crate) fn changes_with_own(&self, stream: &StreamInfo) -> Result<SignedRows> {
        let mut changes = stream.changes()?.signed()?;
        changes.table = Table::of(&changes.table.object, &self.state)?.allowing_old_nulls();
        if let Some(own) = self.pending.tables.get(&changes.table.object.id) {
            changes
                .selections
                .extend(own.added.iter().map(|added| (Selection::whole(Arc::clone(added)), true)));
            let removed = own
                .removed
                .values()
                .map(|(partition, positions)| Selection::of(Arc::clone(partition), positions));
            changes.selections.extend(removed.map(|selection| (selection, false)));
        }
        Ok(changes)
    }

    /// Gives a dynamic table a stream on each of these tables and no other, which has delivered all that this transaction sees.
    pub(crate) fn follow_sources(&mut self, table: &ObjectInfo, sources: &[u64]) -> Result<()> {
        let children = self.state.catalog.children(table.object.id).filter(|child| child.dropped.is_none());
        let mut streams: BTreeMap<_, _> =
            children.filter_map(|child| Some((stream_of(child)?.source.0, Arc::clone(child)))).collect();
        for source in sources.iter().map(|id| firndb_format::ObjectId(*id)) {
            let offset = if self.has_written(source) { OWN_COMMIT } else { self.pin.state.sequence };
            let stream = StreamDefinition { source, offset, append_only: false, initial_rows: false };
            let latest = self.state.rows(source).map(|rows| rows.head.latest.sequence);
            match streams.remove(&source.0) {
                Some(old)
                    if offset != OWN_COMMIT
                        && stream_of(&old).is_some_and(|old| Some(old.offset) >= latest) => {}
                Some(old) => {
                    _ = self.put(Object { definition: Definition::Stream(stream), ..Object::clone(&old) })
                }
                None => {
                    let name = table.child_name(&format!("{SOURCE_PREFIX}{:016x}", source.0));
                    self.create(ObjectKind::Stream, &name, Definition::Stream(stream), BTreeMap::new())?;
                    self.start_stream(stream);
                }
            }
        }
        for unwanted in streams.into_values() {
            self.put(Object { dropped: Some(self.now()), ..Object::clone(&unwanted) });
        }
        Ok(())
    }
}
