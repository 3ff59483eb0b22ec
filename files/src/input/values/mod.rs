//! From cells of text to typed values.
//!
//! `1,234` and `03/04/2026` each have two readings. A survey reads a column both ways and counts
//! the values, such as `1,5` or `25/12/2026`, that have only one. Those settle the column's
//! [`Spelling`]; where nothing does, a value with two readings is an error.

mod build;
mod moment;
mod nested;
mod number;
mod plain;
mod scalar;
mod shape;

pub(super) use build::{Reading, build};
pub use moment::{DateOrder, parse_instant};
pub use number::DecimalMark;
pub(super) use plain::build_plain;
pub(super) use shape::Shape;

use self::moment::Moment;
use self::number::Number;
use super::cells::{Cell, Form};

/// How a column writes its numbers and dates, as far as is known.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spelling {
    pub mark: Option<DecimalMark>,
    pub order: Option<DateOrder>,
}

impl Spelling {
    pub fn or(self, other: Self) -> Self {
        Self { mark: self.mark.or(other.mark), order: self.order.or(other.order) }
    }
}

/// How many values could be read in one way only.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Clues {
    marks: [u64; 2],
    orders: [u64; 2],
}

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const ORDERS: [DateOrder; 2] = [DateOrder::MonthFirst, DateOrder::DayFirst];

impl Clues {
    pub fn add(&mut self, other: Self) {
        for way in 0..2 {
            self.marks[way] += other.marks[way];
            self.orders[way] += other.orders[way];
        }
    }

    /// The spelling that most clues point to.
    pub fn spelling(self) -> Spelling {
        let winner = |counts: [u64; 2]| (counts != [0, 0]).then_some(usize::from(counts[1] > counts[0]));
        Spelling {
            mark: winner(self.marks).map(|way| MARKS[way]),
            order: winner(self.orders).map(|way| ORDERS[way]),
        }
    }
}

/// What a survey has seen of one column.
#[derive(Clone, Debug, Default)]
pub(super) struct Seen {
    /// The column's shape when read each way: with `MARKS[way]` and `ORDERS[way]`.
    shapes: [Shape; 2],
    pub clues: Clues,
    /// Whether some value was other than text.
    pub any_typed: bool,
    /// The line and the value at which the column became text.
    pub first_text: Option<(u64, String)>,
}

impl Seen {
    pub fn of(cells: &[Cell<'_>], lines: &[u64]) -> Self {
        let mut seen = Self::default();
        for (row, (cell, line)) in cells.iter().zip(lines).enumerate() {
            seen.observe(cell);
            if seen.is_text() {
                // The odd value may be the very first, as in a row of units under the header.
                let mut next = Self::default();
                cells[row + 1..].iter().take(10).for_each(|cell| next.observe(cell));
                seen.any_typed |= next.any_typed && !next.is_text();
                seen.observe_json_dates(&cells[row..]);
                seen.first_text = Some((*line, cell.text.chars().take(100).collect()));
                break;
            }
        }
        seen
    }

    /// JSON's `"25/12/2026"` makes a new column text, but still shows how to fill a column of dates.
    fn observe_json_dates(&mut self, cells: &[Cell<'_>]) {
        let strings =
            cells.iter().filter(|cell| !cell.is_null()).take_while(|cell| cell.form == Form::JsonString);
        for text in strings.filter_map(Cell::value) {
            match ORDERS.map(|order| Moment::parse(text, Some(order)).is_some()) {
                [false, false] => break,
                [true, true] => {}
                [_, is_second] => self.clues.orders[usize::from(is_second)] += 1,
            }
        }
    }

    fn observe(&mut self, cell: &Cell<'_>) {
        let first = Shape::of(cell, MARKS[0], ORDERS[0]);
        let reads_alike = match first {
            _ if matches!(cell.form, Form::Json | Form::JsonString) => true,
            Shape::Number(_) => !cell.text.bytes().any(|byte| matches!(byte, b'.' | b',')),
            Shape::Moment(_) => cell.text.bytes().take(4).all(|byte| byte.is_ascii_digit()),
            _ => first != Shape::Text,
        };
        let second = if reads_alike { first.clone() } else { Shape::of(cell, MARKS[1], ORDERS[1]) };
        match (&first, &second) {
            (Shape::Number(_), Shape::Text) => self.clues.marks[0] += 1,
            // 192.168.100.200 is no evidence of a decimal comma.
            (Shape::Text, Shape::Number(_)) => self.clues.marks[1] += u64::from(cell.text.contains(',')),
            (Shape::Moment(_), Shape::Text) => self.clues.orders[0] += 1,
            (Shape::Text, Shape::Moment(_)) => self.clues.orders[1] += 1,
            _ => {}
        }
        self.any_typed |= !matches!((&first, &second), (Shape::Text, Shape::Text) | (Shape::Unknown, _));
        self.shapes[0].join(first);
        self.shapes[1].join(second);
    }

    /// Adds what was seen of later rows.
    pub fn add(&mut self, later: Self) {
        self.shapes.iter_mut().zip(later.shapes).for_each(|(shape, later)| shape.join(later));
        self.clues.add(later.clues);
        self.any_typed |= later.any_typed;
        self.first_text = self.first_text.take().or(later.first_text);
    }

    /// Whether the column is text whichever way it is read.
    pub fn is_text(&self) -> bool {
        matches!(self.shapes, [Shape::Text, Shape::Text])
    }

    pub fn shape(&self, spelling: Spelling) -> Shape {
        let second = match self.shapes {
            [Shape::Moment(_), _] | [_, Shape::Moment(_)] => spelling.order == Some(ORDERS[1]),
            _ => spelling.mark == Some(MARKS[1]),
        };
        self.shapes[usize::from(second)].clone()
    }
}

pub(super) fn is_number_or_date(text: &str) -> bool {
    (0..2).any(|way| {
        Number::parse(text, MARKS[way]).is_some() || Moment::parse(text, Some(ORDERS[way])).is_some()
    })
}
