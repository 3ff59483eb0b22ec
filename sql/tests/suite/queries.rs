//! Queries that a case file can't hold: the README's, very large ones, and those on the engine's own tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use firndb::Database;
use firndb_sql::{Connection, Rows, Script};

use crate::cases::spell;

fn connect() -> (tempfile::TempDir, Database, Connection) {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let connection = Connection::new(&database).unwrap();
    (folder, database, connection)
}

fn text(rows: Rows) -> String {
    rows.flat_map(|batch| spell(&batch.unwrap())).map(|row| row.join(" ")).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_readmes_example_gives_what_its_comments_say() {
    let (_, example) = include_str!("../../../README.md").split_once("```sql\n").unwrap();
    let (example, _) = example.split_once("```").unwrap();
    let (_folder, _, mut sql) = connect();
    let mut answers = Vec::new();
    for statement in Script::new(example) {
        let rows = sql.execute_statement(&statement).unwrap();
        answers.extend(
            statement.text().contains("SELECT").then(|| text(rows)).filter(|it| !it.contains("created")),
        );
    }
    assert_eq!(answers, example.lines().filter_map(|line| line.strip_prefix("-- ")).collect::<Vec<_>>());
    assert_eq!(answers.len(), 2);
}

#[test]
fn lower_case_columns_need_no_quotes() {
    let (_folder, database, mut sql) = connect();
    let column = |number: i64| Arc::new(Int64Array::from(vec![number])) as ArrayRef;
    let rows = RecordBatch::try_from_iter([("o_key", column(1)), ("o_total", column(2))]).unwrap();
    let mut transaction = database.begin().unwrap();
    transaction.create_table("orders", &rows.schema()).unwrap();
    transaction.append("orders", [&rows]).unwrap();
    transaction.commit().unwrap();

    sql.execute("UPDATE orders SET O_Total = o_total + o_key", &[]).unwrap();
    let rows = sql.execute("SELECT a.O_TOTAL FROM orders a JOIN orders b USING (o_key)", &[]).unwrap();
    assert_eq!(rows.schema().field(0).name(), "o_total");
    assert_eq!(text(rows), "3");
}

#[test]
fn deep_statements_are_refused_and_long_ones_run() {
    let (_folder, _, mut sql) = connect();
    for tail in ["+1", "::int", " IS NULL", " EXCEPT SELECT 1"] {
        let error = sql.execute(&format!("SELECT 1{}", tail.repeat(2000)), &[]).err().unwrap();
        assert!(error.to_string().contains("nest more than 500 deep"), "{error}");
    }
    let error = sql.execute(&format!("SELECT {}1{}", "(".repeat(2000), ")".repeat(2000)), &[]).err().unwrap();
    assert_eq!(error.code(), "001003");
    let terms: Vec<_> = (0..1000).map(|number| format!("column1 = {number}")).collect();
    let query = format!("SELECT * FROM VALUES (999), (1000) WHERE {}", terms.join(" OR "));
    assert_eq!(text(sql.execute(&query, &[]).unwrap()), "999");
}
