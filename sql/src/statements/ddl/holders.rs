//! The statements that make a schema or a database with all that is in it, in an order in which they can run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use firndb::ObjectInfo;
use firndb::ObjectKind::{
    self, Database, ExternalTable, FileFormat, Function, Pipe, Procedure, Schema, Sequence, Stage, Stream,
    Table, Task, View,
};

use super::spelling::Writer;
use crate::Result;
use crate::objects::tasks::Graph;

impl Writer<'_> {
    /// The holder's objects of these kinds, by kind and then oldest first. Temporary ones are no part of it.
    fn contents(&self, holder: &ObjectInfo, kinds: &[ObjectKind]) -> Vec<ObjectInfo> {
        let name = holder.name();
        let of_kind = |kind: &ObjectKind| {
            let mut objects = self.snapshot.objects(*kind);
            objects.retain(|it| !it.is_temporary() && it.name().parts().starts_with(name.parts()));
            objects.sort_by_key(|object| object.created());
            objects
        };
        kinds.iter().flat_map(of_kind).collect()
    }

    /// The statements that follow the holder's own.
    pub fn all_in(&self, holder: &ObjectInfo, graph: &Graph) -> Result<Vec<String>> {
        let write = |objects: &[ObjectInfo]| {
            objects.iter().map(|it| self.object(it, graph)).collect::<Result<Vec<_>>>()
        };
        let schemas: &[_] = if holder.kind() == Database { &[Schema] } else { &[] };
        let mut statements =
            write(&self.contents(holder, &[schemas, &[Sequence, FileFormat, Stage]].concat()))?;

        let tables = self.contents(holder, &[Table]);
        let plain: Vec<_> =
            tables.iter().filter_map(ObjectInfo::as_table).filter(|it| !it.is_dynamic()).collect();
        let mut later: BTreeSet<_> = plain.iter().map(|table| table.id()).collect();
        let mut foreign_keys = Vec::new();
        for table in &plain {
            later.remove(&table.id());
            statements.push(self.table(table, |id| later.contains(&id), &mut foreign_keys)?);
        }
        statements.extend(write(&self.contents(holder, &[ExternalTable]))?);

        let mut derived = self.contents(holder, &[Function, View, Stream]);
        derived.retain(|object| object.as_stream().is_none_or(|stream| stream.source().is_some()));
        derived.extend(tables.into_iter().filter(|it| it.as_table().is_some_and(|table| table.is_dynamic())));
        derived.sort_by_key(|object| object.created());
        statements.extend(after_what_they_name(&derived, write(&derived)?));
        statements.extend(foreign_keys);
        statements.extend(write(&self.contents(holder, &[Procedure, Pipe]))?);

        for object in self.contents(holder, &[Task]) {
            let task = graph.require(&object)?;
            if task.is_root() {
                let members: Vec<_> = graph.descent(task).into_iter().map(|it| it.object.clone()).collect();
                statements.extend(write(&members)?);
            }
        }
        Ok(statements)
    }
}

/// Puts each object's statement after those of the objects whose names it has. A column may be called like an object, and so
/// make a cycle. The given order then decides.
fn after_what_they_name(objects: &[ObjectInfo], statements: Vec<String>) -> Vec<String> {
    let words = |text: &str| -> Vec<String> {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_$".contains(letter));
        words.filter(|word| !word.is_empty()).map(str::to_uppercase).collect()
    };
    let mut named: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (at, object) in objects.iter().enumerate() {
        named.entry(words(object.name().object()).pop().unwrap_or_default()).or_default().push(at);
    }
    let with_needs = |(at, text): (usize, String)| {
        let needs = words(&text).into_iter().filter_map(|word| named.get(&word)).flatten().copied();
        (at, needs.filter(|other| *other != at).collect::<BTreeSet<_>>(), text)
    };
    let mut waiting: VecDeque<_> = statements.into_iter().enumerate().map(with_needs).collect();
    let (mut done, mut ordered) = (BTreeSet::new(), Vec::new());
    while let Some((at, _, text)) =
        waiting.remove(waiting.iter().position(|(_, needs, _)| needs.is_subset(&done)).unwrap_or(0))
    {
        done.insert(at);
        ordered.push(text);
    }
    ordered
}
