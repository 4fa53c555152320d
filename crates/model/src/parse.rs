//! Single values from text. Each gives `None` for text that it cannot hold exactly.

use arrow::array::ArrowNativeTypeOp;

use crate::calendar::{self, NANOS_PER_SECOND, SECONDS_PER_DAY};

/// A whole number, with an optional sign.
#[inline]
pub fn integer(text: &[u8]) -> Option<i64> {
    /// So many fit a `u64`.
    const SAFE_DIGITS: usize = 19;
    let (negative, digits) = split_sign(text);
    if digits.is_empty() || digits.len() > SAFE_DIGITS {
        return str::from_utf8(text).ok()?.parse().ok();
    }
    let (eights, rest) = digits.as_chunks();
    let mut value = 0;
    for eight in eights {
        value = value * 100_000_000 + eight_digits(*eight)?;
    }
    for byte in rest {
        value = value * 10 + u64::from(digit(*byte)?);
    }
    if negative { 0_i64.checked_sub_unsigned(value) } else { value.try_into().ok() }
}

/// The number in eight digits, all worked on at once.
#[inline(always)]
fn eight_digits(text: [u8; 8]) -> Option<u64> {
    const EACH: u64 = u64::MAX / 255;
    let digits = u64::from_le_bytes(text) ^ (EACH * 0x30);
    // Adding 0x76 carries into the high bit of every byte above 9.
    if (digits | digits.wrapping_add(EACH * 0x76)) & (EACH * 0x80) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
}

/// The nearest double to a decimal number; also `NaN` and the infinities. Overflow gives `None`.
#[inline]
pub fn double(text: &[u8]) -> Option<f64> {
    lexical_core::parse(text).ok().filter(|value: &f64| value.is_finite() || !text.iter().any(u8::is_ascii_digit))
}

/// A number such as `-12.5` or `1.25e1`, times ten to the power of `scale`. `N` must be wide
/// enough for `precision` digits.
pub fn decimal<N: ArrowNativeTypeOp>(text: &[u8], precision: u8, scale: i8) -> Option<N> {
    let (negative, text) = split_sign(text);
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], i32::try_from(integer(&text[at + 1..])?).ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = match mantissa.iter().position(|byte| *byte == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let ten = N::usize_as(10);
    // How many places of the result are still to be filled.
    let mut places = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = N::ZERO;
    for byte in whole.iter().chain(fraction) {
        let digit = digit(*byte)?;
        if (1..=i64::from(precision)).contains(&places) {
            value = value.mul_wrapping(ten).add_wrapping(N::usize_as(digit.into()));
        } else if digit != 0 {
            return None;
        }
        places -= 1;
    }
    if places > 0 && !value.is_zero() {
        value = value.mul_wrapping(ten.pow_wrapping(places as u32));
    }
    Some(if negative { value.neg_wrapping() } else { value })
}

/// `true` or `false`, in any letter case.
#[inline]
pub fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") { Some(true) } else { text.eq_ignore_ascii_case(b"false").then_some(false) }
}

/// Days since 1970 of a date that starts with its year: `2024-03-01`, `2024/3/1`.
#[inline]
pub fn date(text: &[u8]) -> Option<i32> {
    Scanner::whole(text, Scanner::date)?.try_into().ok()
}

/// Microseconds since midnight of `hh:mm[:ss[.fraction]]`.
#[inline]
pub fn time(text: &[u8]) -> Option<i64> {
    time_nanos(text).filter(|nanos| nanos % 1000 == 0).map(|nanos| nanos / 1000)
}

#[inline]
pub(crate) fn time_nanos(text: &[u8]) -> Option<i64> {
    Scanner::whole(text, Scanner::time).map(|(seconds, nanos)| seconds * NANOS_PER_SECOND + nanos)
}

/// A date and time, as read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// Microseconds since 1970: in UTC if `zoned`, otherwise on the wall clock.
    pub micros: i64,
    /// The text had `Z` or an offset.
    pub zoned: bool,
}

