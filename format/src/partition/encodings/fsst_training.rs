//! Finds FSST's symbols for a column, from a sample of it.
//!
//! Each generation matches the sample against the table so far. Its candidates are the tokens that were used, and each two
//! that were used in a row, joined. Those that would cover the most bytes make the next table.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::fsst::ENTRY_BYTES;
use super::fsst_lanes::Lanes;
use super::fsst_matcher::{Symbol, Symbols, TOKENS};
use super::sample;
use super::string_list::{StringList, StringListBuilder};
use crate::partition::layout::total_length;

/// Three generations reach symbols of eight bytes. The others replace symbols that longer ones have made useless.
const GENERATIONS: usize = 6;
/// A column of this many bytes repays two more generations.
const LARGE_COLUMN: usize = 2 << 20;
/// Long values are sampled in pieces of this length.
const PIECE: usize = 256;
/// One piece in this many is kept out of training, to estimate the size from.
const HELD_OUT: usize = 4;
/// A byte without a symbol takes two codes, and spoils the decoder's fast path, so single bytes are favoured.
const SINGLE_BYTE_WEIGHT: u32 = 8;
/// The candidates that are put in order: enough to fill a table, though many long ones share a slot.
const RANKED: usize = 400;

/// Symbols for `values`, which are not all empty, and the share of their bytes that the codes and the table would take.
pub fn train(values: &StringList) -> (Symbols, f64) {
    let [training, held_out] = draw(values, sample_bytes(values.bytes()));
    let (mut symbols, mut lanes, mut counts) =
        (Symbols::new(rarest_byte(&training)), Lanes::new(), Counts::new());
    let generations = if values.bytes() < LARGE_COLUMN { GENERATIONS } else { GENERATIONS + 2 };
    for generation in 1..=generations {
        counts.count(&symbols, &training, &mut lanes);
        // A joined symbol might turn out useless, and the last table gets no second chance.
        symbols.replace(counts.candidates(&symbols, generation < generations));
    }
    let mut codes = Vec::new();
    held_out.slices().for_each(|strings| lanes.compress(&symbols, strings, &mut codes, &mut Vec::new()));
    let table = (symbols.list.len() * ENTRY_BYTES) as f64 / values.bytes() as f64;
    (symbols, codes.len() as f64 / held_out.bytes().max(1) as f64 + table)
}

/// How much of a column of `bytes` is sampled. A larger column repays better symbols, but ever less so.
fn sample_bytes(bytes: usize) -> usize {
    (10 * bytes.isqrt()).clamp(4 << 10, 64 << 10)
}

/// Pieces to train on and pieces to hold out, of about `bytes` in all. A value weighs as much as it is long.
fn draw(values: &StringList, bytes: usize) -> [StringList; 2] {
    let count = bytes / (values.bytes() / values.len()).clamp(1, PIECE);
    let mut targets: Vec<_> = sample::positions(values.bytes(), count).collect();
    targets.sort_unstable();
    let mut targets = targets.into_iter().peekable();
    let (mut pieces, mut start) = (Vec::with_capacity(count), 0);
    for strings in values.slices() {
        while let Some(target) = targets.next_if(|&target| target < start + strings.bytes().len()) {
            let target = strings.offsets[0] as usize + (target - start);
            let row = strings.offsets.partition_point(|&offset| offset as usize <= target) - 1;
            let piece = &strings.get(row)[(target - strings.offsets[row] as usize) / PIECE * PIECE..];
            pieces.push(&piece[..piece.len().min(PIECE)]);
        }
        start += strings.bytes().len();
    }
    pieces.dedup_by_key(|piece| piece.as_ptr());
    // Among many empty values, the pieces are much longer than the mean.
    let step = (total_length(&pieces) / bytes).max(1);
    let mut samples: [StringListBuilder; 2] = Default::default();
    for (nth, piece) in pieces.iter().step_by(step).enumerate() {
        samples[usize::from(nth % HELD_OUT == 1)].push(piece, piece.len());
    }
    samples.map(StringListBuilder::finish)
}

/// The byte to keep out of the symbols. For text it is 0xff, which UTF-8 never holds.
fn rarest_byte(sample: &StringList) -> u8 {
    let mut counts = [0_u32; 256];
    sample.slices().flat_map(|strings| strings.bytes()).for_each(|&byte| counts[usize::from(byte)] += 1);
    (0..=u8::MAX).rev().min_by_key(|&byte| counts[usize::from(byte)]).unwrap_or(u8::MAX)
}

/// How often a sample uses each token, and each two in a row.
struct Counts {
    singles: [u32; TOKENS],
    /// By `TOKENS` times the first token, plus the second.
    pairs: Vec<u16>,
    /// The pairs that occur.
    seen: Vec<u32>,
}

impl Counts {
    fn new() -> Self {
        Self { singles: [0; TOKENS], pairs: vec![0; TOKENS * TOKENS], seen: Vec::new() }
    }

