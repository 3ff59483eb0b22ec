//! Any array of any type comes back, with true statistics, and a few rows cost a few bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::{ArrayRef, Int64Array, StringArray};
use firndb_format::ColumnId;
use firndb_format::partition::{
    self, BLOCK_ROWS, ColumnData, Reader, WriteOptions, encode_summary, find_in_summary,
};
use firndb_format::testing::{Choices, drawn, for_all, random_array, random_type};
use firndb_format::values::Stats;
use proptest::prelude::{Strategy, any};
use rand::prelude::*;

use super::{FIRST, ID, assert_holds, both_sources, columns, file_of, open, ranged, sentence};
use crate::values::arrays;

/// Cuts an array into slices, some of them empty.
fn chunks(rng: &mut Choices, array: &ArrayRef) -> Vec<ArrayRef> {
    let mut cuts: Vec<_> = (0..rng.random_range(0..4)).map(|_| rng.random_range(0..=array.len())).collect();
    cuts.extend([0, array.len()]);
    cuts.sort_unstable();
    cuts.windows(2).map(|cut| array.slice(cut[0], cut[1] - cut[0])).collect()
}

#[test]
fn every_type_comes_back_from_sliced_chunks() {
    let columns = drawn(|rng| {
        let (rows, favour_size) = (rng.one_of(&[1, 2, 9, 100, 1023, 1024, 1025, 2500]), rng.chance(0.5));
        let data_type = random_type(rng, 3);
        let array = random_array(rng, &data_type, rows);
        (chunks(rng, &array), array, favour_size)
    });
    for_all(300, (columns, any::<u64>().no_shrink()), |((chunks, array, favour_size), seed_of_ranges)| {
        let (column, rows) = (ColumnData { id: FIRST, chunks }, array.len());
        let written = partition::write(ID, &[column], WriteOptions { favour_size }).unwrap();
        let file = written.parts.concat().into();
        assert_holds(&mut Choices::seeded(seed_of_ranges), &file, &array);

        let reader = open(file).unwrap();
        assert_eq!((reader.id(), reader.checksum(), reader.rows()), (ID, written.checksum, rows as u32));
        assert_eq!(reader.column(FIRST), Some(&written.columns[0]));
        assert_eq!(written.columns[0].stats, Stats::of(&array));
        let block = |start| Stats::of(&array.slice(start, (rows - start).min(BLOCK_ROWS as usize)));
        let blocks: Vec<_> = (0..rows).step_by(BLOCK_ROWS as usize).map(block).collect();
        assert_eq!(reader.block_stats(FIRST).unwrap(), blocks);
    });
}

#[test]
fn the_bytes_depend_only_on_the_input() {
    for_all(10, [(); 4].map(|()| arrays(1, 2000)), |arrays| {
        assert_eq!(file_of(&arrays, false), file_of(&arrays, false));
    });
}

#[test]
fn a_summary_gives_each_column_back() {
    let rng = &mut Choices::seeded(0);
    let arrays = [(); 30].map(|()| {
        let data_type = random_type(rng, 2);
        random_array(rng, &data_type, 20)
    });
    let mut shuffled = columns(&arrays);
    shuffled.shuffle(rng);
    let written = partition::write(ID, &shuffled, WriteOptions::default()).unwrap();
    let (summary, reader) = (encode_summary(&written.columns), open(written.parts.concat()).unwrap());
    for (given, column) in shuffled.iter().zip(&written.columns) {
        assert_eq!(find_in_summary(&summary, given.id).unwrap().as_ref(), Some(column));
        assert_eq!(&reader.read(given.id, &[0..20]).unwrap(), &given.chunks[0]);
    }
    assert_eq!(find_in_summary(&summary, ColumnId(31)).unwrap(), None);
    assert_eq!(reader.column(ColumnId(31)), None);
    assert!(find_in_summary(&summary[..summary.len() - 1], ColumnId(31)).is_err());
}

#[test]
fn a_few_rows_touch_a_few_sectors_on_every_call() {
    let rng = &mut Choices::seeded(0);
    let numbers = Int64Array::from_iter_values((0..40_000).map(|_| rng.random_range(0..1 << 30)));
    let texts = StringArray::from_iter_values((0..40_000).map(|_| sentence(rng, 9)));
    let file = file_of(&[Arc::new(numbers), Arc::new(texts)], false);
    let rows: Vec<_> = (0..4).map(|step| step * 13_000..step * 13_000 + 1).collect();
    for source in both_sources(&file) {
        let counter = Arc::new(AtomicU64::new(0));
        let reader = Reader::open(source, counter.clone()).unwrap();
        assert!(counter.load(Relaxed) < file.len() as u64 / 100);
        for (column, sectors_a_row) in [(ColumnId(1), 1), (ColumnId(2), 2)] {
            reader.read(column, &rows).unwrap();
            counter.store(0, Relaxed);
            reader.read(column, &rows).unwrap();
            let sectors = counter.load(Relaxed) / 512;
            assert!((4..=4 * sectors_a_row + 4).contains(&sectors), "{sectors} sectors");
        }
    }
}

#[test]
fn near_ranges_share_a_read() {
    let rng = &mut Choices::seeded(0);
    let file = file_of(&[Arc::new(Int64Array::from_iter_values((0..40_000).map(|_| rng.random())))], false);
    let (source, counted) = ranged(&file);
    let reader = Reader::open(source, Arc::default()).unwrap();
    counted.reads.store(0, Relaxed);
    let rows: Vec<_> = (0..100).chain(300..400).map(|step| step * 100..step * 100 + 1).collect();
    reader.read(FIRST, &rows).unwrap();
    assert_eq!(counted.reads.load(Relaxed), 2);
}

#[test]
fn arrays_do_not_borrow_the_file() {
    for_all(40, arrays(1, 300), |array| {
        let file = bytes::Bytes::copy_from_slice(&file_of(&[array], false));
        let _read = open(file.clone()).unwrap().read(FIRST, &[0..300]).unwrap();
        assert!(file.is_unique());
    });
}
