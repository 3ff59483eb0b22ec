//! A graph of two dynamic tables in each schema. Their lag is DOWNSTREAM, so only a statement refreshes them.

use std::collections::BTreeMap;

use super::Family;
use crate::model::Graph;
use crate::world::{World, assert_same, lines};

pub const FAMILY: Family = Family {
    operations: operations![define_graph: 1, refresh_graph: 5, drop_and_undrop_graph: 1],
    outcomes: &[INCREMENTAL, REBUILT, FAILED],
    check,
};

const INCREMENTAL: &str = "a refresh is incremental";
const REBUILT: &str = "a refresh rebuilds its table";
const FAILED: &str = "a refresh fails";

/// Both tables have the rows of their last refresh, whatever has happened since.
fn check(world: &mut World) {
    let snapshot = world.snapshot();
    for (place, graph) in
        world.model.schemas.iter().filter_map(|(place, schema)| Some((place, schema.graph.as_ref()?)))
    {
        let mut groups = BTreeMap::<i64, Vec<i64>>::new();
        graph.seen.iter().for_each(|(k, v)| groups.entry(k % 10).or_default().push(*v));
        let line = |(digit, values): (&i64, &Vec<i64>)| {
            format!(
                "{digit} {} {} {}",
                values.len(),
                values.iter().sum::<i64>(),
                values.iter().max().unwrap()
            )
        };
        let total = vec![format!("{} {}", groups.len(), graph.seen.len())];
        for (table, expected) in [("GROUPED", groups.iter().map(line).collect()), ("TOTAL", total)] {
            let name = format!("{place}.{table}");
            assert_same(&name, &lines(snapshot.table(name.as_str()).unwrap().scan()).unwrap(), &expected);
        }
    }
}

fn present_rows(world: &mut World, table: &str) -> Option<Vec<(i64, i64)>> {
    Some(world.schema().tables.get(table)?.rows().values().map(|row| (row[0], row[1])).collect())
}

/// Creates the graph, or points it at another table.
fn define_graph(world: &mut World) -> Option<()> {
    let table = world.pick_table()?;
    let (source, grouped) = (world.spell(&table), world.spell("GROUPED"));
    let (verb, mode) = (world.pick(&["OR ALTER", "OR REPLACE"]), world.pick(&["AUTO", "AUTO", "FULL"]));
    let layout = world.pick(&["", "CLUSTER BY (total)"]);
    world.sql(format!(
        "CREATE {verb} DYNAMIC TABLE grouped {layout} TARGET_LAG = DOWNSTREAM REFRESH_MODE = {mode} AS \
         SELECT k % 10 AS digit, COUNT(*) AS n, SUM(v) AS total, MAX(v) AS most FROM {source} GROUP BY 1"
    ));
    world.sql(format!(
        "CREATE OR ALTER DYNAMIC TABLE total TARGET_LAG = DOWNSTREAM AS \
         SELECT COUNT(*) AS digits, COALESCE(SUM(n), 0) AS n FROM {grouped}"
    ));
    let seen = present_rows(world, &table)?;
    world.schema().graph = Some(Graph { table, seen, has_failed: false });
    Some(())
}

/// It fails while its table is dropped or renamed.
fn refresh_graph(world: &mut World) -> Option<()> {
    let table = world.schema().graph.as_ref()?.table.clone();
    let Some(seen) = present_rows(world, &table) else {
        world.sql_if(false, "ALTER DYNAMIC TABLE total REFRESH");
        world.schema().graph.as_mut()?.has_failed = true;
        world.saw(FAILED);
        return Some(());
    };
    let reply = world.sql("ALTER DYNAMIC TABLE total REFRESH").rows.concat();
    for (action, outcome) in [("INCREMENTAL", INCREMENTAL), ("REINITIALIZE", REBUILT)] {
        if reply.contains(action) {
            world.saw(outcome);
        }
    }
    world.schema().graph = Some(Graph { table, seen, has_failed: false });
    Some(())
}

fn drop_and_undrop_graph(world: &mut World) -> Option<()> {
    world.schema().graph.as_ref()?;
    let name = world.pick(&["grouped", "total"]);
    world.sql_if(false, format!("DELETE FROM {name}"));
    world.sql(format!("DROP DYNAMIC TABLE {name}"));
    world.sql(format!("UNDROP DYNAMIC TABLE {name}"));
    Some(())
}
