//! Jobs as they are translated. What they load is tested on a server, in `crates/cli/tests/loader`.

use graphferry_job::{Dangling, Defines, RejectBudget};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const JOB: &str =
    r#"{"vertices": [{"label": "a", "input": {"type": "file", "path": "/a.csv", "header": ["id", "n"]}, "id": "id"}]}"#;

fn translate(text: &str, flags: &str) -> Result<Translation> {
    let flags = Loader.command().no_binary_name(true).try_get_matches_from(flags.split_whitespace()).unwrap();
    let (file, defines) = (JobFile::new("struct.json", text), Defines::new());
    Loader.translate(&Request {
        file: &file,
        flags: &flags,
        defines: &defines,
        environment: &|_| None,
        tables: &|_| unreachable!(),
    })
}

fn statements(script: &str) -> Result<Vec<String>> {
    Ok(schema::statements(script, &mut Remarks::default())?.into_iter().map(|(text, _)| text).collect())
}

#[test]
fn a_native_job_is_not_one() {
    let recognised = |text: &str| Loader.recognises(&JobFile::new("job.json", text));
    assert!(recognised(JOB) && recognised(&JOB[..60]) && recognised(r#"{"version": "2.0", "structs": []}"#));
    assert!(!recognised(r#"{"target": "a.graph", "vertices": [{"label": "input", "table": "input"}]}"#));
}

#[test]
fn flags_name_the_target_and_the_budget() {
    let target = |flags| {
        let target = translate(JOB, flags).unwrap().job.phases.remove(0).target;
        target.options.iter().fold(target.url, |text, (name, value)| format!("{text} {name}={value}"))
    };
    assert_eq!(target(""), "hugegraph://localhost:8080/hugegraph");
    assert_eq!(target("-h https://db -p 1 --graphspace s -g g --timeout 5"), "hugegraph+s://db:1/s/g timeout=5");
    assert_eq!(target("-i db -g g --token -pw"), "hugegraph://db:8080/g password=-pw user=g");
    assert_eq!(target("-g g --username u --token eyJa.b.c"), "hugegraph://localhost:8080/g token=eyJa.b.c");

    let Translation { job, ignored, .. } =
        translate(JOB, "--max-parse-errors 3 --max-insert-errors 10 --check-vertex true --batch-size 9 --end-file -1")
            .unwrap();
    assert_eq!(
        (job.settings.max_rejects, job.settings.dangling),
        (Some(RejectBudget::Rows(11)), Some(Dangling::Reject))
    );
    assert_eq!(ignored, ["--batch-size"]);
    assert_eq!(translate(JOB, "").unwrap().job.settings.max_rejects, None);
}

/// The loader's own converter, and Hubble, write every key.
#[test]
fn keys_that_hold_their_defaults_change_nothing() {
    let mapping = r#""id": "id", "skip": false, "unfold": false, "field_mapping": {}, "value_mapping": {}, "selected": [],
        "ignored": [], "null_values": [""], "update_strategies": {}, "batch_size": 500"#;
    let input = r#""FILE", "file_filter": {"extensions": ["*"]}, "format": "CSV", "delimiter": ",", "time_zone": "GMT+8",
        "date_format": "yyyy-MM-dd HH:mm:ss", "compression": "NONE", "batch_size": 500, "charset": "UTF-8", "list_format": null"#;
    let spelled = translate(&JOB.replace(r#""id": "id""#, mapping).replace(r#""file""#, input), "").unwrap();
    assert_eq!(spelled.job, translate(JOB, "").unwrap().job);
    assert_eq!(spelled.ignored, ["input.batch_size", "batch_size"]);
}

#[test]
fn what_cannot_be_honoured_is_refused_at_its_place() {
    let cases = [
        (r#""id": "id""#, r#""idd": "id""#, ":1:98: unknown key `idd`"),
        (r#""id": "id""#, r#""ignored": ["m"]"#, ":1:109: unknown column `m`"),
        (r#""id": "id""#, r#""update_strategies": {"n": "ADD"}"#, ":1:125: unknown value of `n`: `ADD`"),
        (r#""file""#, r#""graph""#, ":1:48: graphferry cannot find a graph through PD"),
        (r#""file""#, r#""file", "compression": "Z""#, ":1:71: graphferry cannot read Z"),
        (r#""file""#, r#""file", "delimiter": ";""#, ":1:69: the delimiter of CSV is a comma"),
        (
            r#""file", "path": "/a.csv""#,
            r#""jdbc", "url": "jdbc:oracle:thin:@db", "database": "d""#,
            ":1:63: graphferry has no connector for `jdbc:oracle`",
        ),
    ];
    for (old, new, message) in cases {
        assert_eq!(translate(&JOB.replace(old, new), "").err().unwrap().to_string(), message);
    }
    assert_eq!(
        translate(JOB, "--failure-mode true --clear-all-data true").err().unwrap().message,
        "`--failure-mode` does not go with `--clear-all-data`"
    );
    assert_eq!(translate(JOB, "--restore true").err().unwrap().message, "graphferry does not have `--restore`");
}

#[test]
fn a_job_of_absurd_size_is_refused() {
    let refused = |job: &str, words: &str| {
        let error = translate(job, "").err().unwrap();
        assert!(error.place.is_some() && error.message.contains(words), "{error}");
    };
    let job = |structs: usize, mappings: usize, names: usize| {
        let header: Vec<_> = (0..names).map(|name| name.to_string()).collect();
        let input = serde_json::json!({"type": "file", "path": "/a", "header": header});
        let one = format!(r#"{{"input": {input}, "vertices": [{}]}},"#, r#"{"label": "a"},"#.repeat(mappings));
        format!(r#"{{"version": "2.0", "structs": [{}]}}"#, one.repeat(structs))
    };
    refused(&"[".repeat(1 << 20), "nested more than");
    refused(&job(1, 1, 10_001), "`header` has more than 10000 items");
    refused(&job(1, 10_001, 1), "`vertices` has more than 10000 items");
    refused(&job(2, 5001, 1), "more than 10000 mappings");
    refused(&job(1, 1000, 10_000), "too much text");
}

#[test]
fn topics_come_last_and_other_strategies_start_a_phase() {
    let mapping = |input: &str, more: &str| format!(r#"{{"label": "a", "input": {input}{more}}}"#);
    let topic = r#"{"type": "kafka", "bootstrap_server": "b:1", "topic": "t", "format": "JSON"}"#;
    let file = r#"{"type": "file", "path": "/a"}"#;
    let all = [
        mapping(topic, ""),
        mapping(file, ""),
        mapping(file, ""),
        mapping(file, r#", "update_strategies": {"n": "SUM"}"#),
    ];
    let job = translate(&format!(r#"{{"vertices": [{}]}}"#, all.join(",")), "--clear-all-data true").unwrap().job;
    let phase =
        |phase: &Phase| (phase.before.len(), phase.vertices.len(), phase.vertices[0].source.clone().unwrap().url);
    let expected = [(1, 2, "/a".to_owned()), (0, 1, "/a".to_owned()), (0, 1, "kafka://b:1/t".to_owned())];
    assert_eq!(job.phases.iter().map(phase).collect::<Vec<_>>(), expected);
}

#[test]
fn a_topic_with_an_end_has_its_own_phase() {
    let topic = |name: &str, more: &str| {
        format!(
            r#"{{"type": "kafka", "bootstrap_server": "b", "topic": "{name}", "group": "g", "format": "JSON", "early_stop": true{more}}}"#
        )
    };
    let job = |inputs: &[(&str, &str)]| {
        let one = |(input, gives): &(&str, &str)| {
            let vertices = if gives.contains('v') { r#"{"label": "a"}"# } else { "" };
            let edges = if gives.contains('e') { r#"{"label": "e", "source": ["a"], "target": ["b"]}"# } else { "" };
            format!(r#"{{"input": {input}, "vertices": [{vertices}], "edges": [{edges}]}},"#)
        };
        translate(&format!(r#"{{"version": "2.0", "structs": [{}]}}"#, inputs.iter().map(one).collect::<String>()), "")
    };
    let file = r#"{"type": "file", "path": "/f"}"#;
    let inputs = [(&*topic("x", ""), "e"), (&topic("y", ""), "ve"), (file, "ve"), (&topic("z", ""), "v")];
    let names = |phase: &Phase| -> String {
        phase.mappings().filter_map(|(.., mapping)| mapping.source.as_ref()?.url.chars().next_back()).collect()
    };
    assert_eq!(job(&inputs).unwrap().job.phases.iter().map(names).collect::<Vec<_>>(), ["f", "z", "yy", "f", "x"]);
    let twice = job(&[(&topic("x", ""), "v"), (&topic("x", r#", "from_beginning": true"#), "e")]);
    assert!(twice.err().unwrap().message.contains("each would miss messages"));
}

#[test]
fn builder_calls_become_statements() {
    let script = r#"import a.b.*; schema.propertyKey('a$\u00e9"').dataType(DataType.INT).calcSum().ifNotExist().create()
        schema.edgeLabel("e").withBase("p")
            .link("a", "b") // note
            .ttl(2 * 1_000L).userdata("x", -1.5).create();;
        schema.indexLabel("i").onE("e").by("a").by("b", "a").shard().create() schema.removeVertexLabel("v")"#;
    let expected = [
        r#"create propertykeys {"name":"a$é\"","data_type":"INT","aggregate_type":"SUM","check_exist":false}"#,
        r#"create edgelabels {"name":"e","edgelabel_type":"SUB","parent_label":"p","target_label":"b","source_label":"a","ttl":2000,"user_data":{"x":-1.5}}"#,
        r#"create indexlabels {"name":"i","base_type":"EDGE_LABEL","base_value":"e","fields":["a","b"],"index_type":"SHARD"}"#,
        r#"remove vertexlabels {"name":"v"}"#,
    ];
    assert_eq!(statements(script).unwrap(), expected);
}

#[test]
fn other_groovy_is_refused() {
    let nested = format!("schema.propertyKey{}", "(".repeat(1 << 20));
    let cases = [
        ("\nfor (a in b) {}", ":2:1: this Groovy is not a call on `schema`"),
        ("schema.propertyKey(name)", ":1:20: this is not a constant"),
        ("schema.propertyKey(a.b)", ":1:8: `propertyKey` does not take these arguments"),
        ("schema.vertexLabel('a').properties(it.name)", ":1:25: `properties` does not take these arguments"),
        ("schema.propertyKey('a' + 'b')", ":1:24: expected `,` here"),
        ("schema.propertyKey(\"a$b\")", ":1:22: graphferry does not put variables into text"),
        ("schema.propertyKey('a').asString()", ":1:25: unknown method of `propertyKey`: `asString`"),
        ("schema.vertexLabel('a').ttl(010)", ":1:29: this is not a decimal number"),
        ("schema.propertyKey('a", ":1:20: this text is not closed"),
        ("/* a", ":1:1: this comment is not closed"),
        (&nested, ":1:20: this is not a constant"),
    ];
    for (script, message) in cases {
        assert_eq!(statements(script).err().unwrap().to_string(), message);
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn any_script_is_refused_at_a_place_or_gives_json(
        script in r#"schema\.edgeLabel\('é'\)(\.(ttl|link|userdata|sortKeys|create)\(|[().,;'"\\$*/\n é1L-]|'a'|\\u00|true|/\*|\.create\(\)){0,12}"#,
    ) {
        match statements(&script) {
            Ok(all) => prop_assert!(all.iter().all(|it| json::parse(&it[it.find('{').unwrap()..]).is_ok()), "{all:?}"),
            Err(error) => prop_assert!(error.place.is_some()),
        }
    }

    #[test]
    fn any_mapping_file_is_refused_at_a_place_or_converts(
        key in "label|skip|id|unfold|field_mapping|value_mapping|selected|null_values|update_strategies|type|path|header|format|delimiter|list_format|skipped_line|file_filter|date_format|time_zone",
        value in r#"null|true|1|"([é:,${}' #]|\\"|\\t|JSON|TEXT){0,4}"|\[(null|"n"|\[\])?\]|\{"(n|regex|elem_delimiter|extensions)": (null|"[$.{]{0,2}"|\{"a": (1|null)\}|\["a"\])\}"#,
        in_input: bool,
    ) {
        let end = if in_input { r#""n"]"# } else { r#""id": "id""# };
        match translate(&JOB.replace(end, &format!(r#"{end}, "{key}": {value}"#)), "") {
            Ok(Translation { job, .. }) => {
                let native = JobFile::new("job.yaml", job.to_yaml().unwrap()).job(&Defines::new(), &|_| None);
                prop_assert_eq!(native.map(|job| job.phases).map_err(|error| error.to_string()), Ok(job.phases));
            }
            Err(error) => prop_assert!(error.place.is_some(), "{error}"),
        }
    }
}
