//! DESCRIBE HISTORY and RESTORE.

use datafusion::sql::sqlparser::ast::{ObjectName, TableVersion};
use firndb::{Counts, VersionInfo};

use super::listing::Listing;
use super::lookup;
use crate::binder::{Binder, Input};
use crate::session::Session;
use crate::{Result, Rows};

pub(super) fn describe(
    session: &Session,
    input: Input,
    table: &ObjectName,
    limit: Option<usize>,
) -> Result<Rows> {
    let snapshot = session.snapshot()?;
    let table = lookup::table(&mut Binder::new(session, &snapshot, input), table)?;
    // Of the oldest readable version, only the number and the time may be left.
    let known = |version: &VersionInfo, count: u64| (!version.operations.is_empty()).then_some(count);
    Listing::of(&snapshot.history(table.name(), limit.unwrap_or(usize::MAX))?)
        .number("version", |version| version.version)
        .time("timestamp", |version| Some(version.time))
        .text("operation", operation)
        .number("rows_inserted", |version| known(version, version.counts.inserted))
        .number("rows_updated", |version| known(version, version.counts.updated))
        .number("rows_deleted", |version| known(version, version.counts.deleted))
        .number("bytes_added", |version| known(version, version.bytes_added))
        .number("bytes_removed", |version| known(version, version.bytes_removed))
        .rows(session)
}

fn operation(version: &VersionInfo) -> Option<String> {
    // Giving a new table its defaults and options is part of creating it.
    let names = version.operations.iter().copied().filter(|name| version.version > 0 || *name != "ALTER");
    Some(names.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
}

pub(super) fn restore(
    session: &mut Session,
    input: Input,
    table: &ObjectName,
    to: &TableVersion,
) -> Result<Rows> {
    let Counts { inserted, updated, deleted, .. } = session.define(|session, transaction| {
        let mut binder = Binder::new(session, transaction, input);
        Ok(transaction.restore(lookup::table(&mut binder, table)?.name(), binder.point(to)?)?)
    })?;
    let counts = [
        ("number of rows inserted", inserted),
        ("number of rows updated", updated),
        ("number of rows deleted", deleted),
    ];
    Rows::counts(&counts, inserted + updated + deleted)
}
