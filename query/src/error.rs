//! Why a statement failed, with the code by which Snowflake reports it.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use firndb::ErrorKind;
use firndb::code::{self, Code};
use sqlparser::tokenizer::Location;

/// The result of a statement.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed statement. It has undone itself, and an open transaction can go on.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    code: Code,
    place: Option<Place>,
    message: String,
    /// Whether the message starts by naming the view whose query is at fault.
    names_view: bool,
    source: Option<Arc<firndb::Error>>,
}

/// Where in a script a fault is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The line, from 1.
    pub line: u64,
    /// The character in the line, from 1.
    pub column: u64,
}

impl Error {
    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Snowflake's six digits for the fault, or the nearest that it has.
    pub fn code(&self) -> &'static str {
        self.0.code.digits()
    }

    /// The same code as a value to match against those in [`firndb::code`]. It also has the SQLSTATE.
    pub fn class(&self) -> Code {
        self.0.code
    }

    /// The place in the script, if it is known. The error's text starts with it.
    pub fn place(&self) -> Option<Place> {
        self.0.place
    }

    /// The error's text, without its place.
    pub fn cause(&self) -> &str {
        &self.0.message
    }

    /// Whether the statement was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.class() == code::CANCELLED
    }

    /// Says which view's query is at fault, unless a view under it is.
    pub(crate) fn in_view(self, view: &firndb::Name) -> Self {
        if self.0.names_view && self.0.place.is_none() {
            return self;
        }
        let mut error = self.within(format_args!("In view {view}"));
        error.0.names_view = true;
        error
    }

    /// Says which column a value came from.
    pub(crate) fn in_column(mut self, column: &str) -> Self {
        self.0.message = format!("{} in column {column}", self.0.message.trim_end_matches('.'));
        self
    }

    /// Adds the name that may have been meant.
    pub(crate) fn suggesting(mut self, name: &str) -> Self {
        self.0.message = format!("{}. Did you mean '{name}'?", self.0.message.trim_end_matches('.'));
        self
    }

    fn prefixed(mut self, prefix: fmt::Arguments) -> Self {
        self.0.message = format!("{prefix}{self}");
        (self.0.place, self.0.names_view) = (None, false);
        self
    }

    /// An error of SQL's or the engine's, however deeply other libraries have wrapped it.
    fn carried_by(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
            let engine = error.downcast_ref::<firndb::Error>().filter(|e| e.kind() != ErrorKind::External);
            error.downcast_ref::<Self>().cloned().or_else(|| engine.cloned().map(Self::of_engine))
        })
    }

    fn of_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::OffsetOverflowError(_) => batch_too_large(),
            other => Self::new(code::EXECUTION, other.to_string()),
        }
    }

    fn of_engine(error: firndb::Error) -> Self {
        let code = error.class().unwrap_or(match error.kind() {
            ErrorKind::Conflict => code::CONFLICT,
            ErrorKind::Stale => code::STALE_STREAM,
            ErrorKind::NotFound => code::NOT_FOUND,
            ErrorKind::InvalidInput | ErrorKind::External => code::EXECUTION,
            _ => code::INTERNAL,
        });
        let mut converted = Self::new(code, error.to_string());
        (converted.0.kind, converted.0.source) = (error.kind(), Some(Arc::new(error)));
        converted
    }
}

/// Making errors, and adding to them on their way up. It is a trait so that `firndb-sql` can export [`Error`] without it.
pub trait Raise: Sized {
    /// An error with this code and text.
    fn new(code: Code, message: impl Into<String>) -> Self;

    /// A fault of a statement's text that has no code of its own.
    fn compilation(message: impl Into<String>) -> Self;

    /// The refusal of a feature that Snowflake has and Firn lacks.
    fn unsupported(feature: impl fmt::Display) -> Self;

    /// Says where in the script the fault is, unless the error already has a more exact place.
    #[must_use]
    fn at(self, place: Location) -> Self;

    /// Says which stored text is at fault, such as a task's body. A place in that text is no place in the script, so it
    /// becomes part of the message.
    #[must_use]
    fn within(self, part: impl fmt::Display) -> Self;

    /// Says which file is at fault, and perhaps where in it.
    #[must_use]
    fn in_file(self, file: &str) -> Self;

