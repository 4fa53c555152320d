use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, i256};
use graphferry_model::Type;
use graphferry_model::cast::exact;
use graphferry_model::text::{from_json, to_json, to_text};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{texts, ty};

fn column<T: std::fmt::Debug + 'static, A: Array + 'static>(
    values: impl Strategy<Value = T> + 'static,
    build: fn(Vec<Option<T>>) -> A,
) -> BoxedStrategy<ArrayRef> {
    vec(proptest::option::of(values), 0..12).prop_map(move |values| Arc::new(build(values)) as ArrayRef).boxed()
}

fn arrays() -> impl Strategy<Value = ArrayRef> {
    let digits = || 1 - 10_i128.pow(38)..10_i128.pow(38);
    let special = || prop::sample::select(vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e16, 1e15]);
    let scalars = prop_oneof![
        column(any::<bool>(), BooleanArray::from),
        column(any::<i8>(), Int8Array::from),
        column(any::<i64>(), Int64Array::from),
        column(any::<u64>(), UInt64Array::from),
        column(any::<f32>(), Float32Array::from),
        column(prop_oneof![any::<f64>(), special()], Float64Array::from),
        column(digits(), |values| Decimal128Array::from(values).with_precision_and_scale(38, 20).unwrap()),
        column((digits(), digits()).prop_map(|(a, b)| i256::from_i128(a) * i256::from_i128(b)), Decimal256Array::from),
        column("(?s).{0,6}|null|NaN", StringArray::from),
        column(vec(any::<u8>(), 0..6), BinaryArray::from_iter),
        column(any::<i32>(), Date32Array::from),
        column(0..86_400_000_000_i64, Time64MicrosecondArray::from),
        column(0..86_400_000_000_000_i64, Time64NanosecondArray::from),
        column(any::<i64>(), TimestampMicrosecondArray::from),
        column(any::<i64>(), |values| TimestampMicrosecondArray::from(values).with_timezone("UTC")),
        column(any::<i64>(), |values| TimestampNanosecondArray::from(values).with_timezone("+08:00")),
        column(any::<i64>(), DurationSecondArray::from),
        column(any::<i64>(), DurationNanosecondArray::from),
        column(-99..99, IntervalYearMonthArray::from),
    ];
    scalars.prop_recursive(3, 8, 1, |inner| {
        (inner, 0..3).prop_map(|(items, shape)| -> ArrayRef {
            let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            let offsets = [0, items.len() / 3, 0, items.len() - items.len() / 3];
            match shape {
                0 => {
                    let nulls = Some(vec![true, true, false, true].into());
                    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(offsets), items, nulls))
                }
                1 => Arc::new(StructArray::from(vec![(field, items)])),
                _ => {
                    let keys: Vec<String> = (0..items.len()).map(|key| format!("\"{}", key / 2)).collect();
                    let offsets = [0, 0, items.len() as u32];
                    Arc::new(MapArray::new_from_strings(keys.iter().map(String::as_str), &items, &offsets).unwrap())
                }
            }
        })
    })
}

fn through_json(array: &ArrayRef, ty: &Type) -> ArrayRef {
    let saved = (0..array.len()).map(|row| to_json(array, ty, row).to_string());
    Arc::new(saved.map(|json| from_json(&serde_json::from_str(&json).unwrap(), ty)).collect::<StringArray>())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn text_and_json_read_back(array in arrays(), skipped in 0..3_usize) {
        let array = array.slice(skipped.min(array.len()), array.len().saturating_sub(skipped));
        let ty = Type::of(array.data_type());
        for texts in [Arc::new(to_text(&array, &ty)), through_json(&array, &ty)] {
            let back = exact(&texts, &Type::Text, &ty);
            prop_assert_eq!(back.errors, []);
            prop_assert_eq!(&back.array, &array);
        }
    }

    #[test]
    fn any_pair_of_types_gives_values_or_errors(array in arrays(), other in arrays()) {
        let (from, to) = (Type::of(array.data_type()), Type::of(other.data_type()));
        let converted = exact(&array, &from, &to);
        prop_assert_eq!(converted.array.data_type(), &to.arrow());
        prop_assert_eq!(converted.array.len(), array.len());
        prop_assert_eq!(converted.array.null_count(), array.null_count() + converted.errors.len());
    }
}

#[test]
fn json_values_keep_their_exact_text() {
    let values = texts(&["null", r#""a""#, r#"{"a":1}"#, r#"{ "a": 1.50 }"#, "[123456789012345678901234567890]"]);
    assert_eq!(&through_json(&values, &Type::Json), &values);
    assert_eq!(to_json(&values, &Type::Json, 2), json!({"a": 1}));
}

#[test]
fn json_is_natural_where_nothing_is_lost() {
    for (name, text, json) in [("long", "7", json!(7)), ("list<int>", "[7]", json!([7])), ("string", "7", json!("7"))] {
        assert_eq!(to_json(&exact(&texts(&[text]), &Type::Text, &ty(name)).array, &ty(name), 0), json);
        assert_eq!(from_json(&json!(text), &ty(name)).unwrap(), text);
    }
}
