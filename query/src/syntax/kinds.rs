//! The kinds of object that statements name: Firn's, those that mean nothing here, and Snowflake's others.

use firndb::ObjectKind;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{Command, TableForm, Target};
use crate::Result;

const KINDS: &[(&str, ObjectKind)] = &[
    ("DATABASE", ObjectKind::Database),
    ("SCHEMA", ObjectKind::Schema),
    ("TABLE", ObjectKind::Table),
    ("VIEW", ObjectKind::View),
    ("STREAM", ObjectKind::Stream),
    ("STAGE", ObjectKind::Stage),
    ("FILE FORMAT", ObjectKind::FileFormat),
    ("EXTERNAL TABLE", ObjectKind::ExternalTable),
    ("PIPE", ObjectKind::Pipe),
    ("TASK", ObjectKind::Task),
    ("SEQUENCE", ObjectKind::Sequence),
];

const WITHOUT_EFFECT: &[&str] = &["WAREHOUSE", "ROLE", "USER", "RESOURCE MONITOR", "SECONDARY ROLES"];

#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "ACCOUNT", "AGGREGATION POLICY", "ALERT", "API INTEGRATION", "APPLICATION", "AUTHENTICATION POLICY",
    "CATALOG INTEGRATION", "COMPUTE POOL", "CONNECTION", "CORTEX SEARCH SERVICE", "DATA METRIC FUNCTION",
    "DYNAMIC ICEBERG TABLE", "EXTERNAL ACCESS INTEGRATION", "EXTERNAL FUNCTION",
    "EXTERNAL VOLUME", "FAILOVER GROUP", "FUNCTION", "GIT REPOSITORY",
    "ICEBERG TABLE", "IMAGE REPOSITORY", "INDEX", "INTEGRATION", "LISTING", "MANAGED ACCOUNT", "MASKING POLICY",
    "MATERIALIZED VIEW", "MODEL", "NETWORK POLICY", "NETWORK RULE", "NOTEBOOK", "NOTIFICATION INTEGRATION",
    "PASSWORD POLICY", "PROCEDURE", "PROJECTION POLICY", "RECURSIVE VIEW", "REPLICATION GROUP",
    "ROW ACCESS POLICY", "SECRET", "SECURITY INTEGRATION", "SEMANTIC VIEW", "SERVICE",
    "SESSION POLICY", "SHARE", "STORAGE INTEGRATION", "STREAMLIT", "TAG",
];

impl Reader<'_> {
    /// The kind of object that follows `verb`.
    pub fn kind(&mut self, verb: &str) -> Result<(ObjectKind, Option<TableForm>)> {
        self.refuse(verb, UNSUPPORTED)?;
        if let Some(form) = self.choose(&TableForm::PHRASES) {
            return Ok((ObjectKind::Table, Some(form)));
        }
        let kind = self
            .choose(KINDS)
            .ok_or_else(|| self.expected("a kind of object, such as TABLE, VIEW or STREAM"))?;
        Ok((kind, None))
    }

    /// A kind and a name, with no IF EXISTS between them.
    pub fn existing(&mut self, verb: &str) -> Result<Target> {
        let (kind, form) = self.kind(verb)?;
        Ok(Target { kind, form, name: self.name()?, if_exists: false })
    }

    /// Takes the rest of the statement, if `verb` is followed by a warehouse, a role or a user.
    pub fn without_effect(&mut self, verb: &str) -> Option<Command> {
        // A database may be called ROLE.
        let has_name = matches!(self.peek(2), Token::Word(_)) && *self.peek(3) != Token::Eq;
        let kind = if has_name { self.eat_any(&["DATABASE ROLE"]) } else { None };
        let kind = kind.or_else(|| self.eat_any(WITHOUT_EFFECT))?;
        Some(self.ignore(format!("{verb} {kind}")))
    }

    pub fn ignore(&mut self, first_words: String) -> Command {
        self.skip_to_end();
        Command::NoEffect(first_words)
    }

    /// Refuses a SHOW of one of Snowflake's other kinds.
    pub fn refuse_plural(&self) -> Result<()> {
        UNSUPPORTED.iter().try_for_each(|kind| {
            let plural = match kind.strip_suffix('Y') {
                Some(stem) => format!("{stem}IES"),
                None if kind.ends_with('X') => format!("{kind}ES"),
                None => format!("{kind}S"),
            };
            self.refuse("SHOW", &[&plural])
        })
    }
}
