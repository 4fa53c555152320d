//! Values of every type, from their text form to the target's own.

use serde_json::{Value, json};

use crate::suite::{Case, Element, Target, element};

/// Values that every target must take.
pub(crate) const VALUES: &[(&str, &[&str])] = &[
    ("boolean", &["true", "false"]),
    ("byte", &["-128", "127", "0"]),
    ("short", &["-32768", "32767"]),
    ("int", &["-2147483648", "2147483647"]),
    ("long", &["-9223372036854775808", "9223372036854775807", "9007199254740993"]),
    ("float", &["0.1", "-3.4028235e38", "1e-45", "NaN", "Infinity"]),
    ("double", &["0.1", "7.0", "1.7976931348623157e308", "5e-324", "0.30000000000000004", "NaN", "-Infinity"]),
    ("decimal(38,4)", &["9999999999999999999999999999999999.9999", "-0.0010", "1.5000"]),
    (
        "string",
        &[
            "",
            " ",
            " padded ",
            "null",
            "NULL",
            "\\N",
            "007",
            "1e5",
            "a,b;c\td|e",
            "say \"hi\"",
            "it's",
            "back\\slash\\",
            "two\nlines",
            "cr\r\nlf",
            "nul\0bell\u{7}",
            "Zürich 北京 🛫",
            "\u{feff}\u{2028}",
            "${HOME} $x {y}",
            "'); drop --",
            "P.gt(1)",
            "[1,2]",
        ],
    ),
    // The last one looks like hexadecimal.
    ("binary", &["", "AP8=", "0x12"]),
    ("date", &["2024-02-29", "1969-12-31", "1700-01-01", "2200-12-31"]),
    ("time", &["00:00:00", "23:59:59.999999"]),
    ("datetime", &["2024-03-31T02:30:00", "1960-01-01T00:00:00", "2038-01-19T03:14:08.001"]),
    ("timestamp", &["2024-03-01T10:00:00Z", "1970-01-01T00:00:00.001Z"]),
    ("uuid", &["123e4567-e89b-12d3-a456-426614174000", "00000000-0000-0000-0000-000000000000"]),
    ("json", &[r#"{"a":[1,null,{"b":"c"}]}"#, "[]"]),
    ("list<long>", &["[]", "[3,1,3,9223372036854775807]"]),
    ("list<string>", &[r#"[""]"#, r#"["a,b","c\"d","e;f","北京"]"#]),
    ("list<double>", &["[0.1,-2.5]"]),
    ("set<string>", &[r#"["a","b"]"#]),
    ("list<list<int>>", &["[[1,2],[]]"]),
];

/// Values that a target may reject, but not change.
const HARD_VALUES: &[(&str, &[&str])] = &[
    ("double", &["-0.0"]),
    ("date", &["9999-12-31"]),
    ("datetime", &["2024-03-01T10:00:00.000001", "9999-12-31T23:59:59.999"]),
    ("timestamp", &["1969-12-31T23:59:59.999Z", "1969-12-31T23:59:59.999999Z"]),
    ("list<long>", &["[1,null]"]),
];

pub(crate) fn column(ty: &str) -> String {
    format!("a_{}", ty.replace(|c: char| !c.is_alphanumeric(), ""))
}

fn each(table: &'static [(&str, &[&str])]) -> impl Iterator<Item = (&'static str, &'static str)> {
    table.iter().flat_map(|(ty, texts)| texts.iter().map(move |text| (*ty, *text)))
}

/// Writes a job that loads one of these types and texts a row, so that all the other columns are null.
fn write_samples(case: &Case<impl Target>, samples: &[(&str, &str)]) {
    let lines = samples.iter().enumerate().map(|(id, (ty, text))| format!("{}\n", json!({"id": id, column(ty): text})));
    case.write("item.jsonl", lines.collect::<String>());
    let types: Value = VALUES.iter().map(|(ty, _)| (column(ty), *ty)).collect();
    case.job(json!({"vertices": [{"label": "item", "table": "item.jsonl", "id": "id", "types": types}]}));
}

pub fn every_type_is_verified(case: &mut Case<impl Target>) {
    let mut samples: Vec<_> = each(VALUES).filter(|(ty, text)| !case.target.refuses(ty, text)).collect();
    // A store that spreads lists shows no difference between this one and its item.
    samples.retain(|(ty, _)| *ty != "set<string>");
    samples.push(("set<string>", r#"["[1]"]"#));
    write_samples(case, &samples);
    case.run("").finished(samples.len(), 0, 0);
    assert_eq!(case.command(&["verify", "job.yaml"]).exits(0).report["tables"][0]["target"], samples.len());

    // Each row gets the value of the next.
    samples.rotate_left(1);
    write_samples(case, &samples);
    assert_eq!(case.command(&["verify", "job.yaml"]).exits(3).report["tables"][0]["differing"], samples.len());
}

pub fn every_type_arrives_exactly(case: &mut Case<impl Target>) {
    let samples: Vec<_> = each(VALUES).chain(each(HARD_VALUES)).collect();
    write_samples(case, &samples);
    let outcome = case.run("");
    let rejected = outcome.rejected_lines();
    let outcome = outcome.finished(samples.len() - rejected.len(), rejected.len(), 0);
    let found = case.target.read();
    assert_eq!(found.len(), samples.len() - rejected.len());
    let mut faults = Vec::new();
    for (id, (ty, text)) in samples.into_iter().enumerate() {
        if let Some(index) = rejected.iter().position(|line| *line == format!("item.jsonl:{}", id + 1)) {
            let reject = &outcome.rejects[index];
            let is_due = id < each(VALUES).count() && !case.target.refuses(ty, text);
            if is_due || reject["column"] != column(ty) {
                faults.push(format!("{ty} {text:?} was rejected: {}", reject["reason"]));
            }
            continue;
        }
        let value = match native(ty, text) {
            value if case.target.holds(ty) => value,
            Value::Array(items) if ty.contains('<') && case.target.holds("list<string>") => {
                items.iter().map(element::text).collect()
            }
            _ => text.into(),
        };
        let value = match value {
            Value::Array(mut items) if items.len() < 2 && case.target.spreads_lists() => items.pop().into(),
            value => value,
        };
        let expected = Element::vertex("item", id).with(&column(ty), value);
        let found = found.iter().find(|element| element.identity == expected.identity);
        // The text tells -0.0 from 0.0.
        if found.is_none_or(|found| *found != expected || found.to_string() != expected.to_string()) {
            faults.push(format!("{ty} {text:?} arrived as {:?}", found.map(|found| &found.properties)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// What an [`Element`] holds for a value that kept its type.
fn native(ty: &str, text: &str) -> Value {
    match ty {
        "date" | "datetime" | "timestamp" => {
            let start = text.trim_end_matches('Z').replace('T', " ");
            format!("{start}{}", &"0000-00-00 00:00:00.000000"[start.len()..]).into()
        }
        "time" => format!("{text}{}", &"00:00:00.000000"[text.len()..]).into(),
        "string" | "binary" | "uuid" | "decimal(38,4)" => text.into(),
        _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    }
}
