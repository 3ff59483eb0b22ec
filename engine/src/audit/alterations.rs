//! What leads from one definition of a table to another, in sentences.

use firndb_format::ColumnId;
use firndb_format::log::{Column, Index, IndexRole, TableDefinition};

use crate::evolution::changes_between;
use crate::partitions::repeated;
use crate::values::print::json_texts;
use crate::{Result, column};

/// The changes of columns, then those of their defaults, then those of keys and indexes.
pub(crate) fn alterations(before: &TableDefinition, after: &TableDefinition) -> Result<Vec<String>> {
    let fields = before.columns.iter().map(|column| (column.id, column.field.clone())).collect();
    let mut said: Vec<_> =
        changes_between(&fields, &after.columns)?.iter().map(ToString::to_string).collect();
    let old_columns: foldhash::HashMap<_, _> = before.columns.iter().map(|it| (it.id, it)).collect();
    for column in &after.columns {
        let (name, old) = (column.field.name(), old_columns.get(&column.id).copied());
        if old == Some(column) {
            continue;
        }
        if old.is_none() && !column.field.is_nullable() {
            said.push(format!("column {name:?} allows no NULL"));
        }
        match (old.map(default_of).transpose()?.flatten(), default_of(column)?) {
            (old, new) if old == new => {}
            (None, Some(new)) => said.push(format!("column {name:?} got the default {new}")),
            (Some(old), Some(new)) => {
                said.push(format!("the default of column {name:?} changed from {old} to {new}"))
            }
            (_, None) => said.push(format!("column {name:?} lost its default")),
        }
    }
    for (these, those, how) in [(before, after, "dropped"), (after, before, "added")] {
        // A primary key is the declared key too, and is named once.
        let is_primary = |index: &Index| index.role == IndexRole::Primary && index.columns == these.key;
        if these.key != those.key && !these.key.is_empty() && !these.indexes.iter().any(is_primary) {
            said.push(format!("the declared key on {} was {how}", names(these, &these.key)));
        }
        for index in these.indexes.iter().filter(|index| !those.indexes.contains(index)) {
            let what = match index.role {
                IndexRole::Primary => "the primary key".to_owned(),
                IndexRole::Unique => format!("unique key {:?}", index.name),
                IndexRole::Secondary => format!("index {:?}", index.name),
                IndexRole::Clustering => "the clustering key".to_owned(),
            };
            said.push(format!("{what} on {} was {how}", names(these, &index.columns)));
        }
    }
    Ok(said)
}

/// The default as it was written in SQL, or else as JSON.
fn default_of(column: &Column) -> Result<Option<String>> {
    match column.field.metadata().get(column::DEFAULT) {
        Some(sql) => Ok(Some(sql.clone())),
        None => Ok(json_texts(&repeated(column.default.as_deref(), column, 1)?)?.pop().flatten()),
    }
}

fn names(table: &TableDefinition, ids: &[ColumnId]) -> String {
    let columns = ids.iter().filter_map(|id| table.columns.iter().find(|column| column.id == *id));
    format!("({})", columns.map(|column| format!("{:?}", column.field.name())).collect::<Vec<_>>().join(", "))
}
