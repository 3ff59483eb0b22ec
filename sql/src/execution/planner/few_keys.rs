//! The distinct keys of one batch, found quickly where they are few and short.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Date32Type, Int32Type, Int64Type};

const SLOTS: usize = 512;
/// The most values that one column may have, which keeps most slots free.
const MOST_VALUES: u32 = 128;
const MOST_COMBINATIONS: u32 = 1 << 14;
/// A text's length and its bytes must fit in 128 bits.
const LONGEST_TEXT: usize = 15;
/// No text has such a length, and no integer such a top byte.
const NULL: u128 = 0xfe << 120;
const FREE: u128 = u128::MAX;

pub(super) struct FewKeys {
    /// A row for each distinct key.
    pub firsts: Vec<u32>,
    /// For each row, the place of its key in `firsts`.
    pub places: Vec<u32>,
}

impl FewKeys {
    pub fn of(columns: &[ArrayRef]) -> Option<Self> {
        let (mut places, mut combinations) = (vec![0; columns.first()?.len()], 1);
        for column in columns {
            combinations *= add_column(column, &mut places, combinations)?;
            if combinations > MOST_COMBINATIONS {
                return None;
            }
        }
        let (mut firsts, mut known) = (Vec::new(), vec![u32::MAX; combinations as usize]);
        for (row, place) in (0..).zip(&mut places) {
            let known = &mut known[*place as usize];
            if *known == u32::MAX {
                *known = firsts.len() as u32;
                firsts.push(row);
            }
            *place = *known;
        }
        Some(Self { firsts, places })
    }
}

/// Numbers the column's values, adds `unit` times its number to each row's combination, and says how many values there are.
fn add_column(column: &ArrayRef, combinations: &mut [u32], unit: u32) -> Option<u32> {
    let integer = |value: i64| u128::from(value as u64);
    match column.data_type() {
        DataType::Utf8 => {
            let texts = column.as_string::<i32>();
            let (offsets, bytes) = (texts.value_offsets(), texts.value_data());
            if texts.offsets().lengths().max()? > LONGEST_TEXT {
                return None;
            }
            let keys = offsets
                .windows(2)
                .map(|ends| packed(&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize));
            add_keys(column, keys, combinations, unit)
        }
        DataType::Int64 => add_keys(
            column,
            column.as_primitive::<Int64Type>().values().iter().map(|it| integer(*it)),
            combinations,
            unit,
        ),
        DataType::Int32 | DataType::Date32 => {
            let values = column.as_primitive_opt::<Int32Type>().map(|it| it.values());
            let values = values.unwrap_or_else(|| column.as_primitive::<Date32Type>().values());
            add_keys(column, values.iter().map(|it| integer((*it).into())), combinations, unit)
        }
        _ => None,
    }
}

/// The first `length` bytes of `onward`, with that length in the top byte. The bytes after them allow one load of a fixed size.
#[inline]
fn packed(onward: &[u8], length: usize) -> u128 {
    let head = onward.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..onward.len()].copy_from_slice(onward);
        padded
    });
    u128::from_le_bytes(head) & ((1 << (8 * length)) - 1) | (length as u128) << 120
}

fn add_keys(
    column: &ArrayRef,
    keys: impl Iterator<Item = u128>,
    combinations: &mut [u32],
    unit: u32,
) -> Option<u32> {
    let (mut slots, mut terms, mut count) = ([FREE; SLOTS], [0; SLOTS], 0);
    let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
    for (row, (key, combination)) in keys.zip(combinations).enumerate() {
        let key = if nulls.is_some_and(|nulls| nulls.is_null(row)) { NULL } else { key };
        let hash = (key as u64 ^ ((key >> 64) as u64).rotate_left(29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut at = (hash >> (u64::BITS - SLOTS.ilog2())) as usize;
        while slots[at] != key {
            if slots[at] != FREE {
                at = (at + 1) % SLOTS;
            } else if count == MOST_VALUES {
                return None;
            } else {
                (slots[at], terms[at]) = (key, count * unit);
                count += 1;
            }
        }
        *combination += terms[at];
    }
    Some(count)
}
