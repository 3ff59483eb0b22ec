//! Quoting for SQLite, and the two sources of errors in a write to it.

use crate::push::target::Layout;

/// An error of SQLite's, which has yet to be given its place, or one that is ready.
pub(super) enum Failure {
    Sqlite(rusqlite::Error),
    Firn(firndb::Error),
}

pub(super) type Result<T> = std::result::Result<T, Failure>;

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<firndb::Error> for Failure {
    fn from(error: firndb::Error) -> Self {
        Self::Firn(error)
    }
}

/// A name with no NUL in it, as SQL. A name in double quotes that matches no column may be taken for a string, and one in backticks never is.
pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The quoted names of all of a layout's columns, and of its key's.
pub(super) fn names(layout: &Layout) -> (Vec<String>, Vec<String>) {
    let all: Vec<_> = layout.columns.iter().map(|column| quoted(column.field.name())).collect();
    let key = layout.key.iter().map(|at| all[*at].clone()).collect();
    (all, key)
}
