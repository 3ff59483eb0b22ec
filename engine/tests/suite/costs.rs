//! Counts that keep the cost of an operation in step with what it touches.

use std::fs;
use std::path::PathBuf;

use arrow_array::RecordBatch;
use firndb::{Filter, Point, TableOptions};

use crate::support::*;

/// Text in no order, which doesn't compress.
fn scrambled(id: i64) -> String {
    let mix = |n: u64| (n ^ (n >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let first = mix(mix(id.cast_unsigned() + 1));
    format!("{first:016x}{:016x}", mix(first))
}

fn rows(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    pairs(ids.into_iter().map(|id| (id, scrambled(id))))
}

/// `t`, keyed by `v`, in `files` files of `size` rows, with the stream `s`.
fn loaded(files: i64, size: i64) -> Fixture {
    let mut db = Fixture::empty();
    db.commit(|tx| tx.create_table_with("t", &rows([]).schema(), TableOptions::default().key(&["v"])));
    for nth in 0..files {
        db.commit(|tx| tx.append("t", [rows(nth * size..(nth + 1) * size)]));
    }
    db.commit(|tx| tx.create_stream("s", "t"));
    db.reopen();
    db
}

#[test]
fn a_delta_opens_no_untouched_partition_even_across_a_compaction() {
    for (compacts, has_stream) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut db = loaded(6, 5000);
        if !has_stream {
            db.commit(|tx| tx.drop_stream("s"));
        }
        let start = Point::version(db.now().table("t").unwrap().version());
        db.commit(|tx| set_v(tx, Filter::eq("id", 12_345), "x"));
        if compacts {
            db.maintain().unwrap();
            assert_eq!(db.now().table("t").unwrap().files(), 1);
        }
        db.reopen();
        let cost = db.cost(|| assert_eq!(ids(db.now().changes("t", start, None).unwrap()), [12_345; 2]));
        // With a stream, the old image is in the log beside the new one.
        assert!(cost.partitions_opened == u64::from(!has_stream) && cost.bytes_read < 32 << 10, "{cost:?}");
    }
}

#[test]
fn a_merge_of_a_few_random_keys_reads_little_of_the_key_column() {
    let db = loaded(2, 50_000);
    let source = rows([5, 40_000, 77_777, 200_000]);
    let cost = db.cost(|| assert_eq!(tally(db.commit(|tx| tx.merge("t", &["v"], [&source]))), (1, 3, 0)));
    let stored = db.now().table("t").unwrap().bytes();
    assert!(cost.bytes_read < stored / 10, "{cost:?} of {stored}");
}

#[test]
fn filters_skip_partitions_and_blocks() {
    let db = loaded(3, 40_000);
    let scan =
        db.now().scan("t").unwrap().filter(Filter::ge("id", 50_000).and(Filter::lt("id", 50_010))).unwrap();
    assert_eq!(scan.estimate().unwrap().partitions_skipped, 2);
    let cost = db.cost(|| assert!(ids(scan).into_iter().eq(50_000..50_010)));
    let one_file = db.now().table("t").unwrap().bytes() / 3;
    assert!(cost.partitions_opened == 1 && cost.bytes_read < one_file / 10, "{cost:?} of {one_file}");
}

#[test]
fn a_small_commit_is_one_sync_and_no_file() {
    let db = Fixture::with_table(Stage::Log);
    let cost = db.cost(|| _ = db.commit(|tx| tx.append("t", [rows([4])])));
    assert_eq!((cost.syncs, db.now().table("t").unwrap().files()), (1, 0));
}

#[test]
fn a_missing_or_damaged_key_index_is_rebuilt() {
    let mut db = loaded(1, 3000);
    let indexes: Vec<PathBuf> =
        fs::read_dir(db.path().join("indexes")).unwrap().map(|e| e.unwrap().path()).collect();
    let [index] = &indexes[..] else { panic!("{indexes:?}") };
    let whole = fs::read(index).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [None, Some(&whole[..0]), Some(&whole[..whole.len() / 2]), Some(&flipped[..])] {
        fs::remove_file(index).unwrap();
        damaged.inspect(|bytes| fs::write(index, bytes).unwrap());
        db.reopen();
        // Enough keys to touch every sector of the index, and too few to make reading the column quicker.
        let counts = db.begin().unwrap().merge("t", &["v"], [rows((0..3000).step_by(3))]).unwrap();
        assert_eq!(tally(counts), (0, 1000, 0));
        assert!(fs::read(index).unwrap() == whole, "with {:?} bytes", damaged.map(<[u8]>::len));
    }
}

#[test]
fn asking_whether_a_stream_has_data_writes_nothing_and_follows_other_handles() {
    let db = loaded(1, 10);
    let cost = db.cost(|| assert!(!db.has_data("s").unwrap()));
    assert!(cost.bytes_written == 0 && cost.bytes_read <= 64, "{cost:?}");
    let other = db.other_handle();
    other.write(|tx| tx.append("t", [rows([10])])).unwrap();
    assert!(db.has_data("s").unwrap() && db.has_data("s").unwrap());
    consume(&other, "s");
    assert!(!db.has_data("s").unwrap());
    assert_eq!(db.has_data("t").unwrap_err().kind(), firndb::ErrorKind::NotFound);
}

#[test]
fn a_handle_that_closes_leaves_little_for_the_next_to_read() {
    let mut db = Fixture::with_options(firndb::Options::default());
    db.create(&rows([]));
    for nth in 0..8 {
        db.commit(|tx| tx.append("t", [rows(nth * 1000..(nth + 1) * 1000)]));
    }
    assert_eq!(db.now().table("t").unwrap().files(), 0);
    db.reopen();
    assert_eq!((db.now().table("t").unwrap().files(), count(db.now().read_stream("s").unwrap())), (1, 8000));
    let checkpoints = files(db.path(), "checkpoints");
    assert!(fs::metadata(checkpoints.iter().max().unwrap()).unwrap().len() < 4 << 10);
}
