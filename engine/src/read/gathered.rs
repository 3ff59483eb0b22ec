//! Rows in an order of their own. They are fetched in the order of their files, and then put in theirs.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::take::take;
use firndb_format::log::Partition;

use crate::Result;
use crate::partitions::Selection;

/// A row: the index of its partition in some list, and its position there.
pub(super) type Place = (u32, u32);

pub(crate) struct Gathered {
    pub selections: Vec<Selection>,
    /// For each row in the wanted order, its index among the rows of the selections. `None` if the two orders are one.
    picks: Option<UInt32Array>,
}

impl Gathered {
    /// The rows of the selections, as they come.
    pub fn as_stored(selections: Vec<Selection>) -> Self {
        Self { selections, picks: None }
    }

    pub(super) fn new(partitions: &[Arc<Partition>], places: &[Place]) -> Self {
        let select = |places: &[Place]| {
            let of_one = |places: &[Place]| {
                Selection::at(
                    Arc::clone(&partitions[places[0].0 as usize]),
                    places.iter().map(|place| place.1),
                )
            };
            places.chunk_by(|a, b| a.0 == b.0).map(of_one).collect()
        };
        if places.is_sorted() {
            return Self::as_stored(select(places));
        }
        let mut sorted: Vec<(Place, u32)> = places.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let mut picks = vec![0; places.len()];
        for (fetched, (_, wanted)) in (0..).zip(&sorted) {
            picks[*wanted as usize] = fetched;
        }
        let places: Vec<_> = sorted.into_iter().map(|(place, _)| place).collect();
        Self { selections: select(&places), picks: Some(picks.into()) }
    }

    /// Keeps the rows that `matches` marks, in the order of the selections.
    pub fn narrow(&self, matches: &BooleanBuffer) -> Self {
        let picks = self.picks.as_ref().map(|picks| {
            let mut kept_before = vec![0; matches.len()];
            (0..).zip(matches.set_indices()).for_each(|(kept, row)| kept_before[row] = kept);
            let picks = picks.values().iter().map(|pick| *pick as usize).filter(|pick| matches.value(*pick));
            UInt32Array::from_iter_values(picks.map(|pick| kept_before[pick]))
        });
        Self { selections: Selection::narrow(&self.selections, |row| matches.value(row)), picks }
    }

    /// Puts fetched values in the wanted order.
    pub fn arrange(&self, values: ArrayRef) -> Result<ArrayRef> {
        match &self.picks {
            Some(picks) => Ok(take(&values, picks, None)?),
            None => Ok(values),
        }
    }

    /// The same for a plain list.
    pub fn arrange_list<T: Copy>(&self, items: Vec<T>) -> Vec<T> {
        match &self.picks {
            Some(picks) => picks.values().iter().map(|pick| items[*pick as usize]).collect(),
            None => items,
        }
    }
}
