//! One attempt of a run: checking the source, copying what must be copied, and then following its log.

use std::collections::BTreeSet;

use firndb::layer::definitions::ObjectId;
use firndb::{Database, Error, ErrorKind, Result, code};
use postgres::Client;

use super::PullOptions;
use super::catalog::{self, SourceTable};
use super::checks::{check_server, check_tables};
use super::columns::Drift;
use super::copy::{Wanted, copy_tables};
use super::follow::follow;
use super::ledger::{Ledger, table_of};
use super::slot::{self, TemporarySlot, needs_resync};
use super::tables::{Break, Tables, drift_of, published_tables};
use crate::postgres::{Server, identifier};
use crate::transfer::{Control, Step};

/// A copy takes a temporary slot beside the pull's own.
pub(super) const SLOTS_FOR_COPY: i64 = 2;

pub(super) struct Run<'a> {
    pub db: &'a Database,
    pub id: ObjectId,
    pub server: &'a Server,
    pub options: &'a PullOptions,
    pub control: &'a Control,
    /// Whether a resync was asked for and has yet to begin.
    pub must_resync: bool,
    /// The OIDs of the tables that the options name, once they are known. A table may be renamed while the run goes on.
    pub named: Option<Vec<u32>>,
    pub rows: u64,
}

/// The tables that have these names.
pub(super) fn named_tables(client: &mut Client, names: &[String]) -> Result<Vec<u32>> {
    let find = |name: &String| {
        catalog::find(client, name)?
            .ok_or_else(|| Error::coded(code::NOT_FOUND, format!("PostgreSQL has no table {name}.")))
    };
    names.iter().map(find).collect()
}

pub(super) fn check_first_copy(client: &mut Client, tables: &[SourceTable]) -> Result<()> {
    if tables.is_empty() {
        return Err(Error::coded(
            code::NOT_FOUND,
            "There is no table to pull. Check the URL's database, or name the tables.",
        ));
    }
    check_tables(client, tables, true)
}

