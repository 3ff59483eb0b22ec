//! What a table needs besides its changes: compaction, checkpoints, and removing what has had its time.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, SystemTime};

use firndb::Result;

use super::actions::{Metadata, Remove, Vector, now, path_within};
use super::index::{self, INDEXES};
use super::log::{self, LOG, Log};
use super::store::{Store, UNFINISHED};
use super::vectors;
use super::writing::{self, CHANGES, Limits};

/// So many small files of about one size are merged, so a row is rewritten only a few times on its way to a full file.
const MERGED_AT_ONCE: u64 = 8;
const CHECKPOINT_COMMITS: u64 = 10;
/// A large checkpoint is saved more rarely: there is a commit between two for every so many of its actions.
const ACTIONS_PER_COMMIT: u64 = 200;
const FILE_RETENTION: Duration = Duration::from_hours(7 * 24);
const LOG_RETENTION: Duration = Duration::from_hours(30 * 24);
/// A newer file that no commit names may belong to a write that is under way, whatever the retention.
const LEAST_ORPHAN_AGE: Duration = Duration::from_hours(1);
/// Has the time of the last clean-up. One lists every file, so they are at least this share of the retention apart.
const CLEANED: &str = "_firn/cleaned";
const CLEAN_UPS_PER_RETENTION: u32 = 24;

/// The files that are due to be rewritten: mostly deleted ones, and crowds of small ones.
pub(super) fn due_for_compaction(log: &Log, limits: Limits) -> Vec<String> {
    let (mut due, mut tiers) = (Vec::new(), BTreeMap::<u32, Vec<_>>::new());
    for file in log.files.values() {
        let Some(rows) = file.rows() else { continue };
        let live = rows.saturating_sub(file.deleted_rows());
        if live < file.deleted_rows() {
            due.push(file);
        } else if rows < limits.rows as u64 / 2 && file.size < limits.bytes as u64 / 2 {
            tiers.entry(live.max(1).ilog(MERGED_AT_ONCE)).or_default().push(file);
        }
    }
    due.extend(tiers.into_values().filter(|tier| tier.len() as u64 >= MERGED_AT_ONCE).flatten());
    // Rows that arrived together stay together, which keeps the files' bounds narrow.
    due.sort_by_key(|file| file.modification_time);
    due.into_iter().map(|file| file.path.clone()).collect()
}

/// Saves a checkpoint if one is due, and with it cleans up if that is due too.
pub(super) fn checkpoint(store: &Store, log: &mut Log) -> Result<()> {
    let Some(metadata) = log.metadata.clone() else { return Ok(()) };
    let usual = CHECKPOINT_COMMITS.max((log.files.len() + log.tombstones.len()) as u64 / ACTIONS_PER_COMMIT);
    let interval =
        metadata.property("delta.checkpointInterval").and_then(|it| it.parse().ok()).unwrap_or(usual);
    if log.next - 1 - log.checkpoint < interval {
        return Ok(());
    }
    let retention = metadata.duration("delta.deletedFileRetentionDuration", FILE_RETENTION);
    let cleaned = store.read(CLEANED)?.and_then(|text| serde_json::from_slice(&text).ok());
    if cleaned
        .is_some_and(|time| between(time, now()) < retention.min(FILE_RETENTION) / CLEAN_UPS_PER_RETENTION)
    {
        return log.save_checkpoint(store);
    }
    // The tombstones are dropped only once their files are gone, so that a kill forgets no file.
    let cleaning = remove_files(store, log, retention);
    log.save_checkpoint(store)?;
    store.replace(CLEANED, now().to_string().into())?;
    cleaning.and_then(|()| remove_log(store, log, &metadata))
}

fn between(earlier: i64, later: i64) -> Duration {
    Duration::from_millis(later.saturating_sub(earlier).try_into().unwrap_or(0))
}

fn is_older(modified: SystemTime, than: Duration) -> bool {
    modified.elapsed().is_ok_and(|age| age >= than)
}

fn paths_of(file: &str, vector: Option<&Vector>) -> impl Iterator<Item = String> + use<> {
    path_within(file).into_iter().chain(vector.and_then(vectors::path))
}

/// Removes the files that no version within the retention needs. Of those that the log never named, only a push's go.
fn remove_files(store: &Store, log: &mut Log, retention: Duration) -> Result<()> {
    let started = now();
    let is_expired = |remove: &Remove| between(remove.deletion_timestamp.unwrap_or(0), started) >= retention;
    let (expired, kept): (Vec<_>, Vec<_>) = log.tombstones.values().partition(|remove| is_expired(remove));
    let paths = |remove: &Remove| paths_of(&remove.path, remove.deletion_vector.as_ref());
    let live = log.files.values().flat_map(|file| paths_of(&file.path, file.deletion_vector.as_ref()));
    let needed: HashSet<_> = live.chain(kept.into_iter().flat_map(paths)).collect();
    let mut unneeded: HashSet<_> = expired.into_iter().flat_map(paths).collect();

    let indexed: HashSet<_> = log.files.keys().map(|file| index::stem(file)).collect();
    for folder in ["", CHANGES, INDEXES] {
        for (name, modified) in store.list(folder)? {
            let is_unneeded = match folder {
                INDEXES => name.split_once('.').is_some_and(|(stem, _)| !indexed.contains(stem)),
                _ => {
                    [writing::PREFIX, vectors::PREFIX].iter().any(|prefix| name.starts_with(prefix))
                        && name.split_once('.').is_some_and(|(_, ending)| matches!(ending, "parquet" | "bin"))
                        && is_older(modified, retention)
                }
            };
            if is_unneeded && is_older(modified, LEAST_ORPHAN_AGE) {
                unneeded.insert(if folder.is_empty() { name } else { format!("{folder}/{name}") });
            }
        }
    }
    store.remove(&Vec::from_iter(unneeded.difference(&needed).cloned()))?;
    log.tombstones.retain(|_, remove| !is_expired(remove));
    Ok(())
}

/// Removes the log before the latest checkpoint that is itself past the retention.
fn remove_log(store: &Store, log: &Log, metadata: &Metadata) -> Result<()> {
    if metadata.property("delta.enableExpiredLogCleanup").is_some_and(|it| it.eq_ignore_ascii_case("false")) {
        return Ok(());
    }
    let (retention, files) =
        (metadata.duration("delta.logRetentionDuration", LOG_RETENTION), store.list(LOG)?);
    let commits = files.iter().filter_map(|(name, modified)| Some((log::split_name(name)?, *modified)));
    let expired =
        commits.filter(|((_, rest), _)| *rest == ".json").take_while(|(_, it)| is_older(*it, retention));
    let last_expired = expired.last().map_or(0, |((version, _), _)| version).min(log.checkpoint);
    let checkpoints = log::checkpoints(files.iter().map(|(name, _)| name.as_str()));
    let first_kept = checkpoints.range(..=last_expired).next_back().map_or(0, |(version, _)| *version);
    let unneeded = files.iter().filter(|(name, modified)| match log::split_name(name) {
        Some((version, _)) => version < first_kept,
        None => name.starts_with(UNFINISHED) && is_older(*modified, LEAST_ORPHAN_AGE),
    });
    store.remove(&Vec::from_iter(unneeded.map(|(name, _)| format!("{LOG}/{name}"))))
}
