//! From a query's tree to a plan of DataFusion's, by Snowflake's rules for names and types.
//!
//! DataFusion's own planner has other rules for both, and no way to name two columns alike. Here every column
//! of a plan gets a name of its own, and an [`Attribute`] ties it to the name that the script uses.

mod asof;
mod calls;
mod changes;
mod copies;
mod environment;
mod expressions;
mod flatten;
mod from;
mod grouping;
mod inlining;
mod items;
mod limits;
mod maintained;
mod namespace;
pub mod overloads;
mod past;
mod paths;
mod pivot;
mod predicates;
mod query;
mod relation;
mod sample;
mod scope;
mod scripted;
mod select;
mod sequences;
pub mod settings;
mod subqueries;
mod suggestions;
mod tables;
mod tracking;
mod values_list;
mod view_changes;

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::LogicalPlan;
use firndb::{Name, ObjectKind, Point, Snapshot, code};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, ObjectNamePart};

pub use environment::{Environment, FileSource, NamedArguments, Numbers};
pub use from::join_on;
pub use maintained::MaintainedQuery;
pub use namespace::Namespace;
pub use relation::{Attribute, Relation, Visibility};
pub use scope::unknown_column;
pub use suggestions::suggesting;
pub use tables::arguments_of;
pub use view_changes::{FUNCTIONS, TIME_ZONE, TrackedView, time_zone_of_stream};

use crate::syntax::Source;
use crate::values::{Context, Conversion, Type, Value, fold};
use crate::{Error, Raise, Result};

/// A statement as the caller gave it.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// The statement's text.
    pub source: &'a Source,
    /// The values of its `?` marks.
    pub parameters: &'a [ScalarValue],
}

/// The state of binding one statement.
pub struct Binder<'a> {
    /// The session.
    pub environment: &'a dyn Environment,
    /// What the statement reads.
    pub snapshot: Snapshot,
    /// The statement's time and time zone.
    pub context: Context,
    /// Where names are looked for. A view's query is bound with the view's own.
    pub namespace: Namespace,
    /// The streams that the statement reads, by their full names.
    pub streams: Vec<Name>,
    /// Whether the text will be bound again in other sessions, as a view's is, and so can't name the caller's frames.
    pub is_stored: bool,
    /// Whether only the query's columns are wanted, so that it may name a dynamic table that has yet to be filled.
    pub is_described: bool,
    /// The columns that the statement's calls of INFER_SCHEMA found.
    pub inferred_columns: Vec<Field>,
    /// When an expression is bound for many sets of parameters at once: the column for each mark, by its number.
    pub parameter_columns: Vec<(usize, Value)>,
    /// Inside a view that is read AT a point: that point.
    past: Option<Point>,
    /// Inside a view whose tables or changes are wanted: what it has read so far.
    tracking: Option<tracking::Tracking>,
    /// Whether a block's variables may be named without a colon.
    is_scripted: bool,
    input: Input<'a>,
    /// The SELECTs that enclose the place being bound, outermost first.
    frames: Vec<scope::Frame>,
    ctes: Vec<Arc<query::Cte>>,
    usage: limits::Usage,
    /// Inside a function's body: its call.
    call: inlining::Call,
    /// The functions whose bodies enclose the place being bound.
    callers: Vec<String>,
}

/// An identifier's name: in upper case, unless it is in double quotes. Back quotes, which are Databricks', protect
/// a name's characters but not its case.
pub fn spelled(identifier: &ast::Ident) -> String {
    if identifier.quote_style == Some('"') {
        identifier.value.clone()
    } else {
        identifier.value.to_uppercase()
    }
}

/// The parts of a name that is given as text, as in `IDENTIFIER('sales."q1"')`.
pub fn parts_of_text(text: &str) -> Result<Vec<String>> {
    let parse = || {
        let source = Source::stored(text).ok()?;
        let mut parser = source.parser();
        let name = parser.parse_object_name(false).ok()?;
        let parts = name.0.iter().map(|part| part.as_ident().map(spelled)).collect::<Option<_>>();
        parts.filter(|_| parser.peek_token_ref().token == sqlparser::tokenizer::Token::EOF)
    };
    parse().ok_or_else(|| Error::new(code::UNKNOWN_COLUMN, format!("invalid identifier '{text}'")))
}

impl<'a> Binder<'a> {
    /// Starts to bind a statement.
    pub fn new(environment: &'a dyn Environment, snapshot: &Snapshot, input: Input<'a>) -> Self {
        let context = environment.context();
        Self {
            environment,
            snapshot: snapshot.clone(),
            namespace: Namespace { database: context.database.clone(), schema: context.schema.clone() },
            context,
            streams: Vec::new(),
            is_stored: false,
            is_described: false,
            inferred_columns: Vec::new(),
            parameter_columns: Vec::new(),
            past: None,
            tracking: None,
            is_scripted: false,
            input,
            frames: Vec::new(),
            ctes: Vec::new(),
            usage: limits::Usage::default(),
            call: inlining::Call::default(),
            callers: Vec::new(),
        }
    }

    /// A binder for stored objects, outside any statement.
    pub fn without_statement(environment: &'a dyn Environment, snapshot: &Snapshot) -> Self {
        Self::new(environment, snapshot, Input { source: Source::empty(), parameters: &[] })
    }

