//! Finding the databases and schemas that stored SQL names, and naming others in their places.
//!
//! It works on tokens, so that it covers every kind of statement and leaves the rest of the text as it was typed. It
//! follows the clauses just far enough to tell `schema.table` from `table.column`.

use std::collections::HashSet;
use std::ops::Range;

use firndb::ObjectKind;
use firndb_query::syntax::StagePath;
use sqlparser::keywords::{RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::{Location, Token};

/// The words after which a name is an object's, wherever they stand.
const BEFORE_OBJECTS: &[&str] = &["TABLE", "VIEW", "STAGE", "REFERENCES"];
/// The functions whose first argument is an object's name in a string.
#[rustfmt::skip]
const FUNCTIONS_OF_NAMES: &[&str] = &[
    "IDENTIFIER", "TABLE", "DIRECTORY", "TABLE_CHANGES", "SYSTEM$STREAM_HAS_DATA", "SYSTEM$PIPE_STATUS",
    "SYSTEM$TASK_DEPENDENTS_ENABLE", "SYSTEM$STREAM_GET_TABLE_TIMESTAMP",
];
/// The options and named arguments whose value is an object's name.
const OPTIONS_OF_NAMES: &[&str] = &["FILE_FORMAT", "FORMAT_NAME"];
const ARGUMENTS_OF_NAMES: &[&str] = &["FILE_FORMAT", "STREAM", "TABLE_NAME"];
const AFTER_FROM: &[&str] = &["WHERE", "GROUP", "HAVING", "QUALIFY", "ORDER", "LIMIT", "SET", "VALUES"];

/// How deeply strings within strings are looked into. Blocks of statements may nest as deeply.
const DEEPEST: usize = 16;

/// The fewest parts that a name can have and still mean the same object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shortest {
    /// The object's own name.
    Bare,
    WithSchema,
    Full,
}

/// A database or a schema, named by itself or at the start of a longer name.
pub(crate) struct Qualifier {
    pub kind: ObjectKind,
    pub parts: Vec<String>,
    pub shortest: Shortest,
}

/// What a stored text is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stored {
    Statements,
    /// Statements that may run with any schema as the current one.
    Anywhere,
    Expression,
}

type Replace<'a> = &'a dyn Fn(&Qualifier) -> Option<Vec<String>>;

/// The text with the parts that `replace` gives in place of each qualifier for which it gives any. A text that is no
/// SQL names nothing, and stays as it is.
pub(crate) fn requalify(text: &str, stored: Stored, replace: Replace<'_>) -> String {
    let shortest = if stored == Stored::Anywhere { Shortest::Full } else { Shortest::Bare };
    Scan::new(text, shortest, 0, replace).rewrite(stored != Stored::Expression)
}

/// Where the scan is, at one depth of brackets.
#[derive(Clone, Copy, Default)]
struct Clause {
    /// Whether a name here is an object's, and no column's.
    names_objects: bool,
    /// Whether FROM starts a clause here, unlike in `EXTRACT(… FROM …)`.
    is_statement: bool,
    is_in_from: bool,
}

const STATEMENT: Clause = Clause { names_objects: true, is_statement: true, is_in_from: false };

struct Scan<'a> {
    text: &'a str,
    /// The tokens but for blanks and comments, each with its bytes in the text.
    tokens: Vec<(Token, Range<usize>)>,
    shortest: Shortest,
    /// In how many strings the text lies.
    depth: usize,
    /// The names that a WITH may give to queries, which would hide objects. They are in upper case.
    query_names: HashSet<String>,
    replace: Replace<'a>,
}

