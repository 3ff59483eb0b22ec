//! A file's bytes, range by range.

use firndb_format::anatomy::Span;
use indicatif::HumanCount;
use serde_json::{Value, json};

use crate::terminal::say;

const LINE: usize = 16;
/// How much of a long range is shown, unless all is asked for.
const SHOWN: usize = 4 * LINE;

/// The bytes to show, and how many more there are.
fn shown<'a>(span: &Span, file: &'a [u8], full: bool) -> (&'a [u8], usize) {
    let bytes = file.get(span.bytes.start as usize..span.bytes.end as usize).unwrap_or_default();
    let (shown, rest) = bytes.split_at(if full { bytes.len() } else { bytes.len().min(SHOWN) });
    (shown, rest.len())
}

fn digits(bytes: &[u8], gap: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(gap)
}

pub fn ranges(spans: &[Span], file: &[u8], full: bool) -> Value {
    let range = |span: &Span| {
        let hex = digits(shown(span, file, full).0, "");
        json!({"start": span.bytes.start, "end": span.bytes.end, "name": span.name, "hex": hex})
    };
    spans.iter().map(range).collect()
}

pub fn dump(spans: &[Span], file: &[u8], full: bool) {
    say("");
    let width = file.len().to_string().len();
    for span in spans {
        let (bytes, more) = shown(span, file, full);
        for (index, line) in bytes.chunks(LINE).enumerate() {
            let offset = span.bytes.start as usize + index * LINE;
            let letter = |byte: &u8| if byte.is_ascii_graphic() { char::from(*byte) } else { '.' };
            let (text, name) =
                (line.iter().map(letter).collect::<String>(), if index == 0 { &span.name } else { "" });
            say(format!("{offset:>width$}  {:47}  {text:LINE$}  {name}", digits(line, " ")).trim_end());
        }
        if more > 0 {
            say(format_args!("{:width$}  and {} more", "", HumanCount(more as u64)));
        }
    }
}
