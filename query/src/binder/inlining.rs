//! Calls of stored functions, whose bodies are bound in their places.
//!
//! A body is bound apart from its caller, as a view's query is, so that its parameters are all that it sees of the caller.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, out_ref_col, when};
use firndb::layer::NameMatch;
use firndb::layer::definitions::{self, Function, Routine};
use firndb::{Name, ObjectInfo, ObjectKind, code};
use sqlparser::ast::{self, FunctionArg, FunctionArguments, SelectItem, SetExpr};
use sqlparser::tokenizer::Token;

use super::grouping::{has_aggregate, has_window, refuse_calls_over_rows};
use super::overloads::{signature, stored_type};
use super::scope::Frame;
use super::{Binder, Namespace, Relation, arguments_of, refuse_clauses};
use crate::error::unsupported_subquery;
use crate::syntax::Source;
use crate::values::{Conversion, Kernel, Type, Value, evaluate, subquery_of};
use crate::{Error, Raise, Result, functions};

/// The call whose body is being bound.
#[derive(Default)]
pub(super) struct Call {
    /// Each parameter, with its argument as the caller would evaluate it.
    arguments: Vec<(String, Value)>,
    /// The types of the caller's columns, which the arguments may read.
    columns: Vec<(Column, DataType)>,
}

fn has_subquery(expr: &Expr) -> Result<bool> {
    Ok(expr.exists(|expr| Ok(subquery_of(expr).is_some()))?)
}

/// A body as an expression. A SELECT of one value from nothing is that value, and any other query is a subquery.
fn parsed_body(source: &Source, is_table: bool) -> Result<ast::Expr> {
    let mut parser = source.parser();
    let first = parser.peek_token_ref().to_string().to_uppercase();
    if first == "BEGIN" || first == "DECLARE" {
        return Err(Error::unsupported("a function whose body is a Snowflake Scripting block"));
    }
    let is_query = is_table || first == "SELECT" || first == "WITH";
    let body = if is_query { ast::Expr::Subquery(parser.parse_query()?) } else { parser.parse_expr()? };
    _ = parser.consume_token(&Token::SemiColon);
    parser.expect_token(&Token::EOF)?;
    if let (ast::Expr::Subquery(query), false) = (&body, is_table)
        && let SetExpr::Select(select) = &*query.body
        && let [item @ (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. })] =
            select.projection.as_slice()
        && query.to_string() == format!("SELECT {item}")
    {
        return Ok(expr.clone());
    }
    Ok(body)
}

/// What a function's results depend on, as text. It leaves out the names of the function's own database and schema, which
/// a clone rewrites.
fn identity(name: &Name, routine: &Routine) -> Result<String> {
    let Routine { parameters, returns, columns, is_strict, body, .. } = routine;
    let mut text = format!("{} {is_strict}", returns.as_deref().unwrap_or_default());
    for it in parameters.iter().chain(columns) {
        text += &format!(", {} {} {}", it.name, it.data_type, it.default.as_deref().unwrap_or_default());
    }
    let source = Source::stored(body)?;
    let mut parser = source.parser();
    let is_holder = |word: &str| name.parts().iter().take(2).any(|part| part.eq_ignore_ascii_case(word));
    loop {
        match parser.next_token().token {
            Token::EOF => return Ok(text),
            Token::Word(word) if is_holder(&word.value) && parser.consume_token(&Token::Period) => {}
            token => text += &format!(" {token}"),
        }
    }
}

