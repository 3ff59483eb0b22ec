//! Chooses a new column's type: the narrowest that loses nothing of any value seen.
//!
//! Each value has a shape, and two shapes join into the narrowest that holds both. Text holds
//! everything. Joining doesn't depend on order, so chunks are surveyed apart and joined after.

use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{Datelike, NaiveTime, Timelike};

use super::moment::{DateOrder, Moment, parse_time};
use super::number::{DecimalMark, Number, non_finite};
use crate::input::cells::{Cell, Form};
use crate::input::json;

/// JSON that is deeper or wider than this is kept as text.
const DEEPEST: usize = 16;
const MOST_FIELDS: usize = 512;

/// Numbers with more decimal places than this were printed from floats, if floats give them back.
const MOST_PLACES: usize = 12;

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::input) enum Shape {
    /// Only NULLs so far.
    #[default]
    Unknown,
    Boolean,
    Number(Digits),
    Moment(Clock),
    Time {
        nanos: bool,
    },
    List(Box<Shape>),
    Struct(Vec<(String, Shape)>),
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::input) struct Digits {
    whole: usize,
    places: usize,
    beyond_integer: bool,
    beyond_float: bool,
    /// An exponent, NaN or an infinity.
    needs_float: bool,
    /// False for a column of nothing but words such as `Nan`.
    any_finite: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::input) struct Clock {
    has_time: bool,
    has_offset: bool,
    nanos: bool,
    /// Outside the years that 64 bits of nanoseconds span.
    distant: bool,
}

impl Shape {
    pub(super) fn of(cell: &Cell<'_>, mark: DecimalMark, order: DateOrder) -> Self {
        match (cell.form, cell.value()) {
            (Form::Json | Form::JsonString, _) => Self::of_json(cell, 0),
            (_, None) => Self::Unknown,
            (_, Some(text)) => Self::of_number(text, mark)
                .or_else(|| Self::of_moment(text, Some(order)))
                .or_else(|| Self::of_word(text))
                .unwrap_or(Self::Text),
        }
    }

    fn of_json(cell: &Cell<'_>, depth: usize) -> Self {
        let text = &*cell.text;
        let shape = match (cell.form, text.bytes().next()) {
            (Form::Null, _) => Some(Self::Unknown),
            (Form::JsonString, _) if matches!(text, "NaN" | "Infinity" | "-Infinity") => Self::of_word(text),
            (Form::JsonString, _) if text.as_bytes().get(4) == Some(&b'-') => Self::of_moment(text, None),
            (Form::JsonString, _) => None,
            (_, Some(b'[' | b'{')) if depth == DEEPEST => None,
            (_, Some(b'[')) => json::items(text).map(|items| {
                let mut shape = Self::Unknown;
                items.iter().for_each(|item| shape.join(Self::of_json(item, depth + 1)));
                Self::List(Box::new(shape))
            }),
            (_, Some(b'{')) => json::members(text).map(|members| {
                let fields =
                    members.iter().map(|(key, cell)| (key.to_string(), Self::of_json(cell, depth + 1)));
                let mut shape = Self::Struct(Vec::new());
                shape.join(Self::Struct(fields.collect()));
                shape
            }),
            _ => Self::of_number(text, DecimalMark::Point).or_else(|| Self::of_word(text)),
        };
        shape.unwrap_or(Self::Text)
    }

    fn of_number(text: &str, mark: DecimalMark) -> Option<Self> {
        let number = Number::parse(text, mark)?;
        if number.has_leading_zeros() || number.may_be_code {
            return Some(Self::Text);
        }
        let is_long = number.whole.len() > 18;
        Some(Self::Number(Digits {
            whole: number.whole.len(),
            places: number.fraction.len(),
            beyond_integer: is_long && number.scaled(0).is_none_or(|value| i64::try_from(value).is_err()),
            beyond_float: !number.survives_as_float(),
            needs_float: number.exponent.is_some(),
            any_finite: true,
        }))
    }

    fn of_moment(text: &str, order: Option<DateOrder>) -> Option<Self> {
        let has_nanos = |time: NaiveTime| !time.nanosecond().is_multiple_of(1000);
        let Some(moment) = Moment::parse(text, order) else {
            // Without seconds, 10:30 may as well be a score or a length of time.
            let time = parse_time(text).filter(|_| text.matches(':').count() == 2)?;
            return Some(Self::Time { nanos: has_nanos(time) });
        };
        Some(Self::Moment(Clock {
            has_time: moment.time.is_some(),
            has_offset: moment.offset.is_some(),
            nanos: moment.time.is_some_and(has_nanos),
            distant: !(1678..2262).contains(&moment.date.year()),
        }))
    }

    fn of_word(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return Some(Self::Boolean);
        }
        non_finite(text).map(|_| Self::Number(Digits { needs_float: true, ..Digits::default() }))
    }

    /// Widens this shape to hold `other` too.
    pub fn join(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Unknown) | (Self::Boolean, Self::Boolean) => {}
            (Self::Unknown, other) => *self = other,
            (Self::Number(digits), Self::Number(other)) => {
                digits.whole = digits.whole.max(other.whole);
                digits.places = digits.places.max(other.places);
                digits.beyond_integer |= other.beyond_integer;
                digits.beyond_float |= other.beyond_float;
                digits.needs_float |= other.needs_float;
                digits.any_finite |= other.any_finite;
            }
            (Self::Moment(clock), Self::Moment(other)) if clock.has_offset == other.has_offset => {
                clock.has_time |= other.has_time;
                clock.nanos |= other.nanos;
                clock.distant |= other.distant;
            }
            (Self::Time { nanos }, Self::Time { nanos: other }) => *nanos |= other,
            (Self::List(item), Self::List(other)) => item.join(*other),
            (Self::Struct(fields), Self::Struct(others)) => {
                for (name, shape) in others {
                    if let Some((_, known)) = fields.iter_mut().find(|(known, _)| *known == name) {
                        known.join(shape);
                    } else if fields.len() < MOST_FIELDS {
                        fields.push((name, shape));
                    } else {
                        *self = Self::Text;
                        return;
                    }
                }
            }
            _ => *self = Self::Text,
        }
    }

    pub fn data_type(&self) -> DataType {
        let unit = |nanos| if nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Number(digits) => digits.data_type(),
            Self::Moment(clock) if !clock.has_time => DataType::Date32,
            Self::Moment(clock) if !(clock.nanos && clock.distant) => {
                DataType::Timestamp(unit(clock.nanos), clock.has_offset.then(|| "UTC".into()))
            }
            Self::Time { nanos } => DataType::Time64(unit(*nanos)),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Struct(fields) if !fields.is_empty() => DataType::Struct(
                fields.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect(),
            ),
            _ => DataType::Utf8,
        }
    }
}

impl Digits {
    fn data_type(self) -> DataType {
        if self.any_finite && !self.beyond_float && (self.needs_float || self.places > MOST_PLACES) {
            DataType::Float64
        } else if self.needs_float || self.whole + self.places > 38 {
            DataType::Utf8
        } else if self.places == 0 && !self.beyond_integer {
            DataType::Int64
        } else {
            // The full precision leaves room for the larger values of later imports.
            DataType::Decimal128(38, self.places as i8)
        }
    }
}
