//! Calls of functions: of one row, of groups and of windows, and those that ask the session.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, cast, lit,
};
use firndb::{ObjectKind, StreamInfo, code};
use sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    NamedWindowExpr, Spanned, WindowSpec, WindowType,
};

use super::grouping::{has_window, refuse_calls_over_rows};
use super::scope::Precedence;
use super::{Binder, Visibility, parts_of_text, spelled};
use crate::providers::NUMBER_COLUMN;
use crate::values::{Conversion, Type, Value, fold};
use crate::{Error, Raise, Result, functions};

/// What a call says besides its arguments.
#[derive(Default)]
struct Modifiers {
    is_distinct: bool,
    filter: Option<Box<Expr>>,
    order: Vec<SortExpr>,
    nulls: Option<NullTreatment>,
    window: Option<(Vec<Expr>, Vec<SortExpr>, Option<WindowFrame>)>,
}

/// The plan with a column that counts its rows from 1.
pub(super) fn numbered(plan: LogicalPlan, column: &Column) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Window(Window::try_new(vec![row_number().alias(&column.name)], Arc::new(plan))?))
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Value> {
        let name = self.parts(&call.name)?.join(".").to_uppercase();
        if let Some(value) =
            self.stored_call(&name, call).map_err(|error| error.at(call.name.span().start))?
        {
            return Ok(value);
        }
        // Inside an aggregate, a name means a column even if an alias has it too.
        let outside = self.frames.last().map(|frame| frame.precedence);
        if call.over.is_none()
            && outside.is_some_and(|outside| outside != Precedence::Columns)
            && self.is_aggregate(&name)
        {
            self.frame()?.precedence = Precedence::Columns;
        }
        let value =
            self.arguments(&name, &call.args).and_then(|arguments| self.applied(&name, &arguments, call));
        if let Some(outside) = outside {
            self.frame()?.precedence = outside;
        }
        value.map_err(|error| error.at(call.name.span().start))
    }

    pub(super) fn is_aggregate(&self, name: &str) -> bool {
        !matches!(functions::over_rows(name, &[], &mut |_, _| Ok(lit(0)), &self.context), Ok(None))
    }

    fn arguments(&mut self, name: &str, arguments: &FunctionArguments) -> Result<Vec<Value>> {
        let list = match arguments {
            FunctionArguments::None => return Ok(Vec::new()),
            FunctionArguments::Subquery(query) => {
                return Ok(vec![self.value(&ast::Expr::Subquery(query.clone()))?]);
            }
            FunctionArguments::List(list) => &list.args,
        };
        let (mut values, plain) = (Vec::new(), ast::WildcardAdditionalOptions::default());
        for (index, argument) in list.iter().enumerate() {
            let FunctionArg::Unnamed(argument) = argument else {
                return Err(Error::unsupported(format!("named arguments of {name}")));
            };
            let columns = match argument {
                FunctionArgExpr::Expr(ast::Expr::Identifier(part))
                    if part.quote_style.is_none()
                        && functions::date_part_argument(name) == Some(index)
                        && !self.is_numeric_trunc(name, &values) =>
                {
                    vec![(String::new(), Value::constant(part.value.as_str()))]
                }
                FunctionArgExpr::Expr(expr) => vec![(String::new(), self.value(expr)?)],
                FunctionArgExpr::Wildcard if name == "COUNT" => Vec::new(),
                FunctionArgExpr::Wildcard => self.star(None, &plain)?,
                FunctionArgExpr::WildcardWithOptions(options) => self.star(None, options)?,
                FunctionArgExpr::QualifiedWildcard(table) => self.star(Some(table), &plain)?,
            };
            let takes_names =
                name.starts_with("OBJECT_CONSTRUCT") && !matches!(argument, FunctionArgExpr::Expr(_));
            for (column, value) in columns {
                values.extend(takes_names.then(|| Value::constant(column)).into_iter().chain([value]));
            }
        }
        Ok(values)
    }

    /// TRUNC of a number takes a number of digits, which may be a column.
    fn is_numeric_trunc(&self, name: &str, earlier: &[Value]) -> bool {
        name.starts_with("TRUNC") && earlier.first().is_some_and(|first| first.ty.arrow.is_numeric())
    }

    fn applied(&mut self, name: &str, arguments: &[Value], call: &ast::Function) -> Result<Value> {
        let mut modifiers = self.modifiers(call)?;
        let ranked = self.ranked_arguments(name, arguments, call, &mut modifiers)?;
        let arguments = ranked.as_deref().unwrap_or(arguments);
        let keys: Vec<_>;
        let arguments = if modifiers.is_distinct {
            keys = arguments.iter().cloned().map(Value::with_one_zero).collect();
            &keys
        } else {
            arguments
        };
        let mut apply = |function, arguments| modifiers.apply(name, function, arguments);
        if name == "GROUPING" || name == "GROUPING_ID" {
            let call = apply(
                grouping_udaf().into(),
                arguments.iter().map(|argument| argument.expr.clone()).collect(),
            )?;
            return Ok(Value::new(cast(call, Type::INTEGER.arrow), Type::INTEGER));
        }
        if let Some(value) = functions::over_rows(name, arguments, &mut apply, &self.context)? {
            return Ok(value);
        }
        let value = self.scalar(name, arguments)?;
        if modifiers.is_distinct
            || modifiers.filter.is_some()
            || modifiers.window.is_some()
            || !modifiers.order.is_empty()
        {
            return Err(Error::compilation(format!("{name} is not an aggregate or window function.")));
        }
        Ok(value)
    }

    /// Checks a call of a percentile or of MODE. What WITHIN GROUP orders by, and whether it descends, become arguments.
    fn ranked_arguments(
        &mut self,
        name: &str,
        arguments: &[Value],
        call: &ast::Function,
        modifiers: &mut Modifiers,
    ) -> Result<Option<Vec<Value>>> {
        let is_ordered = matches!(name, "PERCENTILE_CONT" | "PERCENTILE_DISC");
        if !is_ordered && !matches!(name, "MODE" | "APPROX_PERCENTILE") {
            return Ok(None);
        }
        let has_frame =
            modifiers.window.as_ref().is_some_and(|(_, order, frame)| !order.is_empty() || frame.is_some());
        if has_frame || modifiers.is_distinct {
            return Err(Error::compilation(format!(
                "{name} takes no DISTINCT, and its window takes only PARTITION BY."
            )));
        }
        match (arguments, call.within_group.as_slice()) {
            (_, []) if !is_ordered && modifiers.order.is_empty() => Ok(None),
            _ if !is_ordered => Err(Error::compilation(format!("{name} takes no ORDER BY."))),
            ([fraction], [key]) => {
                modifiers.order.clear();
                let is_descending = matches!(key.options.sort, Some(ast::OrderBySort::Desc));
                Ok(Some(vec![fraction.clone(), self.value(&key.expr)?, Value::constant(is_descending)]))
            }
            _ => Err(Error::compilation(format!("Write {name}(fraction) WITHIN GROUP (ORDER BY value)."))),
        }
    }

    pub(super) fn scalar(&mut self, name: &str, arguments: &[Value]) -> Result<Value> {
        self.require_stable(name)?;
        match (name, arguments) {
            ("SEQ1" | "SEQ2" | "SEQ4" | "SEQ8", [] | [_]) => self.sequence(),
            ("SYSTEM$STREAM_HAS_DATA", [stream]) => {
                Ok(Value::constant(self.stream_argument(name, stream)?.has_data()))
            }
            _ => {
                let value = match functions::scalar(name, arguments, &self.context)? {
                    None => self.environment.function(self, name, arguments)?,
                    found => found,
                };
                value.ok_or_else(|| {
                    let message =
                        format!("Unknown function {name}, or not one with {} arguments", arguments.len());
                    self.suggesting_function(Error::new(code::UNKNOWN_FUNCTION, message), name, arguments)
                })
            }
        }
    }

    /// The value of a function's argument that must be a constant, as this type.
    pub fn folded(&self, function: &str, argument: &Value, ty: &Type) -> Result<ScalarValue> {
        let constant = fold(&argument.clone().convert(ty, Conversion::Cast, &self.context)?.expr)?;
        constant.ok_or_else(|| {
            Error::new(code::BAD_ARGUMENT, format!("The argument of {function} must be a constant."))
        })
    }

    /// The stream that a function's argument names.
    pub fn stream_argument(&self, function: &str, argument: &Value) -> Result<StreamInfo> {
        let stream = self.folded(function, argument, &Type::TEXT)?;
        let stream = stream.try_as_str().flatten().unwrap_or_default();
        let name = parts_of_text(stream).map(|parts| self.namespace.qualify(ObjectKind::Stream, parts));
        let found = name.and_then(|name| self.object(&name)).ok().and_then(|object| object.as_stream());
        found.ok_or_else(|| {
            let message = format!(
                "Invalid value ['{stream}'] for function '{function}': it must be a valid stream name"
            );
            Error::new(code::BAD_ARGUMENT, message)
        })
    }

    /// Numbers the rows of FROM from 0, without gaps.
    fn sequence(&mut self) -> Result<Value> {
        let column = self.fresh("sequence");
        let Some(frame) = self.frames.last_mut() else { return Ok(Value::constant(0_i64)) };
        if let [only] = frame.attributes.as_slice()
            && (only.name.as_str(), only.visibility) == (NUMBER_COLUMN, Visibility::Hidden)
        {
            return Ok(only.value.clone());
        }
        let column = Expr::Column(frame.sequence.get_or_insert(column).clone());
        Ok(Value::new(cast(column, Type::INTEGER.arrow) - lit(1_i64), Type::INTEGER))
    }

    fn modifiers(&mut self, call: &ast::Function) -> Result<Modifiers> {
        let mut modifiers = Modifiers { order: self.sort_exprs(&call.within_group)?, ..Modifiers::default() };
        let mut nulls = call.null_treatment;
        if let FunctionArguments::List(list) = &call.args {
            modifiers.is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                    FunctionArgumentClause::OrderBy(keys) => modifiers.order = self.sort_exprs(keys)?,
                    other => return Err(Error::unsupported(other)),
                }
            }
        }
        modifiers.nulls =
            (nulls == Some(ast::NullTreatment::IgnoreNulls)).then_some(NullTreatment::IgnoreNulls);
        modifiers.filter = call
            .filter
            .as_ref()
            .map(|filter| self.plain_condition(filter, "FILTER").map(Box::new))
            .transpose()?;
        if let Some(window) = &call.over {
            let WindowSpec { partition_by, order_by, window_frame, .. } = self.window(window)?;
            let partition =
                self.values(&partition_by)?.into_iter().map(Value::into_key).collect::<Result<_>>()?;
            let frame = window_frame.map(|frame| self.window_frame(&frame)).transpose()?;
            modifiers.window = Some((partition, self.sort_exprs(&order_by)?, frame));
        }
        Ok(modifiers)
    }

    /// The window, with what it takes from one that WINDOW names.
    fn window(&mut self, window: &WindowType) -> Result<WindowSpec> {
        let (name, own) = match window {
            WindowType::NamedWindow(name) => (name, None),
            WindowType::WindowSpec(own @ WindowSpec { window_name: Some(name), .. }) => {
                (name, Some(own.clone()))
            }
            WindowType::WindowSpec(whole) => return Ok(whole.clone()),
        };
        let mut named = match self
            .frame()?
            .windows
            .iter()
            .find(|known| spelled(&known.0) == spelled(name))
            .map(|known| &known.1)
        {
            Some(NamedWindowExpr::WindowSpec(named)) if named.window_name.is_none() => named.clone(),
            Some(_) => return Err(Error::unsupported("a named window that is built on another")),
            None => return Err(Error::compilation(format!("There is no window {name}."))),
        };
        if let Some(own) = own {
            named.partition_by.extend(own.partition_by);
            named.order_by.extend(own.order_by);
            named.window_frame = own.window_frame.or(named.window_frame);
        }
        Ok(named)
    }

    fn window_frame(&mut self, frame: &ast::WindowFrame) -> Result<WindowFrame> {
        let units = match frame.units {
            ast::WindowFrameUnits::Rows => WindowFrameUnits::Rows,
            ast::WindowFrameUnits::Range => WindowFrameUnits::Range,
            ast::WindowFrameUnits::Groups => WindowFrameUnits::Groups,
        };
        let mut distance = |distance: &Option<Box<ast::Expr>>| match distance {
            // DataFusion converts the distance of a range to the type of its ordering.
            Some(distance) if units == WindowFrameUnits::Range => {
                Ok(match self.constant(distance)?.as_constant() {
                    Some(interval @ ScalarValue::IntervalMonthDayNano(_)) => interval.clone(),
                    Some(number) if number.to_string().starts_with('-') => {
                        let message =
                            format!("A window's frame can't have a negative distance, as {distance} is.");
                        return Err(Error::new(code::BAD_ARGUMENT, message));
                    }
                    number => ScalarValue::Utf8(number.map(ToString::to_string)),
                })
            }
            Some(rows) => self.count(rows).map(|rows| ScalarValue::UInt64(rows.map(|rows| rows as u64))),
            None => Ok(ScalarValue::UInt64(None)),
        };
        let mut bound = |bound: &ast::WindowFrameBound| match bound {
            ast::WindowFrameBound::CurrentRow => Ok::<_, Error>(WindowFrameBound::CurrentRow),
            ast::WindowFrameBound::Preceding(rows) => distance(rows).map(WindowFrameBound::Preceding),
            ast::WindowFrameBound::Following(rows) => distance(rows).map(WindowFrameBound::Following),
        };
        let start = bound(&frame.start_bound)?;
        let end = frame.end_bound.as_ref().map_or(Ok(WindowFrameBound::CurrentRow), bound)?;
        if matches!(&start, WindowFrameBound::Following(rows) if rows.is_null())
            || matches!(&end, WindowFrameBound::Preceding(rows) if rows.is_null())
        {
            return Err(Error::compilation("A window's frame can't end before it starts."));
        }
        Ok(WindowFrame::new_bounds(units, start, end))
    }
}

