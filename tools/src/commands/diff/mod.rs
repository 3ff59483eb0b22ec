//! `firn diff`

mod rows;
mod wording;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use firndb::layer::inspecting::{alterations_between, version_at};
use firndb::{Name, Point};
use indicatif::HumanCount;
use serde_json::json;

use self::rows::{Comparison, Tally};
use self::wording::Wording;
use super::report::{Report, count, printable};
use super::{open_to_read, parse_point, quiet_if_reader_left};

const ROWS_FOR_PEOPLE: u64 = 100;

#[derive(clap::Args)]
pub struct Diff {
    /// The database's folder
    db: PathBuf,
    /// The table to compare with itself
    table: String,
    /// The version to start from, or a time (UTC unless it has an offset)
    #[arg(value_parser = parse_point)]
    from: Point,
    /// The version or time to end at, which may be the earlier [default: the latest version]
    #[arg(value_parser = parse_point)]
    to: Option<Point>,
    /// Show at most this many rows [default: 100, and all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Show every row, and cut no long value short
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    report: Report,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        quiet_if_reader_left(self.compare())
    }

    fn compare(&self) -> Result<()> {
        let (snapshot, name) = (open_to_read(&self.db)?.snapshot()?, Name::from(self.table.as_str()));
        let table = snapshot.table(&name)?;
        let from = version_at(&snapshot, &name, self.from)?;
        let to = self.to.map_or(Ok(table.version()), |to| version_at(&snapshot, &name, to))?;
        let between =
            |from, to| alterations_between(&snapshot, &name, Point::version(from), Point::version(to));
        let alterations = between(from, to)?;
        let changes =
            snapshot.changes(&name, Point::version(from.min(to)), Some(Point::version(from.max(to))))?;

        let (is_json, mut out) = (self.report.is_json(), BufWriter::new(io::stdout().lock()));
        if !is_json {
            writeln!(out, "{}, from version {from} to {to}", printable(&table.name().to_string()))?;
            for alteration in &alterations {
                writeln!(out, "! {}", printable(alteration))?;
            }
            if !alterations.is_empty() || !between(from.max(to), table.version())?.is_empty() {
                writeln!(out, "Rows are compared in today's columns.")?;
            }
        }
        let names: Vec<_> = table.schema().fields().iter().map(|field| field.name().clone()).collect();
        let key: Vec<_> =
            table.key().iter().filter_map(|key| names.iter().position(|name| name == key)).collect();
        let most = self.limit.unwrap_or(if self.all || is_json { u64::MAX } else { ROWS_FOR_PEOPLE });
        let wording = Wording { names: &names, key: &key, is_whole: self.all };
        let comparison = Comparison { names: &names, key: &key, is_backwards: to < from, most };
        let tally = comparison.run(changes, |row| {
            Ok(writeln!(out, "{}", if is_json { wording.as_json(row) } else { wording.in_words(row) })?)
        })?;

        let (Tally { added, removed, changed }, left_out) = (tally, tally.total().saturating_sub(most));
        if is_json {
            let summary = json!({
                "table": table.name().to_string(), "from": from, "to": to, "alterations": alterations,
                "added": added, "removed": removed, "changed": changed, "left_out": left_out,
            });
            writeln!(out, "{}", json!({"summary": summary}))?;
        } else if tally.total() == 0 {
            writeln!(out, "No row differs.")?;
        } else {
            if left_out > 0 {
                writeln!(out, "… and {} more; --all shows every row", HumanCount(left_out))?;
            }
            let (removed, changed) = (HumanCount(removed), HumanCount(changed));
            writeln!(out, "{} added, {removed} removed, {changed} changed", count(added, "row"))?;
        }
        Ok(out.flush()?)
    }
}
