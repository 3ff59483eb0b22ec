//! Three bytes of options, a line of text for those that take one, and then a CSV or JSON file to read under them.

use firndb_files::{JsonPath, Matching, Source, Survey, Syntax, encoding_named, parse_instant};

use super::csv::{self, COLUMNAR};

pub fn run(input: &[u8]) {
    let Some((&[common, low, high], rest)) = input.split_first_chunk() else { return };
    let end = rest.iter().position(|byte| *byte == b'\n').unwrap_or(rest.len());
    let (text, file) = (&*String::from_utf8_lossy(&rest[..end]), rest.get(end + 1..).unwrap_or_default());
    let path = text.parse::<JsonPath>().ok();
    if let Some(path) = &path {
        assert_eq!(&path.to_string().parse::<JsonPath>().unwrap(), path);
    }
    let _ = parse_instant(text);
    if COLUMNAR.iter().any(|magic| file.starts_with(magic)) {
        return;
    }

    let has = |bit: u8| (u16::from_le_bytes([low, high]) >> bit) & 1 == 1;
    let mut options = csv::options(common);
    options.rows_at = path.filter(|_| has(0));
    options.null = has(1).then(|| text.to_owned());
    options.separator = text.bytes().next().filter(|byte| has(2) && byte.is_ascii());
    options.encoding = encoding_named(text).filter(|_| has(3));
    options.keeps_apostrophes = has(4);
    options.rules.syntax = has(5).then_some(if has(6) { Syntax::Json } else { Syntax::Csv });
    options.rules.matching = if has(5) && has(7) { Matching::Position } else { Matching::Every };
    options.rules.nulls = has(8).then(|| text.split(',').map(str::to_owned).collect());
    options.rules.escapes = has(9);
    options.rules.keeps_empty_fields = has(10);
    options.rules.skips_blank_lines = has(11).then_some(has(12));
    options.rules.keeps_outer_array = has(13);
    options.rules.keeps_records = has(14);
    let survey = if has(15) { Survey::Rows(2) } else { Survey::Whole };
    let _ = csv::read(&[Source::spool("input", file).unwrap()], &options, survey);
}
