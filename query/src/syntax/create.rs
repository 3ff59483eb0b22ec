//! CREATE, of each kind of object.

use firndb::ObjectKind;
use sqlparser::ast::Query;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::source::syntax_error;
use super::{
    Body, Command, Create, IfTaken, Lifetime, Options, Setting, SettingValue, TableBody, TableForm, Target,
    ViewBody,
};
use crate::{Raise, Result};

const LIFETIMES: &[(&str, Lifetime)] = &[
    ("TRANSIENT", Lifetime::Transient),
    ("TEMPORARY", Lifetime::Temporary),
    ("TEMP", Lifetime::Temporary),
    ("VOLATILE", Lifetime::Temporary),
];

#[rustfmt::skip]
const UNSUPPORTED_CLAUSES: &[&str] = &[
    "AGGREGATION POLICY", "DEEP CLONE", "IGNORE TABLES", "LOCATION", "CONTACT", "COPY TAGS", "FROM SHARE", "FROM LISTING",
    "JOIN POLICY", "PARTITIONED BY", "ROW ACCESS POLICY", "TAG", "USING",
];

const NOT_IN_DYNAMIC_TABLES: &[&str] =
    &["IMMUTABLE WHERE", "FROZEN WHERE", "BACKFILL FROM", "REQUIRE USER", "EXECUTE AS USER", "REFRESH USING"];

/// What keeps a CREATE from taking OR ALTER, if anything does.
fn unalterable(kind: ObjectKind, form: Option<TableForm>, body: &Body) -> Option<String> {
    let word = kind.to_string().to_uppercase();
    match (body, form) {
        (Body::Clone { .. }, _) => Some(format!("{word} … CLONE")),
        (_, Some(form)) => (form != TableForm::Dynamic).then(|| form.phrase().to_owned()),
        (Body::Table(table), _) if table.query.is_some() || table.columns.is_empty() => {
            Some("TABLE with AS, LIKE or USING TEMPLATE".to_owned())
        }
        (Body::Stream { .. } | Body::ExternalTable(_), _) => Some(word),
        _ => None,
    }
}

