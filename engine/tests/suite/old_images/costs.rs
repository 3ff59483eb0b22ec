//! Which commits keep old images, what those spare a reader, and when they go.

use std::fs;

use firndb::{Filter, Point, Result, StreamOptions, Transaction};

use super::{ROWS, among, rows, scattered};
use crate::past::keep_no_past;
use crate::support::*;

/// `t` in one file, with the stream `s` if there are options for one.
fn loaded(stream: Option<StreamOptions>) -> Fixture {
    let db = Fixture::empty();
    db.commit(|tx| {
        tx.create_table("t", &rows(0..0, "").schema())?;
        tx.append("t", [rows(0..ROWS, "old")])
    });
    if let Some(options) = stream {
        db.commit(|tx| tx.create_stream_with("s", "t", options.clone()));
    }
    db
}

fn stored_bytes(db: &Fixture) -> u64 {
    files(db.path(), "partitions").iter().map(|file| fs::metadata(file).unwrap().len()).sum()
}

/// Whether the feed of the latest version can be read without the file that the table was loaded into.
fn spares_the_loaded_file(
    stream: Option<StreamOptions>,
    write: impl Fn(&mut Transaction) -> Result<()>,
) -> bool {
    let mut db = loaded(stream);
    let [loaded] = &files(db.path(), "partitions")[..] else { panic!("the load made several files") };
    db.commit(write);
    db.reopen();
    fs::remove_file(loaded).unwrap();
    let version = db.now().table("t").unwrap().version();
    db.now().feed("t", Point::version(version), None).unwrap().into_iter().all(|batch| batch.is_ok())
}

#[test]
fn scattered_changes_are_read_without_the_tables_files_once_it_has_a_standard_stream() {
    type Write<'a> = &'a dyn Fn(&mut Transaction) -> Result<()>;
    let writes: [Write; 6] = [
        &|tx| tx.merge("t", &["id"], [rows(scattered(0), "new")]).map(drop),
        &|tx| tx.merge("t", &["id"], [pairs(scattered(0).map(|id| (id, "new")))]).map(drop),
        &|tx| set_v(tx, among(scattered(0)), "new").map(drop),
        &|tx| set_v(tx, Filter::eq("id", 7), "new").map(drop),
        &|tx| tx.delete("t", among(scattered(0))).map(drop),
        &|tx| {
            let kept = rows((0..ROWS).filter(|id| id % 40 > 1), "old");
            tx.mirror("t", &["id"], [kept, rows((0..ROWS).step_by(40), "new")]).map(drop)
        },
    ];
    for (nth, write) in writes.iter().enumerate() {
        assert!(spares_the_loaded_file(Some(StreamOptions::default()), write), "write {nth}");
    }
    assert!(!spares_the_loaded_file(None, writes[0]));
    assert!(!spares_the_loaded_file(Some(StreamOptions::default().append_only(true)), writes[0]));
    let after_the_stream_is_gone = |tx: &mut Transaction| tx.drop_stream("s").and_then(|()| writes[0](tx));
    assert!(!spares_the_loaded_file(Some(StreamOptions::default()), after_the_stream_is_gone));
}

#[test]
fn a_change_to_much_of_a_file_is_read_from_that_file() {
    let write = |tx: &mut Transaction| set_v(tx, among((0..ROWS).step_by(8)), "new").map(drop);
    assert!(!spares_the_loaded_file(Some(StreamOptions::default()), write));
}

#[test]
fn only_the_changed_columns_are_kept_and_a_read_opens_only_what_the_merge_wrote() {
    let [mut plain, mut streamed] = [None, Some(StreamOptions::default())].map(loaded);
    let written = [&mut plain, &mut streamed].map(|db| {
        // The first such merge records a feature, which starts a new segment of the log.
        db.commit(|tx| tx.merge("t", &["id"], [rows(scattered(1), "new")]));
        let cost = db.cost(|| _ = db.commit(|tx| tx.merge("t", &["id"], [rows(scattered(0), "new")])));
        db.reopen();
        cost.bytes_written
    });
    // Whole old images would double it.
    assert!(written[1] < written[0] + written[0] / 5, "{written:?}");
    let cost = streamed.cost(|| assert_eq!(count(streamed.now().read_stream("s").unwrap()), 1600));
    assert!(cost.partitions_opened == 2 && cost.bytes_read < stored_bytes(&streamed) / 5, "{cost:?}");
    assert_eq!(streamed.now().stream("s").unwrap().plan().unwrap().partitions.len(), 4);
}

#[test]
fn an_update_reads_no_column_twice_that_it_leaves_alone() {
    let read = [None, Some(StreamOptions::default())].map(|stream| {
        let db = loaded(stream);
        db.cost(|| _ = db.commit(|tx| set_v(tx, among(scattered(0)), "new"))).bytes_read
    });
    assert!(read[1] < read[0] + read[0] / 10, "{read:?}");
}

#[test]
fn the_collector_frees_old_images_with_their_version() {
    let db = loaded(Some(StreamOptions::default()));
    let other_notes = rows(scattered(1), "new").column(4).clone();
    db.commit(|tx| {
        tx.merge("t", &["id"], [batch([("id", integers(scattered(0))), ("note", other_notes.clone())])])
    });
    db.commit(|tx| tx.delete("t", among(scattered(2))));
    db.vacuum().unwrap();
    assert_eq!((files(db.path(), "partitions").len(), db.now().table("t").unwrap().files()), (4, 2));
    keep_no_past(&db);
    db.vacuum().unwrap();
    assert_eq!(files(db.path(), "partitions").len(), 2);
    assert!(firndb::verify(db.path()).unwrap().damage.is_empty());
}

#[test]
fn a_damaged_column_stops_no_write_that_has_no_need_of_it() {
    let mut db = loaded(Some(StreamOptions::default()));
    let [file] = &files(db.path(), "partitions")[..] else { panic!("the load made several files") };
    let mut bytes = fs::read(file).unwrap();
    let in_the_notes = bytes.len() / 2..bytes.len() / 2 + (64 << 10);
    bytes[in_the_notes].fill(0);
    fs::write(file, bytes).unwrap();
    db.reopen();
    assert_eq!(tally(db.commit(|tx| tx.merge("t", &["id"], [rows(scattered(0), "new")]))), (0, 400, 0));
    assert_eq!(tally(db.commit(|tx| tx.delete("t", among(scattered(1))))), (0, 0, 400));
    let error = db.now().read_stream("s").unwrap().into_iter().find_map(Result::err).unwrap();
    assert_eq!(error.kind(), firndb::ErrorKind::Corrupt);
}
