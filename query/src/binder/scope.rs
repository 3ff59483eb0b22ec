//! What a name in an expression means.

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, out_ref_col};
use firndb::layer::NameMatch;
use firndb::{Name, code};
use sqlparser::ast::NamedWindowDefinition;

use super::Binder;
use super::grouping::has_aggregate;
use super::relation::{Attribute, Visibility};
use crate::error::unsupported_subquery;
use crate::values::Value;
use crate::{Error, Raise, Result};

/// The names that one SELECT brings into scope.
#[derive(Default)]
pub(super) struct Frame {
    pub attributes: Vec<Attribute>,
    /// The items so far that have an alias.
    pub aliases: Vec<(String, Value)>,
    pub precedence: Precedence,
    pub windows: Vec<NamedWindowDefinition>,
    /// The column that numbers the rows of FROM, once SEQ4 or its kin has asked for it.
    pub sequence: Option<Column>,
}

/// Which is meant when an alias and a column have one name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Precedence {
    #[default]
    Columns,
    AliasesOfAggregates,
    Aliases,
}

impl Frame {
    pub fn of(attributes: Vec<Attribute>) -> Self {
        Self { attributes, ..Self::default() }
    }

    /// The columns that `qualifier` leaves to choose from.
    pub fn under(&self, qualifier: &[String]) -> Vec<&Attribute> {
        let ending = |same: fn(&str, &str) -> bool| -> Vec<_> {
            let is_under = |attribute: &&Attribute| {
                let mut own = attribute.relation.iter().rev();
                qualifier.iter().rev().all(|part| own.next().is_some_and(|own| same(own, part)))
                    && !(qualifier.is_empty() && attribute.visibility == Visibility::Qualified)
            };
            self.attributes.iter().filter(is_under).collect()
        };
        Some(ending(|own, part| own == part))
            .filter(|exact| !exact.is_empty())
            .unwrap_or_else(|| ending(Name::same_but_for_case))
    }

    fn column(&self, qualifier: &[String], name: &str) -> NameMatch<&Attribute> {
        let candidates = self.under(qualifier);
        // `$1` is the first column.
        if let Some(position) = name.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok()) {
            let mut shown = candidates.iter().filter(|attribute| attribute.visibility != Visibility::Hidden);
            return position
                .checked_sub(1)
                .and_then(|index| shown.nth(index))
                .map_or(NameMatch::None, |a| NameMatch::One(*a));
        }
        NameMatch::find(name, candidates.iter().map(|attribute| (attribute.name.as_str(), *attribute)))
    }
}

impl Binder<'_> {
    pub(super) fn frame(&mut self) -> Result<&mut Frame> {
        self.frames.last_mut().ok_or_else(|| Error::compilation("This needs a SELECT around it."))
    }

    /// Binds with these columns in scope.
    pub fn with_columns<T>(
        &mut self,
        attributes: &[Attribute],
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.frames.push(Frame::of(attributes.to_vec()));
        let bound = bind(self);
        self.frames.pop();
        bound
    }

    /// The column or alias with this name, under its own name.
    pub(super) fn find_column(&mut self, parts: &[String]) -> Result<Option<(String, Value)>> {
        if let Some(argument) = self.function_parameter(parts)? {
            return Ok(Some(argument));
        }
        let Some((name, qualifier)) = parts.split_last() else { return Ok(None) };
        let ambiguous =
            || Error::new(code::AMBIGUOUS_COLUMN, format!("ambiguous column name '{}'", parts.join(".")));
        for (distance, frame) in self.frames.iter().rev().enumerate() {
            let column = frame.column(qualifier, name);
            let aliases = frame.aliases.iter().filter(|_| distance == 0 && qualifier.is_empty());
            let has_priority = |value: &Value| match frame.precedence {
                Precedence::Columns => false,
                Precedence::AliasesOfAggregates => has_aggregate(&value.expr),
                Precedence::Aliases => true,
            };
            match (column, NameMatch::find(name, aliases.map(|alias| (alias.0.as_str(), alias)))) {
                (column, NameMatch::One(alias))
                    if matches!(column, NameMatch::None) || has_priority(&alias.1) =>
                {
                    let alias = alias.clone();
                    return self.spend_copies(&alias.1.expr, 1).map(|()| Some(alias));
                }
                (NameMatch::One(_), _) if distance > 1 => return Err(unsupported_subquery()),
                (NameMatch::One(Attribute { name, value, .. }), _) => {
                    let expr = match &value.expr {
                        Expr::Column(column) if distance > 0 => {
                            out_ref_col(value.ty.arrow.clone(), column.clone())
                        }
                        own => own.clone(),
                    };
                    return Ok(Some((name.clone(), Value::new(expr, value.ty.clone()))));
                }
                (NameMatch::Several, _) | (_, NameMatch::Several) => return Err(ambiguous()),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// The error for a name that means no column.
pub fn unknown_column(parts: &[String]) -> Error {
    Error::new(code::UNKNOWN_COLUMN, format!("invalid identifier '{}'", parts.join(".")))
}
