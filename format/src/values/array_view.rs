//! An Arrow array reduced to the few shapes that matter to code which visits values one by one.
//!
//! Some forty types share eight shapes, so hashing, comparing and encoding are each one `match`.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{Array, GenericByteArray, GenericByteViewArray, downcast_primitive_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;
use half::f16;

use crate::{Error, Result};

/// An array of a stored type. It shares the array's buffers.
pub(crate) struct ArrayView {
    pub nulls: Option<NullBuffer>,
    pub shape: ArrayShape,
}

pub(crate) enum ArrayShape {
    Null,
    Boolean(BooleanBuffer),
    /// Values of one width that are equal exactly when their bytes are.
    Fixed(Fixed),
    Float(Fixed),
    Strings(Strings),
    /// Lists of any length, and maps.
    List(Offsets, Box<ArrayView>),
    FixedList(usize, Box<ArrayView>),
    Struct(Vec<ArrayView>),
}

impl ArrayView {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let child = |items: &dyn Array| Self::new(items).map(Box::new);
        let shape = match array.data_type() {
            DataType::Null => ArrayShape::Null,
            DataType::Boolean => ArrayShape::Boolean(array.as_boolean().values().clone()),
            DataType::FixedSizeBinary(_) => {
                let array = array.as_fixed_size_binary();
                ArrayShape::Fixed(Fixed {
                    bytes: array.values().clone(),
                    width: array.value_length() as usize,
                })
            }
            DataType::Utf8 => Strings::plain(array.as_string::<i32>(), Offsets::Small),
            DataType::LargeUtf8 => Strings::plain(array.as_string::<i64>(), Offsets::Large),
            DataType::Utf8View => Strings::views(array.as_string_view()),
            DataType::Binary => Strings::plain(array.as_binary::<i32>(), Offsets::Small),
            DataType::LargeBinary => Strings::plain(array.as_binary::<i64>(), Offsets::Large),
            DataType::BinaryView => Strings::views(array.as_binary_view()),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                ArrayShape::List(Offsets::Small(lists.offsets().inner().clone()), child(lists.values())?)
            }
            DataType::LargeList(_) => {
                let lists = array.as_list::<i64>();
                ArrayShape::List(Offsets::Large(lists.offsets().inner().clone()), child(lists.values())?)
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                ArrayShape::List(Offsets::Small(maps.offsets().inner().clone()), child(maps.entries())?)
            }
            DataType::FixedSizeList(_, size) => {
                ArrayShape::FixedList(*size as usize, child(array.as_fixed_size_list().values())?)
            }
            DataType::Struct(_) => {
                let fields = array.as_struct().columns().iter().map(|field| Self::new(field));
                ArrayShape::Struct(fields.collect::<Result<_>>()?)
            }
            other => {
                let bytes = downcast_primitive_array! {
                    array => array.values().inner().clone(),
                    _ => return Err(Error::Invalid(format!("{other} is not a stored type: cast it first"))),
                };
                let values = Fixed { bytes, width: other.primitive_width().unwrap_or(0) };
                if other.is_floating() { ArrayShape::Float(values) } else { ArrayShape::Fixed(values) }
            }
        };
        Ok(Self { nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), shape })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        matches!(self.shape, ArrayShape::Null) || self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }
}

pub(crate) struct Fixed {
    pub bytes: Buffer,
    pub width: usize,
}

impl Fixed {
    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[row * self.width..][..self.width]
    }

    /// The value of a float column, widened, with one form for all zeros and one for all NaNs.
    #[inline]
    pub fn float(&self, row: usize) -> f64 {
        canonical(match self.width {
            2 => f16::from_bits(self.bytes.typed_data::<u16>()[row]).to_f64(),
            4 => f64::from(self.bytes.typed_data::<f32>()[row]),
            _ => self.bytes.typed_data::<f64>()[row],
        })
    }
}

/// The one float that stands for all those not distinct from `value`.
#[inline]
pub(crate) fn canonical(value: f64) -> f64 {
    const NAN: f64 = f64::from_bits(0x7ff8_0000_0000_0000);
    // Adding zero turns -0.0 into 0.0 and changes nothing else.
    if value.is_nan() { NAN } else { value + 0.0 }
}

pub(crate) enum Offsets {
    Small(ScalarBuffer<i32>),
    Large(ScalarBuffer<i64>),
}

impl Offsets {
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        match self {
            Self::Small(offsets) => offsets[row] as usize..offsets[row + 1] as usize,
            Self::Large(offsets) => offsets[row] as usize..offsets[row + 1] as usize,
        }
    }
}

/// Text or binary values of any length.
pub(crate) enum Strings {
    Plain(Offsets, Buffer),
    Views(ScalarBuffer<u128>, Arc<[Buffer]>),
}

impl Strings {
    fn plain<T: ByteArrayType>(
        array: &GenericByteArray<T>,
        offsets: fn(ScalarBuffer<T::Offset>) -> Offsets,
    ) -> ArrayShape {
        ArrayShape::Strings(Self::Plain(offsets(array.offsets().inner().clone()), array.values().clone()))
    }

    fn views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> ArrayShape {
        ArrayShape::Strings(Self::Views(array.views().clone(), array.data_buffers().clone()))
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        let (onward, length) = self.locate(row);
        &onward[..length]
    }

    #[inline]
    pub fn length(&self, row: usize) -> usize {
        match self {
            Self::Plain(offsets, _) => offsets.range(row).len(),
            Self::Views(views, _) => views[row] as u32 as usize,
        }
    }

    /// The bytes from a value's start to the end of its buffer, and the value's length.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (&[u8], usize) {
        match self {
            Self::Plain(offsets, bytes) => {
                let range = offsets.range(row);
                (&bytes[range.start..], range.len())
            }
            Self::Views(views, buffers) => {
                let view = ByteView::from(views[row]);
                let onward = if view.length <= MAX_INLINE_VIEW_LEN {
                    &views.inner()[row * size_of::<u128>() + size_of::<u32>()..]
                } else {
                    &buffers[view.buffer_index as usize][view.offset as usize..]
                };
                (onward, view.length as usize)
            }
        }
    }
}
