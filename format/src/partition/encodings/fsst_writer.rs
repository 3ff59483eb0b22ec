//! Compresses a column's strings with FSST, on all cores.

use rayon::prelude::*;

use super::fsst::ENTRY_BYTES;
use super::fsst_lanes::Lanes;
use super::fsst_matcher::Symbols;
use super::string_list::StringList;
use crate::partition::layout::LayoutWriter;

/// The strings that one core takes at a time.
const JOB_ROWS: usize = 8 << 10;

/// The offsets of the values' codes, and the codes in several parts.
pub fn compress(symbols: &Symbols, values: &StringList) -> (Vec<u32>, Vec<Vec<u8>>) {
    let jobs = values.slices().flat_map(|strings| {
        (0..strings.len())
            .step_by(JOB_ROWS)
            .map(move |row| strings.slice(row..strings.len().min(row + JOB_ROWS)))
    });
    let done = jobs.collect::<Vec<_>>().into_par_iter().with_max_len(1).map(|strings| {
        let (mut codes, mut ends) =
            (Vec::with_capacity(strings.bytes().len() / 2), Vec::with_capacity(strings.len()));
        Lanes::new().compress(symbols, strings, &mut codes, &mut ends);
        (codes, ends)
    });
    let (parts, ends): (Vec<Vec<u8>>, Vec<Vec<u32>>) = done.unzip();
    // A byte takes at most two of codes, so the offsets fit 32 bits.
    let mut offsets = Vec::with_capacity(values.len() + 1);
    offsets.push(0);
    for ends in ends {
        let start = offsets[offsets.len() - 1];
        offsets.extend(ends.into_iter().map(|end| start + end));
    }
    (offsets, parts)
}

pub fn write_table(symbols: &Symbols, out: &mut LayoutWriter) {
    let mut table = Vec::with_capacity(symbols.list.len() * ENTRY_BYTES);
    for symbol in &symbols.list {
        table.push(symbol.length);
        table.extend_from_slice(&symbol.bytes.to_le_bytes());
    }
    out.extent(vec![table]);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::super::fsst::ESCAPE;
    use super::super::fsst_lanes::LANE_BYTES;
    use super::super::fsst_training::train;
    use super::super::string_list::StringListBuilder;
    use super::*;

    fn list_of(values: &[Vec<u8>]) -> StringList {
        let mut list = StringListBuilder::default();
        values.iter().for_each(|value| list.push(value, value.len()));
        list.finish()
    }

    fn spelled(symbols: &Symbols) -> Vec<Vec<u8>> {
        symbols
            .list
            .iter()
            .map(|symbol| symbol.bytes.to_le_bytes()[..symbol.length.into()].to_vec())
            .collect()
    }

    /// Takes the longest symbol at each place.
    fn greedy_codes(symbols: &[Vec<u8>], mut value: &[u8]) -> Vec<u8> {
        let mut codes = Vec::new();
        while let Some(&first) = value.first() {
            let fitting = (0..ESCAPE).zip(symbols).filter(|(_, symbol)| value.starts_with(symbol));
            let longest = fitting.max_by_key(|(_, symbol)| symbol.len());
            codes.extend(longest.map_or(vec![ESCAPE, first], |(code, _)| vec![code]));
            value = &value[longest.map_or(1, |(_, symbol)| symbol.len())..];
        }
        codes
    }

    fn expanded(symbols: &[Vec<u8>], codes: &[u8]) -> Vec<u8> {
        let (mut codes, mut bytes) = (codes.iter(), Vec::new());
        while let Some(&code) = codes.next() {
            match code {
                ESCAPE => bytes.push(*codes.next().unwrap()),
                _ => bytes.extend(&symbols[usize::from(code)]),
            }
        }
        bytes
    }

    #[test]
    fn lanes_give_the_codes_of_the_longest_symbols() {
        let rng = &mut StdRng::seed_from_u64(1);
        let text: [&[u8]; 6] = [b"snow ", b"a", b"\0", b"glaciers ", "é".as_bytes(), b"of"];
        let binary: [&[u8]; 6] = [&[0xff; 5], &[0; 9], &[0xfe], &[1], b"ice", &[0xff]];
        for (words, separator) in [(text, 0xff), (binary, 0xfd)] {
            let mut value =
                |count| (0..count).flat_map(|_| words.choose(rng).unwrap().to_vec()).collect::<Vec<_>>();
            let mut values: Vec<_> = (0..3000).map(|row| value(row * 7 % 12)).collect();
            let symbols = train(&list_of(&values)).0;
            assert_eq!(symbols.separator, separator);
            values[900].push(separator);
            values[901] = vec![separator; 70];
            values[902] = vec![0; 70];
            // Nothing but escapes, up to and past what a lane holds.
            for (row, length) in [(1500, LANE_BYTES - 1), (1501, LANE_BYTES - 1), (2000, LANE_BYTES)] {
                values[row] = vec![b'#'; length];
            }
            values[2500] = value(300);
            values[2600] = [value(9000), vec![separator], value(10)].concat();
            values.resize(JOB_ROWS + 5, Vec::new());
            let (offsets, parts) = compress(&symbols, &list_of(&values));
            let (symbols, codes) = (spelled(&symbols), parts.concat());
            assert_eq!(offsets.len(), values.len() + 1);
            for (value, ends) in values.iter().zip(offsets.windows(2)) {
                let codes = &codes[ends[0] as usize..ends[1] as usize];
                assert_eq!(&expanded(&symbols, codes), value);
                // A longer value is cut into pieces, and no symbol spans two.
                if value.len() < LANE_BYTES {
                    assert_eq!(codes, greedy_codes(&symbols, value));
                }
            }
        }
    }
}
