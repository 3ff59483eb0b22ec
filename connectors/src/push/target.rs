//! What a push asks of the place that it writes to. A new kind of target implements [`Target`].

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef};
use firndb::{Error, Result, code};

/// The last column of a target whose source has no key. It is `Int64` for a table and `Utf8` for a view.
pub(crate) const ROW_ID: &str = "_firn_row_id";

/// A column that a target should have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Column {
    /// It lasts through renames.
    pub id: u64,
    /// Its name and type, as Firn has them. Only the key's columns are sure to have no NULL, whatever this says.
    pub field: FieldRef,
}

/// The columns that a target should have.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    pub columns: Vec<Column>,
    /// The places in `columns` of those by which a row is found. There is at least one, and only a resync changes which they are.
    ///
    /// The driver refuses NULL in them. The target refuses a value that two rows would have, by [`duplicate_key`].
    pub key: Vec<usize>,
}

/// How far a target has come. It is saved there, in the transaction that has the rows. To a target its parts are only text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    /// The identity of the push that wrote it.
    pub push: String,
    /// The end of the stream's read that was last delivered.
    pub token: String,
    /// The layout as last delivered, as JSON.
    pub columns: String,
}

/// What is at a target.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum State {
    /// No table. A position that has outlived its table counts for nothing.
    Missing,
    /// A table with no position.
    Foreign,
    /// A table that only pushes have written to since it was created or last resynced.
    At(Position),
    /// A table whose rows or columns someone else has changed, and how, as a clause such as "its rows were changed".
    ChangedByOthers(Position, String),
}

/// A difference between the layout that was last delivered and the new one.
///
/// They come in the order of the variants. The renames take effect all at once, so two columns may swap names.
#[derive(Clone, Debug)]
pub(crate) enum ColumnChange {
    /// The column, as it was.
    Dropped(Column),
    /// `column` is as it is now.
    Renamed { from: String, column: Column },
    /// `column` is as it is now. Its type holds every value of `from`.
    Retyped { from: DataType, column: Column },
    /// `value` has one element, of the column's type: what the rows that the target already has get. It may be NULL.
    Added { column: Column, value: ArrayRef },
}

/// What a row of a [`ChangeBatch`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeKind {
    Insert,
    Delete,
    /// The next row of the same batch is its `AfterUpdate`, which may have another key.
    BeforeUpdate,
    AfterUpdate,
}

impl ChangeKind {
    /// Whether the row leaves the target.
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Delete | Self::BeforeUpdate)
    }
}

/// Some changes of rows.
#[derive(Clone, Debug)]
pub(crate) struct ChangeBatch {
    /// Whole rows, removed ones too, in the new layout's columns.
    pub rows: RecordBatch,
    /// One for each row.
    pub kinds: Vec<ChangeKind>,
}

/// One step of a push.
pub(crate) struct Delivery<'a> {
    /// The position that the target should be at. With `None` the table should be missing, and is created; all rows are then
    /// inserts, and `columns` is empty.
    pub expected: Option<&'a Position>,
    pub next: &'a Position,
    pub layout: &'a Layout,
    /// They take effect before the rows do.
    pub columns: &'a [ColumnChange],
    /// The net changes, which may be none, or more than memory holds. A key is removed at most once and added at most once.
    /// It may pass from one row to another, in any order of batches, so all removals count before all additions.
    pub rows: &'a mut dyn Iterator<Item = Result<ChangeBatch>>,
}

/// All that a target should have.
pub(crate) struct Resync<'a> {
    /// The position that [`Target::state`] gave, if it gave one.
    pub expected: Option<&'a Position>,
    pub next: &'a Position,
    pub layout: &'a Layout,
    /// Every row, in the layout's columns.
    pub rows: &'a mut dyn Iterator<Item = Result<RecordBatch>>,
}

/// How a write ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// It is durable. It inserted, updated and deleted so many rows; an update counts once.
    Written(u64),
    /// The target was not as expected, since another pusher or someone else got there first. Nothing was written, and the driver
    /// asks for the state again.
    Lost,
}

/// A table elsewhere.
///
/// An error that trying again may mend is a [`transfer::outage`](crate::transfer::outage). After one, the driver opens the target
/// anew and asks for its state, so a commit whose fate is unknown is an outage too. An error from `rows` is passed on as it is,
/// with nothing written. A type or a value that the target can't hold exactly is an error that names the column: [`cannot_hold`].
pub(crate) trait Target {
    /// What is there now. It is asked before each delivery, so it is cheap, and it creates no table.
    fn state(&mut self) -> Result<State>;

    /// In one transaction of the target: compares `expected`, changes the columns and the rows, and saves `next`.
    fn deliver(&mut self, delivery: Delivery<'_>) -> Result<Outcome>;

    /// In one transaction of the target, whatever its state: compares `expected`, makes the table have just the layout's columns
    /// (matched by name) and key, writes only the rows that differ, saves `next`, and forgets that others have changed it.
    fn resync(&mut self, resync: Resync<'_>) -> Result<Outcome>;

    /// Whether `deliver` can follow this widening within one family of types. The driver follows any other change of type by a resync.
    fn can_widen(&self, _from: &DataType, _to: &DataType) -> bool {
        true
    }
}

/// The error for a column's type or value, `what`, that the target of the kind `target` has no exact form for.
pub(crate) fn cannot_hold(target: &str, column: &str, what: impl std::fmt::Display) -> Error {
    Error::coded(
        code::EXECUTION,
        format!(
            "{target} can't hold {what} exactly, in column '{column}'; push a view that casts the column or leaves it out"
        ),
    )
}

/// The error for a key that two rows have. `value` shows it, if the target knows which it is.
pub(crate) fn duplicate_key(layout: &Layout, value: Option<&str>) -> Error {
    let names: Vec<_> = layout.key.iter().map(|at| layout.columns[*at].field.name().as_str()).collect();
    let value = value.map_or("the same value".into(), |value| format!("the value {value}"));
    Error::coded(
        code::EXECUTION,
        format!(
            "two rows have {value} in the push's key ({}); mend the rows, or remove the push and give it a key that is unique",
            names.join(", ")
        ),
    )
}

/// The error for a target that no longer matches its stream. `cause` is a clause.
pub(crate) fn needs_resync(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    let cause = cause.trim_end_matches('.');
    Error::coded(
        code::EXECUTION,
        format!("{cause}. Push with --resync, which writes the difference to the target."),
    )
}
