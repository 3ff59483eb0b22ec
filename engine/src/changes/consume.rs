//! Moving a stream's offset, and waiting until there is reason to.

use std::time::Duration;

use super::{Changes, StreamInfo, Token};
use crate::catalog::{resolve, stream_of};
use crate::{Database, Name, ObjectKind, Result, Snapshot, Transaction};

/// Consuming streams.
impl Transaction {
    /// Reads a stream, and moves its offset past those changes when this transaction commits, however many
    /// of them were looked at. Of two transactions that consume one stream, the later conflicts.
    pub fn consume(&mut self, stream: impl Into<Name>) -> Result<Changes> {
        self.consume_up_to(stream, u64::MAX)
    }

    /// Consumes only up to the commit that brings the changes to about `rows` rows, so that a large backlog
    /// drains in steps.
    pub fn consume_up_to(&mut self, stream: impl Into<Name>, rows: u64) -> Result<Changes> {
        let changes = self.read_stream_up_to(stream, rows)?;
        self.move_offset(changes.token().stream, changes.token().end);
        Ok(changes)
    }

    /// Moves a stream's offset, when this transaction commits, to the end of the read that gave `token`. If the offset is
    /// there or past it already, nothing happens.
    pub fn acknowledge(&mut self, token: &Token) -> Result<()> {
        let mut streams = self.stream_of_token(token)?.table_streams();
        streams.retain(|stream| stream.definition.initial_rows || stream.definition.offset < token.end);
        for stream in &streams {
            stream.readable()?;
        }
        for stream in &streams {
            self.move_offset(stream.object.id, token.end);
        }
        Ok(())
    }
}

/// Consuming streams from outside.
impl Database {
    /// Moves a stream's offset to the end of the read that gave `token`. If it is already there or past it,
    /// nothing happens, so it is safe to repeat.
    pub fn acknowledge(&self, token: &Token) -> Result<()> {
        self.write(|tx| tx.acknowledge(token))
    }

    /// Whether a stream [has data](StreamInfo::has_data) now. While nobody commits, this costs one read of a few bytes.
    pub fn has_data(&self, stream: impl Into<Name>) -> Result<bool> {
        let (engine, name) = (self.engine(), stream.into());
        engine.refuse_fork()?;
        // An answer from memory opens no file, so it needs no lease.
        if let Some(state) = engine.log.caught_up()?
            && let Some(stream) = stream_of(resolve(&state.catalog, ObjectKind::Stream, &name)?)
            && state.rows(stream.source).is_some()
        {
            return Ok(super::stream::has_data(&stream, &state));
        }
        Ok(self.snapshot()?.stream(name)?.has_data())
    }

    /// Sleeps until a stream [has data](StreamInfo::has_data), whichever process commits it. Gives false if
    /// `timeout` passes first. It fails if the stream can't be read.
    pub fn wait_for_data(&self, stream: impl Into<Name>, timeout: Option<Duration>) -> Result<bool> {
        let name = stream.into();
        self.wait(timeout, |snapshot| snapshot.stream(&name))
    }

    /// Sleeps until there are changes for [`Snapshot::read_stream_after`] to give.
    pub fn wait_for_data_after(&self, token: &Token, timeout: Option<Duration>) -> Result<bool> {
        self.wait(timeout, |snapshot| snapshot.stream_after(token))
    }

    fn wait(
        &self,
        timeout: Option<Duration>,
        find: impl Fn(&Snapshot) -> Result<StreamInfo>,
    ) -> Result<bool> {
        self.wait_until(timeout, || {
            let stream = find(&self.snapshot()?)?;
            stream.offset().map(|_| stream.has_data())
        })
    }
}
