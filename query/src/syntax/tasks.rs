//! The statements about tasks, and a task's body.

use firndb::ObjectKind;
use sqlparser::ast::{Expr, ObjectName};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::scripting::OUTCOME_VARIABLES;
use super::source::syntax_error;
use super::{IfTaken, Script, Setting, Source, Statement, Target};
use crate::{Error, Raise, Result};

const ENABLE_DEPENDENTS: &str = "SYSTEM$TASK_DEPENDENTS_ENABLE";
/// How deeply blocks may nest in a body.
const DEEPEST: usize = 16;

#[rustfmt::skip]
const SCRIPTING: &[&str] = &[
    "DECLARE", "LET", "IF", "CASE", "FOR", "WHILE", "REPEAT", "LOOP", "RETURN", "RAISE", "EXCEPTION", "OPEN", "FETCH",
    "CLOSE", "ASYNC", "AWAIT", "NULL",
];

pub enum TaskCommand {
    Create { name: ObjectName, if_taken: IfTaken, changes: Vec<TaskChange> },
    Alter { target: Target, change: TaskChange },
    Execute { name: ObjectName, is_retry: bool },
    SetReturnValue(Box<Expr>),
    EnableDependents(Box<Expr>),
}

/// A clause of CREATE TASK, or what an ALTER TASK does.
pub enum TaskChange {
    Resume,
    Suspend,
    Settings(Vec<Setting>),
    Body(String),
    When(Option<String>),
    AddAfter(Vec<ObjectName>),
    RemoveAfter(Vec<ObjectName>),
}

impl Reader<'_> {
    /// A statement that only tasks have, if one is next.
    pub fn about_tasks(&mut self) -> Result<Option<TaskCommand>> {
        if let Some((name, if_taken)) = self.creation_of("TASK")? {
            return Ok(Some(TaskCommand::Create { name, if_taken, changes: self.task_clauses()? }));
        }
        if let Some(target) = self.alteration_of("TASK", ObjectKind::Task)? {
            return Ok(Some(TaskCommand::Alter { target, change: self.task_change()? }));
        }
        if self.eat("EXECUTE TASK") {
            let name = self.name()?;
            self.refuse("EXECUTE TASK …", &["RETRY GRAPH RUN GROUP", "USING CONFIG"])?;
            return Ok(Some(TaskCommand::Execute { name, is_retry: self.eat("RETRY LAST") }));
        }
        if ["SELECT", "CALL"].iter().any(|verb| self.eat(&format!("{verb} SYSTEM$SET_RETURN_VALUE"))) {
            self.expect_token(&Token::LParen)?;
            let value = self.parser.parse_expr()?;
            self.expect_token(&Token::RParen)?;
            return Ok(Some(TaskCommand::SetReturnValue(Box::new(value))));
        }
        // This is spelled as a function, but it changes the database, which no query may. So it is a statement of its
        // own.
        if ["SELECT", "CALL"].iter().any(|verb| self.eat(&format!("{verb} {ENABLE_DEPENDENTS}"))) {
            self.expect_token(&Token::LParen)?;
            let name = self.parser.parse_expr()?;
            self.expect_token(&Token::RParen)?;
            return Ok(Some(TaskCommand::EnableDependents(Box::new(name))));
        }
        Ok(None)
    }

    /// Takes a CREATE of this kind, as far as the name.
    pub fn creation_of(&mut self, kind: &str) -> Result<Option<(ObjectName, IfTaken)>> {
        if kind == "TASK" && self.eat("CREATE OR ALTER TASK") {
            return Ok(Some((self.name()?, IfTaken::Alter)));
        }
        let or_replace = self.eat(&format!("CREATE OR REPLACE {kind}"));
        if !or_replace && !self.eat(&format!("CREATE {kind}")) {
            return Ok(None);
        }
        let if_taken = self.if_taken(or_replace)?;
        let name = self.name()?;
        self.refuse(&format!("CREATE {kind} …"), &["CLONE", "WITH TAG", "TAG", "WITH CONTACT"])?;
        Ok(Some((name, if_taken)))
    }

    /// Takes an ALTER of this kind, as far as the name. A RENAME is left, since it is the same for all kinds.
    pub fn alteration_of(&mut self, word: &str, kind: ObjectKind) -> Result<Option<Target>> {
        let start = self.parser.index();
        if !self.eat(&format!("ALTER {word}")) {
            return Ok(None);
        }
        let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
        if !self.sees("RENAME TO") {
            return Ok(Some(Target::new(kind, name, if_exists)));
        }
        while self.parser.index() > start {
            self.parser.prev_token();
            if self.sees(&format!("ALTER {word}")) {
                break;
            }
        }
        Ok(None)
    }

    fn task_clauses(&mut self) -> Result<Vec<TaskChange>> {
        let (mut changes, mut settings, mut has_condition) = (Vec::new(), Vec::new(), false);
        loop {
            self.refuse("CREATE TASK …", &["EXECUTE AS USER"])?;
            if self.sees_setting() {
                settings.extend(self.settings()?);
            } else if self.eat("AFTER") {
                changes.push(TaskChange::AddAfter(self.list(Self::name)?));
            } else if !has_condition && self.eat("WHEN") {
                has_condition = true;
                changes.push(self.task_condition()?);
            } else if self.eat("AS") {
                changes.extend([TaskChange::Settings(settings), self.task_body()?]);
                return Ok(changes);
            } else if !self.eat("COPY GRANTS") {
                return Err(self.expected("an option, AFTER, WHEN or AS"));
            }
        }
    }

    fn task_change(&mut self) -> Result<TaskChange> {
        if let Some(settings) = self.set_or_unset("ALTER TASK …")? {
            return Ok(TaskChange::Settings(settings));
        }
        let phrases =
            ["RESUME", "SUSPEND", "MODIFY AS", "MODIFY WHEN", "REMOVE WHEN", "ADD AFTER", "REMOVE AFTER"];
        match self.eat_any(&phrases) {
            Some("RESUME") => Ok(TaskChange::Resume),
            Some("SUSPEND") => Ok(TaskChange::Suspend),
            Some("MODIFY AS") => self.task_body(),
            Some("MODIFY WHEN") => self.task_condition(),
            Some("REMOVE WHEN") => Ok(TaskChange::When(None)),
            Some("ADD AFTER") => Ok(TaskChange::AddAfter(self.list(Self::name)?)),
            Some(_) => Ok(TaskChange::RemoveAfter(self.list(Self::name)?)),
            None => Err(self.expected(&format!("SET, UNSET, {}", phrases.join(", ")))),
        }
    }

    fn task_condition(&mut self) -> Result<TaskChange> {
        Ok(TaskChange::When(Some(self.with_text(|reader| Ok(reader.parser.parse_expr()?))?.1)))
    }

    fn task_body(&mut self) -> Result<TaskChange> {
        let place = self.place();
        let text = self.text_until(|reader| reader.ends_after(0))?;
        if body_statements(&text).map_err(|error| error.at(place))?.is_empty() {
            return Err(syntax_error("a task's body needs a statement", place));
        }
        Ok(TaskChange::Body(text))
    }

    /// Whether nothing but a semicolon follows this many tokens.
    fn ends_after(&self, tokens: usize) -> bool {
        matches!((self.peek(tokens), self.peek(tokens + 1)), (Token::EOF, _) | (Token::SemiColon, Token::EOF))
    }

    fn text_until(&mut self, is_over: impl Fn(&Self) -> bool) -> Result<String> {
        let skip = |reader: &mut Self| {
            while !is_over(reader) && *reader.peek(0) != Token::EOF {
                reader.parser.advance_token();
            }
            Ok(())
        };
        Ok(self.with_text(skip)?.1)
    }

    /// The text inside an EXECUTE IMMEDIATE or a `BEGIN … END`, if one of them is next.
    fn enclosed(&mut self) -> Result<Option<String>> {
        if self.eat("EXECUTE IMMEDIATE") {
            return Ok(self.eat_string().filter(|_| self.ends_after(0)));
        }
        let starts_transaction =
            ["BEGIN WORK", "BEGIN TRANSACTION", "BEGIN NAME"].iter().any(|it| self.sees(it));
        if starts_transaction || self.ends_after(1) || !self.eat("BEGIN") {
            return Ok(None);
        }
        let text = self.text_until(|reader| reader.sees("END") && reader.ends_after(1))?;
        self.expect("END")?;
        Ok(Some(text))
    }
}

