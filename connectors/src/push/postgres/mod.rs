//! The target `postgresql://`: a table in the session's current schema.
//!
//! `position` keeps the table's position and notices others' writes, `columns` shapes the table, `rows` writes it in bulk, and
//! `values` has the types and their text.

mod columns;
mod position;
mod rows;
mod table;
mod values;

use arrow::array::RecordBatch;
use firndb::{Error, Result, code};
use postgres::Client;

use self::table::Table;
use super::target::{ChangeBatch, ChangeKind, Delivery, Outcome, Resync, State, Target};
use crate::postgres::{Server, failure};

struct Postgres {
    client: Client,
    table: Table,
}

pub(super) fn open(url: &str, table: &str) -> Result<Box<dyn Target>> {
    let server = Server::parse(url)?;
    let mut client = server.connect()?;
    // The stream lets go of what a commit has delivered, so that commit must be durable.
    let query = "SELECT current_schema()::text, \
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END";
    let row = client.query_one(query, &[]).map_err(|error| failure("find the current schema", &error))?;
    let Some(schema) = row.get::<_, Option<String>>(0) else {
        let message = format!("No schema in the search_path of {} exists. Create one.", server.address());
        return Err(Error::coded(code::EXECUTION, message));
    };
    Ok(Box::new(Postgres { client, table: Table::new(&schema, table)? }))
}

fn inserts(rows: Result<RecordBatch>) -> Result<ChangeBatch> {
    rows.map(|rows| ChangeBatch { kinds: vec![ChangeKind::Insert; rows.num_rows()], rows })
}

impl Target for Postgres {
    fn state(&mut self) -> Result<State> {
        position::state(&mut self.client, &self.table)
    }

    fn deliver(&mut self, delivery: Delivery<'_>) -> Result<Outcome> {
        let (table, layout) = (&self.table, delivery.layout);
        let definitions = columns::definitions(layout)?;
        if delivery.expected.is_none() {
            position::prepare(&mut self.client, table)?;
        }
        let mut transaction = table.begin(&mut self.client)?;
        let written = match (position::lock(&mut transaction, table)?, delivery.expected) {
            (State::Missing, None) => {
                let written = rows::create(&mut transaction, table, layout, &definitions, delivery.rows)?;
                position::watch(&mut transaction, table)?;
                written
            }
            (State::At(found), Some(expected)) if found == *expected => {
                columns::change(&mut transaction, table, delivery.columns)?;
                rows::apply(&mut transaction, table, layout, &definitions, delivery.rows)?
            }
            _ => return Ok(Outcome::Lost),
        };
        position::commit(transaction, table, delivery.next)?;
        Ok(Outcome::Written(written))
    }

    fn resync(&mut self, resync: Resync<'_>) -> Result<Outcome> {
        let (table, layout, rows) = (&self.table, resync.layout, &mut resync.rows.map(inserts));
        let definitions = columns::definitions(layout)?;
        position::prepare(&mut self.client, table)?;
        let mut transaction = table.begin(&mut self.client)?;
        let state = position::lock(&mut transaction, table)?;
        let found = match &state {
            State::At(found) | State::ChangedByOthers(found, _) => Some(found),
            State::Missing | State::Foreign => None,
        };
        if found != resync.expected {
            return Ok(Outcome::Lost);
        }
        let written = if state == State::Missing {
            rows::create(&mut transaction, table, layout, &definitions, rows)?
        } else {
            // The trigger may be gone, so only this lock keeps other writers out.
            table.run(&mut transaction, &format!("LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE"))?;
            let has_key = columns::conform(&mut transaction, table, layout)?;
            rows::mirror(&mut transaction, table, layout, &definitions, has_key, rows)?
        };
        position::watch(&mut transaction, table)?;
        position::commit(transaction, table, resync.next)?;
        Ok(Outcome::Written(written))
    }
}
