//! Clones, which share their source's files.

use std::collections::BTreeMap;
use std::sync::Arc;

use firndb_format::log::{Definition, Object, Partition, StreamDefinition};
use firndb_format::objects::{Envelope, NOTHING, Push, hidden_tables, released};
use firndb_format::{ObjectId, Sequence};

use super::Transaction;
use crate::catalog::{redirected, resolve, stream_of};
use crate::past::PointKind;
use crate::state::Table;
use crate::write::{OWN_COMMIT, unique};
use crate::{Error, Name, ObjectInfo, ObjectKind, Point, Result, property};

/// Cloning.
impl Transaction {
    /// Makes a new object like `source`, as it is now or as it was at a point, and copies no file.
    ///
    /// A table's clone starts at version 0 with the source's rows and properties. A stream's has the source's offset.
    /// A schema's or database's holds clones of all in it, and its streams start anew on the cloned tables.
    /// References between its objects, such as a foreign key or a task's predecessor, point into the clone. SQL text is copied
    /// as it is: only SQL's `CREATE … CLONE` rewrites the names in it, and stops the clone's tasks and pipes.
    pub fn clone_object(
        &mut self,
        kind: ObjectKind,
        name: impl Into<Name>,
        source: impl Into<Name>,
        at: Option<Point>,
    ) -> Result<()> {
        self.clone_adapted(kind, &name.into(), &source.into(), at, |_, _| Ok(()))
    }

    /// The same, where `adapt` may change the copies before their streams start.
    pub(crate) fn clone_adapted(
        &mut self,
        kind: ObjectKind,
        name: &Name,
        source: &Name,
        at: Option<Point>,
        adapt: impl FnOnce(&mut Self, Vec<(ObjectInfo, ObjectInfo)>) -> Result<()>,
    ) -> Result<()> {
        let source = Arc::clone(resolve(&self.state.catalog, kind, source)?);
        if matches!(kind, ObjectKind::Account | ObjectKind::Other | ObjectKind::Pull | ObjectKind::Push)
            || (at.is_some() && matches!(kind, ObjectKind::Stream | ObjectKind::View))
        {
            return Err(Error::invalid(format!("{kind} {} can't be cloned in this way", source.name)));
        }
        self.describe(&source).as_stream().map(|stream| stream.offset()).transpose()?;
        self.pin.require_lease()?;
        self.atomically(|tx| {
            let mut clones = BTreeMap::new();
            tx.clone_tree(name, &source, at, &mut clones)?;
            for id in clones.values() {
                tx.follow_cloned_referents(*id, &clones)?;
            }
            let catalog = &tx.state.catalog;
            let pairs =
                clones.iter().filter_map(|(source, copy)| catalog.get(*source).zip(catalog.get(*copy)));
            let pairs = pairs.filter(|(source, _)| catalog.owner(source).is_none());
            let pairs = pairs.map(|(source, copy)| (tx.describe(source), tx.describe(copy))).collect();
            adapt(tx, pairs)?;
            for id in clones.values().filter(|_| kind != ObjectKind::Stream) {
                tx.follow_cloned_table(*id, &clones)?;
            }
            Ok(())
        })
    }

    /// `clones` gets the ID of each new object, by that of its source.
    fn clone_tree(
        &mut self,
        name: &Name,
        source: &Arc<Object>,
        at: Option<Point>,
        clones: &mut BTreeMap<ObjectId, ObjectId>,
    ) -> Result<()> {
        let (kind, mut properties) = (ObjectKind::of(source), source.properties.clone());
        if properties.remove(property::TEMPORARY).is_some() {
            properties.remove(property::RETENTION_DAYS);
        }
        properties.remove(property::SESSION);
        properties.remove(property::WRITE_TIME_SINCE);
        let source_name = self.state.catalog.full_name(source);
        let table = match (kind, at) {
            (ObjectKind::Table, Some(point)) => Some(self.table_at(&source_name, point)?.table),
            (ObjectKind::Table, None) => Some(Table::of(source, &self.state)?),
            _ => None,
        };
        let definition = table.as_ref().map_or_else(
            || source.definition.clone(),
            |table| Definition::Table(Arc::clone(&table.definition)),
        );
        let clone = self.create(kind, name, definition, properties)?;
        clones.insert(source.id, clone.id);
        if let Some(table) = table {
            let inherited = |partition: &Partition| Partition {
                origin: partition.origin.or(Some(source.id)),
                ..partition.clone()
            };
            let partitions = table
                .rows
                .partitions()
                .map(|live| (Arc::new(inherited(&live.partition)), live.deleted.clone()));
            self.inherit(clone.id, source.id, partitions.collect())?;
            // The clone has today's keys, which rows from before the definition last changed may not keep to.
            if self.state.rows(source.id).is_some_and(|now| now.head.defined_at != table.rows.head.defined_at)
            {
                table
                    .enforced_keys()
                    .try_for_each(|index| unique::check_all(&self.pin.engine, &table, index))?;
            }
        }
        // What is attached to a table has versions of its own.
        let at = match (kind, at) {
            (ObjectKind::Table, Some(point)) => Some(self.end_of_version(source, point)?),
            // Files have no past, and these objects can't do without their tables.
            (ObjectKind::Stage | ObjectKind::ExternalTable, _) => None,
            _ => at,
        };
        let catalog = &self.state.catalog;
        let pushes = catalog.children(source.id).filter(|child| ObjectKind::of(child) == ObjectKind::Push);
        let pushed: Vec<_> =
            pushes.filter_map(|push| Some(catalog.definition::<Push>(push).ok()?.stream)).collect();
        let is_cloned = |child: &&Arc<Object>| {
            child.parent == source.id
                && child.dropped.is_none()
                && (self.state.catalog.owner(child).is_none() || hidden_tables::is_cloned(source, child))
                && !child.properties.contains_key(property::TEMPORARY)
                // A copy would share the original's slot or target.
                && !matches!(ObjectKind::of(child), ObjectKind::Pull | ObjectKind::Push)
                && !pushed.contains(&child.id)
        };
        let children: Vec<_> = self.state.catalog.objects().filter(is_cloned).cloned().collect();
        for child in children {
            let is_too_young = |point| {
                Ok::<_, Error>(
                    ObjectKind::of(&child) == ObjectKind::Table && self.was_created_after(&child, point)?,
                )
            };
            if !at.map_or(Ok(false), is_too_young)? {
                let name = self.describe(&clone).child_name(&child.name);
                self.clone_tree(&name, &child, at, clones)?;
            }
        }
        Ok(())
    }

