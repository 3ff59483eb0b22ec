//! Streams of every kind, and their consumers.

use arrow::array::RecordBatch;
use firndb::Changes;
use rand::prelude::*;

use super::{Family, files};
use crate::model::{Change, Shape, Source, Stream};
use crate::world::{World, assert_read, assert_same, lines};

pub const FAMILY: Family = Family {
    operations: operations![
        stream_on_table: 2,
        stream_on_view: 3,
        stream_on_stage: 2,
        stream_on_external_table: 2,
        consume: 12,
        consume_by_call: 2,
        consume_from_outside: 3,
        replace_stream_at_its_offset: 1,
        read_beside_a_temporary_table: 1,
        drop_stream: 3,
    ],
    outcomes: &[STANDARD, APPENDS, INITIAL_ROWS, VIEW, OTHER_ZONE, STAGE, EXTERNAL_TABLE, STALE, BROKEN],
    check,
};

const STANDARD: &str = "a standard stream delivers";
const APPENDS: &str = "an append-only stream delivers";
const INITIAL_ROWS: &str = "initial rows are delivered";
const VIEW: &str = "a stream on a view delivers";
const OTHER_ZONE: &str = "a view's local times are delivered in another zone";
const STAGE: &str = "a stream on a stage delivers";
const EXTERNAL_TABLE: &str = "a stream on an external table delivers";
const STALE: &str = "a stale stream is refused";
const BROKEN: &str = "a broken stream is refused";

/// In one schema.
const MOST_STREAMS: usize = 7;

/// Each change has been delivered once, and each stream has the rest waiting.
///
/// A query is slow in a debug build. So a stream that only SQL can read is read when the model expects something new
/// of it, and otherwise now and then.
pub fn check(world: &mut World) {
    let (snapshot, now) = (world.snapshot(), world.now());
    for (place, schema) in &world.model.schemas {
        let delivered = lines(snapshot.scan(format!("{place}.DELIVERED").as_str()).unwrap()).unwrap();
        assert_same(format_args!("{place}.DELIVERED"), &delivered, &schema.delivered);
        for (name, stream) in &schema.streams {
            let (full_name, changes) =
                (format!("{place}.{name}"), stream.changes(schema, &world.landing, now));
            let what = format!("stream {full_name}");
            if let Source::Table(_) = stream.source {
                let expected: Option<Vec<_>> =
                    changes.map(|changes| changes.iter().map(Change::line).collect());
                let found = snapshot.read_stream(full_name.as_str()).and_then(without_row_ids);
                assert_read(what, found, expected.as_deref());
                continue;
            }
            let expected =
                changes.map(|changes| changes.iter().map(|change| change.delivery(name)).collect());
            if world.last_read.get(&full_name) != Some(&expected) || world.random.random_ratio(1, 20) {
                let client = &mut world.clients[0];
                let found = client.execute(&query(name, &full_name, stream)).map(|reply| reply.rows);
                assert_read(
                    format_args!("{what}, read in {},", client.zone.name),
                    found,
                    expected.as_deref(),
                );
                world.last_read.insert(full_name, expected);
            }
        }
    }
}

/// Changes as [`Change::line`] shows them.
pub fn without_row_ids(changes: Changes) -> firndb::Result<Vec<String>> {
    let trim = |mut batch: RecordBatch| {
        batch.remove_column(batch.num_columns() - 1);
        batch
    };
    lines(changes.into_iter().map(|batch| batch.map(trim)))
}

/// Changes as [`Change::delivery`] shows them.
fn query(label: &str, name: &str, stream: &Stream) -> String {
    let columns = match stream.source {
        Source::Stage(_) => "SPLIT_PART(relative_path, '.', 1)::INT, size",
        _ => "k, v",
    };
    format!("SELECT '{label}', {columns}, METADATA$ACTION, METADATA$ISUPDATE FROM {name}")
}

/// The statement that consumes one of this schema's streams.
pub fn consumer(world: &mut World, name: &str) -> String {
    let (target, source) = (world.spell("delivered"), world.spell(name));
    format!("INSERT INTO {target} {}", query(name, &source, &world.schema().streams[name]))
}

