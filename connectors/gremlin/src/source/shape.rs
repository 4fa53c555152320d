//! The narrowest type that holds all of some values exactly.

use graphferry_model::Type;

use crate::wire::{MAX_NESTING, Reader, Value};

/// The largest whole number below which a `double` has them all.
const EXACT_IN_DOUBLE: u64 = 1 << 53;
/// Well within the nesting that the model's types allow.
const MAX_LISTS: usize = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Shape {
    /// No value so far.
    #[default]
    Nothing,
    Scalar(Type),
    /// Some are too large for a `double`.
    LargeLongs,
    /// Whole numbers that a `double` holds, and floating-point ones.
    Numbers,
    /// Digits before and after the point.
    Decimal(i64, i64),
    List {
        items: Box<Shape>,
        is_set: bool,
    },
    /// Values of several kinds, which are read as their text.
    Mixed,
}

impl Shape {
    /// The shape of the next value, or why it cannot be read.
    pub fn read(reader: &mut Reader, depth: usize) -> Result<Self, String> {
        let value = reader.next().map_err(|failure| failure.reason)?;
        match value {
            Value::Unsupported(what) => Err(format!("cannot read {what}")),
            Value::List(_) | Value::Set(_) | Value::Map(_) if depth >= MAX_NESTING => {
                Err(format!("cannot read a value that is nested more than {MAX_NESTING} deep"))
            }
            Value::List(_) | Value::Set(_) | Value::Map(_) => {
                let mut items = Self::Nothing;
                for _ in 0..value.parts() {
                    items.widen(&Self::read(reader, depth + 1)?);
                }
                Ok(match value {
                    Value::Map(_) => Self::Scalar(Type::Json),
                    _ if depth >= MAX_LISTS => Self::Scalar(Type::Json),
                    _ => Self::List { items: items.into(), is_set: matches!(value, Value::Set(_)) },
                })
            }
            scalar => Ok(Self::of(scalar)),
        }
    }

    pub fn of(scalar: Value) -> Self {
        Self::Scalar(match scalar {
            Value::Null => return Self::Nothing,
            Value::Long(number) if number.unsigned_abs() > EXACT_IN_DOUBLE => return Self::LargeLongs,
            Value::Decimal(digits, scale) => {
                let count = digits.unsigned_abs().checked_ilog10().map_or(1, |log| i64::from(log) + 1);
                return Self::Decimal((count - i64::from(scale)).max(0), scale.max(0).into());
            }
            Value::Bool(_) => Type::Bool,
            Value::Byte(_) => Type::Int8,
            Value::Short(_) => Type::Int16,
            Value::Int(_) => Type::Int32,
            Value::Long(_) => Type::Int64,
            Value::Float(_) => Type::Float32,
            Value::Double(_) => Type::Float64,
            Value::Bytes(_) => Type::Bytes,
            Value::Uuid(_) => Type::Uuid,
            Value::LocalDate(_) => Type::Date,
            Value::Date(_) | Value::Instant(_) if micros(scalar).is_some() => Type::Timestamp,
            Value::LocalDateTime(_) if micros(scalar).is_some() => Type::DateTime,
            Value::LocalTime(_) if micros(scalar).is_some() => Type::Time,
            _ => Type::Text,
        })
    }

