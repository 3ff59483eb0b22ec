//! FLATTEN and SPLIT_TO_TABLE, which make rows of each row to their left.

use datafusion::common::{ScalarValue, UnnestOptions};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder};
use firndb::code;
use sqlparser::ast::{
    self, FunctionArg, FunctionArguments, JoinConstraint, Spanned, TableAlias, TableFactor,
};

use super::calls::numbered;
use super::{Attribute, Binder, Relation, arguments_of, spelled};
use crate::error::unsupported_subquery;
use crate::values::variant::flatten::{Flatten, Part, container, entry_type};
use crate::values::variant::{followed, path};
use crate::values::{Arithmetic, Conversion, Kind, Type, Value, invalid_types};
use crate::{Error, Raise, Result};

const PARAMETERS: [&str; 5] = ["INPUT", "PATH", "OUTER", "RECURSIVE", "MODE"];

/// A call of one of the two functions in FROM.
pub(super) struct Expansion<'a> {
    function: String,
    name: &'a ast::ObjectName,
    arguments: &'a [FunctionArg],
    alias: Option<&'a TableAlias>,
}

impl<'a> Expansion<'a> {
    pub fn of(factor: &'a TableFactor) -> Option<Self> {
        let (name, arguments, alias) = match factor {
            TableFactor::Table { name, alias, args: Some(list), sample: None, .. } => {
                (name, &list.args, alias)
            }
            TableFactor::Function { name, args, alias, .. } => (name, args, alias),
            TableFactor::TableFunction {
                expr: ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }),
                alias,
            } => (name, &list.args, alias),
            _ => return None,
        };
        let function = spelled(name.0.last()?.as_ident()?);
        let is_ours = function == "FLATTEN" || function == "SPLIT_TO_TABLE";
        is_ours.then_some(Self { function, name, arguments, alias: alias.as_ref() })
    }
}

