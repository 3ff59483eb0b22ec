//! An update's old images, with only the columns that it changed.
//!
//! They match a file of new images row for row, and name that file for the rest of their columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use firndb_format::ColumnId;
use firndb_format::log::{Column, Partition};
use roaring::RoaringBitmap;

use super::Removed;
use super::commit::without_summary;
use crate::Result;
use crate::base::parallel;
use crate::engine::Pin;
use crate::partitions::{Fetch, INLINE_BYTES, Placement, Selection, Sink};
use crate::state::{PARTITION_PLAIN_BYTES, Table};

/// The place of each removed row is held in memory, in 16 bytes. A commit that removes more rows copies them whole.
const MOST_ROWS: u64 = 4 << 20;

/// Partial images have every row of their update, so at least one removed row in this many must need an image.
const NEEDED_ONE_IN: u64 = 8;

pub(super) struct PartialImages<'a> {
    pin: &'a Arc<Pin>,
    table: &'a Table,
    removed: &'a [Removed],
    assigned: &'a BTreeSet<ColumnId>,
    stored: Vec<Arc<Partition>>,
    /// For each removal, the positions whose rows are in `stored`.
    covered: Vec<RoaringBitmap>,
}

/// Where a removed row was: the index of its removal, and its position.
type Place = (u32, u32);

impl<'a> PartialImages<'a> {
    pub fn new(
        pin: &'a Arc<Pin>,
        table: &'a Table,
        removed: &'a [Removed],
        assigned: &'a BTreeSet<ColumnId>,
    ) -> Self {
        Self {
            pin,
            table,
            removed,
            assigned,
            stored: Vec::new(),
            covered: vec![RoaringBitmap::new(); removed.len()],
        }
    }

    /// Stores partial images for each file of `added` in which every row replaces a removed one. A few rows in the log get
    /// none, since copying them whole is cheap and needs no file to complete them.
    pub fn store(&mut self, added: &[&Arc<Partition>]) -> Result<()> {
        let updates: Vec<_> = added.iter().filter(|it| !it.is_fresh() && !it.is_inline()).collect();
        let rows = |removal: &Removed| removal.positions.len();
        let all: u64 = self.removed.iter().map(rows).sum();
        let needed: u64 =
            self.removed.iter().filter(|it| it.has_images && !it.partition.is_inline()).map(rows).sum();
        if updates.is_empty() || all > MOST_ROWS || needed * NEEDED_ONE_IN < all {
            return Ok(());
        }
        let places = self.places_by_id()?;
        updates.into_iter().try_for_each(|update| self.store_for(update, &places))
    }

    /// The images, and for each removal the positions that they cover.
    pub fn finish(self) -> (Vec<Arc<Partition>>, Vec<RoaringBitmap>) {
        (self.stored, self.covered)
    }

    fn places_by_id(&self) -> Result<Vec<(u64, Place)>> {
        let mut places = Vec::new();
        for (index, removal) in (0..).zip(self.removed) {
            let selection = [Selection::of(Arc::clone(&removal.partition), &removal.positions)];
            let ids = Fetch::new(&self.pin.engine.store, &selection)?.row_ids()?;
            places.extend(ids.into_iter().zip(selection[0].positions().map(|position| (index, position))));
        }
        places.sort();
        Ok(places)
    }

    fn store_for(&mut self, update: &Arc<Partition>, places_by_id: &[(u64, Place)]) -> Result<()> {
        let whole = [Selection::whole(Arc::clone(update))];
        let new = Fetch::new(&self.pin.engine.store, &whole)?;
        let ids = new.row_ids()?;
        let place_of =
            |id: &u64| Some(places_by_id[places_by_id.binary_search_by_key(id, |(id, _)| *id).ok()?].1);
        let Some(places) = ids.iter().map(place_of).collect::<Option<Vec<_>>>() else { return Ok(()) };
        let (selections, order) = self.gather(&places);
        let plain_bytes =
            |it: &Selection| it.partition.plain_bytes / u64::from(it.partition.rows) * it.rows() as u64;
        if selections.iter().map(plain_bytes).sum::<u64>() > 2 * PARTITION_PLAIN_BYTES as u64 {
            return Ok(());
        }
        let old = Fetch::new(&self.pin.engine.store, &selections)?;
        let (columns, values): (Vec<_>, Vec<_>) =
            self.changed(&old, order.as_ref(), &new)?.into_iter().unzip();

        let mut narrowed = self.table.clone();
        Arc::make_mut(&mut narrowed.definition).columns = columns;
        let mut sink = Sink::with_ids(self.pin, &narrowed, Placement::InlineUpTo(INLINE_BYTES));
        sink.push(&values, &ids)?;
        // Old values that outgrow one partition no longer match the file row for row, so those rows are copied whole.
        let [images] = &sink.finish()?[..] else { return Ok(()) };
        self.stored.push(Arc::new(Partition {
            plain_bytes: images.plain_bytes + update.plain_bytes,
            rest: Some(without_summary(update)),
            ..Arc::unwrap_or_clone(without_summary(images))
        }));
        for (removal, position) in places {
            self.covered[removal as usize].insert(position);
        }
        Ok(())
    }

    /// The selections that have the rows at `places`. Unless they give the rows in that order, the indexes that restore it
    /// come with them.
    fn gather(&self, places: &[Place]) -> (Vec<Selection>, Option<UInt32Array>) {
        let mut sorted: Vec<(Place, usize)> = places.iter().copied().zip(0..).collect();
        sorted.sort();
        let selections = sorted.chunk_by(|a, b| a.0.0 == b.0.0).map(|rows| {
            let partition = Arc::clone(&self.removed[rows[0].0.0 as usize].partition);
            Selection::at(partition, rows.iter().map(|((_, position), _)| *position))
        });
        let mut order = vec![0; places.len()];
        for (fetched, (_, row)) in (0..).zip(&sorted) {
            order[*row] = fetched;
        }
        (selections.collect(), (!places.is_sorted()).then(|| order.into()))
    }

    /// The old values of the columns in which some row changed by so much as a bit.
    fn changed(
        &self,
        old: &Fetch,
        order: Option<&UInt32Array>,
        new: &Fetch,
    ) -> Result<Vec<(Column, ArrayRef)>> {
        let columns = self.table.columns();
        let assigned = columns.iter().filter(|column| self.assigned.contains(&column.id));
        let changed = parallel::map(assigned, old.is_large(self.assigned.len()), |column| {
            let mut values = old.column(column)?;
            if let Some(order) = order {
                values = take(&values, order, None)?;
            }
            Ok((values.to_data() != new.column(column)?.to_data()).then(|| (column.clone(), values)))
        })?;
        let mut changed: Vec<_> = changed.into_iter().flatten().collect();
        // A partition has at least one column.
        if let Some(first) = columns.first().filter(|_| changed.is_empty()) {
            changed.push((first.clone(), new.column(first)?));
        }
        Ok(changed)
    }
}
