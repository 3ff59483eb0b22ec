//! Collects rows and turns them into partitions, in bounded memory.
//!
//! A full partition is encoded, written and synced on a thread of its own while the next one fills.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_select::concat::concat;
use arrow_select::interleave::interleave;
use firndb_format::key_index::KeyIndex;
use firndb_format::log::{Body, Column, Partition, RowIds, SortOrder};
use firndb_format::order_index::OrderIndex;
use firndb_format::partition::{self, BLOCK_ROWS, ColumnData, WriteOptions};
use firndb_format::values::{SortKeys, plain_bytes};
use firndb_format::{ColumnId, PartitionId, RowId, inline};

use super::declared::needed_files;
use super::{Store, fingerprint};
use crate::base::parallel;
use crate::state::{PARTITION_PLAIN_BYTES, PARTITION_ROWS, Table};
use crate::storage::layout::IndexFile;
use crate::{Error, ErrorKind, Result, property};

/// Partitions being written at once: enough that one's sync overlaps another's encoding.
const IN_FLIGHT: usize = 2;

/// The log keeps the statistics of this many leading columns, and of the keys and indexes.
const SUMMARISED_COLUMNS: usize = 32;

/// A statement's rows, and a commit's old images, stay in the log up to this size.
pub(crate) const INLINE_BYTES: usize = 64 << 10;

/// Where the partitions go.
#[derive(Clone, Copy)]
pub(crate) enum Placement {
    Files,
    /// Into the log, if all the rows take no more than this many bytes.
    InlineUpTo(usize),
}

/// Gives IDs to new partitions, and removes their files if no commit comes to name them.
pub(crate) trait PartitionOwner: Send + Sync + 'static {
    fn store(&self) -> &Store;
    fn inline_id(&self) -> Result<PartitionId>;
    /// The ID for a file that is about to be written.
    fn file_id(&self) -> Result<PartitionId>;
}

pub(crate) struct Sink {
    owner: Arc<dyn PartitionOwner>,
    table: Table,
    placement: Placement,
    /// The ID of the next new row; absent if rows bring their IDs.
    next_fresh: Option<RowId>,
    is_clustered: bool,
    filling: PartitionBuffer,
    writing: VecDeque<JoinHandle<Result<Partition>>>,
    written: Vec<Arc<Partition>>,
}

/// The rows of one partition.
#[derive(Default)]
struct PartitionBuffer {
    /// The rows in chunks, each with an array for every column.
    chunks: Vec<Vec<ArrayRef>>,
    ids: Vec<u64>,
    first_fresh: Option<RowId>,
    /// Whether the rows are in the order of the table's clustering key, and are to stay so.
    is_clustered: bool,
    rows: usize,
    bytes: usize,
}

impl Sink {
    /// A sink for new rows, whose IDs count up from `first`.
    pub fn fresh(
        owner: &Arc<impl PartitionOwner>,
        table: &Table,
        placement: Placement,
        first: RowId,
    ) -> Self {
        let mut sink = Self::with_ids(owner, table, placement);
        sink.next_fresh = Some(first);
        sink
    }

    /// A sink for rows that have IDs already, in any order.
    pub fn with_ids(owner: &Arc<impl PartitionOwner>, table: &Table, placement: Placement) -> Self {
        Self {
            owner: Arc::clone(owner) as _,
            table: table.clone(),
            placement,
            next_fresh: None,
            is_clustered: false,
            filling: PartitionBuffer::default(),
            writing: VecDeque::new(),
            written: Vec::new(),
        }
    }

    /// A sink for rows that have IDs already, and come in the order of the table's clustering key.
    pub fn clustered(owner: &Arc<impl PartitionOwner>, table: &Table) -> Self {
        let mut sink = Self::with_ids(owner, table, Placement::Files);
        sink.is_clustered = true;
        sink
    }

