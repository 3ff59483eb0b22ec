//! Several paths into one VARIANT take one pass over it, and give what each gives alone.

use firndb_sql::Connection;

use crate::support::{prepared, run};

const DOCUMENTS: &str = r#"create table t (id int, v variant, w variant, o object);
    insert into t select column1, parse_json(column2), parse_json(column2), iff(column1 < 4, parse_json(column2), null)::object from values
      (1, '{"a": 1, "b": {"c": 10, "d": [1, {"e": "x"}]}, "odd key": "}", "z": null}'),
      (2, '{"a": 2, "b": {"c": 20, "d": []}, "it''s": true}'),
      (3, '{"a": 2, "b": "text", "q\\"": 5}'), (4, '[1, [2, 3]]'), (5, '7'), (6, 'null'), (7, null)"#;
const PATHS: [&str; 11] = [
    ":a",
    ":b",
    ":b.c",
    ":b.d[1].e",
    ":b.d[0]",
    r#":"odd key""#,
    "['it''s']",
    r#"['q"']"#,
    ":z",
    "[1][0]",
    ":missing",
];

/// How many passes over a VARIANT the query's plan has: for several paths, and for one.
fn passes(sql: &mut Connection, query: &str) -> [usize; 2] {
    let plan = run(sql, &format!("explain {query}"));
    // A call's argument is shown with its position, as in `V@1`. A name that only spells the call has none.
    let calls = |name: &str| {
        let arguments = plan.split(name).skip(1).filter_map(|rest| rest.split_once('(')?.1.split_once(')'));
        arguments.filter(|(argument, _)| argument.contains('@')).count()
    };
    [calls("get_paths["), calls("get_path:")]
}

#[test]
fn shared_paths_give_what_each_gives_alone() {
    let (_folder, _, mut sql) = prepared(DOCUMENTS);
    let items = PATHS.map(|path| format!("to_json(v{path})"));
    let together = format!("select {} from t order by id", items.join(", "));
    assert_eq!(passes(&mut sql, &together), [1, 0]);
    let alone = items.map(|item| {
        let query = format!("select {item} from t order by id");
        assert_eq!(passes(&mut sql, &query), [0, 1], "{query}");
        run(&mut sql, &query)
    });
    let row = |at: usize| alone.each_ref().map(|column| column.split(", ").nth(at).unwrap()).join(" ");
    assert_eq!(run(&mut sql, &together), (0..7).map(row).collect::<Vec<_>>().join(", "));
    assert!(row(0).starts_with(r#"1 {"c":10,"d":[1,{"e":"x"}]} 10 "x" 1 "}""#), "{}", row(0));
}

#[test]
fn filters_aggregates_and_views_share_one_pass_for_each_column() {
    let (_folder, _, mut sql) = prepared(&format!(
        "{DOCUMENTS}; create view flat as select id, v:a::int as a, v:b.c::int as c from t"
    ));
    for (query, columns, expected) in [
        ("select id from t where v:a = 2 and v:b.c > 0", 1, "2"),
        ("select * exclude (w, o) from t where v[0] = 1 or v:z = 9", 1, "4 [1,[2,3]]"),
        ("select v:b.c::int from t where v:a = 1", 1, "10"),
        ("select v:a::int from t where v:a = 1", 1, "1"),
        (
            "select v:a::int, sum(v:b.c::int), count(v:b) from t where v:a > 0 group by 1 order by 1",
            1,
            "1 10 1, 2 20 2",
        ),
        ("select sum(v:a::int), max(v:a::int + 1), min(v:b.c::int) from t", 1, "5 3 10"),
        (
            "select iff(v:a = 1, v:b.c::int, get_path(v, 'a')::int) from t where id < 3 order by id",
            1,
            "10, 2",
        ),
        ("select v:a::int + w:a::int, v:b.c::int + w:b.c::int from t where id = 1", 2, "2 20"),
        ("select o:a::int, o:b.c::int from t where id = 2", 1, "2 20"),
        ("select a, c from flat where c > 10", 1, "2 20"),
        ("select id from t where id = (select max(v:a::int + v:b.c::int) - 20 from t)", 1, "2"),
    ] {
        assert_eq!(run(&mut sql, query), expected, "{query}");
        assert_eq!(
            passes(&mut sql, query),
            [columns, 0],
            "{query}: {}",
            run(&mut sql, &format!("explain {query}"))
        );
    }
}

#[test]
fn a_cast_runs_only_for_the_rows_that_reach_it() {
    let (_folder, _, mut sql) = prepared(DOCUMENTS);
    assert_eq!(run(&mut sql, "select v:b::text from t where v:b::text = 'text' and v:a = 2"), "text");
    assert_eq!(run(&mut sql, "select sum(iff(v:a = 9, v:b::int, v:a::int)) from t"), "5");
    assert_eq!(run(&mut sql, "select count(v:b::int) from t where v:a = 9"), "0");
}

#[test]
fn writes_dynamic_tables_and_streams_on_views_take_several_paths() {
    let query = "select v:a::int as a, sum(v:b.c::int) as total from t where v:a > 0 group by 1";
    let (_folder, _, mut sql) = prepared(&format!(
        "{DOCUMENTS}; create dynamic table totals target_lag = downstream refresh_mode = incremental as {query};
         create view flat as select v:a::int as a, v:b.c::int as c from t; create stream s on view flat;
         update t set v = {{'a': v:a, 'b': {{'c': v:b.c::int + 1}}}} where v:b.d[0] = 1;
         delete from t where v:a = 2 and v:b.c = 20; alter dynamic table totals refresh"
    ));
    assert_eq!(run(&mut sql, "select * from totals where total > 0"), "1 11");
    assert_eq!(
        run(&mut sql, "select * from totals order by 1"),
        run(&mut sql, &format!("{query} order by 1"))
    );
    assert_eq!(
        run(&mut sql, "select a, c, metadata$action from s order by 2"),
        "1 10 DELETE, 1 11 INSERT, 2 20 DELETE"
    );
}
