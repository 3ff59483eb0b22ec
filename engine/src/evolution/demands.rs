//! What some rows need of a table that it doesn't have.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};
use firndb_format::ColumnId;
use firndb_format::log::Column;
use firndb_format::values::stored_type;

use super::{Evolution, is_guessed};
use crate::base::code::{self, Code};
use crate::conform::column::check_length;
use crate::conform::{cast_within, check_extension};
use crate::state::Table;
use crate::values::shape::{filled_from, has_leaf, is_text, map_leaves, occupied_type};
use crate::values::{Reach, convert};
use crate::{Error, Result};

/// Gathers what some rows need of a table, for [`meet`](crate::layer::evolution::meet).
///
/// Each `cause` is a sentence for the user, which names the column and the place.
pub struct Demands {
    pub(crate) table: Table,
    pub(crate) evolution: Evolution,
    pub(super) known: BTreeMap<ColumnId, ColumnDemands>,
    pub(super) new: Vec<NewColumn>,
    /// Whether the rows are inserted, so that they need a value in each NOT NULL column that has no default.
    pub(super) are_inserted: bool,
    /// Whether a declared type follows the rows too, as a replica's must.
    pub(crate) overrides_declared: bool,
}

/// What the rows need of a column that they have.
#[derive(Default)]
pub(super) struct ColumnDemands {
    /// Values that its type doesn't hold, one batch for each type that they came in.
    pub misfits: Vec<Misfit>,
    /// The type of the values that do fit, with Null for the parts that have none. A new type must still hold them.
    pub fitting: Option<DataType>,
    /// Some of those values, if a float can't hold them.
    pub beyond_floats: Option<ArrayRef>,
    /// The type that the rows would give it in a new table.
    pub preferred: Option<DataType>,
    /// The first NULL, if it is NOT NULL.
    pub null: Option<String>,
}

pub(super) struct Misfit {
    /// The values' type, with Null for the parts that have none.
    pub data_type: DataType,
    /// Some of the values, unless only their type is known.
    pub sample: Option<ArrayRef>,
    /// How far they may be taken to fit.
    pub reach: Reach,
    pub cause: String,
    pub code: Option<Code>,
}

pub(super) struct NewColumn {
    pub name: String,
    pub types: Vec<DataType>,
    pub is_declared: bool,
    pub cause: String,
}

impl Demands {
    pub(crate) fn new(table: Table, evolution: Evolution) -> Self {
        let (evolution, known) = (evolution.for_table(&table), BTreeMap::new());
        Self { table, evolution, known, new: Vec::new(), are_inserted: false, overrides_declared: false }
    }

    /// Says that the rows are inserted. A NOT NULL column that they lack, and that has no default, is then in the way.
    pub fn require_every_column(&mut self) {
        self.are_inserted = true;
    }

    fn of(&mut self, column: &str) -> Option<&mut ColumnDemands> {
        let id = self.table.column(column).ok()?.1.id;
        Some(self.known.entry(id).or_default())
    }

    /// The rows have a column that the table lacks. `is_declared` says that the user gave its type.
    pub fn new_column(&mut self, name: &str, data_type: DataType, is_declared: bool, cause: String) {
        match self.new.iter_mut().find(|new| crate::Name::same_but_for_case(&new.name, name)) {
            Some(new) if new.types.contains(&data_type) => {}
            Some(new) => new.types.push(data_type),
            None => {
                self.new.push(NewColumn { name: name.to_owned(), types: vec![data_type], is_declared, cause })
            }
        }
    }

    /// A text file has this column, to which it would give this type in a new table. Null stands for a part without values.
    pub fn text_column(&mut self, column: &str, inferred: DataType) {
        if let Some(demands) = self.of(column) {
            demands.preferred = Some(inferred);
        }
    }

    /// A text file has these values, which the column's type doesn't hold.
    pub fn text_misfit(&mut self, column: &str, values: ArrayRef, cause: String) {
        let data_type = occupied_type(&values);
        self.misfit(
            column,
            Misfit { data_type, sample: Some(values), reach: Reach::ToText, cause, code: None },
        );
    }

    /// A row has NULL in this NOT NULL column.
    pub fn null(&mut self, column: &str, cause: String) {
        if let Some(demands) = self.of(column) {
            demands.null.get_or_insert(cause);
        }
    }

    fn misfit(&mut self, column: &str, misfit: Misfit) {
        let Some(demands) = self.of(column) else { return };
        if demands.misfits.iter().all(|known| known.data_type != misfit.data_type) {
            demands.misfits.push(misfit);
        }
    }

    /// The rows have these values, in the column's own type.
    fn fits(&mut self, column: &str, values: ArrayRef) {
        let Some(demands) = self.of(column) else { return };
        let so_far = demands.fitting.take().unwrap_or(DataType::Null);
        demands.fitting = Some(filled_from(&so_far, &occupied_type(&values)));
        if demands.beyond_floats.is_none() && has_leaf(values.data_type(), &DataType::is_numeric) {
            let float = |leaf: &DataType| if leaf.is_numeric() { DataType::Float64 } else { leaf.clone() };
            let as_floats = convert(&values, &map_leaves(values.data_type(), &float), Reach::SameKind);
            demands.beyond_floats = as_floats.is_err().then_some(values);
        }
    }

