//! SHOW.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use firndb::ObjectKind::{self, Account, Database, ExternalTable, Schema, Stage, Stream, Table, View};
use firndb::{Name, Snapshot, property};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{ConstraintKind, Show, Subject, TableForm};

use crate::execution::Rows;
use crate::execution::listing::{Listing, either, like};
use crate::objects::constraints;
use crate::objects::lookup;
use crate::objects::properties::is_on;
use crate::session::Session;
use crate::statements::kinds::tables::indexes;
use crate::statements::kinds::tasks::task_listings;
use crate::statements::kinds::{dynamic_tables, external_tables, file_formats, pipes, stages};
use crate::statements::listings::columns::ColumnEntry;
use crate::statements::listings::entry::{Entry, OWNER, Scope, StreamEntry};
use crate::statements::listings::keys;
use crate::statements::session_settings::{namespace, variables};
use crate::{Error, Result};

pub(crate) fn run(session: &Session, input: Input, show: &Show) -> Result<Rows> {
    let snapshot = &session.snapshot()?;
    let (within, only) = holder(Binder::new(session, snapshot, input), snapshot, show)?;
    let scope = Scope { session, snapshot, within: within.parts(), is_history: false };
    let tables = |kinds| only.clone().map_or_else(|| scope.entries(kinds), |table| vec![table]);
    let kinds: &[ObjectKind] = match show.subject {
        Subject::Databases => &[Database],
        Subject::Schemas => &[Schema],
        Subject::Tables => &[Table, ExternalTable],
        Subject::TablesOf(form) => {
            let tables = scope.entries(&[Table]).into_iter().filter(|entry| entry.has_form(form)).collect();
            let tables = narrow(tables, show, Entry::name)?;
            let start = Listing::of(&tables).time("created_on", Entry::created).text("name", Entry::name);
            return match form {
                TableForm::Hybrid => hybrid_tables(start, show.is_terse).rows(session),
                _ if show.is_terse => terse(start, false).rows(session),
                TableForm::Dynamic => dynamic_tables::listings::show(session, snapshot, &tables),
                TableForm::Event | TableForm::Interactive => objects(start, true).rows(session),
            };
        }
        Subject::Stages => &[Stage],
        Subject::ExternalTables => &[ExternalTable],
        Subject::Views => &[View],
        Subject::Streams => &[Stream],
        Subject::Objects => &[Table, View, ExternalTable],
        Subject::FileFormats => {
            let formats = narrow(scope.entries(&[ObjectKind::FileFormat]), show, Entry::name)?;
            return file_formats::show(&mut Binder::new(session, snapshot, input), &formats);
        }
        Subject::Tasks => {
            let tasks = narrow(scope.entries(&[ObjectKind::Task]), show, Entry::name)?;
            return task_listings::show(session, snapshot, &tasks, show.is_terse);
        }
        Subject::Routines(kind) => {
            let entries = narrow(scope.entries(&[kind]), show, Entry::name)?;
            return crate::statements::kinds::routines::show(session, kind, &entries);
        }
        Subject::Sequences => {
            let entries = narrow(scope.entries(&[ObjectKind::Sequence]), show, Entry::name)?;
            return crate::statements::kinds::sequences::show(session, &entries);
        }
        Subject::Pipes => {
            return pipes::show(session, &narrow(scope.entries(&[ObjectKind::Pipe]), show, Entry::name)?);
        }
        Subject::Columns => {
            let all = ColumnEntry::all(scope, &tables(&[Table, View, ExternalTable]));
            return columns(session, &narrow(all, show, ColumnEntry::name)?);
        }
        Subject::PrimaryKeys | Subject::UniqueKeys => {
            let is_primary = show.subject == Subject::PrimaryKeys;
            let kind = if is_primary { ConstraintKind::Primary } else { ConstraintKind::Unique };
            return keys(session, &narrow(tables(&[Table]), show, Entry::name)?, kind);
        }
        Subject::ImportedKeys => {
            let children = narrow(tables(&[Table]), show, Entry::name)?;
            return keys::show(scope, &keys::foreign_keys(scope, &children)?);
        }
        Subject::ExportedKeys => {
            let parents = narrow(tables(&[Table]), show, Entry::name)?;
            let parents: BTreeSet<_> = parents.iter().map(Entry::id).collect();
            let mut all = keys::foreign_keys(scope, &Scope { within: &[], ..scope }.entries(&[Table]))?;
            all.retain(|key| parents.contains(&key.parent.id()));
            return keys::show(scope, &all);
        }
        Subject::Indexes => {
            let tables = tables(&[Table]);
            let wanted = narrow(indexes::all(&tables)?, show, |(_, index)| index.name.clone())?;
            return indexes::show(session, &wanted, show.is_terse);
        }
        Subject::Variables => {
            let names = narrow(session.variables.keys().collect(), show, |name| (*name).clone())?;
            return variables::show(session, &names);
        }
    };
    let mut entries = scope.entries(kinds);
    if show.has_history {
        let all = Scope { is_history: true, ..scope }.entries(kinds);
        entries.extend(all.into_iter().filter(|entry| entry.object.can_be_undropped()));
        // Among objects of one name, the live one comes first, and then the dropped ones in the order that UNDROP would
        // take them.
        entries.sort_by_cached_key(|entry| {
            (entry.full_name.clone(), entry.object.dropped().map(|time| Reverse((time, entry.created()))))
        });
    }
    let entries = narrow(entries, show, Entry::name)?;
    let start = Listing::of(&entries).time("created_on", Entry::created).text("name", Entry::name);
    match show.subject {
        _ if show.is_terse => terse(start, show.subject == Subject::Streams),
        Subject::Streams => return streams(session, &entries),
        Subject::Databases | Subject::Schemas => holders(start, session, show.subject == Subject::Databases),
        Subject::Views => views(start),
        Subject::Stages => stages::show(start),
        Subject::ExternalTables => external_tables::show(start),
        _ => objects(start, show.subject == Subject::Tables),
    }
    .when(show.has_history, |listing| listing.time("dropped_on", |entry| entry.object.dropped()))
    .rows(session)
}

