//! Turns many strings into FSST's codes at once.
//!
//! A compressor that takes a string at a time spends most of its time mispredicting their ends. So strings are joined
//! here by a byte that no symbol holds, and matched in several lanes, with no branch that depends on the data. Matching
//! only records its steps. A second pass copies the codes between one literal and the next.

use bytemuck::{Zeroable, pod_read_unaligned, zeroed_box};

use super::fsst::ESCAPE;
use super::fsst_matcher::{Matcher, Step, Symbols};
use super::string_list::StringSlice;
use crate::processor::{high_bits, vectorised};
use crate::sectors::prefetch;

/// Each step waits for the one before it, so several lanes take turns.
const LANES: usize = 6;
pub const LANE_BYTES: usize = 2048;
/// The steps that each lane takes between two looks at whether all are done.
const STRIDE: usize = 32;
/// The steps whose marks fill a word.
const GROUP: usize = 64;
/// A lane takes at most a step for each byte. The extra group keeps the lanes in different sets of the cache.
const TRACE: usize = LANE_BYTES + GROUP;
/// A string up to this long, and a run of codes up to that long, are copied with moves of a fixed size.
const SHORT_STRING: usize = 96;
const SHORT_RUN: usize = 32;
const CACHE_LINE: usize = 64;

/// Room to compress a batch of strings.
#[derive(Zeroable)]
pub struct Lanes {
    /// The lanes, one after another. A lane that is done runs on through what follows it, and those steps are ignored.
    /// There is a word at any place that 16 bits can name, which spares bounds checks.
    input: [u8; (1 << 16) + 8],
    lanes: [Lane; LANES],
    /// The codes and literals of one lane's trace.
    bytes: [u8; TRACE + SHORT_RUN],
    output: [u8; 2 * LANE_BYTES + SHORT_RUN],
}

#[derive(Clone, Copy, Zeroable)]
struct Lane {
    /// Where the lane's strings lie in the input, and how far matching has come.
    start: usize,
    end: usize,
    place: usize,
    strings: usize,
    trace: [Step; TRACE],
}

impl Lanes {
    pub fn new() -> Box<Self> {
        zeroed_box()
    }

    /// Appends the strings' codes, and the end of each one's.
    pub fn compress(
        &mut self,
        symbols: &Symbols,
        mut strings: StringSlice<'_>,
        codes: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) {
        while strings.len() > 0 {
            let mut done = self.match_first(symbols, strings);
            if done == 0 {
                self.compress_long(symbols, strings.get(0), codes);
                ends.push(codes.len() as u32);
                done = 1;
            } else {
                self.emit(symbols.separator, strings.slice(0..done), codes, ends);
            }
            strings = strings.slice(done..strings.len());
        }
    }

    /// Compresses a string that is too long for a lane, in pieces.
    fn compress_long(&mut self, symbols: &Symbols, string: &[u8], codes: &mut Vec<u8>) {
        let piece = string.len().div_ceil(LANES).clamp(LANE_BYTES / 2, LANE_BYTES - 1);
        let cuts = (0..string.len()).step_by(piece).chain([string.len()]);
        let offsets: Vec<_> = cuts.map(|cut| cut as i32).collect();
        self.compress(symbols, StringSlice { offsets: &offsets, buffer: string }, codes, &mut Vec::new());
    }

    /// Visits the steps of `strings`, each of which fits a lane, and the step of a separator after each.
    pub fn for_each_step(
        &mut self,
        symbols: &Symbols,
        mut strings: StringSlice<'_>,
        mut visit: impl FnMut(Step),
    ) {
        while let done @ 1.. = self.match_first(symbols, strings) {
            for lane in &self.lanes {
                let mut place = lane.start;
                for &step in &lane.trace {
                    if place >= lane.end {
                        break;
                    }
                    place += step.taken();
                    visit(step);
                }
            }
            strings = strings.slice(done..strings.len());
        }
    }

    /// Records the steps of as many of the first strings as fit, and returns their number.
    fn match_first(&mut self, symbols: &Symbols, strings: StringSlice<'_>) -> usize {
        let done = vectorised(
            #[inline(always)]
            || self.fill(symbols.separator, strings),
        );
        if done == 0 {
            return 0;
        }
        // Matching leaves the memory idle, so the next batch is fetched meanwhile.
        let upcoming = strings.slice(done..strings.len()).bytes();
        let mut upcoming = upcoming.iter().take(LANES * LANE_BYTES).step_by(CACHE_LINE);
        for stride in 0..LANE_BYTES / STRIDE {
            upcoming.by_ref().take(2 * LANES).for_each(prefetch);
            vectorised(
                #[inline(always)]
                || self.take_stride(&symbols.matcher, stride),
            );
            if self.lanes.iter().all(|lane| lane.place >= lane.end) {
                break;
            }
        }
        done
    }

