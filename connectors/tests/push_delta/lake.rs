//! A table `t`, and the Delta table that it is pushed to.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use firndb::{Database, Filter, Result};
use firndb_connectors::lakes::{self, LakeFormat, LakePlace};
use firndb_connectors::push::{PushOptions, TableStreams, push};
use firndb_connectors::transfer::Control;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Lake {
    pub db: Database,
    pub root: PathBuf,
    pub options: PushOptions,
    /// It comes last, so that it outlives the database.
    pub folder: TempDir,
}

pub fn rows(ids: impl IntoIterator<Item = i64>, status: &str) -> RecordBatch {
    let ids = Int64Array::from_iter_values(ids);
    let statuses = StringArray::from(vec![status; ids.len()]);
    let columns: [(_, ArrayRef, _); 2] = [("id", Arc::new(ids), true), ("status", Arc::new(statuses), true)];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Each row as text, sorted.
fn lines(batches: impl Iterator<Item = RecordBatch>) -> Vec<String> {
    let (mut lines, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
    for batch in batches {
        let columns =
            Vec::from_iter(batch.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()));
        let line = |row| Vec::from_iter(columns.iter().map(|it| it.value(row).to_string())).join(" ");
        lines.extend((0..batch.num_rows()).map(line));
    }
    lines.sort();
    lines
}

impl Lake {
    /// Nothing is pushed yet.
    pub fn with(rows: &RecordBatch, is_plain: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::open(folder.path().join("db")).unwrap();
        db.write(|tx| tx.create_table("t", &rows.schema()).and_then(|()| tx.append("t", [rows]))).unwrap();
        let mut options = PushOptions::default();
        (options.key, options.is_plain) = (vec!["id".into()], is_plain);
        Self { root: folder.path().join("lake"), folder, db, options }
    }

    pub fn pushed(count: i64, is_plain: bool) -> Self {
        let lake = Self::with(&rows(0..count, "open"), is_plain);
        assert_eq!(lake.push().unwrap(), count as u64);
        lake
    }

    pub fn run(&self, db: &Database, options: &PushOptions) -> Result<u64> {
        let url = format!("delta:{}", self.root.display());
        Ok(push(db, &TableStreams, &"t".into(), &url, options, &Control::default())?.rows)
    }

    /// Each push opens the target anew, as one from cron does.
    pub fn push(&self) -> Result<u64> {
        self.run(&self.db, &self.options)
    }

    pub fn resync(&self) -> Result<u64> {
        let mut options = self.options.clone();
        options.resync = true;
        self.run(&self.db, &options)
    }

    pub fn set(&self, ids: impl IntoIterator<Item = i64>, status: &str) {
        let rows = rows(ids, status);
        self.db.write(|tx| tx.merge("t", &["id"], [&rows])).unwrap();
    }

    pub fn delete(&self, ids: impl IntoIterator<Item = i64>) {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
        self.db.write(|tx| tx.delete("t", Filter::is_in("id", Arc::clone(&ids)))).unwrap();
    }

    fn place(&self) -> LakePlace {
        LakePlace { location: self.root.clone(), bucket: None }
    }

    pub fn snapshot(&self) -> lakes::LakeSnapshot {
        lakes::snapshot(LakeFormat::Delta, self.place()).unwrap()
    }

    pub fn read(&self) -> Vec<String> {
        let table = self.snapshot();
        let own = table.schema.fields().iter().filter(|field| field.name() != "_firn_row_id");
        let schema = Schema::new(Vec::from_iter(own.cloned()));
        let read = |file| lakes::read(LakeFormat::Delta, self.place(), file, &schema).unwrap();
        lines(table.files.iter().flat_map(read).map(Result::unwrap))
    }

    #[track_caller]
    pub fn assert_equal(&self) {
        let source = self.db.snapshot().unwrap().scan("t").unwrap();
        assert_eq!(self.read(), lines(source.into_iter().map(Result::unwrap)));
    }

    pub fn commit_path(&self, version: u64) -> PathBuf {
        self.root.join(format!("_delta_log/{version:020}.json"))
    }

    pub fn version(&self) -> u64 {
        self.files("_delta_log/")
            .keys()
            .filter_map(|it| it[11..].strip_suffix(".json")?.parse().ok())
            .max()
            .unwrap()
    }

    /// A commit's actions of one kind.
    pub fn actions(&self, version: u64, kind: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.commit_path(version)).unwrap();
        text.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned())
            .collect()
    }

    /// The rows of a commit's change files.
    pub fn changes(&self, version: u64) -> Vec<String> {
        lines(self.actions(version, "cdc").iter().flat_map(|action| {
            let file = File::open(self.root.join(action["path"].as_str().unwrap())).unwrap();
            ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().map(Result::unwrap)
        }))
    }

    /// Commits as another writer would.
    pub fn commit(&self, actions: &[Value]) {
        let text: String = actions.iter().map(|action| format!("{action}\n")).collect();
        fs::write(self.commit_path(self.version() + 1), text).unwrap();
    }

    pub fn set_properties(&self, properties: &[(&str, &str)]) {
        let mut metadata = self.actions(0, "metaData").remove(0);
        for (name, value) in properties {
            metadata["configuration"][name] = json!(value);
        }
        self.commit(&[json!({"metaData": metadata})]);
    }

    /// The paths and sizes of the files whose paths start so.
    pub fn files(&self, prefix: &str) -> BTreeMap<String, u64> {
        let folders = ["", "_delta_log/", "_change_data/", "_firn/"].into_iter();
        let files = folders.flat_map(|folder| {
            let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().map(Result::unwrap);
            let files = entries.filter(|entry| entry.path().is_file());
            files.map(move |it| {
                (format!("{folder}{}", it.file_name().display()), it.metadata().unwrap().len())
            })
        });
        files.filter(|(path, _)| path.starts_with(prefix)).collect()
    }

    pub fn make_older(&self, days: u64) {
        let time = SystemTime::now() - Duration::from_hours(24 * days);
        for path in self.files("").keys() {
            File::open(self.root.join(path)).unwrap().set_modified(time).unwrap();
        }
    }
}