impl Run<'_> {
    pub fn attempt(&mut self, has_worked: &mut bool) -> Result<()> {
        let mut stale = BTreeSet::new();
        while !self.control.is_stopped() {
            let mut has_committed = false;
            let ended = self.session(&stale, &mut has_committed);
            if has_committed {
                *has_worked = true;
                stale.clear();
            }
            match ended {
                Ok(()) => break,
                Err(Break::Copy(relations)) => stale.extend(relations),
                // Someone altered a table meanwhile. Nothing was acknowledged, so the server sends the changes again.
                Err(Break::Failed(error)) if error.kind() == ErrorKind::Conflict => {}
                Err(Break::Failed(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn session(&mut self, stale: &BTreeSet<u32>, has_committed: &mut bool) -> Result<(), Break> {
        let (mut ledger, mut client) = (Ledger::load(self.db, self.id)?, self.server.connect()?);
        ledger.pull.url = self.server.stored_url();
        let copies_all = self.must_resync || ledger.pull.server.is_none();
        check_server(&mut client, if copies_all { SLOTS_FOR_COPY } else { 0 }, &ledger.pull.slot)?;
        if self.named.is_none() {
            self.named = Some(named_tables(&mut client, &self.options.tables)?);
        }
        if copies_all {
            self.copy_all(&mut ledger, &mut client)?;
            *has_committed = true;
            if !self.control.follow {
                return Ok(());
            }
        }
        let (mut connection, system) = slot::connect(self.server)?;
        if ledger.pull.server.as_ref() != Some(&system) {
            return Err(needs_resync(format_args!(
                "{} is another server than the one that the tables came from.",
                ledger.pull.url
            ))
            .into());
        }
        slot::check_slot(&mut client, &ledger.pull, ledger.committed_position)?;
        let wanted = self.publish_additions(&ledger, &mut client, stale)?;
        if !wanted.is_empty() {
            let slot = TemporarySlot::create(connection, &mut client, &ledger.pull, self.control)?;
            copy_tables(&mut ledger, (self.server, &mut client), &slot, &wanted, self.options, self.control)?;
            drop(slot);
            connection = slot::connect(self.server)?.0;
        }
        follow(Tables::new(ledger, client), connection, self.control, &mut self.rows, has_committed)
    }

    /// Publishes the tables that are new to the pull, and gives them with those that must be copied again.
    fn publish_additions(
        &self,
        ledger: &Ledger,
        client: &mut Client,
        stale: &BTreeSet<u32>,
    ) -> Result<Vec<Wanted>> {
        let mut sources = published_tables(ledger, client)?;
        let is_new = |relation: &u32| sources.iter().all(|it| it.relation != *relation);
        let new: Vec<_> = self.named.iter().flatten().copied().filter(is_new).collect();
        if ledger.pull.has_all_tables && new.is_empty() {
            let others: Vec<_> = catalog::all_tables(client)?.into_iter().filter(is_new).collect();
            for other in catalog::describe(client, &others)? {
                self.control
                    .tell(Step::Notice(format!("Table {other} is not in the pull. Name it to add it.")));
            }
        }
        if !new.is_empty() {
            sources.extend(catalog::describe(client, &new)?);
            check_tables(client, &sources, false)?;
            slot::publish(client, &ledger.pull, &sources, false)?;
        }
        let mut wanted = Vec::new();
        for (place, source) in sources.into_iter().enumerate() {
            if place >= ledger.pull.tables.len() {
                wanted.push(Wanted { source, place: None });
            } else if stale.contains(&source.relation) || drift_of(ledger, place, &source) == Drift::Rows {
                source.check_pullable()?;
                self.control.tell(Step::Notice(format!(
                    "Table {source} was altered in a way that its log doesn't tell, and is copied again."
                )));
                wanted.push(Wanted { source, place: Some(place) });
            }
        }
        if !wanted.is_empty() {
            check_server(client, SLOTS_FOR_COPY, &ledger.pull.slot)?;
        }
        Ok(wanted)
    }

    /// Copies every table under a new slot, in one commit.
    fn copy_all(&mut self, ledger: &mut Ledger, client: &mut Client) -> Result<()> {
        let (mut kept, mut relations) = (Vec::new(), self.named.clone().unwrap_or_default());
        let (snapshot, is_narrowed) = (self.db.snapshot()?, !relations.is_empty());
        let (connection, system) = slot::connect(self.server)?;
        let published = slot::published(client, &ledger.pull)?;
        for known in &ledger.pull.tables {
            // A table that is still published may have been renamed. Any other is found by its name.
            let relation = match published.iter().find(|it| u64::from(**it) == known.relation) {
                Some(relation) => Some(*relation),
                None => catalog::find(
                    client,
                    &format!("{}.{}", identifier(&known.schema), identifier(&known.name)),
                )?,
            };
            match relation
                .filter(|it| !is_narrowed || relations.contains(it) || table_of(&snapshot, known).is_some())
            {
                Some(relation) => kept.push((relation, known.clone())),
                None => self.control.tell(Step::Notice(format!(
                    "Table {}.{} was dropped, and leaves the pull.",
                    known.schema, known.name
                ))),
            }
        }
        drop(snapshot);
        relations.extend(kept.iter().map(|(relation, _)| relation));
        if ledger.pull.tables.is_empty() {
            ledger.pull.has_all_tables &= !is_narrowed;
            if !is_narrowed {
                relations = if ledger.pull.has_all_tables { catalog::all_tables(client)? } else { published };
            }
        }
        let sources = catalog::describe(client, &relations)?;
        check_first_copy(client, &sources)?;

        // From this commit on, any run starts with the copy, so that a crash in it can't leave the tables beside the wrong slot.
        if ledger.pull.server.take().is_some() {
            ledger.commit()?;
        }
        self.must_resync = false;
        slot::drop_slot(client, &ledger.pull)?;
        slot::publish(client, &ledger.pull, &sources, true)?;
        let time = self.db.now();
        let slot = TemporarySlot::create(connection, client, &ledger.pull, self.control)?;
        let place_of =
            |source: &SourceTable| kept.iter().position(|(relation, _)| *relation == source.relation);
        let wanted: Vec<_> =
            sources.into_iter().map(|source| Wanted { place: place_of(&source), source }).collect();
        ledger.pull.tables = kept.into_iter().map(|(_, known)| known).collect();
        copy_tables(ledger, (self.server, client), &slot, &wanted, self.options, self.control)?;

        slot.keep(client, &ledger.pull)?;
        ledger.pull.server = Some(system);
        (ledger.progress.position, ledger.progress.data_time) = (slot.position, Some(time));
        ledger.progress.bytes_behind = slot::log_end(client)?.saturating_sub(slot.position);
        let rows = ledger.commit()?;
        self.rows += rows;
        self.control.tell(Step::Committed { rows, lag: None });
        Ok(())
    }
}
