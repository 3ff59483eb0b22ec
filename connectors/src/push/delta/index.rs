//! A data file's side index, which gives the row of each key. It has whole keys, so a hit needs no check.
//!
//! ```text
//! header     "FKX1", the directory's length (u32), the directory's CRC (u32)
//! directory  for each block: its first key (length, bytes), its length, its CRC (u32)
//! blocks     for each key, in order: how many bytes it shares with the one before, the rest (length, bytes),
//!            and its row less the one before (zigzag)
//! ```
//!
//! Other numbers are varints. An index is never synced: one that is missing or damaged is made again from its file.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::Bytes;
use firndb::Result;
use xxhash_rust::xxh3::xxh3_128;

use super::actions::{Add, Properties};
use super::keys::Strings;

pub(super) const INDEXES: &str = "_firn";
const MAGIC: &[u8] = b"FKX1";
const HEADER_BYTES: u64 = 12;
const BLOCK_KEYS: usize = 128;
/// The tag of an `add` that bounds the file's keys, so that most indexes needn't be opened.
const BOUNDS_TAG: &str = "firn.keyBounds";
const BOUND_BYTES: usize = 40;

/// How the name of a file's index starts. The key's identity follows.
pub(super) fn stem(file: &str) -> String {
    format!("{:032x}", xxh3_128(file.as_bytes()))
}

pub(super) fn path(file: &str, key_identity: &str) -> String {
    format!("{INDEXES}/{}.{key_identity}.keys", stem(file))
}

/// The index of a file whose rows have these keys, and the tags for its `add`.
pub(super) fn build(keys: &Strings, key_identity: &str) -> (Bytes, Properties) {
    let (order, mut directory, mut blocks) = (keys.order(), Vec::new(), Vec::new());
    let mut rest = &order[..];
    while !rest.is_empty() {
        // Another writer's file may have a key twice. A search visits one block for a key, so those rows stay together.
        let last = rest.len().min(BLOCK_KEYS) - 1;
        let repeats = rest[last..].iter().take_while(|row| keys.get(**row) == keys.get(rest[last])).count();
        let rows;
        (rows, rest) = rest.split_at(last + repeats);
        let (start, mut last_key, mut last_row) = (blocks.len(), &[][..], 0);
        for row in rows {
            let (key, row) = (keys.get(*row), *row as i64);
            let shared = key.iter().zip(last_key).take_while(|(a, b)| a == b).count();
            put_number(&mut blocks, shared as u64);
            put_bytes(&mut blocks, &key[shared..]);
            let step = row - last_row;
            put_number(&mut blocks, ((step << 1) ^ (step >> 63)) as u64);
            (last_key, last_row) = (key, row);
        }
        put_bytes(&mut directory, keys.get(rows[0]));
        put_number(&mut directory, (blocks.len() - start) as u64);
        directory.extend(checksum(&blocks[start..]));
    }
    let length = (directory.len() as u32).to_le_bytes();
    let bound = |row: Option<&usize>| hex::encode(row.map_or(&[][..], |row| cut(keys.get(*row))));
    let bounds = format!("{key_identity}:{}:{}", bound(order.first()), bound(order.last()));
    let index = [MAGIC, &length, &checksum(&directory), &directory, &blocks].concat();
    (index.into(), [(BOUNDS_TAG.into(), Some(bounds))].into())
}

fn cut(key: &[u8]) -> &[u8] {
    &key[..key.len().min(BOUND_BYTES)]
}

/// Which of the sorted `keys` the file may have.
pub(super) fn candidates(file: &Add, key_identity: &str, keys: &[&[u8]]) -> Range<usize> {
    let bounded = || {
        let bounds = file.tags.as_ref()?.get(BOUNDS_TAG)?.as_ref()?.strip_prefix(key_identity)?;
        let (least, most) = bounds.strip_prefix(':')?.split_once(':')?;
        let (least, most) = (hex::decode(least).ok()?, hex::decode(most).ok()?);
        Some(
            keys.partition_point(|key| cut(key) < &least[..])
                ..keys.partition_point(|key| cut(key) <= &most[..]),
        )
    };
    bounded().unwrap_or(0..keys.len())
}

