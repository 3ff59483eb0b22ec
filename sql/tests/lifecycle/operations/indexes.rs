//! Clustering keys and secondary indexes, on the tables that all other operations work on.

use firndb::IndexKind;

use super::Family;
use crate::world::{World, assert_same};

pub const FAMILY: Family = Family {
    operations: operations![cluster_table: 2, index_table: 1, read_by_index: 2],
    outcomes: &[SORTED_UNDER_READERS],
    check,
};

const SORTED_UNDER_READERS: &str =
    "a clustered table is compacted in a schema with streams and dynamic tables";
const KEYS: [Option<&str>; 4] = [Some("K"), Some("V"), Some("K, V"), None];

fn check(world: &mut World) {
    let snapshot = world.snapshot();
    for (place, schema) in &world.model.schemas {
        for (name, table) in &schema.tables {
            let indexes = snapshot.table(format!("{place}.{name}").as_str()).unwrap().indexes().unwrap();
            for (kind, expected) in
                [(IndexKind::Clustering, table.cluster_by), (IndexKind::Secondary, table.index)]
            {
                let found =
                    indexes.iter().find(|index| index.kind == kind).map(|index| index.columns.join(", "));
                assert_eq!(found.as_deref(), expected, "the {kind} index of {place}.{name}");
            }
        }
    }
}

fn cluster_table(world: &mut World) -> Option<()> {
    let (table, key) = (world.pick_table()?, world.pick(&KEYS));
    let change = key.map_or_else(|| "DROP CLUSTERING KEY".to_owned(), |key| format!("CLUSTER BY ({key})"));
    world.sql(format!("ALTER TABLE {table} {change}"));
    world.table(&table).cluster_by = key;
    let name = format!("{}.{table}", world.here);
    let is_rewritten = world.database().optimize(name.as_str()).unwrap().files_written > 0;
    let schema = world.schema();
    if is_rewritten && key.is_some() && schema.graph.is_some() && !schema.streams.is_empty() {
        world.saw(SORTED_UNDER_READERS);
    }
    Some(())
}

fn index_table(world: &mut World) -> Option<()> {
    let (table, key) = (world.pick_table()?, world.pick(&KEYS));
    world.sql(match key {
        Some(key) => format!("CREATE OR REPLACE INDEX sought ON {table} ({key})"),
        None => format!("DROP INDEX IF EXISTS {table}.sought"),
    });
    world.table(&table).index = key;
    Some(())
}

/// A range of the first column of an index, and then the rows at one end of it.
fn read_by_index(world: &mut World) -> Option<()> {
    let name =
        world.pick_where(|schema| &schema.tables, |table| table.index.or(table.cluster_by).is_some())?;
    let (least, direction) = (world.pick(&[0, 5, 15]), world.pick(&["ASC", "DESC"]));
    let table = world.table(&name);
    let column = &table.index.or(table.cluster_by)?[..1];
    let mut values: Vec<_> = table.rows().values().map(|row| row[usize::from(column == "V")]).collect();
    values.retain(|value| *value >= least);
    values.sort_by_key(|value| if direction == "ASC" { *value } else { -value });
    let expected: Vec<_> = values.iter().map(i64::to_string).collect();
    let range = format!("SELECT {column} FROM {name} WHERE {column} >= {least}");
    assert_same("the range", &world.sql(&range).rows, &expected);
    let first = world.sql(format!("{range} ORDER BY {column} {direction} LIMIT 3")).rows;
    assert_same("its first rows", &first, &expected[..expected.len().min(3)]);
    Some(())
}
