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

// Each module imports only those before it.

// Running a plan on DataFusion, and the rows that a statement gives.
mod execution;
// What each kind of object stores, and how a query reads it.
mod objects;
// What a connection remembers between statements.
mod session;
// Bringing dynamic tables up to date.
mod refresh;
// Running each statement.
mod statements;
// The way in for programs.
mod connection;
// The runner of pipes and tasks, and the checks of their health.
mod pipelines;

pub use connection::{Connection, StreamChanges, attach};
pub use datafusion;
pub use datafusion::common::ScalarValue;
pub use execution::{Canceller, Rows, StatementKind};
pub use firndb_connectors::stages::confinement::confine;
pub use firndb_query::error::{Error, Place, Result};
pub use firndb_query::providers::{register_tables, table_provider};
pub use firndb_query::syntax::{Script, ScriptStatement};
pub use pipelines::health;
pub use pipelines::runner::{Runner, Stopper};
pub use statements::event::Event;

/// Pulls from PostgreSQL, and pushes to Delta Lake, PostgreSQL and SQLite, which [`Connection::push`] runs.
pub mod transfers {
    #[cfg(feature = "postgres")]
    pub use firndb_connectors::pull;
    pub use firndb_connectors::push;
    pub use firndb_connectors::transfer::{Control, Step};
}

/// What Firn's server and its Python package need besides. These calls may change from one release to the next.
pub mod layer {
    pub use crate::connection::{conditions, served, with_frames};
}
