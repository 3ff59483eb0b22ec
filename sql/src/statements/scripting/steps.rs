//! Running a block's statements in their order, with their scopes and their handlers.

use datafusion::common::ScalarValue;
use firndb::code;
use firndb_query::Raise;
use firndb_query::binder::Input;
use firndb_query::syntax::scripting::{Action, Block, Embedded, Jump, OUTCOME_VARIABLES, RowSource, Step};
use firndb_query::values::{Type, Value};
use sqlparser::ast::{self, DataType, Expr};

use super::faults::Fault;
use super::row_sets::{RowSet, only_row};
use super::values;
use crate::execution::Rows;
use crate::session::Session;
use crate::session::script::Declared;
use crate::{Error, Result, statements};

pub(super) enum Returned {
    Value(Value),
    Rows(RowSet),
}

/// Why a list of statements ended early.
pub(super) enum Stop<'a> {
    Jump(Jump, Option<&'a str>),
    Return(Box<Returned>),
    Fault(Box<Fault>),
}

pub(super) type Flow<'a, T = ()> = std::result::Result<T, Stop<'a>>;

impl From<Fault> for Stop<'_> {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault.into())
    }
}

/// Whatever fails outside an embedded statement is an expression's fault.
impl From<Error> for Stop<'_> {
    fn from(error: Error) -> Self {
        Fault::of_expression(error).into()
    }
}

/// What a block declares besides its variables, which the session has for the binder's sake.
pub(super) enum Named<'a> {
    Cursor { over: &'a RowSource, open: Option<RowSet> },
    ResultSet(Option<RowSet>),
    Exception(Declared),
}

pub(super) struct Interpreter<'a> {
    pub session: &'a mut Session,
    pub input: Input<'a>,
    /// Innermost last.
    pub named: Vec<(&'a str, Named<'a>)>,
    /// The faults whose handlers are running.
    handled: Vec<Fault>,
}

/// Runs an outermost block. The session has no variables yet but a procedure's parameters.
pub(super) fn run(session: &mut Session, input: Input, block: &Block) -> Result<Returned> {
    let parameters = std::mem::take(&mut session.script.variables);
    for (name, value) in OUTCOME_VARIABLES.iter().zip(outcome(None, None)) {
        session.script.declare(name, value);
    }
    Fault::declare(None, &mut session.script);
    session.script.variables.extend(parameters);
    let mut interpreter = Interpreter { session, input, named: Vec::new(), handled: Vec::new() };
    match interpreter.block(block) {
        Err(Stop::Return(returned)) => Ok(*returned),
        Err(Stop::Fault(fault)) => {
            interpreter.session.script.uncaught = fault.declared;
            Err(fault.error)
        }
        // The grammar lets no jump out of its loop.
        Ok(()) | Err(Stop::Jump(..)) => Ok(Returned::Value(values::null())),
    }
}

/// The values of the [`OUTCOME_VARIABLES`].
fn outcome(affected: Option<u64>, id: Option<&str>) -> [Value; 4] {
    let count = affected.map(|rows| rows as i64);
    let flag = |is_found: bool| Value::constant(count.map(|rows| (rows > 0) == is_found));
    [Value::constant(count), flag(true), flag(false), Value::constant(id)]
}

pub(super) fn undeclared(name: &str, what: &str) -> Error {
    Error::new(code::UNKNOWN_COLUMN, format!("invalid identifier '{name}': no {what} has the name"))
}

