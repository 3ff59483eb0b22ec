//! Applying the log's changes to a pull's tables, and keeping their columns in step with it.

use std::collections::HashMap;

use firndb::{Error, Result, code};
use pg_walstream::LogicalReplicationMessage as Message;
use postgres::Client;

use super::catalog::{self, SourceTable};
use super::columns::{self, Described, Drift};
use super::ledger::{Ledger, Target};
use super::pending::Pending;
use super::slot::{self, needs_resync};

/// Changes are written into the open transaction once they take this much memory.
const PENDING_BYTES: usize = 32 << 20;

/// Why following the log can't go on.
pub(super) enum Break {
    /// These tables must be copied again first.
    Copy(Vec<u32>),
    Failed(Error),
}

impl From<Error> for Break {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Table {
    pending: Pending,
    /// The log's latest description.
    described: Option<Described>,
    /// Whether the Firn table is known to fit that.
    is_checked: bool,
    /// The partition that the log described with it.
    partition: Option<u32>,
    /// The catalog's new columns, to be taken on once the log has been read up to a position at which they held.
    awaited: Option<(u64, SourceTable)>,
}

pub(super) struct Tables<'a> {
    pub ledger: Ledger<'a>,
    pub client: Client,
    /// In the order of the ledger's.
    tables: Vec<Table>,
    places: HashMap<u32, usize>,
    last_described: Option<usize>,
    pending_bytes: usize,
}

impl<'a> Tables<'a> {
    pub fn new(ledger: Ledger<'a>, client: Client) -> Self {
        let known = || ledger.pull.tables.iter();
        let table = |known| Table {
            pending: Pending::new(known),
            described: None,
            is_checked: false,
            partition: None,
            awaited: None,
        };
        let places = known().enumerate().map(|(place, it)| (it.relation as u32, place)).collect();
        Self {
            tables: known().map(table).collect(),
            places,
            ledger,
            client,
            last_described: None,
            pending_bytes: 0,
        }
    }

    pub fn has_changes(&self) -> bool {
        self.pending_bytes > 0 || self.ledger.is_open()
    }