impl<'a> Scan<'a> {
    fn new(text: &'a str, shortest: Shortest, depth: usize, replace: Replace<'a>) -> Self {
        let tokens = StagePath::tokenize(text).unwrap_or_default();
        let (mut letters, mut place, mut offset) = (text.chars(), Location::new(1, 1), 0);
        let mut offset_of = |wanted: Location| {
            while place < wanted
                && let Some(letter) = letters.next()
            {
                offset += letter.len_utf8();
                place = match letter {
                    '\n' => Location::new(place.line + 1, 1),
                    _ => Location::new(place.line, place.column + 1),
                };
            }
            offset
        };
        let tokens = tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_)));
        let tokens = tokens.map(|it| (it.token, offset_of(it.span.start)..offset_of(it.span.end))).collect();
        let mut scan = Self { text, tokens, shortest, depth, query_names: HashSet::new(), replace };
        scan.query_names = (1..scan.tokens.len()).filter_map(|at| scan.query_name(at)).collect();
        if (0..scan.tokens.len()).any(|at| scan.is_word(at, &["USE"])) {
            scan.shortest = Shortest::Full;
        }
        scan
    }

    /// A position before the first token has wrapped around, and is past the last.
    fn token(&self, at: usize) -> &Token {
        self.tokens.get(at).map_or(&Token::EOF, |(token, _)| token)
    }

    fn is_word(&self, at: usize, words: &[&str]) -> bool {
        matches!(self.token(at), Token::Word(word)
            if word.quote_style.is_none() && words.iter().any(|it| it.eq_ignore_ascii_case(&word.value)))
    }

    fn part(&self, at: usize) -> Option<String> {
        let Token::Word(word) = self.token(at) else { return None };
        Some(if word.quote_style == Some('"') { word.value.clone() } else { word.value.to_uppercase() })
    }

    /// The parts of the dotted name that starts here, each with its token. `db..table` has an empty one.
    fn name_at(&self, first: usize) -> Vec<(String, usize)> {
        let (mut parts, mut at) = (Vec::from_iter(self.part(first).map(|part| (part, first))), first + 1);
        while !parts.is_empty() && *self.token(at) == Token::Period {
            match (self.part(at + 1), self.token(at + 1)) {
                (Some(part), _) => parts.push((part, at + 1)),
                (None, Token::Mul) => parts.push(("*".to_owned(), at + 1)),
                (None, Token::Period) => {
                    parts.push((String::new(), at));
                    at -= 1;
                }
                _ => break,
            }
            at += 2;
        }
        parts
    }

    fn is_option_value(&self, at: usize) -> bool {
        match self.token(at.wrapping_sub(1)) {
            Token::Eq => self.is_word(at.wrapping_sub(2), OPTIONS_OF_NAMES),
            Token::RArrow => self.is_word(at.wrapping_sub(2), ARGUMENTS_OF_NAMES),
            _ => false,
        }
    }

    fn query_name(&self, at: usize) -> Option<String> {
        let may_be_one = (self.is_word(at - 1, &["WITH", "RECURSIVE"])
            || *self.token(at - 1) == Token::Comma)
            && (self.is_word(at + 1, &["AS"]) || *self.token(at + 1) == Token::LParen);
        self.part(at).filter(|_| may_be_one).map(|name| name.to_uppercase())
    }

    /// The clause after a token that is no part of a longer name.
    fn next_clause(&self, at: usize, clause: Clause) -> Clause {
        let starts_from = self.is_word(at, &["FROM"])
            && clause.is_statement
            && !self.is_word(at.wrapping_sub(1), &["DISTINCT"])
            && !self.is_word(at + 2, &["OVER", "IGNORE", "RESPECT"]);
        match self.token(at) {
            Token::SemiColon => STATEMENT,
            Token::Comma if clause.is_in_from => Clause { names_objects: true, ..clause },
            _ if self.is_word(at, &["SELECT"]) => Clause { names_objects: false, ..STATEMENT },
            _ if starts_from || self.is_word(at, &["JOIN", "USING"]) => {
                Clause { names_objects: true, is_in_from: true, ..clause }
            }
            _ if self.is_word(at, &["INTO"]) => Clause { names_objects: true, ..clause },
            _ if self.is_word(at, &["ON", "WHEN"]) => Clause { names_objects: false, ..clause },
            _ if self.is_word(at, AFTER_FROM) => Clause { names_objects: false, is_in_from: false, ..clause },
            _ => clause,
        }
    }

    fn rewrite(mut self, is_statement: bool) -> String {
        let (mut clause, mut outer) = (if is_statement { STATEMENT } else { Clause::default() }, Vec::new());
        let (mut names, mut edits, mut at) = (Vec::new(), Vec::new(), 0_usize);
        while at < self.tokens.len() {
            let (before, name) = (at.wrapping_sub(1), self.name_at(at));
            let next = name.last().map_or(at, |(_, last)| *last) + 1;
            let is_named = |kind| clause.names_objects && self.is_word(before, &[kind]) && !clause.is_in_from;
            match self.token(at) {
                Token::LParen => {
                    let follows_name = matches!(self.token(before), Token::Word(_))
                        && !self.is_word(before, &["FROM", "JOIN", "USING"]);
                    let is_in_from = clause.is_in_from && clause.names_objects && !follows_name;
                    outer.push(clause);
                    clause = Clause { names_objects: is_in_from, is_statement: false, is_in_from };
                }
                Token::RParen => clause = outer.pop().unwrap_or(clause),
                // A path into a VARIANT.
                Token::Word(_) if matches!(self.token(before), Token::Colon | Token::Period) => {}
                Token::Word(_) if is_named("DATABASE") => {
                    names.push((ObjectKind::Database, name.len(), name))
                }
                Token::Word(_) if is_named("SCHEMA") => names.push((ObjectKind::Schema, name.len(), name)),
                // Outside a statement there are no tables, so this is a sequence with no qualifier.
                Token::Word(_)
                    if !is_statement && matches!(&name[..], [_, (last, _)] if last == "NEXTVAL") =>
                {
                    edits.extend(self.prefix_edit(at));
                }
                Token::Word(_) if name.len() > 1 => {
                    let is_object = clause.names_objects
                        || self.is_word(before, BEFORE_OBJECTS)
                        || *self.token(next) == Token::LParen
                        || self.is_option_value(at);
                    let length = name.len() - if is_object { 1 } else { 2 };
                    if !is_object && length > 0 {
                        // A column's schema may be all that tells two tables apart.
                        self.shortest = self.shortest.max(Shortest::WithSchema);
                    }
                    names.push((ObjectKind::Schema, length, name));
                }
                _ => {
                    edits.extend(self.string_edit(at, clause));
                    clause = self.next_clause(at, clause);
                }
            }
            at = next;
        }
        edits.extend(names.iter().filter_map(|(kind, length, name)| self.name_edit(*kind, name, *length)));
        edits.sort_by_key(|(bytes, _)| std::cmp::Reverse(bytes.start));
        let mut text = self.text.to_owned();
        for (bytes, new) in edits {
            text.replace_range(bytes, &new);
        }
        text
    }

    /// Puts a qualifier before a name that has none.
    fn prefix_edit(&self, at: usize) -> Option<(Range<usize>, String)> {
        let none = Qualifier { kind: ObjectKind::Schema, parts: Vec::new(), shortest: self.shortest };
        let start = self.tokens[at].1.start;
        Some((start..start, (self.replace)(&none)?.iter().map(|part| spelled_part(part) + ".").collect()))
    }

    /// Replaces the first `length` parts of a name.
    fn name_edit(
        &self,
        kind: ObjectKind,
        name: &[(String, usize)],
        length: usize,
    ) -> Option<(Range<usize>, String)> {
        let (qualifier, rest) = name.split_at(length);
        let ((_, first), (_, last)) = qualifier.first().zip(qualifier.last())?;
        let needs_schema =
            rest.first().is_none_or(|(object, _)| self.query_names.contains(&object.to_uppercase()));
        let shortest = if needs_schema { self.shortest.max(Shortest::WithSchema) } else { self.shortest };
        let parts = qualifier.iter().map(|(part, _)| part.clone()).collect();
        let new = (self.replace)(&Qualifier { kind, parts, shortest })?;
        let new = new.iter().map(|part| spelled_part(part));
        let start = self.tokens[*first].1.start;
        Some(match rest.first() {
            Some((_, object)) => (start..self.tokens[*object].1.start, new.map(|part| part + ".").collect()),
            None => (start..self.tokens[*last].1.end, new.collect::<Vec<_>>().join(".")),
        })
    }

    /// Rewrites a string that holds a name, a stage's path or statements.
    fn string_edit(&self, at: usize, clause: Clause) -> Option<(Range<usize>, String)> {
        let (token, bytes) = self.tokens.get(at).filter(|_| self.depth <= DEEPEST)?;
        let old = match token {
            Token::SingleQuotedString(text) => text,
            Token::DollarQuotedString(text) => &text.value,
            _ => return None,
        };
        let before = at.wrapping_sub(1);
        let is_argument =
            *self.token(before) == Token::LParen && self.is_word(at.wrapping_sub(2), FUNCTIONS_OF_NAMES);
        let is_unquoted = self.text[bytes.clone()].starts_with('@');
        let is_path = is_unquoted
            || is_argument
            || self.is_word(before, &["FROM", "INTO", "JOIN"])
            || clause.is_in_from && clause.names_objects;
        let inner = |text: &str| Scan::new(text, self.shortest, self.depth + 1, self.replace).rewrite(true);
        let new = match old.strip_prefix('@') {
            Some(path) if is_path => {
                let (stage, rest) = StagePath::split(path);
                match StagePath::table_of(stage) {
                    Some(table) => format!("@{}{rest}", StagePath::stage_of(&inner(&table))),
                    None => format!("@{}{rest}", inner(stage)),
                }
            }
            _ if is_argument || self.is_option_value(at) || self.is_word(before, &["IMMEDIATE"]) => {
                inner(old)
            }
            _ => return None,
        };
        if new == *old {
            return None;
        }
        Some((
            bytes.clone(),
            if is_unquoted { new } else { format!("'{}'", new.replace('\\', "\\\\").replace('\'', "''")) },
        ))
    }
}

/// A part of a name as SQL. Any word can follow a dot, but some can't start a name.
fn spelled_part(part: &str) -> String {
    let is_reserved = matches!(Token::make_keyword(part), Token::Word(word)
        if RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword) || RESERVED_FOR_COLUMN_ALIAS.contains(&word.keyword));
    let is_plain = part.starts_with(|first: char| first.is_ascii_uppercase())
        && part.chars().all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_');
    if is_plain && !is_reserved { part.to_owned() } else { format!("\"{}\"", part.replace('"', "\"\"")) }
}
