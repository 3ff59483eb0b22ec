//! Random histories in which time passes: settings, collection, clones, drops, restores and schema changes.
//!
//! It holds both sides. All that the [`oracle`] says may be read reads right, all else is refused, and a collection
//! leaves no more files than the oracle has counted a need for.

mod check;
mod operation;
mod oracle;
mod steps;
mod world;

use std::cell::Cell;

use firndb_format::testing::{check_seed, drawn_list, seeds};
pub use operation::Operation;
use proptest::strategy::Strategy;

pub fn operations(count: usize) -> impl Strategy<Value = Vec<Operation>> {
    drawn_list(count, Operation::draw)
}

/// Plays a history to its end, and gives the number of files that were collected. Without clones, the oracle knows the exact
/// number of files that are needed.
pub fn play(may_clone: bool, history: &[Operation]) -> u64 {
    let mut world = world::World::new(may_clone);
    history.iter().for_each(|operation| world.apply(operation));
    world.finish()
}

#[test]
fn the_past_is_kept_exactly_as_long_as_someone_may_read_it() {
    let files_removed = Cell::new(0);
    for seed in seeds(10) {
        check_seed(seed, &operations(120), |history| {
            files_removed.update(|sum| sum + play(seed.is_multiple_of(2), &history));
        });
    }
    assert!(files_removed.get() > 0);
}
