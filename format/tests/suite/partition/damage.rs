//! Damage is reported, never returned as values, and bytes made to pass their checksums cause no panic.

use std::sync::Arc;

use arrow_array::*;
use bytes::Bytes;
use firndb_format::anatomy::Anatomy;
use firndb_format::partition::{self, Reader, WriteOptions};
use firndb_format::testing::{Choices, random_array, random_type};
use firndb_format::{ColumnId, Error, FileKind, PREFIX_BYTES, PartitionId, repair_checksums};
use rand::prelude::*;

use super::{FIRST, ID, both_sources, columns, file_of, open, random_ranges, sentence};
use crate::seeded::for_seeds;

fn small_table() -> [ArrayRef; 2] {
    let rng = &mut Choices::seeded(0);
    [
        Arc::new(Int64Array::from_iter((0..40).map(|row| (row % 7 > 0).then(|| rng.random::<i64>())))),
        Arc::new(StringArray::from_iter_values((0..40).map(|_| sentence(rng, 4)))),
    ]
}

#[test]
fn every_flipped_byte_is_noticed() {
    let arrays = small_table();
    let file = file_of(&arrays, false);
    assert!(file.len() > 1024);
    let body_end = u64::from_le_bytes(file[file.len() - 20..][..8].try_into().unwrap());
    for position in 0..file.len() {
        let mut damaged = file.to_vec();
        damaged[position] ^= 1 << (position % 8);
        assert!(Anatomy::of(FileKind::Partition, damaged.clone()).damage.is_some(), "byte {position}");
        for source in both_sources(&damaged.into()) {
            let Ok(reader) = Reader::open(source, Arc::default()) else { continue };
            for (id, array) in (1..).zip(&arrays) {
                for rows in [0..40, 3..4] {
                    if let Ok(read) = reader.read(ColumnId(id), std::slice::from_ref(&rows)) {
                        assert_eq!(&read, &array.slice(rows.start as usize, rows.len()));
                    }
                }
            }
            // The sector, or else the table of checksums.
            let place = if (position as u64) < body_end { position as u64 / 512 * 512 } else { body_end };
            assert!(matches!(reader.verify(), Err(Error::Corrupt { offset, .. }) if offset == place));
        }
    }
}

#[test]
fn verify_checks_a_sector_that_no_column_reads() {
    let mut file = file_of(&[Arc::new(NullArray::new(3)) as ArrayRef], false).to_vec();
    // The body is only the prefix. Its checksum is made wrong, and the two over that are made to fit.
    let (table, end) = (PREFIX_BYTES..PREFIX_BYTES + 4, file.len());
    file[table.start] ^= 1;
    for (covered, place) in [(table.clone(), end - 8), (table.end..end - 4, end - 4)] {
        let checksum = crc32fast::hash(&file[covered]);
        file[place..place + 4].copy_from_slice(&checksum.to_le_bytes());
    }
    for source in both_sources(&file.into()) {
        let reader = Reader::open(source, Arc::default()).unwrap();
        assert!(matches!(reader.verify(), Err(Error::Corrupt { offset: 0, .. })));
    }
}

#[test]
fn every_truncation_is_noticed() {
    let file = file_of(&small_table(), false);
    for length in 0..file.len() {
        for source in both_sources(&file.slice(..length)) {
            assert!(matches!(Reader::open(source, Arc::default()), Err(Error::Corrupt { .. })));
        }
    }
}

#[test]
fn the_same_rows_under_another_id_have_other_checksums() {
    let write = |id| partition::write(id, &columns(&small_table()), WriteOptions::default()).unwrap();
    let (ours, theirs) = (write(ID), write(PartitionId { number: 8, ..ID }));
    assert_ne!(ours.checksum, theirs.checksum);
    let (ours, theirs) = (ours.parts.concat(), theirs.parts.concat());
    let body_end = body_end(&ours);
    assert_eq!(ours[..body_end], theirs[..body_end]);
    assert_ne!(ours[body_end..][..4], theirs[body_end..][..4]);
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let mut file = file_of(&small_table(), false).to_vec();
    file[8] = 3;
    assert!(matches!(open(file), Err(Error::NewerVersion { found: 3 })));
}

#[test]
fn text_that_is_not_utf8_is_refused() {
    let plain = StringArray::from(vec!["snow", "névé"]);
    let dictionary = StringViewArray::from(vec!["snow"; 9]);
    for array in [Arc::new(plain) as ArrayRef, Arc::new(dictionary)] {
        let mut file = file_of(&[array], false).to_vec();
        let position = file.windows(4).position(|bytes| bytes == b"snow").unwrap();
        file[position] = 0xff;
        repair_checksums(&mut file);
        assert!(open(file).unwrap().read(FIRST, &[0..1]).unwrap_err().to_string().contains("UTF-8"));
    }
}

