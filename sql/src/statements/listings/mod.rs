//! Objects and columns as SHOW, DESCRIBE and the system's views list them.

pub(crate) mod columns;
pub(crate) mod entry;
pub(crate) mod history_filter;
pub(crate) mod keys;
pub(crate) mod system_views;
