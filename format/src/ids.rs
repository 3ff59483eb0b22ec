//! IDs, versions and times, each a type of its own so that one can't be passed for another.

use std::fmt;

use crate::Result;
use crate::wire::{Cursor, Wire, wire_struct};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty), $form:ty, $to_form:expr, $from_form:expr, $display:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $inner);

        impl Wire for $name {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                $to_form(self.0).put(out);
            }
            #[inline]
            fn get(input: &mut Cursor<'_>) -> Result<Self> {
                input.get::<$form>().map($from_form).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $display, self.0)
            }
        }
    };
}

/// A number that counts up from zero, stored as a varint.
macro_rules! counted {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        number!($(#[$doc])* $name($inner), $inner, std::convert::identity, std::convert::identity, "{}");
    };
}

/// A number drawn at random, stored as eight bytes.
macro_rules! drawn {
    ($(#[$doc:meta])* $name:ident) => {
        number!($(#[$doc])* $name(u64), [u8; 8], u64::to_le_bytes, u64::from_le_bytes, "{:016x}");
    };
}

counted! {
    /// A commit's place in the log, from 1. Also the state just after that commit.
    Sequence(u64)
}
counted! {
    /// A table's own count of the commits that changed it, from 0.
    Version(u64)
}
counted! {
    /// A row's identity through updates and compaction. Never reused within a database.
    RowId(u64)
}
counted! {
    /// A column's identity through renames. Never reused within a table.
    ColumnId(u32)
}
counted! {
    /// A log segment's place in the log, from 1.
    SegmentNumber(u64)
}
counted! {
    /// Microseconds since 1970-01-01 00:00 UTC.
    Timestamp(i64)
}
drawn! {
    /// The identity of a database folder, to which its log records are bound.
    DatabaseId
}
drawn! {
    /// The identity of a database, schema, table, stream or view, through renames.
    ObjectId
}
drawn! {
    /// The identity of one open handle, and so of the files that it writes.
    LeaseId
}
drawn! {
    /// The identity of a transaction, known before its commit's sequence number is.
    TransactionId
}

impl ColumnId {
    /// The hidden `UInt64` column in which updated and compacted rows store their row IDs.
    pub const ROW_ID: Self = Self(0);
}

impl RowId {
    /// IDs from here up stand for rows whose transaction has yet to commit.
    pub const PROVISIONAL: Self = Self(1 << 63);
}

/// A partition's identity: who wrote it, and how many it wrote before. Never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    /// The handle that wrote the partition.
    pub lease: LeaseId,
    /// The partition's place among those of that handle.
    pub number: u64,
}
wire_struct!(PartitionId { lease, number });

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:08x}", self.lease, self.number)
    }
}
