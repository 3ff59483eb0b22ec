//! Random statements on several connections, against the engine's oracle, which compares full copies of tables.

#[allow(dead_code, reason = "SQL has no reads of part of a stream")]
#[path = "../../../../engine/src/testing/model/oracle.rs"]
mod oracle;
mod rows;
mod statement;
mod world;

use std::ops::Range;

use world::World;

fn play(seeds: Range<u64>, rows: i64, steps: usize) {
    let is_long = std::env::var_os("FIRN_LONG_TESTS").is_some_and(|value| value == "1");
    for round in 0..if is_long { 20 } else { 1 } {
        for seed in seeds.clone().map(|seed| seed + 100 * round) {
            println!("seed {seed}");
            let mut world = World::new(seed, rows);
            (0..steps).for_each(|_| world.step());
            world.finish();
        }
    }
}

#[test]
fn small_tables_agree_with_the_oracle() {
    play(0..2, 12, 120);
}

#[test]
fn tables_whose_keys_are_looked_up_agree_with_the_oracle() {
    play(4..6, 3000, 50);
}
