//! Functions of VARIANT, OBJECT and ARRAY.

mod arrays;
mod objects;
mod positions;
mod sets;
mod strict_casts;

use arrow::array::{Array, AsArray};
use arrow::compute::nullif;

pub(super) use sets::united;

use super::Family;
use super::arguments::Arguments;
use crate::values::by_row::{Cell, Row, by_row, by_row_with_memo};
use crate::values::long_text::text_array;
use crate::values::variant::json::{self, Shape};
use crate::values::variant::path::{self, Step};
use crate::values::variant::{followed, from_json, parse, texts};
use crate::values::{Conversion, Kernel, Kind, Type, Value};
use crate::{Error, Raise, Result};

pub(super) fn call(call: Arguments) -> Result<Option<Value>> {
    let of_text = || call.count(1..=1).and_then(|()| call.text(0));
    let cast =
        |to: Type| call.count(1..=1).and_then(|()| call.get(0)?.convert(&to, Conversion::Cast, call.context));
    Ok(Some(match call.name {
        "PARSE_JSON" => of_text()?.map("parse_json", Type::variant(), |array| from_json(array.as_string())),
        "TRY_PARSE_JSON" => {
            call.by_row(vec![of_text()?], Type::variant(), |row| Ok(parse(row.text(0)?).ok().flatten()))
        }
        "CHECK_JSON" => call.by_row(vec![of_text()?], Type::TEXT, |row| {
            let text = row.text(0)?;
            Ok(firndb_files::variant::canonical(text).err().filter(|_| !text.trim_ascii().is_empty()))
        }),
        "TO_VARIANT" => cast(Type::variant())?,
        "TO_OBJECT" => cast(Type::object())?,
        "TO_ARRAY" => cast(Type::array())?,
        "TO_JSON" => call.by_row(vec![call.only_variant()?], Type::TEXT, |row| parse(row.text(0)?)),
        "TYPEOF" => call.by_row(vec![call.only_variant()?], Type::TEXT, |row| {
            Ok(Some(type_of(row.text(0)?)?.to_owned()))
        }),
        "STRIP_NULL_VALUE" => call.only_variant()?.map("strip_null_value", Type::variant(), |array| {
            let is_null = texts(array)?.iter().map(|value| Some(value == Some(json::NULL))).collect();
            Ok(nullif(array, &is_null)?)
        }),
        "GET" | "GET_IGNORE_CASE" => get(call)?,
        "GET_PATH" => get_path(call)?,
        name if name.starts_with("IS_") => return predicate(call),
        _ => {
            let families: [Family; 5] =
                [objects::call, arrays::call, positions::call, sets::call, strict_casts::call];
            return families.iter().find_map(|family| family(call).transpose()).transpose();
        }
    }))
}

impl Arguments<'_> {
    /// An argument that Snowflake takes for a VARIANT without being asked.
    fn variant(&self, position: usize) -> Result<Value> {
        self.converted(position, &Type::variant())
    }

    fn only_variant(&self) -> Result<Value> {
        self.count(1..=1).and_then(|()| self.variant(0))
    }

    /// An argument of any type, as a VARIANT.
    pub(super) fn element(&self, position: usize) -> Result<Value> {
        self.get(position)?.convert(&Type::variant(), Conversion::Cast, self.context)
    }

    /// The JSON of an argument of any type, with JSON's null for SQL's.
    fn element_or_null(&self, position: usize) -> Result<Value> {
        Ok(self.element(position)?.map("json_or_null", Type::TEXT, |array| {
            let values = texts(array)?;
            Ok(std::sync::Arc::new(text_array(values.iter().map(|value| Ok(value.or(Some(json::NULL)))))?))
        }))
    }

    /// The body reads and gives a semi-structured value as its JSON.
    fn by_row<T: Cell + 'static>(
        &self,
        values: Vec<Value>,
        ty: Type,
        body: fn(&Row) -> Result<Option<T>>,
    ) -> Value {
        by_row(self.name, values, ty, self.context, body)
    }

    /// Calls a body that also sees NULLs, and whose arguments are all texts or JSON.
    fn with_nulls<T: Cell + 'static>(
        &self,
        values: Vec<Value>,
        ty: Type,
        body: fn(&[Option<&str>]) -> Result<Option<T>>,
    ) -> Value {
        let (exprs, result) = (values.into_iter().map(|value| value.expr), ty.arrow.clone());
        Kernel::call(self.name, exprs, ty, move |arrays| {
            let columns =
                arrays.iter().map(|array| array.as_string_opt().cloned().map_or_else(|| texts(array), Ok));
            let (columns, mut cells) = (columns.collect::<Result<Vec<_>>>()?, Vec::new());
            let rows = (0..arrays.first().map_or(1, |array| array.len())).map(|row| {
                cells.clear();
                cells.extend(columns.iter().map(|column| column.is_valid(row).then(|| column.value(row))));
                body(&cells)
            });
            T::collect(rows, &result)
        })
    }
}

