//! A view's changes, worked out from those of its tables.
//!
//! 1. [`tracked`] binds the view, and chooses one of two ways to its old and new rows.
//! 2. If [`shape`] finds only projections, filters, inner joins and UNION ALL, [`terms`] plans the view again for each table that
//!    changed, with its delta in the table's place. That streams a change of any size, and can give only the appends.
//! 3. Otherwise [`by_rules`] uses the rules that keep dynamic tables.
//! 4. [`pairing`] matches old rows with new ones by their IDs, and drops the pairs that are equal.
//!
//! A stream does all this in a time [`zone`] of its own.

mod by_rules;
mod pairing;
mod shape;
mod terms;
mod tracked;
mod zone;

use firndb::layer::composite_streams;
use firndb::{Name, ObjectInfo, ObjectKind, Point, StreamInfo, code};

pub use tracked::TrackedView;
pub use zone::{TIME_ZONE, time_zone_of_stream};

use super::{Binder, Relation};
use crate::{Error, Raise, Result};
use terms::{Delta, Plan};
use tracked::Method;

/// The property in which a stream keeps its view's [`TrackedView::functions`].
pub const FUNCTIONS: &str = "view_functions";

/// Which of a view's changes are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Difference,
    Appends,
    /// All the rows that the view had at the start.
    InitialRows,
}

impl Wanted {
    fn of(append_only: bool) -> Self {
        if append_only { Self::Appends } else { Self::Difference }
    }
}

impl Binder<'_> {
    /// The CHANGES clause.
    pub(super) fn view_range(
        &mut self,
        view: &ObjectInfo,
        append_only: bool,
        start: Point,
        end: Option<Point>,
    ) -> Result<Relation> {
        let view = self.tracked_view(view)?;
        let starts = view.tables().map(|table| (table.clone(), start)).collect();
        self.view_changes(&view, Wanted::of(append_only), starts, end)
    }

    /// The rows of a stream on a view.
    pub(super) fn view_stream(&mut self, stream: &StreamInfo, view: &ObjectInfo) -> Result<Relation> {
        let view = self.in_zone_of(stream, |binder| binder.followed_view(stream, view))?;
        let mut starts = Vec::new();
        for part in stream.parts() {
            if let Some(table) = part.source().filter(|source| source.kind() == ObjectKind::Table) {
                starts.push((table, part.offset()?));
                self.streams.push(part.name());
            }
        }
        let wanted =
            if stream.has_initial_rows() { Wanted::InitialRows } else { Wanted::of(stream.is_append_only()) };
        self.view_changes(&view, wanted, starts, stream.end())
    }

    /// The stream's view, if its names still mean what they did when the stream was created.
    pub fn followed_view(&mut self, stream: &StreamInfo, view: &ObjectInfo) -> Result<TrackedView> {
        stream.offset()?;
        let broken = |cause: String| {
            let (stream, view) = (stream.name(), view.name());
            let message = format!("Stream {stream} is broken, since its view {view} {cause}");
            Error::new(code::STALE_STREAM, message)
        };
        let followed: Vec<_> = stream.parts().iter().filter_map(StreamInfo::source).collect();
        let view = self.tracked_view_over(view, Some(followed.iter().map(ObjectInfo::id).collect()));
        let view = view.map_err(|error| broken(format!("can't be read. {error}")))?;
        if !view.under.iter().map(ObjectInfo::id).eq(followed.iter().map(ObjectInfo::id)) {
            let names = |objects: &[ObjectInfo]| {
                objects.iter().map(|object| object.name().to_string()).collect::<Vec<_>>().join(", ")
            };
            let (now, then) = (names(&view.under), names(&followed));
            return Err(broken(format!(
                "now reads {now}, and the stream follows {then}. Put the names back, or create the stream again."
            )));
        }
        if view.functions.as_ref() != stream.properties().get(FUNCTIONS) {
            return Err(broken(
                "calls a function that has changed. Put the function back, or create the stream again."
                    .to_owned(),
            ));
        }
        Ok(view)
    }

    fn view_changes(
        &mut self,
        view: &TrackedView,
        wanted: Wanted,
        starts: Vec<(ObjectInfo, Point)>,
        end: Option<Point>,
    ) -> Result<Relation> {
        if wanted == Wanted::Appends {
            view.require_appends()?;
        }
        let mut deltas = std::collections::BTreeMap::new();
        for (table, start) in starts {
            deltas.insert(table.id(), self.delta(&table.name(), wanted, start, end, view)?);
        }
        let terms = match &view.method {
            Method::Terms(terms) => terms,
            Method::Rules(rules) if wanted == Wanted::InitialRows => {
                let old =
                    |id| deltas.get(&id).and_then(|delta| delta.old.clone()).ok_or_else(by_rules::unopened);
                return self.inserted(view, vec![by_rules::all_rows(&rules.1, "INSERT", old)?]);
            }
            Method::Rules(rules) => {
                return self.rows_by_rules(rules, &deltas).and_then(|sides| self.paired(view, sides));
            }
        };
        let mut plan = Plan { binder: self, view: terms, deltas: &deltas };
        match wanted {
            Wanted::InitialRows => plan.initial_rows().and_then(|rows| self.inserted(view, vec![rows])),
            Wanted::Appends => plan.appends().and_then(|terms| self.inserted(view, terms)),
            Wanted::Difference => plan.old_and_new().and_then(|terms| self.paired(view, terms)),
        }
    }

    /// Opens no version of the table that won't be read: an append-only stream may not hold the old one.
    fn delta(
        &self,
        table: &Name,
        wanted: Wanted,
        start: Point,
        end: Option<Point>,
        view: &TrackedView,
    ) -> Result<Delta> {
        let (snapshot, is_joined) = (&self.snapshot, view.has_join());
        let reads_old = is_joined && matches!(view.method, Method::Terms(_));
        let changes = match wanted {
            Wanted::Difference => Some(snapshot.changes(table, start, end)?),
            Wanted::Appends => Some(snapshot.appends(table, start, end)?),
            Wanted::InitialRows => None,
        };
        let new = || {
            end.map_or_else(
                || composite_streams::committed_table(snapshot, table),
                |end| snapshot.table_at(table, end),
            )
        };
        Ok(Delta {
            name: table.clone(),
            start,
            changes: changes.filter(|changes| !changes.spans_no_version()),
            old: (reads_old || wanted == Wanted::InitialRows)
                .then(|| snapshot.table_at(table, start))
                .transpose()?,
            new: (is_joined && wanted == Wanted::Difference).then(new).transpose()?,
        })
    }
}
