//! Whose a partition or an index is. The file has only IDs, so the names come from the database around it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use firndb::layer::inspecting::{PartitionUser, users_of};
use firndb_format::anatomy::{Anatomy, Content, Fact};
use firndb_format::{ColumnId, LeaseId, PartitionId};
use serde_json::{Value, json};

use crate::commands::open_to_read;
use crate::commands::report::{Report, printable};
use crate::terminal::warn;

/// The tables that have had a file's partition, the one that wrote it first. Outside a database there are none.
#[derive(Default)]
pub struct Owners(Vec<PartitionUser>);

impl Owners {
    /// A database that can't be read only costs the names, since its files are then most worth a look.
    pub fn of(file: &Path, anatomy: &Anatomy) -> Self {
        Self(find(file, anatomy).unwrap_or_else(|error| {
            warn(printable(&format!("note: the names of its table and columns can't be read: {error}")));
            Vec::new()
        }))
    }

    /// A column's name, and whether every table has dropped it. A name that is still in use comes first.
    pub fn column(&self, id: ColumnId) -> Option<(&str, bool)> {
        let present = self.0.iter().find_map(|user| Some((user.columns.get(&id)?.as_str(), false)));
        present
            .or_else(|| self.0.iter().find_map(|user| Some((user.dropped_columns.get(&id)?.as_str(), true))))
    }

    /// What a column is called for people.
    pub fn label(&self, id: ColumnId) -> String {
        match self.column(id) {
            Some((name, false)) => printable(name),
            Some((name, true)) => format!("{} (dropped)", printable(name)),
            None if id == ColumnId::ROW_ID => "row ID".to_owned(),
            None => format!("column {id}"),
        }
    }

    /// Adds the tables to a file's report, and for an index's file the indexes that it serves.
    pub fn describe(&self, anatomy: &Anatomy, report: &Report, value: &mut Value) {
        if self.0.is_empty() {
            return;
        }
        let (mut tables, mut indexes) = (Vec::new(), Vec::new());
        for user in &self.0 {
            let name = user.table.to_string();
            let mut table = json!({"name": name, "current": user.is_current, "clone": user.is_clone, "dropped": user.is_dropped});
            if let Content::Partition(reader) = &anatomy.content {
                // Each clone may have renamed or dropped other columns.
                let stored =
                    reader.columns().filter_map(|column| Some((column.id, user.columns.get(&column.id)?)));
                table["columns"] =
                    report.names(stored.collect::<BTreeMap<_, _>>().into_values().cloned().collect());
            }
            tables.push(table);
            let served =
                user.indexes.iter().filter(|(print, _)| Some(*print) == fact(anatomy, "fingerprint"));
            indexes.extend(served.map(|(_, index)| {
                let columns = report.names(index.columns.clone());
                json!({"table": name, "name": index.name, "kind": index.kind.to_string(), "columns": columns})
            }));
        }
        value["tables"] = tables.into();
        if !indexes.is_empty() {
            value["indexes"] = indexes.into();
        }
    }
}

fn fact(anatomy: &Anatomy, wanted: &str) -> Option<u64> {
    match anatomy.facts.iter().find(|(name, _)| *name == wanted)?.1 {
        Fact::Id(number) | Fact::Number(number) => Some(number),
        Fact::Time(_) => None,
    }
}

fn find(file: &Path, anatomy: &Anatomy) -> Result<Vec<PartitionUser>> {
    let file = std::path::absolute(file)?;
    let folder = file.ancestors().nth(2).filter(|folder| folder.join("database").is_file());
    let (Some(folder), Some(lease), Some(number)) = (folder, fact(anatomy, "lease"), fact(anatomy, "number"))
    else {
        return Ok(Vec::new());
    };
    let users = users_of(&open_to_read(folder)?.snapshot()?, PartitionId { lease: LeaseId(lease), number })?;
    if users.is_empty() {
        warn("note: no commit that is still in the log gives this partition to a table");
    }
    Ok(users)
}
