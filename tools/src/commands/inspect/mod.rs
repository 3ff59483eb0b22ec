//! `firn inspect`

mod folder;
mod hex;
mod logged;
mod objects;
mod owners;
mod partition;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, RecordBatch};
use chrono::DateTime;
use firndb_files::{Format, Output, OutputMode};
use firndb_format::anatomy::{Anatomy, Content, Fact};
use firndb_format::{ColumnId, FileKind};
use serde_json::{Value, json};

use self::owners::Owners;
use super::quiet_if_reader_left;
use super::report::{Report, outline, time};
use crate::advice::worded;

#[derive(clap::Args)]
pub struct Inspect {
    /// A database's folder, or any one file of it
    path: PathBuf,
    /// Also show the rows of a partition, or those that lie in a log segment or a checkpoint
    #[arg(long)]
    rows: bool,
    /// Also show the file's bytes, each range under its name in SPEC.md
    #[arg(long)]
    hex: bool,
    /// With --hex, cut no long range short
    #[arg(long, requires = "hex")]
    full: bool,
    #[command(flatten)]
    report: Report,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        if self.path.is_dir() {
            ensure!(
                !self.rows && !self.hex,
                "--rows and --hex need one file, and {} is a folder",
                self.path.display()
            );
            return folder::inspect(&self.path, &self.report);
        }
        quiet_if_reader_left(self.file()).with_context(|| self.path.display().to_string())
    }

    fn file(&self) -> Result<()> {
        let bytes = std::fs::read(&self.path)?;
        let kind = FileKind::of(&bytes).or_else(|| kind_by_name(&self.path));
        let kind = kind.context("neither its first bytes nor its name are those of a file of Firn's")?;
        let has_rows = matches!(kind, FileKind::Partition | FileKind::Segment | FileKind::Checkpoint);
        ensure!(has_rows || !self.rows, "a {} holds no rows", kind.name());
        let anatomy = Anatomy::of(kind, bytes.clone());
        let mut value =
            json!({"file": self.path.to_string_lossy(), "kind": kind.name(), "bytes": bytes.len()});
        for (name, fact) in &anatomy.facts {
            value[name.to_lowercase().replace(' ', "_")] = fact_value(*fact);
        }
        let is_sealed = matches!(kind, FileKind::Partition | FileKind::KeyIndex | FileKind::OrderIndex);
        let owners = if is_sealed { Owners::of(&self.path, &anatomy) } else { Owners::default() };
        owners.describe(&anatomy, &self.report, &mut value);
        // Programs know a column by its ID, which no rename changes and which two columns never share.
        let unnamed = Owners::default();
        let labels = if self.report.is_json() { &unnamed } else { &owners };
        match &anatomy.content {
            Content::Nothing => {}
            Content::Records(records) => value["records"] = records.iter().map(logged::record).collect(),
            Content::Checkpoint(saved) => logged::checkpoint(saved, &mut value),
            Content::Partition(reader) => {
                value["columns"] = partition::columns(reader, labels);
                if self.report.is_json() {
                    partition::add_names(reader, &owners, &mut value["columns"]);
                }
            }
        }
        if self.report.is_json() {
            value["damage"] = anatomy.damage.as_ref().map(ToString::to_string).into();
            if self.hex {
                value["ranges"] = hex::ranges(&anatomy.spans, &bytes, self.full);
            }
        }
        self.report.print(&value, |value| {
            outline(value);
            partition::draw_layouts(&value["columns"]);
            if self.hex {
                hex::dump(&anatomy.spans, &bytes, self.full);
            }
        });
        let rows = match &anatomy.content {
            Content::Partition(reader) if self.rows => {
                self.write_rows("rows", partition::blocks(reader, labels))
            }
            content if self.rows => logged::inline_partitions(content)
                .iter()
                .try_for_each(|(title, rows)| self.write_rows(title, [logged::decode(rows)])),
            _ => Ok(()),
        };
        anatomy.damage.map_or(rows, |damage| Err(damage.into()))
    }

    /// Writes the batches that can be read, and then fails if any couldn't.
    fn write_rows(&self, title: &str, batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Result<()> {
        let mut failure = None;
        let mut batches = batches.into_iter().filter_map(|batch| match batch {
            Ok(batch) => Some(batch),
            Err(error) => {
                failure = Some(error);
                None
            }
        });
        if let Some(first) = batches.next() {
            let format = if self.report.is_json() { Format::Json } else { Format::Table };
            if format == Format::Table {
                crate::terminal::say(format_args!("\n{title}:"));
            }
            let mut output =
                Output::open(None, format, first.schema(), OutputMode::Replace).map_err(worded)?;
            for batch in std::iter::once(first).chain(batches) {
                output.write(&batch).map_err(worded)?;
            }
            output.finish().map_err(worded)?;
        }
        failure.map_or(Ok(()), Err)
    }
}

/// The kind of a file by its name, for when its magic number is damaged.
fn kind_by_name(path: &Path) -> Option<FileKind> {
    Some(match path.extension().or(path.file_name())?.to_str()? {
        "database" => FileKind::Identity,
        "head" => FileKind::Head,
        "log" => FileKind::Segment,
        "checkpoint" => FileKind::Checkpoint,
        "partition" => FileKind::Partition,
        "keys" => FileKind::KeyIndex,
        "order" => FileKind::OrderIndex,
        "lease" => FileKind::Lease,
        _ => return None,
    })
}

fn fact_value(fact: Fact) -> Value {
    match fact {
        Fact::Id(id) => format!("{id:016x}").into(),
        Fact::Number(number) => number.into(),
        Fact::Time(micros) => {
            DateTime::from_timestamp_micros(micros).map_or(micros.into(), |at| time(at).into())
        }
    }
}

fn batch(
    columns: impl Iterator<Item = Result<(ColumnId, ArrayRef)>>,
    owners: &Owners,
) -> Result<RecordBatch> {
    let columns = columns.map(|column| column.map(|(id, values)| (owners.label(id), values, true)));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}
