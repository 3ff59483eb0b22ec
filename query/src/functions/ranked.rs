//! Percentiles and the mode, which are worked out from all of a group's values at once.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::compute::{concat, filter, is_not_null};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, i256};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::float_semantics::normalize_floats;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::functions_aggregate::array_agg;
use datafusion::logical_expr::Accumulator;

use super::aggregates::{Aggregate, plain, type_of_median};
use super::arguments::Arguments;
use super::sliding;
use crate::Result;
use crate::values::exact::wide_quotient;
use crate::values::{Conversion, Kind, Type, Value, fold};

/// A percentile's fraction counts in these parts of one, so that a rank is found without rounding.
const WHOLE: i128 = 10_i128.pow(18);

/// Which value of a group is wanted.
#[derive(Clone, Copy, Debug)]
pub(super) enum Pick {
    /// The point at this fraction of the way from the least number to the greatest.
    Continuous(i128),
    /// The first value that has this fraction of all at or before it.
    Discrete { fraction: i128, is_descending: bool },
    /// The least of the most frequent values.
    Mode,
}

impl Pick {
    /// The percentile whose fraction is the argument at this position.
    pub fn percentile(call: Arguments, position: usize, is_descending: bool) -> Result<Self> {
        let fraction = match fold(&call.converted(position, &Type::decimal(38, 18))?.expr)? {
            Some(ScalarValue::Decimal128(Some(fraction @ 0..=WHOLE), ..)) => fraction,
            _ => return Err(call.invalid("the percentile must be a constant from 0 to 1")),
        };
        Ok(match call.name {
            "PERCENTILE_DISC" => Self::Discrete { fraction, is_descending },
            _ => Self::Continuous(if is_descending { WHOLE - fraction } else { fraction }),
        })
    }

    /// The result for one group, in the type of its values. NULLs don't count.
    pub fn of(self, values: &ArrayRef) -> Result<ScalarValue> {
        let values = filter(values, &is_not_null(values)?)?;
        let Some(last) = values.len().checked_sub(1) else {
            return Ok(ScalarValue::try_from(values.data_type())?);
        };
        let (keys, mut order) = (keys_of(&values)?, Vec::from_iter(0..=last));
        let mut nth = |rank: usize| *order.select_nth_unstable_by_key(rank, |row| keys.row(*row)).1;
        let row = match self {
            Self::Continuous(fraction) => {
                let place = fraction * last as i128;
                let (rank, rest) = ((place / WHOLE) as usize, place % WHOLE);
                if rest > 0 {
                    return Ok(between(&values, nth(rank), nth(rank + 1), rest));
                }
                nth(rank)
            }
            Self::Discrete { fraction, is_descending } => {
                let rank = ((fraction * values.len() as i128 - 1).max(0) / WHOLE) as usize;
                nth(if is_descending { last - rank } else { rank })
            }
            Self::Mode => {
                order.sort_unstable_by_key(|row| keys.row(*row));
                let runs = order.chunk_by(|a, b| keys.row(*a) == keys.row(*b));
                runs.rev().max_by_key(|run| run.len()).map_or(0, |run| run[0])
            }
        };
        Ok(ScalarValue::try_from_array(&values, row)?.compacted())
    }
}

impl Aggregate<'_, '_> {
    /// The binder adds two arguments to the fraction: what WITHIN GROUP orders by, and whether it descends.
    pub(super) fn percentile(&mut self) -> Result<Value> {
        let [_, value, is_descending] = self.call.exactly()?;
        let pick = Pick::percentile(self.call, 0, is_descending == Value::constant(true))?;
        if matches!(pick, Pick::Discrete { .. }) && !value.ty.kind().is_semi_structured() {
            return self.picked(plain(value), pick);
        }
        let number = self.call.number(1)?;
        self.picked(
            number.clone().convert(&type_of_median(&number), Conversion::Cast, self.call.context)?,
            pick,
        )
    }

    /// An aggregate that needs all of a group's values at once. A window must be the whole partition.
    pub(super) fn picked(&mut self, value: Value, pick: Pick) -> Result<Value> {
        let (name, ty) = (format!("{pick:?}"), value.ty.clone());
        if self.form()?.is_window {
            let new = move |_, ty: &DataType| Box::new(Partition::new(pick, ty)) as _;
            return Ok(self.of(sliding::over_window(name, Box::new(new)), [value])?.cast(&ty));
        }
        let none = new_empty_array(&ty.arrow);
        Ok(self.of(array_agg::array_agg_udaf(), [value])?.map(name, ty, move |lists| {
            let picked =
                lists.as_list::<i32>().iter().map(|values| pick.of(values.as_ref().unwrap_or(&none)));
            let picked = picked.collect::<Result<Vec<_>>>()?;
            Ok(if picked.is_empty() { Arc::clone(&none) } else { ScalarValue::iter_to_array(picked)? })
        }))
    }
}

/// Bytes that sort as the values do. A TIMESTAMP_TZ counts by its instant.
fn keys_of(values: &ArrayRef) -> Result<Rows> {
    let keys = match Type::from(values.data_type().clone()).kind() {
        Kind::TimestampTz => Arc::clone(values.as_struct().column(0)),
        _ => normalize_floats(values),
    };
    Ok(RowConverter::new(vec![SortField::new(keys.data_type().clone())])?.convert_columns(&[keys])?)
}

/// The number that is `rest` of the way from one row's to another's. The numbers are decimals or floats.
fn between(numbers: &ArrayRef, below: usize, above: usize, rest: i128) -> ScalarValue {
    if let DataType::Decimal128(precision, scale) = *numbers.data_type() {
        let numbers = numbers.as_primitive::<Decimal128Type>();
        let weighted = |row, weight| i256::from_i128(numbers.value(row)) * i256::from_i128(weight);
        let sum = weighted(below, WHOLE - rest) + weighted(above, rest);
        return ScalarValue::Decimal128(wide_quotient(sum, i256::from_i128(WHOLE)), precision, scale);
    }
    let [low, high] = [below, above].map(|row| numbers.as_primitive::<Float64Type>().value(row));
    let (share, distance) = (rest as f64 / WHOLE as f64, high - low);
    let point =
        if distance.is_finite() { low + distance * share } else { low * (1.0 - share) + high * share };
    crate::values::numbers::plain_nan(point).into()
}

/// The values of a window's whole partition.
struct Partition {
    pick: Pick,
    values: Vec<ArrayRef>,
    /// The result, until more values come.
    picked: Option<ScalarValue>,
}

impl Partition {
    pub fn new(pick: Pick, ty: &DataType) -> Self {
        Self { pick, values: vec![new_empty_array(ty)], picked: None }
    }
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pick.fmt(f)
    }
}

impl Accumulator for Partition {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> datafusion::common::Result<()> {
        self.values.push(Arc::clone(&arguments[0]));
        self.picked = None;
        Ok(())
    }

    fn evaluate(&mut self) -> datafusion::common::Result<ScalarValue> {
        let picked = match self.picked.take() {
            Some(picked) => picked,
            None => self.pick.of(&concat(&self.values.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)?,
        };
        Ok(self.picked.insert(picked).clone())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.values.iter().map(|values| values.get_array_memory_size()).sum::<usize>()
    }

    fn state(&mut self) -> datafusion::common::Result<Vec<ScalarValue>> {
        internal_err!("A window's percentile or mode was asked for its state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> datafusion::common::Result<()> {
        internal_err!("A window's percentile or mode was asked to merge")
    }
}
