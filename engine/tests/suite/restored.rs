//! Handles, tokens and statement IDs that outlive a restore from a backup.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use firndb::{Database, ErrorKind, ManualClock, Options, Point, Token};

use crate::support::*;

/// Every file under a folder, by its path from there.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut folders) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(next) = folders.pop() {
        for path in fs::read_dir(next).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                found.insert(path.strip_prefix(folder).unwrap().to_owned(), fs::read(&path).unwrap());
            }
        }
    }
    found
}

/// Writes the files over those of the same names, as `cp -r` does.
fn copy_over(from: &Path, to: &Path) {
    for (name, bytes) in contents(from) {
        fs::create_dir_all(to.join(&name).parent().unwrap()).unwrap();
        fs::write(to.join(name), bytes).unwrap();
    }
}

fn append(db: &Database, ids: std::ops::Range<i64>) {
    for id in ids {
        db.write(|tx| tx.append("t", [pairs([(id, "n")])])).unwrap();
    }
}

#[test]
fn a_handle_whose_folder_is_replaced_fails_by_name_and_touches_nothing() {
    let ways: [fn(&Path, &Path); 4] = [
        |backup, path| fs::remove_dir_all(path).and_then(|()| fs::rename(backup, path)).unwrap(),
        |backup, path| {
            fs::rename(path, path.with_extension("old")).and_then(|()| fs::rename(backup, path)).unwrap()
        },
        copy_over,
        |backup, path| {
            contents(path).keys().for_each(|name| fs::remove_file(path.join(name)).unwrap());
            copy_over(backup, path);
        },
    ];
    for restore in ways {
        let root = tempfile::tempdir().unwrap();
        let (path, backup) = (root.path().join("db"), root.path().join("backup"));
        let old = Database::open(&path).unwrap();
        old.write(|tx| tx.create_table("t", &pairs([(1, "a")]).schema()).and(tx.create_stream("s", "t")))
            .unwrap();
        // A file that is written in place is told by its time, which the system keeps in coarse steps.
        std::thread::sleep(std::time::Duration::from_millis(20));
        old.backup(&backup).unwrap();
        let mut begun = old.begin().unwrap();
        begun.append("t", [pairs([(1, "a")])]).unwrap();

        restore(&backup, &path);
        let large = pairs([(2, format!("b{}", " ".repeat(70 << 10)))]);
        Database::open(&path).unwrap().write(|tx| tx.append("t", [&large])).unwrap();
        // A copy over the old files leaves the old handle its own lease.
        let data =
            || Vec::from_iter(contents(&path).into_iter().filter(|(name, _)| !name.starts_with("leases")));
        let before = data();
        let failures = [
            begun.commit(),
            old.write(|tx| tx.append("t", [&large])).map(drop),
            old.snapshot().map(drop),
            old.has_data("s").map(drop),
            old.vacuum().map(drop),
            old.maintain(),
        ];
        for error in failures.map(Result::unwrap_err) {
            let message = error.to_string();
            assert!(
                message.contains("moved, removed or replaced") && message.contains(path.to_str().unwrap()),
                "{message}"
            );
        }
        drop(old);
        assert!(data() == before);
        assert_eq!(table(&Database::open(&path).unwrap().snapshot().unwrap(), "t"), "2b");
    }
}

#[test]
fn a_commit_fails_if_only_the_log_was_replaced() {
    let db = Fixture::with_table(Stage::Log);
    let segment = files(db.path(), "log").remove(0);
    fs::copy(&segment, db.path().join("copy"))
        .and_then(|_| fs::rename(db.path().join("copy"), &segment))
        .unwrap();
    let error = db.write(|tx| tx.truncate("t")).unwrap_err();
    assert!(error.to_string().contains("moved, removed or replaced"), "{error}");
}

/// A database with the stream `s`, and a backup of it. Their clock stands still, so both give their commits the same times.
fn with_backup() -> (Fixture, Database, tempfile::TempDir) {
    let options = Options::default()
        .background_maintenance(false)
        .clock(Arc::new(ManualClock::new(SystemTime::UNIX_EPOCH)));
    let (db, folder) = (Fixture::with_options(options.clone()), tempfile::tempdir().unwrap());
    db.create(&pairs([(0, "a")]));
    append(&db, 1..2);
    db.backup(folder.path()).unwrap();
    (db, Database::open_with(folder.path(), options).unwrap(), folder)
}

fn saved_token(db: &Database) -> Token {
    db.snapshot().unwrap().read_stream("s").unwrap().token().to_string().parse().unwrap()
}

#[test]
fn a_token_of_changes_that_a_restore_undid_is_refused() {
    let (db, restored, _folder) = with_backup();
    append(&db, 10..13);
    let token = saved_token(&db);
    for id in 20..26 {
        append(&restored, id..id + 1);
        for error in
            [restored.acknowledge(&token).err(), restored.snapshot().unwrap().read_stream_after(&token).err()]
        {
            let error = error.unwrap();
            assert!(
                error.kind() == ErrorKind::InvalidInput && error.to_string().contains("restore"),
                "{error}"
            );
        }
    }
    assert_eq!(count(restored.snapshot().unwrap().read_stream("s").unwrap()), 7);
}

#[test]
fn a_token_from_before_the_backup_holds_in_both() {
    let (db, restored, _folder) = with_backup();
    let token = saved_token(&db);
    for (db, id) in [(&*db, 10), (&restored, 20)] {
        append(db, id..id + 1);
        db.maintain().unwrap();
        db.acknowledge(&token).unwrap();
        assert_eq!(stream(&db.snapshot().unwrap(), "s"), format!("+{id}n"));
    }
}

#[test]
fn a_token_stays_good_while_its_history_expires() {
    let db = Fixture::empty();
    crate::past::keep_no_past(&db);
    db.create(&pairs([(0, "a")]));
    let mut tokens = Vec::new();
    for id in 1..5 {
        append(&db, id..id + 1);
        for _ in 0..2 {
            tokens.push(saved_token(&db));
            db.maintain().unwrap();
            tokens.iter().for_each(|token| db.acknowledge(token).unwrap());
        }
    }
    assert_eq!(stream(&db.now(), "s"), "");
}

#[test]
fn a_token_of_the_first_form_still_works() {
    let db = Fixture::with_table(Stage::Log);
    append(&db, 4..5);
    let text = saved_token(&db).to_string();
    let parts: Vec<_> = text.split('-').skip(1).take(3).collect();
    let bytes: Vec<u8> =
        parts.iter().flat_map(|hex| u64::from_str_radix(hex, 16).unwrap().to_le_bytes()).collect();
    let first_form = format!("firn1-{}-{:04x}", parts.join("-"), xxhash_rust::xxh3::xxh3_64(&bytes) as u16);
    append(&db, 5..6);
    db.acknowledge(&first_form.parse().unwrap()).unwrap();
    assert_eq!(stream(&db.now(), "s"), "+5n");
}

#[test]
fn the_id_of_a_read_that_a_restore_undid_is_refused() {
    let (db, restored, _folder) = with_backup();
    let kept = Point::statement(db.now().statement_id().unwrap());
    db.commit(|tx| tx.append("t", [pairs([(10, "n"), (11, "n")])]));
    let undone = Point::statement(db.now().statement_id().unwrap().to_string().parse().unwrap());
    for id in 20..22 {
        append(&restored, id..id + 1);
        let now = restored.snapshot().unwrap();
        assert!(now.table_at("t", undone).unwrap_err().to_string().contains("restore"));
        assert_eq!(spell(now.table_at("t", kept).unwrap().scan()), "0a 1n");
    }
}
