//! Dropping and renaming objects, and setting their properties.

use firndb_format::log::{Object, Operations};

use super::{ObjectKind, resolve};
use crate::{Error, Name, Result, Transaction, property};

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
        self.put(Object { dropped: Some(self.now()), ..object });
        Ok(())
    }

    /// Renames an object, which may move it to another schema or database. Streams follow their table.
    pub fn rename(
        &mut self,
        kind: ObjectKind,
        name: impl Into<Name>,
        new_name: impl Into<Name>,
    ) -> Result<()> {
        let (object, new_name) = (self.movable(kind, &name.into())?, new_name.into());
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
        self.put(Object { parent: second.parent, name: second.name.clone(), ..first.clone() });
        self.put(Object { parent: first.parent, name: first.name, ..second });
        Ok(())
    }

    /// Ties a table or view that this transaction created to this handle: other handles don't list it, and
    /// unless it has a retention of its own it keeps no history. The caller drops it when done with it.
    pub fn make_temporary(&mut self, kind: ObjectKind, name: impl Into<Name>) -> Result<()> {
        let name = name.into();
        let mut object = self.movable(kind, &name)?;
        if !matches!(kind, ObjectKind::Table | ObjectKind::View)
            || self.pin.state.catalog.get(object.id).is_some()
        {
            return Err(Error::invalid(format!("{name} can't be temporary: only a new table or view can")));
        }
        // Once the lease is gone, so is the object's owner.
        let lease = &self.pin.engine.lease;
        lease.insist()?;
        object.properties.insert(property::TEMPORARY.to_owned(), lease.id.to_string());
        object.properties.entry(property::RETENTION_DAYS.to_owned()).or_insert_with(|| "0".to_owned());
        self.put(object);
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
            None => object.properties.remove(property::spelled(key)),
        };
        if object == **before {
            return Ok(());
        }
        self.state.catalog.check_tracking(before, &object)?;
        if kind == ObjectKind::Table {
            self.touch_table(object.id, Operations::ALTER)?;
        }
        self.put(object);
        Ok(())
    }
}

impl crate::state::Catalog {
    /// Refuses to turn a table's change tracking off while it has a stream.
    pub(crate) fn check_tracking(&self, before: &Object, after: &Object) -> Result<()> {
        if !property::is_on(before, property::CHANGE_TRACKING)
            || property::is_on(after, property::CHANGE_TRACKING)
        {
            return Ok(());
        }
        let follows =
            |object: &Object| super::stream_of(object).is_some_and(|stream| stream.source == after.id);
        match self.objects().find(|object| follows(object) && self.is_live(object)) {
            Some(stream) => Err(Error::invalid(format!(
                "Change tracking can't be turned off for {} while it has the stream {}",
                self.full_name(after),
                self.full_name(stream)
            ))),
            None => Ok(()),
        }
    }
}
