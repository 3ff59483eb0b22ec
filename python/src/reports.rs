//! The engine's reports as dicts. `firndb/reports.py` gives their types.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use firndb::{Affected, Collection, ColumnChange, Damage, Holder, Holding, Loss, Name};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Result;
use crate::interrupt::released;
use crate::objects::objects_of;

pub(crate) type Report<'py> = Bound<'py, PyDict>;

/// A dict of some fields of a struct, and of any `key = value` after a semicolon.
macro_rules! report {
    ($py:expr, $from:ident: $($field:ident),* $(; $($key:ident = $value:expr),+)?) => {{
        let report = pyo3::types::PyDict::new($py);
        $(report.set_item(stringify!($field), &$from.$field)?;)*
        $($(report.set_item(stringify!($key), $value)?;)+)?
        crate::error::Result::<crate::reports::Report<'_>>::Ok(report)
    }};
}
pub(crate) use report;

fn list<'a, 'py, T>(
    items: &'a [T],
    report: impl Fn(&'a T) -> Result<Report<'py>>,
) -> Result<Vec<Report<'py>>> {
    items.iter().map(report).collect()
}

fn ends(range: &RangeInclusive<u64>) -> (u64, u64) {
    (*range.start(), *range.end())
}

pub(crate) fn column_change<'py>(py: Python<'py>, change: &ColumnChange) -> Result<Report<'py>> {
    let report = match change {
        ColumnChange::Added { field, old_rows, .. } => {
            let old_rows = old_rows.as_ref().map(|value| objects_of(py, value)).transpose()?;
            report!(py, change: ; kind = "added", column = field.name(), type = field.data_type().to_string(),
                old_rows = old_rows.and_then(|mut values| values.pop()))
        }
        ColumnChange::Dropped { column, .. } => report!(py, change: ; kind = "dropped", column = column),
        ColumnChange::Renamed { from, to, .. } => {
            report!(py, change: ; kind = "renamed", column = to, old_name = from)
        }
        ColumnChange::Retyped { column, from, to, .. } => {
            report!(py, change: ; kind = "retyped", column = column, type = to.to_string(), old_type = from.to_string())
        }
        ColumnChange::Nullable { column, is_nullable, .. } => {
            report!(py, change: ; kind = "nullable", column = column, nullable = is_nullable)
        }
        _ => report!(py, change: ; kind = "other"),
    }?;
    report.set_item("message", change.to_string())?;
    Ok(report)
}

pub(crate) fn collection<'py>(py: Python<'py>, done: &Collection) -> Result<Report<'py>> {
    let holding = |kept: &Holding| {
        let (holder, names) = match &kept.holder {
            Holder::Table => ("table", &[][..]),
            Holder::Clone(name) => ("clone", std::slice::from_ref(name)),
            Holder::Undrop => ("undrop", &[][..]),
            Holder::TimeTravel => ("time travel", &[][..]),
            Holder::Streams(names) => ("streams", &names[..]),
            Holder::Reader => ("reader", &[][..]),
            _ => ("other", &[][..]),
        };
        let names: Vec<_> = names.iter().map(Name::to_string).collect();
        report!(py, kept: files, bytes; table = kept.table.as_ref().map(Name::to_string), holder = holder, names = names)
    };
    report!(py, done: files_removed, bytes_freed, log_bytes; kept = list(&done.kept, holding)?)
}

#[pyfunction]
pub(crate) fn verify(py: Python<'_>, folder: PathBuf) -> Result<Report<'_>> {
    let done = released(py, || Ok(firndb::verify(folder)?))?;
    let affected =
        |it: &Affected| report!(py, it: ; table = it.table.to_string(), versions = ends(&it.versions));
    let damage = |it: &Damage| report!(py, it: file, byte, message; affected = list(&it.affected, affected)?);
    report!(py, done: commits, partitions, bytes_read, unchecked; damage = list(&done.damage, damage)?)
}

#[pyfunction]
pub(crate) fn salvage(py: Python<'_>, damaged: PathBuf, out: PathBuf) -> Result<Report<'_>> {
    let done = released(py, || Ok(firndb::salvage(damaged, out)?))?;
    let loss = |it: &Loss| match it {
        Loss::Commits(range) => report!(py, it: ; kind = "commits", commits = ends(range)),
        Loss::Rows { table, rows, row_ids, cause, .. } => {
            let (table, ids) =
                (table.as_ref().map(Name::to_string), row_ids.iter().map(ends).collect::<Vec<_>>());
            report!(py, it: ; kind = "rows", table = table, rows = rows, row_ids = ids, cause = cause)
        }
        Loss::Changes { stream, cause, .. } => {
            report!(py, it: ; kind = "changes", stream = stream.to_string(), cause = cause)
        }
        Loss::Key { table, cause, .. } => {
            report!(py, it: ; kind = "key", table = table.to_string(), cause = cause)
        }
        other => report!(py, it: ; kind = "other", cause = format!("{other:?}")),
    };
    let tables: Vec<_> = done.tables.iter().map(|(name, rows)| (name.to_string(), rows)).collect();
    let pending: Vec<_> = done.pending.iter().map(|(a, b)| (a.to_string(), b.to_string())).collect();
    report!(py, done: ; tables = tables, pending = pending, losses = list(&done.losses, loss)?)
}
