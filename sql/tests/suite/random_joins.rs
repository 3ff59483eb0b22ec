//! Random joins of tables that are large enough to be planned by cost give the answers that SQLite gives.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rusqlite::types::Value;

use crate::support::{prepared, run};

const QUERIES: u64 = 120;
/// Each table's rows. In each, `id` is a key and `a` and `b` mostly name rows of the others.
const TABLES: [usize; 4] = [5000, 1200, 300, 40];

fn script() -> Vec<String> {
    let mut random = StdRng::seed_from_u64(0);
    let mut statements = Vec::new();
    for (table, rows) in TABLES.into_iter().enumerate() {
        let mut key = |values: usize| match random.random_range(0..40) {
            0 => "null".to_owned(),
            // A stray key makes the range too wide for a bit for each value.
            1 if table == 2 => "-9000000000000".to_owned(),
            _ => random.random_range(0..values).to_string(),
        };
        let rows: Vec<_> =
            (0..rows).map(|id| format!("({id}, {}, {}, 't' || {})", key(1500), key(300), key(5))).collect();
        statements.push(format!("create table t{table} (id bigint, a bigint, b bigint, tag text)"));
        statements.push(format!("insert into t{table} values {}", rows.join(", ")));
    }
    statements
}

struct Query(StdRng);

impl Query {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    /// A relation with the tables' columns, in which `id` has no repeats.
    fn relation(&mut self) -> String {
        let table = self.pick(&["t0", "t1", "t1", "t2", "t2", "t3"]);
        match self.0.random_range(0..10) {
            0 => format!(
                "(select a as id, min(id) as a, count(*) as b, max(tag) as tag from {table} group by a)"
            ),
            1 => format!(
                "(select * from {table} where id % 3 = 0 union all select * from t3 where id % 3 = 1)"
            ),
            2 => format!("(select x.id, y.a, x.b, y.tag from {table} x left join t2 y on x.b = y.id)"),
            3 => "shared".to_owned(),
            _ => table.to_owned(),
        }
    }

    /// A column of one of the first `relations`.
    fn column(&mut self, relations: usize) -> String {
        format!("r{}.{}", self.0.random_range(0..relations), self.pick(&["id", "a", "b"]))
    }

    fn link(&mut self, own: &str, relations: usize) -> String {
        let (first, second) = (self.column(relations), self.column(relations));
        match self.0.random_range(0..10) {
            0 => format!("{own}.id = {first} and {own}.b <> {second}"),
            1 => format!("{own}.id = {first} + {second}"),
            2 => format!("{own}.id = coalesce({first}, 7)"),
            3 => format!("{own}.id = {first} and {own}.b % 2 = {second} % 2"),
            4 => format!("{own}.a = {first}"),
            _ => format!("{own}.id = {first}"),
        }
    }

    fn filter(&mut self, relations: usize) -> String {
        let (column, other) = (self.column(relations), self.column(relations));
        let not = self.pick(&["", "not "]);
        match self.0.random_range(0..7) {
            0 => format!(
                "{not}exists (select 1 from {} s where {})",
                self.relation(),
                self.link("s", relations)
            ),
            1 => format!("{column} {not}in (select a from {} s where id < 30)", self.relation()),
            2 => format!("({column} < 90 or {not}exists (select 1 from t2 s where s.a = {other}))"),
            3 => format!("({column} is null or {other} > 50)"),
            4 => format!("coalesce({column}, 0) < 200"),
            _ => format!("{column} between 20 and 260"),
        }
    }

    fn text(&mut self) -> String {
        let relations = self.pick(&[2, 3, 3, 4, 4, 5, 6, 12]);
        let mut from = format!("{} r0", self.relation());
        for at in 1..relations {
            let kind = match relations {
                12 => self.pick(&["left", "left", "left", "inner"]),
                _ => self.pick(&["inner", "inner", "inner", "inner", "left", "left", "right", "full"]),
            };
            from +=
                &format!(" {kind} join {} r{at} on {}", self.relation(), self.link(&format!("r{at}"), at));
        }
        let filters: Vec<_> =
            (0..self.pick(&[0, 1, 1, 2])).map(|_| format!(" and {}", self.filter(relations))).collect();
        let (tag, first, second) =
            (self.0.random_range(0..relations), self.column(relations), self.column(relations));
        format!(
            "with shared as (select x.id, x.a, y.b, y.tag from t1 x join t2 y on x.b = y.id)
             select r{tag}.tag, count(*), sum({first} % 1000), count({second}) from {from} where true{}
             group by r{tag}.tag order by 1 nulls last",
            filters.concat()
        )
    }
}

fn answer(sqlite: &rusqlite::Connection, query: &str) -> String {
    let cell = |value| match value {
        Value::Integer(number) => number.to_string(),
        Value::Text(text) => text,
        _ => "NULL".to_owned(),
    };
    let mut statement = sqlite.prepare(query).unwrap();
    let rows = statement.query_map([], |row| Ok([0, 1, 2, 3].map(|at| cell(row.get_unwrap(at))).join(" ")));
    rows.unwrap().map(Result::unwrap).collect::<Vec<_>>().join(", ")
}

#[test]
fn random_joins_give_what_sqlite_gives() {
    let script = script().join(";");
    let (_folder, database, mut sql) = prepared(&script);
    database.maintain().unwrap();
    let sqlite = rusqlite::Connection::open_in_memory().unwrap();
    sqlite.execute_batch(&script).unwrap();
    for (table, column) in (0..TABLES.len()).flat_map(|table| [(table, "id"), (table, "a")]) {
        sqlite.execute_batch(&format!("create index t{table}_{column} on t{table} ({column})")).unwrap();
    }
    let mut with_rows = 0;
    for seed in 0..QUERIES {
        let query = Query(StdRng::seed_from_u64(seed)).text();
        let expected = answer(&sqlite, &query);
        assert_eq!(run(&mut sql, &query), expected, "seed {seed}: {query}");
        with_rows += u64::from(!expected.is_empty());
    }
    assert!(with_rows > QUERIES / 2, "only {with_rows} queries gave rows");
}
