//! The calls that follow constant paths in a column: one path alone, or several together.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Column;
use datafusion::logical_expr::Expr;

use super::finder::Finder;
use super::path::{self, Step};
use super::{Holds, texts};
use crate::Result;
use crate::values::{Kernel, Type, Value};

/// The name of a call that follows one path is this, and then the path.
const ONE_PATH: &str = "get_path:";

/// Follows the steps in each row of a VARIANT.
pub(crate) fn followed(variant: Value, steps: Vec<Step>) -> Value {
    if steps.is_empty() {
        return variant;
    }
    let (name, finder) = (format!("{ONE_PATH}{}", path::spelled(&steps)), Finder::new(vec![steps]));
    variant.map(name, Type::variant(), move |array| Ok(as_variant(&find_all(&finder, 1, array)?[0])))
}

/// For each of the finder's `count` paths, a column of the JSON that it leads to.
fn find_all(finder: &Finder, count: usize, array: &dyn Array) -> Result<Vec<ArrayRef>> {
    let values = texts(array)?;
    // No part is longer than its value, so no column can outgrow its offsets.
    let mut columns: Vec<_> = (0..count).map(|_| StringBuilder::with_capacity(values.len(), 0)).collect();
    let mut pass = finder.pass();
    for value in &values {
        for (column, part) in columns.iter_mut().zip(pass.find(value)?) {
            column.append_option(part);
        }
    }
    Ok(columns.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect())
}

fn as_variant(json: &ArrayRef) -> ArrayRef {
    Holds::Variant.array(json.as_string().clone())
}

/// The column and the path, if this very node follows one constant path into a column.
fn path_of(expr: &Expr) -> Option<(&Column, &str)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    Some((call.args.first()?.try_as_col()?, call.name().strip_prefix(ONE_PATH)?))
}

/// The paths that a plan has into one column, to be followed together.
pub struct SharedPaths {
    column: Column,
    spellings: Vec<String>,
    paths: Vec<Vec<Step>>,
}

impl SharedPaths {
    /// No paths yet.
    pub fn new(column: Column) -> Self {
        Self { column, spellings: Vec::new(), paths: Vec::new() }
    }

    /// The column into which this very node of an expression follows a constant path.
    pub fn column_of(expr: &Expr) -> Option<&Column> {
        path_of(expr).map(|(column, _)| column)
    }

    fn own_path<'a>(&self, expr: &'a Expr) -> Option<&'a str> {
        path_of(expr).filter(|(column, _)| **column == self.column).map(|(_, path)| path)
    }

    /// Says whether the node is a path into the column, and adds it if so.
    pub fn add(&mut self, expr: &Expr) -> bool {
        let Some(spelling) = self.own_path(expr) else { return false };
        if self.spellings.iter().all(|known| known != spelling) {
            let Ok(steps) = path::parse(spelling) else { return false };
            self.spellings.push(spelling.to_owned());
            self.paths.push(steps);
        }
        true
    }

    /// The call that follows all the paths. It gives a struct with a field for each.
    pub fn followed(&self) -> Expr {
        let (name, finder) = (format!("get_paths{:?}", self.spellings), Finder::new(self.paths.clone()));
        let fields: Fields =
            (0..self.paths.len()).map(|at| Field::new(at.to_string(), DataType::Utf8, true)).collect();
        let (column, result) = (Expr::Column(self.column.clone()), DataType::Struct(fields.clone()));
        let call = Kernel::call(name, [column], result.into(), move |arrays| {
            let columns = find_all(&finder, fields.len(), &arrays[0])?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?))
        });
        call.expr
    }

    /// If the node is one of the paths, the same value as a pick from `parts`, a column that [`Self::followed`] gave.
    pub fn picked(&self, expr: &Expr, parts: &Column) -> Option<Expr> {
        let spelling = self.own_path(expr)?;
        let at = self.spellings.iter().position(|known| known == spelling)?;
        let pick = move |arrays: &[ArrayRef]| Ok(as_variant(arrays[0].as_struct().column(at)));
        Some(Kernel::call(format!("part_{at}"), [Expr::Column(parts.clone())], Type::variant(), pick).expr)
    }
}
