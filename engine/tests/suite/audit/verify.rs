//! Verify finds damage and says where it is.

use firndb::{ErrorKind, ObjectKind, property, verify};

use super::*;

/// Version 0 of `t` is a file, and versions 1 and 2 are in the log, around a checkpoint.
fn sample() -> Fixture {
    let db = Fixture::empty();
    db.create(&pairs((0..2500).map(|id| (id * 7919 % 2500, format!("{id:040}")))));
    db.commit(|tx| tx.merge("t", &["id"], [pairs([(1, "x")])]));
    db.maintain().unwrap();
    db.commit(|tx| tx.append("t", [pairs([(-1, "y")])]));
    db
}

/// Each flip must be found in its own file, at most `reach` bytes before where it is.
fn assert_found(db: &Fixture, file: &Path, offsets: impl Iterator<Item = u64>, reach: u64, is_needed: bool) {
    for offset in offsets {
        flip(file, offset);
        let outcome = verify(db.path());
        flip(file, offset);
        if (8..12).contains(&offset) {
            assert!(outcome.unwrap_err().to_string().contains("format version"));
            continue;
        }
        let damage = outcome.unwrap().damage;
        assert!(
            !damage.is_empty() && damage.iter().all(|it| it.file == file),
            "{file:?} at {offset}: {damage:?}"
        );
        let byte = damage[0].byte.unwrap();
        assert!(byte <= offset && offset - byte < reach, "{file:?} at {offset}: {damage:?}");
        let tables: Vec<_> = damage[0].affected.iter().map(|it| it.table.object()).collect();
        assert_eq!(tables.len(), usize::from(is_needed), "{file:?} at {offset}: {damage:?}");
        assert!(tables.iter().all(|table| table.eq_ignore_ascii_case("t")));
    }
    assert!(verify(db.path()).unwrap().damage.is_empty());
}

fn length(file: &Path) -> u64 {
    fs::metadata(file).unwrap().len()
}

#[test]
fn a_whole_database_passes() {
    let db = sample();
    let found = verify(db.path()).unwrap();
    assert!(found.damage.is_empty(), "{found:?}");
    assert_eq!(
        (found.commits, found.partitions),
        (db.now().commits(), files(db.path(), "partitions").len() as u64)
    );
    assert_eq!(verify(db.path().join("none")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_flip_in_a_partition_is_found_with_its_versions() {
    let db = Fixture::empty();
    db.commit(|tx| tx.create_table("t", &many(0..1).schema()));
    db.commit(|tx| tx.append("t", [pairs((0..2000).map(|id| (id, format!("{:040}", id * id))))]));
    db.commit(|tx| tx.append("t", [pairs([(-1, "y")])]));
    let file = only_file(db.path(), "partitions");
    assert_found(&db, &file, (0..length(&file)).step_by(97), 512, true);
    flip(&file, 100);
    assert_eq!(verify(db.path()).unwrap().damage[0].affected[0].versions, 1..=2);
    fs::remove_file(&file).unwrap();
    let damage = verify(db.path()).unwrap().damage;
    assert_eq!((damage.len(), &damage[0].file, &damage[0].affected[0].versions), (1, &file, &(1..=2)));
}

#[test]
fn a_flip_in_the_log_is_found() {
    let db = sample();
    let file = only_file(db.path(), "log");
    assert_found(&db, &file, (32..span(&file, ": payload").end).step_by(scaled(11, 1)), 1024, true);
}

#[test]
fn a_flip_in_the_identity_or_a_segments_marker_is_found() {
    let db = sample();
    assert_found(&db, &db.path().join("database"), 0..32, 32, true);
    assert_found(&db, &only_file(db.path(), "log"), (0..12).chain(28..32), 32, true);
}

#[test]
fn a_flip_in_a_checkpoint_or_an_index_is_found_and_costs_no_table() {
    let db = sample();
    let file = only_file(db.path(), "checkpoints");
    assert_found(&db, &file, (0..length(&file)).step_by(scaled(23, 1)), u64::MAX, false);
    let file = only_file(db.path(), "indexes");
    assert_found(&db, &file, (0..length(&file)).step_by(scaled(397, 97)), 512, false);
}

#[test]
fn a_table_that_was_dropped_and_collected_is_no_damage() {
    let db = sample();
    db.commit(|tx| {
        tx.create_table("gone", &many(0..1).schema())?;
        tx.set_property(ObjectKind::Table, "gone", property::RETENTION_DAYS, Some("0"))?;
        tx.append("gone", [pairs((0..2000).map(|id| (id, format!("{id:040}"))))])
    });
    db.commit(|tx| tx.drop_object(ObjectKind::Table, "gone"));
    assert!(db.vacuum().unwrap().files_removed > 0);
    let found = verify(db.path()).unwrap();
    assert!(found.damage.is_empty() && found.unchecked.is_empty(), "{found:?}");
}

#[test]
fn an_index_that_a_power_cut_left_unfinished_is_no_damage() {
    let db = sample();
    let file = only_file(db.path(), "indexes");
    let whole = fs::read(&file).unwrap();
    for left in [Vec::new(), whole[..4096].to_vec(), [&whole[..512], &[0; 512], &whole[1024..]].concat()] {
        fs::write(&file, left).unwrap();
        let found = verify(db.path()).unwrap();
        assert!(found.damage.is_empty() && found.unchecked[0].contains(".keys"), "{found:?}");
    }
}

#[test]
fn a_file_that_it_may_not_open_is_a_failure_and_no_damage() {
    let db = sample();
    let file = files(db.path(), "partitions").remove(0);
    // Permissions don't hold root back, and a link to itself holds everyone.
    fs::remove_file(&file).and_then(|()| std::os::unix::fs::symlink(&file, &file)).unwrap();
    let error = verify(db.path()).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains(file.to_str().unwrap()), "{error}");
}
