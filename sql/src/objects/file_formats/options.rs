//! The options of a file format, and the values that each can take.

use firndb::code;
use firndb_files::encoding_named;
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::binder::settings::{self, bad_value};
use firndb_query::syntax::Setting;
use firndb_query::values::temporal::Format;

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Flag,
    Count,
    /// One of these words, in any case. Snowflake takes more of them.
    OneOf(&'static [&'static str]),
    Character,
    Texts,
    Text,
    TimeFormat,
    Encoding,
}

pub(crate) struct Choice {
    pub name: &'static str,
    /// The types of format that have it.
    pub types: &'static [&'static str],
    pub takes: Takes,
    pub default: &'static str,
}

const ALL: &[&str] = &["AUTO", "CSV", "JSON", "PARQUET"];
const TEXT: &[&str] = &["AUTO", "CSV", "JSON"];
const CSV: &[&str] = &["AUTO", "CSV"];
const JSON: &[&str] = &["AUTO", "JSON"];
const PARQUET: &[&str] = &["PARQUET"];
const FALSE: Takes = Takes::OneOf(&["FALSE"]);
const TRUE: Takes = Takes::OneOf(&["TRUE"]);

const fn option(name: &'static str, types: &'static [&str], takes: Takes, default: &'static str) -> Choice {
    Choice { name, types, takes, default }
}

#[rustfmt::skip]
pub(crate) const OPTIONS: &[Choice] = &[
    option("TYPE", ALL, Takes::OneOf(ALL), "AUTO"),
    option("RECORD_DELIMITER", CSV, Takes::OneOf(&["\n", "\r\n", "\r"]), "\n"),
    option("FIELD_DELIMITER", CSV, Takes::Character, ","),
    option("FILE_EXTENSION", TEXT, Takes::Text, ""),
    option("SKIP_HEADER", CSV, Takes::Count, "0"),
    option("PARSE_HEADER", CSV, Takes::Flag, "FALSE"),
    option("DATE_FORMAT", TEXT, Takes::TimeFormat, "AUTO"),
    option("TIME_FORMAT", TEXT, Takes::TimeFormat, "AUTO"),
    option("TIMESTAMP_FORMAT", TEXT, Takes::TimeFormat, "AUTO"),
    option("DECIMAL_MARK", CSV, Takes::OneOf(&["AUTO", ".", ","]), "AUTO"),
    option("BINARY_FORMAT", TEXT, Takes::OneOf(&["HEX"]), "HEX"),
    option("ESCAPE", CSV, Takes::OneOf(&["NONE"]), "NONE"),
    option("ESCAPE_UNENCLOSED_FIELD", CSV, Takes::OneOf(&["NONE", "\\"]), "NONE"),
    option("TRIM_SPACE", CSV, Takes::Flag, "FALSE"),
    option("TRIM_SPACE", &["JSON", "PARQUET"], FALSE, "FALSE"),
    option("FIELD_OPTIONALLY_ENCLOSED_BY", CSV, Takes::OneOf(&["NONE", "\"", "'"]), "\""),
    option("NULL_IF", CSV, Takes::Texts, "\\N"),
    option("NULL_IF", &["JSON", "PARQUET"], Takes::OneOf(&["", "\\N"]), ""),
    option("COMPRESSION", TEXT, Takes::OneOf(&["AUTO", "GZIP", "ZSTD", "NONE"]), "AUTO"),
    option("COMPRESSION", PARQUET, Takes::OneOf(&["AUTO", "SNAPPY", "GZIP", "ZSTD", "NONE"]), "AUTO"),
    option("ERROR_ON_COLUMN_COUNT_MISMATCH", CSV, Takes::Flag, "TRUE"),
    option("VALIDATE_UTF8", CSV, TRUE, "TRUE"),
    option("SKIP_BLANK_LINES", CSV, Takes::Flag, "TRUE"),
    option("REPLACE_INVALID_CHARACTERS", ALL, FALSE, "FALSE"),
    option("EMPTY_FIELD_AS_NULL", CSV, Takes::Flag, "TRUE"),
    option("SKIP_BYTE_ORDER_MARK", TEXT, TRUE, "TRUE"),
    option("ENCODING", TEXT, Takes::Encoding, "AUTO"),
    option("MULTI_LINE", TEXT, TRUE, "TRUE"),
    option("ENABLE_OCTAL", JSON, FALSE, "FALSE"),
    option("ALLOW_DUPLICATE", JSON, FALSE, "FALSE"),
    option("STRIP_OUTER_ARRAY", JSON, Takes::Flag, "FALSE"),
    option("STRIP_NULL_VALUES", JSON, FALSE, "FALSE"),
    option("IGNORE_UTF8_ERRORS", JSON, FALSE, "FALSE"),
    option("SNAPPY_COMPRESSION", PARQUET, TRUE, "TRUE"),
    option("BINARY_AS_TEXT", PARQUET, Takes::Flag, "FALSE"),
    option("USE_LOGICAL_TYPE", PARQUET, Takes::Flag, "TRUE"),
    option("USE_VECTORIZED_SCANNER", PARQUET, Takes::Flag, "TRUE"),
];

