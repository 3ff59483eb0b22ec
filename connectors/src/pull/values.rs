//! PostgreSQL's types as Arrow's, and its text parsed into columns of those.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Date32Builder, Decimal128Builder, Float32Builder,
    Float64Builder, Int16Builder, Int32Builder, Int64Builder, ListArray, NullBufferBuilder, RecordBatch,
    StringBuilder, Time64MicrosecondBuilder, TimestampMicrosecondBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use firndb::layer::values::variant::{self, Holds};
use firndb::{Error, Result, code};
use postgres::types::Type;

use super::text;

/// The type that holds values of a base type with this modifier. What has no exact match is kept as PostgreSQL's text.
pub(crate) fn data_type(type_id: u32, modifier: i32) -> DataType {
    match Type::from_oid(type_id).unwrap_or(Type::TEXT) {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC if modifier >= 4 => {
            // The scale is a signed number of 11 bits, and may exceed the precision.
            let (precision, scale) = ((modifier - 4) >> 16, (((modifier - 4) & 0x7ff) ^ 1024) - 1024);
            match (precision - scale.min(0)).max(scale) {
                digits @ 1..=38 => DataType::Decimal128(digits as u8, scale.max(0) as i8),
                _ => DataType::Utf8,
            }
        }
        Type::BYTEA => DataType::Binary,
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Microsecond),
        Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Type::JSON | Type::JSONB => Holds::Variant.data_type(),
        _ => DataType::Utf8,
    }
}

enum Values {
    Boolean(BooleanBuilder),
    Int16(Int16Builder),
    Int32(Int32Builder),
    Int64(Int64Builder),
    Float32(Float32Builder),
    Float64(Float64Builder),
    Decimal(Decimal128Builder, u8, i8),
    Date(Date32Builder),
    Time(Time64MicrosecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Text(StringBuilder),
    Binary(BinaryBuilder),
    Json(StringBuilder),
    List { item: FieldRef, items: Box<Values>, lengths: Vec<usize>, nulls: NullBufferBuilder },
}

impl Values {
    fn new(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Boolean => Self::Boolean(BooleanBuilder::new()),
            DataType::Int16 => Self::Int16(Int16Builder::new()),
            DataType::Int32 => Self::Int32(Int32Builder::new()),
            DataType::Int64 => Self::Int64(Int64Builder::new()),
            DataType::Float32 => Self::Float32(Float32Builder::new()),
            DataType::Float64 => Self::Float64(Float64Builder::new()),
            DataType::Decimal128(precision, scale) => {
                Self::Decimal(Decimal128Builder::new().with_data_type(data_type.clone()), *precision, *scale)
            }
            DataType::Date32 => Self::Date(Date32Builder::new()),
            DataType::Time64(TimeUnit::Microsecond) => Self::Time(Time64MicrosecondBuilder::new()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Timestamp(TimestampMicrosecondBuilder::new().with_data_type(data_type.clone()))
            }
            DataType::Utf8 => Self::Text(StringBuilder::new()),
            DataType::Binary => Self::Binary(BinaryBuilder::new()),
            DataType::List(item) => Self::List {
                item: Arc::clone(item),
                items: Box::new(Self::new(item.data_type())?),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            },
            other if *other == Holds::Variant.data_type() => Self::Json(StringBuilder::new()),
            _ => return None,
        })
    }

    /// Gives `None` if the type can't hold the value exactly.
    fn push(&mut self, value: Option<&[u8]>) -> Option<()> {
        fn parsed<'a, T>(
            value: Option<&'a [u8]>,
            parse: impl Fn(&'a [u8]) -> Option<T>,
        ) -> Option<Option<T>> {
            value.map_or(Some(None), |value| parse(value).map(Some))
        }
        fn utf8(text: &[u8]) -> Option<&str> {
            str::from_utf8(text).ok()
        }
        match self {
            Self::Boolean(to) => to.append_option(parsed(value, |it| match it {
                b"t" => Some(true),
                b"f" => Some(false),
                _ => None,
            })?),
            Self::Int16(to) => to.append_option(parsed(value, text::integer)?),
            Self::Int32(to) => to.append_option(parsed(value, text::integer)?),
            Self::Int64(to) => to.append_option(parsed(value, text::integer)?),
            Self::Float32(to) => to.append_option(parsed(value, |it| utf8(it)?.parse().ok())?),
            Self::Float64(to) => to.append_option(parsed(value, |it| utf8(it)?.parse().ok())?),
            Self::Decimal(to, precision, scale) => {
                to.append_option(parsed(value, |it| text::decimal(it, *precision, *scale))?);
            }
            Self::Date(to) => to.append_option(parsed(value, text::date)?),
            Self::Time(to) => to.append_option(parsed(value, text::time)?),
            Self::Timestamp(to) => to.append_option(parsed(value, text::timestamp)?),
            Self::Text(to) => to.append_option(parsed(value, utf8)?),
            Self::Binary(to) => {
                to.append_option(parsed(value, |it| hex::decode(it.strip_prefix(b"\\x")?).ok())?)
            }
            Self::Json(to) => to.append_option(parsed(value, |it| variant::canonical(utf8(it)?).ok())?),
            Self::List { items, lengths, nulls, .. } => {
                let mut length = 0;
                if let Some(value) = value {
                    text::elements(value, |element| {
                        length += 1;
                        items.push(element)
                    })?;
                }
                lengths.push(length);
                nulls.append(value.is_some());
            }
        }
        Some(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Boolean(values) => Arc::new(values.finish()),
            Self::Int16(values) => Arc::new(values.finish()),
            Self::Int32(values) => Arc::new(values.finish()),
            Self::Int64(values) => Arc::new(values.finish()),
            Self::Float32(values) => Arc::new(values.finish()),
            Self::Float64(values) => Arc::new(values.finish()),
            Self::Decimal(values, ..) => Arc::new(values.finish()),
            Self::Date(values) => Arc::new(values.finish()),
            Self::Time(values) => Arc::new(values.finish()),
            Self::Timestamp(values) => Arc::new(values.finish()),
            Self::Text(values) => Arc::new(values.finish()),
            Self::Binary(values) => Arc::new(values.finish()),
            Self::Json(values) => Holds::Variant.array(values.finish()),
            Self::List { item, items, lengths, nulls } => {
                let offsets = OffsetBuffer::from_lengths(std::mem::take(lengths));
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, items.finish()?, nulls.finish())?)
            }
        })
    }
}

