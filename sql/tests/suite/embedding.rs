//! What a Rust program sees: parameters, lazy results, its own DataFusion context and runtime, and memory limits.

use firndb_sql::datafusion::prelude::SessionContext;
use firndb_sql::{ScalarValue, register_tables, table_provider};

use crate::cases::spell;
use crate::support::{cells, prepared, run, text};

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
fn tables_and_streams_serve_a_context_of_ones_own_as_of_their_snapshot() {
    let (_folder, database, mut sql) = prepared(
        "create table t (id int); insert into t values (1); create stream s on table t; insert into t values (2), (3)",
    );
    let (context, snapshot) = (SessionContext::new(), database.snapshot().unwrap());
    register_tables(&context, &snapshot, "MAIN.PUBLIC").unwrap();
    context.register_table("again", table_provider(&snapshot, "t").unwrap()).unwrap();
    assert_eq!(table_provider(&snapshot, "missing").unwrap_err().code(), "002003");
    run(&mut sql, "delete from t");
    let query =
        r#"select count(*), (select count(*) from again) as n from t join s using ("ID") where t."ID" > 2"#;
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let batches = runtime.block_on(async { context.sql(query).await?.collect().await }).unwrap();
    assert_eq!(spell(&batches[0]).concat(), ["1", "3"]);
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

#[test]
fn past_the_memory_limit_a_sort_spills_and_a_join_finishes_or_fails_cleanly() {
    let (_folder, _, mut sql) = prepared(
        "create table t as select seq8() as id, repeat('x', 400) || seq8() as note from table(generator(rowcount => 150000));
         alter session set memory_limit = '40MB'",
    );
    let sorted = sql.execute("select note, id from t order by id desc", &[]).unwrap();
    let mut next = 150_000;
    for batch in sorted.map(Result::unwrap) {
        assert_eq!(spell(&batch.slice(0, 1))[0][1], (next - 1).to_string());
        next -= batch.num_rows();
    }
    assert_eq!(next, 0);

    run(&mut sql, "alter session set memory_limit = '1MB'");
    let join = "select count(*) from t a join t b on a.note = b.note";
    match sql.execute(join, &[]).and_then(cells) {
        Ok(rows) => assert_eq!(rows, [["150000"]]),
        Err(error) => assert!(error.to_string().contains("MEMORY_LIMIT"), "{error}"),
    }
    assert_eq!(run(&mut sql, &format!("alter session unset memory_limit; {join}")), "150000");
}