impl<'a> Interpreter<'a> {
    /// Forgets afterwards whatever the work declares.
    pub fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (variables, named) = (self.session.script.variables.len(), self.named.len());
        let outcome = work(self);
        self.session.script.variables.truncate(variables);
        self.named.truncate(named);
        outcome
    }

    fn block(&mut self, block: &'a Block) -> Flow<'a> {
        self.scoped(|this| {
            this.steps(&block.declarations)?;
            for name in block.handlers.iter().flat_map(|handler| &handler.names) {
                if !Fault::is_built_in(name) {
                    this.exception(name)?;
                }
            }
            let fault = match this.steps(&block.steps) {
                Err(Stop::Fault(fault)) => fault,
                other => return other,
            };
            let Some(handler) = block.handlers.iter().find(|handler| fault.is_among(&handler.names)) else {
                return Err(Stop::Fault(fault));
            };
            Fault::declare(Some(&fault), &mut this.session.script);
            this.handled.push(*fault);
            let outcome = this.steps(&handler.steps);
            this.handled.pop();
            outcome
        })
    }

    /// Even an empty list looks whether it was cancelled, so that every turn of a loop does.
    #[recursive::recursive]
    pub fn steps(&mut self, steps: &'a [Step]) -> Flow<'a> {
        self.session.executor.check_interrupted()?;
        steps.iter().try_for_each(|step| {
            self.session.executor.check_cancelled()?;
            self.act(&step.action).map_err(|stop| match stop {
                Stop::Fault(fault) => fault.at(step.place).into(),
                other => other,
            })
        })
    }

    fn act(&mut self, action: &'a Action) -> Flow<'a> {
        match action {
            Action::Variable { name, data_type, value } => {
                self.declare(name, data_type.as_ref(), value.as_deref())?
            }
            Action::Cursor { name, over } => self.named.push((name, Named::Cursor { over, open: None })),
            Action::ResultSet { name, query } => {
                let rows = query.as_ref().map(|query| self.row_set(query, None)).transpose()?;
                self.named.push((name, Named::ResultSet(rows)));
            }
            Action::Exception { name, code, message } => {
                let declared = Declared { name: name.clone(), code: *code, message: message.clone() };
                self.named.push((name, Named::Exception(declared)));
            }
            Action::Assign { name, value } => {
                let value = self.evaluate(value)?;
                values::assign(self.session, self.input, name, value)?;
            }
            Action::AssignRows { name, query } => {
                let rows = self.row_set(query, None)?;
                *self.find(name).ok_or_else(|| undeclared(name, "RESULTSET"))? = Named::ResultSet(Some(rows));
            }
            Action::Sql { statement, into } if into.is_empty() => {
                self.execute(statement, None, |mut rows| rows.try_for_each(|batch| batch.map(drop)))?;
            }
            Action::Sql { statement, into } => {
                let mut row = self.execute(statement, None, only_row)?;
                self.receive(into, row.schema.fields().len(), row.next_row()?)?;
            }
            Action::Block(block) => self.block(block)?,
            Action::Choice { operand, branches, otherwise } => {
                let steps = self.chosen(operand.as_deref(), branches)?.unwrap_or(otherwise);
                self.scoped(|this| this.steps(steps))?;
            }
            Action::Loop { kind, steps, label } => self.repeat(kind, steps, label.as_deref())?,
            Action::Jump { jump, label } => return Err(Stop::Jump(*jump, label.as_deref())),
            Action::Open { cursor, using } => self.open(cursor, using)?,
            Action::Fetch { cursor, into } => {
                let rows = self.open_rows(cursor)?;
                let (width, row) = (rows.schema.fields().len(), rows.next_row()?);
                self.receive(into, width, row)?;
            }
            Action::Close(cursor) => *self.cursor(cursor)?.1 = None,
            Action::Return(value) => {
                let value =
                    value.as_ref().map_or_else(|| Ok(values::null()), |value| self.evaluate(value))?;
                return Err(Stop::Return(Returned::Value(value).into()));
            }
            Action::ReturnRows(rows) => {
                return Err(Stop::Return(Returned::Rows(self.rows_of(rows, None)?).into()));
            }
            Action::Raise(Some(name)) => return Err(Fault::raised(self.exception(name)?).into()),
            Action::Raise(None) => {
                let outside = || Error::compilation("RAISE needs an exception's name, except in a handler.");
                return Err(self.handled.last().cloned().ok_or_else(outside)?.into());
            }
            Action::Nothing => {}
        }
        Ok(())
    }

    fn declare(&mut self, name: &str, data_type: Option<&DataType>, expr: Option<&Expr>) -> Result<()> {
        let value = values::bind(self.session, self.input, |binder| {
            let value = expr.map_or_else(|| Ok(values::null()), |expr| binder.scripted(expr))?;
            let ty = match (data_type, expr) {
                (Some(declared), _) => Type::declared(declared)?,
                // As in Snowflake, `LET total := 0.0` leaves room for any fraction.
                (
                    None,
                    Some(Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. })),
                ) if digits.contains('.') => Type::from(arrow::datatypes::DataType::Float64),
                _ => value.ty.widest(),
            };
            binder.cast_constant(value, &ty)
        })?;
        self.session.script.declare(name, value);
        Ok(())
    }

    fn chosen(
        &mut self,
        operand: Option<&Expr>,
        branches: &'a [(Expr, Vec<Step>)],
    ) -> Result<Option<&'a [Step]>> {
        let operand = operand.map(|operand| self.evaluate(operand)).transpose()?;
        for (test, steps) in branches {
            let is_chosen = match &operand {
                None => self.holds(test)?,
                Some(operand) => values::bind(self.session, self.input, |binder| {
                    let value = binder.scripted(test)?;
                    binder.are_equal(operand.clone(), value)
                })?,
            };
            if is_chosen {
                return Ok(Some(steps));
            }
        }
        Ok(None)
    }

    fn evaluate(&mut self, expr: &Expr) -> Result<Value> {
        values::evaluate(self.session, self.input, expr)
    }

    pub fn holds(&mut self, condition: &Expr) -> Result<bool> {
        Ok(values::evaluate_as(self.session, self.input, condition, &Type::BOOLEAN)? == true.into())
    }

    /// Gives a row's values to variables, or NULLs if there is no row.
    fn receive(&mut self, names: &[String], width: usize, row: Option<Vec<Value>>) -> Result<()> {
        if names.len() != width {
            let message = format!("INTO names {} variables, and the row has {width} values.", names.len());
            return Err(Error::new(code::VALUE_COUNT, message));
        }
        let mut pairs = names.iter().zip(row.unwrap_or_else(|| vec![values::null(); width]));
        pairs.try_for_each(|(name, value)| values::assign(self.session, self.input, name, value))
    }

    pub fn find(&mut self, name: &str) -> Option<&mut Named<'a>> {
        self.named.iter_mut().rfind(|(known, _)| *known == name).map(|(_, named)| named)
    }

    fn exception(&mut self, name: &str) -> Result<Declared> {
        match self.find(name) {
            Some(Named::Exception(declared)) => Ok(declared.clone()),
            _ => Err(undeclared(name, "exception")),
        }
    }

    pub fn row_set(&mut self, query: &Embedded, using: Option<&[ScalarValue]>) -> Flow<'a, RowSet> {
        let limit = self.session.executor.memory_limit();
        self.execute(query, using, |rows| RowSet::read(rows, limit))
    }

    /// Runs a statement as a client would. Without a USING, its `?` marks are among those of the whole block.
    fn execute<T>(
        &mut self,
        statement: &Embedded,
        using: Option<&[ScalarValue]>,
        read: impl FnOnce(Rows) -> Result<T>,
    ) -> Flow<'a, T> {
        let own = self.input.parameters.get(statement.earlier_marks..).unwrap_or_default();
        let rows = statements::execute(self.session, Ok(statement.source.clone()), using.unwrap_or(own));
        let script = &mut self.session.script;
        let read = rows.and_then(|rows| {
            let values = outcome(rows.rows_affected(), Some(rows.statement_id()));
            // These were declared first.
            script.variables.iter_mut().zip(values).for_each(|((_, old), new)| *old = new);
            read(rows)
        });
        read.map_err(|error| Fault::of_statement(error, script.uncaught.take()).into())
    }
}
