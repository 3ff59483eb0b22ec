//! CREATE INDEX, DROP INDEX, and the INDEX clause of a hybrid table.

use sqlparser::ast::{Ident, ObjectNamePart};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::source::syntax_error;
use super::{Command, IndexDefinition};
use crate::Result;

impl Reader<'_> {
    pub fn create_index(&mut self, or_replace: bool) -> Result<Command> {
        let (if_taken, name) = (self.if_taken(or_replace)?, self.identifier()?);
        self.expect("ON")?;
        Ok(Command::CreateIndex { table: self.name()?, index: self.index_columns(name)?, if_taken })
    }

    pub fn drop_index(&mut self) -> Result<Command> {
        let (if_exists, place, mut table) = (self.eat("IF EXISTS"), self.place(), self.name()?);
        let Some(ObjectNamePart::Identifier(index)) = table.0.pop().filter(|_| !table.0.is_empty()) else {
            return Err(syntax_error("an index is named here as table.index", place));
        };
        Ok(Command::DropIndex { table, index, if_exists })
    }

    /// `INDEX name (columns)`, if that is next. `INDEX NUMBER(5)` is a column.
    pub fn index_clause(&mut self) -> Result<Option<IndexDefinition>> {
        let lists_columns = *self.peek(2) == Token::LParen && matches!(self.peek(3), Token::Word(_));
        if !(lists_columns && self.eat("INDEX")) {
            return Ok(None);
        }
        let name = self.identifier()?;
        self.index_columns(name).map(Some)
    }

    fn index_columns(&mut self, name: Ident) -> Result<IndexDefinition> {
        let columns = self.bracketed(Self::identifier)?;
        self.refuse("an index with", &["INCLUDE"])?;
        Ok(IndexDefinition { name, columns })
    }
}
