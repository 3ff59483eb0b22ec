//! Aggregate functions, each made of DataFusion's with kernels before and after.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, RecordBatch, StringArray};
use arrow::compute::{filter, is_not_null, is_null, nullif};
use arrow::datatypes::{DataType, Decimal256Type, DecimalType, Float64Type, Int64Type, Schema, i256};
use arrow::row::{RowConverter, SortField};
use datafusion::common::DFSchema;
use datafusion::common::float_semantics::normalize_floats;
use datafusion::functions_aggregate::{
    any_value, approx_distinct, array_agg, average, bit_and_or_xor, count, median, min_max, sum,
};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, WindowFunctionDefinition, col};
use datafusion::physical_expr::create_physical_expr;

use super::arguments::Arguments;
use super::conditional::{case, coalesce, zero};
use super::distinct_floats::{DistinctFloats, OfFloats};
use super::hashing::hash;
use super::moments::Statistic;
use super::ranked::Pick;
use super::windows::with_shared_text;
use super::{Apply, sliding, tally};
use crate::values::by_row::by_row;
use crate::values::exact::Exact;
use crate::values::long_text::{check_text_size, text_array};
use crate::values::numbers::{exact_array, out_of_range, plain_nan};
use crate::values::variant::{self, Holds, json};
use crate::values::{Arithmetic, Conversion, Kernel, Kind, Type, Value};
use crate::{Error, Raise, Result};

/// The digits that a sum has beyond those of its terms.
const DIGITS_GAINED_BY_SUM: u8 = 12;
/// DataFusion's sums wrap around. Terms of this precision can't make 128 bits do so in a trillion rows.
const NARROW_TERM: u8 = 26;
const SCALE_GAINED_BY_MEDIAN: u8 = 3;

pub(super) fn call(call: Arguments, apply: &mut Apply) -> Result<Option<Value>> {
    let mut aggregate = Aggregate { call, apply };
    match call.name {
        "COUNT" => aggregate.count(),
        "COUNT_IF" => aggregate.count_if(),
        "SUM" => call.count(1..=1).and_then(|()| aggregate.sum(call.number(0)?)),
        "AVG" => aggregate.average(),
        "MEDIAN" => aggregate.median(),
        "PERCENTILE_CONT" | "PERCENTILE_DISC" => aggregate.percentile(),
        "APPROX_PERCENTILE" => call
            .count(2..=2)
            .and_then(|()| aggregate.picked(call.float(0)?, Pick::percentile(call, 1, false)?)),
        "MODE" => call.exactly().and_then(|[value]| aggregate.picked(plain(value), Pick::Mode)),
        "MIN" => aggregate.one_of(min_max::min_udaf()),
        "MAX" => aggregate.one_of(min_max::max_udaf()),
        "ANY_VALUE" => aggregate.one_of(any_value::any_value_udaf()),
        "MIN_BY" => aggregate.extreme_by(min_max::min_udaf()),
        "MAX_BY" => aggregate.extreme_by(min_max::max_udaf()),
        "LISTAGG" => aggregate.list(),
        "ARRAY_AGG" | "ARRAYAGG" => aggregate.array(),
        "ARRAY_UNIQUE_AGG" => aggregate.array().map(|all| super::variant::united(call, all)),
        "ARRAY_UNION_AGG" => call
            .converted(0, &Type::array())
            .and_then(|_| aggregate.array())
            .map(|all| super::variant::united(call, all)),
        "OBJECT_AGG" => aggregate.object(),
        "STDDEV" | "STDDEV_SAMP" => aggregate.statistic(1, Statistic::SampleDeviation),
        "STDDEV_POP" => aggregate.statistic(1, Statistic::PopulationDeviation),
        "VARIANCE" | "VARIANCE_SAMP" | "VAR_SAMP" => aggregate.statistic(1, Statistic::SampleCovariance),
        "VARIANCE_POP" | "VAR_POP" => aggregate.statistic(1, Statistic::PopulationCovariance),
        "CORR" => aggregate.statistic(2, Statistic::Correlation),
        "COVAR_SAMP" => aggregate.statistic(2, Statistic::SampleCovariance),
        "COVAR_POP" => aggregate.statistic(2, Statistic::PopulationCovariance),
        "BOOLAND_AGG" => aggregate.within(Type::BOOLEAN, 1, min_max::min_udaf()),
        "BOOLOR_AGG" => aggregate.within(Type::BOOLEAN, 1, min_max::max_udaf()),
        "BITAND_AGG" => aggregate.within(Type::INTEGER, 1, bit_and_or_xor::bit_and_udaf()),
        "BITOR_AGG" => aggregate.within(Type::INTEGER, 1, bit_and_or_xor::bit_or_udaf()),
        "BITXOR_AGG" => aggregate.within(Type::INTEGER, 1, bit_and_or_xor::bit_xor_udaf()),
        "HASH_AGG" => aggregate.hash(),
        "APPROX_COUNT_DISTINCT" | "HLL" => call.count(1..=usize::MAX).and_then(|()| {
            let estimate = aggregate.of(approx_distinct::approx_distinct_udaf(), [tuple(call.values)?])?;
            Ok(estimate.cast(&Type::INTEGER))
        }),
        _ => return Ok(None),
    }
    .map(Some)
}

