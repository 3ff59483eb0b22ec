//! What goes in comes out, type and all, and is cast only where nothing is lost.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_ord::sort::sort_to_indices;
use arrow_schema::{DataType, Field, IntervalUnit, Schema, TimeUnit};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use firndb::{ErrorKind, Filter, Result, TableOptions};

use crate::support::*;

fn nulls(rows: usize, one_in: usize) -> Option<NullBuffer> {
    Some((0..rows).map(|row| row % one_in != 1).collect())
}

fn field(name: &str, values: &ArrayRef) -> Arc<Field> {
    Arc::new(Field::new(name, values.data_type().clone(), true))
}

fn flat_columns(rows: usize) -> Vec<ArrayRef> {
    use DataType::*;
    let small: ArrayRef =
        Arc::new(Int32Array::new((0..rows as i32).map(|n| n * 7 % 100).collect(), nulls(rows, 5)));
    let wide = [i64::MIN, 0, i64::MAX, -1].into_iter().cycle().take(rows);
    let wide: ArrayRef = Arc::new(Int64Array::new(wide.collect(), nulls(rows, 7)));
    let floats = [f64::NAN, 1.0, -0.0, 0.0, f64::INFINITY, 0.1, -2.5].into_iter().cycle().take(rows);
    let floats: ArrayRef = Arc::new(Float64Array::new(floats.collect(), nulls(rows, 5)));
    let text = (0..rows).map(|n| (n % 4 != 1).then(|| format!("é{n}").repeat(n % 9)));
    let text: ArrayRef = Arc::new(text.collect::<StringArray>());
    let fixed = (0..rows).map(|n| (n % 3 != 1).then_some((n as u32).to_le_bytes()));
    let from_small = [
        Boolean,
        Int8,
        Int16,
        Int32,
        UInt8,
        UInt16,
        UInt32,
        UInt64,
        Date32,
        Time32(TimeUnit::Second),
        Decimal32(9, 2),
        Decimal64(18, 3),
        Decimal128(38, 30),
        Decimal256(76, 60),
        Interval(IntervalUnit::YearMonth),
    ];
    let from_wide = [
        Int64,
        Date64,
        Time64(TimeUnit::Nanosecond),
        Duration(TimeUnit::Millisecond),
        Timestamp(TimeUnit::Microsecond, None),
        Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())),
    ];
    let families: [(&ArrayRef, &[DataType]); 4] = [
        (&small, &from_small),
        (&wide, &from_wide),
        (&floats, &[Float16, Float32, Float64]),
        (&text, &[Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView]),
    ];
    let columns =
        families.into_iter().flat_map(|(values, types)| types.iter().map(|to| cast(values, to).unwrap()));
    let fixed: ArrayRef = Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(fixed, 4).unwrap());
    columns.chain([fixed, new_null_array(&Null, rows), new_null_array(&Utf8, rows)]).collect()
}

/// Each kind of container around `inner`, with NULLs and empty values of its own.
fn containers(rows: usize, inner: impl Fn(usize) -> ArrayRef) -> Vec<ArrayRef> {
    let lengths = || (0..rows).map(|row| row % 3);
    let (items, each, doubled) = (inner(lengths().sum()), inner(rows), inner(2 * rows));
    let (item, offsets) = (field("item", &items), OffsetBuffer::from_lengths(lengths()));
    let keys = texts((0..items.len()).map(|n| format!("k{n}")));
    let key = Arc::new(Field::new("key", DataType::Utf8, false));
    let entries = StructArray::from(vec![(key, keys), (field("value", &items), items.clone())]);
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    vec![
        Arc::new(ListArray::new(item.clone(), offsets.clone(), items.clone(), nulls(rows, 4))),
        Arc::new(LargeListArray::new(
            item.clone(),
            OffsetBuffer::from_lengths(lengths()),
            items,
            nulls(rows, 5),
        )),
        Arc::new(FixedSizeListArray::new(item, 2, doubled, nulls(rows, 4))),
        Arc::new(StructArray::new(vec![field("x", &each)].into(), vec![each], nulls(rows, 3))),
        Arc::new(MapArray::new(entry, offsets, entries, nulls(rows, 7), false)),
    ]
}

