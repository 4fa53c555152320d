//! `--incremental-mode` and `--failure-mode`. The job adds up, so a row that is loaded twice shows.

use super::Site;

const SCHEMA: &str = "schema.propertyKey('name').ifNotExist().create()
schema.propertyKey('n').asInt().ifNotExist().create()
schema.vertexLabel('a').properties('name', 'n').primaryKeys('name').ifNotExist().create()
schema.edgeLabel('e').link('a', 'a').properties('n').ifNotExist().create()";
const JOB: &str = r#"{"vertices": [
  {"label": "a", "input": {"type": "file", "path": "in", "header": ["name", "n"]}, "update_strategies": {"n": "SUM"}}], "edges": [
  {"label": "e", "input": {"type": "file", "path": "e.csv", "header": ["x", "y", "n"]}, "source": ["x"], "target": ["y"]}]}"#;
const NORMAL: &str = "-f struct.json -s schema.groovy";
const INCREMENTAL: &str = "-f struct.json -s schema.groovy --incremental-mode true";
const FAILURE: &str = "-f struct.json -s schema.groovy --failure-mode true";

/// With a login, which no stored run has.
fn site(vertices: &str, edges: &str) -> Option<Site> {
    let site = Site::older()?;
    for (name, content) in [("schema.groovy", SCHEMA), ("struct.json", JOB), ("in/1.csv", vertices), ("e.csv", edges)] {
        site.write(name, content);
    }
    Some(site)
}

fn sum(site: &Site) -> i64 {
    site.server.rest().vertices().iter().map(|vertex| vertex["properties"]["n"].as_i64().unwrap()).sum()
}

/// Changes a value in every file of rejects.
fn correct(site: &Site, old: &str, new: &str) {
    for run in std::fs::read_dir(site.path(".graphferry/runs")).unwrap() {
        let file = run.unwrap().path().join("rejects.jsonl");
        if let Ok(text) = std::fs::read_to_string(&file) {
            std::fs::write(file, text.replace(&format!("\"{old}\""), &format!("\"{new}\""))).unwrap();
        }
    }
}

#[test]
fn an_interrupted_run_goes_on() {
    let Some(site) = site("ann,1\n", "ann,ann,bad\nann,bo,1\n") else { return };
    site.ours(&format!("{NORMAL} --max-parse-errors 1"), 1);
    assert_eq!(site.elements(), [r#"1:ann {"n":1,"name":"ann"}"#]);
    assert!(site.ours(FAILURE, 1).err.contains("has not finished"));
    assert!(site.ours(&format!("{INCREMENTAL} --check-vertex true"), 1).err.contains("the job has changed"));
    let out = site.ours(&format!("{INCREMENTAL} --max-parse-errors 2"), 0).out;
    assert!(out.starts_with(">> HugeGraphLoader worked in INCREMENTAL MODE\n"), "{out}");
    assert_eq!((sum(&site), site.elements().len()), (1, 2));
}

#[test]
fn only_new_and_changed_files_are_loaded() {
    let Some(site) = site("ann,1\n", "") else { return };
    site.write("struct/load-progress_20240301", "{}");
    assert!(site.ours(INCREMENTAL, 1).err.contains("cannot go on from struct/load-progress_20240301"));
    std::fs::remove_dir_all(site.path("struct")).unwrap();
    site.ours(INCREMENTAL, 0);
    site.write("in/2.csv", "ann,10\n");
    site.ours(INCREMENTAL, 0);
    assert_eq!(sum(&site), 11);

    // More runs than are kept.
    site.write("other.csv", "n\n1\n");
    (0..22).for_each(|_| drop(site.graphferry("copy other.csv out.csv --mode replace", 0)));
    assert!(site.ours(INCREMENTAL, 0).out.contains("this time : 0/0"));
    site.write("in/2.csv", "ann,100\n");
    site.ours(INCREMENTAL, 0);
    assert_eq!(sum(&site), 111);

    site.write("struct.json", JOB.replace("SUM", "BIGGER"));
    assert!(site.ours(INCREMENTAL, 1).err.contains("the job has changed"));
    site.write("struct.json", JOB);
    site.ours(NORMAL, 0);
    assert_eq!(sum(&site), 212);
}

#[test]
fn corrected_rejects_are_loaded_once() {
    let Some(site) = site("ann,1\nann,ten\n", "") else { return };
    assert!(site.ours(FAILURE, 1).err.contains("no run of this job"));
    site.ours(NORMAL, 1);
    site.write("in/2.csv", "ann,hundred\n");
    site.ours(INCREMENTAL, 1);
    site.ours(INCREMENTAL, 0);

    correct(&site, "ten", "10");
    let out = site.ours(FAILURE, 1).out;
    assert!(out.starts_with(">> HugeGraphLoader worked in FAILURE MODE\n") && sum(&site) == 11, "{out}");
    correct(&site, "hundred", "100");
    for flags in [FAILURE, FAILURE, INCREMENTAL, FAILURE] {
        site.ours(flags, 0);
        assert_eq!(sum(&site), 111);
    }
}
