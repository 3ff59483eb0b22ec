//! Cutting an ordinary statement out of a block, so that it runs as it would alone.

use firndb::code;
use sqlparser::tokenizer::{Location, Token};

use super::{Action, Embedded};
use crate::Result;
use crate::syntax::blocks::Blocks;
use crate::syntax::reader::Reader;
use crate::syntax::{Source, Statement};

/// What has been passed of a statement.
#[derive(Default)]
struct Passed {
    brackets: usize,
    blocks: Blocks,
    has_block: bool,
    earlier_marks: Option<usize>,
}

impl Reader<'_> {
    /// A block may call a system function, such as `SYSTEM$LOG`, with no verb.
    pub fn sees_system_function(&self) -> bool {
        self.word(0).is_some_and(|word| word.to_uppercase().starts_with("SYSTEM$"))
    }

    /// A statement, with the variables that its INTO names.
    pub(super) fn sql_step(&mut self) -> Result<Action> {
        let (start, mut passed, mut into) = (self.place(), Passed::default(), Vec::new());
        let may_have_into = ["SELECT", "WITH", "CALL"].iter().any(|verb| self.sees(verb));
        let is_function = self.sees_system_function();
        let mut text = self.pass(&mut passed, may_have_into)?;
        if self.eat("INTO") {
            into = self.receivers()?;
            pad(&mut text, start, self.place());
            text += &self.pass(&mut passed, false)?;
        }
        if is_function {
            text.insert_str(0, "SELECT ");
        }
        Ok(Action::Sql { statement: self.checked(&text, start, &passed)?, into })
    }

    /// A statement that ends at a semicolon, or at a bracket that it didn't open.
    pub(super) fn embedded(&mut self) -> Result<Embedded> {
        let (start, mut passed) = (self.place(), Passed::default());
        let text = self.pass(&mut passed, false)?;
        self.checked(&text, start, &passed)
    }

    pub(super) fn embedded_in_brackets(&mut self) -> Result<Embedded> {
        self.refuse("Snowflake Scripting:", &["ASYNC"])?;
        self.expect_token(&Token::LParen)?;
        let statement = self.embedded()?;
        self.expect_token(&Token::RParen).map(|()| statement)
    }

    fn pass(&mut self, passed: &mut Passed, stops_at_into: bool) -> Result<String> {
        let (mut is_key, from) = (false, self.parser.index());
        loop {
            let token = self.peek(0);
            passed.blocks.token(self.word(0).unwrap_or(match token {
                Token::SemiColon => ";",
                Token::LParen => "(",
                Token::RParen => ")",
                Token::Period => ".",
                Token::Colon => ":",
                _ => "'",
            }));
            passed.has_block |= passed.blocks.is_open();
            match token {
                Token::EOF => break,
                Token::SemiColon if !passed.blocks.is_open() => break,
                Token::RParen if passed.brackets == 0 => break,
                Token::RParen => passed.brackets -= 1,
                Token::LParen => passed.brackets += 1,
                Token::Placeholder(mark) if passed.earlier_marks.is_none() => {
                    let number = mark.strip_prefix('?').and_then(|digits| digits.parse::<usize>().ok());
                    passed.earlier_marks = number.map(|number| number.saturating_sub(1));
                }
                _ if stops_at_into && passed.brackets == 0 && !is_key && self.sees("INTO") => break,
                _ => {}
            }
            is_key = matches!(token, Token::Colon | Token::Period);
            self.parser.advance_token();
        }
        Ok(self.source.between(from, self.parser.index()).to_owned())
    }

    /// Only a fault of syntax fails the whole block. Any other waits until the statement runs, which may be never.
    fn checked(&self, text: &str, start: Location, passed: &Passed) -> Result<Embedded> {
        if text.is_empty() {
            return Err(self.expected("a statement"));
        }
        let source = Source::new(text, start)?;
        // To check the blocks of tasks and procedures here too would double the work at each level.
        if !passed.has_block
            && let Err(error) = source.stack.run(|| Statement::parse(&source).map(drop))
            && error.class() == code::SYNTAX
        {
            return Err(error);
        }
        Ok(Embedded { source, earlier_marks: passed.earlier_marks.unwrap_or(0) })
    }
}

/// Adds blanks to a text that begins at `start`, so that what is added next keeps its place in the script.
fn pad(text: &mut String, start: Location, next: Location) {
    let mut end = text.chars().fold(start, |place, letter| match letter {
        '\n' => Location::new(place.line + 1, 1),
        _ => Location::new(place.line, place.column + 1),
    });
    while end.line < next.line {
        text.push('\n');
        end = Location::new(end.line + 1, 1);
    }
    text.extend((end.column..next.column).map(|_| ' '));
}
