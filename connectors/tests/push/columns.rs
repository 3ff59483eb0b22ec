//! Changes of the source's columns.

use arrow::datatypes::{DataType, Field};

use crate::fixture::{Fixture, assert_fails};

fn names(f: &Fixture) -> String {
    f.query("SELECT name FROM pragma_table_info('t')")
}

#[test]
fn an_added_column_fills_the_old_rows_though_none_changed() {
    let f = Fixture::pushed();
    f.db.write(|tx| tx.add_column("t", &Field::new("n", DataType::Int32, true), Some(7.into()))).unwrap();
    f.db.write(|tx| tx.set_default("t", "n", Some(8.into()))).unwrap();
    assert_eq!(f.push().unwrap(), 0);
    assert_eq!(f.target(), "1 'a' 7; 2 'b' 7; 3 'c' 7");
    f.db.write(|tx| tx.widen_column("t", "n", &DataType::Int64, None)).unwrap();
    f.merge(&[(4, "d")]);
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!(f.target(), "1 'a' 7; 2 'b' 7; 3 'c' 7; 4 'd' 8");
}

#[test]
fn the_key_may_swap_names_with_another_column() {
    let f = Fixture::pushed();
    f.merge(&[(2, "a")]);
    for (from, to) in [("id", "x"), ("note", "id"), ("x", "note")] {
        f.db.write(|tx| tx.rename_column("t", from, to)).unwrap();
    }
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!((names(&f), f.target()), ("'note'; 'id'".into(), "1 'a'; 2 'a'; 3 'c'".into()));
    assert_eq!(f.resync(), 0);
}

#[test]
fn a_column_that_is_dropped_and_added_again_loses_its_values() {
    let f = Fixture::pushed();
    f.db.write(|tx| tx.drop_column("t", "note")).unwrap();
    f.db.write(|tx| tx.add_column("t", &Field::new("note", DataType::Utf8, true), None)).unwrap();
    f.push().unwrap();
    assert_eq!(f.target(), "1 NULL; 2 NULL; 3 NULL");
    f.db.write(|tx| tx.drop_column("t", "id")).unwrap();
    assert_fails(f.push(), &["'id'", "another key"]);
}

#[test]
fn a_type_that_is_stored_otherwise_is_rewritten_and_the_indexes_stay() {
    let f = Fixture::pushed();
    f.execute("CREATE INDEX by_note ON t (note)");
    for (scale, expected) in [(1, "'2.0' 'b'; '3.0' 'c'"), (2, "'2.00' 'b'; '3.00' 'c'")] {
        f.db.write(|tx| tx.widen_column("t", "id", &DataType::Decimal128(30 + scale as u8, scale), None))
            .unwrap();
        f.delete(1);
        f.push().unwrap();
        assert_eq!(f.target(), expected);
    }
    f.delete(2);
    assert_eq!(f.push().unwrap(), 1);
    assert_eq!(f.query("SELECT * FROM t INDEXED BY by_note WHERE note > ''"), "'3.00' 'c'");
}
