//! Bad jobs and bad rows.

use serde_json::json;

use super::Site;

const SCHEMA: &str = "schema.propertyKey('name').ifNotExist().create()
schema.propertyKey('age').asInt().ifNotExist().create()
schema.vertexLabel('person').properties('name', 'age').primaryKeys('name').nullableKeys('age').ifNotExist().create()
schema.edgeLabel('knows').link('person', 'person').ifNotExist().create()";
const JOB: &str = r#"{"vertices": [
  {"label": "person", "input": {"type": "file", "path": "people.csv"}}], "edges": [
  {"label": "knows", "input": {"type": "file", "path": "knows.csv"}, "source": ["a"], "target": ["b"], "unfold_target": true}]}"#;
const FLAGS: &str = "-f struct.json -s schema.groovy";

fn site(people: &str, knows: &str) -> Option<Site> {
    let site = Site::new()?;
    for (name, content) in
        [("schema.groovy", SCHEMA), ("struct.json", JOB), ("people.csv", people), ("knows.csv", knows)]
    {
        site.write(name, content);
    }
    Some(site)
}

#[test]
fn bad_rows_are_counted_and_can_be_replayed() {
    let Some(site) = site("name,age\nann,1\nbo,old\ncy,3\n", "a,b\nann,cy|bo\n") else { return };
    let ended = site.ours(&format!("{FLAGS} --check-vertex true --report report.json"), 1);
    let count = |name: &str| {
        ended.out.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().trim_matches([' ', ':'])
    };
    let names = [
        "input read success",
        "vertex insert success",
        "vertex insert failure",
        "edge insert success",
        "edge insert failure",
    ];
    assert_eq!(names.map(count), ["4", "2", "1", "1", "1"]);
    assert!(ended.err.contains("people.csv:3: column `age`"), "{}", ended.err);

    let report: serde_json::Value = serde_json::from_slice(&std::fs::read(site.path("report.json")).unwrap()).unwrap();
    let rejects = report["rejects_file"].as_str().unwrap();
    site.write(rejects, std::fs::read_to_string(site.path(rejects)).unwrap().replace("\"old\"", "\"2\""));
    site.graphferry(&format!("replay {rejects}"), 0);
    assert_eq!(site.elements().len(), 5);

    site.ours(&format!("{FLAGS} --max-parse-errors 2"), 0);
    site.ours(&format!("{FLAGS} --max-parse-errors 1"), 1);
}

#[test]
fn a_wrong_job_or_a_dry_run_writes_nothing() {
    let Some(site) = site("name,age\nann,1\n", "a,b\nann,bo\n") else { return };
    assert!(site.ours(&format!("{FLAGS} --dry-run true"), 0).out.contains("knows"));
    let dry_run = format!("{} --dry-run true", site.flags(FLAGS.trim_start_matches("-f struct.json")));
    for command in ["sync", "verify --repair"] {
        assert!(site.graphferry(&format!("{command} struct.json -- {dry_run}"), 2).err.contains("dry run"));
    }
    assert_eq!(site.take_graph(), [""; 0]);
    site.ours(FLAGS, 0);
    let before = site.elements();
    let refused = |file: &str, content: &str, wrong: &str, words: &[&str]| {
        site.write(file, wrong);
        let err = site.ours(&format!("{FLAGS} --clear-all-data true"), 1).err;
        assert!(words.iter().all(|it| err.contains(it)) && site.elements() == before, "{err}");
        site.write(file, content);
    };
    refused("people.csv", "name\nbo\n", "name,agee\n", &["struct.json:2:13", "`person` has no property `agee`"]);
    refused("people.csv", "name\nbo\n", "age\n1\n", &["requires the property `name`"]);
    refused("struct.json", JOB, &JOB.replace("\"knows\"", "\"know\""), &["struct.json:3:13", "no edges called `know`"]);
    refused(
        "schema.groovy",
        SCHEMA,
        &SCHEMA.replace("('age').asInt", "('ag').asInt"),
        &["schema.groovy:3:8", "unknown property key `age`"],
    );
    site.ours(&format!("{FLAGS} --clear-all-data true"), 0);
    assert_eq!(site.elements(), [r#"1:bo {"name":"bo"}"#, "S1:ann>1>1>>S1:bo {}"]);
}

#[test]
fn a_schema_on_the_server_serves_and_a_row_is_the_whole_element() {
    let Some(site) = site("name,age\nann,1\n", "a,b\n") else { return };
    site.ours(FLAGS, 0);
    site.write("people.csv", "name\nann\n");
    site.ours("-f struct.json", 0);
    assert_eq!(site.elements(), [r#"1:ann {"name":"ann"}"#]);

    std::fs::create_dir(site.path("none")).unwrap();
    site.write("knows.csv", "");
    site.write("struct.json", JOB.replace("people.csv", "none"));
    assert!(site.ours("-f struct.json", 0).out.contains("this time : 0/0"));
}

#[test]
fn a_native_job_unfolds_lists() {
    let Some(site) = site("", "") else { return };
    site.write("in.jsonl", "{\"a\":[1,2],\"b\":[3],\"c\":0}\n{\"a\":[],\"b\":[3]}\n{\"a\":[1,2],\"b\":[3,4,5]}\n{\"a\":[6,7],\"b\":[8,9]}\n");
    site.write(
        "job.yaml",
        json!({"target": "out.csv", "tables": [{"table": "in.jsonl", "unfold": ["a", "b"]}]}).to_string(),
    );
    let err = site.graphferry("run job.yaml", 3).err;
    assert!(err.contains("in.jsonl:3: lists of 2 and 3 items"), "{err}");
    assert_eq!(std::fs::read_to_string(site.path("out.csv")).unwrap(), "a,b,c\n1,3,0\n2,3,0\n6,8,\n7,9,\n");
    let rejects = err.split_whitespace().find(|word| word.ends_with("rejects.jsonl")).unwrap();
    assert!(site.graphferry(&format!("replay {rejects}"), 2).err.contains("these rows were unfolded"));
}
