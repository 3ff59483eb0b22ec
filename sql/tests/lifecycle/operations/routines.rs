//! A sequence and a function in each schema. No number is given twice, and a clone's function reads the clone's table.

use super::{Family, nothing_more};
use crate::world::World;

pub const FAMILY: Family =
    Family { operations: operations![draw_ticket: 2], outcomes: &[], check: nothing_more };

pub fn create_routines(world: &mut World) {
    world.sql("CREATE SEQUENCE tickets");
    world.sql("CREATE FUNCTION deliveries() RETURNS INT AS 'SELECT COUNT(*) FROM d.s.delivered'");
}

/// The number is spent even if its transaction rolls back.
fn draw_ticket(world: &mut World) -> Option<()> {
    world.sql("BEGIN");
    let row = world.sql("SELECT tickets.NEXTVAL, deliveries()").rows.remove(0);
    let end = world.pick(&["COMMIT", "ROLLBACK"]);
    world.sql(end);
    let (ticket, deliveries) = row.split_once(' ').unwrap();
    let (ticket, schema) = (ticket.parse().unwrap(), world.schema());
    assert!(ticket > schema.last_ticket, "ticket {ticket} came after {}", schema.last_ticket);
    assert_eq!(deliveries, schema.delivered.len().to_string());
    schema.last_ticket = ticket;
    Some(())
}
