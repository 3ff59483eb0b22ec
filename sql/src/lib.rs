//! Snowflake's SQL for Firn, on DataFusion.

mod binder;
mod catalog;
mod connection;
mod error;
mod execution;
mod functions;
mod providers;
mod results;
mod rows;
mod session;
mod syntax;
mod temporary;
mod values;
mod writing;

pub use connection::Connection;
pub use datafusion;
pub use datafusion::common::ScalarValue;
pub use error::{Error, Result};
pub use execution::Canceller;
pub use providers::{register_tables, table_provider};
pub use rows::Rows;
pub use syntax::{Script, ScriptStatement};
