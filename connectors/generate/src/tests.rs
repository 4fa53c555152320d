use std::collections::BTreeSet;

use graphferry_connector::{Address, Context, Cursor, Event};
use graphferry_model::Result;
use graphferry_model::text::to_text;

/// Each row's values as text, from a cursor on.
fn rows_from(options: &str, run: &str, cursor: Option<Cursor>) -> Result<Vec<Vec<String>>> {
    let context = Context {
        run: run.into(),
        base_dir: "/".into(),
        work_dir: "/".into(),
        threads: 1,
        memory: 1 << 20,
        stop: Default::default(),
    };
    let mut source = crate::source(Address::parse(&format!("generate://?{options}"))?, &context)?;
    let catalog = source.discover(&[])?;
    let mut found = Vec::new();
    for split in &catalog.splits {
        for event in source.read(split, cursor.as_ref(), &catalog.tables)? {
            let Event::Rows { chunks, .. } = event? else { continue };
            let columns = chunks[0].rows.columns().iter().zip(&catalog.tables[0].columns);
            let texts: Vec<_> = columns.map(|(values, column)| to_text(values, &column.ty)).collect();
            let row = |row| texts.iter().map(|column| column.value(row).to_owned()).collect::<Vec<_>>();
            found.extend((0..chunks[0].rows.num_rows()).map(row));
        }
    }
    Ok(found)
}

fn values(spec: &str) -> Vec<String> {
    let rows = rows_from(&format!(r#"rows=200&columns=[{{"name":"a",{spec}}}]"#), "run", None).unwrap();
    rows.concat().into_iter().collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn values_keep_to_what_was_asked() {
    assert_eq!(values(r#""type":"byte","min":-1,"max":1"#), ["-1", "0", "1"]);
    assert_eq!(values(r#""type":"boolean""#), ["false", "true"]);
    assert_eq!(values(r#""values":["x","y","z"],"weights":[1,0,3]"#), ["x", "z"]);
    assert_eq!(values(r#""type":"decimal(30,2)","min":1.5,"max":"1.51""#), ["1.50", "1.51"]);
    assert_eq!(values(r#""type":"date","min":"2024-02-29","max":"2024-03-01""#), ["2024-02-29", "2024-03-01"]);
    assert_eq!(values(r#""type":"date","parts":[{"value":2023},{"value":2},{"values":[1,31]}]"#).len(), 2);
    assert_eq!(values(r#""type":"time","parts":[{"value":9},{"value":5},{"value":0}]"#), ["09:05:00"]);
    assert_eq!(values(r#""type":"timestamp","max":"2000-01-01""#), ["2000-01-01T00:00:00Z"]);
    assert_eq!(values(r#""type":"long","sequence":true"#).len(), 200);
    assert_eq!(values(r#""type":"list<int>","length":[0,2],"parts":[{"value":7}]"#), ["[7,7]", "[7]", "[]"]);
    assert_eq!(values(r#""type":"arrow:Struct(\"b\": Int8)","parts":[{"max":0}]"#), [r#"{"b":0}"#]);
    let map = r#"arrow:Map(\"entries\": non-null Struct(\"key\": non-null Utf8, \"value\": Int32), unsorted)"#;
    assert_eq!(values(&format!(r#""type":"{map}","parts":[{{"value":"k"}},{{"value":1}}]"#)), [r#"{"k":1}"#]);
    assert!(values(r#""type":"double","min":2,"max":3"#).iter().all(|value| value.starts_with("2.")));
    assert!(values(r#""length":3"#).iter().all(|value| value.len() == 3));
}

#[test]
fn fixed_rows_come_in_order_and_repeat() {
    let options = r#"rows=3&columns=[{"name":"id","type":"int"},{"name":"~op"}]&data=[[1,"upsert"],{"id":"2"}]"#;
    assert_eq!(rows_from(options, "run", None).unwrap(), [["1", "upsert"], ["2", ""], ["1", "upsert"]]);
}

#[test]
fn a_resume_gives_the_same_rows_and_another_run_others() {
    let options = r#"rows=8200&columns=[{"name":"a"}]"#;
    let all = rows_from(options, "first", None).unwrap();
    assert_eq!(rows_from(options, "first", Some(8192.into())).unwrap(), all[8192..]);
    assert_ne!(rows_from(options, "second", Some(8192.into())).unwrap(), all[8192..]);
}

#[test]
fn mistakes_are_refused() {
    for (options, message) in [
        (r#"columns=[{"name":"a","type":"byte","max":300}]"#, "column `a`: cannot hold `300`"),
        (r#"columns=[{"name":"a","type":"int","min":2,"max":1}]"#, "above its greatest"),
        (r#"columns=[{"name":"a","values":[]}]"#, "nothing to pick"),
        (r#"columns=[{"name":"a","length":4000000000}]"#, "over 64 MiB"),
        (r#"columns=[{"name":"a","lenght":4}]"#, "unknown field `lenght`"),
        (r#"columns=[{"name":"a"}]&data=[[1,2]]"#, "row 1 of `data`"),
    ] {
        let error = rows_from(options, "run", None).unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }
}
