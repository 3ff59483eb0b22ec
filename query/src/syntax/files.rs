//! The statements about a stage's files, and the clauses of stages and external tables.

use firndb::ObjectKind;
use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::source::syntax_error;
use super::{ColumnDefinition, Command, Options, Setting, StagePath};
use crate::Result;

pub struct FileCommand {
    pub verb: FileVerb,
    pub path: GivenPath,
    pub settings: Vec<Setting>,
}

/// A path of a stage, or the parameter that has one.
pub enum GivenPath {
    Typed(StagePath),
    Bound(Box<ast::Expr>),
}

/// PUT and GET have a local path, as it was typed.
pub enum FileVerb {
    List,
    Remove,
    Put(String),
    Get(String),
}

pub struct ExternalBody {
    /// The columns. Each has an expression and that expression's text, unless it is found in the files by its name.
    pub columns: Vec<(ColumnDefinition, Option<(ast::Expr, String)>)>,
    pub partition_by: Vec<Ident>,
    pub location: StagePath,
}

impl Reader<'_> {
    fn given_path(&mut self) -> Result<GivenPath> {
        Ok(match self.peek(0) {
            Token::Placeholder(_) => GivenPath::Bound(Box::new(ast::Expr::Value(self.parser.parse_value()?))),
            _ => GivenPath::Typed(self.stage_path()?),
        })
    }

    /// LIST, REMOVE, PUT or GET, if one is next.
    pub fn file_command(&mut self) -> Result<Option<Command>> {
        let local = |reader: &mut Self| reader.eat_string().ok_or_else(|| reader.expected("a file:// path"));
        let (verb, path) = match self.eat_any(&["LIST", "LS", "REMOVE", "RM", "PUT", "GET"]) {
            None => return Ok(None),
            Some("LIST" | "LS") => (FileVerb::List, self.given_path()?),
            Some("PUT") => (FileVerb::Put(local(self)?), self.given_path()?),
            Some("GET") => {
                let path = self.given_path()?;
                (FileVerb::Get(local(self)?), path)
            }
            Some(_) => (FileVerb::Remove, self.given_path()?),
        };
        let settings = if self.sees_setting() { self.settings()? } else { Vec::new() };
        Ok(Some(Command::Files(FileCommand { verb, path, settings })))
    }

    /// The path that a stage or an external table is to refresh, if REFRESH is next.
    pub fn refresh(&mut self, kind: ObjectKind) -> Result<Option<String>> {
        if kind == ObjectKind::ExternalTable {
            let by_hand = ["ADD FILES", "REMOVE FILES", "ADD PARTITION", "DROP PARTITION"];
            self.refuse("ALTER EXTERNAL TABLE …", &by_hand)?;
        }
        if !matches!(kind, ObjectKind::Stage | ObjectKind::ExternalTable) || !self.eat("REFRESH") {
            return Ok(None);
        }
        if kind == ObjectKind::Stage && self.eat("SUBPATH") {
            self.expect_token(&Token::Eq)?;
            return Ok(Some(self.string()?));
        }
        Ok(Some(self.eat_string().unwrap_or_default()))
    }

    pub fn external_body(&mut self, options: &mut Options) -> Result<ExternalBody> {
        let (mut columns, mut partition_by, mut location) = (Vec::new(), Vec::new(), None);
        if *self.peek(0) == Token::LParen {
            columns = self.bracketed(Self::external_column)?;
        }
        loop {
            let has_with = self.eat("WITH");
            if location.is_none() && self.eat("LOCATION") {
                self.expect_token(&Token::Eq)?;
                location = Some(self.stage_path()?);
            } else if partition_by.is_empty() && self.eat("PARTITION BY") {
                partition_by = self.bracketed(Self::identifier)?;
            } else if self.sees_setting() {
                options.settings.push(self.setting()?);
            } else if !self.eat("COPY GRANTS") {
                let clauses = ["USING TEMPLATE", "ROW ACCESS POLICY", "TAG", "CONTACT", "CLONE"];
                self.refuse("CREATE EXTERNAL TABLE …", &clauses)?;
                let location = location.ok_or_else(|| self.expected("LOCATION = @stage"))?;
                let body = ExternalBody { columns, partition_by, location };
                return if has_with { Err(self.expected("an option")) } else { Ok(body) };
            }
        }
    }

    fn external_column(&mut self) -> Result<(ColumnDefinition, Option<(ast::Expr, String)>)> {
        let constraints = ["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE"];
        self.refuse("an external table with", &constraints)?;
        let name = self.identifier()?;
        if self.sees("AS") || matches!(self.peek(0), Token::Comma | Token::RParen) {
            return Err(syntax_error(&format!("the column {name} needs a type"), name.span.start));
        }
        let data_type = Some(self.parser.parse_data_type()?);
        let expression = self.eat("AS").then(|| self.with_text(|reader| Ok(reader.parser.parse_expr()?)));
        let expression = expression.transpose()?;
        let comment = self.eat("COMMENT").then(|| self.string()).transpose()?;
        self.refuse("an external table with", &constraints)?;
        self.refuse("an external table's column with", &["NOT NULL", "DEFAULT", "COLLATE"])?;
        self.refuse_column_policies()?;
        Ok((ColumnDefinition { name, data_type, not_null: false, default: None, comment }, expression))
    }
}