    /// Takes every column of some rows, and their IDs unless they are new.
    pub fn push(&mut self, columns: &[ArrayRef], ids: &[u64]) -> Result<()> {
        let (rows, mut start) = (columns.first().map_or(0, Array::len), 0);
        while start < rows {
            let (chunk, bytes) = self.filling.fitting(columns, start);
            let count = chunk[0].len();
            self.filling.ids.extend(ids.get(start..start + count).unwrap_or_default());
            self.filling.chunks.push(chunk);
            self.filling.rows += count;
            self.filling.bytes += bytes;
            start += count;
            if start < rows || self.filling.is_full() {
                self.write_behind()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Partition>>> {
        let buffer = self.take_buffer();
        let inline = matches!(self.placement, Placement::InlineUpTo(limit) if buffer.bytes <= limit);
        let last = (buffer.rows > 0).then(|| buffer.write(&*self.owner, &self.table, inline)).transpose()?;
        self.wait_until(0)?;
        self.written.extend(last.map(Arc::new));
        Ok(std::mem::take(&mut self.written))
    }

    fn take_buffer(&mut self) -> PartitionBuffer {
        let buffer = PartitionBuffer {
            first_fresh: self.next_fresh,
            is_clustered: self.is_clustered,
            ..std::mem::take(&mut self.filling)
        };
        self.next_fresh = self.next_fresh.map(|next| RowId(next.0 + buffer.rows as u64));
        buffer
    }

    fn write_behind(&mut self) -> Result<()> {
        let (buffer, owner, table) = (self.take_buffer(), Arc::clone(&self.owner), self.table.clone());
        self.placement = Placement::Files;
        let thread = std::thread::Builder::new().name("firn-write".to_owned());
        let pace = parallel::Pace::here();
        let writing = thread.spawn(move || pace.run(|| buffer.write(&*owner, &table, false)));
        self.writing
            .push_back(writing.map_err(|e| Error::new(ErrorKind::Io, format!("Can't start a thread: {e}")))?);
        self.wait_until(IN_FLIGHT - 1)
    }

    fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.writing.len() > in_flight
            && let Some(oldest) = self.writing.pop_front()
        {
            self.written
                .push(Arc::new(oldest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?));
        }
        Ok(())
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        // The writes must finish first, or their owner would try to remove files that don't exist yet, and leave them
        // behind.
        for writing in self.writing.drain(..) {
            let _ = writing.join();
        }
    }
}

impl PartitionBuffer {
    fn is_full(&self) -> bool {
        self.rows >= PARTITION_ROWS || self.bytes >= PARTITION_PLAIN_BYTES
    }

    /// The rows from `start` on that still fit, at least one, and their size.
    fn fitting(&self, columns: &[ArrayRef], start: usize) -> (Vec<ArrayRef>, usize) {
        let mut count = (columns[0].len() - start).min(PARTITION_ROWS - self.rows);
        let room = PARTITION_PLAIN_BYTES - self.bytes;
        loop {
            let chunk: Vec<_> = match count == columns[0].len() {
                true => columns.to_vec(),
                false => columns.iter().map(|column| column.slice(start, count)).collect(),
            };
            let bytes = chunk.iter().map(|column| plain_bytes(column)).sum();
            if bytes <= room + PARTITION_PLAIN_BYTES / 8 || count == 1 {
                return (chunk, bytes);
            }
            count = (count as u128 * room as u128 / bytes as u128) as usize;
            count =
                if count > BLOCK_ROWS as usize { count - count % BLOCK_ROWS as usize } else { count.max(1) };
        }
    }

    fn write(mut self, owner: &dyn PartitionOwner, table: &Table, inline: bool) -> Result<Partition> {
        if !self.is_clustered {
            self.sort_by_id()?;
        }
        let ids_rise = !self.is_clustered || self.ids.is_sorted();
        let row_ids = match (self.first_fresh, self.ids.iter().min().zip(self.ids.iter().max())) {
            (None, Some((first, last))) => {
                RowIds::Stored { first: RowId(*first), last: RowId(*last), base: RowId::PROVISIONAL }
            }
            (first, _) => RowIds::Fresh { first: first.unwrap_or_default() },
        };
        let (rows, plain_bytes) = (self.rows as u32, self.bytes as u64);
        let chunks_of = |index: usize| self.chunks.iter().map(|chunk| Arc::clone(&chunk[index])).collect();
        let numbered = table.columns().iter().enumerate();
        let mut columns: Vec<_> =
            numbered.map(|(at, column)| ColumnData { id: column.id, chunks: chunks_of(at) }).collect();
        if self.first_fresh.is_none() {
            let ids = UInt64Array::from(std::mem::take(&mut self.ids));
            columns.push(ColumnData { id: ColumnId::ROW_ID, chunks: vec![Arc::new(ids)] });
        }
        if inline {
            let joined = columns.into_iter().map(|column| Ok((column.id, joined(column.chunks)?)));
            let body = Body::Inline(inline::encode(&joined.collect::<Result<Vec<_>>>()?)?);
            return Ok(Partition {
                id: owner.inline_id()?,
                rows,
                plain_bytes,
                row_ids,
                body,
                origin: None,
                order: None,
                rest: None,
            });
        }

        let id = owner.file_id()?;
        let options = WriteOptions { favour_size: property::is_on(&table.object, property::FAVOUR_SIZE) };
        let written = parallel::install(|| partition::write(id, &columns, options))?;
        let length = written.parts.iter().map(|part| part.len() as u64).sum();
        owner.store().files.put(id, written.parts)?;
        let is_key = |id: ColumnId| {
            table.definition.key.contains(&id)
                || table.definition.indexes.iter().any(|it| it.columns.contains(&id))
        };
        let summarised = written.columns.iter().enumerate().filter(|(at, column)| {
            column.id != ColumnId::ROW_ID && (*at < SUMMARISED_COLUMNS || is_key(column.id))
        });
        let body = Body::File {
            length,
            checksum: written.checksum,
            summary: partition::encode_summary(
                &summarised.map(|(_, column)| column.clone()).collect::<Vec<_>>(),
            ),
        };
        let order = self.clustering(table)?.map(|key| SortOrder { key, ids_rise });
        let partition = Partition { id, rows, plain_bytes, row_ids, body, origin: None, order, rest: None };
        let summary_of = |column: &Column| written.columns.iter().find(|summary| summary.id == column.id);
        for (kind, key) in needed_files(table, &partition, summary_of) {
            let (store, print, chunks) = (owner.store(), fingerprint(&key), self.chunks_of(table, &key));
            match kind {
                IndexFile::Keys => store.save_index::<KeyIndex>(&partition, print, &chunks)?,
                IndexFile::Order => store.save_index::<OrderIndex>(&partition, print, &chunks)?,
            };
        }
        Ok(partition)
    }

    /// The chunks, with only the columns `key`.
    fn chunks_of(&self, table: &Table, key: &[Column]) -> Vec<Vec<ArrayRef>> {
        let place = |wanted: &Column| table.columns().iter().position(|column| column.id == wanted.id);
        let places: Vec<_> = key.iter().filter_map(place).collect();
        self.chunks.iter().map(|chunk| places.iter().map(|at| Arc::clone(&chunk[*at])).collect()).collect()
    }

    /// The fingerprint of the table's clustering key, if the rows are in its order. Rows that arrive so, as times do, then
    /// need no rewrite.
    fn clustering(&self, table: &Table) -> Result<Option<u64>> {
        let Some((index, print)) = table.definition.clustering() else { return Ok(None) };
        if self.is_clustered {
            return Ok(Some(print));
        }
        let mut keys = SortKeys::default();
        for chunk in self.chunks_of(table, &table.columns_of(&index.columns)) {
            keys.extend(&chunk)?;
        }
        Ok(keys.iter().is_sorted().then_some(print))
    }

    /// Sorts the rows by ID, so that reading changes is a merge of sorted runs.
    fn sort_by_id(&mut self) -> Result<()> {
        if self.ids.is_sorted() {
            return Ok(());
        }
        let numbered = self.chunks.iter().enumerate();
        let places = numbered.flat_map(|(at, chunk)| (0..chunk[0].len()).map(move |row| (at, row)));
        let mut rows: Vec<_> = self.ids.iter().copied().zip(places).collect();
        rows.sort_by_key(|(id, _)| *id);
        let places: Vec<_>;
        (self.ids, places) = rows.into_iter().unzip();
        let sorted = parallel::map(0..self.chunks[0].len(), self.rows > 4096, |column| {
            Ok(interleave(
                &self.chunks.iter().map(|chunk| chunk[column].as_ref()).collect::<Vec<_>>(),
                &places,
            )?)
        })?;
        self.chunks = vec![sorted];
        Ok(())
    }
}

/// Arrays of one type, end to end.
pub(crate) fn joined(mut chunks: Vec<ArrayRef>) -> Result<ArrayRef> {
    if chunks.len() == 1 {
        return Ok(chunks.swap_remove(0));
    }
    Ok(concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}
