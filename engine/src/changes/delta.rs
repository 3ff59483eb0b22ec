//! Changes as a stream gives them: the table's columns and three more.

use std::fmt;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, StringArray, UInt64Array};
use arrow_buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use arrow_schema::{DataType, Field, SchemaRef};
use firndb_format::log::Column;
use firndb_format::pieces::Work;
use firndb_format::{DatabaseId, Sequence};

use super::matching::Matcher;
use super::runs::{Run, Side, births, net_runs};
use super::slices::slices;
use super::versions::Entry;
use super::window::{ChangedRows, Kind, Window};
use super::{Token, Versions};
use crate::Result;
use crate::catalog::Table;
use crate::engine::Pin;
use crate::partitions::{Part, Store, batched};
use crate::pieces::Piece;
use crate::read::{Batches, Job, assemble};

/// The column that says `INSERT` or `DELETE`.
pub const ACTION_COLUMN: &str = "METADATA$ACTION";
/// The column that is true in both rows of an update.
pub const IS_UPDATE_COLUMN: &str = "METADATA$ISUPDATE";
/// The column of row IDs, which last through updates and compaction.
pub const ROW_ID_COLUMN: &str = "METADATA$ROW_ID";

/// Which changes of a table are meant.
#[derive(Clone)]
pub(super) enum Span {
    /// The versions after a commit, up to `last`: their net effect, or only their inserts.
    Versions { after: Sequence, last: Option<Entry>, append_only: bool },
    /// All the rows that the table had just before this commit, or else has now, as inserts.
    RowsBefore(Option<Sequence>),
}

/// A read of changes, yet to start. Narrow it, then iterate over it for [`Batches`].
///
/// A batch has the table's columns, then [`ACTION_COLUMN`], [`IS_UPDATE_COLUMN`] and [`ROW_ID_COLUMN`].
/// An update is a `DELETE` of the old values, directly followed in the same batch by an `INSERT` of the new.
#[derive(Clone)]
pub struct Changes<End = Token> {
    pin: Arc<Pin>,
    span: Span,
    form: Form,
    end: End,
}

impl Changes<Token> {
    /// Stands for the end of this read. Once its rows are safe elsewhere, give it to
    /// [`Database::acknowledge`](crate::Database::acknowledge).
    pub fn token(&self) -> Token {
        self.end
    }
}

impl<End> Changes<End> {
    /// `table` has the present columns and the committed rows.
    pub(super) fn new(pin: Arc<Pin>, table: Table, span: Span, end: End) -> Self {
        let table = table.allowing_old_nulls();
        Self { pin, span, form: Form { columns: table.columns().to_vec(), table, text_row_ids: false }, end }
    }

    /// Reads only these of the table's columns, in this order. The rows stay the same: an update is there
    /// if any column changed.
    pub fn columns(mut self, names: &[&str]) -> Result<Self> {
        self.form.columns = self.form.table.select(names)?;
        Ok(self)
    }

    /// Gives row IDs as SQL shows them, in 40 hexadecimal digits, instead of as 64-bit numbers.
    #[doc(hidden)]
    #[must_use]
    pub fn with_text_row_ids(mut self) -> Self {
        self.form.text_row_ids = true;
        self
    }

    /// Whether it is known to be empty, without reading anything.
    #[doc(hidden)]
    pub fn spans_no_version(&self) -> bool {
        matches!(self.span, Span::Versions { last: None, .. })
    }

    /// The rows that it reads, and whether they are as a change left them.
    pub(crate) fn parts(self) -> Result<impl Iterator<Item = (Part, bool)>> {
        Ok(self
            .span
            .runs(&self.pin, &self.form.table)?
            .into_iter()
            .map(|run| (run.part, run.side == Side::Added)))
    }

    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        self.form.schema()
    }

    /// The same read in [pieces](crate::pieces) of about `rows` rows.
    pub fn pieces(self, rows: u64) -> Result<Vec<Piece>> {
        let Form { table, columns, text_row_ids } = &self.form;
        let slices = slices(self.span.runs(&self.pin, table)?, rows).into_iter();
        Piece::all(
            &self.pin,
            table,
            columns,
            slices.map(|(slice, _)| Work::Delta { slice, text_row_ids: *text_row_ids }),
        )
    }
}

/// The columns in which changes are given.
#[derive(Clone)]
pub(crate) struct Form {
    pub table: Table,
    pub columns: Vec<Column>,
    pub text_row_ids: bool,
}

impl Form {
    fn schema(&self) -> SchemaRef {
        let metadata = [
            Field::new(ACTION_COLUMN, DataType::Utf8, false),
            Field::new(IS_UPDATE_COLUMN, DataType::Boolean, false),
            Field::new(
                ROW_ID_COLUMN,
                if self.text_row_ids { DataType::Utf8 } else { DataType::UInt64 },
                false,
            ),
        ];
        self.table.schema_of(&self.columns, metadata)
    }

