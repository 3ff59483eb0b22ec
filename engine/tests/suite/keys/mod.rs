//! Enforced keys, indexes, ordered scans and clustering, and the writes of a service.

mod costs;
mod enforced;
mod ordered;
mod writes;
