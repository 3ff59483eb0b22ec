//! How far pulls and pushes have come, and those that have stopped.

use std::time::{Duration, SystemTime};

use firndb::layer::definitions::{self, Pull, Push, TransferProgress};
use firndb::{Name, ObjectInfo, ObjectKind, StreamInfo};

use super::{Checkup, Finding, shown};
use crate::Result;
use crate::objects::{pulls, stream_sources};

/// How a pull or a push stands, by what the database has recorded. Nothing is asked of the other side.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransferStatus {
    /// Its name.
    pub name: Name,
    /// A pull's source, or a push's target.
    pub url: String,
    /// The tables that a pull fills, or the table or the view that a push reads. Dropped ones are left out.
    pub tables: Vec<Name>,
    /// How many rows its runs have copied, inserted, updated and deleted.
    pub rows: u64,
    /// For a pull, the time since it last had all of its source's changes. For a push, the age of the oldest change
    /// that waits. It is absent before a pull's first copy, and for a push whose stream can't be read.
    pub lag: Option<Duration>,
    /// Why it last failed, unless it has succeeded since.
    pub error: Option<String>,
}

impl TransferStatus {
    /// The status of a pull or a push, as of its snapshot.
    pub fn of(object: &ObjectInfo, now: SystemTime) -> Result<Self> {
        let progress = definitions::attached::<TransferProgress>(object)?.unwrap_or_default();
        let (url, ids, since) = if object.kind() == ObjectKind::Pull {
            let pull = definitions::read::<Pull>(object)?;
            (pull.url, pull.tables.iter().map(|table| table.table).collect(), progress.data_time)
        } else {
            let push = definitions::read::<Push>(object)?;
            let since = stream_of(object, &push).map(|stream| waiting_since(&stream, now)).transpose()?;
            (push.url, vec![push.source], since.flatten())
        };
        let tables = ids.into_iter().filter_map(|id| definitions::referent(object.snapshot(), id));
        Ok(Self {
            name: object.name(),
            url,
            tables: tables.map(|table| table.name()).collect(),
            rows: progress.rows,
            lag: since.map(|since| now.duration_since(since).unwrap_or_default()),
            error: progress.error.map(|error| error.message),
        })
    }
}

fn stream_of(object: &ObjectInfo, push: &Push) -> Option<StreamInfo> {
    definitions::referent(object.snapshot(), push.stream)?.as_stream()
}

/// When the oldest of the rows that a stream has yet to deliver became due, or `now` if it has none.
fn waiting_since(stream: &StreamInfo, now: SystemTime) -> Result<Option<SystemTime>> {
    let status = stream.status()?;
    let since = if stream.has_initial_rows() { Some(stream.created()) } else { status.oldest_pending };
    Ok(status.problem.is_none().then(|| since.unwrap_or(now)))
}

impl Checkup {
    pub(super) fn transfers(&self, most_lag: Duration) -> Vec<Finding> {
        let examine = |object: &ObjectInfo| {
            self.transfer(object, most_lag).unwrap_or_else(|error| Finding::unchecked(object, error))
        };
        let objects = [ObjectKind::Pull, ObjectKind::Push].map(|kind| self.snapshot.objects(kind));
        let mut findings: Vec<_> = objects.iter().flatten().filter_map(examine).collect();
        findings.extend(self.abandoned_pulls());
        findings
    }

    /// The pulls that went with their schemas or databases. One that was removed went earlier, after its slot.
    fn abandoned_pulls(&self) -> Vec<Finding> {
        let holders =
            [ObjectKind::Schema, ObjectKind::Database].map(|kind| self.snapshot.dropped_objects(kind));
        let examine = |object: &ObjectInfo| {
            let took_it =
                |holder: &&ObjectInfo| holder.dropped() == object.dropped() && pulls::holds(holder, object);
            let holder = holders.iter().flatten().find(took_it)?;
            let cause = format!("It was dropped with {}. {}", holder.name(), pulls::slot_warning(object)?);
            Some(Finding::new(object, "abandoned", cause, pulls::SLOT_REMEDY))
        };
        self.snapshot.dropped_objects(ObjectKind::Pull).iter().filter_map(examine).collect()
    }

    fn transfer(&self, object: &ObjectInfo, most_lag: Duration) -> Result<Option<Finding>> {
        let (verb, loss) = match object.kind() {
            ObjectKind::Pull => ("pull", self.lost_table(object)?),
            _ => ("push", self.lost_input(object)?),
        };
        if loss.is_some() {
            return Ok(loss);
        }
        let now = self.session.database.now();
        let status = TransferStatus::of(object, now)?;
        if let Some(error) = status.error {
            let remedy = format!("Mend the cause, and run `firn {verb}` again.");
            return Ok(Some(Finding::new(object, "failed", format!("Its last run failed: {error}"), remedy)));
        }
        let lag = status.lag.unwrap_or_else(|| now.duration_since(object.created()).unwrap_or_default());
        let (cause, cost) = match object.kind() {
            ObjectKind::Pull => (
                format!("It has not caught up with {} for {}.", status.url, shown(lag)),
                "Its slot makes the server keep its log meanwhile",
            ),
            _ => (
                format!("A change has waited for {} to go to {}.", shown(lag), status.url),
                "Its stream holds the changes until it goes stale",
            ),
        };
        let remedy = format!(
            "See that `firn {verb}` runs, and reaches the other side. {cost}, so end it with --remove if it is no longer wanted."
        );
        Ok((lag > most_lag).then(|| Finding::new(object, "behind", cause, remedy)))
    }

    fn lost_table(&self, object: &ObjectInfo) -> Result<Option<Finding>> {
        let tables = definitions::read::<Pull>(object)?.tables;
        let lost = tables.iter().find(|table| definitions::referent(&self.snapshot, table.table).is_none());
        Ok(lost.map(|table| {
            let cause = format!("The table that it fills from {}.{} was dropped.", table.schema, table.name);
            let remedy = "UNDROP the table, or copy it again with `firn pull --resync`, or end the pull with --remove.";
            Finding::new(object, "broken", cause, remedy)
        }))
    }

    fn lost_input(&self, object: &ObjectInfo) -> Result<Option<Finding>> {
        const RESYNC: &str = "Run `firn push` with --resync, which writes the difference to the target.";
        let push = definitions::read::<Push>(object)?;
        let found = |state, cause: &str, remedy: &str| Ok(Some(Finding::new(object, state, cause, remedy)));
        if definitions::referent(&self.snapshot, push.source).is_none() {
            let remedy =
                format!("UNDROP it, or end the push with `firn push DB --remove --name {}`.", object.name());
            return found("broken", "What it pushes was dropped or replaced.", &remedy);
        }
        let Some(stream) = stream_of(object, &push) else {
            return found("broken", "Its stream was dropped or replaced.", RESYNC);
        };
        if let Some(cause) = stream.status()?.problem {
            return found(
                if stream_sources::has_lost_source(&stream) { "broken" } else { "stale" },
                &cause,
                RESYNC,
            );
        }
        match stream_sources::problem(&self.session, &stream)? {
            Some(cause) => found("broken", &cause, RESYNC),
            None => Ok(None),
        }
    }

    /// Whether a push reads this stream. If the stream can't be read, that is the push's finding, with its own remedy.
    pub(super) fn is_pushed(&self, stream: &Name) -> bool {
        self.snapshot.objects(ObjectKind::Push).iter().any(|object| {
            let own = definitions::read::<Push>(object).ok().and_then(|push| stream_of(object, &push));
            own.is_some_and(|own| own.name() == *stream)
        })
    }
}
