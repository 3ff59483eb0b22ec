//! `firn export --at` and `firn changes`.

use crate::harness::Folder;

/// Version 1 inserts two rows, 2 updates one and 3 deletes the other.
fn with_history() -> Folder {
    let folder = Folder::new();
    let script = "create table t (id int, v text); insert into t values (1, 'a'), (2, 'b');
        update t set v = 'x' where id = 1; delete from t where id = 2;";
    folder.pipe("sql db", script);
    folder
}

/// The last line of a script's result.
fn answer(folder: &Folder, script: &str) -> String {
    folder.pipe("sql db --format csv", script).lines().last().unwrap().to_owned()
}

fn time_of(folder: &Folder, version: u64) -> String {
    let time = r#"to_char(max(_commit_timestamp), 'YYYY-MM-DD"T"HH24:MI:SS.FF6')"#;
    answer(folder, &format!("select {time} from table_changes('t', {version}, {version})"))
}

#[test]
fn export_reads_a_version_or_a_time() {
    let folder = with_history();
    let at = |point: &str| folder.sorted(&format!("export db t --format csv --at {point}"));
    assert_eq!(at("0"), ["ID,V"]);
    assert_eq!(at("1"), ["1,a", "2,b", "ID,V"]);
    assert_eq!(at("3"), ["1,x", "ID,V"]);
    assert_eq!(answer(&folder, "select v from t at (offset => 0)"), "x");
    let time = time_of(&folder, 2);
    assert_eq!(at(&time), ["1,x", "2,b", "ID,V"]);
    folder.refuses(&format!("export db t --at {time}+01:00"), "", "before the object creation time");
    folder.refuses(&format!("export db t --at {time}-01:00"), "", "Future data");
}

#[test]
fn changes_prints_what_table_changes_gives() {
    let folder = with_history();
    for format in ["csv", "table"] {
        let by_sql = folder.pipe(&format!("sql db --format {format}"), "select * from table_changes('t', 0)");
        assert_eq!(folder.ok(&format!("changes db t 0 --format {format}")).trim_end(), by_sql.trim_end());
    }
    let changes = |range: &str| -> Vec<String> {
        assert_eq!(folder.ok(&format!("changes db t {range} -o o.csv")), "");
        folder.read("o.csv").lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0.to_owned()).collect()
    };
    let update = ["1,a,update_preimage,2", "1,x,update_postimage,2"];
    assert_eq!(changes("2 2"), update);
    assert_eq!(changes(&format!("{0} {0}", time_of(&folder, 2))), update);
    assert_eq!(changes("3 99"), ["2,b,delete,3"]);
    assert_eq!(changes("2001-01-01").len(), 5);
}

#[test]
fn a_bad_point_writes_nothing() {
    let folder = with_history();
    folder.refuses("export db t --at 4 -o o.csv", "", "Its versions 0 to 3 can be read");
    folder.refuses("export db t --at yesterday -o o.csv", "", "give a version, such as 12, or a time");
    folder.refuses("changes db t 4 -o o.csv", "", "versions 0 to 3 can be read");
    folder.refuses("changes db t 2 1 -o o.csv", "", "The end is before the start");
    folder.refuses("changes db t -o o.csv", "", "<START>");
    folder.refuses("changes other t 0", "", "no Firn database");
    assert_eq!(folder.list(), ["db"]);
}

#[test]
fn a_statements_id_is_valid_in_another_process() {
    let folder = with_history();
    let write = answer(&folder, "insert into t values (7, 'g'); select last_query_id()");
    let read = answer(&folder, "select 1 from t; select last_query_id()");
    folder.pipe("sql db", "truncate t");
    let sum = |clause: String| answer(&folder, &format!("select sum(id) from t {clause}"));
    assert_eq!(sum(format!("before (statement => '{write}')")), "1");
    assert_eq!(sum(format!("at (statement => '{write}')")), "8");
    assert_eq!(sum(format!("at (statement => '{read}')")), "8");
}
