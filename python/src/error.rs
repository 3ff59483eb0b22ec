//! Firn's errors as Python's exceptions.

use std::cell::RefCell;
use std::error::Error;

use arrow::error::ArrowError;
use firndb::ErrorKind;
use firndb::code::{self, Code};
use pyo3::{PyErr, Python, import_exception};

import_exception!(firndb._errors, AlreadyExistsError);
import_exception!(firndb._errors, ConflictError);
import_exception!(firndb._errors, DamageError);
import_exception!(firndb._errors, DuplicateKeyError);
import_exception!(firndb._errors, InputError);
import_exception!(firndb._errors, NotFoundError);
import_exception!(firndb._errors, NotRetainedError);
import_exception!(firndb._errors, OutcomeUnknownError);
import_exception!(firndb._errors, StaleStreamError);
import_exception!(firndb._errors, StorageError);
import_exception!(firndb._errors, WriteTimeoutError);

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

thread_local! {
    /// What a signal handler raised during work that could only be told to stop, and not why.
    static DEFERRED: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

/// A Python exception. `?` converts the errors of the engine, SQL and Arrow to it.
#[derive(Debug)]
pub(crate) struct Failure(pub PyErr);

impl Failure {
    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message.into(), None)
    }

    /// Keeps this exception for [`Self::take_deferred`], on this thread.
    pub fn defer(self) {
        DEFERRED.set(Some(self));
    }

    pub fn take_deferred() -> Option<Self> {
        DEFERRED.take()
    }

    pub fn new(kind: ErrorKind, message: String, code: Option<Code>) -> Self {
        let arguments = arguments(message, code);
        Self(match kind {
            ErrorKind::AlreadyExists => AlreadyExistsError::new_err(arguments),
            ErrorKind::Conflict => ConflictError::new_err(arguments),
            ErrorKind::Corrupt => DamageError::new_err(arguments),
            ErrorKind::InvalidInput | ErrorKind::External => InputError::new_err(arguments),
            ErrorKind::NotFound => NotFoundError::new_err(arguments),
            ErrorKind::NotRetained => NotRetainedError::new_err(arguments),
            ErrorKind::OutcomeUnknown => OutcomeUnknownError::new_err(arguments),
            ErrorKind::Stale => StaleStreamError::new_err(arguments),
            _ => StorageError::new_err(arguments),
        })
    }

    /// The exception for an error of the engine's or of SQL's. The key that a write violated may be named by its source.
    fn of(error: &(dyn Error + 'static), kind: ErrorKind, code: Option<Code>) -> Self {
        if code != Some(code::KEY_EXISTS) {
            return Self::new(kind, error.to_string(), code);
        }
        let mut causes = std::iter::successors(Some(error), |&error| error.source());
        let key = causes.find_map(|cause| cause.downcast_ref::<firndb::Error>()?.violated_key());
        let (message, errno, state) = arguments(error.to_string(), code);
        Self(DuplicateKeyError::new_err((message, errno, state, key.map(str::to_owned))))
    }
}

/// An exception's message, `errno` and `sqlstate`.
fn arguments(message: String, code: Option<Code>) -> (String, Option<u32>, Option<&'static str>) {
    (message, code.and_then(|code| code.digits().parse().ok()), code.map(|code| code.sql_state().as_str()))
}

impl From<firndb::Error> for Failure {
    fn from(error: firndb::Error) -> Self {
        if let Some(carried) = error.source().and_then(|source| source.downcast_ref::<firndb_sql::Error>()) {
            return carried.clone().into();
        }
        match error.source().and_then(|source| source.downcast_ref::<PyErr>()) {
            Some(carried) => Self(Python::attach(|py| carried.clone_ref(py))),
            None if error.class() == Some(code::TIMEOUT) => {
                Self(WriteTimeoutError::new_err(arguments(error.to_string(), error.class())))
            }
            None => Self::of(&error, error.kind(), error.class()),
        }
    }
}

impl From<firndb_sql::Error> for Failure {
    fn from(error: firndb_sql::Error) -> Self {
        // Another library may be reading the rows, in which case no caller would raise the deferred exception.
        if error.is_cancelled()
            && let Some(interruption) = Self::take_deferred()
        {
            return interruption;
        }
        Self::of(&error, error.kind(), Some(error.class()))
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        firndb::Error::from(error).into()
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<Failure> for firndb::Error {
    fn from(failure: Failure) -> Self {
        Self::external(failure.0)
    }
}
