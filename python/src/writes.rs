//! What each write does in its transaction, once its arguments have left Python.

use std::cell::Cell;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{Schema, UInt64Type};
use firndb::layer::evolution::adds_columns;
use firndb::layer::found_rows;
use firndb::{
    ACTION_COLUMN, ColumnChange, Counts, Duplicates, Evolution, IS_UPDATE_COLUMN, MergeOptions, Name,
    ROW_ID_COLUMN, RowEdit, Snapshot, TableOptions, Transaction, code,
};
use firndb_sql::layer::conditions::row_ids_where;
use firndb_sql::{Connection, ScalarValue};

use crate::arrays::type_among;
use crate::input::Input;
use crate::interrupt;
use crate::selection::{Where, borrowed};

const METADATA: [&str; 3] = [ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN];

/// The topic of a warning, and its text.
pub(crate) type Note = (&'static str, String);
type Batches<'a> = &'a mut dyn Iterator<Item = firndb::Result<RecordBatch>>;

/// A call that takes rows.
pub(crate) enum Write {
    Append,
    /// Appends, and gives back these columns as they were stored.
    AppendReturning(Vec<String>),
    Overwrite(Option<Where>),
    /// With no key, the table's own is meant.
    Merge {
        key: Option<Vec<String>>,
        options: MergeOptions,
        duplicates: Duplicates,
    },
    ApplyChanges(Option<Vec<String>>),
    /// Gives the one row's values to the rows that match.
    Update(Where),
}

impl Write {
    /// Whether the outcome depends on the order of the rows.
    pub fn needs_order(&self) -> bool {
        match self {
            Self::Merge { duplicates, .. } => *duplicates != Duplicates::Refuse,
            other => matches!(other, Self::ApplyChanges(_) | Self::AppendReturning(_)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Written {
    pub counts: Counts,
    pub changes: Vec<ColumnChange>,
    pub warning: Option<String>,
    pub returned: Option<RecordBatch>,
}

impl Written {
    pub fn of(counts: Counts) -> Self {
        Self { counts, ..Self::default() }
    }

    pub fn notes(&self, table: &str) -> impl Iterator<Item = Note> {
        let changes =
            self.changes.iter().map(move |change| ("columns", format!("In table {table}, {change}")));
        changes.chain(self.warning.clone().map(|warning| ("deletes", warning)))
    }
}

/// Marks all columns of a new table as guessed.
pub(crate) fn guessing(options: TableOptions, schema: &Schema) -> TableOptions {
    options.guessed(&schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>())
}

/// The table that a call writes to, and what makes a session if the call has SQL.
pub(crate) struct Target<'a> {
    pub table: &'a Name,
    pub connect: &'a (dyn Fn() -> crate::error::Result<Connection> + Sync),
}

impl Target<'_> {
    /// Writes the rows, having changed the table's columns as far as they need it and `evolution` allows it.
    pub fn write(
        &self,
        tx: &mut Transaction,
        write: &Write,
        input: &Input,
        evolution: Evolution,
    ) -> firndb::Result<Written> {
        let table = self.table;
        let mut changes = Vec::new();
        let is_replica = matches!(write, Write::ApplyChanges(_));
        if is_replica && input.has_table_types && adds_columns(&tx.table(table)?, evolution) {
            changes = tx.follow_columns(table, &input.schema)?;
        }
        if let Write::Update(_) = write {
            // An update may widen a column, but never adds one.
            let names: Vec<_> = input.schema.fields().iter().map(|field| field.name().as_str()).collect();
            tx.scan(table)?.columns(&names)?;
        }
        let is_metadata =
            |name: &str| is_replica && METADATA.iter().any(|own| own.eq_ignore_ascii_case(name));
        if !input.can_repeat()? {
            let data = input.schema.project(&places(&input.schema, |name| !is_metadata(name)))?;
            changes.extend(tx.evolve_for(table, &data, evolution)?);
            // An extra column that is still missing by now is one to leave out.
            let columns = tx.table(table)?.schema();
            let kept = places(&input.schema, |name| {
                is_metadata(name) || type_among(columns.fields(), name).is_some()
            });
            let mut rows = input.batches().map(|batch| Ok(batch?.project(&kept)?));
            return Ok(Written { changes, ..self.run(tx, write, &mut rows)? });
        }
        // The metadata of changes is no column of the table's, so it goes around the fitting of each batch.
        let aside = Cell::new(Vec::new());
        let split = |batch: firndb::Result<RecordBatch>| -> firndb::Result<RecordBatch> {
            let batch = batch?;
            if !is_replica {
                return Ok(batch);
            }
            aside.set(named_columns(&batch).filter(|(name, _)| is_metadata(name)).collect());
            Ok(batch.project(&places(batch.schema_ref(), |name| !is_metadata(name)))?)
        };
        let rejoined = |batch: firndb::Result<RecordBatch>| match (batch?, aside.take()) {
            (batch, metadata) if metadata.is_empty() => Ok(batch),
            (batch, metadata) => Ok(RecordBatch::try_from_iter(named_columns(&batch).chain(metadata))?),
        };
        let run = |tx: &mut Transaction, rows: Batches| self.run(tx, write, &mut rows.map(&rejoined));
        let (written, more) = tx.write_evolving(table, evolution, || input.batches().map(&split), run)?;
        changes.extend(more);
        Ok(Written { changes, ..written })
    }

    fn run(&self, tx: &mut Transaction, write: &Write, rows: Batches) -> firndb::Result<Written> {
        let table = self.table;
        Ok(Written::of(match write {
            Write::Append => tx.append(table, rows)?,
            Write::AppendReturning(columns) => {
                let returned = Some(tx.append_returning(table, rows, &borrowed(columns))?);
                return Ok(Written { returned, ..Written::default() });
            }
            Write::Overwrite(None) => tx.overwrite(table, rows)?,
            Write::Overwrite(Some(Where::Filter(filter))) => {
                tx.overwrite_where(table, filter.clone(), rows)?
            }
            Write::Overwrite(Some(Where::Sql(text, parameters))) => {
                found_rows::overwrite(tx, table, |it| self.row_ids(it, text, parameters), rows)?
            }
            Write::Merge { key, options, .. } => {
                let key = self.key(tx, key.as_deref())?;
                let merged = tx.merge_with(table, &borrowed(&key), rows, options)?;
                return Ok(Written { warning: merged.warning, ..Written::of(merged.counts) });
            }
            Write::ApplyChanges(key) => {
                let key = self.key(tx, key.as_deref())?;
                tx.apply_changes(table, &borrowed(&key), rows)?
            }
            Write::Update(rows_to_change) => match rows.next().transpose()? {
                Some(row) => self.update(tx, rows_to_change, &row)?,
                None => Counts::default(),
            },
        }))
    }

    fn key(&self, snapshot: &Snapshot, given: Option<&[String]>) -> firndb::Result<Vec<String>> {
        let key =
            given.map_or_else(|| snapshot.table(self.table).map(|it| it.key()), |key| Ok(key.to_vec()))?;
        if given.is_none() && key.is_empty() {
            let message =
                format!("Table {} declares no key: name the columns to match with `on`", self.table);
            return Err(firndb::Error::coded(code::BAD_ARGUMENT, message));
        }
        Ok(key)
    }

    fn update(&self, tx: &mut Transaction, rows: &Where, values: &RecordBatch) -> firndb::Result<Counts> {
        let repeated = |count: usize| -> firndb::Result<RecordBatch> {
            interrupt::check()?;
            Ok(take_record_batch(values, &UInt32Array::from_value(0, count))?)
        };
        match rows {
            Where::Filter(filter) => tx.update(self.table, filter.clone(), |old| repeated(old.num_rows())),
            Where::Sql(text, parameters) => {
                let edit = |ids: UInt64Array| repeated(ids.len()).map(|values| RowEdit::Update(ids, values));
                let found = self.row_ids(tx, text, parameters)?;
                tx.edit_rows(self.table, None, found.map(|ids| edit(ids?)))
            }
        }
    }

    pub fn delete(&self, tx: &mut Transaction, rows: &Where) -> firndb::Result<Counts> {
        match rows {
            Where::Filter(filter) => tx.delete(self.table, filter.clone()),
            Where::Sql(text, parameters) => {
                let found = self.row_ids(tx, text, parameters)?;
                tx.edit_rows(self.table, None, found.map(|ids| ids.map(RowEdit::Delete)))
            }
        }
    }

    /// The IDs of the rows for which a condition in SQL is true.
    fn row_ids(
        &self,
        snapshot: &Snapshot,
        condition: &str,
        parameters: &[ScalarValue],
    ) -> firndb::Result<impl Iterator<Item = firndb::Result<UInt64Array>> + use<>> {
        let rows = row_ids_where(&(self.connect)()?, &snapshot.table(self.table)?, condition, parameters)?;
        Ok(rows.into_iter().map(|batch| Ok(batch?.column(0).as_primitive::<UInt64Type>().clone())))
    }
}

/// The places of the columns whose names pass a test.
fn places(schema: &Schema, is_wanted: impl Fn(&str) -> bool) -> Vec<usize> {
    (0..schema.fields().len()).filter(|at| is_wanted(schema.field(*at).name())).collect()
}

fn named_columns(batch: &RecordBatch) -> impl Iterator<Item = (String, ArrayRef)> {
    batch.schema_ref().fields().iter().map(|field| field.name().clone()).zip(batch.columns().iter().cloned())
}
