//! ALTER, COMMENT and DROP.

use datafusion::sql::sqlparser::ast::{Ident, ObjectName, ObjectNamePart};
use datafusion::sql::sqlparser::tokenizer::Token;
use firndb::ObjectKind;

use super::reader::Reader;
use super::source::syntax_error;
use super::{Alteration, ColumnChange, Command, ConstraintKind, Setting, SettingValue, Target};
use crate::{Error, Result};

#[rustfmt::skip]
const UNSUPPORTED_CHANGES: &[&str] = &[
    "ADD SEARCH OPTIMIZATION", "DROP SEARCH OPTIMIZATION", "ADD ROW ACCESS POLICY", "DROP ROW ACCESS POLICY",
    "DROP ALL ROW ACCESS POLICIES", "ADD DATA METRIC FUNCTION", "DROP DATA METRIC FUNCTION", "RENAME COLUMN",
    "RENAME CONSTRAINT", "ALTER CONSTRAINT", "MODIFY CONSTRAINT", "RECLUSTER", "SUSPEND RECLUSTER",
    "RESUME RECLUSTER", "REFRESH", "ENABLE", "DISABLE",
];

impl Reader<'_> {
    fn target(&mut self, verb: &str) -> Result<Target> {
        let (kind, if_exists) = (self.kind(verb)?, self.eat("IF EXISTS"));
        Ok(Target { kind, name: self.name()?, if_exists })
    }

    pub fn drop_object(&mut self) -> Result<Command> {
        let target = self.target("DROP")?;
        Ok(Command::Drop { target, restrict: self.eat_any(&["CASCADE", "RESTRICT"]) == Some("RESTRICT") })
    }

    pub fn alter(&mut self) -> Result<Command> {
        if self.eat("SESSION") {
            let settings = self.set_or_unset("ALTER SESSION")?;
            return settings.map(Command::AlterSession).ok_or_else(|| self.expected("SET or UNSET"));
        }
        let target = match self.eat("ACCOUNT") {
            true => Target { kind: ObjectKind::Account, name: ObjectName(Vec::new()), if_exists: false },
            false => self.target("ALTER")?,
        };
        let within = format!("ALTER {} …", target.kind.to_string().to_uppercase());
        self.refuse(&within, UNSUPPORTED_CHANGES)?;
        let change = if let Some(settings) = self.set_or_unset(&within)? {
            Alteration::Settings(settings)
        } else if target.kind == ObjectKind::Account {
            return Err(self.expected("SET or UNSET"));
        } else if self.eat("RENAME TO") {
            Alteration::Rename(self.name()?)
        } else if self.eat("SWAP WITH") {
            Alteration::Swap(self.name()?)
        } else if matches!(target.kind, ObjectKind::Table | ObjectKind::View)
            && self.eat_any(&["ALTER", "MODIFY"]).is_some()
        {
            let column = |reader: &mut Self| reader.column_change(&within);
            let is_bracketed = *self.peek(0) == Token::LParen;
            Alteration::Columns(if is_bracketed { self.bracketed(column)? } else { self.list(column)? })
        } else if target.kind == ObjectKind::Table {
            self.table_change()?
        } else {
            return Err(self.expected("RENAME TO, SET or UNSET"));
        };
        Ok(Command::Alter { target, change })
    }

    fn table_change(&mut self) -> Result<Alteration> {
        let place = self.place();
        if self.eat("CLUSTER BY") {
            Ok(Alteration::ClusterBy(Some(self.cluster_by()?)))
        } else if self.eat("DROP CLUSTERING KEY") {
            Ok(Alteration::ClusterBy(None))
        } else if self.eat("ADD") {
            let refusal = || Error::unsupported("ALTER TABLE … ADD COLUMN").at(place);
            self.constraint(None)?.map(Alteration::AddConstraint).ok_or_else(refusal)
        } else if self.eat("DROP") {
            let change = match self.choose(&ConstraintKind::PHRASES) {
                Some(kind @ ConstraintKind::Primary) => Alteration::DropKey(kind, Vec::new()),
                Some(kind) => Alteration::DropKey(kind, self.bracketed(Self::identifier)?),
                None if self.eat("CONSTRAINT") => Alteration::DropConstraint(self.identifier()?),
                None => return Err(Error::unsupported("ALTER TABLE … DROP COLUMN").at(place)),
            };
            self.eat_any(&["CASCADE", "RESTRICT"]);
            Ok(change)
        } else {
            Err(self.expected("RENAME TO, SWAP WITH, SET, UNSET, ADD, DROP, ALTER or CLUSTER BY"))
        }
    }

    fn column_change(&mut self, within: &str) -> Result<(Ident, ColumnChange)> {
        self.eat("COLUMN");
        let name = self.identifier()?;
        if self.eat("COMMENT") {
            return Ok((name, ColumnChange::Comment(Some(self.string()?))));
        }
        if self.eat("UNSET COMMENT") {
            return Ok((name, ColumnChange::Comment(None)));
        }
        let within = format!("{within} ALTER COLUMN …");
        self.refuse(&within, &["SET NOT NULL", "DROP NOT NULL", "NOT NULL", "SET DEFAULT", "DROP DEFAULT"])?;
        self.refuse(&within, &["SET MASKING POLICY", "UNSET MASKING POLICY", "SET TAG", "UNSET TAG"])?;
        Err(match self.word(0) {
            Some(_) => Error::unsupported(format!("{within} SET DATA TYPE")).at(self.place()),
            None => self.expected("COMMENT"),
        })
    }

    /// `COMMENT ON`, as the ALTER that does the same.
    pub fn comment(&mut self) -> Result<Command> {
        let if_exists = self.eat("IF EXISTS");
        self.expect("ON")?;
        if let Some(command) = self.without_effect("COMMENT ON") {
            return Ok(command);
        }
        let is_column = self.eat("COLUMN");
        let kind = if is_column { ObjectKind::Table } else { self.kind("COMMENT ON")? };
        let (place, mut name) = (self.place(), self.name()?);
        self.expect("IS")?;
        let text = self.string()?;
        let change = if is_column {
            let Some(ObjectNamePart::Identifier(column)) = name.0.pop().filter(|_| !name.0.is_empty()) else {
                return Err(syntax_error("a column is named here as table.column", place));
            };
            Alteration::Columns(vec![(column, ColumnChange::Comment(Some(text)))])
        } else {
            let value = Some(SettingValue::Text(text));
            Alteration::Settings(vec![Setting { name: "COMMENT".to_owned(), place, value }])
        };
        Ok(Command::Alter { target: Target { kind, name, if_exists }, change })
    }
}
