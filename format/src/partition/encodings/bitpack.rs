//! Packs integers as their distance above a line, each in the same few bits, lowest bit first.
//!
//! Values lie one after another rather than interleaved by lane, so one value is in one place and a
//! short block takes no more room than its values. Eight values fill a whole number of bytes, which
//! lets one shuffle unpack every group of a block, whatever its width.

use crate::partition::BLOCK;
use crate::processor::vectorised;

/// How the values of a block are predicted, and how many bits correct each prediction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    pub base: i64,
    /// The rise over 1,024 values.
    pub slope: i64,
    /// 0 to 56, or 64: a value then always lies within one eight-byte load.
    pub width: u8,
}

impl Frame {
    /// The level frame that holds `min` to `max`.
    pub fn level(min: i64, max: i64) -> Self {
        let bits = bits_for(max.wrapping_sub(min) as u64);
        Self { base: min, slope: 0, width: if bits > 56 { 64 } else { bits as u8 } }
    }

    /// The level frame that holds `values`, and their maximum.
    pub fn around(values: &[i64]) -> (Self, i64) {
        let (min, max) = extremes(values, 0);
        (Self::level(min, max), max)
    }

    /// The frame that follows the line from the first of `values` to the last.
    pub fn along(values: &[i64]) -> Self {
        let slope = match values {
            [first, .., last] => last.wrapping_sub(*first).wrapping_mul(1024) / (values.len() as i64 - 1),
            _ => 0,
        };
        let (min, max) = extremes(values, slope);
        Self { slope, ..Self::level(min, max) }
    }

    pub fn is_valid_width(width: u8) -> bool {
        width <= 56 || width == 64
    }

    fn mask(self) -> u64 {
        u64::MAX.checked_shr(64 - u32::from(self.width)).unwrap_or(0)
    }

    #[inline(always)]
    fn predict(self, index: usize) -> i64 {
        self.base.wrapping_add(rise(self.slope, index))
    }
}

/// The shift is logical, which vector units do well. For a falling line that adds 2^54 to every
/// value's rise, the first one's too, and the base takes it away again.
#[inline(always)]
fn rise(slope: i64, index: usize) -> i64 {
    (slope.wrapping_mul(index as i64 + 1) as u64 >> 10) as i64
}

pub fn bits_for(value: u64) -> u32 {
    64 - value.leading_zeros()
}

/// The least and the greatest distance of `values` from a line through zero.
fn extremes(values: &[i64], slope: i64) -> (i64, i64) {
    vectorised(
        #[inline(always)]
        || extremes_plain(values, slope),
    )
}

#[inline(always)]
fn extremes_plain(values: &[i64], slope: i64) -> (i64, i64) {
    let (mut min, mut max, mut line) = (i64::MAX, i64::MIN, 0_u64);
    for value in values {
        line = line.wrapping_add(slope as u64);
        let distance = value.wrapping_sub((line >> 10) as i64);
        (min, max) = (min.min(distance), max.max(distance));
    }
    (min, max)
}

/// How many of `values`, which are not empty, differ from the one before.
pub fn changes(values: &[i64]) -> usize {
    vectorised(
        #[inline(always)]
        || values.iter().zip(&values[1..]).map(|(a, b)| usize::from(a != b)).sum(),
    )
}

/// Room to pack one block after another.
pub struct Packer {
    distances: [u64; BLOCK],
    bytes: [u8; BLOCK * 8 + 8],
}

impl Packer {
    pub fn new() -> Self {
        Self { distances: [0; _], bytes: [0; _] }
    }

    /// Packs at most 1,024 `values`, all of which `frame` holds, and pads them to a whole byte.
    pub fn pack(&mut self, values: &[i64], frame: Frame) -> &[u8] {
        if frame.width > 0 {
            vectorised(
                #[inline(always)]
                || self.fill(values, frame),
            );
        }
        &self.bytes[..(values.len() * usize::from(frame.width)).div_ceil(8)]
    }

    #[inline(always)]
    fn fill(&mut self, values: &[i64], frame: Frame) {
        let mut line = 0_u64;
        for (distance, value) in self.distances.iter_mut().zip(values) {
            line = line.wrapping_add(frame.slope as u64);
            *distance = (value.wrapping_sub(frame.base) as u64).wrapping_sub(line >> 10);
        }
        let (count, width) = (values.len().next_multiple_of(8), usize::from(frame.width));
        self.distances[values.len()..count].fill(0);
        match width {
            1..=8 => self.join::<8>(count, width),
            9..=14 | 16 => self.join::<4>(count, width),
            15..=28 | 32 => self.join::<2>(count, width),
            _ => self.join::<1>(count, width),
        }
    }

