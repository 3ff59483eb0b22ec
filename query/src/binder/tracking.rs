//! Binding a query so as to learn what lies under it, and to refuse what leaves no trace in its plan.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::TableReference;
use datafusion::logical_expr::LogicalPlan;
use firndb::{ObjectInfo, ObjectKind, TableInfo, code};

use super::{Binder, Relation};
use crate::{Error, Raise, Result};

/// Functions whose values depend on more than their arguments. Most are constants by the time that there is a plan.
#[rustfmt::skip]
const UNSTABLE: &[&str] = &[
    "GETDATE", "GET_DDL", "LAST_QUERY_ID", "LOCALTIME", "LOCALTIMESTAMP", "NOW", "RANDOM", "SEQ1", "SEQ2", "SEQ4", "SEQ8", "SYSDATE",
    "SYSTIMESTAMP", "UUID_STRING",
];
const UNSTABLE_PREFIXES: [&str; 2] = ["CURRENT_", "SYSTEM$"];

/// What has been bound so far under a view or a dynamic table.
#[derive(Default)]
pub(super) struct Tracking {
    pub purpose: Purpose,
    /// The IDs of the temporary objects that the query may read. Absent if it may read any.
    pub followed: Option<BTreeSet<u64>>,
    pub objects: Vec<ObjectInfo>,
    /// The stored functions that it calls, and what their results depend on as text.
    pub functions: Vec<ObjectInfo>,
    pub bodies: String,
    /// Each scan's table.
    pub scans: HashMap<TableReference, TableInfo>,
    /// The first construct whose value can change while the tables stay the same.
    pub unstable: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Purpose {
    /// Only the objects are wanted.
    #[default]
    Objects,
    ViewChanges,
    DynamicTable,
}

pub(super) fn untrackable(construct: impl std::fmt::Display) -> Error {
    let message = format!(
        "Change tracking is not supported on a view with {construct}. It must read only tables and views, with deterministic functions."
    );
    Error::new(code::UNSUPPORTED, message)
}

impl Binder<'_> {
    /// The tables and views that any view reads.
    pub fn under_view(&mut self, view: &ObjectInfo) -> Result<Vec<ObjectInfo>> {
        Ok(self.bind_tracking(Tracking::default(), |binder| binder.view(view))?.1.objects)
    }

    pub(super) fn bind_tracking(
        &mut self,
        start: Tracking,
        bind: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<(Relation, Tracking)> {
        let outer = self.tracking.replace(start);
        let relation = bind(self);
        let mut tracking = std::mem::replace(&mut self.tracking, outer).unwrap_or_default();
        let mut seen = BTreeSet::new();
        tracking.objects.retain(|object| seen.insert(object.id()));
        Ok((relation?, tracking))
    }

    /// Whether the object is a temporary one that the stream being bound doesn't follow. A stream is the same for
    /// every session, so such an object hides nothing from it.
    pub(super) fn is_unfollowed_temporary(&self, object: &ObjectInfo) -> bool {
        let followed = self.tracking.as_ref().and_then(|tracking| tracking.followed.as_ref());
        object.is_temporary() && followed.is_some_and(|followed| !followed.contains(&object.id()))
    }

    /// Notes what FROM has just named.
    pub(super) fn track(&mut self, object: &ObjectInfo, relation: &Relation) -> Result<()> {
        let Some(tracking) = &mut self.tracking else { return Ok(()) };
        match (object.kind(), &relation.plan) {
            (ObjectKind::Table, LogicalPlan::TableScan(scan)) => {
                tracking.scans.extend(object.as_table().map(|table| (scan.table_name.clone(), table)));
            }
            (ObjectKind::View, _) => {}
            (kind, _) => {
                return self.require_trackable(format!(
                    "the {} {}",
                    kind.to_string().to_lowercase(),
                    object.name()
                ));
            }
        }
        tracking.objects.push(object.clone());
        Ok(())
    }

    /// Refuses a construct, inside a query whose changes are wanted.
    pub fn require_trackable(&self, construct: impl std::fmt::Display) -> Result<()> {
        match self.tracking.as_ref().map(|tracking| tracking.purpose) {
            Some(Purpose::ViewChanges) => Err(untrackable(construct)),
            Some(Purpose::DynamicTable) => Err(Error::new(
                code::UNSUPPORTED,
                format!(
                    "A dynamic table can't have a query with {construct}. It may read tables, views and other dynamic tables."
                ),
            )),
            _ => Ok(()),
        }
    }

    /// A view's changes can't have such a construct, and a dynamic table with one is always refreshed in full.
    pub(super) fn note_unstable(&mut self, construct: &str) -> Result<()> {
        match &mut self.tracking {
            Some(tracking) if tracking.purpose == Purpose::ViewChanges => return Err(untrackable(construct)),
            Some(tracking) => _ = tracking.unstable.get_or_insert_with(|| construct.to_owned()),
            None => {}
        }
        Ok(())
    }

    pub(super) fn require_stable(&mut self, function: &str) -> Result<()> {
        let is_unstable =
            UNSTABLE.contains(&function) || UNSTABLE_PREFIXES.iter().any(|start| function.starts_with(start));
        if is_unstable { self.note_unstable(&format!("the function {function}")) } else { Ok(()) }
    }
}
