//! The tree of named objects, by ID and by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{Definition, Object};
use firndb_format::{ObjectId, Timestamp};
use rpds::{RedBlackTreeMapSync, RedBlackTreeSetSync};

use super::{property, stream_of};
use crate::base::folded;
use crate::{Error, Name, Result};

/// The root of the tree.
pub(crate) const ACCOUNT: ObjectId = ObjectId(0);

/// The account, a database, a schema, what is in it, and an attachment of that.
const DEPTH: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct Catalog {
    by_id: RedBlackTreeMapSync<ObjectId, Arc<Object>>,
    /// The objects that aren't dropped, by parent and folded name. Most lists have one.
    by_name: RedBlackTreeMapSync<(ObjectId, String), Vec<Arc<Object>>>,
    /// The IDs of each stream's source and of the stream.
    by_source: RedBlackTreeSetSync<(ObjectId, ObjectId)>,
}

impl Catalog {
    pub fn of(objects: impl IntoIterator<Item = Arc<Object>>) -> Self {
        let mut catalog = Self {
            by_id: RedBlackTreeMapSync::new_sync(),
            by_name: RedBlackTreeMapSync::new_sync(),
            by_source: RedBlackTreeSetSync::new_sync(),
        };
        objects.into_iter().for_each(|object| catalog.put(object));
        catalog
    }

    pub fn initial(created: Timestamp) -> Self {
        let objects = [
            (ACCOUNT, ACCOUNT, "", Definition::Account),
            (ObjectId(1), ACCOUNT, Name::DEFAULT_DATABASE, Definition::Database),
            (ObjectId(2), ObjectId(1), Name::DEFAULT_SCHEMA, Definition::Schema),
        ];
        Self::of(objects.map(|(id, parent, name, definition)| {
            let (name, properties) = (name.to_owned(), BTreeMap::new());
            Arc::new(Object { id, parent, name, created, dropped: None, properties, definition })
        }))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.by_id.get(&id)
    }

    /// Every object, dropped ones too.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_id.values()
    }

    /// The children of `parent` that aren't dropped and are called `name`, in any case.
    pub fn named_like(&self, parent: ObjectId, name: &str) -> &[Arc<Object>] {
        self.by_name.get(&(parent, folded(name))).map_or(&[], Vec::as_slice)
    }

    /// The object and those that hold it, nearest first, up to the account.
    pub fn lineage<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Object> {
        let parent =
            |child: &&Object| self.get(child.parent).filter(|_| child.id != ACCOUNT).map(Arc::as_ref);
        std::iter::successors(Some(object), parent).take(DEPTH)
    }

    /// Whether neither the object nor anything that holds it is dropped.
    pub fn is_live(&self, object: &Object) -> bool {
        self.lineage(object).take_while(|holder| holder.dropped.is_none()).any(|holder| holder.id == ACCOUNT)
    }

    pub fn get_live(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.get(id).filter(|object| self.is_live(object))
    }

    pub fn full_name(&self, object: &Object) -> Name {
        let mut parts: Vec<_> = self.lineage(object).filter(|o| o.id != ACCOUNT).map(|o| &o.name).collect();
        parts.reverse();
        let mut name = Name::from_parts(parts);
        name.owner = self.owner(object).map(|owner| owner.id);
        name.session = property::session_of(object);
        name
    }

    /// The owner of an attachment. Any other object has none.
    pub fn owner(&self, object: &Object) -> Option<&Arc<Object>> {
        let holds_names = |parent: &Object| {
            matches!(parent.definition, Definition::Account | Definition::Database | Definition::Schema)
        };
        self.get(object.parent).filter(|parent| !holds_names(parent))
    }

    /// The children of `parent` that aren't dropped.
    pub fn children(&self, parent: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        let from = self.by_name.range((parent, String::new())..);
        from.take_while(move |((own, _), _)| *own == parent).flat_map(|(_, alike)| alike)
    }

    /// The live streams whose source is `table`. That includes the parts of streams on views, and the hidden streams
    /// of dynamic tables and pushes.
    pub fn streams_on(&self, table: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        let from = self.by_source.range((table, ACCOUNT)..);
        from.take_while(move |(source, _)| *source == table).filter_map(|(_, stream)| self.get_live(*stream))
    }

    pub fn put(&mut self, object: Arc<Object>) {
        self.purge(object.id);
        if let Some(stream) = stream_of(&object) {
            self.by_source.insert_mut((stream.source, object.id));
        }
        if object.dropped.is_none() && object.id != ACCOUNT {
            let mut alike = self.named_like(object.parent, &object.name).to_vec();
            alike.push(Arc::clone(&object));
            self.by_name.insert_mut((object.parent, folded(&object.name)), alike);
        }
        self.by_id.insert_mut(object.id, object);
    }

    pub fn purge(&mut self, id: ObjectId) {
        let Some(old) = self.by_id.get(&id) else { return };
        if let Some(stream) = stream_of(old) {
            self.by_source.remove_mut(&(stream.source, id));
        }
        let key = (old.parent, folded(&old.name));
        if let Some(alike) = self.by_name.get_mut(&key) {
            alike.retain(|object| object.id != id);
            if alike.is_empty() {
                self.by_name.remove_mut(&key);
            }
        }
        self.by_id.remove_mut(&id);
    }

    /// Refuses to turn a table's change tracking off while it has a stream.
    pub fn check_tracking(&self, before: &Object, after: &Object) -> Result<()> {
        if !property::is_on(before, property::CHANGE_TRACKING)
            || property::is_on(after, property::CHANGE_TRACKING)
        {
            return Ok(());
        }
        match self.streams_on(after.id).next() {
            Some(stream) => Err(Error::invalid(format!(
                "Change tracking can't be turned off for {} while it has the stream {}",
                self.full_name(after),
                self.full_name(self.owner(stream).unwrap_or(stream))
            ))),
            None => Ok(()),
        }
    }
}