impl Reader<'_> {
    pub fn create(&mut self) -> Result<Command> {
        let or_alter = self.eat("OR ALTER");
        let or_replace = !or_alter && self.eat("OR REPLACE");
        if let Some(command) = self.without_effect("CREATE") {
            return Ok(command);
        }
        if !or_alter && self.eat("INDEX") {
            return self.create_index(or_replace);
        }
        self.refuse("CREATE", &["UNIQUE INDEX"])?;
        let (place, is_secure) = (self.place(), self.eat("SECURE"));
        let is_scoped = self.eat_any(&["LOCAL", "GLOBAL"]).is_some();
        let lifetime = self.choose(LIFETIMES).unwrap_or(Lifetime::Permanent);
        let (kind, form) = self.kind("CREATE")?;
        let misfit = match (lifetime, kind) {
            _ if is_secure && kind != ObjectKind::View => Some("only a view can be SECURE"),
            (Lifetime::Temporary, _) if form.is_some_and(|form| form != TableForm::Hybrid) => {
                Some("a dynamic, event or interactive table can't be TEMPORARY")
            }
            (Lifetime::Temporary, ObjectKind::Table | ObjectKind::View) => None,
            (Lifetime::Temporary, ObjectKind::Stage | ObjectKind::FileFormat) => None,
            (Lifetime::Temporary, _) => {
                Some("only a table, a view, a stage or a file format can be TEMPORARY")
            }
            _ if is_scoped => Some("LOCAL and GLOBAL go with TEMPORARY"),
            (Lifetime::Transient, ObjectKind::Database | ObjectKind::Schema | ObjectKind::Table) => None,
            (Lifetime::Transient, _) => Some("only a database, a schema or a table can be TRANSIENT"),
            _ => None,
        };
        misfit.map_or(Ok(()), |cause| Err(syntax_error(cause, place)))?;
        let place = self.place();
        let if_taken = if or_alter { IfTaken::Alter } else { self.if_taken(or_replace)? };
        let (name, mut options) = (self.name()?, Options::default());
        if kind == ObjectKind::Sequence {
            options.settings = self.sequence_options()?;
        } else if kind != ObjectKind::ExternalTable {
            self.common_clauses(kind, &mut options)?;
        }
        let body = match kind {
            ObjectKind::ExternalTable => Body::ExternalTable(self.external_body(&mut options)?),
            ObjectKind::Stage => self.refuse("CREATE STAGE …", &["CLONE"]).map(|()| Body::Stage)?,
            _ if kind != ObjectKind::View && self.eat_any(&["CLONE", "SHALLOW CLONE"]).is_some() => {
                let (source, at) = (self.name()?, self.point()?);
                self.common_clauses(kind, &mut options)?;
                Body::Clone { source, at }
            }
            ObjectKind::Table => match form {
                None | Some(TableForm::Hybrid) => Body::Table(self.table_body(form.is_some(), &mut options)?),
                Some(TableForm::Event) => Body::EventTable,
                Some(form) => self.derived_body(form, &mut options)?,
            },
            ObjectKind::View => Body::View(self.view_body(is_secure, &mut options)?),
            ObjectKind::Stream => self.stream_body(&mut options)?,
            ObjectKind::Database | ObjectKind::Schema | ObjectKind::FileFormat | ObjectKind::Sequence => {
                Body::Empty
            }
            _ => return Err(crate::Error::unsupported(format!("CREATE {kind}").to_uppercase()).at(place)),
        };
        if let Some(what) = unalterable(kind, form, &body).filter(|_| or_alter) {
            return Err(crate::Error::unsupported(format!("CREATE OR ALTER {what}")).at(place));
        }
        Ok(Command::Create(Box::new(Create { kind, form, name, if_taken, lifetime, options, body })))
    }

    pub fn if_taken(&mut self, or_replace: bool) -> Result<IfTaken> {
        let place = self.place();
        Ok(match (or_replace, self.eat("IF NOT EXISTS")) {
            (true, true) => return Err(syntax_error("OR REPLACE and IF NOT EXISTS are incompatible", place)),
            (true, false) => IfTaken::Replace,
            (false, true) => IfTaken::Keep,
            (false, false) => IfTaken::Fail,
        })
    }

    /// Settings, and the clauses about grants, which mean nothing here.
    fn common_clauses(&mut self, kind: ObjectKind, options: &mut Options) -> Result<()> {
        loop {
            let has_with = self.eat("WITH");
            let place = self.place();
            if self.sees_setting() {
                options.settings.extend(self.settings()?);
            } else if self.eat("COMMENT") {
                let value = Some(SettingValue::Text(self.string()?));
                options.settings.push(Setting { name: "COMMENT".to_owned(), place, value });
            } else if kind == ObjectKind::Table && self.eat("TBLPROPERTIES") {
                options.properties.extend(self.table_properties(true)?);
            } else if kind == ObjectKind::Table && self.eat("USING DELTA") {
                // Every table has what a Delta table's user looks for.
            } else if kind == ObjectKind::Table && !has_with && self.sees("USING TEMPLATE") {
                return Ok(());
            } else if self.eat_any(&["COPY GRANTS", "MANAGED ACCESS"]).is_none() {
                self.refuse(&format!("CREATE {} …", kind.to_string().to_uppercase()), UNSUPPORTED_CLAUSES)?;
                return if has_with { Err(self.expected("an option")) } else { Ok(()) };
            }
        }
    }

    fn table_body(&mut self, is_hybrid: bool, options: &mut Options) -> Result<TableBody> {
        let mut table = TableBody { is_hybrid, ..TableBody::default() };
        loop {
            let is_blank = table.columns.is_empty() && table.like.is_none() && table.template.is_none();
            if is_blank && *self.peek(0) == Token::LParen {
                self.bracketed(|reader| reader.table_element(&mut table))?;
            } else if is_blank && self.eat("LIKE") {
                table.like = Some(self.name()?);
            } else if is_blank && self.eat("USING TEMPLATE") {
                table.template = Some(self.template()?);
            } else if table.cluster_by.is_none() && self.eat("CLUSTER BY") {
                table.cluster_by = Some(self.cluster_by()?);
            } else if table.like.is_none() && table.template.is_none() && self.eat("AS") {
                let (query, query_text) = self.with_text(|reader| Ok(reader.parser.parse_query()?))?;
                return Ok(TableBody { query: Some(query), query_text, ..table });
            } else if is_blank {
                return Err(self.expected("a list of columns, AS, LIKE, CLONE or USING TEMPLATE"));
            } else {
                return Ok(table);
            }
            self.common_clauses(ObjectKind::Table, options)?;
        }
    }

    /// The rest of a dynamic or an interactive table.
    fn derived_body(&mut self, form: TableForm, options: &mut Options) -> Result<Body> {
        let within = format!("CREATE {} …", form.phrase());
        self.refuse(&within, NOT_IN_DYNAMIC_TABLES)?;
        let table = self.table_body(false, options);
        self.refuse(&within, NOT_IN_DYNAMIC_TABLES)?;
        let table = table?;
        if table.query.is_none() {
            return Err(self.expected("AS and a query"));
        }
        let has_lag = options
            .settings
            .iter()
            .any(|setting| ["TARGET_LAG", "SCHEDULER"].contains(&setting.name.as_str()));
        Ok(if form == TableForm::Dynamic || has_lag { Body::Dynamic(table) } else { Body::Table(table) })
    }

    /// A query, in brackets or not.
    fn template(&mut self) -> Result<Box<Query>> {
        let has_brackets = self.eat_token(&Token::LParen);
        let query = self.parser.parse_query()?;
        if has_brackets {
            self.expect_token(&Token::RParen)?;
        }
        Ok(query)
    }

    pub fn cluster_by(&mut self) -> Result<String> {
        self.eat("LINEAR");
        let keys =
            self.bracketed(|reader| Ok(reader.with_text(|reader| Ok(reader.parser.parse_expr()?))?.1))?;
        Ok(keys.join(", "))
    }

    fn view_body(&mut self, is_secure: bool, options: &mut Options) -> Result<ViewBody> {
        let mut columns = Vec::new();
        if *self.peek(0) == Token::LParen {
            columns = self.bracketed(|reader| {
                let name = reader.identifier()?;
                reader.refuse_column_policies()?;
                Ok((name, reader.eat("COMMENT").then(|| reader.string()).transpose()?))
            })?;
        }
        self.common_clauses(ObjectKind::View, options)?;
        self.expect("AS")?;
        let (query, text) = self.with_text(|reader| Ok(reader.parser.parse_query()?))?;
        Ok(ViewBody { columns, is_secure, query, text })
    }

    fn stream_body(&mut self, options: &mut Options) -> Result<Body> {
        self.expect("ON")?;
        self.refuse("CREATE STREAM … ON", &["ICEBERG TABLE"])?;
        // The engine refuses a stream on a stream, with Snowflake's code for it.
        let kinds = [
            ("TABLE", ObjectKind::Table),
            ("STREAM", ObjectKind::Table),
            ("VIEW", ObjectKind::View),
            ("STAGE", ObjectKind::Stage),
            ("EXTERNAL TABLE", ObjectKind::ExternalTable),
        ];
        let form = self.choose(&TableForm::PHRASES);
        let kind = form.map(|_| ObjectKind::Table).or_else(|| self.choose(&kinds));
        let kind =
            kind.ok_or_else(|| self.expected("TABLE, VIEW, STAGE, EXTERNAL TABLE or DYNAMIC TABLE"))?;
        let source = Target { kind, form, name: self.name()?, if_exists: false };
        self.common_clauses(ObjectKind::Stream, options)?;
        let start = self.point()?;
        self.common_clauses(ObjectKind::Stream, options)?;
        Ok(Body::Stream { source, start })
    }
}
