//! A file of Debezium's events, which is applied twice to a table with the key `id`: to create it, and to change it.

use firndb::testing::Disk;
use firndb::{Evolution, Name, Options};
use firndb_files::{EventImport, ReadOptions, Source};

pub fn run(input: &[u8]) {
    is_accepted(input);
}

/// Runs the input, and says whether it made a table. The rows of one that it made must be readable.
pub fn is_accepted(input: &[u8]) -> bool {
    let import = EventImport {
        table: &Name::from("t"),
        key: &["id".to_owned()],
        evolution: Evolution::default().evolve(true),
        options: &ReadOptions::default(),
        progress: &|_| {},
    };
    let Ok(source) = Source::spool("input", input) else { return false };
    let options = Options::default().background_maintenance(false);
    let (mut tx, sources) = (Disk::new(0).open(options).unwrap().begin().unwrap(), [source]);
    if import.apply(&mut tx, &sources).and_then(|_| import.apply(&mut tx, &sources)).is_err() {
        return false;
    }
    let Ok(rows) = tx.scan("t") else { return false };
    for batch in rows {
        batch.unwrap().columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    true
}
