//! Reading the rows that pass some tests. Once few rows are left, the other columns are decoded only for those.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
use arrow_select::filter::{filter, filter_record_batch};
use firndb_format::log::Column;

use super::TableScan;
use super::access::SPARSE_ONE_IN;
use crate::Result;
use crate::partitions::{Fetch, Selection};

/// A test of one column that the caller makes itself, such as whether a join has a partner for each value.
pub trait Sieve: Send + Sync {
    /// Whether the test is still worth making. If not, every row passes.
    fn is_useful(&self) -> bool;

    /// A bit for each value, which is set if its row passes.
    fn test(&self, values: &ArrayRef) -> BooleanBuffer;
}

/// The rows of a batch that have passed every test so far.
struct Survivors<'a> {
    selections: Vec<Selection>,
    /// Which rows of the selections have passed, unless all have.
    passed: Option<BooleanBuffer>,
    /// The columns that have been decoded, for all the rows of the selections.
    known: Vec<(&'a Column, ArrayRef)>,
}

impl<'a> Survivors<'a> {
    fn test(
        &mut self,
        scan: &TableScan,
        columns: &'a [Column],
        test: impl FnOnce(&[ArrayRef], usize) -> Result<BooleanBuffer>,
    ) -> Result<()> {
        if self.selections.is_empty() {
            return Ok(());
        }
        let fetch = Fetch::new(&scan.store, &self.selections)?;
        let (rows, values) = (fetch.rows, fetch.columns_besides(columns, &self.known)?);
        let matches = test(&values, rows)?;
        let passed = match self.passed.take() {
            Some(earlier) => &earlier & &matches,
            None => matches,
        };
        let is_wanted = |column: &Column| scan.columns.iter().any(|wanted| wanted.id == column.id);
        self.known.extend(columns.iter().zip(values).filter(|(column, _)| is_wanted(column)));
        let count = passed.count_set_bits();
        if count * SPARSE_ONE_IN < rows {
            self.selections = Selection::keep(&self.selections, passed.set_indices());
            let passed = BooleanArray::new(passed, None);
            for (_, values) in &mut self.known {
                *values = filter(values, &passed)?;
            }
        } else if count < rows {
            self.passed = Some(passed);
        }
        Ok(())
    }
}

impl TableScan {
    /// Those rows of the selections that pass the sieves and the filter.
    pub(super) fn read(&self, schema: &SchemaRef, selections: Vec<Selection>) -> Result<RecordBatch> {
        let mut rows = Survivors { selections, passed: None, known: Vec::new() };
        for (column, sieve) in self.sieves.iter().filter(|(_, sieve)| sieve.is_useful()) {
            rows.test(self, std::slice::from_ref(column), |values, _| Ok(sieve.test(&values[0])))?;
        }
        if let Some(predicate) = self.predicate() {
            rows.test(self, &predicate.columns, |values, count| predicate.evaluate(values, count))?;
        }
        if rows.selections.is_empty() {
            return Ok(RecordBatch::new_empty(Arc::clone(schema)));
        }
        let batch = self.fetch(schema, &rows.selections, &rows.known)?;
        Ok(match rows.passed {
            Some(passed) => filter_record_batch(&batch, &BooleanArray::new(passed, None))?,
            None => batch,
        })
    }
}