    #[inline(always)]
    fn fill(&mut self, separator: u8, strings: StringSlice<'_>) -> usize {
        let (mut row, mut at) = (0, 0);
        // Strings that don't fill the lanes are spread evenly, since all lanes run until the last is done.
        let share = (strings.bytes().len() + strings.len()).div_ceil(LANES);
        for (nth, lane) in (1..).zip(&mut self.lanes) {
            let (first, limit) = (row, at + LANE_BYTES);
            (lane.start, lane.place) = (at, at);
            for (onward, length) in strings.slice(row..strings.len()).located() {
                if at + length >= limit || at >= nth * share {
                    break;
                }
                let room = &mut self.input[at..];
                match (onward.first_chunk::<SHORT_STRING>(), room.first_chunk_mut()) {
                    (Some(head), Some(room)) if length <= SHORT_STRING => *room = *head,
                    _ => copy_long(&onward[..length], room),
                }
                self.input[at + length] = separator;
                (row, at) = (row + 1, at + length + 1);
            }
            (lane.strings, lane.end) = (row - first, at);
        }
        row
    }

    #[inline(always)]
    fn take_stride(&mut self, matcher: &Matcher, stride: usize) {
        // A copy stays in registers.
        let mut places: [usize; LANES] = std::array::from_fn(|lane| self.lanes[lane].place);
        let first = stride * STRIDE % LANE_BYTES;
        for round in first..first + STRIDE {
            for (place, lane) in places.iter_mut().zip(&mut self.lanes) {
                let word: u64 = pod_read_unaligned(&self.input[usize::from(*place as u16)..][..8]);
                let step = matcher.step(u64::from_le(word));
                lane.trace[round] = step;
                *place += step.taken();
            }
        }
        for (place, lane) in places.into_iter().zip(&mut self.lanes) {
            lane.place = place;
        }
    }

    /// Appends the codes of `batch`, whose steps have been recorded.
    fn emit(&mut self, separator: u8, batch: StringSlice<'_>, codes: &mut Vec<u8>, ends: &mut Vec<u32>) {
        // A fold, unlike a search, compiles to vector code.
        let bytes = batch.bytes();
        if !vectorised(
            #[inline(always)]
            || bytes.iter().fold(false, |found, &byte| found | (byte == separator)),
        ) {
            return vectorised(
                #[inline(always)]
                || self.emit_lanes(separator, || true, codes, ends),
            );
        }
        // Binary strings may hold the separator themselves.
        let within = |row| batch.get(row).iter().filter(|byte| **byte == separator).count();
        let mut are_ends =
            (0..batch.len()).flat_map(|row| std::iter::repeat_n(false, within(row)).chain([true]));
        self.emit_lanes(separator, || are_ends.next() != Some(false), codes, ends);
    }

    /// `is_end` says of each separator in turn whether it ends a string.
    #[inline(always)]
    fn emit_lanes(
        &mut self,
        separator: u8,
        mut is_end: impl FnMut() -> bool,
        codes: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) {
        for Lane { trace, strings, .. } in &self.lanes {
            let (first, before) = (ends.len(), codes.len());
            ends.resize(first + strings, 0);
            let (ends, mut row, mut from, mut at) = (&mut ends[first..], 0, 0, 0);
            for (group, steps) in trace.as_chunks::<GROUP>().0.iter().enumerate() {
                if row == ends.len() {
                    break;
                }
                let (bytes, mut literals) = split(steps);
                self.bytes[group * GROUP..][..GROUP].copy_from_slice(&bytes);
                while literals != 0 && row < ends.len() {
                    let literal = group * GROUP + literals.trailing_zeros() as usize;
                    literals &= literals - 1;
                    let (run, byte) = (literal - from, self.bytes[literal]);
                    self.output[at..][..SHORT_RUN].copy_from_slice(&self.bytes[from..][..SHORT_RUN]);
                    if run > SHORT_RUN {
                        copy_long(&self.bytes[from..literal], &mut self.output[at..]);
                    }
                    (from, at) = (literal + 1, at + run);
                    if byte == separator && is_end() {
                        ends[row] = (before + at) as u32;
                        row += 1;
                    } else {
                        self.output[at..][..2].copy_from_slice(&[ESCAPE, byte]);
                        at += 2;
                    }
                }
            }
            codes.extend_from_slice(&self.output[..at]);
        }
    }
}

/// A call keeps the compiler from merging this with a copy of a fixed size.
#[inline(never)]
fn copy_long(bytes: &[u8], room: &mut [u8]) {
    room[..bytes.len()].copy_from_slice(bytes);
}

/// Each step's byte, and a bit for each step that is a literal.
#[inline(always)]
fn split(steps: &[Step; GROUP]) -> ([u8; GROUP], u64) {
    let (mut bytes, mut marks, mut bits) = ([0; GROUP], [0; GROUP], 0);
    for at in 0..GROUP {
        (bytes[at], marks[at]) = (steps[at].byte(), steps[at].literal_mark());
    }
    for (nth, marks) in marks.as_chunks().0.iter().enumerate() {
        bits |= u64::from(high_bits(*marks)) << (16 * nth);
    }
    (bytes, bits)
}
