//! Finding the versions that replace rows without updating them, as an overwrite does.

use super::runs::{Side, net_runs};
use super::{Token, Versions};
use crate::{Result, Snapshot};

impl Snapshot {
    /// A version that both removes and adds rows, from `after`, or else from the stream's offset, up to `end`.
    #[doc(hidden)]
    pub fn replacement_between(&self, after: Option<&Token>, end: &Token) -> Result<Option<u64>> {
        let stream = after.map_or_else(|| self.stream_of_token(end), |after| self.stream_after(after))?;
        let (table, _) = stream.readable()?;
        let versions = Versions::new(&self.pin.engine.log, table.object.id, &table.rows.head);
        let Some(last) = versions.last(|stamp| stamp.sequence <= end.end)? else { return Ok(None) };
        let start = stream.definition.offset;
        if last.totals.last_change <= start {
            return Ok(None);
        }
        // Versions before the horizon changed no rows that the stream needs, and may have left the log.
        let start = start.max(table.rows.head.horizon.kept.unwrap_or_default().sequence);
        let last = versions.first(start, |stamp| stamp.version >= last.version)?;
        for entry in versions.back_from(last, start) {
            let entry = entry?;
            let version = entry.stamp.version.0;
            let runs = net_runs(std::iter::once(Ok(entry)))?;
            if [Side::Removed, Side::Added].iter().all(|side| runs.iter().any(|run| run.side == *side)) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }
}
