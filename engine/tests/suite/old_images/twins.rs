//! Two databases get the same random history. Only one has a stream, and so keeps old images. Their answers must agree.

use std::sync::Arc;

use arrow_array::{Float64Array, RecordBatch};
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat_batches;
use firndb::pieces::Piece;
use firndb::{
    COMMIT_TIMESTAMP_COLUMN, Database, Filter, ObjectKind, Point, Result, TableOptions, Transaction, Value,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{ROWS, STEP, among, rows, scattered};
use crate::support::*;

fn statement(tx: &mut Transaction, rng: &mut StdRng) -> Result<()> {
    // There are few sets of rows, so that statements meet each other's.
    let (ids, v) = (scattered(rng.random_range(0..4)), format!("v{}", rng.random_range(0..3)));
    match rng.random_range(0..8) {
        0 | 1 => tx.merge("t", &["id"], [rows(ids, &v)]),
        2 => set_v(tx, among(ids), &v),
        3 => set_v(tx, among(ids.chain(ROWS..2 * ROWS)), &v),
        4 => set_v(tx, among(ids.take(3)), &v),
        5 => {
            let zero = if rng.random() { 0.0 } else { -0.0 };
            tx.update("t", among(ids), |old| {
                Ok(batch([("zero", Arc::new(Float64Array::from_value(zero, old.num_rows())) as _)]))
            })
        }
        6 => tx.delete("t", among(ids.step_by(rng.random_range(1..STEP)))),
        _ => tx.append("t", [rows(ROWS + rng.random_range(0..ROWS)..2 * ROWS, &v).slice(0, 1)]),
    }
    .map(drop)
}

fn step(db: &Fixture, nth: u32, rng: &mut StdRng) -> Result<()> {
    let mut tx = db.begin()?;
    match rng.random_range(0..10) {
        0 => tx.add_column(
            "t",
            &Field::new(format!("added{nth}"), DataType::Int64, true),
            Some(Value::from(5)),
        )?,
        1 if tx.table("t")?.schema().field(2).data_type() == &DataType::Int32 => {
            tx.widen_column("t", "count", &DataType::Int64, None)?;
        }
        2 => {
            return tx
                .restore("t", Point::version(rng.random_range(0..=tx.table("t")?.version())))
                .and_then(|_| tx.commit());
        }
        _ => {}
    }
    for _ in 0..rng.random_range(1..4) {
        statement(&mut tx, rng)?;
    }
    // A second handle moves the rows before the transaction commits.
    if rng.random_ratio(1, 4) {
        db.other_handle().optimize("t")?;
    }
    tx.commit()
}

/// All the rows in one batch, which compares floats bit by bit.
fn whole(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Option<RecordBatch> {
    let batches = collect(batches);
    let mut all = concat_batches(&batches.first()?.schema(), &batches).unwrap();
    if let Ok(times) = all.schema().index_of(COMMIT_TIMESTAMP_COLUMN) {
        all.remove_column(times);
    }
    Some(all)
}

fn answers(db: &Database, start: u64) -> [Option<RecordBatch>; 3] {
    let now = db.snapshot().unwrap();
    let changes = || now.changes("t", Point::version(start), None).unwrap();
    let pieces = changes().pieces(500).unwrap();
    [
        whole(changes()),
        whole(pieces.iter().flat_map(|piece| Piece::from_bytes(&piece.to_bytes()).unwrap().read().unwrap())),
        whole(now.feed("t", Point::version(1), None).unwrap()),
    ]
}

#[test]
fn kept_old_images_change_no_answer() {
    for seed in 0..scaled(4, 200) {
        let twins = [false, true].map(|has_stream| {
            let (db, mut rng) = (Fixture::empty(), StdRng::seed_from_u64(seed));
            let options = TableOptions::default().property(firndb::property::CHANGE_TRACKING, "true");
            let options = if seed % 2 == 0 { options } else { options.cluster_by(&["count"]) };
            db.commit(|tx| {
                tx.create_table_with("t", &rows(0..0, "").schema(), options.clone())?;
                tx.append("t", [rows(0..ROWS, "old")])
            });
            db.optimize("t").unwrap();
            if has_stream {
                db.commit(|tx| tx.create_stream("s", "t"));
            }
            (0..12).for_each(|nth| step(&db, nth, &mut rng).unwrap());
            db.commit(|tx| tx.clone_object(ObjectKind::Table, "copy", "t", Some(Point::version(3))));
            db.commit(|tx| tx.delete("copy", Filter::all()));
            db.maintain().unwrap();
            db
        });
        let backup = tempfile::tempdir().unwrap();
        twins[1].backup(backup.path()).unwrap();
        let (restored, features) = (Database::open(backup.path()).unwrap(), "firn.reader_features");
        let account = restored.snapshot().unwrap().object(ObjectKind::Account, "").unwrap();
        assert!(account.properties()[features].contains("partial_images"), "seed {seed}");
        for start in [0, 3, 7] {
            let expected = answers(&twins[0], start);
            assert!(answers(&twins[1], start) == expected, "seed {seed}, from version {start}");
            assert!(answers(&restored, start) == expected, "seed {seed}, from version {start} of the backup");
        }
        for folder in [twins[1].path(), backup.path()] {
            assert!(firndb::verify(folder).unwrap().damage.is_empty(), "seed {seed}");
        }
    }
}
