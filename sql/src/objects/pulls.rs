//! What a pull leaves on its server when it is dropped with its schema or its database.

use firndb::layer::definitions::{self, Pull};
use firndb::{ObjectInfo, ObjectKind};

use super::lookup;

pub(crate) const SLOT_REMEDY: &str = "UNDROP what held the pull and end it with `firn pull --remove`, or else run pg_drop_replication_slot and DROP PUBLICATION there.";

/// Whether `holder` is the schema or the database of `pull`.
pub(crate) fn holds(holder: &ObjectInfo, pull: &ObjectInfo) -> bool {
    lookup::is_holder(holder.kind()) && pull.name().parts().starts_with(holder.name().parts())
}

pub(crate) fn slot_warning(pull: &ObjectInfo) -> Option<String> {
    let Pull { url, slot, publication, .. } = definitions::read(pull).ok()?;
    Some(format!(
        "Its slot {slot} and its publication {publication} stay in {url}, and that server keeps its log for the slot without end."
    ))
}

/// A notice for each pull that goes with an object which is being dropped.
pub(crate) fn notices_of_drop(dropped: &ObjectInfo) -> Vec<String> {
    if !lookup::is_holder(dropped.kind()) {
        return Vec::new();
    }
    let notice = |pull: &ObjectInfo| {
        Some(format!("The pull {} was dropped too. {} {SLOT_REMEDY}", pull.name(), slot_warning(pull)?))
    };
    let pulls = dropped.snapshot().objects(ObjectKind::Pull);
    pulls.iter().filter(|pull| holds(dropped, pull)).filter_map(notice).collect()
}
