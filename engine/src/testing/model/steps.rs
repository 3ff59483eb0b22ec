//! Each operation, done to the engine and to the oracle.

use super::operation::{Failure, Step};
use super::oracle::Serial;
use super::rows::{collect, to_batch};
use super::writes::{Share, Where, Write};
use super::{Model, Open, TABLES, check, create_stream, table_name};
use crate::{Counts, Error, ErrorKind};

const MOST_OPEN: usize = 3;

impl Model {
    pub(super) fn take_step(&mut self, step: &Step) {
        match *step {
            Step::Commit { tx } => self.commit(tx),
            Step::Begin => self.begin(),
            Step::Write { tx, table, ref write } => self.write(tx, table, write),
            Step::Fail { tx, table, ref failure } => self.fail(tx, table, failure),
            Step::Consume { tx, stream, limit, key, cut } => {
                self.consume(tx, stream, limit.unwrap_or(u64::MAX), key, cut);
            }
            Step::ReadInTransaction { tx, table, stream, filter } => {
                self.read_in_transaction(tx, table, stream, filter);
            }
            Step::RollBack { tx } => self.roll_back(tx),
            Step::ReadWithToken { stream, limit } => self.read_with_token(stream, limit.unwrap_or(u64::MAX)),
            Step::Acknowledge { token } => self.acknowledge(token),
            Step::RecreateStream { stream } => self.recreate_stream(stream),
            Step::Maintain => self.database().maintain().unwrap(),
            Step::Reopen => self.reopen(),
            Step::CheckOldSnapshot => self.check_old_snapshot(),
        }
    }

    /// The place of an open transaction. One begins if there is none.
    fn transaction(&mut self, which: usize) -> usize {
        if self.open.is_empty() {
            self.begin();
        }
        which % self.open.len()
    }

    fn begin(&mut self) {
        if self.open.len() < MOST_OPEN {
            let tx = self.database().begin().unwrap();
            self.open.push(Open { tx, draft: self.oracle.begin() });
        }
    }

    fn write(&mut self, which: usize, table: usize, write: &Write) {
        let which = self.transaction(which);
        let Open { tx, draft } = &mut self.open[which];
        let (name, table) = (table_name(table), &mut draft.tables[table]);
        let statement = write.statement(&table.rows, &mut self.next_key);
        let (before, Counts { inserted, updated, deleted, .. }) =
            (table.effect.counts, statement.run(tx, name).unwrap());
        statement.apply(table, || {
            self.serials += 1;
            Serial(self.serials)
        });
        assert_eq!((before.0 + inserted, before.1 + updated, before.2 + deleted), table.effect.counts);
    }

    /// A statement that fails late, of which the oracle hears nothing.
    fn fail(&mut self, which: usize, table: usize, failure: &Failure) {
        let which = self.transaction(which);
        let Open { tx, draft } = &mut self.open[which];
        let (name, rows) = (table_name(table), &draft.tables[table].rows);
        let outcome = match failure {
            Failure::BrokenSource(new) => {
                tx.overwrite(name, [Ok(to_batch(&new.rows(&mut self.next_key))), Err("the source broke")])
            }
            Failure::RepeatedKey(new) => {
                let new = new.rows(&mut self.next_key);
                let Some(first) = new.get(..1) else { return };
                tx.mirror(name, &["id"], [to_batch(&new), to_batch(first)])
            }
            Failure::AfterOtherWork { write, stream } => tx.atomically(|tx| {
                write.statement(rows, &mut self.next_key).run(tx, name).unwrap();
                tx.consume(self.oracle.commits[0].streams[*stream].name.as_str()).unwrap();
                tx.truncate("missing")
            }),
        };
        outcome.unwrap_err();
        check::scan(tx, name, None, rows);
    }

    fn consume(&mut self, which: usize, index: usize, limit: u64, key: &str, cut: Share) {
        let which = self.transaction(which);
        let Open { tx, draft } = &mut self.open[which];
        let stream = &self.oracle.commits[draft.start].streams[index];
        if stream.replica.is_some() && draft.offsets.contains_key(&index) {
            return;
        }
        let end = self.oracle.end_of_read(stream, draft.start, limit);
        let changes = tx.consume_up_to(stream.name.as_str(), limit).unwrap();
        self.checker.changes(changes.clone(), &self.oracle, stream, end);
        draft.offsets.entry(index).and_modify(|known| *known = end.max(*known)).or_insert(end);
        let Some(replica) = &stream.replica else { return };
        // In pieces, so that a key's new owner and its old one come in different calls.
        for batch in collect(changes) {
            let cut = cut.of(batch.num_rows());
            for piece in [batch.slice(0, cut), batch.slice(cut, batch.num_rows() - cut)] {
                draft.wrote_replica |= piece.num_rows() > 0;
                tx.apply_changes(replica.as_str(), &[key], [piece]).unwrap();
            }
        }
    }

