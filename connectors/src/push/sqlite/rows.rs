//! Writing a target's rows. Each `table` here is SQL.

use arrow::array::RecordBatch;
use rusqlite::{Connection, OptionalExtension, Statement};

use super::sql::{Result, names};
use super::table;
use super::values::{Values, shown};
use crate::push::target::{ChangeBatch, ChangeKind, Layout, duplicate_key, needs_resync};

/// A temporary table with the target's columns and key. SQLite moves it to a file when it grows.
const STAGED: &str = "temp._firn_staged";

/// The columns of one batch.
struct Rows<'a> {
    layout: &'a Layout,
    columns: Vec<Values>,
}

impl<'a> Rows<'a> {
    fn of(layout: &'a Layout, batch: &RecordBatch) -> Result<Self> {
        let columns = layout
            .columns
            .iter()
            .zip(batch.columns())
            .map(|(column, array)| Values::of(column.field.name(), array));
        Ok(Self { layout, columns: columns.collect::<firndb::Result<_>>()? })
    }

    fn key(&self) -> impl Iterator<Item = &Values> {
        self.layout.key.iter().map(|at| &self.columns[*at])
    }

    fn shown_key(&self, row: usize) -> String {
        self.key().map(|values| shown(values.get(row))).collect::<Vec<_>>().join(", ")
    }

    /// Runs a statement whose parameters are a row's values, and says whether it changed a row.
    fn write(&self, statement: &mut Statement<'_>, row: usize) -> Result<bool> {
        run(statement, self.columns.iter(), row)
    }

    fn insert_new(&self, insert: &mut Statement<'_>, row: usize) -> Result<()> {
        match self.write(insert, row)? {
            true => Ok(()),
            false => Err(duplicate_key(self.layout, Some(&self.shown_key(row))).into()),
        }
    }
}

fn run<'a>(
    statement: &mut Statement<'_>,
    columns: impl Iterator<Item = &'a Values>,
    row: usize,
) -> Result<bool> {
    for (at, values) in columns.enumerate() {
        statement.raw_bind_parameter(at + 1, values.get(row))?;
    }
    Ok(statement.raw_execute()? > 0)
}

/// An INSERT that leaves a row out if its key is there already.
fn insert<'a>(connection: &'a Connection, table: &str, layout: &Layout) -> Result<Statement<'a>> {
    let (all, key) = names(layout);
    let (parameters, all, key) = (vec!["?"; all.len()].join(", "), all.join(", "), key.join(", "));
    Ok(connection.prepare(&format!(
        "INSERT INTO {table} ({all}) VALUES ({parameters}) ON CONFLICT ({key}) DO NOTHING"
    ))?)
}

fn joined<T>(parts: impl IntoIterator<Item = T>, separator: &str, text: impl FnMut(T) -> String) -> String {
    parts.into_iter().map(text).collect::<Vec<_>>().join(separator)
}

/// Fills a table that has just been created, and gives the number of rows.
pub(super) fn load(
    connection: &Connection,
    table: &str,
    layout: &Layout,
    batches: impl Iterator<Item = firndb::Result<RecordBatch>>,
) -> Result<u64> {
    let (mut insert, mut count) = (insert(connection, table, layout)?, 0);
    for batch in batches {
        let batch = batch?;
        let rows = Rows::of(layout, &batch)?;
        (0..batch.num_rows()).try_for_each(|row| rows.insert_new(&mut insert, row))?;
        count += batch.num_rows() as u64;
    }
    Ok(count)
}

