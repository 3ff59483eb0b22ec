//! Parses one value to a given type, or says why it doesn't fit. Nothing is rounded, floats aside.

use std::str::FromStr;

use arrow::array::timezone::Tz;
use arrow::datatypes::{TimeUnit, i256};
use chrono::{NaiveTime, Offset, TimeZone, Timelike};

use super::build::Reading;
use super::moment::{Moment, parse_time};
use super::number::{DecimalMark, Number, non_finite};
use super::{MARKS, ORDERS};

/// Why a value doesn't fit, in words that follow the value.
pub(super) enum Why {
    Bad(String),
    /// It has two readings, or would tell which of two the column uses.
    Unsettled(&'static str),
}

pub(super) type Parsed<T> = Result<T, Why>;

pub(super) fn bad<T>(why: impl Into<String>) -> Parsed<T> {
    Err(Why::Bad(why.into()))
}

fn out_of_range() -> Why {
    Why::Bad("is out of the column's range".into())
}

pub(super) fn narrow<T: TryFrom<i128>>(value: i128) -> Parsed<T> {
    T::try_from(value).map_err(|_| out_of_range())
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match (is_among(["true", "t", "yes", "y", "1"]), is_among(["false", "f", "no", "n", "0"])) {
        (false, false) => bad("is neither true nor false"),
        (value, _) => Ok(value),
    }
}

fn number(text: &str, reading: Reading) -> Parsed<Number<'_>> {
    let is_doubtful = |byte| byte == b',' || byte == b'.' && reading.may_group_with_points;
    let number = match reading.spelling.mark {
        Some(mark) => Number::parse(text, mark),
        None if text.bytes().any(is_doubtful) => None,
        None => Number::parse(text, DecimalMark::Point),
    };
    match number {
        Some(number) if number.has_leading_zeros() && !reading.declared => {
            bad("would lose its leading zeros as a number; to allow that, give the column's type with --type")
        }
        Some(number) => Ok(number),
        None if MARKS.iter().all(|&mark| Number::parse(text, mark).is_none()) => bad("is not a number"),
        None if reading.spelling.mark.is_some() => {
            bad("has the other decimal mark; --decimal names the file's")
        }
        None => Err(Why::Unsettled(
            "could have a decimal mark or a thousands separator; pass --decimal point or --decimal comma",
        )),
    }
}

/// The number times ten to the power `scale`.
pub(super) fn scaled(text: &str, scale: i8, reading: Reading) -> Parsed<i128> {
    let number = number(text, reading)?;
    number.scaled(scale).ok_or_else(|| unscalable(&number, scale))
}

pub(super) fn decimal(text: &str, precision: u8, scale: i8, reading: Reading) -> Parsed<i128> {
    let value = scaled(text, scale, reading)?;
    let digits = value.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1);
    if digits <= precision.into() { Ok(value) } else { Err(out_of_range()) }
}

pub(super) fn wide_decimal(text: &str, precision: u8, scale: i8, reading: Reading) -> Parsed<i256> {
    let number = number(text, reading)?;
    let digits = number.scaled_digits(scale).ok_or_else(|| unscalable(&number, scale))?;
    let fits = digits.trim_start_matches(['-', '0']).len() <= precision.into();
    fits.then(|| i256::from_string(&digits)).flatten().ok_or_else(out_of_range)
}

fn unscalable(number: &Number<'_>, scale: i8) -> Why {
    match scale {
        _ if number.fits_scale(scale) => out_of_range(),
        0 => Why::Bad("is not a whole number".into()),
        _ => Why::Bad(format!("has more decimal places than the column's {scale}")),
    }
}

pub(super) fn float<F: FromStr + Into<f64> + Copy>(text: &str, reading: Reading) -> Parsed<F> {
    if non_finite(text).is_some() {
        return text.parse().map_err(|_| out_of_range());
    }
    let number = number(text, reading)?;
    let is_plain = reading.spelling.mark != Some(DecimalMark::Comma);
    let value = is_plain.then(|| text.parse().ok()).flatten().or_else(|| number.plain().parse().ok());
    value.filter(|&value: &F| value.into().is_finite()).ok_or_else(out_of_range)
}

fn moment(text: &str, reading: Reading) -> Parsed<Moment> {
    if let Some(moment) = Moment::parse(text, reading.spelling.order) {
        return Ok(moment);
    }
    match ORDERS.map(|order| Moment::parse(text, Some(order))) {
        [None, None] => bad("is not a date"),
        _ if reading.spelling.order.is_some() => {
            bad("has day and month in the other order; --date-order names the file's")
        }
        [Some(only), None] | [None, Some(only)] => Ok(only),
        _ => Err(Why::Unsettled(
            "could have the day or the month first; pass --date-order dmy or --date-order mdy",
        )),
    }
}

/// Days since 1970.
pub(super) fn date(text: &str, reading: Reading) -> Parsed<i32> {
    let moment = moment(text, reading)?;
    if moment.time.is_some_and(|time| time != NaiveTime::MIN) {
        return bad("has a time of day, and the column holds dates");
    }
    Ok(moment.date.to_epoch_days())
}

pub(super) fn time(text: &str, unit: TimeUnit) -> Parsed<i128> {
    let Some(time) = parse_time(text) else { return bad("is not a time of day") };
    ticks(time.num_seconds_from_midnight().into(), time.nanosecond(), unit)
}

/// A value with no offset is local time in the column's zone.
pub(super) fn timestamp(text: &str, unit: TimeUnit, zone: Option<Tz>, reading: Reading) -> Parsed<i128> {
    let moment = moment(text, reading)?;
    let local = moment.date.and_time(moment.time.unwrap_or_default());
    let offset = match (moment.offset, zone) {
        (None | Some(0), None) => 0,
        (Some(_), None) => return bad("has an offset from UTC, and the column has no time zone"),
        (Some(offset), Some(_)) => offset,
        (None, Some(zone)) => match zone.offset_from_local_datetime(&local).single() {
            Some(offset) => offset.fix().local_minus_utc(),
            None => return bad("comes twice or never in the column's time zone; give its offset from UTC"),
        },
    };
    ticks(local.and_utc().timestamp() - i64::from(offset), local.nanosecond(), unit)
}

fn ticks(seconds: i64, nanos: u32, unit: TimeUnit) -> Parsed<i128> {
    let tick = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    };
    if !nanos.is_multiple_of(tick) {
        return bad("has finer parts of a second than the column keeps");
    }
    Ok(i128::from(seconds) * i128::from(1_000_000_000 / tick) + i128::from(nanos / tick))
}

/// Bytes from hexadecimal, which may follow `\x` or `0x`.
pub(super) fn bytes(text: &str) -> Parsed<Vec<u8>> {
    let digits = text.strip_prefix("\\x").or(text.strip_prefix("0x")).unwrap_or(text).as_bytes();
    let nibble = |digit: &u8| char::from(*digit).to_digit(16);
    let byte = |pair: &[u8]| Some((nibble(pair.first()?)? << 4 | nibble(pair.get(1)?)?) as u8);
    digits.chunks(2).map(byte).collect::<Option<_>>().map_or_else(|| bad("is not bytes in hexadecimal"), Ok)
}
