//! The definitions of views, stages, pipes, tasks and their kin, and the tables that such objects keep.
//!
//! The log holds every definition in one [`Envelope`]: its kind, its version, the IDs of the objects that it refers to, and
//! its fields as bytes. So the engine can clone, verify and back up an object whose kind it doesn't know, and a new kind or
//! version needs no new tag in the log.
//!
//! | to add | do this, and say so in `SPEC.md` |
//! |---|---|
//! | a kind | Write its struct with `record!` in `definitions.rs`, and give it a line in `kinds.rs`. |
//! | a field | Put it last in its struct, as `name: Type = since N`, and raise the kind's version in `kinds.rs` to `N`. |
//! | a reference | Give a field the type [`ObjectId`](crate::ObjectId). |
//! | a hidden table, or a new version of one | Declare it in `hidden_tables.rs`. |
//!
//! The first release stored these objects as text and properties. [`released`] reads those into the same values.

mod definitions;
mod dynamic_tables;
mod envelope;
mod fields;
pub mod hidden_tables;
mod kinds;
pub(crate) mod object;
pub mod released;
mod routines;
pub(crate) mod table;
mod transfers;

pub use definitions::*;
pub use dynamic_tables::*;
pub use envelope::{Envelope, NOTHING};
pub use kinds::{Kind, Typed};
pub use routines::*;
pub use transfers::*;
