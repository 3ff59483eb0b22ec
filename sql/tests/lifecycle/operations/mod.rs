//! What a step can do, in a file for each family of operations.
//!
//! To add a feature, give its state a field in the model, write its file here, and list that in [`FAMILIES`]. An
//! operation is a function that
//!
//! 1. picks what to work on, and gives `None` if there is nothing;
//! 2. acts on the real database;
//! 3. does the same to the model.
//!
//! A backup and a restore take the new state along unasked. `Schema::cloned` says what a clone makes of it.

/// Lists functions with their weights, as in `operations![insert: 4, delete: 1]`.
macro_rules! operations {
    ($($run:ident: $weight:literal),* $(,)?) => {
        &[$(super::Operation { name: stringify!($run), weight: $weight, run: $run }),*]
    };
}

mod bookmarks;
mod clock;
mod clones;
mod drops;
mod dynamic_tables;
mod evolution;
mod files;
mod folder;
mod indexes;
mod keys;
mod overlaps;
mod pipelines;
#[cfg(feature = "sqlite")]
mod pushes;
mod routines;
mod rows;
mod streams;
mod tables;
mod temporaries;
mod upkeep;

pub use bookmarks::Bookmark;
pub use folder::Backup;

use crate::model::Schema;
use crate::world::World;

pub const FAMILIES: &[Family] = &[
    upkeep::FAMILY,
    tables::FAMILY,
    rows::FAMILY,
    overlaps::FAMILY,
    keys::FAMILY,
    indexes::FAMILY,
    routines::FAMILY,
    streams::FAMILY,
    bookmarks::FAMILY,
    files::FAMILY,
    evolution::FAMILY,
    pipelines::FAMILY,
    dynamic_tables::FAMILY,
    #[cfg(feature = "sqlite")]
    pushes::FAMILY,
    clones::FAMILY,
    temporaries::FAMILY,
    drops::FAMILY,
    folder::FAMILY,
    clock::FAMILY,
];

pub struct Family {
    pub operations: &'static [Operation],
    /// What its operations must come across at least once, and then pass to [`World::saw`].
    pub outcomes: &'static [&'static str],
    /// Compares its part of the database with the model, after every step of any family.
    pub check: fn(&mut World),
}

pub struct Operation {
    pub name: &'static str,
    /// How often it is tried, relative to the others.
    pub weight: usize,
    pub run: fn(&mut World) -> Option<()>,
}

/// Whether this is the name of a push or of its stream. The model has neither: a push is checked by its target's rows.
fn is_of_push(name: &str) -> bool {
    name.contains("_TO_SQLITE")
}

/// The check of a family whose effects the other families' checks cover.
fn nothing_more(_: &mut World) {}

/// Makes the first schema, with enough in it for every operation to have work soon.
pub fn start(world: &mut World) {
    world.open_clients();
    world.sql("CREATE DATABASE d");
    world.sql("CREATE SCHEMA d.s");
    let schema = Schema::new(world.now());
    world.here = "D.S".to_owned();
    world.model.schemas.insert(world.here.clone(), schema);
    world.sql("CREATE TABLE delivered (stream TEXT, k INT, v INT, action TEXT, is_update BOOLEAN)");
    files::create_stages(world);
    routines::create_routines(world);
    for operation in [tables::create_table, tables::create_table, streams::stream_on_table, rows::insert] {
        operation(world).unwrap();
    }
    keys::create_accounts(world).unwrap();
}

pub fn finish(world: &mut World) {
    world.last_read.clear();
    streams::check(world);
}
