//! `firn import`

mod events;
mod load;
mod rejects;

use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use firndb::{Database, DeleteLimit, Duplicates, Transaction};
use firndb_files::{Source, parent_folder, sync_folder};
use indicatif::HumanCount;

use self::load::{Imported, Load};
use super::read_flags::ReadFlags;
use crate::advice::worded;
use crate::terminal;

/// The formats that a file's content doesn't tell.
#[derive(Clone, Copy, clap::ValueEnum)]
enum InputFormat {
    /// Debezium's change events in JSON, applied in order by --key or else the table's key
    Debezium,
}

#[derive(clap::Args)]
pub struct Import {
    /// The database's folder, created if need be
    db: PathBuf,
    /// The table to load, created if need be
    table: String,
    /// The files, perhaps compressed with gzip or zstd, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read the files as changes, and not as rows
    #[arg(long, value_enum, ignore_case = true, conflicts_with_all = [
        "mirror", "max_delete", "remember", "dedup", "rejects", "separator", "quote", "rows_at", "no_formula_guard",
        "skip", "no_header", "null", "decimal", "date_order",
    ])]
    format: Option<InputFormat>,
    /// Update the rows that have a file row's values in these columns, and insert the others
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    key: Vec<String>,
    /// Also delete the rows that the files lack, and leave equal rows alone
    #[arg(long, requires = "key")]
    mirror: bool,
    /// Also add new columns, drop NOT NULL, and make a guessed column text or VARIANT where kinds mix
    #[arg(long)]
    evolve: bool,
    /// Leave out the columns that the table lacks
    #[arg(long)]
    ignore_extra: bool,
    /// Refuse a mirror that would delete more than this: a share such as 10%, or a number of rows
    #[arg(long, value_name = "LIMIT", requires = "mirror")]
    max_delete: Option<DeleteLimit>,
    /// Store --max-delete and --evolve in the table, for every later load
    #[arg(long)]
    remember: bool,
    /// Of the rows that have one key, keep the first or the last
    #[arg(long, value_name = "first|last", requires = "key")]
    dedup: Option<Duplicates>,
    /// Write the rows that don't fit to this file, with the reasons, and load the others
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Print the counts and the changes of columns, and leave the database as it is
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reading: ReadFlags,
}

impl Import {
    pub fn run(self) -> Result<()> {
        ensure!(
            !self.remember || self.evolve || self.max_delete.is_some(),
            "--remember needs --max-delete or --evolve"
        );
        if let Some(path) = &self.rejects {
            rejects::check_path(path, &self.files)?;
        }
        let sources = self.sources()?;
        let first = if self.db.exists() { None } else { self.load_into_new_folder(&sources)? };
        let imported = match first {
            Some(imported) => imported,
            None if self.dry_run => self.rehearse(&sources)?,
            None => self.load(&Database::open(&self.db)?, &sources)?,
        };
        self.report(&imported);
        Ok(())
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let is_stdin = |path: &&PathBuf| *path == Path::new("-");
        ensure!(self.files.iter().filter(is_stdin).count() <= 1, "standard input (-) can be read only once");
        let sources = self.files.iter().map(|path| {
            if !is_stdin(&path) {
                return Source::open(path);
            }
            if io::stdin().is_terminal() {
                terminal::warn("Reading rows from the terminal; end them with Ctrl-D.");
            }
            Source::spool("standard input", io::stdin().lock())
        });
        sources.map(|source| source.map_err(worded)).collect()
    }

    /// Builds the database in a temporary folder and moves it into place, so that a failure leaves no folder. (Removing
    /// the folder after a failure could take another process's commit with it.) Returns `None` if another
    /// process made the folder first.
    fn load_into_new_folder(&self, sources: &[Source]) -> Result<Option<Imported>> {
        let failure = || format!("can't create {}", self.db.display());
        let nearest = self.db.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
        let aside = tempfile::Builder::new().prefix(".firn-").tempdir_in(nearest).with_context(failure)?;
        let built = aside.path().join("db");
        let imported = self.load(&Database::open(&built)?, sources)?;
        if self.dry_run {
            return Ok(Some(imported));
        }
        match fs::create_dir_all(parent_folder(&self.db)).and_then(|()| fs::rename(&built, &self.db)) {
            Err(_) if self.db.exists() => return Ok(None),
            moved => moved.with_context(failure)?,
        }
        let created = self.db.ancestors().take_while(|folder| *folder != nearest && *folder != Path::new(""));
        created.map(parent_folder).try_for_each(sync_folder).with_context(failure)?;
        Ok(Some(imported))
    }

    fn load(&self, database: &Database, sources: &[Source]) -> Result<Imported> {
        crate::sql_layer::attach(database);
        // `write` starts over after a conflict, so it must see the engine's errors as they were.
        let load = |transaction: &mut _| {
            self.apply(sources, transaction)
                .map_err(|error| error.downcast().unwrap_or_else(firndb::Error::external))
        };
        Ok(database.write(load)?)
    }

    /// Does all the work of the import in a transaction that never commits. An empty folder stays empty.
    fn rehearse(&self, sources: &[Source]) -> Result<Imported> {
        if fs::read_dir(&self.db).is_ok_and(|mut entries| entries.next().is_none()) {
            let aside = tempfile::tempdir()?;
            return self.load(&Database::open(aside.path())?, sources);
        }
        let database =
            Database::open_with(&self.db, firndb::Options::default().background_maintenance(false))?;
        crate::sql_layer::attach(&database);
        self.apply(sources, &mut database.begin()?)
    }

    fn apply(&self, sources: &[Source], transaction: &mut Transaction) -> Result<Imported> {
        match self.format {
            Some(InputFormat::Debezium) => events::apply(self, sources, transaction),
            None => Load::new(self, sources).run(transaction),
        }
    }

    fn report(&self, imported: &Imported) {
        let Imported { merged, created, column_changes, rejected, notes } = imported;
        for note in notes {
            terminal::warn(format_args!("note: {note}"));
        }
        for change in column_changes {
            // A dry run is asked for just these, so they are its output.
            if self.dry_run {
                terminal::say(format_args!("{}: {change}", self.table))
            } else {
                terminal::warn(format_args!("note: {change}"))
            }
        }
        if let Some(warning) = &merged.warning {
            terminal::warn(format_args!("warning: {warning}; --max-delete refuses such a mirror"));
        }
        if let Some(schema) = created {
            let columns =
                schema.fields().iter().map(|f| format!("{} {}", f.name().escape_debug(), f.data_type()));
            terminal::say(format_args!(
                "Created {} ({})",
                self.table,
                columns.collect::<Vec<_>>().join(", ")
            ));
        }
        let mut line = format!("{}: {} inserted", self.table, terminal::rows(merged.counts.inserted));
        let counts = [
            (!self.key.is_empty() || self.format.is_some(), merged.counts.updated, "updated"),
            (self.mirror || self.format.is_some(), merged.counts.deleted, "deleted"),
            (merged.duplicates > 0, merged.duplicates, "left out for a repeated key"),
            (self.rejects.is_some(), *rejected, "rejected"),
        ];
        for (_, count, what) in counts.into_iter().filter(|(is_shown, ..)| *is_shown) {
            line += &format!(", {} {what}", HumanCount(count));
        }
        terminal::say(line);
        if self.dry_run {
            terminal::say("This was a dry run: the database is as it was.");
        }
    }
}
