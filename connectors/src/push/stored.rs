//! Finding, creating and removing the objects that stand for a push in its database.

use std::time::UNIX_EPOCH;

use firndb::layer::composite_streams::row_id_prefix;
use firndb::layer::definitions::{self, ObjectId, Push, TransferProgress};
use firndb::{
    Database, Error, ErrorKind, IndexKind, Name, ObjectInfo, ObjectKind, Result, Snapshot, StreamInfo,
    Transaction, code,
};

use super::address::{Address, invalid};
use super::{PushOptions, Streams};
use crate::transfer::is_same_place;

/// A property of a push: its table's name in PostgreSQL or SQLite.
const TARGET_TABLE: &str = "target_table";
/// A property of a push: the name that its source last had, by which it is found once that source is dropped or replaced.
const SOURCE_NAME: &str = "source_name";

/// A push, as of one snapshot.
pub(super) struct Stored {
    pub object: ObjectInfo,
    pub push: Push,
    pub progress: TransferProgress,
}

impl Stored {
    fn of(object: ObjectInfo) -> Result<Self> {
        let progress = definitions::attached(&object)?.unwrap_or_default();
        Ok(Self { push: definitions::read(&object)?, progress, object })
    }

    /// The same push in a later snapshot.
    pub fn at(&self, snapshot: &Snapshot) -> Result<Self> {
        let removed = || Error::coded(code::NOT_FOUND, format!("Push {} was removed.", self.object.name()));
        Self::of(definitions::referent(snapshot, ObjectId(self.object.id())).ok_or_else(removed)?)
    }

    /// What tells it from every other push. The time is part of it because a restored backup gives out the same IDs again.
    pub fn identity(&self) -> String {
        let created = self.object.created().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        format!("{}-{:x}-{created:x}", row_id_prefix(self.object.snapshot()), self.object.id())
    }

    pub fn target_table(&self) -> &str {
        self.object.properties().get(TARGET_TABLE).map_or("", String::as_str)
    }

    /// The target, for messages.
    pub fn target(&self) -> String {
        match self.target_table() {
            "" => self.push.url.clone(),
            table => format!("table {table:?} of {}", self.push.url),
        }
    }

    pub fn source(&self) -> Option<ObjectInfo> {
        definitions::referent(self.object.snapshot(), self.push.source)
    }

    pub fn stream(&self) -> Option<StreamInfo> {
        definitions::referent(self.object.snapshot(), self.push.stream)?.as_stream()
    }

    /// The name that its source has, or last had.
    pub fn source_name(&self) -> Name {
        let last = || Name::from(self.object.properties().get(SOURCE_NAME).map_or("", String::as_str));
        self.source().map_or_else(last, |source| source.name())
    }

    /// Whether its source has this name, or had it until it was dropped.
    fn reads(&self, name: &Name) -> Result<bool> {
        if let Some(source) = self.source() {
            return Ok(
                find_source(self.object.snapshot(), name)?.is_some_and(|found| found.id() == source.id())
            );
        }
        let defaults = ["MAIN", "PUBLIC"].into_iter().take(3_usize.saturating_sub(name.parts().len()));
        let whole = defaults.chain(name.parts().iter().map(String::as_str));
        Ok(whole.zip(self.source_name().parts()).all(|(given, own)| Name::same_but_for_case(given, own)))
    }

    /// Records the names that its source and its key's columns have now.
    pub fn follow_renames(&self, transaction: &mut Transaction, key: &[String]) -> Result<()> {
        if self.push.key != key {
            definitions::replace(
                transaction,
                &self.object,
                &Push { key: key.to_vec(), ..self.push.clone() },
            )?;
        }
        let source = self.source_name().to_string();
        if self.object.properties().get(SOURCE_NAME) != Some(&source) {
            transaction.set_property(ObjectKind::Push, self.object.name(), SOURCE_NAME, Some(&source))?;
        }
        Ok(())
    }

