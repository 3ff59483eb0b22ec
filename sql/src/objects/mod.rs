//! What each kind of object stores, and how a query reads it. A new kind of object has its stored definition in
//! `format/src/objects/`, a module here, and its statements in `statements/kinds/`.

pub(crate) mod clustering;
pub(crate) mod constraints;
pub(crate) mod dynamic_tables;
pub(crate) mod event_tables;
pub(crate) mod external_tables;
pub(crate) mod file_formats;
mod hidden_rows;
pub(crate) mod load_records;
pub(crate) mod lookup;
pub(crate) mod pipes;
pub(crate) mod properties;
pub(crate) mod property_keys;
pub(crate) mod pulls;
pub(crate) mod qualifiers;
pub(crate) mod reserved;
pub(crate) mod routines;
pub(crate) mod sequences;
pub(crate) mod stages;
pub(crate) mod stream_sources;
pub(crate) mod table_forms;
pub(crate) mod tables;
pub(crate) mod tasks;
