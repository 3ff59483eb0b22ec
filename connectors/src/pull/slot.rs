//! A pull's publication and replication slot, and the connection that speaks the replication protocol.

use std::time::{Duration, Instant};

use firndb::layer::definitions::Pull;
use firndb::{Error, Result, code};
use pg_walstream::{PgReplicationConnection, ReplicationError, format_lsn, parse_lsn};
use postgres::Client;
use postgres::error::SqlState;

use super::catalog::{SourceTable, query};
use crate::postgres::{SESSION_SETTINGS, Server, failure, identifier};
use crate::transfer::{Control, Step, outage};

const POLL: Duration = Duration::from_millis(5);
/// How long a server may take to notice that the slot's last user has gone.
const RELEASE: Duration = Duration::from_secs(5);

/// An error that only copying the tables again can mend.
pub(super) fn needs_resync(cause: impl std::fmt::Display) -> Error {
    Error::coded(
        code::EXECUTION,
        format!("{cause} Resync the pull (--resync), which writes only the rows that differ."),
    )
}

pub(super) fn replication_failure(error: ReplicationError) -> Error {
    let message = format!("Replication from PostgreSQL failed: {error}");
    match error {
        ReplicationError::ReplicationSlot(_) => needs_resync(format_args!("{message}.")),
        // A connection that breaks between two messages is reported without an SQLSTATE, which is written in brackets.
        ReplicationError::Protocol(cause) if !cause.starts_with('[') => outage(message),
        error if error.is_transient() => outage(message),
        _ => Error::coded(code::EXECUTION, message),
    }
}

pub(super) fn execute(client: &mut Client, action: &str, sql: &str) -> Result<()> {
    client.batch_execute(sql).map_err(|error| failure(action, &error))
}

/// Opens a replication connection, and gives the server's system identifier.
pub(super) fn connect(server: &Server) -> Result<(PgReplicationConnection, String)> {
    let conninfo = format!("{} replication=database", server.conninfo()?);
    let mut connection = PgReplicationConnection::connect(&conninfo).map_err(replication_failure)?;
    connection.exec(SESSION_SETTINGS).map_err(replication_failure)?;
    let system = connection.identify_system().map_err(replication_failure)?.get_value(0, 0);
    Ok((connection, system.unwrap_or_default()))
}

/// A slot that the server drops with this connection, and the snapshot at which its changes start.
pub(super) struct TemporarySlot {
    _connection: PgReplicationConnection,
    name: String,
    pub snapshot: String,
    pub position: u64,
}

impl TemporarySlot {
    /// The server first waits for the transactions that are writing, so this watches for a stop meanwhile.
    pub fn create(
        mut connection: PgReplicationConnection,
        client: &mut Client,
        pull: &Pull,
        control: &Control,
    ) -> Result<Self> {
        let process =
            connection.exec("SELECT pg_backend_pid()").map_err(replication_failure)?.get_value(0, 0);
        let name = format!("{}_{:08x}", pull.slot, rand::random::<u32>());
        let sql = format!(
            "CREATE_REPLICATION_SLOT {} TEMPORARY LOGICAL pgoutput EXPORT_SNAPSHOT",
            identifier(&name)
        );
        let created = std::thread::scope(|scope| {
            let (creating, start, mut has_told) =
                (scope.spawn(|| connection.exec(&sql)), Instant::now(), false);
            while !creating.is_finished() {
                if control.is_stopped() {
                    query(client, "SELECT pg_terminate_backend($1::text::int)", &[&process])?;
                    return Err(stopped());
                }
                if start.elapsed() > Duration::from_secs(2) && !std::mem::replace(&mut has_told, true) {
                    control.tell(Step::Notice(
                        "The copy starts once PostgreSQL's open transactions have ended.".to_owned(),
                    ));
                }
                std::thread::sleep(POLL);
            }
            creating
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .map_err(replication_failure)
        })?;
        let position = parse_lsn(&created.get_value(0, 1).unwrap_or_default()).map_err(Error::external)?;
        Ok(Self {
            _connection: connection,
            name,
            snapshot: created.get_value(0, 2).unwrap_or_default(),
            position,
        })
    }

    /// Makes the pull's lasting slot, at the same position.
    pub fn keep(&self, client: &mut Client, pull: &Pull) -> Result<()> {
        let sql = "SELECT pg_copy_logical_replication_slot($1, $2, false)::text";
        let copied = client.execute(sql, &[&self.name, &pull.slot]);
        copied.map(drop).map_err(|error| failure("create the replication slot", &error))
    }
}

