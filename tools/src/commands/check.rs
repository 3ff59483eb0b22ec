//! `firn check`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use firndb_sql::health::{Checkup, Finding};
use serde_json::{Value, json};

use super::open_to_read;
use super::report::{Report, count, printable};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Check {
    /// The database's folder
    db: PathBuf,
    /// Fail for a stream that goes stale within this time, such as 90s, 30m, 24h or 7d
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    within: Duration,
    /// Fail for a pipe with a file that has waited this long, a pull or a push that lags as long, or a dynamic table this far past its lag
    #[arg(long, visible_alias = "lag", value_name = "TIME", default_value = "24h", value_parser = humantime::parse_duration)]
    pipe_lag: Duration,
    #[command(flatten)]
    report: Report,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let findings = Checkup::new(&open_to_read(&self.db)?)?.all(self.within, self.pipe_lag)?;
        let value = json!({"findings": findings.iter().map(as_json).collect::<Vec<_>>()});
        self.report.print(&value, |_| {
            for Finding { kind, name, cause, remedy, .. } in &findings {
                let subject = name.as_ref().map_or_else(|| kind.clone(), |name| format!("{kind} {name}"));
                say(printable(&format!("{subject}: {}", cause.replace('\n', " "))));
                say(printable(&format!("  {remedy}")));
            }
        });
        let found = count(findings.len() as u64, "finding");
        ensure!(findings.is_empty(), "{} needs attention: {found}", self.db.display());
        Ok(())
    }
}

fn as_json(finding: &Finding) -> Value {
    json!({
        "kind": finding.kind,
        "name": finding.name.as_ref().map(ToString::to_string),
        "state": finding.state,
        "cause": finding.cause,
        "remedy": finding.remedy,
    })
}
