//! The arguments that choose rows and moments.

use firndb::{Filter, Point};
use firndb_sql::ScalarValue;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyString};

use crate::arrays::{array_of, array_of_one};
use crate::error::{Failure, Result};
use crate::values::Value;

/// A version, a time or a statement's ID.
pub(crate) fn point_of(value: &Bound<'_, PyAny>) -> Result<Point> {
    if let Ok(id) = value.extract::<&str>() {
        return Ok(Point::statement(id.parse()?));
    }
    let point = match value.is_instance_of::<PyInt>() {
        true if value.is_instance_of::<PyBool>() => None,
        true => value.extract().ok().map(Point::version),
        false => value.extract().ok().map(Point::time),
    };
    point.ok_or_else(|| {
        Failure::input(format!("{value} is not a version, a datetime with a time zone, or a statement's ID"))
    })
}

pub(crate) fn optional_point(value: Option<Bound<'_, PyAny>>) -> Result<Option<Point>> {
    value.as_ref().map(point_of).transpose()
}

pub(crate) fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

/// The values of a statement's `?` marks.
pub(crate) fn parameters_of(values: &[Bound<'_, PyAny>]) -> Result<Vec<ScalarValue>> {
    let parameter = |value| {
        // The commonest values need no array, which counts when there are many sets of them.
        let value = match Value::of(value)? {
            Value::Text(text) => return Ok(ScalarValue::from(text)),
            Value::Float(number) => return Ok(ScalarValue::from(number)),
            Value::Integer(number) if i64::try_from(number).is_ok() => return Ok((number as i64).into()),
            other => other,
        };
        let scalar = ScalarValue::try_from_array(&array_of_one(&value)?, 0);
        scalar.map_err(|error| Failure::input(error.to_string()))
    };
    values.iter().map(parameter).collect()
}

/// The argument `where`.
pub(crate) enum Where {
    Filter(Filter),
    /// A condition in SQL, with its parameters.
    Sql(String, Vec<ScalarValue>),
}

impl Where {
    pub fn of(conditions: &Bound<'_, PyAny>, parameters: &[Bound<'_, PyAny>]) -> Result<Self> {
        if conditions.is_instance_of::<PyString>() {
            return Ok(Self::Sql(conditions.extract()?, parameters_of(parameters)?));
        }
        refuse_parameters(parameters)?;
        Ok(Self::Filter(filter_of(conditions)?))
    }

    pub fn optional(
        conditions: Option<Bound<'_, PyAny>>,
        parameters: &[Bound<'_, PyAny>],
    ) -> Result<Option<Self>> {
        match conditions {
            Some(conditions) => Self::of(&conditions, parameters).map(Some),
            None => refuse_parameters(parameters).map(|()| None),
        }
    }
}

fn refuse_parameters(parameters: &[Bound<'_, PyAny>]) -> Result<()> {
    if parameters.is_empty() { Ok(()) } else { Err(Failure::input("Only a filter in SQL takes params")) }
}

/// The filter that holds where every `(column, operator, value)` of a list does.
pub(crate) fn filter_of(conditions: &Bound<'_, PyAny>) -> Result<Filter> {
    let malformed =
        |_| Failure::input("A filter is a condition in SQL, or a list of (column, operator, value) tuples");
    let conditions: Vec<(String, String, Bound<'_, PyAny>)> = conditions.extract().map_err(malformed)?;
    conditions.iter().try_fold(Filter::all(), |filter, (column, operator, value)| {
        Ok(filter.and(condition(column, operator, &Value::of(value)?)?))
    })
}

/// A `(column, operator, value)`, or `and`, `or` or `not` with a list of such predicates. The caller bounds the depth.
pub(crate) fn predicate_of(predicate: &Bound<'_, PyAny>) -> Result<Filter> {
    let Ok((connective, operands)) = predicate.extract::<(String, Vec<Bound<'_, PyAny>>)>() else {
        let (column, operator, value): (String, String, Bound<'_, PyAny>) = predicate.extract()?;
        return condition(&column, &operator, &Value::of(&value)?);
    };
    let operands = operands.iter().map(predicate_of).collect::<Result<Vec<_>>>()?.into_iter();
    Ok(match connective.as_str() {
        "or" => operands.fold(!Filter::all(), Filter::or),
        "not" => !operands.fold(Filter::all(), Filter::and),
        _ => operands.fold(Filter::all(), Filter::and),
    })
}

fn condition(column: &str, operator: &str, value: &Value) -> Result<Filter> {
    let among = |items: &[Value]| -> Result<Filter> {
        let values = array_of(&items.iter().collect::<Vec<_>>(), None);
        Ok(Filter::is_in(column, values.map_err(|cause| Failure::input(format!("For {column}, {cause}")))?))
    };
    Ok(match (operator, value) {
        ("=" | "==", _) => Filter::eq(column, array_of_one(value)?),
        ("!=" | "<>", _) => Filter::ne(column, array_of_one(value)?),
        ("<", _) => Filter::lt(column, array_of_one(value)?),
        ("<=", _) => Filter::le(column, array_of_one(value)?),
        (">", _) => Filter::gt(column, array_of_one(value)?),
        (">=", _) => Filter::ge(column, array_of_one(value)?),
        ("in", Value::List(items)) => among(items)?,
        ("not in", Value::List(items)) => !among(items)?,
        ("is", Value::Null) => Filter::is_null(column),
        ("is not", Value::Null) => !Filter::is_null(column),
        _ => {
            return Err(Failure::input(format!(
                "Can't filter {column} by '{operator}': use =, !=, <, <=, > or >=, 'in' or 'not in' with a \
                 list, or 'is' or 'is not' with None"
            )));
        }
    })
}