#[test]
fn a_character_split_between_two_strings_is_refused() {
    let mut file = file_of(&[Arc::new(StringArray::from(vec!["ba", "ab"]))], false).to_vec();
    let position = file.windows(4).position(|bytes| bytes == b"baab").unwrap();
    file[position + 1..][..2].copy_from_slice("é".as_bytes());
    repair_checksums(&mut file);
    assert!(open(file).unwrap().read(FIRST, &[0..2]).unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn verify_notices_false_statistics() {
    let mut file = file_of(&[Arc::new(StringArray::from(vec!["snow", "firn"]))], false).to_vec();
    let position = file.windows(4).position(|bytes| bytes == b"snow").unwrap();
    file[position] = b'z';
    repair_checksums(&mut file);
    assert!(open(file).unwrap().verify().unwrap_err().to_string().contains("statistics"));
}

fn body_end(file: &[u8]) -> usize {
    u64::from_le_bytes(*file[file.len() - 20..].first_chunk().unwrap()) as usize
}

/// Reads a file every way. Errors are fine, but an array must be valid and of the length asked for.
fn exercise(rng: &mut Choices, file: &Bytes) {
    let source = both_sources(file).choose(rng).unwrap().clone();
    let Ok(reader) = Reader::open(source, Arc::default()) else { return };
    for column in reader.columns() {
        if !reader.describe(column.id).is_ok_and(|description| description.decoded_bytes < 1 << 22) {
            return;
        }
        for rows in [vec![0..reader.rows()], random_ranges(rng, reader.rows())] {
            if let Ok(array) = reader.read(column.id, &rows) {
                array.to_data().validate_full().unwrap();
                assert_eq!(array.len(), rows.iter().map(|range| range.len()).sum::<usize>());
                let _ = reader.search(column.id, &array.slice(0, array.len().min(5)));
            }
        }
    }
    let _ = reader.verify();
}

#[test]
fn mutations_with_repaired_checksums_never_panic() {
    for_seeds(100, |rng| {
        let data_type = random_type(rng, 2);
        let rows = *[3, 70, 70, 1100].choose(rng).unwrap();
        let file = file_of(&[random_array(rng, &data_type, rows)], rng.random());
        exercise_mutations(rng, &file);
    });
}

#[test]
fn mutations_of_sparse_columns_never_panic() {
    for_seeds(20, |rng| {
        let words = *[1, 9].choose(rng).unwrap();
        let texts: Vec<_> = (0..600).map(|_| rng.random_bool(0.4).then(|| sentence(rng, words))).collect();
        let lengths =
            texts.iter().map(|text| Some(text.as_ref()?.len() as i128)).collect::<Decimal128Array>();
        let arrays: [ArrayRef; 3] = [
            Arc::new(lengths),
            Arc::new(StringViewArray::from(texts.clone())),
            Arc::new(StringArray::from(texts)),
        ];
        arrays.into_iter().for_each(|array| exercise_mutations(rng, &file_of(&[array], false)));
    });
}

fn exercise_mutations(rng: &mut Choices, file: &Bytes) {
    let body_end = body_end(file);
    let footer = body_end + body_end.div_ceil(512) * 4..file.len() - 36;
    for _ in 0..30 {
        let mut mutated = file.to_vec();
        for _ in 0..rng.random_range(1..3) {
            let places = [footer.clone(), 0..body_end, 0..body_end.min(150)];
            let place = places.choose(rng).unwrap().clone();
            let byte = &mut mutated[rng.random_range(place)];
            *byte = *[0, 1, 0x7f, 0xff, byte.wrapping_add(1), byte.wrapping_sub(1), rng.random()]
                .choose(rng)
                .unwrap();
        }
        repair_checksums(&mut mutated);
        exercise(rng, &mutated.into());
    }
}

#[test]
fn counts_among_nulls_that_lie_are_damage() {
    let array: ArrayRef = Arc::new(Int64Array::from_iter((0..1000).map(|row| (row % 2 == 0).then_some(row))));
    let second_count = PREFIX_BYTES + 36;
    for lie in [127, 129, 500, u32::MAX] {
        let mut file = file_of(std::slice::from_ref(&array), false).to_vec();
        assert_eq!(file[second_count..][..4], 128_u32.to_le_bytes());
        file[second_count..][..4].copy_from_slice(&lie.to_le_bytes());
        repair_checksums(&mut file);
        assert!(matches!(open(file).unwrap().verify(), Err(Error::Corrupt { .. })), "{lie}");
    }
}
