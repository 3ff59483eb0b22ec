//! A Delta Lake table as a push's target, with its change feed on.
//!
//! The log is written directly, since Delta's kernel writes no change files. A write puts a [`Draft`] of the next version
//! together, and commits it only if that version's number is still free, which is what compares the position.

mod actions;
mod checkpoint;
mod delivery;
mod draft;
mod index;
mod keys;
mod log;
mod protocol;
mod reading;
mod resync;
mod statistics;
mod store;
mod types;
mod upkeep;
mod vectors;
mod writing;

use firndb::{Error, Result};

use self::draft::{Deleted, Draft, Operation};
use self::log::Log;
use self::protocol::{VECTORS, VECTORS_PROPERTY};
use self::reading::{Origin, Reading};
use self::store::Store;
use self::types::Shape;
use self::writing::Limits;
use super::target::{Delivery, Layout, Outcome, Position, Resync, State, Target};
use crate::transfer::is_outage;

/// Opens the table at a path or an `s3://` URL. A plain one gets no deletion vectors. This reads nothing yet.
pub(super) fn open(location: &str, is_plain: bool) -> Result<Box<dyn Target>> {
    Ok(Box::new(DeltaTable { store: Store::open(location)?, log: Log::default(), is_plain }))
}

struct DeltaTable {
    store: Store,
    log: Log,
    is_plain: bool,
}

impl DeltaTable {
    fn check_writable(&self) -> Result<()> {
        let (Some(protocol), Some(metadata)) = (&self.log.protocol, &self.log.metadata) else {
            return Ok(());
        };
        if let Some(obstacle) = protocol::obstacle(protocol, metadata) {
            return Err(self
                .store
                .refusal(format!("it has {obstacle}, which a push can't keep to; push to a new folder")));
        }
        if self.is_plain && protocol::has_feature(protocol, VECTORS) {
            return Err(self
                .store
                .refusal("it has deletion vectors, so it can't become plain; push to a new folder"));
        }
        Ok(())
    }

    fn write(
        &mut self,
        layout: &Layout,
        next: &Position,
        has_vectors: bool,
        fill: impl FnOnce(&mut Draft) -> Result<u64>,
    ) -> Result<Outcome> {
        self.check_writable()?;
        let shape = Shape::of(layout)?;
        let mut draft = Draft::new(&self.store, &self.log, &shape, has_vectors);
        let count = fill(&mut draft)?;
        let Some(commit) = draft.commit(Operation::Write, next)? else { return Ok(Outcome::Lost) };
        self.log.append(&self.store, commit)?;
        match self.maintain(&shape, next, has_vectors) {
            Err(error) if is_outage(&error) => Err(error),
            Err(error) => {
                Err(Error::external(format!("the rows were delivered, but upkeep failed: {error}")))
            }
            Ok(()) => Ok(Outcome::Written(count)),
        }
    }

    fn maintain(&mut self, shape: &Shape, position: &Position, has_vectors: bool) -> Result<()> {
        let due = upkeep::due_for_compaction(&self.log, Limits::of(has_vectors));
        if !due.is_empty() {
            let mut draft = Draft::new(&self.store, &self.log, shape, has_vectors);
            draft.rewrite(&due, &Reading::by_name(&shape.schema, Origin::Stored), Deleted::new())?;
            // If another commit gets there first, the next write finds the same files due.
            let Some(commit) = draft.commit(Operation::Compact, position)? else { return Ok(()) };
            self.log.append(&self.store, commit)?;
        }
        upkeep::checkpoint(&self.store, &mut self.log)
    }
}

impl Target for DeltaTable {
    fn state(&mut self) -> Result<State> {
        self.log.refresh(&self.store)?;
        Ok(self.log.state())
    }

    fn deliver(&mut self, delivery: Delivery<'_>) -> Result<Outcome> {
        if self.state()? != delivery.expected.cloned().map_or(State::Missing, State::At) {
            return Ok(Outcome::Lost);
        }
        // Only a resync gives vectors to a table that has none, since its readers may lack them.
        let has_vectors =
            !self.is_plain && self.log.metadata.as_ref().is_none_or(|it| it.is_on(VECTORS_PROPERTY));
        self.write(delivery.layout, delivery.next, has_vectors, |draft| delivery::apply(draft, delivery))
    }

    fn resync(&mut self, resync: Resync<'_>) -> Result<Outcome> {
        let position = match self.state()? {
            State::At(position) | State::ChangedByOthers(position, _) => Some(position),
            State::Missing | State::Foreign => None,
        };
        if position.as_ref() != resync.expected {
            return Ok(Outcome::Lost);
        }
        self.write(resync.layout, resync.next, !self.is_plain, |draft| resync::apply(draft, resync))
    }
}
