//! Takes Arrow arrays apart into sequences of integers and of byte strings, and encodes those.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};
use arrow_schema::{DataType, Field};
use arrow_select::filter::filter;

use super::encodings::{
    Choices, Distinct, Float, IntegerList, StringList, integers, offsets, sparse, strings,
};
use super::layout::LayoutWriter;
use super::shape::{NullsTag, TypeShape};
use crate::processor::vectorised;
use crate::{Error, Result};

/// Writes `chunks`, end to end. A `searchable` column keeps single values cheap to fetch. If the values are strings
/// and get a dictionary, it is returned.
pub(super) fn write(
    data_type: &DataType,
    chunks: &[ArrayRef],
    searchable: bool,
    out: &mut LayoutWriter,
) -> Result<Option<Distinct>> {
    let shape = TypeShape::of(data_type)?;
    let count: usize = chunks.iter().map(|chunk| chunk.len()).sum();
    out.charge((count as u64).saturating_mul(shape.bytes_per_value()))?;
    let chunks = match shape {
        TypeShape::Null => Cow::Borrowed(chunks),
        _ => write_validity(chunks, count, shape.may_be_sparse(data_type), out)?,
    };
    let (chunks, count) = (&*chunks, chunks.iter().map(|chunk| chunk.len()).sum());
    let written = match shape {
        TypeShape::Null => Ok(()),
        TypeShape::Boolean => {
            let mut values = Vec::with_capacity(count);
            chunks.iter().for_each(|chunk| push_bits(chunk.as_boolean().values(), &mut values));
            fill_nulls(chunks, &mut values);
            integers::write(&values, Choices::BITS, out)
        }
        TypeShape::Fixed(width) => write_fixed(data_type, width, chunks, count, searchable, out),
        TypeShape::Strings => return strings::write(&StringList::of(chunks)?, searchable, out),
        TypeShape::List(item) => write_lists(item, chunks, count, out),
        TypeShape::FixedList(item, size) => {
            let mut items = Vec::with_capacity(chunks.len());
            for list in chunks.iter().map(|chunk| chunk.as_fixed_size_list()) {
                let values = list.values().slice(0, list.len() * size as usize);
                check_nulls(item, &values, || list.nulls().map(|nulls| nulls.expand(size as usize)))?;
                items.push(values);
            }
            write(item.data_type(), &items, false, out).map(drop)
        }
        TypeShape::Struct(fields) => fields.iter().enumerate().try_for_each(|(index, field)| {
            let children: Vec<_> =
                chunks.iter().map(|chunk| chunk.as_struct().column(index).clone()).collect();
            for (chunk, child) in chunks.iter().zip(&children) {
                check_nulls(field, child, || chunk.nulls().cloned())?;
            }
            write(field.data_type(), &children, false, out).map(drop)
        }),
    };
    written.map(|()| None)
}

/// Refuses NULLs that `field` forbids and its parent doesn't hide, since Arrow would refuse them on reading.
fn check_nulls(field: &Field, values: &dyn Array, parent: impl FnOnce() -> Option<NullBuffer>) -> Result<()> {
    if field.is_nullable() {
        return Ok(());
    }
    match values.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) if !parent().is_some_and(|parent| parent.contains(&nulls)) => {
            Err(Error::Invalid(format!("the field `{}` holds a NULL but is not nullable", field.name())))
        }
        _ => Ok(()),
    }
}

fn push_bits(bits: &BooleanBuffer, out: &mut Vec<i64>) {
    out.extend(bits.iter().map(i64::from));
}

/// Says which rows are NULL, and gives the values that are left to write.
fn write_validity<'a>(
    chunks: &'a [ArrayRef],
    count: usize,
    may_be_sparse: bool,
    out: &mut LayoutWriter,
) -> Result<Cow<'a, [ArrayRef]>> {
    if chunks.iter().all(|chunk| chunk.null_count() == 0) {
        out.put(NullsTag::NONE);
        return Ok(chunks.into());
    }
    let mut valid = BooleanBufferBuilder::new(count);
    for chunk in chunks {
        match chunk.nulls() {
            Some(nulls) => valid.append_buffer(nulls.inner()),
            None => valid.append_n(chunk.len(), true),
        }
    }
    let valid = valid.finish();
    if may_be_sparse && sparse::suits(&valid) {
        out.put(NullsTag::LEFT_OUT);
        sparse::write(&valid, out);
        return chunks.iter().map(without_nulls).collect();
    }
    let mut marks = Vec::with_capacity(count);
    push_bits(&valid, &mut marks);
    out.put(NullsTag::MARKED);
    integers::write(&marks, Choices::BITS, out)?;
    Ok(chunks.into())
}

fn without_nulls(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(nulls) = values.nulls() else { return Ok(values.clone()) };
    filter(values, &BooleanArray::new(nulls.inner().clone(), None))
        .map_err(|error| Error::Invalid(error.to_string()))
}

/// Gives each NULL a neighbour's value, which widens no frame and breaks no run.
fn fill_nulls(chunks: &[ArrayRef], values: &mut [i64]) {
    let (mut start, mut leading) = (0, 0);
    for chunk in chunks {
        if let Some(nulls) = chunk.nulls() {
            for row in (!nulls.inner()).set_indices().map(|row| start + row) {
                if row == leading {
                    leading += 1;
                } else {
                    values[row] = values[row - 1];
                }
            }
        }
        start += chunk.len();
    }
    let first = values.get(leading).copied().unwrap_or(0);
    values[..leading].fill(first);
}

