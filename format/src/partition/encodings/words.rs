//! Joining short strings by copying a whole word for each.
//!
//! Where each one goes depends on the lengths before it. Many virtual machines make a load wait until every
//! earlier store knows its address, so the places of eight strings are worked out before any is stored.

/// A one in each byte.
pub const ONES: u64 = 0x0101_0101_0101_0101;

/// The room that [`join_eight`] needs: a word at any place that a byte can name, which spares bounds checks.
pub const SLACK: usize = 256 + 16;

/// Copies the words of eight strings of at most 16 bytes so that the strings lie end to end, and gives the end of
/// each. What follows the last is overwritten.
#[inline(always)]
pub fn join_eight<const WIDTH: usize>(
    length: impl Fn(usize) -> u8,
    word: impl Fn(usize) -> [u8; WIDTH],
    out: &mut [u8],
) -> [u8; 8] {
    let out = &mut out[..SLACK];
    // All the loads come before the first store, so none waits for its address.
    let words: [_; 8] = std::array::from_fn(word);
    let lengths = (0..8).fold(0, |lengths, nth| lengths | u64::from(length(nth)) << (8 * nth));
    // No sum passes 128, so none carries into the next.
    let ends = lengths.wrapping_mul(ONES);
    for (nth, start) in (ends << 8).to_le_bytes().into_iter().enumerate() {
        out[usize::from(start)..][..WIDTH].copy_from_slice(&words[nth]);
    }
    ends.to_le_bytes()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn eight_strings_are_joined_as_one_by_one() {
        let rng = &mut StdRng::seed_from_u64(1);
        for shortest in 0..=16 {
            let words: [[u8; 16]; 8] = rng.random();
            let lengths = [(); 8].map(|()| rng.random_range(shortest..=16));
            let mut out = [0; SLACK];
            let ends = join_eight(|nth| lengths[nth], |nth| words[nth], &mut out);
            let mut joined = Vec::new();
            for nth in 0..8 {
                joined.extend_from_slice(&words[nth][..lengths[nth].into()]);
                assert_eq!(usize::from(ends[nth]), joined.len());
            }
            assert_eq!(out[..joined.len()], joined);
        }
    }
}
