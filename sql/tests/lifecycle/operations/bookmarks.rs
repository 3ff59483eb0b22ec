//! Tokens and statement IDs, which a program saves outside the database and brings back later.
//!
//! Each is saved straight after a write of its own. So a restore of a backup from before it always undoes it.

use firndb::{Point, Token};
use rand::prelude::*;

use super::rows::insert_into;
use super::streams::{expected, name_for_new_stream, without_row_ids};
use super::{Family, clones};
use crate::model::{Change, Moment, Source, Stream};
use crate::world::{World, assert_read, lines};

pub const FAMILY: Family = Family {
    operations: operations![save_token: 3, acknowledge_token: 4, save_statement: 3, read_at_statement: 3, restore_table: 2, clone_table_at_statement: 2, stream_at_statement: 1],
    outcomes: &[ACKNOWLEDGED, UNDONE_TOKEN, READ, EXPIRED, UNDONE_STATEMENT],
    check,
};

const ACKNOWLEDGED: &str = "a token moves its stream";
const UNDONE_TOKEN: &str = "an undone token is refused";
const READ: &str = "a table is read at a statement";
const EXPIRED: &str = "an expired statement is refused";
const UNDONE_STATEMENT: &str = "an undone statement is refused";

#[derive(Clone)]
pub struct Bookmark {
    text: String,
    saved: Moment,
    schema: String,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    /// With its stream, and the serial at which its read ended.
    Token(String, u64),
    /// With the ID of the table that it wrote or read.
    Statement(u64),
}

impl Bookmark {
    fn is_undone(&self, world: &World) -> bool {
        !world.model.witnessed.contains(&self.saved.serial)
    }

    /// The stream of a token that is older than its table's retention, so that its history may be unknown.
    fn expired_stream<'a>(&self, world: &'a World, now: Moment) -> Option<&'a Stream> {
        let Kind::Token(name, _) = &self.kind else { return None };
        let schema = world.model.schemas.get(&self.schema)?;
        let stream = schema.streams.get(name)?;
        let Source::Table(id) = stream.source else { return None };
        (!self.saved.is_within(schema.table_by_id(id)?.1.retention_days, now)).then_some(stream)
    }
}

/// What a restore undid stays refused, also once the new history has grown longer than the old.
fn check(world: &mut World) {
    let (snapshot, now) = (world.snapshot(), world.now());
    // Inserts can be read from a version that has expired, and that can't be compared with a token's.
    let is_comparable = |it: &&Bookmark| !it.expired_stream(world, now).is_some_and(|it| it.is_append_only);
    let undone = world.bookmarks.iter().filter(|it| it.is_undone(world)).filter(is_comparable);
    for Bookmark { text, schema, kind, .. } in undone {
        let read = match kind {
            Kind::Token(..) => snapshot.read_stream_after(&text.parse().unwrap()).and_then(without_row_ids),
            Kind::Statement(_) => {
                let (table, point) = (format!("{schema}.DELIVERED"), Point::statement(text.parse().unwrap()));
                snapshot.table_at(table.as_str(), point).and_then(|table| lines(table.scan()))
            }
        };
        assert_read(format_args!("{text}, which a restore undid,"), read, None);
    }
}

fn save(world: &mut World, text: String, saved: Moment, kind: Kind) {
    world.note(format_args!("save {text}"));
    world.model.witnessed.insert(saved.serial);
    world.bookmarks.push(Bookmark { text, saved, schema: world.here.clone(), kind });
}

/// Mostly one of the last few, since the objects of old ones are gone.
fn pick(world: &mut World, is_wanted: fn(&Kind) -> bool) -> Option<Bookmark> {
    let most = if world.one_in(4) { usize::MAX } else { 3 };
    let wanted = world.bookmarks.iter().rev().filter(|bookmark| is_wanted(&bookmark.kind));
    wanted.take(most).choose(&mut world.random).cloned()
}

fn save_token(world: &mut World) -> Option<()> {
    let name =
        world.pick_where(|schema| &schema.streams, |stream| matches!(stream.source, Source::Table(_)))?;
    expected(world, &name)?;
    let stream = world.schema().streams[&name].clone();
    let Source::Table(id) = stream.source else { return None };
    // A read of initial rows ends at the stream's start, which a restore may leave standing.
    let table = world.schema().table_by_id(id).filter(|_| !stream.has_initial_rows)?.0.clone();
    insert_into(world, &table);
    let token = world.snapshot().read_stream(format!("{}.{name}", world.here).as_str()).unwrap().token();
    let now = world.now();
    save(world, token.to_string(), now, Kind::Token(name, now.serial));
    Some(())
}

