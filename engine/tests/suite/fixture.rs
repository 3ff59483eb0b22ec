//! A database of format version 1 that is kept in the repository, and a second reader written from SPEC.md.
//!
//! The kept copy shows that old files stay readable. A fresh one shows that SPEC.md describes what is written today.

mod columns;
mod generate;
mod indexes;
mod objects;
mod old_images;
mod samples;
mod second_reader;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use firndb::{Filter, ObjectKind, Point, ROW_ID_COLUMN, Snapshot};
use tempfile::TempDir;

use self::generate::{DELETED_ROWS, FILED_ROWS, INLINE_ROWS, NOTE_BYTES, generate, open};
use self::second_reader::{in_checkout, json_lines, lines, run};
use crate::support::*;

/// `FIRN_REWRITE_FIXTURE=1` makes it again.
static KEPT: LazyLock<PathBuf> = LazyLock::new(|| {
    let kept = in_checkout("conformance/fixtures/v1");
    if std::env::var_os("FIRN_REWRITE_FIXTURE").is_some_and(|value| value == "1") {
        let fresh = fresh();
        if kept.exists() {
            fs::remove_dir_all(&kept).unwrap();
        }
        copy_data(fresh.path(), &kept);
    }
    kept
});

/// Leaves out locks, leases and, as git does, empty folders.
fn copy_data(from: &Path, to: &Path) {
    let folders = ["log", "checkpoints", "partitions", "indexes"].map(|folder| files(from, folder));
    for file in folders.concat().into_iter().chain([from.join("database"), from.join("head")]) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

/// A copy of the fixture with this name. `FIRN_REWRITE_FIXTURE=1` first makes the fixture again.
fn copy_of_fixture(name: &str, fresh: fn() -> TempDir) -> TempDir {
    let (kept, copy) = (in_checkout("conformance/fixtures").join(name), tempfile::tempdir().unwrap());
    if std::env::var_os("FIRN_REWRITE_FIXTURE").is_some_and(|value| value == "1") {
        let _ = fs::remove_dir_all(&kept);
        copy_data(fresh().path(), &kept);
    }
    copy_data(&kept, copy.path());
    copy
}

fn kept() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy_data(&KEPT, folder.path());
    folder
}

fn fresh() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    generate(folder.path()).unwrap();
    folder
}

