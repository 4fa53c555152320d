//! What is stored, what is rejected, and why.

use arrow::array::{
    BinaryArray, DurationNanosecondArray, Float64Array, IntervalMonthDayNanoArray, Time64MicrosecondArray,
};
use arrow::datatypes::IntervalMonthDayNano;

use super::*;
use crate::wire::{Date, Time};

/// Each row is sent as the wanted nGQL, or is rejected with the words after a `!`.
#[track_caller]
fn assert_sends(property: &Property, array: ArrayRef, wanted: &[&str]) {
    let outcomes = stored(property, array);
    assert_eq!(outcomes.len(), wanted.len());
    for (outcome, wanted) in outcomes.iter().zip(wanted) {
        match wanted.strip_prefix('!') {
            Some(words) => {
                assert!(outcome.as_ref().is_err_and(|reason| reason.contains(words)), "{outcome:?}: {words}")
            }
            None => assert_eq!(outcome.as_ref().map(ngql).as_deref(), Ok(*wanted)),
        }
    }
}

fn of(kind: Kind) -> Property {
    property("p", kind)
}

#[test]
fn numbers_are_never_rounded() {
    assert_sends(&of(Kind::Int8), longs([-128, 128]), &["-128", "!`128`"]);
    assert_sends(&of(Kind::Int64), typed("double", &["2.0", "2.5", "NaN"]), &["2", "!`2.5`", "!`NaN`"]);
    assert_sends(&of(Kind::Double), longs([1 << 53, (1 << 53) + 1]), &["9007199254740992.0", "!9007199254740993"]);
    let floats = typed("float", &["3.4028235e38", "-0.0", "NaN", "-Infinity"]);
    assert_sends(&of(Kind::Float), floats, &["3.4028234663852886e38", "-0.0", "toFloat(\"NaN\")", "!`-Infinity`"]);
    let odd_nan = stored(&of(Kind::Double), Arc::new(Float64Array::from(vec![f64::from_bits(u64::MAX)])));
    assert!(matches!(odd_nan[0], Ok(Value::Float(nan)) if nan.to_bits() == 0x7ff8 << 48));
}

#[test]
fn times_keep_to_their_ranges() {
    let dates = typed("date", &["-32768-01-01", "+32767-12-31", "-32769-12-31", "+32768-01-01"]);
    assert_sends(
        &of(Kind::Date),
        dates,
        &["date(\"-32768-01-01\")", "date(\"32767-12-31\")", "!-32769-12-31", "!years"],
    );
    let moments = typed("timestamp", &["1970-01-01T00:59:59.5+01:00", "+32768-01-01T00:00:00Z"]);
    assert_sends(&of(Kind::DateTime), moments, &["datetime(\"1969-12-31T23:59:59.500000+00:00\")", "!years"]);
    let times = Arc::new(Time64MicrosecondArray::from(vec![1, -1, MICROS_PER_DAY]));
    assert_sends(&of(Kind::Time), times, &["time(\"00:00:00.000001+00:00\")", "!one day", "!one day"]);
    let moments =
        typed("datetime", &["2262-04-11T23:47:16", "2262-04-11T23:47:17", "1969-12-31", "2020-01-01T00:00:00.5"]);
    assert_sends(&of(Kind::Timestamp), moments, &["9223372036", "!2262", "!1969", "!whole seconds"]);
    assert_sends(&of(Kind::Timestamp), longs([0, -1]), &["0", "!`-1`"]);
}

