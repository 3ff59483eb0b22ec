//! Reads by key and by range touch their own rows, and little else.

use arrow_array::RecordBatch;
use firndb::{Filter, IndexKind, Scan, TableOptions};

use crate::support::*;

const ROWS: i64 = 120_000;

fn scrambled(id: i64) -> String {
    format!("{:016x}", (id.cast_unsigned() + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23))
}

fn rows(ids: std::ops::Range<i64>) -> RecordBatch {
    pairs(ids.map(|id| (id, scrambled(id))))
}

fn loaded(options: TableOptions) -> Fixture {
    let db = Fixture::empty();
    db.commit(|tx| tx.create_table_with("t", &rows(0..0).schema(), options.clone()));
    for start in (0..ROWS).step_by(40_000) {
        db.commit(|tx| tx.append("t", [rows(start..start + 40_000)]));
    }
    db
}

/// The share of the table's bytes that `work` reads, once the files are open.
fn share_read(db: &Fixture, work: impl Fn()) -> f64 {
    work();
    db.cost(work).bytes_read as f64 / db.now().table("t").unwrap().bytes() as f64
}

fn scan(db: &Fixture, filter: Filter) -> Scan {
    db.now().scan("t").unwrap().filter(filter).unwrap()
}

#[test]
fn a_filter_that_fixes_a_key_reads_only_its_rows() {
    let options = TableOptions::default();
    for options in
        [options.clone().key(&["v"]), options.clone().unique_key(&["v"]), options.index("by_v", &["v", "id"])]
    {
        let (db, filter) = (loaded(options), || Filter::eq("v", scrambled(777)).and(Filter::ge("id", 0)));
        assert!(share_read(&db, || assert_eq!(ids(scan(&db, filter())), [777])) < 0.02);
        let delete = || assert_eq!(db.begin().unwrap().delete("t", filter()).unwrap().deleted, 1);
        let update = || assert_eq!(set_v(&mut db.begin().unwrap(), filter(), "x").unwrap().updated, 1);
        assert!(share_read(&db, delete) < 0.02 && share_read(&db, update) < 0.02);
    }
}

#[test]
fn an_implicit_index_is_listed_used_and_dropped() {
    let db = loaded(TableOptions::default());
    let find = || assert_eq!(ids(scan(&db, Filter::eq("v", scrambled(5)))), [5]);
    assert!(share_read(&db, find) > 0.5);
    assert_eq!(spell(db.now().get_by("t", &["v"], scrambled(5)).transpose()), format!("5{}", scrambled(5)));
    let listed = db.now().table("t").unwrap().indexes().unwrap();
    let [index] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!(
        (index.name.as_str(), index.kind, &index.columns[..]),
        ("implicit_v", IndexKind::Implicit, &["v".to_owned()][..])
    );
    assert!(index.bytes > 4 * ROWS as u64 && share_read(&db, find) < 0.02);
    db.commit(|tx| tx.drop_index("t", "implicit_v"));
    assert!(files(db.path(), "indexes").is_empty() && share_read(&db, find) > 0.5);
}

#[test]
fn a_declared_index_is_built_at_once_and_goes_with_its_files() {
    let db = loaded(TableOptions::default());
    db.commit(|tx| tx.create_index("t", "by_v", IndexKind::Secondary, &["v"]));
    let built = files(db.path(), "indexes");
    assert_eq!(built.len(), 3);
    // A damaged index is built again.
    let mut bytes = std::fs::read(&built[0]).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&built[0], bytes).unwrap();
    let least = (0..ROWS).min_by_key(|id| scrambled(*id)).unwrap();
    let other = db.other_handle().snapshot().unwrap();
    assert_eq!(ids(other.scan("t").unwrap().order_by(&["v"]).unwrap().limit(1)), [least]);
    db.commit(|tx| tx.drop_index("t", "by_v"));
    assert!(
        files(db.path(), "indexes").is_empty() && db.now().table("t").unwrap().indexes().unwrap().is_empty()
    );
}

#[test]
fn a_range_of_a_clustered_table_reads_its_blocks() {
    let db = loaded(TableOptions::default().cluster_by(&["v"]));
    db.commit(|tx| tx.create_stream("s", "t"));
    db.optimize("t").unwrap();
    assert_eq!((db.optimize("t").unwrap().rows, stream(&db.now(), "s")), (0, String::new()));
    let range = || Filter::ge("v", "80").and(Filter::lt("v", "81"));
    let within = (0..ROWS).filter(|id| scrambled(*id).starts_with("80")).count();
    assert!(share_read(&db, || assert_eq!(count(scan(&db, range())), within)) < 0.05);
    let last = || scan(&db, Filter::lt("v", "c")).order_by(&["v"]).unwrap().reversed().limit(100);
    assert!(share_read(&db, || assert_eq!(count(last()), 100)) < 0.03);
}

#[test]
fn rows_that_arrive_in_order_are_not_rewritten_for_it() {
    let db = Fixture::empty();
    db.commit(|tx| {
        tx.create_table_with("t", &rows(0..0).schema(), TableOptions::default().cluster_by(&["id"]))?;
        tx.append("t", [rows(0..20_000)])
    });
    assert_eq!(db.optimize("t").unwrap().rows, 0);
}
