//! `write_evolving` and `evolve_for`

use std::cell::Cell;
use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, Date32Array, ListArray, NullArray, RecordBatch, StringArray, StructArray, TimestampSecondArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema};
use firndb::{Evolution, ObjectKind, Remedy, Result, TableOptions, property};

use super::{decimals, floats, rows};
use crate::support::{Fixture, batch, count, integers, texts};

/// The table `t` with these rows and guessed types, and its stream `s`.
fn guessed(first: &RecordBatch) -> Fixture {
    let (db, schema) = (Fixture::empty(), first.schema());
    let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
    db.commit(|tx| {
        tx.create_table_with("t", &schema, TableOptions::default().guessed(&names))?;
        tx.append("t", [first])?;
        tx.create_stream("s", "t")
    });
    db
}

/// Appends, and gives the notes.
fn load(db: &Fixture, batches: &[RecordBatch], evolution: Evolution) -> Result<Vec<String>> {
    let ((), changes) = db.write(|tx| {
        tx.write_evolving("t", evolution, || batches, |tx, rows| tx.append("t", rows).map(drop))
    })?;
    Ok(changes.iter().map(ToString::to_string).collect())
}

fn evolve() -> Evolution {
    Evolution::default().evolve(true)
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> ArrayRef {
    Arc::new(StructArray::from(batch(fields)))
}

fn list_of(items: ArrayRef) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(item, OffsetBuffer::from_lengths([items.len()]), items, None))
}

/// The values of a guessed column that had `first` and then got `second`. Only the second is a change.
fn after(first: ArrayRef, second: ArrayRef, evolution: Evolution) -> Result<String> {
    let (mut db, added) = (guessed(&batch([("v", first)])), second.len());
    load(&db, &[batch([("v", second)])], evolution)?;
    db.reopen();
    assert_eq!(count(db.now().read_stream("s").unwrap()), added);
    assert_eq!(db.now().table("t").unwrap().version(), 1);
    Ok(rows(&db.now(), "t").iter().map(|row| &row[5..row.len() - 1]).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_guessed_type_widens_by_itself() {
    let no_text: ArrayRef = Arc::new(StringArray::new_null(1));
    let no_items = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some([None; 0])]));
    for (first, second, expected) in [
        (decimals(1, [95]), decimals(2, [955]), "9.50 9.55"),
        (integers([1]), decimals(1, [15]), "1.0 1.5"),
        (integers([1]), floats([1.5]), "1.0 1.5"),
        (integers([1]), floats([2.0]), "1 2"),
        (
            integers([(1 << 53) + 1]),
            floats([0.5]),
            "0.500000000000000000 9007199254740993.000000000000000000",
        ),
        (integers([1]), decimals(0, [1 << 70]), "1180591620717411303424 1"),
        (
            Arc::new(Date32Array::from(vec![0])),
            Arc::new(TimestampSecondArray::from(vec![61])),
            "'1970-01-01T00:00:00' '1970-01-01T00:01:01'",
        ),
        (Arc::new(NullArray::new(1)), texts(["a"]), "'a' null"),
        (Arc::clone(&no_text), integers([5]), "5 null"),
        (no_items, list_of(texts(["a"])), "['a'] []"),
        (
            record([("a", integers([1]))]),
            record([("b", texts(["x"]))]),
            "{'a':1,'b':null} {'a':null,'b':'x'}",
        ),
        (
            list_of(record([("a", record([("x", no_text), ("y", integers([1]))]))])),
            list_of(record([("a", record([("x", integers([2])), ("z", floats([0.5]))]))])),
            "[{'a':{'x':2,'y':null,'z':0.5}}] [{'a':{'x':null,'y':1,'z':null}}]",
        ),
    ] {
        assert_eq!(after(first, second, Evolution::default()).unwrap(), expected);
    }
}

#[test]
fn kinds_mix_only_with_evolve() {
    for (first, second, expected) in [
        (integers([4711]), texts(["47A"]), "'4711' '47A'"),
        (texts(["47A"]), integers([4711]), "'4711' '47A'"),
        (list_of(integers([1])), texts(["none"]), "'none' [1]"),
        (record([("a", integers([1]))]), record([("a", texts(["x"]))]), "{'a':'1'} {'a':'x'}"),
        (
            decimals(0, [10_i128.pow(37) + 1]),
            floats([1e-30]),
            "'0.000000000000000000000000000001' '10000000000000000000000000000000000001'",
        ),
    ] {
        let refusal = after(Arc::clone(&first), Arc::clone(&second), Evolution::default()).unwrap_err();
        assert_eq!(refusal.mismatches()[0].remedy, Remedy::Evolve, "{refusal}");
        assert_eq!(after(first, second, evolve()).unwrap(), expected);
    }
}

