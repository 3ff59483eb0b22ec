//! What a session keeps while it runs a block or a procedure.

use firndb_query::values::Value;

#[derive(Default)]
pub(crate) struct Script {
    /// The variables in scope, innermost last. A field of a loop's row has a name of two parts.
    pub variables: Vec<(Vec<String>, Value)>,
    /// How many blocks, CALLs and EXECUTE IMMEDIATEs are running, one within another.
    pub depth: usize,
    /// The declared exception that failed the last statement, for the block around it to see.
    pub uncaught: Option<Declared>,
}

/// An exception that a block has declared.
#[derive(Clone)]
pub(crate) struct Declared {
    pub name: String,
    pub code: i64,
    pub message: String,
}

impl Script {
    pub fn variable(&self, parts: &[String]) -> Option<&Value> {
        self.variables.iter().rfind(|(name, _)| name == parts).map(|(_, value)| value)
    }

    pub fn declare(&mut self, name: &str, value: Value) {
        self.variables.push((vec![name.to_owned()], value));
    }

    pub fn variable_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.variables.iter_mut().rfind(|(known, _)| *known == [name]).map(|(_, value)| value)
    }
}
