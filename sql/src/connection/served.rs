//! What a server needs of a connection whose user is on another machine.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use datafusion::common::ScalarValue;
use firndb::code;
use firndb_connectors::stages::{Location, StagedFile};
use firndb_query::Raise;
use firndb_query::binder::settings::{Given, bad_value};
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{Command, FileCommand, FileVerb, Source, Statement};

use super::Connection;
use crate::statements::kinds::stages::staged_files;
use crate::statements::session_settings::parameters::is_autocommit;
use crate::{Error, Result, StatementKind};

const COMPRESSIONS: [&str; 9] =
    ["auto_detect", "gzip", "bz2", "brotli", "zstd", "deflate", "raw_deflate", "parquet", "none"];

/// A PUT or a GET whose local files are the caller's to read or write.
pub enum FileTransfer {
    /// PUT.
    Put(Upload),
    /// GET.
    Get(Download),
}

/// A PUT that waits for its file.
pub struct Upload {
    /// The path that the statement gives, without `file://`.
    pub source: String,
    /// AUTO_COMPRESS.
    pub compress: bool,
    /// OVERWRITE.
    pub overwrite: bool,
    /// SOURCE_COMPRESSION, in lower case.
    pub source_compression: String,
    location: Location,
}

/// The files that a GET names.
pub struct Download {
    /// The folder that the statement gives, without `file://`.
    pub folder: String,
    location: Location,
    files: Vec<StagedFile>,
}

fn failure(error: io::Error) -> Error {
    Error::new(code::EXECUTION, format!("Can't use a temporary file: {error}"))
}

fn copy_of(location: &Location, file: &StagedFile) -> Result<File> {
    File::open(location.get(file, &std::env::temp_dir())?).map_err(failure)
}

fn are_equal(first: File, second: File) -> io::Result<bool> {
    let mut second = BufReader::new(second).bytes();
    for byte in BufReader::new(first).bytes() {
        if Some(byte?) != second.next().transpose()? {
            return Ok(false);
        }
    }
    Ok(second.next().is_none())
}

impl Upload {
    /// The last part of `source`.
    pub fn name(&self) -> &str {
        self.source.rsplit(['/', '\\']).next().unwrap_or_default()
    }

    /// Stages these bytes under that name. Without OVERWRITE, a different file of that name is an error.
    pub fn store(&self, bytes: &Path) -> Result<()> {
        let path = self.location.in_folder(self.name());
        if !self.overwrite
            && let Some(staged) = self.location.find(&path)?
            && are_equal(copy_of(&self.location, &staged)?, File::open(bytes).map_err(failure)?)
                .map_err(failure)?
        {
            return Ok(());
        }
        Ok(self.location.put(&path, bytes, self.overwrite).map(drop)?)
    }
}

impl Download {
    /// The files' paths in the stage.
    pub fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.path.as_str()).collect()
    }

    /// A copy of the file at this position in [`paths`](Self::paths).
    pub fn open(&self, index: usize) -> Result<Option<File>> {
        self.files.get(index).map(|file| copy_of(&self.location, file)).transpose()
    }
}

/// What the statement asks for, if it is a PUT or a GET. Nothing is copied, and no local path is looked at.
pub fn file_transfer(
    connection: &mut Connection,
    sql: &str,
    parameters: &[ScalarValue],
) -> Result<Option<FileTransfer>> {
    let source = Source::stored(sql)?;
    if !matches!(source.words().next().as_deref(), Some("PUT" | "GET")) {
        return Ok(None);
    }
    let transfer = source.stack.run(|| match Statement::parse(&source)? {
        Statement::Command(Command::Files(command)) => {
            transfer(connection, Input { source: &source, parameters }, &command)
        }
        _ => Ok(None),
    });
    connection.session.take_statement_id()?;
    transfer
}

fn transfer(connection: &Connection, input: Input, command: &FileCommand) -> Result<Option<FileTransfer>> {
    let snapshot = connection.session.snapshot()?;
    let binder = &mut Binder::new(&connection.session, &snapshot, input);
    let location = staged_files::location(binder, command)?;
    let given: Given = staged_files::options(binder, command)?;
    let local = |url: &str| match url.split_at_checked("file://".len()) {
        Some((scheme, path)) if scheme.eq_ignore_ascii_case("file://") => path.to_owned(),
        _ => url.to_owned(),
    };
    Ok(match &command.verb {
        FileVerb::Put(url) => {
            let stated = given.text(binder, "SOURCE_COMPRESSION")?;
            let source_compression = stated.map_or(COMPRESSIONS[0].to_owned(), |it| it.to_lowercase());
            if let Some(setting) = given.get("SOURCE_COMPRESSION")
                && !COMPRESSIONS.contains(&source_compression.as_str())
            {
                return Err(bad_value(setting, source_compression, "a kind of compression, such as GZIP"));
            }
            let compress = given.flag(binder, "AUTO_COMPRESS")?.unwrap_or(true);
            let overwrite = given.flag(binder, "OVERWRITE")?.unwrap_or(false);
            Some(FileTransfer::Put(Upload {
                source: local(url),
                compress,
                overwrite,
                source_compression,
                location,
            }))
        }
        FileVerb::Get(url) => {
            let files = location.list(given.text(binder, "PATTERN")?.as_deref())?;
            Some(FileTransfer::Get(Download { folder: local(url), location, files }))
        }
        FileVerb::List | FileVerb::Remove => None,
    })
}

/// The kind of a statement, as far as its text tells.
pub fn kind_of(sql: &str) -> Result<StatementKind> {
    Ok(StatementKind::of(&Source::stored(sql)?).unwrap_or_default())
}

/// Bounds the memory of sorts, joins and aggregates. MEMORY_LIMIT can then only lower the bound.
pub fn cap_memory(connection: &mut Connection, bytes: usize) {
    connection.session.executor.cap_memory(bytes);
}

/// The name of the session's time zone.
pub fn time_zone(connection: &Connection) -> String {
    connection.session.context().zone_name
}

/// Whether a change outside a transaction commits by itself.
pub fn autocommits(connection: &Connection) -> bool {
    is_autocommit(&connection.session)
}

/// The value that ALTER SESSION has given to a parameter such as `MULTI_STATEMENT_COUNT`.
pub fn parameter<'a>(connection: &'a Connection, name: &str) -> Option<&'a str> {
    connection.session.parameters.get(name).map(String::as_str)
}