    /// Says which column a value was meant for.
    #[must_use]
    fn for_column(self, column: &str) -> Self;
}

impl Raise for Error {
    #[cold]
    fn new(code: Code, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind: code.kind(),
            code,
            place: None,
            message,
            names_view: false,
            source: None,
        }))
    }

    fn compilation(message: impl Into<String>) -> Self {
        Self::new(code::COMPILATION, message)
    }

    fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(code::UNSUPPORTED, format!("Unsupported feature '{feature}'."))
    }

    fn at(mut self, Location { line, column }: Location) -> Self {
        if line > 0 && self.0.place.is_none() {
            self.0.place = Some(Place { line, column });
        }
        self
    }

    fn within(self, part: impl fmt::Display) -> Self {
        self.prefixed(format_args!("{part}, "))
    }

    fn in_file(self, file: &str) -> Self {
        self.prefixed(format_args!("{file}: "))
    }

    fn for_column(mut self, column: &str) -> Self {
        self.0.message = format!("{} for column {column}", self.0.message.trim_end_matches('.'));
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { line, column }) = self.0.place {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self}", self.code())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<firndb::Error> for Error {
    fn from(error: firndb::Error) -> Self {
        Self::carried_by(&error).unwrap_or_else(|| Self::of_engine(error))
    }
}

impl From<Error> for firndb::Error {
    fn from(error: Error) -> Self {
        Self::external(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::carried_by(&error).unwrap_or_else(|| Self::of_arrow(&error))
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

/// The error of a statement that its caller cancelled.
pub fn cancelled() -> Error {
    Error::new(code::CANCELLED, "SQL execution canceled")
}

/// The error of a subquery that stands for one value or row, and gave several.
pub fn subquery_rows() -> Error {
    Error::new(code::SUBQUERY_ROWS, "Single-row subquery returns more than one row.")
}

/// The refusal of a correlated subquery that can't be turned into a join.
pub fn unsupported_subquery() -> Error {
    let message = "Unsupported subquery type cannot be evaluated. Tie it by = in its WHERE to the query \
                   just around it, or write a join.";
    Error::new(code::UNSUPPORTED_SUBQUERY, message)
}

/// The error of a column of text that has outgrown Arrow's offsets.
pub(crate) fn batch_too_large() -> Error {
    Error::new(
        code::EXECUTION,
        "The texts of one batch of rows exceed 2 GB. Shorten them, or take fewer rows at a time.",
    )
}

/// DataFusion has no error of its own for a subquery that it can't turn into a join, so only its words tell.
fn is_about_subquery(message: &str) -> bool {
    let lower = message.to_lowercase();
    ["subquery", "correlated", "outerreference", "outer reference"].iter().any(|word| lower.contains(word))
        || message.contains("Exists")
}

/// A message about a plan, without the numbers by which the binder tells columns apart.
fn in_script_names(message: &str) -> String {
    let mut pieces = message.split('#');
    let first = pieces.next().into_iter();
    first
        .chain(pieces.map(|piece| piece.trim_start_matches(|letter: char| letter.is_ascii_digit())))
        .collect()
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::carried_by(&error).unwrap_or_else(|| match error.find_root() {
            DataFusionError::NotImplemented(what) | DataFusionError::Plan(what)
                if is_about_subquery(what) =>
            {
                unsupported_subquery()
            }
            // The binder has found every column, so one goes missing only as a subquery becomes a join.
            DataFusionError::SchemaError(cause, _)
                if matches!(**cause, SchemaError::FieldNotFound { .. }) =>
            {
                unsupported_subquery()
            }
            DataFusionError::NotImplemented(what) => Self::unsupported(in_script_names(what)),
            DataFusionError::Plan(message) => Self::compilation(in_script_names(message)),
            DataFusionError::Execution(message) if message.contains("more than one row") => subquery_rows(),
            DataFusionError::Execution(message) => Self::new(code::EXECUTION, message),
            DataFusionError::ArrowError(cause, _) => Self::of_arrow(cause),
            DataFusionError::ResourcesExhausted(cause) => Self::new(
                code::EXECUTION,
                format!("The statement needs more memory than MEMORY_LIMIT allows: {cause}"),
            ),
            other => Self::new(code::INTERNAL, in_script_names(&other.strip_backtrace())),
        })
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
