//! `firn sql` with a script.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::Folder;

const JSON: &str = "sql db --format json";

/// The status, standard output and standard error, on a database that exists.
fn run(folder: &Folder, line: &str, script: impl AsRef<[u8]>) -> (i32, String, String) {
    folder.ok("sql db");
    let output = folder.run(line, script);
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Each line's rows, or its error's code.
fn answers(output: &str) -> Value {
    let answer = |line: Value| line.get("rows").unwrap_or(&line["error"]["code"]).clone();
    output.lines().map(|line| answer(serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn a_script_comes_from_an_argument_a_file_or_standard_input() {
    let (folder, script) = (Folder::new(), "-- two results\nselect 1 as a, 'x;y' as b; select 2 as c");
    folder.write("script.sql", script);
    let expected = "A,B\n1,\"x;y\"\n\nC\n2\n";
    let output = folder.command("sql db --format csv -c").arg(script).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
    assert_eq!(folder.ok("sql db --format csv -f script.sql"), expected);
    assert_eq!(folder.pipe("sql db --format csv", script), expected);
    assert_eq!(folder.pipe("sql db -f -", script), "A  B\n-  ---\n1  x;y\n\nC\n-\n2\n");
    assert_eq!(folder.pipe("sql db", ""), "");
}

#[test]
fn a_missing_file_makes_no_database() {
    let folder = Folder::new();
    folder.refuses("sql db -f absent.sql", "", "can't read absent.sql");
    folder.refuses("sql db -f .", "", "it is a folder");
    folder.refuses("sql db -f a.sql -c x", "", "cannot be used with");
    assert_eq!(folder.list(), [""; 0]);
}

#[test]
fn only_a_new_folder_is_announced() {
    let folder = Folder::new();
    for expected in ["note: made a new database in db\n", ""] {
        let output = folder.run("sql db --format csv", "select 1 as a");
        assert_eq!((&*output.stdout, &*output.stderr), (&b"A\n1\n"[..], expected.as_bytes()));
    }
}

#[test]
fn json_is_one_compact_line_a_statement() {
    let script = r#"create table t (a number(10, 2), b varchar);
        select * from t;
        insert into t values (1.5, 'x\n"'), (null, null);
        select a, a, b from t order by 1"#;
    let expected = r#"{"columns":["status"],"rows":[["Table T successfully created."]]}
{"columns":["A","B"],"rows":[]}
{"columns":["number of rows inserted"],"rows":[[2]]}
{"columns":["A","A","B"],"rows":[[1.50,1.50,"x\n\""],[null,null,null]]}
"#;
    assert_eq!(Folder::new().pipe(JSON, script), expected);
}

#[test]
fn the_first_error_ends_a_script_unless_it_is_to_keep_going() {
    let (folder, script) = (Folder::new(), "select 1;\nselect * from absent;\nselect 2 +;\nselect 3");
    let (status, output, errors) = run(&folder, JSON, script);
    assert_eq!((status, answers(&output), &*errors), (1, json!([[[1]], "002003"]), ""));
    let (status, output, _) = run(&folder, &format!("{JSON} --keep-going"), script);
    assert_eq!((status, answers(&output)), (1, json!([[[1]], "002003", "001003", [[3]]])));
    assert!(output.contains(r#"{"error":{"code":"001003","message":"line 3, column 11: "#), "{output}");
}

#[test]
fn in_other_formats_errors_and_notices_go_to_standard_error_with_their_lines() {
    let script = "use warehouse w;\nselect 'x'::int;\nselect 1 as a";
    let (status, output, errors) = run(&Folder::new(), "sql db --format csv --keep-going", script);
    assert_eq!((status, &*output), (1, "status\nStatement executed successfully.\n\nA\n1\n"));
    let [notice, error] = errors.lines().collect::<Vec<_>>()[..] else { panic!("{errors}") };
    assert!(notice.starts_with("note: line 1: ") && error.starts_with("error 100038: line 2"), "{errors}");
}

#[test]
fn an_error_late_in_a_large_result_leaves_no_partial_line() {
    let query = |divisor: &str| {
        format!(
            "select n, '{}', 1 / ({divisor}) from (select seq8() n from table(generator(rowcount => 60000)));",
            "x".repeat(300)
        )
    };
    let (status, output, _) = run(&Folder::new(), JSON, query("n + 1") + &query("n - 59999"));
    let answers = answers(&output);
    assert_eq!((status, answers[0].as_array().unwrap().len(), &answers[1]), (1, 60_000, &json!("100051")));
}

#[test]
fn a_script_that_ends_inside_a_transaction_rolls_back_and_says_so() {
    let folder = Folder::new();
    folder.pipe(JSON, "create table t (a int)");
    for (ending, expected) in [("", 0), ("select b from t; commit;", 1)] {
        let (status, _, errors) = run(&folder, JSON, format!("begin; insert into t values (1); {ending}"));
        assert_eq!(errors, "note: the script ended inside a transaction, which was rolled back\n");
        assert_eq!((status, folder.table("T").num_rows()), (expected, 0));
    }
}

#[test]
fn a_program_can_wait_for_each_answer_before_it_sends_more() {
    let folder = Folder::new();
    let mut child = folder.command(JSON).stdin(Stdio::piped()).spawn().unwrap();
    let (mut input, mut lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for number in 0..3 {
        write!(input, "select {number};").unwrap();
        assert_eq!(answers(&lines.next().unwrap().unwrap()), json!([[[number]]]));
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_reader_who_leaves_is_a_failure_only_if_statements_are_left() {
    for (script, expected) in [("select 1;", 0), ("select 1; create table t (a int);", 1)] {
        let folder = Folder::new();
        let (_, closed) = std::io::pipe().unwrap();
        let output = folder.command(JSON).args(["-c", script]).stdout(closed).output().unwrap();
        assert_eq!(output.status.code(), Some(expected));
    }
}

#[test]
fn utf_16_and_byte_order_marks_are_read() {
    let (folder, script) = (Folder::new(), "select 'é😀';\r\nselect 2\r\n");
    for text in [script.to_owned(), format!("\u{feff}{script}")] {
        let wide = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
        for bytes in [text.as_bytes().to_vec(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(answers(&folder.pipe(JSON, bytes)), json!([[["é😀"]], [[2]]]));
        }
    }
}

#[test]
fn a_bad_byte_ends_the_script_and_its_statement_does_not_run_in_part() {
    let folder = Folder::new();
    let script = b"create table t (a int); insert into t values (1);\ndelete from t -- caf\xe9\nwhere a = 2;";
    let (status, _, errors) = run(&folder, "sql db --keep-going", script);
    assert_eq!(errors, "error 001003: line 2: this isn't UTF-8 text; save the script as UTF-8\n");
    assert_eq!((status, folder.table("T").num_rows()), (1, 1));
}

#[test]
fn imported_lists_and_structs_pass_through_an_update_and_are_compared_at_any_depth() {
    let folder = Folder::new();
    let rows = r#"{"id":1,"list":[],"pair":{"a":1}}
        {"id":2,"list":[1],"pair":{"a":null}}
        {"id":3,"list":[1,null],"pair":{"a":1}}"#;
    folder.pipe("import db t -", rows);
    let script = "create stream s on table t;
        update t set list = null where id = 1;
        update t set pair = null where id = 2;
        update t set list = old.list from t old where t.id = 3 and old.id = 3;
        select id, list, pair from s order by id, metadata$action";
    let changes = json!([[1, [], {"a": 1}], [1, null, {"a": 1}], [2, [1], {"a": null}], [2, [1], null]]);
    assert_eq!(answers(&folder.pipe(JSON, script))[4], changes);
}

#[test]
fn a_timestamp_tz_is_shown_with_its_own_offset() {
    let script = "select '2024-01-02 03:04 +05:30'::timestamp_tz, null::timestamp_tz";
    let (_, output, _) = run(&Folder::new(), JSON, script);
    assert_eq!(answers(&output), json!([[["2024-01-02T03:04:00+05:30", null]]]));
}
