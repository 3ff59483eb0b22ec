//! Replays `seeds/`, which also holds the input of every finding.

use std::fs;
use std::path::{Path, PathBuf};

use firndb_fuzz::targets;

// Instrumented code links only with libFuzzer.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|_input| {});

fn seeds(target: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target)
}

fn replay(target: &str, run: fn(&[u8])) {
    let files: Vec<_> = fs::read_dir(seeds(target)).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        println!("{}", file.display());
        run(&fs::read(file).unwrap());
    }
}

macro_rules! replay {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), targets::$target::run);
        }
    )*};
}

replay!(checkpoint, encodings, inline_rows, key_index, log_record, partition);
replay!(csv, operations, recovery, statements);

/// Otherwise a change to the format would leave `recovery` fuzzing the first error alone.
#[test]
fn the_seeds_of_recovery_are_whole_databases() {
    for name in ["log-alone", "with-checkpoint"] {
        let folder = tempfile::tempdir().unwrap();
        targets::recovery::lay_out(&fs::read(seeds("recovery").join(name)).unwrap(), folder.path());
        let found = firndb::verify(folder.path()).unwrap();
        assert!(found.damage.is_empty(), "{:?}", found.damage);
        let database = firndb::Database::open_with(folder.path(), targets::recovery::options()).unwrap();
        assert_eq!(database.snapshot().unwrap().table("t").unwrap().rows(), 8);
    }
}