/// The name of what IN means, and the table or view if it means one.
fn holder(mut binder: Binder, snapshot: &Snapshot, show: &Show) -> Result<(Name, Option<Entry>)> {
    let (session, (kind, name)) = (binder.environment, &show.within);
    let allowed: &[ObjectKind] = match show.subject {
        Subject::Databases | Subject::Variables => &[Account],
        Subject::Schemas => &[Database, Account],
        Subject::Columns
        | Subject::PrimaryKeys
        | Subject::UniqueKeys
        | Subject::ImportedKeys
        | Subject::ExportedKeys
        | Subject::Indexes
            if name.is_some() =>
        {
            &[Table, View, Schema, Database]
        }
        _ => &[Schema, Database, Account],
    };
    let is_any_table = show.subject == Subject::Indexes && *kind == Some(Table) && name.is_none();
    let kind = kind.filter(|_| !is_any_table).unwrap_or(allowed[0]);
    if !allowed.contains(&kind) || (kind == Account && name.is_some()) {
        return Err(Error::compilation(format!(
            "These objects can't be shown IN {}.",
            lookup::keyword(kind)
        )));
    }
    let current = [&binder.namespace.database, &binder.namespace.schema];
    let name = match (kind, name) {
        (_, Some(name)) => binder.name(kind, name)?,
        (Account, None) => return Ok((Name::from_parts([""; 0]), None)),
        (Database, None) => Name::from_parts([current[0]]),
        (_, None) => Name::from_parts(current),
    };
    if lookup::is_holder(kind) {
        return Ok((namespace::existing(snapshot, kind, &name)?, None));
    }
    let table = lookup::get(session, snapshot, [kind, Table, View, ExternalTable], &name)?;
    Ok((name, Some(Entry::of(table))))
}

