//! Reading the values of some [`Selection`]s, end to end, in the table's present schema.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, UInt32Array, new_empty_array, new_null_array};
use firndb_format::log::{Body, Column, RowIds};
use firndb_format::{ColumnId, RowId, inline};
use foldhash::HashMap;

use super::{OpenPartition, Selection, Store, joined};
use crate::base::parallel;
use crate::values::in_present_type;
use crate::{Error, ErrorKind, Result};

/// From `PARALLEL_VALUES` values on, a fetch runs on all cores. Each separate range of rows counts as `RANGE_COST_ROWS`
/// more rows.
const PARALLEL_VALUES: usize = 32 << 10;
const RANGE_COST_ROWS: usize = 16;

pub(crate) struct Fetch<'a> {
    groups: Vec<Group<'a>>,
    pub rows: usize,
    cost: usize,
}

/// Selections that are decoded together: one in a file, or consecutive inline ones with the same columns.
struct Group<'a> {
    selections: &'a [Selection],
    values: Values<'a>,
    /// Where the columns are that partial old images lack.
    rest: Option<Rest>,
}

enum Rest {
    File(Arc<OpenPartition>),
    /// The group at this index fetches the same rows of that file, so they are decoded once.
    Group(usize),
}

enum Values<'a> {
    File(Arc<OpenPartition>),
    Inline(Vec<(inline::Rows<'a>, &'a [Range<u32>])>),
}

impl<'a> Fetch<'a> {
    pub fn new(store: &Store, selections: &'a [Selection]) -> Result<Self> {
        let mut groups: Vec<Group<'a>> = Vec::new();
        for (index, selection) in selections.iter().enumerate() {
            let rest =
                selection.partition.rest.as_ref().map(|rest| store.open(rest)).transpose()?.map(Rest::File);
            let Body::Inline(bytes) = &selection.partition.body else {
                let values = Values::File(store.open(&selection.partition)?);
                groups.push(Group { selections: &selections[index..=index], values, rest });
                continue;
            };
            let rows = inline::Rows::parse(bytes).map_err(|error| inline_damage(selection, &error))?;
            match groups.last_mut() {
                Some(Group { selections: run, values: Values::Inline(chunks), rest: None })
                    if rest.is_none()
                        && chunks[0].0.same_layout(&rows)
                        && run[0].partition.is_fresh() == selection.partition.is_fresh() =>
                {
                    *run = &selections[index - run.len()..=index];
                    chunks.push((rows, &selection.ranges));
                }
                _ => {
                    let values = Values::Inline(vec![(rows, &selection.ranges)]);
                    groups.push(Group { selections: &selections[index..=index], values, rest });
                }
            }
        }
        share_rests(&mut groups);
        let rows = selections.iter().map(Selection::rows).sum();
        let cost =
            rows + RANGE_COST_ROWS * selections.iter().map(|selection| selection.ranges.len()).sum::<usize>();
        Ok(Self { groups, rows, cost })
    }

    /// Whether work on this many of the columns is worth spreading over the cores.
    pub fn is_large(&self, columns: usize) -> bool {
        self.cost * columns >= PARALLEL_VALUES
    }

    pub fn columns(&self, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        self.columns_besides(columns, &[])
    }

    /// Like [`columns`](Self::columns), but those that are `known` aren't decoded again.
    pub fn columns_besides(
        &self,
        columns: &[Column],
        known: &[(&Column, ArrayRef)],
    ) -> Result<Vec<ArrayRef>> {
        parallel::map(columns, self.is_large(columns.len()), |column| {
            let known = known.iter().find(|(decoded, _)| decoded.id == column.id);
            known.map_or_else(|| self.column(column), |(_, values)| Ok(Arc::clone(values)))
        })
    }

