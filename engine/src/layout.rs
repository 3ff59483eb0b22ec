//! What each file in a database's folder is called.

use firndb_format::log::CheckpointName;
use firndb_format::{LeaseId, PartitionId, SegmentNumber};

pub const IDENTITY: &str = "database";
pub const IDENTITY_DRAFT: &str = "database.new";
pub const HEAD: &str = "head";
pub const WRITE_LOCK: &str = "write.lock";
pub const MAINTENANCE_LOCK: &str = "maintenance.lock";

pub const LOG: &str = "log";
pub const SEGMENT_DRAFT: &str = "log/next.new";
pub const CHECKPOINTS: &str = "checkpoints";
pub const CHECKPOINT_DRAFT: &str = "checkpoints/next.new";
pub const PARTITIONS: &str = "partitions";
pub const INDEXES: &str = "indexes";
pub const LEASES: &str = "leases";

pub fn segment(number: SegmentNumber) -> String {
    format!("{LOG}/{:016x}.log", number.0)
}

pub fn checkpoint(name: CheckpointName) -> String {
    format!("{CHECKPOINTS}/{name}")
}

pub fn partition(id: PartitionId) -> String {
    format!("{PARTITIONS}/{id}.partition")
}

pub fn key_index(partition: PartitionId, key: u64) -> String {
    format!("{INDEXES}/{partition}.{key:016x}.keys")
}

pub fn lease(id: LeaseId) -> String {
    format!("{LEASES}/{id}.lease")
}
