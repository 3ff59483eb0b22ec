//! What the log knows of a table's rows: its partitions, its latest version and how far back it is retained.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use roaring::RoaringBitmap;

use super::Link;
use crate::wire::{Cursor, Wire, wire_struct};
use crate::{ColumnId, ObjectId, PartitionId, Result, RowId, Sequence, Timestamp, Version};

/// A set of rows that never changes. Its row IDs rise with position, unless its `order` says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// Its identity, which also names its file.
    pub id: PartitionId,
    /// How many rows it holds, deleted ones included; at least one.
    pub rows: u32,
    /// About how much memory those rows take as Arrow.
    pub plain_bytes: u64,
    /// The IDs of its rows.
    pub row_ids: RowIds,
    /// Where its values are.
    pub body: Body,
    /// In a clone, the table that wrote it.
    pub origin: Option<ObjectId>,
    /// The clustering key by which its rows are sorted, if there is one.
    pub order: Option<SortOrder>,
    /// Only in an update's old images: the file of its new images, row for row. That file has the rest of the columns,
    /// which the update left as they were.
    pub rest: Option<Arc<Partition>>,
}

/// How a partition of a clustered table is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortOrder {
    /// The [fingerprint](super::TableDefinition::clustering) of the key.
    pub key: u64,
    /// Whether its row IDs rise with position all the same.
    pub ids_rise: bool,
}

/// These bytes start the parts that few partitions have. The row IDs follow, and start with 0 or 1.
const SORTED: u8 = 2;
const PARTIAL: u8 = 3;

impl Wire for Partition {
    fn put(&self, out: &mut Vec<u8>) {
        self.id.put(out);
        self.rows.put(out);
        self.plain_bytes.put(out);
        if let Some(rest) = &self.rest {
            PARTIAL.put(out);
            rest.put(out);
        }
        if let Some(SortOrder { key, ids_rise }) = self.order {
            SORTED.put(out);
            key.to_le_bytes().put(out);
            ids_rise.put(out);
        }
        self.row_ids.put(out);
        self.body.put(out);
        self.origin.put(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Self::parse(input, true)
    }
}

impl Partition {
    fn parse(input: &mut Cursor<'_>, may_be_partial: bool) -> Result<Self> {
        let (id, rows, plain_bytes) = (input.get()?, input.get()?, input.get()?);
        let (mut rest, mut order) = (None, None);
        if may_be_partial && input.clone().get::<u8>()? == PARTIAL {
            input.take(1)?;
            rest = Some(Arc::new(Self::parse(input, false)?));
        }
        if input.clone().get::<u8>()? == SORTED {
            input.take(1)?;
            order = Some(SortOrder { key: u64::from_le_bytes(input.get()?), ids_rise: input.get()? });
        }
        let (row_ids, body, origin) = (input.get()?, input.get()?, input.get()?);
        let partition = Self { id, rows, plain_bytes, row_ids, body, origin, order, rest };
        let first = partition.key().first;
        if rows == 0
            || first >= RowId::PROVISIONAL
            || !(first..RowId::PROVISIONAL).contains(&partition.last())
        {
            return Err(input.corrupt("a partition has no rows, or impossible row IDs"));
        }
        let is_unlike = |rest: &Arc<Self>| rest.is_inline() || (rest.rows, rest.row_ids) != (rows, row_ids);
        if partition.rest.as_ref().is_some_and(is_unlike) {
            return Err(
                input.corrupt("partial old images don't have the rows of the file that completes them")
            );
        }
        Ok(partition)
    }

    /// Its place among the partitions of its table.
    pub fn key(&self) -> PartitionKey {
        let (RowIds::Fresh { first } | RowIds::Stored { first, .. }) = self.row_ids;
        PartitionKey { first, id: self.id }
    }

    /// The highest ID of its rows.
    pub fn last(&self) -> RowId {
        match self.row_ids {
            RowIds::Fresh { first } => RowId(first.0 + u64::from(self.rows) - 1),
            RowIds::Stored { last, .. } => last,
        }
    }

    /// Whether its rows were first inserted in it, and not moved there by an update or a compaction.
    pub fn is_fresh(&self) -> bool {
        matches!(self.row_ids, RowIds::Fresh { .. })
    }

    /// Whether its row IDs rise with position.
    pub fn has_rising_ids(&self) -> bool {
        self.is_fresh() || self.order.is_none_or(|order| order.ids_rise)
    }

    /// Whether its values are in the log.
    pub fn is_inline(&self) -> bool {
        matches!(self.body, Body::Inline(_))
    }

    /// The bytes that its values take, in their file or in the log.
    pub fn stored_bytes(&self) -> u64 {
        match &self.body {
            Body::File { length, .. } => *length,
            Body::Inline(bytes) => bytes.len() as u64,
        }
    }
}

/// Orders a table's partitions by their first row ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionKey {
    /// The lowest ID of the partition's rows.
    pub first: RowId,
    /// The partition.
    pub id: PartitionId,
}
wire_struct!(PartitionKey { first, id });