fn every_type(rows: usize) -> RecordBatch {
    let leaf = |rows| {
        let text = (0..rows).map(|n| (n % 5 != 2).then(|| "long enough for a buffer"[n % 24..].to_owned()));
        Arc::new(text.collect::<StringViewArray>()) as ArrayRef
    };
    let deep = [0, 3, 4].map(|kind| containers(rows, |rows| containers(rows, leaf).swap_remove(kind)));
    let columns = [flat_columns(rows), containers(rows, leaf), deep.concat()].concat();
    let names: Vec<_> = (0..columns.len()).map(|n| format!("c{n}")).collect();
    batch([("id", integers(0..rows as i64))].into_iter().chain(names.iter().map(String::as_str).zip(columns)))
}

/// Compares the batches' first columns, in the order of `id`.
#[track_caller]
fn assert_rows(batches: impl IntoIterator<Item = Result<RecordBatch>>, expected: &RecordBatch) {
    let batches = collect(batches);
    let all = concat_batches(&batches[0].schema(), &batches).unwrap();
    let all = take_record_batch(&all, &sort_to_indices(&all["id"], None, None).unwrap()).unwrap();
    for (at, field) in expected.schema().fields().iter().enumerate() {
        assert_eq!(all.schema().field(at), field.as_ref());
        assert!(all.column(at) == expected.column(at), "{field} differs");
    }
}

#[test]
fn every_type_survives_the_log_files_compaction_and_streams() {
    for (size, favour_size) in [(12, false), (1500, false), (1500, true)] {
        // A slice, so that no array starts at the start of its buffers.
        let (mut db, rows) = (Fixture::empty(), every_type(size + 3).slice(3, size));
        db.commit(|tx| {
            tx.create_table_with("t", &rows.schema(), TableOptions::default().favour_size(favour_size))?;
            tx.create_stream("s", "t")?;
            tx.append("t", [rows.slice(0, 5), rows.slice(5, size - 5)])
        });
        assert_eq!(db.now().table("t").unwrap().files(), u64::from(size > 12));
        db.reopen();
        assert_rows(db.now().scan("t").unwrap(), &rows);
        assert_rows(consume(&db, "s"), &rows);

        let picks = UInt32Array::from_iter_values((0..size as u32).step_by(5));
        let some = take_record_batch(&rows, &picks).unwrap();
        assert_eq!(tally(db.commit(|tx| tx.mirror("t", &["id"], [&rows]))), (0, 0, 0));
        db.commit(|tx| tx.merge("t", &["id"], [&some]));
        assert_eq!(count(consume(&db, "s")), 0);
        db.maintain().unwrap();
        db.reopen();
        assert_rows(db.now().scan("t").unwrap(), &rows);
        db.commit(|tx| tx.delete("t", Filter::is_in("id", some["id"].clone())));
        assert_rows(consume(&db, "s"), &some);
    }
}

#[test]
fn every_flat_type_can_be_filtered_and_looked_up() {
    for size in [12, 1500] {
        let (db, rows) = (Fixture::empty(), every_type(size));
        db.create(&rows);
        for field in rows.schema().fields().iter().filter(|field| !field.data_type().is_nested()) {
            let (name, values) = (field.name().as_str(), &rows[field.name()]);
            let value = values.slice(4 * (size / 8) + 3, 1);
            let equal = arrow_ord::ord::make_comparator(values, &value, Default::default()).unwrap();
            let expected: Vec<_> =
                (0..size).filter(|row| equal(*row, 0).is_eq()).map(|row| row as i64).collect();
            let scan = db.now().scan("t").unwrap().columns(&["id"]).unwrap();
            // The two zeros are equal, which the comparator doesn't know.
            if !field.data_type().is_floating() {
                assert_eq!(
                    ids(scan.clone().matching(&batch([(name, value.clone())])).unwrap()),
                    expected,
                    "{field}"
                );
                let expected = if value.logical_null_count() > 0 { Vec::new() } else { expected };
                assert_eq!(ids(scan.clone().filter(Filter::eq(name, value)).unwrap()), expected, "{field}");
            }
            assert_eq!(
                count(scan.filter(Filter::is_null(name)).unwrap()),
                values.logical_null_count(),
                "{field}"
            );
        }
    }
}

