//! The statements about objects and settings.

use arrow::array::RecordBatch;
use firndb::{Name, Snapshot};

use crate::binder::Input;
use crate::session::Session;
use crate::syntax::Command;
use crate::{Result, Rows};

pub(crate) fn run(_session: &mut Session, _input: Input, _command: &Command) -> Result<Rows> {
    todo!()
}

/// The rows of a view of `INFORMATION_SCHEMA` or `SNOWFLAKE.ACCOUNT_USAGE`, if this full name is one's.
pub(crate) fn system_view(
    _session: &Session,
    _snapshot: &Snapshot,
    _name: &Name,
) -> Result<Option<RecordBatch>> {
    Ok(None)
}
