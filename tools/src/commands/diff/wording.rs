//! A row that differs, as one line.

use serde_json::Value;

use super::rows::{Cell, Row};
use crate::commands::report::{printable, shortened};

/// The most characters of a value that people are shown, unless they ask for all.
const VALUE_WIDTH: usize = 60;
/// How many characters are kept before the place where two long values part.
const CONTEXT: usize = 20;

pub struct Wording<'a> {
    pub names: &'a [String],
    /// The places of the key's columns among `names`.
    pub key: &'a [usize],
    /// Whether long values are shown whole.
    pub is_whole: bool,
}

impl Wording<'_> {
    pub fn in_words(&self, row: &Row) -> String {
        let cells = row.old.as_deref().or(row.new.as_deref()).unwrap_or_default();
        // A key is never cut, since it is how the row is found again.
        let key = self.key.iter().map(|at| format!("{}={}", self.names[*at], text(&cells[*at])));
        let name = if self.key.is_empty() { format!("row {}", row.id) } else { joined(key, ", ") };
        let values = self.columns_shown(row).map(|at| match (&row.old, &row.new) {
            (Some(old), Some(new)) => format!("{}: {}", self.names[at], self.change(&old[at], &new[at])),
            _ => format!("{}={}", self.names[at], self.cut(text(&cells[at]), 0)),
        });
        printable(format!("{} {name}  {}", change_of(row).0, joined(values, ", ")).trim_end())
    }

    /// The cells are JSON already, and are not parsed again, so that decimals keep their digits.
    pub fn as_json(&self, row: &Row) -> String {
        let object = |cells: &[Cell], places: &[usize]| {
            let member = |at: &usize| {
                format!(
                    "{}:{}",
                    Value::from(self.names[*at].as_str()),
                    cells[*at].as_deref().unwrap_or("null")
                )
            };
            format!("{{{}}}", joined(places.iter().map(member), ","))
        };
        let shown: Vec<_> = self.columns_shown(row).collect();
        let side =
            |cells: &Option<Vec<Cell>>| cells.as_ref().map_or("null".to_owned(), |it| object(it, &shown));
        let key = object(row.old.as_deref().or(row.new.as_deref()).unwrap_or_default(), self.key);
        let (change, id, old, new) = (change_of(row).1, row.id, side(&row.old), side(&row.new));
        format!(r#"{{"change":"{change}","row_id":{id},"key":{key},"old":{old},"new":{new}}}"#)
    }

    /// The cells that changed, or those besides the key of a row that came or went.
    fn columns_shown(&self, row: &Row) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(move |at| match (&row.old, &row.new) {
            (Some(old), Some(new)) => old[*at] != new[*at],
            _ => !self.key.contains(at),
        })
    }

    /// Long values are shown from just before where they part, or else they might look alike.
    fn change(&self, old: &Cell, new: &Cell) -> String {
        let (old, new) = (text(old), text(new));
        let shared = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
        let skipped = if shared + CONTEXT > VALUE_WIDTH { shared - CONTEXT } else { 0 };
        format!("{} → {}", self.cut(old, skipped), self.cut(new, skipped))
    }

    fn cut(&self, value: &str, skipped: usize) -> String {
        match value.char_indices().nth(skipped) {
            _ if self.is_whole => value.to_owned(),
            Some((start, _)) if start > 0 => format!("…{}", shortened(&value[start..], VALUE_WIDTH)),
            _ => shortened(value, VALUE_WIDTH),
        }
    }
}

/// The row's sign, and its word.
fn change_of(row: &Row) -> (char, &'static str) {
    match (&row.old, &row.new) {
        (Some(_), Some(_)) => ('~', "changed"),
        (Some(_), None) => ('-', "removed"),
        (None, _) => ('+', "added"),
    }
}

fn text(cell: &Cell) -> &str {
    cell.as_deref().unwrap_or("NULL")
}

fn joined(parts: impl Iterator<Item = String>, gap: &str) -> String {
    parts.collect::<Vec<_>>().join(gap)
}