    pub fn batches(
        self,
        store: Arc<Store>,
        database: DatabaseId,
        windows: impl Iterator<Item = Result<Window>> + Send + 'static,
    ) -> Batches {
        let (schema, output) = (self.schema(), self.schema());
        let read = Arc::new(move |window: Window| {
            let ChangedRows { mut columns, ids, kinds } =
                window.read(&store, &self.columns, self.table.columns())?;
            columns.extend([actions(&kinds), are_updates(&kinds)]);
            columns.push(match self.text_row_ids {
                true => spelled_ids(database, &ids),
                false => Arc::new(UInt64Array::from(ids)),
            });
            assemble(&output, columns, kinds.len())
        });
        Batches::new(
            schema,
            windows.map(move |window| {
                let (read, window) = (Arc::clone(&read), window?);
                Ok(Box::new(move || read(window)) as Job)
            }),
        )
    }
}

pub(super) type Windows = Box<dyn Iterator<Item = Result<Window>> + Send>;

impl Span {
    /// Nothing is read until the first window is asked for.
    pub(super) fn windows(self, pin: Arc<Pin>, table: Table) -> impl Iterator<Item = Result<Window>> + Send {
        let planned = std::iter::once_with(move || self.plan(&pin, &table));
        planned.flat_map(super::feed::flattened)
    }

    /// The rows that it removes and adds, by the log alone.
    pub(super) fn runs(self, pin: &Pin, table: &Table) -> Result<Vec<Run>> {
        let (log, id) = (&pin.engine.log, table.object.id);
        let versions = Versions::new(log, id, &table.rows.head);
        let inserted: Vec<Part> = match self {
            Self::Versions { after, last, append_only: false } => {
                return net_runs(versions.back_from(last, after));
            }
            Self::Versions { after, last, append_only: true } => births(versions.back_from(last, after))?,
            Self::RowsBefore(None) => table.rows.partitions().map(Part::live).collect(),
            Self::RowsBefore(Some(commit)) => {
                let state = log.state_at(Sequence(commit.0 - 1))?;
                state.rows(id).iter().flat_map(|rows| rows.partitions()).map(Part::live).collect()
            }
        };
        Ok(inserted.into_iter().map(|part| Run { part, side: Side::Added, since: Sequence(0) }).collect())
    }

    fn plan(self, pin: &Arc<Pin>, table: &Table) -> Result<Windows> {
        let is_net = matches!(self, Self::Versions { append_only: false, .. });
        let runs = self.runs(pin, table)?;
        if is_net {
            return Ok(Box::new(Matcher::new(&pin.engine.store, runs)));
        }
        Ok(Box::new(
            batched(runs.into_iter().map(|run| Ok(run.part)))
                .map(|parts| Ok(Window::whole(parts?, Side::Added))),
        ))
    }
}

impl<End> IntoIterator for Changes<End> {
    type Item = Result<RecordBatch>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        let Self { pin, span, form, .. } = self;
        let windows = span.windows(Arc::clone(&pin), form.table.clone());
        form.batches(Arc::clone(&pin.engine.store), pin.engine.log.identity.database, windows).under(pin)
    }
}

fn actions(kinds: &[Kind]) -> ArrayRef {
    let word =
        |kind: &Kind| if matches!(kind, Kind::Insert | Kind::AfterUpdate) { *b"INSERT" } else { *b"DELETE" };
    let text = Buffer::from_vec(kinds.iter().map(word).collect::<Vec<_>>().into_flattened());
    Arc::new(StringArray::new(OffsetBuffer::from_repeated_length("INSERT".len(), kinds.len()), text, None))
}

fn are_updates(kinds: &[Kind]) -> ArrayRef {
    let is_update = |row: usize| matches!(kinds[row], Kind::BeforeUpdate | Kind::AfterUpdate);
    Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(kinds.len(), is_update), None))
}

/// The database's ID leads, so that rows of two databases can meet in one target.
pub(super) fn row_id_prefix(database: DatabaseId) -> String {
    format!("{database}00000000")
}

fn spelled_ids(database: DatabaseId, ids: &[u64]) -> ArrayRef {
    let mut spelled = StringBuilder::with_capacity(ids.len(), 40 * ids.len());
    let mut text = row_id_prefix(database);
    let prefix = text.len();
    for id in ids {
        text.truncate(prefix);
        text.extend(
            (0..16).rev().map(|digit| char::from(b"0123456789abcdef"[(id >> (4 * digit)) as usize & 15])),
        );
        spelled.append_value(&text);
    }
    Arc::new(spelled.finish())
}

impl<End> fmt::Debug for Changes<End> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").field("table", &self.form.table.object.name).finish_non_exhaustive()
    }
}