    pub fn column(&self, column: &Column) -> Result<ArrayRef> {
        if self.groups.is_empty() {
            return Ok(new_empty_array(column.field.data_type()));
        }
        let stored = self.groups.iter().map(|group| group.read(column.id)).collect::<Result<Vec<_>>>()?;
        let chunks = self.groups.iter().zip(&stored).map(|(group, own)| {
            let values = match (own, &group.rest) {
                (None, Some(Rest::Group(index))) => stored[*index].clone(),
                (None, Some(Rest::File(file))) => read_file(file, column.id, &group.selections[0].ranges)?,
                _ => own.clone(),
            };
            let rows = || group.selections.iter().map(Selection::rows).sum();
            values.map_or_else(
                || repeated(column.fill.as_deref(), column, rows()),
                |it| in_present_type(it, column),
            )
        });
        joined(chunks.collect::<Result<_>>()?)
    }

    pub fn row_ids(&self) -> Result<Vec<u64>> {
        let mut ids = Vec::with_capacity(self.rows);
        for group in &self.groups {
            let stored =
                if group.selections[0].partition.is_fresh() { None } else { group.read(ColumnId::ROW_ID)? };
            let stored = stored.as_ref().and_then(|stored| stored.as_primitive_opt::<UInt64Type>());
            let mut stored = stored.map_or(&[][..], |stored| stored.values());
            for selection in group.selections {
                match selection.partition.row_ids {
                    RowIds::Fresh { first } => {
                        for range in &selection.ranges {
                            ids.extend(first.0 + u64::from(range.start)..first.0 + u64::from(range.end));
                        }
                    }
                    RowIds::Stored { base, .. } => {
                        let own = stored.split_off(..selection.rows());
                        let own = own.ok_or_else(|| inline_damage(selection, &"it lacks its row IDs"))?;
                        ids.extend(own.iter().map(|id| {
                            id.checked_sub(RowId::PROVISIONAL.0).map_or(*id, |nth| base.0.wrapping_add(nth))
                        }));
                    }
                }
            }
        }
        Ok(ids)
    }
}

impl Group<'_> {
    fn read(&self, column: ColumnId) -> Result<Option<ArrayRef>> {
        match &self.values {
            Values::File(file) => read_file(file, column, &self.selections[0].ranges),
            Values::Inline(chunks) => {
                inline::read(chunks, column).map_err(|e| inline_damage(&self.selections[0], &e))
            }
        }
    }
}

fn read_file(file: &OpenPartition, column: ColumnId, rows: &[Range<u32>]) -> Result<Option<ArrayRef>> {
    file.reader.column(column).map(|_| file.named(file.reader.read(column, rows))).transpose()
}

/// Lets partial old images take their other columns from the group that fetches their new images, where there is one.
fn share_rests(groups: &mut [Group<'_>]) {
    if groups.iter().all(|group| group.rest.is_none()) {
        return;
    }
    let whole = groups.iter().enumerate().filter(|(_, group)| group.rest.is_none());
    let by_partition: HashMap<_, _> = whole
        .map(|(index, group)| (group.selections[0].partition.id, (index, &group.selections[0])))
        .collect();
    for group in groups {
        let own = &group.selections[0];
        if let Some((index, other)) = own.partition.rest.as_ref().and_then(|rest| by_partition.get(&rest.id))
            && other.ranges == own.ranges
        {
            group.rest = Some(Rest::Group(*index));
        }
    }
}

fn inline_damage(selection: &Selection, cause: &dyn std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Corrupt,
        format!("The log's partition {} can't be read: {cause}", selection.partition.id),
    )
}

/// A column's fill or default in each of some rows.
pub(crate) fn repeated(value: Option<&[u8]>, column: &Column, rows: usize) -> Result<ArrayRef> {
    let Some(fill) = value else { return Ok(new_null_array(column.field.data_type(), rows)) };
    let only_row = 0..1;
    match inline::read(&[(inline::Rows::parse(fill)?, std::slice::from_ref(&only_row))], column.id)? {
        Some(value) => Ok(arrow_select::take::take(
            &in_present_type(value, column)?,
            &UInt32Array::from(vec![0; rows]),
            None,
        )?),
        None => Ok(new_null_array(column.field.data_type(), rows)),
    }
}
