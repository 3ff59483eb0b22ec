//! External tables over the tables that `deltalake` and `pyiceberg` write.

use std::fs;

use serde_json::json;

use crate::lake_writer::Lake;

const FORMATS: [&str; 2] = ["delta", "iceberg"];
const NONE: [i64; 0] = [];
const REFRESH: &str = "ALTER EXTERNAL TABLE t REFRESH";

/// An unpartitioned table of one file, attached.
fn lake_of(format: &'static str, ids: &[i64]) -> Lake {
    let mut lake = Lake::new(format);
    lake.write(json!(["create", []]));
    lake.write(json!(["append", ids]));
    lake.attach();
    lake
}

#[test]
fn a_refresh_follows_appends_deletes_compaction_and_overwrites() {
    for format in FORMATS {
        let mut lake = Lake::new(format);
        lake.write(json!(["create", []]));
        lake.attach();
        assert_eq!(lake.ids("t"), NONE);

        lake.write(json!(["append", [1, 2]]));
        lake.write(json!(["append", [3, 4]]));
        assert_eq!((lake.ids("t"), lake.ids("added")), (vec![], vec![]));
        assert_eq!(lake.take_added(), [1, 2, 3, 4]);
        assert_eq!(lake.take_added(), NONE);

        // The rest of the row's file is written anew.
        lake.write(json!(["delete", "id = 1"]));
        assert_eq!(lake.ids("t"), [1, 2, 3, 4]);
        assert_eq!(lake.take_added(), [2]);
        assert_eq!(lake.ids("t"), [2, 3, 4]);

        lake.write(json!(["compact"]));
        assert_eq!(lake.take_added(), [2, 3, 4]);
        assert_eq!(lake.rows("SELECT COUNT(*), COUNT(DISTINCT METADATA$FILENAME) FROM t"), ["3,1"]);

        lake.write(json!(["overwrite", [9]]));
        assert_eq!((lake.take_added(), lake.ids("t")), (vec![9], vec![9]));

        lake.write(json!(["delete", "id = 9"]));
        assert_eq!((lake.take_added(), lake.ids("t")), (vec![], vec![]));
    }
}

#[test]
fn a_stream_names_the_file_of_each_partition() {
    for format in FORMATS {
        let mut lake = Lake::new(format);
        lake.write(json!(["create", ["region"]]));
        lake.write(json!(["append", [0]]));
        lake.attach();
        lake.write(json!(["append", [1, 2, 3, 6]]));
        lake.refresh();
        let rows = lake.rows("SELECT id, NVL(region, 'none') FROM added ORDER BY id");
        assert_eq!(rows, ["1,a b/c=é%", "2,none", "3,north", "6,north"]);
        let files = lake.rows("SELECT DISTINCT METADATA$FILENAME FROM added");
        assert_eq!(files.len(), 3);
        for file in files {
            assert!(lake.folder.path("stage").join(&file).is_file(), "{file}");
        }
    }
}

#[test]
fn partition_values_keep_their_types() {
    for format in FORMATS {
        let mut lake = Lake::new(format);
        lake.write(json!(["create_partitioned_by_every_type"]));
        lake.attach();
        let values = "SELECT id, code, big, price FROM t WHERE flag AND born = '1969-12-31'::DATE
            AND wall = '2026-03-04 05:06:07.890123'::TIMESTAMP_NTZ
            AND instant = '2026-03-04 06:06:07.890123 +01:00'::TIMESTAMP_TZ";
        assert_eq!(lake.rows(values), ["1,007,-9007199254740993,12.30"]);
        let nulls = ["flag", "big", "price", "born", "wall", "instant", "code"].join(" IS NULL AND ");
        assert_eq!(lake.ids(&format!("t WHERE {nulls} IS NULL")), [2]);
    }
}

#[test]
fn icebergs_partition_values_are_found_whatever_their_names() {
    let mut lake = Lake::new("iceberg");
    lake.write(json!(["create_partitioned_by_odd_names"]));
    lake.attach();
    let query = r#"SELECT "ship-mode", "order year", "1é", HEX_ENCODE("a.b") FROM t"#;
    assert_eq!(lake.rows(query), ["air,2026,-0.05,00FF"]);
}