/// What one of this schema's streams should give, or `None` if a read should fail.
pub fn expected(world: &mut World, name: &str) -> Option<Vec<Change>> {
    let (now, schema) = (world.now(), &world.model.schemas[&world.here]);
    schema.streams[name].changes(schema, &world.landing, now)
}

pub fn name_for_new_stream(world: &mut World) -> Option<String> {
    (world.schema().streams.len() < MOST_STREAMS).then(|| world.fresh_name("S"))
}

fn create(world: &mut World, name: String, on: String, source: Source) {
    let (is_append_only, has_initial_rows) = match source {
        Source::Stage(_) => (false, false),
        Source::ExternalTable(_) => (true, false),
        Source::View(Shape::Join, ..) => (false, world.one_in(3)),
        _ => (world.one_in(3), world.one_in(3)),
    };
    let stream = Stream { source, is_append_only, has_initial_rows, offset: world.now().serial };
    world.sql(format!("CREATE STREAM {name} ON {on} {}", options(&stream)));
    world.schema().streams.insert(name, stream);
}

fn options(stream: &Stream) -> String {
    match stream.source {
        Source::Stage(_) => String::new(),
        Source::ExternalTable(_) => "INSERT_ONLY = TRUE".to_owned(),
        _ => {
            format!("APPEND_ONLY = {} SHOW_INITIAL_ROWS = {}", stream.is_append_only, stream.has_initial_rows)
        }
    }
}

pub fn stream_on_table(world: &mut World) -> Option<()> {
    let (name, table) = (name_for_new_stream(world)?, world.pick_table()?);
    let source = Source::Table(world.table(&table).id);
    create(world, name, format!("TABLE {table}"), source);
    Some(())
}

fn stream_on_view(world: &mut World) -> Option<()> {
    let (name, first, second) = (name_for_new_stream(world)?, world.pick_table()?, world.pick_table()?);
    let shape = world.pick(&[Shape::LocalHours, Shape::LocalHours, Shape::Join, Shape::Union]);
    let query = shape.query(&world.spell(&first), &world.spell(&second));
    world.sql(format!("CREATE VIEW {name}_VIEW AS {query}"));
    let names = if shape == Shape::LocalHours { vec![first] } else { vec![first, second] };
    let tables = names.into_iter().map(|name| (name.clone(), world.table(&name).id)).collect();
    let (on, source) = (format!("VIEW {name}_VIEW"), Source::View(shape, tables, world.clients[0].zone));
    create(world, name, on, source);
    Some(())
}

fn stream_on_stage(world: &mut World) -> Option<()> {
    let (name, place) = (name_for_new_stream(world)?, files::pick_place(world));
    create(world, name, format!("STAGE {place}"), Source::Stage(place));
    // A file and a refresh of just this stage would seldom follow by chance.
    files::write_new_file(world, place);
    files::refresh_directory_of(world, place);
    Some(())
}

fn stream_on_external_table(world: &mut World) -> Option<()> {
    let (name, place) = (name_for_new_stream(world)?, files::pick_place(world));
    create(world, name, format!("EXTERNAL TABLE {place}_ROWS"), Source::ExternalTable(place));
    files::write_new_file(world, place);
    files::refresh_external_table_of(world, place);
    Some(())
}

/// Mostly a stream that has something to give.
fn consume(world: &mut World) -> Option<()> {
    let mut names: Vec<_> = world.schema().streams.keys().cloned().collect();
    if !world.one_in(4) {
        names.retain(|name| expected(world, name).is_some_and(|changes| !changes.is_empty()));
    }
    let name = names.choose(&mut world.random)?;
    consume_named(world, name);
    Some(())
}

/// A procedure consumes the stream in a transaction of its own, and passes any failure on.
fn consume_by_call(world: &mut World) -> Option<()> {
    let name = world.pick_stream()?;
    let insert = consumer(world, &name);
    world.sql(format!(
        "CREATE OR REPLACE PROCEDURE drain() RETURNS INT AS \
         BEGIN BEGIN TRANSACTION; {insert}; COMMIT; EXCEPTION WHEN OTHER THEN ROLLBACK; RAISE; END"
    ));
    consume_by(world, &name, "CALL drain()".to_owned());
    Some(())
}

