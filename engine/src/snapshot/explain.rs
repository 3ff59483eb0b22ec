//! What reading a stream would cost, by the log alone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::StreamInfo;
use crate::Result;
use crate::catalog::stream_of;
use crate::past::Versions;
use crate::storage::layout;

/// The versions that a stream has yet to deliver, and where their rows are.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeltaPlan {
    /// The version of its table that was current at its offset, if that is still known.
    pub offset_version: Option<u64>,
    /// The partitions that a read takes rows from. It opens no other file.
    pub partitions: Vec<PlannedPartition>,
}

/// What a read of a stream takes from one partition.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PlannedPartition {
    /// Its file, within the database's folder. Rows that are in the log have none.
    pub file: Option<PathBuf>,
    /// All its rows.
    pub rows: u64,
    /// All its bytes.
    pub bytes: u64,
    /// The rows that are read from it as they were before a change.
    pub old_images: u64,
    /// The rows that are read from it as they are after a change.
    pub new_images: u64,
}

impl StreamInfo {
    /// What a read of a stream on a table would open. This opens no partition.
    pub fn plan(&self) -> Result<DeltaPlan> {
        let mut partitions = BTreeMap::<_, PlannedPartition>::new();
        // A part is read in the mode of the stream that it belongs to.
        let mut stream = self.clone();
        if let Some(whole) =
            self.snapshot.state.catalog.owner(&self.object).and_then(|owner| stream_of(owner))
        {
            stream.definition.append_only = whole.append_only;
        }
        for (selection, is_new) in stream.changes()?.selections()? {
            for partition in [&selection.partition].into_iter().chain(&selection.partition.rest) {
                let planned = partitions.entry(partition.key()).or_insert_with(|| PlannedPartition {
                    file: (!partition.is_inline()).then(|| layout::partition(partition.id).into()),
                    rows: partition.rows.into(),
                    bytes: partition.stored_bytes(),
                    ..PlannedPartition::default()
                });
                if partition.id == selection.partition.id {
                    *(if is_new { &mut planned.new_images } else { &mut planned.old_images }) +=
                        selection.rows() as u64;
                }
            }
        }
        let (table, _) = self.readable()?;
        let versions = Versions::new(&self.snapshot.pin.engine.log, table.object.id, &table.rows.head);
        let offset_version =
            versions.last(|stamp| stamp.sequence <= self.definition.offset)?.map(|stamp| stamp.version.0);
        Ok(DeltaPlan { offset_version, partitions: partitions.into_values().collect() })
    }
}
