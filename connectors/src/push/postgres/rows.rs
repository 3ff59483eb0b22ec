//! Writing rows in bulk: COPY into a temporary table, and from there one DELETE, one UPDATE and one INSERT.
//!
//! A row that keeps its key is updated, so that the foreign keys and the triggers of the table's users see what happened.

use std::io::Write;

use firndb::{Error, Result};
use postgres::Transaction;
use postgres::error::SqlState;

use super::columns::quoted;
use super::table::Table;
use super::values::{ColumnText, refusal};
use crate::push::target::{ChangeBatch, ChangeKind, Layout, duplicate_key, needs_resync};

const STAGING: &str = "pg_temp._firn_staging";
const SEND_BYTES: usize = 1 << 16;

type Batches<'a> = &'a mut dyn Iterator<Item = Result<ChangeBatch>>;

/// What was copied.
#[derive(Default)]
struct Copied {
    removals: u64,
    /// An update's two rows count once.
    changes: u64,
}

/// Pieces of SQL about a layout's columns.
struct Names {
    all: Vec<String>,
    key: Vec<String>,
    /// The staging table's further column, which says whether a row is a removal.
    removal: String,
}

impl Names {
    fn of(layout: &Layout) -> Self {
        let all: Vec<_> = layout.columns.iter().map(quoted).collect();
        let removal =
            (0..=all.len()).map(|n| format!("\"_firn_removal_{n}\"")).find(|name| !all.contains(name));
        Self {
            key: layout.key.iter().map(|at| all[*at].clone()).collect(),
            removal: removal.unwrap_or_default(),
            all,
        }
    }

    fn same_key(&self, left: &str, right: &str) -> String {
        self.key
            .iter()
            .map(|name| format!("{left}.{name} = {right}.{name}"))
            .collect::<Vec<_>>()
            .join(" AND ")
    }

    /// All the columns of the table with this alias.
    fn of_alias(&self, alias: &str) -> String {
        self.all.iter().map(|name| format!("{alias}.{name}")).collect::<Vec<_>>().join(", ")
    }

    /// The statement that gives the table's rows `t` the values of their staged rows `s`, where `condition` holds.
    fn update(&self, table: &Table, condition: &str) -> String {
        let (all, staged, same_key) = (self.all.join(", "), self.of_alias("s"), self.same_key("t", "s"));
        format!(
            "UPDATE {table} t SET ({all}) = ROW({staged}) FROM {STAGING} s WHERE {same_key} AND {condition}"
        )
    }

    /// The statement that inserts the staged rows `s` for which `condition` holds.
    fn insert(&self, table: &Table, condition: &str) -> String {
        let (all, staged) = (self.all.join(", "), self.of_alias("s"));
        format!(
            "INSERT INTO {table} ({all}) OVERRIDING SYSTEM VALUE SELECT {staged} FROM {STAGING} s WHERE {condition}"
        )
    }
}

/// Creates the table with these rows. The key comes last, since an index is built faster than it is filled.
pub(super) fn create(
    transaction: &mut Transaction<'_>,
    table: &Table,
    layout: &Layout,
    definitions: &str,
    rows: Batches<'_>,
) -> Result<u64> {
    table.run(transaction, &format!("CREATE TABLE {table} ({definitions})"))?;
    let copied = copy(transaction, table, layout, false, rows)?;
    add_key(transaction, table, layout)?;
    Ok(copied.changes)
}

fn add_key(transaction: &mut Transaction<'_>, table: &Table, layout: &Layout) -> Result<()> {
    let statement = format!("ALTER TABLE {table} ADD PRIMARY KEY ({})", Names::of(layout).key.join(", "));
    transaction.batch_execute(&statement).map_err(|error| write_failure(table, layout, &error))
}

pub(super) fn apply(
    transaction: &mut Transaction<'_>,
    table: &Table,
    layout: &Layout,
    definitions: &str,
    rows: Batches<'_>,
) -> Result<u64> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(0);
    }
    let (copied, names) = (stage(transaction, table, layout, definitions, &mut rows)?, Names::of(layout));
    let removal = &names.removal;
    // A staged row's partner has its key and is of the other kind.
    let has_partner = format!(
        "EXISTS (SELECT FROM {STAGING} p WHERE {} AND p.{removal} <> s.{removal})",
        names.same_key("p", "s")
    );
    if copied.removals > 0 {
        let same_key = names.same_key("t", "s");
        let delete = format!(
            "DELETE FROM {table} t USING {STAGING} s WHERE {same_key} AND s.{removal} AND NOT {has_partner}"
        );
        let found = table.write(transaction, &delete)?
            + table
                .write(transaction, &names.update(table, &format!("NOT s.{removal} AND {has_partner}")))?;
        if found != copied.removals {
            return Err(needs_resync(format!(
                "The table {table} in PostgreSQL lacks rows that were pushed to it"
            )));
        }
    }
    let insert = names.insert(table, &format!("NOT s.{removal} AND NOT {has_partner}"));
    transaction.batch_execute(&insert).map_err(|error| write_failure(table, layout, &error))?;
    Ok(copied.changes)
}