impl Binder<'_> {
    /// The stored functions of this name.
    fn stored_function(&mut self, name: &ast::ObjectName) -> Result<Option<ObjectInfo>> {
        let name = self.name(ObjectKind::Function, name)?;
        match self.environment.find(&self.snapshot, ObjectKind::Function, &name) {
            // Built-in functions work where the current schema is gone.
            Err(error) if error.class() == code::NOT_FOUND || name.parts().len() > 3 => Ok(None),
            found => found,
        }
    }

    fn is_built_in(&self, name: &str) -> bool {
        self.is_aggregate(name) || !matches!(functions::scalar(name, &[], &self.context), Ok(None))
    }

    /// The value of a call, if it is a stored function's. `spelled` is its name, which a built-in function has first.
    pub(super) fn stored_call(&mut self, spelled: &str, call: &ast::Function) -> Result<Option<Value>> {
        let FunctionArguments::List(list) = &call.args else { return Ok(None) };
        let Some(function) = self.stored_function(&call.name)? else { return Ok(None) };
        if self.is_built_in(spelled) {
            return Ok(None);
        }
        let is_plain = call.over.is_none() && call.filter.is_none() && call.within_group.is_empty();
        if !is_plain || list.duplicate_treatment.is_some() || !list.clauses.is_empty() {
            return Err(Error::compilation(format!("{spelled} is not an aggregate or window function.")));
        }
        let (routine, arguments) = self.chosen(&function, &list.args)?;
        let name = function.name();
        if routine.returns.is_none() {
            return Err(Error::compilation(format!("{name} gives a table: call it in FROM TABLE(…).")));
        }
        if arguments.iter().any(|argument| argument.expr.is_volatile()) {
            return self.with_arguments_once(&name, &routine, arguments).map(Some);
        }
        self.scalar_body(&name, &routine, arguments).map(Some)
    }

    /// The rows of a call in FROM, if it is a stored function's.
    pub(super) fn stored_table_call(
        &mut self,
        name: &ast::ObjectName,
        arguments: &[FunctionArg],
    ) -> Result<Option<Relation>> {
        let Some(function) = self.stored_function(name)? else { return Ok(None) };
        let ((routine, arguments), name) = (self.chosen(&function, arguments)?, function.name());
        if routine.returns.is_some() {
            return Err(Error::compilation(format!("{name} gives a value, so it can't stand in FROM.")));
        }
        for Value { expr, .. } in &arguments {
            refuse_calls_over_rows(expr, "FROM")?;
            refuse_clauses(&[(expr.is_volatile(), "a random or NEXTVAL argument of a table function")])?;
        }
        Ok(Some(self.table_body(&name, &routine, arguments)?.named(name.parts())))
    }

    /// Binds the body of the function `name`, to find what is wrong with it before it is called.
    pub fn check_function(&mut self, name: &Name, routine: &Routine) -> Result<()> {
        let nulls = routine.parameters.iter().map(|it| Value::null(&stored_type(&it.data_type)?));
        let nulls = nulls.collect::<Result<_>>()?;
        self.is_described = true;
        if self.is_built_in(&name.object().to_uppercase()) {
            self.notice(format!(
                "{} is a built-in function too, so call yours with its schema.",
                name.object()
            ));
        }
        match routine.returns {
            Some(_) => {
                refuse_calls_over_rows(&self.scalar_body(name, routine, nulls)?.expr, "a function's body")
            }
            None => self.table_body(name, routine, nulls).map(drop),
        }
    }

    fn chosen(&mut self, function: &ObjectInfo, given: &[FunctionArg]) -> Result<(Routine, Vec<Value>)> {
        let arguments = arguments_of(given)?.into_iter().map(|(name, expr)| Ok((name, self.value(expr)?)));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let Function { overloads } = definitions::read(function)?;
        let (routine, values) = self.overload(&function.name(), &overloads, &arguments)?;
        if let Some(tracking) = &mut self.tracking {
            tracking.functions.push(function.clone());
            tracking.bodies += &identity(&function.name(), routine)?;
        }
        Ok((routine.clone(), values))
    }

    /// Binds a body with its parameters in scope.
    fn in_body<T>(
        &mut self,
        (name, routine): (&Name, &Routine),
        arguments: Vec<Value>,
        bind: impl FnOnce(&mut Binder, ast::Expr) -> Result<T>,
    ) -> Result<T> {
        let called = format!("{name}({})", signature(routine)?.join(", "));
        if self.callers.contains(&called) {
            return Err(Error::compilation(format!(
                "Function {called} calls itself, which no function may."
            )));
        }
        let own = self.frames.last().into_iter().flat_map(|frame| &frame.attributes);
        let own = own.filter_map(|it| Some((it.value.expr.try_as_col()?.clone(), it.value.ty.arrow.clone())));
        let call = Call {
            arguments: routine.parameters.iter().map(|it| it.name.clone()).zip(arguments).collect(),
            columns: own.chain(self.call.columns.iter().cloned()).collect(),
        };
        self.callers.push(called);
        let bound = self.stored(&routine.body, Namespace::of(name), |binder, source| {
            // This frame stands for the caller's SELECT.
            (binder.call, binder.frames) = (call, vec![Frame::default()]);
            let bound = bind(binder, parsed_body(source, routine.returns.is_none())?)?;
            refuse_clauses(&[(binder.frame()?.sequence.is_some(), "SEQ4 and its kin outside a query")])?;
            Ok(bound)
        });
        self.callers.pop();
        bound.map_err(|error| error.within(format!("In the function {name}")))
    }

    fn scalar_body(&mut self, name: &Name, routine: &Routine, arguments: Vec<Value>) -> Result<Value> {
        let is_given = all_given(routine, &arguments);
        self.in_body((name, routine), arguments, |binder, body| {
            let value = binder.value(&body)?;
            let value = binder.returned(value, routine.returns.as_deref().unwrap_or_default())?;
            let Some(is_given) = is_given else { return Ok(value) };
            Ok(Value::new(when(is_given, value.expr).otherwise(Value::null(&value.ty)?.expr)?, value.ty))
        })
    }

    fn table_body(&mut self, name: &Name, routine: &Routine, arguments: Vec<Value>) -> Result<Relation> {
        let is_given = all_given(routine, &arguments);
        self.in_body((name, routine), arguments, |binder, body| {
            let ast::Expr::Subquery(query) = body else {
                return Err(Error::compilation("A table function's body is a query."));
            };
            let is_given = is_given.map(|condition| binder.as_outer(condition)).transpose()?;
            let Relation { plan, attributes } = binder.query(&query)?.filtered(is_given)?;
            let (declared, actual) = (routine.columns.len(), attributes.len());
            if declared != actual {
                let message = format!("RETURNS TABLE has {declared} columns, and the body has {actual}.");
                return Err(Error::new(code::COLUMN_LIST, message));
            }
            let columns = routine.columns.iter().zip(attributes);
            let columns =
                columns.map(|(it, own)| Ok((it.name.clone(), binder.returned(own.value, &it.data_type)?)));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            binder.project(plan, columns)
        })
    }

    /// A result in its declared type. Snowflake holds no result to a declared length.
    fn returned(&self, value: Value, declared: &str) -> Result<Value> {
        let ty = Type { length: None, ..stored_type(declared)? };
        if !value.ty.kind().coerces_to(ty.kind()) {
            let message =
                format!("Declared return type '{ty}' is incompatible with actual return type '{}'", value.ty);
            return Err(Error::new(code::INCOMPATIBLE_TYPES, message));
        }
        value.convert(&ty, Conversion::Cast, &self.context)
    }

    /// A call whose body runs on the arguments' values, since one of them would differ at each place that names it.
    fn with_arguments_once(
        &mut self,
        name: &Name,
        routine: &Routine,
        mut arguments: Vec<Value>,
    ) -> Result<Value> {
        let (mut inputs, mut fields) = (Vec::new(), Vec::new());
        for argument in arguments.iter_mut().filter(|argument| argument.as_constant().is_none()) {
            let column = self.fresh("argument");
            fields.push(argument.ty.field(&column.name, true));
            inputs.push(std::mem::replace(&mut argument.expr, Expr::Column(column)));
        }
        let Value { expr, ty } = self.scalar_body(name, routine, arguments)?;
        refuse_clauses(&[(has_subquery(&expr)?, "a random or NEXTVAL argument of a function with a query")])?;
        let schema = Arc::new(Schema::new(fields));
        Ok(Kernel::call_volatile(self.fresh(name.object()).name, inputs, ty, move |arrays, rows| {
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            evaluate(
                &expr,
                &RecordBatch::try_new_with_options(Arc::clone(&schema), arrays.to_vec(), &options)?,
            )
        }))
    }

    /// The argument, if the name is a parameter's. A parameter hides a column, unless the column is qualified.
    pub(super) fn function_parameter(&mut self, parts: &[String]) -> Result<Option<(String, Value)>> {
        let [name] = parts else { return Ok(None) };
        let parameters = self.call.arguments.iter().map(|parameter| (parameter.0.as_str(), parameter));
        let NameMatch::One(found) = NameMatch::find(name, parameters) else { return Ok(None) };
        let (name, mut value) = found.clone();
        self.spend_copies(&value.expr, 1)?;
        let reads_row =
            value.expr.any_column_refs() || value.expr.contains_outer() || has_subquery(&value.expr)?;
        match self.frames.len() {
            1 => {}
            2 => value.expr = self.as_outer(value.expr)?,
            _ if reads_row || has_aggregate(&value.expr) || has_window(&value.expr) => {
                return Err(unsupported_subquery());
            }
            _ => {}
        }
        Ok(Some((name, value)))
    }

    /// An expression of the caller's, as a subquery must spell it.
    fn as_outer(&self, expr: Expr) -> Result<Expr> {
        let type_of = |column: &Column| self.call.columns.iter().find(|(own, _)| own == column);
        let is_beyond = |expr: &Expr| match expr {
            Expr::Column(column) => type_of(column).is_none(),
            other => subquery_of(other).is_some_and(|subquery| !subquery.outer_ref_columns.is_empty()),
        };
        if expr.contains_outer()
            || has_aggregate(&expr)
            || has_window(&expr)
            || expr.exists(|it| Ok(is_beyond(it)))?
        {
            return Err(unsupported_subquery());
        }
        let outer = |expr: Expr| {
            Ok(match expr.try_as_col().and_then(type_of) {
                Some((column, ty)) => Transformed::yes(out_ref_col(ty.clone(), column.clone())),
                None => Transformed::no(expr),
            })
        };
        Ok(expr.transform_up(outer)?.data)
    }
}

/// The condition on which a STRICT function's body runs.
fn all_given(routine: &Routine, arguments: &[Value]) -> Option<Expr> {
    let checked = arguments.iter().filter(|_| routine.is_strict);
    checked.map(|argument| argument.expr.clone().is_not_null()).reduce(Expr::and)
}
