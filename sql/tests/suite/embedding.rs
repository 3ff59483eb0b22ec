//! What a Rust program sees: parameters, lazy results, its own DataFusion context and runtime, and memory limits.

use firndb_sql::ScalarValue;

use crate::cases::spell;
use crate::support::{prepared, run, text};

#[test]
fn parameters_are_bound_by_order_or_number_and_are_never_sql() {
    let (_folder, _, mut sql) = prepared("create table t (id int, note text)");
    let mut with = |statement, values: &[ScalarValue]| sql.execute(statement, values).map(text);
    let values = [1.into(), "it's ?".into(), 2.into(), ScalarValue::Null];
    assert_eq!(with("insert into t values (?, ?), (?, ?)", &values).unwrap(), "2");
    assert_eq!(with("select * from t order by id", &[]).unwrap(), "1 it's ?, 2 NULL");
    assert_eq!(with("select :2, id + :1 from t where id = :1", &[2.into(), "x".into()]).unwrap(), "x 4");
    assert_eq!(
        with("update t set note = ? where id = ?", &[ScalarValue::Utf8(None), 1.into()]).unwrap(),
        "1 0"
    );
    assert_eq!(with("select count(note) from t", &[]).unwrap(), "0");
    for statement in ["select ?, ?", "select :2"] {
        assert_eq!(with(statement, &[1.into()]).unwrap_err().code(), "002049");
    }
}

#[test]
fn a_large_result_is_made_as_it_is_read_and_can_be_cancelled() {
    let (_folder, _, mut sql) = prepared("select 1");
    let mut rows =
        sql.execute("select seq8() from table(generator(rowcount => 1000000000000000))", &[]).unwrap();
    assert_eq!(spell(&rows.next().unwrap().unwrap().slice(0, 2)).concat(), ["0", "1"]);
    sql.canceller().cancel();
    assert!(rows.find_map(Result::err).unwrap().is_cancelled());
    assert!(rows.next().is_none());
    assert_eq!(run(&mut sql, "select 2"), "2");
}

#[test]
fn a_connection_works_inside_a_runtime() {
    use tokio::runtime::Builder;
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        builder.build().unwrap().block_on(async {
            let (_folder, _, mut sql) = prepared("create table t (id int); insert into t values (1), (2)");
            assert_eq!(run(&mut sql, "update t set id = id * 2; select sum(id) from t"), "6");
        });
    }
}
