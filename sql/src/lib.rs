//! Snowflake's SQL for Firn, on DataFusion. `docs/sql.md` lists what it takes.
//!
//! ```
//! use firndb_sql::{Connection, ScalarValue};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let mut sql = Connection::new(&firndb::Database::open(folder.path())?)?;
//! sql.execute("CREATE TABLE orders (id INT, status TEXT)", &[])?;
//! sql.execute("CREATE STREAM changes ON TABLE orders", &[])?;
//! sql.execute("INSERT INTO orders VALUES (?, ?)", &[7.into(), "open".into()])?;
//!
//! let rows = sql.execute("SELECT id, METADATA$ACTION FROM changes", &[])?;
//! let batches = rows.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(ScalarValue::try_from_array(batches[0].column(1), 0)?, "INSERT".into());
//! # Ok(())
//! # }
//! ```

mod binder;
mod catalog;
mod connection;
mod copy;
mod error;
mod execution;
mod external;
mod formats;
mod functions;
#[doc(hidden)]
pub mod health;
mod lakes;
mod pipes;
mod providers;
mod results;
mod rows;
mod runner;
mod session;
mod stages;
mod streams;
mod syntax;
mod tasks;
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
pub use runner::{Event, Runner, Stopper};
pub use streams::StreamChanges;
pub use syntax::{Script, ScriptStatement};
pub use writing::defaults::attach;
