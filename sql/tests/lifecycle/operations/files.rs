//! Stages, their files, external tables and COPY.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rand::prelude::*;

use super::Family;
use crate::model::{File, Files, Place, line};
use crate::world::{World, assert_read, assert_same};

pub const FAMILY: Family = Family {
    operations: operations![
        write_file: 5,
        write_file_again: 1,
        remove_file: 2,
        list_stage: 2,
        copy: 5,
        copy_and_purge: 1,
        refresh_directory: 3,
        refresh_external_table: 3,
        read_external_table: 1,
    ],
    outcomes: &[LOADED, PASSED_OVER],
    check,
};

const LOADED: &str = "COPY loads a file";
const PASSED_OVER: &str = "COPY passes over a file that it has loaded";

/// Nothing but PURGE and REMOVE takes a file from the user's own folder.
fn check(world: &mut World) {
    let entries = fs::read_dir(world.path("landing")).unwrap();
    let found: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    assert_same(
        "the landing folder",
        &found,
        &world.landing.iter().map(|file| file.name()).collect::<Vec<_>>(),
    );
}

/// The files can only be read with the schema's own named format.
pub fn create_stages(world: &mut World) {
    let landing = world.path("landing");
    fs::create_dir(&landing).unwrap();
    world.sql("CREATE FILE FORMAT semicolons TYPE = CSV FIELD_DELIMITER = ';'");
    for (place, url) in
        [(Place::Inbox, String::new()), (Place::Landing, format!("URL = '{}'", landing.display()))]
    {
        let (format, stage) = (world.spell("semicolons"), world.spell(place));
        world.sql(format!("CREATE STAGE {place} {url} DIRECTORY = (ENABLE = TRUE) FILE_FORMAT = {format}"));
        world.sql(format!("CREATE EXTERNAL TABLE {place}_ROWS (k INT, v INT) LOCATION = @{stage}"));
    }
}

pub fn pick_place(world: &mut World) -> Place {
    world.pick(&Place::ALL)
}

fn files(world: &mut World, place: Place) -> &mut Files {
    match place {
        Place::Inbox => &mut world.schema().inbox,
        Place::Landing => &mut world.landing,
    }
}

fn pick_file(world: &mut World) -> Option<(Place, File)> {
    let place = pick_place(world);
    Some((place, files(world, place).clone().into_iter().choose(&mut world.random)?))
}

/// The file gets an old time, so that a pipe doesn't wait for it to settle.
fn write_local(path: &Path, file: File) {
    fs::write(path, file.text()).unwrap();
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + file.edition as u64);
    fs::File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

fn write(world: &mut World, place: Place, number: i64) {
    let file = File { number, edition: world.fresh() };
    world.note(format_args!("write {} of {place}: {:?}", file.name(), file.text()));
    match place {
        Place::Landing => write_local(&world.path("landing").join(file.name()), file),
        Place::Inbox => {
            let path = world.path(&file.name());
            write_local(&path, file);
            world.sql(format!("PUT file://{} @inbox AUTO_COMPRESS = FALSE OVERWRITE = TRUE", path.display()));
        }
    }
    files(world, place).retain(|old| old.number != number);
    files(world, place).insert(file);
}

pub fn write_new_file(world: &mut World, place: Place) {
    let number = world.fresh();
    write(world, place, number);
}

fn write_file(world: &mut World) -> Option<()> {
    let place = pick_place(world);
    write_new_file(world, place);
    Some(())
}

fn write_file_again(world: &mut World) -> Option<()> {
    let (place, file) = pick_file(world)?;
    write(world, place, file.number);
    Some(())
}

fn remove_file(world: &mut World) -> Option<()> {
    let (place, file) = pick_file(world)?;
    world.sql(format!("REMOVE @{place}/{}", file.name()));
    files(world, place).remove(&file);
    Some(())
}

fn list_stage(world: &mut World) -> Option<()> {
    let place = pick_place(world);
    let found = world.sql(format!("SELECT METADATA$FILENAME, $1, $2 FROM @{place}")).rows;
    let rows =
        |file: &File| file.rows().map(|row| format!("{} {}", file.name(), line(&row))).collect::<Vec<_>>();
    assert_same(
        format_args!("stage {place}"),
        &found,
        &files(world, place).iter().flat_map(rows).collect::<Vec<_>>(),
    );
    Some(())
}

pub fn copy_into(world: &mut World, table: &str, place: Place, purges: bool) {
    world.sql(format!("COPY INTO {table} (k, v) FROM @{place} PURGE = {purges}"));
    let now = world.now();
    for file in files(world, place).clone() {
        if !world.table(table).loaded.insert(file) {
            world.saw(PASSED_OVER);
            continue;
        }
        world.table(table).insert(now, file.rows());
        world.saw(LOADED);
        if purges {
            files(world, place).remove(&file);
        }
    }
}

fn copy(world: &mut World) -> Option<()> {
    let (table, place) = (world.pick_table()?, pick_place(world));
    copy_into(world, &table, place, false);
    Some(())
}

fn copy_and_purge(world: &mut World) -> Option<()> {
    let (table, place) = (world.pick_table()?, pick_place(world));
    copy_into(world, &table, place, true);
    Some(())
}

pub fn refresh_directory_of(world: &mut World, place: Place) {
    world.sql(format!("ALTER STAGE {place} REFRESH"));
    let (files, now) = (files(world, place).clone(), world.now());
    world.schema().stages.get_mut(&place).unwrap().refresh_directory(now, &files);
}

fn refresh_directory(world: &mut World) -> Option<()> {
    let place = pick_place(world);
    refresh_directory_of(world, place);
    Some(())
}

pub fn refresh_external_table_of(world: &mut World, place: Place) {
    world.sql(format!("ALTER EXTERNAL TABLE {place}_ROWS REFRESH"));
    let (files, now) = (files(world, place).clone(), world.now());
    world.schema().stages.get_mut(&place).unwrap().refresh_external_table(now, &files);
}

fn refresh_external_table(world: &mut World) -> Option<()> {
    let place = pick_place(world);
    refresh_external_table_of(world, place);
    Some(())
}

fn read_external_table(world: &mut World) -> Option<()> {
    let place = pick_place(world);
    let found = world.try_sql(format!("SELECT k, v FROM {place}_ROWS")).map(|reply| reply.rows);
    let files = files(world, place).clone();
    let rows = world.schema().stages[&place].external_rows(0, &files);
    let expected: Option<Vec<_>> = rows.map(|rows| rows.iter().map(|row| line(row)).collect());
    assert_read(format_args!("{place}_ROWS"), found, expected.as_deref());
    Some(())
}
