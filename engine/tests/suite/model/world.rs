//! One run: the engine and the oracle side by side, and the steps that move both.

use firndb::{Database, ErrorKind, Options, Snapshot, StreamOptions, TableOptions, Token, Transaction};
use tempfile::TempDir;

use super::check::{self, Checker};
use super::generate::{Generator, Size};
use super::oracle::{Commit, Draft, Moment, Oracle, Serial, Stream, Table};
use super::rows::to_batch;
use super::{TABLES, table_name};
use crate::support::{collect, tally};

const MOST_OPEN: usize = 3;

/// A step and how often it is taken.
type Step = (usize, fn(&mut World));

const STEPS: &[Step] = &[
    (8, World::begin),
    (30, World::write),
    (3, World::fail),
    (9, World::consume),
    (4, World::read_in_transaction),
    (20, World::commit),
    (1, World::roll_back),
    (3, World::read_with_token),
    (3, World::acknowledge),
    (1, World::recreate_stream),
    (5, World::maintain),
    (1, World::reopen),
    (2, World::check_old_snapshot),
];

struct Open {
    tx: Transaction,
    draft: Draft,
}

pub struct World {
    open: Vec<Open>,
    old_snapshot: Option<(Snapshot, Moment)>,
    handles: Vec<Database>,
    folder: TempDir,
    background: bool,
    oracle: Oracle,
    checker: Checker,
    pub generator: Generator,
    /// Reads that have yet to be acknowledged: the stream, the end and the token.
    tokens: Vec<(usize, Moment, Token)>,
    serials: u64,
    pub commits: usize,
    pub conflicts: usize,
}

impl World {
    pub fn new(seed: u64, size: Size) -> Self {
        let streams = (0..TABLES.len()).flat_map(streams_on).collect();
        let mut world = Self {
            open: Vec::new(),
            old_snapshot: None,
            handles: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
            background: seed % 4 == 3,
            oracle: Oracle {
                commits: vec![Commit { tables: vec![Table::default(); TABLES.len()], streams }],
            },
            checker: Checker::default(),
            generator: Generator::new(seed, size),
            tokens: Vec::new(),
            serials: 0,
            commits: 0,
            conflicts: 0,
        };
        world.open_handles();
        let (schema, streams) = (to_batch(&[]).schema(), &world.oracle.commits[0].streams);
        let mut tx = world.handles[0].begin().unwrap();
        tx.create_table(TABLES[0], &schema).unwrap();
        tx.create_table_with(TABLES[1], &schema, TableOptions::default().key(&["tag"]).favour_size(true))
            .unwrap();
        streams
            .iter()
            .flat_map(|s| &s.replica)
            .for_each(|name| tx.create_table(name.as_str(), &schema).unwrap());
        tx.commit().unwrap();
        world.handles[0].write(|tx| streams.iter().try_for_each(|stream| create_stream(tx, stream))).unwrap();
        world
    }

    pub fn step(&mut self) {
        let mut roll = self.generator.below(STEPS.iter().map(|(weight, _)| weight).sum());
        for (weight, step) in STEPS {
            match roll.checked_sub(*weight) {
                Some(rest) => roll = rest,
                None => return step(self),
            }
        }
    }

    pub fn finish(&mut self) {
        while !self.open.is_empty() {
            self.commit();
        }
        self.reopen();
    }

    fn open_handles(&mut self) {
        let options = Options::default().background_maintenance(self.background);
        let open =
            |plain| Database::open_with(self.folder.path(), options.clone().plain_reads(plain)).unwrap();
        self.handles = vec![open(false), open(true)];
    }

    fn handle(&mut self) -> Database {
        self.handles[self.generator.below(self.handles.len())].clone()
    }

    fn any_table(&mut self) -> usize {
        usize::from(self.generator.one_in(4))
    }

    fn any_stream(&mut self) -> usize {
        self.generator.below(self.oracle.commits[0].streams.len())
    }

    fn any_transaction(&mut self) -> usize {
        if self.open.is_empty() {
            self.begin();
        }
        self.generator.below(self.open.len())
    }

    fn any_limit(&mut self) -> u64 {
        if self.generator.one_in(2) { u64::MAX } else { 1 + self.generator.amount() as u64 }
    }

