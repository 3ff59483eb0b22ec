//! One exact number: reading it, showing it and changing its scale.

use std::fmt;

use arrow::datatypes::i256;
use firndb_files::Numeral;

use super::MAX_PRECISION;

/// The number `unscaled` × 10<sup>-`scale`</sup>.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exact {
    pub unscaled: i128,
    pub scale: i32,
}

/// What becomes of the digits that a smaller scale has no room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    HalfAwayFromZero,
    HalfToEven,
    Up,
    Down,
    TowardZero,
}

/// Ten to this power, if that fits.
pub(crate) fn power_of_ten(exponent: impl TryInto<usize>) -> Option<i128> {
    const POWERS: [i128; MAX_PRECISION as usize + 1] = {
        let (mut powers, mut at) = ([1; MAX_PRECISION as usize + 1], 1);
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    POWERS.get(exponent.try_into().ok()?).copied()
}

pub(crate) fn fits(unscaled: i128, precision: u8) -> bool {
    power_of_ten(precision).is_none_or(|bound| unscaled.unsigned_abs() < bound.unsigned_abs())
}

/// The quotient, rounded half away from zero.
pub(crate) fn wide_quotient(dividend: i256, divisor: i256) -> Option<i128> {
    let (quotient, rest) = (dividend.checked_div(divisor)?, dividend.checked_rem(divisor)?.wrapping_abs());
    let away = if dividend.is_negative() == divisor.is_negative() { i256::ONE } else { i256::MINUS_ONE };
    let is_half = rest >= divisor.wrapping_abs().wrapping_sub(rest);
    if is_half { quotient.checked_add(away)? } else { quotient }.to_i128()
}

impl Exact {
    pub fn new(unscaled: i128, scale: impl Into<i32>) -> Self {
        Self { unscaled, scale: scale.into() }
    }

    /// Reads digits with an optional sign, point and exponent. Those past the 38th are rounded away.
    pub fn parse(text: &str) -> Option<Self> {
        let Numeral { is_negative, whole, fraction, exponent, .. } = Numeral::scan(text.trim())?;
        let exponent = i16::try_from(exponent).ok()?;
        let mut scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.into())?;
        let (mut unscaled, mut first_dropped) = (0, None);
        for digit in whole.bytes().chain(fraction.bytes()) {
            let digit = i128::from(digit - b'0');
            if fits(unscaled, MAX_PRECISION - 1) {
                unscaled = unscaled * 10 + digit;
            } else {
                first_dropped.get_or_insert(digit);
                scale = scale.checked_sub(1)?;
            }
        }
        unscaled += i128::from(first_dropped >= Some(5));
        Some(Self { unscaled: if is_negative { -unscaled } else { unscaled }, scale })
    }

    /// The shortest decimal that reads back as this float, if it is finite.
    pub fn of_float(float: f64) -> Option<Self> {
        match float.fract() == 0.0 && float.abs() < 1e15 {
            true => Some(Self::new(float as i128, 0)),
            false => Self::parse(&format!("{float:e}")),
        }
    }

    pub fn to_float(self) -> f64 {
        match power_of_ten(self.scale) {
            // Both are exact as floats, so the quotient is rounded only once.
            Some(unit) if self.scale <= 22 && fits(self.unscaled, 15) => self.unscaled as f64 / unit as f64,
            Some(1) => self.unscaled as f64,
            _ => format!("{}e{}", self.unscaled, -i64::from(self.scale)).parse().unwrap_or(f64::NAN),
        }
    }

    /// The digits before the point. Zero has one.
    pub fn whole_digits(self) -> i32 {
        let digits = self.unscaled.unsigned_abs().checked_ilog10().map_or(0, |log| log as i32 + 1);
        digits.saturating_sub(self.scale).max(1)
    }

    /// The unscaled value at another scale, unless that overflows.
    pub fn rescaled(self, scale: i32, rounding: Rounding) -> Option<i128> {
        let dropped = self.scale.saturating_sub(scale);
        if dropped == 0 || self.unscaled == 0 {
            return Some(self.unscaled);
        } else if dropped < 0 {
            return self.unscaled.checked_mul(power_of_ten(dropped.unsigned_abs())?);
        }
        let (kept, rest, to_half) = match power_of_ten(dropped) {
            Some(unit) => {
                let rest = self.unscaled % unit;
                (self.unscaled / unit, rest, rest.abs().cmp(&(unit / 2)))
            }
            None => (0, self.unscaled, std::cmp::Ordering::Less),
        };
        let goes_away = match rounding {
            Rounding::HalfAwayFromZero => to_half.is_ge(),
            Rounding::HalfToEven => to_half.is_gt() || to_half.is_eq() && kept % 2 != 0,
            Rounding::Up => rest > 0,
            Rounding::Down => rest < 0,
            Rounding::TowardZero => false,
        };
        Some(kept + if goes_away { rest.signum() } else { 0 })
    }

    /// The same number with no zero at the end of its digits.
    pub fn reduced(mut self) -> Self {
        while self.unscaled != 0 && self.unscaled % 10 == 0 {
            self = Self::new(self.unscaled / 10, self.scale.saturating_sub(1));
        }
        if self.unscaled == 0 { Self::new(0, 0) } else { self }
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, magnitude) = (if self.unscaled < 0 { "-" } else { "" }, self.unscaled.unsigned_abs());
        match power_of_ten(self.scale).map(i128::unsigned_abs) {
            Some(1) => write!(f, "{}", self.unscaled),
            Some(unit) => {
                write!(f, "{sign}{}.{:02$}", magnitude / unit, magnitude % unit, self.scale as usize)
            }
            None => write!(f, "{}e{}", self.unscaled, -i64::from(self.scale)),
        }
    }
}
