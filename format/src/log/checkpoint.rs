//! The whole state as of one commit, so that opening needn't read the log before it.
//!
//! ```text
//! | prefix | database (8) | zstd (1) | payload | crc of all before it (4) |
//! ```

use std::sync::Arc;

use super::markers::{seal, unseal};
use super::record::{decode_payload, encode_payload};
use super::{Address, Definition, LivePartition, Object, TableHead};
use crate::wire::{Cursor, Wire, wire_struct};
use crate::{
    DatabaseId, FIRST_FORMAT_VERSION, FORMAT_VERSION, FileKind, ObjectId, PREFIX_BYTES, Result, RowId,
    Sequence, Timestamp,
};

/// The state of a database.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// The last commit that it includes.
    pub sequence: Sequence,
    /// That commit's time.
    pub time: Timestamp,
    /// Where the record after that commit starts.
    pub end: Address,
    /// The first row ID not yet given out.
    pub next_row_id: RowId,
    /// The catalog.
    pub objects: Vec<Arc<Object>>,
    /// The rows of each table in it.
    pub tables: Vec<SavedTable>,
}
wire_struct!(Checkpoint { sequence, time, end, next_row_id, objects, tables });

/// One table's rows in a [`Checkpoint`].
#[derive(Clone, Debug, PartialEq)]
pub struct SavedTable {
    /// The table.
    pub id: ObjectId,
    /// Its version and history.
    pub head: TableHead,
    /// Its partitions.
    pub partitions: Vec<LivePartition>,
}
wire_struct!(SavedTable { id, head, partitions });

impl Checkpoint {
    /// The file's bytes.
    pub fn encode(&self, database: DatabaseId) -> Result<Vec<u8>> {
        let (payload, compressed) = encode_payload(self)?;
        // The first release would take any of the later forms for damage, so it must stop at the version.
        let is_later = |object: &Arc<Object>| match &object.definition {
            Definition::Typed(_) => true,
            Definition::Table(table) => table.has_column_history() || !table.indexes.is_empty(),
            _ => false,
        };
        let mut partitions = self.tables.iter().flat_map(|table| &table.partitions);
        let has_later =
            self.objects.iter().any(is_later) || partitions.any(|live| live.partition.order.is_some());
        let version = if has_later { FORMAT_VERSION } else { FIRST_FORMAT_VERSION };
        let mut file = FileKind::Checkpoint.prefix_in(version).to_vec();
        database.put(&mut file);
        compressed.put(&mut file);
        file.extend_from_slice(&payload);
        Ok(seal(file))
    }

    /// Reads a file that must belong to `database`.
    pub fn decode(file: &[u8], database: DatabaseId) -> Result<Self> {
        FileKind::Checkpoint.check_prefix(file)?;
        let mut input = Cursor::new(unseal(file, 0)?, 0);
        input.take(PREFIX_BYTES)?;
        if input.get::<DatabaseId>()? != database {
            return Err(input.corrupt("this checkpoint belongs to another database"));
        }
        let (compressed, offset) = (input.get()?, input.offset());
        decode_payload(input.take(input.remaining())?, compressed, offset)
    }
}
