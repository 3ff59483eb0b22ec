//! The copies of removed rows that a commit keeps, so that reading its changes costs what changed.
//!
//! | the removed rows | their old images |
//! |---|---|
//! | are in the log | are always copied, since their segment may be collected before this commit is |
//! | leave others in their file, and the table has the write-time feed | are copied |
//! | are few and scattered in their file, and the table's changes have a reader | are copied, as a cache |
//! | otherwise | are read from their file |
//!
//! Of rows that were updated, only the columns that changed are copied (`partial_images.rs`).

use std::collections::BTreeSet;
use std::sync::Arc;

use firndb_format::ColumnId;
use firndb_format::log::{LivePartition, Partition};
use firndb_format::partition::BLOCK_ROWS;
use roaring::RoaringBitmap;

use super::Removed;
use super::commit::without_summary;
use super::partial_images::PartialImages;
use crate::catalog::{Catalog, stream_of};
use crate::changes::in_row_id_order;
use crate::engine::Pin;
use crate::partitions::{INLINE_BYTES, Placement, Selection, Sink};
use crate::state::{Table, live_rows};
use crate::{ErrorKind, Result, property};

/// Where a file loses more than one row in this many, reading all of it is in step with the change.
const SCATTERED_ONE_IN: u64 = 16;

/// The committed rows that a transaction takes out of one table.
pub(crate) struct Removals<'a> {
    pub pin: &'a Arc<Pin>,
    pub catalog: &'a Catalog,
    pub table: &'a Table,
    pub rows: Vec<(&'a LivePartition, RoaringBitmap)>,
    /// The partitions that the transaction added, and removed no row from.
    pub untouched: Vec<&'a Arc<Partition>>,
    /// The columns that it gave values.
    pub assigned: &'a BTreeSet<ColumnId>,
    pub frees_space: bool,
}

impl Removals<'_> {
    /// Stores the old images. Gives them, and the removals with a note of which rows are among them.
    pub fn store_old_images(&self) -> Result<(Vec<Removed>, Vec<Arc<Partition>>)> {
        if self.rows.is_empty() {
            return Ok(Default::default());
        }
        let is_storage_failure = |kind| matches!(kind, ErrorKind::Io | ErrorKind::Corrupt);
        match self.store(self.has_reader(), INLINE_BYTES) {
            // The cache is never the reason that a commit fails, as it would be on a full disk or beside a damaged column.
            Err(error) if self.has_reader() && is_storage_failure(error.kind()) => {}
            Err(error) if self.frees_space && error.kind() == ErrorKind::Io => {}
            stored => return stored,
        }
        // On a full disk the old images go into the log, which has room set aside for commits that free space.
        self.store(false, if self.frees_space { usize::MAX } else { INLINE_BYTES })
    }

    /// Whether a stream follows the table's updates and deletes, or the table lies in a bucket, where any reader would
    /// fetch whole files for a few rows.
    fn has_reader(&self) -> bool {
        let table = &self.table.object;
        let mut streams = self.catalog.streams_on(table.id).filter_map(|stream| {
            // A part is read in the mode of the stream that it belongs to.
            self.catalog.owner(stream).and_then(|whole| stream_of(whole)).or(stream_of(stream))
        });
        streams.any(|stream| !stream.append_only)
            || (self.pin.engine.store.files.is_remote() && self.catalog.owner(table).is_none())
    }

    fn store(&self, caches: bool, inline_bytes: usize) -> Result<(Vec<Removed>, Vec<Arc<Partition>>)> {
        let write_time = property::is_on(&self.table.object, property::WRITE_TIME_FEED);
        let removed = self.rows.iter().map(|(live, positions)| Removed {
            partition: Arc::clone(&live.partition),
            positions: positions.clone(),
            has_images: live.partition.is_inline()
                || (write_time && positions.len() < live_rows(live))
                || (caches && are_scattered(positions, &live.partition)),
        });
        let mut removed: Vec<_> = removed.collect();
        // No key is ever looked up among old images.
        let table = self.table.clone().without_indexes();
        let mut partial = PartialImages::new(self.pin, &table, &removed, self.assigned);
        if caches {
            partial.store(&self.untouched)?;
        }
        let (mut images, covered) = partial.finish();
        let (mut whole, mut split_off) = (Vec::new(), Vec::new());
        for (removal, covered) in removed.iter_mut().zip(covered) {
            let partition = Arc::clone(&removal.partition);
            if removal.has_images {
                whole.push(Selection::of(partition, &(&removal.positions - covered)));
            } else if !covered.is_empty() {
                removal.positions -= &covered;
                split_off.push(Removed { partition, positions: covered, has_images: true });
            }
        }
        removed.extend(split_off);
        removed.retain(|removal| !removal.positions.is_empty());
        images.extend(self.copy_whole(&table, whole, inline_bytes)?);
        Ok((removed, images))
    }

    fn copy_whole(
        &self,
        table: &Table,
        rows: Vec<Selection>,
        inline_bytes: usize,
    ) -> Result<Vec<Arc<Partition>>> {
        let store = &self.pin.engine.store;
        let mut images = Sink::with_ids(self.pin, table, Placement::InlineUpTo(inline_bytes));
        for window in in_row_id_order(store, rows) {
            let rows = window?.read(store, table.columns(), &[])?;
            images.push(&rows.columns, &rows.ids)?;
        }
        Ok(images.finish()?.iter().map(without_summary).collect())
    }
}

/// Whether reading these rows from their file would take many times their size from a disk, which is read in pages.
fn are_scattered(positions: &RoaringBitmap, file: &Partition) -> bool {
    let mut runs = positions.iter();
    let runs = std::iter::from_fn(|| runs.next_range().map(drop));
    positions.len() * SCATTERED_ONE_IN <= u64::from(file.rows)
        && positions.len() < runs.count() as u64 * u64::from(BLOCK_ROWS)
}
