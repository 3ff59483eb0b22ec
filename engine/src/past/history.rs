//! What each of a table's versions did.

use std::time::SystemTime;

use firndb_format::log::{Counts, Partition, Stamp};

use super::{Entry, Past};
use crate::Result;
use crate::base::system_time;

/// One version of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VersionInfo {
    /// Its number.
    pub version: u64,
    /// When it was committed.
    pub time: SystemTime,
    /// The kinds of statement that made the version, such as `INSERT` and `MERGE`. This is empty for the oldest
    /// readable version if only its number and time are left.
    pub operations: Vec<&'static str>,
    /// The rows that those statements touched.
    pub counts: Counts,
    /// The bytes of the partitions that it added.
    pub bytes_added: u64,
    /// About how many bytes the deleted and replaced rows took.
    pub bytes_removed: u64,
}

impl VersionInfo {
    fn expired(stamp: Stamp) -> Self {
        let (version, time) = (stamp.version.0, system_time(stamp.time));
        Self {
            version,
            time,
            operations: Vec::new(),
            counts: Counts::default(),
            bytes_added: 0,
            bytes_removed: 0,
        }
    }

    fn of(entry: &Entry) -> Self {
        let mut info = Self::expired(entry.stamp);
        let share = |source: &Partition, rows: u64| {
            (u128::from(source.stored_bytes()) * u128::from(rows) / u128::from(source.rows)) as u64
        };
        let removals = entry
            .change
            .removed
            .iter()
            .filter_map(|removal| Some(share(removal.source.as_ref()?, removal.positions.len())));
        info.bytes_added = entry.change.added.iter().map(|partition| partition.stored_bytes()).sum();
        info.bytes_removed = removals.sum();
        for version in entry.version() {
            (info.operations, info.counts) = (version.operations.names().collect(), version.counts);
            info.bytes_removed += version
                .old_images
                .iter()
                .map(|it| it.rest.as_ref().unwrap_or(it).stored_bytes())
                .sum::<u64>();
        }
        info
    }
}

/// The latest versions that can still be read, up to `most` of them, newest first.
pub(crate) fn latest_versions(past: &Past, most: usize) -> Result<Vec<VersionInfo>> {
    let (versions, kept) = (past.versions(), past.table.rows.head.horizon.kept);
    let after = kept.map(|kept| kept.sequence).unwrap_or_default();
    let logged = versions.back_from(versions.since(after)?, after).map(|entry| Ok(VersionInfo::of(&entry?)));
    let oldest = past.horizon.map_or(0, |horizon| horizon.version.0);
    let is_readable = |info: &Result<VersionInfo>| info.as_ref().map_or(true, |info| info.version >= oldest);
    logged.chain(kept.map(VersionInfo::expired).map(Ok)).take_while(is_readable).take(most).collect()
}
