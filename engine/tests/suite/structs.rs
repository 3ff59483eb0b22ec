//! Rows as structs go in and come out unchanged, or are refused.

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use firndb::structs::{from_batches, schema, to_batch};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Status {
    Open,
    Paid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    item: String,
    count: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: i64,
    status: Status,
    note: Option<String>,
    lines: Vec<Line>,
}

#[test]
fn nested_structs_come_back_from_a_table_and_from_its_stream() {
    let lines = vec![Line { item: "tea".to_owned(), count: 2 }];
    let orders = [
        Order { id: 1, status: Status::Open, note: None, lines: Vec::new() },
        Order { id: 2, status: Status::Paid, note: Some("ring twice".to_owned()), lines },
    ];
    let db = Fixture::empty();
    db.commit(|tx| tx.create_table("t", &schema::<Order>()?).and_then(|()| tx.create_stream("s", "t")));
    for order in &orders {
        db.commit(|tx| tx.append("t", [to_batch(&tx.table("t")?, &[order])]));
    }
    assert_eq!(
        from_batches::<Order>(db.now().scan("t").unwrap().order_by(&["id"]).unwrap()).unwrap(),
        orders
    );
    assert_eq!(from_batches::<Order>(consume(&db, "s")).unwrap(), orders);
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct One<T> {
    v: T,
}

fn stored<T: Serialize>(data_type: DataType, v: T) -> firndb::Result<Fixture> {
    let (db, rows) = (Fixture::empty(), [One { v }]);
    db.commit(|tx| tx.create_table("t", &Schema::new(vec![Field::new("v", data_type.clone(), true)])));
    db.write(|tx| tx.append("t", [to_batch(&tx.table("t")?, &rows)])).map(|_| db)
}

#[test]
fn times_and_decimals_are_text() {
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    for (data_type, text) in [(time, "2026-03-01T10:00:00.000123Z"), (DataType::Decimal128(9, 2), "12.50")] {
        let db = stored(data_type, text).unwrap();
        assert_eq!(
            from_batches::<One<String>>(db.now().scan("t").unwrap()).unwrap(),
            [One { v: text.to_owned() }]
        );
    }
}

#[test]
fn a_value_that_its_column_would_change_is_refused() {
    assert!(stored(DataType::Decimal128(9, 2), "12.505").is_err());
    assert!(stored(DataType::Float32, 0.1_f64).is_err());
    assert!(stored(DataType::Int8, 300).is_err());
    assert!(stored(DataType::Timestamp(TimeUnit::Second, None), "2026-03-01T10:00:00.5").is_err());
    let db = stored(DataType::Int8, 3).unwrap();
    let error =
        to_batch(&db.now().table("t").unwrap(), &[Line { item: String::new(), count: 1 }]).unwrap_err();
    assert!(error.to_string().contains("invalid identifier 'item'"), "{error}");
}
