//! The name that a script may have meant, where it has one that means nothing.

use datafusion::logical_expr::lit;
use firndb::{Name, ObjectKind};

use super::Binder;
use crate::values::Value;
use crate::{Error, functions};

/// Longer names get no suggestion, since comparing two takes the product of their lengths.
const LONGEST: usize = 255;
const LONGEST_FUNCTION: usize = 40;

/// The error, with the known name that is nearest to the unknown one if any is near. One slip is allowed in three letters.
pub fn suggesting<'a>(error: Error, unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let (unknown, most) = (unknown.to_uppercase(), (unknown.chars().count() / 3).min(3));
    let comparable = known.into_iter().filter(|name| name.len().max(unknown.len()) <= LONGEST);
    let nearest = comparable.map(|name| (strsim::osa_distance(&unknown, &name.to_uppercase()), name)).min();
    match nearest {
        Some((distance, name)) if distance <= most => error.suggesting(name),
        _ => error,
    }
}

/// Every name that is one slip from this one.
fn slips(name: &str) -> Vec<String> {
    let mut names = Vec::new();
    for at in 0..=name.len() {
        let (before, after) = name.split_at(at);
        let rest = after.get(1..).unwrap_or_default();
        names.push(format!("{before}{rest}"));
        names.extend(rest.get(..1).map(|next| format!("{before}{next}{}{}", &after[..1], &rest[1..])));
        for letter in ('A'..='Z').chain('0'..='9').chain(['_']) {
            names.extend([format!("{before}{letter}{after}"), format!("{before}{letter}{rest}")]);
        }
    }
    names
}

impl Binder<'_> {
    pub(super) fn suggesting_column(&self, error: Error, parts: &[String]) -> Error {
        let Some((name, qualifier)) = parts.split_last() else { return error };
        let columns = self.frames.iter().flat_map(|frame| frame.under(qualifier)).map(|it| it.name.as_str());
        let aliases =
            self.frames.last().filter(|_| qualifier.is_empty()).into_iter().flat_map(|it| &it.aliases);
        suggesting(error, name, columns.chain(aliases.map(|(alias, _)| alias.as_str())))
    }

    /// The error, with the nearest of the names that FROM could have in the same schema.
    pub fn suggesting_table(&self, error: Error, unknown: &Name) -> Error {
        let kinds = [ObjectKind::Table, ObjectKind::View, ObjectKind::Stream, ObjectKind::ExternalTable];
        let names: Vec<_> =
            kinds.into_iter().flat_map(|kind| self.snapshot.objects(kind)).map(|it| it.name()).collect();
        let schema =
            |name: &Name| name.parts().split_last().map(|(_, schema)| schema.join(".").to_uppercase());
        let beside =
            names.iter().filter(|name| schema(name) == schema(unknown) && name.object() != unknown.object());
        suggesting(error, unknown.object(), beside.map(Name::object))
    }

    /// Functions are in no list, so each name that is one slip away is looked up.
    pub(super) fn suggesting_function(&self, error: Error, unknown: &str, arguments: &[Value]) -> Error {
        if !unknown.is_ascii() || unknown.len() > LONGEST_FUNCTION {
            return error;
        }
        let exists = |name: &&String| {
            !matches!(functions::scalar(name, arguments, &self.context), Ok(None))
                || !matches!(functions::over_rows(name, &[], &mut |_, _| Ok(lit(0)), &self.context), Ok(None))
        };
        suggesting(error, unknown, slips(unknown).iter().filter(exists).map(String::as_str))
    }
}
