//! One error type, with few kinds, each named for what the caller should do next.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use arrow_schema::ArrowError;

use super::Mismatch;
use super::code::Code;

/// The result of a call into Firn.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another transaction got there first, and nothing was written. Run the transaction again.
    Conflict,
    /// There is no such database folder or object. Check the name.
    NotFound,
    /// The name is taken. Choose another, or drop the object that has it.
    AlreadyExists,
    /// The request or its rows can't be accepted, and nothing of it was kept. Correct them.
    InvalidInput,
    /// The stream can't deliver its changes any more. Create it again.
    Stale,
    /// That point in the table's past isn't retained. Ask for a later one.
    NotRetained,
    /// A file is damaged or missing. Restore it from a backup.
    Corrupt,
    /// A later Firn wrote the file. Upgrade.
    NewerVersion,
    /// The system refused a read or a write, and nothing was committed. Fix the cause and try again.
    Io,
    /// The log could not be synced, so the commit may or may not stand. Open the database again and look.
    OutcomeUnknown,
    /// The caller's own code failed while it was giving rows. Its error is the [`source`](std::error::Error::source).
    External,
    /// The caller [cancelled](crate::cancellable) a wait, or its [deadline](crate::WriteOptions::deadline) passed. Nothing
    /// was written.
    Cancelled,
}

/// Why a call failed. Its text says what happened and where.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    code: Option<Code>,
    message: String,
    /// The file at fault, and the byte if that is known.
    place: Option<(PathBuf, Option<u64>)>,
    /// The system's number for an I/O error.
    os_error: Option<i32>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    mismatches: Vec<Mismatch>,
    violated_key: Option<String>,
}

impl Error {
    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The six digits by which Snowflake reports the same fault, where it has them.
    pub fn code(&self) -> Option<&'static str> {
        self.0.code.map(Code::digits)
    }

    /// The same code as a value to match against those in [`code`](crate::code). It also has the SQLSTATE.
    pub fn class(&self) -> Option<Code> {
        self.0.code
    }

    /// Each way in which a load's rows don't fit their table, if that is why it failed.
    pub fn mismatches(&self) -> &[Mismatch] {
        &self.0.mismatches
    }

    /// The name of the enforced key that two rows would have shared, if that is why it failed.
    pub fn violated_key(&self) -> Option<&str> {
        self.0.violated_key.as_deref()
    }

    pub(crate) fn of_key(key: &str, message: String) -> Self {
        let mut error = Self::coded(super::code::KEY_EXISTS, message);
        error.0.violated_key = Some(key.to_owned());
        error
    }

    pub(crate) fn of_mismatches(table: &str, mismatches: Vec<Mismatch>) -> Self {
        let mut error =
            Self::invalid(Mismatch::list(table, &mismatches, |it| it.advice("evolve", "ignore_extra")));
        (error.0.code, error.0.mismatches) = (mismatches.first().and_then(|first| first.code), mismatches);
        error
    }

    /// An error of a layer above the engine, with this code and text.
    pub fn coded(code: Code, message: impl Into<String>) -> Self {
        Self::new(code.kind(), message).with_code(code)
    }

    /// Wraps an error of the caller's own, so that it can pass through Firn. An error that is already Firn's stays as
    /// it is.
    pub fn external(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(own) => *own,
            Err(other) => {
                let mut error = Self::new(ErrorKind::External, other.to_string());
                error.0.source = Some(other.into());
                error
            }
        }
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            code: None,
            message: message.into(),
            place: None,
            os_error: None,
            source: None,
            mismatches: Vec::new(),
            violated_key: None,
        }))
    }

    pub(crate) fn with_code(mut self, code: Code) -> Self {
        self.0.code = Some(code);
        self
    }

    pub(crate) fn caused_by(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    fn at(mut self, path: &Path, byte: Option<u64>) -> Self {
        self.0.place = Some((path.to_owned(), byte));
        self
    }

    pub(crate) fn place(&self) -> Option<(&Path, Option<u64>)> {
        self.0.place.as_ref().map(|(path, byte)| (path.as_path(), *byte))
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn conflict(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Conflict, format!("{cause}. Nothing was written: retry the transaction."))
    }

    pub(crate) fn io(action: &str, path: &Path, error: &io::Error) -> Self {
        let mut failure = Self::new(ErrorKind::Io, format!("Can't {action} {}: {error}", path.display()));
        failure.0.os_error = error.raw_os_error();
        // An `io::Error` can't be cloned, so the source is another with the same kind, number and text.
        let same = match error.raw_os_error() {
            Some(number) => io::Error::from_raw_os_error(number),
            None => io::Error::new(error.kind(), error.to_string()),
        };
        failure.at(path, None).caused_by(same)
    }

    /// Whether the files are at fault. A missing permission, a limit of the process or an outage says nothing of them.
    pub(crate) fn is_damage(&self) -> bool {
        use rustix::io::Errno;
        let is_bad_disk =
            |number| [Errno::IO, Errno::BADMSG, Errno::ISDIR].contains(&Errno::from_raw_os_error(number));
        self.kind() == ErrorKind::Corrupt || self.0.os_error.is_some_and(is_bad_disk)
    }

    pub(crate) fn corrupt(path: &Path, offset: u64, reason: impl Into<String>) -> Self {
        Self::in_file(path, firndb_format::Error::corrupt(offset, reason))
    }

    pub(crate) fn missing_file(path: &Path) -> Self {
        Self::new(ErrorKind::Corrupt, format!("{} is missing, and the database needs it", path.display()))
            .at(path, None)
    }

    /// Names the file that a decoder was reading.
    pub(crate) fn in_file(path: &Path, error: firndb_format::Error) -> Self {
        let byte = if let firndb_format::Error::Corrupt { offset, .. } = error { Some(offset) } else { None };
        let os_error = if let firndb_format::Error::Io(cause) = &error { cause.raw_os_error() } else { None };
        let mut error = Self::from(error).at(path, byte);
        error.0.os_error = os_error;
        let link =
            if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NewerVersion) { " is" } else { ":" };
        error.0.message = format!("{}{link} {error}", path.display());
        error
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => Self::external(inner),
            other => Self::invalid(other.to_string()).caused_by(other),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

impl From<firndb_format::Error> for Error {
    fn from(error: firndb_format::Error) -> Self {
        let kind = match error {
            firndb_format::Error::Invalid(_) => ErrorKind::InvalidInput,
            firndb_format::Error::NewerVersion { .. } | firndb_format::Error::Newer(_) => {
                ErrorKind::NewerVersion
            }
            firndb_format::Error::Io(_) => ErrorKind::Io,
            _ => ErrorKind::Corrupt,
        };
        let own = Self::new(kind, error.to_string());
        if let firndb_format::Error::Io(cause) = error { own.caused_by(cause) } else { own }
    }
}
