//! The log in words, and what a stream's read would open.

use firndb::Filter;

use super::*;

#[test]
fn the_log_tells_what_each_commit_did() {
    let db = Fixture::with_table(Stage::Log);
    db.commit(|tx| tx.delete("t", Filter::eq("id", 1)));
    consume(&db, "s");
    db.commit(|tx| tx.drop_stream("appends"));
    let mut told = Vec::new();
    let read = db.now().read_log(1, |commit| {
        told.extend(
            commit.actions.iter().map(|it| format!("{} {} {:?}", commit.number, it.what, it.version)),
        );
        true
    });
    read.unwrap();
    assert_eq!(told, ["2 delete Some(1)", "3 consume up to commit 2 None", "4 drop None"]);
}

#[test]
fn a_plan_names_the_files_that_a_read_opens() {
    let mut db = Fixture::empty();
    db.create(&many(0..3000));
    db.commit(|tx| tx.append("t", [many(3000..6000)]));
    consume(&db, "s");
    db.commit(|tx| tx.delete("t", Filter::lt("id", 1000)));
    db.reopen();
    let plan = db.now().stream("s").unwrap().plan().unwrap();
    let [only] = &plan.partitions[..] else { panic!("{plan:?}") };
    assert_eq!((plan.offset_version, only.rows, only.old_images, only.new_images), (Some(1), 3000, 1000, 0));
    assert!(db.path().join(only.file.as_ref().unwrap()).exists());
    assert_eq!(db.cost(|| assert_eq!(count(consume(&db, "s")), 1000)).partitions_opened, 1);

    // One row's old image is kept in the log.
    db.commit(|tx| tx.delete("t", Filter::eq("id", 4000)));
    let plan = db.now().stream("s").unwrap().plan().unwrap();
    let [only] = &plan.partitions[..] else { panic!("{plan:?}") };
    assert_eq!((&only.file, only.rows, only.old_images), (&None, 1, 1));
}
