//! Which side files a partition needs for the keys and indexes that its table declares.

use firndb_format::ColumnId;
use firndb_format::key_index::KeyIndex;
use firndb_format::log::{Column, Partition};
use firndb_format::order_index::OrderIndex;
use firndb_format::partition::ColumnSummary;
use firndb_format::values::{Bound, has_order};

use super::{SCANNED_ROWS, Store, fingerprint};
use crate::Result;
use crate::state::{Table, has_columns};
use crate::storage::layout::IndexFile;

/// Whether the partition's rows lie in the order of `key`. `first` is the summary of the key's first column.
pub(crate) fn is_sorted_by(
    table: &Table,
    partition: &Partition,
    key: &[Column],
    first: Option<&ColumnSummary>,
) -> bool {
    first.is_some_and(|first| first.strictly_increasing)
        || partition.order.is_some_and(|order| {
            table
                .definition
                .clustering()
                .is_some_and(|(index, print)| order.key == print && begins(&index.columns, key))
        })
}

fn begins(ids: &[ColumnId], key: &[Column]) -> bool {
    ids.len() >= key.len() && ids.iter().zip(key).all(|(id, column)| *id == column.id)
}

/// The side files that a partition file with these summaries should have, each with its key.
pub(super) fn needed_files<'a>(
    table: &Table,
    partition: &Partition,
    summary_of: impl Fn(&Column) -> Option<&'a ColumnSummary>,
) -> Vec<(IndexFile, Vec<Column>)> {
    let mut needed = Vec::new();
    if partition.rows <= SCANNED_ROWS {
        return needed;
    }
    for ids in table.lookup_keys() {
        // A rising column can be searched instead. For text that is several times slower, which an enforced key, checked at
        // every write, can't afford.
        let (key, is_enforced) =
            (table.key_of(ids), table.enforced_keys().any(|index| has_columns(index, ids)));
        let is_searched = |summary: &ColumnSummary| {
            summary.strictly_increasing && (!is_enforced || matches!(summary.stats.min, Some(Bound::Int(_))))
        };
        if !key.iter().filter_map(&summary_of).any(is_searched) {
            needed.push((IndexFile::Keys, key));
        }
    }
    let clustering = table.definition.clustering().map_or(&[][..], |(index, _)| &index.columns);
    for index in &table.definition.indexes {
        // Compaction will soon sort the rows by the clustering key.
        let key = table.columns_of(&index.columns);
        if key.iter().all(|column| has_order(column.field.data_type()))
            && !begins(clustering, &key)
            && !is_sorted_by(table, partition, &key, key.first().and_then(&summary_of))
        {
            needed.push((IndexFile::Order, key));
        }
    }
    needed
}

impl Store {
    /// Builds the side files that the table's declarations call for, and that its partitions lack.
    pub fn build_declared_indexes(&self, table: &Table) -> Result<()> {
        let built = crate::base::parallel::map(table.rows.files(), true, |live| {
            let file = self.open(&live.partition)?;
            for (kind, key) in needed_files(table, &live.partition, |column| file.summary(column)) {
                let key = (key.as_slice(), fingerprint(&key));
                let built = match kind {
                    IndexFile::Keys => self.read_index(&live.partition, key, |_: &KeyIndex| Ok(())),
                    IndexFile::Order => self.read_index(&live.partition, key, |_: &OrderIndex| Ok(())),
                };
                super::unless_unindexable(built)?;
            }
            Ok(())
        });
        built.map(drop)
    }
}
