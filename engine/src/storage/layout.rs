//! What each file in a database's folder is called.

use firndb_format::log::CheckpointName;
use firndb_format::{LeaseId, ObjectId, PartitionId, SegmentNumber, Timestamp};

pub const IDENTITY: &str = "database";
pub const IDENTITY_DRAFT: &str = "database.new";
pub const HEAD: &str = "head";
pub const WRITE_LOCK: &str = "write.lock";
pub const MAINTENANCE_LOCK: &str = "maintenance.lock";

pub const LOG: &str = "log";
pub const SEGMENT_DRAFT: &str = "log/next.new";
pub const SPARE_SEGMENT: &str = "log/spare";
pub const CHECKPOINTS: &str = "checkpoints";
pub const CHECKPOINT_DRAFT: &str = "checkpoints/next.new";
pub const PARTITIONS: &str = "partitions";
pub const INDEXES: &str = "indexes";
pub const LEASES: &str = "leases";
pub const STAGES: &str = "stages";
pub const DIGESTS: &str = "digests";
/// The files of internal stages, and the notes on the content of any stage's local files.
pub const STAGE_FOLDERS: [&str; 2] = [STAGES, DIGESTS];

pub fn segment(number: SegmentNumber) -> String {
    format!("{LOG}/{:016x}.log", number.0)
}

pub fn checkpoint(name: CheckpointName) -> String {
    format!("{CHECKPOINTS}/{name}")
}

pub fn partition(id: PartitionId) -> String {
    format!("{PARTITIONS}/{}", partition_file(id))
}

pub fn partition_file(id: PartitionId) -> String {
    format!("{id}.partition")
}

/// The two kinds of side file that find a partition's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum IndexFile {
    Keys,
    Order,
}

impl IndexFile {
    pub const BOTH: [Self; 2] = [Self::Keys, Self::Order];

    fn suffix(self) -> &'static str {
        match self {
            Self::Keys => ".keys",
            Self::Order => ".order",
        }
    }
}

pub fn index(partition: PartitionId, key: u64, kind: IndexFile) -> String {
    format!("{INDEXES}/{partition}.{key:016x}{}", kind.suffix())
}

/// The name that a temporary file has for a moment. It reads as the draft of an index for a partition that doesn't exist,
/// so the collector removes one that a killed process left.
pub fn scratch(random: u64) -> String {
    format!("{INDEXES}/{}.scratch.new", PartitionId { lease: LeaseId(random), number: 0 })
}

pub fn object_lock(id: ObjectId) -> String {
    format!("locks/{id}.lock")
}

pub fn turn(id: ObjectId) -> String {
    format!("locks/{id}.turn")
}

pub fn stage(id: ObjectId) -> String {
    format!("{STAGES}/{id}")
}

pub fn digests(stage: ObjectId) -> String {
    format!("{DIGESTS}/{stage}")
}

pub fn lease(id: LeaseId) -> String {
    format!("{LEASES}/{id}.lease")
}

pub fn timed_lease(id: LeaseId, until: Timestamp) -> String {
    format!("{LEASES}/{id}-{:016x}.lease", until.0)
}

/// The partition that a file in `partitions/` or `indexes/` belongs to.
pub fn partition_of(name: &str) -> Option<PartitionId> {
    let (id, rest) = name.split_once('.')?;
    let (lease, number) = id.split_once('-')?;
    let found = PartitionId { lease: LeaseId(hex(lease)?), number: hex(number)? };
    let is_ours = rest == "partition" || [".keys", ".order", ".new"].iter().any(|end| rest.ends_with(end));
    (is_ours && found.to_string() == id).then_some(found)
}

/// The fingerprint of the key that a file in `indexes/` is for, and the file's kind.
pub fn key_of(name: &str) -> Option<(u64, IndexFile)> {
    IndexFile::BOTH
        .into_iter()
        .find_map(|kind| Some((hex(name.strip_suffix(kind.suffix())?.rsplit_once('.')?.1)?, kind)))
}

/// The stage that an entry of `stages/` or `digests/` belongs to.
pub fn stage_of(name: &str) -> Option<ObjectId> {
    hex(name).map(ObjectId).filter(|id| id.to_string() == name)
}

pub fn segment_of(name: &str) -> Option<SegmentNumber> {
    hex(name.strip_suffix(".log")?).map(SegmentNumber)
}

pub fn lease_of(name: &str) -> Option<LeaseId> {
    hex(name.strip_suffix(".lease")?).map(LeaseId)
}

pub fn timed_lease_of(name: &str) -> Option<(LeaseId, Timestamp)> {
    let (id, until) = name.strip_suffix(".lease")?.split_once('-')?;
    Some((LeaseId(hex(id)?), Timestamp(hex(until)? as i64)))
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}
