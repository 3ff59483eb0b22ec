//! The statements about functions and procedures, but for CALL.

use firndb::ObjectKind;
use firndb::layer::definitions::{Parameter, Routine};
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::tokenizer::{Location, Token};

use super::reader::Reader;
use super::source::syntax_error;
use super::{IfTaken, Target};
use crate::{Error, Raise, Result};

const KINDS: &[(&str, ObjectKind)] =
    &[("FUNCTION", ObjectKind::Function), ("PROCEDURE", ObjectKind::Procedure)];

const STRICTNESS: &[(&str, bool)] =
    &[("CALLED ON NULL INPUT", false), ("RETURNS NULL ON NULL INPUT", true), ("STRICT", true)];

/// Promises and hints, which change no result. Snowflake doesn't enforce NOT NULL on a body in SQL either.
const HINTS: &[&str] = &["NOT NULL", "NULL", "VOLATILE", "IMMUTABLE", "MEMOIZABLE", "COPY GRANTS"];

#[rustfmt::skip]
const UNSUPPORTED_CLAUSES: &[&str] = &[
    "RUNTIME_VERSION", "PACKAGES", "IMPORTS", "HANDLER", "TARGET_PATH", "EXTERNAL_ACCESS_INTEGRATIONS", "SECRETS",
    "EXECUTE AS RESTRICTED CALLER",
];

pub enum RoutineCommand {
    Create(Box<NewRoutine>),
    Drop(Signature),
    Describe(Signature),
    Rename(Signature, ObjectName),
    Comment(Signature, Option<String>),
}

pub struct NewRoutine {
    pub kind: ObjectKind,
    pub name: ObjectName,
    pub if_taken: IfTaken,
    pub is_secure: bool,
    pub routine: Routine,
    /// Where the body starts in the script.
    pub body_place: Location,
}

/// One overload, as a statement names it.
pub struct Signature {
    pub target: Target,
    pub types: Vec<ast::DataType>,
}

fn stored_name(name: &Ident) -> String {
    if name.quote_style == Some('"') { name.value.clone() } else { name.value.to_uppercase() }
}