    /// Gives it a new stream, on whatever has its source's name now.
    pub fn renew_stream(&self, transaction: &mut Transaction, streams: &dyn Streams) -> Result<()> {
        let source = source_named(transaction, &self.source_name())?;
        self.drop_stream(transaction)?;
        let stream = create_stream(transaction, streams, &self.object.name(), &source)?;
        let push = Push { source: ObjectId(source.id()), stream, ..self.push.clone() };
        definitions::replace(transaction, &self.object, &push).map(drop)
    }

    fn drop_stream(&self, transaction: &mut Transaction) -> Result<()> {
        self.stream().map_or(Ok(()), |stream| transaction.drop_stream(stream.name()))
    }

    /// Drops it and its stream.
    pub fn remove(&self, transaction: &mut Transaction) -> Result<()> {
        self.drop_stream(transaction)?;
        transaction.drop_object(ObjectKind::Push, self.object.name())
    }

    /// Fails if the options ask for another push than this one. The key is compared later, once renames are known.
    fn check(&self, source: &Name, url: &str, options: &PushOptions) -> Result<()> {
        let difference = if !self.reads(source)? {
            format!("reads {}", self.source_name())
        } else if !is_same_place(&self.push.url, url)
            || options.target_table.as_ref().is_some_and(|table| table != self.target_table())
        {
            format!("writes to {}", self.target())
        } else if options.is_plain && !self.push.is_plain {
            "is not plain".to_owned()
        } else {
            return Ok(());
        };
        Err(self.contradicted(&difference))
    }

    pub fn contradicted(&self, difference: &str) -> Error {
        invalid(format!(
            "Push {} {difference}. To change that, remove it and push again; a further push needs a name and a target of its own.",
            self.object.name()
        ))
    }
}

fn unless_missing<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

fn find_source(snapshot: &Snapshot, name: &Name) -> Result<Option<ObjectInfo>> {
    Ok(unless_missing(snapshot.find(name))?.flatten())
}

fn source_named(snapshot: &Snapshot, name: &Name) -> Result<ObjectInfo> {
    let source = snapshot.find(name)?.map_or_else(|| snapshot.object(ObjectKind::Table, name), Ok)?;
    if !matches!(source.kind(), ObjectKind::Table | ObjectKind::View) || source.is_temporary() {
        return Err(invalid(format!(
            "{name} can't be pushed: it is no lasting table, view or dynamic table."
        )));
    }
    Ok(source)
}

/// The push of a source to a URL, and to the table there if one is named.
fn find(snapshot: &Snapshot, source: &Name, url: &str, table: Option<&str>) -> Result<Vec<Stored>> {
    let mut found = Vec::new();
    for object in snapshot.objects(ObjectKind::Push) {
        let stored = Stored::of(object)?;
        if is_same_place(&stored.push.url, url)
            && table.is_none_or(|table| table == stored.target_table())
            && stored.reads(source)?
        {
            found.push(stored);
        }
    }
    Ok(found)
}

fn only(mut found: Vec<Stored>) -> Result<Option<Stored>> {
    if found.len() > 1 {
        let names: Vec<_> = found.iter().map(|stored| stored.object.name().to_string()).collect();
        return Err(invalid(format!("Several pushes match: {}. Give the name of one.", names.join(", "))));
    }
    Ok(found.pop())
}