pub fn consume_named(world: &mut World, name: &str) {
    let statement = consumer(world, name);
    consume_by(world, name, statement);
}

fn consume_by(world: &mut World, name: &str, statement: String) {
    let now = world.now();
    let schema = world.model.schemas.get_mut(&world.here).unwrap();
    let stream = schema.streams[name].clone();
    let count = schema.deliver(name, &world.landing, now);
    let outcome = match (count, &stream.source) {
        (None, _) if stream.is_stale(schema, now) => Some(STALE),
        (None, _) => Some(BROKEN),
        (Some(0), _) => None,
        _ if stream.has_initial_rows => Some(INITIAL_ROWS),
        (_, Source::Stage(_)) => Some(STAGE),
        (_, Source::ExternalTable(_)) => Some(EXTERNAL_TABLE),
        (_, Source::View(Shape::LocalHours, _, zone)) if zone.name != world.clients[0].zone.name => {
            Some(OTHER_ZONE)
        }
        (_, Source::View(..)) => Some(VIEW),
        (_, Source::Table(_)) => Some(if stream.is_append_only { APPENDS } else { STANDARD }),
    };
    world.sql_if(count.is_some(), statement);
    if let Some(outcome) = outcome {
        world.saw(outcome);
    }
}

/// A program reads a stream of any kind, keeps the rows elsewhere, and acknowledges them through another handle.
fn consume_from_outside(world: &mut World) -> Option<()> {
    let name = world.pick_stream()?;
    let (full_name, expected) = (format!("{}.{name}", world.here), expected(world, &name)?);
    world.note(format_args!("read {full_name} and acknowledge it"));
    let changes = world.clients[0].connection.read_stream(&world.snapshot(), full_name.as_str()).unwrap();
    let token = changes.token().to_string().parse().unwrap();
    assert_eq!(lines(changes).unwrap().len(), expected.len(), "the rows of {full_name}");
    world.meanwhile(|world| world.database().acknowledge(&token).unwrap());

    let now = world.now();
    let schema = world.model.schemas.get_mut(&world.here)?;
    let kept_inside = schema.delivered.clone();
    schema.deliver(&name, &world.landing, now);
    schema.delivered = kept_inside;
    Some(())
}

/// A usable stream on a view, and the name of that view's first table.
fn pick_view_stream(world: &mut World) -> Option<(String, String)> {
    let name =
        world.pick_where(|schema| &schema.streams, |stream| matches!(stream.source, Source::View(..)))?;
    expected(world, &name)?;
    let Source::View(_, tables, _) = &world.schema().streams[&name].source else { return None };
    Some((name, tables[0].0.clone()))
}

/// The new stream goes on as the old one would have, whichever zone it is created in.
fn replace_stream_at_its_offset(world: &mut World) -> Option<()> {
    let (name, _) = pick_view_stream(world)?;
    let view = world.snapshot().stream(format!("{}.{name}", world.here).as_str()).unwrap().table().unwrap();
    let options = options(&world.schema().streams[&name]);
    world.sql(format!("CREATE OR REPLACE STREAM {name} ON VIEW {view} AT (STREAM => '{name}') {options}"));
    world.last_read.remove(&format!("{}.{name}", world.here));
    Some(())
}

fn read_beside_a_temporary_table(world: &mut World) -> Option<()> {
    let (name, table) = pick_view_stream(world)?;
    world.sql(format!("CREATE TEMPORARY TABLE {table} AS SELECT 1 k, 1 v"));
    consume_named(world, &name);
    world.sql(format!("DROP TABLE {table}"));
    Some(())
}

/// One that can't be read, or else any if there is no room for more.
fn drop_stream(world: &mut World) -> Option<()> {
    let (now, schema) = (world.now(), world.schema().clone());
    let unusable = world.pick_where(|schema| &schema.streams, |stream| !stream.is_usable(&schema, now));
    let name = unusable.or_else(|| world.pick_stream().filter(|_| schema.streams.len() == MOST_STREAMS))?;
    consume_named(world, &name);
    world.sql(format!("DROP STREAM {name}"));
    world.schema().streams.remove(&name);
    Some(())
}
