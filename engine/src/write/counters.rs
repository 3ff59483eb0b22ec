//! Giving out the numbers of identity columns.
//!
//! Numbers are reserved by a commit of their own, at once, so that appends to one table still never conflict. A transaction
//! of very many inserts reserves ahead, and what it doesn't use is a gap.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use firndb_format::log::{Column, Edit};
use firndb_format::{ColumnId, ObjectId};

use crate::conform::IdentitySequence;
use crate::engine::Pin;
use crate::log::Proposed;
use crate::state::{State, Table};
use crate::{Error, Result};

/// A transaction's first inserts into a table reserve just what they need, and leave no gap.
const EXACT_DRAWS: u64 = 32;

/// How many numbers each column has given out, for a table that no commit knows yet.
pub(crate) type OwnCounters = BTreeMap<ColumnId, u64>;

/// The next `count` values of a column, if it is an identity.
pub(super) fn draw(
    pin: &Pin,
    table: &Table,
    own: &mut OwnCounters,
    column: &Column,
    count: usize,
) -> Result<Option<ArrayRef>> {
    let Some(identity) = IdentitySequence::of(&column.field)? else { return Ok(None) };
    let (id, column_id, count) = (table.object.id, column.id, count as u64);
    let given = if table.rows.is_committed() {
        let mut reserved = pin.reserved_numbers.lock();
        let (draws, numbers) = reserved.entry((id, column_id)).or_default();
        *draws += 1;
        if numbers.end - numbers.start < count {
            let wanted = count + if *draws > EXACT_DRAWS { *draws } else { 0 };
            let end = reserve(pin, id, column_id, wanted)?;
            *numbers = end.saturating_sub(wanted)..end;
        }
        numbers.start += count;
        numbers.start
    } else {
        let given = own.entry(column_id).or_default();
        *given += count;
        *given
    };
    identity.values(column, given.saturating_sub(count), count as usize).map(Some)
}

/// Commits that a column has given out `count` more numbers, and says how many it has given out in all.
fn reserve(pin: &Pin, table: ObjectId, column: ColumnId, count: u64) -> Result<u64> {
    let counter = move |state: &State| state.rows(table).map(|rows| rows.head.counters.get(&column).copied());
    let after: Arc<State> = pin.engine.log.commit(move |state, _| {
        let given = counter(state).ok_or_else(|| Error::conflict("Another transaction dropped the table"))?;
        let edits = vec![Edit::Count(table, column, given.unwrap_or(0).saturating_add(count))];
        Ok(Proposed { edits, ..Proposed::default() })
    })?;
    Ok(counter(&after).flatten().unwrap_or(0))
}
