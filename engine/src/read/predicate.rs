//! A [`Filter`] bound to a table's columns. It rules out partitions and blocks by their statistics, and tests rows.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Scalar};
use arrow_buffer::BooleanBuffer;
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_ord::cmp;
use arrow_schema::DataType;
use firndb_format::log::{Column, LivePartition, Partition};
use firndb_format::partition::BLOCK_ROWS;
use firndb_format::values::{Bound, Stats};

use super::filter::{Comparison, Condition};
use super::{Filter, KeySet};
use crate::partitions::{Fetch, Selection, Store};
use crate::state::Table;
use crate::values::shape::is_text;
use crate::values::{Reach, convert};
use crate::{Error, Result};

pub(crate) struct Predicate {
    /// The columns that it reads. Its tests refer to them by index.
    pub columns: Vec<Column>,
    pub(super) root: Test,
}

pub(super) enum Test {
    /// `value` is in the column's type, and `compared` in the form in which it is compared.
    Compare {
        column: usize,
        comparison: Comparison,
        value: ArrayRef,
        compared: Scalar<ArrayRef>,
        bound: Option<Bound>,
    },
    In {
        column: usize,
        values: KeySet,
        negated: bool,
    },
    Null {
        column: usize,
        negated: bool,
    },
    All(Vec<Test>),
    Any(Vec<Test>),
}

const NEVER: Test = Test::Any(Vec::new());

impl Predicate {
    pub fn bind(filter: &Filter, table: &Table) -> Result<Self> {
        let mut columns = Vec::new();
        let root = Test::bind(&filter.0, table, &mut columns)?;
        Ok(Self { columns, root })
    }

    /// Whether the log's statistics leave it possible that a row of the partition matches.
    pub fn may_match(&self, partition: &Partition) -> Result<bool> {
        let stats =
            self.columns.iter().map(|column| Ok(Store::logged_summary(partition, column)?.map(|s| s.stats)));
        let stats = stats.collect::<Result<Vec<_>>>()?;
        Ok(self.root.may_match(&|column| stats[column].as_ref()))
    }

    /// The live rows in those blocks of the partition that may hold a match.
    pub fn candidates(&self, store: &Store, live: &LivePartition) -> Result<Selection> {
        let partition = &live.partition;
        if !self.may_match(partition)? {
            return Ok(Selection::at(Arc::clone(partition), []));
        }
        if partition.is_inline() || self.columns.is_empty() {
            return Ok(Selection::live(live));
        }
        let file = store.open(partition)?;
        let stats = self.columns.iter().map(|column| match file.summary(column) {
            Some(_) => file.named(file.reader.block_stats(column.id)),
            None => Ok(Vec::new()),
        });
        let stats = stats.collect::<Result<Vec<_>>>()?;
        let mut positions = crate::state::live_positions(live);
        for (block, start) in (0..partition.rows).step_by(BLOCK_ROWS as usize).enumerate() {
            if !self.root.may_match(&|column| stats[column].get(block)) {
                positions.remove_range(start..start + BLOCK_ROWS);
            }
        }
        Ok(Selection::of(Arc::clone(partition), &positions))
    }

    /// Which rows match, given the values of [`Self::columns`].
    pub fn evaluate(&self, values: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        self.root.evaluate(values, rows)
    }

    /// The rows of `selections` that match.
    pub fn select(&self, store: &Store, selections: Vec<Selection>) -> Result<Vec<Selection>> {
        if matches!(&self.root, Test::All(all) if all.is_empty()) {
            return Ok(selections);
        }
        let fetch = Fetch::new(store, &selections)?;
        let matches = self.evaluate(&fetch.columns(&self.columns)?, fetch.rows)?;
        Ok(Selection::narrow(&selections, |row| matches.value(row)))
    }
}

impl Test {
    fn bind(condition: &Condition, table: &Table, columns: &mut Vec<Column>) -> Result<Self> {
        let mut find = |name: &str| {
            let (_, column) = table.column(name)?;
            let index = columns.iter().position(|used| used.id == column.id).unwrap_or(columns.len());
            if index == columns.len() {
                columns.push(column.clone());
            }
            Ok::<_, Error>((index, column))
        };
        Ok(match condition {
            Condition::Compare(name, comparison, value) => {
                let (index, column) = find(name)?;
                if value.len() != 1 || column.field.data_type().is_nested() {
                    return Err(Error::invalid(format!(
                        "A filter compares a plain column with one value; {name} isn't"
                    )));
                }
                let value = literal(value, column)?;
                if value.logical_null_count() > 0 {
                    return Ok(NEVER);
                }
                let (bound, compared) = (Bound::of(&value, 0), Scalar::new(comparable(&value)?));
                Self::Compare { column: index, comparison: *comparison, value, compared, bound }
            }
            Condition::In { column, values, negated } => {
                let (index, column) = find(column)?;
                let values = literal(values, column)?;
                if *negated && values.logical_null_count() > 0 {
                    return Ok(NEVER);
                }
                Self::In { column: index, values: KeySet::new(vec![values])?, negated: *negated }
            }
            Condition::Null { column, negated } => Self::Null { column: find(column)?.0, negated: *negated },
            Condition::All(all) => {
                Self::All(all.iter().map(|c| Self::bind(c, table, columns)).collect::<Result<_>>()?)
            }
            Condition::Any(any) => {
                Self::Any(any.iter().map(|c| Self::bind(c, table, columns)).collect::<Result<_>>()?)
            }
        })
    }

