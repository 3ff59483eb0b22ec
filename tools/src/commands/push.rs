//! `firn push`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, TypedValueParser};
use firndb::{Name, ObjectKind};
use firndb_sql::Connection;
use firndb_sql::transfers::push::{self, PushOptions};

use super::report::printable;
use super::transfer::{RunFlags, folder, name};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Push {
    /// The database's folder
    #[arg(value_parser = PathBufValueParser::new().try_map(folder))]
    db: PathBuf,
    /// A table, a view or a dynamic table
    #[arg(value_parser = name, required_unless_present_all = ["remove", "name"], requires = "url")]
    table: Option<String>,
    /// The target: delta:PATH, delta:s3://BUCKET/PATH, postgresql://USER@HOST:PORT/DATABASE or sqlite:PATH
    #[arg(required_unless_present_all = ["remove", "name"])]
    url: Option<String>,
    /// The columns by which the target's rows are found
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', value_parser = name, conflicts_with = "remove")]
    key: Vec<String>,
    /// The push's name; with --remove, it stands for TABLE and URL
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// The table's name in PostgreSQL or SQLite
    #[arg(long, value_name = "TABLE", value_parser = name, conflicts_with = "remove")]
    target_table: Option<String>,
    /// Keep a Delta table without deletion vectors, for readers that lack them
    #[arg(long, conflicts_with = "remove")]
    plain: bool,
    /// Mend a target that was changed, or a stale stream, by writing the difference
    #[arg(long, conflicts_with = "remove")]
    resync: bool,
    /// Remove the push and its stream, and keep the target
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    flags: RunFlags,
}

impl Push {
    pub fn run(self) -> Result<()> {
        let database = super::open(&self.db)?;
        let (name, source) = (self.name.as_deref().map(Name::from), self.table.as_deref().map(Name::from));
        let ends = source.zip(self.url).context("give a table and a URL");
        if self.remove {
            let name = match name {
                Some(name) => {
                    let name = database.snapshot()?.object(ObjectKind::Push, name)?.name();
                    push::remove_named(&database, &name).map(|()| name)?
                }
                None => ends.and_then(|(source, url)| Ok(push::remove(&database, &source, &url)?))?,
            };
            say(printable(&format!("push {name} removed")));
            return Ok(());
        }
        let (source, url) = ends?;
        let mut options = PushOptions::default();
        options.key = self.key;
        options.name = name;
        options.target_table = self.target_table;
        options.is_plain = self.plain;
        options.resync = self.resync;
        let connection = Connection::new(&database)?;
        self.flags.run("push", |control| {
            connection.push(source, &url, &options, control).map(|done| (done.name, done.rows))
        })
    }
}
