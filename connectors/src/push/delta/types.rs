//! Firn's columns and values as Delta's. Each Delta type has one Arrow type here, and every field is nullable.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use arrow::datatypes::{
    DataType, Field, FieldRef, Fields, Int64Type, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use firndb::{Error, Result, code};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::push::target::{Layout, cannot_hold};

pub(super) const CHANGE_TYPE: &str = "_change_type";
const FEED_COLUMNS: [&str; 3] = [CHANGE_TYPE, "_commit_version", "_commit_timestamp"];
const FORBIDDEN: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];
const MOST_DIGITS: i16 = 38;

/// The table's columns and key.
pub(super) struct Shape {
    pub schema: SchemaRef,
    pub key: Vec<usize>,
}

impl Shape {
    pub fn of(layout: &Layout) -> Result<Self> {
        let fields: Fields = layout.columns.iter().map(|column| Arc::clone(&column.field)).collect();
        if let Some(field) =
            fields.iter().find(|it| FEED_COLUMNS.contains(&it.name().to_lowercase().as_str()))
        {
            return Err(bad_name(field.name(), "its change feed has a column of that name"));
        }
        Ok(Self { schema: Schema::new(held_fields(&fields, "")?).into(), key: layout.key.clone() })
    }

    /// The rows, which have the layout's columns, in Delta's types.
    pub fn hold(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(rows.columns()).map(|(field, it)| hold(it, field));
        RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)
            .map_err(Error::external)
    }

    pub fn key_of(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.key.iter().map(|at| Arc::clone(rows.column(*at))).collect()
    }

    /// Tells keys of other columns or types apart.
    pub fn key_identity(&self) -> String {
        let fields: Fields = self.key.iter().map(|at| self.schema.field(*at).clone()).collect();
        fingerprint(&struct_json(&fields).to_string())
    }

    pub fn schema_string(&self) -> String {
        struct_json(self.schema.fields()).to_string()
    }

    pub fn has_local_timestamps(&self) -> bool {
        fn has(data_type: &DataType) -> bool {
            match data_type {
                DataType::Struct(fields) => fields.iter().any(|field| has(field.data_type())),
                DataType::List(part) | DataType::Map(part, _) => has(part.data_type()),
                other => matches!(other, DataType::Timestamp(_, None)),
            }
        }
        self.schema.fields().iter().any(|field| has(field.data_type()))
    }

    /// Whether files that were written under the schema are right for this shape too: it only adds or moves columns.
    pub fn extends(&self, schema_string: &str) -> bool {
        let schema: Value = serde_json::from_str(schema_string).unwrap_or_default();
        let is_kept = |old: &Value| {
            let field = old["name"].as_str().and_then(|name| self.schema.field_with_name(name).ok());
            field.is_some_and(|field| outline(&type_json(field.data_type())) == outline(&old["type"]))
        };
        schema["fields"].as_array().is_some_and(|fields| fields.iter().all(is_kept))
    }
}

/// Changes with a schema's columns and their constraints, but not with comments or the spelling of the JSON.
pub(super) fn fingerprint(schema_string: &str) -> String {
    let schema = serde_json::from_str(schema_string).unwrap_or_default();
    format!("{:016x}", xxh3_64(outline(&schema).to_string().as_bytes()))
}

fn outline(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(outline).collect(),
        Value::Object(parts) => {
            let is_telling = |(name, _): &(&String, &Value)| *name != "comment";
            let mut parts: Vec<_> = parts.iter().filter(is_telling).collect();
            parts.sort_by_key(|(name, _)| *name);
            parts.into_iter().map(|(name, part)| (name.clone(), outline(part))).collect()
        }
        other => other.clone(),
    }
}

pub(super) fn list_of(item: DataType) -> DataType {
    DataType::List(Field::new("element", item, true).into())
}

pub(super) fn map_of(key: DataType, value: DataType) -> DataType {
    let entry = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Field::new_struct("key_value", entry, false).into(), false)
}

fn bad_name(column: &str, why: &str) -> Error {
    let message = format!("Delta can't have the column '{column}': {why}; push a view that renames it");
    Error::coded(code::EXECUTION, message)
}

fn held_fields(fields: &Fields, prefix: &str) -> Result<Fields> {
    let mut names = HashSet::new();
    let held = |field: &FieldRef| {
        let (name, path) = (field.name(), format!("{prefix}{}", field.name()));
        if name.is_empty() || name.contains(FORBIDDEN) {
            return Err(bad_name(
                &path,
                "a name is not empty, and has no space, tab, line break or any of ,;{}()=",
            ));
        }
        if !names.insert(name.to_lowercase()) {
            return Err(bad_name(&path, "another name differs from it only in case"));
        }
        Ok(Field::new(name, held_type(field.data_type(), &path)?, true))
    };
    fields.iter().map(held).collect()
}

/// Whether a struct is one of SQL's VARIANT, OBJECT and ARRAY, which are pushed as their JSON text.
fn is_json(fields: &Fields) -> bool {
    matches!(&fields[..], [text] if *text.data_type() == DataType::Utf8
        && ["variant_json", "object_json", "array_json"].contains(&text.name().as_str()))
}

