//! Messages advise the command's flags. This says the same with SQL's options.

const IN_SQL: &[(&str, &str)] = &[
    (
        "pass --date-order dmy or --date-order mdy",
        "give FILE_FORMAT = (DATE_FORMAT = 'DD/MM/YYYY') or 'MM/DD/YYYY', and TIMESTAMP_FORMAT for timestamps",
    ),
    ("--date-order names the file's", "DATE_FORMAT or TIMESTAMP_FORMAT names the file's"),
    ("pass --decimal point or --decimal comma", "give FILE_FORMAT = (DECIMAL_MARK = '.') or ','"),
    ("--decimal names the file's", "DECIMAL_MARK names the file's"),
    ("(--decimal says otherwise)", "(DECIMAL_MARK says otherwise)"),
    ("give the column's type with --type", "declare the format with TYPE = CSV"),
    ("name the encoding with --encoding", "name the encoding with FILE_FORMAT = (ENCODING = '…')"),
    ("(--encoding names another)", "(ENCODING names another)"),
    ("(--skip says otherwise)", "(SKIP_HEADER says otherwise)"),
    ("pass --no-header if", "give TYPE = CSV if"),
    ("or --skip ", "or PARSE_HEADER = TRUE and SKIP_HEADER = "),
    ("there is no such column;", "there is no such column (MATCH_BY_COLUMN_NAME leaves it out);"),
    ("so its rows have NULL there", "so its rows have the default there, or NULL"),
];

/// An error's message or a note, for someone who is writing SQL.
pub fn in_sql_words(message: &str) -> String {
    IN_SQL.iter().fold(message.to_owned(), |message, (flag, option)| message.replace(flag, option))
}
