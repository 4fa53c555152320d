//! The values that Kafka Connect and Avro encode as numbers or bytes.

use arrow::datatypes::i256;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDateTime};
use serde::Deserialize;

/// How a value is encoded.
#[derive(Debug, Clone, Copy)]
pub enum Logical {
    /// Since 1970.
    Days,
    /// Since midnight, with this many ticks to a second.
    Time(i64),
    /// Since 1970, likewise.
    DateTime(i64),
    /// The Base64 of its digits in two's complement, with this scale.
    Decimal(i16),
    /// The same in an object, beside its own scale.
    Scaled,
}

impl Logical {
    /// The text form of a JSON value.
    pub fn text(self, json: &str) -> Option<String> {
        #[derive(Deserialize)]
        struct Scaled {
            scale: i16,
            value: String,
        }
        let ticks = json.parse::<i64>().ok();
        let decimal = |base64: &str, scale| decimal(&BASE64_STANDARD.decode(base64).ok()?, scale);
        match self {
            Self::Days => Some(moment(ticks?.checked_mul(86_400)?, 1)?.date().to_string()),
            Self::Time(rate) => {
                Some(moment(ticks.filter(|ticks| (0..86_400 * rate).contains(ticks))?, rate)?.time().to_string())
            }
            Self::DateTime(rate) => Some(moment(ticks?, rate)?.format("%Y-%m-%dT%H:%M:%S%.f").to_string()),
            // `decimal.format=NUMERIC`
            Self::Decimal(_) if !json.starts_with('"') => Some(json.to_owned()),
            Self::Decimal(scale) => decimal(&serde_json::from_str::<String>(json).ok()?, scale),
            Self::Scaled => serde_json::from_str(json).ok().and_then(|Scaled { scale, value }| decimal(&value, scale)),
        }
    }
}

fn moment(ticks: i64, rate: i64) -> Option<NaiveDateTime> {
    let nanos = ticks.rem_euclid(rate) * (1_000_000_000 / rate);
    Some(DateTime::from_timestamp(ticks.div_euclid(rate), nanos as u32)?.naive_utc())
}

/// The text of a number from its digits in two's complement.
pub fn decimal(bytes: &[u8], scale: i16) -> Option<String> {
    let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xff }; 32];
    wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    let number = i256::from_be_bytes(wide).to_string();
    let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        return Some(number.clone() + &"0".repeat(places));
    }
    let padded = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = padded.split_at(padded.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}
