//! Puts encoded rows where they belong: in a file, on standard output, or in the files of an unload.

mod destination;
mod result;
mod unload;

use std::path::Path;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use self::destination::Destination;
pub use self::destination::OutputMode;
pub use self::result::{ResultFormat, ResultOutput, write_json_error};
pub use self::unload::{Codec, UnloadFormat, UnloadWriter, UnloadedFile};
use crate::error::{Advice, Diagnostic, Error, Result};
use crate::formats::Format;
use crate::formats::csv::note_on_guarded;
use crate::formats::interface::Encoder;

/// Writes rows to a file or to standard output.
pub struct Output {
    encoder: Box<dyn Encoder>,
    destination: Destination,
    /// The destination, as messages name it.
    name: String,
    has_given_note: bool,
}

impl Output {
    /// Starts to write to `path`, or to standard output.
    pub fn open(path: Option<&Path>, format: Format, schema: SchemaRef, mode: OutputMode) -> Result<Self> {
        let has_footer = format == Format::Parquet || format.is_binary() && path.is_some();
        if mode == OutputMode::Append && has_footer {
            let cause = "a Parquet or Arrow file is unreadable until it ends";
            return Err(Error::new(cause).advising(Advice::UseTextFormat));
        }
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let destination = writing(&name, || Ok(Destination::open(path, mode)?))?;
        if format.is_binary() && destination.is_terminal() {
            let cause = "this format is binary and would garble the terminal";
            return Err(Error::new(cause).advising(Advice::RedirectOutput));
        }
        let encoder = writing(&name, || {
            format.encoder(destination.file()?, path, schema, destination.continues_file())
        })?;
        Ok(Self { encoder, destination, name, has_given_note: false })
    }

    /// Whether the rows go to a terminal.
    pub fn is_terminal(&self) -> bool {
        self.destination.is_terminal()
    }

    /// Says that the next rows are one read of a stream, made at `time`, which ends at `position`. Debezium's events say so too.
    pub fn start_read(&mut self, stream: &str, position: &str, time: SystemTime) {
        self.encoder.start_read(stream, position, time);
    }

    /// Writes a batch.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        writing(&self.name, || self.encoder.write(batch))
    }

    /// What the user should hear of the rows so far. An output gives its note once, however long it goes on.
    pub fn take_note(&mut self) -> Option<Diagnostic> {
        let note = note_on_guarded(self.encoder.guarded_texts()).filter(|_| !self.has_given_note);
        self.has_given_note |= note.is_some();
        note
    }

    /// Returns once every row so far is written and, in a file, synced.
    pub fn flush(&mut self) -> Result<()> {
        writing(&self.name, || {
            self.encoder.flush()?;
            Ok(self.destination.sync()?)
        })
    }

    /// Ends the output, and puts its file in place. Without this call, an older file stays as it was.
    pub fn finish(mut self) -> Result<()> {
        writing(&self.name, || {
            self.encoder.finish()?;
            Ok(self.destination.finish()?)
        })
    }
}

/// Runs `work`, and names the destination in its error.
fn writing<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.while_writing(name))
}
