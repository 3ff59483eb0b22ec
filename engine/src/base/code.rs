//! Snowflake's error codes, which scripts match on. Every layer takes its codes from this one list.

use std::fmt;

use super::ErrorKind;

/// A class of fault, as Snowflake numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    digits: &'static str,
    sql_state: SqlState,
}

/// The five characters by which the SQL standard and database drivers class a fault, such as `42S02`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SqlState(&'static str);

impl Code {
    const fn new(digits: &'static str, sql_state: &'static str) -> Self {
        Self { digits, sql_state: SqlState(sql_state) }
    }

    /// Snowflake's six digits.
    pub fn digits(self) -> &'static str {
        self.digits
    }

    /// The SQLSTATE that goes with the code.
    pub fn sql_state(self) -> SqlState {
        self.sql_state
    }

    /// The kind of an error that has this code, unless whoever raises the error knows better.
    pub fn kind(self) -> ErrorKind {
        match self {
            NOT_FOUND | CANNOT_USE => ErrorKind::NotFound,
            ALREADY_EXISTS | EXISTS_AS_OTHER_KIND => ErrorKind::AlreadyExists,
            STALE_STREAM => ErrorKind::Stale,
            _ => ErrorKind::InvalidInput,
        }
    }
}

impl SqlState {
    /// The five characters.
    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl fmt::Display for SqlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// Snowflake has the feature, and Firn lacks it.
pub const UNSUPPORTED: Code = Code::new("000002", "0A000");
/// The fault is Firn's or the system's, and not the statement's.
pub const INTERNAL: Code = Code::new("000603", "XX000");
/// The caller cancelled the statement.
pub const CANCELLED: Code = Code::new("000604", "57014");
/// Another transaction got there first.
pub const CONFLICT: Code = Code::new("000625", "57014");
/// A task or a write ran out of time.
pub const TIMEOUT: Code = Code::new("000630", "57014");
/// The point in the past is outside the retained history.
pub const NOT_RETAINED: Code = Code::new("000707", "02000");
/// No known statement has the ID.
pub const UNKNOWN_STATEMENT: Code = Code::new("000709", "02000");
/// No column has the name.
pub const UNKNOWN_COLUMN: Code = Code::new("000904", "42000");
/// A function has too many arguments, or too few.
pub const ARGUMENT_COUNT: Code = Code::new("000938", "22023");
/// A column is neither grouped nor aggregated.
pub const NOT_GROUPED: Code = Code::new("000979", "42601");
/// The text isn't SQL.
pub const SYNTAX: Code = Code::new("001003", "42000");
/// No value of the one type converts to the other.
pub const INVALID_CAST: Code = Code::new("001007", "22023");
/// An option can't take the value.
pub const BAD_OPTION_VALUE: Code = Code::new("001008", "22023");
/// An unload would overwrite files.
pub const FILES_EXIST: Code = Code::new("001030", "22000");
/// Values that must share a type have none in common.
pub const INCOMPATIBLE_TYPES: Code = Code::new("001038", "22023");
/// A function or operator doesn't take these types.
pub const ARGUMENT_TYPES: Code = Code::new("001044", "42P13");
/// An argument can't have the value.
pub const BAD_ARGUMENT: Code = Code::new("001046", "42P13");
/// The statement has no option of the name.
pub const UNKNOWN_OPTION: Code = Code::new("001420", "22023");
/// The table has a column of the name already.
pub const COLUMN_EXISTS: Code = Code::new("001430", "42601");
/// A stream can't be written to.
pub const WRITE_TO_STREAM: Code = Code::new("001759", "42601");
/// Only its refreshes write to a dynamic table.
pub const WRITE_TO_DYNAMIC_TABLE: Code = Code::new("002725", "42601");
/// A dynamic table waits for its first refresh.
pub const NOT_INITIALIZED: Code = Code::new("002741", "55000");
/// A dynamic table can't be refreshed inside a transaction.
pub const REFRESH_IN_TRANSACTION: Code = Code::new("002743", "0A000");
/// The branches of a set operation differ in their number of columns.
pub const BRANCH_WIDTH: Code = Code::new("001789", "42601");
/// An object of another kind has the name.
pub const EXISTS_AS_OTHER_KIND: Code = Code::new("001998", "42710");
/// Any other fault of a statement's text.
pub const COMPILATION: Code = Code::new("002000", "42000");
/// The name is taken.
pub const ALREADY_EXISTS: Code = Code::new("002002", "42710");
/// No object has the name.
pub const NOT_FOUND: Code = Code::new("002003", "42S02");
/// The number of values or names isn't that of the columns.
pub const VALUE_COUNT: Code = Code::new("002020", "21S01");
/// A value's type can't be stored in its column.
pub const TYPE_MISMATCH: Code = Code::new("002023", "22000");
/// Two columns have one name.
pub const DUPLICATE_COLUMN: Code = Code::new("002025", "42S21");
/// A list of columns doesn't match its query.
pub const COLUMN_LIST: Code = Code::new("002026", "42601");
/// A name could mean several columns.
pub const AMBIGUOUS_COLUMN: Code = Code::new("002028", "42601");
/// A correlated subquery can't be turned into a join.
pub const UNSUPPORTED_SUBQUERY: Code = Code::new("002031", "42601");
/// USE names no database or schema.
pub const CANNOT_USE: Code = Code::new("002043", "02000");
/// A parameter has no value.
pub const UNBOUND_PARAMETER: Code = Code::new("002049", "42601");
/// A column can't be changed to the type.
pub const TYPE_CHANGE: Code = Code::new("002108", "22000");
/// A temporary or transient table can't be cloned as a permanent one.
pub const PERMANENT_CLONE: Code = Code::new("002120", "0A000");
/// No function has the name.
pub const UNKNOWN_FUNCTION: Code = Code::new("002140", "42601");
/// The function doesn't take this part of a date or time.
pub const BAD_DATE_PART: Code = Code::new("002151", "22023");
/// The object is of another kind than the statement needs.
pub const WRONG_KIND: Code = Code::new("002203", "42601");
/// The session has no variable of the name.
pub const UNKNOWN_VARIABLE: Code = Code::new("002211", "02000");
/// The column can't have this default.
pub const BAD_DEFAULT: Code = Code::new("002263", "22000");
/// A subquery that stands for one value gave several rows.
pub const SUBQUERY_ROWS: Code = Code::new("090150", "22000");
/// The stream can't deliver its changes any more.
pub const STALE_STREAM: Code = Code::new("091011", "22000");
/// A stream can't follow another stream.
pub const STREAM_ON_STREAM: Code = Code::new("091063", "22000");
/// The stream's source was dropped.
pub const SOURCE_DROPPED: Code = Code::new("091901", "01000");
/// Only a stream on an external table can be insert-only.
pub const INSERT_ONLY: Code = Code::new("091938", "22000");
/// Any other fault of a statement's values or files.
pub const EXECUTION: Code = Code::new("100000", "22000");
/// The text is no timestamp.
pub const BAD_TIMESTAMP: Code = Code::new("100035", "22007");
/// The text is no boolean.
pub const NOT_A_BOOLEAN: Code = Code::new("100037", "22018");
/// The text is no number.
pub const NOT_A_NUMBER: Code = Code::new("100038", "22018");
/// The text is no date.
pub const BAD_DATE: Code = Code::new("100040", "22007");
/// The function has no value for the number.
pub const INVALID_FLOAT_OPERATION: Code = Code::new("100044", "22P01");
/// The number doesn't fit its type.
pub const OUT_OF_RANGE: Code = Code::new("100046", "22003");
/// The text is no regular expression.
pub const BAD_REGEX: Code = Code::new("100048", "2201B");
/// The divisor is zero.
pub const DIVISION_BY_ZERO: Code = Code::new("100051", "22012");
/// The text isn't JSON.
pub const BAD_JSON: Code = Code::new("100069", "22P02");
/// A VARIANT's value doesn't convert to the type.
pub const FAILED_CAST: Code = Code::new("100071", "22000");
/// A column that is NOT NULL got a NULL.
pub const NULL_NOT_ALLOWED: Code = Code::new("100072", "22000");
/// The text is no path into a VARIANT.
pub const BAD_PATH: Code = Code::new("100073", "22000");
/// The text or binary value is longer than its type allows.
pub const TOO_LONG: Code = Code::new("100078", "22000");
/// A MERGE or an UPDATE would change one row twice.
pub const DUPLICATE_ROW: Code = Code::new("100090", "42P18");
/// The text is no timestamp of the given format.
pub const TIMESTAMP_FORMAT: Code = Code::new("100096", "22007");
/// The text is no date of the given format.
pub const DATE_FORMAT: Code = Code::new("100097", "22007");
/// An object would have one key twice.
pub const DUPLICATE_KEY: Code = Code::new("100103", "22000");
/// The text is no time of day.
pub const BAD_TIME: Code = Code::new("100108", "22007");
/// A file that COPY names isn't in the stage.
pub const FILE_NOT_FOUND: Code = Code::new("100112", "22000");
/// A mirror would delete more rows than its limit allows. Snowflake has no mirrors, so the number is Firn's own.
pub const TOO_MANY_DELETES: Code = Code::new("199001", "22000");
/// Two rows would have one value of an enforced key.
pub const KEY_EXISTS: Code = Code::new("200001", "22000");
/// The text isn't hexadecimal.
pub const NOT_HEX: Code = Code::new("100115", "22000");
