//! Why a row or a file doesn't load.

use firndb::code::{self, Code};
use firndb_files::ErrorKind;

use crate::objects::file_formats::{unreadable, with_options};
use crate::objects::load_records::FirstError;
use crate::{Error, Result};

/// Why a file can't be read to its end.
pub(super) struct Failure {
    pub error: Error,
    pub first: FirstError,
    /// A survey of the whole file might mend it.
    pub is_provisional: bool,
    pub cause: Cause,
}

/// Where the fault is. ON_ERROR passes over only those of the file and of its keys.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    File,
    /// With the file, two rows of the table would have one value of an enforced key.
    Key,
    /// A request for the file failed.
    Fetch,
    /// The statement was cancelled, or the table can't be written.
    Statement,
}

impl Failure {
    pub fn of(cause: Cause, error: Error) -> Box<Self> {
        Box::new(Self { cause, ..*Box::<Self>::from(error) })
    }

    pub fn of_table(error: firndb::Error) -> Box<Self> {
        let is_of_key = error.class() == Some(code::KEY_EXISTS);
        Self::of(if is_of_key { Cause::Key } else { Cause::Statement }, error.into())
    }
}

/// A row that doesn't load.
pub(super) struct BadRow {
    pub error: FirstError,
    pub code: Code,
    /// The row's number in its file, from 1.
    pub number: u64,
    /// The row as a CSV file has it.
    pub record: Option<String>,
}

pub(super) type Read<T> = Result<T, Box<Failure>>;

pub(super) fn first_error(error: &firndb_files::Error) -> FirstError {
    FirstError {
        message: error.diagnostic().message_without_place(with_options),
        line: error.place().line,
        column: error.place().column.clone(),
    }
}

impl From<firndb_files::Error> for Box<Failure> {
    fn from(error: firndb_files::Error) -> Self {
        Box::new(Failure {
            first: first_error(&error),
            is_provisional: error.kind() == ErrorKind::NeedsWholeSurvey,
            cause: if error.kind() == ErrorKind::Fetch { Cause::Fetch } else { Cause::File },
            error: unreadable(error),
        })
    }
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        let first = FirstError { message: error.to_string(), line: None, column: None };
        let cause = if error.is_cancelled() { Cause::Statement } else { Cause::File };
        Box::new(Failure { cause, error, first, is_provisional: false })
    }
}
