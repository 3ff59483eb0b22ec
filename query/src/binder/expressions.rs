//! Expressions, but for calls and predicates.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, lit};
use firndb::code;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, TrimWhereField, UnaryOperator,
};
use sqlparser::tokenizer::Location;

use super::grouping::refuse_calls_over_rows;
use super::limits::check_expression;
use super::{Binder, parts_of_text, refuse_clauses, spelled, unknown_column};
use crate::values::{Conversion, Type, Value, binary, common_type, negative, temporal};
use crate::{Error, Raise, Result};

impl Binder<'_> {
    /// Binds an expression over the columns that are in scope.
    pub fn value(&mut self, expr: &ast::Expr) -> Result<Value> {
        let value = self.nested(|binder| binder.expression(expr))?;
        check_expression(&value.expr).map(|()| value)
    }

    /// An expression of one row, in a `place` that allows no aggregate and no window.
    pub fn plain_value(&mut self, expr: &ast::Expr, place: &str) -> Result<Value> {
        let value = self.value(expr)?;
        refuse_calls_over_rows(&value.expr, place).map(|()| value)
    }

    /// Binds an expression as a boolean.
    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.value_as(expr, &Type::BOOLEAN)
    }

    /// Binds a condition that may call no aggregate or window function. `place` names its clause in errors.
    pub fn plain_condition(&mut self, expr: &ast::Expr, place: &str) -> Result<Expr> {
        let condition = self.condition(expr)?;
        refuse_calls_over_rows(&condition, place).map(|()| condition)
    }

    pub(super) fn value_as(&mut self, expr: &ast::Expr, ty: &Type) -> Result<Expr> {
        Ok(self.value(expr)?.convert(ty, Conversion::Cast, &self.context)?.expr)
    }

    pub(super) fn values<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    /// The column that the expression names, under the column's own name, if the expression is only a name.
    pub(super) fn column(&mut self, expr: &ast::Expr) -> Result<Option<(String, Value)>> {
        let Some((parts, place)) = self.column_name(expr)? else { return Ok(None) };
        let found = match self.find_column(&parts).map_err(|error| error.at(place))? {
            None if self.bare_variable(&parts).is_some() => self.bare_variable(&parts),
            // CURRENT_USER and the other context functions need no parentheses.
            None if matches!(expr, ast::Expr::Identifier(name) if name.quote_style.is_none())
                && parts[0].starts_with("CURRENT_") =>
            {
                self.scalar(&parts[0], &[]).ok().map(|value| (parts[0].clone(), value))
            }
            Some((_, value)) if parts.last().is_some_and(|last| last.starts_with('$')) => {
                Some((parts[parts.len() - 1].clone(), value))
            }
            None if let Some(next) = self.next_value(&parts).map_err(|error| error.at(place))? => Some(next),
            None => self.by_bracketed_name(&parts).map_err(|error| error.at(place))?,
            found => found,
        };
        found.map(Some).ok_or_else(|| self.suggesting_column(unknown_column(&parts), &parts).at(place))
    }

    /// The first release named the item `(price)` by its text, and stored views may know it as `"(PRICE)"`.
    fn by_bracketed_name(&mut self, parts: &[String]) -> Result<Option<(String, Value)>> {
        let Some((name, qualifier)) = parts.split_last().filter(|(name, _)| name.starts_with('(')) else {
            return Ok(None);
        };
        let inner = parts_of_text(name.trim_matches(['(', ')', ' '])).ok().and_then(|mut parts| parts.pop());
        let Some(inner) = inner else { return Ok(None) };
        Ok(self.find_column(&[qualifier, &[inner]].concat())?.map(|(_, value)| (name.clone(), value)))
    }

    fn column_name(&mut self, expr: &ast::Expr) -> Result<Option<(Vec<String>, Location)>> {
        Ok(match expr {
            ast::Expr::Identifier(name) => Some((vec![spelled(name)], name.span.start)),
            ast::Expr::CompoundIdentifier(parts) => {
                parts.first().map(|first| (parts.iter().map(spelled).collect(), first.span.start))
            }
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(mark), span }) => {
                let is_position =
                    mark.strip_prefix('$').is_some_and(|digits| digits.parse::<usize>().is_ok());
                is_position.then(|| (vec![mark.clone()], span.start))
            }
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                let Some((mut parts, place)) = self.column_name(root)? else { return Ok(None) };
                for access in access_chain {
                    let AccessExpr::Dot(part) = access else { return Ok(None) };
                    let Some((more, _)) = self.column_name(part)? else { return Ok(None) };
                    parts.extend(more);
                }
                Some((parts, place))
            }
            ast::Expr::Function(ast::Function { name, args: ast::FunctionArguments::List(list), .. })
                if name.to_string().eq_ignore_ascii_case("identifier") =>
            {
                let [(None, text)] = super::arguments_of(&list.args)?[..] else { return Ok(None) };
                Some((parts_of_text(&self.text(text)?)?, Location::empty()))
            }
            _ => None,
        })
    }

    fn expression(&mut self, expr: &ast::Expr) -> Result<Value> {
        if let Some((_, column)) = self.column(expr)? {
            return Ok(column);
        }
        let text = |text: String| Value::constant(text);
        match expr {
            ast::Expr::Value(literal) => {
                self.literal(&literal.value).map_err(|error| error.at(literal.span.start))
            }
            ast::Expr::Nested(inner) | ast::Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
                self.value(inner)
            }
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
                // The sign is read with the digits, so that the smallest 64-bit number is still an integer.
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. })
                    if digits == "9223372036854775808" =>
                {
                    Ok(Value::constant(i64::MIN))
                }
                other => negative(self.value(other)?, &self.context),
            },
            ast::Expr::BinaryOp { left, op, right }
                if !is_logical(op) && !matches!(**left, ast::Expr::Tuple(_)) =>
            {
                binary(self.value(left)?, op, self.value(right)?, &self.context)
            }
            ast::Expr::Cast { kind, expr, data_type, format } => {
                refuse_clauses(&[(format.is_some(), "CAST with FORMAT")])?;
                let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                let how = if is_lenient { Conversion::Try } else { Conversion::Cast };
                let ty = Type::declared(data_type)?;
                match self.column(super::predicates::unbracketed(expr))? {
                    Some((name, column)) => {
                        column
                            .convert_explaining(&ty, how, &self.context, move |error| error.in_column(&name))
                    }
                    None => self.value(expr)?.convert(&ty, how, &self.context),
                }
            }
            ast::Expr::TypedString(typed) => self.literal(&typed.value.value)?.convert(
                &Type::declared(&typed.data_type)?,
                Conversion::Cast,
                &self.context,
            ),
            ast::Expr::Interval(interval) => {
                refuse_clauses(&[(interval.last_field.is_some(), "INTERVAL … TO")])?;
                let unit = interval.leading_field.as_ref().map(ToString::to_string);
                temporal::interval(&self.text(&interval.value)?, unit.as_deref())
            }
            ast::Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            ast::Expr::Subquery(query) => self.scalar_subquery(query),
            ast::Expr::Function(call) => self.call(call),
            ast::Expr::Extract { field, expr, .. } => {
                let arguments = [text(field.to_string().trim_matches('\'').to_owned()), self.value(expr)?];
                self.scalar("DATE_PART", &arguments)
            }
            ast::Expr::Ceil { expr: inner, field } | ast::Expr::Floor { expr: inner, field } => {
                let mut arguments = vec![self.value(inner)?];
                if let CeilFloorKind::Scale(scale) = field {
                    arguments.push(self.literal(&scale.value)?);
                }
                self.scalar(if matches!(expr, ast::Expr::Ceil { .. }) { "CEIL" } else { "FLOOR" }, &arguments)
            }
            ast::Expr::Position { expr, r#in } => self.spelled_call("POSITION", [&**expr, r#in]),
            ast::Expr::Substring { expr, substring_from, substring_for, .. } => {
                let start = ast::Expr::value(ast::Value::Number("1".into(), false));
                let arguments =
                    [Some(&**expr), substring_from.as_deref().or(Some(&start)), substring_for.as_deref()];
                self.spelled_call("SUBSTR", arguments.into_iter().flatten())
            }
            ast::Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "LTRIM",
                    Some(TrimWhereField::Trailing) => "RTRIM",
                    _ => "TRIM",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.spelled_call(name, std::iter::once(&**expr).chain(characters))
            }
            ast::Expr::JsonAccess { value, path } => self.path(value, path),
            ast::Expr::Array(array) => self.spelled_call("ARRAY_CONSTRUCT", &array.elem),
            ast::Expr::Dictionary(fields) => self.object_literal(fields),
            ast::Expr::Collate { .. } => Err(Error::unsupported("COLLATE")),
            other => Ok(Value::new(self.predicate(other)?, Type::BOOLEAN)),
        }
    }

    /// A call that SQL spells with keywords.
    pub(super) fn spelled_call<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Value> {
        let arguments = self.values(arguments)?;
        self.scalar(name, &arguments)
    }

    fn literal(&self, literal: &ast::Value) -> Result<Value> {
        match literal {
            ast::Value::Number(digits, _) => Value::number(digits),
            ast::Value::Boolean(truth) => Ok(Value::constant(*truth)),
            ast::Value::Null => Ok(Value::constant(ScalarValue::Null)),
            ast::Value::HexStringLiteral(digits) => Value::constant(digits.as_str()).convert(
                &arrow::datatypes::DataType::Binary.into(),
                Conversion::Cast,
                &self.context,
            ),
            ast::Value::Placeholder(mark) => self.placeholder(mark),
            other => {
                other.clone().into_string().map(Value::constant).ok_or_else(|| Error::unsupported(other))
            }
        }
    }

    fn placeholder(&self, mark: &str) -> Result<Value> {
        if let Some(name) = mark.strip_prefix('$').map(str::to_uppercase) {
            let unknown =
                || Error::new(code::UNKNOWN_VARIABLE, format!("Session variable '${name}' does not exist"));
            self.require_trackable(format_args!("the session variable ${name}"))?;
            return self.environment.variable(&name).ok_or_else(unknown);
        }
        if let Some(value) = self.bound_variable(mark) {
            self.require_trackable(format_args!("the variable {mark}"))?;
            return Ok(value);
        }
        let number = mark.get(1..).and_then(|digits| digits.parse::<usize>().ok());
        if let Some((_, column)) = self.parameter_columns.iter().find(|(own, _)| Some(*own) == number) {
            return Ok(column.clone());
        }
        let given = number.and_then(|number| self.input.parameters.get(number.checked_sub(1)?));
        let unbound = || Error::new(code::UNBOUND_PARAMETER, format!("Bind variable {mark} not set."));
        Value::parameter(given.ok_or_else(unbound)?)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Value> {
        let operand = operand.map(|operand| self.value(operand)).transpose()?;
        if let Some(operand) = &operand {
            self.spend_copies(&operand.expr, branches.len())?;
        }
        let condition = |branch: &ast::CaseWhen| match &operand {
            Some(operand) => Ok(binary(
                operand.clone(),
                &BinaryOperator::Eq,
                self.value(&branch.condition)?,
                &self.context,
            )?
            .expr),
            None => self.condition(&branch.condition),
        };
        let conditions = branches.iter().map(condition).collect::<Result<Vec<_>>>()?;
        let results = self.values(branches.iter().map(|branch| &branch.result).chain(otherwise))?;
        let ty = common_type(&results)?;
        let results = results
            .into_iter()
            .map(|result| Ok(Box::new(result.convert(&ty, Conversion::Cast, &self.context)?.expr)));
        let mut results = results.collect::<Result<Vec<_>>>()?.into_iter();
        let branches = conditions.into_iter().map(Box::new).zip(results.by_ref()).collect();
        let otherwise =
            results.next().map_or_else(|| ScalarValue::try_from(&ty.arrow).map(lit).map(Box::new), Ok)?;
        Ok(Value::new(Expr::Case(Case::new(None, branches, Some(otherwise))), ty))
    }
}

pub(super) fn is_logical(operator: &BinaryOperator) -> bool {
    matches!(operator, BinaryOperator::And | BinaryOperator::Or)
}
