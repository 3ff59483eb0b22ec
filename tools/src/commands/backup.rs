//! `firn backup`

use std::path::PathBuf;

use anyhow::Result;
use indicatif::DecimalBytes;
use serde_json::json;

use super::open_to_read;
use super::report::{Report, count};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Backup {
    /// The database's folder
    db: PathBuf,
    /// A new or empty folder, or an earlier backup of this database
    out: PathBuf,
    #[command(flatten)]
    report: Report,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let done = open_to_read(&self.db)?.backup(&self.out)?;
        let value = json!({
            "commits": done.commits,
            "files_copied": done.files_copied,
            "bytes_copied": done.bytes_copied,
            "files_kept": done.files_kept,
            "files_removed": done.files_removed,
        });
        self.report.print(&value, |_| {
            say(format_args!(
                "{} is now at commit {}: copied {} ({}), kept {}, removed {}",
                self.out.display(),
                done.commits,
                count(done.files_copied, "file"),
                DecimalBytes(done.bytes_copied),
                done.files_kept,
                done.files_removed
            ))
        });
        Ok(())
    }
}
