//! A stored database with dynamic tables keeps working. `FIRN_REWRITE_FIXTURE=1` writes it again.

use firndb_sql::Connection;

use crate::released::{Shop, is_rewrite_wanted, new_fixture, save};
use crate::support::run;

const NAME: &str = "v2-dynamic";

fn write_fixture() {
    let folder = tempfile::tempdir().unwrap();
    let mut sql = Connection::new(&new_fixture(folder.path())).unwrap();
    run(
        &mut sql,
        "alter account set data_retention_time_in_days = 90; create database shop; create schema shop.sales;
         create event table events; alter account set event_table = events;
         create table orders (id int, customer text, amount int); insert into orders values (1, 'ann', 10), (2, 'bo', 5);
         create dynamic table totals (who, total) target_lag = downstream warehouse = w as
           select customer, sum(amount) from orders group by customer;
         create dynamic table best target_lag = '5 minutes' as select * from totals order by total desc limit 1;
         create dynamic table shares scheduler = disable refresh_mode = full as select id, 10 / amount as share from orders;
         create stream new_totals on dynamic table totals;
         insert into orders values (3, 'cy', 0); alter dynamic table best refresh",
    );
    sql.execute("alter dynamic table shares refresh", &[]).unwrap_err();
    run(&mut sql, "alter dynamic table shares suspend; update orders set amount = 20 where id = 2");
    drop(sql);
    save(folder.path(), NAME);
}

#[test]
fn its_tables_go_on_from_where_they_stopped() {
    if is_rewrite_wanted() {
        write_fixture();
    }
    let mut shop = Shop::open(NAME);
    assert_eq!(shop.run("select * from best"), "ann 10");
    assert_eq!(shop.run("alter dynamic table best refresh; select * from best"), "bo 20");
    assert_eq!(
        shop.run("select who, total, metadata$action, metadata$isupdate from new_totals order by 1, 2"),
        "bo 5 DELETE true, bo 20 INSERT true, cy 0 INSERT false"
    );
    let history = "table(information_schema.dynamic_table_refresh_history(error_only => true))";
    assert_eq!(shop.run(&format!("select name, state_code from {history}")), "SHARES 100051");
    assert_eq!(shop.run("select count(*), count_if(value:state = 'FAILED') from events"), "8 1");
    shop.verify();
}
