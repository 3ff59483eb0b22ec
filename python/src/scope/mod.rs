//! Reads and writes, in an open transaction or each in its own.

mod calls;
mod transactions;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::SystemTime;

use arrow::datatypes::Fields;
use firndb::{Counts, Database, Evolution, Name, Snapshot, Transaction};
use firndb_sql::Connection;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::arrays::guides_values;
use crate::database::Handle;
use crate::error::{Failure, Result};
use crate::guarded::Guarded;
use crate::input::Input;
use crate::interrupt::{self, released};
use crate::loose::Destination;
use crate::session;
use crate::writes::{Note, Target, Write, Written};

/// Rows inserted, updated and deleted, and the warnings to give now.
type Changed = ((u64, u64, u64), Vec<Note>);

/// Whether to evolve, to ignore extra columns, and to keep nothing.
type Rules = (bool, bool, bool);

/// A commit's number, its time, and the version that it gave each table.
type Commit = (Option<u64>, Option<SystemTime>, BTreeMap<String, u64>);

#[pyclass(frozen, module = "firndb._native")]
pub(crate) struct Scope {
    handle: Py<Handle>,
    open: Option<Open>,
}

struct Open {
    transaction: Guarded<Transaction>,
    /// The session for the transaction's SQL. It is made at the first statement.
    connection: Guarded<Option<Connection>>,
    /// The warnings to give if the transaction commits.
    notes: Mutex<Vec<Note>>,
    committed: OnceLock<Commit>,
}

impl Scope {
    fn name(&self, text: &str) -> Name {
        self.handle.get().name(text)
    }

    fn read<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Snapshot) -> firndb::Result<T> + Send,
    ) -> Result<T> {
        released(py, || match &self.open {
            Some(open) => open.transaction.with(|transaction| Ok(work(transaction)?)),
            None => Ok(work(&self.handle.get().database()?.snapshot()?)?),
        })
    }

    fn write<T: Send>(
        &self,
        py: Python<'_>,
        mut work: impl FnMut(&mut Transaction) -> firndb::Result<T> + Send,
    ) -> Result<T> {
        let work = move |transaction: &mut Transaction| {
            let outcome = work(transaction)?;
            // If Ctrl-C came after the work's last check, this one still keeps the write from committing.
            interrupt::check()?;
            Ok(outcome)
        };
        released(py, || match &self.open {
            Some(open) => open.transaction.with(|transaction| Ok(transaction.atomically(work)?)),
            None => Ok(self.handle.get().database()?.write(work)?),
        })
    }

    /// Counts a write. Its warnings wait for the commit, unless nothing of it is kept.
    fn changed(&self, table: &str, written: &Written, is_dry_run: bool) -> Changed {
        let Counts { inserted, updated, deleted, .. } = written.counts;
        let mut notes: Vec<_> = written.notes(table).collect();
        if is_dry_run {
            notes.iter_mut().for_each(|(_, text)| text.push_str(" (dry run)"));
        } else if let Some(open) = &self.open {
            open.notes.lock().append(&mut notes);
        }
        ((inserted, updated, deleted), notes)
    }

    fn write_rows(
        &self,
        py: Python<'_>,
        table: &str,
        write: Write,
        rules: Rules,
        input: impl Fn(&Destination) -> Result<Input>,
    ) -> Result<Changed> {
        Ok(self.changed(table, &self.written(py, &self.name(table), write, rules, input)?, rules.2))
    }

    /// Runs a write of rows. `input` converts them for the table's columns.
    fn written(
        &self,
        py: Python<'_>,
        table: &Name,
        write: Write,
        (evolve, ignore_extra, is_dry_run): Rules,
        input: impl Fn(&Destination) -> Result<Input>,
    ) -> Result<Written> {
        let evolution = Evolution::default().evolve(evolve).ignore_extra(ignore_extra);
        let target = Target { table, connect: &|| self.connect() };
        let mut columns =
            self.read(py, |it| Ok(it.table(table).ok().map(|it| it.schema().fields().clone())))?;
        let mut may_convert_again = true;
        loop {
            let destination = Destination {
                columns: columns.take().unwrap_or_default(),
                needs_order: write.needs_order(),
                mixes_in_json: false,
            };
            let input = input(&destination)?;
            let written = self.write(py, |tx| {
                let outcome = tx.atomically(|tx| {
                    let written = target.write(tx, &write, &input, evolution).map_err(Err)?;
                    // As structs, dicts got NULL for the keys that they lack. If their column has just become a VARIANT,
                    // that would show, so they are converted again.
                    let now = tx.table(table).map_err(Err)?.schema().fields().clone();
                    let guides =
                        |fields: &Fields| fields.iter().filter(|it| guides_values(it.data_type())).count();
                    let is_stale =
                        may_convert_again && input.has_objects && guides(&now) > guides(&destination.columns);
                    columns = is_stale.then_some(now);
                    if is_stale || is_dry_run { Err(Ok(written)) } else { Ok(written) }
                });
                outcome.or_else(|undone| undone)
            })?;
            if columns.is_none() {
                return Ok(written);
            }
            may_convert_again = false;
        }
    }

    /// A session of SQL for one call. Streams on views, stages and external tables need one.
    fn connect(&self) -> Result<Connection> {
        session::connect(&self.handle.get().database()?)
    }

    fn outside(&self, action: &str) -> Result<Database> {
        match self.open {
            Some(_) => Err(Failure::input(format!("Can't {action} within a transaction"))),
            None => self.handle.get().database(),
        }
    }

    fn open(&self) -> Result<&Open> {
        self.open.as_ref().ok_or_else(|| Failure::input("This needs a transaction"))
    }
}
