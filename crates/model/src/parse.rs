//! Single values from text. Each gives `None` for text that it cannot hold exactly.

/// A whole number, with an optional sign.
pub fn integer(text: &[u8]) -> Option<i64> {
    todo!("{text:?}")
}

/// The nearest double to a decimal number; also `NaN` and the infinities. Overflow gives `None`.
pub fn double(text: &[u8]) -> Option<f64> {
    todo!("{text:?}")
}

/// `true` or `false`, in any letter case.
pub fn boolean(text: &[u8]) -> Option<bool> {
    todo!("{text:?}")
}

/// Days since 1970 of a date that starts with its year: `2024-03-01`, `2024/3/1`.
pub fn date(text: &[u8]) -> Option<i32> {
    todo!("{text:?}")
}

/// Microseconds since midnight of `hh:mm[:ss[.fraction]]`.
pub fn time(text: &[u8]) -> Option<i64> {
    todo!("{text:?}")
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
pub fn moment(text: &[u8]) -> Option<Moment> {
    todo!("{text:?}")
}
