//! Pairing given rows with stored ones by their values, one to one, where rows may repeat.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::UInt64Type;
use arrow::row::{RowConverter, SortField};
use firndb::{Result, Scan};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// Passes on a key that is a hash already.
#[derive(Default)]
pub(super) struct Prehashed(u64);

impl Hasher for Prehashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u128(&mut self, hash: u128) {
        self.0 = hash as u64;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Values under 128-bit hashes, any number under each.
pub(super) struct Multimap<T> {
    last: HashMap<u128, T, BuildHasherDefault<Prehashed>>,
    earlier: HashMap<u128, Vec<T>, BuildHasherDefault<Prehashed>>,
}

impl<T> Default for Multimap<T> {
    fn default() -> Self {
        Self { last: HashMap::default(), earlier: HashMap::default() }
    }
}

impl<T> Multimap<T> {
    pub fn push(&mut self, hash: u128, value: T) {
        if let Some(earlier) = self.last.insert(hash, value) {
            self.earlier.entry(hash).or_default().push(earlier);
        }
    }

    pub fn pop(&mut self, hash: u128) -> Option<T> {
        self.last.remove(&hash).or_else(|| self.earlier.get_mut(&hash)?.pop())
    }
}

/// The IDs of stored rows that have yet to be paired. As in a mirror, rows are equal if their hashes under a random seed are.
pub(super) struct StoredRows {
    converter: RowConverter,
    seed: u64,
    ids: Multimap<u64>,
}

impl StoredRows {
    pub fn read(scan: Scan) -> Result<Self> {
        let fields = scan.schema().fields().iter().map(|it| SortField::new(it.data_type().clone())).collect();
        let mut rows =
            Self { converter: RowConverter::new(fields)?, seed: rand::random(), ids: Multimap::default() };
        for batch in scan.with_row_ids() {
            let batch = batch?;
            let Some((ids, values)) = batch.columns().split_last() else { continue };
            for (row, id) in
                rows.converter.convert_columns(values)?.iter().zip(ids.as_primitive::<UInt64Type>().values())
            {
                rows.ids.push(xxh3_128_with_seed(row.data(), rows.seed), *id);
            }
        }
        Ok(rows)
    }

    /// The ID of an equal stored row for each of these, while there is one left.
    pub fn pair(&mut self, columns: &[ArrayRef]) -> Result<Vec<Option<u64>>> {
        let rows = self.converter.convert_columns(columns)?;
        Ok(rows.iter().map(|row| self.ids.pop(xxh3_128_with_seed(row.data(), self.seed))).collect())
    }

    pub fn unpaired(self) -> Vec<u64> {
        self.ids.last.into_values().chain(self.ids.earlier.into_values().flatten()).collect()
    }

    /// All but one of each set of equal rows.
    pub fn repeats(self) -> Vec<u64> {
        self.ids.earlier.into_values().flatten().collect()
    }
}
