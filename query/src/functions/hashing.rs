//! HASH and the digests.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::arguments::Arguments;
use crate::Result;
use crate::values::exact::Exact;
use crate::values::numbers::{exacts, plain_nan};
use crate::values::{Kernel, Kind, Type, Value, temporal};

pub(super) fn call(call: Arguments) -> Result<Option<Value>> {
    let (name, digest): (_, fn(&dyn Array) -> ArrayRef) = match call.name {
        "HASH" => return call.count(1..=usize::MAX).map(|()| Some(hash(call.values))),
        "MD5" | "MD5_HEX" | "MD5_BINARY" => {
            call.count(1..=1)?;
            ("md5", digests::<Md5>)
        }
        "SHA1" | "SHA1_HEX" | "SHA1_BINARY" => {
            call.count(1..=1)?;
            ("sha1", digests::<Sha1>)
        }
        "SHA2" | "SHA2_HEX" | "SHA2_BINARY" => match call.count(1..=2).and(call.constant_integer(1))? {
            Some(224) => ("sha224", digests::<Sha224>),
            Some(256) | None => ("sha256", digests::<Sha256>),
            Some(384) => ("sha384", digests::<Sha384>),
            Some(512) => ("sha512", digests::<Sha512>),
            Some(bits) => return Err(call.invalid(format_args!("{bits} is not 224, 256, 384 or 512"))),
        },
        _ => return Ok(None),
    };
    let message = match call.get(0)? {
        bytes if bytes.ty.kind() == Kind::Binary => bytes.into_usual(),
        _ => call.text(0)?.into_usual(),
    };
    let bytes = message.map(name, Type::BINARY, move |array| Ok(digest(array)));
    if call.name.ends_with("_BINARY") {
        return Ok(Some(bytes));
    }
    Ok(Some(bytes.map("to_lower_hex", Type::TEXT, |array| {
        Ok(Arc::new(
            array.as_binary::<i32>().iter().map(|bytes| bytes.map(hex::encode)).collect::<StringArray>(),
        ))
    })))
}

/// The digest of each text, or of each binary value.
fn digests<D: Digest>(messages: &dyn Array) -> ArrayRef {
    let digests: BinaryArray = match messages.as_string_opt::<i32>() {
        Some(texts) => texts.iter().map(|text| text.map(D::digest)).collect(),
        None => messages.as_binary::<i32>().iter().map(|bytes| bytes.map(D::digest)).collect(),
    };
    Arc::new(digests)
}

/// People store these hashes, so the bytes that stand for a value must never change.
pub(super) fn hash(values: &[Value]) -> Value {
    let canonical = values.iter().cloned().map(|value| match value.ty.kind() {
        Kind::TimestampTz => temporal::instant(value).into_usual().expr,
        _ => value.into_usual().expr,
    });
    Kernel::call("hash", canonical, Type::INTEGER, |arrays| {
        let mut hashes = vec![0; arrays[0].len()];
        arrays.iter().try_for_each(|array| mix_array(&mut hashes, array))?;
        Ok(Arc::new(Int64Array::from_iter_values(hashes.into_iter().map(u64::cast_signed))))
    })
}

fn mix<B: AsRef<[u8]>>(hashes: &mut [u64], values: impl Iterator<Item = Option<B>>) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = match value {
            Some(bytes) => xxh3_64_with_seed(bytes.as_ref(), *hash),
            None => xxh3_64_with_seed(&[], !*hash),
        };
    }
}

/// The same bytes for equal numbers, whatever their types.
fn number_bytes(number: Exact) -> [u8; 20] {
    let (number, mut bytes) = (number.reduced(), [0; 20]);
    bytes[..16].copy_from_slice(&number.unscaled.to_le_bytes());
    bytes[16..].copy_from_slice(&number.scale.to_le_bytes());
    bytes
}

fn mix_array(hashes: &mut [u64], array: &ArrayRef) -> Result<()> {
    match array.data_type() {
        DataType::Utf8 => mix(hashes, array.as_string::<i32>().iter()),
        DataType::Binary => mix(hashes, array.as_binary::<i32>().iter()),
        DataType::Boolean => mix(hashes, array.as_boolean().iter().map(|truth| Some([u8::from(truth?)]))),
        DataType::Int64 | DataType::Decimal128(..) => mix(hashes, exacts(array).map(|x| x.map(number_bytes))),
        DataType::Float64 => {
            let not_finite = |float| Exact::new(plain_nan(float).to_bits().into(), i16::MAX);
            let bytes = |float| number_bytes(Exact::of_float(float).unwrap_or_else(|| not_finite(float)));
            mix(hashes, array.as_primitive::<Float64Type>().iter().map(|float| float.map(bytes)));
        }
        DataType::Date32 | DataType::Time64(_) | DataType::Timestamp(..) => {
            let ticks = cast(array, &DataType::Int64)?;
            mix(hashes, ticks.as_primitive::<Int64Type>().iter().map(|ticks| ticks.map(i64::to_le_bytes)));
        }
        _ => {
            let (options, nulls) = (FormatOptions::new().with_null("NULL"), array.logical_nulls());
            let formatter = ArrayFormatter::try_new(array, &options)?;
            let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            let texts =
                (0..array.len()).map(|row| is_valid(row).then(|| formatter.value(row).try_to_string()));
            mix(hashes, texts.map(Option::transpose).collect::<Result<Vec<_>, _>>()?.into_iter());
        }
    }
    Ok(())
}
