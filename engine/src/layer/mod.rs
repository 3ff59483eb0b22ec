//! What the layers above the engine need of it: the SQL layer, the `firn` command and the Python package.
//!
//! A program that only has tables and streams needs nothing here. These calls may change from one release to the next.

pub mod composite_streams;
pub mod definitions;
pub mod dynamic_tables;
pub mod evolution;
pub mod features;
pub mod folder;
pub mod following;
pub mod found_rows;
pub mod hidden_tables;
pub mod inspecting;
pub mod locks;
pub mod planning;
pub mod stage_files;
pub mod storage;
pub mod temporary;
pub mod values;

pub use crate::base::parallel::map as map_in_parallel;
pub use crate::base::{NameMatch, PerProcess};
#[cfg(feature = "s3")]
pub use crate::bucket::Bucket;
