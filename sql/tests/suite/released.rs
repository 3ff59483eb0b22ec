//! The databases that were written in each format version, with a real object of every kind, keep working.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use firndb::{Database, ManualClock, Options};
use firndb_sql::Connection;
use tempfile::TempDir;

use crate::support::{copy_folder, run};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// An hour after the fixture's last commit, in seconds since 1970.
pub const NOW: Duration = Duration::from_secs(1_767_272_400);

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../conformance/fixtures").join(name)
}

/// Copies a folder as if years after it was written, whatever this machine's date.
pub fn copy(from: &Path, to: &Path) {
    copy_folder(from, to, |_| SystemTime::UNIX_EPOCH + NOW + 10 * YEAR);
}

/// A database whose clock stands an hour before [`NOW`], to be [saved](save) as a fixture.
pub fn new_fixture(folder: &Path) -> Database {
    let clock = ManualClock::new(SystemTime::UNIX_EPOCH + NOW - Duration::from_secs(3600));
    Database::open_with(folder, Options::default().clock(Arc::new(clock)).background_maintenance(false))
        .unwrap()
}

/// Replaces a fixture with the closed database in `folder`.
pub fn save(folder: &Path, name: &str) {
    let _ = fs::remove_dir_all(fixture(name));
    for transient in ["log/spare", "maintenance.lock", "write.lock"] {
        let _ = fs::remove_file(folder.join(transient));
    }
    let _ = fs::remove_dir_all(folder.join("locks"));
    copy(folder, &fixture(name));
}

pub fn is_rewrite_wanted() -> bool {
    std::env::var_os("FIRN_REWRITE_FIXTURE").is_some_and(|value| value == "1")
}

/// A session on a copy of the fixture. The copy must verify when the test is done with it.
pub struct Shop {
    pub connection: Connection,
    pub database: Database,
    pub folder: TempDir,
    fixture: &'static str,
}

impl Shop {
    fn of_each_version() -> [Self; 2] {
        ["v1-objects", "v2-objects"].map(Self::open)
    }

    pub fn open(name: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        copy(&fixture(name), &folder.path().join("db"));
        let options = Options::default().clock(Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH + NOW)));
        let database = Database::open_with(folder.path().join("db"), options).unwrap();
        let mut shop =
            Self { connection: Connection::new(&database).unwrap(), database, folder, fixture: name };
        shop.run("use shop.sales");
        shop
    }

    pub fn run(&mut self, script: &str) -> String {
        run(&mut self.connection, script)
    }

    pub fn put(&mut self, name: &str, text: &str, place: &str) {
        let file = self.folder.path().join(name);
        fs::write(&file, text).unwrap();
        self.run(&format!("put file://{} {place} auto_compress = false", file.display()));
    }

    pub fn verify(self) {
        self.database.maintain().unwrap();
        let found = firndb::verify(self.folder.path().join("db")).unwrap();
        assert!(found.damage.is_empty(), "{found:?}");
    }
}

/// What a consumer saved: `token`, `read` or `write`.
fn saved(name: &str, key: &str) -> String {
    let all: serde_json::Value =
        serde_json::from_slice(&fs::read(fixture(&format!("{name}.json"))).unwrap()).unwrap();
    all[key].as_str().unwrap().to_owned()
}

#[test]
fn it_keeps_its_format_version_until_a_file_is_loaded() {
    let mut shop = Shop::open("v1-objects");
    let log = shop.folder.path().join("db/log");
    let has_version_2 = || {
        let segments = fs::read_dir(&log).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
        segments.into_iter().any(|bytes| bytes.starts_with(b"FIRNLOGS\x02"))
    };
    shop.run("insert into audit select id, 'read' from order_changes; execute task nightly; copy into orders from @landing/copied");
    assert!(!has_version_2());
    shop.put("more.csv", "4,-\n", "@landing/copied");
    shop.run("copy into orders from @landing/copied");
    assert!(has_version_2());
    shop.verify();
}

