//! Dates and times as people write them.

use std::time::SystemTime;

use chrono::{FixedOffset, Month, NaiveDate, NaiveTime};

use super::number::split_digits;

/// Which comes first in a date such as `03/04/2026`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum DateOrder {
    /// 4 March.
    MonthFirst,
    /// 3 April.
    DayFirst,
}

/// A date, perhaps with a time, perhaps with an offset from UTC in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Moment {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    pub offset: Option<i32>,
}

impl Moment {
    /// Without an `order`, dates that depend on one aren't read.
    pub fn parse(text: &str, order: Option<DateOrder>) -> Option<Self> {
        let (date, rest) = year_first(text).or_else(|| year_last(text, order))?;
        if rest.is_empty() {
            return Some(Self { date, time: None, offset: None });
        }
        let (time, rest) = clock(rest.strip_prefix(['T', 't', ' ', ','])?.trim_start())?;
        let offset = if rest.is_empty() { None } else { Some(offset(rest.trim_start())?) };
        Some(Self { date, time: Some(time), offset })
    }
}

/// A date alone means its start, and a time with no offset is in UTC.
pub fn parse_instant(text: &str) -> Option<SystemTime> {
    let Moment { date, time, offset } = Moment::parse(text, None)?;
    let zone = FixedOffset::east_opt(offset.unwrap_or(0))?;
    Some(date.and_time(time.unwrap_or_default()).and_local_timezone(zone).single()?.into())
}

/// A time of day and nothing else.
pub(super) fn parse_time(text: &str) -> Option<NaiveTime> {
    clock(text).filter(|(_, rest)| rest.is_empty()).map(|(time, _)| time)
}

/// Reads a number of `least` to `most` digits.
fn number(text: &str, least: usize, most: usize) -> Option<(u32, &str)> {
    let (digits, rest) = split_digits(text);
    let value = || digits.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    (least..=most).contains(&digits.len()).then(|| (value(), rest))
}

/// `2026-04-03`, `2026/4/3`, and ISO 8601's `+12026-04-03`.
fn year_first(text: &str) -> Option<(NaiveDate, &str)> {
    let (year, rest) =
        text.strip_prefix(['+', '-']).map_or_else(|| number(text, 4, 4), |t| number(t, 4, 6))?;
    let mark = rest.chars().next().filter(|mark| matches!(mark, '-' | '/' | '.'))?;
    // 2026.4.3 is as likely to be a version.
    let least = if mark == '.' { 2 } else { 1 };
    let (month, rest) = number(&rest[1..], least, 2)?;
    let (day, rest) = number(rest.strip_prefix(mark)?, least, 2)?;
    let year = if text.starts_with('-') { -(year as i32) } else { year as i32 };
    Some((NaiveDate::from_ymd_opt(year, month, day)?, rest))
}

/// `03/04/2026`, `03.04.2026`, `3 April 2026`, `03-Apr-2026` and `Apr 3, 2026`.
fn year_last(text: &str, order: Option<DateOrder>) -> Option<(NaiveDate, &str)> {
    let (day, month, rest) = if let Some((month, rest)) = month_name(text) {
        let (day, rest) = number(rest.strip_prefix(' ')?, 1, 2)?;
        (day, month, rest.trim_start_matches(',').strip_prefix(' ')?)
    } else {
        let (first, rest) = number(text, 1, 2)?;
        let mark = rest.chars().next().filter(|mark| matches!(mark, '-' | '/' | '.' | ' '))?;
        if let Some((month, rest)) = month_name(&rest[1..]) {
            (first, month, rest.strip_prefix(mark)?)
        } else {
            let (second, rest) = number(&rest[1..], 1, 2).filter(|_| mark != ' ')?;
            // Those who write dates with points put the day first.
            let day_first = mark == '.' || first == second || order? == DateOrder::DayFirst;
            let (day, month) = if day_first { (first, second) } else { (second, first) };
            (day, month, rest.strip_prefix(mark)?)
        }
    };
    let (year, rest) = number(rest, 4, 4)?;
    Some((NaiveDate::from_ymd_opt(year as i32, month, day)?, rest))
}

fn month_name(text: &str) -> Option<(u32, &str)> {
    let (name, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
    Some((name.parse::<Month>().ok()?.number_from_month(), rest))
}

/// `14:30`, `14:30:05.25` and `2:30 PM`.
fn clock(text: &str) -> Option<(NaiveTime, &str)> {
    let (mut hour, rest) = number(text, 1, 2)?;
    let (minute, mut rest) = number(rest.strip_prefix(':')?, 2, 2)?;
    let (mut second, mut nanos) = (0, 0);
    if let Some(after) = rest.strip_prefix(':') {
        (second, rest) = number(after, 2, 2)?;
        if let Some(after) = rest.strip_prefix(['.', ',']) {
            (nanos, rest) = number(after, 1, 9)?;
            nanos *= 10_u32.pow(9 - (after.len() - rest.len()) as u32);
        }
    }
    if let Some((half @ ("AM" | "am" | "PM" | "pm"), after)) = rest.trim_start().split_at_checked(2) {
        hour = (1..=12)
            .contains(&hour)
            .then_some(hour % 12 + if half.starts_with(['P', 'p']) { 12 } else { 0 })?;
        rest = after;
    }
    Some((NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?, rest))
}

/// `Z`, `UTC`, `+02`, `+0200` and `+02:00`.
fn offset(text: &str) -> Option<i32> {
    if matches!(text, "Z" | "z" | "UTC" | "GMT") {
        return Some(0);
    }
    let (hours, rest) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let (minutes, rest) = if rest.is_empty() { (0, "") } else { number(rest.trim_start_matches(':'), 2, 2)? };
    let (hours, _) = number(hours, 2, 2)?;
    let seconds = (hours * 3600 + minutes * 60) as i32;
    (rest.is_empty() && hours < 24 && minutes < 60).then_some(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
}
