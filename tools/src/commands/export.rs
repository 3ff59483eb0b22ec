//! `firn export`

use std::path::PathBuf;

use anyhow::Result;

use super::{OutputOptions, open_to_read};

#[derive(clap::Args)]
pub struct Export {
    /// The database's folder
    db: PathBuf,
    /// The table to write out
    table: String,
    #[command(flatten)]
    output: OutputOptions,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let database = open_to_read(&self.db)?;
        let snapshot = database.snapshot()?;
        let scan = snapshot.scan(self.table.as_str())?;
        self.output.write_rows(scan.schema(), scan, snapshot.table(self.table.as_str())?.rows())
    }
}
