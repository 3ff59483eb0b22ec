//! Input past each limit is refused by name, and input within them works, under caps on memory and CPU time.

use std::process::Output;

use crate::harness::{Folder, offline};

/// Far more than any of these needs: they are there to stop a runaway. Not every system can cap memory.
const CAPS: &str = "ulimit -t 120; ulimit -d 4000000 2>/dev/null; exec \"$@\"";
const TABLE: &str = "CREATE TABLE t AS SELECT 1 AS a;";

fn capped(folder: &Folder, line: &str) -> Output {
    let mut command = offline("sh");
    command.args(["-c", CAPS, "sh", env!("CARGO_BIN_EXE_firn")]).args(line.split_whitespace());
    // Each thread's stack counts as memory.
    command.env("TOKIO_WORKER_THREADS", "2").env("RAYON_NUM_THREADS", "2");
    command.current_dir(folder.path("")).output().unwrap()
}

/// Runs a script that has the table `t`, of one row.
fn run(script: &str) -> Output {
    let folder = Folder::new();
    folder.write("script.sql", format!("{TABLE}\n{script}"));
    capped(&folder, "sql db -f script.sql --format csv --keep-going")
}

fn last_line(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default().to_owned()
}

#[track_caller]
fn assert_refusal(output: &Output, expected: &str) {
    let message: String = String::from_utf8_lossy(&output.stderr).chars().take(1000).collect();
    assert!(output.status.code() == Some(1) && message.contains(expected), "{}: {message}", output.status);
}

/// The session must also go on afterwards.
#[track_caller]
fn refused(script: &str, expected: &str) {
    let output = run(&format!("{script};\nSELECT a + 41 FROM t"));
    assert_refusal(&output, expected);
    assert_eq!(last_line(&output), "42");
}

#[track_caller]
fn gives(script: &str, expected: &str) {
    let output = run(script);
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    assert_eq!(last_line(&output), expected);
}

#[track_caller]
fn refused_file(name: &str, content: &str, expected: &str) {
    let folder = Folder::new();
    folder.write(name, content);
    assert_refusal(&capped(&folder, &format!("import db t {name}")), expected);
    assert_eq!(folder.list(), [name]);
}

/// The items from 1 to `count`.
fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect::<Vec<_>>().join(separator)
}

/// A query of the last of `count` CTEs, each of which is `step` with the one before for `@`.
fn ctes(count: usize, step: &str) -> String {
    let cte = |nth| format!("c{nth} AS ({})", step.replace('@', &format!("c{}", nth - 1)));
    format!("WITH c0 AS (SELECT a FROM t), {} SELECT * FROM c{count}", list(count, ", ", cte))
}

fn joins(count: usize) -> String {
    format!("SELECT t.a FROM t {}", list(count, " ", |nth| format!("JOIN t t{nth} ON t{nth}.a = t.a")))
}

#[test]
fn a_statement_past_16_mib() {
    refused(&format!("SELECT '{}; SELECT 1;'", "x".repeat(17 << 20)), "at most 16 MiB");
}

#[test]
fn chains_that_would_overflow_the_stack() {
    for link in ["+a", " OR a", "::int", " IS NULL", "[0]", " UNION ALL SELECT 1, 2"] {
        refused(&format!("SELECT a{}", link.repeat(50_000)), "at most 20000 operators");
    }
}

#[test]
fn the_longest_chains_are_copied_and_dropped_safely() {
    let terms = "+1".repeat(19_900);
    refused(&format!("WITH c AS (SELECT 1{terms}) SELECT * FROM c"), "nest more than 500 deep");
    let unions = " UNION SELECT 1, 2".repeat(19_900);
    refused(&format!("WITH c AS (SELECT 1, 2{unions}) SELECT * FROM c"), "at most 5000 SELECTs");
}

#[test]
fn deep_brackets() {
    for (open, close) in [("(", ")"), ("abs(", ")"), ("(SELECT ", ")"), ("[", "]")] {
        refused(&format!("SELECT {}1{}", open.repeat(1000), close.repeat(1000)), "more than 200 levels");
    }
}

#[test]
fn expressions_that_grow_beyond_their_text() {
    let between = format!("SELECT {}a = 1{} FROM t", "(".repeat(40), ") BETWEEN false AND true".repeat(40));
    refused(&between, "at most 100000 operations");
    let aliases = |count, step: &str| {
        let item = |nth| format!("{} AS a{nth}", step.replace('@', &format!("a{}", nth - 1)));
        format!("SELECT a AS a0, {} FROM t", list(count, ", ", item))
    };
    refused(&aliases(40, "@ + @"), "at most 100000 operations");
    refused(&aliases(100, &format!("@{}", "+a".repeat(100))), "at most 1000 levels");
}

