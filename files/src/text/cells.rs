//! What CSV and JSON are both parsed into: columns of cells that are still text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use firndb::layer::NameMatch;

use crate::error::Error;

/// How a cell was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CellKind {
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
pub(crate) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub kind: CellKind,
}

impl<'a> Cell<'a> {
    pub const NULL: Cell<'static> = Cell { text: Cow::Borrowed(""), kind: CellKind::Null };

    pub fn new(text: impl Into<Cow<'a, str>>, kind: CellKind) -> Self {
        Self { text: text.into(), kind }
    }

    pub fn is_null(&self) -> bool {
        self.kind == CellKind::Null
    }

    /// The text to parse for a column that isn't text, where blanks and words such as `N/A` are NULL.
    pub fn value(&self) -> Option<&str> {
        let text = self.text.trim();
        (!matches!(text, "" | "NULL" | "null" | "NA" | "N/A" | "n/a" | "#N/A")).then_some(text)
    }
}

/// The rows of one chunk.
#[derive(Default)]
pub(crate) struct Cells<'a> {
    pub names: Vec<String>,
    pub columns: Vec<Vec<Cell<'a>>>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    /// Rows of nothing but separators, which were left out.
    pub empty_rows: u64,
    /// What is wrong with each row that couldn't be parsed.
    pub rejected: Vec<Error>,
}

impl Cells<'_> {
    /// Keeps the first rows. If it is the rows that name the columns, those that only later rows have go too.
    pub fn keep_first(&mut self, rows: usize, rows_name_columns: bool) {
        self.lines.truncate(rows);
        for cells in &mut self.columns {
            cells.truncate(rows);
        }
        // The columns are in their order of appearance.
        while rows_name_columns && self.columns.last().is_some_and(|cells| cells.iter().all(Cell::is_null)) {
            self.names.pop();
            self.columns.pop();
        }
    }

    /// Removes these rows, and adds their errors to `rejected`.
    pub fn reject(&mut self, rows: BTreeMap<usize, Error>) {
        fn without<T>(items: &mut Vec<T>, rows: &BTreeMap<usize, Error>) {
            let mut at = 0..;
            items.retain(|_| at.next().is_some_and(|row| !rows.contains_key(&row)));
        }
        for column in &mut self.columns {
            without(column, &rows);
        }
        without(&mut self.lines, &rows);
        self.rejected.extend(rows.into_values());
        self.rejected.sort_by_key(|error| error.place().line);
    }
}

/// Finds `name` among `names`: exactly, or else whatever its case, spaces, hyphens and underscores,
/// if only one fits.
pub fn find_column<'a>(names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Option<usize> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    let candidates = names.enumerate().map(|(position, name)| (name, position));
    NameMatch::first(name, candidates, |first, second| letters(first).eq(letters(second)))
}
