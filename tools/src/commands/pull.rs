//! `firn pull`

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use firndb::{Database, Name};
use firndb_sql::transfers::pull::{self, PullOptions};

use super::report::printable;
use super::transfer::{RunFlags, folder, name};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Pull {
    /// The database's folder, which is made if need be
    #[arg(value_parser = PathBufValueParser::new().try_map(folder))]
    db: PathBuf,
    /// The source, as postgresql://USER@HOST:PORT/DATABASE; its password comes from PGPASSWORD or ~/.pgpass
    url: String,
    /// The source's tables, as TABLE or SCHEMA.TABLE; the first run takes all if none is named
    #[arg(value_name = "TABLE", value_parser = name, conflicts_with = "remove")]
    tables: Vec<String>,
    /// The pull's name, which tells two pulls from one source apart
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// The schema that gets the tables
    #[arg(long, value_name = "SCHEMA", value_parser = name, conflicts_with = "remove")]
    into: Option<String>,
    /// Start again from a new slot, and write only what differs
    #[arg(long, conflicts_with = "remove")]
    resync: bool,
    /// Remove the pull and its slot, and keep the tables; the pull's name may stand for URL
    #[arg(long)]
    remove: bool,
    /// With --remove, go on even if the server is down, which leaves the slot there
    #[arg(long, requires = "remove")]
    force: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Pull {
    pub fn run(self) -> Result<()> {
        if self.remove {
            let name =
                pull::remove(&super::open(&self.db)?, self.name.as_ref().unwrap_or(&self.url), self.force)?;
            say(printable(&format!("pull {name} removed")));
            return Ok(());
        }
        let mut options = PullOptions::default();
        options.tables = self.tables;
        options.name = self.name.as_deref().map(Name::from);
        options.into = self.into.as_deref().map(Name::from);
        options.resync = self.resync;
        let database = Database::open(&self.db)?;
        self.flags.run("pull", |control| {
            pull::pull(&database, &self.url, &options, control).map(|done| (done.name, done.rows))
        })
    }
}
