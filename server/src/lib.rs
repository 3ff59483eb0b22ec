//! Serves a Firn database to Snowflake's drivers. `docs/server.md` describes what they can do, and the limits.

// Each module imports only those before it.

// What the operator chooses.
mod options;
// Why a request failed, as the protocol says it.
mod fault;
// The password and the tokens.
mod secrets;
// The values of a statement's parameters.
mod bindings;
// Rows as the clients read them.
mod results;
// The queries that are running, and the answers that are kept.
mod queries;
// Sessions, each with a thread that runs its statements.
mod sessions;
// Listening, and answering each endpoint.
mod http;

pub use http::{Server, Stopper};
pub use options::{Limits, Options};
pub use secrets::random_password;
