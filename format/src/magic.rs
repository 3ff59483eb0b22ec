//! The twelve bytes that every file starts with: what kind of file it is, and in which format version.

use crate::{Error, FIRST_FORMAT_VERSION, FORMAT_VERSION, Result};

/// The length of a magic number and a version.
pub const PREFIX_BYTES: usize = 12;

/// The kinds of file in a database folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// Marks a folder as a database and gives its ID.
    Identity,
    /// Rows.
    Partition,
    /// Positions of a partition's rows by the hash of their key.
    KeyIndex,
    /// Positions of a partition's rows in the order of their key.
    OrderIndex,
    /// A stretch of the commit log.
    Segment,
    /// The whole state as of one commit.
    Checkpoint,
    /// How far the log is known to be durable.
    Head,
    /// What one open handle still needs.
    Lease,
}

impl FileKind {
    const fn magic_and_name(self) -> (&'static [u8; 8], &'static str) {
        match self {
            Self::Identity => (b"FIRNBASE", "database identity file"),
            Self::Partition => (b"FIRNPART", "partition"),
            Self::KeyIndex => (b"FIRNKEYS", "key index"),
            Self::OrderIndex => (b"FIRNORDR", "order index"),
            Self::Segment => (b"FIRNLOGS", "log segment"),
            Self::Checkpoint => (b"FIRNCKPT", "checkpoint"),
            Self::Head => (b"FIRNHEAD", "log head"),
            Self::Lease => (b"FIRNLEAS", "lease"),
        }
    }

    /// The kind whose magic number `file` starts with.
    pub fn of(file: &[u8]) -> Option<Self> {
        use FileKind::*;
        let all = [Identity, Partition, KeyIndex, OrderIndex, Segment, Checkpoint, Head, Lease];
        all.into_iter().find(|kind| file.starts_with(kind.magic_and_name().0))
    }

    /// What messages call it.
    pub fn name(self) -> &'static str {
        self.magic_and_name().1
    }

    /// The first bytes of a file of this kind, in the first format version.
    pub fn prefix(self) -> [u8; PREFIX_BYTES] {
        self.prefix_in(FIRST_FORMAT_VERSION)
    }

    pub(crate) fn prefix_in(self, version: u32) -> [u8; PREFIX_BYTES] {
        let mut prefix = [0; PREFIX_BYTES];
        prefix[..8].copy_from_slice(self.magic_and_name().0);
        prefix[8..].copy_from_slice(&version.to_le_bytes());
        prefix
    }

    /// Checks that `file` starts as a file of this kind, in a version that this crate reads.
    pub fn check_prefix(self, file: &[u8]) -> Result<()> {
        self.version_of(file).map(drop)
    }

    /// Checks the prefix as [`check_prefix`](Self::check_prefix) does, and gives the format version.
    pub fn version_of(self, file: &[u8]) -> Result<u32> {
        let (magic, name) = self.magic_and_name();
        let Some(version) = file.strip_prefix(magic).and_then(<[u8]>::first_chunk) else {
            return Err(Error::corrupt(0, format!("this is not a Firn {name}")));
        };
        match u32::from_le_bytes(*version) {
            0 => Err(Error::corrupt(8, "there is no format version 0")),
            found if found > FORMAT_VERSION => Err(Error::NewerVersion { found }),
            found => Ok(found),
        }
    }
}
