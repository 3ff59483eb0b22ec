//! Named objects: finding them, describing them, and the statements that create and change them.

mod clone;
mod columns;
mod create;
mod definition;
mod edit;
mod info;
mod resolve;
mod table;

pub(crate) use create::check_streamable;
pub use create::{StreamOptions, TableOptions};
pub use info::{ObjectInfo, TableInfo};
pub use resolve::ObjectKind;
pub(crate) use resolve::{resolve, stream_of};
pub(crate) use table::Table;

/// The name of the attachment in which a table or a pipe records the files that it has loaded.
pub const LOAD_RECORD: &str = "loads";
