//! Debezium's change events in JSON. `write` makes them of a stream's changes, `events` reads them, and `types` turns the values
//! that Kafka Connect encodes into the text that every other format has.

mod events;
mod types;
mod write;

pub(crate) use self::events::{Event, Events, Image, Operation};
pub(super) use self::write::DebeziumEncoder;