    /// The last commit at which the table was as it is at `point`.
    fn end_of_version(&self, table: &Object, point: Point) -> Result<Point> {
        let past = self.past(&self.state.catalog.full_name(table))?;
        let next = past.versions().first(past.resolve(point)?.sequence, |_| true)?;
        let last = next.map_or(self.pin.state.sequence, |next| Sequence(next.link.sequence.0 - 1));
        Ok(Point::at(PointKind::Offset(table.id, last)))
    }

    fn was_created_after(&self, table: &Object, point: Point) -> Result<bool> {
        let past = self.past(&self.state.catalog.full_name(table))?;
        Ok(match point.kind {
            PointKind::Time(time) => table.created > time,
            _ => past.table.rows.head.horizon.kept.is_none() && past.current_at(point)?.is_none(),
        })
    }

    /// Points a clone's references at the clones of their objects. A definition in the first release's form gets today's.
    fn follow_cloned_referents(&mut self, id: ObjectId, clones: &BTreeMap<ObjectId, ObjectId>) -> Result<()> {
        let (object, catalog) = (self.live_object(id)?, self.state.catalog.clone());
        let is_in_original =
            |other: &Arc<Object>| catalog.lineage(other).any(|it| clones.contains_key(&it.id));
        let new_id = |old: ObjectId| match clones.get(&old) {
            Some(clone) => *clone,
            // The object was left behind, being dropped, temporary or too young. The clone must not reach into the original.
            None if catalog.get(old).is_some_and(is_in_original) => NOTHING,
            None => old,
        };
        if let Definition::Typed(envelope) = &object.definition {
            // This also serves a kind or a version that only a later Firn can read.
            let definition = Definition::Typed(Arc::new(redirected(envelope, new_id)));
            self.put(Object { definition, ..Object::clone(&object) });
        } else if let Ok(Some(envelope)) = object.envelope() {
            self.replace_envelope(&object, redirected(&envelope, new_id))?;
        } else if let Some(old) = released::constraints(&object).as_ref().map(Envelope::of) {
            // A table whose constraints don't change stays one that the first release can read.
            let new = redirected(&old, new_id);
            if new != old {
                self.attach_envelope(id, new)?;
            }
        }
        Ok(())
    }

    /// Starts a cloned stream anew: on the clone of its table, if that was cloned with it.
    fn follow_cloned_table(&mut self, id: ObjectId, clones: &BTreeMap<ObjectId, ObjectId>) -> Result<()> {
        let catalog = &self.state.catalog;
        let Some(object) = catalog.get(id).cloned() else { return Ok(()) };
        let Some(stream) = stream_of(&object) else { return Ok(()) };
        let is_in_original =
            |table: &Arc<Object>| catalog.lineage(table).any(|it| clones.contains_key(&it.id));
        let source = match clones.get(&stream.source) {
            Some(clone) => *clone,
            // The table was left behind, being dropped or too young. The clone must not read the original's
            // changes, so its stream gets a source that doesn't exist, and is broken.
            None if catalog.get(stream.source).is_some_and(is_in_original) => {
                ObjectId(self.pin.engine.folder.random()?)
            }
            None => stream.source,
        };
        let stream = StreamDefinition { source, offset: OWN_COMMIT, initial_rows: false, ..stream };
        self.put(Object { definition: Definition::Stream(stream), ..Object::clone(&object) });
        // Only writes of this transaction's need a stream to come after them.
        self.start_stream(StreamDefinition {
            offset: if self.has_written(source) { stream.offset } else { self.pin.state.sequence },
            ..stream
        });
        Ok(())
    }
}
