//! The test kit as an embedder uses it: tables of any schema, and a consumer of one's own beside the model.

use arrow_select::concat::concat_batches;
use firndb::Options;
use firndb::testing::{Disk, Model, Size, batches, operations, schemas};
use firndb_format::testing::for_all;
use proptest::strategy::Strategy;

use crate::support::{collect, ids};

#[test]
fn any_batch_comes_back_from_the_log_and_from_a_file() {
    for_all(40, schemas().prop_flat_map(|schema| batches(schema, 0..=40)), |rows| {
        let db = Disk::new(0).open(Options::default().background_maintenance(false)).unwrap();
        db.write(|tx| tx.create_table("t", &rows.schema()).and_then(|()| tx.append("t", [&rows]))).unwrap();
        for _ in 0..2 {
            let stored = collect(db.snapshot().unwrap().scan("t").unwrap());
            assert_eq!(concat_batches(&rows.schema(), &stored).unwrap(), rows);
            db.maintain().unwrap();
        }
    });
}

#[test]
fn a_consumer_with_its_own_stream_and_table_can_follow_the_model() {
    for_all(2, operations(Size::Log, 60), |history| {
        let disk = Disk::new(0);
        let mut model = Model::new(move |options| disk.open(options));
        let schema = model.rows("plain").schema();
        model
            .database()
            .write(|tx| tx.create_stream("mine", "plain").and_then(|()| tx.create_table("copy", &schema)))
            .unwrap();
        for operation in &history {
            model.apply(operation);
            let db = model.database();
            db.write(|tx| tx.consume("mine").and_then(|changes| tx.apply_changes("copy", &["id"], changes)))
                .unwrap();
            assert_eq!(ids(db.snapshot().unwrap().scan("copy").unwrap()), ids([Ok(model.rows("plain"))]));
        }
        model.finish();
    });
}
