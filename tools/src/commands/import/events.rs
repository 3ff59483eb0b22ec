//! `--format debezium`: an import of change events.

use anyhow::Result;
use firndb::{Evolution, Name, Transaction};
use firndb_files::{EventImport, Source};

use super::Import;
use super::load::{Imported, explained};
use crate::terminal::Bar;

pub fn apply(flags: &Import, sources: &[Source], transaction: &mut Transaction) -> Result<Imported> {
    let bar = Bar::bytes("Importing", sources.iter().map(Source::size).sum());
    let import = EventImport {
        table: &Name::from(flags.table.as_str()),
        key: &flags.key,
        evolution: Evolution::default().evolve(flags.evolve).ignore_extra(flags.ignore_extra),
        options: &flags.reading.to_options(&[]),
        progress: &|bytes| bar.set(bytes),
    };
    let applied = import.apply(transaction, sources).map_err(|error| explained(error, &flags.table))?;
    let (created, column_changes) = (applied.created, applied.column_changes);
    Ok(Imported { merged: applied.counts.into(), created, column_changes, ..Imported::default() })
}
