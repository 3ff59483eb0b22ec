//! A backup is the same database, and is brought up to date cheaply.

use firndb::{Filter, Point, verify};

use super::*;

fn assert_same(db: &Database, copy: &Path) {
    let view = |db: &Database| {
        let now = db.snapshot().unwrap();
        let first = spell(now.table_at("t", Point::version(0)).unwrap().scan());
        let history: Vec<_> =
            now.history("t", 1000).unwrap().iter().map(|it| (it.version, it.time)).collect();
        (table(&now, "t"), first, history, stream(&now, "s"), stream(&now, "appends"))
    };
    assert_eq!(view(&open(copy)), view(db));
    assert!(verify(copy).unwrap().damage.is_empty());
}

#[test]
fn a_backup_has_the_rows_the_history_and_the_pending_changes() {
    at_every_stage(|db| {
        let out = tempfile::tempdir().unwrap();
        for id in [1, 2] {
            db.step(|tx| tx.delete("t", Filter::eq("id", id)));
            assert_eq!(db.backup(out.path()).unwrap().commits, db.now().commits());
            assert_same(db, out.path());
        }
        assert_eq!(stream(&open(out.path()).snapshot().unwrap(), "s"), "-1a -2b");
    });
}

#[test]
fn a_later_backup_copies_only_what_is_new() {
    let (db, out) = (Fixture::empty(), tempfile::tempdir().unwrap());
    db.create(&many(0..3000));
    let counts =
        || db.backup(out.path()).map(|it| (it.files_copied, it.files_kept, it.files_removed)).unwrap();
    assert_eq!([counts(), counts()], [(2, 0, 0), (0, 2, 0)]);
    db.commit(|tx| tx.append("t", [many(3000..6000)]));
    assert_eq!(counts(), (2, 1, 0), "the new partition and the segment");
    for start in (6000..9000).step_by(500) {
        db.commit(|tx| tx.append("t", [many(start..start + 500)]));
    }
    assert!(files(db.path(), "log").len() > 1);
    assert_eq!(counts().1, 2);
    assert_same(&db, out.path());
}

#[test]
fn staged_files_are_mirrored() {
    let (db, out) = (Fixture::with_table(Stage::Log), tempfile::tempdir().unwrap());
    let (stage, copy) = (db.path().join("stages/01/day"), out.path().join("stages/01/day"));
    fs::create_dir_all(&stage).unwrap();
    ["a", "b"].iter().for_each(|name| fs::write(stage.join(name), name).unwrap());
    db.backup(out.path()).unwrap();
    fs::remove_file(stage.join("a")).unwrap();
    let again = db.backup(out.path()).unwrap();
    assert_eq!((again.files_copied, again.files_removed), (0, 1));
    assert_eq!(fs::read(only_file(&copy, "")).unwrap(), b"b");
    let time = |folder: &Path| fs::metadata(folder.join("b")).unwrap().modified().unwrap();
    assert_eq!(time(&stage), time(&copy));
}

#[test]
fn a_folder_with_anything_of_its_own_is_refused() {
    let (db, out) = (Fixture::with_table(Stage::Log), tempfile::tempdir().unwrap());
    let refusal = |out: &Path| db.backup(out).unwrap_err().to_string();
    db.backup(out.path()).unwrap();
    open(out.path()).write(|tx| tx.append("t", [pairs([(9, "z")])])).unwrap();
    db.commit(|tx| tx.append("t", [pairs([(4, "d")])]));
    assert!(refusal(out.path()).contains("has been written to"));
    assert_eq!(table(&open(out.path()).snapshot().unwrap(), "t"), "1a 2b 3c 9z");
    assert!(refusal(Fixture::empty().path()).contains("no backup of this database"));
    assert!(refusal(&db.path().join("copy")).contains("own folder"));
}

#[test]
fn damage_is_not_copied() {
    let (db, out) = (Fixture::empty(), tempfile::tempdir().unwrap());
    db.create(&many(0..3000));
    let file = only_file(db.path(), "partitions");
    flip(&file, 600);
    assert!(db.backup(out.path()).unwrap_err().to_string().contains(file.to_str().unwrap()));
    flip(&file, 600);
    db.backup(out.path()).unwrap();
    assert_same(&db, out.path());
}
