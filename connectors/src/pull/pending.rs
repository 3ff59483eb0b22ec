//! A table's changes that have yet to be written, netted to one for each row.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use firndb::layer::definitions::PulledTable;
use firndb::{Counts, Error, Result, RowEdit, Transaction, code};
use pg_walstream::TupleData;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::ledger::Target;
use super::matching::{Multimap, StoredRows};
use super::slot::needs_resync;
use super::values::BatchBuilder;

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Null,
    /// A large value that an update left alone, and so didn't send.
    Unchanged,
    Text {
        start: u32,
        end: u32,
    },
}

/// The place of a tuple's first cell.
type Tuple = usize;

/// All that has happened to one row.
struct Change {
    /// What the stored row is found by. A row that was inserted has none.
    before: Option<Tuple>,
    /// A row that was deleted has none.
    after: Option<Tuple>,
}

pub(super) struct Pending {
    width: usize,
    /// The columns by which a change finds its row.
    identity: Vec<usize>,
    has_key: bool,
    seed: u64,
    text: Vec<u8>,
    cells: Vec<Cell>,
    changes: Vec<Change>,
    /// The changes whose rows are still there, by the hash of their latest identity.
    live: Multimap<usize>,
    scratch: Vec<u8>,
}

impl Pending {
    pub fn new(table: &PulledTable) -> Self {
        let (width, has_key) = (table.columns.len(), table.columns.iter().any(|column| column.is_key));
        Self {
            width,
            identity: (0..width).filter(|column| !has_key || table.columns[*column].is_key).collect(),
            has_key,
            seed: rand::random(),
            text: Vec::new(),
            cells: Vec::new(),
            changes: Vec::new(),
            live: Multimap::default(),
            scratch: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.cells.len() * size_of::<Cell>() + self.changes.len() * 96
    }

    pub fn insert(&mut self, new: &TupleData) -> Result<()> {
        let after = self.store(new)?;
        let hash = self.hash(after);
        self.live.push(hash, self.changes.len());
        self.changes.push(Change { before: None, after: Some(after) });
        Ok(())
    }

    /// PostgreSQL sends `old` if the identity changed or is large, and always under REPLICA IDENTITY FULL.
    pub fn update(&mut self, old: Option<&TupleData>, new: &TupleData) -> Result<()> {
        let (old, after) = (old.map(|old| self.store(old)).transpose()?, self.store(new)?);
        let hash = self.hash(old.unwrap_or(after));
        let change = self.change_of(hash, old.unwrap_or(after));
        let previous = self.changes[change].after.replace(after);
        for column in 0..self.width {
            if self.cells[after + column] == Cell::Unchanged {
                let mut earlier =
                    [old, previous].into_iter().flatten().map(|tuple| self.cells[tuple + column]);
                self.cells[after + column] =
                    earlier.find(|it| matches!(it, Cell::Text { .. })).unwrap_or(Cell::Unchanged);
            }
        }
        let hash = if old.is_some() { self.hash(after) } else { hash };
        self.live.push(hash, change);
        Ok(())
    }

    pub fn delete(&mut self, old: &TupleData) -> Result<()> {
        let old = self.store(old)?;
        let hash = self.hash(old);
        let change = self.change_of(hash, old);
        self.changes[change].after = None;
        Ok(())
    }

    fn change_of(&mut self, hash: u128, before: Tuple) -> usize {
        self.live.pop(hash).unwrap_or_else(|| {
            self.changes.push(Change { before: Some(before), after: None });
            self.changes.len() - 1
        })
    }

    fn store(&mut self, tuple: &TupleData) -> Result<Tuple> {
        let malformed = || {
            Error::coded(code::INTERNAL, "PostgreSQL sent a row that doesn't match its table's description.")
        };
        if tuple.columns.len() != self.width {
            return Err(malformed());
        }
        for column in &tuple.columns {
            self.cells.push(if column.is_text() {
                let start = self.text.len() as u32;
                self.text.extend_from_slice(column.as_bytes());
                Cell::Text { start, end: u32::try_from(self.text.len()).map_err(|_| malformed())? }
            } else if column.is_unchanged() {
                Cell::Unchanged
            } else {
                Cell::Null
            });
        }
        Ok(self.cells.len() - self.width)
    }

    fn value(&self, tuple: Tuple, column: usize) -> Option<&[u8]> {
        match self.cells[tuple + column] {
            Cell::Text { start, end } => Some(&self.text[start as usize..end as usize]),
            Cell::Null | Cell::Unchanged => None,
        }
    }

    fn hash(&mut self, tuple: Tuple) -> u128 {
        let mut bytes = std::mem::take(&mut self.scratch);
        bytes.clear();
        for column in &self.identity {
            // Neither of these bytes occurs in UTF-8.
            bytes.extend_from_slice(self.value(tuple, *column).unwrap_or(&[0xfe]));
            bytes.push(0xff);
        }
        self.scratch = bytes;
        xxh3_128_with_seed(&self.scratch, self.seed)
    }

    fn batch(
        &self,
        target: &Target,
        tuples: impl Iterator<Item = Tuple>,
        columns: &[usize],
    ) -> Result<RecordBatch> {
        let mut builder =
            BatchBuilder::new(&target.name, columns.iter().map(|it| target.fields[*it].clone()))?;
        for tuple in tuples {
            for (place, column) in columns.iter().enumerate() {
                builder.push(place, self.value(tuple, *column))?;
            }
        }
        builder.finish()
    }

    /// Writes the changes as one statement. Every row is found before any is changed, so rows may swap their keys.
    pub fn write(&self, tx: &mut Transaction, target: &Target) -> Result<Counts> {
        // Updates are grouped by the columns that they leave out, which then keep their stored values.
        let (mut deleted, mut updated) = (Vec::new(), BTreeMap::<Vec<usize>, (Vec<u64>, Vec<Tuple>)>::new());
        let stored = self.changes.iter().filter(|change| change.before.is_some());
        for (change, id) in stored.zip(self.find_rows(tx, target)?) {
            let Some(after) = change.after else {
                deleted.push(id);
                continue;
            };
            let left_out = (0..self.width).filter(|column| self.cells[after + column] == Cell::Unchanged);
            let (ids, tuples) = updated.entry(left_out.collect()).or_default();
            ids.push(id);
            tuples.push(after);
        }
        let mut edits = Vec::new();
        if !deleted.is_empty() {
            edits.push(RowEdit::Delete(deleted.into()));
        }
        for (left_out, (ids, tuples)) in updated {
            let columns: Vec<_> = (0..self.width).filter(|column| !left_out.contains(column)).collect();
            edits.push(RowEdit::Update(ids.into(), self.batch(target, tuples.into_iter(), &columns)?));
        }
        let inserted =
            self.changes.iter().filter(|change| change.before.is_none()).filter_map(|change| change.after);
        let inserted = self.batch(target, inserted, &Vec::from_iter(0..self.width))?;
        if inserted.num_rows() > 0 {
            edits.push(RowEdit::Insert(inserted));
        }
        tx.edit_rows(&target.name, None, edits.into_iter().map(Ok))
    }

    /// The IDs of the stored rows that the changes start from, in their order.
    fn find_rows(&self, tx: &Transaction, target: &Target) -> Result<Vec<u64>> {
        let wanted =
            self.batch(target, self.changes.iter().filter_map(|change| change.before), &self.identity)?;
        if wanted.num_rows() == 0 {
            return Ok(Vec::new());
        }
        let fields = wanted.schema_ref().fields();
        let mut scan =
            tx.scan(&target.name)?.columns(&Vec::from_iter(fields.iter().map(|it| it.name().as_str())))?;
        let searched: Vec<_> =
            (0..fields.len()).filter(|it| self.has_key || !fields[*it].data_type().is_nested()).collect();
        if !searched.is_empty() {
            scan = scan.matching(&wanted.project(&searched)?)?;
        }
        let ids: Option<_> = StoredRows::read(scan)?.pair(wanted.columns())?.into_iter().collect();
        ids.ok_or_else(|| {
            needs_resync(format_args!("PostgreSQL changed a row that table {} lacks.", target.name))
        })
    }
}
