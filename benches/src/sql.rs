//! What SQL costs: a merge beside the engine's, the command's start beside DuckDB's, and a join beyond its memory.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use firndb::{Database, TableOptions};
use firndb_sql::Connection;

use crate::check::{self, Change};
use crate::orders::{self, KEY, TABLE};
use crate::workloads::{load, median, merge_rows, timed};
use crate::{FULL_ROWS, row_count};

const MERGES: usize = 7;
const STARTS: usize = 21;
const SOURCE: &str = "updates";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Merge,
    Start,
    Join,
}

#[derive(clap::Args)]
pub struct Sql {
    /// The parts to run
    #[arg(long, value_enum, value_delimiter = ',', default_value = "merge,start,join")]
    only: Vec<Part>,
    /// How many orders to generate
    #[arg(long, default_value_t = FULL_ROWS, value_parser = row_count())]
    rows: usize,
    /// The built `firn` command, which `start` needs
    #[arg(long, value_name = "FILE")]
    firn: Option<PathBuf>,
    /// DuckDB's own program and no script that starts it, which `start` needs
    #[arg(long, value_name = "FILE")]
    duckdb: Option<PathBuf>,
    /// The join's MEMORY_LIMIT
    #[arg(long, value_name = "SIZE", default_value = "100MB")]
    memory_limit: String,
}

impl Sql {
    pub fn run(self, scratch: &Path) -> Result<()> {
        let programs = self.only.contains(&Part::Start).then(|| {
            self.firn.as_deref().zip(self.duckdb.as_deref()).context("`start` needs --firn and --duckdb")
        });
        let programs = programs.transpose()?;
        println!("| workload | Firn's SQL | beside | its time | ratio |\n|---|--:|---|--:|--:|");
        if let Some((firn, duckdb)) = programs {
            starts(firn, duckdb, scratch)?;
        }
        if self.only.iter().all(|part| *part == Part::Start) {
            return Ok(());
        }
        let table: Vec<_> = orders::generate(self.rows).collect::<Result<_, _>>()?;
        if self.only.contains(&Part::Merge) {
            merges(&table, "declared key", TableOptions::default().key(&[KEY]), &scratch.join("keyed"))?;
            merges(&table, "no declared key", TableOptions::default(), &scratch.join("plain"))?;
        }
        if self.only.contains(&Part::Join) {
            join(&table, &self.memory_limit, &scratch.join("join.firn"))?;
        }
        Ok(())
    }
}

fn print_row(label: &str, seconds: f64, other: &str, other_seconds: f64) {
    let (own, others, ratio) = (seconds * 1e3, other_seconds * 1e3, seconds / other_seconds);
    println!("| {label} | {own:.1} ms | {other} | {others:.1} ms | {ratio:.2} |");
}

fn scan(db: &Database, table: &str) -> firndb::Result<Vec<RecordBatch>> {
    db.snapshot()?.scan(table)?.into_iter().collect()
}

/// The values of a result's first row.
fn first_row(connection: &mut Connection, sql: &str) -> Result<Vec<String>> {
    let batch = connection.execute(sql, &[])?.next().context("the statement gave no row")??;
    batch.columns().iter().map(|column| Ok(array_value_to_string(column, 0)?)).collect()
}

fn merge_statement(source: &RecordBatch) -> String {
    let names: Vec<_> = source.schema_ref().fields().iter().map(|field| field.name()).collect();
    let changes: Vec<_> =
        names.iter().filter(|name| **name != KEY).map(|n| format!("t.{n} = s.{n}")).collect();
    let values: Vec<_> = names.iter().map(|name| format!("s.{name}")).collect();
    format!(
        "merge into {TABLE} t using {SOURCE} s on t.{KEY} = s.{KEY} \
         when matched then update set {} when not matched then insert values ({})",
        changes.join(", "),
        values.join(", ")
    )
}

