//! A stream, as the difference between two whole copies of its source.

use std::collections::BTreeMap;

use super::table::Rows;
use super::{Files, Moment, Place, Row, Schema, Table, Zone, line};

/// For how long a change may wait, by default.
const EXTENSION_DAYS: u32 = 14;

#[derive(Clone)]
pub struct Stream {
    pub source: Source,
    pub is_append_only: bool,
    pub has_initial_rows: bool,
    /// The serial of the moment up to which it has delivered.
    pub offset: u64,
}

#[derive(Clone)]
pub enum Source {
    /// By its ID, since a stream follows its table through renames.
    Table(u64),
    /// With the names and IDs of its tables, and the zone of the session that created the stream.
    View(Shape, Vec<(String, u64)>, Zone),
    Stage(Place),
    ExternalTable(Place),
}

/// A view's query. Each gives the columns `K` and `V`.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Its values and its filter depend on the time zone.
    LocalHours,
    Join,
    Union,
}

impl Shape {
    pub fn query(self, first: &str, second: &str) -> String {
        match self {
            Self::LocalHours => format!(
                "SELECT * FROM (SELECT k, HOUR(TO_TIMESTAMP_LTZ(v * 3600)) AS v FROM {first}) WHERE v < 20"
            ),
            Self::Join => format!("SELECT a.k, a.v + b.v AS v FROM {first} a JOIN {second} b ON a.k = b.k"),
            Self::Union => format!("SELECT k, v FROM {first} UNION ALL SELECT k, -v FROM {second}"),
        }
    }

    fn rows(self, tables: &[Rows], zone: Zone) -> Identified {
        let (first, second) = (&tables[0], tables.last().unwrap());
        match self {
            Self::LocalHours => first
                .iter()
                .map(|(id, row)| ((*id, 0), vec![row[0], (row[1] + zone.hours_ahead).rem_euclid(24)]))
                .filter(|(_, row)| row[1] < 20)
                .collect(),
            Self::Join => first
                .iter()
                .flat_map(|left| second.iter().map(move |right| (left, right)))
                .filter(|((_, a), (_, b))| a[0] == b[0])
                .map(|((left, a), (right, b))| ((*left, *right), vec![a[0], a[1] + b[1]]))
                .collect(),
            Self::Union => first
                .iter()
                .map(|(id, row)| ((*id, 0), vec![row[0], row[1]]))
                .chain(second.iter().map(|(id, row)| ((0, *id), vec![row[0], -row[1]])))
                .collect(),
        }
    }
}

/// A source's rows, by the IDs of the rows that each is made of.
type Identified = BTreeMap<(u64, u64), Row>;

pub struct Change {
    row: Row,
    action: &'static str,
    is_update: bool,
}

impl Change {
    fn insert(row: Row) -> Self {
        Self { row, action: "INSERT", is_update: false }
    }

    /// With all its columns.
    pub fn line(&self) -> String {
        format!("{} {} {}", line(&self.row), self.action, self.is_update)
    }

    /// As a consumer of the named stream writes it to `DELIVERED`.
    pub fn delivery(&self, stream: &str) -> String {
        format!("{stream} {} {} {}", line(&self.row[..2]), self.action, self.is_update)
    }
}

impl Stream {
    /// The tables under it, unless it is broken.
    fn tables<'a>(&self, schema: &'a Schema) -> Option<Vec<&'a Table>> {
        match &self.source {
            Source::Table(id) => Some(vec![schema.table_by_id(*id)?.1]),
            Source::View(_, tables, _) => tables
                .iter()
                .map(|(name, id)| schema.tables.get(name).filter(|table| table.id == *id))
                .collect(),
            Source::Stage(place) => Some(vec![&schema.stages[place].directory]),
            Source::ExternalTable(place) => Some(vec![&schema.stages[place].registered]),
        }
    }

    pub fn is_stale(&self, schema: &Schema, now: Moment) -> bool {
        let waits_for = |inserts: bool| inserts || !self.is_append_only || self.has_initial_rows;
        let mut versions =
            self.tables(schema).into_iter().flatten().flat_map(|it| it.versions_after(self.offset));
        versions.any(|(made, inserts)| waits_for(inserts) && !made.is_within(EXTENSION_DAYS, now))
    }

    pub fn is_usable(&self, schema: &Schema, now: Moment) -> bool {
        self.tables(schema).is_some() && !self.is_stale(schema, now)
    }

    /// What a read gives, or `None` if it must fail.
    pub fn changes(&self, schema: &Schema, landing: &Files, now: Moment) -> Option<Vec<Change>> {
        let tables = self.tables(schema).filter(|_| self.is_usable(schema, now))?;
        if let Source::ExternalTable(place) = self.source {
            let rows = schema.stages[&place].external_rows(self.offset, schema.files(place, landing))?;
            return Some(rows.into_iter().map(Change::insert).collect());
        }
        let source = |rows_of: &dyn Fn(&Table) -> Rows| -> Identified {
            let rows: Vec<_> = tables.iter().map(|table| rows_of(table)).collect();
            match &self.source {
                Source::View(shape, _, zone) => shape.rows(&rows, *zone),
                _ => rows[0].iter().map(|(id, row)| ((*id, 0), row.clone())).collect(),
            }
        };
        let old = source(&|table| table.rows_at(self.offset).clone());
        if self.has_initial_rows {
            return Some(old.into_values().map(Change::insert).collect());
        }
        if self.is_append_only {
            let born = source(&|table| table.born_after(self.offset));
            return Some(born.into_values().map(Change::insert).collect());
        }
        let new = source(&|table| table.rows().clone());
        let mut changes = Vec::new();
        for (action, side, other) in [("DELETE", &old, &new), ("INSERT", &new, &old)] {
            for (id, row) in side.iter().filter(|(id, row)| other.get(id) != Some(row)) {
                changes.push(Change { row: row.clone(), action, is_update: other.contains_key(id) });
            }
        }
        Some(changes)
    }

    /// Where it stands once a read at `now` is consumed. Initial rows end at its start.
    pub fn end_of_read(&self, now: Moment) -> u64 {
        if self.has_initial_rows { self.offset } else { now.serial }
    }
}

impl Schema {
    /// Consumes a stream into `DELIVERED`. Gives how many changes that was, or `None` if it must fail.
    pub fn deliver(&mut self, name: &str, landing: &Files, now: Moment) -> Option<usize> {
        let changes = self.streams.get(name)?.changes(self, landing, now)?;
        self.delivered.extend(changes.iter().map(|change| change.delivery(name)));
        let stream = self.streams.get_mut(name)?;
        (stream.offset, stream.has_initial_rows) = (stream.end_of_read(now), false);
        Some(changes.len())
    }
}