#[test]
fn iceberg_is_read_after_a_partition_field_and_then_its_column_are_dropped() {
    for version in ["1", "2"] {
        let mut lake = Lake::new("iceberg");
        lake.write(json!(["create", ["region"], {"format-version": version}]));
        lake.write(json!(["append", [0]]));
        lake.write(json!(["drop_partition_field", "region"]));
        lake.write(json!(["append", [3]]));
        lake.attach();
        assert_eq!(lake.ids("t WHERE region = 'north'"), [0, 3]);
        lake.write(json!(["drop_column", "region"]));
        assert_eq!((lake.take_added(), lake.ids("t")), (vec![], vec![0, 3]));
        lake.refuses("SELECT region FROM t", "invalid identifier");
    }
}

#[test]
fn deltas_partition_values_are_widened_with_their_columns() {
    let mut lake = Lake::new("delta");
    lake.write(json!(["create_partitioned_by_every_type"]));
    lake.write(json!(["widen", {"big": "decimal(25,2)", "price": "decimal(12,4)", "born": "timestamp_ntz"}]));
    lake.attach();
    let values = "SELECT big, price FROM t WHERE born = '1969-12-31 00:00:00'::TIMESTAMP_NTZ";
    assert_eq!(lake.rows(values), ["-9007199254740993.00,12.3000"]);
    assert_eq!(lake.ids("t WHERE big IS NULL AND price IS NULL AND born IS NULL"), [2]);
}

#[test]
fn a_column_named_value_is_the_tables_own() {
    for (format, name) in [("delta", "value"), ("iceberg", "Value"), ("iceberg", "VALUE")] {
        let mut lake = Lake::new(format);
        lake.write(json!(["create_with_value", name]));
        lake.attach();
        assert_eq!(lake.rows("SELECT value + 1, * FROM t"), ["8,1,7"]);
        assert_eq!(lake.rows("DESCRIBE EXTERNAL TABLE t").len(), 2);
        let declared = "t (value INT, twice INT AS (value * 2)) LOCATION";
        lake.sql(&lake.definition("table").replace("t LOCATION", declared));
        assert_eq!(lake.rows("SELECT * FROM t"), ["7,14"]);
    }
}

#[test]
fn an_added_column_is_null_in_older_files() {
    for format in FORMATS {
        let mut lake = lake_of(format, &[1]);
        lake.write(json!(["append_with_note", 2, "late"]));
        assert_eq!(lake.take_added(), [2]);
        assert_eq!(lake.rows("SELECT id, NVL(note, 'none') FROM t ORDER BY id"), ["1,none", "2,late"]);
    }
}

#[test]
fn renamed_columns_keep_their_values() {
    let mapped = |mode| ("delta", json!({"delta.columnMapping.mode": mode}));
    for (format, properties) in [mapped("name"), mapped("id"), ("iceberg", json!({}))] {
        let mut lake = Lake::new(format);
        lake.write(json!(["create", ["region"], properties]));
        lake.write(json!(["append", [3]]));
        lake.attach();
        lake.write(json!(["rename", ["id"], "number"]));
        lake.write(json!(["rename", ["region"], "id"]));
        assert_eq!(lake.rows("SELECT id, region FROM t"), ["3,north"]);
        assert_eq!(lake.take_added(), NONE);
        assert_eq!(lake.rows("SELECT number, id FROM t"), ["3,north"]);
    }
}

#[test]
fn a_declared_column_must_stay_in_the_table() {
    let mut lake = lake_of("iceberg", &[3]);
    let columns = "t (region TEXT, twice INT AS (VALUE:id::INT * 2)) LOCATION";
    lake.sql(&lake.definition("table").replace("t LOCATION", columns));
    lake.write(json!(["rename", ["region"], "area"]));
    lake.refuses(REFRESH, "The declared column REGION is not among the table's, which are: id, area.");
    assert_eq!(lake.rows("SELECT region, twice FROM t"), ["north,6"]);
}

