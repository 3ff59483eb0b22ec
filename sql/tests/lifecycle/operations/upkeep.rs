//! Compaction, collection and the checks that an operator runs. None of them changes the model.

use std::path::Path;
use std::time::Duration;

use firndb_sql::health::Checkup;

use super::Family;
use crate::world::{World, assert_same};

pub const FAMILY: Family = Family {
    operations: operations![optimize: 2, vacuum: 3, maintain: 2, check_health: 2],
    outcomes: &[COMPACTED, COLLECTED],
    check: |world| verify(&world.folder),
};

const COMPACTED: &str = "OPTIMIZE writes a file";
const COLLECTED: &str = "VACUUM removes a file";

pub fn verify(folder: &Path) {
    let damage = firndb::verify(folder).unwrap().damage;
    assert!(
        damage.is_empty(),
        "verify finds damage: {:?}",
        damage.iter().map(|it| &it.message).collect::<Vec<_>>()
    );
}

fn optimize(world: &mut World) -> Option<()> {
    let table = format!("{}.{}", world.here.clone(), world.pick_table()?);
    world.note(format_args!("optimize {table}"));
    if world.database().optimize(table.as_str()).unwrap().files_written > 0 {
        world.saw(COMPACTED);
    }
    Some(())
}

fn vacuum(world: &mut World) -> Option<()> {
    let rows = world.sql("VACUUM").rows;
    if rows.iter().any(|row| row.starts_with("removed") && !row.ends_with(" 0")) {
        world.saw(COLLECTED);
    }
    Some(())
}

fn maintain(world: &mut World) -> Option<()> {
    world.database().maintain().unwrap();
    Some(())
}

/// `firn check` names the streams that can't be read, the pipes that can't load and the failed refreshes, and no others.
fn check_health(world: &mut World) -> Option<()> {
    let (now, mut expected) = (world.now(), Vec::new());
    for (place, schema) in &world.model.schemas {
        let streams = schema.streams.iter().filter(|(_, stream)| !stream.is_usable(schema, now));
        let pipes =
            schema.pipes.iter().filter(|(_, it)| !it.is_paused && !schema.tables.contains_key(&it.table));
        let names = streams.map(|(name, _)| name).chain(pipes.map(|(name, _)| name));
        let failed = schema.graph.iter().filter(|graph| graph.has_failed).flat_map(|_| ["GROUPED", "TOTAL"]);
        expected.extend(names.map(String::as_str).chain(failed).map(|name| format!("{place}.{name}")));
    }
    let findings = Checkup::new(world.database()).unwrap().all(Duration::ZERO, Duration::MAX).unwrap();
    let others = findings.into_iter().filter(|finding| finding.kind != "task");
    let found = others.map(|it| it.name.map_or(it.cause, |name| name.to_string()));
    let found: Vec<_> = found.filter(|name| !super::is_of_push(name)).collect();
    assert_same("the checkup", &found, &expected);
    Some(())
}
