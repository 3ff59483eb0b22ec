//! Rows, keys and values.

use std::sync::{Arc, Mutex};

use arrow::array::*;
use arrow::datatypes::Int32Type;
use firndb::{Filter, TableOptions};
use firndb_connectors::transfer::{Control, Step};

use crate::fixture::{Fixture, assert_fails, batch, keyed, notes, options};

#[test]
fn a_run_sends_only_what_changed() {
    let f = Fixture::pushed();
    assert_eq!(f.target(), "1 'a'; 2 'b'; 3 'c'");
    f.merge(&[(2, "B"), (4, "d")]);
    f.delete(1);
    let start = f.db.now();
    assert_eq!(f.push().unwrap(), 3);
    assert_eq!(f.target(), "2 'B'; 3 'c'; 4 'd'");
    assert_eq!((f.progress().rows, f.progress().data_time), (6, Some(start)));
    assert!(!f.db.has_data("t_to_sqlite_stream").unwrap());
    assert_eq!(f.push().unwrap(), 0);
}

#[test]
fn without_a_key_equal_rows_stay_apart() {
    let f = Fixture::of(notes(&[(1, "a"), (1, "a"), (2, "b")]));
    assert_eq!(f.push().unwrap(), 3);
    f.merge(&[(2, "B")]);
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!(f.query("SELECT id, note FROM t ORDER BY _firn_row_id"), "1 'a'; 1 'a'; 2 'B'");
    assert_eq!(f.resync(), 0);
}

#[test]
fn a_primary_key_is_the_default_key() {
    let (f, rows) = (Fixture::new(), notes(&[(1, "a")]));
    f.db.write(|tx| {
        tx.drop_table("t")?;
        tx.create_table_with("t", &rows.schema(), TableOptions::default().primary_key(&["id"]))?;
        tx.append("t", [&rows])
    })
    .unwrap();
    f.push().unwrap();
    assert_eq!(f.target(), "1 'a'");
}

#[test]
fn keys_pass_from_row_to_row() {
    let f = Fixture::new();
    f.push_with(&keyed("note")).unwrap();
    f.merge(&[(1, "b"), (2, "c"), (3, "a")]);
    assert_eq!(f.push().unwrap(), 3);
    assert_eq!(f.target(), "1 'b'; 2 'c'; 3 'a'");
}

#[test]
fn a_repeated_or_null_key_fails_until_it_is_mended() {
    let f = Fixture::pushed();
    f.db.write(|tx| tx.append("t", [notes(&[(9, "i"), (2, "again")])])).unwrap();
    assert_fails(f.push(), &["the value 2", "(id)"]);
    assert_eq!(f.target(), "1 'a'; 2 'b'; 3 'c'");
    assert!(f.progress().error.unwrap().message.contains("the value 2"));
    f.db.write(|tx| tx.delete("t", Filter::eq("note", "again"))).unwrap();
    f.db.write(|tx| tx.append("t", [notes(&[(0, "null")]).project(&[1]).unwrap()])).unwrap();
    assert_fails(f.push(), &["NULL", "'id'"]);
    f.db.write(|tx| tx.delete("t", Filter::eq("note", "null"))).unwrap();
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!(f.progress().error, None);
}

#[test]
fn a_backlog_goes_in_steps_that_end_on_commits() {
    let f = Fixture::pushed();
    let many: Vec<_> = (10..250_010).map(|id| (id, "")).collect();
    f.db.write(|tx| tx.append("t", [notes(&many)])).unwrap();
    f.delete(1);
    f.delete(2);
    let (steps, mut control) = (Arc::new(Mutex::new(Vec::new())), Control::default());
    let heard = Arc::clone(&steps);
    control.listener = Arc::new(move |step| {
        if let Step::Committed { rows, .. } = step {
            heard.lock().unwrap().push(*rows);
        }
    });
    f.run(&keyed("id"), &control).unwrap();
    assert_eq!(*steps.lock().unwrap(), [250_000, 2]);
    assert_eq!(f.query("SELECT count(*), min(id) FROM t"), "250001 3");
}

#[test]
fn values_are_stored_exactly() {
    let decimal = |value, scale| {
        Arc::new(Decimal128Array::from(vec![value]).with_precision_and_scale(38, scale).unwrap())
    };
    let f = Fixture::of(batch(vec![
        ("small", decimal(5, 0)),
        ("large", decimal(10_i128.pow(30) + 1, 0)),
        ("price", decimal(1_234_567_890_123_456_789_010, 2)),
        ("flag", Arc::new(BooleanArray::from(vec![true]))),
        ("float", Arc::new(Float64Array::from(vec![f64::INFINITY]))),
        ("digits", Arc::new(StringArray::from(vec!["007"]))),
        ("bytes", Arc::new(BinaryArray::from(vec![&[0_u8, 255][..]]))),
        ("day", Arc::new(Date32Array::from(vec![1]))),
        ("time", Arc::new(TimestampNanosecondArray::from(vec![1]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]))),
        ("nothing", Arc::new(Int8Array::from(vec![None]))),
    ]));
    f.push_with(&keyed("large")).unwrap();
    assert_eq!(
        f.target(),
        "5 '1000000000000000000000000000001' '12345678901234567890.10' 1 inf '007' [0, 255] '1970-01-02' \
         '1970-01-01T00:00:00.000000001' '[1,null]' NULL"
    );
    assert_eq!(f.resync(), 0);
}

#[test]
fn a_value_that_sqlite_would_change_is_refused_by_its_column() {
    let unsigned: ArrayRef = Arc::new(UInt64Array::from(vec![u64::MAX]));
    for array in [unsigned, Arc::new(Float32Array::from(vec![f32::NAN]))] {
        assert_fails(Fixture::of(batch(vec![("odd", array)])).push(), &["SQLite can't hold", "'odd'"]);
    }
}

#[test]
fn names_and_values_stay_data() {
    let (name, text) = ("a`\"'; DROP TABLE x; --?1", || Arc::new(StringArray::from(vec!["'); --"])));
    let f = Fixture::of(batch(vec![(name, text()), ("select", text())]));
    let options =
        options(|options| (options.key, options.target_table) = (vec![name.into()], Some(name.into())));
    f.push_with(&options).unwrap();
    let table = format!("\"{}\"", name.replace('"', "\"\""));
    assert_eq!(f.query(&format!("SELECT {table} FROM {table}")), "''); --'");
    f.db.write(|tx| tx.truncate("t")).unwrap();
    assert_eq!(f.push().unwrap(), 1);
    f.execute(&format!("INSERT INTO {table} VALUES ('x', 'y')"));
    assert_fails(f.push(), &["its rows were changed"]);
    assert_eq!(f.resync(), 1);
}
