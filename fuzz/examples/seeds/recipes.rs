//! The seeds that need no encoder: choices, places of damage, and text.

use firndb_format::testing::Choices;

use crate::{Outcome, save};

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Choices::seeded(seed);
    (0..length).map(|_| random.below(256) as u8).collect()
}

pub fn save_all() -> Outcome {
    for (name, model, length) in [
        ("rows-in-the-log", 0, 200),
        ("small-files", 3, 100),
        ("large-files", 4, 60),
        ("time", 5, 100),
        ("time-with-clones", 6, 100),
    ] {
        save("operations", name, &[&[model], &noise(model.into(), length)])?;
    }
    save("sparse", "integers", &[&[0, 0, 60], &[36, 0, 1, 0, 0, 0, 0, 0, 0], &noise(1, 40)])?;
    save("sparse", "text", &[&[6, 7, 30], &[5, 0, 16, 0, 0, 0, 0, 0, 0], &noise(2, 40)])?;
    save("large_key_index", "full-partition", &[&[255, 255, 15, 0, 0], &[3, 2, 255]])?;
    save("large_key_index", "repeated-keys", &[&[255, 255, 15, 6, 4], &[0, 130, 9, 1, 4, 1]])?;
    for (name, input) in [
        ("whole", &[0][..]),
        ("torn-tail", &[2, 2, 15, 0, 1, 0]),
        ("missing-segment", &[1, 5, 4, 0, 0, 0]),
        ("swapped-segment", &[0, 6, 14, 0, 0, 0]),
        ("forged", &[4, 9, 8, 3, 0, 1, 7, 12, 0, 1, 0]),
    ] {
        save("segments", name, &[input])?;
    }
    for (name, text) in [
        ("rows", "500"),
        ("percent", " 12.5 %"),
        ("duplicates", "last"),
        ("name", r#"shop."a.""b".Orders"#),
        ("variant", r#"{"b": [1.50, -2e3, null], "a": {"\u00e9\n": true}}"#),
    ] {
        save("settings", name, &[text.as_bytes()])?;
    }
    for (name, options, text) in [
        ("rows-at", [0, 1, 0], "data.\"all.rows\"\n{\"data\": {\"all.rows\": [{\"a\": 1}, {\"a\": 2.5}]}}"),
        ("nulls", [0, 0, 3], "NA,-\nid,note\n1,NA\n2,a\\,b\n"),
        ("encoding", [0, 8, 0], "latin1\nid;note\n1;x\n"),
        ("instant", [0, 0, 0], "2026-01-02 03:04:05.6 +07:00\n{\"a\": 1}\n{\"b\": [2]}\n"),
    ] {
        save("file_options", name, &[&options, text.as_bytes()])?;
    }
    for (name, statement, value) in [
        ("lag", 0, "90 seconds"),
        ("interval", 1, "5 MINUTES"),
        ("cron", 1, "USING CRON 0/5 9-17 * * MON-FRI Europe/Oslo"),
        ("max-delete", 2, "10%"),
        ("delimiter", 3, ";"),
        ("date-format", 4, "DD.MM.YYYY"),
        ("timestamp-format", 5, "YYYY-MM-DD HH24:MI:SS.FF3 TZH:TZM"),
        ("encoding", 6, "UTF8"),
        ("null-if", 7, "it's \\N"),
    ] {
        save("sql_options", name, &[&[statement], value.as_bytes()])?;
    }
    for (name, which, text) in [
        ("bytes", 1, r"\\x00ff"),
        ("timestamp", 11, "0044-03-15 12:00:00.25+00 BC"),
        ("numeric", 12, "-12.50"),
        ("json", 13, r#"{"a": [1, null]}"#),
        ("array", 128 + 5, r#"{a,"b,c",NULL}"#),
        ("url", 0, "postgresql://app:s%40cret@[::1]:5433/shop?sslmode=require&application_name=a%20b"),
    ] {
        // The modifier is that of NUMERIC(10, 2).
        save("postgres_text", name, &[&[which, 6, 0, 10, 0], text.as_bytes()])?;
    }
    let bare = r#"{"op":"c","after":{"id":1,"v":"a"}} {"op":"u","after":{"id":1,"v":2.5}} {"op":"d","before":{"id":2}} null"#;
    save("debezium", "bare", &[bare.replace("} ", "}\n").as_bytes()])?;
    let fields = r#"[{"field":"id","type":"int32"},{"field":"day","type":"int32","name":"io.debezium.time.Date"},
        {"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]"#;
    let schema =
        format!(r#"{{"type":"struct","fields":[{{"field":"after","type":"struct","fields":{fields}}}]}}"#);
    let typed = format!(
        r#"{{"schema":{schema},"payload":{{"op":"r","after":{{"id":1,"day":20000,"price":"BNI="}}}}}}"#
    );
    save("debezium", "with-schema", &[typed.replace(char::is_whitespace, "").as_bytes()])?;
    let procedure = "CREATE PROCEDURE p(n INT) RETURNS INT AS DECLARE c CURSOR FOR SELECT a FROM t; total INT DEFAULT 0; \
                     BEGIN FOR r IN c DO IF (r.a > n) THEN total := total + r.a; ELSE CONTINUE; END IF; END FOR; \
                     WHILE (total > 9) DO total := total - 1; END WHILE; RETURN total; \
                     EXCEPTION WHEN OTHER THEN RETURN SQLCODE; END; CALL p(1); EXECUTE IMMEDIATE 'SELECT 1'";
    save("statements", "procedure", &[procedure.as_bytes()])?;
    let dynamic = "CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM REFRESH_MODE = INCREMENTAL AS SELECT a FROM t; \
                   ALTER DYNAMIC TABLE d SET TARGET_LAG = '1 minute'; ALTER DYNAMIC TABLE d REFRESH";
    save("statements", "dynamic-tables", &[dynamic.as_bytes()])
}
