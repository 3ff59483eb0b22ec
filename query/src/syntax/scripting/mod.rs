//! Snowflake Scripting: blocks, CALL and EXECUTE IMMEDIATE.

mod control;
mod embedded;
mod steps;
mod tree;

use sqlparser::ast::{Expr, Ident};
use sqlparser::tokenizer::Token;

pub use tree::{Action, Block, Call, Embedded, Handler, Jump, Loop, RowSource, Scripted, Step};

use super::Source;
use super::reader::Reader;
use crate::Result;

/// The variables in which a block finds the outcome of its last statement.
pub const OUTCOME_VARIABLES: [&str; 4] = ["SQLROWCOUNT", "SQLFOUND", "SQLNOTFOUND", "SQLID"];

impl Block {
    /// Reads a text that is one block, as a procedure's body is.
    pub fn parse(source: &Source) -> Result<Self> {
        let mut reader = Reader::new(source);
        let block = source.stack.run(|| steps::outermost_block(&mut reader))?;
        reader.eat_token(&Token::SemiColon);
        if *reader.peek(0) == Token::EOF { Ok(block) } else { Err(reader.expected("the end of the body")) }
    }
}

impl Reader<'_> {
    /// A block, a CALL or an EXECUTE IMMEDIATE, if one is next.
    pub fn scripted(&mut self) -> Result<Option<Scripted>> {
        Ok(Some(if self.sees_block() {
            Scripted::Block(steps::outermost_block(self)?)
        } else if self.eat("CALL") {
            Scripted::Call(self.procedure_call()?)
        } else if self.eat("EXECUTE IMMEDIATE") {
            self.refuse("EXECUTE IMMEDIATE", &["FROM"])?;
            Scripted::Immediate { text: self.parser.parse_expr()?.into(), using: self.using_values()? }
        } else {
            return Ok(None);
        }))
    }

    /// Whether a block is next, and not the BEGIN of a transaction.
    pub fn sees_block(&self) -> bool {
        let starts_transaction = matches!(self.peek(1), Token::EOF | Token::SemiColon)
            || *self.peek(2) != Token::Assignment
                && ["BEGIN WORK", "BEGIN TRANSACTION", "BEGIN NAME"].iter().any(|start| self.sees(start));
        self.sees("DECLARE") || self.sees("BEGIN") && !starts_transaction
    }

    fn procedure_call(&mut self) -> Result<Call> {
        let name = self.name()?;
        if (self.peek(0), self.peek(1)) == (&Token::LParen, &Token::RParen) {
            (0..2).for_each(|_| self.parser.advance_token());
            return Ok(Call { name, arguments: Vec::new() });
        }
        let arguments = self.bracketed(|reader| {
            let name = (*reader.peek(1) == Token::RArrow).then(|| reader.stored_name()).transpose()?;
            if name.is_some() {
                reader.expect_token(&Token::RArrow)?;
            }
            let value = match reader.sees("SELECT") {
                true => Expr::Subquery(reader.parser.parse_query()?),
                false => reader.parser.parse_expr()?,
            };
            Ok((name, value))
        })?;
        Ok(Call { name, arguments })
    }

    fn using_values(&mut self) -> Result<Vec<Expr>> {
        if self.eat("USING") {
            self.bracketed(|reader| Ok(reader.parser.parse_expr()?))
        } else {
            Ok(Vec::new())
        }
    }

    fn stored_name(&mut self) -> Result<String> {
        let Ident { value, quote_style, .. } = self.identifier()?;
        Ok(if quote_style == Some('"') { value } else { value.to_uppercase() })
    }

    /// The variables after an INTO, each with or without its colon.
    fn receivers(&mut self) -> Result<Vec<String>> {
        self.list(|reader| {
            reader.eat_token(&Token::Colon);
            reader.stored_name()
        })
    }
}
