//! `sequence.NEXTVAL` and GETNEXTVAL.

use std::sync::Arc;

use firndb::{ObjectKind, code};
use sqlparser::ast::{self, FunctionArguments, TableAlias, TableFactor};

use super::{Attribute, Binder, Relation, arguments_of, parts_of_text};
use crate::values::{Kernel, Type, Value};
use crate::{Error, Raise, Result};

const NEXTVAL: &str = "NEXTVAL";

/// The arguments and the alias, if this is `TABLE(GETNEXTVAL(…))`.
pub(super) fn getnextval(factor: &TableFactor) -> Option<(&[ast::FunctionArg], Option<&TableAlias>)> {
    let TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } = factor else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    call.name.to_string().eq_ignore_ascii_case("GETNEXTVAL").then_some((&list.args, alias.as_ref()))
}

impl Binder<'_> {
    /// A new number for each row, if the name is a sequence's with NEXTVAL after it.
    pub(super) fn next_value(&mut self, parts: &[String]) -> Result<Option<(String, Value)>> {
        let Some((_, name)) = parts.split_last().filter(|(last, name)| *last == NEXTVAL && !name.is_empty())
        else {
            return Ok(None);
        };
        let name = self.namespace.qualify(ObjectKind::Sequence, name.to_vec());
        let Some(sequence) = self.environment.find(&self.snapshot, ObjectKind::Sequence, &name)? else {
            return Err(Error::new(
                code::NOT_FOUND,
                format!("Sequence '{name}' does not exist or not authorized."),
            ));
        };
        self.require_trackable(format_args!("the sequence {name}"))?;
        // The cells of VALUES are worked out one by one. Blocks that double keep their commits few.
        let draw = self.environment.numbers(&sequence, self.usage.draws);
        self.usage.draws += 1;
        let body = move |_: &[_], rows| Ok(Arc::new(draw(rows)?) as _);
        Ok(Some((
            NEXTVAL.to_owned(),
            Kernel::call_volatile(self.fresh("nextval").name, [], Type::INTEGER, body),
        )))
    }

    /// The rows of `left`, each with a new number that can be read more than once.
    pub(super) fn with_next_values(
        &mut self,
        left: Relation,
        (arguments, alias): (&[ast::FunctionArg], Option<&TableAlias>),
    ) -> Result<Relation> {
        let miscalled = || Error::new(code::ARGUMENT_COUNT, "GETNEXTVAL takes the name of a sequence");
        let [(None, name)] = arguments_of(arguments)?[..] else { return Err(miscalled()) };
        let parts = [parts_of_text(&name.to_string())?, vec![NEXTVAL.to_owned()]].concat();
        let (name, value) = self.next_value(&parts)?.ok_or_else(miscalled)?;
        let (plan, mut added) = self.extend(left.plan, vec![value.expr])?;
        let attributes = vec![Attribute::new(name, Value::new(added.pop().unwrap_or_default(), value.ty))];
        let own = Relation { plan, attributes }.aliased(alias)?;
        Ok(Relation { plan: own.plan, attributes: [left.attributes, own.attributes].concat() })
    }
}
