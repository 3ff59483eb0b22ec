//! `firn export`

use std::path::PathBuf;

use anyhow::Result;
use firndb::Point;

use super::{OutputOptions, open_to_read, parse_point};

#[derive(clap::Args)]
pub struct Export {
    /// The database's folder
    db: PathBuf,
    /// The table to write out
    table: String,
    /// Write its rows as of this version or time (UTC unless it has an offset)
    #[arg(long, value_name = "VERSION|TIME", value_parser = parse_point)]
    at: Option<Point>,
    #[command(flatten)]
    output: OutputOptions,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let database = open_to_read(&self.db)?;
        let snapshot = database.snapshot()?;
        let table = match self.at {
            Some(point) => snapshot.table_at(self.table.as_str(), point)?,
            None => snapshot.table(self.table.as_str())?,
        };
        self.output.write_rows(table.schema(), table.scan(), table.rows())
    }
}
