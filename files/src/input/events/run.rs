//! Cuts the files' events into runs that fit in memory, and reads a run's values by column.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema};

use crate::error::{Error, quoted};
use crate::formats::debezium::{Event, Events, Image, Operation};
use crate::options::ReadOptions;
use crate::source::{Progress, Source};
use crate::text::cells::{Cell, find_column};
use crate::values::{DecimalMark, Notation, ParseOptions, build};

const RUN_EVENTS: usize = 1 << 15;
const RUN_BYTES: usize = 16 << 20;

pub(super) const NOTATION: Notation = Notation { mark: Some(DecimalMark::Point), order: None };

/// Consecutive events, each with its file. Only the first may be a truncation.
#[derive(Default)]
pub(super) struct Run<'a> {
    pub events: Vec<(Event, &'a Source)>,
    bytes: usize,
}

/// What an event says of a column.
#[derive(Clone)]
pub(super) enum Slot<'a> {
    Absent,
    /// The value is unchanged, and the event doesn't have it.
    Unavailable,
    Given(Cell<'a>),
}

pub(super) fn read_runs(
    sources: &[Source],
    options: &ReadOptions,
    progress: &Progress,
    mut visit: impl FnMut(&Run<'_>) -> firndb::Result<()>,
) -> firndb::Result<()> {
    let (mut run, mut table) = (Run::default(), None);
    for source in sources {
        let failed = |error| firndb::Error::external(source.explain(error));
        let mut events = Events::open(source, options.encoding, progress).map_err(failed)?;
        while let Some(event) = events.next().map_err(failed)? {
            if let Some(name) = &event.table
                && let first = table.get_or_insert_with(|| name.clone())
                && first != name
            {
                let (name, first) = (quoted(name), quoted(first));
                let cause = format!(
                    "this event is of the table {name}, and earlier ones are of {first}; import each table's events apart"
                );
                return Err(failed(Error::new(cause).at_line(event.line)));
            }
            // A changed key comes as a delete and a create, and the second may need the row of the first.
            let is_second_half = event.operation == Operation::Write
                && run.events.last().is_some_and(|(last, _)| last.operation == Operation::Delete);
            let is_full = run.events.len() >= RUN_EVENTS || run.bytes >= RUN_BYTES;
            if is_full && !is_second_half || event.operation == Operation::Truncate {
                visit(&std::mem::take(&mut run))?;
            }
            run.bytes += event.bytes;
            run.events.push((event, source));
        }
    }
    visit(&run)
}

impl Run<'_> {
    /// Places an error at one of the events.
    pub fn fault(&self, at: usize, error: Error) -> firndb::Error {
        match self.events.get(at) {
            Some((event, source)) => firndb::Error::external(source.explain(error.at_line(event.line))),
            None => firndb::Error::external(error),
        }
    }

    /// For each of the schema's columns, what each event's `image` says of it. Only the `wanted` columns are read.
    pub fn slots(
        &self,
        schema: &Schema,
        wanted: impl Fn(usize) -> bool,
        image: impl Fn(&Event) -> &Image,
    ) -> firndb::Result<Vec<Vec<Slot<'_>>>> {
        let blank = |at| if wanted(at) { vec![Slot::Absent; self.events.len()] } else { Vec::new() };
        let mut columns: Vec<_> = (0..schema.fields().len()).map(blank).collect();
        let mut places = HashMap::new();
        for (row, (event, _)) in self.events.iter().enumerate() {
            for member in image(event) {
                let name = member.0.as_str();
                let place =
                    places.entry(name).or_insert_with(|| column_named(schema, name).filter(|at| wanted(*at)));
                let Some(at) = *place else { continue };
                let value = event
                    .value(member, Some(schema.field(at).data_type()))
                    .map_err(|error| self.fault(row, error))?;
                let earlier =
                    std::mem::replace(&mut columns[at][row], value.map_or(Slot::Unavailable, Slot::Given));
                if !matches!(earlier, Slot::Absent) {
                    return Err(self.fault(row, Error::new("the row has this column twice").in_column(name)));
                }
            }
        }
        Ok(columns)
    }

    /// The column's values, with NULL where an event gives none.
    pub fn array(
        &self,
        field: &Field,
        slots: &[Slot<'_>],
        options: &ReadOptions,
    ) -> firndb::Result<ArrayRef> {
        let declared =
            find_column(options.types.iter().map(|(name, _)| name.as_str()), field.name()).is_some();
        let parsing = ParseOptions { notation: NOTATION, declared, ..ParseOptions::default() };
        let built = build(&cells(slots), field.data_type(), parsing);
        built.map_err(|failure| self.fault(failure.row, Error::new(failure.cause).in_column(field.name())))
    }
}

pub(super) fn cells<'a>(slots: &'a [Slot<'_>]) -> Vec<Cell<'a>> {
    let cells = slots.iter().map(|slot| match slot {
        Slot::Given(cell) => Cell::new(&*cell.text, cell.kind),
        _ => Cell::NULL,
    });
    cells.collect()
}

pub(super) fn column_named(schema: &Schema, name: &str) -> Option<usize> {
    find_column(schema.fields().iter().map(|field| field.name().as_str()), name)
}

/// The places of the key's columns.
pub(super) fn key_columns(schema: &Schema, key: &[String]) -> firndb::Result<Vec<usize>> {
    let refusal = |cause: String| firndb::Error::external(Error::new(cause));
    if key.is_empty() {
        return Err(refusal(
            "events find their rows by a key, and the table has none; name its columns".into(),
        ));
    }
    let place = |name: &String| {
        column_named(schema, name).ok_or_else(|| {
            let columns =
                schema.fields().iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(", ");
            refusal(format!(
                "the key's column {name:?}: there is no such column; the columns are {}",
                columns.escape_debug()
            ))
        })
    };
    key.iter().map(place).collect()
}
