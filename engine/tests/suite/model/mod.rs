//! The test kit's random histories, on real folders.
//!
//! A failure prints its seed and the few operations that it needs. `FIRN_SEED=n` runs that seed alone.

mod embedding;
mod past;
mod shrinking;

use std::cell::Cell;

use firndb::Database;
use firndb::testing::{Model, Size, operations};
use firndb_format::testing::{check_seed, seeds};

fn run(size: Size, count: u64, steps: usize) {
    let (commits, conflicts) = (Cell::new(0), Cell::new(0));
    for seed in seeds(count) {
        check_seed(seed, &operations(size, steps), |history| {
            let folder = tempfile::tempdir().unwrap();
            let mut model = Model::new(move |options| {
                Database::open_with(folder.path(), options.background_maintenance(seed % 4 == 3))
            });
            history.iter().for_each(|operation| model.apply(operation));
            model.finish();
            commits.update(|sum| sum + model.commits());
            conflicts.update(|sum| sum + model.conflicts());
        });
    }
    let (commits, conflicts, is_replay) = (commits.get(), conflicts.get(), seeds(count).count() == 1);
    assert!(is_replay || (conflicts > 0 && commits > conflicts), "{commits} commits, {conflicts} conflicts");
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