#[test]
fn the_fields_of_nested_columns_are_mapped_too() {
    for (format, properties) in
        [("delta", json!({"delta.columnMapping.mode": "name"})), ("iceberg", json!({}))]
    {
        let mut lake = Lake::new(format);
        lake.write(json!(["create_nested", properties]));
        lake.write(json!(["rename", ["spot", "x"], "z"]));
        lake.attach();
        let query = "SELECT spot, trail, tags FROM t ORDER BY id";
        let answer: serde_json::Value = lake.folder.pipe("sql db --format json", query).parse().unwrap();
        let expected = json!([[{"z": 1, "y": 2}, [{"x": 3, "y": 4}], {"k": 5}], [null, [], null]]);
        assert_eq!(answer["rows"], expected);
    }
}

#[test]
fn a_file_that_only_lost_rows_is_not_new() {
    for format in FORMATS {
        let mut lake = lake_of(format, &(0..20_000).collect::<Vec<_>>());
        for positions in [vec![0, 1, 8192], vec![0, 1, 3, 8192, 19_999]] {
            let before = lake.ids("t");
            lake.write(json!(["delete_positions", positions]));
            assert_eq!(lake.ids("t"), before);
            assert_eq!(lake.take_added(), NONE);
            let live: Vec<i64> = (0..20_000).filter(|id| !positions.contains(id)).collect();
            assert_eq!(lake.write(json!(["ids"])), json!(live));
            assert_eq!(lake.ids("t"), live);
            assert_eq!(lake.rows("SELECT COUNT(*) FROM t"), [live.len().to_string()]);
        }
        lake.write(json!(["delete_positions", [20_000]]));
        lake.refresh();
        lake.refuses("SELECT id FROM t", "a deleted row lies past its end");
    }
}

#[test]
fn a_moved_table_is_read_where_it_is() {
    for format in FORMATS {
        let mut lake = lake_of(format, &[1, 2, 3]);
        lake.write(json!(["delete_positions", [1]]));
        fs::rename(lake.folder.path("stage/table"), lake.folder.path("stage/moved")).unwrap();
        lake.sql(&lake.definition("moved"));
        assert_eq!(lake.ids("t"), [1, 3]);
    }
}

#[test]
fn a_data_file_must_be_the_one_that_the_table_lists() {
    for format in FORMATS {
        let lake = lake_of(format, &[1]);
        let file = lake.folder.path("stage").join(&lake.rows("SELECT METADATA$FILENAME FROM t")[0]);
        fs::rename(&file, lake.folder.path("stage/away.parquet")).unwrap();
        lake.refuses("SELECT id FROM t", file.file_name().unwrap().to_str().unwrap());
        fs::write(&file, "short").unwrap();
        lake.refuses("SELECT id FROM t", "it has 5 bytes");
        #[cfg(unix)]
        {
            fs::remove_file(&file).unwrap();
            std::os::unix::fs::symlink(lake.folder.path("stage/away.parquet"), &file).unwrap();
            lake.refuses("SELECT id FROM t", "outside");
        }
        fs::create_dir(lake.folder.path("stage/bare")).unwrap();
        lake.refuses(
            &lake.definition("bare"),
            if format == "delta" { "no _delta_log" } else { "no metadata" },
        );
    }
}

#[test]
fn delta_is_read_from_its_checkpoint() {
    let mut lake = lake_of("delta", &[1, 2]);
    lake.write(json!(["append", [3]]));
    lake.write(json!(["delete", "id = 3"]));
    lake.write(json!(["checkpoint_and_drop_commits"]));
    lake.write(json!(["append", [4]]));
    assert_eq!((lake.take_added(), lake.ids("t")), (vec![4], vec![1, 2, 4]));
}

#[test]
fn sparks_timestamps_reach_the_year_9999() {
    let mut lake = Lake::new("delta");
    lake.write(json!(["create_with_int96"]));
    lake.attach();
    assert_eq!(lake.rows("SELECT DATE_PART(epoch_second, moment) FROM t"), ["253402214400"]);
}

