//! Jumps of the clock.

use std::time::Duration;

use firndb::Clock;

use super::{Family, nothing_more, rows};
use crate::world::World;

pub const FAMILY: Family = Family {
    operations: operations![hours_pass: 2, days_pass: 1, clock_jumps_back: 1],
    outcomes: &[],
    check: nothing_more,
};

/// Often past the default retention.
fn hours_pass(world: &mut World) -> Option<()> {
    let hours = world.pick(&[2, 9, 25]);
    world.pass_hours(hours);
    Some(())
}

/// Past every retention, and sometimes past the time for which a stream holds its changes.
fn days_pass(world: &mut World) -> Option<()> {
    let days = world.pick(&[4, 8, 15, 15]);
    world.pass_hours(days * 24);
    Some(())
}

/// The database's time stands at its last commit, and so does the model's, until time next passes.
fn clock_jumps_back(world: &mut World) -> Option<()> {
    rows::insert(world)?;
    let hours = world.pick(&[1, 30, 1000]);
    world.note(format_args!("the clock goes back by {hours} hours"));
    world.clock.set(world.clock.now() - Duration::from_secs(hours * 3600));
    Some(())
}