/// How a partition's rows get their IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowIds {
    /// New rows: the IDs count up by position.
    Fresh {
        /// The ID at position 0.
        first: RowId,
    },
    /// Updated or moved rows: the IDs are in the column [`ColumnId::ROW_ID`].
    Stored {
        /// The lowest ID.
        first: RowId,
        /// The highest ID.
        last: RowId,
        /// What a stored [`RowId::PROVISIONAL`] stands for; higher values count on from it.
        base: RowId,
    },
}

impl Wire for RowIds {
    fn put(&self, out: &mut Vec<u8>) {
        matches!(self, Self::Stored { .. }).put(out);
        match self {
            Self::Fresh { first } => first.put(out),
            Self::Stored { first, last, base } => [first, last, base].iter().for_each(|id| id.put(out)),
        }
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(match input.get()? {
            false => Self::Fresh { first: input.get()? },
            true => Self::Stored { first: input.get()?, last: input.get()?, base: input.get()? },
        })
    }
}

/// Where a partition's values are.
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// In a file of their own.
    File {
        /// The file's length.
        length: u64,
        /// The checksum of its footer.
        checksum: u32,
        /// Statistics of some of its columns, by which it can be skipped unopened. May be empty.
        summary: Bytes,
    },
    /// Right here, as [inline rows](crate::inline).
    Inline(Bytes),
}

impl Wire for Body {
    fn put(&self, out: &mut Vec<u8>) {
        matches!(self, Self::Inline(_)).put(out);
        match self {
            Self::File { length, checksum, summary } => {
                length.put(out);
                checksum.to_le_bytes().put(out);
                summary.put(out);
            }
            Self::Inline(rows) => rows.put(out),
        }
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        Ok(match input.get()? {
            false => Self::File {
                length: input.get()?,
                checksum: u32::from_le_bytes(input.get()?),
                summary: input.get()?,
            },
            true => Self::Inline(input.get()?),
        })
    }
}

/// A partition that still has rows in its table.
#[derive(Clone, Debug, PartialEq)]
pub struct LivePartition {
    /// The partition.
    pub partition: Arc<Partition>,
    /// The positions deleted so far.
    pub deleted: Option<Arc<RoaringBitmap>>,
}
wire_struct!(LivePartition { partition, deleted });

/// Running totals over a table's versions. No total ever falls, so the versions can be binary-searched by any of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The last commit that inserted, updated or deleted a row; zero if none did.
    pub last_change: Sequence,
    /// The last commit that inserted a row; zero if none did.
    pub last_insert: Sequence,
    /// Rows inserted, plus rows deleted, plus twice the rows updated.
    pub changed: u64,
    /// Rows inserted.
    pub inserted: u64,
}
wire_struct!(Totals { last_change, last_insert, changed, inserted });

/// One version of a table, and the commit that made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The version.
    pub version: Version,
    /// The commit.
    pub sequence: Sequence,
    /// The commit's time.
    pub time: Timestamp,
    /// The totals up to and including the version.
    pub totals: Totals,
}
wire_struct!(Stamp { version, sequence, time, totals });

/// How much of a table's past has expired. Each mark is the oldest version whose rows are still there;
/// the changes that made it are not. No mark means that nothing has expired.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Horizon {
    /// For time travel and the change feed.
    pub readable: Option<Stamp>,
    /// For streams, which extend retention: never later than `readable`.
    pub kept: Option<Stamp>,
}
wire_struct!(Horizon { readable, kept });

/// All that is known of a table's rows, apart from its partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableHead {
    /// The current version.
    pub latest: Stamp,
    /// The commits of the current version, and of those reached by clearing its set bits, lowest first.
    pub spine: Vec<Link>,
    /// The last commit that created the table or changed its schema or properties.
    pub defined_at: Sequence,
    /// The last commit that flushed or compacted it.
    pub maintained_at: Sequence,
    /// The last commit that retired files of it.
    pub last_retirement: Option<Link>,
    /// How much of its past has expired.
    pub horizon: Horizon,
    /// How many values each counted column has given out.
    pub counters: BTreeMap<ColumnId, u64>,
}
wire_struct!(TableHead { latest, spine, defined_at, maintained_at, last_retirement, horizon, counters });

/// A blob in Roaring's portable form.
impl Wire for RoaringBitmap {
    fn put(&self, out: &mut Vec<u8>) {
        (self.serialized_size() as u64).put(out);
        // Writing to a vector can't fail.
        let _ = self.serialize_into(out);
    }

    fn get(input: &mut Cursor<'_>) -> Result<Self> {
        let mut bytes = input.blob()?;
        match Self::deserialize_from(&mut bytes) {
            Ok(positions) if bytes.is_empty() => Ok(positions),
            _ => Err(input.corrupt("a set of positions is not a Roaring bitmap")),
        }
    }
}
