//! A byte that picks an option of SQL, and then its value: a lag, a schedule, a limit on deletes or an option of a file format.
//!
//! The value goes into its statement as one string, so no input becomes a statement of its own or names a file.

use firndb_sql::Connection;

use super::recovery::options;

/// Each has `?` where the value goes.
pub const STATEMENTS: [&str; 10] = [
    "CREATE DYNAMIC TABLE d TARGET_LAG = ? AS SELECT id FROM t",
    "CREATE TASK k SCHEDULE = ? AS SELECT 1",
    "ALTER TABLE t SET MAX_DELETE = ?",
    "CREATE FILE FORMAT f TYPE = CSV FIELD_DELIMITER = ?",
    "CREATE FILE FORMAT f TYPE = CSV DATE_FORMAT = ?",
    "CREATE FILE FORMAT f TYPE = JSON TIMESTAMP_FORMAT = ?",
    "CREATE FILE FORMAT f TYPE = CSV ENCODING = ?",
    "CREATE FILE FORMAT f TYPE = CSV NULL_IF = (?)",
    "CREATE FILE FORMAT f TYPE = CSV DECIMAL_MARK = ?",
    "CREATE FILE FORMAT f TYPE = ?",
];

pub fn run(input: &[u8]) {
    is_accepted(input);
}

/// Runs the input, and says whether its value was accepted. One that was must be stored so that it can be shown.
pub fn is_accepted(input: &[u8]) -> bool {
    let Some((which, value)) = input.split_first() else { return false };
    let value = String::from_utf8_lossy(value).replace('\\', "\\\\").replace('\'', "''");
    let statement = STATEMENTS[usize::from(*which) % STATEMENTS.len()].replace('?', &format!("'{value}'"));
    let folder = tempfile::tempdir().unwrap();
    let mut sql = Connection::new(&firndb::Database::open_with(folder.path(), options()).unwrap()).unwrap();
    let mut execute = |text: &str| sql.execute(text, &[])?.try_for_each(|batch| batch.map(drop));
    execute("CREATE TABLE t (id INT)").unwrap();
    let is_accepted = execute(&statement).is_ok();
    for kind in ["TABLES", "DYNAMIC TABLES", "TASKS", "FILE FORMATS"] {
        execute(&format!("SHOW {kind}")).unwrap();
    }
    is_accepted
}
