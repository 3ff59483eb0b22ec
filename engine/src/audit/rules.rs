//! The invariants that no checksum covers: those of row IDs, keys, versions, names, offsets, types and statistics.

use std::sync::Arc;

use firndb_format::ObjectId;
use firndb_format::log::{Body, Partition, RowIds};
use firndb_format::partition::find_in_summary;
use roaring::RoaringTreemap;

use crate::catalog::{are_rivals, stream_of};
use crate::engine::Pin;
use crate::partitions::{Fetch, Selection};
use crate::past::Versions;
use crate::read::assemble;
use crate::state::Table;
use crate::write::repeated_value;
use crate::{Error, ErrorKind, ObjectKind, Result};

pub(super) fn check_table(pin: &Pin, id: ObjectId) -> Result<()> {
    let (engine, state) = (&pin.engine, &pin.state);
    let Some(object) = state.catalog.get(id) else {
        return Err(broken_rule(pin, format!("there are rows of a table {id}, and no such table")));
    };
    let (table, mut seen) = (Table::of(object, state)?, RoaringTreemap::new());
    for live in table.rows.partitions() {
        let selection = [Selection::live(live)];
        let fetch = Fetch::new(&engine.store, &selection)?;
        check_fit(pin, &table, &live.partition, &fetch)?;
        if let Some(twice) = fetch.row_ids()?.into_iter().find(|id| !seen.insert(*id)) {
            return Err(broken_rule(
                pin,
                format!("table {} has the row ID {twice} twice", state.catalog.full_name(object)),
            ));
        }
    }
    for index in table.enforced_keys() {
        if let Some(values) = repeated_value(engine, &table, index)? {
            let (name, key) = (state.catalog.full_name(object), &index.name);
            return Err(broken_rule(
                pin,
                format!("table {name} has two rows with {values} in its key {key}"),
            ));
        }
    }
    let (versions, kept) = (Versions::new(&engine.log, id, &table.rows.head), table.rows.head.horizon.kept);
    let after = kept.map(|kept| kept.sequence).unwrap_or_default();
    versions.back_from(versions.since(after)?, after).try_for_each(|entry| entry.map(drop))
}

/// Checks a partition's rows against the table's types and NOT NULL. A column is read unless its file's statistics
/// prove that it fits.
fn check_fit(pin: &Pin, table: &Table, partition: &Partition, fetch: &Fetch<'_>) -> Result<()> {
    let mut columns = table.columns().to_vec();
    if !partition.is_inline() {
        let file = pin.engine.store.open(partition)?;
        columns.retain(|column| {
            file.summary(column).is_none_or(|found| found.stats.nulls > 0 && !column.field.is_nullable())
        });
    }
    let schema = table.schema_of(&columns, None);
    match fetch.columns(&columns).and_then(|values| assemble(&schema, values, fetch.rows)) {
        Err(error) if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Io) => {
            let name = pin.state.catalog.full_name(&table.object);
            Err(broken_rule(pin, format!("partition {} doesn't fit table {name}: {error}", partition.id)))
        }
        other => other.map(drop),
    }
}

pub(super) fn check_catalog(pin: &Pin) -> Result<()> {
    let (state, catalog) = (&pin.state, &pin.state.catalog);
    for object in catalog.objects() {
        let fault = match () {
            () if catalog.get(object.parent).is_none() => "is in nothing",
            () if object.dropped.is_none()
                && catalog
                    .named_like(object.parent, &object.name)
                    .iter()
                    .any(|other| are_rivals(object, other)) =>
            {
                "shares its name"
            }
            () if stream_of(object).is_some_and(|stream| stream.offset > state.sequence) => {
                "has an offset in the future"
            }
            () => continue,
        };
        return Err(broken_rule(
            pin,
            format!("{} {} {fault}", ObjectKind::of(object), catalog.full_name(object)),
        ));
    }
    Ok(())
}

pub(super) fn broken_rule(pin: &Pin, fault: String) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("The log of {} can't be right: {fault}", pin.engine.folder.root().display()),
    )
}

/// Checks a partition file against its own checksums and statistics, and against what the log says of it.
pub(super) fn check_file(pin: &Pin, partition: &Arc<Partition>) -> Result<()> {
    let file = pin.engine.store.open(partition)?;
    file.named(file.reader.verify())?;
    let refuse = |reason: &str| file.named(Err(firndb_format::Error::corrupt(0, reason)));
    if let Body::File { summary, .. } = &partition.body {
        for column in file.reader.columns().filter(|_| !summary.is_empty()) {
            if find_in_summary(summary, column.id)?.is_some_and(|logged| {
                logged.stats.rows != column.stats.rows
                    || logged.stats.nulls != column.stats.nulls
                    || logged.data_type != column.data_type
            }) {
                return refuse("its statistics are not those in the log");
            }
        }
    }
    if let RowIds::Stored { first, last, .. } = partition.row_ids {
        let mut ids = Fetch::new(&pin.engine.store, &[Selection::whole(Arc::clone(partition))])?.row_ids()?;
        if !partition.has_rising_ids() {
            ids.sort_unstable();
        }
        if !ids.is_sorted_by(|a, b| a < b) || (ids.first(), ids.last()) != (Some(&first.0), Some(&last.0)) {
            return refuse("its row IDs don't rise as the log says");
        }
    }
    Ok(())
}
