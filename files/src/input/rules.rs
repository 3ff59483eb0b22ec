//! What SQL's file formats and COPY can say about a file, beyond the command's options.

/// As [`Rules::quote`], a byte that no UTF-8 text has.
pub const NO_QUOTE: u8 = 0xff;

/// A file's format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    /// CSV and its kin.
    Csv,
    /// JSON.
    Json,
    /// Parquet or Arrow.
    Columnar,
}

/// How a file's columns find the table's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Matching {
    /// By name, whatever its case. One that the table lacks is an error.
    #[default]
    Every,
    /// The same, but those that the table lacks are left out.
    Known,
    /// By exact name, and the others are left out.
    Exact,
    /// A CSV file's fields go in order. A JSON document is one field.
    Position,
}

/// The default for each is what `firn import` does.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The format, if it is not to be worked out. CSV then has no title, and no header if it goes by position.
    pub syntax: Option<Syntax>,
    /// How columns are matched.
    pub matching: Matching,
    /// A CSV file may have no header. If it has one, these names are likely in it.
    pub likely_names: Option<Vec<String>>,
    /// What may enclose a CSV field, if not the double quote.
    pub quote: Option<u8>,
    /// In an unquoted CSV field, a backslash makes text of a separator, a line end, a quote or a backslash.
    pub escapes: bool,
    /// The binary columns of a Parquet or Arrow file are UTF-8 text.
    pub binary_as_text: bool,
    /// The fields that mean NULL, in place of an unquoted `\N`. In other formats they apply to columns that go by name.
    pub nulls: Option<Vec<String>>,
    /// White space around an unquoted field is no part of it.
    pub trims: bool,
    /// An empty field is the empty string, and not NULL.
    pub keeps_empty_fields: bool,
    /// Whether an empty line is left out. By default it is, unless it is the NULL of declared CSV with one column.
    pub skips_blank_lines: Option<bool>,
    /// A row's missing fields are NULL, and its extra ones are left out.
    pub is_ragged: bool,
    /// A JSON array is one document, and not one for each item.
    pub keeps_outer_array: bool,
    /// A bad row is set aside, and doesn't end the read.
    pub is_tolerant: bool,
}