    /// Stores a word for each `N` distances. They take at most 56 bits or a whole number of bytes, and so fit it together
    /// with the bits that are left over from those before.
    #[inline(always)]
    fn join<const N: usize>(&mut self, count: usize, width: usize) {
        let (mut left_over, mut bit) = (0, 0);
        for group in self.distances[..count].as_chunks::<N>().0 {
            let joined =
                group[..N - 1].iter().rev().fold(group[N - 1], |joined, distance| joined << width | distance);
            let word = left_over | joined << (bit % 8);
            self.bytes[bit / 8 % (BLOCK * 8)..][..8].copy_from_slice(&word.to_le_bytes());
            let whole_bytes = (bit % 8 + N * width) / 8;
            left_over = word.unbounded_shr(8 * whole_bytes as u32);
            bit += N * width;
        }
    }
}

/// Fills `out` with a block's values from index `first` on. `bytes` starts at the byte that holds that
/// value's first bit, and may run on past the last.
#[inline]
#[allow(unsafe_code)]
pub fn unpack(bytes: &[u8], frame: Frame, first: usize, out: &mut [i64]) {
    #[cfg(target_arch = "x86_64")]
    if out.len() >= 16 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that the function requires.
        return unsafe { avx2::unpack(bytes, frame, first, out) };
    }
    unpack_plain(bytes, frame, first, out);
}

#[inline]
fn unpack_plain(bytes: &[u8], frame: Frame, first: usize, out: &mut [i64]) {
    let (width, mask) = (usize::from(frame.width), frame.mask());
    let mut bit = first * width % 8;
    for (index, value) in (first..).zip(out) {
        let rest = bytes.get(bit / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        *value = frame.predict(index).wrapping_add((word >> (bit % 8) & mask) as i64);
        bit += width;
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    use super::Frame;

    /// Eight values a step. Each pair is loaded into half a register, shuffled so that each value's
    /// bytes start its lane, then shifted and masked.
    #[target_feature(enable = "avx2")]
    pub fn unpack(bytes: &[u8], frame: Frame, first: usize, out: &mut [i64]) {
        let width = usize::from(frame.width);
        let bit = |lane: usize| first * width % 8 + lane * width;
        let lanes =
            |value: &dyn Fn(usize) -> i64| -> [__m256i; 2] { cast(std::array::from_fn::<_, 8, _>(value)) };
        let shuffles = lanes(&|lane| {
            let skipped = bit(lane) / 8 - bit(lane & 6) / 8;
            0x0706_0504_0302_0100 + 0x0101_0101_0101_0101 * skipped as i64
        });
        let shifts = lanes(&|lane| bit(lane) as i64 % 8);
        let mut lines = lanes(&|lane| frame.slope.wrapping_mul((first + lane + 1) as i64));
        let step = _mm256_set1_epi64x(frame.slope.wrapping_mul(8));
        let (base, mask) = (_mm256_set1_epi64x(frame.base), _mm256_set1_epi64x(frame.mask() as i64));
        let pairs = [0, 2, 4, 6].map(|lane| bit(lane) / 8 % 64);

        let (mut rest, mut done) = (bytes, 0);
        for group in out.as_chunks_mut::<8>().0 {
            let Some(window) = rest.first_chunk::<80>() else { break };
            let load = |pair: usize| pod_read_unaligned::<__m128i>(&window[pairs[pair]..][..16]);
            let mut values = [base; 2];
            for half in 0..2 {
                let words =
                    _mm256_shuffle_epi8(_mm256_set_m128i(load(2 * half + 1), load(2 * half)), shuffles[half]);
                let distances = _mm256_and_si256(_mm256_srlv_epi64(words, shifts[half]), mask);
                let predictions = _mm256_add_epi64(base, _mm256_srli_epi64::<10>(lines[half]));
                values[half] = _mm256_add_epi64(predictions, distances);
                lines[half] = _mm256_add_epi64(lines[half], step);
            }
            *group = cast(values);
            rest = &rest[width..];
            done += 8;
        }
        super::unpack_plain(rest, frame, first + done, &mut out[done..]);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn vector_and_plain_kernels_agree_at_every_width() {
        let mut rng = StdRng::seed_from_u64(1);
        for width in (0..=64).filter(|&width| Frame::is_valid_width(width)) {
            for slope in [0, 4100, -77_000, rng.random()] {
                let frame = Frame { base: rng.random(), slope, width };
                let values: Vec<i64> = (0..rng.random_range(200..=1024))
                    .map(|index| {
                        frame.predict(index).wrapping_add((rng.random::<u64>() & frame.mask()) as i64)
                    })
                    .collect();
                assert_eq!(extremes(&values, slope), extremes_plain(&values, slope));
                assert_eq!(changes(&values), values.chunk_by(|a, b| a == b).count() - 1);
                let mut bytes = Packer::new().pack(&values, frame).to_vec();
                assert_eq!(bytes.len(), (values.len() * usize::from(width)).div_ceil(8));
                for first in 0..17 {
                    bytes.extend([0xff; 7]);
                    for kernel in [unpack, unpack_plain] {
                        let mut out = vec![0; values.len() - first];
                        kernel(&bytes[first * usize::from(width) / 8..], frame, first, &mut out);
                        assert_eq!(out, values[first..], "{frame:?} from {first}");
                    }
                }
            }
        }
    }
}
