//! `firn changes`

use std::path::PathBuf;

use anyhow::Result;
use firndb::Point;

use super::{OutputOptions, open_to_read, parse_point};

#[derive(clap::Args)]
pub struct Changes {
    /// The database's folder
    db: PathBuf,
    /// The table whose changes to write out
    table: String,
    /// The first version, or a time (UTC unless it has an offset)
    #[arg(value_parser = parse_point)]
    start: Point,
    /// The last version, or a time [default: the latest version]
    #[arg(value_parser = parse_point)]
    end: Option<Point>,
    #[command(flatten)]
    output: OutputOptions,
}

impl Changes {
    pub fn run(self) -> Result<()> {
        let database = open_to_read(&self.db)?;
        let feed = database.snapshot()?.feed(self.table.as_str(), self.start, self.end)?;
        self.output.write_rows(feed.schema(), feed, None)
    }
}
