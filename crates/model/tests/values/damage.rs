//! Text that is nearly a value.

use graphferry_damage::survives;
use graphferry_model::Type;
use graphferry_model::cast::exact;
use graphferry_model::text::to_text;

use crate::{texts, ty};

const SAMPLES: [(&str, &str); 13] = [
    ("long", "-123.0"),
    ("float", "1.5e10"),
    ("decimal(10,2)", "-1.25e2"),
    ("binary", "aGk="),
    ("date", "2024/3/1"),
    ("time", "09:30:00.500"),
    ("datetime", "2024-03-01 10:00:00.000001"),
    ("timestamp", "2024-03-01T10:00:00+08:00"),
    ("uuid", "{123e4567-e89b-12d3-a456-426614174000}"),
    ("json", r#"{"a":[1,null]}"#),
    ("list<list<date>>", r#"[["2024-03-01",null],[]]"#),
    ("set<double>", r#"[1.5,"NaN"]"#),
    ("arrow:Duration(ns)", "PT1.500S"),
];

#[test]
fn damaged_text_is_refused_or_has_a_text_form_that_reads_back() {
    for (name, sample) in SAMPLES {
        let ty = ty(name);
        let tidied = |text: &str| {
            let read = exact(&texts(&[text]), &Type::Text, &ty);
            read.errors.is_empty().then(|| to_text(&read.array, &ty).value(0).to_owned())
        };
        survives(&[sample], 500, |bytes| {
            let once = tidied(&String::from_utf8_lossy(bytes));
            once.filter(|text| !text.is_empty()).inspect(|text| assert_eq!(tidied(text).as_ref(), Some(text))).is_some()
        });
    }
}

#[test]
fn damaged_names_of_types_give_errors() {
    survives(&SAMPLES.map(|(name, _)| name), 5000, |name| String::from_utf8_lossy(name).parse::<Type>().is_ok());
}
