//! Names of the form `database.schema.object`.

use std::fmt;

use super::{Error, Result};

/// The name of a database, schema, table, stream or view.
///
/// From text, dots separate the parts and double quotes protect a part: `sales."2024.q1"`. Leading parts
/// that are left out mean the database `MAIN` and the schema `PUBLIC`. Case is kept. A part with no exact
/// match matches regardless of case, if only one object does, unless the name is [exact](Self::exact).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    parts: Vec<String>,
    /// For an attachment, the object that has it. Objects of two kinds may have one name, so the parts don't say.
    pub(crate) owner: Option<firndb_format::ObjectId>,
    /// For a session's temporary object, the session. A permanent object and other sessions' may have the same parts.
    pub(crate) session: Option<u64>,
    pub(crate) is_exact: bool,
}

impl Name {
    /// The database of a name that gives none. A new folder has it.
    pub const DEFAULT_DATABASE: &str = "MAIN";

    /// The schema of a name that gives none. A new database has it.
    pub const DEFAULT_SCHEMA: &str = "PUBLIC";

    /// A name of exactly these parts, outermost first.
    pub fn from_parts(parts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            parts: parts.into_iter().map(Into::into).collect(),
            owner: None,
            session: None,
            is_exact: false,
        }
    }

    /// A name that finds only what is spelled just so, in each of its parts. Use it where names come from data.
    ///
    /// ```
    /// use firndb::Name;
    ///
    /// // Never the table tenant_aB. `from_parts` also keeps dots and quotes from meaning anything.
    /// let table = Name::exact(Name::from_parts(["tenant_Ab"]));
    /// ```
    pub fn exact(name: impl Into<Self>) -> Self {
        Self { is_exact: true, ..name.into() }
    }

    /// The parts, outermost first.
    pub fn parts(&self) -> &[String] {
        &self.parts
    }

    /// Whether two parts of names are equal once their case is set aside.
    pub fn same_but_for_case(first: &str, second: &str) -> bool {
        first.chars().flat_map(char::to_uppercase).eq(second.chars().flat_map(char::to_uppercase))
    }

    pub(crate) fn in_session(&self, session: Option<u64>) -> Self {
        Self { session, ..self.clone() }
    }

    /// The last part.
    pub fn object(&self) -> &str {
        self.parts.last().map_or("", String::as_str)
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        let (mut parts, mut part, mut quoted) = (Vec::new(), String::new(), false);
        let mut letters = text.chars().peekable();
        while let Some(letter) = letters.next() {
            match letter {
                '"' if quoted && letters.next_if_eq(&'"').is_some() => part.push('"'),
                '"' => quoted = !quoted,
                '.' if !quoted => parts.push(std::mem::take(&mut part)),
                other => part.push(other),
            }
        }
        parts.push(part);
        Self::from_parts(parts)
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Name {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Self> for Name {
    fn from(name: &Self) -> Self {
        name.clone()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.parts.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "." })?;
            if !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '$') {
                f.write_str(part)?;
            } else {
                write!(f, "\"{}\"", part.replace('"', "\"\""))?;
            }
        }
        Ok(())
    }
}

/// A key that is equal for names that are the [same but for case](Name::same_but_for_case).
pub(crate) fn folded(name: &str) -> String {
    name.to_uppercase()
}

const LONGEST_NAME: usize = 255;

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.chars().count() > LONGEST_NAME {
        let shown: String = name.chars().take(40).collect();
        return Err(Error::invalid(format!(
            "A name has 1 to {LONGEST_NAME} characters, and \"{shown}\" doesn't"
        )));
    }
    Ok(())
}
