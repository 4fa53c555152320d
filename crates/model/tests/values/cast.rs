use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray, TimestampSecondArray};
use graphferry_model::Type;
use graphferry_model::cast::{exact, is_possible};
use graphferry_model::text::to_text;

use crate::{texts, ty};

const NANOS: &str = r#"arrow:Timestamp(ns, "UTC")"#;
const POINT: &str = r#"arrow:Struct("x": non-null UInt8, "tags": List(Utf8, field: 'element'))"#;
const MAP: &str = r#"arrow:Map("entries": non-null Struct("key": non-null Int32, "value": Float64), unsorted)"#;

/// A type, the text of a value, a wanted type, and the text of the result if there is one.
const CASES: &[(&str, &str, &str, Option<&str>)] = &[
    ("long", "300", "byte", None),
    ("long", "9007199254740993", "double", None),
    ("long", "9007199254740994", "double", Some("9007199254740994.0")),
    ("long", "9223372036854775807", "double", None),
    ("int", "16777217", "float", None),
    ("int", "7", "decimal(3,2)", Some("7.00")),
    ("int", "10", "decimal(3,2)", None),
    ("int", "2", "boolean", None),
    ("double", "1", "boolean", Some("true")),
    ("boolean", "true", "long", Some("1")),
    ("arrow:UInt64", "18446744073709551615", "long", None),
    ("long", "-1", "arrow:UInt64", None),
    ("double", "7.5", "int", None),
    ("double", "-7", "int", Some("-7")),
    ("double", "9223372036854775808", "long", None),
    ("double", "NaN", "long", None),
    ("double", "0.1", "float", Some("0.1")),
    ("double", "16777217.0", "float", None),
    ("double", "1e300", "float", None),
    ("double", "-inf", "float", Some("-Infinity")),
    ("float", "0.1", "double", Some("0.1")),
    ("double", "1e-7", "decimal(9,8)", Some("0.00000010")),
    ("double", "0.125", "decimal(9,2)", None),
    ("decimal(38,18)", "0.1", "double", Some("0.1")),
    ("decimal(38,18)", "1.000000000000000001", "double", None),
    ("decimal(5,2)", "-1.5", "decimal(9,2)", Some("-1.50")),
    ("decimal(5,2)", "1.55", "decimal(9,1)", None),
    ("decimal(5,2)", "3", "int", Some("3")),
    ("timestamp", "2024-03-01T00:00:00Z", "date", Some("2024-03-01")),
    ("timestamp", "1969-03-01T00:00:01Z", "date", None),
    ("timestamp", "2024-03-01T08:00+08:00", "datetime", Some("2024-03-01T00:00:00")),
    ("datetime", "2024-03-01 10:00:00.5", "timestamp", Some("2024-03-01T10:00:00.500Z")),
    ("date", "+999999-01-01", "datetime", None),
    (NANOS, "2024-03-01T00:00:00.000000001Z", "timestamp", None),
    (NANOS, "2024-03-01T00:00:00.000001Z", "timestamp", Some("2024-03-01T00:00:00.000001Z")),
    ("timestamp", "2024-03-01T00:00:00.5Z", "arrow:Timestamp(s)", None),
    ("string", "2024-03-01T00:00:00Z", "datetime", None),
    ("string", " 7.0 ", "int", Some("7")),
    ("string", "7.1", "int", None),
    ("string", "1.23457E+15", "long", None),
    ("string", "", "int", None),
    ("string", "1e39", "float", None),
    ("string", "1e-60", "float", None),
    ("string", "9007199254740993", "double", None),
    ("string", "100000000000000000000000", "double", Some("1e23")),
    ("string", "1.005", "decimal(9,2)", None),
    ("string", "1e2000000000", "decimal(9,2)", None),
    ("string", "1200", "decimal(2,-2)", Some("1200")),
    ("string", "YES", "boolean", Some("true")),
    ("string", "f", "boolean", Some("false")),
    ("string", "123E4567E89B12D3A456426614174000", "uuid", Some("123e4567-e89b-12d3-a456-426614174000")),
    ("string", "123e4567-e89b-12d3-a456-42661417400g", "uuid", None),
    ("string", r#"{"a": 1}"#, "json", Some(r#"{"a": 1}"#)),
    ("string", "{a}", "json", None),
    ("string", "aGk", "binary", Some("aGk=")),
    ("string", "h!", "binary", None),
    ("string", r#"[1, "2", null]"#, "list<int>", Some("[1,2,null]")),
    ("string", "[1, 2.5]", "list<int>", None),
    ("string", "[1", "list<string>", None),
    ("string", r#"["\ud800"]"#, "list<string>", None),
    ("string", "a\"b", "list<string>", Some(r#"["a\"b"]"#)),
    ("int", "7", "set<long>", Some("[7]")),
    ("list<int>", "[1,1]", "set<long>", Some("[1,1]")),
    ("list<int>", "[1,300]", "list<byte>", None),
    ("list<double>", r#"["NaN",1]"#, "json", Some(r#"["NaN",1.0]"#)),
    ("json", r#""7""#, "int", Some("7")),
    ("json", r#"[1,"a"]"#, "list<json>", Some(r#"[1,"a"]"#)),
    ("date", "2024-03-01", "json", Some(r#""2024-03-01""#)),
    ("string", r#"{"tags":["a"],"x":1}"#, POINT, Some(r#"{"x":1,"tags":["a"]}"#)),
    ("string", r#"{"x":256}"#, POINT, None),
    ("string", r#"{"x":1,"y":2}"#, POINT, None),
    ("string", "{}", POINT, None),
    ("string", r#"{"2":1,"1":null}"#, MAP, Some(r#"{"2":1.0,"1":null}"#)),
    ("string", r#"{"a":1}"#, MAP, None),
];

#[test]
fn values_convert_exactly_or_not_at_all() {
    for (from, text, to, expected) in CASES {
        let case = format!("{text} from {from} to {to}");
        let (from, to) = (ty(from), ty(to));
        assert!(is_possible(&from, &to), "{case}");
        let given = exact(&texts(&[text, text]), &Type::Text, &from);
        assert_eq!(given.errors, [], "{case}");
        let converted = exact(&given.array.slice(1, 1), &from, &to);
        assert_eq!(*converted.array.data_type(), to.arrow(), "{case}");
        assert_eq!(to_text(&converted.array, &to).iter().next().unwrap(), *expected, "{case}");
        assert_eq!(converted.errors.len(), usize::from(expected.is_none()), "{case}");
    }
}

#[test]
fn a_bad_value_fails_its_own_row_and_is_named() {
    let long = format!("[{}]", "é".repeat(200));
    let converted = exact(&texts(&["[1]", "[]", "[2,\"x\"]", "[3]", &long]), &Type::Text, &ty("list<int>"));
    let values = to_text(&converted.array, &ty("list<int>"));
    assert_eq!(values.iter().collect::<Vec<_>>(), [Some("[1]"), Some("[]"), None, Some("[3]"), None]);
    assert_eq!(converted.errors.iter().map(|error| error.row).collect::<Vec<_>>(), [2, 4]);
    assert_eq!(converted.errors[0].reason, r#"cannot hold `[2,"x"]` exactly as list<int>"#);
    assert!(converted.errors[1].reason.chars().count() < 120);
}

#[test]
fn nulls_convert_to_anything() {
    let nulls: ArrayRef = Arc::new(NullArray::new(2));
    for to in ["date", "list<int>", "string", POINT, MAP].map(ty) {
        let converted = exact(&nulls, &Type::Text, &to);
        assert_eq!((converted.array.data_type(), converted.array.null_count()), (&to.arrow(), 2));
        assert_eq!(converted.errors, []);
    }
    let converted = exact(&texts(&["null"]), &Type::Json, &Type::Int32);
    assert!(converted.errors.is_empty() && converted.array.is_null(0));
}

#[test]
fn other_layouts_become_the_plain_one() {
    for (layout, text) in [
        ("Dictionary(Int8, Utf8)", "a"),
        ("Utf8View", "a"),
        ("UInt32", "4294967295"),
        ("Date64", "2024-03-01T00:00:00"),
        ("Time32(ms)", "10:00:00.001"),
        ("Decimal32(5, 2)", "1.50"),
        ("FixedSizeBinary(2)", "aGk="),
        ("LargeList(LargeUtf8, field: 'element')", r#"["a"]"#),
        ("FixedSizeList(2 x Float32)", "[0.1,2.0]"),
        (r#"Timestamp(ms, "Asia/Shanghai")"#, "2024-03-01T00:00:00Z"),
    ] {
        let layout = ty(&format!("arrow:{layout}"));
        let array = exact(&texts(&[text]), &Type::Text, &layout).array;
        assert_eq!(*array.data_type(), layout.arrow());
        let plain = Type::of(array.data_type());
        let converted = exact(&array, &plain, &plain);
        assert_eq!(*converted.array.data_type(), plain.arrow());
        assert_eq!(to_text(&converted.array, &plain).value(0), text, "{layout}");
    }
    let far: ArrayRef = Arc::new(TimestampSecondArray::from(vec![i64::MAX]));
    assert_eq!(exact(&far, &Type::DateTime, &Type::DateTime).errors.len(), 1);
}

#[test]
fn unrelated_types_do_not_convert() {
    for (from, to) in [("long", "timestamp"), ("time", "date"), ("list<int>", "int"), ("list<date>", "list<int>")] {
        assert!(!is_possible(&ty(from), &ty(to)), "{from} to {to}");
    }
}
