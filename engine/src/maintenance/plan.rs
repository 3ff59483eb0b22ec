//! Which partitions of a table to compact together.
//!
//! Compaction is size-tiered: a small partition is merged only with others of about its size. So the number of times
//! that a row is rewritten grows with the logarithm of the partition size.

use firndb_format::log::LivePartition;

use crate::state::{TableRows, dead_bytes, is_small, is_sparse, live_rows};

/// Rows leave the log when a table has this many partitions or bytes there.
const INLINE_PARTITIONS: u64 = 256;
const INLINE_BYTES: u64 = 512 << 10;

/// A handle that closes leaves fewer bytes of a table there, since every handle that opens must decode them.
const CLOSING_INLINE_BYTES: u64 = 128 << 10;

/// Fewer small files than this aren't worth a rewrite of their own.
const SMALL_FILES: usize = 8;

/// The most Arrow bytes that one commit of compaction rewrites.
const ROUND_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effort {
    /// Only the compaction that keeps reads quick.
    Due,
    /// That, and what keeps the next opening quick.
    Closing,
    /// All compaction that leaves the table with fewer bytes or fewer files.
    Full,
}

fn is_flush_due(rows: &TableRows) -> bool {
    rows.sizes.inline_partitions >= INLINE_PARTITIONS || rows.sizes.inline_bytes >= INLINE_BYTES
}

pub(super) fn slows_opening(rows: &TableRows) -> bool {
    rows.sizes.inline_bytes >= CLOSING_INLINE_BYTES
}

/// Whether a commit that led from `before` to `after` may have made work. This looks at no partition.
pub(super) fn may_be_due(before: Option<&TableRows>, after: &TableRows, is_clustered: bool) -> bool {
    let shape = |rows: &TableRows| (rows.sizes.file_bytes, rows.head.defined_at);
    if is_clustered && after.sizes.files > 0 && before.is_none_or(|before| shape(before) != shape(after)) {
        return true;
    }
    let has_new_file = before.is_none_or(|before| before.sizes.small_files != after.sizes.small_files);
    is_flush_due(after)
        || after.sizes.sparse_files > 0
        || (has_new_file && after.sizes.small_files >= SMALL_FILES as u64)
}

fn live_bytes(live: &LivePartition) -> u64 {
    (u128::from(live.partition.plain_bytes) * u128::from(live_rows(live)) / u128::from(live.partition.rows))
        as u64
}

/// As many of these partitions as one round rewrites. It keeps four bytes for each row, so it counts a row as at least 32.
pub(super) fn one_round<'a>(partitions: impl Iterator<Item = &'a LivePartition>) -> Vec<LivePartition> {
    let mut bytes = 0;
    let fits = |live: &&LivePartition| {
        let more = live_bytes(live).max(32 * u64::from(live.partition.rows));
        bytes += more;
        bytes - more < ROUND_BYTES
    };
    partitions.take_while(fits).cloned().collect()
}

pub(super) fn choose(rows: &TableRows, effort: Effort) -> Vec<LivePartition> {
    let is_full = effort == Effort::Full;
    let is_wasteful = |live: &LivePartition| {
        is_sparse(live) || (is_full && dead_bytes(live) * 20 > live.partition.stored_bytes())
    };
    let (inline, files): (Vec<_>, Vec<_>) = rows.partitions().partition(|live| live.partition.is_inline());
    let (wasteful, others): (Vec<_>, Vec<_>) = files.into_iter().partition(|live| is_wasteful(live));
    // A large partition is rewritten alone, so that it keeps its range. The one with the densest row IDs goes first, and
    // takes back the rows that updates moved out of it.
    let span = |live: &&&LivePartition| {
        (live.partition.last().0 - live.partition.key().first.0).saturating_mul(16)
            / u64::from(live.partition.rows)
    };
    if let Some(large) = wasteful.iter().filter(|live| !is_small(live)).min_by_key(span) {
        return vec![LivePartition::clone(large)];
    }
    let mut small: Vec<_> = others.into_iter().filter(|live| is_small(live)).collect();
    small.sort_by_key(|live| live_bytes(live));

    let mut chosen = Vec::new();
    let mut bytes = 0;
    let flushes = is_full || is_flush_due(rows) || (effort == Effort::Closing && slows_opening(rows));
    let flushed = if flushes { inline } else { Vec::new() };
    for live in flushed.into_iter().chain(wasteful) {
        if bytes < ROUND_BYTES {
            bytes += live_bytes(live);
            chosen.push(live);
        }
    }
    let needed = chosen.len();
    // Small files are added, smallest first, while each is at most twice the bytes chosen so far. If too few are chosen
    // that way, they are put back, and the choice starts again with the next larger file.
    for live in small {
        let fits = is_full || live_bytes(live) <= 2 * bytes;
        if bytes >= ROUND_BYTES || (!fits && (needed > 0 || chosen.len() >= SMALL_FILES / 2)) {
            break;
        }
        if !fits {
            (chosen, bytes) = (Vec::new(), 0);
        }
        bytes += live_bytes(live);
        chosen.push(live);
    }
    let is_worth_it = needed > 0 || chosen.len() >= if is_full { 2 } else { SMALL_FILES / 2 };
    if is_worth_it { chosen.into_iter().cloned().collect() } else { Vec::new() }
}
