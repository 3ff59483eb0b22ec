//! Reading a table: whole, by filter, by key, in the order of a key, or by row ID.

mod access;
mod batches;
mod constraints;
mod filter;
mod filter_message;
mod gathered;
mod get;
mod in_order;
mod inline_rows;
mod keys;
mod locate;
mod lookup;
mod ordered_scan;
mod predicate;
mod read_ahead;
mod scan;
mod search;
mod sieve;
mod sorted_file;
mod statistics;

pub(crate) use access::Access;
pub use batches::Batches;
pub(crate) use batches::{Job, assemble};
pub(crate) use constraints::KeyRange;
pub use filter::{Filter, Value};
pub(crate) use gathered::Gathered;
use gathered::Place;
pub use get::IntoKey;
pub(crate) use get::{get, spelled};
pub(crate) use in_order::InOrder;
pub(crate) use keys::KeySet;
pub(crate) use locate::{find_by_ids, locate, row_id_column};
pub(crate) use lookup::{Found, by_reading, lookup, lookup_cost};
pub(crate) use predicate::Predicate;
pub(crate) use scan::TableScan;
pub use scan::{ROW_ID_COLUMN, ScanEstimate};
pub use sieve::Sieve;
pub(crate) use sorted_file::{NO_ORDER, OrderKey};
pub use statistics::{ColumnStatistics, Sample};
#[cfg(feature = "serde")]
pub(crate) use {filter::in_column_type, predicate::parsed};
