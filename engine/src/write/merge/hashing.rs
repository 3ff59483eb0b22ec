//! Hashing the stored rows and the given rows of one merge alike.

use arrow_array::ArrayRef;
use firndb_format::log::Column;
use firndb_format::values::{Fingerprint, Fingerprinter};

use super::stored::StoredRows;
use crate::Result;
use crate::base::parallel;
use crate::conform::InputRows;
use crate::engine::Engine;
use crate::partitions::{Fetch, Selection, Store, batched_up_to};
use crate::state::Table;

/// A batch of this many stored rows is hashed while it is still in the processor's cache.
const BATCH_ROWS: usize = 16 << 10;

/// A hash of a row's key, a number that says which row it is, and the two halves of the row's fingerprint.
pub(super) type Hashed = [u64; 4];

/// Stands for the fingerprint of a row that is not to be compared by it.
pub(super) const NO_FINGERPRINT: Fingerprint = [0, 0];

pub(crate) fn random_fingerprinter(engine: &Engine) -> Result<Fingerprinter> {
    Ok(Fingerprinter::new(u128::from(engine.folder.random()?) << 64 | u128::from(engine.folder.random()?)))
}

pub(super) struct RowHasher<'a> {
    printer: Fingerprinter,
    table: &'a Table,
    key: &'a [Column],
    /// The columns that a fingerprint covers besides the key, by their places in the table. It is `None` if rows aren't
    /// compared.
    compared: Option<Vec<usize>>,
}

impl<'a> RowHasher<'a> {
    /// Fingerprints cover the columns that `like` has. Without `like`, only keys are hashed.
    pub fn new(
        engine: &Engine,
        table: &'a Table,
        key: &'a [Column],
        like: Option<&InputRows>,
    ) -> Result<Self> {
        let compared = like.map(|rows| given_beside_key(table, key, rows));
        Ok(Self { printer: random_fingerprinter(engine)?, table, key, compared })
    }

    /// Hashes given rows, and numbers them from `first` on.
    pub fn given(&self, rows: &InputRows, first: u64) -> Result<Vec<Hashed>> {
        let compared =
            self.compared.as_ref().filter(|at| **at == given_beside_key(self.table, self.key, rows));
        let others = compared.map(|at| at.iter().filter_map(|at| rows.columns[*at].clone()).map(Ok));
        self.hash(rows.rows, first.., rows.key(self.table, self.key)?.into_iter().map(Ok), others)
    }

    /// Hashes every stored row on all cores, numbered by its place, and passes the hashes to `keep` in batches.
    pub fn stored(
        &self,
        store: &Store,
        stored: &StoredRows<'_>,
        keep: impl Fn(&[Hashed]) -> Result<()> + Sync,
    ) -> Result<()> {
        let batches = batched_up_to(stored.partitions().map(Selection::live).map(Ok), BATCH_ROWS);
        parallel::map(batches, stored.rows() > BATCH_ROWS as u64, |selections| {
            let selections = selections?;
            let fetch = Fetch::new(store, &selections)?;
            let places = selections.iter().flat_map(|selection| stored.places(selection));
            let column = |at: &usize| fetch.column(&self.table.columns()[*at]);
            let others = self.compared.as_ref().map(|compared| compared.iter().map(column));
            keep(&self.hash(fetch.rows, places, self.key.iter().map(|key| fetch.column(key)), others)?)
        })?;
        Ok(())
    }

    fn hash(
        &self,
        rows: usize,
        numbers: impl Iterator<Item = u64>,
        key: impl Iterator<Item = Result<ArrayRef>>,
        others: Option<impl Iterator<Item = Result<ArrayRef>>>,
    ) -> Result<Vec<Hashed>> {
        let mut prints = self.printer.start(rows);
        for values in key {
            self.printer.absorb(&mut prints, &values?)?;
        }
        let mut hashed = Vec::with_capacity(rows);
        let [low, high] = NO_FINGERPRINT;
        hashed.extend(
            prints.iter().zip(numbers).map(|(print, number)| [print[0] ^ print[1], number, low, high]),
        );
        if let Some(others) = others {
            for values in others {
                self.printer.absorb(&mut prints, &values?)?;
            }
            for (hashed, print) in hashed.iter_mut().zip(prints) {
                [hashed[2], hashed[3]] = print;
            }
        }
        Ok(hashed)
    }
}

/// The places in the table of the columns that `rows` have, other than the key's.
pub(super) fn given_beside_key(table: &Table, key: &[Column], rows: &InputRows) -> Vec<usize> {
    let is_key = |at: usize| key.iter().any(|column| column.id == table.columns()[at].id);
    (0..rows.columns.len()).filter(|at| rows.columns[*at].is_some() && !is_key(*at)).collect()
}