fn held_type(data_type: &DataType, column: &str) -> Result<DataType> {
    use DataType::*;
    let refused = || cannot_hold("Delta", column, format!("the type {data_type}"));
    Ok(match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => data_type.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Null | Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Decimal32(digits, scale)
        | Decimal64(digits, scale)
        | Decimal128(digits, scale)
        | Decimal256(digits, scale) => {
            let whole = (i16::from(*digits) - i16::from(*scale)).max(0);
            let digits = Some(whole + i16::from(*scale.max(&0))).filter(|it| *it <= MOST_DIGITS);
            Decimal128(digits.ok_or_else(refused)? as u8, *scale.max(&0))
        }
        Dictionary(_, values) => held_type(values, column)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            list_of(held_type(item.data_type(), column)?)
        }
        Struct(fields) if is_json(fields) => Utf8,
        Struct(fields) if !fields.is_empty() => Struct(held_fields(fields, &format!("{column}."))?),
        Map(entry, _) => match entry.data_type() {
            Struct(pair) if pair.len() == 2 => {
                map_of(held_type(pair[0].data_type(), column)?, held_type(pair[1].data_type(), column)?)
            }
            _ => return Err(refused()),
        },
        _ => return Err(refused()),
    })
}

fn struct_json(fields: &Fields) -> Value {
    let field = |it: &FieldRef| json!({"name": it.name(), "type": type_json(it.data_type()), "nullable": true, "metadata": {}});
    json!({"type": "struct", "fields": Vec::from_iter(fields.iter().map(field))})
}

fn type_json(held: &DataType) -> Value {
    use DataType::*;
    match held {
        Boolean => json!("boolean"),
        Int8 => json!("byte"),
        Int16 => json!("short"),
        Int32 => json!("integer"),
        Int64 => json!("long"),
        Float32 => json!("float"),
        Float64 => json!("double"),
        Binary => json!("binary"),
        Date32 => json!("date"),
        Timestamp(_, Some(_)) => json!("timestamp"),
        Timestamp(_, None) => json!("timestamp_ntz"),
        Decimal128(digits, scale) => json!(format!("decimal({digits},{scale})")),
        Struct(fields) => struct_json(fields),
        List(item) => {
            json!({"type": "array", "elementType": type_json(item.data_type()), "containsNull": true})
        }
        Map(entry, _) => {
            let pair = &type_json(entry.data_type())["fields"];
            json!({"type": "map", "keyType": pair[0]["type"], "valueType": pair[1]["type"], "valueContainsNull": true})
        }
        _ => json!("string"),
    }
}

/// The values as those of the table's column.
pub(super) fn hold(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    convert(values, column.data_type()).map_err(|error| {
        let what = match error {
            ArrowError::NotYetImplemented(what) => what,
            other => format!("a value ({other})"),
        };
        cannot_hold("Delta", column.name(), what)
    })
}

fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let cast =
        |to: &DataType| cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() });
    let require_multiples = |unit: i64, otherwise: &str| {
        let is_exact = cast(&Int64)?.as_primitive::<Int64Type>().iter().flatten().all(|it| it % unit == 0);
        if is_exact { Ok(()) } else { Err(ArrowError::NotYetImplemented(otherwise.into())) }
    };
    Ok(match (values.data_type(), to) {
        (from, _) if from == to => Arc::clone(values),
        (Dictionary(_, plain), _) => convert(&cast(plain)?, to)?,
        (LargeList(item) | FixedSizeList(item, _), _) => convert(&cast(&List(Arc::clone(item)))?, to)?,
        (Date64, Date32) => {
            require_multiples(86_400_000, "a date with a time of day").and_then(|()| cast(to))?
        }
        (Timestamp(unit, zone), Timestamp(_, new_zone)) => {
            if *unit == TimeUnit::Nanosecond {
                require_multiples(1000, "a timestamp with a fraction of a microsecond")?;
            }
            let instants = cast(&Timestamp(TimeUnit::Microsecond, zone.clone()))?;
            Arc::new(
                instants
                    .as_primitive::<TimestampMicrosecondType>()
                    .clone()
                    .with_timezone_opt(new_zone.clone()),
            )
        }
        (Struct(fields), Utf8) if is_json(fields) => nullif(values.as_struct().column(0), &is_null(values)?)?,
        (Struct(_), Struct(fields)) => {
            let part = |field: &FieldRef| match values.as_struct().column_by_name(field.name()) {
                // What lies under a NULL is no value, and must not be refused.
                Some(part) if *part.data_type() != Null => {
                    convert(&nullif(part, &is_null(values)?)?, field.data_type())
                }
                _ => Ok(new_null_array(field.data_type(), values.len())),
            };
            let parts = fields.iter().map(part).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(fields.clone(), parts, values.nulls().cloned())?)
        }
        (List(_), List(item)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                Arc::clone(item),
                offsets,
                convert(&items, item.data_type())?,
                nulls,
            )?)
        }
        (Map(..), Map(entry, _)) => {
            let (_, offsets, entries, nulls, _) = values.as_map().clone().into_parts();
            let Struct(pair) = entry.data_type() else { return cast(to) };
            let parts =
                entries.columns().iter().zip(pair).map(|(part, field)| convert(part, field.data_type()));
            let entries = StructArray::try_new(pair.clone(), parts.collect::<Result<_, _>>()?, None)?;
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?)
        }
        _ => cast(to)?,
    })
}
