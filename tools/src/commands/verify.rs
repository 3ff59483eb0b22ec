//! `firn verify`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use firndb::{Affected, Damage};
use indicatif::DecimalBytes;
use serde_json::{Value, json};

use super::report::{Report, count};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Verify {
    /// The database's folder
    db: PathBuf,
    #[command(flatten)]
    report: Report,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let found = firndb::verify(&self.db)?;
        let value = json!({
            "commits": found.commits,
            "partitions": found.partitions,
            "bytes_read": found.bytes_read,
            "damage": found.damage.iter().map(as_json).collect::<Vec<_>>(),
            "unchecked": found.unchecked,
        });
        self.report.print(&value, |_| {
            for damage in &found.damage {
                say(&damage.message);
                for Affected { table, versions, .. } in &damage.affected {
                    say(format_args!(
                        "  affects {table}, versions {} to {}",
                        versions.start(),
                        versions.end()
                    ));
                }
            }
            for unchecked in &found.unchecked {
                say(format_args!("Not checked: {unchecked}"));
            }
            say(format_args!(
                "Checked {} and {}, reading {}{}",
                count(found.commits, "commit"),
                count(found.partitions, "partition"),
                DecimalBytes(found.bytes_read),
                if found.damage.is_empty() { ": no damage" } else { "" }
            ));
        });
        let faults = count(found.damage.len() as u64, "fault");
        ensure!(
            found.damage.is_empty(),
            "{} has {faults}; `firn salvage` copies what can be read",
            self.db.display()
        );
        Ok(())
    }
}

fn as_json(damage: &Damage) -> Value {
    let affected = damage.affected.iter().map(|Affected { table, versions, .. }| {
        json!({"table": table.to_string(), "first_version": versions.start(), "last_version": versions.end()})
    });
    json!({
        "file": damage.file.to_string_lossy(),
        "byte": damage.byte,
        "message": damage.message,
        "affected": affected.collect::<Vec<_>>(),
    })
}
