//! Streams on random views against the difference of the views' snapshots, and what reading them costs.

use std::collections::BTreeMap;

use firndb_sql::Connection;
use rand::prelude::*;

use crate::support::{cells, open, prepared, run};

const TABLES: [&str; 3] = ["t0", "t1", "t2"];

/// Every table and query has the columns `who`, `k` and `v`. No other row has, or ever had, a row's `who`, so it tells
/// the oracle which rows are one. The view that has the stream leaves it out, and so has duplicates.
struct World {
    random: StdRng,
    connection: Connection,
    names: usize,
}

type Row = Vec<String>;

impl World {
    fn run(&mut self, sql: &str) -> Vec<Row> {
        self.connection.execute(sql, &[]).and_then(cells).unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).unwrap()
    }

    fn value(&mut self) -> &'static str {
        self.pick(&["0", "1", "2", "3", "null"])
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn query(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else {
            return format!("select who, k, v from {}", self.pick(&TABLES));
        };
        let (a, name) = (self.query(depth), self.name());
        let other_depth = self.random.random_range(0..=depth);
        let on = self.pick(&[
            "a.k = b.k",
            "a.k = b.v",
            "equal_null(a.v, b.k)",
            "a.k = b.k and a.v <= b.v",
            "a.k > b.k + 1",
        ]);
        let pair = format!(
            "select '(' || a.who || b.who || ')' as who, {}",
            self.pick(&["a.k, b.v", "b.k, a.v + b.v as v"])
        );
        match self.random.random_range(0..7) {
            0 => {
                format!("select * from ({a}) where {}", self.pick(&["k < 2", "v is null or v > 1", "k <> v"]))
            }
            1 => format!(
                "select who, {} from ({a})",
                self.pick(&["v as k, k as v", "k, v % 2 as v", "nvl(k, 0) as k, 1 as v"])
            ),
            2 => {
                self.run(&format!("create view {name} as {a}"));
                format!("select * from {name}")
            }
            3 => format!("with {name} as ({a}) {pair} from {name} a, {name} b where {on}"),
            4 => {
                let b = self.query(other_depth);
                format!(
                    "select 'l' || who as who, k, v from ({a}) union all select 'r' || who, k, v from ({b})"
                )
            }
            _ => format!("{pair} from ({a}) a join ({}) b on {on}", self.query(other_depth)),
        }
    }

    fn insert(&mut self, table: &str) {
        let row = format!("'{}.', {}, {}, 0", self.name(), self.value(), self.value());
        self.run(&format!("insert into {table} values ({row})"));
    }

    fn change(&mut self) {
        let (table, column, value) = (self.pick(&TABLES), self.pick(&["k", "v", "hidden"]), self.value());
        let rows = format!("equal_null({}, {})", self.pick(&["k", "v"]), self.value());
        match self.random.random_range(0..5) {
            0 => drop(self.run(&format!("delete from {table} where {rows}"))),
            1 | 2 => drop(self.run(&format!("update {table} set {column} = {value} where {rows}"))),
            _ => self.insert(table),
        }
    }

    fn snapshot(&mut self) -> BTreeMap<String, Row> {
        self.run("select who, k, v from whole").into_iter().map(|mut row| (row.remove(0), row)).collect()
    }

    /// The stream's rows without their IDs, in order, and how many IDs they have.
    fn read(&mut self, stream: &str) -> (Vec<Row>, usize) {
        let mut rows = self.run(&format!("select * from {stream}"));
        let ids: std::collections::BTreeSet<_> = rows.iter_mut().map(|row| row.pop().unwrap()).collect();
        rows.sort();
        (rows, ids.len())
    }
}

fn difference(old: &BTreeMap<String, Row>, new: &BTreeMap<String, Row>) -> (Vec<Row>, usize) {
    let (mut rows, mut changed) = (Vec::new(), std::collections::BTreeSet::new());
    for (side, other, action) in [(old, new, "DELETE"), (new, old, "INSERT")] {
        for (who, row) in side.iter().filter(|(who, row)| other.get(*who) != Some(row)) {
            rows.push([&row[..], &[action.to_owned(), other.contains_key(who).to_string()]].concat());
            changed.insert(who);
        }
    }
    rows.sort();
    (rows, changed.len())
}