/// Two databases take the same merges in turn, one through SQL and one through the engine.
fn merges(table: &[RecordBatch], label: &str, options: TableOptions, folder: &Path) -> Result<()> {
    let rows = orders::count(table);
    let each = merge_rows(rows).min(rows / (MERGES + 1));
    let by_sql = load(&folder.with_extension("sql.firn"), table, options.clone())?;
    let by_engine = load(&folder.with_extension("engine.firn"), table, options)?;
    let mut connection = Connection::new(&by_sql)?;
    let mut change = Change { old: Vec::new(), new: Vec::new() };
    let (mut sql_seconds, mut engine_seconds) = (Vec::new(), Vec::new());
    for positions in orders::scattered(rows, MERGES * each).chunks(each) {
        let old = orders::pick(table, positions)?;
        let new = orders::with_clerk(&old, "merged")?;
        for db in [&by_sql, &by_engine] {
            db.write(|tx| {
                if !change.new.is_empty() {
                    tx.drop_table(SOURCE)?;
                }
                tx.create_table(SOURCE, new.schema_ref())?;
                tx.append(SOURCE, [&new])
            })?;
        }
        let statement = merge_statement(&new);
        let (seconds, counts) = timed(|| first_row(&mut connection, &statement))?;
        ensure!(
            counts == ["0".to_owned(), each.to_string()],
            "the merge inserted and updated {counts:?} rows"
        );
        sql_seconds.push(seconds);
        let merge = || Ok(by_engine.write(|tx| tx.merge(TABLE, &[KEY], &scan(&by_engine, SOURCE)?))?);
        engine_seconds.push(timed(merge)?.0);
        change.old.push(old);
        change.new.push(new);
    }
    check::table(&scan(&by_sql, TABLE)?, table, &[&change]).context("after SQL's merges")?;
    check::table(&scan(&by_engine, TABLE)?, table, &[&change]).context("after the engine's merges")?;
    let label = format!("merge {each} rows into {rows}, {label}");
    print_row(&label, median(sql_seconds), "the engine's merge", median(engine_seconds));
    Ok(())
}

fn starts(firn: &Path, duckdb: &Path, scratch: &Path) -> Result<()> {
    let (mut own, mut other) = (Command::new(firn), Command::new(duckdb));
    own.arg("sql").arg(scratch.join("start.firn"));
    other.arg(scratch.join("start.duckdb"));
    let mut runs = [(own, Vec::new()), (other, Vec::new())];
    for (command, _) in &mut runs {
        command.args(["-c", "select 1"]).stdin(Stdio::null()).stderr(Stdio::inherit());
    }
    // The first round creates the databases, and doesn't count.
    for round in 0..=STARTS {
        for (command, times) in &mut runs {
            let (seconds, output) =
                timed(|| command.output().with_context(|| format!("can't run {command:?}")))?;
            ensure!(output.status.success() && output.stdout.contains(&b'1'), "{command:?} failed");
            times.extend((round > 0).then_some(seconds));
        }
    }
    let [own, other] = runs.map(|(_, times)| median(times));
    print_row("start and `select 1`", own, "`duckdb`", other);
    Ok(())
}

/// Both sides carry the comment, so whichever is held in memory is large.
fn join(table: &[RecordBatch], limit: &str, folder: &Path) -> Result<()> {
    let rows = orders::count(table);
    let mut connection = Connection::new(&load(folder, table, TableOptions::default())?)?;
    let query = format!(
        "select count(*), sum(length(a.o_comment) - length(b.o_comment)) \
         from {TABLE} a join {TABLE} b on a.{KEY} = b.{KEY}"
    );
    let expected = [rows.to_string(), "0".to_owned()];
    let (free_seconds, answer) = timed(|| first_row(&mut connection, &query))?;
    ensure!(answer == expected, "the join gave {answer:?}");
    first_row(&mut connection, &format!("alter session set memory_limit = '{limit}'"))?;
    let (seconds, answer) = timed(|| Ok(first_row(&mut connection, &query)))?;
    let outcome = match answer {
        Ok(answer) if answer == expected => "finished",
        Ok(answer) => bail!("within the limit, the join gave {answer:?}"),
        Err(error) if error.to_string().contains("MEMORY_LIMIT") => "refused",
        Err(error) => return Err(error),
    };
    let count = first_row(&mut connection, &format!("select count(*) from {TABLE}"))?;
    ensure!(count == [rows.to_string()], "after the join, the table has {count:?} rows");
    print_row(
        &format!("join {rows} rows to themselves within {limit}: {outcome}"),
        seconds,
        "no limit",
        free_seconds,
    );
    Ok(())
}
