//! The test kit's schemas and batches are ones that a table takes and gives back.

use arrow_select::concat::concat_batches;
use firndb::Options;
use firndb::testing::{Disk, batches, schemas};
use firndb_format::testing::for_all;
use proptest::strategy::Strategy;

use crate::support::collect;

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