#[test]
fn dictionaries_are_stored_as_their_values() {
    let plain =
        batch([("id", integers(0..3)), ("v", Arc::new(StringArray::from(vec![Some("a"), None, Some("a")])))]);
    let dictionary = DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::Utf8));
    let db = Fixture::empty();
    db.create(&batch([("id", integers(0..3)), ("v", cast(&plain["v"], &dictionary).unwrap())]));
    assert_rows(db.now().scan("t").unwrap(), &plain);
}

/// What comes out of a column of type `to` that is given `values`.
fn stored(db: &Fixture, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let mut tx = db.begin()?;
    tx.create_table("t", &Schema::new(vec![Field::new("amount", to.clone(), true)]))?;
    tx.append("t", [batch([("amount", values.clone())])])?;
    Ok(collect(tx.scan("t")?)[0]["amount"].clone())
}

fn float(value: f64) -> ArrayRef {
    Arc::new(Float64Array::from(vec![value]))
}

fn pair(first: ArrayRef, second: ArrayRef) -> ArrayRef {
    Arc::new(StructArray::from(vec![(field("a", &first), first), (field("b", &second), second)]))
}

#[test]
fn casts_that_lose_nothing_are_made() {
    use DataType::*;
    let db = Fixture::empty();
    let list = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1), None])]);
    for (values, to) in [
        (integers([-128, 127]), Int8),
        (integers([1 << 53]), Float64),
        (integers([12]), Decimal128(4, 2)),
        (float(3.0), Int32),
        (float(f64::NAN), Float32),
        (float(1.25), Decimal128(9, 2)),
        (texts(["é"]), Utf8View),
        (new_null_array(&Null, 2), Date32),
        (Arc::new(TimestampSecondArray::from(vec![86_400])), Timestamp(TimeUnit::Nanosecond, None)),
        (Arc::new(list), DataType::new_large_list(Int16, true)),
    ] {
        assert_eq!(&stored(&db, &values, &to).unwrap(), &cast(&values, &to).unwrap());
    }
}

#[test]
fn casts_that_would_lose_something_are_refused() {
    use DataType::*;
    let db = Fixture::empty();
    let nothing = || new_null_array(&Null, 1);
    for (values, to) in [
        (integers([1, 128]), Int8),
        (integers([-1]), UInt64),
        (integers([(1 << 53) + 1]), Float64),
        (integers([100]), Decimal128(4, 2)),
        (integers([1]), Boolean),
        (integers([1]), Date32),
        (float(0.5), Int64),
        (float(f64::NAN), Int64),
        (float(0.1), Float32),
        (float(1.255), Decimal128(9, 2)),
        (texts(["1"]), Int64),
        (Arc::new(TimestampMillisecondArray::from(vec![1500])), Timestamp(TimeUnit::Second, None)),
        (Arc::new(TimestampSecondArray::from(vec![60])), Date32),
        (Arc::new(TimestampSecondArray::from(vec![60])), Date64),
        (pair(float(0.5), nothing()), pair(integers([0]), texts([""])).data_type().clone()),
    ] {
        let Err(error) = stored(&db, &values, &to) else { panic!("{values:?} was taken as {to}") };
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("amount"), "{error}");
    }
}

#[test]
fn columns_match_by_name() {
    let db = Fixture::empty();
    let schema =
        Schema::new(vec![Field::new("id", DataType::Int64, false), Field::new("v", DataType::Utf8, true)]);
    let mut tx = db.begin().unwrap();
    tx.create_table("t", &schema).unwrap();
    tx.append("t", [batch([("V", texts(["a"])), ("ID", integers([1]))])]).unwrap();
    tx.merge("t", &["id"], [batch([("id", integers([1, 2]))])]).unwrap();
    assert_eq!(table(&tx, "t"), "1a 2");
    let unset = collect(tx.scan("t").unwrap().filter(Filter::is_null("v")).unwrap());
    assert_eq!(unset[0]["id"].as_primitive::<Int64Type>().values(), &[2]);
    for (rows, code) in [
        (batch([("v", texts(["a"]))]), "100072"),
        (batch([("id", integers([1])), ("w", texts(["a"]))]), "000904"),
        (batch([("id", integers([1])), ("ID", integers([1]))]), "002025"),
    ] {
        assert_eq!(tx.append("t", [rows]).unwrap_err().code(), Some(code));
    }
}
