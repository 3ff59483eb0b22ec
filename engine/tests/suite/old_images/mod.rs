//! The old images that a commit keeps for a table's readers: what they cost, and that they change no answer.

mod costs;
mod twins;

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch};
use firndb::Filter;

use crate::support::*;

/// One in `STEP` of these rows is few enough to be scattered, and too many for the log.
const ROWS: i64 = 8000;
const STEP: usize = 20;

/// The column `note` has 200 bytes that don't compress.
fn rows(ids: impl Iterator<Item = i64> + Clone, v: &str) -> RecordBatch {
    let mix = |n: u64| (n ^ (n >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let note = |id: i64| {
        (0..13).map(|nth| format!("{:016x}", mix(mix(id as u64 * 13 + nth + 1)))).collect::<String>()
    };
    batch([
        ("id", integers(ids.clone())),
        ("v", texts(ids.clone().map(|_| v))),
        ("count", Arc::new(ids.clone().map(|id| id as i32 % 7).collect::<Int32Array>()) as ArrayRef),
        ("zero", Arc::new(ids.clone().map(|_| 0.0).collect::<Float64Array>())),
        ("note", texts(ids.map(note))),
    ])
}

fn scattered(first: i64) -> impl Iterator<Item = i64> + Clone {
    (first..ROWS).step_by(STEP)
}

fn among(ids: impl Iterator<Item = i64>) -> Filter {
    Filter::is_in("id", integers(ids))
}
