//! Pushes, which read streams on views as well as on tables.

use firndb::{Name, StreamInfo, StreamOptions, Transaction};
use firndb_connectors::push::{self, PushOptions, Pushed, StreamRows, Streams};
use firndb_connectors::transfer::Control;

use super::Connection;

impl Connection {
    /// Brings the table at `url` up to date with a table, a view or a dynamic table. The first run creates the push and its stream,
    /// and sends all rows. A later one finds it by its name, or else by the source and the URL.
    pub fn push(
        &self,
        source: impl Into<Name>,
        url: &str,
        options: &PushOptions,
        control: &Control,
    ) -> firndb::Result<Pushed> {
        push::push(&self.session.database, &AnyStreams(self), &source.into(), url, options, control)
    }
}

struct AnyStreams<'a>(&'a Connection);

impl Streams for AnyStreams<'_> {
    fn create(&self, transaction: &mut Transaction, name: &Name, source: &Name) -> firndb::Result<()> {
        Ok(self.0.create_stream_with(
            transaction,
            name,
            source,
            StreamOptions::default().initial_rows(true),
        )?)
    }

    fn read(&self, stream: &StreamInfo) -> firndb::Result<StreamRows> {
        let changes = self.0.changes_of(stream)?;
        Ok(StreamRows::new(changes.schema(), changes))
    }
}