/// Makes the table's rows equal to these by writing their difference, and gives the table its key if it lacks it.
pub(super) fn mirror(
    transaction: &mut Transaction<'_>,
    table: &Table,
    layout: &Layout,
    definitions: &str,
    has_key: bool,
    rows: Batches<'_>,
) -> Result<u64> {
    stage(transaction, table, layout, definitions, rows)?;
    let names = Names::of(layout);
    let same_key = names.same_key("t", "s");
    let mut statements =
        vec![format!("DELETE FROM {table} t WHERE NOT EXISTS (SELECT FROM {STAGING} s WHERE {same_key})")];
    if !has_key {
        statements.push(format!(
            "DELETE FROM {table} WHERE (tableoid, ctid) IN (SELECT holder, place FROM (SELECT tableoid AS holder, ctid AS place, \
             row_number() OVER (PARTITION BY {}) AS n FROM {table}) numbered WHERE n > 1)",
            names.key.join(", ")
        ));
    }
    // Text tells apart all that differs, such as 0 and -0, and every type has it.
    let differs = format!("ROW({})::text <> ROW({})::text", names.of_alias("t"), names.of_alias("s"));
    statements.push(names.update(table, &differs));
    statements.push(names.insert(table, &format!("NOT EXISTS (SELECT FROM {table} t WHERE {same_key})")));
    let written =
        statements.iter().map(|statement| table.write(transaction, statement)).sum::<Result<u64>>()?;
    if !has_key {
        add_key(transaction, table, layout)?;
    }
    Ok(written)
}

/// Fills the staging table, and refuses a key that is added twice.
fn stage(
    transaction: &mut Transaction<'_>,
    table: &Table,
    layout: &Layout,
    definitions: &str,
    rows: Batches<'_>,
) -> Result<Copied> {
    let Names { key, removal, .. } = Names::of(layout);
    let key = key.join(", ");
    table.run(
        transaction,
        &format!("CREATE TABLE {STAGING} ({definitions}, {removal} boolean) ON COMMIT DROP"),
    )?;
    let copied = copy(transaction, table, layout, true, rows)?;
    // Without statistics the planner may scan the whole table for a few changes.
    table.run(transaction, &format!("ANALYZE {STAGING} ({key}, {removal})"))?;
    let repeated = format!(
        "SELECT concat_ws(', ', {key}) FROM {STAGING} WHERE NOT {removal} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
    );
    match table.query(transaction, &repeated, &[])?.first() {
        Some(row) => Err(duplicate_key(layout, Some(row.get(0)))),
        None => Ok(copied),
    }
}

/// Sends the rows in COPY's text form, to the staging table or else to the table itself. Of a removed row only the key is sent.
fn copy(
    transaction: &mut Transaction<'_>,
    table: &Table,
    layout: &Layout,
    is_staged: bool,
    batches: Batches<'_>,
) -> Result<Copied> {
    let failed = |error: &postgres::Error| write_failure(table, layout, error);
    let destination = if is_staged { STAGING.to_owned() } else { table.to_string() };
    let mut writer =
        transaction.copy_in(&format!("COPY {destination} FROM STDIN")).map_err(|error| failed(&error))?;
    let (mut copied, mut lines, mut value) = (Copied::default(), Vec::new(), String::new());
    for batch in batches {
        let ChangeBatch { rows, kinds } = batch?;
        let columns = layout
            .columns
            .iter()
            .zip(rows.columns())
            .map(|(column, array)| ColumnText::new(&column.field, array));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for (row, kind) in kinds.iter().enumerate() {
            copied.removals += u64::from(kind.is_removal());
            copied.changes += u64::from(*kind != ChangeKind::BeforeUpdate);
            for (at, column) in columns.iter().enumerate() {
                value.clear();
                if (!kind.is_removal() || layout.key.contains(&at)) && column.write(row, &mut value)? {
                    escape(&value, &mut lines);
                } else {
                    lines.extend(b"\\N");
                }
                lines.push(b'\t');
            }
            if is_staged {
                lines.push(if kind.is_removal() { b't' } else { b'f' });
            } else {
                lines.pop();
            }
            lines.push(b'\n');
            if lines.len() >= SEND_BYTES || row + 1 == kinds.len() {
                writer.write_all(&lines).map_err(|error| match error.downcast::<postgres::Error>() {
                    Ok(error) => failed(&error),
                    Err(other) => Error::external(other),
                })?;
                lines.clear();
            }
        }
    }
    writer.finish().map_err(|error| failed(&error))?;
    Ok(copied)
}

fn escape(text: &str, out: &mut Vec<u8>) {
    for byte in text.bytes() {
        match byte {
            b'\\' => out.extend(b"\\\\"),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            _ => out.push(byte),
        }
    }
}

/// Words the server's refusal of a value or of a repeated key as the other targets do.
fn write_failure(table: &Table, layout: &Layout, error: &postgres::Error) -> Error {
    let Some(refused) = error.as_db_error() else { return table.failure(error) };
    if *refused.code() == SqlState::UNIQUE_VIOLATION
        && refused.constraint().is_some_and(|name| name.contains("_pkey"))
    {
        let value = refused.detail().and_then(|detail| detail.split_once(")=(")?.1.rsplit_once(')'));
        return duplicate_key(layout, value.map(|(value, _)| value));
    }
    let place = refused.where_().and_then(|place| place.split_once("COPY ")?.1.split_once(", column "));
    let is_named = |name: &str| {
        place.is_some_and(|(_, rest)| rest.strip_prefix(name).is_some_and(|rest| rest.starts_with(':')))
    };
    match layout.columns.iter().find(|column| is_named(column.field.name())) {
        Some(column) if refused.code().code().starts_with("22") => {
            refusal(&column.field, format!("a value ({})", refused.message()))
        }
        _ => table.failure(error),
    }
}
