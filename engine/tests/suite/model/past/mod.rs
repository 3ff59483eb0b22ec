//! Random histories in which time passes: settings, collection, clones, drops, restores and schema changes.
//!
//! It holds both sides. All that the [`oracle`] says may be read reads right, all else is refused, and a collection
//! leaves no more files than the oracle has counted a need for.

mod check;
mod oracle;
pub mod world;

use crate::support::scaled;

#[test]
fn the_past_is_kept_exactly_as_long_as_someone_may_read_it() {
    let chosen = std::env::var("FIRN_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let mut files_removed = 0;
    for seed in chosen.map_or(0..scaled(10, 500), |seed| seed..seed + 1) {
        println!("FIRN_SEED={seed}");
        let mut world = world::World::new(seed);
        (0..120).for_each(|_| world.step());
        files_removed += world.finish();
    }
    assert!(files_removed > 0);
}
