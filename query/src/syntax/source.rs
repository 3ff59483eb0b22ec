//! The text of one statement, and its tokens.

use std::sync::{LazyLock, OnceLock};

use firndb::code;
use sqlparser::ast::Select;
use sqlparser::dialect::SnowflakeDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::ScriptStatement;
use super::dialect::{DEEPEST, MemoizingDialect};
use super::limits::{Stack, check_size, starts_branch};
use crate::{Error, Raise, Result};

const LETTERS_BETWEEN_MARKS: usize = 64;

/// A statement's text. Its tokens know their places in the script that it came from.
#[derive(Clone, Debug)]
pub struct Source {
    text: String,
    start: Location,
    tokens: Vec<TokenWithSpan>,
    /// The places and offsets of some letters, from which to find any other.
    marks: OnceLock<Vec<(Location, usize)>>,
    dialect: MemoizingDialect,
    pub stack: Stack,
}

impl Source {
    /// `start` is the place of the text's first character.
    pub fn new(text: &str, start: Location) -> Result<Self> {
        check_size(text).map_err(|error| error.at(start))?;
        let in_script = |place: Location| match place.line {
            1 => Location::new(start.line, start.column + place.column - 1),
            line => Location::new(start.line + line.saturating_sub(1), place.column),
        };
        let (masked, paths) = super::paths::mask(text);
        let tokens = Tokenizer::new(&SnowflakeDialect, &masked).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| syntax_error(&error.message, in_script(error.location)))?;
        super::paths::restore(&mut tokens, paths);
        let mut parameters = 0;
        for TokenWithSpan { token, span } in &mut tokens {
            (span.start, span.end) = (in_script(span.start), in_script(span.end));
            // Clauses aren't bound in the order of the text, so each `?` gets its number here.
            if matches!(token, Token::Placeholder(mark) if mark == "?") {
                parameters += 1;
                *token = Token::Placeholder(format!("?{parameters}"));
            }
        }
        let stack = Stack::for_tokens(&tokens)?;
        stack.run(|| super::travel::normalize(&mut tokens));
        Ok(Self {
            text: text.to_owned(),
            start,
            tokens,
            marks: OnceLock::new(),
            dialect: MemoizingDialect::default(),
            stack,
        })
    }

    /// Text that is part of no script, such as a view's query.
    pub fn stored(text: &str) -> Result<Self> {
        Self::new(text, Location::new(1, 1))
    }

    /// The text of one statement of a script.
    pub fn of_statement(statement: &ScriptStatement) -> Result<Self> {
        Self::new(statement.text(), statement.start)
    }

    /// No text at all.
    pub(crate) fn empty() -> &'static Self {
        static EMPTY: LazyLock<Source> = LazyLock::new(|| Source {
            text: String::new(),
            start: Location::new(1, 1),
            tokens: Vec::new(),
            marks: OnceLock::new(),
            dialect: MemoizingDialect::default(),
            stack: Stack::default(),
        });
        &EMPTY
    }

    /// A parser at the first token.
    pub fn parser(&self) -> Parser<'_> {
        self.dialect.parser(&self.tokens)
    }

    /// The text of the tokens between two values of [`Parser::index`], less the blanks and comments around it.
    pub fn between(&self, from: usize, to: usize) -> &str {
        let tokens = self.tokens.get(from..to.min(self.tokens.len())).unwrap_or_default();
        let words = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
        let span = Span::union_iter(words.map(|word| word.span));
        self.text.get(self.offset(span.start)..self.offset(span.end)).unwrap_or_default()
    }

    /// The greatest `n` of any `$n`, up to as many columns as a table can have.
    pub fn highest_position(&self) -> usize {
        let position = |token: &TokenWithSpan| match &token.token {
            Token::Placeholder(mark) => mark.strip_prefix('$')?.parse().ok().filter(|it| *it <= 10_000),
            _ => None,
        };
        self.tokens.iter().filter_map(position).max().unwrap_or(0)
    }

    /// The greatest number of any `?` or `:n`, up to as many parameters as a client may bind.
    pub fn highest_parameter(&self) -> usize {
        let number = |(at, token): (usize, &TokenWithSpan)| match (&token.token, self.tokens.get(at + 1)) {
            (Token::Placeholder(mark), _) => mark.strip_prefix(['?', ':'])?.parse().ok(),
            (Token::Colon, Some(TokenWithSpan { token: Token::Number(digits, _), .. })) => {
                digits.parse().ok().filter(|it| *it <= usize::from(u16::MAX))
            }
            _ => None,
        };
        self.tokens.iter().enumerate().filter_map(number).max().unwrap_or(0)
    }

    /// The tokens in upper case, without blanks and comments.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let words = self.tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
        words.map(|word| word.token.to_string().to_uppercase())
    }

    fn offset(&self, wanted: Location) -> usize {
        let first = (self.start, 0);
        let marks = self.marks.get_or_init(|| self.letters(first).step_by(LETTERS_BETWEEN_MARKS).collect());
        let nearest = marks[..marks.partition_point(|(place, _)| *place <= wanted)].last();
        let found = self.letters(*nearest.unwrap_or(&first)).find(|(place, _)| *place >= wanted);
        found.map_or(self.text.len(), |(_, offset)| offset)
    }

    /// The place and offset of each letter, from this one on.
    fn letters(&self, (mut next, start): (Location, usize)) -> impl Iterator<Item = (Location, usize)> {
        self.text[start..].char_indices().map(move |(offset, letter)| {
            let place = next;
            next = match letter {
                '\n' => Location::new(place.line + 1, 1),
                _ => Location::new(place.line, place.column + 1),
            };
            (place, start + offset)
        })
    }

    /// The items of a SELECT as they were typed, which is how Snowflake names those with no alias.
    pub(crate) fn select_items(&self, select: &Select) -> Result<Vec<&str>> {
        let span = select.select_token.0.span;
        // Only clauses of time travel put tokens out of order.
        let sorted = self.tokens.binary_search_by_key(&span.start, |token| token.span.start).ok();
        let keyword = sorted.or_else(|| self.tokens.iter().position(|token| token.span == span));
        let after = keyword.map_or(0, |keyword| keyword + 1);
        let dialect = MemoizingDialect::default();
        let mut parser = dialect.parser(rest_of_select(&self.tokens[after..]));
        let _ = parser.parse_all_or_distinct()?;
        if select.top.is_some() && parser.parse_keyword(Keyword::TOP) {
            parser.parse_top()?;
        }
        let item = |_| {
            let from = parser.index();
            parser.parse_select_item()?;
            let text = self.between(after + from, after + parser.index());
            let _ = parser.consume_token(&Token::Comma);
            Ok(text)
        };
        select.projection.iter().map(item).collect()
    }
}

/// Leaves out what surely follows a SELECT, so that a statement with thousands isn't copied for each.
fn rest_of_select(tokens: &[TokenWithSpan]) -> &[TokenWithSpan] {
    let (mut depth, mut previous) = (0, &Token::EOF);
    let end = tokens.iter().position(|TokenWithSpan { token, .. }| {
        match token {
            Token::Whitespace(_) => return false,
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        let previous = std::mem::replace(&mut previous, token);
        depth < 0 || (depth == 0 && starts_branch(previous, token))
    });
    &tokens[..end.unwrap_or(tokens.len())]
}

pub(crate) fn syntax_error(cause: &str, place: Location) -> Error {
    Error::new(code::SYNTAX, format!("syntax error: {}", super::without_secrets(cause))).at(place)
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return Self::new(code::SYNTAX, format!("The statement nests more than {DEEPEST} levels deep."));
        };
        // The parser gives the place only as part of its text.
        let placed = message.rsplit_once(" at Line: ").and_then(|(cause, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((cause, Location::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (cause, place) = placed.unwrap_or((&message, Location::empty()));
        syntax_error(cause, place)
    }
}
