//! COPY INTO, in both directions.

use sqlparser::ast::{self, ObjectName};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{Setting, SettingValue, StageOwner, StagePath, Statement};
use crate::{Error, Raise, Result};

/// A COPY into a table.
pub struct CopyInto {
    pub table: ObjectName,
    /// The columns to fill. An empty list means all of them.
    pub columns: Vec<ObjectName>,
    pub from: StagePath,
    /// The items of the SELECT over the files, if there is one.
    pub items: Option<Vec<ast::Expr>>,
    /// The greatest `n` of their `$n`.
    pub highest_position: usize,
    /// What that SELECT calls the stage.
    pub alias: Option<ast::Ident>,
    /// The pairs of INCLUDE_METADATA: a column, and the `METADATA$` column that fills it.
    pub metadata: Vec<(ObjectName, ast::Ident)>,
    /// The options, including those in brackets after the stage.
    pub settings: Vec<Setting>,
}

/// A COPY into a stage.
pub struct Unload {
    pub to: StagePath,
    pub from: Box<ast::TableFactor>,
    pub settings: Vec<Setting>,
}

impl Reader<'_> {
    pub fn copy(&mut self) -> Result<Statement> {
        if !matches!(self.peek(2), Token::SingleQuotedString(_)) {
            return Ok(Statement::Load(Box::new(self.copy_into()?)));
        }
        self.expect("COPY INTO")?;
        let to = self.stage_path()?;
        self.expect("FROM")?;
        let from = if self.eat_token(&Token::LParen) {
            let subquery = self.parser.parse_query()?;
            self.expect_token(&Token::RParen)?;
            ast::TableFactor::Derived { lateral: false, subquery, alias: None, sample: None }
        } else {
            // The parser would take an option's name for the table's alias.
            let (_, name) = self.with_text(Self::name)?;
            super::Source::stored(&name)?.parser().parse_table_factor()?
        };
        self.refuse("COPY INTO …", &["PARTITION BY"])?;
        let mut settings = self.copy_settings()?;
        let place = self.place();
        if self.eat("HEADER") {
            settings.push(Setting {
                name: "HEADER".into(),
                place,
                value: Some(SettingValue::Text("TRUE".into())),
            });
            settings.extend(self.copy_settings()?);
        }
        Ok(Statement::Unload(Box::new(Unload { to, from: Box::new(from), settings })))
    }

    /// A whole COPY into a table, with or without its first two words.
    pub fn copy_into(&mut self) -> Result<CopyInto> {
        self.eat("COPY INTO");
        let table = self.name()?;
        let columns = if *self.peek(0) == Token::LParen { self.bracketed(Self::name)? } else { Vec::new() };
        let has_from = self.eat("FROM");
        if !has_from && !self.at_end() && !self.sees_setting() {
            return Err(self.expected("FROM and a stage"));
        }
        let is_query = has_from && self.eat_token(&Token::LParen);
        let items = is_query.then(|| self.copied_items()).transpose()?;
        let from = match has_from {
            true => self.stage_path()?,
            false => StagePath {
                owner: StageOwner::Table(table.clone()),
                prefix: String::new(),
                place: self.place(),
            },
        };
        let (mut settings, mut alias) = (Vec::new(), None);
        if is_query {
            if *self.peek(0) == Token::LParen {
                settings = self.bracketed(Self::stage_argument)?;
            }
            let clauses = ["WHERE", "GROUP BY", "ORDER BY", "LIMIT", "JOIN", "QUALIFY", "UNION"];
            self.refuse("a SELECT in COPY with", &clauses)?;
            if self.eat("AS") || matches!(self.peek(0), Token::Word(_)) {
                alias = Some(self.identifier()?);
            }
            self.refuse("a SELECT in COPY with", &clauses)?;
            if *self.peek(0) == Token::Comma {
                return Err(Error::unsupported("a SELECT in COPY with a join or FLATTEN").at(self.place()));
            }
            self.expect_token(&Token::RParen)?;
        }
        let mut metadata = Vec::new();
        while self.sees_setting() {
            if self.sees("INCLUDE_METADATA") {
                settings.push(self.setting_name()?);
                self.expect_token(&Token::Eq)?;
                metadata = if self.eat("NULL") { Vec::new() } else { self.bracketed(Self::metadata_pair)? };
            } else {
                settings.push(self.setting()?);
            }
            if self.eat_token(&Token::Comma) && !self.sees_setting() {
                return Err(self.expected("an option"));
            }
        }
        Ok(CopyInto {
            table,
            columns,
            from,
            items: items.filter(|items| !items.is_empty()),
            highest_position: self.source.highest_position(),
            alias,
            metadata,
            settings,
        })
    }

    /// `source = METADATA$FILENAME`
    fn metadata_pair(&mut self) -> Result<(ObjectName, ast::Ident)> {
        let column = self.name()?;
        self.expect_token(&Token::Eq)?;
        Ok((column, self.identifier()?))
    }

    /// Reads the items from SELECT to FROM. A `*` gives an empty list.
    fn copied_items(&mut self) -> Result<Vec<ast::Expr>> {
        self.expect("SELECT")?;
        self.refuse("a SELECT in COPY with", &["DISTINCT", "TOP"])?;
        let item = |reader: &mut Self| match (reader.place(), reader.parser.parse_select_item()?) {
            (_, ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. }) => Ok(expr),
            (place, other) => {
                Err(Error::unsupported(format_args!("{other} among the items of a COPY")).at(place))
            }
        };
        let items = if self.eat_token(&Token::Mul) { Vec::new() } else { self.list(item)? };
        self.expect("FROM")?;
        Ok(items)
    }

    /// `FILE_FORMAT => 'name'`
    fn stage_argument(&mut self) -> Result<Setting> {
        let setting = self.setting_name()?;
        self.expect_token(&Token::RArrow)?;
        Ok(Setting { value: Some(self.setting_value(0)?), ..setting })
    }

    fn copy_settings(&mut self) -> Result<Vec<Setting>> {
        if self.sees_setting() { self.settings() } else { Ok(Vec::new()) }
    }
}
