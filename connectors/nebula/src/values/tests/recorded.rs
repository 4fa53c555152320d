//! What a real server did.

use arrow::array::{BinaryArray, Float64Array, Int32Array};
use serde_json::Value as Json;

use super::*;
use crate::wire::{Date, Duration, Geography, Time};

fn vectors(file: &str) -> Json {
    let path = graphferry_testkit::repository().join("vectors/nebula").join(file);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn unhex(text: &Json) -> Option<Vec<u8>> {
    let text = text.as_str()?;
    Some((0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect())
}

fn cases(section: &str) -> Vec<Json> {
    vectors("literals.json")[section].as_array().unwrap().clone()
}

fn kind(case: &Json) -> Kind {
    case["type"].as_str().unwrap().parse().unwrap()
}

/// What the server stored in a case, if anything.
fn recorded(case: &Json) -> Option<Value<'static>> {
    let stored = &case["stored"];
    let (field, value) = stored.as_object()?.iter().next()?;
    let int = |name: &str| value[name].as_i64().unwrap();
    let date = || Date { year: int("year") as i16, month: int("month") as u8, day: int("day") as u8 };
    let time = || Time {
        hour: int("hour") as u8,
        minute: int("minute") as u8,
        second: int("sec") as u8,
        micros: int("microsec") as u32,
    };
    let point = |point: &Json| ["x", "y"].map(|axis| point[axis].as_f64().unwrap());
    let points = |points: &Json| points.as_array().unwrap().iter().map(point).collect();
    Some(match field.as_str() {
        "nVal" => Value::Null,
        "bVal" => Value::Bool(value.as_bool()?),
        "iVal" => Value::Int(value.as_i64()?),
        "fVal" => Value::Float(f64::from_be_bytes(unhex(&stored["bits"])?.try_into().unwrap())),
        "sVal" => Value::Bytes(unhex(&stored["hex"])?.into()),
        "dVal" => Value::Date(date()),
        "tVal" => Value::Time(time()),
        "dtVal" => Value::DateTime(date(), time()),
        "duVal" => Value::Duration(Duration {
            months: int("months") as i32,
            seconds: int("seconds"),
            micros: int("microseconds") as i32,
        }),
        _ => Value::Geography(std::borrow::Cow::Owned(match value.as_object()?.iter().next()? {
            (shape, value) if shape == "ptVal" => Geography::Point(point(&value["coord"])),
            (shape, value) if shape == "lsVal" => Geography::Line(points(&value["coordList"])),
            (_, value) => Geography::Polygon(value["coordListList"].as_array()?.iter().map(points).collect()),
        })),
    })
}

#[test]
fn ids_have_the_recorded_partitions_and_hashes() {
    let examples = vectors("partitions.json")["examples"].as_array().unwrap().clone();
    for example in &examples {
        let text = example["vid"].as_str();
        let vid = text.map_or_else(|| Vid::Int(example["vid"].as_i64().unwrap()), |text| Vid::Text(text.as_bytes()));
        for (partitions, wanted) in example["part"].as_object().unwrap() {
            assert_eq!(vid.partition(partitions.parse().unwrap()), *wanted, "{example}");
        }
        assert_eq!(text.map(|text| ids::hash(text.as_bytes())), example["hash"].as_i64());
    }
    assert_eq!(examples.len(), 43);
}

#[test]
fn every_stored_value_is_read_and_written_back_as_it_is() {
    for case in cases("values") {
        let (Some(value), property) = (recorded(&case), property("p", kind(&case))) else { continue };
        let is_string = matches!(property.kind, Kind::String | Kind::FixedString(_));
        let mut builder = ColumnBuilder::new("item", &property, if is_string { &Type::Bytes } else { &property.ty }, 1);
        builder.push(&value);
        let (array, errors) = builder.finish();
        assert_eq!(errors, [], "{case}");
        let wanted =
            if matches!(value, Value::Float(number) if number.is_nan()) { Value::Float(f64::NAN) } else { value };
        assert_eq!(stored(&property, array).pop().unwrap().map(|value| thrift(&value)), Ok(thrift(&wanted)), "{case}");
    }
}

#[test]
fn every_string_literal_is_data_like_any_other() {
    for case in cases("values").iter().filter(|case| case["type"].as_str().unwrap().contains("string")) {
        let whole = unhex(&case["literal_hex"]).unwrap_or_else(|| case["literal"].as_str().unwrap().into());
        let bytes = whole.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(&whole);
        let outcome = stored(&property("p", kind(case)), Arc::new(BinaryArray::from_vec(vec![bytes]))).pop().unwrap();
        let too_long = kind(case) != Kind::String && bytes.len() > 8;
        assert_eq!(outcome.ok(), (!too_long).then(|| Value::Bytes(bytes.to_vec().into())), "{case}");
    }
}

/// The texts that we reject although the server stored something: it rounds or guesses, or they are nGQL only.
const REJECTED: &[(&str, &[&str])] = &[
    ("int64", &["0x1F", "0X1f", "1e3", "1.5", "2.5", "-2.5", "1.4", "true", "x", "1+1", "NaN", "- 5"]),
    ("bool", &["2"]),
    ("double", &["1e309", "1e-400", "9007199254740993", "0.0/0.0", "1.0/0.0"]),
    ("float", &["16777217", "1e-46"]),
    ("date", &["2020-01", "2020", "32767-12-31"]),
    ("time", &["3:4:5", "03:04:05.123456789", "03:04:05+08:00"]),
    ("datetime", &["2020-01-02T03:04:05.123456789", "2020-07-02T03:04:05[America/New_York]"]),
];

/// The texts that the server refused or misread in some case, and what we send for them.
const SENT: &[(&str, &str, &str)] = &[
    ("int64", "010", "10"),
    ("int64", "-010", "-10"),
    ("int64", "1", "1"),
    ("bool", "true", "true"),
    ("double", "010", "10.0"),
    ("double", "100000000000000000000", "1e20"),
    ("double", "NaN", r#"toFloat("NaN")"#),
    ("double", "inf", r#"toFloat("inf")"#),
    ("double", "1.5", "1.5"),
    ("float", "3.4028235e38", "3.4028234663852886e38"),
    ("timestamp", "2020-01-02T03:04:05", "1577934245"),
    ("timestamp", "1577934245", "1577934245"),
    ("date", "2020/01/02", r#"date("2020-01-02")"#),
    ("date", " 2020-01-02", r#"date("2020-01-02")"#),
    ("date", "2020-01-02", r#"date("2020-01-02")"#),
    ("datetime", "2020-01-02t03:04:05", r#"datetime("2020-01-02T03:04:05+00:00")"#),
    ("datetime", "2020-01-02T03:04:05Z", r#"datetime("2020-01-02T03:04:05+00:00")"#),
    ("datetime", "2020-01-02T03:04:05+0800", r#"datetime("2020-01-01T19:04:05+00:00")"#),
    ("datetime", "2020-01-02T03:04:05+08", r#"datetime("2020-01-01T19:04:05+00:00")"#),
    ("datetime", "2020-01-02", r#"datetime("2020-01-02T00:00:00+00:00")"#),
    ("duration", "P1D", "duration({months:0,seconds:86400,microseconds:0})"),
    ("geography", "POINT(1 2)", r#"ST_GeogFromText("POINT(1 2)")"#),
];

/// Takes the text of each literal as a field of a file. Unless it is listed above, we do as the server did.
#[test]
fn every_other_literal_is_sent_exactly_or_rejected() {
    for case in cases("values").iter().filter(|case| !case["type"].as_str().unwrap().contains("string")) {
        let literal = case["literal"].as_str().unwrap();
        let text = literal.split('"').nth(1).unwrap_or(literal);
        let is_call = literal.starts_with("hash") || (text == literal && literal.contains('('));
        let wanted = if is_call || REJECTED.iter().any(|(kind, texts)| case["type"] == *kind && texts.contains(&text)) {
            None
        } else {
            let listed = SENT.iter().find(|(kind, given, _)| case["type"] == *kind && *given == text);
            listed.map(|(.., sent)| (*sent).to_owned()).or_else(|| recorded(case).as_ref().map(ngql))
        };
        let ours = stored(&property("p", kind(case)), texts([text])).pop().unwrap().ok();
        assert_eq!(ours.as_ref().map(ngql), wanted, "{case}");
    }
}

#[test]
fn every_stored_id_rank_and_name_is_written_in_a_form_that_the_server_took() {
    let ids = cases("ids");
    for case in &ids {
        let mut text = Vec::new();
        match recorded(case) {
            Some(Value::Int(id)) => Vid::Int(id).literal(&mut text),
            Some(Value::Bytes(id)) => Vid::Text(&id).literal(&mut text),
            _ => continue,
        }
        let spelled =
            |other: &Json| unhex(&other["literal_hex"]).unwrap_or_else(|| other["literal"].as_str().unwrap().into());
        for other in ids.iter().filter(|other| other["position"] == case["position"] && spelled(other) == text) {
            assert_eq!(other["stored"], case["stored"]);
        }
        assert!(!text.starts_with(b"0") && text != b"-9223372036854775808", "{case}");
    }
    for case in cases("tag_names").iter().filter(|case| case["stored"].is_string()) {
        let literal = case["literal"].as_str().unwrap();
        let wanted = if literal.starts_with('`') { literal.to_owned() } else { format!("`{literal}`") };
        assert_eq!(name(case["stored"].as_str().unwrap()), wanted);
    }
}

#[test]
fn rows_are_the_bytes_that_storaged_took() {
    let calls = vectors("wire-storage.json");
    let assert_sent = |note: &str, vid, label: Label, rows: RecordBatch, ids: &[i32]| {
        let call = calls["calls"].as_array().unwrap().iter().rfind(|call| call["note"] == note).unwrap();
        let (request, space) = (unhex(&call["request_hex"]).unwrap(), Space { partitions: 3, ..space(vid) });
        let elements = Elements::new(&space, &label, &rows).unwrap();
        for (row, id) in (0..rows.num_rows()).flat_map(|row| ids.iter().map(move |id| (row, *id))) {
            let key = if id < 0 { elements.key(row).reversed() } else { elements.key(row) };
            // The partition, and the start of its list of one struct.
            let mut bytes = [&key.from.partition(3).to_be_bytes()[..], &[12, 0, 0, 0, 1]].concat();
            elements.write_thrift(row, id, &mut bytes);
            assert!(memchr::memmem::find(&request, &bytes).is_some(), "{note}: {bytes:02x?}");
        }
    };
    let person = label(Role::Vertices, vec![property("name", Kind::String), property("age", Kind::Int32)]);
    let ages = Arc::new(Int32Array::from(vec![Some(1), None]));
    let people = batch(&[("age", ages), ("~id", longs([100, 101])), ("name", texts(["x", "y"]))]);
    assert_sent("two partitions", VidType::Int, person.clone(), people, &[25]);
    assert_sent(
        "string id",
        VidType::Text(12),
        person,
        batch(&[("~id", texts(["bob"])), ("name", texts(["Bob"]))]),
        &[23],
    );

    let knows = label(Role::Edges, vec![property("w", Kind::Double), property("since", Kind::Int64)]);
    let edge = |from, to| {
        let weight = Arc::new(Float64Array::from(vec![0.25]));
        batch(&[
            ("~from", longs([from])),
            ("~to", longs([to])),
            ("~key", longs([5])),
            ("w", weight),
            ("since", longs([1999])),
        ])
    };
    assert_sent("both directions", VidType::Int, knows.clone(), edge(100, 101), &[26, -26]);
    assert_sent("forward half only", VidType::Int, knows, edge(200, 201), &[26]);
}