#[test]
fn tables_keep_their_rows_defaults_and_constraints() {
    for mut shop in Shop::of_each_version() {
        assert_eq!(
            shop.run("select seen::text, profile:b[1] from customers where id = 1"),
            "2026-01-01 09:00:00.000 +0200 2"
        );
        shop.run("insert into customers (name) values ('di')");
        assert_eq!(
            shop.run("select id, tier, joined from customers where name = 'di'"),
            "4 basic 2026-01-01"
        );
        assert_eq!(
            shop.connection
                .execute("insert into customers (name) values ('far too long')", &[])
                .unwrap_err()
                .code(),
            "100078"
        );
        let keys = r#"select "table_name", "column_name" from table(result_scan(last_query_id()))"#;
        assert_eq!(shop.run(&format!("show primary keys; {keys}")), "CUSTOMERS ID");
        assert_eq!(shop.run("select who, spent from spending order by 1"), "ada 11.00, bo 20.00, cy 30.25");
        assert_eq!(shop.run("select sum(amount) from orders_copy"), "60.75");
        assert_eq!(shop.run("undrop table mistake; select n from mistake"), "7");
        shop.verify();
    }
}

#[test]
fn every_stream_has_its_changes_and_is_consumed() {
    for mut shop in Shop::of_each_version() {
        for (stream, value, pending) in [
            ("order_changes", "amount", "11.00, 20.00, 30.25"),
            ("order_arrivals", "amount", "10.50, 20.00, 30.25"),
            ("for_task", "amount", "10.50, 11.00"),
            ("first_customers", "name", "ada, bo, cy"),
            ("spending_changes", "who", "ada, bo, cy"),
            ("landed", "size", "4, 8, 16, 26"),
            ("new_events", "kind", "click"),
        ] {
            shop.run(&format!("create or replace table taken as select {value} from {stream}"));
            assert_eq!(shop.run("select * from taken order by 1"), pending, "{stream}");
            assert_eq!(shop.run(&format!("select count(*) from {stream}")), "0", "{stream}");
        }
        shop.verify();
    }
}

#[test]
fn no_file_loads_again_and_new_ones_do() {
    for mut shop in Shop::of_each_version() {
        let load = "alter stage landing refresh; alter external table events refresh; copy into orders from @landing/copied;
        alter pipe loader refresh;
        select (select count(*) from orders), (select count(*) from landed), (select count(*) from new_events)";
        assert_eq!(shop.run(load), "3 4 1");
        shop.put("more.csv", "4,-\n", "@landing/copied");
        shop.put("more.csv", "5,1\n", "@landing/piped");
        shop.put("more.json", r#"{"kind": "view"}"#, "@landing/events");
        assert_eq!(shop.run(load), "5 7 2");
        let failed = "select file_name from table(information_schema.copy_history(
        table_name => 'orders', start_time => '2026-01-01'::timestamp_ltz)) where status = 'Load failed'";
        // Version 2 records the time of a file that failed, and the copy has touched it, so the pipe tried it once more.
        let attempts = if shop.fixture == "v1-objects" { 1 } else { 2 };
        assert_eq!(shop.run(failed), vec!["piped/broken.csv"; attempts].join(", "));
        shop.verify();
    }
}

#[test]
fn the_graph_of_tasks_runs_on_and_so_does_its_clone() {
    for mut shop in Shop::of_each_version() {
        shop.run("create schema trial clone sales; use shop.sales; execute task nightly");
        assert_eq!(
            shop.run("select action, count(*) from audit group by 1 order by 1"),
            "DELETE 1, INSERT 4, nightly 2"
        );
        let runs = "select count(*) from table(information_schema.task_history()) where state = 'SUCCEEDED'";
        assert_eq!(shop.run(runs), "4");
        assert_eq!(shop.run("select count(*) from trial.audit"), "4");
        shop.run("insert into trial.orders values (9, 9); alter task trial.afterwards resume; execute task trial.nightly");
        assert_eq!(
            shop.run("select (select count(*) from trial.audit), (select count(*) from audit)"),
            "6 7"
        );
        shop.verify();
    }
}

#[test]
fn a_saved_token_and_statement_ids_still_stand() {
    for mut shop in Shop::of_each_version() {
        let name = shop.fixture;
        let total_at = |point: &str, key| {
            format!("select sum(amount) from orders {point} (statement => '{}')", saved(name, key))
        };
        assert_eq!(shop.run(&total_at("at", "read")), "60.75");
        assert_eq!(shop.run(&total_at("before", "write")), "60.75");
        assert_eq!(shop.run(&total_at("at", "write")), "61.25");
        shop.database.acknowledge(&saved(name, "token").parse().unwrap()).unwrap();
        assert_eq!(
            shop.run("select amount, metadata$action from order_changes order by 1"),
            "10.50 DELETE, 11.00 INSERT"
        );
        shop.verify();
    }
}
