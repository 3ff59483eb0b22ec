//! The properties that only SQL reads.

use firndb::ObjectInfo;
use firndb::layer::definitions::{Constraints, Typed, View, released};

pub const CLUSTER_BY: &str = "cluster_by";
pub const EVENT: &str = firndb::property::EVENT;
/// On the account or a database: the full name of the table that gets its events.
pub const EVENT_TABLE: &str = "event_table";
/// `true` on an interactive table.
pub const INTERACTIVE: &str = "firn.interactive";
/// The least severe message of `SYSTEM$LOG` that is kept.
pub const LOG_LEVEL: &str = "log_level";
/// The same for the outcomes of tasks, pipes and refreshes.
pub const LOG_EVENT_LEVEL: &str = "log_event_level";
/// `true` on a table whose last enforced key SQL dropped, so that the key which replaces it is enforced too.
pub const WAS_HYBRID: &str = "firn.was_hybrid";
/// On a table: a JSON object that has, for each foreign key that named the columns it refers to, their IDs.
pub const REFERRED_COLUMNS: &str = "firn.referred_columns";
pub const SECURE: &str = "secure";
pub const TRANSIENT: &str = "transient";

/// Whether TBLPROPERTIES neither shows nor sets the key: it is one of these, the engine's own, or one in which the first
/// release kept part of a definition.
pub fn is_internal(key: &str) -> bool {
    let key = key.to_lowercase();
    [CLUSTER_BY, SECURE, TRANSIENT].contains(&key.as_str())
        || key.starts_with("firn.")
        || [View::KIND, Constraints::KIND].into_iter().any(|kind| released::is_part_of(kind, &key))
}

pub(crate) fn is_on(object: &ObjectInfo, key: &str) -> bool {
    object.properties().get(key).is_some_and(|value| value == "true")
}
