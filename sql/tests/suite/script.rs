//! Splitting scripts into statements.

use firndb::Database;
use firndb_sql::{Connection, Script, ScriptStatement};

/// The statements of `text`, which must be the same however it is cut into pieces.
#[track_caller]
fn split(text: &str) -> Vec<ScriptStatement> {
    let whole: Vec<_> = Script::new(text).collect();
    let letters: Vec<char> = text.chars().collect();
    for size in [1, 2, 3, 7] {
        let (mut script, mut found) = (Script::default(), Vec::new());
        for piece in letters.chunks(size) {
            script.push(&String::from_iter(piece));
            found.extend(&mut script);
        }
        script.finish();
        found.extend(script);
        assert_eq!(found, whole, "in pieces of {size}");
    }
    whole
}

#[track_caller]
fn each_is_one_statement(statements: &[&str]) {
    let found = split(&statements.join("\n"));
    assert_eq!(found.iter().map(ScriptStatement::text).collect::<Vec<_>>(), statements);
}

#[test]
fn semicolons_in_strings_names_and_comments_do_not_split() {
    each_is_one_statement(&[
        "select 'a;''b;', '\\';', '\\\\', 'é;\\é';",
        r#"select "a;""b\", `c;'`;"#,
        "select $$a;'$ $$, a$$b, $1, $x;",
        "select 1 -- ;'\n // ;\"\n /* ;' /* **/ - 2 / 3 /*/;*/;",
        "put file:///data/*.csv @stage;",
        "select 'no semicolon'",
    ]);
}

#[test]
fn a_block_is_one_statement_and_a_transaction_is_several() {
    each_is_one_statement(&[
        "begin;",
        "BEGIN /* a */ TRANSACTION;",
        "begin work;",
        "begin name t1;",
        "select 1 as begin, case when a then 1 end;",
        "create table task as select 1 as begin from t;",
        "create task t as select 1 as begin from t;",
        "create task t as begin;",
        "begin end;",
        "begin select case when a then case b when 1 then 2 end end, t.case, 1 as end from t; end;",
        "create or replace task t when cast(a as boolean) as begin begin; delete from t; commit; end;",
        "alter task t modify as begin begin transaction; begin select 1; end; end;",
        "create procedure p() returns int execute as caller as declare a int; begin return a; end;",
        "declare a int; b int default case when c then 1 end; begin if (a) then begin x; end; end if; end;",
        "begin for i in 1 to 2 do x; end for; repeat x; until (a) end repeat; loop x; end loop; end;",
        "begin case a when 1 then x; end case; case when b then y; end; exception when other then z; end;",
        "commit",
    ]);
}

#[test]
fn statements_know_their_places_and_empty_ones_are_skipped() {
    let found = split("\u{feff}a;;\r\n -- é\r\n/* é */ b\r\n;  ; c -- end");
    let places: Vec<_> = found.iter().map(|s| (s.line(), s.column(), s.text())).collect();
    assert_eq!(places, [(1, 1, "a;"), (3, 9, "b\r\n;"), (4, 6, "c")]);
    assert_eq!(split(" ; /* a */ -- b"), []);
}

#[test]
fn text_is_complete_only_between_statements() {
    let is_complete = |text: &str| {
        let mut script = Script::default();
        script.push(text);
        script.by_ref().for_each(drop);
        script.is_complete()
    };
    for text in ["", "a;", "a; -- b", "a; /* b */ ", "begin;", "begin a; end;"] {
        assert!(is_complete(text), "{text}");
    }
    for text in ["a", "a; b", "a; -", "a ';", "a; /* b", "a $$;", "begin a;", "a -- ;"] {
        assert!(!is_complete(text), "{text}");
    }
}

#[test]
fn a_fault_fails_its_own_statement_and_has_its_place_in_the_script() {
    let folder = tempfile::tempdir().unwrap();
    let mut connection = Connection::new(&Database::open(folder.path()).unwrap()).unwrap();
    let mut places = |text: &str| -> Vec<String> {
        let outcomes = Script::new(text).map(|statement| match connection.execute_statement(&statement) {
            Ok(_) => "ok".to_owned(),
            Err(error) => format!("{} {}", error.code(), error.to_string().split(':').next().unwrap()),
        });
        outcomes.collect()
    };
    assert_eq!(
        places("select 1;\n  select 1 + §;\nselect 2; select 'a;\nselect 3;"),
        ["ok", "001003 line 2, column 14", "ok", "001003 line 3, column 18"]
    );
    assert_eq!(places("select 1;\nselect 1 +"), ["ok", "001003 line 2, column 11"]);
    assert_eq!(places("select 1; /* a;\nselect 2;"), ["ok", "001003 line 2, column 10"]);
}
