//! A CTE that is used more than once is worked out once.

use std::thread;
use std::time::Duration;

use firndb::Database;
use firndb_sql::Connection;
use tempfile::TempDir;

use crate::support::{prepared, run};

/// 5,000 sales, 500 in each of ten shops.
fn sales() -> (TempDir, Database, Connection) {
    prepared(
        "create table sales as select n as id, n % 10 as shop, n % 7 as day, n % 100 as price, md5(n::text) as note
           from (select seq8()::int as n from table(generator(rowcount => 5000)))",
    )
}

/// The lines of a query's plan that scan `sales`.
fn scans(sql: &mut Connection, query: &str) -> Vec<String> {
    let plan = run(sql, &format!("explain {query}"));
    let scans = plan.split("FirnScan: ").filter(|scan| scan.starts_with("MAIN.PUBLIC.SALES"));
    scans.map(str::to_owned).collect()
}

const TOTALS: &str =
    "with totals as (select shop, day, sum(price) as total, max(note) as note from sales group by 1, 2)";

#[test]
fn its_table_is_scanned_once_wherever_the_uses_are() {
    let (_folder, _, mut sql) = sales();
    for (query, expected) in [
        ("select count(*) from totals a join totals b using (shop) join totals c using (shop)", "3430"),
        ("select count(*) from totals where total <= (select max(total) from totals)", "70"),
        (
            "select count(*) from totals a where total = (select max(total) from totals where shop = a.shop)",
            "10",
        ),
        ("select count(*) from (select 1 from totals union all select 2 from totals)", "140"),
        (", more as (select * from totals where day > 0) select count(*) from more, more other", "3600"),
        (
            ", best as (select shop, max(total) as total from totals group by 1)
             select count(*) from best join best other using (shop) join totals using (shop)",
            "70",
        ),
        ("select (select (select (select (select count(*) from totals) + count(*) from totals)))", "140"),
    ] {
        let query = format!("{TOTALS} {query}");
        assert_eq!(run(&mut sql, &query), expected, "{query}");
        assert_eq!(scans(&mut sql, &query).len(), 1, "{query}");
    }
}

#[test]
fn it_is_worked_out_for_just_the_columns_and_rows_that_its_uses_want() {
    let (_folder, _, mut sql) = sales();
    let query = format!(
        "{TOTALS} select sum(b.total - a.total) from totals a join totals b using (day) where a.shop = 1 and b.shop = 2"
    );
    assert_eq!(run(&mut sql, &query), "500");
    let [scan] = &scans(&mut sql, &query)[..] else { panic!("not one scan") };
    assert!(scan.contains("filter=") && scan.contains("columns=[SHOP, DAY, PRICE]"), "{scan}");
}

#[test]
fn it_is_written_out_where_each_use_then_reads_less() {
    let (_folder, _, mut sql) = sales();
    let unrelated =
        format!("{TOTALS} select count(*) from totals a, totals b where a.shop = 1 and b.day = 2");
    let plain = "with cheap as (select * from sales where price < 50)
        select count(*) from cheap a, cheap b where a.id = 1 and b.id = 2";
    for (query, expected) in [(unrelated.as_str(), "70"), (plain, "1")] {
        assert_eq!(run(&mut sql, query), expected);
        let scans = scans(&mut sql, query);
        assert!(scans.len() == 2 && scans.iter().all(|scan| scan.contains("filter=")), "{scans:?}");
    }
}

#[test]
fn a_value_is_worked_out_only_for_the_rows_that_its_use_keeps() {
    let (_folder, _, mut sql) = sales();
    let query = "with shares as (select shop, count(*) / shop as share from sales group by shop)
        select (select count(*) from shares), (select max(share)::int from shares where shop > 0)";
    assert_eq!(run(&mut sql, query), "10 500");
}

#[test]
fn each_use_of_a_volatile_one_has_the_same_rows() {
    let (_folder, _, mut sql) = sales();
    run(&mut sql, "create sequence numbers");
    for rows in [
        "select random() as v from sales",
        "select uuid_string() as v from sales",
        "select numbers.nextval as v from sales",
        "select id as v from sales sample (50)",
        "select id as v from sales sample (100 rows)",
        "with inside as (select random() as v from sales) select * from inside",
    ] {
        let differing =
            format!("with c as ({rows}) select count(*) as n from (select v from c except select v from c)");
        assert_eq!(run(&mut sql, &differing), "0", "{rows}");
        let through_others = format!(
            "with c as ({rows}), d as (select v from c), e as (select v from c)
             select count(*) from d where v not in (select v from e)"
        );
        assert_eq!(run(&mut sql, &through_others), "0", "{rows}");
        assert_eq!(run(&mut sql, &format!("create or replace view v as {differing}; select n from v")), "0");
    }
    let draws = "create sequence few; with c as (select few.nextval as v) select * from c, c d, c e";
    assert_eq!(run(&mut sql, draws), "1 1 1");
}