#[test]
fn a_refused_delta_version_leaves_the_last_refresh() {
    let steps = [
        (json!(["require", "hologramColumns"]), "hologramColumns"),
        (json!(["register", "../other.parquet", 1]), "../other.parquet lies outside the table's folder"),
        (json!(["delete_positions", [0], "../vector.bin"]), "vector.bin lies outside the table's folder"),
    ];
    let mut lake = lake_of("delta", &[1]);
    for (step, cause) in steps {
        lake.write(step);
        lake.refuses(REFRESH, cause);
        assert_eq!(lake.ids("t"), [1]);
        for version in [2, 3] {
            _ = fs::remove_file(lake.folder.path(&format!("stage/table/_delta_log/{version:020}.json")));
        }
    }
}

#[test]
fn iceberg_columns_are_found_by_id() {
    let mut lake = Lake::new("iceberg");
    lake.write(json!(["create", [], {"format-version": "1"}]));
    lake.write(json!(["append", [0]]));
    lake.attach();
    lake.write(json!(["add_file_without_ids", "plain.parquet", [3]]));
    lake.write(json!(["partition_by_bucket"]));
    lake.write(json!(["append", [6]]));
    lake.write(json!(["widen_id_and_append", 1_i64 << 40]));
    lake.write(json!(["rename", ["region"], "area"]));
    assert_eq!(lake.take_added(), [3, 6, 1 << 40]);
    assert_eq!(lake.ids("t WHERE area = 'north'"), [0, 3, 6]);

    // The same name, but another column.
    lake.write(json!(["drop_and_add", "area"]));
    lake.refresh();
    assert_eq!(lake.ids("t WHERE area IS NULL"), [0, 3, 6, 1 << 40]);
}

#[test]
fn icebergs_current_metadata_is_the_named_the_hinted_or_the_highest() {
    let mut lake = lake_of("iceberg", &[1]);
    let first = lake.write(json!(["metadata_file"])).as_str().unwrap().to_owned();
    lake.write(json!(["append", [2]]));
    let second = lake.write(json!(["metadata_file"])).as_str().unwrap().to_owned();
    let metadata = |name: &str| lake.folder.path("stage/table/metadata").join(name);
    let hint = |text: &str| fs::write(metadata("version-hint.text"), text).unwrap();
    let refreshed = || {
        lake.refresh();
        lake.ids("t")
    };
    assert_eq!(refreshed(), [1, 2]);

    let rival = format!("{}-{}.metadata.json", &second[..5], "0".repeat(36));
    fs::copy(metadata(&first), metadata(&rival)).unwrap();
    lake.refuses(REFRESH, "have the same version");
    for text in [first.as_str(), &first[..5]] {
        hint(text);
        assert_eq!(refreshed(), [1]);
    }
    hint("77\n");
    lake.refuses(REFRESH, "there is no metadata file for '77'");

    // A commit whose hint is yet to be written.
    fs::copy(metadata(&first), metadata("v77.metadata.json")).unwrap();
    let compressed = fs::File::create(metadata("v78.gz.metadata.json")).unwrap();
    let mut compressed = flate2::write::GzEncoder::new(compressed, flate2::Compression::fast());
    std::io::copy(&mut fs::File::open(metadata(&second)).unwrap(), &mut compressed).unwrap();
    compressed.finish().unwrap();
    assert_eq!(refreshed(), [1, 2]);

    lake.sql(&lake.definition(&format!("table/metadata/{first}")));
    assert_eq!(refreshed(), [1]);
    assert!(lake.rows("SELECT METADATA$FILENAME FROM t")[0].starts_with("table/data/"));

    // This stage doesn't hold the table's data.
    lake.sql(&format!("CREATE OR REPLACE STAGE s URL = 'file://{}'", metadata("").display()));
    lake.refuses(&lake.definition(&first), "stage");
}

#[test]
fn iceberg_refuses_equality_deletes_and_files_from_elsewhere() {
    let mut lake = lake_of("iceberg", &[1, 2]);
    lake.write(json!(["add_file_without_ids", "../other.parquet", [3]]));
    lake.refuses(REFRESH, "other.parquet lies outside the table's folder");
    lake.write(json!(["delete", "id = 3"]));
    assert_eq!(lake.take_added(), NONE);
    lake.write(json!(["delete_by_equality", [1]]));
    lake.refuses(REFRESH, "equality delete files");
    assert_eq!(lake.ids("t"), [1, 2]);
}
