//! Binding a view for its changes, and choosing how they are worked out.

use std::collections::BTreeSet;

use datafusion::logical_expr::LogicalPlan;
use firndb::{ACTION_COLUMN, IS_UPDATE_COLUMN, ObjectInfo, ObjectKind, ROW_ID_COLUMN, code};

use super::shape::{Shape, Shaper};
use crate::binder::tracking::{Purpose, Tracking, untrackable};
use crate::binder::{Binder, Relation};
use crate::incremental::{Circuit, Tracer};
use crate::{Error, Raise, Result};

/// A view whose changes can be worked out.
pub struct TrackedView {
    /// The tables and views that it reads, each once, in the order in which its text comes to them.
    pub under: Vec<ObjectInfo>,
    /// A digest of the stored functions that it calls, if it calls any.
    pub functions: Option<String>,
    pub(super) relation: Relation,
    pub(super) method: Method,
}

pub(super) enum Method {
    /// Each row is made of one row of each table that it joins, so the changes are themselves a plan.
    Terms(Terms),
    /// The rules of `incremental`, and the plan for all the rows. Both end in a column of row IDs.
    Rules(Box<(Circuit, LogicalPlan)>),
}

pub(super) struct Terms {
    pub shape: Shape,
    /// The ID of each scan's table, by the scan's number.
    pub scans: Vec<u64>,
    pub has_join: bool,
}

impl TrackedView {
    /// Whether its changes need more of the tables than their deltas.
    pub fn has_join(&self) -> bool {
        !matches!(self.method, Method::Terms(Terms { has_join: false, .. }))
    }

    /// Refuses to give only the inserts of a view in which a table's new row can change or remove others.
    pub fn require_appends(&self) -> Result<()> {
        let message = "APPEND_ONLY is not supported on this view, since a new row of its tables can change or remove others. \
                       It takes projections, filters, inner joins and UNION ALL of tables.";
        if matches!(self.method, Method::Terms(_)) {
            Ok(())
        } else {
            Err(Error::new(code::UNSUPPORTED, message))
        }
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &ObjectInfo> {
        self.under.iter().filter(|object| object.kind() == ObjectKind::Table)
    }
}

impl Binder<'_> {
    /// Binds a view for its changes, and refuses one whose changes can't be worked out.
    pub fn tracked_view(&mut self, view: &ObjectInfo) -> Result<TrackedView> {
        self.tracked_view_over(view, None)
    }

    /// Binds a view for the changes of a stream, given the IDs of the objects that the stream follows.
    pub(super) fn tracked_view_over(
        &mut self,
        view: &ObjectInfo,
        followed: Option<BTreeSet<u64>>,
    ) -> Result<TrackedView> {
        let start = Tracking { purpose: Purpose::ViewChanges, followed, ..Tracking::default() };
        let (relation, tracking) = self.bind_tracking(start, |binder| binder.view(view))?;
        let (relation, method) =
            self.method_for(relation, &tracking).map_err(|error| error.in_view(&view.name()))?;
        let functions = (!tracking.functions.is_empty())
            .then(|| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(tracking.bodies.as_bytes())));
        Ok(TrackedView { under: tracking.objects, functions, relation, method })
    }

    fn method_for(&mut self, relation: Relation, tracking: &Tracking) -> Result<(Relation, Method)> {
        let is_reserved = |name: &&String| {
            [ACTION_COLUMN, IS_UPDATE_COLUMN, ROW_ID_COLUMN].iter().any(|own| own.eq_ignore_ascii_case(name))
        };
        if let Some(name) = relation.attributes.iter().map(|attribute| &attribute.name).find(is_reserved) {
            return Err(untrackable(format!("a column named {name}")));
        } else if tracking.scans.is_empty() {
            return Err(untrackable("no table"));
        }
        let mut shaper = Shaper::new(&tracking.scans);
        if let Some(shape) = shaper.shape(&relation.plan) {
            return Ok((
                relation,
                Method::Terms(Terms { shape, scans: shaper.scans, has_join: shaper.has_join }),
            ));
        }
        let relation = self.project(relation.plan.clone(), relation.outputs())?;
        let plan = Tracer::new(&tracking.scans).traced(relation.plan.clone(), false)?;
        match self.environment.simplified(plan.clone()).and_then(|simple| Circuit::new(&simple, false)) {
            Ok(circuit) => Ok((relation, Method::Rules(Box::new((circuit, plan))))),
            Err(error) if error.class() == code::UNSUPPORTED => Err(untrackable(error.cause())),
            Err(error) => Err(error),
        }
    }
}
