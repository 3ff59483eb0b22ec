//! What GET_DDL gives runs again, and makes the same objects.

use firndb_query::syntax::Script;
use firndb_sql::Connection;

use crate::support::{open, text};

const OBJECTS: &str = r#"
CREATE DATABASE shop COMMENT = 'a \\ and a '' too';
CREATE TRANSIENT SCHEMA scratch;
CREATE TABLE notes (line TEXT);
CREATE SCHEMA sales DATA_RETENTION_TIME_IN_DAYS = 3;
CREATE SEQUENCE ids START = 5 INCREMENT = 2;
CREATE TABLE lines (n INT AUTOINCREMENT START 3 INCREMENT 2, "order" INT, at TIMESTAMP_TZ, v VARIANT, price NUMBER(9, 2) DEFAULT 1.5)
    CLUSTER BY (n) TBLPROPERTIES ('team' = 'sales');
CREATE TABLE "ORDER" (id INT DEFAULT ids.NEXTVAL PRIMARY KEY, code VARCHAR(8) NOT NULL COMMENT 'c', CONSTRAINT one UNIQUE (code));
ALTER TABLE lines ADD CONSTRAINT of_order FOREIGN KEY ("order") REFERENCES "ORDER" (id);
CREATE HYBRID TABLE users (id INT PRIMARY KEY, mail TEXT UNIQUE, age INT, INDEX by_age (age));
CREATE EVENT TABLE events;
CREATE INTERACTIVE TABLE fast CLUSTER BY (n) AS SELECT n, price FROM lines;
CREATE VIEW outer_view AS SELECT 1 AS n;
CREATE FUNCTION twice(x INT, y INT DEFAULT 2) RETURNS INT COMMENT = 'f' AS $$ x * y $$;
CREATE FUNCTION ones() RETURNS TABLE (a TEXT) AS $$ SELECT 'it''s' $$;
CREATE SECURE VIEW inner_view (n COMMENT 'doubled') AS SELECT twice(n) FROM lines;
CREATE VIEW middle AS SELECT n FROM outer_view;
CREATE OR REPLACE VIEW outer_view AS SELECT n FROM inner_view;
CREATE DYNAMIC TABLE totals TARGET_LAG = '2 minutes' WAREHOUSE = wh AS SELECT n, SUM(price) AS total FROM lines GROUP BY n;
CREATE DYNAMIC TABLE named (k COMMENT 'key') SCHEDULER = DISABLE REFRESH_MODE = FULL AS SELECT n FROM totals;
CREATE STREAM news ON TABLE lines APPEND_ONLY = TRUE COMMENT = 's';
CREATE STREAM of_totals ON DYNAMIC TABLE totals;
CREATE FILE FORMAT tabs TYPE = CSV FIELD_DELIMITER = '\t' NULL_IF = ('', '\\N') SKIP_HEADER = 1;
CREATE STAGE landing FILE_FORMAT = tabs DIRECTORY = (ENABLE = TRUE);
CREATE EXTERNAL TABLE outside (a INT AS (VALUE:c1::INT)) LOCATION = @landing/x/ PATTERN = '.*[.]csv' FILE_FORMAT = (TYPE = CSV);
CREATE STREAM arrivals ON EXTERNAL TABLE outside INSERT_ONLY = TRUE;
CREATE PIPE loader AUTO_INGEST = FALSE AS COPY INTO scratch.notes FROM @landing;
CREATE PROCEDURE work(n INT) RETURNS TEXT LANGUAGE SQL EXECUTE AS CALLER AS $$ BEGIN RETURN 'done'; END $$;
CREATE TASK child WHEN SYSTEM$STREAM_HAS_DATA('news') AS BEGIN CALL work(1); SELECT 1; END;
CREATE TASK root SCHEDULE = '5 MINUTES' CONFIG = '{"a": 1}' TASK_AUTO_RETRY_ATTEMPTS = 2 AS SELECT 1;
ALTER TASK child ADD AFTER root;
CREATE TASK tidy FINALIZE = root AS SELECT 2;
"#;

/// Listings, each with the columns that don't depend on when or by which statement an object was made.
const LISTINGS: &[(&str, &str)] = &[
    ("SHOW DATABASES", r#""name", "comment""#),
    ("SHOW SCHEMAS IN DATABASE shop", r#"* EXCLUDE ("created_on", "is_current")"#),
    ("SHOW TABLES IN DATABASE shop", r#"* EXCLUDE ("created_on", "bytes")"#),
    ("SHOW COLUMNS IN DATABASE shop", "*"),
    ("SHOW VIEWS IN DATABASE shop", r#"* EXCLUDE ("created_on", "text")"#),
    ("SHOW IMPORTED KEYS IN DATABASE shop", r#"* EXCLUDE ("created_on", "pk_name")"#),
    ("SHOW UNIQUE KEYS IN DATABASE shop", r#"* EXCLUDE "created_on""#),
    ("SHOW INDEXES IN DATABASE shop", r#""name", "columns", "is_unique""#),
    ("SHOW DYNAMIC TABLES IN DATABASE shop", r#""name", "target_lag", "refresh_mode", "warehouse""#),
    ("SHOW STREAMS IN DATABASE shop", r#"* EXCLUDE ("created_on", "stale_after")"#),
    ("SHOW FILE FORMATS IN DATABASE shop", r#"* EXCLUDE "created_on""#),
    ("SHOW STAGES IN DATABASE shop", r#"* EXCLUDE "created_on""#),
    ("SHOW EXTERNAL TABLES IN DATABASE shop", r#"* EXCLUDE ("created_on", "last_refreshed_on")"#),
    ("SHOW PIPES IN DATABASE shop", r#"* EXCLUDE "created_on""#),
    ("SHOW TASKS IN DATABASE shop", r#"* EXCLUDE ("created_on", "id")"#),
    ("SHOW USER FUNCTIONS IN DATABASE shop", r#"* EXCLUDE "created_on""#),
    ("SHOW TBLPROPERTIES shop.sales.lines", "*"),
    ("DESCRIBE PROCEDURE shop.sales.work(INT)", "*"),
    ("SELECT shop.sales.ids.NEXTVAL", "*"),
];

fn run(connection: &mut Connection, script: &str) -> String {
    let mut one =
        |sql: &str| text(connection.execute(sql, &[]).unwrap_or_else(|error| panic!("{sql}: {error}")));
    Script::new(script.to_owned()).map(|part| one(part.text())).last().unwrap()
}

#[test]
fn a_databases_ddl_makes_the_same_objects() {
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let mut all = folders.each_ref().map(|folder| Connection::new(&open(folder)).unwrap());
    run(&mut all[0], OBJECTS);
    for (at, is_full) in [(1, false), (2, true)] {
        let ask = format!("SELECT GET_DDL('DATABASE', 'shop', {is_full})");
        let ddl = run(&mut all[0], &ask);
        run(&mut all[at], &ddl);
        let sorted =
            |ddl: &str| ddl.split("\n\n").map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(sorted(&run(&mut all[at], &ask)), sorted(&ddl));
    }
    for (show, columns) in LISTINGS {
        let script = format!("{show}; SELECT {columns} FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))");
        let [first, second, third] = all.each_mut().map(|connection| run(connection, &script));
        assert!(!first.is_empty(), "{show}");
        assert_eq!([&second, &third], [&first, &first], "{show}");
    }
}
