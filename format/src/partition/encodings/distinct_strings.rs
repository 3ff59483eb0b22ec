//! Finds the distinct strings of a list, and each value's place among them.

use std::hash::BuildHasher;

use bytemuck::pod_read_unaligned;
use foldhash::HashMap;
use foldhash::fast::RandomState;

use super::dictionary::{MAX_BYTES, MAX_ENTRIES};
use super::string_list::{StringList, StringListBuilder, StringSlice};
use crate::processor::vectorised;

/// A string shorter than this fits one number together with its length.
const KEY_BYTES: usize = size_of::<u128>();
/// A table this sparse seldom needs a second probe, each of which is a mispredicted branch.
const SLOTS_PER_KEY: usize = 8;
const FIRST_SLOTS: usize = 1024;
const EMPTY: u32 = u32::MAX;

/// For each length, the bits of a key that hold the string.
const KEY_MASKS: [u128; KEY_BYTES] = {
    let mut masks = [0; KEY_BYTES];
    let mut length = 0;
    while length < KEY_BYTES {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

/// No short string has this key.
const LONG: u128 = u128::MAX;

pub struct Distinct {
    /// In order of first appearance.
    pub entries: StringList,
    /// Each value's place among the entries.
    pub codes: Vec<u16>,
}

impl Distinct {
    /// `None` if there are more than `most` entries, or they are too large for a dictionary.
    pub fn find(values: &StringList, most: usize) -> Option<Self> {
        let mut known = Known {
            most: most.min(MAX_ENTRIES as usize),
            entries: StringListBuilder::default(),
            bytes: 0,
            keys: Vec::new(),
            slots: vec![EMPTY; FIRST_SLOTS],
            seeds: [0, 1].map(|nth| RandomState::default().hash_one(nth)),
            long: HashMap::default(),
        };
        let mut codes = vec![0; values.len()];
        let mut rest = &mut codes[..];
        for strings in values.slices() {
            known.encode(strings, rest.split_off_mut(..strings.len())?)?;
        }
        Some(Self { entries: known.entries.finish(), codes })
    }
}

/// The strings seen so far.
struct Known<'a> {
    most: usize,
    entries: StringListBuilder,
    bytes: usize,
    /// By code: a short string's key, or `LONG`.
    keys: Vec<u128>,
    /// The codes of short strings, by the hash of their key, with linear probing.
    slots: Vec<u32>,
    /// Random, so that no input collides on purpose. The codes don't depend on them.
    seeds: [u64; 2],
    long: HashMap<&'a [u8], u16>,
}

impl<'a> Known<'a> {
    fn encode(&mut self, strings: StringSlice<'a>, codes: &mut [u16]) -> Option<()> {
        let mut row = 0;
        while row < codes.len() {
            let value = strings.get(row);
            codes[row] =
                if value.len() < KEY_BYTES { self.code_of_short(value) } else { self.code_of_long(value) }?;
            row += 1;
            if value.len() < KEY_BYTES {
                row += self.encode_known(strings.slice(row..codes.len()), &mut codes[row..]);
            }
        }
        Some(())
    }

    /// Encodes the first strings for as long as they are short and known, and returns their number. Nearly all the time
    /// goes here, where the tables don't change.
    fn encode_known(&self, strings: StringSlice<'_>, codes: &mut [u16]) -> usize {
        vectorised(
            #[inline(always)]
            || {
                let (slots, keys, seeds) = (&self.slots[..], &self.keys[..], self.seeds);
                let Some(last_start) = strings.buffer.len().checked_sub(KEY_BYTES) else { return 0 };
                let mut start = strings.offsets[0] as usize;
                for (row, (code, &end)) in codes.iter_mut().zip(&strings.offsets[1..]).enumerate() {
                    let length = (end as usize).wrapping_sub(start);
                    if length >= KEY_BYTES || start > last_start {
                        return row;
                    }
                    let head = u128::from_le(pod_read_unaligned(&strings.buffer[start..start + KEY_BYTES]));
                    let Ok(found) = probe(slots, keys, seeds, key(head, length)) else { return row };
                    (*code, start) = (found, end as usize);
                }
                codes.len()
            },
        )
    }

    fn code_of_short(&mut self, value: &[u8]) -> Option<u16> {
        let key = key(value.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte)), value.len());
        let slot = match probe(&self.slots, &self.keys, self.seeds, key) {
            Ok(code) => return Some(code),
            Err(slot) => slot,
        };
        let code = self.add(value, key)?;
        self.slots[slot] = code.into();
        if self.keys.len() * SLOTS_PER_KEY > self.slots.len() {
            self.slots = vec![EMPTY; (self.keys.len() * SLOTS_PER_KEY * 2).next_power_of_two()];
            for (code, &key) in (0..).zip(&self.keys).filter(|(_, key)| **key != LONG) {
                if let Err(slot) = probe(&self.slots, &self.keys, self.seeds, key) {
                    self.slots[slot] = code;
                }
            }
        }
        Some(code)
    }

    fn code_of_long(&mut self, value: &'a [u8]) -> Option<u16> {
        if let Some(&code) = self.long.get(value) {
            return Some(code);
        }
        let code = self.add(value, LONG)?;
        self.long.insert(value, code);
        Some(code)
    }

    fn add(&mut self, value: &[u8], key: u128) -> Option<u16> {
        self.bytes += value.len();
        if self.keys.len() == self.most || self.bytes > MAX_BYTES as usize {
            return None;
        }
        self.entries.push(value, value.len());
        self.keys.push(key);
        Some((self.keys.len() - 1) as u16)
    }
}

/// The key of a short string, from the sixteen bytes that start with it.
#[inline(always)]
fn key(head: u128, length: usize) -> u128 {
    head & KEY_MASKS[length] | (length as u128) << 120
}

/// The key's code, or else the free slot where it belongs.
#[inline(always)]
fn probe(slots: &[u32], keys: &[u128], seeds: [u64; 2], key: u128) -> Result<u16, usize> {
    let product = u128::from(key as u64 ^ seeds[0]) * u128::from((key >> 64) as u64 ^ seeds[1]);
    let mut slot = (product as u64 ^ (product >> 64) as u64) as usize;
    loop {
        slot &= slots.len() - 1;
        let code = slots[slot];
        match keys.get(code as usize) {
            Some(&found) if found == key => return Ok(code as u16),
            Some(_) => slot += 1,
            None => return Err(slot),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dictionary_takes_its_most_entries_and_no_more() {
        let most = MAX_ENTRIES as usize;
        let twice = |count: usize| {
            let mut list = StringListBuilder::default();
            for value in (0..2 * count).map(|row| format!("{:01$}", row % count, 10 + row % count % 8)) {
                list.push(value.as_bytes(), value.len());
            }
            list.finish()
        };
        let values = twice(most);
        let Distinct { entries, codes } = Distinct::find(&values, usize::MAX).unwrap();
        assert!(codes.into_iter().eq((0..=u16::MAX).chain(0..=u16::MAX)));
        assert!((0..most).all(|code| entries.get(code) == values.get(code)));
        assert!(Distinct::find(&values, most - 1).is_none());
        assert!(Distinct::find(&twice(most + 1), usize::MAX).is_none());
    }
}
