//! Takes any one file apart, and calls each range of its bytes what `SPEC.md` does.
//!
//! Damage doesn't stop it: it gives what can be read, and the first error.

mod logged;
mod sealed;

use std::ops::Range;

use bytes::Bytes;

use crate::log::{Checkpoint, Commit, Header};
pub use crate::partition::LayoutPart;
use crate::partition::Reader;
use crate::{Error, FileKind, Result};

/// One file, taken apart.
pub struct Anatomy {
    /// Named ranges, in order, that cover the file exactly.
    pub spans: Vec<Span>,
    /// The numbers of its markers, footer or trailer.
    pub facts: Vec<(&'static str, Fact)>,
    /// The rest of what it holds.
    pub content: Content,
    /// The first thing that is wrong with it.
    pub damage: Option<Error>,
}

/// A range of a file.
pub struct Span {
    /// Its bytes.
    pub bytes: Range<u64>,
    /// What they are.
    pub name: String,
}

/// A number in a file, by how it is best shown.
#[derive(Clone, Copy)]
pub enum Fact {
    /// An ID or a fingerprint.
    Id(u64),
    /// A count, or a place in an order.
    Number(u64),
    /// Microseconds since 1970.
    Time(i64),
}

/// What a file holds besides its facts.
pub enum Content {
    /// Nothing, or nothing that can be read.
    Nothing,
    /// A segment's whole records.
    Records(Vec<Record>),
    /// A saved state.
    Checkpoint(Checkpoint),
    /// Columns.
    Partition(Reader),
}

/// A whole record of a segment.
pub struct Record {
    /// Its first byte.
    pub offset: u64,
    /// Its header.
    pub header: Header,
    /// Its commit, unless it is a roll.
    pub commit: Option<Commit>,
}

impl Anatomy {
    /// Takes `file` apart as one of this kind.
    pub fn of(kind: FileKind, file: impl Into<Bytes>) -> Self {
        let file: Bytes = file.into();
        let mut anatomy =
            Self { spans: Vec::new(), facts: Vec::new(), content: Content::Nothing, damage: None };
        let outcome = match kind {
            FileKind::Identity => anatomy.identity(&file),
            FileKind::Head => anatomy.head(&file),
            FileKind::Lease => anatomy.lease(&file),
            FileKind::Segment => anatomy.segment(&file),
            FileKind::Checkpoint => anatomy.checkpoint(&file),
            FileKind::Partition => anatomy.partition(&file),
            FileKind::KeyIndex => anatomy.key_index(&file),
            FileKind::OrderIndex => anatomy.order_index(&file),
        };
        anatomy.note(outcome);
        anatomy.cover(&file);
        anatomy
    }

    fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(error) => {
                self.damage.get_or_insert(error);
                None
            }
        }
    }

    fn label(&mut self, bytes: Range<u64>, name: impl Into<String>) {
        self.spans.push(Span { bytes, name: name.into() });
    }

    /// Labels fields that lie end to end, and gives their end.
    fn fields(&mut self, start: u64, owner: &str, fields: &[(u64, &str)]) -> u64 {
        fields.iter().fold(start, |start, (length, name)| {
            self.label(start..start + length, format!("{owner}: {name}"));
            start + length
        })
    }

    fn prefix(&mut self, start: u64) -> u64 {
        self.fields(start, "prefix", &[(8, "magic number"), (4, "format version")])
    }

    /// Orders the spans, cuts them to the file, and names what lies between.
    fn cover(&mut self, file: &[u8]) {
        let (mut spans, length, mut end) = (std::mem::take(&mut self.spans), file.len() as u64, 0);
        spans.sort_by_key(|span| span.bytes.start);
        for Span { bytes, name } in
            spans.into_iter().chain([Span { bytes: length..length, name: String::new() }])
        {
            let start = bytes.start.clamp(end, length);
            let is_blank = file[end as usize..start as usize].iter().all(|byte| *byte == 0);
            self.label(end..start, if is_blank { "zeros" } else { "unreadable" });
            end = bytes.end.clamp(start, length);
            self.label(start..end, name);
        }
        self.spans.retain(|span| !span.bytes.is_empty());
    }
}

/// The u64 at `offset`, if the file reaches so far.
fn number(file: &[u8], offset: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*file.get(offset as usize..)?.first_chunk()?))
}
