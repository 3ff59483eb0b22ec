//! FSST (Boncz, Neumann and Leis): each byte of a string's code stands for up to eight of its own.
//!
//! The decompressor runs through many strings' codes at once and notes where each code's bytes land,
//! which turns offsets into codes into offsets into bytes.

use std::sync::OnceLock;

use super::cached;
use super::words::{ONES, SLACK, join_eight};
use crate::partition::layout::{Extent, LayoutReader};
use crate::sectors::SealedFile;
use crate::{Error, Result};

/// The code that says that the next byte stands for itself.
pub const ESCAPE: u8 = 255;
/// A symbol's length, and its bytes padded to eight.
pub const ENTRY_BYTES: usize = 9;
/// The codes that are decompressed at a time.
const WINDOW: usize = 1024;

pub struct SymbolTable {
    extent: Extent,
    symbols: OnceLock<Box<Symbols>>,
}

/// By code. A code without a symbol stands for no bytes.
struct Symbols {
    bytes: [[u8; 8]; 256],
    lengths: [u8; 256],
}

/// What a window of codes decompresses to.
struct Window {
    bytes: [u8; WINDOW * 8 + SLACK],
    /// For each eight codes, where in `bytes` their output starts, and each one's from there.
    starts: [(u16, [u8; 8]); WINDOW / 8],
    /// Whether the last code was an escape.
    escaped: bool,
}

impl SymbolTable {
    pub fn parse(input: &mut LayoutReader<'_>) -> Result<Self> {
        let extent = input.part("symbols", |input| input.extent())?;
        if extent.length % ENTRY_BYTES as u64 != 0 || extent.length > 255 * ENTRY_BYTES as u64 {
            return Err(input.corrupt("a symbol table has an impossible length"));
        }
        Ok(Self { extent, symbols: OnceLock::new() })
    }

    fn load(&self, file: &SealedFile) -> Result<Box<Symbols>> {
        let table = self.extent.fetch_all(file)?;
        let mut symbols = Box::new(Symbols { bytes: [[0; 8]; 256], lengths: [0; 256] });
        for (code, &[length, ref bytes @ ..]) in table.get(0).as_chunks::<ENTRY_BYTES>().0.iter().enumerate()
        {
            if !(1..=8).contains(&length) {
                return Err(Error::corrupt(self.extent.start, format!("a symbol is {length} bytes long")));
            }
            (symbols.lengths[code], symbols.bytes[code]) = (length, *bytes);
        }
        Ok(symbols)
    }

    /// Decompresses `codes` to about `expected` bytes and at most `limit`. `offsets` rise from zero to
    /// the end of the codes, and are changed to rise from zero to the end of the bytes.
    pub fn decompress(
        &self,
        file: &SealedFile,
        codes: &[u8],
        offsets: &mut [i32],
        expected: usize,
        limit: usize,
    ) -> Result<Vec<u8>> {
        let symbols = cached(&self.symbols, || self.load(file))?;
        let mut out = Vec::with_capacity((expected + expected / 16 + 64).min(limit).min(codes.len() * 8));
        let mut window = Window { bytes: [0; _], starts: [(0, [0; 8]); _], escaped: false };
        let mut row = 0;
        for (index, codes) in codes.chunks(WINDOW).enumerate() {
            let length = window.fill(symbols, codes);
            if out.len() + length > limit {
                return Err(Error::corrupt(
                    self.extent.start,
                    "strings decompress to more than their declared size",
                ));
            }
            let end = index * WINDOW + codes.len();
            while let Some(offset) = offsets.get_mut(row).filter(|offset| (**offset as usize) < end) {
                *offset = out.len() as i32 + window.start(*offset as usize);
                row += 1;
            }
            out.extend_from_slice(&window.bytes[..length]);
        }
        offsets[row..].fill(out.len() as i32);
        Ok(out)
    }
}

impl Window {
    /// Decompresses at most a window of codes, and returns the number of bytes.
    fn fill(&mut self, symbols: &Symbols, codes: &[u8]) -> usize {
        let Self { bytes, starts, .. } = self;
        let (mut end, mut escaped) = (0, self.escaped);
        for (codes, (first, later)) in codes.chunks(8).zip(starts) {
            let out = &mut bytes[end..];
            let ends = match <&[u8; 8]>::try_from(codes) {
                Ok(codes) if !escaped && !has_escape(*codes) => {
                    let code = |nth: usize| usize::from(codes[nth]);
                    join_eight(|nth| symbols.lengths[code(nth)], |nth| symbols.bytes[code(nth)], out)
                }
                _ => symbols.expand(codes, &mut escaped, out),
            };
            (*first, *later) = (end as u16, (u64::from_le_bytes(ends) << 8).to_le_bytes());
            end += usize::from(ends[7]);
        }
        self.escaped = escaped;
        end
    }

    /// Where in `bytes` a code's output starts.
    fn start(&self, code: usize) -> i32 {
        let (first, later) = &self.starts[code % WINDOW / 8];
        i32::from(*first) + i32::from(later[code % 8])
    }
}

impl Symbols {
    /// Writes what up to eight codes stand for, escapes among them, and gives the end of each.
    #[inline]
    fn expand(&self, codes: &[u8], escaped: &mut bool, out: &mut [u8]) -> [u8; 8] {
        let (mut lengths, mut words) = ([0; 8], [[0; 8]; 8]);
        for ((&code, length), word) in codes.iter().zip(&mut lengths).zip(&mut words) {
            let symbol = (self.lengths[usize::from(code)], self.bytes[usize::from(code)]);
            (*length, *word) = if *escaped { (1, u64::from(code).to_le_bytes()) } else { symbol };
            *escaped = !*escaped && code == ESCAPE;
        }
        join_eight(|nth| lengths[nth], |nth| words[nth], out)
    }
}

#[inline]
fn has_escape(codes: [u8; 8]) -> bool {
    let word = u64::from_le_bytes(codes);
    (!word).wrapping_sub(ONES) & word & (ONES << 7) != 0
}