impl Reader<'_> {
    /// A statement about a function or a procedure, if one is next.
    pub fn about_routines(&mut self) -> Result<Option<RoutineCommand>> {
        let is_kind = |word: &str| KINDS.iter().any(|(kind, _)| kind.eq_ignore_ascii_case(word));
        if self.sees("CREATE") {
            let modifiers = ["OR", "REPLACE", "ALTER", "SECURE", "TEMP", "TEMPORARY"];
            let mut words = (1..).map_while(|ahead| self.word(ahead));
            let kind = words.find(|word| !modifiers.iter().any(|known| known.eq_ignore_ascii_case(word)));
            return kind.is_some_and(is_kind).then(|| self.new_routine()).transpose();
        }
        for verb in ["DROP", "DESCRIBE", "DESC", "ALTER", "COMMENT ON", "COMMENT IF EXISTS ON"] {
            let words = verb.split(' ').count();
            // `DESCRIBE function` is about a table of that name.
            let has_name = matches!(self.peek(words + 1), Token::Word(_));
            if self.word(words).is_some_and(is_kind) && has_name && self.eat(verb) {
                return self.routine_change(verb).map(Some);
            }
        }
        Ok(None)
    }

    fn routine_kind(&mut self) -> Result<ObjectKind> {
        self.choose(KINDS).ok_or_else(|| self.expected("FUNCTION or PROCEDURE"))
    }

    fn routine_change(&mut self, verb: &str) -> Result<RoutineCommand> {
        let kind = self.routine_kind()?;
        let if_exists = verb.contains("EXISTS") || matches!(verb, "DROP" | "ALTER") && self.eat("IF EXISTS");
        let target = Target::new(kind, self.routine_name()?, if_exists);
        let signature = Signature { target, types: self.maybe_empty(Self::signature_type)? };
        Ok(match verb {
            "DROP" => {
                self.eat_any(&["CASCADE", "RESTRICT"]);
                RoutineCommand::Drop(signature)
            }
            "DESCRIBE" | "DESC" => RoutineCommand::Describe(signature),
            "ALTER" if self.eat("RENAME TO") => RoutineCommand::Rename(signature, self.name()?),
            "ALTER" if self.eat("UNSET COMMENT") => RoutineCommand::Comment(signature, None),
            "ALTER" if self.eat("SET COMMENT") => {
                self.expect_token(&Token::Eq)?;
                RoutineCommand::Comment(signature, Some(self.string()?))
            }
            "ALTER" => return Err(self.expected("RENAME TO, SET COMMENT or UNSET COMMENT")),
            _ => {
                self.expect("IS")?;
                RoutineCommand::Comment(signature, Some(self.string()?))
            }
        })
    }

    fn routine_name(&mut self) -> Result<ObjectName> {
        let name = self.name()?;
        if *self.peek(0) == Token::LParen {
            Ok(name)
        } else {
            Err(self.expected("the types of the arguments, in brackets"))
        }
    }

    /// A type, which may have its parameter's name before it.
    fn signature_type(&mut self) -> Result<ast::DataType> {
        let is_two_words = ["DOUBLE PRECISION", "CHAR VARYING", "CHARACTER VARYING", "TIMESTAMP WITH"];
        if self.word(1).is_some() && !is_two_words.iter().any(|phrase| self.sees(phrase)) {
            self.identifier()?;
        }
        Ok(self.parser.parse_data_type()?)
    }

    fn maybe_empty<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if (self.peek(0), self.peek(1)) != (&Token::LParen, &Token::RParen) {
            return self.bracketed(item);
        }
        (0..2).for_each(|_| self.parser.advance_token());
        Ok(Vec::new())
    }

    fn type_text(&mut self) -> Result<String> {
        Ok(self.parser.parse_data_type()?.to_string().to_uppercase())
    }

    fn routine_parameter(&mut self, may_have_default: bool) -> Result<Parameter> {
        let name = stored_name(&self.identifier()?);
        self.refuse("a parameter that is", &["OUT", "OUTPUT"])?;
        self.eat_any(&["IN", "INPUT"]);
        let data_type = self.type_text()?;
        let default = (may_have_default && self.eat("DEFAULT"))
            .then(|| self.with_text(|reader| Ok(reader.parser.parse_expr()?)))
            .transpose()?;
        Ok(Parameter { name, data_type, default: default.map(|(_, text)| text) })
    }

    fn new_routine(&mut self) -> Result<RoutineCommand> {
        self.expect("CREATE")?;
        let (or_alter, or_replace) = (self.eat("OR ALTER"), self.eat("OR REPLACE"));
        let is_secure = self.eat("SECURE");
        if self.sees("TEMP") || self.sees("TEMPORARY") {
            return Err(Error::unsupported("a TEMPORARY function or procedure").at(self.place()));
        }
        let kind = self.routine_kind()?;
        let if_taken = if or_alter { IfTaken::Alter } else { self.if_taken(or_replace)? };
        let name = self.routine_name()?;
        let parameters = self.maybe_empty(|reader| reader.routine_parameter(true))?;
        let mut routine = Routine { parameters, ..Routine::default() };
        self.eat("COPY GRANTS");
        self.expect("RETURNS")?;
        if self.eat("TABLE") {
            let place = self.place();
            routine.columns = self.maybe_empty(|reader| reader.routine_parameter(false))?;
            if routine.columns.is_empty() && kind == ObjectKind::Function {
                return Err(syntax_error("a table function names its columns", place));
            }
        } else {
            routine.returns = Some(self.type_text()?);
        }
        self.routine_clauses(kind, &mut routine)?;
        let body_place = self.place();
        routine.body = self.routine_body()?;
        let new = NewRoutine { kind, name, if_taken, is_secure, routine, body_place };
        Ok(RoutineCommand::Create(Box::new(new)))
    }

    /// Everything between the result's type and the body.
    fn routine_clauses(&mut self, kind: ObjectKind, routine: &mut Routine) -> Result<()> {
        let word = kind.to_string().to_uppercase();
        while !self.eat("AS") {
            self.refuse(&format!("CREATE {word} …"), UNSUPPORTED_CLAUSES)?;
            let place = self.place();
            if self.eat("LANGUAGE") {
                let language = self.identifier()?.value.to_uppercase();
                if language != "SQL" {
                    return Err(Error::unsupported(format!("{word} with LANGUAGE {language}")).at(place));
                }
            } else if let Some(is_strict) = self.choose(STRICTNESS) {
                routine.is_strict = is_strict;
            } else if self.eat("COMMENT") {
                self.expect_token(&Token::Eq)?;
                routine.comment = Some(self.string()?);
            } else if kind == ObjectKind::Procedure && self.eat("EXECUTE AS") {
                let is_as_caller = self.choose(&[("CALLER", true), ("OWNER", false)]);
                routine.is_as_caller = is_as_caller.ok_or_else(|| self.expected("CALLER or OWNER"))?;
            } else if self.eat_any(HINTS).is_none() {
                return Err(self.expected("AS and a body"));
            }
        }
        Ok(())
    }

    fn routine_body(&mut self) -> Result<String> {
        if let Some(text) = self.eat_string() {
            return Ok(text);
        }
        if !self.sees("BEGIN") && !self.sees("DECLARE") {
            return Err(self.expected("a body in quotes or between $$, or a block"));
        }
        let skip = |reader: &mut Self| {
            while !matches!(
                (reader.peek(0), reader.peek(1)),
                (Token::EOF, _) | (Token::SemiColon, Token::EOF)
            ) {
                reader.parser.advance_token();
            }
            Ok(())
        };
        Ok(self.with_text(skip)?.1)
    }
}
