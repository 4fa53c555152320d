//! Which edge a row is, and what becomes of one whose end is missing.

use crate::Scratch;

const NODES: (&str, &str) = ("in/node.csv", "id\n1\n2\n3\n");
const LINKS: &str = r#"select "~from", "~to", weight from link order by 1, 2, 3"#;

fn job(key: &str) -> String {
    format!("source: in\ntarget: out.graph\nvertices: [{{label: node}}]\nedges: [{{label: link, key: {key}}}]\n")
}

#[test]
fn edges_without_repeats_are_identified_by_their_ends() {
    let scratch = Scratch::with(&[NODES, ("in/link.csv", "src,dst,weight\n1,2,5\n2,3,6\n")]);
    assert!(scratch.run("copy in out.graph", 0).contains("identified by their ends"));

    scratch.write("in/link.csv", "src,dst,weight\n1,2,7\n3,1,8\n3,1,9\n");
    scratch.run("copy in out.graph --rejects rejects.jsonl", 3);
    assert_eq!(scratch.query(LINKS), ["1,2,7", "2,3,6", "3,1,8"]);
    let [reject] = &scratch.rejects()[..] else { panic!("one reject") };
    assert_eq!(reject["origin"]["line"], 4);
    assert!(
        ["key: []", "key: COLUMN", "key: ~row"]
            .iter()
            .all(|choice| reject["reason"].as_str().unwrap().contains(choice))
    );

    scratch.write("last.yaml", &job("[]"));
    scratch.run("run last.yaml", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,7", "2,3,6", "3,1,9"]);

    scratch.write("rows.yaml", &job("~row"));
    assert!(scratch.run("run rows.yaml", 2).contains("--mode replace"));
    scratch.run("run rows.yaml --mode replace", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,7", "3,1,8", "3,1,9"]);
}

#[test]
fn repeated_pairs_are_all_kept_and_a_reload_in_any_order_adds_none() {
    let scratch = Scratch::with(&[NODES, ("in/link.csv", "src,dst,weight\n1,2,5\n1,2,5\n1,2,6\n2,3,\n")]);
    scratch.run("copy in out.graph", 0);
    let kept = ["1,2,5", "1,2,5", "1,2,6", "2,3,"];
    assert_eq!(scratch.query(LINKS), kept);
    let manifest = scratch.read("out.graph/manifest.json");

    scratch.write("in/link.csv", "weight,dst,src\n,3,2\n6,2,1\n5,2,1\n5,2,1\n");
    scratch.run("copy in out.graph --parallel 3", 0);
    assert_eq!(scratch.read("out.graph/manifest.json"), manifest);

    // The new row widens the column, which must not change the keys of the old ones.
    scratch.write("in/link.csv", "src,dst,weight\n1,2,5\n1,2,0.5\n");
    scratch.run("copy in out.graph", 0);
    assert_eq!(scratch.query("select count(*) from link"), ["5"]);
}

#[test]
fn a_key_column_tells_parallel_edges_apart_and_the_later_row_wins() {
    let links = ("in/link.csv", "src,dst,day,weight\n1,2,1,5\n1,2,2,6\n1,2,1,7\n1,2,,8\n");
    let scratch = Scratch::with(&[NODES, links, ("job.yaml", &job("day"))]);
    assert!(scratch.run("run job.yaml --report report.json", 3).contains("the key is empty"));
    assert_eq!(scratch.counts("link"), [4, 3, 1, 0]);
    assert_eq!(scratch.query(LINKS), ["1,2,6", "1,2,7"]);
    scratch.run("copy in out.graph", 3);
    assert_eq!(scratch.query(LINKS), ["1,2,6", "1,2,7"]);
}

#[test]
fn each_dangling_policy_does_what_it_says() {
    let files = [NODES, ("in/link.csv", "src,dst,weight\n1,2,5\n2,9,6\n9,3,7\n")];
    let load = |policy: &str, code| {
        let scratch = Scratch::with(&files);
        let messages = scratch.run(&format!("copy in out.graph --report report.json --dangling {policy}"), code);
        (scratch, messages)
    };
    let (scratch, messages) = load("reject", 3);
    assert!(messages.contains("link.csv:3: column `dst`: there is no vertex 9"), "{messages}");
    assert_eq!(scratch.query(LINKS), ["1,2,5"]);

    let (scratch, _) = load("allow", 0);
    assert_eq!(scratch.query(r#"select "~to", "~to_label" from link order by 1"#), ["2,node", "3,node", "9,"]);

    let (scratch, _) = load("stub", 0);
    assert_eq!(scratch.query(r#"select "~id" from node order by 1"#), ["1", "2", "3", "9"]);
    assert_eq!((scratch.counts("node"), scratch.counts("link")), ([3, 3, 0, 0], [3, 3, 0, 0]));

    let (scratch, messages) = load("fail", 2);
    assert!(messages.contains("link.csv:") && !scratch.0.path().join("out.graph").exists());
}

#[test]
fn an_edge_list_alone_needs_a_choice() {
    let scratch = Scratch::with(&[("link.csv", "Source,Target\na,b\nb,c\n")]);
    assert!(scratch.run("copy link.csv out.graph", 2).contains("--dangling stub"));
    scratch.run("copy link.csv out.graph --dangling stub", 0);
    assert_eq!(scratch.query(r#"select "~id" from vertex order by 1"#), ["a", "b", "c"]);
}

#[test]
fn edges_are_deleted_by_their_ends_and_deleting_twice_is_no_error() {
    let scratch = Scratch::with(&[
        NODES,
        ("in/link.csv", "src,dst,weight\n1,2,5\n2,3,6\n"),
        ("gone/link.csv", "src,dst\n1,2\n1,2\n8,9\n"),
    ]);
    scratch.run("copy in out.graph", 0);
    for _ in 0..2 {
        scratch.run("copy gone out.graph --mode delete --report report.json", 0);
        assert_eq!((scratch.query(LINKS), scratch.counts("link")), (vec!["2,3,6".to_owned()], [3, 3, 0, 0]));
    }
}

#[test]
fn a_delete_removes_only_the_edge_that_it_names() {
    let ends = |to: &str| {
        format!(
            "target: out.graph\nedges: [{{label: link, table: gone.csv, mode: delete, from: {{label: node, id: src}}, to: {{label: {to}, id: dst}}}}]\n"
        )
    };
    let scratch = Scratch::with(&[
        NODES,
        ("in/item.csv", "id\n50\n"),
        ("in/link.csv", "src,dst,weight\n1,2,5\n3,2,6\n9,1,7\n8,1,8\n"),
        ("gone.csv", "src,dst\n001,2\nabc,2\n"),
        ("nodes.yaml", &ends("node")),
        ("items.yaml", &ends("item")),
    ]);
    scratch.run("copy in out.graph --dangling allow", 0);
    scratch.run("run nodes.yaml", 0);
    scratch.write("gone.csv", "src,dst\n3,2\n");
    scratch.run("run items.yaml", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,5", "3,2,6", "8,1,8", "9,1,7"]);

    // Edges that were stored without their vertex can go too, by themselves or with it.
    scratch.write("link.csv", "src,dst\n9,1\n");
    scratch.run("copy link.csv out.graph --mode delete", 0);
    scratch.write("node.csv", "id,note\n8,unused\n");
    scratch.run("copy node.csv out.graph --mode delete", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,5", "3,2,6"]);
}

#[test]
fn stubs_of_two_labels_with_one_id_are_two_vertices() {
    let job = "target: out.graph\ndangling: stub\nedges: [{label: rated, table: r.csv, from: {label: reader, id: a}, to: {label: book, id: b}}]\n";
    let scratch = Scratch::with(&[("r.csv", "a,b\n1,1\n1,2\n2,1\n"), ("job.yaml", job)]);
    scratch.run("run job.yaml", 0);
    assert_eq!(
        scratch.query(r#"select "~id" from book union all select "~id" from reader order by 1"#),
        ["book:1", "book:2", "reader:1", "reader:2"]
    );
}

#[test]
fn a_key_stays_the_same_when_its_column_widens() {
    let scratch = Scratch::with(&[
        NODES,
        ("in/link.csv", "src,dst,day,n,weight\n1,2,2020-01-01,1,5\n"),
        ("job.yaml", &job("[day, n]")),
    ]);
    scratch.run("run job.yaml", 0);
    scratch.write("in/link.csv", "src,dst,day,n,weight\n1,2,2020-01-01,1,6\n1,2,2020-01-01 10:00:00,2,7\n");
    scratch.run("run job.yaml", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,6", "1,2,7"]);
}

#[test]
fn edges_that_go_by_their_values_cannot_be_changed_without_them() {
    let scratch = Scratch::with(&[NODES, ("in/link.csv", "src,dst,weight\n1,2,5\n1,2,6\n")]);
    scratch.run("copy in out.graph", 0);
    scratch.write("link.csv", "src,dst\n1,2\n");
    assert!(scratch.run("copy link.csv out.graph --mode delete", 2).contains("gives no `weight`"));
    scratch.write("link.csv", "~from,~to,~op,weight\n1,2,delete,5\n");
    scratch.run("copy link.csv out.graph", 2);
    scratch.write("link.csv", "src,dst,weight\n1,2,5\n");
    scratch.run("copy link.csv out.graph --mode delete", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,6"]);
}

#[test]
fn files_that_disagree_on_a_label_s_key_are_refused_before_any_write() {
    let scratch = Scratch::with(&[
        NODES,
        ("in/a.csv", "~from,~to,~label\n1,2,link\n"),
        ("in/b.csv", "~id,~from,~to,~label\n7,2,3,link\n"),
    ]);
    assert!(scratch.run("copy in out.graph --parallel 1", 2).contains("their own id"));
}

#[test]
fn a_stream_deletes_the_edge_that_it_made_a_stub_for() {
    let scratch = Scratch::with(&[NODES, ("in/link.csv", "~from,~to,~op,weight\n1,9,+,5\n1,9,-,\n1,2,+,6\n")]);
    scratch.run("copy in out.graph --dangling stub", 0);
    assert_eq!(scratch.query(LINKS), ["1,2,6"]);
}

#[test]
fn an_export_of_edges_that_go_by_their_values_loads_back_unchanged() {
    let scratch = Scratch::with(&[NODES, ("in/link.csv", "src,dst,weight\n1,2,5\n1,2,5\n")]);
    for line in ["copy in out.graph", "copy out.graph csv/", "copy csv out.graph"] {
        scratch.run(line, 0);
    }
    assert_eq!(scratch.query(LINKS), ["1,2,5", "1,2,5"]);
}

#[test]
fn many_bad_rows_at_the_start_do_not_stop_a_good_file() {
    let scratch = Scratch::with(&[NODES]);
    for (part, to) in [(0, 9), (1, 2)] {
        let rows: String = (0..8000).map(|row| format!("{},1,{to}\n", part * 8000 + row)).collect();
        scratch.write(&format!("in/link/part-{part}.csv"), &format!("id,src,dst\n{rows}"));
    }
    scratch.run("copy in out.graph --memory 16MiB --report report.json", 3);
    assert_eq!(scratch.counts("link"), [16_000, 8000, 8000, 0]);
}

#[test]
fn a_key_keeps_its_spelling() {
    let links = ("in/link.csv", "src,dst,version,weight\n1,2,1.1,5\n1,2,1.10,6\n");
    let scratch = Scratch::with(&[NODES, links, ("job.yaml", &job("version"))]);
    scratch.run("run job.yaml", 0);
    assert_eq!(scratch.query("select version from link order by 1"), ["1.1", "1.10"]);
}
