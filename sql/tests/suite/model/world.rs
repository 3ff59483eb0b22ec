//! The connections and the oracle, moved in step and compared.

use std::collections::BTreeMap;

use firndb::Database;
use firndb_sql::Connection;
use rand::prelude::*;
use tempfile::TempDir;

use super::oracle::{Commit, Draft, Oracle, Serial, Stream, Table};
use super::rows::{Action, Row};
use super::statement::{Expected, Writer};
use crate::support::{cells, open, run};

const CONNECTIONS: usize = 3;
const CONFLICT: &str = "000625";

pub struct World {
    /// Each with its open transaction.
    connections: Vec<(Connection, Option<Draft>)>,
    handles: Vec<Database>,
    folder: TempDir,
    oracle: Oracle,
    writer: Writer,
    row_ids: BTreeMap<Serial, String>,
}

impl World {
    pub fn new(seed: u64, size: i64) -> Self {
        let key = if seed.is_multiple_of(2) { "id" } else { "tag" };
        let mut world = Self {
            connections: Vec::new(),
            handles: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
            oracle: Oracle {
                commits: vec![Commit { tables: vec![Table::default(); 2], streams: Vec::new() }],
            },
            writer: Writer { random: StdRng::seed_from_u64(seed), key, size, serials: 0 },
            row_ids: BTreeMap::new(),
        };
        world.reopen();
        world.query(0, "create table t0 (id int not null, tag text, v int)");
        world.query(0, &format!("create table t1 (id int not null, tag text, v int, primary key ({key}))"));
        for table in 0..2 {
            world.create_stream(table, false, false);
            world.create_stream(table, true, false);
            world.write(0, |world, draft| world.writer.fill(draft, table));
            world.create_stream(table, false, true);
        }
        world
    }

    fn create_stream(&mut self, table: usize, append_only: bool, initial_rows: bool) {
        let name = format!("s{}", self.oracle.commits[self.oracle.now()].streams.len());
        let options = format!("append_only = {append_only} show_initial_rows = {initial_rows}");
        self.query(0, &format!("create table copy_{name} (id int, tag text, v int, row_id text)"));
        self.query(0, &format!("create stream {name} on table t{table} {options}"));
        let (offset, replica) = (self.oracle.now() + 1, Some(format!("copy_{name}")));
        let stream = Stream { name, table, append_only, initial_rows, replica, offset, changed: offset };
        self.oracle.next_commit().streams.push(stream);
    }

    /// Open transactions are lost.
    fn reopen(&mut self) {
        println!("reopen");
        self.connections.clear();
        self.handles.clear();
        self.handles.extend([open(&self.folder), open(&self.folder)]);
        let connect = |at: usize| (Connection::new(&self.handles[at % 2]).unwrap(), None);
        self.connections = (0..CONNECTIONS).map(connect).collect();
    }

    pub fn step(&mut self) {
        let (who, stream) = (self.writer.below(CONNECTIONS), self.writer.below(6));
        let is_open = self.connections[who].1.is_some();
        match self.writer.below(40) {
            0 => self.reopen(),
            1..3 => self.handles[who % 2].maintain().unwrap(),
            3 if is_open => {
                self.expect(who, "rollback", &Ok(Vec::new()));
                self.connections[who].1 = None;
            }
            3..13 if is_open => self.commit(who),
            3..13 => {
                self.expect(who, "begin", &Ok(Vec::new()));
                self.connections[who].1 = Some(self.oracle.begin());
            }
            13..18 => self.consume(who, stream),
            18 => {
                // It fails, so the stream must stay.
                let rows = format!("select id, tag, v from s{stream} union all select null, 'k', 0");
                self.expect(who, &format!("insert into t0 {rows}"), &Err("100072"));
            }
            19..22 => self.check(who, stream),
            _ => self.write(who, |world, draft| world.writer.write(draft)),
        }
        let (connection, draft) = &self.connections[who];
        assert_eq!(connection.in_transaction(), draft.is_some());
    }

    pub fn finish(mut self) {
        for who in 0..CONNECTIONS {
            self.commit(who);
        }
        for stream in 0..6 {
            self.check(0, stream);
            self.consume(1, stream);
            self.check(2, stream);
        }
        let mut ids: Vec<_> = self.row_ids.iter().map(|(serial, id)| (id, serial)).collect();
        ids.sort();
        assert!(ids.windows(2).all(|pair| pair[0].0 != pair[1].0), "two rows share an ID");
    }

    fn commit(&mut self, who: usize) {
        let commits = self.connections[who].1.take().is_none_or(|draft| self.oracle.commit(draft));
        self.expect(who, "commit", &if commits { Ok(Vec::new()) } else { Err(CONFLICT) });
    }

    fn draft(&self, who: usize) -> Draft {
        self.connections[who].1.clone().unwrap_or_else(|| self.oracle.begin())
    }

