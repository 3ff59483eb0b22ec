//! The statements that change rows.

use firndb::{Name, Transaction};

use crate::binder::{Input, Relation};
use crate::session::Session;
use crate::syntax::Statement;
use crate::{Result, Rows};

pub(crate) fn run(_session: &mut Session, _input: Input, _statement: &Statement) -> Result<Rows> {
    todo!()
}

/// Appends a query's rows to a table, column by column, and consumes the streams that it read.
pub(crate) fn fill(
    _session: &Session,
    _transaction: &mut Transaction,
    _table: &Name,
    _rows: Relation,
    _streams: &[Name],
) -> Result<u64> {
    todo!()
}
