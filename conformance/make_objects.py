"""Makes a database with a real object of every kind, through SQL, with whichever `firndb` is installed.

Each release's copy is kept in `fixtures/`, and `sql/tests/suite/released.rs` uses it.
"""

import json
import sys
import tempfile
from datetime import datetime, timezone
from pathlib import Path

import firndb

FILES = {
    "copied.csv": "1,10.50\n2,20.00\n",
    "piped.csv": "3,30.25\n",
    "broken.csv": "x,y\n",
    "event.json": '{"kind": "click", "n": 1}\n',
}

STATEMENTS = """
ALTER ACCOUNT SET DATA_RETENTION_TIME_IN_DAYS = 90;
CREATE DATABASE shop;
CREATE SCHEMA shop.sales;
CREATE TABLE customers (
    id INT AUTOINCREMENT PRIMARY KEY, name VARCHAR(8) NOT NULL UNIQUE COMMENT 'as printed', tier TEXT DEFAULT 'basic',
    joined DATE DEFAULT CURRENT_DATE(), seen TIMESTAMP_TZ, profile VARIANT
) COMMENT = 'who buys';
CREATE TABLE orders (id INT, amount NUMBER(10, 2), CONSTRAINT placed_by FOREIGN KEY (id) REFERENCES customers (id));
CREATE TABLE audit (id INT, action TEXT);
INSERT INTO customers (name, seen, profile) SELECT 'ada', '2026-01-01 09:00:00 +02:00', PARSE_JSON('{"b": [1, 2], "a": null}');
INSERT INTO customers (name) VALUES ('bo'), ('cy');
CREATE VIEW spending (who, spent) AS SELECT name, amount FROM customers JOIN orders USING (id);

CREATE FILE FORMAT plain TYPE = CSV NULL_IF = ('-');
CREATE STAGE landing FILE_FORMAT = (FORMAT_NAME = plain) DIRECTORY = (ENABLE = TRUE);
CREATE EXTERNAL TABLE events (kind TEXT AS (value:kind::TEXT)) LOCATION = @landing/events FILE_FORMAT = (TYPE = JSON);
CREATE PIPE loader AS COPY INTO orders FROM @landing/piped;

CREATE STREAM order_changes ON TABLE orders;
CREATE STREAM order_arrivals ON TABLE orders APPEND_ONLY = TRUE;
CREATE STREAM first_customers ON TABLE customers SHOW_INITIAL_ROWS = TRUE;
CREATE STREAM spending_changes ON VIEW spending;
CREATE STREAM landed ON STAGE landing;
CREATE STREAM new_events ON EXTERNAL TABLE events INSERT_ONLY = TRUE;
CREATE STREAM for_task ON TABLE orders;

CREATE TASK nightly SCHEDULE = 'USING CRON 0 3 * * * Europe/Oslo' AS INSERT INTO audit VALUES (0, 'nightly');
CREATE TASK afterwards AFTER nightly WHEN SYSTEM$STREAM_HAS_DATA('for_task')
    AS INSERT INTO audit SELECT id, METADATA$ACTION FROM for_task;
ALTER TASK afterwards RESUME;
ALTER TASK nightly RESUME;

PUT file://FOLDER/copied.csv @landing/copied AUTO_COMPRESS = FALSE;
PUT file://FOLDER/piped.csv @landing/piped AUTO_COMPRESS = FALSE;
PUT file://FOLDER/broken.csv @landing/piped AUTO_COMPRESS = FALSE;
PUT file://FOLDER/event.json @landing/events AUTO_COMPRESS = FALSE;
ALTER STAGE landing REFRESH;
ALTER EXTERNAL TABLE events REFRESH;
COPY INTO orders FROM @landing/copied;
ALTER PIPE loader REFRESH;
EXECUTE TASK nightly;

CREATE TABLE orders_copy CLONE orders;
CREATE TABLE mistake AS SELECT 7 AS n;
DROP TABLE mistake
"""


def make(out: Path) -> None:
    """Writes the database to `out`, and beside it what a consumer would have saved."""
    clock = firndb.Clock(datetime(2026, 1, 1, 12, tzinfo=timezone.utc))
    with tempfile.TemporaryDirectory() as folder, firndb.open(out, clock=clock) as db:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for statement in STATEMENTS.replace("FOLDER", folder).split(";"):
            db.sql(statement)
        saved = {
            "token": db.stream("shop.sales.order_changes").read().token,
            "read": db.sql("SELECT * FROM orders").statement_id,
            "write": db.sql("UPDATE orders SET amount = 11 WHERE id = 1").statement_id,
        }
    out.with_suffix(".json").write_text(json.dumps(saved, indent=2) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