pub(super) struct Aggregate<'a, 'b> {
    pub call: Arguments<'a>,
    apply: &'a mut Apply<'b>,
}

/// What a call says besides its arguments.
pub(super) struct Form {
    is_distinct: bool,
    pub is_window: bool,
}

impl Aggregate<'_, '_> {
    /// Calls an aggregate of DataFusion's, and keeps the type that it gives.
    pub fn of(
        &mut self,
        function: Arc<AggregateUDF>,
        arguments: impl IntoIterator<Item = Value>,
    ) -> Result<Value> {
        let field = |value: Value| (value.expr, Arc::new(value.ty.field("argument", true)));
        let (exprs, fields): (Vec<_>, Vec<_>) = arguments.into_iter().map(field).unzip();
        let ty = Type::from(function.return_field(&fields)?.data_type().clone());
        let mut call = (self.apply)(WindowFunctionDefinition::AggregateUDF(Arc::clone(&function)), exprs)?;
        if let Expr::WindowFunction(window) = &mut call
            && !window.params.distinct
            && let Some(own) = sliding::in_place_of(&function, &ty.arrow)
        {
            window.fun = WindowFunctionDefinition::AggregateUDF(own);
        }
        let value = with_shared_text(Value::new(call, ty));
        Ok(match value.ty == Type::FLOAT {
            true => value.map("plain_nan", Type::FLOAT, |array| {
                Ok(Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain_nan)))
            }),
            false => value,
        })
    }

    /// An aggregate whose arguments and result are all of one type.
    fn within(&mut self, ty: Type, count: usize, function: Arc<AggregateUDF>) -> Result<Value> {
        self.call.count(count..=count)?;
        let arguments = (0..count).map(|at| self.call.converted(at, &ty)).collect::<Result<Vec<_>>>()?;
        self.of(function, arguments)
    }

    pub fn form(&mut self) -> Result<Form> {
        Ok(match self.of(count::count_udaf(), [zero()])?.expr {
            Expr::AggregateFunction(call) => Form { is_distinct: call.params.distinct, is_window: false },
            Expr::WindowFunction(call) => Form { is_distinct: call.params.distinct, is_window: true },
            _ => Form { is_distinct: false, is_window: false },
        })
    }

    /// An aggregate that is worked out from all of a group's floats at once. Over a window, it must be DISTINCT.
    fn of_floats(&mut self, name: String, floats: Value, result: OfFloats) -> Result<Value> {
        if self.form()?.is_window {
            let new = move |_, _: &DataType| Box::new(DistinctFloats::new(Arc::clone(&result))) as _;
            return self.of(sliding::over_window(name, Box::new(new)), [floats]);
        }
        Ok(self.of(array_agg::array_agg_udaf(), [floats])?.map(name, Type::FLOAT, move |lists| {
            let results = lists.as_list::<i32>().iter().map(|floats| result(floats?).map(plain_nan));
            Ok(Arc::new(results.collect::<Float64Array>()))
        }))
    }

    fn statistic(&mut self, arguments: usize, statistic: Statistic) -> Result<Value> {
        if !self.form()?.is_distinct {
            return self.within(Type::FLOAT, arguments, statistic.function());
        } else if arguments > 1 {
            return Err(Error::unsupported(format_args!("{} with DISTINCT", self.call.name)));
        }
        self.call.count(1..=1)?;
        let floats = self.call.converted(0, &Type::FLOAT)?.with_one_zero();
        self.of_floats(
            format!("distinct_{statistic:?}"),
            floats,
            Arc::new(move |floats| statistic.of(&[floats])),
        )
    }

    /// An aggregate that gives one of the values.
    fn one_of(&mut self, function: Arc<AggregateUDF>) -> Result<Value> {
        let [value] = self.call.exactly()?;
        let value = plain(value);
        let ty = value.ty.clone();
        if let Some(holds) = Holds::of(&ty.arrow) {
            let key = self.of(function, [variant::key(value)])?;
            return Ok(key.map("from_variant_key", holds.data_type().into(), move |keys| {
                Ok(holds.array(variant::from_key(keys)?))
            }));
        }
        Ok(self.of(function, [value])?.cast(&ty))
    }

    fn count(&mut self) -> Result<Value> {
        let counted = match self.call.values {
            [] => Value::constant(1_i64),
            [value] if value.ty.kind() != Kind::TimestampTz && !value.ty.kind().is_semi_structured() => {
                plain(value.clone())
            }
            values => tuple(values)?,
        };
        self.of(count::count_udaf(), [counted])
    }

    fn count_if(&mut self) -> Result<Value> {
        self.call.count(1..=1)?;
        let tests = vec![self.call.boolean(0)?.expr];
        let ones = case(None, tests, &[Value::constant(1_i64), zero()], self.call.context)?;
        self.of(sum::sum_udaf(), [ones])
    }

    fn sum(&mut self, number: Value) -> Result<Value> {
        let Some((precision, scale)) = number.ty.digits() else { return self.of(sum::sum_udaf(), [number]) };
        let ty = match number.ty.kind() {
            Kind::Integer => Type::with_places(u8::MAX, 0),
            _ => Type::decimal(precision + DIGITS_GAINED_BY_SUM, scale),
        };
        if let Some(tally) = self.tally(&number)? {
            let sum = |tally| Some(tally::split(tally)).filter(|(_, count)| *count > 0).map(|(sum, _)| sum);
            return Ok(narrowed(tally, "sum_of_tally", ty, scale, sum));
        }
        if precision <= NARROW_TERM {
            return Ok(self.of(sum::sum_udaf(), [number.into_decimal()])?.cast(&ty));
        }
        let total =
            self.of(sum::sum_udaf(), [number.cast(&DataType::Decimal256(precision, scale).into())])?;
        Ok(narrowed(total, "narrow_sum", ty, scale, Some))
    }

    /// The tally of an exact number, if the call is a plain one. SUM and AVG of one number share it.
    fn tally(&mut self, number: &Value) -> Result<Option<Value>> {
        let tally = self.of(tally::function(), [number.clone().into_decimal()])?;
        let is_plain = |call: &AggregateFunction| !call.params.distinct && call.params.order_by.is_empty();
        Ok(matches!(&tally.expr, Expr::AggregateFunction(call) if is_plain(call)).then_some(tally))
    }

    fn average(&mut self) -> Result<Value> {
        self.call.count(1..=1)?;
        let number = self.call.number(0)?;
        if number.ty == Type::FLOAT {
            return self.of(average::avg_udaf(), [number]);
        }
        let count = match self.tally(&number)? {
            Some(tally) => tally.map("count_of_tally", Type::INTEGER, |tallies| {
                let tallies = tallies.as_primitive::<Decimal256Type>();
                Ok(Arc::new(tallies.unary::<_, Int64Type>(|tally| tally::split(tally).1)))
            }),
            None => self.of(count::count_udaf(), [number.clone()])?,
        };
        Arithmetic::Divide.apply(&self.sum(number)?, &count, self.call.context)
    }

    fn median(&mut self) -> Result<Value> {
        self.call.count(1..=1)?;
        let number = self.call.number(0)?;
        let form = self.form()?;
        if number.ty == Type::FLOAT && (form.is_distinct || !form.is_window) {
            return self.of_floats("median_of_floats".to_owned(), number, Arc::new(super::median::of_floats));
        }
        let ty = type_of_median(&number);
        self.of(median::median_udaf(), [number.convert(&ty, Conversion::Cast, self.call.context)?])
    }

    /// Packs each key with its value in bytes that sort as the keys do, and unpacks the least or greatest.
    fn extreme_by(&mut self, function: Arc<AggregateUDF>) -> Result<Value> {
        if self.call.values.len() == 3 {
            return Err(Error::unsupported(format_args!("{} of several values", self.call.name)));
        }
        let [value, key] = self.call.exactly()?.map(plain);
        let key = if key.ty.kind().is_semi_structured() { variant::key(key) } else { key };
        let (ty, fields) =
            (value.ty.clone(), [&key, &value].map(|part| SortField::new(part.ty.arrow.clone())));
        let name = format!("unpack_after_{}", key.ty.arrow);
        let packed =
            Kernel::call("pack_by_key", [key.expr, value.expr], Type::BINARY, |arrays| pack(arrays, 1));
        Ok(self.of(function, [packed])?.map(name, ty, move |array| {
            let (converter, is_found) = (RowConverter::new(fields.to_vec())?, is_not_null(array)?);
            let (found, parser) = (filter(array, &is_found)?, converter.parser());
            let parts = converter
                .convert_rows(found.as_binary::<i32>().iter().flatten().map(|row| parser.parse(row)))?;
            Ok(datafusion::physical_expr_common::utils::scatter(&is_found, &parts[1])?)
        }))
    }

    fn list(&mut self) -> Result<Value> {
        self.call.count(1..=2)?;
        let delimiter = self.call.text(0).and(self.call.constant_text(1))?.unwrap_or_default();
        let value = plain(self.call.get(0)?);
        // DataFusion's STRING_AGG can't have several orders in one query, nor order distinct numbers as such.
        let ty = value.ty.clone();
        let item =
            Value::new(col("item"), ty.clone()).convert(&Type::TEXT, Conversion::Cast, self.call.context)?;
        let schema = DFSchema::try_from(Schema::new(vec![ty.field("item", true)]))?;
        let spell = create_physical_expr(&item.expr, &schema, &ExecutionProps::new(), &Default::default())?;
        let lists = self.of(array_agg::array_agg_udaf(), [value])?;
        Ok(lists.map(format!("join_with_{delimiter}"), Type::TEXT, move |lists| {
            let join = |items: Option<ArrayRef>| {
                let Some(items) = items else { return Ok(Some(String::new())) };
                let items = RecordBatch::try_new(Arc::clone(schema.inner()), vec![items])?;
                let texts = spell.evaluate(&items)?.into_array(items.num_rows())?;
                let texts: Vec<_> = texts.as_string::<i32>().iter().flatten().collect();
                check_text_size(texts.len().saturating_sub(1).saturating_mul(delimiter.len()))?;
                Ok(Some(texts.join(&delimiter)))
            };
            Ok(Arc::new(text_array(lists.as_list::<i32>().iter().map(join))?))
        }))
    }

    fn array(&mut self) -> Result<Value> {
        let [value] = self.call.exactly()?.map(plain);
        // With DISTINCT, DataFusion orders only by the very expression that it gathers.
        let (are_keys, zone) = (value.ty.kind().is_semi_structured(), self.call.context.zone);
        let lists =
            self.of(array_agg::array_agg_udaf(), [if are_keys { variant::key(value) } else { value }])?;
        let name = format!("to_array_{are_keys}[{}]", self.call.context.zone_name);
        Ok(lists.map(name, Type::array(), move |lists| {
            let array = |items: Option<ArrayRef>| {
                let elements = match items {
                    Some(keys) if are_keys => variant::from_key(&keys)?,
                    Some(items) => variant::to_json(&items, zone)?,
                    None => StringArray::new_null(0),
                };
                Ok(Some(json::array(elements.iter().flatten())))
            };
            Ok(Holds::Array.array(text_array(lists.as_list::<i32>().iter().map(array))?))
        }))
    }

    /// Gathers objects of one member each, and merges them.
    fn object(&mut self) -> Result<Value> {
        self.call.count(2..=2)?;
        let pair = vec![self.call.text(0)?, self.call.element(1)?];
        let single = by_row("object_of_pair", pair, Type::TEXT, self.call.context, |row| {
            json::object(vec![(row.text(0)?.into(), row.text(1)?)]).map(Some)
        });
        Ok(self.of(array_agg::array_agg_udaf(), [single])?.map("merge_objects", Type::object(), |lists| {
            let merge = |singles: Option<ArrayRef>| {
                let mut members = Vec::new();
                for single in singles.iter().flat_map(|singles| singles.as_string::<i32>()).flatten() {
                    members.extend(json::members(single)?.next().transpose()?);
                }
                json::object(members).map(Some)
            };
            Ok(Holds::Object.array(text_array(lists.as_list::<i32>().iter().map(merge))?))
        }))
    }

    /// A sum of hashes, which wraps around and is the same in any order.
    fn hash(&mut self) -> Result<Value> {
        self.call.count(1..=usize::MAX)?;
        coalesce(&[self.of(sum::sum_udaf(), [hash(self.call.values)])?, zero()], self.call.context)
    }
}

