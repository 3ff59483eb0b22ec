//! Importing Debezium's events, other programs' and Firn's own.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use serde_json::{Value, json};

use crate::harness::Folder;
use crate::types::{create, every_type};

const IMPORT: &str = "import db t - --format debezium";
const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// An event of a PostgreSQL source at a position of its log.
fn event(op: &str, before: Value, after: Value, lsn: u64) -> Value {
    json!({"before": before, "after": after, "op": op, "source": {"connector": "postgresql", "table": "t", "lsn": lsn}})
}

fn created(row: Value) -> Value {
    event("c", Value::Null, row, 0)
}

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn rows(folder: &Folder, table: &str) -> String {
    folder.sorted(&format!("export db {table} --format csv")).join(" ")
}

fn three_rows() -> Folder {
    let folder = Folder::new();
    folder.pipe("import db t - --key id", "id,v,big\n1,a,A\n2,b,B\n3,c,C\n");
    folder
}

#[test]
fn events_apply_in_order_in_any_layout() {
    let row = |id: u64, v: &str| json!({"id": id, "v": v});
    let events = [
        event("r", Value::Null, row(9, "gone"), 1),
        event("t", Value::Null, Value::Null, 2),
        created(row(1, "a")),
        created(row(2, "b")),
        json!({"schema": null, "payload": event("u", Value::Null, row(1, "é"), 3)}),
        event("d", json!({"id": 2}), Value::Null, 4),
        Value::Null,
        json!({"schema": null, "payload": null}),
        event("d", json!({"id": 77, "v": null}), Value::Null, 5),
        created(row(3, "c")),
        event("u", row(3, "c"), row(2, "moved"), 6),
    ];
    let indented: String = events.iter().map(|event| format!("{event:#}")).collect::<Vec<_>>().join("\r\n");
    for text in [lines(&events), format!("\u{feff}{indented}"), json!(events).to_string()] {
        let folder = Folder::new();
        // The second time finds the rows of the first.
        for _ in 0..2 {
            folder.pipe(&format!("{IMPORT} --key id"), &text);
            assert_eq!(rows(&folder, "t"), "1,é 2,moved id,v");
        }
    }
}

#[test]
fn an_unavailable_value_is_kept_even_when_the_key_changes() {
    let folder = three_rows();
    let row = |id: u64, v: &str| json!({"id": id, "v": v, "big": UNAVAILABLE});
    let events = [
        event("u", Value::Null, row(1, "x"), 1),
        event("u", json!({"id": 2}), row(20, "y"), 2),
        event("d", json!({"id": 3}), Value::Null, 3),
        Value::Null,
        event("c", Value::Null, row(30, "z"), 3),
        created(json!({"id": 4, "v": "d", "big": "D"})),
        event("u", Value::Null, row(4, "w"), 4),
    ];
    assert!(folder.pipe(IMPORT, lines(&events)).contains("1 row inserted, 3 updated, 0 deleted"));
    assert_eq!(rows(&folder, "t"), "1,x,A 20,y,B 30,z,C 4,w,D id,v,big");

    let unrelated = [event("d", json!({"id": 1}), Value::Null, 5), event("c", Value::Null, row(5, "e"), 6)];
    folder.refuses(IMPORT, lines(&unrelated), "line 2, column \"big\": the event leaves the value out");
    assert_eq!(folder.table("t").num_rows(), 4);
}

#[test]
fn the_schema_gives_types_and_encodings() {
    let named = |name: &str, base: &str| json!({"type": base, "name": name});
    let price = json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}});
    let bytes: Vec<_> = UNAVAILABLE.bytes().collect();
    let columns = [
        ("id", json!({"type": "int32"}), json!(1), "1", None),
        ("price", price, json!("+w=="), "-0.05", None),
        (
            "ratio",
            named("io.debezium.data.VariableScaleDecimal", "struct"),
            json!({"scale": 3, "value": "MDk="}),
            "12.345",
            None,
        ),
        ("day", named("io.debezium.time.Date", "int32"), json!(-1), "\"1969-12-31\"", None),
        (
            "clock",
            named("io.debezium.time.MicroTime", "int64"),
            json!(1_000_001),
            "\"00:00:01.000001\"",
            None,
        ),
        (
            "ms",
            named("io.debezium.time.Timestamp", "int64"),
            json!(1500),
            "\"1970-01-01T00:00:01.500\"",
            None,
        ),
        (
            "us",
            named("io.debezium.time.MicroTimestamp", "int64"),
            json!(-1),
            "\"1969-12-31T23:59:59.999999\"",
            None,
        ),
        (
            "at",
            named("io.debezium.time.ZonedTimestamp", "string"),
            json!("2026-01-01T01:00:00+01:00"),
            "\"2026-01-01T00:00:00Z\"",
            None,
        ),
        (
            "doc",
            named("io.debezium.data.Json", "string"),
            json!("{\"a\": [1]}"),
            "{\"a\":[1]}",
            Some(json!(UNAVAILABLE)),
        ),
        (
            "blob",
            json!({"type": "bytes"}),
            json!("AP8="),
            "\"00ff\"",
            Some(json!("X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")),
        ),
        (
            "days",
            json!({"type": "array", "items": named("io.debezium.time.Date", "int32")}),
            json!([1, null]),
            "[\"1970-01-02\",null]",
            Some(json!(bytes)),
        ),
        (
            "tags",
            json!({"type": "array", "items": {"type": "string"}}),
            json!(["x"]),
            "[\"x\"]",
            Some(json!([UNAVAILABLE])),
        ),
    ];
    let (mut fields, mut first, mut second, mut expected) = (Vec::new(), json!({}), json!({}), json!({}));
    for (name, mut schema, value, shown, unchanged) in columns {
        schema["field"] = json!(name);
        fields.push(schema);
        (first[name], second[name]) = (value.clone(), unchanged.unwrap_or(value));
        expected[name] = serde_json::from_str(shown).unwrap();
    }
    let schema =
        json!({"type": "struct", "fields": [{"type": "struct", "field": "after", "fields": fields}]});
    let folder = Folder::new();
    let check = || {
        assert_eq!(serde_json::from_str::<Value>(&folder.ok("export db t --format json")).unwrap(), expected)
    };
    for (op, row) in [("c", &first), ("u", &second)] {
        let wrapped = json!({"schema": schema, "payload": event(op, Value::Null, row.clone(), 1)});
        folder.pipe(&format!("{IMPORT} --key id"), lines(&[wrapped]));
        check();
    }
    // Without the schema the table's types tell some encodings, and the others are refused.
    for (name, value) in first.as_object().unwrap() {
        let bare = lines(&[created(json!({"id": 1, name: value}))]);
        if ["price", "clock", "ms", "us"].contains(&name.as_str()) {
            folder.refuses(IMPORT, bare, "only the event's schema tells");
        } else {
            folder.pipe(IMPORT, bare);
        }
        check();
    }
}

