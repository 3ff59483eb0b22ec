//! Storing views, stages, file formats, external tables, pipes and tasks, and the definitions that are attached to objects.
//!
//! The engine keeps a definition and follows its references through a clone, but never acts on it. Every call reads the first
//! release's forms too, and writes today's. A definition that a later Firn wrote fails with
//! [`ErrorKind::NewerVersion`](crate::ErrorKind::NewerVersion), and is never replaced.

use firndb_format::log::Definition;
use firndb_format::objects::Envelope;
pub use firndb_format::objects::{
    Backlog, Constraint, ConstraintKind, Constraints, DynamicTable, ExternalTable, FileFormat, FormatChoice,
    FormatOption, Function, LoadStatus, NumberSequence, Parameter, Pipe, Procedure, Pull, PulledColumn,
    PulledTable, Push, RefreshAction, RefreshMode, RefreshProgress, RefreshState, RefreshTrigger, Routine,
    Run, RunError, RunSource, RunState, Stage, Suspension, SuspensionCause, TableFormat, Task, TaskOptions,
    TaskProgress, TransferProgress, Typed, View, released,
};
pub use firndb_format::{ColumnId, ObjectId};

use crate::catalog::property;
use crate::{
    Error, Name, ObjectInfo, ObjectKind, Point, Result, Snapshot, StreamInfo, TableInfo, Transaction,
};

/// Creates an object of the definition's kind. It fails if the name is taken.
pub fn create<T: Typed>(transaction: &mut Transaction, name: &Name, definition: &T) -> Result<ObjectInfo> {
    if ObjectKind::of_typed(T::KIND) == ObjectKind::Other {
        return Err(Error::invalid(format!(
            "{name} can't be created: {} are attached to an object",
            T::KIND
        )));
    }
    let object = transaction.create_typed(name, Envelope::of(definition))?;
    Ok(transaction.describe(&object))
}

/// The object's definition, as of its snapshot.
pub fn read<T: Typed>(object: &ObjectInfo) -> Result<T> {
    object.snapshot.state.catalog.definition(&object.object)
}

/// Replaces the object's definition, and gives the object as it is then.
pub fn replace<T: Typed>(
    transaction: &mut Transaction,
    object: &ObjectInfo,
    definition: &T,
) -> Result<ObjectInfo> {
    let old = transaction.live_object(object.object.id)?;
    if old.typed_kind() != Some(T::KIND) {
        return Err(Error::invalid(format!("{object:?} is no {}", T::KIND)));
    }
    let new = transaction.replace_envelope(&old, Envelope::of(definition))?;
    Ok(transaction.describe(&new))
}

/// The definition that is attached to an object, such as a table's [`Constraints`], as of the object's snapshot.
pub fn attached<T: Typed>(owner: &ObjectInfo) -> Result<Option<T>> {
    owner.snapshot.state.catalog.attached(&owner.object)
}

/// Attaches a definition to an object, in place of any of that kind. A table gets a new version.
pub fn attach<T: Typed>(transaction: &mut Transaction, owner: &ObjectInfo, definition: &T) -> Result<()> {
    transaction.attach_envelope(owner.object.id, Envelope::of(definition))
}

/// Fails if the object's kind or the version of its definition is one that only a later Firn knows.
pub fn check_known(object: &ObjectInfo) -> Result<()> {
    let Definition::Typed(envelope) = &object.object.definition else { return Ok(()) };
    envelope.check_known().map_err(|cause| object.snapshot.state.catalog.unreadable(&object.object, cause))
}

/// Whether the object is still as the first release stored it.
pub fn has_released_form(object: &ObjectInfo) -> bool {
    object.object.typed_kind().is_some() && !matches!(object.object.definition, Definition::Typed(_))
}

/// The object that a reference names, unless it is dropped or is a temporary one of another handle's.
pub fn referent(snapshot: &Snapshot, id: ObjectId) -> Option<ObjectInfo> {
    let object = snapshot.state.catalog.get_live(id)?;
    let handle = object.properties.get(property::TEMPORARY);
    let is_visible = handle.is_none_or(|handle| *handle == snapshot.pin.engine.lease.id.to_string());
    is_visible.then(|| snapshot.describe(object))
}

/// The IDs by which a definition names a table's columns, in the order of the table's schema.
pub fn column_ids(table: &TableInfo) -> Vec<ColumnId> {
    table.table.clone().shown().columns().iter().map(|column| column.id).collect()
}

/// A stream's stored offset, as a commit's number, and whether its initial rows are still to come. A [`Backlog`] hashes them.
pub fn stream_position(stream: &StreamInfo) -> (u64, bool) {
    (stream.definition.offset.0, stream.definition.initial_rows)
}

/// [Clones](Transaction::clone_object) an object, and lets `adapt` change the copies before their streams start.
///
/// `adapt` gets each source with its copy, attachments aside. The copies' references already point into the clone.
pub fn clone_with(
    transaction: &mut Transaction,
    source: &ObjectInfo,
    name: &Name,
    at: Option<Point>,
    adapt: impl FnOnce(&mut Transaction, Vec<(ObjectInfo, ObjectInfo)>) -> Result<()>,
) -> Result<()> {
    transaction.clone_adapted(source.kind(), name, &source.name(), at, adapt)
}

/// The indexes that a table declares, without their sizes. This reads no file.
pub fn declared_indexes(table: &TableInfo) -> Vec<crate::IndexInfo> {
    crate::snapshot::declared_indexes(&table.table)
}
