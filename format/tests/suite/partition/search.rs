//! Strictly increasing columns are recognised, and searching one agrees with looking at every row.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::*;
use firndb_format::partition::{self, ColumnData, Reader, WriteOptions};
use firndb_format::testing::Choices;
use firndb_format::{Error, Source};
use rand::prelude::*;

use super::{FIRST, ID, both_sources, file_of, open};
use crate::seeded::for_seeds;

fn check<T: Ord + Clone, A: Array + 'static>(value: impl Fn(&mut Choices) -> T, array: impl Fn(Vec<T>) -> A) {
    for_seeds(6, |rng| {
        let count = *[1, 20, 1025, 4000].choose(rng).unwrap();
        let values: Vec<T> = (0..count).map(|_| value(rng)).collect::<BTreeSet<_>>().into_iter().collect();
        let mut needles: Vec<T> = (0..200).map(|_| value(rng)).collect();
        let at_an_edge = |row| row % 1024 == 0 || row % 1024 == 1023 || row == values.len() - 1;
        let present = values.iter().enumerate().filter(|(row, _)| at_an_edge(*row) || rng.random_ratio(1, 9));
        needles.extend(present.map(|(_, value)| value.clone()));
        needles.sort();
        let expected: Vec<_> =
            needles.iter().map(|it| values.binary_search(it).ok().map(|row| row as u32)).collect();
        let needles = array(needles);
        for source in both_sources(&file_of(&[Arc::new(array(values))], rng.random())) {
            assert_eq!(
                Reader::open(source, Arc::default()).unwrap().search(FIRST, &needles).unwrap(),
                expected
            );
        }
    });
}

#[test]
fn integers_are_found() {
    check(|rng| rng.random_range(-3000..3000), Date32Array::from);
    check(|rng| rng.random::<u8>(), UInt8Array::from);
    check(|rng| rng.random::<u64>(), UInt64Array::from);
    check(|rng| rng.random::<i64>() >> rng.random_range(0..64), Int64Array::from);
    check(|rng| rng.random::<i128>() >> rng.random_range(0..128), Decimal128Array::from);
}

#[test]
fn strings_are_found_even_when_their_bounds_are_cut() {
    check(|rng| rng.random_range(0..9000).to_string(), StringViewArray::from);
    check(|rng| format!("{:x>50}", rng.random_range(0..9000)), StringArray::from);
    check(|rng| [&[0xff; 40][..], &rng.random::<[u8; 2]>()].concat(), BinaryArray::from_iter_values);
    check(
        |rng| rng.random::<[u8; 16]>(),
        |values| FixedSizeBinaryArray::try_from_iter(values.iter()).unwrap(),
    );
}

#[test]
fn a_needle_touches_a_few_sectors() {
    let keys = Int64Array::from_iter_values((0..100_000).map(|row| row / 8 * 32 + row % 8));
    let counter = Arc::new(AtomicU64::new(0));
    let reader = Reader::open(Source::Memory(file_of(&[Arc::new(keys)], false)), counter.clone()).unwrap();
    reader.search(FIRST, &Int64Array::from(vec![0])).unwrap();
    counter.store(0, Relaxed);
    assert_eq!(reader.search(FIRST, &Int64Array::from(vec![320_003])).unwrap(), [Some(80_003)]);
    assert!(counter.load(Relaxed) <= 4 * 512);
}

#[test]
fn consecutive_keys_are_found_and_a_file_is_opened_for_the_bytes_of_its_footer() {
    let noise =
        Int64Array::from_iter_values((0..100_000).map(|row: i64| row.wrapping_mul(0x1e37_79b9_7f4a_7c15)));
    let file = file_of(&[Arc::new(Int64Array::from_iter_values(-5..99_995)), Arc::new(noise)], false);
    let counter = Arc::new(AtomicU64::new(0));
    let reader = Reader::open(Source::Memory(file), counter.clone()).unwrap();
    let found = reader.search(FIRST, &Int64Array::from(vec![-6, -5, 7, 99_994, 99_995])).unwrap();
    assert_eq!(found, [None, Some(0), Some(12), Some(99_999), None]);
    assert!(counter.load(Relaxed) < 512, "{counter:?}");
}

#[test]
fn only_values_that_always_rise_are_strictly_increasing() {
    fn rises<A: Array + 'static>(chunks: impl IntoIterator<Item = A>) -> bool {
        let chunks = chunks.into_iter().map(|chunk| Arc::new(chunk) as ArrayRef).collect();
        let written = partition::write(ID, &[ColumnData { id: FIRST, chunks }], WriteOptions::default());
        written.unwrap().columns[0].strictly_increasing
    }
    assert!(rises([vec![-1, 2], vec![], vec![3]].map(Int32Array::from)));
    assert!(rises([UInt64Array::from(vec![1, u64::MAX])]));
    assert!(rises([vec!["", "a"], vec!["a\0"]].map(StringArray::from)));
    assert!(!rises([vec![1, 2], vec![2, 3]].map(Int32Array::from)));
    assert!(!rises([Int32Array::from_iter_values((0..1024).chain(1023..2000))]));
    assert!(!rises([Int32Array::from(vec![None, Some(1)])]));
    assert!(!rises([StringArray::from(vec!["a", "a"])]));
    assert!(!rises([Float64Array::from(vec![1.0, 2.0])]));
}

#[test]
fn unfit_searches_are_refused() {
    let reader = |values: Vec<i32>| open(file_of(&[Arc::new(Int32Array::from(values))], false)).unwrap();
    for result in [
        reader(vec![2, 1]).search(FIRST, &Int32Array::from(vec![1])),
        reader(vec![1, 2]).search(FIRST, &Int64Array::from(vec![1])),
        reader(vec![1, 2]).search(FIRST, &Int32Array::new_null(1)),
    ] {
        assert!(matches!(result, Err(Error::Invalid(_))));
    }
}
