//! A statement's ID, as a program sees it.

use std::collections::BTreeSet;

use firndb::{Database, Point};
use firndb_sql::Connection;

#[test]
fn each_statements_id_is_its_own_and_is_a_point_for_the_engine() {
    let folder = tempfile::tempdir().unwrap();
    let mut connection = Connection::new(&Database::open(folder.path()).unwrap()).unwrap();
    let rows_after = [
        ("create table t (id int)", 0),
        ("insert into t values (1)", 1),
        ("select * from t", 1),
        ("set n = 1", 1),
        ("delete from t where id = 9", 1),
        ("begin", 1),
        ("insert into t values (2)", 3),
        ("select * from t", 1),
        ("insert into t values (3)", 3),
        ("commit", 3),
        ("truncate t", 0),
    ];
    let ids = rows_after.map(|(sql, _)| connection.execute(sql, &[]).unwrap().statement_id().to_owned());
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
    let snapshot = Database::open(folder.path()).unwrap().snapshot().unwrap();
    for (id, (sql, rows)) in ids.iter().zip(rows_after) {
        let table = snapshot.table_at("t", Point::statement(id.parse().unwrap())).unwrap();
        assert_eq!(table.rows(), rows, "{sql}");
    }
}