    fn read_in_transaction(&mut self, which: usize, table: usize, stream: usize, filter: Where) {
        let which = self.transaction(which);
        let Open { tx, draft } = &self.open[which];
        let rows = &draft.tables[table].rows;
        check::scan(tx, table_name(table), Some(&filter.condition(rows)), rows);
        self.checker.stream(tx, &self.oracle, draft.start, stream);
    }

    pub(super) fn commit(&mut self, which: usize) {
        if self.open.is_empty() {
            return;
        }
        let which = self.transaction(which);
        let Open { tx, draft } = self.open.remove(which);
        let (before, consumed) = (self.oracle.now(), draft.offsets.clone());
        let is_expected = self.oracle.commit(draft);
        let outcome = tx.commit();
        let expected = if is_expected { Ok(()) } else { Err(ErrorKind::Conflict) };
        assert_eq!(outcome.as_ref().map_err(Error::kind).copied(), expected, "{outcome:?}");
        *(if is_expected { &mut self.commits } else { &mut self.conflicts }) += 1;

        let (snapshot, now) = (self.database().snapshot().unwrap(), self.oracle.now());
        let latest = &self.oracle.commits[now];
        for table in
            (0..TABLES.len()).filter(|table| now > before && !latest.tables[*table].effect.is_empty())
        {
            self.checker.table(&snapshot, &self.oracle, now, table);
        }
        consumed.keys().for_each(|stream| check::replica(&snapshot, &self.oracle, &latest.streams[*stream]));
    }

    fn roll_back(&mut self, which: usize) {
        let which = self.transaction(which);
        self.open.remove(which);
    }

    fn read_with_token(&mut self, index: usize, limit: u64) {
        let snapshot = self.database().snapshot().unwrap();
        let stream = &self.oracle.commits[self.oracle.now()].streams[index];
        let end = self.oracle.end_of_read(stream, self.oracle.now(), limit);
        let changes = snapshot.read_stream_up_to(stream.name.as_str(), limit).unwrap();
        if stream.replica.is_none() {
            self.tokens.push((index, end, changes.token().to_string().parse().unwrap()));
        }
        self.checker.changes(changes, &self.oracle, stream, end);
    }

    fn acknowledge(&mut self, which: usize) {
        if self.tokens.is_empty() {
            return;
        }
        let (index, end, token) = self.tokens.swap_remove(which % self.tokens.len());
        let stream = &self.oracle.commits[self.oracle.now()].streams[index];
        if end == stream.offset {
            // It may move over maintenance alone, which the oracle knows nothing of.
            return;
        }
        if end > stream.offset {
            let mut draft = self.oracle.begin();
            draft.offsets.insert(index, end);
            assert!(self.oracle.commit(draft));
        }
        self.database().acknowledge(&token).unwrap();
    }

    /// Starts a replica again from initial rows.
    fn recreate_stream(&mut self, index: usize) {
        let (db, now) = (self.database(), self.oracle.now());
        let Some(replica) = self.oracle.commits[now].streams[index].replica.clone() else { return };
        let stream = &mut self.oracle.next_commit().streams[index];
        (stream.initial_rows, stream.offset, stream.changed) = (true, now, now + 1);
        let mut tx = db.begin().unwrap();
        tx.drop_stream(stream.name.as_str()).unwrap();
        create_stream(&mut tx, stream).unwrap();
        tx.truncate(replica.as_str()).unwrap();
        tx.commit().unwrap();
    }

    pub(super) fn reopen(&mut self) {
        (self.open, self.old_snapshot, self.handles) = Default::default();
        self.open_handles();
        let snapshot = self.database().snapshot().unwrap();
        self.checker.everything(&snapshot, &self.oracle, self.oracle.now());
    }

    fn check_old_snapshot(&mut self) {
        let now = (self.database().snapshot().unwrap(), self.oracle.now());
        if let Some((snapshot, at)) = self.old_snapshot.replace(now) {
            self.checker.everything(&snapshot, &self.oracle, at);
        }
    }
}
