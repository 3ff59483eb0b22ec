//! DESCRIBE.

use firndb::ObjectKind::{self, Database, ExternalTable, Schema, Stage, Stream, Table, View};
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{ConstraintKind, Target};

use super::show;
use crate::Result;
use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::{constraints, lookup, table_forms};
use crate::session::Session;
use crate::statements::kinds::tasks::task_listings;
use crate::statements::kinds::{file_formats, pipes, sequences, stages};
use crate::statements::listings::columns::ColumnEntry;
use crate::statements::listings::entry::{Entry, Scope};

pub(crate) fn run(session: &Session, input: Input, target: &Target) -> Result<Rows> {
    let (snapshot, kind) = (&session.snapshot()?, target.kind);
    let name = Binder::new(session, snapshot, input).name(kind, &target.name)?;
    if lookup::is_holder(kind) {
        let holder = lookup::holder_name(snapshot, kind, &name)?;
        let scope = Scope { session, snapshot, within: holder.parts(), is_history: false };
        return Listing::of(&scope.entries(if kind == Database {
            &[Schema]
        } else {
            &[Table, View, ExternalTable]
        }))
        .time("created_on", Entry::created)
        .text("name", Entry::name)
        .text("kind", |entry| entry.shown_kind().unwrap_or_else(|| lookup::keyword(entry.kind)))
        .rows(session);
    }
    if kind == Stage {
        return stages::describe(session, &lookup::get(session, snapshot, [Stage], &name)?);
    }
    if kind == ObjectKind::FileFormat {
        let format = lookup::get(session, snapshot, [kind], &name)?;
        return file_formats::describe(&mut Binder::new(session, snapshot, input), &format);
    }
    if kind == ObjectKind::Task {
        let task = Entry::of(lookup::get(session, snapshot, [kind], &name)?);
        return task_listings::show(session, snapshot, &[task], false);
    }
    if kind == ObjectKind::Pipe {
        return pipes::show(session, &[Entry::of(lookup::get(session, snapshot, [kind], &name)?)]);
    }
    if kind == ObjectKind::Sequence {
        return sequences::show(session, &[Entry::of(lookup::get(session, snapshot, [kind], &name)?)]);
    }
    if kind == Stream {
        return show::streams(session, &[Entry::of(lookup::get(session, snapshot, [Stream], &name)?)]);
    }
    let entry = Entry::of(lookup::get(session, snapshot, [kind, Table, View, ExternalTable], &name)?);
    table_forms::require(&entry.object, target.form)?;
    let declared = constraints::of(&entry.object)?;
    let guessed = entry.object.as_table().map(|table| table.guessed_columns()).unwrap_or_default();
    let is_in = |kind: ConstraintKind, column: &ColumnEntry| {
        either(
            declared.iter().any(|key| key.kind == kind && key.columns.contains(column.field.name())),
            "Y",
            "N",
        )
    };
    Listing::of(&ColumnEntry::of(session, snapshot, &entry)?)
        .text("name", ColumnEntry::name)
        .text("type", |column| column.ty.to_string())
        .text("kind", |column| either(column.expression().is_some(), "VIRTUAL", "COLUMN"))
        .text("null?", |column| either(column.field.is_nullable(), "Y", "N"))
        .text("default", |column| column.default().or_else(|| column.identity_clause()))
        .text("primary key", |column| is_in(ConstraintKind::Primary, column))
        .text("unique key", |column| is_in(ConstraintKind::Unique, column))
        .null(&["check"])
        .text("expression", ColumnEntry::expression)
        .text("comment", ColumnEntry::comment)
        .null(&["policy name", "privacy domain"])
        .text("guessed", |column| either(guessed.contains(column.field.name()), "Y", "N"))
        .rows(session)
}
