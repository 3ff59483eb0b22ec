//! Random histories, run on the engine and on an oracle that keeps a full copy of every version.
//!
//! The oracle predicts every count, every conflict and every row of every read. To cover a new feature, teach it to `oracle`,
//! draw it in `operation`, and play it in `steps`.

mod check;
mod operation;
mod oracle;
mod rows;
mod statement;
mod steps;
mod writes;

use std::fmt;

use arrow_array::RecordBatch;
use check::Checker;
pub use operation::{Operation, draw_operation, operations};
use oracle::{Commit, Draft, Moment, Oracle, Stream, Table};
use rows::to_batch;
pub use rows::{Action, assert_same};
pub use writes::Size;

use crate::{Database, Options, Result, Snapshot, StreamOptions, TableOptions, Token, Transaction};

const TABLES: [&str; 2] = ["plain", "keyed"];
const STREAMS_PER_TABLE: usize = 4;

fn table_name(table: usize) -> &'static str {
    TABLES[table]
}

struct Open {
    tx: Transaction,
    draft: Draft,
}

/// A database beside the snapshot oracle, which keeps a full copy of each table after each commit.
///
/// [`apply`](Self::apply) does an operation to both, and panics where they differ. The tables are `plain` and `keyed`, with the
/// columns `id` (a unique `Int64`), `tag` (unique text), `v` (`Int64`) and `note` (text).
///
/// To test code that follows a table, give it a stream of its own on [`database`](Self::database), run it between the
/// operations, and compare what it has with [`rows`](Self::rows). It may make and write other tables, but not the model's.
///
/// ```
/// use firndb::testing::proptest::prelude::*;
/// use firndb::testing::{Disk, Model, Size, operations};
///
/// proptest!(ProptestConfig::with_cases(4), |(history in operations(Size::Log, 40))| {
///     let disk = Disk::new(0);
///     let mut model = Model::new(move |options| disk.open(options));
///     for operation in &history {
///         model.apply(operation);
///         let stored = model.database().snapshot()?.table("plain")?.rows();
///         prop_assert_eq!(stored as usize, model.rows("plain").num_rows());
///     }
///     model.finish();
/// });
/// ```
pub struct Model {
    open: Vec<Open>,
    old_snapshot: Option<(Snapshot, Moment)>,
    handles: Vec<Database>,
    /// It comes after the handles, so that a temporary folder which it owns outlives them.
    opener: Box<dyn Fn(Options) -> Result<Database>>,
    /// The handle that the present operation uses.
    handle: usize,
    oracle: Oracle,
    checker: Checker,
    /// Reads that have yet to be acknowledged: the stream, the end and the token.
    tokens: Vec<(usize, Moment, Token)>,
    serials: u64,
    next_key: i64,
    commits: usize,
    conflicts: usize,
}

impl Model {
    /// Makes the model's tables and streams in an empty database.
    ///
    /// `open` must open the same database each time. It is given options with no background maintenance, and may change them.
    pub fn new(open: impl Fn(Options) -> Result<Database> + 'static) -> Self {
        let streams = (0..TABLES.len()).flat_map(streams_on).collect();
        let mut model = Self {
            open: Vec::new(),
            old_snapshot: None,
            handles: Vec::new(),
            opener: Box::new(open),
            handle: 0,
            oracle: Oracle {
                commits: vec![Commit { tables: vec![Table::default(); TABLES.len()], streams }],
            },
            checker: Checker::default(),
            tokens: Vec::new(),
            serials: 0,
            next_key: 0,
            commits: 0,
            conflicts: 0,
        };
        model.open_handles();
        let (schema, streams) = (to_batch(&[]).schema(), &model.oracle.commits[0].streams);
        let mut tx = model.handles[0].begin().unwrap();
        tx.create_table(TABLES[0], &schema).unwrap();
        tx.create_table_with(TABLES[1], &schema, TableOptions::default().key(&["tag"]).favour_size(true))
            .unwrap();
        streams
            .iter()
            .flat_map(|s| &s.replica)
            .for_each(|name| tx.create_table(name.as_str(), &schema).unwrap());
        tx.commit().unwrap();
        model.handles[0].write(|tx| streams.iter().try_for_each(|stream| create_stream(tx, stream))).unwrap();
        model
    }

    /// Does one operation to the database and to the oracle, and panics if they then differ.
    pub fn apply(&mut self, operation: &Operation) {
        self.handle = operation.handle;
        self.take_step(&operation.step);
    }

    /// Commits the open transactions, reopens the database, and compares every table, stream and replica with the oracle's.
    pub fn finish(&mut self) {
        while !self.open.is_empty() {
            self.commit(self.commits);
        }
        self.reopen();
    }

    /// A handle on the database.
    pub fn database(&self) -> Database {
        self.handles[self.handle].clone()
    }

    /// The rows that the oracle has in `plain` or `keyed` after the last commit, by rising `id`. Any other name panics.
    pub fn rows(&self, table: &str) -> RecordBatch {
        let Some(table) = TABLES.iter().position(|name| *name == table) else {
            panic!("The model has no table {table}: its tables are {TABLES:?}");
        };
        let mut rows: Vec<_> = self.oracle.rows(table, self.oracle.now()).values().copied().collect();
        rows.sort_unstable();
        to_batch(&rows)
    }

    /// How many of the history's transactions have committed.
    pub fn commits(&self) -> usize {
        self.commits
    }

    /// How many have failed with a conflict, as the oracle foresaw.
    pub fn conflicts(&self) -> usize {
        self.conflicts
    }

    fn open_handles(&mut self) {
        let options = Options::default().background_maintenance(false);
        let open = |plain| (self.opener)(options.clone().plain_reads(plain)).unwrap();
        self.handles = vec![open(false), open(true)];
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("commits", &self.commits).finish_non_exhaustive()
    }
}

fn streams_on(table: usize) -> [Stream; STREAMS_PER_TABLE] {
    let stream = |kind: &str, append_only, initial_rows, has_replica: bool| {
        let name = format!("{}_{kind}", table_name(table));
        let replica = has_replica.then(|| format!("{name}_replica"));
        Stream { name, table, append_only, initial_rows, replica, offset: 0, changed: 0 }
    };
    [
        stream("standard", false, false, true),
        stream("initial", false, true, true),
        stream("outside", false, false, false),
        stream("appends", true, false, false),
    ]
}

fn create_stream(tx: &mut Transaction, stream: &Stream) -> Result<()> {
    let options = StreamOptions::default().append_only(stream.append_only).initial_rows(stream.initial_rows);
    tx.create_stream_with(stream.name.as_str(), table_name(stream.table), options)
}