#[test]
fn one_that_reads_an_outer_row_or_ends_by_a_limit_is_written_out() {
    let (_folder, _, mut sql) = sales();
    let correlated = "select column1, (with own as (select max(price) as top from sales where shop = column1)
        select top from own) from values (1), (2) order by 1";
    assert_eq!(run(&mut sql, correlated), "1 91, 2 92");
    let endless = "with recursive n as (select 1 as i union all select i + 1 from n)
        select sum(i) from ((select i from n limit 3) union all (select i from n limit 4))";
    assert_eq!(run(&mut sql, endless), "16");
}

#[test]
fn each_round_of_a_recursion_reads_the_same_kept_rows() {
    let (_folder, _, mut sql) = sales();
    let query = "with shops as (select distinct shop from sales),
        n as (select min(shop) as i from shops union all select shop from n join shops on shop = i + 1)
        select sum(i) from n";
    assert_eq!(run(&mut sql, query), "45");
    assert_eq!(scans(&mut sql, query).len(), 1);
}

#[test]
fn one_larger_than_the_memory_limit_goes_to_disk() {
    let (_folder, _, mut sql) = prepared("alter session set memory_limit = '4MB'");
    // 20 MB of text.
    let query = "with c as (select repeat(uuid_string(), 5) as text from table(generator(rowcount => 100000)))
        select count(*), count(distinct digest), min(rows_read) from (
            select hash_agg(text) as digest, count(*) as rows_read from c union all select hash_agg(text), count(*) from c)";
    assert_eq!(run(&mut sql, query), "2 1 100000");
}

#[test]
fn working_one_out_can_be_cancelled() {
    let (_folder, _, mut sql) = sales();
    let canceller = sql.canceller();
    let query = "with c as (select max(a.id + b.id + c.id) as top from sales a, sales b, sales c) select * from c, c d";
    let running = thread::spawn(move || sql.execute(query, &[]).unwrap_err().code().to_owned());
    while !running.is_finished() {
        canceller.cancel();
        thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(running.join().unwrap(), "000604");
}

#[test]
fn dynamic_tables_and_streams_on_views_follow_a_cte_with_two_uses() {
    let (_folder, _, mut sql) = sales();
    let query = "with totals as (select shop, sum(price) as total from sales group by 1)
        select a.shop, b.total - a.total as gain from totals a join totals b on b.shop = a.shop + 1";
    let options = "target_lag = downstream warehouse = w";
    run(
        &mut sql,
        &format!(
            "create view gains as {query}; create stream changes on view gains;
             create dynamic table kept {options} refresh_mode = incremental as {query};
             create dynamic table drawn {options} as with c as (select id, random() as v from sales)
                select a.id from c a join c b using (v) where v in (select v from c);
             insert into sales (shop, price) values (9, 7);
             alter dynamic table kept refresh; alter dynamic table drawn refresh"
        ),
    );
    assert_eq!(run(&mut sql, "select shop, gain from changes order by gain"), "8 500, 8 507");
    assert_eq!(run(&mut sql, "select count(*), max(gain) from kept"), "9 507");
    assert_eq!(run(&mut sql, "select count(*) from drawn"), "5001");
}

#[test]
fn sharing_makes_no_query_fail_for_rows_that_its_uses_leave_out() {
    let (_folder, _, mut sql) = sales();
    for (query, expected) in [
        (
            "with x as (select distinct id, shop from sales)
             select (select count(*) from x where shop = 1 and id / shop > 3) + (select count(*) from x where id = 2 and id / shop < 3)",
            "500",
        ),
        (
            "with x as (select shop, 10 / shop as r from sales group by shop), y as (select * from x)
             select (select r from y where shop = 1)::int + (select count(*) from y)",
            "20",
        ),
        (
            "with x as (select shop, sum(1 / shop) as r, count(*) as n from sales group by shop)
             select (select r from x where shop = 1)::int + (select sum(n) from x)",
            "5500",
        ),
    ] {
        assert_eq!(run(&mut sql, query), expected, "{query}");
    }
    let failing = "with x as (select shop, sum(1 / shop) as r from sales group by shop) select r from x union all select r from x";
    let error = sql.execute(failing, &[]).and_then(|rows| rows.collect::<Result<Vec<_>, _>>()).unwrap_err();
    assert!(error.to_string().contains("Division by zero"), "{error}");
}
