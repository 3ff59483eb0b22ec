//! The names that `firn inspect` finds, and the commits that `firn log` picks and spells out.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field};
use firndb::{Database, IndexKind, ManualClock, Options, TableOptions};
use serde_json::{Value, json};

use crate::harness::Folder;

fn reports(folder: &Folder, line: &str) -> Vec<Value> {
    let output = folder.ok(&format!("{line} --format json"));
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Some members of each object of a list.
fn picked(list: &Value, keys: &[&str]) -> Value {
    let members = |item: &Value| keys.iter().map(|key| item[key].clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(members).collect()
}

/// `t` has one partition, with a primary key and a secondary index.
fn sample() -> (Folder, Database) {
    let folder = Folder::new();
    let database =
        Database::open_with(folder.path("db"), Options::default().background_maintenance(false)).unwrap();
    let scattered = |step: i64| {
        Arc::new(Int64Array::from_iter_values((0..20_000).map(|n| n * step % 20_000))) as ArrayRef
    };
    let rows =
        RecordBatch::try_from_iter([("id", scattered(7919)), ("qty", scattered(31)), ("note", scattered(7))])
            .unwrap();
    let options = TableOptions::default().primary_key(&["id"]).index("by_qty", &["qty"]);
    database.write(|tx| tx.create_table_with("t", &rows.schema(), options.clone())).unwrap();
    database.write(|tx| tx.append("t", [&rows])).unwrap();
    (folder, database)
}

fn file(folder: &Folder, within: &str, ending: &str) -> String {
    let names = fs::read_dir(folder.path("db").join(within)).unwrap().map(|it| it.unwrap().file_name());
    let mut paths = names.map(|name| format!("db/{within}/{}", name.display()));
    paths.find(|path| path.ends_with(ending)).unwrap()
}

#[test]
fn a_partition_has_its_names_through_clones_drops_and_retirement() {
    let (folder, _database) = sample();
    let partition = file(&folder, "partitions", ".partition");
    folder.pipe(
        "sql db",
        "create table c clone t; alter table c rename column qty to n; alter table c drop column note;",
    );
    folder.pipe(
        "sql db",
        "alter table t drop column note; alter table t rename column qty to amount; truncate table t;",
    );
    let line = format!("inspect {partition}");
    let report = reports(&folder, &line).remove(0);
    assert_eq!(
        picked(&report["tables"], &["current", "clone", "columns"]),
        json!([[false, false, ["id", "AMOUNT"]], [true, true, ["id", "N"]]])
    );
    assert_eq!(report["tables"][1]["name"], "MAIN.PUBLIC.C");
    assert_eq!(
        picked(&report["columns"], &["name", "name_in_table", "dropped"]),
        json!([["column 1", "id", false], ["column 2", "AMOUNT", false], ["column 3", "note", true]])
    );
    let text = folder.ok(&format!("{line} --rows"));
    let heading = text.split_once("\nrows:\n").unwrap().1.lines().find(|line| line.contains("AMOUNT"));
    assert!(heading.unwrap().contains("note (dropped)"));

    folder.pipe("sql db", "drop table c;");
    assert_eq!(reports(&folder, &line)[0]["tables"][1]["dropped"], true);
    fs::copy(folder.path(&partition), folder.path("alone")).unwrap();
    assert!(folder.ok("inspect alone").contains("column 2"));
    folder.write("db/database", "damaged");
    let output = folder.run(&line, "");
    assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains("can't be read"));
}

#[test]
fn an_index_file_names_its_index() {
    let (folder, _database) = sample();
    for (ending, index) in
        [(".keys", json!([["primary_key", ["id"]]])), (".order", json!([["by_qty", ["qty"]]]))]
    {
        let files = fs::read_dir(folder.path("db/indexes")).unwrap().map(|entry| entry.unwrap().path());
        let files = files.filter(|path| path.to_str().unwrap().ends_with(ending));
        let reports = files.map(|path| reports(&folder, &format!("inspect {}", path.display())).remove(0));
        let found: Vec<_> = reports.map(|report| picked(&report["indexes"], &["name", "columns"])).collect();
        assert!(found.contains(&index), "{found:?}");
    }
}

#[test]
fn a_database_lists_every_kind_of_object() {
    let (folder, database) = sample();
    let keys =
        RecordBatch::try_from_iter([("note", Arc::new(Int64Array::from(vec![7])) as ArrayRef)]).unwrap();
    database.write(|tx| tx.merge("t", &["note"], [&keys])).unwrap();
    folder.pipe(
        "sql db",
        "create transient table raw (a int); create view v as select a from raw; create stream s on table raw;
         create file format f type = csv; create stage inbox; create pipe p as copy into raw from @inbox;
         create external table e location = @inbox file_format = (type = csv);
         create task k schedule = '5 minutes' as select 1; create database other;",
    );
    let (report, text) = (reports(&folder, "inspect db").remove(0), folder.ok("inspect db"));
    let own = [("views", "V"), ("streams", "S"), ("file_formats", "F"), ("stages", "INBOX")];
    for (list, name) in own.into_iter().chain([("pipes", "P"), ("external_tables", "E"), ("tasks", "K")]) {
        let name = format!("MAIN.PUBLIC.{name}");
        assert_eq!(picked(&report[list], &["name", "problem"]), json!([[name, null]]));
        let section = text.split_once(&format!("\n{}:\n", list.replace('_', " "))).unwrap().1;
        assert!(section.lines().nth(1).unwrap().contains(&name), "{text}");
    }
    assert_eq!(picked(&report["databases"], &["name"]), json!([["MAIN"], ["OTHER"]]));
    assert_eq!(picked(&report["schemas"], &["name"]), json!([["MAIN.PUBLIC"], ["OTHER.PUBLIC"]]));
    assert_eq!(picked(&report["tables"], &["form", "key"]), json!([["transient", []], ["hybrid", ["id"]]]));
    assert_eq!(
        picked(&report["indexes"], &["kind", "columns"]),
        json!([["primary key", ["id"]], ["secondary", ["qty"]], ["implicit", ["note"]]])
    );
    assert_eq!(report["tasks"][0]["definition"]["schedule"], "5 minutes");
}

#[test]
fn the_log_starts_at_a_commit_a_time_or_an_age() {
    let (folder, hour) = (Folder::new(), Duration::from_secs(3600));
    let clock = Arc::new(ManualClock::new(SystemTime::now() - 10 * hour));
    let options = Options::default().background_maintenance(false).clock(clock.clone());
    let database = Database::open_with(folder.path("db"), options).unwrap();
    let row = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef)]).unwrap();
    for name in ["a", "b"] {
        database.write(|tx| tx.create_table(name, &row.schema())).unwrap();
    }
    for commit in 3..=300 {
        clock.advance(if commit == 298 { 9 * hour } else { Duration::from_secs(1) });
        database.write(|tx| tx.append(if commit % 2 == 0 { "a" } else { "b" }, [&row])).unwrap();
    }
    let commits = |flags: &str| -> Vec<_> {
        reports(&folder, &format!("log db {flags}")).iter().map(|it| it["commit"].as_u64().unwrap()).collect()
    };
    assert_eq!(commits("--since 299"), [299, 300]);
    assert_eq!(commits("--since 2h"), [298, 299, 300]);
    assert_eq!(commits("--last 2"), [299, 300]);
    assert_eq!(commits("--last 2 --table b"), [297, 299]);
    assert_eq!(commits("--last 5 --since 2h --table a"), [298, 300]);
    let time = reports(&folder, "log db --since 10")[0]["time"].clone();
    assert_eq!(commits(&format!("--since {}", time.as_str().unwrap())), (10..=300).collect::<Vec<_>>());
    assert_eq!([commits("--since 999"), commits("--last 0"), commits("--since 1m")].concat(), [0_u64; 0]);
    folder.refuses("log db --since lately", "", "or an age");
}