/// Ends an attempt that was told to stop. [`Control::retrying`] takes that for a clean end.
pub(super) fn stopped() -> Error {
    outage("The pull was stopped.")
}

/// Fails unless the slot still has every change after `position`.
pub(super) fn check_slot(client: &mut Client, pull: &Pull, position: u64) -> Result<()> {
    let sql = "SELECT wal_status = 'lost', (confirmed_flush_lsn - '0/0')::int8 FROM pg_replication_slots
               WHERE slot_name = $1 AND database = current_database()";
    let (rows, slot) = (query(client, sql, &[&pull.slot])?, &pull.slot);
    let Some(row) = rows.first() else {
        return Err(needs_resync(format_args!(
            "The replication slot {slot} is gone, so changes may have been missed."
        )));
    };
    let confirmed = row.get::<_, Option<i64>>(1).unwrap_or_default() as u64;
    if row.get::<_, Option<bool>>(0) == Some(true) {
        Err(needs_resync(format_args!(
            "The replication slot {slot} fell further behind than max_slot_wal_keep_size allows."
        )))
    } else if confirmed > position {
        Err(needs_resync(format_args!(
            "The replication slot {slot} is at {}, and the tables only at {}: this database was restored from a backup, or a copy \
             of it has pulled since.",
            format_lsn(confirmed),
            format_lsn(position)
        )))
    } else if log_end(client)? < position {
        Err(needs_resync(
            "PostgreSQL's log ends before the pull's position, so the server has gone back in time.",
        ))
    } else {
        Ok(())
    }
}

pub(super) fn drop_slot(client: &mut Client, pull: &Pull) -> Result<()> {
    let sql =
        "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots WHERE slot_name = $1";
    let start = Instant::now();
    loop {
        match client.execute(sql, &[&pull.slot]) {
            Err(error) if error.code() == Some(&SqlState::OBJECT_IN_USE) && start.elapsed() < RELEASE => {
                std::thread::sleep(POLL);
            }
            ended => return ended.map(drop).map_err(|error| failure("drop the replication slot", &error)),
        }
    }
}

pub(super) fn drop_publication(client: &mut Client, pull: &Pull) -> Result<()> {
    execute(
        client,
        "drop the publication",
        &format!("DROP PUBLICATION IF EXISTS {}", identifier(&pull.publication)),
    )
}

/// Makes the publication one of exactly these tables.
pub(super) fn publish(client: &mut Client, pull: &Pull, tables: &[SourceTable], is_new: bool) -> Result<()> {
    let (name, list) =
        (identifier(&pull.publication), Vec::from_iter(tables.iter().map(SourceTable::only)).join(", "));
    let sql = match is_new {
        true => format!(
            "DROP PUBLICATION IF EXISTS {name}; CREATE PUBLICATION {name} FOR TABLE {list} WITH (publish_via_partition_root = true)"
        ),
        false => format!("ALTER PUBLICATION {name} SET TABLE {list}"),
    };
    execute(client, "publish the tables", &sql)
}

/// The tables of which the publication has every change.
pub(super) fn published(client: &mut Client, pull: &Pull) -> Result<Vec<u32>> {
    // Row filters and column lists came with PostgreSQL 15. As JSON, a column that a version lacks is NULL.
    let sql = "SELECT prrelid FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
               WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
                 AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL";
    Ok(query(client, sql, &[&pull.publication])?.iter().map(|row| row.get(0)).collect())
}

/// The end of the log that the server has flushed.
pub(super) fn log_end(client: &mut Client) -> Result<u64> {
    let row = client.query_one("SELECT (pg_current_wal_flush_lsn() - '0/0')::int8", &[]);
    Ok(row.map_err(|error| failure("read PostgreSQL's position", &error))?.get::<_, i64>(0) as u64)
}

/// A position after all that has been committed, which the slot's reader is sure to reach. Writing an empty message there makes the
/// server flush the commits that didn't wait for that.
pub(super) fn mark_now(client: &mut Client) -> Result<u64> {
    let sql = "SELECT (pg_logical_emit_message(true, 'firn', '') - '0/0')::int8, set_config('synchronous_commit', 'local', true)";
    let row = client.query_one(sql, &[]);
    Ok(row.map_err(|error| failure("mark a position in PostgreSQL's log", &error))?.get::<_, i64>(0) as u64)
}
