//! What a program sees of blocks: cancelling, parameters, notices and splitting.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use firndb_sql::Script;

use crate::support::{prepared, run, text};

#[test]
fn a_loop_is_cancelled_whatever_it_catches() {
    let (_folder, _database, mut connection) = prepared("SELECT 1");
    for body in ["", "BEGIN SELECT 1; EXCEPTION WHEN OTHER THEN NULL; END;"] {
        let (canceller, has_ended) = (connection.canceller(), AtomicBool::new(false));
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    canceller.cancel();
                    std::thread::sleep(Duration::from_millis(30));
                }
            });
            let outcome = connection.execute(&format!("BEGIN LOOP {body} END LOOP; END"), &[]);
            has_ended.store(true, Relaxed);
            outcome
        });
        assert!(outcome.unwrap_err().is_cancelled());
        assert_eq!(run(&mut connection, "SELECT 2"), "2");
    }
    connection.cancel_when(|| true);
    assert!(connection.execute("BEGIN LOOP END LOOP; END", &[]).unwrap_err().is_cancelled());
}

#[test]
fn a_block_takes_parameters_and_gives_its_statements_notices() {
    let (_folder, _database, mut connection) = prepared("CREATE TABLE t (n INT)");
    let block = "BEGIN LET a := ?; USE ROLE r; INSERT INTO t VALUES (?), (:a); INSERT INTO t VALUES (?); END";
    let rows = connection.execute(block, &[1.into(), 2.into(), 3.into()]).unwrap();
    assert_eq!(rows.notices().len(), 1);
    assert_eq!(run(&mut connection, "SELECT n FROM t ORDER BY n"), "1, 2, 3");
}

#[test]
fn a_script_keeps_its_blocks_whole() {
    let (_folder, _database, mut connection) = prepared("SELECT 1");
    let script = "
        BEGIN
          CREATE PROCEDURE p(n INT) RETURNS INT AS
          DECLARE c CURSOR FOR SELECT CASE WHEN TRUE THEN 2 END k;
          BEGIN
            FOR r IN c DO CASE r.k WHEN 2 THEN n := n * 2; END CASE; END FOR rows;
            REPEAT DECLARE one := 1; BEGIN n := n + one; END; UNTIL (TRUE) END REPEAT;
            RETURN n;
          EXCEPTION WHEN OTHER THEN BEGIN RETURN 0; END;
          END;
          RETURN 'made';
        END;
        CALL p(3);";
    let results =
        Script::new(script).map(|statement| text(connection.execute_statement(&statement).unwrap()));
    assert_eq!(results.collect::<Vec<_>>(), ["made", "7"]);
}

#[test]
fn nesting_is_bounded() {
    let (_folder, _database, mut connection) = prepared("SELECT 1");
    let nested = |depth| format!("{}RETURN 1;{}", "BEGIN ".repeat(depth), "END;".repeat(depth));
    assert_eq!(text(connection.execute(&nested(100), &[]).unwrap()), "1");
    assert!(connection.execute(&nested(5000), &[]).unwrap_err().cause().contains("100 deep"));
}