/// A [`date`], then optionally `T` or a space, a [`time`] and a zone.
#[inline]
pub fn moment(text: &[u8]) -> Option<Moment> {
    let (seconds, nanos, zoned) = Scanner::whole(text, Scanner::moment)?;
    let micros = (i128::from(seconds) * 1_000_000 + i128::from(nanos / 1000)).try_into().ok()?;
    (nanos % 1000 == 0).then_some(Moment { micros, zoned })
}

/// Like [`moment`], in nanoseconds.
pub(crate) fn moment_nanos(text: &[u8]) -> Option<(i128, bool)> {
    let (seconds, nanos, zoned) = Scanner::whole(text, Scanner::moment)?;
    Some((i128::from(seconds) * i128::from(NANOS_PER_SECOND) + i128::from(nanos), zoned))
}

#[inline]
fn digit(byte: u8) -> Option<u8> {
    Some(byte.wrapping_sub(b'0')).filter(|digit| *digit < 10)
}

/// Whether there is a minus, and what follows the sign.
#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// The text that is still to be read.
struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    #[inline]
    fn whole<T>(text: &'a [u8], read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut scanner = Self(text);
        read(&mut scanner).filter(|_| scanner.0.is_empty())
    }

    #[inline]
    fn one_of(&mut self, wanted: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| wanted.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(*first)
    }

    #[inline]
    fn digit(&mut self) -> Option<u32> {
        let digit = digit(*self.0.first()?)?;
        self.0 = &self.0[1..];
        Some(digit.into())
    }

    #[inline]
    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<u32> {
        let mut value = 0;
        for count in 0..max_digits {
            let Some(digit) = self.digit() else { return (count >= min_digits).then_some(value) };
            value = value * 10 + digit;
        }
        Some(value)
    }

    #[inline]
    fn date(&mut self) -> Option<i64> {
        // ISO 8601 puts a sign before a year that does not fit in four digits.
        let year = match self.one_of(b"+-") {
            None => i64::from(self.number(4, 4)?),
            Some(b'+') => i64::from(self.number(5, 9)?),
            Some(_) => -i64::from(self.number(4, 9)?),
        };
        let separator = self.one_of(b"-/")?;
        let month = self.number(1, 2)?;
        self.one_of(&[separator])?;
        calendar::days(year, month, self.number(1, 2)?)
    }

    /// Seconds and nanoseconds.
    #[inline]
    fn time(&mut self) -> Option<(i64, i64)> {
        let hour = self.number(1, 2)?;
        self.one_of(b":")?;
        let minute = self.number(2, 2)?;
        let (second, nanos) = match self.one_of(b":") {
            Some(_) => (self.number(2, 2)?, self.fraction()?),
            None => (0, 0),
        };
        (hour < 24 && minute < 60 && second < 60).then(|| (i64::from(hour * 3600 + minute * 60 + second), nanos))
    }

    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        if self.one_of(b".").is_none() {
            return Some(0);
        }
        let length = self.0.len();
        let digits = self.number(1, 9)?;
        let nanos = digits * 10_u32.pow((9 + self.0.len() - length) as u32);
        while self.one_of(b"0").is_some() {}
        Some(nanos.into())
    }

    /// Seconds east of UTC.
    fn zone(&mut self) -> Option<i64> {
        self.one_of(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC" | b"GMT") {
            self.0 = &[];
            return Some(0);
        }
        let sign = if self.one_of(b"+-")? == b'-' { -1 } else { 1 };
        let hours = self.number(2, 2)?;
        let minutes = if self.one_of(b":").is_none() && self.0.is_empty() { 0 } else { self.number(2, 2)? };
        (hours < 24 && minutes < 60).then(|| sign * i64::from(hours * 3600 + minutes * 60))
    }

    /// Seconds, nanoseconds, and whether there was a zone.
    #[inline]
    fn moment(&mut self) -> Option<(i64, i64, bool)> {
        let midnight = self.date()? * SECONDS_PER_DAY;
        if self.one_of(b"Tt ").is_none() {
            return Some((midnight, 0, false));
        }
        let (seconds, nanos) = self.time()?;
        let zoned = !self.0.is_empty();
        Some((midnight + seconds - if zoned { self.zone()? } else { 0 }, nanos, zoned))
    }
}