/// A table as the second reader prints it: in the order of its row IDs.
fn rows(snapshot: &Snapshot, table: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for mut batch in collect(snapshot.scan(table).unwrap().with_row_ids()) {
        let ids = batch.remove_column(batch.schema().index_of(ROW_ID_COLUMN).unwrap());
        rows.extend(ids.as_primitive::<UInt64Type>().values().iter().copied().zip(json_lines(&batch)));
    }
    rows.sort();
    rows.into_iter().map(|(_, row)| row).collect()
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String]) {
    found.iter().zip(expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
}

#[track_caller]
fn assert_verifies(folder: &Path) {
    let verification = firndb::verify(folder).unwrap();
    assert!(verification.damage.is_empty(), "{:?}", verification.damage);
    assert_eq!(verification.partitions, files(folder, "partitions").len() as u64);
}

#[test]
fn it_verifies_and_has_the_rows_that_were_written() {
    for folder in [kept(), fresh()] {
        assert_verifies(folder.path());
        let now = open(folder.path(), 2).unwrap().snapshot().unwrap();
        let types = [FILED_ROWS, INLINE_ROWS].map(samples::types);
        assert_eq!(now.table("types").unwrap().schema().fields(), types[0].schema().fields());
        assert_same(&rows(&now, "types"), &types.each_ref().map(json_lines).concat());
        assert_same(
            &rows(&now, "encodings"),
            &json_lines(&samples::encodings())[2 * DELETED_ROWS as usize..],
        );
        let notes = (0..).zip(NOTE_BYTES).flat_map(|(id, bytes)| json_lines(&samples::note(id, bytes)));
        assert_same(&rows(&now, "notes"), &notes.collect::<Vec<_>>());

        let old = r#""ratio":0.10000000149011612,"count":3.0,"v":"a","gone":null,"filled":"7000e-3"}"#;
        let new = r#""ratio":null,"count":null,"v":"b","gone":null,"filled":"8000e-3"}"#;
        let altered = [
            format!(r#"{{"id":1,"amount":"-100e-2",{old}"#),
            format!(r#"{{"id":2,"amount":"-200e-2",{old}"#),
            format!(r#"{{"id":1099511627776,"amount":null,{new}"#),
        ];
        assert_same(&rows(&now, "altered"), &altered);
        let small = ["t", "copy", "other.inner.numbered", "emptied"].map(|name| table(&now, name));
        assert_eq!(small, ["1y 2x 4d 5z 6f", "1a 2x", "10a 15b", ""]);
    }
}

#[test]
fn it_has_its_past_and_its_pending_changes() {
    for folder in [kept(), fresh()] {
        let now = open(folder.path(), 2).unwrap().snapshot().unwrap();
        let past = [0, 1, 2, 3, 4].map(|n| spell(now.table_at("t", Point::version(n)).unwrap().scan()));
        assert_eq!(past, ["1a 2b 3c", "1a 2x 3c", "1a 2x 4d", "1a 2x 4d", "1y 2x 4d"]);
        assert_eq!(stream(&now, "s"), "<1a >1y <2b >2x -3c +4d +5z +6f");
        assert_eq!(stream(&now, "appends"), "+4d +5e +6f");
        assert_eq!(spell(now.feed("t", Point::version(4), None).unwrap()), "1a 1y 5z 6f");
    }
}

#[test]
fn the_kept_copy_can_be_written_to() {
    let folder = kept();
    assert_eq!(files(folder.path(), "indexes").len(), 1);
    let db = open(folder.path(), 2).unwrap();
    assert_eq!(count(consume(&db, "s")), 8);
    db.write(|tx| {
        // Found through the kept index, and so by the same hash.
        assert_eq!(
            tally(tx.merge("encodings", &["symbols"], [samples::encodings().slice(2000, 2)])?),
            (0, 2, 0)
        );
        tx.undrop(ObjectKind::Table, "dropped")?;
        tx.delete("t", Filter::eq("id", 2))?;
        tx.append("t", [pairs([(7, "g")])])
    })
    .unwrap();
    db.maintain().unwrap();
    drop(db);

    assert_verifies(folder.path());
    let now = open(folder.path(), 3).unwrap().snapshot().unwrap();
    assert_eq!([table(&now, "t"), table(&now, "dropped")], ["1y 4d 5z 6f 7g", "1a"]);
    assert_eq!(stream(&now, "s"), "-2x +7g");
    assert_same(&lines(run(folder.path(), &["MAIN.PUBLIC.t"])), &rows(&now, "t"));
}

#[test]
fn the_second_reader_gives_the_same_rows() {
    for folder in [kept(), fresh()] {
        let now = open(folder.path(), 2).unwrap().snapshot().unwrap();
        let mut names: Vec<_> = now.tables().iter().map(|table| table.name().parts().join(".")).collect();
        names.sort();
        assert_eq!(names.len(), 8);
        assert_eq!(lines(run(folder.path(), &[])), names);
        for name in &names {
            let expected = rows(&now, name);
            assert_same(&lines(run(folder.path(), &[name])), &expected);
            assert_same(&lines(run(folder.path(), &[name, "--whole-log"])), &expected);
        }
    }
}

/// The numbers in the columns headed `tag`, in one section of SPEC.md.
fn tags_in_spec(heading: &str) -> BTreeSet<u8> {
    let spec = fs::read_to_string(in_checkout("SPEC.md")).unwrap();
    let section = spec.split_once(&format!("# {heading}\n")).unwrap().1.split("\n#").next().unwrap();
    let mut tags = BTreeSet::new();
    for table in section.split("\n\n").filter(|paragraph| paragraph.starts_with("| tag |")) {
        for row in table.lines().skip(2) {
            let cells = table.lines().next().unwrap().split('|').zip(row.split('|'));
            let cells = cells.filter(|(title, cell)| *title == " tag " && !cell.trim().is_empty());
            tags.extend(
                cells.flat_map(|(_, cell)| cell.split(',')).map(|tag| tag.trim().parse::<u8>().unwrap()),
            );
        }
    }
    tags
}

#[test]
fn it_uses_every_tag_that_the_spec_lists() {
    for folder in [kept(), fresh()] {
        let seen =
            [&["--coverage"][..], &["--coverage", "--whole-log"]].map(|how| lines(run(folder.path(), how)));
        let tags = |kind: &str| -> BTreeSet<u8> {
            seen.iter().flatten().filter_map(|line| line.strip_prefix(kind)?.trim().parse().ok()).collect()
        };
        for (kind, heading) in [
            ("partition type", "Types and fields"),
            ("inline type", "Types and fields"),
            ("bound", "Bounds and statistics"),
            ("validity", "Validity"),
            ("integers", "Integers"),
            ("strings", "Strings"),
            ("edit", "Commits"),
        ] {
            assert_eq!(tags(kind), tags_in_spec(heading), "{kind}");
        }
        for kind in ["compressed heap", "compressed payload", "double ALP", "fill", "old images", "origin"] {
            assert_eq!(tags(kind), BTreeSet::from([0, 1]), "{kind}");
        }
        for kind in ["checkpoint", "deleted in checkpoint", "FSST escape", "maintenance", "roll"] {
            assert!(tags(kind).contains(&1), "{kind}");
        }
    }
}

#[test]
fn the_second_reader_names_a_damaged_file() {
    let largest = |folder: &Path, name| {
        files(folder, name).into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap()
    };
    for (name, byte) in [("partitions", 5000), ("log", 20), ("log", 40), ("log", 70), ("checkpoints", 50)] {
        let folder = kept();
        let file = largest(folder.path(), name);
        let mut bytes = fs::read(&file).unwrap();
        bytes[byte] ^= 1;
        fs::write(&file, bytes).unwrap();
        let output = run(folder.path(), &["MAIN.PUBLIC.encodings"]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(file.to_str().unwrap()), "{name} at {byte}: {message}");
        // The log stands in for a checkpoint.
        assert_eq!(output.status.success(), name == "checkpoints", "{message}");
    }
}
