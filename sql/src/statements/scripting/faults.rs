//! Exceptions: what is raised, which handler catches it, and what the handler learns of it.

use firndb::code;
use firndb_query::Raise;
use firndb_query::values::Value;
use sqlparser::tokenizer::Location;

use crate::Error;
use crate::session::script::{Declared, Script};

const STATEMENT_ERROR: &str = "STATEMENT_ERROR";
const EXPRESSION_ERROR: &str = "EXPRESSION_ERROR";
/// The SQLSTATE of every declared exception.
const RAISED: &str = "P0001";

#[derive(Clone)]
pub(super) struct Fault {
    /// The name by which a handler catches it.
    name: String,
    pub error: Error,
    /// The declared exception, which may have been raised in a procedure that the failed statement called.
    pub declared: Option<Declared>,
}

impl Fault {
    pub fn of_statement(error: Error, declared: Option<Declared>) -> Self {
        Self { name: STATEMENT_ERROR.to_owned(), error, declared }
    }

    pub fn of_expression(error: Error) -> Self {
        Self { name: EXPRESSION_ERROR.to_owned(), error, declared: None }
    }

    pub fn raised(declared: Declared) -> Self {
        let Declared { name, code, message } = &declared;
        let message = format!("Uncaught exception of type '{name}' ({code}): {message}");
        Self { name: name.clone(), error: Error::new(code::EXECUTION, message), declared: Some(declared) }
    }

    pub fn at(self, place: Location) -> Self {
        Self { error: self.error.at(place), ..self }
    }

    pub fn is_built_in(name: &str) -> bool {
        [STATEMENT_ERROR, EXPRESSION_ERROR, "OTHER"].contains(&name)
    }

    pub fn is_among(&self, names: &[String]) -> bool {
        !self.error.is_cancelled() && names.iter().any(|name| *name == self.name || name == "OTHER")
    }

    /// Declares SQLCODE, SQLERRM and SQLSTATE, as they are for a fault or for none.
    pub fn declare(fault: Option<&Self>, script: &mut Script) {
        let (code, message, state) = match fault {
            None => (0, None, "00000"),
            Some(Self { declared: Some(declared), .. }) => {
                (declared.code, Some(declared.message.as_str()), RAISED)
            }
            Some(Self { error, .. }) => {
                (error.code().parse().unwrap_or(0), Some(error.cause()), error.class().sql_state().as_str())
            }
        };
        script.declare("SQLCODE", Value::constant(code));
        script.declare("SQLERRM", Value::constant(message));
        script.declare("SQLSTATE", Value::constant(state));
    }
}
