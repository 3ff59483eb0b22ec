//! Streams: an offset, and what lies between it and a snapshot.

use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use firndb_format::log::{Object, StreamDefinition, Totals};
use firndb_format::{Sequence, Timestamp};

use super::versions::Entry;
use super::{Changes, Token, Versions};
use crate::catalog::{Table, resolve, stream_of};
use crate::clock::{self, system_time};
use crate::error::code;
use crate::log::Log;
use crate::past::Place;
use crate::retention::Retention;
use crate::state::{State, TableRows};
use crate::{Error, ErrorKind, Name, ObjectInfo, ObjectKind, Point, Result, Snapshot};

/// The last commit, of those that `totals` covers, that the stream needs. Initial rows are needed as they were
/// before any change.
fn last_needed(stream: &StreamDefinition, totals: &Totals) -> Sequence {
    if stream.append_only && !stream.initial_rows { totals.last_insert } else { totals.last_change }
}

/// The most rows that the stream would give for all that `totals` covers.
pub(super) fn volume(stream: &StreamDefinition, totals: &Totals) -> u64 {
    if stream.append_only { totals.inserted } else { totals.changed }
}

/// Whether the stream may have rows to give. This reads nothing.
pub(crate) fn has_data(stream: &StreamDefinition, committed: &State) -> bool {
    committed.rows(stream.source).is_some_and(|rows| {
        last_needed(stream, &rows.head.latest.totals) > stream.offset
            || (stream.initial_rows && rows.sizes.rows > 0 && stream.offset <= committed.sequence)
    })
}

/// Whether changes that the stream has yet to deliver have expired.
pub(crate) fn has_lost_changes(stream: &StreamDefinition, rows: &TableRows) -> bool {
    rows.head.horizon.kept.is_some_and(|expired| last_needed(stream, &expired.totals) > stream.offset)
}

/// What a stream has yet to deliver.
pub(crate) struct Backlog {
    /// The oldest version that it needs, if it isn't stale.
    pub first: Option<Entry>,
    pub stale_after: Timestamp,
    pub is_stale: bool,
}

impl Backlog {
    pub fn of(
        log: &Log,
        stream: &StreamDefinition,
        rows: &TableRows,
        retention: Retention,
        now: Timestamp,
    ) -> Result<Self> {
        let is_needed = |totals: &Totals| last_needed(stream, totals) > stream.offset;
        if let Some(expired) = rows.head.horizon.kept.filter(|_| has_lost_changes(stream, rows)) {
            return Ok(Self {
                first: None,
                stale_after: retention.stream_deadline(expired.time).min(now),
                is_stale: true,
            });
        }
        let first = Versions::new(log, stream.source, &rows.head)
            .first(stream.offset, |stamp| is_needed(&stamp.totals))?;
        let stale_after = retention.stream_deadline(first.as_ref().map_or(now, |first| first.stamp.time));
        let is_stale = now > stale_after;
        Ok(Self { first: first.filter(|_| !is_stale), stale_after, is_stale })
    }
}

/// A stream, as of one snapshot.
#[derive(Clone, Debug)]
pub struct StreamInfo {
    info: ObjectInfo,
    pub(crate) definition: StreamDefinition,
    /// Where its read starts, if not at its offset.
    pub(super) after: Option<Sequence>,
    /// Where its read ends, if not at the snapshot.
    pub(super) until: Option<Sequence>,
}

/// How far behind a stream is, and whether it can still be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StreamStatus {
    /// About how many rows it has to give. Changes that cancel are counted; initial rows are counted as the
    /// table has them now.
    pub pending_rows: u64,
    /// When the oldest change that it has yet to deliver was committed.
    pub oldest_pending: Option<SystemTime>,
    /// When it goes stale unless consumed. Absent if its table is dropped.
    pub stale_after: Option<SystemTime>,
    /// Why it can't be read, if it can't.
    pub problem: Option<String>,
}

impl Deref for StreamInfo {
    type Target = ObjectInfo;

    fn deref(&self) -> &ObjectInfo {
        &self.info
    }
}

impl ObjectInfo {
    /// More about it, if it is a stream.
    pub fn as_stream(&self) -> Option<StreamInfo> {
        stream_of(&self.object).map(|definition| StreamInfo {
            info: self.clone(),
            definition,
            after: None,
            until: None,
        })
    }
}

impl StreamInfo {
    /// The present name of its table, unless that is dropped.
    pub fn table(&self) -> Option<Name> {
        self.source().map(|source| source.name())
    }

    /// Whether it gives inserts only.
    pub fn is_append_only(&self) -> bool {
        self.definition.append_only
    }

    /// Whether it may have rows. This is never false while it has; it is true after changes that cancel.
    pub fn has_data(&self) -> bool {
        let state = &self.snapshot.pin.state;
        match state.rows(self.definition.source) {
            Some(_) => has_data(&self.definition, state),
            None => self.parts_as_read().any(|part| part.has_data()),
        }
    }

    /// Where it stands, if it can be read. Its own table can be read at that point for as long as the stream can.
    pub fn offset(&self) -> Result<Point> {
        // A part's offset is behind the others' only if its table has no version in between.
        let mut offset = Sequence(0);
        for part in self.table_streams() {
            part.readable()?;
            offset = offset.max(part.definition.offset);
        }
        Ok(Point::at(Place::Offset(self.object.id, offset.min(self.snapshot.pin.state.sequence))))
    }

