//! `firn diff`

use serde_json::{Value, json};

use crate::harness::Folder;

/// Version 1 of `T` has three rows, and version 4 has changed one, lost one and gained one.
fn sample(key: &str) -> Folder {
    let folder = Folder::new();
    let statements = format!(
        "create table t (id int {key}, name text, price number(9, 2));
         insert into t values (1, 'ice', 1.50), (2, 'snow', 2), (3, 'hail', 3);
         update t set price = null where id = 1;
         delete from t where id = 2;
         insert into t values (4, 'firn', 4);"
    );
    folder.pipe("sql db", statements);
    folder
}

/// The lines after the heading.
fn diff(folder: &Folder, arguments: &str) -> Vec<String> {
    folder.ok(&format!("diff db t {arguments}")).lines().skip(1).map(str::to_owned).collect()
}

#[test]
fn rows_are_named_by_their_key_in_either_direction() {
    let folder = sample("primary key");
    assert!(folder.ok("diff db t 1").starts_with("MAIN.PUBLIC.T, from version 1 to 4\n"));
    let (snow, firn) = (r#"ID=2  NAME="snow", PRICE=2.00"#, r#"ID=4  NAME="firn", PRICE=4.00"#);
    let summary = "1 row added, 1 removed, 1 changed";
    assert_eq!(
        diff(&folder, "1"),
        ["~ ID=1  PRICE: 1.50 → NULL", &format!("- {snow}"), &format!("+ {firn}"), summary]
    );
    assert_eq!(
        diff(&folder, "4 1"),
        ["~ ID=1  PRICE: NULL → 1.50", &format!("+ {snow}"), &format!("- {firn}"), summary]
    );
    assert_eq!(diff(&folder, "2 2"), ["No row differs."]);
    folder.refuses("diff db t 9", "", "There is no version 9");
    folder.refuses("diff db t soon", "", "give a version");

    let output = folder.ok("diff db t 1 --format json");
    assert!(output.contains(r#""key":{"ID":1},"old":{"PRICE":1.50},"new":{"PRICE":null}"#), "{output}");
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        [&lines[1]["change"], &lines[1]["new"], &lines[3]["summary"]["added"]],
        [&json!("removed"), &json!(null), &json!(1)]
    );
}

#[test]
fn without_a_key_rows_are_named_by_their_ids() {
    let lines = diff(&sample(""), "1");
    assert!(lines[0].starts_with("~ row ") && lines[0].ends_with("  PRICE: 1.50 → NULL"), "{lines:?}");
    assert!(lines[1].starts_with("- row ") && lines[1].ends_with(r#"  ID=2, NAME="snow", PRICE=2.00"#));
}

#[test]
fn a_row_that_is_written_anew_is_paired_by_its_key() {
    let folder = sample("primary key");
    folder.pipe("sql db", "insert overwrite into t values (4, 'firn', 4), (3, 'sleet', 3), (5, 'rime', 5);");
    let mut lines = diff(&folder, "4");
    assert_eq!(lines.pop().unwrap(), "1 row added, 1 removed, 1 changed");
    lines.sort();
    let changed = r#"~ ID=3  NAME: "hail" → "sleet""#;
    assert_eq!(lines, [r#"+ ID=5  NAME="rime", PRICE=5.00"#, r#"- ID=1  NAME="ice", PRICE=NULL"#, changed]);
    assert_eq!(diff(&folder, "4 --limit 0")[1], "1 row added, 1 removed, 1 changed");
}

#[test]
fn changed_columns_are_told() {
    let folder = sample("primary key");
    folder.pipe("sql db", "alter table t rename column name to kind; alter table t drop column price;");
    let note = "Rows are compared in today's columns.";
    let told = [r#"! column "PRICE" was dropped"#, r#"! column "NAME" was renamed to "KIND""#];
    assert_eq!(diff(&folder, "4"), [told[0], told[1], note, "No row differs."]);
    assert_eq!(diff(&folder, "5 4")[0], r#"! column "KIND" was renamed to "NAME""#);
    assert_eq!(diff(&folder, "3 4")[..2], [note, r#"+ ID=4  KIND="firn""#]);
}

#[test]
fn long_output_is_cut_and_control_characters_are_harmless() {
    let folder = Folder::new();
    let long = "x".repeat(500);
    folder.pipe("import db t - --key id", format!("id,v\n0,{long}a\n"));
    let hostile = (1..=150).map(|id| json!({"id": id, "v": "\u{1b}[2J\u{9b}\u{202e}"}));
    let rows = std::iter::once(json!({"id": 0, "v": format!("{long}b")})).chain(hostile);
    folder.pipe("import db t - --key id", rows.map(|row| format!("{row}\n")).collect::<String>());
    let (cut, all) = (diff(&folder, "0"), diff(&folder, "0 --all"));
    assert_eq!(cut[100..], ["… and 51 more; --all shows every row", "150 rows added, 0 removed, 1 changed"]);
    assert_eq!(cut[0], format!("~ id=0  v: …{0}a\" → …{0}b\"", &long[..20]));
    assert_eq!((all.len(), all[0].matches(&long).count()), (152, 2));
    assert!(!all.concat().contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}