    /// Takes one message of the transaction that commits at `commit`.
    pub fn apply(&mut self, message: Message, commit: u64) -> Result<(), Break> {
        match message {
            Message::Relation { relation_id, replica_identity, columns, .. } => {
                let place = self.places.get(&relation_id).copied();
                // A partition's description follows that of its root.
                match (place, std::mem::replace(&mut self.last_described, place)) {
                    (Some(place), _) => {
                        let table = &mut self.tables[place];
                        table.described =
                            Some(Described { columns, has_full_identity: replica_identity == b'f' });
                        table.is_checked = false;
                    }
                    (None, Some(root)) => self.tables[root].partition = Some(relation_id),
                    (None, None) => {}
                }
            }
            Message::Insert { relation_id, tuple } => {
                self.change(relation_id, commit, |it| it.insert(&tuple))?
            }
            Message::Update { relation_id, old_tuple, new_tuple, .. } => {
                self.change(relation_id, commit, |it| it.update(old_tuple.as_ref(), &new_tuple))?;
            }
            Message::Delete { relation_id, old_tuple, .. } => {
                self.change(relation_id, commit, |it| it.delete(&old_tuple))?
            }
            Message::Truncate { relation_ids, .. } => {
                for relation in relation_ids {
                    if let Some(place) = self.place_for(relation, commit)? {
                        self.take_pending(place);
                        let target = self.target(place)?;
                        let counts = self.ledger.tx()?.truncate(&target.name)?;
                        self.ledger.wrote(relation.into(), counts);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn change(
        &mut self,
        relation: u32,
        commit: u64,
        change: impl FnOnce(&mut Pending) -> Result<()>,
    ) -> Result<(), Break> {
        let Some(place) = self.place_for(relation, commit)? else { return Ok(()) };
        let pending = &mut self.tables[place].pending;
        let before = pending.bytes();
        change(pending)?;
        self.pending_bytes += pending.bytes() - before;
        if self.pending_bytes >= PENDING_BYTES { self.write_all() } else { Ok(()) }
    }

    /// The table that a change applies to, made ready for it. There is none if the table's copy has the change already.
    fn place_for(&mut self, relation: u32, commit: u64) -> Result<Option<usize>, Break> {
        self.last_described = None;
        let Some(&place) = self.places.get(&relation) else { return Ok(None) };
        let partition = self.tables[place].partition.take();
        if commit < self.ledger.pull.tables[place].copied_at {
            return Ok(None);
        }
        if !self.tables[place].is_checked {
            let (source, drift) = self.look_up(place)?;
            let (known, described) = (&self.ledger.pull.tables[place], self.tables[place].described.as_ref());
            if source.is_partitioned && partition.is_some_and(|it| !source.storage.contains_key(&it)) {
                return Err(Break::Copy(vec![relation]));
            }
            if !described.is_some_and(|it| it.is_known(known)) {
                if drift != Drift::Columns || !described.is_some_and(|it| it.is_current(&source)) {
                    return Err(Break::Copy(vec![relation]));
                }
                self.follow_columns(place, &source)?;
            }
            self.tables[place].is_checked = true;
        }
        Ok(Some(place))
    }

    /// The table as the catalog has it now, unless it must be copied again.
    fn look_up(&mut self, place: usize) -> Result<(SourceTable, Drift), Break> {
        let relation = self.ledger.pull.tables[place].relation as u32;
        let source = catalog::describe(&mut self.client, &[relation])?.pop();
        let source = source.ok_or_else(|| unpublished(&self.ledger, place))?;
        match drift_of(&self.ledger, place, &source) {
            Drift::Rows => Err(Break::Copy(vec![relation])),
            drift => Ok((source, drift)),
        }
    }

    fn follow_columns(&mut self, place: usize, source: &SourceTable) -> Result<(), Break> {
        self.write(place)?;
        let mut pulled = self.ledger.pull.tables[place].clone();
        columns::follow(self.ledger.tx()?, &mut pulled, source, false)?;
        let table = &mut self.tables[place];
        (table.pending, table.is_checked, table.awaited) = (Pending::new(&pulled), false, None);
        self.ledger.pull.tables[place] = pulled;
        Ok(())
    }

    /// Looks in the catalog for what the log doesn't tell, or tells only with a table's next change.
    pub fn survey(&mut self) -> Result<(), Break> {
        let (mut stale, mut altered) = (Vec::new(), Vec::new());
        for (place, source) in published_tables(&self.ledger, &mut self.client)?.into_iter().enumerate() {
            match drift_of(&self.ledger, place, &source) {
                Drift::Rows => stale.push(source.relation),
                Drift::Columns if self.tables[place].awaited.is_none() => altered.push((place, source)),
                Drift::Columns => {}
                Drift::None => {
                    self.ledger.saw(&source);
                    let known = &mut self.ledger.pull.tables[place];
                    (known.schema, known.name) = (source.schema, source.name);
                }
            }
        }
        if !stale.is_empty() {
            return Err(Break::Copy(stale));
        }
        if !altered.is_empty() {
            let position = slot::mark_now(&mut self.client)?;
            for (place, source) in altered {
                self.tables[place].awaited = Some((position, source));
            }
        }
        Ok(())
    }

    /// Takes on the columns that a survey found, where the log has been read far enough.
    pub fn reach(&mut self, position: u64) -> Result<(), Break> {
        for place in 0..self.tables.len() {
            if let Some((_, source)) = self.tables[place].awaited.take_if(|(due, _)| *due <= position) {
                self.follow_columns(place, &source)?;
            }
        }
        Ok(())
    }

    fn target(&mut self, place: usize) -> Result<Target> {
        let pulled = self.ledger.pull.tables[place].clone();
        Target::of(self.ledger.tx()?, &pulled)
    }

    fn take_pending(&mut self, place: usize) -> Pending {
        let pending =
            std::mem::replace(&mut self.tables[place].pending, Pending::new(&self.ledger.pull.tables[place]));
        self.pending_bytes -= pending.bytes();
        pending
    }

    fn write(&mut self, place: usize) -> Result<(), Break> {
        if self.tables[place].pending.is_empty() {
            return Ok(());
        }
        let relation = self.ledger.pull.tables[place].relation;
        // The log doesn't say when a partition is truncated, attached or detached.
        if self.ledger.notes.get(&relation).is_none_or(|note| !note.storage.contains_key(&(relation as u32)))
        {
            self.look_up(place)?;
        }
        let (pending, target) = (self.take_pending(place), self.target(place)?);
        let counts = pending.write(self.ledger.tx()?, &target)?;
        self.ledger.wrote(relation, counts);
        Ok(())
    }

    /// Writes all pending changes into the open transaction.
    pub fn write_all(&mut self) -> Result<(), Break> {
        (0..self.tables.len()).try_for_each(|place| self.write(place))
    }
}

pub(super) fn drift_of(ledger: &Ledger, place: usize, source: &SourceTable) -> Drift {
    let known = &ledger.pull.tables[place];
    // The log leaves out whatever changed while the table was not published.
    let stamp = source.publication_stamps.get(&ledger.pull.publication);
    let note = ledger.notes.get(&known.relation).filter(|note| note.publication_stamp.as_ref() == stamp);
    note.map_or(Drift::Rows, |note| columns::drift(known, note, source))
}

/// The pull's tables as the catalog has them, in the ledger's order. It fails if one's changes are no longer published.
pub(super) fn published_tables(ledger: &Ledger, client: &mut Client) -> Result<Vec<SourceTable>> {
    let published = slot::published(client, &ledger.pull)?;
    let mut sources: HashMap<_, _> =
        catalog::describe(client, &published)?.into_iter().map(|it| (u64::from(it.relation), it)).collect();
    let tables = ledger.pull.tables.iter().enumerate();
    tables
        .map(|(place, known)| sources.remove(&known.relation).ok_or_else(|| unpublished(ledger, place)))
        .collect()
}

fn unpublished(ledger: &Ledger, place: usize) -> Error {
    let (known, publication) = (&ledger.pull.tables[place], &ledger.pull.publication);
    let cause = format!(
        "Table {}.{} was dropped in PostgreSQL, or publication {publication} no longer has all its changes.",
        known.schema, known.name
    );
    Error::coded(code::NOT_FOUND, needs_resync(cause).to_string())
}