fn acknowledge_token(world: &mut World) -> Option<()> {
    let (bookmark, now) = (pick(world, |kind| matches!(kind, Kind::Token(..)))?, world.now());
    let Kind::Token(name, end) = &bookmark.kind else { return None };
    let token: Token = bookmark.text.parse().unwrap();
    let schema = world.model.schemas.get(&bookmark.schema);
    let stream = schema.and_then(|schema| schema.streams.get(name));
    if bookmark.is_undone(world) && bookmark.expired_stream(world, now).is_some() {
        // Past the retention its history may be unknown. Refused or not, it must move nothing, which the step's check sees.
        world.note(format_args!("acknowledge {token}, whose history is undone and has expired"));
        let _ = world.database().acknowledge(&token);
        return Some(());
    }
    let stream = stream.filter(|_| !bookmark.is_undone(world));
    let (Some(schema), Some(stream)) = (schema, stream) else {
        world.note(format_args!("acknowledge {token}, whose stream or history is gone"));
        assert!(world.database().acknowledge(&token).is_err(), "{token} was acknowledged");
        if bookmark.is_undone(world) {
            world.saw(UNDONE_TOKEN);
        }
        return Some(());
    };
    let (is_ahead, is_usable) = (*end > stream.offset, stream.is_usable(schema, now));
    let rest = Stream { offset: *end, ..stream.clone() }.changes(schema, &world.landing, now);
    world.note(format_args!("acknowledge {token} of {}.{name}", bookmark.schema));
    if is_ahead && is_usable {
        let found = world.snapshot().read_stream_after(&token).and_then(without_row_ids);
        let rest: Vec<_> = rest.unwrap().iter().map(Change::line).collect();
        assert_read(format_args!("the stream after {token}"), found, Some(&rest));
        world.model.schemas.get_mut(&bookmark.schema)?.streams.get_mut(name)?.offset = *end;
        world.saw(ACKNOWLEDGED);
    }
    let outcome = world.database().acknowledge(&token);
    assert_eq!(outcome.is_ok(), is_usable || !is_ahead, "acknowledging {token} gave {outcome:?}");
    Some(())
}

/// That of a write, or of a query just after it.
fn save_statement(world: &mut World) -> Option<()> {
    let table = world.pick_table()?;
    let mut text = insert_into(world, &table);
    if world.one_in(2) {
        text = world.sql(format!("SELECT COUNT(*) FROM {table}")).statement_id;
    }
    let (now, id) = (world.now(), world.table(&table).id);
    save(world, text, now, Kind::Statement(id));
    Some(())
}

/// A saved statement whose table is still there, and that table's name. The step moves to its schema.
fn pick_statement(world: &mut World) -> Option<(Bookmark, String)> {
    let bookmark = pick(world, |kind| matches!(kind, Kind::Statement(_)))?;
    let Kind::Statement(id) = bookmark.kind else { return None };
    let table = world.model.schemas.get(&bookmark.schema)?.table_by_id(id)?.0.clone();
    world.here = bookmark.schema.clone();
    Some((bookmark, table))
}

fn read_at_statement(world: &mut World) -> Option<()> {
    let ((bookmark, name), now) = (pick_statement(world)?, world.now());
    let query = format!("SELECT * FROM {name} AT (STATEMENT => '{}')", bookmark.text);
    if bookmark.is_undone(world) {
        world.sql_if(false, query);
        world.saw(UNDONE_STATEMENT);
        return Some(());
    }
    let (found, table) = (world.try_sql(query), world.table(&name).clone());
    let replaced = table.versions_after(bookmark.saved.serial).next();
    let has_expired = replaced.is_some_and(|(replaced, _)| !replaced.is_within(table.retention_days, now));
    // The rows may outlast the record of the statement, which is only promised for the table's retention.
    let may_have_expired = !bookmark.saved.is_within(table.retention_days, now);
    if found.as_ref().is_err_and(|error| error.code() == "000707" && may_have_expired) {
        world.saw(EXPIRED);
    } else {
        let rows = Some(table.lines_at(bookmark.saved.serial)).filter(|_| !has_expired);
        assert_read(format_args!("{name} at a statement"), found.map(|reply| reply.rows), rows.as_deref());
        world.saw(READ);
    }
    Some(())
}

/// The same, if the table can still be read at that statement.
fn pick_retained_statement(world: &mut World) -> Option<(Bookmark, String)> {
    let ((bookmark, name), now) = (pick_statement(world)?, world.now());
    let is_retained = bookmark.saved.is_within(world.table(&name).retention_days, now);
    (is_retained && !bookmark.is_undone(world)).then_some((bookmark, name))
}

fn clone_table_at_statement(world: &mut World) -> Option<()> {
    let (bookmark, source) = pick_retained_statement(world)?;
    let (name, now) = (clones::name_for_table_clone(world)?, world.now());
    world.sql(format!("CREATE TABLE {name} CLONE {source} AT (STATEMENT => '{}')", bookmark.text));
    let clone = world.table(&source).cloned(bookmark.saved.serial, now);
    world.schema().tables.insert(name, clone);
    Some(())
}

fn stream_at_statement(world: &mut World) -> Option<()> {
    let (Bookmark { text, saved, .. }, table) = pick_retained_statement(world)?;
    let (name, source) = (name_for_new_stream(world)?, Source::Table(world.table(&table).id));
    world.sql(format!("CREATE STREAM {name} ON TABLE {table} AT (STATEMENT => '{text}')"));
    let stream = Stream { source, is_append_only: false, has_initial_rows: false, offset: saved.serial };
    world.schema().streams.insert(name, stream);
    Some(())
}

fn restore_table(world: &mut World) -> Option<()> {
    let ((bookmark, name), now) = (pick_retained_statement(world)?, world.now());
    let (table, point) = (format!("{}.{name}", world.here), Point::statement(bookmark.text.parse().unwrap()));
    world.note(format_args!("restore {table} to {}", bookmark.text));
    world.database().write(|transaction| transaction.restore(table.as_str(), point)).unwrap();
    world.table(&name).restore(now, bookmark.saved.serial);
    Some(())
}
