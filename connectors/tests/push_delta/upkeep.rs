//! Checkpoints, compaction and clean-up.

use std::fs;

use crate::lake::Lake;

fn push_one_by_one(lake: &Lake, ids: std::ops::Range<i64>) {
    for id in ids {
        lake.set([id], "paid");
        assert_eq!(lake.push().unwrap(), 1);
    }
}

#[test]
fn a_checkpoint_stands_for_the_log_before_it() {
    let lake = Lake::pushed(100, false);
    push_one_by_one(&lake, 0..9);
    assert_eq!(lake.version(), 10);
    (0..10).for_each(|version| fs::remove_file(lake.commit_path(version)).unwrap());
    lake.assert_equal();
    push_one_by_one(&lake, 9..10);
    fs::remove_file(lake.root.join("_delta_log/_last_checkpoint")).unwrap();
    push_one_by_one(&lake, 10..11);
    lake.assert_equal();
}

#[test]
fn small_files_are_merged_without_a_change_of_data() {
    let lake = Lake::pushed(100, false);
    push_one_by_one(&lake, 0..8);
    assert_eq!(lake.snapshot().files.len(), 2);
    let actions = [lake.actions(9, "add"), lake.actions(9, "remove")].concat();
    assert!(actions.len() == 9 && actions.iter().all(|action| action["dataChange"] == false));
    lake.assert_equal();
}

#[test]
fn a_mostly_deleted_file_is_rewritten() {
    let lake = Lake::pushed(100, false);
    lake.delete(0..60);
    lake.push().unwrap();
    let [add] = &lake.actions(2, "add")[..] else { panic!("one file should be left") };
    assert!(add["dataChange"] == false && add.get("deletionVector").is_none());
    lake.assert_equal();
}

#[test]
fn nothing_goes_within_the_retention() {
    let lake = Lake::pushed(100, false);
    push_one_by_one(&lake, 0..5);
    lake.make_older(6);
    let mut before = lake.files("");
    before.retain(|path, _| !path.starts_with("_firn/"));
    push_one_by_one(&lake, 5..12);
    assert!(
        lake.files("_firn/cleaned").len() == 1 && before.keys().all(|path| lake.root.join(path).exists())
    );
}

#[test]
fn what_has_had_its_time_goes_and_strangers_files_stay() {
    let lake = Lake::pushed(100, false);
    lake.set_properties(&[("delta.deletedFileRetentionDuration", "interval 0 seconds")]);
    push_one_by_one(&lake, 0..17);
    let planted =
        ["firn-orphan.parquet", "_delta_log/.firn-unfinished-1", "_firn/orphan.1.keys", "mine.parquet"];
    planted.iter().for_each(|path| fs::write(lake.root.join(path), "x").unwrap());
    assert_eq!(lake.version(), 20);
    push_one_by_one(&lake, 17..25);
    lake.make_older(31);
    push_one_by_one(&lake, 25..26);

    assert_eq!(lake.version(), 30);
    assert_eq!(planted.map(|path| lake.root.join(path).exists()), [false, false, false, true]);
    let live = Vec::from_iter(lake.snapshot().files.into_iter().map(|file| file.path));
    assert_eq!(Vec::from_iter(lake.files("firn-").into_keys()), live);
    assert_eq!(lake.files("_firn/").keys().filter(|path| path.ends_with(".keys")).count(), live.len());
    assert_eq!((lake.files("deletion_vector_").len(), lake.files("_change_data/").len()), (1, 1));
    assert!(!lake.commit_path(19).exists() && lake.commit_path(20).exists());
    push_one_by_one(&lake, 26..27);
    lake.assert_equal();
}
