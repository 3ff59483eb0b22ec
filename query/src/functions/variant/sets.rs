//! Functions that compare the elements of arrays. Equal values have equal JSON.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Arguments;
use super::arrays::elements;
use crate::Result;
use crate::values::by_row::Row;
use crate::values::variant::json::{self, NULL};
use crate::values::variant::key_of;
use crate::values::{Type, Value};

pub(super) fn call(call: Arguments) -> Result<Option<Value>> {
    let array = |count, at| call.count(count..=count).and_then(|()| call.converted(at, &Type::array()));
    let make = |values, body| call.by_row::<String>(values, Type::array(), body);
    Ok(Some(match call.name {
        "ARRAY_COMPACT" => make(vec![array(1, 0)?], |row| without(row.text(0)?, NULL)),
        "ARRAY_REMOVE" => {
            make(vec![array(2, 0)?, call.element(1)?], |row| without(row.text(0)?, row.text(1)?))
        }
        "ARRAY_DISTINCT" => make(vec![array(1, 0)?], |row| {
            let mut seen = HashSet::new();
            Ok(Some(json::array(elements(row.text(0)?)?.into_iter().filter(|element| seen.insert(*element)))))
        }),
        "ARRAY_EXCEPT" => make(vec![array(2, 0)?, array(2, 1)?], |row| paired(row, false)),
        "ARRAY_INTERSECTION" => make(vec![array(2, 0)?, array(2, 1)?], |row| paired(row, true)),
        "ARRAYS_OVERLAP" => call.by_row(vec![array(2, 0)?, array(2, 1)?], Type::BOOLEAN, |row| {
            let others = counts(row.text(1)?)?;
            Ok(Some(elements(row.text(0)?)?.iter().any(|element| others.contains_key(element))))
        }),
        "ARRAY_MIN" => call.by_row(vec![array(1, 0)?], Type::variant(), |row| {
            Ok(keyed(row.text(0)?)?.into_iter().min().map(|(_, least)| least.to_owned()))
        }),
        "ARRAY_MAX" => call.by_row(vec![array(1, 0)?], Type::variant(), |row| {
            Ok(keyed(row.text(0)?)?.into_iter().max().map(|(_, greatest)| greatest.to_owned()))
        }),
        "ARRAY_SORT" => {
            call.count(1..=3)?;
            let flags = (1..call.values.len()).map(|at| Ok(call.boolean(at)?.cast(&Type::INTEGER)));
            make([call.converted(0, &Type::array())].into_iter().chain(flags).collect::<Result<_>>()?, sort)
        }
        _ => return Ok(None),
    }))
}

/// ARRAY_UNIQUE_AGG or ARRAY_UNION_AGG, from what ARRAY_AGG has gathered. The elements are in order.
pub(in crate::functions) fn united(call: Arguments, gathered: Value) -> Value {
    let body: fn(&Row) -> Result<Option<String>> = match call.name {
        "ARRAY_UNIQUE_AGG" => |row| most_of_each(elements(row.text(0)?)?.into_iter().map(|it| (it, 1))),
        _ => |row| {
            let arrays = elements(row.text(0)?)?.into_iter().map(counts).collect::<Result<Vec<_>>>()?;
            most_of_each(arrays.into_iter().flatten())
        },
    };
    call.by_row(vec![gathered], Type::array(), body)
}

/// An array that has each element as many times as its greatest count.
fn most_of_each<'a>(counted: impl Iterator<Item = (&'a str, usize)>) -> Result<Option<String>> {
    let mut most = BTreeMap::new();
    for (element, count) in counted {
        let (_, known) = most.entry(key_of(element)?).or_insert((element, 0));
        *known = count.max(*known);
    }
    Ok(Some(json::array(most.into_values().flat_map(|(element, count)| std::iter::repeat_n(element, count)))))
}

fn without(array: &str, unwanted: &str) -> Result<Option<String>> {
    Ok(Some(json::array(elements(array)?.into_iter().filter(|element| *element != unwanted))))
}

fn counts(array: &str) -> Result<HashMap<&str, usize>> {
    let mut counts = HashMap::new();
    for element in elements(array)? {
        *counts.entry(element).or_default() += 1;
    }
    Ok(counts)
}

/// The elements of the first array that have a partner in the second, or those that have none. A partner serves once.
fn paired(row: &Row, wants_partner: bool) -> Result<Option<String>> {
    let mut partners = counts(row.text(1)?)?;
    let kept = elements(row.text(0)?)?.into_iter().filter(|element| {
        let left = partners.get_mut(element).filter(|left| **left > 0);
        left.map(|left| *left -= 1).is_some() == wants_partner
    });
    Ok(Some(json::array(kept)))
}

/// The elements other than null, each after the key that orders it.
fn keyed(array: &str) -> Result<Vec<(Vec<u8>, &str)>> {
    let values = elements(array)?.into_iter().filter(|element| *element != NULL);
    values.map(|element| Ok((key_of(element)?, element))).collect()
}

fn sort(row: &Row) -> Result<Option<String>> {
    let is_ascending = row.integer_or(1, 1)? != 0;
    let has_nulls_first = row.integer_or(2, (!is_ascending).into())? != 0;
    let mut values = keyed(row.text(0)?)?;
    values.sort_unstable_by(|a, b| if is_ascending { a.cmp(b) } else { b.cmp(a) });
    let nulls = std::iter::repeat_n(NULL, elements(row.text(0)?)?.len() - values.len());
    let values = values.into_iter().map(|(_, element)| element);
    Ok(Some(if has_nulls_first {
        json::array(nulls.chain(values))
    } else {
        json::array(values.chain(nulls))
    }))
}
