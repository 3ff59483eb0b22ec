//! What a log segment or a checkpoint holds.

use std::ops::Range;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use firndb_format::anatomy::{Content, Fact, Record};
use firndb_format::inline::{self, Rows};
use firndb_format::log::{Body, Checkpoint, Definition, Edit, Object, Partition};
use serde_json::{Value, json};

use super::{Owners, batch, fact_value};
use crate::commands::report::count;

pub fn record(Record { offset, header, commit }: &Record) -> Value {
    let edits = commit.as_ref().map(|commit| commit.edits.iter().map(edit).collect::<Vec<_>>().join("; "));
    json!({
        "offset": offset,
        "bytes": header.record_bytes(),
        "commit": header.sequence.0,
        "synced": header.synced.0,
        "time": commit.as_ref().map(|commit| fact_value(Fact::Time(commit.time.0))),
        "edits": edits.unwrap_or_else(|| "roll to the next segment".to_owned()),
    })
}

fn edit(edit: &Edit) -> String {
    match edit {
        Edit::Put(object) => {
            let definition = definition(object).map(|fields| format!(" {fields}")).unwrap_or_default();
            format!("put {} {} as {}{definition}", kind(object), object.name, object.id)
        }
        Edit::Purge(id) => format!("purge {id}"),
        Edit::Expire(table, _) => format!("expire {table}"),
        Edit::Count(table, column, given) => format!("count column {column} of {table} to {given}"),
        Edit::Change(change) => format!(
            "change {}: {}, {}, {}",
            change.table,
            change
                .version
                .as_ref()
                .map_or("maintenance".to_owned(), |version| format!("version {}", version.number)),
            count(change.added.len() as u64, "partition"),
            count(change.removed.len() as u64, "removal"),
        ),
    }
}

fn kind(object: &Object) -> &'static str {
    match object.definition {
        Definition::Account => "account",
        Definition::Database => "database",
        Definition::Schema => "schema",
        Definition::Table(_) => "table",
        Definition::Stream(_) => "stream",
        Definition::View(_) => "view",
        Definition::Stage(_) => "stage",
        Definition::FileFormat(_) => "file format",
        Definition::ExternalTable(_) => "external table",
        Definition::Pipe(_) => "pipe",
        Definition::Task(_) => "task",
        Definition::Typed(ref envelope) => envelope.kind.name().unwrap_or("object of an unknown kind"),
    }
}

/// The fields of a view, a task or the like, or why they can't be read.
fn definition(object: &Object) -> Option<Value> {
    let fields = object.envelope().transpose()?.and_then(|envelope| envelope.to_json());
    Some(fields.unwrap_or_else(|error| error.to_string().into()))
}

/// Adds a checkpoint's lists to `value`.
pub fn checkpoint(saved: &Checkpoint, value: &mut Value) {
    let objects = saved.objects.iter().map(|object| {
        json!({
            "id": object.id.to_string(),
            "parent": object.parent.to_string(),
            "kind": kind(object),
            "name": object.name,
            "dropped": object.dropped.map(|time| fact_value(Fact::Time(time.0))),
            "definition": definition(object).map(|fields| fields.to_string()),
        })
    });
    let tables = saved.tables.iter().map(|table| {
        json!({"id": table.id.to_string(), "version": table.head.latest.version.0, "partitions": table.partitions.len()})
    });
    let partitions = saved.tables.iter().flat_map(|table| {
        table.partitions.iter().map(|live| {
            json!({
                "table": table.id.to_string(),
                "id": live.partition.id.to_string(),
                "inline": live.partition.is_inline(),
                "rows": live.partition.rows,
                "deleted": live.deleted.as_ref().map_or(0, |deleted| deleted.len()),
                "bytes": live.partition.stored_bytes(),
            })
        })
    });
    (value["objects"], value["tables"]) = (objects.collect(), tables.collect());
    value["partitions"] = partitions.collect();
}

/// The encoded rows that the file itself holds, each under a title.
pub fn inline_partitions(content: &Content) -> Vec<(String, &[u8])> {
    let mut all: Vec<(String, &Partition)> = Vec::new();
    match content {
        Content::Records(records) => {
            for Record { header, commit, .. } in records {
                for change in commit.iter().flat_map(|commit| commit.changes()) {
                    let title =
                        |what| format!("{what} of table {} in commit {}", change.table, header.sequence);
                    let images = change.version.iter().flat_map(|version| &version.old_images);
                    all.extend(change.added.iter().map(|added| (title("new rows"), &**added)));
                    all.extend(images.map(|images| (title("old images"), &**images)));
                }
            }
        }
        Content::Checkpoint(saved) => {
            let partitions = saved.tables.iter().flat_map(|table| &table.partitions);
            all.extend(
                partitions.map(|live| (format!("rows of partition {}", live.partition.id), &*live.partition)),
            );
        }
        Content::Nothing | Content::Partition(_) => {}
    }
    all.into_iter()
        .filter_map(|(title, partition)| match &partition.body {
            Body::Inline(rows) => Some((title, &rows[..])),
            Body::File { .. } => None,
        })
        .collect()
}

pub fn decode(encoded: &[u8]) -> Result<RecordBatch> {
    let rows = Rows::parse(encoded)?;
    let all = [Range { start: 0, end: rows.rows() }];
    let read = |id| Ok((id, inline::read(&[(rows.clone(), &all)], id)?.context("a column has no values")?));
    batch(rows.columns()?.into_iter().map(read), &Owners::default())
}
