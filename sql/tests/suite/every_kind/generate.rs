//! Makes the fixture, by the statements and calls that a user would run.

use std::fs;
use std::path::Path;

use firndb_sql::Connection;
use firndb_sql::transfers::Control;
use firndb_sql::transfers::push::PushOptions;

use super::server::TestServer;
use super::{NAME, SOURCE, pull, push};
use crate::released::{new_fixture, save};
use crate::support::{prepared, run};

const FILES: [(&str, &str); 3] =
    [("copied", "1,10.50\n2,20.00\n"), ("piped", "3,30.25\n"), ("clicks", "{\"kind\": \"click\"}\n")];

const OBJECTS: &str = r#"
    alter account set data_retention_time_in_days = 90; create database shop; create schema shop.sales;
    create event table events; alter account set event_table = events;
    create sequence ids start = 5 increment = 2 order;
    create hybrid table users (id int default ids.nextval primary key, mail text unique, age int, index by_age (age));
    insert into users (mail, age) values ('ada@example.com', 36), ('bo@example.com', 20);
    create table orders (id int, amount number(10, 2), constraint one unique (id));
    create table audit (note text);
    create table visits (day int, page text) cluster by (day);
    insert into visits values (3, 'c'), (1, 'a'); insert into visits values (2, 'b'); optimize visits;
    create table readings as select seq8() as id, 0 as level, 'the meter on the north wall of room ' || (seq8() % 7) as place
      from table(generator(rowcount => 40000));
    create function twice(x number(10, 2)) returns number(10, 2) as $$ x * 2 $$;
    create function older(years int) returns table (mail text) as $$ select mail from users where age > years $$;
    create view doubled as select id, twice(amount) as amount from orders;
    create file format plain type = csv null_if = ('-');
    create stage landing file_format = (format_name = plain) directory = (enable = true);
    create external table clicks (kind text as (value:kind::text)) location = @landing/clicks file_format = (type = json);
    create pipe loader as copy into orders from @landing/piped;
    create dynamic table totals target_lag = '5 minutes' as select id % 2 as parity, sum(amount) as total from orders group by 1;
    create stream reading_changes on table readings;
    create stream order_arrivals on table orders append_only = true;
    create stream doubled_changes on view doubled;
    create stream new_totals on dynamic table totals;
    create stream landed on stage landing;
    create stream new_clicks on external table clicks insert_only = true;
    create task nightly schedule = '60 minutes' config = '{"word": "configured"}' task_auto_retry_attempts = 1
      as insert into audit select system$get_task_graph_config('word');
    create task tidy finalize = nightly as call note('tidied')"#;

const PROCEDURE: &str = "create procedure note(word text) returns int language sql as
    $$ begin insert into audit values (:word); return sqlrowcount; end $$";

const WORK: &str = "
    alter stage landing refresh; alter external table clicks refresh;
    create external table lake location = @landing/lake table_format = delta;
    copy into orders from @landing/copied; alter pipe loader refresh; alter dynamic table totals refresh;
    alter task tidy resume; alter task nightly resume; execute task nightly;
    update readings set level = id where id % 20 = 1;
    create table readings_copy clone readings";

pub fn write_fixture() {
    let (folder, files) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (server, database) = (TestServer::start().unwrap(), new_fixture(folder.path()));
    let mut sql = Connection::new(&database).unwrap();
    run(&mut sql, OBJECTS);
    sql.execute(PROCEDURE, &[]).unwrap();
    for (place, text) in FILES {
        fs::create_dir(files.path().join(place)).unwrap();
        fs::write(files.path().join(place).join("first"), text).unwrap();
    }
    write_delta_table(&files.path().join("lake"));
    for place in ["copied", "piped", "clicks", "lake", "lake/_delta_log"] {
        for file in fs::read_dir(files.path().join(place)).unwrap().map(|entry| entry.unwrap().path()) {
            if file.is_file() {
                run(
                    &mut sql,
                    &format!("put file://{} @landing/{place} auto_compress = false", file.display()),
                );
            }
        }
    }
    run(&mut sql, WORK);
    assert!(database.write(|transaction| transaction.claim_batch("shop.sales.audit", "writer", 7)).unwrap());

    let mut source = server.client("postgres");
    source.batch_execute(SOURCE).unwrap();
    assert_eq!(pull(&database, &server, false).unwrap(), 2);
    source.batch_execute("update products set price = 4 where id = 2").unwrap();
    assert_eq!(pull(&database, &server, false).unwrap(), 1);
    assert_eq!(push(&sql, &server, false).unwrap(), 3);
    run(&mut sql, "update orders set amount = 11 where id = 1");
    drop((sql, database));
    save(folder.path(), NAME);
}

/// The push is from another database, since its definition has the folder's path.
fn write_delta_table(folder: &Path) {
    let (_folder, _database, sql) = prepared("create table t as select 7 as n");
    sql.push("t", &format!("delta:{}", folder.display()), &PushOptions::default(), &Control::default())
        .unwrap();
}