/// Makes batches of some of a table's columns from PostgreSQL's text.
pub(crate) struct BatchBuilder {
    table: String,
    fields: Vec<FieldRef>,
    columns: Vec<Values>,
}

impl BatchBuilder {
    pub fn new(table: impl ToString, fields: impl IntoIterator<Item = FieldRef>) -> Result<Self> {
        let (table, fields) = (table.to_string(), Vec::from_iter(fields));
        let values = |field: &FieldRef| {
            Values::new(field.data_type()).ok_or_else(|| {
                let (name, data_type) = (field.name(), field.data_type());
                let message = format!(
                    "Column {name} of {table} has the type {data_type}, which a pull can't fill. Resync the pull to replace it."
                );
                Error::coded(code::TYPE_MISMATCH, message)
            })
        };
        let columns = fields.iter().map(values).collect::<Result<_>>()?;
        Ok(Self { table, fields, columns })
    }

    pub fn push(&mut self, column: usize, value: Option<&[u8]>) -> Result<()> {
        let pushed = self.columns.get_mut(column).and_then(|values| values.push(value));
        pushed.ok_or_else(|| self.refusal(column, value.unwrap_or_default()))
    }

    #[cold]
    fn refusal(&self, column: usize, value: &[u8]) -> Error {
        let Some(field) = self.fields.get(column) else {
            return Error::coded(
                code::INTERNAL,
                format!("PostgreSQL sent too many columns for {}.", self.table),
            );
        };
        let message = format!(
            "Column {} of {} can't hold '{}' {}. Correct the value in PostgreSQL, or give the Firn table a VARCHAR column of that \
             name, and then resync the pull.",
            field.name(),
            self.table,
            String::from_utf8_lossy(&value[..value.len().min(60)]),
            match *field.data_type() == Holds::Variant.data_type() {
                true => "as a VARIANT, in which no key repeats",
                false => "exactly",
            },
        );
        Error::coded(code::OUT_OF_RANGE, message)
    }

    /// The rows since the last call.
    pub fn finish(&mut self) -> Result<RecordBatch> {
        let columns = self.columns.iter_mut().map(Values::finish).collect::<Result<_>>()?;
        let fields =
            self.fields.iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
        Ok(RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), columns)?)
    }
}