#[test]
fn the_log_spells_out_changes_of_columns_and_keys() {
    let (folder, database) = sample();
    let altered = database.write(|tx| {
        tx.drop_column("t", "note")?;
        tx.rename_column("t", "qty", "amount")?;
        tx.change_column_type("t", "amount", &DataType::Utf8, None)?;
        tx.set_nullable("t", "amount", true)?;
        tx.add_column("t", &Field::new("size", DataType::Int64, true), Some(5.into()))?;
        tx.drop_index("t", "by_qty")?;
        tx.create_index("t", "once", IndexKind::Unique, &["amount"])?;
        tx.cluster_by("t", &["size", "id"])
    });
    altered.unwrap();
    let told = [
        r#"column "note" was dropped"#,
        r#"column "qty" was renamed to "amount""#,
        r#"column "amount" changed from Int64 to Utf8"#,
        r#"column "amount" now allows NULL"#,
        r#"column "size" was added, as Int64, and older rows have 5 in it"#,
        r#"column "size" got the default 5"#,
        r#"index "by_qty" on ("qty") was dropped"#,
        r#"unique key "once" on ("amount") was added"#,
        r#"the clustering key on ("size", "id") was added"#,
    ];
    let commit = reports(&folder, "log db --last 1 --table t").remove(0);
    assert_eq!(
        picked(&commit["actions"], &["action", "alterations"]),
        json!([["redefine", told], ["alter", []]])
    );
    let text = folder.ok("log db --last 1");
    assert!(told.iter().all(|sentence| text.lines().any(|line| line.trim() == *sentence)), "{text}");
    database.write(|tx| tx.set_default("t", "size", None)).unwrap();
    assert!(folder.ok("log db --last 1").contains(r#"column "size" lost its default"#));
}

#[test]
fn salvage_names_a_key_that_a_lost_commit_breaks() {
    let (folder, database) = sample();
    let row = folder.table("t").slice(0, 1);
    database.write(|tx| tx.delete("t", firndb::Filter::eq("id", 0))).unwrap();
    let lost = database.snapshot().unwrap().commits();
    database.write(|tx| tx.append("t", [&row])).unwrap();
    drop(database);
    let segment = "db/log/0000000000000002.log";
    let report = reports(&folder, &format!("inspect {segment}")).remove(0);
    let record = report["records"].as_array().unwrap().iter().find(|record| record["commit"] == lost);
    let mut bytes = fs::read(folder.path(segment)).unwrap();
    bytes[record.unwrap()["offset"].as_u64().unwrap() as usize + 40] ^= 1;
    folder.write(segment, bytes);

    let done: Value = serde_json::from_slice(&folder.run("salvage db out --format json", "").stdout).unwrap();
    assert_eq!(
        picked(&done["losses"], &["lost", "table"]),
        json!([["commits", null], ["key", "MAIN.PUBLIC.t"]])
    );
    let words = String::from_utf8(folder.run("salvage db again", "").stdout).unwrap();
    assert!(words.contains("an enforced key of MAIN.PUBLIC.t, whose rows are all kept"), "{words}");
}
