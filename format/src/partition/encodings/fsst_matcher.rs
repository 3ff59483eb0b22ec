//! A table of FSST's symbols, and the look-up of the longest one that some bytes start with.

use std::hint::select_unpredictable;

use bytemuck::{Zeroable, zeroed_box};

use super::fsst::ESCAPE;

const PAIRS: usize = 1 << 16;
const SLOT_BITS: u32 = 12;
const SLOTS: usize = 1 << SLOT_BITS;

/// One to eight bytes, the first of them lowest, padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub bytes: u64,
    pub length: u8,
}

/// What to do at one place in the input: a token, and in the top four bits the number of bytes that it takes.
#[derive(Clone, Copy, Zeroable)]
pub struct Step(u16);

/// A token is a symbol's code, or else 256 plus a *literal*: a byte that starts no symbol.
pub const TOKENS: usize = 512;

impl Step {
    fn symbol(code: u8, length: u8) -> Self {
        Self(u16::from(code) | u16::from(length) << 12)
    }

    fn literal(byte: u8) -> Self {
        Self(u16::from(byte) | 1 << 8 | 1 << 12)
    }

    #[inline(always)]
    pub fn token(self) -> usize {
        usize::from(self.0) % TOKENS
    }

    /// The code or the literal.
    #[inline(always)]
    pub fn byte(self) -> u8 {
        self.0 as u8
    }

    /// A byte whose highest bit says whether this is a literal.
    #[inline(always)]
    pub fn literal_mark(self) -> u8 {
        (self.0 >> 1) as u8
    }

    #[inline(always)]
    pub fn taken(self) -> usize {
        usize::from(self.0 >> 12)
    }
}

/// A symbol of three bytes or more.
#[derive(Clone, Copy, Zeroable)]
struct LongSymbol {
    bytes: u64,
    /// The step, and from bit 32 on the number of a word's bits that lie beyond the symbol. Zero if the slot is free. They
    /// share a field because a choice between two plain loads compiles to a choice of address, and a later load.
    step_and_ignored: u64,
}

#[derive(Zeroable)]
pub struct Matcher {
    /// By a hash of their first three bytes.
    long: [LongSymbol; SLOTS],
    /// For each pair of bytes: its symbol, or else the symbol of its first byte, or else that byte as a literal.
    short: [Step; PAIRS],
}

/// Symbols, and the means to find them.
pub struct Symbols {
    /// By code.
    pub list: Vec<Symbol>,
    /// A byte that no symbol holds.
    pub separator: u8,
    pub matcher: Box<Matcher>,
}

impl Symbols {
    /// A table without symbols.
    pub fn new(separator: u8) -> Self {
        let mut symbols = Self { list: Vec::new(), separator, matcher: zeroed_box() };
        symbols.replace([]);
        symbols
    }

    /// Takes the first `candidates` that fit. They are distinct, and don't hold the separator. A long one is passed over
    /// if an earlier one has its slot.
    pub fn replace(&mut self, candidates: impl IntoIterator<Item = Symbol>) {
        let Matcher { long, short } = &mut *self.matcher;
        for symbol in self.list.drain(..) {
            long[slot(symbol.bytes)] = LongSymbol::zeroed();
        }
        // A free slot matches only the word zero, so the slot of that word holds a word of another slot.
        long[slot(0)].bytes = 1;
        let mut singles: [Step; 256] = std::array::from_fn(|byte| Step::literal(byte as u8));
        for symbol @ Symbol { bytes, length } in candidates {
            if self.list.len() == usize::from(ESCAPE) {
                break;
            }
            let (step, slot) = (Step::symbol(self.list.len() as u8, length), &mut long[slot(bytes)]);
            match length {
                1 => singles[usize::from(bytes as u8)] = step,
                2 => {}
                _ if slot.step_and_ignored != 0 => continue,
                _ => {
                    let ignored = 64 - 8 * u64::from(length);
                    *slot = LongSymbol { bytes, step_and_ignored: u64::from(step.0) | ignored << 32 };
                }
            }
            self.list.push(symbol);
        }
        short.as_chunks_mut().0.fill(singles);
        for (code, pair) in (0..ESCAPE).zip(&self.list).filter(|(_, symbol)| symbol.length == 2) {
            short[usize::from(pair.bytes as u16)] = Step::symbol(code, 2);
        }
    }

    /// The bytes that a token stands for.
    pub fn of_token(&self, token: usize) -> Symbol {
        self.list.get(token).copied().unwrap_or(Symbol { bytes: u64::from(token as u8), length: 1 })
    }
}

impl Matcher {
    /// The step for the longest symbol that `word` starts with.
    #[inline(always)]
    pub fn step(&self, word: u64) -> Step {
        let (long, short) = (&self.long[slot(word)], self.short[usize::from(word as u16)]);
        let matches = (word ^ long.bytes).wrapping_shl((long.step_and_ignored >> 32) as u32) == 0;
        Step(select_unpredictable(matches, long.step_and_ignored as u32, short.0.into()) as u16)
    }
}

/// The multiplier's lowest byte is zero, so only the word's first three bytes count.
#[inline(always)]
fn slot(word: u64) -> usize {
    ((word as u32).wrapping_mul(0x9e37_7900) >> (32 - SLOT_BITS)) as usize
}
