//! The nearest state that a log with holes in it leads to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use firndb_format::log::{Commit, Edit};
use firndb_format::{PartitionId, Sequence};

use crate::Name;
use crate::log::DamagedLog;
use crate::state::{State, live_positions};

/// Something that [`salvage`](crate::salvage()) couldn't copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// Commits whose records can't be read. What they inserted is missing, and what they updated or deleted is as it
    /// was before.
    Commits(std::ops::RangeInclusive<u64>),
    /// Rows of a table, in one partition.
    #[non_exhaustive]
    Rows {
        /// The table, unless the commit that created it is lost.
        table: Option<Name>,
        /// How many.
        rows: u64,
        /// Their IDs, if those are known.
        row_ids: Vec<std::ops::RangeInclusive<u64>>,
        /// The damage, which names the file.
        cause: String,
    },
    /// The changes that a stream had yet to deliver.
    #[non_exhaustive]
    Changes {
        /// The stream.
        stream: Name,
        /// Why they can't be read.
        cause: String,
    },
    /// An enforced key, which the copied rows don't keep to because some commits are lost. All the rows are kept.
    #[non_exhaustive]
    Key {
        /// The table.
        table: Name,
        /// The key, and a value that two rows have.
        cause: String,
    },
    /// A file or folder of an internal stage.
    #[non_exhaustive]
    StagedFile {
        /// Where it is in the damaged database.
        file: PathBuf,
        /// Why it can't be read.
        cause: String,
    },
}

#[derive(Default)]
pub(crate) struct Rebuild {
    /// The commit that added each partition.
    pub added: BTreeMap<PartitionId, Sequence>,
    pub losses: Vec<Loss>,
}

impl Rebuild {
    pub fn replay(&mut self, DamagedLog { start: mut state, commits, durable }: DamagedLog) -> State {
        let mut last = state.sequence;
        for (sequence, commit) in &commits {
            // Past the last commit that is known to have been durable, a gap is a torn write. No commit after it was
            // ever acknowledged.
            if sequence.0 > last.0 + 1 && last >= durable {
                break;
            }
            if sequence.0 > last.0 + 1 {
                self.losses.push(Loss::Commits(last.0 + 1..=sequence.0 - 1));
            }
            self.apply(&mut state, *sequence, commit);
            last = *sequence;
        }
        if last < durable {
            self.losses.push(Loss::Commits(last.0 + 1..=durable.0));
        }
        state
    }

    /// Applies as much of a commit as fits a state that may have missed some.
    fn apply(&mut self, state: &mut State, sequence: Sequence, commit: &Commit) {
        for edit in &commit.edits {
            match edit {
                Edit::Put(object) => state.catalog.put(Arc::clone(object)),
                Edit::Purge(id) => state.catalog.purge(*id),
                Edit::Count(table, column, given) => {
                    if let Ok(rows) = state.rows_mut(*table) {
                        rows.head.counters.insert(*column, *given);
                    }
                }
                Edit::Expire(..) => {}
                Edit::Change(change) => {
                    let Ok(rows) = state.rows_mut(change.table) else {
                        let rows = change.version.as_ref().map_or(0, |version| version.counts.inserted);
                        let cause = format!("commit {sequence} wrote them to a table whose creation is lost");
                        if rows > 0 {
                            self.losses.push(Loss::Rows { table: None, rows, row_ids: Vec::new(), cause });
                        }
                        continue;
                    };
                    if let Some(version) = &change.version {
                        rows.head.latest.version = version.number;
                    }
                    for partition in &change.added {
                        if rows.add(Arc::clone(partition)).is_ok() {
                            self.added.insert(partition.id, sequence);
                        }
                    }
                    for removal in &change.removed {
                        let there = rows.get(removal.key).map(live_positions).unwrap_or_default()
                            & &removal.positions;
                        let _ = rows.remove(removal.key, &there);
                    }
                }
            }
        }
    }
}
