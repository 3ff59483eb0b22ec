//! The list after SELECT, and the names of its columns.

use arrow::array::StringArray;
use firndb::code;
use firndb::layer::NameMatch;
use sqlparser::ast::{
    self, ExcludeSelectItem, RenameSelectItem, Select, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::limits::check_width;
use super::predicates::unbracketed;
use super::{Binder, Visibility, spelled, unknown_column};
use crate::values::Value;
use crate::{Error, Raise, Result};

impl Binder<'_> {
    pub(super) fn items(&mut self, select: &Select) -> Result<Vec<(String, Value)>> {
        let (mut items, mut typed) = (Vec::new(), None);
        for (index, item) in select.projection.iter().enumerate() {
            match item {
                SelectItem::ExprWithAlias { expr, alias } => {
                    let item = (spelled(alias), self.value(expr)?);
                    self.frame()?.aliases.push(item.clone());
                    items.push(item);
                }
                SelectItem::UnnamedExpr(expr) => items.push(match self.column(unbracketed(expr))? {
                    Some(column) => column,
                    None => {
                        let texts =
                            typed.take().map_or_else(|| self.input.source.select_items(select), Ok)?;
                        (typed.insert(texts)[index].to_uppercase(), self.value(expr)?)
                    }
                }),
                SelectItem::Wildcard(options) => items.extend(self.star(None, options)?),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(table),
                    options,
                ) => items.extend(self.star(Some(table), options)?),
                other => return Err(Error::unsupported(other)),
            }
            check_width(items.len())?;
        }
        self.spend(items.len())?;
        if items.is_empty() {
            return Err(Error::compilation("SELECT with no columns").at(select.select_token.0.span.start));
        }
        Ok(items)
    }

    /// The columns that `*` or `table.*` stands for.
    pub(super) fn star(
        &mut self,
        table: Option<&ast::ObjectName>,
        options: &WildcardAdditionalOptions,
    ) -> Result<Vec<(String, Value)>> {
        let qualifier = table.map(|table| self.parts(table)).transpose()?.unwrap_or_default();
        let shown =
            self.frame()?.under(&qualifier).into_iter().filter(|a| a.visibility != Visibility::Hidden);
        let mut columns: Vec<_> =
            shown.map(|attribute| (attribute.name.clone(), attribute.value.clone())).collect();
        if columns.is_empty() && !qualifier.is_empty() {
            let message = format!("Object '{}' does not exist or not authorized.", qualifier.join("."));
            return Err(Error::new(code::NOT_FOUND, message).at(options.wildcard_token.0.span.start));
        }
        if let Some(ilike) = &options.opt_ilike {
            let names = StringArray::from_iter_values(columns.iter().map(|(name, _)| name));
            let matches =
                arrow::compute::ilike(&names, &StringArray::new_scalar(ilike.pattern.replace('\\', "\\\\")))?;
            let mut matches = matches.values().iter();
            columns.retain(|_| matches.next() == Some(true));
        }
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        for name in excluded {
            columns.remove(position(&columns, &self.parts(name)?.pop().unwrap_or_default())?);
        }
        for replaced in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let at = position(&columns, &spelled(&replaced.column_name))?;
            columns[at].1 = self.value(&replaced.expr)?;
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(rename)) => std::slice::from_ref(rename),
            Some(RenameSelectItem::Multiple(renames)) => renames,
            None => &[],
        };
        let places = renamed.iter().map(|rename| position(&columns, &spelled(&rename.ident)));
        for (at, rename) in places.collect::<Result<Vec<_>>>()?.into_iter().zip(renamed) {
            columns[at].0 = spelled(&rename.alias);
        }
        Ok(columns)
    }
}

fn position(columns: &[(String, Value)], name: &str) -> Result<usize> {
    match NameMatch::find(name, columns.iter().enumerate().map(|(at, (name, _))| (name.as_str(), at))) {
        NameMatch::One(at) => Ok(at),
        NameMatch::None => Err(unknown_column(&[name.to_owned()])),
        NameMatch::Several => {
            Err(Error::new(code::AMBIGUOUS_COLUMN, format!("ambiguous column name '{name}'")))
        }
    }
}
