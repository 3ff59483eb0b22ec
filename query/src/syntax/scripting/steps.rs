//! A block's sections, its declarations and its simple statements.

use sqlparser::ast::Expr;
use sqlparser::tokenizer::{Location, Token};

use super::{Action, Block, Handler, RowSource, Step};
use crate::syntax::reader::Reader;
use crate::syntax::source::syntax_error;
use crate::{Error, Raise, Result};

/// How deeply blocks, branches and loops may nest in one text.
const DEEPEST: usize = 100;
/// The words that end a list of statements.
const AFTER_STEPS: &[&str] = &["END", "EXCEPTION", "WHEN", "ELSE", "ELSEIF", "UNTIL"];

pub(super) struct BlockReader<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    /// The names in scope, each with whether it is a RESULTSET's, to which a statement is assigned and no expression.
    declared: Vec<(String, bool)>,
    /// The label and place of each BREAK and CONTINUE whose loop has yet to end.
    pub jumps: Vec<(Option<String>, Location)>,
    depth: usize,
}

pub(super) fn outermost_block(reader: &mut Reader) -> Result<Block> {
    let mut blocks = BlockReader { reader, declared: Vec::new(), jumps: Vec::new(), depth: 0 };
    let block = blocks.block()?;
    match blocks.jumps.first() {
        None => Ok(block),
        Some((None, place)) => Err(syntax_error("BREAK and CONTINUE belong in a loop", *place)),
        Some((Some(label), place)) => {
            Err(syntax_error(&format!("no loop around this has the label {label}"), *place))
        }
    }
}

impl BlockReader<'_, '_> {
    fn block(&mut self) -> Result<Block> {
        let (outer, mut declarations, mut handlers) = (self.declared.len(), Vec::new(), Vec::new());
        if self.reader.eat("DECLARE") {
            while !self.reader.sees("BEGIN") && *self.reader.peek(0) != Token::EOF {
                declarations.push(Step { place: self.reader.place(), action: self.declaration()? });
                self.reader.expect_token(&Token::SemiColon)?;
            }
        }
        self.reader.expect("BEGIN")?;
        let steps = self.steps()?;
        if self.reader.eat("EXCEPTION") {
            while handlers.is_empty() || self.reader.sees("WHEN") {
                handlers.push(self.handler()?);
            }
        }
        self.declared.truncate(outer);
        self.reader.expect("END")?;
        Ok(Block { declarations, steps, handlers })
    }

    fn handler(&mut self) -> Result<Handler> {
        self.reader.expect("WHEN")?;
        let mut names = vec![self.reader.stored_name()?];
        while self.reader.eat("OR") {
            names.push(self.reader.stored_name()?);
        }
        self.reader.refuse("EXCEPTION WHEN …", &["CONTINUE"])?;
        self.reader.eat("EXIT");
        self.reader.expect("THEN")?;
        Ok(Handler { names, steps: self.steps()? })
    }

    #[recursive::recursive]
    pub fn steps(&mut self) -> Result<Vec<Step>> {
        if self.depth == DEEPEST {
            let message = format!("Blocks, branches and loops nest more than {DEEPEST} deep.");
            return Err(Error::compilation(message).at(self.reader.place()));
        }
        self.depth += 1;
        let (outer, mut steps) = (self.declared.len(), Vec::new());
        while *self.reader.peek(0) != Token::EOF && !AFTER_STEPS.iter().any(|word| self.reader.sees(word)) {
            steps.push(Step { place: self.reader.place(), action: self.action()? });
            self.reader.expect_token(&Token::SemiColon)?;
        }
        self.declared.truncate(outer);
        self.depth -= 1;
        Ok(steps)
    }