#[test]
fn columns_drift_as_in_any_import() {
    let folder = Folder::new();
    folder.pipe(&format!("{IMPORT} --key id"), lines(&[created(json!({"id": 1, "n": 1}))]));
    let wider = lines(&[created(json!({"id": 2, "n": 1.5, "extra": "x"}))]);
    folder.refuses(IMPORT, &wider, "--evolve");
    folder.pipe(&format!("{IMPORT} --ignore-extra"), &wider);
    assert_eq!(rows(&folder, "t"), "1,1.0 2,1.5 id,n");
    folder.pipe(&format!("{IMPORT} --evolve --dry-run"), &wider);
    assert_eq!(rows(&folder, "t"), "1,1.0 2,1.5 id,n");
    folder.pipe(&format!("{IMPORT} --evolve"), &wider);
    assert_eq!(rows(&folder, "t"), "1,1.0, 2,1.5,x id,n,extra");
}

#[test]
fn a_bad_event_is_named_and_nothing_is_kept() {
    let folder = three_rows();
    let first = lines(&[event("t", Value::Null, Value::Null, 1)]);
    for (text, cause) in [
        (r#"{"id": 1}"#, "no change event"),
        (r#"{"op": "x"}"#, "none of c, r, u, d and t"),
        (r#"{"op": "d", "before": null}"#, "\"before\" has no value for the key (id)"),
        (r#"{"op": "c", "after": {"id": null}}"#, "\"after\" has no value for the key (id)"),
        (r#"{"op": "c", "after": [1]}"#, "must be a JSON object"),
        (r#"{"op": "c", "after": {"id": 1, "id": 2}}"#, "twice"),
        (r#"{"op": "c", "after": {"id": "one"}}"#, "is not a number"),
        (r#"{"op": "c", "after": {"id": 1}, "source": {"table": "u"}}"#, "import each table's events apart"),
        (r#"{"op": "c", "after": {"id": 1"#, "bad JSON"),
        ("[null", "bad JSON"),
    ] {
        folder.refuses(IMPORT, format!("{first}{text}"), cause);
        folder.refuses(IMPORT, format!("{first}{text}"), "line 2");
    }
    folder.refuses(&format!("{IMPORT} --key id --mirror"), "", "cannot be used with");
    folder.refuses("import db new - --format debezium", lines(&[created(json!({"id": 1}))]), "by a key");
    assert_eq!(folder.table("t").num_rows(), 3);
}

#[test]
fn firns_own_events_bring_back_every_type() {
    let (folder, typed) = (Folder::new(), every_type());
    let schema = typed.schema();
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
    let columns = schema
        .fields()
        .iter()
        .zip(typed.columns())
        .map(|(field, column)| (field.name().as_str(), column.clone(), true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns.chain([("id", ids, true)])).unwrap();
    for table in ["source", "copy"] {
        create(&folder, table, &batch, table == "source");
        folder.pipe(
            "sql db",
            format!("alter table {table} add column own_tz timestamp_tz, own_v variant, own_text text;"),
        );
    }
    let values = "own_tz = '2026-03-04 05:06:07.5 -03:30'::timestamp_tz, own_v = iff(id = 1, to_variant('{}'), parse_json('[1.5, {}]'))";
    folder.pipe("sql db", format!("update source set {values}, own_text = '{UNAVAILABLE}' where id < 3;"));
    folder.ok("stream create db s source --initial-rows");
    for change in ["", "update source set id = 4 - id;", "delete from source where id = 1;"] {
        folder.pipe("sql db", change);
        folder.pipe(
            "import db copy - --format debezium --key id",
            folder.ok("stream read db s --consume --format debezium"),
        );
        assert_eq!(
            folder.sorted("export db copy --format json"),
            folder.sorted("export db source --format json")
        );
    }
}

#[test]
fn one_read_of_a_stream_applies_as_a_whole_however_long_it_is() {
    let folder = Folder::new();
    folder.pipe(
        "sql db",
        "create table t as select seq8() as id, seq8() / 8 as v from table(generator(rowcount => 34000));",
    );
    folder.pipe("sql db", "create table copy clone t; create stream s on table t;");
    // Each key passes to another row, and one comes back after its delete.
    folder.pipe(
        "sql db",
        "update t set id = 33999 - id; delete from t where id = 5; insert into t values (5, -1);",
    );
    folder
        .pipe("import db copy - --format debezium --key id", folder.ok("stream read db s --format debezium"));
    assert!(rows(&folder, "copy") == rows(&folder, "t"));
}
