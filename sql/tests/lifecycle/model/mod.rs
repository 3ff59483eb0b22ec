//! What the database should hold, kept in the plainest way: every version of every table, whole.
//!
//! The model follows the manual and shares no code with the product. A backup is a copy of it. Objects name only
//! others of their own schema, so a copy of a [`Schema`] refers to its own copies.

mod files;
mod stream;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use files::{File, Files, Place, Stage};
pub use stream::{Change, Shape, Source, Stream};
pub use table::{NULL, Row, Table, line};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Orders all that happens, also while the clock stands still.
    pub serial: u64,
    /// Since 1970.
    pub time: Duration,
}

impl Moment {
    pub fn is_within(self, days: u32, now: Self) -> bool {
        now.time - self.time < DAY * days
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Zone {
    pub name: &'static str,
    pub hours_ahead: i64,
}

/// None of these has had summer time since 1970.
pub const ZONES: [Zone; 3] = [
    Zone { name: "UTC", hours_ahead: 0 },
    Zone { name: "Asia/Tokyo", hours_ahead: 9 },
    Zone { name: "Pacific/Honolulu", hours_ahead: -10 },
];

#[derive(Clone, Default)]
pub struct Model {
    /// By names such as `D1.S2`.
    pub schemas: BTreeMap<String, Schema>,
    /// Schemas and databases, each with the schemas that went with it.
    pub dropped: Vec<Dropped<BTreeMap<String, Schema>>>,
    /// The serials of the bookmarks and backups that were made in this history.
    pub witnessed: BTreeSet<u64>,
}

#[derive(Clone)]
pub struct Dropped<T> {
    pub name: String,
    pub when: Moment,
    pub object: T,
}

#[derive(Clone)]
pub struct Schema {
    pub tables: BTreeMap<String, Table>,
    pub dropped_tables: Vec<Dropped<Table>>,
    pub streams: BTreeMap<String, Stream>,
    pub stages: BTreeMap<Place, Stage>,
    /// The files of the stage `INBOX`.
    pub inbox: Files,
    pub pipes: BTreeMap<String, Pipe>,
    pub tasks: BTreeMap<String, Task>,
    pub graph: Option<Graph>,
    pub accounts: Option<Accounts>,
    /// The last number that the sequence `TICKETS` gave.
    pub last_ticket: i64,
    /// The lines of the table `DELIVERED`, to which every consumer adds what it gets.
    pub delivered: Vec<String>,
}

#[derive(Clone)]
pub struct Pipe {
    pub place: Place,
    pub table: String,
    pub loaded: BTreeSet<File>,
    pub is_paused: bool,
}

/// The dynamic tables `GROUPED`, which has a row for each last digit of a table's `K`, and `TOTAL`, which reads that.
#[derive(Clone)]
pub struct Graph {
    /// The name that its query reads.
    pub table: String,
    /// The `K` and `V` of the rows that its last refresh saw.
    pub seen: Vec<(i64, i64)>,
    /// Whether a refresh has failed since.
    pub has_failed: bool,
}

/// The hybrid table `ACCOUNTS`, whose primary key is `ID`.
#[derive(Clone)]
pub struct Accounts {
    /// Each row's `ID` and `BADGE`.
    pub rows: Vec<(i64, i64)>,
    pub is_badge_unique: bool,
}

impl Accounts {
    pub fn keeps_its_keys(&self) -> bool {
        let (ids, badges): (BTreeSet<_>, BTreeSet<_>) = self.rows.iter().copied().unzip();
        ids.len() == self.rows.len() && (!self.is_badge_unique || badges.len() == self.rows.len())
    }
}

/// A root task, which consumes a stream.
#[derive(Clone)]
pub struct Task {
    pub stream: String,
    pub is_resumed: bool,
    /// A task with a schedule has a child, which adds a line to `DELIVERED`. One with none is triggered by its stream.
    pub child: Option<Child>,
}

#[derive(Clone)]
pub struct Child {
    pub name: String,
    pub is_resumed: bool,
}

impl Schema {
    pub fn new(now: Moment) -> Self {
        Self {
            tables: BTreeMap::new(),
            dropped_tables: Vec::new(),
            streams: BTreeMap::new(),
            stages: Place::ALL.into_iter().map(|place| (place, Stage::new(now))).collect(),
            inbox: Files::new(),
            pipes: BTreeMap::new(),
            tasks: BTreeMap::new(),
            graph: None,
            accounts: None,
            last_ticket: 0,
            delivered: Vec::new(),
        }
    }

    /// The table with this ID and its present name, unless it is dropped.
    pub fn table_by_id(&self, id: u64) -> Option<(&String, &Table)> {
        self.tables.iter().find(|(_, table)| table.id == id)
    }

    pub fn files<'a>(&'a self, place: Place, landing: &'a Files) -> &'a Files {
        match place {
            Place::Inbox => &self.inbox,
            Place::Landing => landing,
        }
    }

    /// Keeps only the present: no table has a past, and every stream starts anew.
    pub fn forget_history(&mut self, now: Moment) {
        self.dropped_tables.clear();
        for table in self.tables.values_mut() {
            table.forget_history();
        }
        for stream in self.streams.values_mut() {
            (stream.offset, stream.has_initial_rows) = (now.serial, false);
        }
    }

    /// What `CREATE SCHEMA … CLONE` makes of it.
    pub fn cloned(&self, now: Moment) -> Self {
        let mut clone = Self { inbox: Files::new(), ..self.clone() };
        clone.forget_history(now);
        clone.stages.insert(Place::Inbox, Stage::new(now));
        for table in clone.tables.values_mut() {
            table.loaded.clear();
        }
        if let Some(graph) = &mut clone.graph {
            graph.has_failed = false;
        }
        for pipe in clone.pipes.values_mut() {
            pipe.is_paused = true;
        }
        for task in clone.tasks.values_mut() {
            task.is_resumed = false;
            if let Some(child) = &mut task.child {
                child.is_resumed = false;
            }
        }
        clone
    }
}