#[test]
fn one_error_lists_every_mismatch_and_a_declared_type_stays_strict() {
    let db = Fixture::empty();
    let fields = [("id", false), ("declared", true), ("guessed", true), ("needed", false)];
    let schema = Schema::new(
        fields.map(|(name, is_nullable)| Field::new(name, DataType::Int64, is_nullable)).to_vec(),
    );
    db.commit(|tx| tx.create_table_with("t", &schema, TableOptions::default().guessed(&["guessed"])));
    db.commit(|tx| tx.append("t", [batch(fields.map(|(name, _)| (name, integers([0]))))]));
    let first = batch([("id", Arc::new(NullArray::new(1)) as ArrayRef), ("guessed", texts(["x"]))]);
    let second = batch([("id", integers([2])), ("new", texts(["y"])), ("declared", floats([0.5]))]);

    let remedies = |evolution| {
        let refusal = load(&db, &[first.clone(), second.clone()], evolution).unwrap_err();
        refusal.mismatches().iter().map(|it| (it.column.clone(), it.remedy)).collect::<Vec<_>>()
    };
    let expected = [
        ("id", Remedy::AllowNull),
        ("declared", Remedy::AlterType),
        ("guessed", Remedy::Evolve),
        ("new", Remedy::EvolveOrIgnore),
        ("needed", Remedy::AllowNull),
    ];
    assert_eq!(remedies(Evolution::default()), expected.map(|(column, remedy)| (column.to_owned(), remedy)));
    assert_eq!(remedies(evolve()), [("declared".to_owned(), Remedy::AlterType)]);
    assert_eq!(db.now().table("t").unwrap().schema().as_ref(), &schema);

    let notes = load(&db, &[first, second.project(&[0, 1]).unwrap()], evolve()).unwrap();
    let expected = [
        "column \"id\" now allows NULL",
        "column \"guessed\" changed from Int64 to Utf8",
        "column \"needed\" now allows NULL",
        "column \"new\" was added, as Utf8",
    ];
    assert_eq!(notes, expected);
    assert_eq!(db.now().table("t").unwrap().guessed_columns(), ["guessed", "new"]);
}

#[test]
fn rows_that_fit_are_read_once_and_extra_columns_can_be_left_out() {
    let (db, reads) = (guessed(&batch([("v", integers([1]))])), Cell::new(0));
    let wider = batch([("v", integers([2])), ("extra", texts(["x"]))]);
    let read = || {
        reads.set(reads.get() + 1);
        [&wider]
    };
    db.commit(|tx| {
        tx.write_evolving("t", evolve().ignore_extra(true), read, |tx, rows| tx.append("t", rows))
    });
    assert_eq!((reads.get(), rows(&db.now(), "t")), (1, vec!["{'v':1}".to_owned(), "{'v':2}".to_owned()]));

    db.commit(|tx| tx.set_property(ObjectKind::Table, "t", property::SCHEMA_EVOLUTION, Some("TRUE")));
    assert_eq!(load(&db, &[wider], Evolution::default()).unwrap(), ["column \"extra\" was added, as Utf8"]);
}

#[test]
fn a_merge_that_only_updates_keeps_the_not_null_of_a_column_that_it_lacks() {
    let first =
        RecordBatch::try_from_iter([("id", integers([1])), ("v", integers([1])), ("w", integers([1]))])
            .unwrap();
    let (db, update) = (guessed(&first), batch([("id", integers([1])), ("v", floats([1.5]))]));
    let (_, changes) = db
        .commit(|tx| tx.write_evolving("t", evolve(), || [&update], |tx, rows| tx.merge("t", &["id"], rows)));
    assert_eq!(changes.len(), 1);
    assert!(!db.now().table("t").unwrap().schema().field(2).is_nullable());
}

#[test]
fn a_load_that_fails_changes_no_column() {
    let db = guessed(&batch([("id", integers([1])), ("v", integers([1]))]));
    let twice = batch([("id", integers([2, 2])), ("v", floats([0.5, 1.5]))]);
    let mut tx = db.begin().unwrap();
    assert!(tx.write_evolving("t", evolve(), || [&twice], |tx, rows| tx.mirror("t", &["id"], rows)).is_err());
    assert_eq!(tx.table("t").unwrap().schema().field(1).data_type(), &DataType::Int64);
}

#[test]
fn types_alone_widen_a_table_for_rows_that_are_yet_to_come() {
    let db = guessed(&batch([("v", integers([1]))]));
    let coming = batch([("v", floats([2.0])), ("w", texts(["x"]))]).schema();
    let refusal = db.write(|tx| tx.evolve_for("t", &coming, Evolution::default())).unwrap_err();
    assert_eq!(refusal.mismatches().len(), 1);
    db.commit(|tx| tx.evolve_for("t", &coming, evolve()));
    assert_eq!(rows(&db.now(), "t"), ["{'v':1.0,'w':null}"]);
}

#[test]
fn values_of_an_extension_type_need_the_columns_parameters() {
    let lengths = |parameters: &str| {
        let mut field = Field::new("length", DataType::Int64, true);
        let marks = [("ARROW:extension:name", "example.length"), ("ARROW:extension:metadata", parameters)];
        field.metadata_mut().extend(marks);
        RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![integers([1])]).unwrap()
    };
    let db = guessed(&lengths(r#"{"unit": "m", "scale": 1}"#));
    db.commit(|tx| {
        tx.append("t", [lengths(r#"{"scale":1,"unit":"m"}"#), batch([("length", integers([2]))])])
    });
    let feet = [lengths(r#"{"unit": "ft", "scale": 1}"#)];
    for error in [db.write(|tx| tx.append("t", &feet)).unwrap_err(), load(&db, &feet, evolve()).unwrap_err()]
    {
        assert!(error.to_string().contains(r#"example.length with {"unit": "m""#), "{error}");
    }
}