    /// Looks at typed rows. `place` goes before each cause.
    pub fn add_batch(&mut self, batch: &RecordBatch, place: &str) -> Result<()> {
        let table = self.table.clone();
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let plain = || Ok::<_, Error>(arrow_cast::cast(values, &storable(field)?)?);
            let column = match table.column(field.name()) {
                Ok((_, column)) => column,
                Err(unknown) => {
                    let data_type = occupied_type(&plain()?);
                    self.new_column(field.name(), data_type, false, format!("{place}{unknown}"));
                    continue;
                }
            };
            self.of(field.name());
            if !column.field.is_nullable() && values.logical_null_count() > 0 {
                self.null(
                    field.name(),
                    format!("{place}{}", crate::conform::column::null_refusal(column, &table)),
                );
            }
            let cast = cast_within(values, column, Reach::SameKind);
            match cast.and_then(|cast| check_length(&cast, column, &table).map(|()| cast)) {
                Ok(cast) if is_guessed(column) => self.fits(field.name(), cast),
                Ok(_) => {}
                Err(error) => {
                    let (values, cause) = (plain()?, format!("{place}{error}"));
                    let misfit = Misfit {
                        data_type: occupied_type(&values),
                        sample: Some(values),
                        reach: Reach::SameKind,
                        cause,
                        code: error.class(),
                    };
                    self.misfit(field.name(), misfit);
                }
            }
        }
        Ok(())
    }

    /// Looks at the types of rows that are yet to come. A declared column checks their values when they do.
    pub(crate) fn add_schema(&mut self, schema: &Schema) -> Result<()> {
        let table = self.table.clone();
        for field in schema.fields() {
            let data_type = storable(field)?;
            let column = match table.column(field.name()) {
                Ok((_, column)) => column,
                Err(unknown) => {
                    self.new_column(field.name(), data_type, false, unknown.to_string());
                    continue;
                }
            };
            self.of(field.name());
            if self.evolution.evolves && field.is_nullable() && !column.field.is_nullable() {
                self.null(field.name(), String::new());
            }
            if (is_guessed(column) || self.overrides_declared) && data_type != *column.field.data_type() {
                let (name, wanted) = (column.field.name(), column.field.data_type());
                let cause =
                    format!("Column {name} can't take these values: they are {data_type}, not {wanted}");
                self.misfit(
                    name,
                    Misfit { data_type, sample: None, reach: Reach::SameKind, cause, code: None },
                );
            }
        }
        Ok(())
    }

    /// Whether both the table and the rows have this column.
    pub(crate) fn has_known(&self, column: &str) -> bool {
        self.table.column(column).is_ok_and(|(_, column)| self.known.contains_key(&column.id))
    }

    /// Whether the rows lack a column that each inserted row must have.
    pub(super) fn lacks_required(&self, column: &Column) -> bool {
        let is_filled = [crate::column::IDENTITY, crate::column::DEFAULT]
            .iter()
            .any(|key| column.field.metadata().contains_key(key));
        !(self.known.contains_key(&column.id)
            || column.field.is_nullable()
            || column.default.is_some()
            || is_filled)
    }

    /// Whether the column is guessed and has a part that is text, or Null, perhaps only for want of a value.
    pub(crate) fn may_be_vacant(column: &Column) -> bool {
        is_guessed(column) && has_leaf(column.field.data_type(), &|leaf| is_text(leaf) || leaf.is_null())
    }
}

fn storable(field: &Field) -> Result<DataType> {
    stored_type(field.data_type())
        .map_err(|error| Error::invalid(format!("Column {}: {error}", field.name())))
}

/// The batch in the table's types, without the columns that are to be left out, or why it doesn't fit as it is.
/// `to_text` lets the text of guessed columns take any value.
pub(crate) fn fitted(
    batch: &RecordBatch,
    table: &Table,
    evolution: Evolution,
    to_text: bool,
) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (at, (field, values)) in batch.schema_ref().fields().iter().zip(batch.columns()).enumerate() {
        let column = match table.columns().get(at).filter(|column| column.field.name() == field.name()) {
            Some(column) => column,
            None => match table.column(field.name()) {
                Ok((_, column)) => column,
                Err(error) if evolution.ignores_extra && error.class() == Some(code::UNKNOWN_COLUMN) => {
                    continue;
                }
                Err(error) => return Err(error),
            },
        };
        check_extension(field, column)?;
        let values = cast_within(
            values,
            column,
            if to_text && column.is_guessed { Reach::ToText } else { Reach::SameKind },
        )?;
        fields.push(Field::new(column.field.name(), values.data_type().clone(), true));
        columns.push(values);
    }
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)?)
}
