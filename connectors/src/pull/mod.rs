//! Keeping tables equal to those of a PostgreSQL database, by logical replication.
//!
//! A run copies tables under the snapshot of a replication slot (`copy`), and then reads the slot (`receiver`, `follow`). It nets each
//! table's changes (`pending`), and commits whole source transactions together with their position (`ledger`).

mod catalog;
mod checks;
mod columns;
mod copy;
mod follow;
mod ledger;
mod matching;
mod pending;
mod receiver;
mod run;
mod slot;
mod tables;
mod text;
mod values;

use firndb::layer::definitions::{self, ObjectId, Pull};
use firndb::layer::locks::{self, ObjectLock};
use firndb::{Database, Error, ErrorKind, Name, ObjectInfo, ObjectKind, Result, Snapshot, code};

use self::run::Run;
pub(crate) use self::text::copied;
pub(crate) use self::values::{BatchBuilder, data_type};
use crate::postgres::Server;
use crate::transfer::{Control, is_same_place};

/// What a pull takes, and where it puts it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PullOptions {
    /// The tables, as psql spells them. None means all of them on the first run, and later those that the pull has.
    pub tables: Vec<String>,
    /// The pull's own name. By default it is made from the name of the source database.
    pub name: Option<Name>,
    /// The schema for new tables. By default those of `public` go to `MAIN.PUBLIC`, and others to a schema of their own schema's name.
    pub into: Option<Name>,
    /// Whether to copy every table again under a new slot, and write only what differs.
    pub resync: bool,
}

/// What a run did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pulled {
    /// The pull.
    pub name: Name,
    /// How many rows it copied, inserted, updated and deleted.
    pub rows: u64,
}

/// Runs the pull that has this URL or name, which is created if there is none.
pub fn pull(db: &Database, url: &str, options: &PullOptions, control: &Control) -> Result<Pulled> {
    let (found, server) = if is_url(url) {
        let server = Server::parse(url)?;
        (find(&db.snapshot()?, &server, options.name.as_ref())?, server)
    } else {
        let object = db.snapshot()?.object(ObjectKind::Pull, url)?;
        let server = Server::parse(&definitions::read::<Pull>(&object)?.url)?;
        (Some(object), server)
    };
    let mut found = found.map(|object| (ObjectId(object.id()), object.name()));
    if found.is_none() {
        control.retrying(|_| create(db, &server, options).map(|created| found = Some(created)))?;
    }
    let Some((id, name)) = found else {
        return Err(Error::coded(code::CANCELLED, "The pull was stopped before it reached PostgreSQL."));
    };
    let _lock = lock(db, &name)?;
    let mut run =
        Run { db, id, server: &server, options, control, must_resync: options.resync, named: None, rows: 0 };
    control.retrying(|has_worked| {
        let ended = run.attempt(has_worked);
        if let Err(error) = &ended
            && !control.is_stopped()
        {
            // The run's own error matters more than a failure to record it.
            ledger::record_failure(db, id, error).ok();
        }
        ended
    })?;
    Ok(Pulled { name, rows: run.rows })
}

/// Drops a pull's slot and publication, and then the pull. Its tables stay. With `force` it goes even if its server can't be reached.
pub fn remove(db: &Database, url_or_name: &str, force: bool) -> Result<Name> {
    let given = is_url(url_or_name).then(|| Server::parse(url_or_name)).transpose()?;
    let object = match &given {
        Some(server) => find(&db.snapshot()?, server, None)?.ok_or_else(|| {
            Error::coded(code::NOT_FOUND, format!("There is no pull from {}.", server.stored_url()))
        })?,
        None => db.snapshot()?.object(ObjectKind::Pull, url_or_name)?,
    };
    let (name, pull) = (object.name(), definitions::read::<Pull>(&object)?);
    let _lock = lock(db, &name)?;
    let released = given.map_or_else(|| Server::parse(&pull.url), Ok).and_then(|server| {
        let mut client = server.connect()?;
        slot::drop_slot(&mut client, &pull)?;
        slot::drop_publication(&mut client, &pull)
    });
    if let Err(error) = released
        && !force
    {
        let message = format!(
            "{error}\nPull {name} was kept. Removing it by force (--force) leaves slot {} and publication {} for you to drop.",
            pull.slot, pull.publication
        );
        return Err(Error::coded(code::EXECUTION, message));
    }
    db.write(|tx| tx.drop_object(ObjectKind::Pull, Name::exact(&name)))?;
    Ok(name)
}

/// Whatever may hold a password counts, so that no error repeats it as a name.
fn is_url(text: &str) -> bool {
    text.contains([':', '@', '='])
}

fn find(snapshot: &Snapshot, server: &Server, name: Option<&Name>) -> Result<Option<ObjectInfo>> {
    if let Some(name) = name {
        return match snapshot.object(ObjectKind::Pull, name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        };
    }
    let mut found = Vec::new();
    for object in snapshot.objects(ObjectKind::Pull) {
        if is_same_place(&definitions::read::<Pull>(&object)?.url, &server.stored_url()) {
            found.push(object);
        }
    }
    if found.len() > 1 {
        let names = Vec::from_iter(found.iter().map(|it| it.name().to_string())).join(", ");
        return Err(Error::coded(
            code::EXECUTION,
            format!("Several pulls have this URL. Name one of {names}."),
        ));
    }
    Ok(found.pop())
}

/// Stores a new pull, if the source can serve it. That comes before its slot and publication, so that neither is ever left unrecorded.
fn create(db: &Database, server: &Server, options: &PullOptions) -> Result<(ObjectId, Name)> {
    let mut client = server.connect()?;
    checks::check_server(&mut client, run::SLOTS_FOR_COPY, "")?;
    let has_all_tables = options.tables.is_empty();
    let relations = if has_all_tables {
        catalog::all_tables(&mut client)?
    } else {
        run::named_tables(&mut client, &options.tables)?
    };
    let tables = catalog::describe(&mut client, &relations)?;
    run::check_first_copy(&mut client, &tables)?;
    let database: String = catalog::query(&mut client, "SELECT current_database()::text", &[])?
        .iter()
        .map(|row| row.get::<_, &str>(0))
        .collect();

    let slot = format!("firn_{:016x}", rand::random::<u64>());
    let pull =
        Pull { url: server.stored_url(), publication: slot.clone(), slot, has_all_tables, ..Pull::default() };
    let name = db.write(|tx| {
        if let Some(other) = find(tx, server, options.name.as_ref())? {
            return Ok(other.name());
        }
        let (mut name, mut number) = (Name::from_parts([&database]), 1);
        while tx.object(ObjectKind::Pull, &name).is_ok() || tx.find(&name)?.is_some() {
            number += 1;
            name = Name::from_parts([format!("{database}_{number}")]);
        }
        Ok(definitions::create(tx, options.name.as_ref().unwrap_or(&name), &pull)?.name())
    })?;
    Ok((ObjectId(db.snapshot()?.object(ObjectKind::Pull, Name::exact(&name))?.id()), name))
}

fn lock(db: &Database, name: &Name) -> Result<ObjectLock> {
    let lock = locks::try_lock(db, &db.snapshot()?.object(ObjectKind::Pull, Name::exact(name))?)?;
    lock.ok_or_else(|| {
        Error::coded(code::CONFLICT, format!("Pull {name} is already running. Stop that run first."))
    })
}
