//! Functions that make, change and search arrays. An element that would be SQL's NULL is JSON's.

use std::borrow::Cow;

use super::Arguments;
use crate::Result;
use crate::values::by_row::Row;
use crate::values::long_text::check_text_size;
use crate::values::variant::json::{self, NULL, Shape};
use crate::values::{Type, Value};

pub(super) fn call(call: Arguments) -> Result<Option<Value>> {
    let all = || (0..call.values.len()).map(|at| call.element(at)).collect::<Result<Vec<_>>>();
    let array_of_two = |at| call.count(2..=2).and_then(|()| call.converted(at, &Type::array()));
    Ok(Some(match call.name {
        "ARRAY_CONSTRUCT" => call.with_nulls(all()?, Type::array(), |row| {
            check_total_size(row)?;
            Ok(Some(json::array(row.iter().map(|element| element.unwrap_or(NULL)))))
        }),
        "ARRAY_CONSTRUCT_COMPACT" => call.with_nulls(all()?, Type::array(), |row| {
            check_total_size(row)?;
            Ok(Some(json::array(row.iter().flatten())))
        }),
        "ARRAY_SIZE" => call.by_row(vec![call.only_variant()?], Type::INTEGER, |row| {
            let value = row.text(0)?;
            let size = json::elements(value)?.try_fold(0_i64, |size, element| element.map(|_| size + 1))?;
            Ok((json::shape(value)? == Shape::Array).then_some(size))
        }),
        "ARRAY_CONTAINS" => call.with_nulls(vec![array_of_two(1)?, call.element(0)?], Type::BOOLEAN, |row| {
            let &[Some(array), wanted] = row else { return Ok(None) };
            let is_found = elements(array)?.contains(&wanted.unwrap_or(NULL));
            Ok((is_found || wanted.is_some()).then_some(is_found))
        }),
        "ARRAY_APPEND" => call.with_nulls(vec![array_of_two(0)?, call.element(1)?], Type::array(), |row| {
            let &[Some(array), last] = row else { return Ok(None) };
            Ok(Some(json::array(elements(array)?.into_iter().chain([last.unwrap_or(NULL)]))))
        }),
        "ARRAY_CAT" => call.by_row(vec![array_of_two(0)?, array_of_two(1)?], Type::array(), |row| {
            Ok(Some(json::array([elements(row.text(0)?)?, elements(row.text(1)?)?].concat())))
        }),
        "ARRAY_TO_STRING" => call.by_row(vec![array_of_two(0)?, call.text(1)?], Type::TEXT, join),
        "SPLIT" => {
            call.count(2..=2)?;
            call.by_row(vec![call.text(0)?, call.text(1)?], Type::array(), |row| {
                Ok(Some(match (row.text(0)?, row.text(1)?) {
                    (text, "") => json::array([json::string(text)]),
                    (text, separator) => json::array(text.split(separator).map(json::string)),
                }))
            })
        }
        _ => return Ok(None),
    }))
}

/// Refuses an array that would be too long, since a call may name one long column thousands of times.
fn check_total_size(elements: &[Option<&str>]) -> Result<()> {
    check_text_size(elements.iter().flatten().map(|element| element.len()).sum())
}

pub(super) fn elements(array: &str) -> Result<Vec<&str>> {
    json::elements(array)?.collect()
}

fn join(row: &Row) -> Result<Option<String>> {
    let (elements, separator) = (elements(row.text(0)?)?, row.text(1)?);
    check_text_size(elements.len().saturating_mul(separator.len()))?;
    let texts =
        elements.into_iter().map(|json| if json == NULL { Ok(Cow::from("")) } else { json::unquoted(json) });
    Ok(Some(texts.collect::<Result<Vec<_>>>()?.join(separator)))
}