/// Applies LIKE, STARTS WITH and LIMIT.
fn narrow<T>(items: Vec<T>, show: &Show, name: impl Fn(&T) -> String) -> Result<Vec<T>> {
    let names: Vec<String> = items.iter().map(name).collect();
    let matches = like(&names, show.like.as_deref())?;
    let is_wanted = |index: usize| {
        matches.value(index)
            && show.starts_with.as_ref().is_none_or(|start| names[index].starts_with(start))
            && show.after.as_ref().is_none_or(|after| names[index] > *after)
    };
    let wanted = items.into_iter().enumerate().filter(|(index, _)| is_wanted(*index));
    Ok(wanted.map(|(_, item)| item).take(show.limit.unwrap_or(usize::MAX)).collect())
}

fn comment(entry: &Entry) -> String {
    entry.comment().unwrap_or_default()
}

fn terse(start: Listing<Entry>, of_streams: bool) -> Listing<Entry> {
    let table = |entry: &Entry| Some(entry.object.as_stream()?.table()?.object().to_owned());
    start
        .text("kind", Entry::shown_kind)
        .text("database_name", Entry::database)
        .text("schema_name", Entry::schema)
        .when(of_streams, |listing| listing.text("tableOn", table))
}

fn hybrid_tables(start: Listing<Entry>, is_terse: bool) -> Listing<Entry> {
    start
        .when(is_terse, |listing| listing.same(&["kind"], "HYBRID TABLE"))
        .text("database_name", Entry::database)
        .text("schema_name", Entry::schema)
        .when(!is_terse, |listing| {
            listing
                .same(&["owner"], OWNER)
                .number("rows", Entry::rows)
                .number("bytes", Entry::bytes)
                .text("comment", comment)
                .same(&["owner_role_type"], "ROLE")
        })
}

fn holders<'a>(start: Listing<'a, Entry>, session: &Session, of_databases: bool) -> Listing<'a, Entry> {
    let current = [session.namespace.database.clone(), session.namespace.schema.clone()];
    start
        .same(&["is_default"], "N")
        .text("is_current", |entry| either(current.starts_with(entry.full_name.parts()), "Y", "N"))
        .when(of_databases, |listing| listing.same(&["origin"], ""))
        .when(!of_databases, |listing| listing.text("database_name", Entry::database))
        .same(&["owner"], OWNER)
        .text("comment", comment)
        .text("options", |entry| either(entry.is_transient(), "TRANSIENT", ""))
        .text("retention_time", |entry| entry.retention_days().to_string())
        .when(of_databases, |listing| listing.text("kind", Entry::shown_kind))
        .same(&["owner_role_type"], "ROLE")
}

fn objects(start: Listing<Entry>, of_tables: bool) -> Listing<Entry> {
    let listing = start
        .text("database_name", Entry::database)
        .text("schema_name", Entry::schema)
        .text("kind", |entry| if of_tables { entry.shown_kind() } else { Some(lookup::keyword(entry.kind)) })
        .text("comment", comment)
        .text("cluster_by", |entry| entry.cluster_by().unwrap_or_default())
        .number("rows", |entry| entry.rows().unwrap_or(0))
        .number("bytes", |entry| entry.bytes().unwrap_or(0))
        .same(&["owner"], OWNER)
        .text("retention_time", |entry| entry.retention_days().to_string());
    let is = |form| move |entry: &Entry| either(entry.has_form(form), "Y", "N");
    if !of_tables {
        return listing
            .same(&["owner_role_type"], "ROLE")
            .text("is_hybrid", is(TableForm::Hybrid))
            .text("is_dynamic", is(TableForm::Dynamic))
            .same(&["is_iceberg"], "N")
            .text("is_interactive", is(TableForm::Interactive));
    }
    listing
        .text("automatic_clustering", |entry| either(entry.is_clustered(), "ON", "OFF"))
        .text("change_tracking", Entry::change_tracking)
        .same(&["search_optimization"], "OFF")
        .number("search_optimization_progress", |_| None)
        .number("search_optimization_bytes", |_| None)
        .text("is_external", |entry| either(entry.kind == ExternalTable, "Y", "N"))
        .text("enable_schema_evolution", |entry| {
            either(is_on(&entry.object, property::SCHEMA_EVOLUTION), "Y", "N")
        })
        .same(&["owner_role_type"], "ROLE")
        .text("is_event", is(TableForm::Event))
        .text("is_hybrid", is(TableForm::Hybrid))
        .same(&["is_iceberg"], "N")
        .text("is_dynamic", is(TableForm::Dynamic))
        .same(&["is_immutable"], "N")
        .text("is_interactive", is(TableForm::Interactive))
        .same(&["row_timestamp", "error_logging"], "OFF")
}