    /// Tells the user something that is neither a result nor an error.
    pub fn notice(&self, text: impl Into<String>) {
        self.environment.notice(text.into());
    }

    /// Binds text that an object stores, which sees nothing of the statement.
    pub fn stored<T>(
        &mut self,
        text: &str,
        namespace: Namespace,
        bind: impl FnOnce(&mut Binder, &Source) -> Result<T>,
    ) -> Result<T> {
        let source = Source::stored(text)?;
        let mut inner =
            Binder::new(self.environment, &self.snapshot, Input { source: &source, parameters: &[] });
        (inner.namespace, inner.usage, inner.context) = (namespace, self.usage, self.context.clone());
        (inner.past, inner.tracking, inner.is_stored) = (self.past, self.tracking.take(), true);
        inner.is_described = self.is_described;
        inner.callers.clone_from(&self.callers);
        let bound = inner.nested(|inner| bind(inner, &source))?;
        (self.usage, self.tracking) = (inner.usage, inner.tracking);
        self.streams.extend(inner.streams);
        self.inferred_columns.extend(inner.inferred_columns);
        Ok(bound)
    }

    /// The text that is being bound.
    pub fn source(&self) -> &Source {
        self.input.source
    }

    /// The full name that a script means, with `IDENTIFIER(…)` worked out.
    pub fn name(&mut self, kind: ObjectKind, name: &ast::ObjectName) -> Result<Name> {
        let parts = self.parts(name)?;
        Ok(self.namespace.qualify(kind, parts))
    }

    /// The parts of a name as the script gives them, with `IDENTIFIER(…)` worked out.
    pub fn parts(&mut self, name: &ast::ObjectName) -> Result<Vec<String>> {
        let mut parts = Vec::new();
        for part in &name.0 {
            match part {
                ObjectNamePart::Identifier(identifier) => parts.push(spelled(identifier)),
                ObjectNamePart::Function(call) => match call.args.as_slice() {
                    [FunctionArg::Unnamed(FunctionArgExpr::Expr(text))] => {
                        parts.extend(parts_of_text(&self.text(text)?)?)
                    }
                    _ => return Err(Error::new(code::ARGUMENT_COUNT, "IDENTIFIER takes one string")),
                },
            }
        }
        Ok(parts)
    }

    /// Binds an expression that reads no column.
    pub fn standalone(&mut self, expr: &ast::Expr) -> Result<Value> {
        let frames = std::mem::take(&mut self.frames);
        let value = self.plain_value(expr, "a constant");
        self.frames = frames;
        value
    }

    /// The value of an expression that reads no column. The result's `as_constant` is `Some`.
    pub fn constant(&mut self, expr: &ast::Expr) -> Result<Value> {
        let value = self.standalone(expr)?;
        Ok(Value::new(datafusion::logical_expr::lit(self.evaluate(value.clone())?), value.ty))
    }

    /// The value of an expression that reads no column, converted to a type.
    pub fn constant_as(&mut self, expr: &ast::Expr, ty: &Type) -> Result<ScalarValue> {
        let value = self.standalone(expr)?.convert(ty, Conversion::Cast, &self.context)?;
        self.evaluate(value)
    }

    /// The value of a constant expression as text, which may not be NULL.
    pub fn text(&mut self, expr: &ast::Expr) -> Result<String> {
        let text = self.constant_as(expr, &Type::TEXT)?.try_as_str().flatten().map(str::to_owned);
        text.ok_or_else(|| Error::new(code::BAD_ARGUMENT, format!("{expr} is NULL, where text is needed")))
    }

    /// A constant whole number, unless it is NULL.
    pub fn integer(&mut self, expr: &ast::Expr) -> Result<Option<i64>> {
        Ok(if let ScalarValue::Int64(number) = self.constant_as(expr, &Type::INTEGER)? {
            number
        } else {
            None
        })
    }

    fn evaluate(&mut self, value: Value) -> Result<ScalarValue> {
        if let Some(constant) = fold(&value.expr)? {
            return Ok(constant);
        }
        self.note_unstable("a subquery in place of a constant")?;
        let row = self.project(Relation::one_row()?.plan, [(String::new(), value)])?;
        self.environment.value_of(row.plan)
    }

    /// The plan that gives a query's result, and the schema that the script knows it by.
    pub fn output(&mut self, relation: Relation) -> Result<(LogicalPlan, SchemaRef)> {
        let shown =
            relation.attributes.into_iter().map(|a| Ok((a.name, a.value.into_output(&self.context)?)));
        let shown = shown.collect::<Result<Vec<_>>>()?;
        let Relation { plan, attributes } = self.project(relation.plan, shown)?;
        let fields: Vec<_> = attributes.iter().map(|a| a.value.ty.field(&a.name, true)).collect();
        Ok((plan, Arc::new(Schema::new(fields))))
    }

    /// A column name that nothing else in the statement has.
    pub fn fresh(&mut self, hint: &str) -> Column {
        self.usage.names += 1;
        let hint: String = hint.chars().take(32).collect();
        Column::new_unqualified(format!("{hint}#{}", self.usage.names))
    }
}

/// Refuses the first of these clauses that is present.
pub fn refuse_clauses(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(is_present, _)| *is_present) {
        Some((_, name)) => Err(Error::unsupported(name)),
        None => Ok(()),
    }
}
