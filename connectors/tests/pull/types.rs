//! Each type's values, from the copy and from the log alike.

use arrow::datatypes::{DataType, Field, Schema};

use crate::fixture::Fixture;

/// A type, a value in SQL, and that value as Arrow prints it.
const VALUES: &[(&str, &str, &str)] = &[
    ("bool", "true", "true"),
    ("int2", "-32768", "-32768"),
    ("int8", "-9223372036854775808", "-9223372036854775808"),
    ("float4", "'NaN'", "NaN"),
    ("float8", "'-Infinity'", "-inf"),
    ("float8", "0.30000000000000004", "0.30000000000000004"),
    (
        "numeric(38, 2)",
        "-999999999999999999999999999999999999.99",
        "-999999999999999999999999999999999999.99",
    ),
    ("numeric", "1e-41", "0.00000000000000000000000000000000000000001"),
    ("numeric", "'NaN'", "NaN"),
    ("text", r"E'a\tb\n\\N\\ é\r\b'", "a\tb\n\\N\\ é\r\u{8}"),
    ("char(3)", "'a'", "a  "),
    ("bytea", r"'\x00ff'", "00ff"),
    ("date", "'0001-12-31 BC'", "0000-12-31"),
    ("time", "'23:59:59.5'", "23:59:59.500"),
    ("timestamp", "'1969-12-31 23:59:59.000001'", "1969-12-31T23:59:59.000001"),
    ("timestamptz", "'2026-04-03 12:00+02'", "2026-04-03T10:00:00Z"),
    ("interval", "'1 month -2 days 3 seconds'", "1 mon -2 days +00:00:03"),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    (
        "jsonb",
        r#"'{"b": [1, null], "a": 12345678901234567890.5}'"#,
        r#"{"a":12345678901234567890.5,"b":[1,null]}"#,
    ),
    ("json", "' null'", "null"),
    ("mood", "'glad'", "glad"),
    ("cents", "1.5", "1.50"),
    ("cents[]", "'{1,NULL}'", "[1.00, NULL]"),
    ("text[]", r#"ARRAY['NULL', '', 'a,"b\', '{']"#, r#"[NULL, , a,"b\, {]"#),
    ("int[]", "'{}'", "[]"),
    ("int[][]", "'{{1},{2}}'", "{{1},{2}}"),
    ("int4range", "'[1,3]'", "[1,4)"),
];

#[test]
fn values_arrive_unchanged_whatever_the_settings_of_the_database() {
    let columns =
        Vec::from_iter(VALUES.iter().enumerate().map(|(n, it)| format!("c{n} {}", it.0))).join(", ");
    let insert = format!(
        "INSERT INTO t VALUES ({}); INSERT INTO t DEFAULT VALUES",
        Vec::from_iter(VALUES.iter().map(|it| it.1)).join(", ")
    );
    let Some(mut f) = Fixture::new(&format!(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN cents AS numeric(6, 2);
         CREATE TABLE t ({columns}, twice int GENERATED ALWAYS AS (c1 * 2) STORED); ALTER TABLE t REPLICA IDENTITY FULL; {insert}"
    )) else { return };
    let database = f.source("SELECT current_database()").remove(0);
    for setting in [
        "DateStyle = 'German'",
        "TimeZone = 'Asia/Tokyo'",
        "extra_float_digits = -3",
        "bytea_output = escape",
        "IntervalStyle = iso_8601",
    ] {
        f.sql(&format!("ALTER DATABASE {database} SET {setting}"));
    }
    let (full, empty) =
        (Vec::from_iter(VALUES.iter().map(|it| it.2)).join("|"), vec!["NULL"; VALUES.len()].join("|"));
    f.pull();
    f.sql(&insert);
    f.pull();
    assert_eq!(f.rows("t"), [&*empty, &empty, &full, &full]);
    f.sql("DELETE FROM t");
    assert_eq!(f.pull(), 4);
}

#[test]
fn a_value_that_its_type_cannot_hold_is_refused_and_fits_a_text_column() {
    let Some(mut f) = Fixture::new("") else { return };
    let misfits = [
        ("date", "infinity"),
        ("timestamp", "-infinity"),
        ("numeric(5, 2)", "NaN"),
        ("time", "24:00:00"),
        ("int[]", "[0:0]={1}"),
    ];
    for (type_name, value) in misfits {
        f.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (v {type_name}, id serial PRIMARY KEY); INSERT INTO t VALUES ('{value}')"));
        f.assert_fails(&format!("Column v of MAIN.PUBLIC.t can't hold '{value}'"));
    }
    f.db.write(|tx| tx.create_table("t", &Schema::new(vec![Field::new("v", DataType::Utf8, true)]))).unwrap();
    f.assert_fails("which exists");
    f.resync();
    f.sql("INSERT INTO t VALUES ('{{1},{2}}')");
    f.pull();
    f.assert_equal("t");
}
