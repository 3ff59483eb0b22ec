//! Dropping and renaming objects, and setting their properties.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{Object, Operations};

use super::Transaction;
use crate::base::folded;
use crate::catalog::{has_expired, not_found, resolve};
use crate::{Error, Name, ObjectKind, Result, property};

/// Changing objects.
impl Transaction {
    /// Drops a table. Its streams fail until it is undropped.
    pub fn drop_table(&mut self, name: impl Into<Name>) -> Result<()> {
        self.drop_object(ObjectKind::Table, name)
    }

    /// Drops a stream.
    pub fn drop_stream(&mut self, name: impl Into<Name>) -> Result<()> {
        self.drop_object(ObjectKind::Stream, name)
    }

    /// Drops an object, with all that it holds.
    pub fn drop_object(&mut self, kind: ObjectKind, name: impl Into<Name>) -> Result<()> {
        let object = self.movable(kind, &name.into())?;
        self.mark_dropped(&object);
        Ok(())
    }

    pub(crate) fn mark_dropped(&mut self, object: &Object) {
        self.put(Object { dropped: Some(self.now()), ..object.clone() });
    }

    /// Brings back the table, schema or database that was last dropped under this name, within its retention.
    pub fn undrop(&mut self, kind: ObjectKind, name: impl Into<Name>) -> Result<()> {
        let (name, catalog) = (name.into(), &self.state.catalog);
        let parent = self.vacancy(kind, &name)?;
        let is_candidate = |object: &&Arc<Object>| {
            (object.parent, ObjectKind::of(object)) == (parent, kind)
                && object.dropped.is_some()
                && property::session_of(object) == name.session
                && folded(&object.name) == folded(name.object())
                && (!name.is_exact || object.name == name.object())
                && !has_expired(catalog, object, self.pin.now)
        };
        // Times of drops may be equal, and then the younger object was dropped later.
        let order = |object: &&Arc<Object>| {
            (
                object.name == name.object(),
                object.dropped,
                self.state.rows(object.id).map(|rows| rows.head.defined_at),
                object.created,
            )
        };
        let can_return = matches!(kind, ObjectKind::Table | ObjectKind::Schema | ObjectKind::Database);
        let found = catalog.objects().filter(is_candidate).max_by_key(order).filter(|_| can_return);
        let found = found.ok_or_else(|| not_found(format!("{kind} {name} did not exist or was purged.")))?;
        let object = Object { dropped: None, ..Object::clone(found) };
        self.vacancy(kind, &catalog.full_name(&object))?;
        self.put(object);
        Ok(())
    }

    /// Renames an object, which may move it to another schema or database. Streams follow their table.
    pub fn rename(
        &mut self,
        kind: ObjectKind,
        name: impl Into<Name>,
        new_name: impl Into<Name>,
    ) -> Result<()> {
        let object = self.movable(kind, &name.into())?;
        let new_name = new_name.into().in_session(property::session_of(&object));
        self.put(Object {
            parent: self.vacancy(kind, &new_name)?,
            name: new_name.object().to_owned(),
            ..object
        });
        Ok(())
    }

    /// Gives each of two objects the other's name.
    pub fn swap(&mut self, kind: ObjectKind, first: impl Into<Name>, second: impl Into<Name>) -> Result<()> {
        let (first, second) = (self.movable(kind, &first.into())?, self.movable(kind, &second.into())?);
        if property::session_of(&first) != property::session_of(&second) {
            return Err(Error::invalid(
                "A session's temporary object can only be swapped with another of its own",
            ));
        }
        self.put(Object { parent: second.parent, name: second.name.clone(), ..first.clone() });
        self.put(Object { parent: first.parent, name: first.name, ..second });
        Ok(())
    }

    /// Ties a table, view, stage or file format that this transaction created to this handle: other handles don't
    /// list it, and unless it has a retention of its own it keeps no history. The caller drops it when done.
    pub fn make_temporary(&mut self, kind: ObjectKind, name: impl Into<Name>) -> Result<()> {
        let name = name.into();
        let mut object = self.movable(kind, &name)?;
        if self.pin.state.catalog.get(object.id).is_some() {
            return Err(cannot_be_temporary(&name));
        }
        self.tie_to_handle(kind, &name, &mut object.properties)?;
        self.put(object);
        Ok(())
    }

    /// Gives a new object the properties of a temporary one.
    pub(super) fn tie_to_handle(
        &self,
        kind: ObjectKind,
        name: &Name,
        properties: &mut BTreeMap<String, String>,
    ) -> Result<()> {
        if !matches!(kind, ObjectKind::Table | ObjectKind::View | ObjectKind::Stage | ObjectKind::FileFormat)
        {
            return Err(cannot_be_temporary(name));
        }
        // Once the lease is gone, so is the object's owner.
        let lease = &self.pin.engine.lease;
        lease.require_published()?;
        properties.insert(property::TEMPORARY.to_owned(), lease.id.to_string());
        properties.entry(property::RETENTION_DAYS.to_owned()).or_insert_with(|| "0".to_owned());
        Ok(())
    }

    fn movable(&self, kind: ObjectKind, name: &Name) -> Result<Object> {
        if kind == ObjectKind::Account {
            return Err(Error::invalid("The account can't be dropped or renamed"));
        }
        Ok(Object::clone(resolve(&self.state.catalog, kind, name)?))
    }

    /// Sets a [property] of an object, or with `None` unsets it. A table gets a new version.
    pub fn set_property(
        &mut self,
        kind: ObjectKind,
        name: impl Into<Name>,
        key: &str,
        value: Option<&str>,
    ) -> Result<()> {
        let before = resolve(&self.state.catalog, kind, &name.into())?;
        let mut object = Object::clone(before);
        match value.map(|value| property::checked(key, value)).transpose()? {
            Some((key, value)) => object.properties.insert(key, value),
            None => object.properties.remove(property::removable(key)?),
        };
        if object == **before {
            return Ok(());
        }
        self.state.catalog.check_tracking(before, &object)?;
        if kind == ObjectKind::Table {
            let (was_on, is_on) = (
                property::is_on(before, property::WRITE_TIME_FEED),
                property::is_on(&object, property::WRITE_TIME_FEED),
            );
            let (version, _) =
                self.pin.state.rows(object.id).map_or((0, &[][..]), |rows| rows.next_version());
            match (was_on, is_on) {
                (false, true) => {
                    _ = object.properties.insert(property::WRITE_TIME_SINCE.to_owned(), version.to_string())
                }
                (_, false) => _ = object.properties.remove(property::WRITE_TIME_SINCE),
                (true, true) => {}
            }
            self.touch_table(object.id, Operations::ALTER)?;
        }
        self.put(object);
        Ok(())
    }
}

fn cannot_be_temporary(name: &Name) -> Error {
    Error::invalid(format!("{name} can't be temporary: only a new table, view, stage or file format can"))
}
