//! `firn salvage`

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use firndb::Loss;
use serde_json::{Value, json};

use super::report::{Report, printable, table};
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Salvage {
    /// The damaged database's folder
    db: PathBuf,
    /// A new or empty folder
    out: PathBuf,
    #[command(flatten)]
    report: Report,
}

impl Salvage {
    pub fn run(self) -> Result<()> {
        let done = firndb::salvage(&self.db, &self.out)?;
        let tables =
            done.tables.iter().map(|(table, rows)| json!({"table": table.to_string(), "rows": rows}));
        let pending = done
            .pending
            .iter()
            .map(|(stream, table)| json!({"stream": stream.to_string(), "table": table.to_string()}));
        let (words, losses): (Vec<_>, Vec<_>) = done.losses.iter().map(describe).unzip();
        let value = json!({"tables": tables.collect::<Vec<_>>(), "pending": pending.collect::<Vec<_>>(), "losses": losses});
        self.report.print(&value, |value| {
            say(format_args!("Made a new database in {}", self.out.display()));
            table("Copied", &value["tables"]);
            table("Streams start anew. What they had yet to deliver is in these tables", &value["pending"]);
            say(if words.is_empty() {
                "\nNo current row and no pending change was lost."
            } else {
                "\nLost:"
            });
            for loss in &words {
                say(format_args!("  {loss}"));
            }
        });
        ensure!(words.is_empty(), "{} has all that could be read, but not everything", self.out.display());
        Ok(())
    }
}

fn spell(range: &RangeInclusive<u64>) -> String {
    let (first, last) = (range.start(), range.end());
    if first == last { first.to_string() } else { format!("{first} to {last}") }
}

/// Describes a loss twice: in words, and as JSON.
fn describe(loss: &Loss) -> (String, Value) {
    match loss {
        Loss::Commits(commits) => (
            format!(
                "commit {}: its inserts are missing, and its updates and deletes are undone",
                spell(commits)
            ),
            json!({"lost": "commits", "first": commits.start(), "last": commits.end()}),
        ),
        Loss::Rows { table, rows, row_ids, cause, .. } => {
            let table = table.as_ref().map(ToString::to_string);
            let ids = if row_ids.is_empty() {
                "unknown".to_owned()
            } else {
                row_ids.iter().map(spell).collect::<Vec<_>>().join(", ")
            };
            let ranges: Vec<_> = row_ids.iter().map(|ids| [ids.start(), ids.end()]).collect();
            let name = table.as_deref().unwrap_or("an unknown table");
            (
                format!("{} of {name} (row IDs {ids})\n    {cause}", terminal::rows(*rows)),
                json!({"lost": "rows", "table": table, "rows": rows, "row_ids": ranges, "cause": cause}),
            )
        }
        Loss::Changes { stream, cause, .. } => (
            format!("the pending changes of stream {stream}\n    {cause}"),
            json!({"lost": "changes", "stream": stream.to_string(), "cause": cause}),
        ),
        Loss::Key { table, cause, .. } => (
            format!("an enforced key of {table}, whose rows are all kept\n    {}", printable(cause)),
            json!({"lost": "key", "table": table.to_string(), "cause": cause}),
        ),
        Loss::StagedFile { file, cause, .. } => (
            format!("the staged file {}\n    {cause}", file.display()),
            json!({"lost": "staged file", "file": file.to_string_lossy(), "cause": cause}),
        ),
        other => (format!("{other:?}"), json!({"lost": "other", "cause": format!("{other:?}")})),
    }
}
