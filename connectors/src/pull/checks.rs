//! Whether a server and a role can serve a pull. Each refusal says what to change.

use firndb::{Error, Result, code};
use postgres::Client;

use super::catalog::{SourceTable, query};

fn refuse(faults: &[String]) -> Result<()> {
    if faults.is_empty() { Ok(()) } else { Err(Error::coded(code::EXECUTION, faults.join("\n"))) }
}

/// Checks the version, the settings and the role. `slots` is how many the pull needs, of which those that start with `own` count as free.
pub(super) fn check_server(client: &mut Client, slots: i64, own: &str) -> Result<()> {
    let sql = "SELECT current_setting('server_version_num')::int, current_setting('server_version'), pg_is_in_recovery(),
                      current_setting('wal_level'), quote_ident(current_user),
                      (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
                          OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'member')),
                      current_setting('max_replication_slots')::int8,
                      (SELECT count(*) FROM pg_replication_slots WHERE $1 = '' OR strpos(slot_name, $1) <> 1),
                      current_setting('max_wal_senders')::int8,
                      (SELECT count(*) FROM pg_stat_replication WHERE $1 = '' OR pid NOT IN
                          (SELECT active_pid FROM pg_replication_slots WHERE strpos(slot_name, $1) = 1 AND active))";
    let mut faults = Vec::new();
    for row in query(client, sql, &[&own])? {
        if row.get::<_, i32>(0) < 130_000 {
            faults.push(format!(
                "A pull needs PostgreSQL 13 or later, and the server is {}.",
                row.get::<_, &str>(1)
            ));
        }
        if row.get(2) {
            faults.push("The server is a standby. Pull from its primary.".to_owned());
        }
        let (level, role): (&str, &str) = (row.get(3), row.get(4));
        if level != "logical" {
            faults.push(format!(
                "PostgreSQL's wal_level is {level}. Run ALTER SYSTEM SET wal_level = logical, and restart the server."
            ));
        }
        if !row.get::<_, bool>(5) {
            faults.push(format!(
                "Role {role} may not replicate. As a superuser, run: ALTER ROLE {role} REPLICATION"
            ));
        }
        for (setting, column, needed) in [("max_replication_slots", 6, slots), ("max_wal_senders", 8, 1)] {
            let (most, used): (i64, i64) = (row.get(column), row.get(column + 1));
            if used + needed > most {
                faults.push(format!(
                    "PostgreSQL's {setting} is {most}, others use {used}, and the pull needs {needed}. Run ALTER SYSTEM SET {setting} = {}, \
                     and restart the server.",
                    used + needed
                ));
            }
        }
    }
    refuse(&faults)
}

/// Checks that the role can publish and copy all of these tables, without harm to their writers.
pub(super) fn check_tables(
    client: &mut Client,
    tables: &[SourceTable],
    creates_publication: bool,
) -> Result<()> {
    let mut faults: Vec<_> =
        tables.iter().filter_map(|it| it.check_pullable().err()).map(|it| it.to_string()).collect();
    let sql = "SELECT c.oid::regclass::text, quote_ident(current_user), relowner::regrole::text, pg_has_role(relowner, 'usage'),
                      has_table_privilege(c.oid, 'select'), row_security_active(c.oid),
                      (SELECT min(relid::text) FROM pg_partition_ancestors(c.oid) WHERE relid <> c.oid AND relid::oid = ANY($1))
               FROM pg_class c WHERE c.oid = ANY($1)";
    let relations: Vec<_> = tables.iter().map(|table| table.relation).collect();
    for row in query(client, sql, &[&relations])? {
        let (table, role, owner): (&str, &str, &str) = (row.get(0), row.get(1), row.get(2));
        if !row.get::<_, bool>(3) {
            faults.push(format!(
                "Only the owner of {table} may publish it. Pull as {owner}, or run: ALTER TABLE {table} OWNER TO {role}"
            ));
        } else if !row.get::<_, bool>(4) {
            faults.push(format!("Role {role} may not read {table}. Run: GRANT SELECT ON {table} TO {role}"));
        } else if row.get(5) {
            faults.push(format!("Row security hides rows of {table}. Run: ALTER ROLE {role} BYPASSRLS"));
        }
        if let Some(root) = row.get::<_, Option<&str>>(6) {
            faults.push(format!("{table} is a partition of {root}. A pull can have only one of the two."));
        }
    }
    let sql = "SELECT quote_ident(current_database()), quote_ident(current_user)
               WHERE $1 AND NOT has_database_privilege(current_database(), 'create')";
    for row in query(client, sql, &[&creates_publication])? {
        let (database, role): (&str, &str) = (row.get(0), row.get(1));
        faults.push(format!(
            "Role {role} may not create a publication. Run: GRANT CREATE ON DATABASE {database} TO {role}"
        ));
    }
    refuse(&faults)
}
