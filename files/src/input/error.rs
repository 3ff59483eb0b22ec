//! What is wrong with a file, and where.

use std::fmt;

pub(super) type Result<T> = std::result::Result<T, InputError>;

/// A file that can't be read. It displays as `orders.csv, line 7, column "price": the cause`.
#[derive(Debug)]
pub struct InputError {
    file: Option<String>,
    line: Option<u64>,
    column: Option<String>,
    cause: String,
    provisional: bool,
    unfetched: bool,
}

impl InputError {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self {
            file: None,
            line: None,
            column: None,
            cause: cause.to_string(),
            provisional: false,
            unfetched: false,
        }
    }

    pub(super) fn unfetched(cause: impl fmt::Display) -> Self {
        Self { unfetched: true, ..Self::new(cause) }
    }

    pub(super) fn in_file(mut self, file: &str) -> Self {
        self.file.get_or_insert_with(|| file.to_owned());
        self
    }

    pub(super) fn at_line(mut self, line: u64) -> Self {
        self.line = Some(line);
        self
    }

    pub(super) fn in_column(mut self, column: &str) -> Self {
        self.column = Some(column.to_owned());
        self
    }

    pub(super) fn provisional(mut self, provisional: bool) -> Self {
        self.provisional = provisional;
        self
    }

    /// The line of the file, if the fault has one.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// The column, if the fault has one.
    pub fn column(&self) -> Option<&str> {
        self.column.as_deref()
    }

    /// The message without its place.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// Whether the fault may lie with a plan made from the files' first rows, so that a plan made
    /// with [`Survey::Whole`](super::Survey::Whole) could succeed.
    pub fn is_provisional(&self) -> bool {
        self.provisional
    }

    /// Whether a remote file's bytes couldn't be had, so that nothing need be wrong with them.
    #[doc(hidden)]
    pub fn is_unfetched(&self) -> bool {
        self.unfetched
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}"));
        let column = self.column.as_deref().map(|column| format!("column {}", quoted(column)));
        let place: Vec<String> = [self.file.clone(), line, column].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for InputError {}

impl From<std::io::Error> for InputError {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

/// A file's text as a message shows it: in quotes, escaped, and cut short if long.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