fn write_fixed(
    data_type: &DataType,
    width: usize,
    chunks: &[ArrayRef],
    count: usize,
    searchable: bool,
    out: &mut LayoutWriter,
) -> Result<()> {
    let float = match data_type {
        DataType::Float32 => Some(Float::Single),
        DataType::Float64 => Some(Float::Double),
        _ => None,
    };
    let choices = Choices { float, zstd: !searchable, ..Choices::ALL };
    let unsigned = data_type.is_unsigned_integer() || data_type.is_floating();
    // Each chunk's first row, and its bytes.
    let (mut buffers, mut rows): (Vec<(usize, Buffer)>, _) = (Vec::with_capacity(chunks.len()), 0);
    for data in chunks.iter().map(|chunk| chunk.to_data()) {
        buffers.push((rows, data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)));
        rows += data.len();
    }
    for limb in 0..width.div_ceil(8) {
        let fill = |start: usize, room: &mut [i64]| {
            let (from, end) = (buffers.partition_point(|(first, _)| *first <= start), start + room.len());
            for (first, bytes) in
                buffers[from.saturating_sub(1)..].iter().take_while(|(first, _)| *first < end)
            {
                let bytes = &bytes[start.saturating_sub(*first) * width..];
                widen(bytes, width, unsigned, limb, &mut room[first.saturating_sub(start)..]);
            }
        };
        let values = IntegerList::Computed(count, &fill);
        if chunks.iter().all(|chunk| chunk.null_count() == 0) {
            integers::write(values, choices, out)?;
        } else {
            let mut values = values.whole().into_owned();
            fill_nulls(chunks, &mut values);
            integers::write(&values, choices, out)?;
        }
    }
    Ok(())
}

/// Widens values into `out`, until either ends. Values wider than 64 bits are split into limbs. Each upper limb is XORed
/// with the sign of the lowest, so that it is the constant zero when the values fit 64 bits.
fn widen(bytes: &[u8], width: usize, unsigned: bool, limb: usize, out: &mut [i64]) {
    fn each<const N: usize>(bytes: &[u8], out: &mut [i64], value: impl Fn(&[u8; N]) -> i64) {
        vectorised(
            #[inline(always)]
            || {
                for (wide, bytes) in out.iter_mut().zip(bytes.as_chunks().0) {
                    *wide = value(bytes);
                }
            },
        );
    }
    fn word(value: &[u8], index: usize) -> i64 {
        i64::from_le_bytes(value.as_chunks().0[index])
    }
    match (width, unsigned, limb) {
        (1, true, _) => each(bytes, out, |bytes| u8::from_le_bytes(*bytes).into()),
        (1, false, _) => each(bytes, out, |bytes| i8::from_le_bytes(*bytes).into()),
        (2, true, _) => each(bytes, out, |bytes| u16::from_le_bytes(*bytes).into()),
        (2, false, _) => each(bytes, out, |bytes| i16::from_le_bytes(*bytes).into()),
        (4, true, _) => each(bytes, out, |bytes| u32::from_le_bytes(*bytes).into()),
        (4, false, _) => each(bytes, out, |bytes| i32::from_le_bytes(*bytes).into()),
        (8, ..) => each(bytes, out, |bytes| i64::from_le_bytes(*bytes)),
        (16, _, 0) => each::<16>(bytes, out, |bytes| word(bytes, 0)),
        (16, ..) => each::<16>(bytes, out, |bytes| word(bytes, 1) ^ (word(bytes, 0) >> 63)),
        (.., 0) => each::<32>(bytes, out, |bytes| word(bytes, 0)),
        _ => each::<32>(bytes, out, |bytes| word(bytes, limb) ^ (word(bytes, 0) >> 63)),
    }
}

fn write_lists(item: &Field, chunks: &[ArrayRef], count: usize, out: &mut LayoutWriter) -> Result<()> {
    fn push(offsets: &[impl ArrowNativeType], items: &dyn Array, all: &mut Vec<i64>) -> ArrayRef {
        let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        let shift = all[all.len() - 1] - first as i64;
        all.extend(offsets[1..].iter().map(|offset| offset.as_usize() as i64 + shift));
        items.slice(first, last - first)
    }
    let mut all = Vec::with_capacity(count + 1);
    all.push(0);
    let mut items = Vec::with_capacity(chunks.len());
    for chunk in chunks {
        let values = match chunk.data_type() {
            DataType::List(_) => {
                push(chunk.as_list::<i32>().offsets(), chunk.as_list::<i32>().values(), &mut all)
            }
            DataType::LargeList(_) => {
                push(chunk.as_list::<i64>().offsets(), chunk.as_list::<i64>().values(), &mut all)
            }
            _ => push(chunk.as_map().offsets(), chunk.as_map().entries(), &mut all),
        };
        check_nulls(item, &values, || None)?;
        items.push(values);
    }
    offsets::write(IntegerList::Wide(&all), out)?;
    write(item.data_type(), &items, false, out).map(drop)
}
