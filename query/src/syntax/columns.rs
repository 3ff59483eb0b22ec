//! Columns and constraints, as CREATE TABLE and ALTER TABLE declare them.

use sqlparser::ast::{Expr, Ident};
use sqlparser::dialect::{Dialect, Precedence, SnowflakeDialect};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::source::syntax_error;
use super::{ColumnDefault, ColumnDefinition, Constraint, ConstraintKind, TableBody};
use crate::Result;

/// What Snowflake takes after a constraint, and doesn't act on.
#[rustfmt::skip]
const CONSTRAINT_PROPERTIES: &[&str] = &[
    "ENFORCED", "DEFERRABLE", "NOT DEFERRABLE", "INITIALLY IMMEDIATE", "ENABLE", "VALIDATE", "NOVALIDATE", "RELY",
    "NORELY", "MATCH FULL", "MATCH SIMPLE", "MATCH PARTIAL",
];
/// The same, but an enforced key would go against them.
const WAIVERS: &[&str] = &["NOT ENFORCED", "INITIALLY DEFERRED", "DISABLE"];
const KEY_ACTIONS: &[&str] = &["CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"];

impl Reader<'_> {
    /// One item in the brackets of a CREATE TABLE.
    pub fn table_element(&mut self, table: &mut TableBody) -> Result<()> {
        if table.is_hybrid
            && let Some(index) = self.index_clause()?
        {
            table.indexes.push(index);
            return Ok(());
        }
        // A column may be called INDEX, but no type takes a name in brackets as its only argument.
        let is_clause = *self.peek(2) == Token::LParen
            && matches!(self.peek(3), Token::Word(word) if word.keyword == Keyword::NoKeyword);
        if self.sees("INDEX") && is_clause && matches!(self.peek(4), Token::Comma | Token::RParen) {
            return Err(syntax_error(
                "only a hybrid table takes INDEX among its columns: use CREATE INDEX",
                self.place(),
            ));
        }
        match self.constraint(None)? {
            Some(constraint) => table.constraints.push(constraint),
            None => table.columns.push(self.column(&mut table.constraints)?),
        }
        Ok(())
    }

    pub fn column(&mut self, constraints: &mut Vec<Constraint>) -> Result<ColumnDefinition> {
        let name = self.identifier()?;
        self.refuse("a column with", &["AS"])?;
        let has_type =
            !matches!(self.peek(0), Token::Comma | Token::RParen) && !self.at_end() && !self.sees("COMMENT");
        let data_type = has_type.then(|| self.parser.parse_data_type()).transpose()?;
        let mut column = ColumnDefinition { name, data_type, not_null: false, default: None, comment: None };
        loop {
            let place = self.place();
            if let Some(not_null) = self.choose(&[("NOT NULL", true), ("NULL", false)]) {
                column.not_null = not_null;
            } else if let Some(default) = self.column_default()? {
                if column.default.replace(default).is_some() {
                    return Err(syntax_error("a column has one DEFAULT or AUTOINCREMENT at most", place));
                }
            } else if self.eat("COMMENT") {
                column.comment = Some(self.string()?);
            } else if let Some(constraint) = self.constraint(Some(&column.name))? {
                constraints.push(constraint);
            } else {
                self.refuse("a column with", &["COLLATE", "AS", "GENERATED"])?;
                return self.refuse_column_policies().map(|()| column);
            }
        }
    }

    pub fn refuse_column_policies(&self) -> Result<()> {
        self.refuse("a column with", &["MASKING POLICY", "PROJECTION POLICY", "TAG"])?;
        self.refuse("a column", &["WITH MASKING POLICY", "WITH PROJECTION POLICY", "WITH TAG"])
    }

    pub fn column_default(&mut self) -> Result<Option<ColumnDefault>> {
        if self.eat("DEFAULT") {
            let (expr, text) = self.with_text(Self::default_expression)?;
            return Ok(Some(ColumnDefault::Expression { expr: Box::new(expr), text }));
        }
        if self.eat_any(&["AUTOINCREMENT", "IDENTITY"]).is_none() {
            return Ok(None);
        }
        let (mut start, mut step) = (1, 1);
        if self.eat_token(&Token::LParen) {
            start = self.integer()?;
            self.expect_token(&Token::Comma)?;
            step = self.integer()?;
            self.expect_token(&Token::RParen)?;
        }
        while let Some(part) = self.eat_any(&["START WITH", "START", "INCREMENT BY", "INCREMENT"]) {
            self.eat_token(&Token::Eq);
            *(if part.starts_with("START") { &mut start } else { &mut step }) = self.integer()?;
        }
        self.eat_any(&["ORDER", "NOORDER"]);
        Ok(Some(ColumnDefault::Identity { start, step }))
    }

    /// An expression that stops at `NOT NULL`, which sqlparser would take for an operator.
    fn default_expression(&mut self) -> Result<Expr> {
        let mut expr = self.parser.parse_subexpr(SnowflakeDialect.prec_value(Precedence::Is))?;
        while !self.sees("NOT NULL")
            && let precedence @ 1.. = self.parser.get_next_precedence()?
        {
            expr = self.parser.parse_infix(expr, precedence)?;
        }
        Ok(expr)
    }

    /// A constraint, if one is next. Beside a `column`, it lists none of its own.
    pub fn constraint(&mut self, column: Option<&Ident>) -> Result<Option<Constraint>> {
        let name = self.eat("CONSTRAINT").then(|| self.identifier()).transpose()?;
        self.refuse("a constraint with", &["CHECK"])?;
        let is_bare_reference = column.is_some() && self.sees("REFERENCES");
        let kind = self.choose(&ConstraintKind::PHRASES);
        let Some(kind) = kind.or(is_bare_reference.then_some(ConstraintKind::Foreign)) else {
            return name.map_or(Ok(None), |_| Err(self.expected("PRIMARY KEY, UNIQUE or FOREIGN KEY")));
        };
        let columns = column.map_or_else(|| self.bracketed(Self::identifier), |one| Ok(vec![one.clone()]))?;
        let (mut references, mut waiver) = (None, None);
        if kind == ConstraintKind::Foreign {
            self.expect("REFERENCES")?;
            references = Some((self.name()?, self.optional_columns()?));
        }
        loop {
            if self.eat_any(&["ON UPDATE", "ON DELETE"]).is_some() {
                self.eat_any(KEY_ACTIONS).ok_or_else(|| self.expected(&KEY_ACTIONS.join(", ")))?;
            } else if let Some(phrase) = self.eat_any(WAIVERS) {
                waiver = Some(phrase);
            } else if self.eat_any(CONSTRAINT_PROPERTIES).is_none() {
                return Ok(Some(Constraint { name, kind, columns, references, waiver }));
            }
        }
    }

    pub fn optional_columns(&mut self) -> Result<Vec<Ident>> {
        if *self.peek(0) == Token::LParen { self.bracketed(Self::identifier) } else { Ok(Vec::new()) }
    }
}
