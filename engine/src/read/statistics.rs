//! What a planner can learn of a table cheaply: the log's summary of a column, and a sample of rows.

use arrow_array::RecordBatch;
use firndb_format::values::Bound;

use super::TableScan;
use crate::Result;
use crate::partitions::{Selection, Store};
use crate::state::live_rows;

/// A sample opens no more partitions than this, since each may be a request to a bucket.
const SAMPLED_PARTITIONS: usize = 16;

/// What the log says of one column, in the partitions that it has a summary of. Deleted rows count.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ColumnStatistics {
    /// How many rows those partitions have.
    pub rows: u64,
    /// How many of them are NULL.
    pub nulls: u64,
    /// The least and the greatest value, if the values are integers, unscaled decimals, dates or times.
    pub range: Option<(i128, i128)>,
    /// Whether each partition's values are strictly increasing.
    pub is_increasing: bool,
}

/// Some of a scan's rows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// Those of the drawn rows that pass the scan's filter.
    pub rows: RecordBatch,
    /// How many of the table's rows each stands for. It is 1 if none was left out.
    pub weight: f64,
}

impl TableScan {
    pub fn column_statistics(&self, name: &str) -> Result<ColumnStatistics> {
        let (_, column) = self.table.column(name)?;
        let mut all = ColumnStatistics { is_increasing: true, ..ColumnStatistics::default() };
        for live in self.table.rows.files() {
            let Some(summary) = Store::logged_summary(&live.partition, column)? else { continue };
            all.rows += u64::from(summary.stats.rows);
            all.nulls += u64::from(summary.stats.nulls);
            all.is_increasing &= summary.strictly_increasing;
            if let (Some(Bound::Int(min)), Some(Bound::Int(max))) = (summary.stats.min, summary.stats.max) {
                let (least, greatest) = all.range.unwrap_or((min, max));
                all.range = Some((least.min(min), greatest.max(max)));
            }
        }
        all.is_increasing &= all.rows > 0;
        Ok(all)
    }

    /// Draws about `draws` runs of `run` neighbouring rows, from the blocks that the filter doesn't rule out. The same
    /// table always gives the same sample, and so a query the same plan.
    pub fn sample(&self, draws: usize, run: usize) -> Result<Sample> {
        let (mut files, mut file_rows) = (Vec::new(), 0);
        for live in self.table.rows.files() {
            if self.predicate().map_or(Ok(true), |predicate| predicate.may_match(&live.partition))? {
                file_rows += live_rows(live);
                files.push(live);
            }
        }
        let (mut candidates, mut opened_rows) = (Vec::new(), 0);
        for live in files.iter().step_by(files.len().div_ceil(SAMPLED_PARTITIONS).max(1)) {
            opened_rows += live_rows(live);
            candidates.push(match self.predicate() {
                Some(predicate) => predicate.candidates(&self.store, live)?,
                None => Selection::live(live),
            });
        }
        // Where every file is opened, the rows in the log can be drawn with the same chance as theirs.
        let mut unopened = file_rows - opened_rows;
        if unopened == 0 {
            let inline = self.table.rows.partitions().filter(|live| live.partition.is_inline());
            candidates.extend(inline.map(Selection::live));
        } else {
            unopened += self.table.rows.sizes.inline_rows;
        }
        let rows: usize = candidates.iter().map(Selection::rows).sum();
        let mut weight = 1.0 + unopened as f64 / opened_rows.max(1) as f64;
        let stride = rows / draws.max(1);
        if stride > run {
            // A fixed stride would fall in step with values that repeat in a cycle.
            let jitter = |draw: usize| ((draw as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
            let starts = (0..rows / stride).map(|draw| draw * stride + jitter(draw) % (stride - run + 1));
            candidates = Selection::keep(&candidates, starts.flat_map(|start| start..start + run));
            weight *= stride as f64 / run.max(1) as f64;
        }
        candidates.retain(|selection| !selection.ranges.is_empty());
        Ok(Sample { rows: self.read(&self.schema(), candidates)?, weight })
    }
}
