//! Finding, refusing and removing pushes.

use firndb::ObjectKind;
use firndb_connectors::push::{self, PushOptions, TableStreams};
use firndb_connectors::transfer::Control;

use crate::fixture::{Fixture, assert_fails, keyed, options};

fn push_to(f: &Fixture, url: &str) -> firndb::Result<u64> {
    Ok(push::push(&f.db, &TableStreams, &"t".into(), url, &PushOptions::default(), &Control::default())?.rows)
}

fn objects(f: &Fixture) -> [usize; 2] {
    [ObjectKind::Push, ObjectKind::Stream].map(|kind| f.db.snapshot().unwrap().objects(kind).len())
}

#[test]
fn options_that_contradict_the_push_are_refused() {
    let f = Fixture::pushed();
    assert_fails(f.push_with(&keyed("note")), &["has the key (id)"]);
    assert_fails(f.push_with(&options(|o| o.target_table = Some("u".into()))), &["writes to table \"t\""]);
    assert_fails(f.push_with(&options(|o| o.name = Some("other".into()))), &["already writes"]);
    assert_fails(f.push_with(&options(|o| o.is_plain = true)), &["Only a Delta table"]);
    assert_eq!(f.push_with(&keyed("ID")).unwrap().name.object(), "t_to_sqlite");
    assert_eq!((objects(&f), f.progress().error), ([1, 1], None));
}

#[test]
fn a_refused_first_run_leaves_nothing_behind() {
    let f = Fixture::new();
    assert_fails(f.push_with(&keyed("nothing")), &["'nothing'"]);
    assert_fails(push_to(&f, &format!("{}/no/folder", f.url())), &["unable to open"]);
    assert!(!push_to(&f, "mysql://me:secret@127.0.0.1/x").unwrap_err().to_string().contains("secret"));
    assert_eq!(objects(&f), [0, 0]);
}

#[test]
fn a_relative_path_finds_the_same_push() {
    let f = Fixture::pushed();
    let up = "../".repeat(std::env::current_dir().unwrap().components().count());
    assert_eq!(push_to(&f, &format!("sqlite:{up}{}", f.file().display())).unwrap(), 0);
    assert_eq!(objects(&f), [1, 1]);
}

#[test]
fn a_removed_push_takes_its_stream_and_leaves_its_target() {
    let f = Fixture::pushed();
    push::remove_named(&f.db, &"t_to_sqlite".into()).unwrap();
    assert_eq!((objects(&f), f.target()), ([0, 0], "1 'a'; 2 'b'; 3 'c'".into()));
    assert_fails(f.push(), &["another push", "--resync"]);
    f.resync();
    f.db.write(|tx| tx.drop_table("t")).unwrap();
    assert_eq!(push::remove(&f.db, &"t".into(), &f.url()).unwrap().object(), "t_to_sqlite");
    assert_eq!(objects(&f), [0, 0]);
    assert_fails(push::remove(&f.db, &"t".into(), &f.url()), &["no push"]);
}
