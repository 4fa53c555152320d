//! When two values count as equal: if they are once both have one type.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use graphferry_model::{Column, Type, cast};
use serde_json::value::RawValue;

use crate::hash::{self, Hash};

const EMPTY_LIST: Hash = 1;
/// JSON that is nested deeper is compared as text from there on.
const MAX_JSON_DEPTH: usize = 16;

/// The type in which the source's values are compared with a column of the target. A target that `converts` has
/// turned text into its own types, where a file would have kept it.
pub fn common_type(given: &Type, found: &Column, converts: bool) -> Type {
    let of_items = |given: &Type, found: &Type| Box::new(common_type(given, &Column::new("", found.clone()), converts));
    match (given, &found.ty) {
        _ if found.inferred => given.clone(),
        (Type::List(given), Type::List(found)) => Type::List(of_items(given, found)),
        (Type::List(given) | Type::Set(given), Type::List(found) | Type::Set(found)) => {
            Type::Set(of_items(given, found))
        }
        // The text is JSON, or the only value of a property that can have several.
        (Type::List(_) | Type::Set(_), Type::Text | Type::Json) => given.clone(),
        (Type::List(given), found) => Type::List(of_items(given, found)),
        (Type::Set(given), found) => Type::Set(of_items(given, found)),
        (Type::Text, _) if !converts => Type::Text,
        (Type::Int64, Type::Timestamp) => Type::Timestamp,
        (given, found) if cast::is_possible(given, found) => found.clone(),
        _ => Type::Text,
    }
}

/// The hash of each value as a `to`. One that cannot become that equals only itself.
pub fn hashes(values: &ArrayRef, from: &Type, to: &Type) -> Vec<Hash> {
    if let (Some(seconds), Type::Timestamp) = (values.as_primitive_opt::<Int64Type>(), to) {
        let micros = seconds.unary::<_, TimestampMicrosecondType>(|seconds| seconds.saturating_mul(1_000_000));
        return hash::values(&(Arc::new(micros) as ArrayRef));
    }
    let converted = cast::exact(values, from, to);
    let mut hashes = typed(&converted.array, to);
    if !converted.errors.is_empty() {
        let own = hash::values(values);
        converted.errors.iter().for_each(|error| hashes[error.row] = hash::pair(own[error.row], 1));
    }
    hashes
}

/// The hash of each text as a list of just that item.
pub fn singletons(texts: &ArrayRef, item: &Type) -> Vec<Hash> {
    let list = |item| if item == hash::NULL { item } else { hash::pair(EMPTY_LIST, item) };
    hashes(texts, &Type::Text, item).into_iter().map(list).collect()
}

fn typed(values: &ArrayRef, ty: &Type) -> Vec<Hash> {
    match ty {
        Type::List(item) | Type::Set(item) => {
            let lists = values.as_list::<i32>();
            let items = typed(lists.values(), item);
            let list = |(row, ends): (usize, &[i32])| {
                let mut items = items[ends[0] as usize..ends[1] as usize].to_vec();
                if matches!(ty, Type::Set(_)) {
                    items.sort_unstable();
                    items.dedup();
                }
                if lists.is_null(row) { hash::NULL } else { items.into_iter().fold(EMPTY_LIST, hash::pair) }
            };
            lists.value_offsets().windows(2).enumerate().map(list).collect()
        }
        Type::Json => {
            values.as_string::<i32>().iter().map(|text| text.map_or(hash::NULL, |text| json(text, 0))).collect()
        }
        _ => hash::values(values),
    }
}

/// A store that parses JSON keeps neither its spaces nor the order of its members.
fn json(text: &str, depth: usize) -> Hash {
    let text = text.trim_ascii();
    let inner = |value: &RawValue| json(value.get(), depth + 1);
    let parsed = match text.as_bytes().first().filter(|_| depth < MAX_JSON_DEPTH) {
        Some(b'{') => serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok().map(|members| {
            members.iter().map(|(name, value)| hash::pair(hash::string(name), inner(value))).fold(2, hash::pair)
        }),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(text)
            .ok()
            .map(|items| items.into_iter().map(inner).fold(3, hash::pair)),
        Some(b'"') => serde_json::from_str::<String>(text).ok().map(|text| hash::pair(4, hash::string(&text))),
        _ => None,
    };
    parsed.unwrap_or_else(|| hash::string(text))
}

#[cfg(test)]
mod tests {
    use arrow::array::StringArray;

    use super::*;

    /// Whether a value of the source equals one of the target, each given by its type and its text.
    fn are_equal(given: (&str, Option<&str>), found: (&str, Option<&str>)) -> bool {
        let [given, found] = [given, found].map(|(ty, text)| {
            let (ty, text): (Type, ArrayRef) = (ty.parse().unwrap(), Arc::new(StringArray::from(vec![text])));
            (cast::exact(&text, &Type::Text, &ty).array, ty)
        });
        let common = common_type(&given.1, &Column::new("", found.1.clone()), true);
        hashes(&given.0, &given.1, &common) == hashes(&found.0, &found.1, &common)
    }

    #[test]
    fn only_what_a_load_does_to_a_value_is_allowed_for() {
        let cases = [
            (("short", "7"), ("long", "7"), true),
            (("long", "7"), ("string", "7"), true),
            (("long", "7"), ("string", "007"), false),
            (("decimal(4,2)", "1.50"), ("string", "1.5"), false),
            (("double", "0.5"), ("long", "0"), false),
            (("double", "0.0"), ("double", "-0.0"), false),
            (("date", "2024-03-01"), ("timestamp", "2024-03-01T00:00:00Z"), true),
            (("date", "2024-03-01"), ("timestamp", "2024-03-01T00:00:01Z"), false),
            (("long", "60"), ("timestamp", "1970-01-01T00:01:00Z"), true),
            (("list<long>", "[1,2]"), ("string", "[1,2]"), true),
            (("list<long>", "[1,2]"), ("list<long>", "[2,1]"), false),
            (("set<long>", "[1,2]"), ("list<int>", "[2,1]"), true),
            (("list<long>", "[1]"), ("long", "1"), true),
            (("json", r#"{"a": 1, "b": [2]}"#), ("json", r#"{"b":[2],"a":1}"#), true),
            (("json", r#"{"a": 1}"#), ("json", r#"{"a": "1"}"#), false),
        ];
        for (given, found, expected) in cases {
            assert_eq!(are_equal((given.0, Some(given.1)), (found.0, Some(found.1))), expected, "{given:?}, {found:?}");
        }
        for (ty, empty) in [("string", ""), ("list<long>", "[]"), ("long", "0")] {
            assert!(!are_equal((ty, None), (ty, Some(empty))), "{ty}");
        }
        // A value that the target's type cannot hold is not a null.
        assert!(!are_equal(("string", Some("seven")), ("long", None)));
    }
}
