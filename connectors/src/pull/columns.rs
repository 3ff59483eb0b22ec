//! Following a source table's columns.
//!
//! PostgreSQL's log has no DDL, and leaves out the rows that DDL rewrites. So the catalog is compared with what the pull knows, and
//! where that leaves a doubt about the stored rows, the table is copied again.

use arrow::datatypes::{DataType, Field};
use firndb::layer::definitions::{self, PulledColumn, PulledTable};
use firndb::{Error, Name, Result, Transaction, Value, code};
use pg_walstream::ColumnInfo;

use super::catalog::{SourceColumn, SourceTable};
use super::ledger::{Note, Target, table_of};
use super::values::BatchBuilder;

/// How a source table differs from what the pull knows of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Drift {
    None,
    /// The catalog says all that has happened to the rows.
    Columns,
    /// Rows may have changed outside the log, or the log's changes can't be matched with columns.
    Rows,
}

fn stored_modifier(modifier: i32) -> u64 {
    modifier.wrapping_add(1).cast_unsigned().into()
}

fn has_type(known: &PulledColumn, type_id: u32, modifier: i32) -> bool {
    (known.type_id, known.modifier) == (type_id.into(), stored_modifier(modifier))
}

pub(super) fn drift(known: &PulledTable, note: &Note, source: &SourceTable) -> Drift {
    let storage = &note.storage;
    let now = |old: &PulledColumn| source.columns.iter().find(|column| column.number == old.number);
    let last_known = known.columns.last().map_or(0, |column| column.number);
    let added: Vec<_> =
        source.columns.iter().filter(|it| known.columns.iter().all(|old| old.number != it.number)).collect();
    let has_dropped = known.columns.iter().any(|old| now(old).is_none());
    let has_retyped =
        known.columns.iter().any(|old| now(old).is_some_and(|it| !has_type(old, it.type_id, it.modifier)));
    let has_renamed = known.columns.iter().any(|old| now(old).is_some_and(|it| it.name != old.name));

    let is_rewritten = storage.iter().any(|(leaf, file)| source.storage.get(leaf) != Some(file))
        || source.storage.keys().any(|leaf| !storage.contains_key(leaf) && !source.unused.contains(leaf));
    let old_key = known.columns.iter().filter(|it| it.is_key).map(|it| it.number);
    let has_other_key = !old_key.eq(source.columns.iter().filter(|it| it.is_key).map(|it| it.number));
    // The log knows columns only by name and place, so it can't tell a new one from a dropped one that came before it.
    let is_ambiguous =
        !added.is_empty() && (has_dropped || source.dropped_columns.iter().any(|it| *it > last_known));
    let lacks_values = added.iter().any(|it| it.number < last_known || (it.has_fill && it.fill.is_none()));

    // The stamp also tells of a type that was changed back, and of `USING` to the same type.
    let changes_values = source.is_partitioned || note.columns_stamp != source.columns_stamp;
    if has_other_key || is_ambiguous || lacks_values || (is_rewritten && changes_values) {
        Drift::Rows
    } else if has_dropped || has_retyped || has_renamed || !added.is_empty() {
        Drift::Columns
    } else {
        Drift::None
    }
}

/// A table's columns as the log describes them, for the changes that follow.
pub(super) struct Described {
    pub columns: Vec<ColumnInfo>,
    pub has_full_identity: bool,
}

impl Described {
    pub fn is_known(&self, known: &PulledTable) -> bool {
        self.is(known.columns.iter().map(|it| (&*it.name, it.type_id, it.modifier, it.is_key)))
    }

    pub fn is_current(&self, source: &SourceTable) -> bool {
        self.is(source
            .columns
            .iter()
            .map(|it| (&*it.name, it.type_id.into(), stored_modifier(it.modifier), it.is_key)))
    }

    fn is<'a>(&self, others: impl ExactSizeIterator<Item = (&'a str, u64, u64, bool)>) -> bool {
        others.len() == self.columns.len()
            && others.zip(&self.columns).all(|((name, type_id, modifier, is_key), own)| {
                (name, type_id, modifier)
                    == (&*own.name, own.type_id.into(), stored_modifier(own.type_modifier))
                    && (self.has_full_identity || is_key == own.is_key())
            })
    }
}