/// The type of a value between two of these numbers.
pub(super) fn type_of_median(number: &Value) -> Type {
    match number.places() {
        _ if number.ty == Type::FLOAT => Type::FLOAT,
        (whole, scale) => Type::with_places(whole, scale + SCALE_GAINED_BY_MEDIAN),
    }
}

/// The sums that `unscaled` finds in 256-bit totals, as `ty`.
fn narrowed(total: Value, name: &str, ty: Type, scale: i8, unscaled: fn(i256) -> Option<i256>) -> Value {
    total.map(name, ty.clone(), move |totals| {
        let narrow = |sum: i256| match sum.to_i128() {
            Some(unscaled) => Ok(Exact::new(unscaled, scale)),
            None => Err(out_of_range(Decimal256Type::format_decimal(sum, u8::MAX, scale), &ty)),
        };
        let totals = totals.as_primitive::<Decimal256Type>().iter();
        exact_array(totals.map(|total| total.and_then(unscaled).map(narrow)), &ty, Conversion::Cast)
    })
}

/// The value in a type that every one of DataFusion's aggregates and windows takes.
pub(super) fn plain(value: Value) -> Value {
    match value.ty.arrow {
        DataType::Null => value.cast(&Type::TEXT),
        DataType::Dictionary(..) => value.into_usual(),
        _ => value,
    }
}

/// Bytes that are equal where all the values are, and NULL where any of them is.
fn tuple(values: &[Value]) -> Result<Value> {
    let keys = values.iter().map(|value| value.clone().into_key()).collect::<Result<Vec<_>>>()?;
    Ok(Kernel::call("tuple", keys, Type::BINARY, |arrays| pack(arrays, arrays.len())))
}

/// Packs each row into Arrow's ordered encoding. A row is NULL if any of its first `keys` values is.
fn pack(arrays: &[ArrayRef], keys: usize) -> Result<ArrayRef> {
    let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?
        .convert_columns(&arrays.iter().map(normalize_floats).collect::<Vec<_>>())?;
    let packed: ArrayRef = Arc::new(rows.try_into_binary()?);
    arrays[..keys].iter().try_fold(packed, |packed, key| Ok(nullif(&packed, &is_null(key)?)?))
}
