//! Sequences under several writers, and what their numbers cost.

use std::collections::BTreeSet;

use firndb_sql::Connection;

use crate::support::{open, prepared, run};

#[test]
fn handles_that_race_and_roll_back_share_no_number() {
    let (folder, _database, _connection) = prepared("CREATE SEQUENCE s; CREATE TABLE t (a INT)");
    let draw = || {
        let mut connection = Connection::new(&open(&folder)).unwrap();
        let mut numbers = Vec::new();
        for _ in 0..10 {
            let insert = "BEGIN; INSERT INTO t VALUES (s.NEXTVAL), (s.NEXTVAL), (s.NEXTVAL), (s.NEXTVAL)";
            run(&mut connection, insert);
            numbers.extend(run(&mut connection, "SELECT a FROM t").split(", ").map(str::to_owned));
            run(&mut connection, "ROLLBACK");
        }
        numbers
    };
    let numbers: BTreeSet<_> = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(draw));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(numbers.len(), 4 * 10 * 4);
}

#[test]
fn many_rows_of_values_take_few_commits() {
    let (_folder, database, mut connection) =
        prepared("CREATE SEQUENCE s; CREATE TABLE t (id INT DEFAULT s.NEXTVAL, a INT)");
    let commits = || database.snapshot().unwrap().commits();
    let before = commits();
    run(&mut connection, &format!("INSERT INTO t (a) VALUES {}", ["(0)"; 1000].join(", ")));
    assert!(commits() - before < 15);
    assert_eq!(run(&mut connection, "SELECT COUNT(DISTINCT id), MAX(id) FROM t"), "1000 1000");
}
