//! Replays `seeds/`, which also holds the input of every finding.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use firndb_format::ColumnId;
use firndb_format::partition::Reader;
use firndb_fuzz::targets;

// Instrumented code links only with libFuzzer.
#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|_input| {});

fn seeds(target: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target)
}

/// Gives `run` each seed of a target.
fn replay(target: &str, run: impl Fn(&[u8])) {
    let files: Vec<_> = fs::read_dir(seeds(target)).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        println!("{}", file.display());
        run(&fs::read(file).unwrap());
    }
}

/// Gives `check` each seed that the example `seeds` wrote. Findings have names that start with `found-`.
fn check_written(target: &str, check: impl Fn(&[u8]) -> bool) {
    for entry in fs::read_dir(seeds(target)).unwrap().map(|entry| entry.unwrap()) {
        let is_finding = entry.file_name().to_string_lossy().starts_with("found-");
        assert!(is_finding || check(&fs::read(entry.path()).unwrap()), "{}", entry.path().display());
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

replay!(
    checkpoint,
    definitions,
    encodings,
    inline_rows,
    key_index,
    large_key_index,
    log_record,
    partition,
    sparse
);
replay!(operations, order_index, pieces, recovery, segments, settings, tokens);
#[cfg(feature = "files")]
replay!(csv, debezium, file_options);
#[cfg(feature = "sql")]
replay!(postgres_text, sql_options, statements);

/// Otherwise a change to a format would leave its target fuzzing the first error alone.
#[test]
fn the_seeds_reach_past_the_first_check() {
    check_written("definitions", targets::definitions::decodes);
    check_written("pieces", targets::pieces::decodes);
    check_written("tokens", |seed| {
        let text = str::from_utf8(seed).unwrap();
        targets::tokens::token_of(text).is_some() || text.parse::<firndb::StatementId>().is_ok()
    });
    check_written("sparse", |seed| {
        let (file, _) = targets::sparse::partition(seed).unwrap();
        let reader = Reader::open(firndb_fuzz::sealed::source(file), Default::default()).unwrap();
        reader.describe(ColumnId(1)).unwrap().encodings.ends_with("with NULLs left out")
    });
    #[cfg(feature = "files")]
    check_written("debezium", targets::debezium::is_accepted);
    #[cfg(feature = "sql")]
    check_written("postgres_text", targets::postgres_text::is_accepted);
    #[cfg(feature = "sql")]
    check_written("sql_options", targets::sql_options::is_accepted);
}

#[test]
fn the_log_that_segments_damages_is_whole_and_has_several() {
    let folder = tempfile::tempdir().unwrap();
    targets::segments::lay_out(&[0], folder.path());
    assert!(folder.path().join("log/0000000000000003.log").exists());
    assert!(firndb::verify(folder.path()).unwrap().damage.is_empty());
    let ids = targets::segments::stored_ids(folder.path()).unwrap();
    assert_eq!(ids, Vec::from_iter(0..targets::segments::COMMITS));
}

/// Runs a copy of `run` on one target, which is a shell script with this body. Gives its output if it succeeds.
fn run_with_target(body: Option<&str>) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let (script, target) = (folder.path().join("run"), folder.path().join("debug/fake"));
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("run"), &script).unwrap();
    if let Some(body) = body {
        fs::create_dir(target.parent().unwrap()).unwrap();
        fs::write(&target, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&target, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut command = Command::new("bash");
    command.arg(script).args(["1", "fake"]).env("CARGO", "true").env("CARGO_TARGET_DIR", folder.path());
    let output = command.output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn run_fails_when_a_target_cannot_start_or_has_a_finding() {
    let counts = "echo stat::number_of_executed_units: 7 >&2";
    assert_eq!(run_with_target(Some(counts)).as_deref(), Some("fake 7\n"));
    let finds = format!("{counts}; touch artifacts/fake/crash; echo Test unit written to >&2; exit 77");
    for body in [None, Some("exit 1"), Some("exit 0"), Some(&format!("{counts}; exit 1")), Some(&finds)] {
        assert_eq!(run_with_target(body), None, "{body:?}");
    }
}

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
