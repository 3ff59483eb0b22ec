//! A source database and a Firn database for each test.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use arrow::array::{Array, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use firndb::layer::definitions::{self, Pull, TransferProgress};
use firndb::layer::values::variant;
use firndb::{Database, ObjectKind, Result};
use firndb_connectors::pull::{PullOptions, pull};
use firndb_connectors::transfer::{Control, Step};
use postgres::{Client, SimpleQueryMessage};
use tempfile::TempDir;

use crate::server::TestServer;

pub struct Fixture {
    pub db: Database,
    pub client: Client,
    pub url: String,
    pub folder: TempDir,
    pub control: Control,
    notices: Arc<Mutex<Vec<String>>>,
    _server: Option<Arc<TestServer>>,
}

impl Fixture {
    /// Runs `setup` in a new database of the server that the running tests share.
    pub fn new(setup: &str) -> Option<Self> {
        static SHARED: Mutex<Weak<TestServer>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap();
        let settings = ["max_replication_slots=100", "max_wal_senders=50", "max_connections=150"];
        let server = shared.upgrade().or_else(|| TestServer::start_with(&settings).map(Arc::new))?;
        *shared = Arc::downgrade(&server);
        drop(shared);
        let fixture = Self::on(&server, setup);
        Some(Self { _server: Some(server), ..fixture })
    }

    pub fn on(server: &TestServer, setup: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("shop{}", COUNT.fetch_add(1, Relaxed));
        server.client("postgres").batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        let (folder, notices, mut control) =
            (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<_>>>::default(), Control::default());
        let heard = Arc::clone(&notices);
        control.listener = Arc::new(move |step| {
            if let Step::Notice(notice) = step {
                heard.lock().unwrap().push(notice.clone());
            }
        });
        let db = Database::open(folder.path().join("db")).unwrap();
        let mut fixture = Self {
            db,
            client: server.client(&name),
            url: server.url(&name),
            folder,
            control,
            notices,
            _server: None,
        };
        fixture.sql(setup);
        fixture
    }

    pub fn sql(&mut self, sql: &str) {
        self.client.batch_execute(sql).unwrap();
    }

    pub fn try_pull(&self, tables: &[&str], resync: bool) -> Result<u64> {
        let mut options = PullOptions::default();
        (options.tables, options.resync) = (tables.iter().map(|it| it.to_string()).collect(), resync);
        pull(&self.db, &self.url, &options, &self.control).map(|pulled| pulled.rows)
    }

    #[track_caller]
    pub fn pull(&self) -> u64 {
        self.try_pull(&[], false).unwrap()
    }

    #[track_caller]
    pub fn resync(&self) -> u64 {
        self.try_pull(&[], true).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, words: &str) {
        let error = self.try_pull(&[], false).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }

    /// Whether a table has been copied again since the last call.
    pub fn has_copied_again(&self) -> bool {
        std::mem::take(&mut *self.notices.lock().unwrap())
            .iter()
            .any(|notice| notice.contains("copied again"))
    }

    /// The source's rows for a query, as sorted lines.
    pub fn source(&mut self, query: &str) -> Vec<String> {
        let lines =
            self.client.simple_query(query).unwrap().into_iter().filter_map(|message| match message {
                SimpleQueryMessage::Row(row) => {
                    Some(Vec::from_iter((0..row.len()).map(|it| row.get(it).unwrap_or("NULL"))).join("|"))
                }
                _ => None,
            });
        sorted(lines.collect())
    }

    pub fn rows(&self, table: &str) -> Vec<String> {
        lines(self.db.snapshot().unwrap().scan(table).unwrap())
    }

    pub fn columns(&self, table: &str) -> Vec<String> {
        let schema = self.db.snapshot().unwrap().table(table).unwrap().schema();
        schema.fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())).collect()
    }

    #[track_caller]
    pub fn assert_equal(&mut self, table: &str) {
        assert_eq!(self.rows(table), self.source(&format!("SELECT * FROM {table}")));
    }

    pub fn watch(&self, table: &str) {
        self.db.write(|tx| tx.create_stream("watcher", table)).unwrap();
    }

    /// Consumes the changes of the watched table, without their row IDs.
    pub fn changes(&self) -> Vec<String> {
        let changes = self.db.write(|tx| Ok(lines(tx.consume("watcher")?))).unwrap();
        changes.iter().map(|line| line.rsplit_once('|').unwrap().0.to_owned()).collect()
    }

    pub fn stored(&self) -> (Pull, TransferProgress) {
        let object = self.db.snapshot().unwrap().objects(ObjectKind::Pull).remove(0);
        (definitions::read(&object).unwrap(), definitions::attached(&object).unwrap().unwrap_or_default())
    }

    pub fn slots(&mut self) -> Vec<String> {
        self.source("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
    }

    /// Waits until the server has noticed that the last run is over.
    pub fn settle(&mut self) {
        until(|| {
            self.source("SELECT 1 FROM pg_replication_slots WHERE active AND database = current_database()")
                .is_empty()
        });
    }
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

pub fn lines(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Vec<String> {
    let (options, mut lines) = (FormatOptions::default().with_null("NULL"), Vec::new());
    for batch in batches {
        let batch = batch.unwrap();
        let plain = batch
            .columns()
            .iter()
            .map(|it| variant::texts(it).map_or(it.clone(), |json| Arc::new(json) as Arc<dyn Array>));
        let plain: Vec<_> = plain.collect();
        let columns: Vec<_> = plain.iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
        lines.extend(
            (0..batch.num_rows())
                .map(|row| Vec::from_iter(columns.iter().map(|it| it.value(row).to_string())).join("|")),
        );
    }
    sorted(lines)
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
