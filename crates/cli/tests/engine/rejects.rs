//! Replaying rejects, and what a resume refuses.

use serde_json::json;

use crate::Scratch;

const GRAPH: [(&str, &str); 2] = [
    ("in/item.csv", "~id,size:int\n1,10\n2,ten\n3,30\n"),
    ("in/link.csv", "~from,~to,weight:double\n1,2,0.5\n1,3,1.5\n"),
];

#[test]
fn fixed_rejects_are_replayed_with_their_edges_and_replace_nothing() {
    let scratch = Scratch::with(&GRAPH);
    scratch.run("copy in out.graph --mode replace --rejects rejects.jsonl", 3);
    let rejects = scratch.rejects();
    assert_eq!([&rejects[0]["table"], &rejects[0]["column"], &rejects[0]["row"]["size"]], ["item", "size", "ten"]);
    assert_eq!(rejects[1]["row"], json!({"~from": 1, "~to": 2, "weight": 0.5}));

    scratch.run("replay rejects.jsonl", 3);
    assert!(scratch.run("replay rejects.jsonl --rejects rejects.jsonl", 2).contains("--rejects"));
    scratch.write("rejects.jsonl", &scratch.read("rejects.jsonl").replace(r#""ten""#, "20"));
    scratch.run("replay rejects.jsonl", 0);
    assert_eq!(scratch.query("select * from item order by 1"), ["1,10", "2,20", "3,30"]);
    assert_eq!(scratch.query("select weight from link order by 1"), ["0.5", "1.5"]);
}

#[test]
fn a_replay_never_overwrites_a_file_with_the_few_replayed_rows() {
    let scratch = Scratch::with(&GRAPH);
    scratch.run("copy in/item.csv out.jsonl --rejects rejects.jsonl", 3);
    assert!(scratch.run("replay rejects.jsonl", 2).contains("written whole"));
    assert_eq!(scratch.read("out.jsonl").lines().count(), 2);
}

#[test]
fn a_run_over_budget_publishes_nothing_and_resumes_with_a_larger_one() {
    let scratch = Scratch::with(&GRAPH);
    assert!(scratch.run("copy in out.graph --max-rejects 1 --rejects rejects.jsonl", 1).contains("graphferry resume"));
    assert!(!scratch.0.path().join("out.graph").exists());
    scratch.run("resume --max-rejects 2 --report report.json", 0);
    assert_eq!(
        (scratch.counts("item"), scratch.counts("link"), scratch.rejects().len()),
        ([3, 2, 1, 0], [2, 1, 1, 0], 2)
    );
    assert!(scratch.run("resume --max-rejects 2", 0).contains("finished already"));
}

#[test]
fn a_resume_refuses_changed_input_and_a_new_run_clears_the_old_one_away() {
    let scratch = Scratch::with(&GRAPH);
    scratch.run("copy in out.graph --max-rejects 0", 1);
    scratch.write("in/item.csv", "~id,size:int\n1,10\n2,20\n3,30\n");
    assert!(scratch.run("resume", 2).contains("item.csv has changed"));
    scratch.run("copy in out.graph", 0);
    let names = |dir: &str| std::fs::read_dir(scratch.0.path().join(dir)).unwrap().count();
    assert_eq!((names(".graphferry/runs"), names(".")), (1, 3));
}

#[test]
fn rejects_overwrite_only_rejects() {
    let scratch = Scratch::with(&GRAPH);
    scratch.run("copy in out.graph --rejects in/item.csv", 2);
    assert_eq!(scratch.read("in/item.csv"), GRAPH[0].1);
    for _ in 0..2 {
        scratch.run("copy in out.graph --rejects rejects.jsonl", 3);
        assert_eq!(scratch.rejects().len(), 2);
    }
}

#[test]
fn a_replayed_repeat_overwrites_its_twin_only_when_asked() {
    let scratch = Scratch::with(&[GRAPH[0], ("in/link.csv", "~from,~to,weight:double\n1,3,1.5\n")]);
    scratch.run("copy in out.graph", 3);
    scratch.write("link.csv", "~from,~to,weight:double\n1,3,2.5\n1,3,3.5\n");
    scratch.run("copy link.csv out.graph --rejects rejects.jsonl", 3);
    assert!(scratch.run("replay rejects.jsonl", 3).contains("exists already"));
    assert_eq!(scratch.query("select weight from link"), ["2.5"]);
    scratch.run("replay rejects.jsonl --mode upsert", 0);
    assert_eq!(scratch.query("select weight from link"), ["3.5"]);
}