/// The push that the arguments mean, and whether it was created just now.
pub(super) fn find_or_create(
    transaction: &mut Transaction,
    streams: &dyn Streams,
    source: &Name,
    address: &Address,
    options: &PushOptions,
) -> Result<(Stored, bool)> {
    let url = address.stored();
    let existing = match &options.name {
        Some(name) => {
            unless_missing(transaction.object(ObjectKind::Push, name))?.map(Stored::of).transpose()?
        }
        None => match only(find(transaction, source, &url, options.target_table.as_deref())?)? {
            None => find(transaction, source, &url, None)?.pop(),
            found => found,
        },
    };
    if let Some(stored) = existing {
        stored.check(source, &url, options)?;
        return Ok((stored, false));
    }
    let source = source_named(transaction, source)?;
    let source_name = source.name();
    let has_tables = !matches!(address, Address::Delta(_));
    let table = has_tables.then(|| options.target_table.as_deref().unwrap_or(source_name.object()));
    if let Some(twin) = find(transaction, &source_name, &url, table)?.pop() {
        return Err(twin.contradicted(&format!("already writes {source_name} to {}", twin.target())));
    }
    let is_taken = |name: &Name| transaction.object(ObjectKind::Push, name).is_ok();
    let name = options
        .name
        .clone()
        .unwrap_or_else(|| free_name(&source_name, &format!("to_{}", address.kind()), is_taken));
    let stream = create_stream(transaction, streams, &name, &source)?;
    let key = if options.key.is_empty() { primary_key(&source) } else { options.key.clone() };
    let push = Push { url, source: ObjectId(source.id()), stream, key, is_plain: options.is_plain };
    let name = definitions::create(transaction, &name, &push)?.name();
    transaction.set_property(ObjectKind::Push, &name, SOURCE_NAME, Some(&source_name.to_string()))?;
    if table.is_some() {
        transaction.set_property(ObjectKind::Push, &name, TARGET_TABLE, table)?;
    }
    Ok((Stored::of(transaction.object(ObjectKind::Push, name)?)?, true))
}

fn primary_key(source: &ObjectInfo) -> Vec<String> {
    let indexes = source.as_table().map(|table| definitions::declared_indexes(&table)).unwrap_or_default();
    let primary = indexes.into_iter().find(|index| index.kind == IndexKind::PrimaryKey);
    primary.map(|index| index.columns).unwrap_or_default()
}

fn create_stream(
    transaction: &mut Transaction,
    streams: &dyn Streams,
    push: &Name,
    source: &ObjectInfo,
) -> Result<ObjectId> {
    let name = free_stream_name(transaction, push);
    streams.create(transaction, &name, &source.name())?;
    Ok(ObjectId(transaction.stream(name)?.id()))
}

pub(super) fn free_stream_name(snapshot: &Snapshot, push: &Name) -> Name {
    free_name(push, "stream", |name| matches!(snapshot.find(name), Ok(Some(_))))
}

/// A name in the schema of `base`: that with a suffix in the same case, and with a number if need be.
fn free_name(base: &Name, suffix: &str, is_taken: impl Fn(&Name) -> bool) -> Name {
    let is_upper = !base.object().chars().any(char::is_lowercase);
    let stem =
        format!("{}_{}", base.object(), if is_upper { suffix.to_uppercase() } else { suffix.to_owned() });
    let schema = &base.parts()[..base.parts().len().saturating_sub(1)];
    let named = |object: String| Name::from_parts(schema.iter().cloned().chain([object]));
    let (mut name, mut number) = (named(stem.clone()), 1);
    while is_taken(&name) {
        number += 1;
        name = named(format!("{stem}_{number}"));
    }
    name
}

/// Removes the push of a source to a URL, with its stream, and gives its name. The target stays.
pub fn remove(database: &Database, source: &Name, url: &str) -> Result<Name> {
    let url = Address::parse(url)?.stored();
    database.write(|transaction| {
        let missing = || Error::coded(code::NOT_FOUND, format!("There is no push of {source} to {url}."));
        let stored = only(find(transaction, source, &url, None)?)?.ok_or_else(missing)?;
        stored.remove(transaction)?;
        Ok(stored.object.name())
    })
}

/// Removes the push of this name, with its stream. The target stays.
pub fn remove_named(database: &Database, name: &Name) -> Result<()> {
    database.write(|transaction| Stored::of(transaction.object(ObjectKind::Push, name)?)?.remove(transaction))
}
