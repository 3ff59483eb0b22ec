//! The changes between two points, without a stream.

use std::sync::Arc;

use firndb_format::log::Stamp;

use super::Changes;
use super::delta::Span;
use crate::past::Past;
use crate::{Error, Name, Point, Result, Snapshot};

/// Reading changes without a stream.
impl Snapshot {
    /// What a standard stream that started at `start` would give at `end`, or now.
    pub fn changes(&self, table: impl Into<Name>, start: Point, end: Option<Point>) -> Result<Changes<()>> {
        self.between(&table.into(), start, end, false)
    }

    /// The same for an append-only stream.
    pub fn appends(&self, table: impl Into<Name>, start: Point, end: Option<Point>) -> Result<Changes<()>> {
        self.between(&table.into(), start, end, true)
    }

    fn between(
        &self,
        table: &Name,
        start: Point,
        end: Option<Point>,
        append_only: bool,
    ) -> Result<Changes<()>> {
        let past = Past::of(self, table)?;
        crate::catalog::check_streamable(past.table.columns())?;
        let resolve = |point| if append_only { past.resolve_for_appends(point) } else { past.resolve(point) };
        let (start, end) = (resolve(start)?, end.map_or(Ok(past.latest()), resolve)?);
        if end.version < start.version {
            let message = format!(
                "The end of the changes, version {}, is before their start, version {}.",
                end.version, start.version
            );
            return Err(Error::invalid(message).with_code(crate::error::code::NOT_RETAINED));
        }
        let span = past.span(start, end, append_only)?;
        Ok(Changes::new(Arc::clone(&self.pin), past.table, span, ()))
    }
}

impl Past<'_> {
    /// An append-only stream holds nothing from before the first insert that it has yet to give.
    fn resolve_for_appends(&self, start: Point) -> Result<Stamp> {
        let kept = self.table.rows.head.horizon.kept;
        let has_all_inserts =
            |kept: &Stamp| self.offset_of(start).is_some_and(|offset| kept.totals.last_insert <= offset);
        self.resolve(start).or_else(|refusal| kept.filter(has_all_inserts).ok_or(refusal))
    }

    pub(super) fn span(&self, start: Stamp, end: Stamp, append_only: bool) -> Result<Span> {
        let last = (start != end)
            .then(|| self.versions().first(start.sequence, |stamp| stamp.version >= end.version));
        Ok(Span::Versions { after: start.sequence, last: last.transpose()?.flatten(), append_only })
    }

    /// The net changes since a version, with all the columns.
    pub(crate) fn changed_since(
        &self,
        pin: &Arc<crate::engine::Pin>,
        start: Stamp,
    ) -> Result<impl Iterator<Item = Result<super::ChangedRows>> + use<>> {
        let (pin, table) = (Arc::clone(pin), self.table.clone());
        let windows = self.span(start, self.latest(), false)?.windows(Arc::clone(&pin), table.clone());
        Ok(windows.map(move |window| window?.read(&pin.engine.store, table.columns(), table.columns())))
    }
}
