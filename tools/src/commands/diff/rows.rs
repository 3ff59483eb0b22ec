//! From a table's net changes to the rows that differ.
//!
//! The engine pairs a row's images by its ID. A row that was deleted and inserted again, as an overwrite does to all, has a
//! new ID but is the same row to a person. So those are paired here by the table's key.

use std::collections::{BTreeMap, HashSet, VecDeque};

use anyhow::Result;
use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, UInt64Type};
use firndb::Changes;
use firndb::layer::values::print::Printer;
use firndb_format::values::hash_keys;

/// A value as JSON, or `None` for NULL.
pub type Cell = Option<String>;

/// A row that differs, with its cells in the versions that have it.
pub struct Row {
    pub id: u64,
    pub old: Option<Vec<Cell>>,
    pub new: Option<Vec<Cell>>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
}

impl Tally {
    pub fn total(self) -> u64 {
        self.added + self.removed + self.changed
    }

    fn count(&mut self, has_old: bool, has_new: bool) {
        match (has_old, has_new) {
            (true, true) => self.changed += 1,
            (true, false) => self.removed += 1,
            _ => self.added += 1,
        }
    }
}

/// Where a batch of changes has one row's images.
struct Images {
    id: u64,
    old: Option<usize>,
    new: Option<usize>,
}

impl Images {
    /// The place of the only image, unless the row was updated.
    fn lone(&self) -> Option<usize> {
        self.old.xor(self.new)
    }
}

pub struct Comparison<'a> {
    pub names: &'a [String],
    /// The places of the key's columns among `names`.
    pub key: &'a [usize],
    /// Whether the later version is the one to start from.
    pub is_backwards: bool,
    /// How many rows to show. The others are only counted.
    pub most: u64,
}

impl Comparison<'_> {
    pub fn run(&self, changes: Changes<()>, mut show: impl FnMut(&Row) -> Result<()>) -> Result<Tally> {
        let (returning, mut tally) = (self.returning_keys(&changes)?, Tally::default());
        // The rows that may yet meet their other image, by key. Those of one key are all of one side.
        let mut waiting = BTreeMap::<Vec<Cell>, VecDeque<Row>>::new();
        let mut tell = |row: Row, tally: &mut Tally| {
            tally.count(row.old.is_some(), row.new.is_some());
            if tally.total() <= self.most { show(&row) } else { Ok(()) }
        };
        for batch in changes {
            let batch = batch?;
            let printers = batch.columns()[..self.names.len()].iter().map(|column| Printer::new(column));
            let printers = printers.collect::<Result<Vec<_>, _>>()?;
            let key: Vec<_> = self.key.iter().map(|at| batch.column(*at).clone()).collect();
            let hashes = if returning.is_empty() { Vec::new() } else { hash_keys(&key)? };
            for images in self.images(&batch)? {
                let may_return =
                    images.lone().and_then(|at| hashes.get(at)).is_some_and(|it| returning.contains(it));
                if !may_return && tally.total() >= self.most {
                    tally.count(images.old.is_some(), images.new.is_some());
                    continue;
                }
                let read = |at: Option<usize>| at.map(|at| cells(&printers, at)).transpose();
                let row = Row { id: images.id, old: read(images.old)?, new: read(images.new)? };
                if let Some(row) = if may_return { self.pair(row, &mut waiting) } else { Some(row) } {
                    tell(row, &mut tally)?;
                }
            }
        }
        waiting.into_values().flatten().try_for_each(|row| tell(row, &mut tally))?;
        Ok(tally)
    }

    /// Joins a row to its other image, or leaves it to wait for that. Images that are equal give no row.
    fn pair(&self, row: Row, waiting: &mut BTreeMap<Vec<Cell>, VecDeque<Row>>) -> Option<Row> {
        let cells = row.old.as_ref().or(row.new.as_ref())?;
        let rows = waiting.entry(self.key.iter().map(|at| cells[*at].clone()).collect()).or_default();
        if rows.front().is_none_or(|other| other.old.is_some() == row.old.is_some()) {
            // Most keys have one row, and a queue would reserve room for several.
            rows.reserve_exact(usize::from(rows.is_empty()));
            rows.push_back(row);
            return None;
        }
        let other = rows.pop_front()?;
        Some(Row { id: row.id, old: row.old.or(other.old), new: row.new.or(other.new) })
            .filter(|row| row.old != row.new)
    }

    /// The hashes of the keys that were both deleted and inserted. Knowing them first, only their rows are held in memory.
    fn returning_keys(&self, changes: &Changes<()>) -> Result<HashSet<u64>> {
        if self.key.is_empty() {
            return Ok(HashSet::new());
        }
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        let key: Vec<_> = self.key.iter().map(|at| self.names[*at].as_str()).collect();
        for batch in changes.clone().columns(&key)? {
            let batch = batch?;
            let hashes = hash_keys(&batch.columns()[..key.len()])?;
            for images in self.images(&batch)? {
                let side = if images.old.is_some() { &mut gone } else { &mut come };
                side.extend(images.lone().map(|at| hashes[at]));
            }
        }
        gone.sort_unstable();
        Ok(come.into_iter().filter(|hash| gone.binary_search(hash).is_ok()).collect())
    }

    fn images(&self, batch: &RecordBatch) -> Result<Vec<Images>> {
        let marks = &batch.columns()[batch.num_columns() - 3..];
        let (actions, is_update) = (cast(&marks[0], &DataType::Utf8)?, marks[1].as_boolean());
        let (actions, ids) = (actions.as_string::<i32>(), marks[2].as_primitive::<UInt64Type>());
        let rows = (0..batch.num_rows()).filter_map(|at| {
            let (earlier, later) = match (actions.value(at) == "DELETE", is_update.value(at)) {
                (true, true) => (Some(at), Some(at + 1)),
                (true, false) => (Some(at), None),
                (false, true) => return None,
                (false, false) => (None, Some(at)),
            };
            let (old, new) = if self.is_backwards { (later, earlier) } else { (earlier, later) };
            Some(Images { id: ids.value(at), old, new })
        });
        Ok(rows.collect())
    }
}

fn cells(printers: &[Printer], row: usize) -> Result<Vec<Cell>> {
    let cell = |printer: &Printer| {
        if printer.is_null(row) {
            return Ok(None);
        }
        let mut json = String::new();
        printer.json(row, &mut json)?;
        Ok(Some(json))
    };
    printers.iter().map(cell).collect()
}
