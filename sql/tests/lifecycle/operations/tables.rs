//! Creating and renaming tables, and changing their columns.

use rand::Rng;

use super::Family;
use crate::model::Table;
use crate::world::{World, assert_same};

pub const FAMILY: Family = Family {
    operations: operations![create_table: 2, rename_table: 1, add_column: 1, rename_column: 1, drop_column: 1],
    outcomes: &[],
    check,
};

/// In one schema. With more, operations would seldom meet.
pub const MOST_TABLES: usize = 3;
const RENAMED: &str = "_RENAMED";

/// The database has the model's tables and streams, and no others.
fn check(world: &mut World) {
    let snapshot = world.snapshot();
    let mut found: Vec<_> = snapshot.tables().iter().map(|table| table.name().to_string()).collect();
    found.extend(snapshot.streams().iter().map(|stream| stream.name().to_string()));
    found.retain(|name| !super::is_of_push(name));
    let mut expected = Vec::new();
    for (place, schema) in &world.model.schemas {
        let names = schema.tables.keys().chain(schema.streams.keys()).map(String::as_str);
        let names = names.chain(schema.graph.iter().flat_map(|_| ["GROUPED", "TOTAL"]));
        let names = names.chain(schema.accounts.iter().map(|_| "ACCOUNTS"));
        expected.extend(names.chain(["DELIVERED"]).map(|name| format!("{place}.{name}")));
    }
    assert_same("the catalog", &found, &expected);
}

pub fn create_table(world: &mut World) -> Option<()> {
    (world.schema().tables.len() < MOST_TABLES).then(|| {
        let name = world.fresh_name("T");
        create_or_replace(world, name);
    })
}

/// Gives the table that was replaced.
pub fn create_or_replace(world: &mut World, name: String) -> Option<Table> {
    let (days, has_feed, now) = (world.pick(&[0, 1, 3, 3]), world.one_in(3), world.now());
    world.sql(format!(
        "CREATE OR REPLACE TABLE {name} (k INT, v INT) DATA_RETENTION_TIME_IN_DAYS = {days} \
         TBLPROPERTIES (delta.enableChangeDataFeed = {has_feed})"
    ));
    world.schema().tables.insert(name, Table::new(now, days))
}

/// Its streams follow it. Views and pipes go by its name, and stop until it is renamed back.
fn rename_table(world: &mut World) -> Option<()> {
    let renamed = world.schema().tables.keys().find(|name| name.ends_with(RENAMED)).cloned();
    let old = renamed.or_else(|| world.pick_table())?;
    let new = old.strip_suffix(RENAMED).map_or_else(|| format!("{old}{RENAMED}"), str::to_owned);
    let is_free = !world.schema().tables.contains_key(&new);
    world.sql_if(is_free, format!("ALTER TABLE {old} RENAME TO {new}"));
    if is_free {
        let table = world.schema().tables.remove(&old)?;
        world.schema().tables.insert(new, table);
    }
    Some(())
}

fn add_column(world: &mut World) -> Option<()> {
    let (table, column, default) = (world.pick_table()?, world.fresh_name("C"), world.fresh());
    world.sql(format!("ALTER TABLE {table} ADD COLUMN {column} INT DEFAULT {default}"));
    world.table(&table).add_column(column, default);
    Some(())
}

/// A table, and the position and name of a column that was added to it.
pub fn pick_added_column(world: &mut World) -> Option<(String, usize, String)> {
    let table = world.pick_where(|schema| &schema.tables, |table| !table.added_columns.is_empty())?;
    let columns = world.table(&table).added_columns.clone();
    let nth = world.random.random_range(0..columns.len());
    Some((table, nth, columns[nth].0.clone()))
}

fn rename_column(world: &mut World) -> Option<()> {
    let ((table, nth, old), new) = (pick_added_column(world)?, world.fresh_name("C"));
    world.sql(format!("ALTER TABLE {table} RENAME COLUMN {old} TO {new}"));
    world.table(&table).added_columns[nth].0 = new;
    Some(())
}

fn drop_column(world: &mut World) -> Option<()> {
    let (table, nth, column) = pick_added_column(world)?;
    world.sql(format!("ALTER TABLE {table} DROP COLUMN {column}"));
    world.table(&table).drop_added_column(nth);
    Some(())
}