/// Applies changes, and gives their number. A new row whose key is still taken is staged until all removals are done.
pub(super) fn apply(
    connection: &Connection,
    table: &str,
    layout: &Layout,
    batches: impl Iterator<Item = firndb::Result<ChangeBatch>>,
) -> Result<u64> {
    table::create(connection, STAGED, layout)?;
    let (all, key) = names(layout);
    let equal = |at: usize| format!("{} = ?{}", all[at], at + 1);
    let mut others: Vec<_> = (0..all.len()).filter(|at| !layout.key.contains(at)).collect();
    if others.is_empty() {
        others.clone_from(&layout.key);
    }
    let (values, same_key) =
        (joined(others, ", ", equal), joined(layout.key.iter().copied(), " AND ", equal));
    let mut update = connection.prepare(&format!("UPDATE {table} SET {values} WHERE {same_key}"))?;
    let same_key = joined(&key, " AND ", |name| format!("{name} = ?"));
    let mut delete = connection.prepare(&format!("DELETE FROM {table} WHERE {same_key}"))?;
    let (mut add, mut stage) = (insert(connection, table, layout)?, insert(connection, STAGED, layout)?);

    let mut count = 0;
    for batch in batches {
        let ChangeBatch { rows, kinds } = batch?;
        let rows = Rows::of(layout, &rows)?;
        let keeps_key = |before: usize| {
            kinds.get(before..before + 2) == Some(&[ChangeKind::BeforeUpdate, ChangeKind::AfterUpdate])
                && rows.key().all(|values| values.get(before) == values.get(before + 1))
        };
        let mut changes = kinds.iter().enumerate();
        while let Some((row, kind)) = changes.next() {
            let was_there = if keeps_key(row) {
                changes.next();
                rows.write(&mut update, row + 1)?
            } else if kind.is_removal() {
                run(&mut delete, rows.key(), row)?
            } else {
                if !rows.write(&mut add, row)? {
                    rows.insert_new(&mut stage, row)?;
                }
                true
            };
            if !was_there {
                return Err(needs_resync(format!(
                    "The target lacks the row with the key {}",
                    rows.shown_key(row)
                ))
                .into());
            }
            count += u64::from(*kind != ChangeKind::AfterUpdate);
        }
    }

    let (all, columns) = (all.join(", "), key.join(", "));
    let taken = format!("SELECT {columns} FROM {STAGED} CROSS JOIN {table} USING ({columns}) LIMIT 1");
    let taken =
        connection.query_row(&taken, [], |row| (0..key.len()).map(|at| row.get_ref(at).map(shown)).collect());
    if let Some::<Vec<_>>(value) = taken.optional()? {
        return Err(duplicate_key(layout, Some(&value.join(", "))).into());
    }
    connection.execute(&format!("INSERT INTO {table} ({all}) SELECT {all} FROM {STAGED}"), [])?;
    connection.execute(&format!("DROP TABLE {STAGED}"), [])?;
    Ok(count)
}

/// Makes a table with the layout's columns have just these rows, and gives the number that it had to write.
pub(super) fn mirror(
    connection: &Connection,
    table: &str,
    layout: &Layout,
    batches: impl Iterator<Item = firndb::Result<RecordBatch>>,
) -> Result<u64> {
    table::create(connection, STAGED, layout)?;
    load(connection, STAGED, layout, batches)?;
    let (all, key) = names(layout);
    let (columns, key_columns) = (all.join(", "), key.join(", "));
    // The left column's collation counts, and that of a table that someone else made may ignore case.
    let same_key = joined(&key, " AND ", |name| format!("staged.{name} = held.{name}"));
    let deleted = connection.execute(
        &format!(
            "DELETE FROM {table} AS held WHERE NOT EXISTS (SELECT 1 FROM {STAGED} AS staged WHERE {same_key})"
        ),
        [],
    )?;
    let new = joined(&all, ", ", |name| format!("excluded.{name}"));
    let old = joined(&all, ", ", |name| format!("held.{name} COLLATE BINARY"));
    let written = connection.execute(
        &format!(
            "INSERT INTO {table} AS held ({columns}) SELECT {columns} FROM {STAGED} WHERE true
            ON CONFLICT ({key_columns}) DO UPDATE SET ({columns}) = ({new}) WHERE ({old}) IS NOT ({new})"
        ),
        [],
    )?;
    connection.execute(&format!("DROP TABLE {STAGED}"), [])?;
    Ok((deleted + written) as u64)
}
