//! What sort of statement a result is of.

use firndb_query::syntax::Source;

/// What sort of statement gave a result. Clients choose by it whether to show rows or a count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StatementKind {
    /// A query.
    Select,
    /// INSERT into one table.
    Insert,
    /// INSERT ALL or INSERT FIRST.
    MultiInsert,
    /// UPDATE.
    Update,
    /// DELETE.
    Delete,
    /// MERGE.
    Merge,
    /// COPY INTO, in either direction.
    Copy,
    /// USE.
    Use,
    /// SHOW.
    Show,
    /// DESCRIBE.
    Describe,
    /// BEGIN, COMMIT or ROLLBACK.
    Transaction,
    /// CREATE, ALTER, DROP, UNDROP, TRUNCATE or COMMENT.
    Definition,
    /// CALL, or a block.
    Call,
    /// Anything else, such as SET, ALTER SESSION, EXPLAIN or LIST.
    #[default]
    Other,
}

impl StatementKind {
    /// The kind of a statement that parses, which its first words tell. EXECUTE IMMEDIATE has that of what it runs.
    pub(crate) fn of(source: &Source) -> Option<Self> {
        let words: Vec<String> = source.words().take(3).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        Some(match words[..] {
            ["SELECT" | "WITH" | "VALUES" | "(", ..] => Self::Select,
            ["INSERT", "ALL" | "FIRST", ..] | ["INSERT", "OVERWRITE", "ALL" | "FIRST"] => Self::MultiInsert,
            ["INSERT", ..] => Self::Insert,
            ["UPDATE", ..] => Self::Update,
            ["DELETE", ..] => Self::Delete,
            ["MERGE", ..] => Self::Merge,
            ["COPY", ..] => Self::Copy,
            ["USE", ..] => Self::Use,
            ["SHOW", ..] => Self::Show,
            ["DESCRIBE" | "DESC", ..] => Self::Describe,
            ["BEGIN"] | ["BEGIN", ";" | "WORK" | "TRANSACTION" | "NAME", ..] => Self::Transaction,
            ["START" | "COMMIT" | "ROLLBACK", ..] => Self::Transaction,
            ["ALTER", "SESSION", ..] => Self::Other,
            ["CREATE" | "ALTER" | "DROP" | "UNDROP" | "TRUNCATE" | "COMMENT", ..] => Self::Definition,
            ["CALL" | "BEGIN" | "DECLARE", ..] => Self::Call,
            ["EXECUTE", "IMMEDIATE", ..] => return None,
            _ => Self::Other,
        })
    }
}
