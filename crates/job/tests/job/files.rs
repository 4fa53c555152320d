use std::time::Duration;

use graphferry_job::{Columns, Defines, Job, JobFile, Label, Rate, RejectBudget, json_schema};
use graphferry_model::Error;

use crate::{parse, parse_with};

const FULL: &str = "\
source:
  url: data/*.csv
  header: 'false'
target: out.graph
before: [clear]
vertices:
  - label: { column: kind }
    table: airports
    types: { code: string, price: 'decimal(18,2)' }
    compute: { town: upper(city) }
    where: status <> 'void'
    id: [country, code]
    ids: per_label
    properties: { name: town }
    mode: insert
    update: { visits: sum }
    ttl: { seconds: 60, from: seen }
    indexes: [{ name: by_name, properties: [name], kind: range }]
    options: { shards: '3' }
edges:
  - label: route
    source: routes.csv
    from: src
    to: { label: airport, id: dst }
    key: ~row
    exclude: [note]
  - label: near
    query: select * from near
    key: []
mode: replace
dangling: stub
labels: [route]
max_rejects: '1.5%'
rejects: bad.jsonl
parallel: 3
rate: '10MB'
memory: '1GiB'
checkpoint_every: '200ms'
retry_for: '5min'
";

#[test]
fn short_and_long_forms_mean_what_they_say() {
    let job = parse(FULL);
    let edges = &job.phases[0].edges;
    assert_eq!(job.phases[0].vertices[0].label, Some(Label::Column { column: "kind".into() }));
    assert_eq!(edges[0].from.as_ref().unwrap().id, Columns(vec!["src".into()]));
    assert_eq!(edges[0].key, Some(Columns(vec!["~row".into()])));
    assert_eq!(edges[1].key, Some(Columns(vec![])));
    assert_eq!(job.settings.max_rejects, Some(RejectBudget::Percent(1.5)));
    assert_eq!(job.settings.rate, Some(Rate::Bytes(10_000_000)));
    assert_eq!(job.settings.memory, Some(1 << 30));
    assert_eq!(job.settings.checkpoint_every, Some(Duration::from_millis(200)));
    assert_eq!(job.settings.retry_for, Some(Duration::from_secs(300)));
}

#[test]
fn a_job_is_printed_as_it_would_be_written_and_survives_storage() {
    let job = parse(FULL);
    assert_eq!(job.to_yaml().unwrap(), FULL);
    let phases = parse("target: t\nrate: 50\nphases:\n  - source: a\n  - { source: b, target: u, after: done }\n");
    assert_eq!((&*phases.phases[0].target.url, &*phases.phases[1].target.url), ("t", "u"));
    for job in [job, phases] {
        assert_eq!(parse(&job.to_yaml().unwrap()), job);
        assert_eq!(serde_json::from_str::<Job>(&serde_json::to_string(&job).unwrap()).unwrap(), job);
    }
}

#[test]
fn any_text_survives_printing() {
    let pieces = [
        "", "a", " ", ": ", " #", "'", "\"", "\\", "\n", "\t", "${", "$", "}", ",", "[", "-", "?", "~", "null", "007",
        "<<", "“", "\u{a0}", "\u{85}", "\u{feff}", "é", "*", "&", "!", ":",
    ];
    for text in pieces.iter().flat_map(|a| pieces.iter().map(move |b| format!("{a}{b}"))) {
        let mut job = parse("target: t\ntables: [{}]\n");
        let mapping = &mut job.phases[0].tables[0];
        mapping.filter = Some(text.clone());
        mapping.exclude = vec![text.clone()];
        mapping.compute.insert(text.clone(), text.clone());
        assert_eq!(parse(&job.to_yaml().unwrap()), job, "{text:?}");
    }
}

#[test]
fn scalars_stay_text() {
    let job =
        parse("source: { url: a, n: 1.10 }\ntarget: t\ntables:\n  - exclude: [no, y, 007, 1.10, 0x1, ~id, null]\n");
    assert_eq!(job.phases[0].tables[0].exclude, ["no", "y", "007", "1.10", "0x1", "~id", "null"]);
    assert_eq!(job.phases[0].source.as_ref().unwrap().options["n"], "1.10");
}

#[test]
fn json_anchors_and_encodings_give_the_same_job() {
    let plain = "target: é\nvertices:\n  - { label: a, id: k }\n";
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = tempfile::tempdir().unwrap();
    for bytes in [
        format!("\u{feff}---\n{plain}---\n").replace('\n', "\r\n").as_bytes(),
        &utf16,
        "{\n\t\"$schema\": \"s\",\n\t\"target\":\"\\u00e9\",\n\t\"vertices\": [{\"label\": \"a\", \"id\": \"k\", \"key\": null}]\n}".as_bytes(),
        "x-base: &base { label: b, id: k }\ntarget: é\nvertices:\n  - { <<: *base, label: a }\n".as_bytes(),
    ] {
        let path = folder.path().join("job.yaml");
        std::fs::write(&path, bytes).unwrap();
        let job = JobFile::read(&path).unwrap().job(&Defines::new(), &|_| None).unwrap();
        assert_eq!(job.phases, parse(plain).phases);
    }
}

#[test]
fn mistakes_are_refused_with_place_and_cause() {
    let cases = [
        ("sorce: a", "2:1: unknown key `sorce`", "`source`"),
        ("edges:\n  - from: { lable: a }", "3:13: unknown key `lable`", "`label`"),
        ("edges:\n  - from: { label: a }", "3:11: key `id` is missing", ""),
        ("vertices:\n  - from: a", "3:11: only edges have `from`", "`edges`"),
        ("tables:\n  - id: a", "3:9: plain tables have no `id`", "`vertices`"),
        ("tables:\n  - table: a\n    query: b", "4:12: `table` and `query`", ""),
        ("tables:\n  - types: { a: lung }", "3:17: unknown type `lung`", "`long`"),
        ("tables:\n  - types: { a: decimal(9,2) }", "3:27: this key has no value", "comma"),
        ("tables:\n  - where: !gone", "3:12: YAML takes a leading `!`", "quotes"),
        ("tables:\n  - where:", "3:5: the value is missing", ""),
        ("tables:\n  label: a", "3:3: expected a list", "`- `"),
        ("tables:\n\t- label: a", "3:", "tabs"),
        ("source: “a.csv”", "2:9: this starts with a curly quote", "straight"),
        ("source: a.csv\u{a0}", "2:9: this starts or ends with an invisible", ""),
        ("source:\u{a0}a\nmode: upsert", "2:7: a special space", "ordinary"),
        ("source: *.csv", "2:9: not valid YAML", "quotes"),
        ("target: u", "2:1: key `target` is given twice", ""),
        ("---\nsource: a", "3:1: a second YAML document", "`phases`"),
        ("source: a\nmode: upsrt", "3:7: unknown value `upsrt`", "`upsert`"),
        ("source: a\nmemory: 512", "3:9: not a size", "512MiB"),
        ("source: a\nrate: 1,000", "3:7: not a rate", "5000"),
        ("source: a\nparallel: 0", "3:11: `parallel` must be", ""),
        ("tables:\n  - where: ${DAY}", "3:12: variable `DAY` is not set", "-D DAY="),
        ("edges: []\nphases: [{ source: a }]", "2:1: `edges` cannot be beside", ""),
        ("phases:\n  - source: a\n  - tables: [{ to: a }]", "4:20: only edges have `to`", ""),
    ];
    for (text, start, help) in cases {
        let error = parse_with(&format!("target: t\n{text}\n"), &[]).unwrap_err();
        assert!(error.to_string().starts_with(&format!("job.yaml:{start}")), "{text}: {error}");
        assert!(error.help.clone().unwrap_or_default().contains(help), "{text}: {error:?}");
    }
}

#[test]
fn bombs_are_refused() {
    let level = |n: usize| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let aliases = format!("x-0: &a0 [a]\n{}", (1..12).map(level).collect::<String>());
    assert!(parse_with(&aliases, &[]).unwrap_err().message.contains("too large"));
    assert!(parse_with(&format!("a: {}{}", "[".repeat(99), "]".repeat(99)), &[]).unwrap_err().message.contains("deep"));
}

#[test]
fn variables_are_text_and_are_expanded_once() {
    let text = "source: ${DIR}/${file}\ntarget: t\nparallel: ${n:-4}\ntables:\n  - where: ${CITY} ${v} $${v}\n";
    let job = parse_with(text, &[("v", "x\nmode: ${CITY}"), ("file", "a.csv")]).unwrap();
    assert_eq!(job.phases[0].tables[0].filter.as_deref(), Some("Oslo x\nmode: ${CITY} ${v}"));
    assert_eq!(job.phases[0].source.as_ref().unwrap().url, "${DIR}/a.csv");
    assert_eq!(job.settings.parallel, Some(4));
    let unused = parse_with(text, &[("v", ""), ("fil", "a.csv")]).unwrap_err();
    assert_eq!(unused.help.as_deref(), Some("did you mean `file`?"));
}

#[test]
fn places_in_a_job_become_lines() {
    let text = "source: s\ntarget: t\nphases:\n  - edges:\n      - from: a\n        compute: { a.b: x }\n";
    for (path, place) in [
        ("edges[0].from.id", "5:15"),
        ("phases[0].edges[0].compute.a.b", "6:25"),
        ("edges[0].key", "5:9"),
        ("phases[0].target", "2:9"),
    ] {
        let error = JobFile::new("job.yaml", text).locate(Error::usage("no").in_job(path));
        assert_eq!(error.to_string(), format!("job.yaml:{place}: no"), "{path}");
    }
}

#[test]
fn the_committed_schema_is_current_and_its_keys_are_read() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/job.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, json_schema()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == json_schema(), "run this test with UPDATE_SCHEMA=1");
    let schema: serde_json::Value = serde_json::from_str(&json_schema()).unwrap();
    for key in schema["properties"].as_object().unwrap().keys() {
        let error = parse_with(&format!("{key}: [[[]]]"), &[]).unwrap_err();
        assert!(error.message.starts_with("expected"), "{key}: {error}");
    }
}
