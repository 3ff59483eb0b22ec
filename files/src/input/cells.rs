//! What CSV and JSON are both parsed into: columns of cells that are still text.

use std::borrow::Cow;

/// How a cell was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Null,
    /// A CSV field without quotes.
    Bare,
    /// A CSV field in quotes.
    Quoted,
    JsonString,
    /// A JSON number, boolean, array or object, as its source text.
    Json,
}

#[derive(Clone, Debug)]
pub(super) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub form: Form,
}

impl<'a> Cell<'a> {
    pub const NULL: Cell<'static> = Cell { text: Cow::Borrowed(""), form: Form::Null };

    pub fn new(text: impl Into<Cow<'a, str>>, form: Form) -> Self {
        Self { text: text.into(), form }
    }

    pub fn is_null(&self) -> bool {
        self.form == Form::Null
    }

    /// The text to parse for a column that isn't text, where blanks and words such as `N/A` are NULL.
    pub fn value(&self) -> Option<&str> {
        let text = self.text.trim();
        (!matches!(text, "" | "NULL" | "null" | "NA" | "N/A" | "n/a" | "#N/A")).then_some(text)
    }
}

/// The rows of one chunk.
#[derive(Default)]
pub(super) struct Cells<'a> {
    pub names: Vec<String>,
    pub columns: Vec<Vec<Cell<'a>>>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    /// Rows of nothing but separators, which were left out.
    pub empty_rows: u64,
}

/// Finds `name` among `names`: exactly, or else whatever its case, spaces, hyphens and underscores,
/// if only one fits.
pub fn find_column<'a>(names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    names.clone().position(|other| other == name).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, other)| letters(other).eq(letters(name)));
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}
