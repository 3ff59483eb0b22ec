//! Loops, and the cursors that they read.

use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use firndb::code;
use firndb_query::Raise;
use firndb_query::syntax::scripting::{Jump, Loop, RowSource, Step};
use firndb_query::values::{Type, Value};
use sqlparser::ast::Expr;

use super::row_sets::RowSet;
use super::steps::{Flow, Interpreter, Named, Stop, undeclared};
use super::values;
use crate::{Error, Result};

/// The variables that one turn of a loop declares.
type Declarations = Vec<(Vec<String>, Value)>;

impl<'a> Interpreter<'a> {
    pub fn repeat(&mut self, kind: &'a Loop, steps: &'a [Step], label: Option<&str>) -> Flow<'a> {
        // This says whether the loop goes on.
        let turn = |this: &mut Self, declarations: Declarations| {
            let outcome = this.scoped(|this| {
                this.session.script.variables.extend(declarations);
                this.steps(steps)
            });
            match outcome {
                Err(Stop::Jump(jump, target)) if target.is_none() || target == label => {
                    Ok(jump == Jump::Continue)
                }
                other => other.map(|()| true),
            }
        };
        match kind {
            Loop::Endless => while turn(self, Vec::new())? {},
            Loop::While(condition) => while self.holds(condition)? && turn(self, Vec::new())? {},
            Loop::Until(condition) => while turn(self, Vec::new())? && !self.holds(condition)? {},
            Loop::Counter { name, bounds, is_reverse } => {
                let mut numbers = self.numbers(bounds)?;
                while let Some(number) = if *is_reverse { numbers.next_back() } else { numbers.next() }
                    && turn(self, vec![(vec![name.clone()], Value::constant(number))])?
                {}
            }
            Loop::Rows { name, over: RowSource::Named(cursor) } if self.cursor(cursor).is_ok() => {
                if self.cursor(cursor)?.1.is_none() {
                    self.open(cursor, &[])?;
                }
                let mut turns = || {
                    while let Some(fields) = self.next_fields(name, cursor)?
                        && turn(self, fields)?
                    {}
                    Ok(())
                };
                let outcome = turns();
                *self.cursor(cursor)?.1 = None;
                return outcome;
            }
            Loop::Rows { name, over } => {
                let mut rows = self.rows_of(over, None)?;
                while let Some(fields) = fields(name, &mut rows)?
                    && turn(self, fields)?
                {}
            }
        }
        Ok(())
    }

    fn numbers(&mut self, [first, last]: &[Expr; 2]) -> Result<RangeInclusive<i64>> {
        let mut bound = |expr| match values::evaluate_as(self.session, self.input, expr, &Type::INTEGER)? {
            ScalarValue::Int64(Some(number)) => Ok(number),
            _ => Err(Error::new(code::BAD_ARGUMENT, format!("{expr} is NULL, where FOR needs a number"))),
        };
        Ok(bound(first)?..=bound(last)?)
    }

    /// A loop over a cursor ends if its body closes the cursor.
    fn next_fields(&mut self, name: &str, cursor: &str) -> Result<Option<Declarations>> {
        self.cursor(cursor)?.1.as_mut().map_or(Ok(None), |rows| fields(name, rows))
    }

    /// What a cursor reads, and its rows if it is open.
    pub fn cursor(&mut self, name: &str) -> Result<(&'a RowSource, &mut Option<RowSet>)> {
        match self.find(name) {
            Some(Named::Cursor { over, open }) => Ok((*over, open)),
            _ => Err(undeclared(name, "cursor")),
        }
    }

    pub fn open_rows(&mut self, name: &str) -> Result<&mut RowSet> {
        let closed = || Error::new(code::EXECUTION, format!("The cursor {name} is not open. OPEN it first."));
        self.cursor(name)?.1.as_mut().ok_or_else(closed)
    }

    pub fn open(&mut self, name: &str, using: &[Expr]) -> Flow<'a> {
        let (over, parameters) = (self.cursor(name)?.0, values::parameters(self.session, self.input, using)?);
        let rows = self.rows_of(over, (!using.is_empty()).then_some(&parameters))?;
        *self.cursor(name)?.1 = Some(rows);
        Ok(())
    }

    /// All the rows of a query, a RESULTSET or an open cursor.
    pub fn rows_of(&mut self, source: &RowSource, using: Option<&[ScalarValue]>) -> Flow<'a, RowSet> {
        let name = match source {
            RowSource::Query(query) => return self.row_set(query, using),
            RowSource::Named(name) => name,
        };
        match self.find(name) {
            Some(Named::ResultSet(Some(rows))) => Ok(rows.rewound()),
            Some(Named::ResultSet(None)) => {
                Err(Error::new(code::EXECUTION, format!("No query was assigned to the RESULTSET {name}."))
                    .into())
            }
            Some(Named::Cursor { .. }) => Ok(self.open_rows(name)?.rewound()),
            _ => Err(undeclared(name, "cursor or RESULTSET").into()),
        }
    }
}

/// The next row's values, each as `name.column`.
fn fields(name: &str, rows: &mut RowSet) -> Result<Option<Declarations>> {
    let row = rows.next_row()?;
    let names = rows.schema.fields().iter().map(|field| vec![name.to_owned(), field.name().clone()]);
    Ok(row.map(|values| names.zip(values).collect()))
}