/// Gives the Firn table the source's columns and key. In a resync it replaces a column that it can't widen, and takes over
/// columns by their names.
pub(super) fn follow(
    tx: &mut Transaction,
    pulled: &mut PulledTable,
    source: &SourceTable,
    is_resync: bool,
) -> Result<()> {
    if !is_resync {
        Target::of(tx, pulled)?;
    }
    let table = table_of(tx, pulled)
        .ok_or_else(|| Error::coded(code::NOT_FOUND, format!("{source} has no table.")))?;
    let (name, schema) = (Name::exact(table.name()), table.schema());
    let mut unclaimed: Vec<_> = definitions::column_ids(&table).into_iter().zip(schema.fields()).collect();
    let is_same_table = pulled.relation == u64::from(source.relation);

    // Columns pass through spare names, so that two may swap theirs, and a new one may take that of a dropped one.
    let (mut names, mut renamed, mut added, mut dropped) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let spare = |id: definitions::ColumnId| format!("firn pull {}", id.0);
    for column in &source.columns {
        let known = pulled
            .columns
            .iter()
            .find(|it| if is_same_table { it.number == column.number } else { it.name == column.name });
        let known = known.filter(|known| unclaimed.iter().any(|(id, _)| *id == known.column));
        let place = unclaimed.iter().position(|(id, field)| match known {
            Some(known) => *id == known.column,
            None => {
                is_resync
                    && Name::same_but_for_case(field.name(), &column.name)
                    && pulled.columns.iter().all(|it| it.column != *id)
            }
        });
        let mut own_name = column.name.clone();
        match place.map(|place| unclaimed.remove(place)) {
            None => added.push(column),
            Some((id, field)) => {
                let is_retyped = known.is_some_and(|known| !has_type(known, column.type_id, column.modifier));
                // A text column can hold any type, and is how a user keeps values that the usual type can't.
                let fits = !(is_retyped || is_resync)
                    || [&column.data_type, &DataType::Utf8].contains(&field.data_type());
                if !fits && tx.widen_column(&name, field.name(), &column.data_type, None).is_err() {
                    if !is_resync {
                        return Err(narrowed(source, column, field));
                    }
                    dropped.push((id, field));
                    added.push(column);
                } else if known.is_some_and(|known| known.name != column.name) {
                    tx.rename_column(&name, field.name(), &spare(id))?;
                    renamed.push((id, column));
                } else {
                    own_name.clone_from(field.name());
                }
            }
        }
        names.push(own_name);
    }
    dropped.extend(unclaimed.into_iter().filter(|(id, _)| pulled.columns.iter().any(|it| it.column == *id)));
    for (id, field) in &dropped {
        tx.rename_column(&name, field.name(), &spare(*id))?;
    }
    for (id, column) in renamed {
        tx.rename_column(&name, &spare(id), &column.name)?;
    }
    for column in added {
        add(tx, &name, column)?;
    }
    for (id, _) in dropped {
        tx.drop_column(&name, &spare(id))?;
    }

    let (table, key) = (tx.table(&name)?, declared_key(source, &names));
    let old_key = table.key();
    if old_key.len() != key.len() || old_key.iter().any(|column| !key.contains(&column.as_str())) {
        tx.set_key(&name, &key)?;
    }
    let (ids, schema) = (definitions::column_ids(&table), table.schema());
    let columns = source.columns.iter().zip(&names).map(|(column, name)| {
        Ok(PulledColumn {
            number: column.number,
            name: column.name.clone(),
            type_id: column.type_id.into(),
            modifier: stored_modifier(column.modifier),
            is_key: column.is_key,
            column: ids[schema.index_of(name)?],
        })
    });
    pulled.columns = columns.collect::<Result<_>>()?;
    (pulled.relation, pulled.schema, pulled.name) =
        (source.relation.into(), source.schema.clone(), source.name.clone());
    Ok(())
}

fn add(tx: &mut Transaction, table: &Name, column: &SourceColumn) -> Result<()> {
    let field = Field::new(&column.name, column.data_type.clone(), true);
    let mut fill = BatchBuilder::new(table, [field.clone().into()])?;
    fill.push(0, column.fill.as_deref().map(str::as_bytes))?;
    let fill = fill.finish()?.remove_column(0);
    tx.add_column(table, &field, column.fill.is_some().then(|| Value::from(fill)))
}

/// The primary key, or else the replica identity. `names` are the Firn names of the source's columns.
pub(super) fn declared_key<'a>(source: &SourceTable, names: &'a [String]) -> Vec<&'a str> {
    let columns = || source.columns.iter().zip(names);
    let mut key: Vec<_> = columns().filter(|(column, _)| column.is_primary).collect();
    if key.is_empty() {
        key.extend(columns().filter(|(column, _)| column.is_key));
    }
    key.into_iter().map(|(_, name)| name.as_str()).collect()
}

fn narrowed(source: &SourceTable, column: &SourceColumn, field: &Field) -> Error {
    let message = format!(
        "Column {} of {source} became {}, which is no widening of {}. Resync the pull (--resync) to replace the column.",
        column.name,
        column.type_name,
        field.data_type()
    );
    Error::coded(code::TYPE_CHANGE, message)
}