impl Binder<'_> {
    /// The rows of `left`, each joined to the rows that the call makes of it.
    pub(super) fn expand(
        &mut self,
        left: Relation,
        kind: JoinType,
        call: &Expansion,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let condition = match (kind, constraint) {
            (JoinType::Inner, JoinConstraint::None) => None,
            (JoinType::Inner, JoinConstraint::On(condition)) => Some(condition),
            _ => {
                return Err(Error::unsupported(format!(
                    "an outer, natural or USING join with {}",
                    call.function
                )));
            }
        };
        let joined = self.nested(|binder| binder.expanded(left, call));
        let joined = joined.map_err(|error| error.at(call.name.span().start))?;
        let condition = condition
            .map(|on| self.with_columns(&joined.attributes, |binder| binder.plain_condition(on, "ON")))
            .transpose()?;
        joined.filtered(condition)
    }

    fn expanded(&mut self, left: Relation, call: &Expansion) -> Result<Relation> {
        let splits = call.function == "SPLIT_TO_TABLE";
        let (input, options) = self.with_columns(&left.attributes, |binder| match splits {
            true => Ok((binder.pieces(call.arguments)?, Flatten::default())),
            false => binder.flatten_arguments(call.arguments),
        })?;
        if input.expr.contains_outer() {
            return Err(unsupported_subquery());
        }
        let input = input.convert(&Type::variant(), Conversion::Cast, &self.context)?;
        let input = followed(input, path::parse(&options.path)?);

        // The optimiser drops the numbering and the copies of the input, unless SEQ or THIS is read.
        let sequence = self.fresh("sequence");
        let (plan, mut added) = self.extend(numbered(left.plan, &sequence)?, vec![input.expr])?;
        let whole = Value::new(added.pop().unwrap_or_default(), input.ty);
        let (plan, lists) = self.extend(plan, vec![options.entries(whole.clone()).expr])?;
        let unnested = lists.iter().filter_map(Expr::try_as_col).cloned().collect();
        let plan =
            LogicalPlanBuilder::from(plan).unnest_columns_with_options(unnested, UnnestOptions::new())?;
        let entry = Value::new(lists.into_iter().next().unwrap_or_default(), entry_type());

        let sequence = Value::new(Expr::Column(sequence), arrow::datatypes::DataType::UInt64.into());
        let mut columns = vec![("SEQ", sequence.cast(&Type::INTEGER))];
        let (index, value) = (Part::Index.of(&entry), Part::Value.of(&entry));
        if splits {
            columns.push(("INDEX", Arithmetic::Add.apply(&index, &Value::constant(1_i64), &self.context)?));
            columns.push(("VALUE", value.convert(&Type::TEXT, Conversion::Cast, &self.context)?));
        } else {
            columns.extend([("KEY", Part::Key.of(&entry)), ("PATH", Part::Path.of(&entry))]);
            columns.extend([("INDEX", index), ("VALUE", value), ("THIS", container(&whole, &entry))]);
        }
        let exprs = columns.iter().map(|(_, value)| value.expr.clone()).collect();
        let (plan, exprs) = self.extend(plan.build()?, exprs)?;
        let attribute = |((name, value), expr): ((&str, Value), _)| {
            Attribute::new(name.into(), Value::new(expr, value.ty))
        };
        let own = Relation { plan, attributes: columns.into_iter().zip(exprs).map(attribute).collect() };
        let own = own.named(std::slice::from_ref(&call.function)).aliased(call.alias)?;
        Ok(Relation { plan: own.plan, attributes: [left.attributes, own.attributes].concat() })
    }

    fn pieces(&mut self, arguments: &[FunctionArg]) -> Result<Value> {
        let [(None, text), (None, separator)] = arguments_of(arguments)?[..] else {
            return Err(Error::new(code::ARGUMENT_COUNT, "SPLIT_TO_TABLE takes a text and a separator"));
        };
        let values = [self.plain_value(text, "FROM")?, self.plain_value(separator, "FROM")?];
        self.scalar("SPLIT", &values)
    }

    fn flatten_arguments(&mut self, arguments: &[FunctionArg]) -> Result<(Value, Flatten)> {
        let invalid =
            |why: String| Error::new(code::BAD_ARGUMENT, format!("Invalid argument for FLATTEN: {why}."));
        let mut given = [None; PARAMETERS.len()];
        for (position, (name, expr)) in arguments_of(arguments)?.into_iter().enumerate() {
            let at = name.map_or(Some(position), |name| PARAMETERS.iter().position(|known| *known == name));
            let slot = at.and_then(|at| given.get_mut(at)).filter(|slot| slot.is_none());
            *slot.ok_or_else(|| invalid(format!("it takes {}, each once", PARAMETERS.join(", "))))? =
                Some(expr);
        }
        let [input, path, outer, recursive, mode] = given;
        let input = self.plain_value(input.ok_or_else(|| invalid("INPUT is missing".into()))?, "FROM")?;
        if !input.ty.kind().coerces_to(Kind::Variant) {
            return Err(invalid_types("FLATTEN", [&input]));
        }
        let mode = mode.map(|mode| self.text(mode)).transpose()?.map(|mode| mode.to_uppercase());
        let (skips_objects, skips_arrays) = match mode.as_deref() {
            None | Some("BOTH") => (false, false),
            Some("ARRAY") => (true, false),
            Some("OBJECT") => (false, true),
            Some(other) => return Err(invalid(format!("MODE '{other}' is not OBJECT, ARRAY or BOTH"))),
        };
        let path = path.map(|path| self.text(path)).transpose()?.unwrap_or_default();
        let (is_outer, is_recursive) = (self.is_set(outer)?, self.is_set(recursive)?);
        Ok((input, Flatten { path, is_outer, is_recursive, skips_objects, skips_arrays }))
    }

    fn is_set(&mut self, flag: Option<&ast::Expr>) -> Result<bool> {
        let value = flag.map(|flag| self.constant_as(flag, &Type::BOOLEAN)).transpose()?;
        Ok(value == Some(ScalarValue::Boolean(Some(true))))
    }
}
