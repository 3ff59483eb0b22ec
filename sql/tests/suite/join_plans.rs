//! Joins run in the cheapest order, whatever order they are written in, and scans skip the rows that no join wants.

use firndb_sql::Connection;
use tempfile::TempDir;

use crate::support::{open, prepared, run};

/// 100,000 sales in the order of their 100 days, of 2,000 items in 20 kinds, to 5,000 buyers.
fn star() -> TempDir {
    let numbers = |rows| format!("from (select seq8()::int as n from table(generator(rowcount => {rows})))");
    let (folder, database, _) = prepared(&format!(
        "create table sales as select n as id, floor(n / 1000)::int as day, n * 7 % 2000 as item, n * 11 % 5000 as buyer,
            md5(n::text) as note {};
         create table items as select n as item, n % 20 as kind, 'item ' || n as name {};
         create table kinds as select n as kind, 'kind ' || n as label {};
         create table buyers as select n as buyer, 'buyer ' || n as name, iff(n % 3 = 0, null, 'r' || (n % 3)) as region {};
         create table days as select n as day, floor(n / 7)::int as week {}",
        numbers(100_000),
        numbers(2000),
        numbers(20),
        numbers(5000),
        numbers(100)
    ));
    database.maintain().unwrap();
    folder
}

/// A query's joins as nested pairs of tables. The side that is held in memory comes first.
fn shape(sql: &mut Connection, query: &str) -> String {
    let plan = run(sql, &format!("explain {query}"));
    let step = |word: &str| match word.strip_prefix("MAIN.PUBLIC.") {
        Some(table) => Some(Some(table.trim_end_matches(',').to_lowercase())),
        None => word.contains("JoinExec").then_some(None),
    };
    fn spelled(steps: &mut impl Iterator<Item = Option<String>>) -> String {
        steps.next().unwrap().unwrap_or_else(|| format!("({} {})", spelled(steps), spelled(steps)))
    }
    spelled(&mut plan.split_whitespace().filter_map(step))
}

#[test]
fn the_most_selective_join_comes_first_however_the_tables_are_listed() {
    let folder = star();
    let mut sql = Connection::new(&open(&folder)).unwrap();
    let joins = "s.item = i.item and i.kind = k.kind and s.buyer = b.buyer";
    for tables in ["sales s, buyers b, items i, kinds k", "buyers b, kinds k, sales s, items i"] {
        for (filter, expected, rows) in [
            ("k.label = 'kind 3' and i.item < 200", "(((kinds items) sales) buyers)", "500"),
            ("b.name like '%r 1234'", "(((buyers sales) items) kinds)", "20"),
        ] {
            let query = format!("select count(*) from {tables} where {joins} and {filter}");
            assert_eq!(run(&mut sql, &query), rows);
            let found = shape(&mut sql, &query);
            let first_join = expected.trim_start_matches('(').split_inclusive(')').next().unwrap();
            assert!(found.contains(first_join), "{found}, where {expected} is best: {query}");
        }
    }
}

#[test]
fn a_join_that_multiplies_rows_comes_after_those_that_drop_them() {
    let folder = star();
    let mut sql = Connection::new(&open(&folder)).unwrap();
    // As written, the first join gives a hundred million rows.
    let query = "select count(*) from sales a join sales b on a.day = b.day
        join items i on a.item = i.item join buyers u on b.buyer = u.buyer where i.name = 'item 7' and u.name = 'buyer 11'";
    let found = shape(&mut sql, query);
    assert!(found.contains("(items sales)") && !found.contains("(sales sales)"), "{found}");
    assert_eq!(run(&mut sql, query), "10");
}

#[test]
fn a_semi_join_goes_down_to_its_own_table() {
    let folder = star();
    let mut sql = Connection::new(&open(&folder)).unwrap();
    let query = "select count(*) from sales s left join buyers b using (buyer) join items i using (item)
        where i.kind in (select kind from kinds where label = 'kind 3') and b.region is null";
    assert!(shape(&mut sql, query).contains("((kinds items) sales)"), "{}", shape(&mut sql, query));
    let plainly = "select count_if(item % 20 = 3 and buyer % 3 = 0) from sales";
    assert_eq!(run(&mut sql, query), run(&mut sql, plainly));
}

