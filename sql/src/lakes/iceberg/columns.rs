//! Iceberg's types and values as Arrow's. The crate's own conversions are to another version of Arrow.

use std::sync::Arc;

use apache_avro::types::Value;
use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use iceberg::spec::{
    Literal, MappedField, NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Type,
};

use crate::lakes::evolution::{list_of, map_of};
use crate::lakes::folder::TableFolder;
use crate::lakes::layout::{Column, Constant, cast_exactly};
use crate::{Result, ScalarValue};

/// `mapping` gives the names that the fields have in files without IDs.
pub(super) fn describe(
    folder: &TableFolder,
    fields: &[NestedFieldRef],
    mapping: &[Arc<MappedField>],
) -> Result<(Fields, Vec<Column>)> {
    let described = fields.iter().map(|field| {
        let (data_type, column) = describe_field(folder, field, mapping)?;
        Ok((Field::new(&field.name, data_type, true), column))
    });
    let (fields, columns): (Vec<_>, _) = described.collect::<Result<_>>()?;
    Ok((fields.into(), columns))
}

fn describe_field(
    folder: &TableFolder,
    field: &NestedField,
    mapping: &[Arc<MappedField>],
) -> Result<(DataType, Column)> {
    let refused = || folder.unsupported(format!("column {} of type {}", field.name, field.field_type));
    let mapped = mapping.iter().find(|mapped| mapped.field_id() == Some(field.id));
    let inner = mapped.map_or(&[][..], |mapped| mapped.fields());
    let part = |part| describe_field(folder, part, inner);
    let (data_type, parts) = match &*field.field_type {
        Type::Primitive(primitive) => (arrow_type(primitive).ok_or_else(refused)?, vec![]),
        Type::Struct(it) => {
            describe(folder, it.fields(), inner).map(|(it, parts)| (DataType::Struct(it), parts))?
        }
        Type::List(list) => part(&list.element_field).map(|(it, element)| (list_of(it), vec![element]))?,
        Type::Map(map) => {
            let (key, value) = (part(&map.key_field)?, part(&map.value_field)?);
            (map_of(key.0, value.0), vec![key.1, value.1])
        }
        Type::Variant(_) => return Err(refused()),
    };
    let default = field.initial_default.as_ref().map(|value| {
        constant(value, &data_type)
            .ok_or_else(|| folder.unsupported(format!("the default of column {}", field.name)))
    });
    let column = Column {
        name: field.name.clone(),
        id: Some(field.id.into()),
        stored_names: mapped.map(|mapped| mapped.names().to_vec()).unwrap_or_default(),
        constant: default.transpose()?,
        parts,
    };
    Ok((data_type, column))
}

fn arrow_type(primitive: &PrimitiveType) -> Option<DataType> {
    let utc = || Some("UTC".into());
    Some(match primitive {
        PrimitiveType::Boolean => DataType::Boolean,
        PrimitiveType::Int => DataType::Int32,
        PrimitiveType::Long => DataType::Int64,
        PrimitiveType::Float => DataType::Float32,
        PrimitiveType::Double => DataType::Float64,
        PrimitiveType::Decimal { precision: precision @ 1..=38, scale } if scale <= precision => {
            DataType::Decimal128((*precision).try_into().ok()?, (*scale).try_into().ok()?)
        }
        PrimitiveType::Decimal { .. } => return None,
        PrimitiveType::Date => DataType::Date32,
        PrimitiveType::Time => DataType::Time64(TimeUnit::Microsecond),
        PrimitiveType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        PrimitiveType::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, utc()),
        PrimitiveType::TimestampNs => DataType::Timestamp(TimeUnit::Nanosecond, None),
        PrimitiveType::TimestamptzNs => DataType::Timestamp(TimeUnit::Nanosecond, utc()),
        PrimitiveType::String => DataType::Utf8,
        PrimitiveType::Uuid | PrimitiveType::Fixed(_) | PrimitiveType::Binary => DataType::Binary,
    })
}

/// A partition's value, as a manifest stores it.
pub(super) fn partition_constant(value: &Value, data_type: &DataType) -> Option<Constant> {
    let literal = match (value, data_type) {
        (Value::Boolean(value), _) => Literal::bool(*value),
        (Value::Int(value), _) => Literal::int(*value),
        (Value::Long(value), _) => Literal::long(*value),
        (Value::Float(value), _) => Literal::float(*value),
        (Value::Double(value), _) => Literal::double(*value),
        // Some writers store a UUID as text.
        (Value::String(uuid), DataType::Binary) => Literal::uuid_from_str(uuid).ok()?,
        (Value::String(text), _) => Literal::string(text),
        (Value::Bytes(digits) | Value::Fixed(_, digits), DataType::Decimal128(..)) => {
            let mut wide = [if digits.first()?.cast_signed() < 0 { u8::MAX } else { 0 }; 16];
            wide[16_usize.checked_sub(digits.len())?..].copy_from_slice(digits);
            Literal::decimal(i128::from_be_bytes(wide))
        }
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => Literal::binary(bytes.iter().copied()),
        _ => return None,
    };
    constant(&literal, data_type)
}

/// A partition's value or a default, which may date from before its column was widened to `data_type`.
fn constant(literal: &Literal, data_type: &DataType) -> Option<Constant> {
    let Literal::Primitive(primitive) = literal else { return None };
    let value: ScalarValue = match (primitive, data_type) {
        (PrimitiveLiteral::Boolean(value), _) => (*value).into(),
        (PrimitiveLiteral::Int(days), DataType::Timestamp(..)) => ScalarValue::Date32(Some(*days)),
        (PrimitiveLiteral::Int(value), _) => (*value).into(),
        (PrimitiveLiteral::Long(value), _) => (*value).into(),
        (PrimitiveLiteral::Float(value), _) => value.0.into(),
        (PrimitiveLiteral::Double(value), _) => value.0.into(),
        (PrimitiveLiteral::String(text), _) => text.as_str().into(),
        (PrimitiveLiteral::Binary(bytes), _) => return Some(Constant::Bytes(bytes.clone())),
        (PrimitiveLiteral::UInt128(uuid), _) => return Some(Constant::Bytes(uuid.to_be_bytes().into())),
        (PrimitiveLiteral::Int128(digits), DataType::Decimal128(precision, scale)) => {
            ScalarValue::Decimal128(Some(*digits), *precision, *scale)
        }
        _ => return None,
    };
    Constant::of(&cast_exactly(&value.to_array().ok()?, data_type).ok()?).ok()?
}