    /// Makes it hold the other's values too.
    pub fn widen(&mut self, other: &Self) {
        use Shape::{Decimal, LargeLongs, List, Mixed, Nothing, Numbers, Scalar};
        let is_float = |ty: &Type| matches!(ty, Type::Float32 | Type::Float64);
        *self = match (&mut *self, other) {
            (this, _) if this == other => return,
            (_, Nothing) => return,
            (Nothing, _) => other.clone(),
            (List { items, is_set }, List { items: others, is_set: is_also_set }) => {
                *is_set &= is_also_set;
                return items.widen(others);
            }
            (Scalar(a), Scalar(b)) if (a.is_integer() && is_float(b)) || (is_float(a) && b.is_integer()) => Numbers,
            (Scalar(ty), Numbers) if ty.is_integer() || is_float(ty) => Numbers,
            (Numbers, Scalar(ty)) if ty.is_integer() || is_float(ty) => return,
            (Scalar(ty), Scalar(other)) => ty.widen(other).map_or(Mixed, Scalar),
            (Scalar(ty), LargeLongs) if ty.is_integer() => LargeLongs,
            (LargeLongs, Scalar(ty)) if ty.is_integer() => return,
            (this, _) => match this.digits().zip(other.digits()) {
                Some((a, b)) => Decimal(a.0.max(b.0), a.1.max(b.1)),
                None => Mixed,
            },
        };
    }

    fn digits(&self) -> Option<(i64, i64)> {
        match self {
            Self::Decimal(before, after) => Some((*before, *after)),
            Self::Scalar(ty) if !ty.is_integer() => None,
            Self::Scalar(_) | Self::LargeLongs => Some((19, 0)),
            _ => None,
        }
    }

    /// What to tell the user, if its type changes the kind of some values.
    pub fn remark(&self) -> Option<&'static str> {
        match self {
            Self::List { items, .. } => items.remark(),
            Self::Numbers => Some("has both whole and floating-point numbers, so 1 is read as 1.0"),
            Self::Mixed => Some("has values of several types, so it is text"),
            _ => None,
        }
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Scalar(ty) => ty.clone(),
            Self::LargeLongs => Type::Int64,
            Self::Numbers => Type::Float64,
            // The most digits, so that tomorrow's values fit a target that today's have made.
            Self::Decimal(before, after) if before + after <= 38 => Type::Decimal(38, *after as i8),
            Self::List { items, is_set: true } => Type::Set(items.ty().into()),
            Self::List { items, is_set: false } => Type::List(items.ty().into()),
            Self::Nothing | Self::Decimal(..) | Self::Mixed => Type::Text,
        }
    }
}

/// A time in microseconds, if that is exact.
pub fn micros(value: Value) -> Option<i64> {
    let instant = match value {
        Value::Date(millis) => chrono::DateTime::from_timestamp_millis(millis)?,
        Value::Instant(instant) => instant,
        Value::LocalDateTime(clock) => clock.and_utc(),
        Value::LocalDate(day) => day.and_time(chrono::NaiveTime::MIN).and_utc(),
        Value::LocalTime(time) => chrono::DateTime::UNIX_EPOCH.date_naive().and_time(time).and_utc(),
        _ => return None,
    };
    (instant.timestamp_subsec_nanos() % 1000 == 0).then(|| instant.timestamp_micros())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_holds_every_value_in_any_order() {
        let cases: [(&[Value], &str); 7] = [
            (&[Value::Byte(1), Value::Null, Value::Int(2)], "int"),
            (&[Value::Int(1), Value::Float(0.5), Value::Long(2)], "double"),
            (&[Value::Long(i64::MAX), Value::Int(1)], "long"),
            (&[Value::Long(i64::MAX), Value::Int(1), Value::Double(0.5)], "string"),
            (&[Value::Decimal(15, 1), Value::Long(i64::MIN), Value::Decimal(1, 3)], "decimal(38,3)"),
            (&[Value::Decimal(1, 30), Value::Decimal(1, -10)], "string"),
            (&[Value::Date(0), Value::Date(i64::MAX)], "string"),
        ];
        for (values, wanted) in cases {
            for first in 0..values.len() {
                let mut shape = Shape::Nothing;
                values[first..].iter().chain(&values[..first]).for_each(|value| shape.widen(&Shape::of(*value)));
                assert_eq!(shape.ty().to_string(), wanted, "{values:?} from {first}");
                assert_eq!(shape == Shape::Numbers, wanted == "double", "{values:?} from {first}");
            }
        }
    }
}