    fn begin(&mut self) {
        if self.open.len() < MOST_OPEN {
            println!("{}: begin at {}", self.open.len(), self.oracle.now());
            let tx = self.handle().begin().unwrap();
            self.open.push(Open { tx, draft: self.oracle.begin() });
        }
    }

    fn write(&mut self) {
        let (which, table) = (self.any_transaction(), self.any_table());
        let Open { tx, draft } = &mut self.open[which];
        let (name, table) = (table_name(table), &mut draft.tables[table]);
        let statement = self.generator.statement(&table.rows);
        println!("{which}: {name}: {}", statement.describe());
        let (before, (inserted, updated, deleted)) =
            (table.effect.counts, tally(statement.run(tx, name).unwrap()));
        statement.apply(table, || {
            self.serials += 1;
            Serial(self.serials)
        });
        assert_eq!((before.0 + inserted, before.1 + updated, before.2 + deleted), table.effect.counts);
    }

    /// A statement that fails late, of which the oracle hears nothing.
    fn fail(&mut self) {
        let (which, table, stream) = (self.any_transaction(), self.any_table(), self.any_stream());
        let Open { tx, draft } = &mut self.open[which];
        let (name, rows) = (table_name(table), &draft.tables[table].rows);
        println!("{which}: {name}: fail");
        let new = to_batch(&self.generator.new_rows());
        let outcome = match self.generator.below(3) {
            0 => tx.overwrite(name, [Ok(new), Err("the source broke")]),
            1 if new.num_rows() > 0 => tx.mirror(name, &["id"], [new.clone(), new.slice(0, 1)]),
            _ => tx.atomically(|tx| {
                self.generator.statement(rows).run(tx, name).unwrap();
                tx.consume(self.oracle.commits[0].streams[stream].name.as_str()).unwrap();
                tx.truncate("missing")
            }),
        };
        outcome.unwrap_err();
        check::scan(tx, name, None, rows);
    }

    fn consume(&mut self) {
        let (which, index, limit) = (self.any_transaction(), self.any_stream(), self.any_limit());
        let Open { tx, draft } = &mut self.open[which];
        let stream = &self.oracle.commits[draft.start].streams[index];
        if stream.replica.is_some() && draft.offsets.contains_key(&index) {
            return;
        }
        println!("{which}: consume {} up to {limit}", stream.name);
        let end = self.oracle.end_of_read(stream, draft.start, limit);
        let changes = tx.consume_up_to(stream.name.as_str(), limit).unwrap();
        self.checker.changes(changes.clone(), &self.oracle, stream, end);
        draft.offsets.entry(index).and_modify(|known| *known = end.max(*known)).or_insert(end);
        let Some(replica) = &stream.replica else { return };
        // In pieces, so that a key's new owner and its old one come in different calls.
        let key = if self.generator.one_in(2) { "id" } else { "tag" };
        for batch in collect(changes) {
            let cut = self.generator.below(batch.num_rows() + 1);
            for piece in [batch.slice(0, cut), batch.slice(cut, batch.num_rows() - cut)] {
                draft.wrote_replica |= piece.num_rows() > 0;
                tx.apply_changes(replica.as_str(), &[key], [piece]).unwrap();
            }
        }
    }

    fn read_in_transaction(&mut self) {
        let (which, table, stream) = (self.any_transaction(), self.any_table(), self.any_stream());
        let Open { tx, draft } = &self.open[which];
        let rows = &draft.tables[table].rows;
        check::scan(tx, table_name(table), Some(&self.generator.condition(rows)), rows);
        self.checker.stream(tx, &self.oracle, draft.start, stream);
    }

    fn commit(&mut self) {
        if self.open.is_empty() {
            return;
        }
        let which = self.any_transaction();
        let Open { tx, draft } = self.open.remove(which);
        let (before, consumed) = (self.oracle.now(), draft.offsets.clone());
        let is_expected = self.oracle.commit(draft);
        println!("{which}: commit, to succeed: {is_expected}");
        let outcome = tx.commit();
        let expected = if is_expected { Ok(()) } else { Err(ErrorKind::Conflict) };
        assert_eq!(outcome.as_ref().map_err(firndb::Error::kind).copied(), expected, "{outcome:?}");
        *(if is_expected { &mut self.commits } else { &mut self.conflicts }) += 1;

        let (snapshot, now) = (self.handle().snapshot().unwrap(), self.oracle.now());
        let latest = &self.oracle.commits[now];
        for table in
            (0..TABLES.len()).filter(|table| now > before && !latest.tables[*table].effect.is_empty())
        {
            self.checker.table(&snapshot, &self.oracle, now, table);
        }
        consumed.keys().for_each(|stream| check::replica(&snapshot, &self.oracle, &latest.streams[*stream]));
    }

