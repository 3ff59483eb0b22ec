//! The name of the target's table, and running statements for it.

use std::fmt;

use firndb::{Error, Result, code};
use postgres::types::ToSql;
use postgres::{Client, GenericClient, IsolationLevel, Row, Transaction};

use crate::postgres::{failure, identifier};

/// PostgreSQL would cut a longer name short.
const LONGEST_NAME: usize = 63;
/// The table of positions, and the trigger and its function.
pub(super) const BOOKKEEPING: &str = "_firn_pushes";

/// It prints as its full name in SQL, which no temporary table can shadow.
pub(super) struct Table {
    pub schema: String,
    pub name: String,
}

/// What is wrong with a name, if PostgreSQL wouldn't keep it as it is.
pub(super) fn name_fault(name: &str) -> Option<&'static str> {
    match name.len() {
        0 => Some("an empty name"),
        length if length > LONGEST_NAME => Some("a name of over 63 bytes"),
        _ => name.contains('\0').then_some("a name with a NUL"),
    }
}

impl Table {
    pub fn new(schema: &str, name: &str) -> Result<Self> {
        if let Some(fault) =
            name_fault(name).or((name == BOOKKEEPING).then_some("the name of the table of positions"))
        {
            let message = format!(
                "The table {name:?} has {fault}, so PostgreSQL can't take it. Give another target table."
            );
            return Err(Error::coded(code::BAD_OPTION_VALUE, message));
        }
        Ok(Self { schema: schema.to_owned(), name: name.to_owned() })
    }

    /// The full name of the table of positions, and of the trigger's function.
    pub fn bookkeeping(&self) -> String {
        format!("{}.{BOOKKEEPING}", identifier(&self.schema))
    }

    pub fn failure(&self, error: &postgres::Error) -> Error {
        failure(&format!("push to the table {self} in PostgreSQL"), error)
    }

    /// Starts a write. Each of its statements sees what was committed before it, so a state that is read under a lock is the latest.
    pub fn begin<'a>(&self, client: &'a mut Client) -> Result<Transaction<'a>> {
        let started = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted).start();
        started.map_err(|error| self.failure(&error))
    }

    /// Runs any number of statements.
    pub fn run(&self, client: &mut impl GenericClient, sql: &str) -> Result<()> {
        client.batch_execute(sql).map_err(|error| self.failure(&error))
    }

    /// Runs one statement, and returns how many rows it wrote.
    pub fn write(&self, client: &mut impl GenericClient, sql: &str) -> Result<u64> {
        client.execute(sql, &[]).map_err(|error| self.failure(&error))
    }

    pub fn query(
        &self,
        client: &mut impl GenericClient,
        sql: &str,
        values: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>> {
        client.query(sql, values).map_err(|error| self.failure(&error))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", identifier(&self.schema), identifier(&self.name))
    }
}
