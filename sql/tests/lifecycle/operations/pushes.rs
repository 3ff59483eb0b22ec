//! Pushes to SQLite, of the tables that all other operations work on.

use firndb_sql::transfers::Control;
use firndb_sql::transfers::push::PushOptions;
use rusqlite::types::Value;

use super::rows::insert_into;
use super::{Family, nothing_more};
use crate::world::{World, assert_same};

pub const FAMILY: Family =
    Family { operations: operations![push_table: 4], outcomes: &[CAUGHT_UP], check: nothing_more };

const CAUGHT_UP: &str = "a push catches up with the steps since its last run";

/// Whatever has happened since a push last ran, it makes its target equal to the table or asks for a resync, which does.
fn push_table(world: &mut World) -> Option<()> {
    let name = world.pick_table()?;
    let id = world.table(&name).id;
    let (source, file) = (format!("{}.{name}", world.here), world.path(&format!("pushed-{id}.db")));
    let push = |world: &mut World, resync| -> firndb::Result<u64> {
        world.note(format_args!("push {source} to {}, resync: {resync}", file.display()));
        let mut options = PushOptions::default();
        (options.target_table, options.resync) = (Some("pushed".into()), resync);
        let url = format!("sqlite:{}", file.display());
        let pushed =
            world.clients[0].connection.push(source.as_str(), &url, &options, &Control::default())?;
        let now = world.now();
        assert_same("the target", &target_lines(&file), &world.table(&name).lines_at(now.serial));
        Ok(pushed.rows)
    };
    let had_target = file.exists();
    match push(world, false) {
        Ok(rows) if had_target && rows > 0 => world.saw(CAUGHT_UP),
        Ok(_) => {}
        Err(error) => {
            assert!(had_target && error.to_string().contains("--resync"), "{error}");
            push(world, true).unwrap();
        }
    }
    insert_into(world, &name);
    world.meanwhile(|world| push(world, false).unwrap());
    Some(())
}

/// The target's rows, without their IDs.
fn target_lines(file: &std::path::Path) -> Vec<String> {
    let connection = rusqlite::Connection::open(file).unwrap();
    let mut statement = connection.prepare("SELECT * FROM pushed").unwrap();
    let row_id = statement.column_index("_firn_row_id").unwrap();
    let columns: Vec<_> = (0..statement.column_count()).filter(|at| *at != row_id).collect();
    let line = |row: &rusqlite::Row<'_>| {
        // A column of numbers may have been changed to text.
        let cell = |at: &usize| match row.get_unwrap(*at) {
            Value::Text(text) => text,
            Value::Null => "NULL".into(),
            _ => row.get_unwrap::<_, i64>(*at).to_string(),
        };
        Ok(columns.iter().map(cell).collect::<Vec<_>>().join(" "))
    };
    statement.query_map([], line).unwrap().map(Result::unwrap).collect()
}
