//! What SQL changes in the copies that a clone makes.
//!
//! The engine has already pointed their references at the clone's own objects. What is left is the names in their SQL text,
//! stopping what would run by itself, and the lists of files that stayed behind.

use std::collections::BTreeMap;

use firndb::layer::definitions::{
    self, ExternalTable, FormatChoice, Stage, Suspension, SuspensionCause, View,
};
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, Transaction};
use firndb_connectors::stages::share_digests;
use firndb_query::Raise;
use firndb_query::binder::Namespace;

use crate::Result;
use crate::objects::dynamic_tables::Dynamic;
use crate::objects::external_tables::registry;
use crate::objects::load_records;
use crate::objects::pipes::Pipe;
use crate::objects::qualifiers::{Qualifier, Shortest, Stored, requalify};
use crate::objects::routines::Overloads;
use crate::objects::stages::directory;
use crate::objects::tasks::Task;
use crate::statements::kinds::tables::defaults;

/// The objects of a new clone, and those that they were copied from.
pub(crate) struct Copies {
    snapshot: Snapshot,
    source: Name,
    /// The name that the clone is to have. It still has a draft's.
    target: Name,
    /// Each source with its copy, by the copy's ID.
    pairs: BTreeMap<u64, (ObjectInfo, ObjectInfo)>,
}

impl Copies {
    pub fn new(
        snapshot: &Snapshot,
        source: Name,
        target: Name,
        pairs: Vec<(ObjectInfo, ObjectInfo)>,
    ) -> Self {
        let pairs = pairs.into_iter().map(|pair| (pair.1.id(), pair)).collect();
        Self { snapshot: snapshot.clone(), source, target, pairs }
    }

    /// The full name of an object's copy, unless it lies outside the clone.
    fn name(&self, name: &Name) -> Option<Name> {
        let within = name.parts().strip_prefix(self.source.parts())?;
        Some(Name::from_parts(self.target.parts().iter().chain(within)))
    }

    /// What the copy of `owner` must write where that has this qualifier, if the same text would mean something else.
    /// It is as short as may be, so that the clone can be renamed, or swapped with its source.
    fn qualifier(&self, owner: &Name, written: &Qualifier) -> Option<Vec<String>> {
        let (before, after) = (Namespace::of(owner), Namespace::of(&self.name(owner)?));
        let meaning = |namespace: &Namespace| {
            let mut parts = written.parts.clone();
            if let [_, schema] = parts.as_mut_slice()
                && schema.is_empty()
            {
                Name::DEFAULT_SCHEMA.clone_into(schema);
            }
            namespace.qualify(written.kind, parts)
        };
        let meant = meaning(&before);
        let copied = |name: &Name| {
            self.name(&self.snapshot.object(written.kind, name).map_or(name.clone(), |it| it.name()))
        };
        let Some(wanted) = copied(&meant) else {
            return (meaning(&after) != meant).then(|| meant.parts().to_vec());
        };
        if self.source == self.target || meaning(&after) == wanted {
            return None;
        }
        Some(match wanted.parts() {
            [database, schema] if *database == after.database => match written.shortest {
                Shortest::Bare if *schema == after.schema => Vec::new(),
                Shortest::Bare | Shortest::WithSchema => vec![schema.clone()],
                Shortest::Full => wanted.parts().to_vec(),
            },
            parts => parts.to_vec(),
        })
    }

    pub fn adapt_all(&self, transaction: &mut Transaction) -> Result<()> {
        self.pairs.values().try_for_each(|(source, copy)| {
            let adapted = self.adapt(transaction, source, copy);
            adapted.map_err(|error| error.within(format!("In the clone of {source:?}")))
        })
    }

