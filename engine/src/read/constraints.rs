//! What a filter says of a key: the values that it fixes the key to, or the ranges that it confines the key to.
//!
//! Every row that matches is among those that these describe. Some others may be too, so the filter is still tested.

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_select::take::take;
use firndb_format::ColumnId;
use firndb_format::log::Column;
use firndb_format::values::{AFTER_ALL, Bound, NULL_KEY, SortKeys, has_order};

use super::filter::Comparison;
use super::predicate::Test;
use super::{KeySet, Predicate};
use crate::Result;
use crate::partitions::joined;

/// Lists of values in several columns multiply. Beyond this many combinations, no more columns are used.
const MOST_COMBINATIONS: usize = 4096;

/// The sort keys from `start` up to, and without, `end`.
#[derive(Clone, Debug)]
pub(crate) struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    pub fn all() -> Self {
        Self { start: Vec::new(), end: vec![AFTER_ALL] }
    }
}

impl Predicate {
    /// The values of `key` that a matching row can have, if the filter lists them.
    pub(super) fn fixed_keys(&self, key: &[Column]) -> Result<Option<KeySet>> {
        let Some(lists) = key.iter().map(|column| self.listed(column.id)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let lists = lists.into_iter().map(joined).collect::<Result<Vec<_>>>()?;
        let count = lists.iter().fold(1, |count: usize, list| count.saturating_mul(list.len()));
        if lists.len() == 1 || count == 1 {
            return KeySet::new(lists).map(Some);
        }
        if count > lists.iter().map(|list| list.len()).fold(MOST_COMBINATIONS, usize::max) {
            return Ok(None);
        }
        let (mut columns, mut period) = (Vec::new(), 1);
        for list in lists {
            let picks =
                UInt32Array::from_iter_values((0..count).map(|row| (row / period % list.len()) as u32));
            columns.push(take(&list, &picks, None)?);
            period *= list.len();
        }
        KeySet::new(columns).map(Some)
    }

    /// The columns whose values the filter lists.
    pub(super) fn fixed_columns(&self) -> Vec<ColumnId> {
        self.columns.iter().map(|column| column.id).filter(|id| self.listed(*id).is_some()).collect()
    }

    /// The ranges of `key` that hold the matching rows, ascending and disjoint, and how many of its columns the filter
    /// confines. There are none to give if it leaves the first column free.
    pub(super) fn ranges(&self, key: &[Column]) -> Result<Option<(Vec<KeyRange>, usize)>> {
        let (mut prefixes, mut fixed) = (vec![Vec::new()], 0);
        let (mut lower, mut upper) = (None, None);
        for column in key.iter().take_while(|column| has_order(column.field.data_type())) {
            let values = self.listed(column.id).map(joined).transpose()?;
            let Some(values) = values.filter(|values| prefixes.len() * values.len() <= MOST_COMBINATIONS)
            else {
                if let Some(at) = self.place_of(column.id) {
                    self.root.tighten(at, &mut lower, &mut upper);
                }
                break;
            };
            let values = SortKeys::of(&[values])?;
            let mut values: Vec<_> = values.iter().filter(|value| **value != [NULL_KEY]).collect();
            values.sort_unstable();
            values.dedup();
            prefixes = prefixes
                .iter()
                .flat_map(|prefix| values.iter().map(|value| [prefix, *value].concat()))
                .collect();
            fixed += 1;
        }
        let confined = fixed + usize::from(lower.is_some() || upper.is_some());
        // No comparison is true of NULL, which sorts last.
        let upper = upper.unwrap_or_else(|| vec![if lower.is_some() { NULL_KEY } else { AFTER_ALL }]);
        let lower = lower.unwrap_or_default();
        let range = |prefix: Vec<u8>| KeyRange {
            start: [&prefix[..], &lower].concat(),
            end: [&prefix[..], &upper].concat(),
        };
        let ranges = prefixes.into_iter().map(range).filter(|range| range.start < range.end);
        Ok((confined > 0).then(|| (ranges.collect(), confined)))
    }

    fn place_of(&self, column: ColumnId) -> Option<usize> {
        self.columns.iter().position(|own| own.id == column)
    }

    fn listed(&self, column: ColumnId) -> Option<Vec<ArrayRef>> {
        self.root.listed(self.place_of(column)?).filter(|lists| !lists.is_empty())
    }
}

impl Test {
    /// Lists of values, one of which the column has in any row that passes.
    fn listed(&self, wanted: usize) -> Option<Vec<ArrayRef>> {
        match self {
            Self::Compare { column, comparison: Comparison::Equal, value, .. } if *column == wanted => {
                Some(vec![value.clone()])
            }
            Self::In { column, values, negated: false } if *column == wanted => Some(values.columns.clone()),
            Self::All(all) => {
                let lists = all.iter().filter_map(|test| test.listed(wanted));
                lists.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>())
            }
            Self::Any(any) => {
                Some(any.iter().map(|test| test.listed(wanted)).collect::<Option<Vec<_>>>()?.concat())
            }
            _ => None,
        }
    }

    /// Moves the ends of a range of one column's sort keys inward, as far as every row that passes allows.
    fn tighten(&self, wanted: usize, lower: &mut Option<Vec<u8>>, upper: &mut Option<Vec<u8>>) {
        match self {
            Self::All(all) => all.iter().for_each(|test| test.tighten(wanted, lower, upper)),
            Self::Compare { column, comparison, bound: Some(bound), .. } if *column == wanted => {
                let end = sort_key(bound, matches!(comparison, Comparison::Greater | Comparison::AtMost));
                match comparison {
                    Comparison::Greater | Comparison::AtLeast => *lower = lower.take().max(Some(end)),
                    Comparison::Less | Comparison::AtMost
                        if upper.as_ref().is_none_or(|upper| end < *upper) =>
                    {
                        *upper = Some(end)
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

/// The place just before all the keys that start with a value, or else just after them.
pub(super) fn sort_key(value: &Bound, is_after: bool) -> Vec<u8> {
    let mut key = Vec::with_capacity(40);
    value.put_sort_key(&mut key);
    key.extend(is_after.then_some(AFTER_ALL));
    key
}
