//! Cutting changes into ranges of row IDs, which can be matched apart from each other.
//!
//! The cuts come from the log alone, as if each run's rows were spread evenly over its IDs. Whoever reads a slice
//! finds where its runs really cross them.

use std::sync::Arc;

use firndb_format::RowId;
use firndb_format::log::Stamp;
use firndb_format::pieces::{self, Slice, VersionSlice, Work};

use super::Side;
use super::runs::Run;
use crate::partitions::{Fetch, Selection, Store};
use crate::{Error, Result};

/// The row IDs at which to cut, so that about `rows` rows lie between two cuts.
fn cuts(runs: &[Run], rows: f64) -> Vec<u64> {
    let mut slopes: Vec<(u64, f64)> = Vec::with_capacity(2 * runs.len());
    for Run { selection, .. } in runs {
        let (start, end) = (selection.partition.key().first.0, selection.partition.last().0 + 1);
        let density = selection.rows() as f64 / (end - start) as f64;
        slopes.extend([(start, density), (end, -density)]);
    }
    slopes.sort_by_key(|(id, _)| *id);
    let (mut cuts, mut at, mut density, mut gathered) = (Vec::new(), 0, 0.0, 0.0);
    for (next, change) in slopes {
        while density > 0.0 && gathered + density * (next - at) as f64 > rows {
            at += (((rows - gathered) / density).ceil() as u64).clamp(1, next - at);
            gathered = 0.0;
            cuts.push(at);
        }
        gathered += density * (next - at) as f64;
        (at, density) = (next, density + change);
    }
    cuts
}

/// Cuts runs into slices of about `rows` rows. Each slice comes with an estimate of its rows.
pub(crate) fn slices(runs: Vec<Run>, rows: u64) -> Vec<(Slice, u64)> {
    let (rows, total) = (rows.max(1), runs.iter().map(|run| run.selection.rows() as u64).sum::<u64>());
    let cuts = cuts(&runs, rows as f64);
    let (starts, ends) =
        ([0].into_iter().chain(cuts.iter().copied()), cuts.iter().copied().chain([u64::MAX]));
    let mut slices: Vec<_> = starts
        .zip(ends)
        .map(|(start, end)| Slice { start: RowId(start), end: RowId(end), runs: Vec::new() })
        .collect();
    for Run { selection, side, since } in runs {
        let mut positions = selection.to_bitmap();
        positions.optimize();
        let slice_of = |id: RowId| cuts.partition_point(|cut| *cut <= id.0);
        let met = slice_of(selection.partition.key().first)..=slice_of(selection.partition.last());
        let run =
            pieces::Run { partition: selection.partition, positions, is_added: side == Side::Added, since };
        for slice in &mut slices[met] {
            slice.runs.push(run.clone());
        }
    }
    slices.retain(|slice| !slice.runs.is_empty());
    let share = total.div_ceil(slices.len().max(1) as u64);
    slices.into_iter().map(|slice| (slice, share)).collect()
}

/// Divides the feed of some versions among pieces. Large versions are cut up, and small ones share a piece.
pub(crate) fn feed_work(
    versions: impl Iterator<Item = Result<(Stamp, Vec<Run>)>>,
    rows: u64,
) -> Result<Vec<Work>> {
    let (mut work, mut filled) = (Vec::new(), 0);
    for version in versions {
        let (stamp, runs) = version?;
        for (slice, share) in slices(runs, rows) {
            match work.last_mut() {
                Some(Work::Feed(last)) if filled + share <= rows => last.push(VersionSlice { stamp, slice }),
                _ => {
                    work.push(Work::Feed(vec![VersionSlice { stamp, slice }]));
                    filled = 0;
                }
            }
            filled += share;
        }
    }
    Ok(work)
}

/// The runs of a slice, cut to its range.
pub(crate) fn runs_of(store: &Store, slice: Slice) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for pieces::Run { partition, mut positions, is_added, since } in slice.runs {
        if positions.max().is_some_and(|last| last >= partition.rows) {
            return Err(Error::invalid("A piece names rows that its partition doesn't have"));
        }
        // The first position whose ID is at least this.
        let position_of = |id: RowId| -> Result<u32> {
            let (mut low, mut high) = (0, partition.rows);
            while low < high && id > partition.key().first && id <= partition.last() {
                let middle = low.midpoint(high);
                let found =
                    Fetch::new(store, &[Selection::at(Arc::clone(&partition), [middle])])?.row_ids()?;
                if found[0] < id.0 { low = middle + 1 } else { high = middle }
            }
            Ok(if id > partition.last() { high } else { low })
        };
        if partition.has_rising_ids() {
            positions.remove_range(..position_of(slice.start)?);
            positions.remove_range(position_of(slice.end)?..);
        } else {
            let ids = Fetch::new(store, &[Selection::of(Arc::clone(&partition), &positions)])?.row_ids()?;
            let within =
                positions.iter().zip(ids).filter(|(_, id)| (slice.start.0..slice.end.0).contains(id));
            positions = within.map(|(position, _)| position).collect();
        }
        let side = if is_added { Side::Added } else { Side::Removed };
        if !positions.is_empty() {
            runs.push(Run { selection: Selection::of(partition, &positions), side, since });
        }
    }
    Ok(runs)
}
