//! PostgreSQL's text for single values, under the settings that every session of Firn's fixes.

const DAY_MICROS: i64 = 86_400_000_000;

/// A number as a count of units of `10^-scale`, if it has at most `precision` digits and loses none.
pub(super) fn decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let (is_negative, digits) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
    let (whole, fraction) = split(digits, b'.');
    let padding = u32::try_from(scale).ok()?.checked_sub(u32::try_from(fraction.len()).ok()?)?;
    let mut units = 0_i128;
    for digit in whole.iter().chain(fraction) {
        units = units.checked_mul(10)?.checked_add(digit_of(*digit)?.into())?;
    }
    units = units.checked_mul(10_i128.checked_pow(padding)?)?;
    let fits = !whole.is_empty() && units < 10_i128.checked_pow(precision.into())?;
    fits.then_some(if is_negative { -units } else { units })
}

pub(super) fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<T> {
    let value = match text.strip_prefix(b"-") {
        Some(digits) => 0_i64.checked_sub_unsigned(unsigned(digits)?)?,
        None => i64::try_from(unsigned(text)?).ok()?,
    };
    T::try_from(value).ok()
}

/// Days since 1970.
pub(super) fn date(text: &[u8]) -> Option<i32> {
    let (text, is_bc) = without_era(text);
    days(text, is_bc)
}

/// Microseconds since midnight. PostgreSQL's `24:00:00` is no time of day.
pub(super) fn time(text: &[u8]) -> Option<i64> {
    let (&[h1, h2, b':', m1, m2, b':', s1, s2], fraction) = split(text, b'.') else { return None };
    let seconds = (unsigned(&[h1, h2])? * 60 + unsigned(&[m1, m2])?) * 60 + unsigned(&[s1, s2])?;
    let micros = match fraction.len() {
        0 => 0,
        places @ 1..=6 => unsigned(fraction)? * 10_u64.pow(6 - places as u32),
        _ => return None,
    };
    i64::try_from(seconds * 1_000_000 + micros).ok().filter(|micros| *micros < DAY_MICROS)
}

/// Microseconds since 1970. The session's zone is UTC, so an offset is always `+00`.
pub(super) fn timestamp(text: &[u8]) -> Option<i64> {
    let (text, is_bc) = without_era(text);
    let (day, clock) = split(text.strip_suffix(b"+00").unwrap_or(text), b' ');
    i64::from(days(day, is_bc)?).checked_mul(DAY_MICROS)?.checked_add(time(clock)?)
}

fn without_era(text: &[u8]) -> (&[u8], bool) {
    text.strip_suffix(b" BC").map_or((text, false), |rest| (rest, true))
}

fn days(text: &[u8], is_bc: bool) -> Option<i32> {
    let (year, &[m1, m2, b'-', d1, d2]) = split(text, b'-') else { return None };
    let year = i32::try_from(unsigned(year)?).ok()?;
    let (month, day) = (unsigned(&[m1, m2])? as u32, unsigned(&[d1, d2])? as u32);
    let date = chrono::NaiveDate::from_ymd_opt(if is_bc { 1 - year } else { year }, month, day)?;
    Some(arrow::datatypes::Date32Type::from_naive_date(date))
}

/// Gives `visit` each element of an array, or `None` for a NULL. It fails unless the array has one dimension that starts at 1.
pub(super) fn elements(text: &[u8], mut visit: impl FnMut(Option<&[u8]>) -> Option<()>) -> Option<()> {
    let (mut rest, mut unquoted) = (text.strip_prefix(b"{")?.strip_suffix(b"}")?, Vec::new());
    while let Some((&first, after)) = rest.split_first() {
        if first == b'"' {
            let mut bytes = after.iter();
            unquoted.clear();
            loop {
                match *bytes.next()? {
                    b'"' => break,
                    b'\\' => unquoted.push(*bytes.next()?),
                    byte => unquoted.push(byte),
                }
            }
            visit(Some(&unquoted))?;
            rest = split(bytes.as_slice(), b',').1;
        } else if first == b'{' {
            return None;
        } else {
            let element;
            (element, rest) = split(rest, b',');
            visit((element != b"NULL").then_some(element))?;
        }
    }
    Some(())
}

/// The value of a field of COPY's text format, or `None` for a NULL.
pub(crate) fn copied<'a>(field: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    if !field.contains(&b'\\') {
        return Some(field);
    }
    if field == b"\\N" {
        return None;
    }
    let mut bytes = field.iter().copied();
    scratch.clear();
    while let Some(byte) = bytes.next() {
        scratch.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            Some(b'b') => 8,
            Some(b't') => b'\t',
            Some(b'n') => b'\n',
            Some(b'v') => 11,
            Some(b'f') => 12,
            Some(b'r') => b'\r',
            other => other.unwrap_or(byte),
        });
    }
    Some(scratch)
}

/// What comes before the first `separator`, and what comes after it.
fn split(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match text.iter().position(|byte| *byte == separator) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, &[]),
    }
}

fn unsigned(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(digit_of(*digit)?.into());
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

fn digit_of(byte: u8) -> Option<u8> {
    byte.is_ascii_digit().then(|| byte - b'0')
}
