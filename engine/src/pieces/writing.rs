//! Partitions that are written in one process and committed in another.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use firndb_format::log::{Column, Definition, Lease, Partition};
use firndb_format::{LeaseId, PartitionId, RowId, pieces as message};
use parking_lot::Mutex;

use super::place::{empty_table, object_of, place_of, store_at};
use crate::conform::{IdentitySequence, InputRows, complete};
use crate::engine::{Pin, TimedLease, fix_expressions, has_expression};
use crate::partitions::{PartitionOwner, Placement, Sink, Store, repeated};
use crate::state::Table;
use crate::storage::OpenFile;
use crate::{Error, IntoBatch, Result};

/// Permission for any number of processes to write rows for one commit to one table.
///
/// Written rows become visible only when their [`Receipt`] is committed. The collector removes the others, so a failed
/// task can be repeated.
#[derive(Clone)]
pub struct Permit(message::Permit);

/// What one [`Permit::write`] wrote, for [`Transaction::append_written`](crate::Transaction::append_written).
#[derive(Clone)]
pub struct Receipt(message::Receipt);

fn lease_of(permit: &message::Permit) -> TimedLease {
    TimedLease { id: permit.lease, until: permit.until }
}

/// The files of one [`Permit::write`]. Writers on different machines share no counter, so partition numbers are random.
struct TaskFiles {
    store: Arc<Store>,
    lease: LeaseId,
    files: Mutex<Vec<PartitionId>>,
}

impl PartitionOwner for TaskFiles {
    fn store(&self) -> &Store {
        &self.store
    }

    fn inline_id(&self) -> Result<PartitionId> {
        Ok(PartitionId { lease: self.lease, number: self.store.folder.random()? >> 1 })
    }

    fn file_id(&self) -> Result<PartitionId> {
        let id = self.inline_id()?;
        self.files.lock().push(id);
        Ok(id)
    }
}

impl Permit {
    pub(crate) fn new(pin: &Arc<Pin>, source: &Table, duration: Duration) -> Result<Self> {
        let (place, mut table) = (place_of(&pin.engine)?, object_of(source));
        fix_expressions(pin, source, Arc::make_mut(&mut table))?;
        let TimedLease { id, until } =
            TimedLease::take(pin, Lease { in_flight: 0, ..Lease::IDLE }, duration)?;
        Ok(Self(message::Permit { place, table, lease: id, until }))
    }

    pub(crate) fn lease(&self) -> TimedLease {
        lease_of(&self.0)
    }

    /// Its bytes, for a process that runs the same release of Firn. They hold no credentials.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode()
    }

    /// The permit that gave these bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(message::Permit::decode(bytes)?))
    }

    /// Writes rows as an append takes them, except that they must bring the values of any identity column, and of any
    /// whose default differs from row to row.
    pub fn write(&self, rows: impl IntoIterator<Item = impl IntoBatch>) -> Result<Receipt> {
        let task = Arc::new(TaskFiles {
            store: store_at(&self.0.place)?,
            lease: self.0.lease,
            files: Mutex::default(),
        });
        // Indexes lie in the database's folder, and are built there when a read first needs them.
        let table = empty_table(&self.0.table)?.without_indexes();
        match write(&task, &table, rows) {
            Ok(partitions) => Ok(Receipt(message::Receipt { permit: self.0.clone(), partitions })),
            Err(error) => {
                // The collector removes what this fails to.
                let _ = task.store.discard(&task.files.lock());
                Err(error)
            }
        }
    }
}

fn write(
    task: &Arc<TaskFiles>,
    table: &Table,
    rows: impl IntoIterator<Item = impl IntoBatch>,
) -> Result<Vec<Arc<Partition>>> {
    let mut sink = Sink::fresh(task, table, Placement::Files, RowId(0));
    for batch in rows {
        let given = InputRows::of(&batch.into_batch()?, table)?;
        let columns = complete(table, &given, |column| match IdentitySequence::of(&column.field)? {
            Some(_) => Err(Error::invalid(format!(
                "Column {} is numbered by the database, which this process can't ask: give its values",
                column.field.name()
            ))),
            None if has_expression(column) => Err(Error::invalid(format!(
                "The default of column {} differs from row to row, and this process can't work it out: give its values",
                column.field.name()
            ))),
            None => repeated(column.default.as_deref(), column, given.rows),
        })?;
        sink.push(&columns, &[])?;
    }
    let partitions = sink.finish()?;
    if !partitions.is_empty() {
        task.store.files.sync_names()?;
    }
    Ok(partitions)
}

impl Receipt {
    /// Its bytes, for a process that runs the same release of Firn.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode()
    }

    /// The receipt that gave these bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self(message::Receipt::decode(bytes)?))
    }

    /// The permit that it was written under.
    pub fn permit(&self) -> Permit {
        Permit(self.0.permit.clone())
    }

    pub(crate) fn partitions(&self) -> &[Arc<Partition>] {
        &self.0.partitions
    }

    pub(crate) fn lease(&self) -> TimedLease {
        lease_of(&self.0.permit)
    }

    /// Fails unless its files fit `table` as it is now.
    pub(crate) fn check_fit(&self, pin: &Pin, table: &Table) -> Result<()> {
        let (permit, name) = (&self.0.permit, &table.object.name);
        if permit.place.database != pin.engine.log.identity.database || permit.table.id != table.object.id {
            return Err(Error::invalid(format!(
                "These rows were written for another table than today's {name}"
            )));
        }
        // A permit has the value of a default that the table has as an expression.
        let is_same = |(then, now): (&Column, &Column)| {
            then == now || (has_expression(now) && Column { default: None, ..then.clone() } == *now)
        };
        match &permit.table.definition {
            Definition::Table(then)
                if then.columns.len() == table.columns().len()
                    && then.columns.iter().zip(table.columns()).all(is_same) =>
            {
                Ok(())
            }
            _ => Err(Error::invalid(format!(
                "The columns of {name} changed while these rows were written: write them again"
            ))),
        }
    }

    /// Locks the permit's lease. The receipt's files are safe from the collector while the returned file is open.
    pub(crate) fn secure(&self, pin: &Pin) -> Result<OpenFile> {
        let now = pin.engine.now(&pin.engine.log.known());
        self.lease().prolong(&pin.engine.folder, now)?.ok_or_else(|| {
            Error::invalid(
                "The permit for these rows has been used, or has run out of time: write them again",
            )
        })
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").field("table", &self.0.table.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("files", &self.0.partitions.len()).finish_non_exhaustive()
    }
}