fn views(start: Listing<Entry>) -> Listing<Entry> {
    start
        .same(&["reserved"], "")
        .text("database_name", Entry::database)
        .text("schema_name", Entry::schema)
        .same(&["owner"], OWNER)
        .text("comment", comment)
        .text("text", Entry::view_text)
        .text("is_secure", |entry| entry.is_secure().to_string())
        .same(&["is_materialized"], "false")
        .same(&["owner_role_type"], "ROLE")
        .text("change_tracking", Entry::change_tracking)
}

pub(crate) fn streams(session: &Session, entries: &[Entry]) -> Result<Rows> {
    Listing::of(&StreamEntry::all(session, entries)?)
        .time("created_on", |stream| stream.entry.created())
        .text("name", |stream| stream.entry.name())
        .text("database_name", |stream| stream.entry.database())
        .text("schema_name", |stream| stream.entry.schema())
        .same(&["owner"], OWNER)
        .text("comment", |stream| comment(&stream.entry))
        .text("table_name", |stream| stream.table.clone())
        .text("source_type", |stream| stream.source_type.clone())
        .text("base_tables", |stream| stream.base_tables.clone())
        .same(&["type"], "DELTA")
        .text("stale", StreamEntry::stale)
        .text("mode", |stream| stream.mode.clone())
        .time("stale_after", StreamEntry::stale_after)
        .text("invalid_reason", StreamEntry::invalid_reason)
        .same(&["owner_role_type"], "ROLE")
        .rows(session)
}

fn columns(session: &Session, columns: &[ColumnEntry]) -> Result<Rows> {
    Listing::of(columns)
        .text("table_name", |column| column.table.name())
        .text("schema_name", |column| column.table.schema())
        .text("column_name", ColumnEntry::name)
        .text("data_type", ColumnEntry::type_as_json)
        .text("null?", |column| either(column.field.is_nullable(), "true", "NOT_NULL"))
        .text("default", |column| column.default().unwrap_or_default())
        .same(&["kind"], "COLUMN")
        .same(&["expression"], "")
        .text("comment", |column| column.comment().unwrap_or_default())
        .text("database_name", |column| column.table.database())
        .text("autoincrement", |column| column.identity_clause().unwrap_or_default())
        .rows(session)
}

fn keys(session: &Session, tables: &[Entry], kind: ConstraintKind) -> Result<Rows> {
    let mut parts = Vec::new();
    for entry in tables {
        let declared = constraints::of(&entry.object)?;
        for key in declared.into_iter().filter(|constraint| constraint.kind == kind) {
            parts.extend(
                (1_u64..).zip(key.columns).map(|(nth, column)| (entry, column, nth, key.name.clone())),
            );
        }
    }
    Listing::of(&parts)
        .time("created_on", |(table, ..)| table.created())
        .text("database_name", |(table, ..)| table.database())
        .text("schema_name", |(table, ..)| table.schema())
        .text("table_name", |(table, ..)| table.name())
        .text("column_name", |(_, column, ..)| column.clone())
        .number("key_sequence", |(.., nth, _)| *nth)
        .text("constraint_name", |(.., name)| name.clone())
        .same(&["rely"], "false")
        .null(&["comment"])
        .rows(session)
}
