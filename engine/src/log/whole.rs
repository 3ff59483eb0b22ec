//! Reading the log's files whole, for those who check, copy or rescue them.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{
    Commit, HEADER_BYTES, Header, Identity, Link, RecordKind, SEGMENT_HEADER_BYTES, SegmentId,
};
use firndb_format::{DatabaseId, PREFIX_BYTES, SegmentNumber, Sequence, Timestamp};

use super::head::HeadFile;
use super::scanner::Scanner;
use super::{Checkpoints, Log};
use crate::state::State;
use crate::storage::Folder;
use crate::{Error, ErrorKind, Result, layout};

impl Log {
    /// Moves `state` on to the durable commit `last`, checking every byte of the segments on the way. `visit` sees it
    /// at the start, and after each commit.
    pub fn check_segments(
        &self,
        state: &mut State,
        last: Sequence,
        mut visit: impl FnMut(&State, Option<(Link, &Commit)>) -> Result<()>,
    ) -> Result<()> {
        let segment = self.segments.get(state.end.segment)?;
        let first = Header::parse(
            &segment.file.read(SEGMENT_HEADER_BYTES, HEADER_BYTES)?,
            segment.id,
            SEGMENT_HEADER_BYTES,
        );
        let first = first.map_or(Sequence(1), |header| header.sequence).min(Sequence(state.sequence.0 + 1));
        let mut scanner = Scanner::new(&self.segments, segment, SEGMENT_HEADER_BYTES, first);
        visit(state, None)?;
        while scanner.expected <= last {
            scanner.peek()?.map_err(|stop| scanner.lost(stop))?;
            for (segment, roll) in &scanner.rolls {
                let end = roll + HEADER_BYTES as u64;
                if let Some(stray) = segment.remains(end)?.iter().position(|byte| *byte != 0) {
                    return Err(Error::corrupt(
                        &segment.file.path,
                        end + stray as u64,
                        "only zeros may follow the segment's last record",
                    ));
                }
            }
            let record = scanner.next_durable()?;
            if record.link.sequence > state.sequence {
                record.apply_to(state)?;
                visit(state, Some((record.link, &record.commit)))?;
            }
        }
        Ok(())
    }

    pub fn has_segment(&self, number: SegmentNumber) -> Result<bool> {
        self.segments.folder.exists(&layout::segment(number))
    }

    /// A segment's bytes as they were when the log ended at `state`.
    pub fn segment_as_of(&self, number: SegmentNumber, state: &State) -> Result<Vec<u8>> {
        let segment = self.segments.get(number)?;
        let used = if number == state.end.segment { state.end.offset } else { segment.length };
        let mut bytes = segment.file.read(0, used as usize)?;
        bytes.resize(segment.length as usize, 0);
        Ok(bytes)
    }
}

/// What can be read of a log that may be damaged anywhere.
pub(crate) struct Remains {
    /// The latest saved state that loads.
    pub start: State,
    /// The whole records after it, by sequence number.
    pub commits: BTreeMap<Sequence, Commit>,
    /// The last commit that is known to have been durable.
    pub durable: Sequence,
}

impl Remains {
    pub fn of(folder: &Folder) -> Result<Self> {
        let segments: Vec<_> =
            folder.list(layout::LOG)?.iter().filter_map(|name| layout::segment_of(name)).collect();
        let identity = identity_of(folder, &segments)?;
        let head = Arc::new(HeadFile::open(folder, identity.database, false)?);
        let mut durable = head.read()?.durable.unwrap_or_default();
        let checkpoints = Checkpoints::new(folder.clone(), identity, head);
        let names = checkpoints.list()?;
        let saved = names.iter().rev().find_map(|name| checkpoints.load(*name).ok().flatten());
        let (start, mut commits) =
            (saved.unwrap_or_else(|| State::initial(identity.created)), BTreeMap::new());
        durable = durable.max(names.last().map(|name| name.sequence).unwrap_or_default());
        for number in segments.into_iter().filter(|number| *number >= start.end.segment) {
            let (id, bytes) = (
                SegmentId { database: identity.database, number },
                readable_bytes(folder, &layout::segment(number)),
            );
            let mut offset = SEGMENT_HEADER_BYTES as usize;
            while let Some(rest) = bytes.get(offset..).filter(|rest| !rest.is_empty()) {
                let header = Header::parse(rest, id, offset as u64);
                durable = durable.max(header.as_ref().map(|header| header.synced).unwrap_or_default());
                let commit = header.filter(|header| header.kind == RecordKind::Commit).and_then(|header| {
                    let record =
                        rest.get(..header.record_bytes()).filter(|record| header.is_whole(record))?;
                    Some((header.sequence, header.decode(record, offset as u64).ok()?, record.len()))
                });
                offset += commit.as_ref().map_or(8, |(.., length)| *length);
                commits.extend(
                    commit
                        .filter(|(sequence, ..)| *sequence > start.sequence)
                        .map(|(sequence, commit, _)| (sequence, commit)),
                );
            }
        }
        Ok(Self { start, commits, durable })
    }
}

/// Every segment names its database too.
fn identity_of(folder: &Folder, segments: &[SegmentNumber]) -> Result<Identity> {
    let own = readable_bytes(folder, layout::IDENTITY);
    let from_segment = |number: &SegmentNumber| {
        let bytes = readable_bytes(folder, &layout::segment(*number));
        let database = DatabaseId(u64::from_le_bytes(*bytes.get(PREFIX_BYTES..)?.first_chunk()?));
        SegmentId { database, number: *number }.check_header(&bytes).ok()?;
        Some(Identity { database, created: Timestamp(0) })
    };
    Identity::decode(&own).or_else(|error| {
        segments.iter().find_map(from_segment).ok_or_else(|| match own.is_empty() && segments.is_empty() {
            true => Error::new(
                ErrorKind::NotFound,
                format!("There is no Firn database at {}", folder.root().display()),
            ),
            false => Error::in_file(&folder.path(layout::IDENTITY), error),
        })
    })
}

/// A file, with zeros where the disk refuses it.
fn readable_bytes(folder: &Folder, name: &str) -> Vec<u8> {
    const PAGE: usize = 4096;
    let Ok(Some(file)) = folder.open_if_present(name, crate::storage::Access::Read) else {
        return Vec::new();
    };
    let mut bytes = vec![0; file.length().unwrap_or(0) as usize];
    bytes
        .chunks_mut(PAGE)
        .zip((0..).step_by(PAGE))
        .for_each(|(page, offset)| _ = file.read_into(page, offset));
    bytes
}