    /// Its backlog and its health.
    pub fn status(&self) -> Result<StreamStatus> {
        if self.is_composite() {
            return self.status_of_parts();
        }
        let mut status =
            StreamStatus { pending_rows: 0, oldest_pending: None, stale_after: None, problem: None };
        let table = match self.source_table() {
            Ok(table) => table,
            Err(dropped) => return Ok(StreamStatus { problem: Some(dropped.to_string()), ..status }),
        };
        let backlog = self.backlog(&table)?;
        status.stale_after = Some(system_time(backlog.stale_after));
        status.problem = backlog.is_stale.then(|| self.stale(&backlog).to_string());
        status.oldest_pending = backlog.first.as_ref().map(|first| system_time(first.stamp.time));
        let total = volume(&self.definition, &table.rows.head.latest.totals);
        status.pending_rows =
            backlog.first.map_or(0, |first| total.saturating_sub(self.volume_before(&first)));
        if self.definition.initial_rows && !backlog.is_stale {
            status.pending_rows = table.rows.sizes.rows;
        }
        Ok(status)
    }

    /// The table, with the reader's columns and the committed rows: a transaction's own writes aren't changes yet.
    fn source_table(&self) -> Result<Table> {
        let Some(object) = self.snapshot.state.catalog.get_live(self.definition.source) else {
            let message = format!("Base table dropped, cannot read from stream '{}'.", self.whole_name());
            return Err(Error::new(ErrorKind::Stale, message).with_code(code::SOURCE_DROPPED));
        };
        if ObjectKind::of(object) != ObjectKind::Table {
            let kind = ObjectKind::of(object).to_string().to_lowercase();
            return Err(Error::invalid(format!(
                "The source of stream {} is no table, and the rows of this {kind} take SQL to work out: read it through SQL.",
                self.name()
            )));
        }
        Table::of(object, &self.snapshot.pin.state)
    }

    /// Its name, or that of the stream which it is a part of.
    fn whole_name(&self) -> Name {
        let catalog = &self.snapshot.state.catalog;
        catalog.full_name(catalog.owner(&self.object).unwrap_or(&self.object))
    }

    pub(super) fn retention(&self) -> Retention {
        Retention::in_force(&self.snapshot.pin.state.catalog, self.definition.source)
    }

    fn backlog(&self, table: &Table) -> Result<Backlog> {
        let pin = &self.snapshot.pin;
        Backlog::of(&pin.engine.log, &self.definition, &table.rows, self.retention(), pin.now)
    }

    fn stale(&self, backlog: &Backlog) -> Error {
        let (name, since) = (self.whole_name(), clock::display(backlog.stale_after));
        let message = format!(
            "Stream {name} is stale and cannot be used. It was not consumed by {since}: create it again."
        );
        Error::new(ErrorKind::Stale, message)
    }

    pub(super) fn volume_before(&self, entry: &Entry) -> u64 {
        let own = entry.version().map(|version| match self.definition.append_only {
            true => version.counts.inserted,
            false => changed_rows(version.counts),
        });
        volume(&self.definition, &entry.stamp.totals).saturating_sub(own.sum())
    }

    /// The table and the backlog, if the stream can be read.
    pub(crate) fn readable(&self) -> Result<(Table, Backlog)> {
        let table = self.source_table()?;
        let backlog = self.backlog(&table)?;
        if backlog.is_stale { Err(self.stale(&backlog)) } else { Ok((table, backlog)) }
    }
}

/// The rows of changes that these counts make, if nothing cancels.
pub(crate) fn changed_rows(counts: crate::Counts) -> u64 {
    counts.inserted.saturating_add(counts.deleted).saturating_add(counts.updated.saturating_mul(2))
}

/// Reading streams. None of this moves an offset.
impl Snapshot {
    /// The stream of this name.
    pub fn stream(&self, name: impl Into<Name>) -> Result<StreamInfo> {
        self.describe_stream(resolve(&self.state.catalog, ObjectKind::Stream, &name.into())?)
    }

    fn describe_stream(&self, object: &Arc<Object>) -> Result<StreamInfo> {
        self.describe(object)
            .as_stream()
            .ok_or_else(|| Error::invalid(format!("{} is not a stream", object.name)))
    }

    /// Every stream, by name.
    pub fn streams(&self) -> Vec<StreamInfo> {
        self.objects(ObjectKind::Stream).iter().filter_map(ObjectInfo::as_stream).collect()
    }

    /// The changes from a stream's offset to this snapshot. In a transaction, they end at its start.
    pub fn read_stream(&self, stream: impl Into<Name>) -> Result<Changes> {
        self.stream(stream)?.changes()
    }

    /// The same, but ending with the commit that brings them to about `rows` rows. Initial rows come all at once.
    pub fn read_stream_up_to(&self, stream: impl Into<Name>, rows: u64) -> Result<Changes> {
        self.stream(stream)?.up_to(rows)?.changes()
    }

    /// The changes that follow an earlier read, wherever the stream's offset is.
    pub fn read_stream_after(&self, token: &Token) -> Result<Changes> {
        self.stream_after(token)?.changes()
    }

    /// The stream that `token` came from.
    pub(super) fn stream_of_token(&self, token: &Token) -> Result<StreamInfo> {
        if token.database != self.pin.engine.log.identity.database || token.end > self.pin.state.sequence {
            return Err(token.of_another_history());
        }
        let dropped = || {
            Error::new(
                ErrorKind::NotFound,
                format!("The stream of the token {token} was dropped or replaced"),
            )
        };
        let stream = self.describe_stream(self.state.catalog.get_live(token.stream).ok_or_else(dropped)?)?;
        token.check_history(&stream)?;
        Ok(stream)
    }

    /// The stream that `token` came from, as if the read that gave it were the last to be consumed.
    pub fn stream_after(&self, token: &Token) -> Result<StreamInfo> {
        Ok(self.stream_of_token(token)?.starting_after(token.end))
    }
}
