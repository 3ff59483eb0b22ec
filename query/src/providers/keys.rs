//! Narrowing the scan of a table to a lookup of some keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{cast, filter_record_batch, is_not_null};
use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, DFSchema};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, TableScan};

use super::{Origin, Provider};
use crate::Result;

/// A smaller table is as quickly read whole.
const FEWEST_ROWS: usize = 2048;

/// A column of a join's side that is compared, and the index of the comparison.
pub type Key = (Column, usize);

/// Whether this step of a plan reads the rows of the table with this full name.
pub fn scans_table(step: &LogicalPlan, table: &firndb::Name) -> bool {
    let LogicalPlan::TableScan(scan) = step else { return false };
    Provider::of_scan(scan)
        .is_some_and(|it| matches!(it.origin, Origin::Table(_)) && it.label == table.to_string())
}

impl Provider {
    /// The provider that a step of a plan reads, if it is one of Firn's.
    pub fn of_scan(scan: &TableScan) -> Option<Self> {
        let provider: Arc<dyn std::any::Any + Send + Sync> = source_as_provider(&scan.source).ok()?;
        provider.downcast_ref::<Self>().cloned()
    }

    /// The `keys` to look rows up by: one of the table's keys if they cover it, or else all of them if the table is sought.
    pub fn usable_keys(&self, mut keys: Vec<Key>) -> Vec<Key> {
        let Origin::Table(table) = &self.origin else { return Vec::new() };
        keys.sort();
        keys.dedup_by(|later, first| later.0 == first.0);
        let row_id = self.schema.fields().last().filter(|_| table.with_row_ids);
        keys.retain(|(column, _)| row_id.is_none_or(|row_id| *row_id.name() != column.name));
        let is_covered =
            |own: &&Vec<String>| own.iter().all(|name| keys.iter().any(|key| key.0.name == *name));
        let covered = table.keys.iter().find(is_covered);
        let is_worth_it =
            !table.is_looked_up && self.rows.get_value().is_some_and(|rows| *rows >= FEWEST_ROWS);
        keys.retain(|(column, _)| {
            is_worth_it && covered.map_or(table.is_sought, |key| key.contains(&column.name))
        });
        keys
    }

    /// The table, narrowed to the rows that have these values. A value that its column can't hold finds no row, or one
    /// that the join then drops.
    pub fn keyed(&self, keys: &[Key], values: &[ArrayRef], nulls_match: bool) -> Result<Self> {
        let mut keyed = self.clone();
        let Origin::Table(table) = &mut keyed.origin else { return Ok(keyed) };
        let column = |(column, at): &Key| {
            Ok((
                column.name.clone(),
                cast(&values[*at], self.schema.field_with_name(&column.name)?.data_type())?,
            ))
        };
        let mut wanted = RecordBatch::try_from_iter(keys.iter().map(column).collect::<Result<Vec<_>>>()?)?;
        for at in (0..wanted.num_columns()).filter(|_| !nulls_match) {
            wanted = filter_record_batch(&wanted, &is_not_null(wanted.column(at))?)?;
        }
        (table.scan, table.is_looked_up) = (table.scan.clone().matching(&wanted)?, true);
        (keyed.rows, keyed.learned) = (Precision::Inexact(wanted.num_rows()), Arc::default());
        Ok(keyed)
    }
}

/// The column that an expression gives, perhaps renamed or in a wider type.
pub fn column_under(expr: &Expr, schema: &DFSchema) -> Option<Column> {
    let scale = |data_type: &DataType| match data_type {
        DataType::Decimal32(_, scale) | DataType::Decimal64(_, scale) | DataType::Decimal128(_, scale) => {
            Some(*scale)
        }
        other => other.is_integer().then_some(0),
    };
    match expr {
        Expr::Column(column) => Some(column.clone()),
        Expr::Alias(alias) => column_under(&alias.expr, schema),
        Expr::Cast(cast) => {
            let (from, to) = (cast.expr.get_type(schema).ok()?, cast.field.data_type());
            let is_exact = (from.is_string() && to.is_string())
                || scale(&from).zip(scale(to)).is_some_and(|(from, to)| from <= to);
            column_under(&cast.expr, schema).filter(|_| is_exact)
        }
        _ => None,
    }
}