    fn roll_back(&mut self) {
        let which = self.any_transaction();
        println!("{which}: roll back");
        self.open.remove(which);
    }

    fn read_with_token(&mut self) {
        let (index, limit, snapshot) =
            (self.any_stream(), self.any_limit(), self.handle().snapshot().unwrap());
        let stream = &self.oracle.commits[self.oracle.now()].streams[index];
        let end = self.oracle.end_of_read(stream, self.oracle.now(), limit);
        let changes = snapshot.read_stream_up_to(stream.name.as_str(), limit).unwrap();
        if stream.replica.is_none() {
            self.tokens.push((index, end, changes.token().to_string().parse().unwrap()));
        }
        self.checker.changes(changes, &self.oracle, stream, end);
    }

    fn acknowledge(&mut self) {
        if self.tokens.is_empty() {
            return;
        }
        let (index, end, token) = self.tokens.swap_remove(self.generator.below(self.tokens.len()));
        let stream = &self.oracle.commits[self.oracle.now()].streams[index];
        if end == stream.offset {
            // It may move over maintenance alone, which the oracle knows nothing of.
            return;
        }
        println!("acknowledge {} up to {end}", stream.name);
        if end > stream.offset {
            let mut draft = self.oracle.begin();
            draft.offsets.insert(index, end);
            assert!(self.oracle.commit(draft));
        }
        self.handle().acknowledge(&token).unwrap();
    }

    /// Starts a replica again from initial rows.
    fn recreate_stream(&mut self) {
        let (index, db, now) = (self.any_stream(), self.handle(), self.oracle.now());
        let Some(replica) = self.oracle.commits[now].streams[index].replica.clone() else { return };
        let stream = &mut self.oracle.next_commit().streams[index];
        (stream.initial_rows, stream.offset, stream.changed) = (true, now, now + 1);
        println!("recreate {}", stream.name);
        let mut tx = db.begin().unwrap();
        tx.drop_stream(stream.name.as_str()).unwrap();
        create_stream(&mut tx, stream).unwrap();
        tx.truncate(replica.as_str()).unwrap();
        tx.commit().unwrap();
    }

    fn maintain(&mut self) {
        println!("maintain");
        self.handle().maintain().unwrap();
    }

    fn reopen(&mut self) {
        println!("reopen");
        (self.open, self.old_snapshot, self.handles) = Default::default();
        self.open_handles();
        let snapshot = self.handle().snapshot().unwrap();
        self.checker.everything(&snapshot, &self.oracle, self.oracle.now());
    }

    fn check_old_snapshot(&mut self) {
        let now = (self.handle().snapshot().unwrap(), self.oracle.now());
        if let Some((snapshot, at)) = self.old_snapshot.replace(now) {
            println!("check the snapshot at {at}");
            self.checker.everything(&snapshot, &self.oracle, at);
        }
    }
}

fn streams_on(table: usize) -> [Stream; 4] {
    let stream = |kind: &str, append_only, initial_rows, has_replica: bool| {
        let name = format!("{}_{kind}", table_name(table));
        let replica = has_replica.then(|| format!("{name}_replica"));
        Stream { name, table, append_only, initial_rows, replica, offset: 0, changed: 0 }
    };
    [
        stream("standard", false, false, true),
        stream("initial", false, true, true),
        stream("outside", false, false, false),
        stream("appends", true, false, false),
    ]
}

fn create_stream(tx: &mut Transaction, stream: &Stream) -> firndb::Result<()> {
    let options = StreamOptions::default().append_only(stream.append_only).initial_rows(stream.initial_rows);
    tx.create_stream_with(stream.name.as_str(), table_name(stream.table), options)
}
