//! Casting values to the type of a column, where nothing is lost.

use arrow_array::{Array, ArrayRef};
use arrow_schema::Field;
use firndb_format::log::Column;
use firndb_format::values::plain_bytes;

use crate::values::{Reach, convert};
use crate::{Error, Result};

/// Half of what a column of a partition can hold, which leaves room for the rows beside it.
const LARGEST_VALUE_BYTES: usize = 1 << 30;

/// Refuses values of the column's Arrow extension type that have other parameters, since those give the stored values their
/// meaning. pandas, for one, stores a period as a count of its frequency, so days in a column of months would be other times.
pub(crate) fn check_extension(given: &Field, column: &Column) -> Result<()> {
    let own = &column.field;
    let Some(name) = own.extension_type_name().filter(|name| given.extension_type_name() == Some(*name))
    else {
        return Ok(());
    };
    let [wanted, found] =
        [&**own, given].map(|field| field.extension_type_metadata().filter(|it| !it.is_empty()));
    // Most parameters are JSON, which two libraries may space and order differently.
    let parsed = |text| serde_json::from_str::<serde_json::Value>(text).map_err(|_| text);
    match wanted.zip(found) {
        Some((wanted, found)) if wanted != found && parsed(wanted) != parsed(found) => {
            Err(Error::invalid(format!(
                "Column {} is of the type {name} with {wanted}, and these values have {found}: convert them first",
                own.name()
            )))
        }
        _ => Ok(()),
    }
}

/// A guessed column may be text only because kinds once mixed in it, so its text takes any value.
pub(crate) fn cast_to_column(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    cast_within(values, column, if column.is_guessed { Reach::ToText } else { Reach::SameKind })
}

pub(crate) fn cast_within(values: &ArrayRef, column: &Column, reach: Reach) -> Result<ArrayRef> {
    let is_too_large = |values: &dyn Array| plain_bytes(values) > LARGEST_VALUE_BYTES;
    if is_too_large(values) && (0..values.len()).any(|row| is_too_large(&values.slice(row, 1))) {
        let (name, most) = (column.field.name(), LARGEST_VALUE_BYTES >> 30);
        return Err(Error::invalid(format!("Column {name}: a value may take at most {most} GiB")));
    }
    convert(values, column.field.data_type(), reach).map_err(|cause| {
        Error::invalid(format!("Column {} can't take these values: {cause}", column.field.name()))
    })
}