    /// Names the clone's own file format, if the format was cloned too. The name stays a full one.
    fn requalify_format(&self, owner: &Name, format: Option<&mut FormatChoice>) {
        let Some(FormatChoice { name, .. }) = format else { return };
        let Some((own, schema)) = name.split_last() else { return };
        let written =
            Qualifier { kind: ObjectKind::Schema, parts: schema.to_vec(), shortest: Shortest::Full };
        if let Some(schema) = self.qualifier(owner, &written) {
            *name = schema.into_iter().chain([own.clone()]).collect();
        }
    }

    fn adapt(&self, transaction: &mut Transaction, source: &ObjectInfo, copy: &ObjectInfo) -> Result<()> {
        let owner = source.name();
        let sql = |text: &str, stored| requalify(text, stored, &|written| self.qualifier(&owner, written));
        match copy.kind() {
            ObjectKind::View => {
                let mut view: View = definitions::read(copy)?;
                view.query = sql(&view.query, Stored::Statements);
                view.statement = view.statement.map(|text| sql(&text, Stored::Statements));
                definitions::replace(transaction, copy, &view)?;
            }
            ObjectKind::Stage => {
                let mut stage: Stage = definitions::read(copy)?;
                self.requalify_format(&owner, stage.format.as_mut());
                definitions::replace(transaction, copy, &stage)?;
                if stage.url.is_some() {
                    share_digests(source, copy);
                } else if directory::is_enabled(copy) {
                    transaction.truncate(directory::table(copy)?.name())?;
                }
            }
            ObjectKind::ExternalTable => {
                let mut table: ExternalTable = definitions::read(copy)?;
                self.requalify_format(&owner, table.format.as_mut());
                table.statement = sql(&table.statement, Stored::Statements);
                definitions::replace(transaction, copy, &table)?;
                if let Some((_, stage)) = self.pairs.get(&table.stage.0)
                    && definitions::read::<Stage>(stage)?.url.is_none()
                {
                    transaction.truncate(registry::table(copy)?.name())?;
                }
            }
            ObjectKind::Pipe => {
                let mut pipe = Pipe::of(copy.clone())?;
                pipe.definition.copy = sql(&pipe.definition.copy, Stored::Statements);
                pipe.definition.is_paused = true;
                pipe.save(transaction)?;
                load_records::hide_history(transaction, copy)?;
            }
            ObjectKind::Task => {
                let mut task = Task::of(copy)?;
                let definition = &mut task.definition;
                definition.body = sql(&definition.body, Stored::Statements);
                definition.condition = definition.condition.take().map(|text| sql(&text, Stored::Expression));
                (definition.resumed, definition.suspended) = (None, None);
                task.save(transaction)?;
            }
            kind @ (ObjectKind::Function | ObjectKind::Procedure) => {
                let stored =
                    if kind == ObjectKind::Function { Stored::Expression } else { Stored::Statements };
                let mut overloads = Overloads::of(copy)?;
                for routine in &mut overloads.routines {
                    // One that runs as its caller looks for short names in the caller's schema.
                    routine.body =
                        sql(&routine.body, if routine.is_as_caller { Stored::Anywhere } else { stored });
                    for default in routine.parameters.iter_mut().filter_map(|it| it.default.as_mut()) {
                        *default = sql(default, Stored::Expression);
                    }
                }
                overloads.save(transaction)?;
            }
            ObjectKind::Table => {
                // A DEFAULT may name a sequence or a function.
                defaults::rewrite(transaction, &copy.name(), |text| sql(text, Stored::Expression))?;
                if let Some(mut table) = Dynamic::of(copy)? {
                    let definition = &mut table.definition;
                    definition.query = sql(&definition.query, Stored::Statements);
                    definition.statement = sql(&definition.statement, Stored::Statements);
                    definition.suspension =
                        Some(Suspension { time: copy.created(), cause: SuspensionCause::User });
                    (table.progress.failures, table.progress.error) = (0, None);
                    table.save(transaction)?;
                }
            }
            // The copy of a kind that only a later Firn knows might go on writing where its source does.
            ObjectKind::Other => definitions::check_known(source)?,
            _ => {}
        }
        Ok(())
    }
}