#[test]
fn strings_hold_bytes_and_the_text_of_other_types() {
    let bytes = || Arc::new(BinaryArray::from_vec(vec![b"\"\\\n\r\t", b"a\0b", b"123456"]));
    assert_sends(&of(Kind::String), bytes(), &["\"\\\"\\\\\\n\r\t\"", r#""a\u0000b""#, r#""123456""#]);
    assert_sends(&of(Kind::FixedString(5)), Arc::new(bytes().slice(1, 2)), &["!NUL", "!6 bytes"]);
    assert_sends(&of(Kind::String), typed("list<int>", &["[1, 2]"]), &[r#""[1,2]""#]);
    let marked = Property { ty: "list<int>".parse().unwrap(), ..of(Kind::String) };
    assert_sends(&marked, texts(["[1, 2]", "[1.5]"]), &[r#""[1,2]""#, "!list<int>"]);
}

#[test]
fn durations_come_from_iso_8601_and_from_arrow() {
    let sent = |months: i32, seconds: i64, micros: i32| {
        format!("duration({{months:{months},seconds:{seconds},microseconds:{micros}}})")
    };
    let good = [
        ("P1Y2M3W4DT5H6M7.000008S", sent(14, 25 * 86_400 + 18_367, 8)),
        (" -p1mt0.5s ", sent(-1, 0, -500_000)),
        ("P1MT-1.5S", sent(1, -1, -500_000)),
        ("PT1.5H", sent(0, 5400, 0)),
        ("PT1S-0.000005S", sent(0, 1, -5)),
    ];
    for (text, wanted) in &good {
        assert_sends(&of(Kind::Duration), texts([text]), &[wanted]);
    }
    let bad = [
        "",
        "P",
        "PT",
        "P1DT",
        "1D",
        "P1",
        "PD",
        "P1H",
        "PT1D",
        "P1D1Y",
        "P0.5M",
        "PT0.0000001S",
        "P2147483648M",
        "PT1e3S",
    ];
    assert_sends(&of(Kind::Duration), texts(bad), &bad.map(|_| "!ISO 8601"));
    let nanos = Arc::new(DurationNanosecondArray::from(vec![Some(-1_000_001_000), Some(1), None]));
    assert_sends(&of(Kind::Duration), nanos, &[&sent(0, -1, -1), "!microseconds", "NULL"]);
    let intervals = IntervalMonthDayNanoArray::from(vec![
        IntervalMonthDayNano::new(-1, 1, 1000),
        IntervalMonthDayNano::new(0, 0, 1),
    ]);
    assert_sends(&of(Kind::Duration), Arc::new(intervals), &[&sent(-1, 86_400, 1), "!microseconds"]);
}

#[test]
fn shapes_are_checked_and_lose_repeated_points() {
    let shapes = [
        "LINESTRING(0 0,0.000000001 0,1 1)",
        "POINT(NaN 0)",
        "LINESTRING(1 1, 1 1)",
        "POLYGON((0 0,1 0,1 1,0 1))",
        "POINT(1 2) x",
    ];
    let wanted = ["ST_GeogFromText(\"LINESTRING(0 0, 1 1)\")", "!longitude", "!two different", "!first point", "!WKT"];
    assert_sends(&of(Kind::Geography(None)), texts(shapes), &wanted);
}

#[test]
fn a_required_property_needs_a_value() {
    let required = Property { nullable: false, ..of(Kind::Int64) };
    let values = Arc::new(StringArray::from(vec![Some("1"), None, Some("x")]));
    assert_sends(&required, values, &["1", "!NOT NULL", "!`x`"]);

    let (space, label) = (space(VidType::Int), label(Role::Vertices, vec![required]));
    let mut elements = Elements::new(&space, &label, &batch(&[("~id", texts(["1", "x"]))])).unwrap();
    assert_eq!(elements.good, [0]);
    elements.require_whole();
    let columns: Vec<_> = elements.rejected.iter().map(|error| error.column.as_deref().unwrap()).collect();
    assert_eq!((columns, elements.good.len()), (vec!["p", "~id"], 0));
}

#[test]
fn the_limit_of_a_row_counts_escapes_and_all_columns() {
    let limit = elements::MAX_ROW_TEXT;
    let (space, label) =
        (space(VidType::Int), label(Role::Vertices, vec![property("a", Kind::String), property("b", Kind::String)]));
    let long = texts(["x".repeat(limit - 4), "x".repeat(limit - 4), "\0".repeat(limit / 6)]);
    let rows = batch(&[("~id", longs(0..3)), ("a", texts(["", "x", "x"])), ("b", long)]);
    let elements = Elements::new(&space, &label, &rows).unwrap();
    assert_eq!(elements.good, [0]);
    assert_eq!(elements.rejected[0].column.as_deref(), Some("b"));
    assert_eq!(elements.rejected[0].reason, "the row's values take 4000001 bytes as nGQL, and the limit is 4000000");
}

#[test]
fn a_column_that_cannot_fit_is_an_error() {
    let (space, label) = (space(VidType::Int), label(Role::Vertices, vec![of(Kind::Date)]));
    let refusal =
        |name| Elements::new(&space, &label, &batch(&[("~id", longs([1])), (name, longs([1]))])).err().unwrap().message;
    assert_eq!(refusal("p"), "property `p` of `item` cannot hold a long");
    assert_eq!(refusal("q"), "`item` has no property `q`");
}

#[test]
fn what_cannot_be_read_is_null_and_named() {
    let read = |property: Property, values: &[Value]| {
        let mut builder = ColumnBuilder::new("item", &property, &property.ty, 0);
        values.iter().for_each(|value| builder.push(value));
        let (array, errors) = builder.finish();
        assert_eq!((array.len(), array.data_type()), (values.len(), &property.ty.arrow()));
        assert!(errors.iter().all(|error| array.is_null(error.row) && error.column.as_deref() == Some("p")));
        errors.into_iter().map(|error| format!("{} {}", error.row, error.reason)).collect::<Vec<_>>()
    };
    let bytes = |bytes: &'static [u8]| Value::Bytes(bytes.into());
    let marked = Property { ty: Type::Json, ..of(Kind::String) };
    // The halves of a character in two rows are not UTF-8, although together they are.
    let errors = read(
        marked,
        &[bytes(b"1"), Value::Null, bytes(b"{"), bytes(b"\xc3"), bytes(b"\xa9"), Value::BadNull(2), Value::Empty],
    );
    assert_eq!(errors.iter().map(|error| &error[..1]).collect::<String>(), "2345");
    assert!(errors[..3].iter().all(|error| error.ends_with("the option `binary=item.p`")), "{errors:?}");

    let (date, time) = (Date { year: 2021, month: 2, day: 29 }, Time { hour: 24, ..Time::default() });
    assert_eq!(
        read(of(Kind::Date), &[Value::Date(date)]),
        ["0 the stored value `date(\"2021-02-29\")` is no date; set the property anew at the source"]
    );
    assert_eq!(read(of(Kind::Time), &[Value::Time(time), Value::Int(1)]).len(), 2);
    assert_eq!(read(of(Kind::Timestamp), &[Value::Int(1), Value::Int(i64::MAX)]).len(), 1);
}

#[test]
fn damaged_shapes_and_durations_are_refused() {
    let shapes = ["POINT(8.5 -47.25)", "LINESTRING(0 0, 1e1 1)", "POLYGON((0 0,9 0,9 9,0 0),(5 1,8 1,8 4,5 1))"];
    graphferry_damage::survives(&shapes, 10_000, |text| {
        geography::parse(text, None).map(|shape| geography::print(&shape, &mut Vec::new())).is_ok()
    });
    graphferry_damage::survives(&["-P1Y2M3W4DT5H6M7.5S", "PT1S-0.000005S"], 10_000, |text| {
        duration::parse(text).map(|duration| duration::print(duration, &mut Vec::new())).is_some()
    });
}
