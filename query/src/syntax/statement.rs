//! Telling statements apart by their first words, and reading the short ones.

use firndb::{ObjectKind, code};
use sqlparser::ast;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::source::syntax_error;
use super::{Assigned, Command, Source, Statement};
use crate::{Error, Raise, Result};

#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "COPY FILES", "EXECUTE ALERT", "EXECUTE",
    "RELEASE SAVEPOINT", "SAVEPOINT",
];
const SCRIPTING: &[&str] = &["LET", "IF", "FOR", "WHILE", "REPEAT", "LOOP", "RETURN", "RAISE"];

impl Statement {
    pub fn parse(source: &Source) -> Result<Self> {
        let mut reader = Reader::new(source);
        let statement = reader.statement().and_then(|statement| reader.finish().map(|()| statement));
        // sqlparser gives no place for the end of the text, nor for a few other faults.
        statement
            .map_err(|error| if error.class() == code::SYNTAX { error.at(reader.place()) } else { error })
    }
}

impl Reader<'_> {
    fn finish(&mut self) -> Result<()> {
        let has_semicolon = self.eat_token(&Token::SemiColon);
        match self.peek(0) {
            Token::EOF => Ok(()),
            _ if has_semicolon => Err(self.expected("one statement only")),
            _ => Err(self.expected("end of statement")),
        }
    }

    fn statement(&mut self) -> Result<Statement> {
        let place = self.place();
        if let Some(command) = self.about_tasks()? {
            Ok(Statement::Command(Command::Task(command)))
        } else if let Some(command) = self.about_pipes()? {
            Ok(Statement::Command(Command::Pipe(command)))
        } else if let Some(command) = self.about_routines()? {
            Ok(Statement::Command(Command::Routine(command)))
        } else if let Some(command) = self.log()? {
            Ok(Statement::Command(command))
        } else if let Some(statement) = self.scripted()? {
            Ok(Statement::Scripted(statement.into()))
        } else if let Some(statement) = self.about_rows()? {
            Ok(statement)
        } else if self.sees("COPY INTO") {
            self.copy()
        } else if self.eat("EXPLAIN") {
            self.explain()
        } else if self.eat("TRUNCATE") {
            self.refuse("TRUNCATE", &["MATERIALIZED VIEW"])?;
            self.eat("TABLE");
            let if_exists = self.eat("IF EXISTS");
            Ok(Statement::Truncate { table: self.name()?, if_exists })
        } else if self.eat_any(&["BEGIN WORK", "BEGIN TRANSACTION", "START TRANSACTION", "BEGIN"]).is_some() {
            if self.eat("NAME") {
                self.identifier()?;
            }
            Ok(Statement::Begin)
        } else if let Some(end) = self.eat_any(&["COMMIT", "ROLLBACK"]) {
            self.eat_any(&["WORK", "TRANSACTION"]);
            self.refuse(end, &["TO SAVEPOINT", "TO"])?;
            Ok(if end == "COMMIT" { Statement::Commit } else { Statement::Rollback })
        } else if let Some(word) = self.eat_any(SCRIPTING) {
            Err(syntax_error(&format!("{word} belongs in a block, between BEGIN and END"), place))
        } else {
            self.command().map(Statement::Command)
        }
    }

    /// A statement that sqlparser reads, if one is next.
    fn about_rows(&mut self) -> Result<Option<Statement>> {
        if *self.peek(0) == Token::LParen || ["SELECT", "WITH", "VALUES"].iter().any(|word| self.sees(word)) {
            return Ok(Some(Statement::Query(self.parser.parse_query()?)));
        }
        if !["INSERT", "UPDATE", "DELETE", "MERGE"].iter().any(|word| self.sees(word)) {
            return Ok(None);
        }
        Ok(Some(match self.parser.parse_statement()? {
            ast::Statement::Insert(insert) => Statement::Insert(insert.into()),
            ast::Statement::Update(update) => Statement::Update(update.into()),
            ast::Statement::Delete(delete) => Statement::Delete(delete.into()),
            ast::Statement::Merge(merge) => Statement::Merge(merge.into()),
            other => return Err(Error::unsupported(other)),
        }))
    }

    fn explain(&mut self) -> Result<Statement> {
        self.refuse("EXPLAIN", &["USING JSON", "ANALYZE"])?;
        if self.eat("USING") {
            self.eat_any(&["TEXT", "TABULAR"]).ok_or_else(|| self.expected("TEXT or TABULAR"))?;
        }
        if let Some(command) = self.explained_refresh()? {
            return Ok(Statement::Command(command));
        }
        self.refuse("EXPLAIN", &["CREATE", "ALTER", "DROP", "TRUNCATE", "COPY", "SHOW"])?;
        let statement = self.about_rows()?;
        let statement = statement.ok_or_else(|| self.expected("a query, INSERT, UPDATE, DELETE or MERGE"))?;
        Ok(Statement::Explain(Box::new(statement)))
    }

    fn command(&mut self) -> Result<Command> {
        self.refuse("", UNSUPPORTED)?;
        if let Some(command) = self.file_command()? {
            return Ok(command);
        }
        if let Some(verb) = self.eat_any(&["ALTER", "DROP", "USE"]) {
            return match (self.without_effect(verb), verb) {
                (Some(command), _) => Ok(command),
                (None, "ALTER") => self.alter(),
                (None, "DROP") => self.drop_object(),
                (None, _) => self.use_namespace(),
            };
        }
        let verbs = ["CREATE", "COMMENT", "SHOW", "DESCRIBE", "DESC", "SET", "UNSET", "GRANT", "REVOKE"];
        let verb =
            self.eat_any(&verbs).or_else(|| self.eat_any(&["UNDROP", "RESTORE", "OPTIMIZE", "VACUUM"]));
        match verb.ok_or_else(|| self.expected("an SQL statement"))? {
            "CREATE" => self.create(),
            "COMMENT" => self.comment(),
            "SHOW" => self.show(),
            "DESCRIBE" | "DESC" => self.describe(),
            "UNDROP" => self.undrop(),
            "RESTORE" => self.restore(),
            "OPTIMIZE" => self.optimize(),
            "VACUUM" => self.vacuum(),
            "SET" => self.set(),
            "UNSET" => Ok(Command::Unset(self.variables()?)),
            grant => Ok(self.ignore(grant.to_owned())),
        }
    }

    fn use_namespace(&mut self) -> Result<Command> {
        let kind = self.choose(&[("DATABASE", ObjectKind::Database), ("SCHEMA", ObjectKind::Schema)]);
        let name = self.name()?;
        let implied = if name.0.len() > 1 { ObjectKind::Schema } else { ObjectKind::Database };
        Ok(Command::Use { kind: kind.unwrap_or(implied), name })
    }

    fn variables(&mut self) -> Result<Vec<ast::Ident>> {
        let names = self.optional_columns()?;
        if names.is_empty() { Ok(vec![self.identifier()?]) } else { Ok(names) }
    }

    fn set(&mut self) -> Result<Command> {
        let names = self.variables()?;
        self.expect_token(&Token::Eq)?;
        let opens_query =
            |word: &str| ["SELECT", "WITH"].iter().any(|start| start.eq_ignore_ascii_case(word));
        let values = match names.len() {
            1 => Assigned::Expressions(vec![self.parser.parse_expr()?]),
            _ if self.word(1).is_some_and(opens_query) => Assigned::Row(self.parser.parse_query()?),
            _ => Assigned::Expressions(self.bracketed(|reader| Ok(reader.parser.parse_expr()?))?),
        };
        Ok(Command::Set { names, values })
    }
}
