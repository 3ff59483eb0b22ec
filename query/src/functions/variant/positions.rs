//! Functions that go by the positions of an array's elements. Positions count from 0, or from the end if negative.

use super::Arguments;
use super::arrays::elements;
use crate::values::by_row::Row;
use crate::values::long_text::check_text_size;
use crate::values::variant::json::{self, NULL, Shape};
use crate::values::{Type, Value, excerpt};
use crate::{Error, Raise, Result};

pub(super) fn call(call: Arguments) -> Result<Option<Value>> {
    let array = |count, at| call.count(count..=count).and_then(|()| call.converted(at, &Type::array()));
    let make = |values, body| call.by_row::<String>(values, Type::array(), body);
    Ok(Some(match call.name {
        "ARRAY_PREPEND" => make(vec![array(2, 0)?, Value::constant(0_i64), call.element_or_null(1)?], insert),
        "ARRAY_INSERT" => make(vec![array(3, 0)?, call.integer(1)?, call.element_or_null(2)?], insert),
        "ARRAY_REMOVE_AT" => make(vec![array(2, 0)?, call.integer(1)?], |row| {
            let all = elements(row.text(0)?)?;
            let unwanted = from_start(row.integer(1)?, &all);
            Ok(Some(json::array((0..).zip(all).filter(|(at, _)| *at != unwanted).map(|(_, kept)| kept))))
        }),
        "ARRAY_SLICE" => make(vec![array(3, 0)?, call.integer(1)?, call.integer(2)?], |row| {
            let all = elements(row.text(0)?)?;
            let bound =
                |at| row.integer(at).map(|it| from_start(it, &all).clamp(0, all.len() as i64) as usize);
            Ok(Some(json::array(all.get(bound(1)?..bound(2)?).unwrap_or_default())))
        }),
        "ARRAY_POSITION" => call.by_row(vec![array(2, 1)?, call.element_or_null(0)?], Type::INTEGER, |row| {
            let wanted = row.text(1)?;
            Ok(elements(row.text(0)?)?.iter().position(|element| *element == wanted).map(|at| at as i64))
        }),
        "ARRAY_REVERSE" => {
            make(vec![array(1, 0)?], |row| Ok(Some(json::array(elements(row.text(0)?)?.iter().rev()))))
        }
        "ARRAY_FLATTEN" => make(vec![array(1, 0)?], flatten),
        "ARRAY_REPEAT" => {
            call.count(2..=2)?;
            make(vec![call.element_or_null(0)?, call.integer(1)?], |row| {
                let (element, count) = (row.text(0)?, usize::try_from(row.integer(1)?).unwrap_or(0));
                check_text_size(count.saturating_mul(element.len() + 1))?;
                Ok(Some(json::array(std::iter::repeat_n(element, count))))
            })
        }
        "ARRAY_GENERATE_RANGE" => {
            call.count(2..=3)?;
            make((0..call.values.len()).map(|at| call.integer(at)).collect::<Result<_>>()?, range)
        }
        "ARRAYS_ZIP" => {
            call.count(1..=usize::MAX)?;
            let arrays = (0..call.values.len()).map(|at| call.converted(at, &Type::array()));
            make(arrays.collect::<Result<_>>()?, zip)
        }
        "ARRAYS_TO_OBJECT" => call.by_row(vec![array(2, 0)?, array(2, 1)?], Type::object(), to_object),
        "STRTOK_TO_ARRAY" => {
            call.count(1..=2)?;
            make((0..call.values.len()).map(|at| call.text(at)).collect::<Result<_>>()?, |row| {
                let delimiters: Vec<char> = row.text_or(1, " ")?.chars().collect();
                let tokens = row.text(0)?.split(delimiters.as_slice()).filter(|token| !token.is_empty());
                Ok(Some(json::array(tokens.map(json::string))))
            })
        }
        _ => return Ok(None),
    }))
}

fn invalid(function: &str, why: impl std::fmt::Display) -> Error {
    Error::new(firndb::code::BAD_ARGUMENT, format!("Invalid argument for function {function}: {why}."))
}

fn from_start(position: i64, all: &[&str]) -> i64 {
    if position < 0 { position + all.len() as i64 } else { position }
}

/// A position outside the array leaves a gap of nulls.
fn insert(row: &Row) -> Result<Option<String>> {
    let (all, new) = (elements(row.text(0)?)?, [row.text(2)?]);
    let position = from_start(row.integer(1)?, &all);
    let inside = position.clamp(0, all.len() as i64);
    let missing = position.abs_diff(inside) as usize;
    check_text_size(missing.saturating_mul(NULL.len() + 1))?;
    let gap = |is_here| std::iter::repeat_n(&NULL, if is_here { missing } else { 0 });
    let (before, after) = all.split_at(inside as usize);
    Ok(Some(json::array(
        before.iter().chain(gap(position > 0)).chain(&new).chain(gap(position < 0)).chain(after),
    )))
}

fn flatten(row: &Row) -> Result<Option<String>> {
    let mut all = Vec::new();
    for inner in elements(row.text(0)?)? {
        match json::shape(inner)? {
            Shape::Array => all.extend(elements(inner)?),
            Shape::Null => return Ok(None),
            _ => return Err(invalid("ARRAY_FLATTEN", format_args!("{} is not an array", excerpt(inner)))),
        }
    }
    Ok(Some(json::array(all)))
}

fn range(row: &Row) -> Result<Option<String>> {
    let [start, stop, step] = [row.integer(0)?, row.integer(1)?, row.integer_or(2, 1)?].map(i128::from);
    if step == 0 {
        return Err(invalid("ARRAY_GENERATE_RANGE", "the step can't be 0"));
    }
    let count = ((stop - start + step - step.signum()) / step).max(0);
    let widest = start.to_string().len().max(stop.to_string().len());
    check_text_size(usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(widest + 1))?;
    Ok(Some(json::array((0..count).map(|nth| (start + nth * step).to_string()))))
}

/// Arrays that are all empty give one empty object, as Snowflake's do.
fn zip(row: &Row) -> Result<Option<String>> {
    let arrays = row.texts_from(0)?.into_iter().map(elements).collect::<Result<Vec<_>>>()?;
    let (mut objects, mut bytes) = (Vec::new(), 0);
    for at in 0..arrays.iter().map(Vec::len).max().unwrap_or(0) {
        let members = (1..)
            .zip(&arrays)
            .map(|(nth, array)| (format!("${nth}").into(), *array.get(at).unwrap_or(&NULL)));
        let object = json::object(members.collect())?;
        bytes += object.len();
        check_text_size(bytes)?;
        objects.push(object);
    }
    Ok(Some(if objects.is_empty() { "[{}]".to_owned() } else { json::array(objects) }))
}

fn to_object(row: &Row) -> Result<Option<String>> {
    let (keys, values) = (elements(row.text(0)?)?, elements(row.text(1)?)?);
    if keys.len() != values.len() {
        let why = format!("there are {} keys and {} values", keys.len(), values.len());
        return Err(invalid("ARRAYS_TO_OBJECT", why));
    }
    let member = |(key, value)| match json::shape(key)? {
        Shape::String => Ok((json::unquoted(key)?, value)),
        _ => Err(invalid("ARRAYS_TO_OBJECT", format_args!("the key {} is not a string", excerpt(key)))),
    };
    let members = keys.into_iter().zip(values).filter(|(key, _)| *key != NULL).map(member);
    json::object(members.collect::<Result<_>>()?).map(Some)
}