    fn count(&mut self, symbols: &Symbols, sample: &StringList, lanes: &mut Lanes) {
        self.singles.fill(0);
        self.seen.iter().for_each(|&pair| self.pairs[pair as usize] = 0);
        self.seen.resize(sample.bytes() + sample.len() + 1, 0);
        let (mut previous, mut distinct) = (separator_token(symbols), 0);
        for strings in sample.slices() {
            lanes.for_each_step(symbols, strings, |step| {
                let pair = previous * TOKENS + step.token();
                self.singles[step.token()] += 1;
                self.seen[distinct] = pair as u32;
                distinct += usize::from(self.pairs[pair] == 0);
                self.pairs[pair] = self.pairs[pair].saturating_add(1);
                previous = step.token();
            });
        }
        self.seen.truncate(distinct);
    }

    /// The symbols that the counts suggest, best first. `joining` adds those made of two tokens.
    fn candidates(&self, symbols: &Symbols, joining: bool) -> Vec<Symbol> {
        let separator = separator_token(symbols);
        let mut uses =
            HashMap::<Symbol, u32>::with_capacity_and_hasher(self.seen.len() / 2, Default::default());
        for (token, &count) in
            self.singles.iter().enumerate().filter(|(token, count)| **count > 0 && *token != separator)
        {
            uses.insert(symbols.of_token(token), count);
        }
        for &pair in self.seen.iter().filter(|&&pair| joining && self.pairs[pair as usize] > 1) {
            let (first, second) = (pair as usize / TOKENS, pair as usize % TOKENS);
            if first != separator
                && second != separator
                && let Some(symbol) = joined(symbols.of_token(first), symbols.of_token(second))
            {
                *uses.entry(symbol).or_default() += u32::from(self.pairs[pair as usize]);
            }
        }
        let weight =
            |symbol: Symbol| if symbol.length == 1 { SINGLE_BYTE_WEIGHT } else { symbol.length.into() };
        let mut ranked: Vec<_> =
            uses.into_iter().map(|(symbol, uses)| (Reverse(uses * weight(symbol)), symbol)).collect();
        // Ties go by the symbol, so the order doesn't depend on the hash map's.
        if ranked.len() > RANKED {
            ranked.select_nth_unstable(RANKED);
            ranked.truncate(RANKED);
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, symbol)| symbol).collect()
    }
}

fn separator_token(symbols: &Symbols) -> usize {
    256 + usize::from(symbols.separator)
}

/// The first eight bytes of two symbols in a row, if that is more than the first one has.
fn joined(first: Symbol, second: Symbol) -> Option<Symbol> {
    let rest = second.bytes.checked_shl(8 * u32::from(first.length))?;
    Some(Symbol { bytes: first.bytes | rest, length: (first.length + second.length).min(8) })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::super::fsst_writer::compress;
    use super::*;

    fn list_of(values: &[String]) -> StringList {
        let mut list = StringListBuilder::default();
        values.iter().for_each(|value| list.push(value.as_bytes(), value.len()));
        list.finish()
    }

    /// The length of the codes, over that of the codes which the `fsst` crate gives.
    fn share_of_the_reference(values: &[String]) -> f64 {
        let list = list_of(values);
        let (symbols, estimate) = train(&list);
        let codes = total_length(&compress(&symbols, &list).1) as f64;
        assert!((codes / list.bytes() as f64 / estimate - 1.0).abs() < 0.05);
        let reference = fsst::Compressor::train(&values.iter().map(String::as_bytes).collect());
        codes / values.iter().map(|value| reference.compress(value.as_bytes()).len()).sum::<usize>() as f64
    }

    #[test]
    fn symbols_beat_the_reference_on_words_and_match_it_on_digits() {
        let rng = &mut StdRng::seed_from_u64(1);
        let word =
            |rng: &mut StdRng| (0..rng.random_range(3..11)).map(|_| rng.random_range('a'..='z')).collect();
        let words: Vec<String> = (0..80).map(|_| word(rng)).collect();
        let sentence = |_| [(); 8].map(|()| words.choose(rng).unwrap().as_str()).join(" ");
        let share = share_of_the_reference(&(0..40_000).map(sentence).collect::<Vec<_>>());
        assert!(share < 0.95, "{share}");
        let keys: Vec<_> = (0..40_000).map(|_| format!("{:032x}", rng.random::<u128>())).collect();
        let share = share_of_the_reference(&keys);
        assert!(share < 1.01, "{share}");
    }

    #[test]
    fn training_reads_a_small_share_of_a_large_column() {
        let dense = (0..200_000).map(|row| format!("{row:025}")).collect();
        let sparse = (0..2_000_000).map(|row| "ice and snow ".repeat(if row % 100 == 0 { 19 } else { 0 }));
        for values in [dense, sparse.collect::<Vec<_>>()] {
            let list = list_of(&values);
            let [training, held_out] = draw(&list, sample_bytes(list.bytes()));
            assert!(training.bytes() + held_out.bytes() < list.bytes() / 200);
            assert!(held_out.bytes() > 4000);
        }
        assert_eq!(sample_bytes(1 << 30), 64 << 10);
    }
}
