//! Which vertex an id names.

use crate::Scratch;

const SHOP: [(&str, &str); 3] = [
    ("in/store.csv", "id,city\n1,Lyon\n2,Oslo\n"),
    ("in/product.csv", "id,name\n1,lamp\n3,desk\n"),
    ("in/sells.csv", "from,to\n1,1\n2,3\n"),
];
const SELLS: &str = "edges:\n- {label: sells, from: {label: store, id: from}, to: {label: product, id: to}}\n";

#[test]
fn labels_that_share_an_id_are_prefixed_and_stay_so_tomorrow() {
    let scratch = Scratch::with(&SHOP);
    let refusal = scratch.run("copy in out.graph", 2);
    assert!(refusal.contains("both have the id 1") && refusal.contains("do not say which label"), "{refusal}");

    scratch.write(
        "all.yaml",
        &format!("source: in\ntarget: out.graph\nvertices: [{{label: store}}, {{label: product}}]\n{SELLS}"),
    );
    scratch.run("run all.yaml", 0);
    assert_eq!(
        scratch.query(r#"select "~from", "~to" from sells order by 1"#),
        ["store:1,product:1", "store:2,product:3"]
    );

    scratch.write("more/store.csv", "id,city\n2,Bergen\n9,Graz\n");
    scratch.run("copy more out.graph", 0);
    scratch.write("more/sells.csv", "from,to\n9,1\n");
    scratch.write("edges.yaml", &format!("source: more/sells.csv\ntarget: out.graph\n{SELLS}"));
    scratch.run("run edges.yaml", 0);
    assert_eq!(
        scratch.query(r#"select "~id", city from store order by 1"#),
        ["store:1,Lyon", "store:2,Bergen", "store:9,Graz"]
    );
    assert_eq!(scratch.query("select count(*) from sells"), ["3"]);
}

#[test]
fn a_copy_of_a_prefixed_graph_is_not_prefixed_again() {
    let scratch = Scratch::with(&SHOP[..2]);
    for line in ["copy in first.graph", "copy first.graph out.graph", "copy first.graph csv/", "copy csv out.graph"] {
        scratch.run(line, 0);
    }
    assert_eq!(scratch.query(r#"select "~id" from store order by 1"#), ["store:1", "store:2"]);
}

#[test]
fn a_global_id_gets_the_prefix_of_its_label_only_if_it_lacks_it() {
    let scratch = Scratch::with(&SHOP[..2]);
    scratch.run("copy in out.graph", 0);
    scratch.write("new.csv", "~id,~label,city\n1,store,Graz\nstore:2,store,Bern\n");
    scratch.run("copy new.csv out.graph", 0);
    assert_eq!(scratch.query("select * from store order by 1"), ["store:1,Graz", "store:2,Bern"]);
}

#[test]
fn a_new_label_is_prefixed_when_the_target_has_its_ids() {
    let scratch = Scratch::with(&SHOP);
    scratch.run("copy in/store.csv out.graph", 0);
    scratch.run("copy in/product.csv out.graph", 0);
    assert_eq!(scratch.query(r#"select "~id" from store order by 1"#), ["1", "2"]);
    assert_eq!(scratch.query(r#"select "~id" from product order by 1"#), ["product:1", "product:3"]);
}

#[test]
fn an_id_keeps_its_spelling() {
    let scratch =
        Scratch::with(&[("a/part.csv", "id\n1e5\n1.50\n"), ("b/item.csv", "id\n7\n"), ("c/item.csv", "id\n007\n8\n")]);
    scratch.run("copy a out.graph", 0);
    assert_eq!(scratch.query(r#"select "~id" from part order by 1"#), ["1.50", "1e5"]);
    scratch.run("copy b out.graph", 0);
    assert!(scratch.run("copy c out.graph", 3).contains("`007` is not a whole number"));
    assert_eq!(scratch.query(r#"select "~id" from item order by 1"#), ["7", "8"]);
}

#[test]
fn a_stored_text_property_gets_numbers_as_they_were_written() {
    let scratch = Scratch::with(&[("a/item.csv", "id,version\n1,beta\n"), ("b/item.csv", "id,version\n2,1.10\n")]);
    scratch.run("copy a out.graph", 0);
    scratch.run("copy b out.graph", 0);
    assert_eq!(scratch.query("select version from item order by 1"), ["1.10", "beta"]);
}

#[test]
fn composite_ids_are_joined_without_collisions() {
    let job = "target: out.graph\nvertices: [{label: bin, table: bin.csv, id: [aisle, shelf]}]\n";
    let scratch = Scratch::with(&[("bin.csv", "aisle,shelf\na:b,c\na,b:c\n"), ("job.yaml", job)]);
    scratch.run("run job.yaml", 0);
    assert_eq!(scratch.query(r#"select "~id", aisle from bin order by 2"#), [r"a:b\:c,a", r"a\:b:c,a:b"]);
}

#[test]
fn a_change_stream_applies_in_order_and_a_delete_takes_the_edges() {
    let scratch = Scratch::with(&[
        ("a/item.csv", "id,name,size\n1,one,10\n2,two,20\n3,three,30\n"),
        ("a/link.csv", "from,to\n1,2\n2,3\n3,3\n"),
        ("b/item.csv", "~id,~op,name\n1,delete,\n1,upsert,again\n3,upsert,third\n4,upsert,four\n4,delete,\n"),
    ]);
    scratch.run("copy a out.graph", 0);
    scratch.run("copy b out.graph", 0);
    assert_eq!(
        scratch.query(r#"select "~id", name, size from item order by 1"#),
        ["1,again,", "2,two,20", "3,third,30"]
    );
    assert_eq!(scratch.query(r#"select "~from", "~to" from link order by 1"#), ["2,3", "3,3"]);
}

#[test]
fn files_get_the_prefix_that_the_job_asks_for() {
    let scratch = Scratch::with(&SHOP);
    let vertices = "source: in\ntarget: out/\nvertices: [{label: store, ids: prefixed}, {label: product}]\n";
    scratch.write("bare.yaml", &format!("{vertices}edges: [{{label: sells}}]"));
    assert!(scratch.run("run bare.yaml", 2).contains("needs one label for `~from`"));
    scratch.write("job.yaml", &format!("{vertices}{SELLS}"));
    scratch.run("run job.yaml", 0);
    scratch.run("verify job.yaml", 0);
    for (file, row) in [("vertices/store", "\nstore:1,"), ("vertices/product", "\n1,"), ("edges/sells", "\nstore:1,1,")]
    {
        let text = scratch.read(&format!("out/{file}.csv"));
        assert!(text.contains(row), "{text}");
    }
}

#[test]
fn ids_that_are_per_label_stay_apart_through_files() {
    let scratch = Scratch::with(&SHOP);
    let job = |target: &str, ids: &str| {
        let vertices = format!("vertices: [{{label: store, ids: {ids}}}, {{label: product, ids: {ids}}}]");
        scratch.write("job.yaml", &format!("source: in\ntarget: {target}\n{vertices}\n{SELLS}"));
        scratch.run("run job.yaml", 0);
        scratch.run("verify job.yaml", 0);
    };
    // One id looks as if it had its prefix.
    scratch.write("in/store.csv", "id,city\n1,Lyon\nstore:2,Oslo\n");
    scratch.write("in/sells.csv", "from,to\n1,1\nstore:2,3\n");
    job("direct.graph", "per_label");
    for (format, ids) in [("csv", "per_label"), ("jsonl", "auto"), ("parquet", "primary_key")] {
        job(&format!("{format}/?format={format}"), ids);
        scratch.run(&format!("copy {format} {format}-again/"), 0);
        scratch.run(&format!("copy {format}-again {format}.graph"), 0);
        scratch.run(&format!("verify direct.graph {format}.graph"), 0);
    }
    assert_eq!(scratch.read("csv/vertices/product.csv").lines().nth(1), Some("1,product,label,lamp"));

    scratch.run("copy csv out.graph", 0);
    assert_eq!(scratch.query("select * from product order by 1"), ["product:1,lamp", "product:3,desk"]);
    assert_eq!(
        scratch.query(r#"select "~from", "~to" from sells order by 1"#),
        ["store:1,product:1", "store:store:2,product:3"]
    );
    job("global/", "global");
    assert_eq!(scratch.read("global/vertices/product.csv").lines().nth(1), Some("1,product,lamp"));
}
