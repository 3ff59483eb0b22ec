//! How much memory values take once they are copied out of whatever buffers they share.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_buffer::ArrowNativeType;
use arrow_data::MAX_INLINE_VIEW_LEN;
use arrow_schema::DataType;

/// About the Arrow bytes of just this slice, and at least one for every value at any depth.
///
/// It takes constant time, except for views, whose lengths are summed.
pub fn plain_bytes(array: &dyn Array) -> usize {
    bytes_of(array, 0..array.len())
}

fn bytes_of(array: &dyn Array, rows: Range<usize>) -> usize {
    let count = rows.len();
    let bytes = match array.data_type() {
        DataType::Null | DataType::Boolean => count,
        DataType::FixedSizeBinary(width) => count * *width as usize,
        DataType::Utf8 => 4 * count + span(array.as_string::<i32>().offsets(), rows).len(),
        DataType::Binary => 4 * count + span(array.as_binary::<i32>().offsets(), rows).len(),
        DataType::LargeUtf8 => 8 * count + span(array.as_string::<i64>().offsets(), rows).len(),
        DataType::LargeBinary => 8 * count + span(array.as_binary::<i64>().offsets(), rows).len(),
        DataType::Utf8View => view_bytes(&array.as_string_view().views()[rows]),
        DataType::BinaryView => view_bytes(&array.as_binary_view().views()[rows]),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            4 * count + bytes_of(lists.values(), span(lists.offsets(), rows))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            8 * count + bytes_of(lists.values(), span(lists.offsets(), rows))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            4 * count + bytes_of(maps.entries(), span(maps.offsets(), rows))
        }
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            bytes_of(array.as_fixed_size_list().values(), rows.start * size..rows.end * size)
        }
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|field| bytes_of(field, rows.clone())).sum()
        }
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            count * plain_bytes(values).div_ceil(values.len().max(1))
        }
        other => {
            let share = || array.get_buffer_memory_size().div_ceil(array.len().max(1));
            count * other.primitive_width().unwrap_or_else(share)
        }
    };
    bytes.max(count)
}

fn span<O: ArrowNativeType>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

fn view_bytes(views: &[u128]) -> usize {
    let outside = views.iter().map(|&view| view as u32).filter(|&length| length > MAX_INLINE_VIEW_LEN);
    size_of_val(views) + outside.map(|length| length as usize).sum::<usize>()
}
