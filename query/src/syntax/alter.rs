//! ALTER, COMMENT and DROP.

use firndb::ObjectKind;
use sqlparser::ast::{Ident, ObjectName, ObjectNamePart};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::source::syntax_error;
use super::{
    Alteration, ColumnChange, Command, ConstraintKind, NewColumn, Setting, SettingValue, TableForm, Target,
};
use crate::Result;

#[rustfmt::skip]
const UNSUPPORTED_CHANGES: &[&str] = &[
    "ADD SEARCH OPTIMIZATION", "DROP SEARCH OPTIMIZATION", "ADD ROW ACCESS POLICY", "DROP ROW ACCESS POLICY",
    "DROP ALL ROW ACCESS POLICIES", "ADD DATA METRIC FUNCTION", "DROP DATA METRIC FUNCTION",
    "RENAME CONSTRAINT", "ALTER CONSTRAINT", "MODIFY CONSTRAINT", "RECLUSTER", "SUSPEND RECLUSTER",
    "RESUME RECLUSTER", "REFRESH", "ENABLE", "DISABLE",
];

impl Reader<'_> {
    fn target(&mut self, verb: &str) -> Result<Target> {
        let ((kind, form), if_exists) = (self.kind(verb)?, self.eat("IF EXISTS"));
        Ok(Target { kind, form, name: self.name()?, if_exists })
    }

    /// The rest of `ALTER DYNAMIC TABLE a, b REFRESH`, after the first name.
    fn refreshed_tables(&mut self, first: Target) -> Result<Vec<Target>> {
        let (form, if_exists, mut targets) = (first.form, first.if_exists, vec![first]);
        while self.eat_token(&Token::Comma) {
            targets.push(Target { kind: ObjectKind::Table, form, name: self.name()?, if_exists });
        }
        self.expect("REFRESH")?;
        // A refresh always runs in the session that asks for it.
        self.eat("COPY SESSION");
        Ok(targets)
    }

    /// What follows EXPLAIN, if it is a refresh.
    pub fn explained_refresh(&mut self) -> Result<Option<Command>> {
        if !self.sees("ALTER DYNAMIC TABLE") && !self.sees("ALTER INTERACTIVE TABLE") {
            return Ok(None);
        }
        let first = self.expect("ALTER").and_then(|()| self.target("ALTER"))?;
        Ok(Some(Command::RefreshTables { targets: self.refreshed_tables(first)?, is_explained: true }))
    }

    pub fn drop_object(&mut self) -> Result<Command> {
        if self.eat("INDEX") {
            return self.drop_index();
        }
        let target = self.target("DROP")?;
        Ok(Command::Drop { target, restrict: self.eat_any(&["CASCADE", "RESTRICT"]) == Some("RESTRICT") })
    }

    pub fn alter(&mut self) -> Result<Command> {
        if self.eat("SESSION") {
            let settings = self.set_or_unset("ALTER SESSION")?;
            return settings.map(Command::AlterSession).ok_or_else(|| self.expected("SET or UNSET"));
        }
        let target = match self.eat("ACCOUNT") {
            true => Target::new(ObjectKind::Account, ObjectName(Vec::new()), false),
            false => self.target("ALTER")?,
        };
        if matches!(target.form, Some(TableForm::Dynamic | TableForm::Interactive)) {
            if self.sees("REFRESH") || *self.peek(0) == Token::Comma {
                return Ok(Command::RefreshTables {
                    targets: self.refreshed_tables(target)?,
                    is_explained: false,
                });
            }
            if self.word(1).is_none()
                && let Some(is_suspended) = self.choose(&[("SUSPEND", true), ("RESUME", false)])
            {
                return Ok(Command::Alter { target, change: Alteration::Suspended(is_suspended) });
            }
        }
        if let Some(path) = self.refresh(target.kind)? {
            return Ok(Command::Refresh { target, path });
        }
        let within = format!("ALTER {} …", target.kind.to_string().to_uppercase());
        self.refuse(&within, UNSUPPORTED_CHANGES)?;
        let change = if target.kind == ObjectKind::Sequence && !self.sees("RENAME") && !self.sees("UNSET") {
            self.eat("SET");
            let settings = Some(self.sequence_options()?).filter(|settings| !settings.is_empty());
            Alteration::Settings(
                settings.ok_or_else(|| self.expected("INCREMENT, ORDER, NOORDER or COMMENT"))?,
            )
        } else if target.kind == ObjectKind::Table && self.eat("SET TBLPROPERTIES") {
            Alteration::Properties { properties: self.table_properties(true)?, must_exist: false }
        } else if target.kind == ObjectKind::Table && self.eat("UNSET TBLPROPERTIES") {
            let must_exist = !self.eat("IF EXISTS");
            Alteration::Properties { properties: self.table_properties(false)?, must_exist }
        } else if let Some(settings) = self.set_or_unset(&within)? {
            Alteration::Settings(settings)
        } else if target.kind == ObjectKind::Account {
            return Err(self.expected("SET or UNSET"));
        } else if self.eat("RENAME TO") {
            Alteration::Rename(self.name()?)
        } else if self.eat("SWAP WITH") {
            Alteration::Swap(self.name()?)
        } else if matches!(target.kind, ObjectKind::Table | ObjectKind::View)
            && self.eat_any(&["ALTER", "MODIFY", "CHANGE"]).is_some()
        {
            Alteration::Columns(self.columns(|reader| reader.column_change(&within))?)
        } else if target.kind == ObjectKind::Table {
            self.table_change()?
        } else {
            return Err(self.expected("RENAME TO, SET or UNSET"));
        };
        Ok(Command::Alter { target, change })
    }

    /// A list, in brackets or not. The word COLUMN may stand before the list and before each item.
    fn columns<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.eat_any(&["COLUMNS", "COLUMN"]);
        let item = |reader: &mut Self| {
            reader.eat("COLUMN");
            item(reader)
        };
        if *self.peek(0) == Token::LParen { self.bracketed(item) } else { self.list(item) }
    }

    fn table_change(&mut self) -> Result<Alteration> {
        if self.eat("CLUSTER BY") {
            Ok(Alteration::ClusterBy(Some(self.cluster_by()?)))
        } else if self.eat("DROP CLUSTERING KEY") {
            Ok(Alteration::ClusterBy(None))
        } else if self.eat("RENAME COLUMN") {
            let old = self.identifier()?;
            self.expect("TO")?;
            Ok(Alteration::RenameColumn(old, self.identifier()?))
        } else if self.eat("ADD") {
            self.constraint(None)?
                .map_or_else(|| self.add_columns(), |new| Ok(Alteration::AddConstraint(new)))
        } else if self.eat("DROP") {
            let change = match self.choose(&ConstraintKind::PHRASES) {
                Some(kind @ ConstraintKind::Primary) => Alteration::DropKey(kind, Vec::new()),
                Some(kind) => Alteration::DropKey(kind, self.bracketed(Self::identifier)?),
                None if self.eat("CONSTRAINT") => Alteration::DropConstraint(self.identifier()?),
                None => {
                    self.eat_any(&["COLUMNS", "COLUMN"]);
                    let if_exists = self.eat("IF EXISTS");
                    return Ok(Alteration::DropColumns { names: self.columns(Self::identifier)?, if_exists });
                }
            };
            self.eat_any(&["CASCADE", "RESTRICT"]);
            Ok(change)
        } else {
            Err(self.expected("RENAME, SWAP WITH, SET, UNSET, ADD, DROP, ALTER or CLUSTER BY"))
        }
    }

    fn add_columns(&mut self) -> Result<Alteration> {
        self.eat_any(&["COLUMNS", "COLUMN"]);
        let is_for_all = self.eat("IF NOT EXISTS");
        let columns = self.columns(|reader| {
            let (if_not_exists, mut constraints) = (reader.eat("IF NOT EXISTS") || is_for_all, Vec::new());
            let definition = reader.column(&mut constraints)?;
            reader.refuse("ALTER TABLE … ADD COLUMN …", &["FIRST", "AFTER"])?;
            Ok(NewColumn { definition, constraints, if_not_exists })
        });
        columns.map(Alteration::AddColumns)
    }

    fn column_change(&mut self, within: &str) -> Result<(Ident, ColumnChange)> {
        let (name, within) = (self.identifier()?, format!("{within} ALTER COLUMN …"));
        self.refuse(&within, &["SET MASKING POLICY", "UNSET MASKING POLICY", "SET TAG", "UNSET TAG"])?;
        self.refuse(&within, &["SET PROJECTION POLICY", "UNSET PROJECTION POLICY", "FIRST", "AFTER"])?;
        let nullable =
            [("SET NOT NULL", false), ("NOT NULL", false), ("DROP NOT NULL", true), ("NULL", true)];
        let change = if self.eat("COMMENT") {
            ColumnChange::Comment(Some(self.string()?))
        } else if self.eat("UNSET COMMENT") {
            ColumnChange::Comment(None)
        } else if let Some(nullable) = self.choose(&nullable) {
            ColumnChange::Nullable(nullable)
        } else if self.eat("DROP DEFAULT") {
            ColumnChange::Default(None)
        } else if self.sees("SET DEFAULT") && self.eat("SET") {
            ColumnChange::Default(self.column_default()?)
        } else if self.eat_any(&["SET DATA TYPE", "DATA TYPE", "TYPE"]).is_some()
            || (self.word(0).is_some() && !["SET", "UNSET", "DROP"].iter().any(|word| self.sees(word)))
        {
            ColumnChange::Type(self.parser.parse_data_type()?)
        } else {
            return Err(self.expected("a type, COMMENT, or SET or DROP of NOT NULL or DEFAULT"));
        };
        Ok((name, change))
    }

    /// `COMMENT ON`, as the ALTER that does the same.
    pub fn comment(&mut self) -> Result<Command> {
        let if_exists = self.eat("IF EXISTS");
        self.expect("ON")?;
        if let Some(command) = self.without_effect("COMMENT ON") {
            return Ok(command);
        }
        let is_column = self.eat("COLUMN");
        let (kind, form) = if is_column { (ObjectKind::Table, None) } else { self.kind("COMMENT ON")? };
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
        Ok(Command::Alter { target: Target { kind, form, name, if_exists }, change })
    }
}
