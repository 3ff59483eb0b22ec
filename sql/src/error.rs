//! Why a statement failed, with the code by which Snowflake reports it.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Location;
use firndb::ErrorKind;

use crate::temporary::with_shown_names;

/// The result of a statement.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed statement. It has undone itself, and an open transaction can go on.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    code: &'static str,
    message: String,
    source: Option<Arc<firndb::Error>>,
}

/// Snowflake's error codes, which scripts match on.
pub(crate) mod code {
    pub const UNSUPPORTED: &str = "000002";
    pub const INTERNAL: &str = "000603";
    pub const CANCELLED: &str = "000604";
    pub const CONFLICT: &str = "000625";
    pub const TIMEOUT: &str = "000630";
    pub const UNKNOWN_STATEMENT: &str = "000709";
    pub const UNKNOWN_COLUMN: &str = "000904";
    pub const ARGUMENT_COUNT: &str = "000938";
    pub const NOT_GROUPED: &str = "000979";
    pub const SYNTAX: &str = "001003";
    pub const BAD_OPTION_VALUE: &str = "001008";
    pub const ARGUMENT_TYPES: &str = "001044";
    pub const BAD_ARGUMENT: &str = "001046";
    pub const UNKNOWN_OPTION: &str = "001420";
    pub const COLUMN_EXISTS: &str = "001430";
    pub const BRANCH_WIDTH: &str = "001789";
    pub const WRITE_TO_STREAM: &str = "001759";
    pub const EXISTS_AS_OTHER_KIND: &str = "001998";
    pub const ALREADY_EXISTS: &str = "002002";
    pub const NOT_FOUND: &str = "002003";
    pub const VALUE_COUNT: &str = "002020";
    pub const TYPE_MISMATCH: &str = "002023";
    pub const DUPLICATE_COLUMN: &str = "002025";
    pub const COLUMN_LIST: &str = "002026";
    pub const AMBIGUOUS_COLUMN: &str = "002028";
    pub const UNSUPPORTED_SUBQUERY: &str = "002031";
    pub const CANNOT_USE: &str = "002043";
    pub const UNBOUND_PARAMETER: &str = "002049";
    pub const TYPE_CHANGE: &str = "002108";
    pub const PERMANENT_CLONE: &str = "002120";
    pub const UNKNOWN_FUNCTION: &str = "002140";
    pub const WRONG_KIND: &str = "002203";
    pub const UNKNOWN_VARIABLE: &str = "002211";
    pub const BAD_DEFAULT: &str = "002263";
    pub const SUBQUERY_ROWS: &str = "090150";
    pub const STALE_STREAM: &str = "091011";
    pub const INSERT_ONLY: &str = "091938";
    /// Any other fault of a statement's text.
    pub const COMPILATION: &str = "002000";
    /// Any other fault of its values.
    pub const EXECUTION: &str = "100000";
}

impl Error {
    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Snowflake's six digits for the fault, or the nearest that it has.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// Whether the statement was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.code == code::CANCELLED
    }

    #[cold]
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        let kind = match code {
            code::NOT_FOUND | code::CANNOT_USE => ErrorKind::NotFound,
            code::ALREADY_EXISTS | code::EXISTS_AS_OTHER_KIND => ErrorKind::AlreadyExists,
            _ => ErrorKind::InvalidInput,
        };
        Self { kind, code, message: with_shown_names(message.into()), source: None }
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn compilation(message: impl Into<String>) -> Self {
        Self::new(code::COMPILATION, message)
    }

    pub(crate) fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(code::UNSUPPORTED, format!("Unsupported feature '{feature}'."))
    }

    pub(crate) fn unsupported_subquery() -> Self {
        let message = "Unsupported subquery type cannot be evaluated. Tie it by = in its WHERE to the query \
                       just around it, or write a join.";
        Self::new(code::UNSUPPORTED_SUBQUERY, message)
    }

    pub(crate) fn subquery_rows() -> Self {
        Self::new(code::SUBQUERY_ROWS, "Single-row subquery returns more than one row.")
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(code::CANCELLED, "SQL execution canceled")
    }

    /// Says where in the script the fault is, if the place is known and the message doesn't yet.
    pub(crate) fn at(mut self, place: Location) -> Self {
        if place.line > 0 && !self.message.starts_with("line ") {
            self.message = format!("line {}, column {}: {}", place.line, place.column, self.message);
        }
        self
    }

    /// Says which view's query is at fault, unless a view under it is.
    pub(crate) fn in_view(mut self, view: &firndb::Name) -> Self {
        if !self.message.starts_with("In view ") {
            self.message = format!("In view {}, {}", crate::temporary::shown_name(view), self.message);
        }
        self
    }

    /// Says which file is at fault, and perhaps where in it.
    pub(crate) fn in_file(mut self, place: &str) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Says which stored text is at fault.
    pub(crate) fn within_part(mut self, part: impl fmt::Display) -> Self {
        self.message = format!("{part}, {}", self.message);
        self
    }

    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::new(code::INTERNAL, format!("Can't start a thread: {cause}"))
    }

    pub(crate) fn for_column(mut self, column: &str) -> Self {
        self.message = format!("{} for column {column}", self.message.trim_end_matches('.'));
        self
    }

    /// One of ours or the engine's, however deeply others have wrapped it.
    fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
            let engine = error.downcast_ref::<firndb::Error>().filter(|e| e.kind() != ErrorKind::External);
            error.downcast_ref::<Self>().cloned().or_else(|| engine.cloned().map(Self::of_engine))
        })
    }

    fn of_arrow(error: &ArrowError) -> Self {
        match error {
            ArrowError::OffsetOverflowError(_) => crate::values::long_text::batch_too_large(),
            other => Self::new(code::EXECUTION, other.to_string()),
        }
    }

    fn of_engine(error: firndb::Error) -> Self {
        let code = error.code().unwrap_or(match error.kind() {
            ErrorKind::Conflict => code::CONFLICT,
            ErrorKind::Stale => code::STALE_STREAM,
            ErrorKind::NotFound => code::NOT_FOUND,
            ErrorKind::InvalidInput | ErrorKind::External => code::EXECUTION,
            _ => code::INTERNAL,
        });
        Self {
            kind: error.kind(),
            code,
            message: with_shown_names(error.to_string()),
            source: Some(Arc::new(error)),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self}", self.code)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

impl From<firndb::Error> for Error {
    fn from(error: firndb::Error) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::of_engine(error))
    }
}

impl From<Error> for firndb::Error {
    fn from(error: Error) -> Self {
        Self::external(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::within(&error).unwrap_or_else(|| Self::of_arrow(&error))
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

fn is_about_subquery(message: &str) -> bool {
    ["ubquery", "orrelated", "Exists", "OuterReference", "outer reference"]
        .iter()
        .any(|it| message.contains(it))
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
        Self::within(&error).unwrap_or_else(|| match error.find_root() {
            DataFusionError::NotImplemented(what) | DataFusionError::Plan(what)
                if is_about_subquery(what) =>
            {
                Self::unsupported_subquery()
            }
            // The binder has found every column, so one goes missing only as a subquery becomes a join.
            DataFusionError::SchemaError(cause, _)
                if matches!(**cause, SchemaError::FieldNotFound { .. }) =>
            {
                Self::unsupported_subquery()
            }
            DataFusionError::NotImplemented(what) => Self::unsupported(in_script_names(what)),
            DataFusionError::Plan(message) => Self::compilation(in_script_names(message)),
            DataFusionError::Execution(message) if message.contains("more than one row") => {
                Self::subquery_rows()
            }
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
