//! Temporary tables, which belong to one client's session. The model has none, since they outlive no session.

use super::{Family, clones, folder};
use crate::world::{World, assert_read};

pub const FAMILY: Family = Family {
    operations: operations![fill_scratch: 3, drop_scratch: 3, clone_beside_a_temporary_table: 1, kill: 1],
    outcomes: &[SHARED_NAME, COLLECTED],
    check,
};

const SCRATCH: &str = "MAIN.PUBLIC.SCRATCH";
const SHARED_NAME: &str = "two sessions have temporary tables of one name";
const COLLECTED: &str = "a dead session's temporary table is collected";

/// Each session sees its own table or none, and the engine sees none. A new client has none, so this also covers
/// reopening, a restored backup and a salvage.
fn check(world: &mut World) {
    for client in &mut world.clients {
        let found = client.execute(&format!("SELECT * FROM {SCRATCH}")).map(|reply| reply.rows);
        assert_read(SCRATCH, found, client.scratch.as_ref().map(std::slice::from_ref));
    }
    assert!(world.snapshot().find(SCRATCH).unwrap().is_none());
    if world.clients.iter().filter(|client| client.scratch.is_some()).count() > 1 {
        world.saw(SHARED_NAME);
    }
}

fn fill_scratch(world: &mut World) -> Option<()> {
    let value = world.fresh();
    world.sql(format!("CREATE OR REPLACE TEMPORARY TABLE {SCRATCH} AS SELECT {value} v"));
    world.clients[0].scratch = Some(value.to_string());
    Some(())
}

fn drop_scratch(world: &mut World) -> Option<()> {
    world.clients[0].scratch.take()?;
    world.sql(format!("DROP TABLE {SCRATCH}"));
    Some(())
}

/// The clone gets the permanent table that the temporary one hides, as the other families' checks will see.
fn clone_beside_a_temporary_table(world: &mut World) -> Option<()> {
    if world.model.schemas.len() >= clones::MOST_SCHEMAS {
        return None;
    }
    world.sql("CREATE TEMPORARY TABLE delivered AS SELECT 'hidden' stream");
    clones::clone_schema(world)?;
    assert_eq!(world.sql("SELECT * FROM delivered").rows, ["hidden"]);
    world.sql("DROP TABLE delivered");
    Some(())
}

/// Life goes on in the folder as a killed process would leave it: with its temporary tables, and its leases unlocked.
fn kill(world: &mut World) -> Option<()> {
    let left = world.clients.iter().filter(|client| client.scratch.is_some()).count();
    let (old, new) = (world.folder.clone(), folder::fresh_path(world, "db"));
    world.note(format_args!("kill every client, and go on in {}", new.display()));
    folder::copy_tree(&old, &new);
    world.clients.clear();
    std::fs::remove_dir_all(old).unwrap();
    world.folder = new;
    world.open_clients();
    check(world);

    // The snapshot keeps the log that follows it.
    let (before, mut purged) = (world.snapshot(), 0);
    world.sql("VACUUM");
    let count_purges = |commit: firndb::CommitInfo| {
        let purges = commit.actions.iter().filter(|action| action.what == "purge (temporary)");
        purged += purges.filter(|action| action.name.to_string() == SCRATCH).count();
        true
    };
    world.snapshot().read_log(before.commits(), count_purges).unwrap();
    assert!(purged >= left, "{left} temporary tables were left, and {purged} were collected");
    if left > 0 {
        world.saw(COLLECTED);
    }
    Some(())
}
