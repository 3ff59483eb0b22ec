//! Shares of a read.

use std::fmt;
use std::sync::Arc;

use firndb_format::RowId;
use firndb_format::log::Column;
use firndb_format::pieces::{self as message, Work};

use super::place::{empty_table, object_of, place_of, store_at};
use crate::changes::{ChangeColumns, Matcher, feed_batches, runs_of};
use crate::engine::Pin;
use crate::read::TableScan;
use crate::state::{Table, TableRows};
use crate::{Batches, Error, Filter, Result};

/// A share of a scan, a feed or a stream's changes, which any process can read.
///
/// A piece doesn't protect its files from the collector. Keep its snapshot open until it has been read, or
/// [hold](crate::Snapshot::hold) the snapshot.
#[derive(Clone)]
pub struct Piece(message::Piece);

impl Piece {
    pub(crate) fn all(
        pin: &Pin,
        table: &Table,
        columns: &[Column],
        work: impl IntoIterator<Item = Work>,
    ) -> Result<Vec<Self>> {
        if pin.has_uncommitted_files()
            || table.rows.partitions().any(|live| live.partition.last() >= RowId::PROVISIONAL)
        {
            return Err(Error::invalid(
                "A transaction's own writes can't be read in pieces: commit them first",
            ));
        }
        let (place, table) = (place_of(&pin.engine)?, object_of(table));
        let columns: Vec<_> = columns.iter().map(|column| column.id).collect();
        let piece = |work| message::Piece {
            place: place.clone(),
            table: Arc::clone(&table),
            columns: columns.clone(),
            work,
        };
        Ok(work.into_iter().map(piece).map(Self).collect())
    }

    /// Its bytes, for a process that runs the same release of Firn. They hold no credentials.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode()
    }

    /// The piece that gave these bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(message::Piece::decode(bytes)?))
    }

    /// Its rows.
    pub fn read(self) -> Result<Batches> {
        let message::Piece { place, table, columns, work } = self.0;
        let (store, mut table) = (store_at(&place)?, empty_table(&table)?.without_indexes());
        let columns =
            columns.iter().map(|id| table.columns().iter().find(|column| column.id == *id).cloned());
        let columns: Option<Vec<_>> = columns.collect();
        let columns = columns.ok_or_else(|| Error::invalid("A piece names a column that its table lacks"))?;
        Ok(match work {
            Work::Rows { partitions, filter, with_row_ids } => {
                table.rows = Arc::new(TableRows::of(partitions).map_err(Error::invalid)?);
                let mut scan = TableScan::new(store, table, columns);
                scan.with_row_ids = with_row_ids;
                if let Some(filter) = filter {
                    scan.add_filter(Filter::of_message(filter)?)?;
                }
                scan.batches()
            }
            Work::Delta { slice, text_row_ids } => {
                let windows = Matcher::new(&store, runs_of(&store, slice)?);
                ChangeColumns { table, columns, text_row_ids }.batches(store, place.database, windows)
            }
            Work::Feed(versions) => {
                let cutting = Arc::clone(&store);
                let runs = versions
                    .into_iter()
                    .map(move |version| Ok((version.stamp, runs_of(&cutting, version.slice)?)));
                feed_batches(store, &table, columns, runs)
            }
        })
    }
}

impl fmt::Debug for Piece {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Piece").field("table", &self.0.table.name).finish_non_exhaustive()
    }
}
