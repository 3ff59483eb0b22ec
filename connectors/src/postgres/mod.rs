//! Connections to PostgreSQL, and its types, for pulls and pushes alike.

mod errors;
mod password_file;
mod server;
mod sql;
mod tls;
mod url;

pub(crate) use errors::failure;
pub(crate) use server::Server;
pub(crate) use sql::{SESSION_SETTINGS, identifier, literal};