fn type_of(value: &str) -> Result<&'static str> {
    Ok(match json::shape(value)? {
        Shape::Null => "NULL_VALUE",
        Shape::Boolean => "BOOLEAN",
        Shape::Number if value.contains('e') => "DOUBLE",
        Shape::Number if value.contains('.') => "DECIMAL",
        Shape::Number => "INTEGER",
        Shape::String => "VARCHAR",
        Shape::Object => "OBJECT",
        Shape::Array => "ARRAY",
    })
}

fn predicate(call: Arguments) -> Result<Option<Value>> {
    let types: &[&str] = match call.name {
        "IS_NULL_VALUE" => &["NULL_VALUE"],
        "IS_BOOLEAN" => &["BOOLEAN"],
        "IS_INTEGER" => &["INTEGER"],
        "IS_DECIMAL" => &["INTEGER", "DECIMAL"],
        "IS_DOUBLE" | "IS_REAL" => &["INTEGER", "DECIMAL", "DOUBLE"],
        "IS_VARCHAR" | "IS_CHAR" => &["VARCHAR"],
        "IS_OBJECT" => &["OBJECT"],
        "IS_ARRAY" => &["ARRAY"],
        "IS_BINARY" | "IS_DATE" | "IS_DATE_VALUE" | "IS_TIME" | "IS_TIMESTAMP_NTZ" | "IS_TIMESTAMP_LTZ"
        | "IS_TIMESTAMP_TZ" => {
            return Err(Error::unsupported(format_args!(
                "{}, as a VARIANT keeps such a value as a string",
                call.name
            )));
        }
        _ => return Ok(None),
    };
    Ok(Some(by_row(call.name, vec![call.only_variant()?], Type::BOOLEAN, call.context, move |row| {
        Ok(Some(types.contains(&type_of(row.text(0)?)?)))
    })))
}

/// A number picks an element of an array, and a string a member of an object.
fn get(call: Arguments) -> Result<Value> {
    call.count(2..=2)?;
    let key = match call.get(1)?.ty.kind() {
        kind if kind.is_numeric() => call.integer(1)?,
        Kind::Variant => call.get(1)?,
        _ => call.text(1)?,
    };
    let values = vec![call.variant(0)?, key.convert(&Type::variant(), Conversion::Cast, call.context)?];
    let ignores_case = call.name == "GET_IGNORE_CASE";
    Ok(by_row(call.name, values, Type::variant(), call.context, move |row| {
        let (value, key) = (row.text(0)?, row.text(1)?);
        let step = match (json::shape(key)?, key.parse()) {
            (Shape::String, _) => Step::Key(json::unquoted(key)?.into_owned()),
            (_, Ok(index)) => Step::Index(index),
            (Shape::Number, _) if key.starts_with('-') => {
                let message = format!("Invalid extraction path '{key}': an array index can't be negative.");
                return Err(Error::new(firndb::code::BAD_PATH, message));
            }
            _ => return Ok(None),
        };
        let found = match (path::follow(value, std::slice::from_ref(&step))?, step) {
            (None, Step::Key(wanted)) if ignores_case => {
                let (wanted, members) =
                    (wanted.to_lowercase(), json::members(value)?.collect::<Result<Vec<_>>>()?);
                members.into_iter().find(|(key, _)| key.to_lowercase() == wanted).map(|(_, value)| value)
            }
            (found, _) => found,
        };
        Ok(found.map(str::to_owned))
    }))
}

fn get_path(call: Arguments) -> Result<Value> {
    call.count(2..=2)?;
    let (variant, written) = (call.variant(0)?, call.text(1)?);
    if let Some(steps) = written.as_constant().and_then(|text| path::parse(text.try_as_str()??).ok()) {
        return Ok(followed(variant, steps));
    }
    let values = vec![variant, written];
    Ok(by_row_with_memo(call.name, values, Type::variant(), call.context, |row, memo| {
        let written = row.text(1)?;
        let steps: &Vec<Step> = memo.get([written, ""], || path::parse(written))?;
        Ok(path::follow(row.text(0)?, steps)?.map(str::to_owned))
    }))
}