impl Modifiers {
    fn apply(&self, name: &str, function: WindowFunctionDefinition, arguments: Vec<Expr>) -> Result<Expr> {
        let Some((partition, order, frame)) = self.window.clone() else {
            let WindowFunctionDefinition::AggregateUDF(function) = function else {
                return Err(Error::compilation(format!("{name} needs a window: add OVER (…).")));
            };
            arguments.iter().try_for_each(|argument| refuse_calls_over_rows(argument, "an aggregate"))?;
            let (filter, order) = (self.filter.clone(), self.order.clone());
            let call =
                AggregateFunction::new_udf(function, arguments, self.is_distinct, filter, order, self.nulls);
            return Ok(Expr::AggregateFunction(call));
        };
        if arguments.iter().chain(&partition).chain(order.iter().map(|key| &key.expr)).any(has_window) {
            return Err(Error::compilation("Window functions can't be nested."));
        }
        let unbounded = || ScalarValue::UInt64(None);
        let whole = WindowFrame::new_bounds(
            WindowFrameUnits::Rows,
            WindowFrameBound::Preceding(unbounded()),
            WindowFrameBound::Following(unbounded()),
        );
        let is_aggregate = matches!(function, WindowFunctionDefinition::AggregateUDF(_));
        let frame = match frame {
            Some(frame) if frame.units != WindowFrameUnits::Rows && order.is_empty() => {
                return Err(Error::compilation("A window's frame of RANGE needs ORDER BY."));
            }
            Some(frame) => frame,
            // Unlike the standard's, Snowflake's LAST_VALUE looks at the whole partition.
            None if order.is_empty() || name.ends_with("_VALUE") => whole,
            None => WindowFrame::new(Some(!is_aggregate)),
        };
        let mut call = WindowFunction::new(function, arguments);
        let params = &mut call.params;
        (params.partition_by, params.window_frame) = (partition, frame);
        params.order_by = if order.is_empty() { self.order.clone() } else { order };
        (params.distinct, params.filter, params.null_treatment) =
            (self.is_distinct, self.filter.clone(), self.nulls);
        Ok(Expr::WindowFunction(Box::new(call)))
    }
}
