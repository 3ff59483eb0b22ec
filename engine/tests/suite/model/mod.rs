//! Random histories, run on the engine and on an oracle that keeps a full copy of every version.
//!
//! The oracle predicts every count, every conflict and every row of every read. To cover a new feature, teach
//! it to [`oracle`], and add a step to [`world`].
//!
//! A failure prints its seed and its steps. `FIRN_SEED=n` runs that seed alone.

mod check;
pub mod generate;
mod oracle;
pub mod past;
mod rows;
mod statement;
pub mod world;

use generate::Size;
use world::World;

use crate::support::scaled;

const TABLES: [&str; 2] = ["plain", "keyed"];

fn table_name(table: usize) -> &'static str {
    TABLES[table]
}

fn run(size: Size, seeds: u64, steps: usize) {
    let chosen =
        std::env::var("FIRN_SEED").ok().map(|seed| seed.parse::<u64>().expect("FIRN_SEED is a number"));
    let (mut commits, mut conflicts) = (0, 0);
    for seed in chosen.map_or(0..seeds * scaled(1, 50), |seed| seed..seed + 1) {
        println!("FIRN_SEED={seed}");
        let outcome = std::panic::catch_unwind(|| {
            let mut world = World::new(seed, size);
            (0..steps).for_each(|_| world.step());
            world.finish();
            (world.commits, world.conflicts)
        });
        let counts =
            outcome.unwrap_or_else(|_| panic!("the engine and the oracle differ with FIRN_SEED={seed}"));
        (commits, conflicts) = (commits + counts.0, conflicts + counts.1);
    }
    assert!(
        chosen.is_some() || (conflicts > 0 && commits > conflicts),
        "{commits} commits, {conflicts} conflicts"
    );
}

#[test]
fn with_rows_in_the_log() {
    run(Size::Log, 8, 400);
}

#[test]
fn with_small_files() {
    run(Size::SmallFiles, 4, 200);
}

#[test]
fn with_large_files() {
    run(Size::LargeFiles, 4, 150);
}
