//! Transactions that overlap. The result must be that of running them in the order of their commits.

use firndb::ErrorKind;

use super::rows::{insert_into, merge_statement, new_rows, some_rows, values};
use super::{Family, files, nothing_more, streams};
use crate::world::World;

pub const FAMILY: Family = Family {
    operations: operations![
        overlapping_inserts: 1,
        overlapping_updates: 1,
        overlapping_merges: 3,
        overlapping_overwrites: 2,
        overlapping_consumers: 2,
        overlapping_copies: 2,
        upkeep_under_a_transaction: 3,
        large_rewrite_under_a_transaction: 1,
    ],
    outcomes: &[CONFLICT],
    check: nothing_more,
};

const CONFLICT: &str = "a commit conflicts";

/// Runs a statement in a transaction, lets another client act, and commits. False means a conflict.
fn overlap(world: &mut World, statement: String, other: impl FnOnce(&mut World)) -> bool {
    world.sql("BEGIN");
    world.sql(statement);
    world.meanwhile(other);
    let Err(error) = world.try_sql("COMMIT") else { return true };
    assert_eq!(error.kind(), ErrorKind::Conflict, "{error}");
    world.saw(CONFLICT);
    false
}

fn overlapping_inserts(world: &mut World) -> Option<()> {
    let (table, rows) = (world.pick_table()?, new_rows(world));
    let statement = format!("INSERT INTO {table} {}", values(&rows));
    assert!(overlap(world, statement, |world| _ = insert_into(world, &table)), "two inserts conflicted");
    let now = world.now();
    world.table(&table).insert(now, rows);
    Some(())
}

fn overlapping_updates(world: &mut World) -> Option<()> {
    let (table, now) = (world.pick_table()?, world.now());
    let [(ours, is_ours), (theirs, is_theirs)] = [some_rows(world), some_rows(world)];
    let increment = |condition| format!("UPDATE {table} SET v = v + 1 WHERE {condition}");
    let do_meet = world.table(&table).rows().values().any(|row| is_ours(row) && is_theirs(row));
    let has_committed = overlap(world, increment(ours), |world| _ = world.sql(increment(theirs)));
    assert_eq!(has_committed, !do_meet, "updates conflict exactly if they change the same row");
    world.table(&table).update(now, is_theirs, |row| row[1] += 1);
    if has_committed {
        world.table(&table).update(now, is_ours, |row| row[1] += 1);
    }
    Some(())
}

/// Both merge the same new key.
fn overlapping_merges(world: &mut World) -> Option<()> {
    let (table, key, now) = (world.pick_table()?, 100 + world.fresh(), world.now());
    let [ours, theirs] = [vec![key, world.fresh()], vec![key, world.fresh()]];
    let [first, second] = [&ours, &theirs].map(|row| merge_statement(world, &table, row));
    let has_committed = overlap(world, first, |world| _ = world.sql(second));
    world.table(&table).merge(now, theirs);
    if has_committed {
        world.table(&table).merge(now, ours);
    }
    Some(())
}

fn overlapping_overwrites(world: &mut World) -> Option<()> {
    let (table, ours, theirs, now) = (world.pick_table()?, new_rows(world), new_rows(world), world.now());
    // Overwrites of an empty table delete no row that both could claim.
    if world.one_in(2) {
        world.sql(format!("DELETE FROM {table}"));
        world.table(&table).delete(now, |_| true);
    }
    let [first, second] =
        [&ours, &theirs].map(|rows| format!("INSERT OVERWRITE INTO {table} {}", values(rows)));
    let has_committed = overlap(world, first, |world| _ = world.sql(second));
    world.table(&table).overwrite(now, theirs);
    if has_committed {
        world.table(&table).overwrite(now, ours);
    }
    Some(())
}

/// Whether or not the later one commits, the model has the changes delivered once.
fn overlapping_consumers(world: &mut World) -> Option<()> {
    let stream = world.pick_stream()?;
    streams::expected(world, &stream).filter(|changes| !changes.is_empty())?;
    let statement = streams::consumer(world, &stream);
    overlap(world, statement, |world| streams::consume_named(world, &stream));
    Some(())
}

/// Likewise, it has the files loaded once.
fn overlapping_copies(world: &mut World) -> Option<()> {
    let (table, place) = (world.pick_table()?, files::pick_place(world));
    files::write_new_file(world, place);
    let purges = world.one_in(3);
    let statement = format!("COPY INTO {table} (k, v) FROM @{place}");
    overlap(world, statement, |world| files::copy_into(world, &table, place, purges));
    Some(())
}

fn upkeep_under_a_transaction(world: &mut World) -> Option<()> {
    let (table, (condition, is_chosen), now) = (world.pick_table()?, some_rows(world), world.now());
    let deletes = world.one_in(3);
    let start =
        if deletes { format!("DELETE FROM {table}") } else { format!("UPDATE {table} SET v = v + 1") };
    let has_committed = overlap(world, format!("{start} WHERE {condition}"), |world| {
        world.sql(format!("OPTIMIZE {table}"));
        world.sql("VACUUM");
    });
    assert!(has_committed, "OPTIMIZE failed a commit");
    if deletes {
        world.table(&table).delete(now, is_chosen);
    } else {
        world.table(&table).update(now, is_chosen, |row| row[1] += 1);
    }
    Some(())
}

/// A large file is rewritten alone, and takes back the rows that updates moved out of it. Its table is too large for
/// the model, so it is dropped within the step, and a life has only one.
fn large_rewrite_under_a_transaction(world: &mut World) -> Option<()> {
    const ROWS: i64 = 290_000;
    if world.tally.contains_key("large_rewrite_under_a_transaction") {
        return None;
    }
    world.sql(format!(
        "CREATE TABLE large DATA_RETENTION_TIME_IN_DAYS = 0 AS SELECT SEQ8() k, 0 v FROM TABLE(GENERATOR(ROWCOUNT => {ROWS}))"
    ));
    world.sql("INSERT INTO large SELECT -1 - SEQ8(), 0 FROM TABLE(GENERATOR(ROWCOUNT => 100))");
    // Row 7 moves to a small file, which outlives the rewrite.
    world.sql("UPDATE large SET v = 1 WHERE k < 0 OR k = 7");
    world.sql("OPTIMIZE large");
    world.sql("DELETE FROM large WHERE k >= 265000");
    let statement = "UPDATE large SET v = 2 WHERE k = 7".to_owned();
    assert!(overlap(world, statement, |world| _ = world.sql("OPTIMIZE large")), "OPTIMIZE failed a commit");
    assert_eq!(world.sql("SELECT k, v FROM large WHERE k = 7").rows, ["7 2"]);
    world.sql("DROP TABLE large");
    world.sql("VACUUM");
    Some(())
}
