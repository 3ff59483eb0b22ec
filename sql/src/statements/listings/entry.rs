//! Objects as SHOW, DESCRIBE and the system's views list them.

use std::time::SystemTime;

use firndb::layer::definitions::{self, View};
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, StreamStatus, property};
use firndb_query::syntax::TableForm;

use crate::Result;
use crate::execution::listing::either;
use crate::objects::lookup::keyword;
use crate::objects::properties::{is_on, key};
use crate::objects::reserved::INFORMATION_SCHEMA;
use crate::objects::{clustering, stream_sources, table_forms};
use crate::session::Session;

/// The role that is said to own everything.
pub(crate) const OWNER: &str = "ACCOUNTADMIN";

#[derive(Clone)]
pub(crate) struct Entry {
    /// The object. An `INFORMATION_SCHEMA` isn't stored, so its database stands for it.
    pub object: ObjectInfo,
    pub kind: ObjectKind,
    pub full_name: Name,
}

/// Which objects to list.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub session: &'a Session,
    pub snapshot: &'a Snapshot,
    /// The first parts of their names.
    pub within: &'a [String],
    /// Whether it is the account's record: dropped objects too, and nothing that isn't stored.
    pub is_history: bool,
}

impl Scope<'_> {
    /// The objects of these kinds, in the order of database, schema and name.
    pub fn entries(self, kinds: &[ObjectKind]) -> Vec<Entry> {
        let owner = self.session.owner();
        let mut objects: Vec<_> = kinds.iter().flat_map(|kind| owner.objects(self.snapshot, *kind)).collect();
        if self.is_history {
            objects.extend(kinds.iter().flat_map(|kind| owner.dropped_objects(self.snapshot, *kind)));
        }
        let mut entries: Vec<_> = objects.into_iter().map(Entry::of).collect();
        if kinds.contains(&ObjectKind::Schema) && !self.is_history {
            entries.extend(self.snapshot.objects(ObjectKind::Database).into_iter().map(|object| {
                let full_name = Name::from_parts([object.name().object(), INFORMATION_SCHEMA]);
                Entry { object, kind: ObjectKind::Schema, full_name }
            }));
        }
        entries.retain(|entry| entry.full_name.parts().starts_with(self.within));
        entries.sort_by_cached_key(|entry| (entry.full_name.parts().to_vec(), entry.object.created()));
        entries
    }
}

impl Entry {
    pub fn of(object: ObjectInfo) -> Self {
        Self { kind: object.kind(), full_name: object.name(), object }
    }

    pub fn name(&self) -> String {
        self.full_name.object().to_owned()
    }

    /// The name of the database that holds the object.
    pub fn database(&self) -> Option<String> {
        self.full_name.parts().split_last()?.1.first().cloned()
    }

    /// The name of the schema that holds the object.
    pub fn schema(&self) -> Option<String> {
        self.full_name.parts().split_last()?.1.get(1).cloned()
    }

    /// The object's ID, cut so that it fits a signed number.
    pub fn id(&self) -> u64 {
        self.object.id() & (u64::MAX >> 1)
    }

    pub fn created(&self) -> Option<SystemTime> {
        Some(self.object.created())
    }

    /// Only tables keep the time of their last change.
    pub fn altered(&self) -> Option<SystemTime> {
        self.object.as_table().map(|table| table.changed()).max(self.created())
    }

    pub fn comment(&self) -> Option<String> {
        match self.kind == self.object.kind() {
            true => self.object.properties().get(property::COMMENT).cloned(),
            false => Some("Views describing the contents of schemas in this database".to_owned()),
        }
    }

    pub fn is_transient(&self) -> bool {
        is_on(&self.object, key::TRANSIENT)
    }

    pub fn has_form(&self, form: TableForm) -> bool {
        table_forms::has_form(&self.object, form)
    }

    pub fn is_secure(&self) -> bool {
        is_on(&self.object, key::SECURE)
    }

    pub fn change_tracking(&self) -> String {
        either(is_on(&self.object, property::CHANGE_TRACKING), "ON", "OFF")
    }