/// A query's result and the bytes that it read, on a new handle.
fn cost(folder: &TempDir, query: &str) -> (String, u64) {
    let database = open(folder);
    let mut sql = Connection::new(&database).unwrap();
    let before = database.io_stats().bytes_read;
    (run(&mut sql, query), database.io_stats().bytes_read - before)
}

#[test]
fn a_scan_decodes_only_the_rows_that_a_join_has_partners_for() {
    let folder = star();
    let whole = cost(&folder, "select max(note) from sales").1;
    for (rows, filter, expected) in [
        ("sales join items using (item)", "name = 'item 7'", "1600"),
        ("sales join days using (day)", "week = 3", "224000"),
        (
            "(select item, max(note) as note from sales group by 1) join items using (item)",
            "name = 'item 7'",
            "32",
        ),
        (
            "(select * from sales union all select * from sales) join items using (item)",
            "name = 'item 7'",
            "3200",
        ),
    ] {
        let (result, bytes) = cost(&folder, &format!("select sum(length(note)) from {rows} where {filter}"));
        assert_eq!(result, expected, "{rows}");
        assert!(bytes < whole / 3, "{bytes} of {whole} bytes: {rows}");
    }
}

#[test]
fn a_scan_under_a_limit_or_a_counter_keeps_all_its_rows() {
    let folder = star();
    for rows in
        ["select item, id as n from sales order by id limit 4000", "select item, seq8() as n from sales"]
    {
        let query = format!(
            "select count(*), max(n) > 2000 from ({rows}) join items using (item) where name = 'item 7'"
        );
        let expected = if rows.contains("limit") { "2 true" } else { "50 true" };
        assert_eq!(cost(&folder, &query).0.to_lowercase(), expected, "{rows}");
    }
}

#[test]
fn the_text_of_a_small_side_is_grouped_by_a_code() {
    let folder = star();
    let mut sql = Connection::new(&open(&folder)).unwrap();
    let query =
        "select region, count(*) from sales join buyers using (buyer) group by region order by region";
    assert_eq!(run(&mut sql, query), "r1 33340, r2 33320, NULL 33340");
    assert_eq!(run(&mut sql, &format!("explain {query}")).matches("code_of_keys").count(), 1);
}

#[test]
fn few_groups_of_several_keys_are_found_by_a_code() {
    let folder = star();
    let mut sql = Connection::new(&open(&folder)).unwrap();
    // The sample misses the long text, whose batch takes the slow way to the same codes.
    run(
        &mut sql,
        "create table flags as select decode(id % 3, 0, '', 1, 'a') as flag, nullif(id % 2, 0) as odd from sales where id < 90000;
         insert into flags values ('a text of more than fifteen bytes', 1), ('a', 1)",
    );
    let query = "select length(flag), odd, count(*) from flags group by flag, odd order by 1, 2";
    let expected = "0 1 15000, 0 NULL 15000, 1 1 15001, 1 NULL 15000, 33 1 1, NULL 1 15000, NULL NULL 15000";
    assert_eq!(run(&mut sql, query), expected);
    assert_eq!(run(&mut sql, &format!("explain {query}")).matches("code_of_keys").count(), 1);
}

#[test]
fn a_condition_that_can_fail_sees_no_row_that_an_earlier_join_drops() {
    let (_folder, _, mut sql) = prepared(
        "create table t as select n as id, n % 5 as z from (select seq8()::int + 1 as n from table(generator(rowcount => 2000)))",
    );
    run(&mut sql, "create table ok as select id from t where z > 0");
    run(&mut sql, "create table s as select id from t where id <= 10");
    for (rows, expected) in [
        ("t join ok on t.id = ok.id join s on s.id = t.id / t.z", "8"),
        ("(select * from t where id in (select id from ok)) x join s on s.id = x.id / x.z", "8"),
        ("t join ok on t.id = ok.id where t.id / t.z in (select id from s)", "8"),
        (
            "t join ok on t.id = ok.id where exists (select 1 from s where s.id = t.id and s.id / t.z > 1)",
            "4",
        ),
    ] {
        assert_eq!(run(&mut sql, &format!("select count(*) from {rows}")), expected, "{rows}");
    }
}