    fn write(&mut self, who: usize, make: impl FnOnce(&mut Self, &mut Draft) -> (String, Expected)) {
        let mut draft = self.draft(who);
        let (sql, expected) = make(self, &mut draft);
        self.expect(who, &sql, &expected);
        match &mut self.connections[who].1 {
            Some(open) => *open = draft,
            None => assert!(self.oracle.commit(draft)),
        }
    }

    fn consume(&mut self, who: usize, at: usize) {
        self.write(who, |world, draft| {
            let stream = &world.oracle.commits[draft.start].streams[at];
            let changes = world.oracle.changes(stream, draft.start);
            let count = |wanted| changes.iter().filter(|(_, action, _)| *action == wanted).count() as u64;
            let end = if stream.initial_rows { stream.offset } else { draft.start };
            // A second time, the stream gives the same rows, and the replica has its inserts and deletes.
            let first = u64::from(draft.offsets.insert(at, end).is_none());
            draft.wrote_replica |= !changes.is_empty();
            let sql = format!(
                "merge into copy_s{at} r using (
                   select * from s{at}
                   qualify row_number() over (partition by metadata$row_id order by metadata$action desc) = 1
                 ) s on r.row_id = s.metadata$row_id
                 when matched and s.metadata$action = 'DELETE' then delete
                 when matched and s.metadata$isupdate then update set v = s.v
                 when not matched and s.metadata$action = 'INSERT'
                   then insert values (s.id, s.tag, s.v, s.metadata$row_id)"
            );
            let (inserted, deleted) = (first * count(Action::Insert), first * count(Action::Delete));
            (sql, Ok(vec![inserted, count(Action::AfterUpdate), deleted]))
        });
    }

    /// Compares a stream, its table and its replica, as one connection sees them.
    fn check(&mut self, who: usize, at: usize) {
        let draft = self.draft(who);
        let stream = self.oracle.commits[draft.start].streams[at].clone();
        self.check_rows(
            who,
            &format!("t{}", stream.table),
            draft.tables[stream.table].rows.values().copied(),
        );

        let mut ids = BTreeMap::<_, Vec<_>>::new();
        for row in self.query(who, &format!("select * from s{at}")) {
            ids.entry((Action::parse(&row[3], &row[4]), Row::parse(&row))).or_default().push(row[5].clone());
        }
        let mut serials = BTreeMap::<_, Vec<_>>::new();
        for (serial, action, row) in self.oracle.changes(&stream, draft.start) {
            serials.entry((action, row)).or_default().push(serial);
        }
        let has_rows = !serials.is_empty();
        for (change, serials) in serials {
            let ids = ids.remove(&change).unwrap_or_default();
            assert_eq!(ids.len(), serials.len(), "{change:?} in s{at}");
            if let [serial] = serials[..] {
                self.row_ids.entry(serial).or_insert_with(|| ids[0].clone());
            }
            let mut known = serials.iter().filter_map(|serial| self.row_ids.get(serial));
            assert!(known.all(|id| ids.contains(id)), "{change:?} in s{at} has a new row ID");
        }
        assert_eq!(ids.first_key_value(), None, "s{at} has too much");
        if has_rows {
            let has_data = format!("select iff(system$stream_has_data('s{at}'), 1, 0)");
            assert_eq!(run(&mut self.connections[who].0, &has_data), "1");
        }

        // The replica holds what a stream from the very start would give, up to this one's offset.
        let delivered = draft.offsets.get(&at).copied().or((!stream.initial_rows).then_some(stream.offset));
        let whole = Stream { offset: 0, initial_rows: false, ..stream };
        let rows = self.oracle.changes(&whole, delivered.unwrap_or(0));
        self.check_rows(who, &whole.replica.unwrap(), rows.into_iter().map(|(_, _, row)| row));
    }

    fn check_rows(&mut self, who: usize, table: &str, expected: impl Iterator<Item = Row>) {
        let mut surplus = BTreeMap::<Row, i64>::new();
        for row in self.query(who, &format!("select id, tag, v from {table}")) {
            *surplus.entry(Row::parse(&row)).or_default() += 1;
        }
        expected.for_each(|row| *surplus.entry(row).or_default() -= 1);
        let wrong: Vec<_> = surplus.into_iter().filter(|(_, count)| *count != 0).take(5).collect();
        assert_eq!(wrong, [], "rows too many or too few in {table}");
    }

    fn query(&mut self, who: usize, sql: &str) -> Vec<Vec<String>> {
        println!("{who}: {sql}");
        self.connections[who].0.execute(sql, &[]).and_then(cells).unwrap()
    }

    fn expect(&mut self, who: usize, sql: &str, expected: &Expected) {
        println!("{who}: {sql} -- {expected:?}");
        match (self.connections[who].0.execute(sql, &[]).and_then(cells), expected) {
            (Ok(rows), Ok(counts)) => {
                let found = rows[0].iter().take(counts.len()).map(|count| count.parse().unwrap());
                assert_eq!(&found.collect::<Vec<u64>>(), counts);
            }
            (Err(error), Err(code)) => assert_eq!(error.code(), *code, "{error}"),
            (outcome, _) => panic!("{outcome:?} for {expected:?}"),
        }
    }
}
