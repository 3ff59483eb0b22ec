//! The `firn` command, as a library so that the Python package can install it too.

mod advice;
mod commands;
mod passwords;
mod terminal;
#[cfg(any(test, not(feature = "sql")))]
mod without_sql;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
#[cfg(feature = "sql")]
use firndb_sql as sql_layer;

#[cfg(feature = "sql")]
use self::commands::{check::Check, pull::Pull, push::Push, run::Run, sql::Sql};
#[cfg(not(feature = "sql"))]
use self::without_sql::{
    self as sql_layer, Unavailable as Check, Unavailable as Pull, Unavailable as Push, Unavailable as Run,
    Unavailable as Sql,
};

/// Tables that know what changed. A database is a folder.
#[derive(Parser)]
#[command(name = "firn", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run SQL from an argument, a file or standard input, or in a shell
    Sql(Sql),
    /// Make an empty database, as sql and import do by themselves, or one with a bucket
    Create(commands::create::Create),
    /// Load CSV, JSON, Parquet or Arrow files into a table, in one transaction
    Import(commands::import::Import),
    /// Write out a table's rows
    Export(commands::export::Export),
    /// Write out each commit's changes to a table, as table_changes gives them
    Changes(commands::changes::Changes),
    /// Show which rows and cells differ between two versions of a table
    Diff(commands::diff::Diff),
    /// Create, list, check, explain, read and drop streams of a table's changes
    #[command(subcommand)]
    Stream(commands::stream::Stream),
    /// Keep tables equal to those of a PostgreSQL database
    Pull(Pull),
    /// Keep a table in Delta Lake, PostgreSQL or SQLite equal to a table or a view
    Push(Push),
    /// Load pipes, run tasks and refresh dynamic tables, until stopped
    Run(Run),
    /// Serve Snowflake's drivers, and run pipes, tasks and refreshes, until stopped
    #[cfg(feature = "serve")]
    Serve(commands::serve::Serve),
    /// Fail if a stream, a task, a pipe, a dynamic table, a pull, a push or maintenance needs attention
    Check(Check),
    /// Show what a database, or any one file of it, holds
    Inspect(commands::inspect::Inspect),
    /// List the commits and what each did
    Log(commands::log::Log),
    /// Check every checksum, and every rule that spans files
    Verify(commands::verify::Verify),
    /// Copy all that can be read of a damaged database into a new one
    Salvage(commands::salvage::Salvage),
    /// Copy a live database, or bring an earlier copy up to date
    Backup(commands::backup::Backup),
    /// Load TPC-H orders, change a few, and bring a replica up to date from a stream
    Demo(commands::demo::Demo),
}

/// Runs the command, and returns its exit status. The first argument is the program's name. Bad arguments end the process.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let outcome = match passwords::parse::<Arguments>(arguments).command {
        Command::Sql(sql) => sql.run(),
        Command::Create(create) => create.run().map(succeeded),
        Command::Import(import) => import.run().map(succeeded),
        Command::Export(export) => export.run().map(succeeded),
        Command::Changes(changes) => changes.run().map(succeeded),
        Command::Diff(diff) => diff.run().map(succeeded),
        Command::Stream(stream) => stream.run().map(succeeded),
        Command::Pull(pull) => pull.run().map(succeeded),
        Command::Push(push) => push.run().map(succeeded),
        Command::Run(run) => run.run(),
        #[cfg(feature = "serve")]
        Command::Serve(serve) => serve.run().map(succeeded),
        Command::Check(check) => check.run().map(succeeded),
        Command::Inspect(inspect) => inspect.run().map(succeeded),
        Command::Log(log) => log.run().map(succeeded),
        Command::Verify(verify) => verify.run().map(succeeded),
        Command::Salvage(salvage) => salvage.run().map(succeeded),
        Command::Backup(backup) => backup.run().map(succeeded),
        Command::Demo(demo) => demo.run().map(succeeded),
    };
    match outcome {
        Ok(status) => status,
        Err(error) => {
            let mut causes: Vec<String> = error.chain().map(ToString::to_string).collect();
            // An error that only wraps another repeats its message.
            causes.dedup();
            terminal::warn(format_args!("error: {}", causes.join(": ")));
            ExitCode::FAILURE
        }
    }
}
