//! DROP and UNDROP.

use firndb::{Name, ObjectInfo, ObjectKind, Snapshot};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Environment, Input, Namespace};
use firndb_query::syntax::Target;

use crate::execution::Rows;
use crate::objects::{constraints, lookup, pulls, reserved, table_forms};
use crate::session::Session;
use crate::statements::kinds::runnable;
use crate::{Error, Result};

pub(crate) fn run(session: &mut Session, input: Input, target: &Target, restrict: bool) -> Result<Rows> {
    let kind = target.kind;
    let (name, existed) = session.define(|session, transaction| {
        let name = Binder::new(session, transaction, input).name(kind, &target.name)?;
        reserved::refuse_reserved(transaction, kind, &name)?;
        if target.if_exists && session.find(transaction, kind, &name)?.is_none() {
            return Ok((name, false));
        }
        let object = lookup::get(session, transaction, [kind], &name)?;
        table_forms::require(&object, target.form)?;
        let name = object.name();
        if restrict {
            refuse_if_referenced(session, transaction, kind, &name)?;
        }
        transaction.drop_object(kind, &name)?;
        for notice in pulls::notices_of_drop(&object) {
            session.notice(notice);
        }
        Ok((name, true))
    })?;
    if !existed {
        return Rows::status(format!(
            "Drop statement executed successfully ({} already dropped).",
            name.object()
        ));
    }
    if matches!(kind, ObjectKind::Task | ObjectKind::Pipe) {
        runnable::remove_dropped_locks(session);
    }
    if kind == ObjectKind::Schema && session.namespace == Namespace::of(&name) {
        Name::DEFAULT_SCHEMA.clone_into(&mut session.namespace.schema);
    }
    Rows::status(format!("{} successfully dropped.", name.object()))
}

pub(crate) fn undo(session: &mut Session, input: Input, target: &Target) -> Result<Rows> {
    let kind = target.kind;
    let name = session.define(|session, transaction| {
        let name = Binder::new(session, transaction, input).name(kind, &target.name)?;
        reserved::refuse_reserved(transaction, kind, &name)?;
        // A temporary table hides a permanent one here too.
        let temporary = session.owner().name(&name);
        let dropped = session.owner().dropped_objects(transaction, kind);
        let is_temporary =
            dropped.iter().any(|object| object.name() == temporary && object.can_be_undropped());
        let name = if is_temporary { temporary } else { name };
        transaction.undrop(kind, &name)?;
        let object = transaction.object(kind, &name)?;
        table_forms::require(&object, target.form).map(|()| object.name())
    })?;
    Rows::status(format!("{kind} {} successfully restored.", name.object()))
}

/// RESTRICT keeps what a foreign key elsewhere refers to.
fn refuse_if_referenced(session: &Session, snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<()> {
    let is_inside = |table: &ObjectInfo| match lookup::is_holder(kind) {
        true => table.name().parts().starts_with(name.parts()),
        false => table.name() == *name,
    };
    let (inside, outside): (Vec<_>, Vec<_>) =
        session.owner().objects(snapshot, ObjectKind::Table).into_iter().partition(is_inside);
    for child in outside {
        let mut parents = constraints::of(&child)?.into_iter().filter_map(|constraint| constraint.references);
        if parents.any(|id| inside.iter().any(|parent| parent.id() == id.0)) {
            return Err(Error::compilation(format!(
                "{name} can't be dropped with RESTRICT: a foreign key of {} refers to it.",
                child.name()
            )));
        }
    }
    Ok(())
}
