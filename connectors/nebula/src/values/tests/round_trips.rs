//! Seeded values, read into Arrow and written back.

use std::borrow::Cow;

use fastrand::Rng;
use graphferry_model::calendar;

use super::*;
use crate::wire::{Date, Duration, Geography, Time};

#[track_caller]
fn assert_round_trip(property: Property, mut make: impl FnMut(&mut Rng) -> Value<'static>) {
    let mut random = Rng::with_seed(7);
    let values: Vec<_> = (0..1000).map(|row| if row % 9 == 0 { Value::Null } else { make(&mut random) }).collect();
    let mut builder = ColumnBuilder::new("item", &property, &property.ty, values.len());
    values.iter().for_each(|value| builder.push(value));
    let (array, errors) = builder.finish();
    assert_eq!(errors, []);

    let (space, label) = (space(VidType::Int), label(Role::Vertices, vec![property]));
    let elements =
        Elements::new(&space, &label, &batch(&[("~id", longs(0..1000)), ("p", array)]).slice(3, 997)).unwrap();
    assert_eq!(elements.rejected, []);
    for (row, value) in values[3..].iter().enumerate() {
        assert_eq!(thrift(&elements.value(row, 0)), thrift(value), "{value:?}");
        let mut vertex = Vec::new();
        elements.write_thrift(row, 1, &mut vertex);
        assert!(vertex.ends_with(&[thrift(value), vec![0, 0]].concat()), "{value:?}");
    }
}

/// A number of any size up to `bits`, the extremes included.
fn number(random: &mut Rng, bits: u32) -> i64 {
    let numbers = [0, i64::MIN, i64::MAX, random.i64(..), random.i64(..) >> random.u32(..bits)];
    numbers[random.usize(..numbers.len())] >> (64 - bits)
}

fn date(random: &mut Rng) -> Date {
    let (year, month, day) = (number(random, 16) as i16, random.u8(1..=12), random.u8(1..=31));
    let exists = calendar::days(year.into(), month.into(), day.into()).is_some();
    Date { year, month, day: if exists { day } else { 1 } }
}

fn time(random: &mut Rng) -> Time {
    Time { hour: random.u8(..24), minute: random.u8(..60), second: random.u8(..60), micros: random.u32(..1_000_000) }
}

#[test]
fn numbers() {
    for (kind, bits) in [(Kind::Int8, 8), (Kind::Int16, 16), (Kind::Int32, 32), (Kind::Int64, 64)] {
        assert_round_trip(property("p", kind), |random| Value::Int(number(random, bits)));
    }
    assert_round_trip(property("p", Kind::Bool), |random| Value::Bool(random.bool()));
    // Without this bit, the exponent is never that of NaN.
    assert_round_trip(property("p", Kind::Double), |random| Value::Float(f64::from_bits(random.u64(..) & !(1 << 55))));
    assert_round_trip(property("p", Kind::Float), |random| {
        Value::Float(f32::from_bits(random.u32(..) & !(1 << 25)).into())
    });
}

#[test]
fn times() {
    assert_round_trip(property("p", Kind::Date), |random| Value::Date(date(random)));
    assert_round_trip(property("p", Kind::Time), |random| Value::Time(time(random)));
    for ty in [Type::DateTime, Type::Timestamp] {
        assert_round_trip(Property { ty, ..property("p", Kind::DateTime) }, |random| {
            Value::DateTime(date(random), time(random))
        });
    }
    for ty in [Type::Int64, Type::Timestamp] {
        assert_round_trip(Property { ty, ..property("p", Kind::Timestamp) }, |random| {
            Value::Int(random.i64(0..=9_223_372_036))
        });
    }
}

#[test]
fn durations_of_any_signs() {
    assert_round_trip(property("p", Kind::Duration), |random| {
        Value::Duration(Duration {
            months: number(random, 32) as i32,
            seconds: number(random, 64),
            micros: number(random, 32) as i32,
        })
    });
}

#[test]
fn strings() {
    assert_round_trip(Property { ty: Type::Bytes, ..property("p", Kind::String) }, |random| {
        Value::Bytes((0..random.usize(..9)).map(|_| random.u8(..)).collect())
    });
    assert_round_trip(property("p", Kind::String), |random| {
        Value::Bytes((0..random.usize(..9)).map(|_| random.char(..)).collect::<String>().into_bytes().into())
    });
}

#[test]
fn shapes() {
    assert_round_trip(property("p", Kind::Geography(None)), |random| {
        let [a, b, c] = [(); 3].map(|()| [random.f64() * 360.0 - 180.0, -90.0 * random.f64().powi(random.i32(0..300))]);
        let shapes = [Geography::Point(a), Geography::Line(vec![a, b]), Geography::Polygon(vec![vec![a, b, c, a]; 2])];
        Value::Geography(Cow::Owned(random.choice(shapes).unwrap()))
    });
}