    /// False only if no row with these statistics can match.
    fn may_match<'a>(&self, stats_of: &impl Fn(usize) -> Option<&'a Stats>) -> bool {
        match self {
            Self::All(all) => all.iter().all(|test| test.may_match(stats_of)),
            Self::Any(any) => any.iter().any(|test| test.may_match(stats_of)),
            Self::Null { column, negated: false } => stats_of(*column).is_none_or(|stats| stats.nulls > 0),
            Self::Null { column, .. } | Self::In { column, negated: true, .. } => {
                stats_of(*column).is_none_or(|stats| stats.nulls < stats.rows)
            }
            Self::In { column, values, .. } => {
                stats_of(*column).is_none_or(|stats| values.may_meet(0, stats))
            }
            Self::Compare { column, comparison, bound, .. } => stats_of(*column).is_none_or(|stats| {
                let against =
                    |end: &Option<Bound>| end.as_ref().zip(bound.as_ref()).and_then(|(a, b)| a.compare(b));
                let (min, max) = (against(&stats.min), against(&stats.max));
                stats.nulls < stats.rows
                    && match comparison {
                        Comparison::Equal => {
                            min.is_none_or(Ordering::is_le) && max.is_none_or(Ordering::is_ge)
                        }
                        Comparison::NotEqual => {
                            min.is_none_or(Ordering::is_ne) || max.is_none_or(Ordering::is_ne)
                        }
                        Comparison::Less => min.is_none_or(Ordering::is_lt),
                        Comparison::AtMost => min.is_none_or(Ordering::is_le),
                        Comparison::Greater => max.is_none_or(Ordering::is_gt),
                        Comparison::AtLeast => max.is_none_or(Ordering::is_ge),
                    }
            }),
        }
    }

    fn evaluate(&self, values: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let present = |column: usize| {
            values[column].logical_nulls().map_or_else(|| BooleanBuffer::new_set(rows), |n| n.into_inner())
        };
        Ok(match self {
            Self::All(all) => all.iter().try_fold(BooleanBuffer::new_set(rows), |so_far, test| {
                test.evaluate(values, rows).map(|next| &so_far & &next)
            })?,
            Self::Any(any) => any.iter().try_fold(BooleanBuffer::new_unset(rows), |so_far, test| {
                test.evaluate(values, rows).map(|next| &so_far | &next)
            })?,
            Self::Null { column, negated: true } => present(*column),
            Self::Null { column, negated: false } => !&present(*column),
            Self::In { column, values: list, negated } => {
                let found = list.find(std::slice::from_ref(&values[*column]))?;
                &present(*column) & &found.iter().map(|found| found.is_some() != *negated).collect()
            }
            Self::Compare { column, comparison, compared, .. } => {
                let compare = match comparison {
                    Comparison::Equal => cmp::eq,
                    Comparison::NotEqual => cmp::neq,
                    Comparison::Less => cmp::lt,
                    Comparison::AtMost => cmp::lt_eq,
                    Comparison::Greater => cmp::gt,
                    Comparison::AtLeast => cmp::gt_eq,
                };
                let outcome: BooleanArray = compare(&comparable(&values[*column])?, compared)?;
                &present(*column) & outcome.values()
            }
        })
    }
}

/// A filter's values in their column's type.
fn literal(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    in_type_of(values, column).map_err(|cause| {
        Error::invalid(format!("A filter on {} has a value that doesn't fit: {cause}", column.field.name()))
    })
}

pub(super) fn in_type_of(values: &ArrayRef, column: &Column) -> Result<ArrayRef, String> {
    let wanted = column.field.data_type();
    match wanted {
        _ if !is_text(values.data_type()) || is_text(wanted) => convert(values, wanted, Reach::SameKind),
        // Parsing would round silently, so the text is parsed to a very wide decimal and then cast exactly.
        _ if wanted.is_numeric() && !wanted.is_floating() => parsed(values, &DataType::Decimal256(76, 38))
            .and_then(|values| convert(&values, wanted, Reach::SameKind)),
        _ => parsed(values, wanted),
    }
}

pub(crate) fn parsed(text: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, String> {
    // Arrow knows zones by name only with a table of them, which the engine is built without.
    if let DataType::Timestamp(unit, Some(zone)) = wanted
        && **zone == *"UTC"
    {
        let instants = parsed(text, &DataType::Timestamp(*unit, Some("+00:00".into())))?;
        return cast(&instants, wanted).map_err(|e| e.to_string());
    }
    cast_with_options(text, wanted, &CastOptions { safe: false, ..CastOptions::default() })
        .map_err(|e| e.to_string())
}

/// Arrow orders floats by their bits, so each zero and each NaN is brought to one pattern.
fn comparable(values: &ArrayRef) -> Result<ArrayRef> {
    if !values.data_type().is_floating() {
        return Ok(Arc::clone(values));
    }
    let floats = cast(values, &DataType::Float64)?;
    let canonical = |value: f64| if value.is_nan() { f64::NAN.abs() } else { value + 0.0 };
    Ok(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical)))
}