/// The statements of a task's body, out of their blocks. Each has been found to parse. A body that has more of Snowflake
/// Scripting than a list of statements stays whole.
pub fn body_statements(body: &str) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    let gathered = gather(body, 0, &mut statements);
    let within = |error: Error| error.within(format!("In statement {} of the body", statements.len() + 1));
    if gathered.map_err(within)? {
        return Ok(statements);
    }
    let source = Source::stored(body)?;
    let inner =
        Some(Reader::new(&source)).and_then(|mut it| it.eat("EXECUTE IMMEDIATE").then(|| it.eat_string())?);
    let source = inner.map_or(Ok(source), |text| Source::stored(&text))?;
    source.stack.run(|| Statement::parse(&source).map(drop)).map_err(|error| error.within("In the body"))?;
    Ok(vec![body.to_owned()])
}

/// False if the text is more than a list of statements.
fn gather(text: &str, depth: usize, statements: &mut Vec<String>) -> Result<bool> {
    if depth == DEEPEST {
        return Err(Error::compilation(format!("Blocks nest more than {DEEPEST} deep.")));
    }
    let source = Source::stored(text)?;
    let mut reader = Reader::new(&source);
    let reads_outcome = source.words().any(|word| OUTCOME_VARIABLES.contains(&word.as_str()));
    if reads_outcome
        || SCRIPTING.iter().any(|word| reader.sees(word))
        || depth > 0 && reader.sees_system_function()
    {
        return Ok(false);
    }
    let Some(inner) = reader.enclosed()? else {
        Statement::parse(&source)?;
        statements.push(text.to_owned());
        return Ok(true);
    };
    for part in Script::new(inner) {
        if !gather(part.text(), depth + 1, statements)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The names that a condition gives to `SYSTEM$STREAM_HAS_DATA`.
pub fn watched_streams(condition: &str) -> Result<Vec<String>> {
    let source = Source::stored(condition)?;
    let (mut reader, mut names) = (Reader::new(&source), Vec::new());
    while !reader.at_end() {
        if reader.eat("SYSTEM$STREAM_HAS_DATA") && reader.eat_token(&Token::LParen) {
            let name = reader.eat_string().filter(|_| *reader.peek(0) == Token::RParen);
            let computed = || Error::unsupported("a computed stream name in a task's WHEN");
            names.push(name.ok_or_else(computed)?);
        } else {
            reader.parser.advance_token();
        }
    }
    Ok(names)
}
