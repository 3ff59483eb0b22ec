//! Reading records in order, across segments.

use std::sync::Arc;

use firndb_format::log::{Address, Commit, HEADER_BYTES, Header, Link, RecordKind, SEGMENT_HEADER_BYTES};
use firndb_format::{SegmentNumber, Sequence};

use super::segment::{Segment, Segments, is_blank};
use crate::state::State;
use crate::{Error, Result};

const FIRST_READ_BYTES: usize = 1 << 10;
const LARGEST_READ_BYTES: usize = 64 << 10;

/// A commit and its place in the log.
pub(super) struct Record {
    pub commit: Arc<Commit>,
    pub link: Link,
    pub end: Address,
    pub segment: Arc<Segment>,
}

impl Record {
    pub fn apply_to(&self, state: &mut State) -> Result<()> {
        state.apply(&self.commit, self.link, self.end).map_err(|inconsistency| {
            let reason = format!("commit {} can't be right: {inconsistency}", self.link.sequence);
            Error::corrupt(&self.segment.file.path, self.link.address.offset, reason)
        })
    }

    pub fn bytes(&self) -> u64 {
        self.end.offset - self.link.address.offset
    }
}

/// Whole records that follow one another in a segment, with the bytes that were checked.
pub(super) struct Verified {
    pub segment: Arc<Segment>,
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// Why there is no next commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// Nothing is written there.
    Blank,
    /// What is there is no whole record: it is being written, torn or damaged.
    Unreadable,
    /// The log goes on in a segment that is gone.
    Missing(SegmentNumber),
}

pub(super) struct Scanner<'a> {
    segments: &'a Segments,
    pub segment: Arc<Segment>,
    pub offset: u64,
    pub expected: Sequence,
    /// The roll records passed since the last commit.
    pub rolls: Vec<Verified>,
    buffer: Vec<u8>,
    buffer_offset: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(segments: &'a Segments, segment: Arc<Segment>, offset: u64, expected: Sequence) -> Self {
        Self {
            segments,
            segment,
            offset,
            expected,
            rolls: Vec::new(),
            buffer: Vec::new(),
            buffer_offset: offset,
        }
    }

    /// A scanner at the commit that follows `state`, which ends in `segment`.
    pub fn after(segments: &'a Segments, segment: Arc<Segment>, state: &State) -> Self {
        Self::new(segments, segment, state.end.offset, Sequence(state.sequence.0.saturating_add(1)))
    }

    /// The `length` bytes at the current offset. No record, whole or torn, reaches past its segment's end.
    fn look(&mut self, length: usize) -> Result<&[u8]> {
        if length as u64 > self.segment.length.saturating_sub(self.offset) {
            return Err(Error::corrupt(
                &self.segment.file.path,
                self.segment.length,
                "the file is cut short",
            ));
        }
        if self.offset + length as u64 > self.buffer_offset + self.buffer.len() as u64 {
            let ahead = (self.buffer.len() * 4).clamp(FIRST_READ_BYTES, LARGEST_READ_BYTES);
            self.buffer = self.segment.file.read(self.offset, length.max(ahead))?;
            self.buffer_offset = self.offset;
        }
        let rest = self.buffer.get((self.offset - self.buffer_offset) as usize..).unwrap_or_default();
        Ok(&rest[..length.min(rest.len())])
    }

    /// Steps over roll records to the header of the next commit, whose payload may yet prove torn.
    pub fn peek(&mut self) -> Result<Result<Header, Stop>> {
        loop {
            let (id, offset, expected) = (self.segment.id, self.offset, self.expected);
            let bytes = self.look(HEADER_BYTES)?;
            let Some(header) = Header::parse(bytes, id, offset).filter(|h| h.sequence == expected) else {
                return Ok(Err(if is_blank(bytes) { Stop::Blank } else { Stop::Unreadable }));
            };
            if header.kind == RecordKind::Commit {
                return Ok(Ok(header));
            }
            let bytes = bytes.to_vec();
            let number = SegmentNumber(id.number.0.saturating_add(1));
            let Some(next) = self.segments.get_if_present(number)? else {
                return Ok(Err(Stop::Missing(number)));
            };
            self.rolls.push(Verified { segment: std::mem::replace(&mut self.segment, next), offset, bytes });
            (self.offset, self.buffer_offset) = (SEGMENT_HEADER_BYTES, SEGMENT_HEADER_BYTES);
            self.buffer.clear();
        }
    }

    pub fn next(&mut self) -> Result<Result<Record, Stop>> {
        let header = match self.peek()? {
            Ok(header) => header,
            Err(stop) => return Ok(Err(stop)),
        };
        let (segment, offset) = (Arc::clone(&self.segment), self.offset);
        let bytes = self.look(header.record_bytes())?;
        if !header.is_whole(bytes) {
            return Ok(Err(Stop::Unreadable));
        }
        let commit =
            header.decode(bytes, offset).map_err(|error| Error::in_file(&segment.file.path, error))?;
        self.offset += header.record_bytes() as u64;
        self.expected.0 = self.expected.0.saturating_add(1);
        self.rolls.clear();
        let [address, end] =
            [offset, self.offset].map(|offset| Address { segment: segment.id.number, offset });
        Ok(Ok(Record {
            commit: Arc::new(commit),
            link: Link { sequence: header.sequence, address },
            end,
            segment,
        }))
    }

    /// The bytes of the record that [`next`](Self::next) has just given.
    pub fn verified(&self, record: &Record) -> Verified {
        let offset = record.link.address.offset;
        let bytes = &self.buffer[(offset - self.buffer_offset) as usize..][..record.bytes() as usize];
        Verified { segment: Arc::clone(&record.segment), offset, bytes: bytes.to_vec() }
    }

    /// The next commit, which is known to have been durable.
    pub fn next_durable(&mut self) -> Result<Record> {
        self.next()?.map_err(|stop| self.lost(stop))
    }

    /// The error for having stopped short of a commit that was durable.
    pub fn lost(&self, stop: Stop) -> Error {
        match stop {
            Stop::Missing(number) => self.segments.missing(number),
            Stop::Blank | Stop::Unreadable => {
                let reason = format!("commit {} was durable, and now can't be read", self.expected);
                Error::corrupt(&self.segment.file.path, self.offset, reason)
            }
        }
    }
}