/// A block that some of the keys sought may be in.
struct Visit<'a> {
    bytes: Range<u64>,
    checksum: &'a [u8],
    keys: Range<usize>,
}

/// The place among the sorted `keys` and the row of each that the index has, or nothing if it is missing or damaged.
///
/// `read` gives ranges of the index, and is asked for one range where two would be at most `gap` apart.
pub(super) fn search(
    keys: &[&[u8]],
    gap: u64,
    read: impl Fn(&[Range<u64>]) -> Result<Option<Vec<Bytes>>>,
) -> Result<Option<Vec<(usize, u64)>>> {
    let read_one = |range| read(&[range]).map(|parts| parts.and_then(|mut it| it.pop()).unwrap_or_default());
    let header = read_one(0..HEADER_BYTES)?;
    let Some((length, sum)) = header.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk) else {
        return Ok(None);
    };
    let end = HEADER_BYTES + u64::from(u32::from_le_bytes(*length));
    let directory = if end > HEADER_BYTES { read_one(HEADER_BYTES..end)? } else { Bytes::new() };
    let Some(visits) = (checksum(&directory) == sum).then(|| plan(&directory, end, keys)).flatten() else {
        return Ok(None);
    };
    let groups = Vec::from_iter(visits.chunk_by(|a, b| b.bytes.start - a.bytes.end <= gap));
    let ranges = Vec::from_iter(groups.iter().map(|it| it[0].bytes.start..it[it.len() - 1].bytes.end));
    let mut found = Vec::new();
    let is_whole = read(&ranges)?.and_then(|parts| {
        for ((group, range), part) in groups.iter().zip(&ranges).zip(&parts) {
            for visit in *group {
                let [start, end] = [visit.bytes.start, visit.bytes.end].map(|at| (at - range.start) as usize);
                let block = part.get(start..end).filter(|block| checksum(block) == visit.checksum)?;
                scan(block, keys, visit.keys.clone(), &mut found)?;
            }
        }
        Some(())
    });
    Ok(is_whole.map(|()| found))
}

fn plan<'a>(mut directory: &'a [u8], mut start: u64, keys: &[&[u8]]) -> Option<Vec<Visit<'a>>> {
    let (mut visits, mut next) = (Vec::new(), 0);
    let mut last: Option<Visit> = None;
    while !directory.is_empty() && next < keys.len() {
        let first = take_bytes(&mut directory)?;
        next += keys[next..].iter().take_while(|key| **key < first).count();
        visits.extend(
            last.take().filter(|it| it.keys.start < next).map(|it| Visit { keys: it.keys.start..next, ..it }),
        );
        let end = start.checked_add(take_number(&mut directory)?)?;
        last = Some(Visit { bytes: start..end, checksum: directory.split_off(..4)?, keys: next..keys.len() });
        start = end;
    }
    visits.extend(last.filter(|it| !it.keys.is_empty()));
    Some(visits)
}

fn scan(
    mut block: &[u8],
    keys: &[&[u8]],
    mut sought: Range<usize>,
    found: &mut Vec<(usize, u64)>,
) -> Option<()> {
    let (mut key, mut row) = (Vec::with_capacity(BOUND_BYTES), 0u64);
    while !block.is_empty() && !sought.is_empty() {
        key.truncate(take_number(&mut block)? as usize);
        key.extend_from_slice(take_bytes(&mut block)?);
        let step = take_number(&mut block)?;
        row = row.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg());
        while !sought.is_empty() {
            match keys[sought.start].cmp(&key) {
                Ordering::Less => sought.start += 1,
                Ordering::Equal => {
                    found.push((sought.start, row));
                    break;
                }
                Ordering::Greater => break,
            }
        }
    }
    Some(())
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
}

fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(bytes)?;
    bytes.split_off(..length as usize)
}