    /// SHOW's `kind`.
    pub fn shown_kind(&self) -> Option<String> {
        Some(match self.kind {
            ObjectKind::Table if self.object.is_temporary() => "TEMPORARY".to_owned(),
            ObjectKind::Table if self.is_transient() => "TRANSIENT".to_owned(),
            ObjectKind::ExternalTable => "TABLE".to_owned(),
            ObjectKind::Database => "STANDARD".to_owned(),
            ObjectKind::Stream => "DELTA".to_owned(),
            ObjectKind::Schema => return None,
            other => keyword(other),
        })
    }

    pub fn retention_days(&self) -> u64 {
        self.object.retention_days().into()
    }

    pub fn cluster_by(&self) -> Option<String> {
        clustering::text(&self.object.as_table()?).map(|keys| format!("LINEAR({keys})"))
    }

    /// Whether compaction keeps it sorted.
    pub fn is_clustered(&self) -> bool {
        self.object.as_table().is_some_and(|table| !clustering::columns(&table).is_empty())
    }

    pub fn rows(&self) -> Option<u64> {
        self.object.as_table().map(|table| table.rows())
    }

    pub fn bytes(&self) -> Option<u64> {
        self.object.as_table().map(|table| table.bytes())
    }

    /// The statement that created a view, or else its query.
    pub fn view_text(&self) -> Option<String> {
        let view: View = definitions::read(&self.object).ok()?;
        Some(view.statement.unwrap_or(view.query))
    }
}

/// A stream, and how it stands.
pub(crate) struct StreamEntry {
    pub entry: Entry,
    pub table: String,
    pub source_type: String,
    pub base_tables: String,
    pub mode: String,
    /// The stream's status, unless the stream is dropped.
    pub status: Option<StreamStatus>,
}

fn source_name(stream: &firndb::StreamInfo) -> String {
    stream.table().map_or_else(|| "No privilege or table dropped".to_owned(), |name| name.to_string())
}

/// The tables under a view. Any other source stands for itself.
fn base_tables(stream: &firndb::StreamInfo) -> String {
    if stream.source().is_none_or(|source| source.kind() != ObjectKind::View) {
        return source_name(stream);
    }
    let tables = stream.parts().into_iter().filter(|part| part.source_kind() == ObjectKind::Table);
    tables.map(|part| source_name(&part)).collect::<Vec<_>>().join(", ")
}

impl StreamEntry {
    pub fn all(session: &Session, entries: &[Entry]) -> Result<Vec<Self>> {
        let streams = entries.iter().filter_map(|entry| Some((entry, entry.object.as_stream()?)));
        let describe = |(entry, stream): (&Entry, firndb::StreamInfo)| {
            let mut status = stream.dropped().is_none().then(|| stream.status()).transpose()?;
            if let Some(healthy) = status.as_mut().filter(|status| status.problem.is_none()) {
                healthy.problem = stream_sources::problem(session, &stream)?;
            }
            Ok(Self {
                entry: entry.clone(),
                table: source_name(&stream),
                source_type: match stream.source_kind() {
                    ObjectKind::ExternalTable => "External Table".to_owned(),
                    _ if stream.source().is_some_and(|it| table_forms::has_form(&it, TableForm::Dynamic)) => {
                        "Dynamic Table".to_owned()
                    }
                    _ if stream.source().is_some_and(|it| table_forms::has_form(&it, TableForm::Event)) => {
                        "Event Table".to_owned()
                    }
                    one_word => one_word.to_string(),
                },
                base_tables: base_tables(&stream),
                mode: match stream.source_kind() {
                    ObjectKind::ExternalTable => "INSERT_ONLY".to_owned(),
                    _ => either(stream.is_append_only(), "APPEND_ONLY", "DEFAULT"),
                },
                status,
            })
        };
        streams.map(describe).collect()
    }

    pub fn stale(&self) -> Option<String> {
        Some(self.status.as_ref()?.problem.is_some().to_string())
    }

    pub fn stale_after(&self) -> Option<SystemTime> {
        self.status.as_ref()?.stale_after
    }

    pub fn invalid_reason(&self) -> Option<String> {
        Some(self.status.as_ref()?.problem.clone().unwrap_or_else(|| "N/A".to_owned()))
    }
}
