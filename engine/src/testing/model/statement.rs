//! Each statement twice: as the engine runs it, and as the oracle does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, UInt64Array};

use super::oracle::{Serial, Table};
use super::rows::{Row, from_batch, identified, to_batch, to_batches};
use crate::{Counts, Filter, Result, RowEdit, Transaction};

#[derive(Clone, Debug)]
pub enum Condition {
    Between(i64, i64),
    Among(BTreeSet<i64>),
    ValueIsNot(i64),
    ValueIsNull,
}

impl Condition {
    pub fn filter(&self) -> Filter {
        match self {
            Self::Between(low, high) => Filter::ge("id", *low).and(Filter::le("id", *high)),
            Self::Among(ids) => {
                Filter::is_in("id", Arc::new(Int64Array::from_iter_values(ids.iter().copied())) as ArrayRef)
            }
            Self::ValueIsNot(v) => !Filter::eq("v", *v),
            Self::ValueIsNull => Filter::is_null("v"),
        }
    }

    pub fn holds(&self, row: &Row) -> bool {
        match self {
            Self::Between(low, high) => (low..=high).contains(&&row.id),
            Self::Among(ids) => ids.contains(&row.id),
            Self::ValueIsNot(v) => row.v.is_some_and(|own| own != *v),
            Self::ValueIsNull => row.v.is_none(),
        }
    }
}

pub enum Statement {
    Append(Vec<Row>),
    Overwrite(Vec<Row>),
    Truncate,
    Delete(Condition),
    /// Sets `v`.
    Update(Condition, Option<i64>),
    Merge {
        key: &'static str,
        rows: Vec<Row>,
        mirror: bool,
    },
    /// Rows are named by the `id` that they have before it.
    Edit {
        deletes: Vec<i64>,
        updates: Vec<(i64, Row)>,
        inserts: Vec<Row>,
    },
}

impl Statement {
    pub fn run(&self, tx: &mut Transaction, table: &str) -> Result<Counts> {
        match self {
            Self::Append(rows) => tx.append(table, to_batches(rows)),
            Self::Overwrite(rows) => tx.overwrite(table, to_batches(rows)),
            Self::Truncate => tx.truncate(table),
            Self::Delete(condition) => tx.delete(table, condition.filter()),
            Self::Update(condition, v) => tx.update(table, condition.filter(), |old| {
                let new: Vec<_> = from_batch(old).into_iter().map(|row| Row { v: *v, ..row }).collect();
                Ok(to_batch(&new).project(&[2]).unwrap())
            }),
            Self::Merge { key, rows, mirror: false } => tx.merge(table, &[key], to_batches(rows)),
            Self::Merge { key, rows, mirror: true } => tx.mirror(table, &[key], to_batches(rows)),
            Self::Edit { deletes, updates, inserts } => {
                let rows = identified(tx.scan(table)?.with_row_ids());
                let row_ids: BTreeMap<_, _> =
                    rows.into_iter().map(|(row_id, row)| (row.id, row_id)).collect();
                let of = |ids: &[i64]| UInt64Array::from_iter_values(ids.iter().map(|id| row_ids[id]));
                let (updated, values): (Vec<_>, Vec<_>) = updates.iter().copied().unzip();
                let (early, late) = (..updated.len() / 2, updated.len() / 2..);
                let edits = [
                    RowEdit::Update(of(&updated[early]), to_batch(&values[early])),
                    RowEdit::Insert(to_batch(inserts)),
                    RowEdit::Delete(of(deletes)),
                    RowEdit::Update(of(&updated[late.clone()]), to_batch(&values[late])),
                ];
                tx.edit_rows(table, None, edits.map(Ok))
            }
        }
    }

    pub fn apply(&self, table: &mut Table, mut next_serial: impl FnMut() -> Serial) {
        let before = std::rc::Rc::clone(&table.rows);
        let by_id = || before.iter().map(|(serial, row)| (row.id, *serial)).collect::<BTreeMap<_, _>>();
        table.effect.has_replaced |=
            matches!(self, Self::Truncate | Self::Overwrite(_) | Self::Merge { mirror: true, .. });
        match self {
            Self::Append(rows) => rows.iter().for_each(|row| table.insert(next_serial(), *row)),
            Self::Truncate => before.keys().for_each(|serial| table.delete(*serial)),
            Self::Overwrite(rows) => {
                before.keys().for_each(|serial| table.delete(*serial));
                rows.iter().for_each(|row| table.insert(next_serial(), *row));
            }
            Self::Delete(condition) => {
                before
                    .iter()
                    .filter(|(_, row)| condition.holds(row))
                    .for_each(|(serial, _)| table.delete(*serial));
            }
            Self::Update(condition, v) => {
                for (serial, row) in before.iter().filter(|(_, row)| condition.holds(row)) {
                    table.update(*serial, Row { v: *v, ..*row });
                }
            }
            Self::Merge { rows, mirror, .. } => {
                let mut unmatched = by_id();
                for row in rows {
                    match unmatched.remove(&row.id) {
                        Some(serial) if *mirror && before[&serial] == *row => {}
                        Some(serial) => table.update(serial, *row),
                        None => table.insert(next_serial(), *row),
                    }
                }
                table.effect.has_merged |= !rows.is_empty();
                unmatched.into_values().filter(|_| *mirror).for_each(|serial| table.delete(serial));
            }
            Self::Edit { deletes, updates, inserts } => {
                let serials = by_id();
                deletes.iter().for_each(|id| table.delete(serials[id]));
                updates.iter().for_each(|(id, row)| table.update(serials[id], *row));
                inserts.iter().for_each(|row| table.insert(next_serial(), *row));
            }
        }
    }
}