    fn action(&mut self) -> Result<Action> {
        if *self.reader.peek(1) == Token::Assignment {
            return self.assignment();
        }
        if self.reader.sees_block() {
            return self.block().map(Action::Block);
        }
        if let Some(action) = self.control()? {
            return Ok(action);
        }
        self.reader.refuse("Snowflake Scripting:", &["ASYNC", "AWAIT", "CANCEL"])?;
        Ok(match self.reader.eat_any(&["LET", "OPEN", "FETCH", "CLOSE", "RETURN", "RAISE", "NULL"]) {
            Some("LET") => self.declaration()?,
            Some("OPEN") => {
                Action::Open { cursor: self.reader.stored_name()?, using: self.reader.using_values()? }
            }
            Some("FETCH") => {
                let cursor = self.reader.stored_name()?;
                self.reader.expect("INTO")?;
                Action::Fetch { cursor, into: self.reader.receivers()? }
            }
            Some("CLOSE") => Action::Close(self.reader.stored_name()?),
            Some("RETURN") if self.reader.eat("TABLE") => Action::ReturnRows(self.returned_rows()?),
            Some("RETURN") if self.reader.at_end() => Action::Return(None),
            Some("RETURN") => Action::Return(Some(self.expression()?.into())),
            Some("RAISE") => Action::Raise(self.optional_name()?),
            Some(_) => Action::Nothing,
            None => self.reader.sql_step()?,
        })
    }

    fn assignment(&mut self) -> Result<Action> {
        let name = self.reader.stored_name()?;
        self.reader.expect_token(&Token::Assignment)?;
        Ok(match self.declared.iter().rfind(|(known, _)| *known == name) {
            Some((_, true)) => Action::AssignRows { name, query: self.reader.embedded_in_brackets()? },
            _ => Action::Assign { name, value: self.expression()?.into() },
        })
    }

    fn declaration(&mut self) -> Result<Action> {
        let name = self.reader.stored_name()?;
        self.reader.refuse("DECLARE …", &["PROCEDURE"])?;
        self.declared.push((name.clone(), self.reader.sees("RESULTSET")));
        if self.reader.eat("CURSOR") {
            self.reader.expect("FOR")?;
            let over = match self.reader.peek(1) {
                Token::SemiColon => RowSource::Named(self.reader.stored_name()?),
                _ => RowSource::Query(self.reader.embedded()?),
            };
            return Ok(Action::Cursor { name, over });
        }
        if self.reader.eat("RESULTSET") {
            let query = self.eat_default().then(|| self.reader.embedded_in_brackets()).transpose()?;
            return Ok(Action::ResultSet { name, query });
        }
        if self.reader.eat("EXCEPTION") {
            return self.exception(name);
        }
        let is_inferred = self.eat_default();
        let data_type = (!is_inferred).then(|| self.reader.parser.parse_data_type()).transpose()?;
        let value = (is_inferred || self.eat_default()).then(|| self.expression()).transpose()?;
        Ok(Action::Variable { name, data_type, value: value.map(Box::new) })
    }

    fn exception(&mut self, name: String) -> Result<Action> {
        if !self.reader.eat_token(&Token::LParen) {
            return Ok(Action::Exception { name, code: -20_000, message: String::new() });
        }
        let (place, code) = (self.reader.place(), self.reader.integer()?);
        if !(-20_999..=-20_000).contains(&code) {
            return Err(syntax_error("an exception's number must be from -20999 to -20000", place));
        }
        self.reader.expect_token(&Token::Comma)?;
        let message = self.reader.string()?;
        self.reader.expect_token(&Token::RParen)?;
        Ok(Action::Exception { name, code, message })
    }

    fn returned_rows(&mut self) -> Result<RowSource> {
        let is_name = *self.reader.peek(2) == Token::RParen;
        let is_cursor =
            self.reader.word(1).is_some_and(|word| word.eq_ignore_ascii_case("RESULTSET_FROM_CURSOR"));
        if !is_name && !is_cursor {
            return self.reader.embedded_in_brackets().map(RowSource::Query);
        }
        self.reader.expect_token(&Token::LParen)?;
        if is_cursor {
            self.reader.parser.advance_token();
            self.reader.expect_token(&Token::LParen)?;
        }
        let name = self.reader.stored_name()?;
        (0..=usize::from(is_cursor)).try_for_each(|_| self.reader.expect_token(&Token::RParen))?;
        Ok(RowSource::Named(name))
    }

    fn eat_default(&mut self) -> bool {
        self.reader.eat("DEFAULT") || self.reader.eat_token(&Token::Assignment)
    }

    pub fn expression(&mut self) -> Result<Expr> {
        Ok(self.reader.parser.parse_expr()?)
    }

    /// The name that may end a statement.
    pub fn optional_name(&mut self) -> Result<Option<String>> {
        (!self.reader.at_end()).then(|| self.reader.stored_name()).transpose()
    }
}
