//! Paths that need no quotes: `@stage/some/path` and `file:///data/*.csv`.
//!
//! The tokenizer would take them apart, and see comments in them. So each reaches the parser as a string, just as
//! if it had been typed in quotes.

use std::borrow::Cow;

use sqlparser::ast::ObjectName;
use sqlparser::dialect::SnowflakeDialect;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::Source;
use super::reader::Reader;
use super::script::is_in_word;
use super::source::syntax_error;
use crate::{Error, Raise, Result};

/// A stage, and how the paths that are meant in it start.
#[derive(Clone, Debug)]
pub struct StagePath {
    pub owner: StageOwner,
    /// What follows the first slash.
    pub prefix: String,
    pub place: Location,
}

/// Whose files a path means.
#[derive(Clone, Debug)]
pub enum StageOwner {
    /// `@stage`
    Stage(ObjectName),
    /// `@%table`
    Table(ObjectName),
    /// `@~`
    User,
}

/// Splits a dotted name before its last part.
fn last_part(name: &str) -> (&str, &str) {
    let mut start = 0;
    loop {
        let end = start + end_outside_quotes(&name[start..], |letter| letter == '.');
        if end == name.len() {
            return name.split_at(start);
        }
        start = end + 1;
    }
}

impl StagePath {
    /// The table's name, if this is the name of a table's stage, such as `sales.%orders`.
    pub fn table_of(stage: &str) -> Option<String> {
        let (qualifiers, last) = last_part(stage);
        Some(format!("{qualifiers}{}", last.strip_prefix('%')?))
    }

    /// The name of a table's stage.
    pub fn stage_of(table: &str) -> String {
        let (qualifiers, last) = last_part(table);
        format!("{qualifiers}%{last}")
    }

    /// Parses a path from the text of a string, which starts with `@`.
    pub fn parse(text: &str, place: Location) -> Result<Self> {
        let malformed = || syntax_error(&format!("'{text}' is no stage path, such as @stage/folder/"), place);
        let rest = text.strip_prefix('@').ok_or_else(|| match text.contains("://") {
            true if super::secrets::is_url_with_secret(text) => super::secrets::refusal(place),
            true => Error::unsupported("a URL in place of a stage").at(place),
            false => malformed(),
        })?;
        let (name, path) = Self::split(rest);
        let prefix = path.strip_prefix('/').unwrap_or(path).to_owned();
        if name == "~" {
            return Ok(Self { owner: StageOwner::User, prefix, place });
        }
        let table = Self::table_of(name);
        let source = Source::new(table.as_deref().unwrap_or(name), place).map_err(|_| malformed())?;
        let mut reader = Reader::new(&source);
        let name = reader.name().ok().filter(|_| *reader.peek(0) == Token::EOF).ok_or_else(malformed)?;
        let owner = if table.is_some() { StageOwner::Table(name) } else { StageOwner::Stage(name) };
        Ok(Self { owner, prefix, place })
    }

    /// Splits what follows the `@` into the stage's name, and the path with its first slash.
    pub fn split(text: &str) -> (&str, &str) {
        text.split_at(end_outside_quotes(text, |letter| letter == '/'))
    }

    /// The tokens of a text in the order in which they were typed, with each path as a string.
    pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
        let (masked, paths) = mask(text);
        let tokens = Tokenizer::new(&SnowflakeDialect, &masked).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| syntax_error(&error.message, error.location))?;
        restore(&mut tokens, paths);
        Ok(tokens)
    }
}

impl Reader<'_> {
    pub fn stage_path(&mut self) -> Result<StagePath> {
        let place = self.place();
        let text = self.eat_string().ok_or_else(|| self.expected("a stage, such as @name"))?;
        StagePath::parse(&text, place)
    }
}

pub(super) fn ends_stage_path(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, ';' | ',' | '(' | ')' | '\'')
}

fn end_outside_quotes(text: &str, ends: impl Fn(char) -> bool) -> usize {
    let mut is_quoted = false;
    let end = text.find(|letter| {
        is_quoted ^= letter == '"';
        !is_quoted && ends(letter)
    });
    end.unwrap_or(text.len())
}

/// The length of the string, comment, word or path that the text starts with, and whether it is a path.
fn next_piece(text: &str, first: char) -> (usize, bool) {
    let through =
        |from: usize, mark: &str| text[from..].find(mark).map_or(text.len(), |at| from + at + mark.len());
    let length = match first {
        '@' => {
            let length = end_outside_quotes(text, ends_stage_path);
            return (length, length > 1 && !text[..length].contains('\n'));
        }
        '\'' => {
            let mut is_escaped = false;
            let end = text[1..].find(|letter| {
                let closes = letter == '\'' && !is_escaped;
                is_escaped = letter == '\\' && !is_escaped;
                closes
            });
            end.map_or(text.len(), |at| at + 2)
        }
        '"' | '`' => through(1, &text[..1]),
        _ if text.starts_with("$$") => through(2, "$$"),
        _ if text.starts_with("--") || text.starts_with("//") => through(2, "\n"),
        _ if text.starts_with("/*") => through(2, "*/"),
        _ if is_in_word(first) => {
            let length = text.find(|letter| !is_in_word(letter)).unwrap_or(text.len());
            if text[length..].starts_with("://") {
                return (
                    text.find(|letter: char| letter.is_whitespace() || letter == ';').unwrap_or(text.len()),
                    true,
                );
            }
            length
        }
        _ => first.len_utf8(),
    };
    (length, false)
}

/// The text with a blank string of the same width in place of each path, and the paths with their places.
pub(super) fn mask(text: &str) -> (Cow<'_, str>, Vec<(Location, &str)>) {
    if !text.contains('@') && !text.contains("://") {
        return (text.into(), Vec::new());
    }
    let (mut masked, mut paths, mut place, mut rest) = (String::new(), Vec::new(), Location::new(1, 1), text);
    while let Some(first) = rest.chars().next() {
        let (length, is_path) = next_piece(rest, first);
        let (piece, after) = rest.split_at(length);
        if is_path {
            paths.push((place, piece));
            masked.extend(["'", &" ".repeat(piece.chars().count().saturating_sub(2)), "'"]);
        } else {
            masked.push_str(piece);
        }
        for letter in piece.chars() {
            place = match letter {
                '\n' => Location::new(place.line + 1, 1),
                _ => Location::new(place.line, place.column + 1),
            };
        }
        rest = after;
    }
    (masked.into(), paths)
}

/// Puts the paths into the strings that stand for them.
pub(super) fn restore(tokens: &mut [TokenWithSpan], paths: Vec<(Location, &str)>) {
    let mut tokens = tokens.iter_mut();
    for (place, path) in paths {
        if let Some(found) = tokens.find(|token| token.span.end > place) {
            found.token = Token::SingleQuotedString(path.to_owned());
        }
    }
}
