//! Dropping, replacing and undropping tables, schemas and databases.

use rand::prelude::*;

use super::clones::{MOST_SCHEMAS, database_of};
use super::{Family, nothing_more, tables};
use crate::model::Dropped;
use crate::world::World;

pub const FAMILY: Family = Family {
    operations: operations![
        drop_table: 1,
        replace_table: 1,
        undrop_table: 3,
        drop_schema: 1,
        drop_database: 1,
        undrop_schema_or_database: 3,
    ],
    outcomes: &[TABLE_RETURNS, SCHEMA_RETURNS, TOO_LATE],
    check: nothing_more,
};

const TABLE_RETURNS: &str = "a table is undropped";
const SCHEMA_RETURNS: &str = "a schema or a database is undropped";
const TOO_LATE: &str = "an undrop is refused";

fn drop_table(world: &mut World) -> Option<()> {
    let (name, when) = (world.pick_table().filter(|_| world.schema().tables.len() > 1)?, world.now());
    world.sql(format!("DROP TABLE {name}"));
    let object = world.schema().tables.remove(&name)?;
    world.schema().dropped_tables.push(Dropped { name, when, object });
    Some(())
}

fn replace_table(world: &mut World) -> Option<()> {
    let (name, when) = (world.pick_table().filter(|_| world.one_in(2))?, world.now());
    let object = tables::create_or_replace(world, name.clone())?;
    world.schema().dropped_tables.push(Dropped { name, when, object });
    Some(())
}

/// Of those under the name of the last one dropped, the latest that is still retained comes back.
fn undrop_table(world: &mut World) -> Option<()> {
    let (now, schema) = (world.now(), world.schema());
    let name = schema.dropped_tables.iter().rfind(|it| !schema.tables.contains_key(&it.name))?.name.clone();
    let retained = schema
        .dropped_tables
        .iter()
        .rposition(|it| it.name == name && it.when.is_within(it.object.retention_days, now));
    match retained {
        Some(nth) => _ = schema.tables.insert(name.clone(), schema.dropped_tables.remove(nth).object),
        None => schema.dropped_tables.retain(|it| it.name != name),
    }
    world.sql_if(retained.is_some(), format!("UNDROP TABLE {name}"));
    world.saw(if retained.is_some() { TABLE_RETURNS } else { TOO_LATE });
    Some(())
}

/// `SCHEMA` or `DATABASE`, by the form of the name.
fn kind(name: &str) -> &'static str {
    if name.contains('.') { "SCHEMA" } else { "DATABASE" }
}

/// At least one schema stays.
fn drop_holder(world: &mut World, name: String) -> Option<()> {
    let is_held = |place: &String| *place == name || database_of(place) == name;
    world.model.schemas.keys().find(|place| !is_held(place))?;
    world.sql(format!("DROP {} {name}", kind(&name)));
    let (when, object) =
        (world.now(), world.model.schemas.extract_if(.., |place, _| is_held(place)).collect());
    world.model.dropped.push(Dropped { name, when, object });
    Some(())
}

fn drop_schema(world: &mut World) -> Option<()> {
    drop_holder(world, world.here.clone())
}

fn drop_database(world: &mut World) -> Option<()> {
    drop_holder(world, database_of(&world.here).to_owned())
}

fn undrop_schema_or_database(world: &mut World) -> Option<()> {
    let (now, model) = (world.now(), &mut world.model);
    // A schema can only come back into a database that is there.
    let has_database = |nth: &usize| {
        let name = &model.dropped[*nth].name;
        kind(name) == "DATABASE" || model.schemas.keys().any(|place| database_of(place) == database_of(name))
    };
    let nth = (0..model.dropped.len()).filter(has_database).choose(&mut world.random)?;
    if model.schemas.len() > MOST_SCHEMAS {
        return None;
    }
    let Dropped { name, when, object } = model.dropped.remove(nth);
    let is_retained = when.is_within(1, now);
    world.sql_if(is_retained, format!("UNDROP {} {name}", kind(&name)));
    if is_retained {
        world.model.schemas.extend(object);
    }
    world.saw(if is_retained { SCHEMA_RETURNS } else { TOO_LATE });
    Some(())
}