#[test]
fn queries_that_grow_beyond_their_text() {
    refused(&ctes(40, "SELECT a FROM @ UNION ALL SELECT a FROM @"), "at most 5000 SELECTs");
    refused(&ctes(40, "SELECT x.a FROM @ x, @ y"), "at most 250 joins");
    refused(&ctes(40, "SELECT *, * FROM @"), "at most 20000 columns");
}

#[test]
fn too_many_ctes_joins_and_grouping_sets() {
    refused(&ctes(5000, "SELECT a FROM @"), "at most 1000 CTEs");
    refused(&ctes(300, "SELECT a FROM @"), "nest more than 500 deep");
    refused(&joins(2000), "at most 250 joins");
    let keys = list(13, ", ", |nth| format!("a + {nth}"));
    refused(&format!("SELECT 1 FROM t GROUP BY CUBE({keys})"), "at most 4096 grouping sets");
}

#[test]
fn views_on_views() {
    let view = |nth| format!("CREATE VIEW v{nth} AS SELECT a FROM v{};", nth - 1);
    let views = list(170, "", view);
    let output = run(&format!("CREATE VIEW v0 AS SELECT a FROM t; {views} SELECT a + 1 FROM v150"));
    assert_refusal(&output, "nest more than 500 deep");
    assert_eq!(last_line(&output), "2");
}

#[test]
fn values_too_large_or_too_deep() {
    refused("SELECT repeat('x', 10000000000)", "at most 128 MB");
    refused("SELECT parse_json(repeat('[', 100000) || repeat(']', 100000))", "more than 500 deep");
}

#[test]
fn too_many_columns() {
    let columns = list(10_001, ", ", |nth| format!("c{nth} INT"));
    refused(&format!("CREATE TABLE u ({columns})"), "1 to 10000 columns");
    let (names, row) = (list(20_000, ",", |nth| format!("c{nth}")), list(20_000, ",", |nth| nth.to_string()));
    refused_file("wide.csv", &format!("{names}\n{row}\n"), "at most 10000 columns, not 20000");
    let keys = list(100_000, ",", |nth| format!("\"c{nth}\":1"));
    refused_file("wide.json", &format!("{{{keys}}}"), "more than 4096 different keys");
}

#[test]
fn a_record_that_never_ends() {
    let rest = "x".repeat(260 << 20);
    refused_file("open.csv", &format!("a,b\n1,2\n3,\"{rest}"), "more than 128 MiB");
    refused_file("open.json", &format!("{{\"a\":1}}\n{{\"a\":\"{rest}"), "more than 128 MiB");
}

#[test]
fn long_sums_run() {
    gives(&format!("SELECT a{} FROM t", "+a".repeat(399)), "400");
    gives(&format!("SELECT length(a{}) FROM t", "||a".repeat(399)), "400");
    let sum = "+a".repeat(99);
    gives(&format!("SELECT a{sum}, sum(1{sum}), sum(2{sum}) FROM t GROUP BY a{sum}"), "100,100,101");
}

#[test]
fn long_conditions_run() {
    gives(&format!("SELECT a FROM t WHERE {}", list(2000, " OR ", |nth| format!("a = {nth}"))), "1");
    gives(&format!("SELECT a FROM t WHERE {}", list(1000, " AND ", |nth| format!("a <= {nth}"))), "1");
    gives(&format!("SELECT a FROM t WHERE a IN ({})", list(30_000, ", ", |nth| format!("+{nth}"))), "1");
}

#[test]
fn a_long_union_runs() {
    let branches = list(1000, " UNION ALL ", |nth| format!("SELECT {nth}"));
    gives(&format!("SELECT sum($1) FROM ({branches})"), "500500");
}

#[test]
fn many_joins_and_ctes_run() {
    gives(&joins(250), "1");
    gives(&ctes(200, "SELECT a + 1 AS a FROM @"), "201");
}

#[test]
fn two_thousand_columns_pass_through_sql() {
    let (columns, row) =
        (list(2000, ", ", |nth| format!("c{nth} INT")), list(2000, ",", |nth| nth.to_string()));
    let script = format!(
        "CREATE TABLE w ({columns}); CREATE STREAM s ON TABLE w; INSERT INTO w VALUES ({row});
         UPDATE w SET c1 = 0; SELECT * EXCLUDE (METADATA$ROW_ID) FROM s"
    );
    gives(&script, &format!("0{},INSERT,false", &row[1..]));
}
