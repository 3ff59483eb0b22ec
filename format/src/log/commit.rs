//! Everything that one commit did.

use std::ops::{AddAssign, BitOr, BitOrAssign};
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{Horizon, Link, Object, Partition, PartitionKey, Totals};
use crate::wire::{Cursor, Wire, wire_struct};
use crate::{ColumnId, ObjectId, PartitionId, Result, RowId, Timestamp, TransactionId, Version};

/// One atomic step of the database.
#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    /// Later than that of every earlier commit.
    pub time: Timestamp,
    /// The transaction that made it; zero for the engine's own commits.
    pub transaction: TransactionId,
    /// The first row ID that neither this commit nor an earlier one gave out.
    pub next_row_id: RowId,
    /// What it did, in order.
    pub edits: Vec<Edit>,
}
wire_struct!(Commit { time, transaction, next_row_id, edits });

impl Commit {
    /// What the commit did to each table's rows.
    pub fn changes(&self) -> impl Iterator<Item = &Arc<TableChange>> {
        self.edits.iter().filter_map(|edit| match edit {
            Edit::Change(change) => Some(change),
            _ => None,
        })
    }
}

/// One thing that a commit did.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Creates a catalog object, or replaces the one with its ID.
    Put(Arc<Object>),
    /// Forgets an object for good.
    Purge(ObjectId),
    /// Gives a table a new version, or rearranges its rows.
    Change(Arc<TableChange>),
    /// Ends the retention of a table's oldest versions.
    Expire(ObjectId, Box<Horizon>),
    /// Sets how many values a column's counter has given out.
    Count(ObjectId, ColumnId, u64),
}

impl Wire for Edit {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Put(object) => {
                out.push(1);
                object.put(out);
            }
            Self::Purge(id) => {
                out.push(2);
                id.put(out);
            }
            Self::Change(change) => {
                out.push(3);
                change.put(out);
            }
            Self::Expire(table, horizon) => {
                out.push(4);
                table.put(out);
                horizon.put(out);
            }
            Self::Count(table, column, given) => {
                out.push(5);
                table.put(out);
                column.put(out);
                given.put(out);
            }
        }
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(match input.get::<u8>()? {
            1 => Self::Put(input.get()?),
            2 => Self::Purge(input.get()?),
            3 => Self::Change(input.get()?),
            4 => Self::Expire(input.get()?, Box::new(input.get()?)),
            5 => Self::Count(input.get()?, input.get()?, input.get()?),
            other => return Err(input.corrupt(format!("there is no edit of kind {other}"))),
        })
    }
}

/// What one commit did to one table: partitions are added first, and then positions removed.
#[derive(Clone, Debug, PartialEq)]
pub struct TableChange {
    /// The table.
    pub table: ObjectId,
    /// Absent for maintenance, which moves rows and changes none.
    pub version: Option<NewVersion>,
    /// New partitions.
    pub added: Vec<Arc<Partition>>,
    /// Newly deleted positions. A partition with none left is retired.
    pub removed: Vec<Removal>,
    /// Present if the change leaves files that only the table's past needs.
    pub retirement: Option<Retirement>,
}
wire_struct!(TableChange { table, version, added, removed, retirement });

/// The part of a [`TableChange`] that users see.
#[derive(Clone, Debug, PartialEq)]
pub struct NewVersion {
    /// The version that the change makes.
    pub number: Version,
    /// The commits of versions `number - 1`, `- 2`, `- 4` and so on, up to the lowest set bit of `number`.
    pub earlier: Vec<Link>,
    /// The kinds of statement that made it.
    pub operations: Operations,
    /// The rows that those statements touched.
    pub counts: Counts,
    /// The table's running totals, this version included.
    pub totals: Totals,
    /// Copies of the removed rows whose [`Removal`] names no source.
    pub old_images: Vec<Arc<Partition>>,
}
wire_struct!(NewVersion { number, earlier, operations, counts, totals, old_images });

/// Positions newly deleted in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    /// The partition.
    pub key: PartitionKey,
    /// The positions.
    pub positions: RoaringBitmap,
    /// The partition in full, if a reader of changes must fetch the old values from it.
    pub source: Option<Arc<Partition>>,
}
wire_struct!(Removal { key, positions, source });

/// Files that a table's current version stopped needing, chained so that the collector can find them all.
#[derive(Clone, Debug, PartialEq)]
pub struct Retirement {
    /// The files.
    pub files: Vec<RetiredFile>,
    /// The table's previous commit with a retirement.
    pub previous: Option<Link>,
}
wire_struct!(Retirement { files, previous });

/// A partition file and its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetiredFile {
    /// The partition.
    pub id: PartitionId,
    /// The file's length.
    pub length: u64,
}
wire_struct!(RetiredFile { id, length });

/// How many rows were touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Rows that got a new row ID.
    pub inserted: u64,
    /// Rows that got new values under their old ID.
    pub updated: u64,
    /// Rows that were removed.
    pub deleted: u64,
}
wire_struct!(Counts { inserted, updated, deleted });

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

/// A set of kinds of statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations {
    bits: u32,
}
wire_struct!(Operations { bits });

macro_rules! operations {
    ($($name:ident = $bit:literal),+) => {
        impl Operations {
            $(
                #[doc = concat!("`", stringify!($name), "` alone.")]
                pub const $name: Self = Self { bits: 1 << $bit };
            )+

            /// The names of the kinds in the set.
            pub fn names(self) -> impl Iterator<Item = &'static str> {
                let all = [$((Self::$name, stringify!($name))),+];
                all.into_iter().filter(move |(kind, _)| self.meets(*kind)).map(|(_, name)| name)
            }
        }
    };
}
operations!(
    CREATE = 0,
    CLONE = 1,
    ALTER = 2,
    INSERT = 3,
    UPDATE = 4,
    DELETE = 5,
    MERGE = 6,
    TRUNCATE = 7,
    OVERWRITE = 8,
    RESTORE = 9
);

impl Operations {
    /// Whether the two sets share a kind.
    pub fn meets(self, other: Self) -> bool {
        self.bits & other.bits != 0
    }
}

impl BitOr for Operations {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self { bits: self.bits | other.bits }
    }
}

impl BitOrAssign for Operations {
    fn bitor_assign(&mut self, other: Self) {
        self.bits |= other.bits;
    }
}
