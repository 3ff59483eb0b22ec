//! The statements about each kind of object. `verbs` has what all kinds share.

pub(crate) mod dynamic_tables;
pub(crate) mod event_tables;
pub(crate) mod external_tables;
pub(crate) mod file_formats;
pub(crate) mod pipes;
pub(crate) mod routines;
pub(crate) mod runnable;
pub(crate) mod sequences;
pub(crate) mod stages;
pub(crate) mod streams;
pub(crate) mod tables;
pub(crate) mod tasks;
pub(crate) mod views;
