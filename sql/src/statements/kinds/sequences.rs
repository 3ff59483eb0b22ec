//! CREATE, ALTER and SHOW of sequences.

use firndb::layer::definitions::{self, NumberSequence};
use firndb::{Name, ObjectInfo, Transaction};
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::binder::settings::{self, Given};

use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::session::Session;
use crate::statements::listings::entry::{Entry, OWNER};
use crate::{Error, Result};

/// The options that aren't plain properties.
pub(crate) const OPTIONS: &[&str] = &["START", "INCREMENT", "ORDER"];

const USUAL: NumberSequence = NumberSequence { next: 1, step: 1, is_ordered: false };

fn number(binder: &mut Binder, given: Given, name: &str) -> Result<Option<i64>> {
    let (Some(setting), Some(text)) = (given.get(name), given.text(binder, name)?) else { return Ok(None) };
    let number = text.parse().ok().filter(|number| *number != 0 || name == "START");
    number.map(Some).ok_or_else(|| settings::bad_value(setting, &text, "a whole number other than 0"))
}

fn configured(binder: &mut Binder, given: Given, base: &NumberSequence) -> Result<NumberSequence> {
    Ok(NumberSequence {
        next: number(binder, given, "START")?.unwrap_or(base.next),
        step: number(binder, given, "INCREMENT")?.unwrap_or(base.step),
        is_ordered: given.flag(binder, "ORDER")?.unwrap_or(base.is_ordered),
    })
}

pub(crate) fn create(
    binder: &mut Binder,
    transaction: &mut Transaction,
    name: &Name,
    given: Given,
) -> Result<()> {
    definitions::create(transaction, name, &configured(binder, given, &USUAL)?)?;
    Ok(())
}

pub(crate) fn alter(
    binder: &mut Binder,
    transaction: &mut Transaction,
    sequence: &ObjectInfo,
    given: Given,
) -> Result<()> {
    if let Some(start) = given.get("START") {
        return Err(Error::compilation("A sequence can't start again: replace it.").at(start.place));
    }
    let new = configured(binder, given, &definitions::read(sequence)?)?;
    save(transaction, sequence, new)
}

/// CREATE OR ALTER, in which START counts only for a new sequence.
pub(crate) fn redefine(
    binder: &mut Binder,
    transaction: &mut Transaction,
    sequence: &ObjectInfo,
    given: Given,
) -> Result<()> {
    save(transaction, sequence, configured(binder, given, &USUAL)?)
}

fn save(transaction: &mut Transaction, sequence: &ObjectInfo, new: NumberSequence) -> Result<()> {
    let old: NumberSequence = definitions::read(sequence)?;
    if old.step.signum() != new.step.signum() {
        let name = sequence.name();
        return Err(Error::compilation(format!(
            "Sequence {name} can't turn around, since it would give its numbers again: replace it."
        )));
    }
    definitions::replace(transaction, sequence, &NumberSequence { next: old.next, ..new })?;
    Ok(())
}

pub(crate) fn show(session: &Session, entries: &[Entry]) -> Result<Rows> {
    let all = entries.iter().map(|entry| Ok((entry, definitions::read::<NumberSequence>(&entry.object)?)));
    Listing::of(&all.collect::<Result<Vec<_>>>()?)
        .text("name", |(entry, _)| entry.name())
        .text("database_name", |(entry, _)| entry.database())
        .text("schema_name", |(entry, _)| entry.schema())
        .signed("next_value", |(_, sequence)| sequence.next)
        .signed("interval", |(_, sequence)| sequence.step)
        .time("created_on", |(entry, _)| entry.created())
        .same(&["owner"], OWNER)
        .text("comment", |(entry, _)| entry.comment().unwrap_or_default())
        .same(&["owner_role_type"], "ROLE")
        .text("ordered", |(_, sequence)| either(sequence.is_ordered, "Y", "N"))
        .rows(session)
}