#[test]
fn a_stream_on_a_random_view_gives_the_difference_of_its_snapshots() {
    let is_long = std::env::var_os("FIRN_LONG_TESTS").is_some_and(|value| value == "1");
    let mut compared = 0;
    for seed in 0..if is_long { 400 } else { 16 } {
        let create = TABLES.map(|table| format!("create table {table} (who text, k int, v int, hidden int)"));
        let (_folder, database, connection) = prepared(&create.join(";"));
        let mut world = World { random: StdRng::seed_from_u64(seed), connection, names: 0 };
        TABLES.repeat(5).into_iter().for_each(|table| world.insert(table));
        let query = world.query(2 + seed as u32 % 2);
        println!("seed {seed}: {query}");
        world.run(&format!("create view whole as {query}"));
        world.run("create view shown as select k, v from whole");
        world.run("create stream s on view shown");
        let mut old = world.snapshot();
        for _ in 0..3 {
            (0..world.random.random_range(1..6)).for_each(|_| world.change());
            if world.random.random_bool(0.3) {
                database.maintain().unwrap();
            }
            let new = world.snapshot();
            let expected = difference(&old, &new);
            assert_eq!(world.read("s"), expected);
            compared += expected.1;
            if world.random.random_bool(0.6) {
                world.run("create or replace table sink as select k from s where false");
                old = new;
            }
        }
        // While rows are only inserted, the appends are the difference too.
        world.run("create stream appends on view shown append_only = true");
        let old = world.snapshot();
        TABLES.repeat(2).into_iter().for_each(|table| world.insert(table));
        let expected = difference(&old, &world.snapshot());
        TABLES.into_iter().for_each(|table| drop(world.run(&format!("update {table} set v = 9"))));
        assert_eq!(world.read("appends"), expected);
    }
    assert!(compared > 100, "only {compared} rows changed");
}

#[test]
fn the_partners_of_changed_rows_are_looked_up() {
    let table = |name| {
        format!(
            "create table {name} as select id, (id * 7919) % 50000 as next, md5(id || '{name}') as note
               from (select seq8() as id from table(generator(rowcount => 50000)))"
        )
    };
    let (folder, database, mut connection) = prepared(&["a", "b", "c"].map(table).join(";"));
    let views = [
        "from a join b on a.next = b.id join c on b.next = c.id",
        "from a, c, (select * from b where id >= 0) b where a.next = b.id and a.id = c.next",
    ];
    for (nth, from) in views.iter().enumerate() {
        run(
            &mut connection,
            &format!("create view v{nth} as select a.note as a, b.note as b, c.note as c {from}"),
        );
    }
    database.maintain().unwrap();
    let cost = |source: &str| {
        let database = open(&folder);
        let (mut connection, before) = (Connection::new(&database).unwrap(), database.io_stats().bytes_read);
        let count = run(&mut connection, &format!("select count(a || b || c) from {source}"));
        (count, database.io_stats().bytes_read - before)
    };
    let one_table = cost("(select note as a, '' as b, '' as c from a)").1;
    for changed in ["a", "b", "c"] {
        for nth in 0..views.len() {
            run(&mut connection, &format!("create or replace stream s{nth} on view v{nth}"));
            run(
                &mut connection,
                &format!("create or replace stream a{nth} on view v{nth} append_only = true"),
            );
        }
        run(&mut connection, &format!("update {changed} set note = note || '!' where id in (7, 30000)"));
        run(&mut connection, &format!("insert into {changed} select * from {changed} where id = 99"));
        for stream in ["s0", "s1", "a0", "a1"] {
            // The first lookup by a column that isn't in order builds its index.
            cost(stream);
            let (count, bytes) = cost(stream);
            assert_eq!(count, if stream.starts_with('s') { "5" } else { "1" }, "{stream}, {changed}");
            assert!(
                bytes < one_table / 3,
                "{bytes} of {one_table} bytes for {stream}, after changing {changed}"
            );
        }
        run(&mut connection, &format!("delete from {changed} where id = 99"));
        run(&mut connection, &format!("insert into {changed} values (99, (99 * 7919) % 50000, 'back')"));
    }
}

#[test]
fn a_join_of_many_tables_has_a_plan_of_quadratic_size() {
    let joins: String = (1..12).map(|nth| format!(" join t t{nth} on t{}.id = t{nth}.id", nth - 1)).collect();
    let (_folder, _, mut connection) = prepared(&format!(
        "create table t (id int); create view v as select t0.id from t t0{joins};
         create stream s on view v; insert into t values (1)"
    ));
    assert_eq!(run(&mut connection, "explain select * from s").matches("FirnScan").count(), 2 * 12 * 12);
    assert_eq!(run(&mut connection, "select id, metadata$action from s"), "1 INSERT");
}

#[test]
fn a_stream_with_no_recorded_zone_is_in_utc_until_it_is_given_one() {
    let (_folder, database, mut connection) = prepared(
        "create table t (happened timestamp_ltz); create view v as select happened::date as day from t;
         create stream s on view v; insert into t values ('2026-01-01 23:30:00 +00:00');
         alter session set timezone = 'Asia/Tokyo'",
    );
    // The first release stored its streams so.
    database.write(|tx| tx.set_property(firndb::ObjectKind::Stream, "S", "time_zone", None)).unwrap();
    let rows = connection.execute("select day from s", &[]).unwrap();
    assert!(rows.notices()[0].contains("AT (STREAM => 'MAIN.PUBLIC.S')"), "{:?}", rows.notices());
    assert_eq!(cells(rows).unwrap(), [["2026-01-01"]]);

    run(&mut connection, "create or replace stream s on view v at (stream => 'MAIN.PUBLIC.S')");
    assert_eq!(run(&mut Connection::new(&database).unwrap(), "select day from s"), "2026-01-02");
}
