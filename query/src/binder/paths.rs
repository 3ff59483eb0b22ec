//! Paths into semi-structured values, and the literals of arrays and objects.

use datafusion::common::ScalarValue;
use sqlparser::ast::{self, DictionaryField, JsonPath, JsonPathElem};

use super::Binder;
use crate::Result;
use crate::values::variant::followed;
use crate::values::variant::path::Step;
use crate::values::{Conversion, Kind, Type, Value, invalid_types};

impl Binder<'_> {
    /// `value:a.b[0]`. Constant steps in a row are taken together, so that nothing between them is copied.
    pub(super) fn path(&mut self, value: &ast::Expr, path: &JsonPath) -> Result<Value> {
        let value = self.value(value)?;
        if !value.ty.kind().is_semi_structured() && !matches!(value.ty.kind(), Kind::Null | Kind::Other) {
            return Err(invalid_types("GET", [&value]));
        }
        let value = value.convert(&Type::variant(), Conversion::Cast, &self.context)?;
        self.along(value, &path.path)
    }

    fn along(&mut self, value: Value, elements: &[JsonPathElem]) -> Result<Value> {
        let mut steps = Vec::new();
        for (at, element) in elements.iter().enumerate() {
            let key = match element {
                JsonPathElem::Dot { key, .. } => Value::constant(key.as_str()),
                JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => self.value(key)?,
            };
            steps.push(match key.as_constant() {
                Some(ScalarValue::Utf8(Some(key))) => Step::Key(key.clone()),
                Some(ScalarValue::Int64(Some(index @ 0..))) => {
                    Step::Index(usize::try_from(*index).unwrap_or(usize::MAX))
                }
                _ => {
                    let value = self.scalar("GET", &[followed(value, steps), key])?;
                    return self.nested(|binder| binder.along(value, &elements[at + 1..]));
                }
            });
        }
        Ok(followed(value, steps))
    }

    /// `{'key': value, …}`
    pub(super) fn object_literal(&mut self, fields: &[DictionaryField]) -> Result<Value> {
        let mut arguments = Vec::new();
        for DictionaryField { key, value } in fields {
            let key = match key.quote_style {
                Some('\'') => Value::constant(key.value.as_str()),
                _ => self.value(&ast::Expr::Identifier(key.clone()))?,
            };
            arguments.extend([key, self.value(value)?]);
        }
        self.scalar("OBJECT_CONSTRUCT", &arguments)
    }
}
