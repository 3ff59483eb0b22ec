//! Looks at a few values to guess at all of them. The same values always give the same sample.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

/// `count` positions below `length`, drawn with replacement; or every position, if that is fewer.
pub fn positions(length: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count.min(length)).map(move |draw| {
        if length <= count {
            return draw;
        }
        let mixed = (draw as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((u128::from(mixed) * length as u128) >> 64) as usize
    })
}

/// About how many of `length` values are distinct, from how many a sample holds once and twice (Chao's estimator).
pub fn distinct<T: Hash + Eq>(length: usize, value: impl Fn(usize) -> T) -> usize {
    let draws = (length / 8).clamp(256, 1024);
    let mut seen = HashMap::with_capacity(draws.min(length));
    for position in positions(length, draws) {
        let (first, count) = seen.entry(value(position)).or_insert((position, 1));
        *count += usize::from(*first != position);
    }
    if length <= draws {
        return seen.len();
    }
    let times = |times| seen.values().filter(|(_, count)| *count == times).count();
    let (once, twice) = (times(1), times(2));
    // A sample that is a large share of the values leaves fewer of them unseen.
    let unseen = once * once / (2 * twice + once * draws / length).max(1);
    length.min(seen.len() + unseen)
}