/// The setting's values, each in its one spelling, if a format of this type can take them.
pub(super) fn checked(binder: &mut Binder, format_type: &str, setting: &Setting) -> Result<Vec<String>> {
    let name = &setting.name;
    let Some(option) = OPTIONS.iter().find(|it| it.name == name && it.types.contains(&format_type)) else {
        let message = format!("Option {name} is not valid for file format type {format_type}.");
        return Err(Error::new(code::UNKNOWN_OPTION, message).at(setting.place));
    };
    let texts = match name.as_str() {
        "NULL_IF" => settings::texts(binder, setting)?,
        _ => settings::text(binder, setting)?.into_iter().collect(),
    };
    let check = |text: String| {
        let (upper, bad) =
            (text.to_uppercase(), |expected| Err(bad_value(setting, text.escape_debug(), expected)));
        let refused =
            || Err(Error::unsupported(format_args!("{name} = {}", text.escape_debug())).at(setting.place));
        match option.takes {
            Takes::Flag if upper == "TRUE" || upper == "FALSE" => Ok(upper),
            Takes::Flag => bad("true or false"),
            Takes::Count => {
                text.parse::<u32>().map_or_else(|_| bad("a whole number, 0 or more"), |n| Ok(n.to_string()))
            }
            Takes::OneOf(choices) => {
                let spelled =
                    Some(unescaped(&text).to_uppercase()).filter(|it| choices.contains(&it.as_str()));
                spelled.or(choices.contains(&upper.as_str()).then_some(upper)).map_or_else(refused, Ok)
            }
            Takes::Character => match unescaped(&text) {
                _ if upper == "NONE" => Ok(upper),
                one if ["\n", "\r", "\"", ""].contains(&one.as_str()) => {
                    bad("other than a quote or a line end")
                }
                one if one.len() == 1 => Ok(one),
                _ => refused(),
            },
            Takes::TimeFormat | Takes::Encoding if upper == "AUTO" => Ok(upper),
            Takes::TimeFormat => Format::new(&text).map(|_| text).map_err(|error| error.at(setting.place)),
            Takes::Encoding if encoding_named(&text).is_none() => refused(),
            Takes::Encoding | Takes::Text | Takes::Texts => Ok(text),
        }
    };
    let values = texts.into_iter().map(check).collect::<Result<Vec<_>>>()?;
    if ["USE_LOGICAL_TYPE", "USE_VECTORIZED_SCANNER"].contains(&name.as_str()) && values == ["FALSE"] {
        binder.notice(format!("{name} = FALSE has no effect here: a Parquet file's own types are followed."));
    }
    Ok(values)
}

/// A character may be given by its code, as `0x7c` or `\174`, or with its backslash doubled.
fn unescaped(text: &str) -> String {
    let hex =
        text.strip_prefix("0x").or(text.strip_prefix("\\x")).map(|digits| u8::from_str_radix(digits, 16));
    match hex.or(text.strip_prefix('\\').map(|digits| u8::from_str_radix(digits, 8))) {
        Some(Ok(code)) => char::from(code).into(),
        _ => text.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r"),
    }
}
