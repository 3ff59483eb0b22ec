//! Rows arrive, change and leave, at the cost of the change.

use std::fs;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::lake::{Lake, rows};

#[test]
fn the_feed_has_both_images_in_both_forms() {
    for is_plain in [false, true] {
        let lake = Lake::pushed(10, is_plain);
        assert!(lake.actions(0, "cdc").is_empty());
        lake.set([3, 10], "paid");
        lake.delete([5]);
        assert_eq!(lake.push().unwrap(), 3);
        lake.assert_equal();
        let expected =
            ["10 paid insert", "3 open update_preimage", "3 paid update_postimage", "5 open delete"];
        assert_eq!(lake.changes(1), expected);
        assert_eq!(lake.files("deletion_vector_").is_empty(), is_plain);
        let lowest = json!({"minReaderVersion": 1, "minWriterVersion": 4});
        assert_eq!(lake.actions(0, "protocol")[0] == lowest, is_plain);
    }
}

#[test]
fn an_add_has_statistics() {
    let lake = Lake::pushed(10, false);
    let statistics: Value =
        serde_json::from_str(lake.actions(0, "add")[0]["stats"].as_str().unwrap()).unwrap();
    let expected = json!({
        "numRecords": 10,
        "minValues": {"id": 0, "status": "open"},
        "maxValues": {"id": 9, "status": "open"},
        "nullCount": {"id": 0, "status": 0},
    });
    assert_eq!(statistics, expected);
}

#[test]
fn random_changes_keep_the_table_equal() {
    for (seed, is_plain, has_key) in [(1, false, true), (2, true, true), (3, false, false)] {
        let (mut lake, mut random) =
            (Lake::with(&rows(0..600, "open"), is_plain), StdRng::seed_from_u64(seed));
        lake.options.key.retain(|_| has_key);
        for step in 0..24 {
            lake.push().unwrap();
            let share = [0.01, 0.02, 0.4][random.random_range(0..3)];
            lake.set((-50..700).filter(|_| random.random_bool(share)), &format!("step{step}"));
            lake.delete((-50..700).filter(|_| random.random_bool(share)));
        }
        lake.push().unwrap();
        lake.assert_equal();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_small_change_reads_no_data_file_and_writes_little() {
    let bytes_read = || -> u64 {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
    };
    let lake = Lake::pushed(200_000, false);
    let size = |prefix| lake.files(prefix).values().sum::<u64>();
    let (whole, indexes, data) = (size(""), size("_firn/"), lake.files("firn-"));
    for path in data.keys() {
        fs::rename(lake.root.join(path), lake.folder.path().join(path)).unwrap();
    }
    lake.set((0..10).map(|it| it * 19_001), "paid");
    let before = bytes_read();
    assert_eq!(lake.push().unwrap(), 10);
    let read = bytes_read() - before;
    assert!(read < indexes / 8, "{read} bytes were read, and the indexes have {indexes}");
    for path in data.keys() {
        fs::rename(lake.folder.path().join(path), lake.root.join(path)).unwrap();
    }
    assert!(size("") - whole < 8000, "{} bytes were written", size("") - whole);
    lake.assert_equal();
}

#[test]
fn the_plain_form_rewrites_only_the_file_that_changed() {
    let lake = Lake::pushed(140_000, true);
    assert_eq!(lake.snapshot().files.len(), 2);
    lake.delete([139_000]);
    lake.push().unwrap();
    assert_eq!((lake.actions(1, "remove").len(), lake.actions(1, "add").len()), (1, 1));
    lake.assert_equal();
}

#[test]
fn a_lost_or_damaged_index_is_made_again() {
    let lake = Lake::pushed(1000, false);
    let path = lake.root.join(lake.files("_firn/").pop_first().unwrap().0);
    let index = fs::read(&path).unwrap();
    let flipped = |at: usize| [&index[..at], &[!index[at]], &index[at + 1..]].concat();
    let damaged =
        [None, Some(vec![]), Some(index[..index.len() / 2].to_vec()), Some(flipped(7)), Some(flipped(20))];
    for (step, bytes) in (0..).zip(damaged.into_iter().chain([Some(flipped(index.len() - 3))])) {
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        lake.delete([990 + step]);
        lake.push().unwrap();
        assert_eq!(fs::read(&path).unwrap(), index);
    }
    lake.assert_equal();
}

#[test]
fn a_repeated_key_is_refused_and_leaves_nothing() {
    for repeated in [rows([4], "again"), rows([20, 20], "new")] {
        let lake = Lake::pushed(10, false);
        let before = lake.files("");
        lake.db.write(|tx| tx.append("t", [&repeated])).unwrap();
        for outcome in [lake.push(), lake.resync()] {
            assert!(outcome.unwrap_err().to_string().contains("two rows have"));
        }
        assert_eq!(lake.files(""), before);
    }
}

#[test]
fn keys_that_exceed_the_sorters_memory_are_found() {
    let long_rows = |status: i64| {
        let ids = StringArray::from_iter_values((0..3000).map(|it| format!("{:>12000}", it * 7 % 3000)));
        let statuses = Int64Array::from(vec![status; 3000]);
        RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("status", Arc::new(statuses))])
            .unwrap()
    };
    let lake = Lake::with(&long_rows(1), false);
    lake.push().unwrap();
    lake.db.write(|tx| tx.merge("t", &["id"], [long_rows(2)])).unwrap();
    assert_eq!(lake.push().unwrap(), 3000);
    lake.assert_equal();
}
