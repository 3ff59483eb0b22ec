//! Kills, racing pushers and other writers.

use std::fs::{self, File};

use firndb::Database;
use parquet::arrow::ArrowWriter;
use serde_json::{Value, json};

use crate::lake::{Lake, rows};

/// Writes a data file as another writer would, with no statistics.
fn foreign_add(lake: &Lake, ids: &[i64], status: &str, data_change: bool) -> Value {
    let (rows, name) = (rows(ids.iter().copied(), status), format!("part {status}.parquet"));
    let mut writer =
        ArrowWriter::try_new(File::create(lake.root.join(&name)).unwrap(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    writer.close().unwrap();
    let (path, size) = (name.replace(' ', "%20"), lake.files(&name)[&name]);
    json!({"add": {"path": path, "size": size, "partitionValues": {}, "modificationTime": 1, "dataChange": data_change}})
}

#[test]
fn a_kill_on_either_side_of_the_commit_repeats_and_loses_nothing() {
    for was_committed in [false, true] {
        let mut lake = Lake::pushed(10, false);
        lake.set([1, 10], "paid");
        // The copy is the database as a kill leaves it: its stream hasn't moved, whatever reached the target.
        let copy = lake.folder.path().join("copy");
        lake.db.backup(&copy).unwrap();
        lake.push().unwrap();
        if !was_committed {
            fs::remove_file(lake.commit_path(1)).unwrap();
            assert_eq!(lake.read().len(), 10);
        }
        lake.db = Database::open(copy).unwrap();
        assert_eq!(lake.push().unwrap(), if was_committed { 0 } else { 2 });
        assert_eq!((lake.version(), lake.changes(1).len()), (1, 3));
        lake.assert_equal();
    }
}

#[test]
fn of_racing_pushers_one_delivers() {
    let lake = Lake::pushed(3000, false);
    lake.set(0..1000, "paid");
    // Runs on one database take turns, so each racer gets a copy.
    let copies = ["a", "b", "c"].map(|name| {
        lake.db.backup(lake.folder.path().join(name)).unwrap();
        Database::open(lake.folder.path().join(name)).unwrap()
    });
    let delivered: u64 = std::thread::scope(|scope| {
        let racers = copies.each_ref().map(|db| scope.spawn(|| lake.run(db, &lake.options).unwrap()));
        racers.map(|racer| racer.join().unwrap()).iter().sum()
    });
    assert_eq!((delivered, lake.version()), (1000, 1));
    assert_eq!((lake.files("_change_data/").len(), lake.files("firn-").len()), (1, 2));
    lake.assert_equal();
}

#[test]
fn rows_that_another_added_are_an_error_and_a_resync_writes_the_difference() {
    for is_plain in [false, true] {
        let lake = Lake::pushed(100, is_plain);
        lake.commit(&[foreign_add(&lake, &[7, 500], "stray", true)]);
        lake.set([3, 100], "paid");
        assert!(lake.push().unwrap_err().to_string().contains("its rows were changed"));
        assert_eq!(lake.resync().unwrap(), 4);
        let expected = [
            "100 paid insert",
            "3 open update_preimage",
            "3 paid update_postimage",
            "500 stray delete",
            "7 stray delete",
        ];
        assert_eq!(lake.changes(2), expected);
        lake.set([7], "paid");
        lake.push().unwrap();
        lake.assert_equal();
    }
}

#[test]
fn a_column_that_another_added_is_an_error_and_a_resync_drops_it() {
    let lake = Lake::pushed(5, false);
    let mut metadata = lake.actions(0, "metaData").remove(0);
    let mut schema: Value = serde_json::from_str(metadata["schemaString"].as_str().unwrap()).unwrap();
    let field = json!({"name": "extra", "type": "long", "nullable": true, "metadata": {}});
    schema["fields"].as_array_mut().unwrap().push(field);
    metadata["schemaString"] = schema.to_string().into();
    lake.commit(&[json!({"metaData": metadata})]);
    assert!(lake.push().unwrap_err().to_string().contains("its columns were changed"));
    assert_eq!(lake.resync().unwrap(), 0);
    lake.assert_equal();
}

#[test]
fn anothers_compaction_is_no_change() {
    let lake = Lake::pushed(3, false);
    let remove = json!({"remove": {"path": lake.actions(0, "add")[0]["path"], "dataChange": false}});
    lake.commit(&[remove, foreign_add(&lake, &[2, 0, 1], "open", false)]);
    lake.set([0], "paid");
    assert_eq!(lake.push().unwrap(), 1);
    lake.assert_equal();
}

#[test]
fn a_table_with_rules_that_a_push_would_break_is_refused() {
    let lake = Lake::pushed(3, false);
    lake.set_properties(&[("delta.constraints.positive", "id > 0")]);
    lake.set([-1], "new");
    assert!(lake.push().unwrap_err().to_string().contains("a CHECK constraint"));
}
