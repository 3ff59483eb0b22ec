//! How long the past is kept, and who holds it.

mod lease;
mod settings;

pub(crate) use lease::{OwnLease, Ticket};
pub(crate) use settings::Retention;
