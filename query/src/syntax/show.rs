//! SHOW and DESCRIBE.

use firndb::ObjectKind;
use sqlparser::ast::ObjectName;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{Command, Show, Subject, TableForm, Target};
use crate::Result;

const SUBJECTS: &[(&str, Subject)] = &[
    ("DATABASES", Subject::Databases),
    ("SCHEMAS", Subject::Schemas),
    ("TABLES", Subject::Tables),
    ("DYNAMIC TABLES", Subject::TablesOf(TableForm::Dynamic)),
    ("EVENT TABLES", Subject::TablesOf(TableForm::Event)),
    ("INTERACTIVE TABLES", Subject::TablesOf(TableForm::Interactive)),
    ("HYBRID TABLES", Subject::TablesOf(TableForm::Hybrid)),
    ("VIEWS", Subject::Views),
    ("STREAMS", Subject::Streams),
    ("STAGES", Subject::Stages),
    ("EXTERNAL TABLES", Subject::ExternalTables),
    ("OBJECTS", Subject::Objects),
    ("FILE FORMATS", Subject::FileFormats),
    ("COLUMNS", Subject::Columns),
    ("PRIMARY KEYS", Subject::PrimaryKeys),
    ("UNIQUE KEYS", Subject::UniqueKeys),
    ("IMPORTED KEYS", Subject::ImportedKeys),
    ("EXPORTED KEYS", Subject::ExportedKeys),
    ("INDEXES", Subject::Indexes),
    ("VARIABLES", Subject::Variables),
    ("TASKS", Subject::Tasks),
    ("PIPES", Subject::Pipes),
    ("SEQUENCES", Subject::Sequences),
    ("FUNCTIONS", Subject::Routines(ObjectKind::Function)),
    ("USER FUNCTIONS", Subject::Routines(ObjectKind::Function)),
    ("PROCEDURES", Subject::Routines(ObjectKind::Procedure)),
    ("USER PROCEDURES", Subject::Routines(ObjectKind::Procedure)),
];

const HOLDERS: &[(&str, ObjectKind)] = &[
    ("ACCOUNT", ObjectKind::Account),
    ("DATABASE", ObjectKind::Database),
    ("SCHEMA", ObjectKind::Schema),
    ("TABLE", ObjectKind::Table),
    ("VIEW", ObjectKind::View),
];

#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "TRANSACTIONS", "LOCKS", "REGIONS",
];

const WITHOUT_EFFECT: &[&str] =
    &["WAREHOUSES", "ROLES", "DATABASE ROLES", "USERS", "GRANTS", "FUTURE GRANTS", "RESOURCE MONITORS"];

impl Reader<'_> {
    pub fn show(&mut self) -> Result<Command> {
        if self.eat("PARAMETERS") {
            return self.show_parameters();
        }
        if self.eat("TBLPROPERTIES") {
            return self.show_properties();
        }
        let is_terse = self.eat("TERSE");
        if let Some(subject) = self.eat_any(WITHOUT_EFFECT) {
            return Ok(self.ignore(format!("SHOW {subject}")));
        }
        let Some(subject) = self.choose(SUBJECTS) else {
            self.refuse("SHOW", UNSUPPORTED).and_then(|()| self.refuse_plural())?;
            return Err(self.expected("what to show, such as TABLES"));
        };
        let has_history =
            matches!(subject, Subject::Databases | Subject::Schemas | Subject::Tables) && self.eat("HISTORY");
        let like = self.string_after("LIKE")?;
        let within = if self.eat_any(&["IN", "FROM"]).is_some() { self.holder()? } else { (None, None) };
        let starts_with = self.string_after("STARTS WITH")?;
        let limit = self.eat("LIMIT").then(|| self.integer()).transpose()?;
        let after = if limit.is_some() { self.string_after("FROM")? } else { None };
        Ok(Command::Show(Show { subject, is_terse, has_history, like, within, starts_with, limit, after }))
    }

    fn show_parameters(&mut self) -> Result<Command> {
        let like = self.string_after("LIKE")?;
        if self.eat_any(&["IN", "FOR"]).is_none() || self.eat("SESSION") {
            return Ok(Command::ShowParameters { like, within: None });
        }
        self.refuse("SHOW PARAMETERS IN", &["USER", "WAREHOUSE", "TASK", "VIEW"])?;
        let kind = self.choose(HOLDERS);
        let kind = kind.ok_or_else(|| self.expected("SESSION, ACCOUNT, DATABASE, SCHEMA or TABLE"))?;
        let has_name = kind == ObjectKind::Table || (kind != ObjectKind::Account && !self.at_end());
        Ok(Command::ShowParameters { like, within: Some((kind, has_name.then(|| self.name()).transpose()?)) })
    }

    fn show_properties(&mut self) -> Result<Command> {
        let table = self.name()?;
        let is_bracketed = self.eat_token(&Token::LParen);
        let key = (is_bracketed || !self.at_end()).then(|| self.property_key()).transpose()?;
        if is_bracketed {
            self.expect_token(&Token::RParen)?;
        }
        Ok(Command::ShowProperties { table, key })
    }

    fn string_after(&mut self, phrase: &str) -> Result<Option<String>> {
        self.eat(phrase).then(|| self.string()).transpose()
    }

    fn holder(&mut self) -> Result<(Option<ObjectKind>, Option<ObjectName>)> {
        let kind = self.choose(HOLDERS);
        let is_over = self.at_end() || self.sees("STARTS WITH") || self.sees("LIMIT");
        let has_name = kind.is_none_or(|kind| kind != ObjectKind::Account && !is_over);
        Ok((kind, has_name.then(|| self.name()).transpose()?))
    }

    pub fn describe(&mut self) -> Result<Command> {
        // With no kind before it, the name is a table's.
        let is_bare = matches!(self.peek(1), Token::EOF | Token::SemiColon | Token::Period | Token::LParen);
        if is_bare && !self.sees("TABLE") {
            return Ok(Command::Describe(Target::new(ObjectKind::Table, self.name()?, false)));
        }
        if let Some(command) = self.without_effect("DESCRIBE") {
            return Ok(command);
        }
        if self.eat("HISTORY") {
            let table = self.name()?;
            let limit = self.eat("LIMIT").then(|| self.integer()).transpose()?;
            return Ok(Command::DescribeHistory { table, limit });
        }
        self.refuse("DESCRIBE", &["RESULT", "DETAIL", "TRANSACTION", "SEARCH OPTIMIZATION"])?;
        let target = self.existing("DESCRIBE")?;
        if self.eat("TYPE") {
            self.expect_token(&Token::Eq)?;
            self.refuse("DESCRIBE TABLE … TYPE =", &["STAGE"])?;
            self.expect("COLUMNS")?;
        }
        Ok(Command::Describe(target))
    }
}
