//! `verify`, apart from what the suite checks on each target.

use serde_json::{Value, json};

use crate::Scratch;

const ITEMS: &str = "id,name,stock\n1,bolt,10\n2,nut,20\n3,screw,30\n";

impl Scratch {
    /// The lines that a `verify` lists, sorted.
    #[track_caller]
    fn differences(&self, line: &str) -> Vec<String> {
        let outcome = self.call(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(outcome.code, 3, "{line}\n{}", outcome.stderr);
        let mut lines: Vec<_> =
            outcome.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        lines.sort();
        lines
    }
}

#[test]
fn differences_come_with_key_property_and_origin() {
    let other = "id,name,stock\n1,bolt,11\n3,screw,30\n4,rivet,40\n";
    let scratch = Scratch::with(&[("item.csv", ITEMS), ("other.csv", other)]);
    let expected = [
        "differing item id=1; stock is \"11\", not 10 (item.csv:2)",
        "extra item id=\"4\"",
        "missing item id=2 (item.csv:3)",
    ];
    assert_eq!(scratch.differences("verify item.csv other.csv"), expected);
    assert!(scratch.run("verify item.csv other.csv --repair", 2).contains("written whole"));
    assert_eq!(scratch.read("other.csv"), other);
}

#[test]
fn rows_without_a_key_count_as_often_as_they_come() {
    let scratch = Scratch::with(&[("a.csv", "x,y\n1,a\n1,a\n2,b\n"), ("b.csv", "y,x\nb,2\na,1\n")]);
    assert_eq!(scratch.differences("verify a.csv b.csv").len(), 1);
    scratch.run("copy a.csv a.parquet --verify", 0);
}

#[test]
fn a_file_gets_all_differences_and_a_repair_mends_them_in_little_memory() {
    let rows = |stock: u32| {
        (0..30_000).fold("id,stock\n".to_owned(), |rows, id| rows + &format!("{id},{}\n", stock * (id % 3)))
    };
    let scratch = Scratch::with(&[("item.csv", &rows(1))]);
    scratch.run("copy item.csv out.graph --verify", 0);
    scratch.write("item.csv", &rows(2));
    assert_eq!(scratch.differences("verify item.csv out.graph --differences all.jsonl --memory 1MiB").len(), 20);
    let all: Vec<Value> = scratch.read("all.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let seventh = all.iter().find(|difference| difference["key"]["~id"] == 7).unwrap();
    assert_eq!((all.len(), &seventh["properties"]), (20_000, &json!([{"name": "stock", "source": 2, "target": 1}])));
    assert!(scratch.run("verify item.csv out.graph --differences item.csv", 2).contains("would overwrite"));
    assert!(scratch.run("verify item.csv out.graph --repair --memory 1MiB", 0).contains("Wrote 20,000 rows"));
    scratch.run("verify item.csv out.graph", 0);
}

#[test]
fn files_are_compared_with_their_own_label_whatever_they_are_called() {
    let labels = ["a,b", "_x", "City", "city", "part_1", "part_2", "2023", "2024"];
    let rows: String = labels.iter().enumerate().map(|(id, label)| format!("{id},\"{label}\",k{id}\n")).collect();
    let edges = "~from,~to,~label,kind\n0,1,city,k\n";
    let scratch = Scratch::with(&[("in/v.csv", &format!("~id,~label,kind\n{rows}")), ("in/e.csv", edges)]);
    scratch.run("copy in all.graph", 0);
    for target in ["flat/", "parts/?partition_by=kind"] {
        scratch.run(&format!("copy all.graph {target} --verify"), 0);
    }
    std::fs::remove_file(scratch.0.path().join("flat/vertices/part_1.csv")).unwrap();
    assert_eq!(scratch.differences("verify all.graph flat/").len(), 1);
}

#[test]
fn an_unreadable_side_is_never_equal() {
    let scratch = Scratch::with(&[("item.csv", ITEMS), ("cut.csv", "id,name,stock\n1,bolt,10\n2,nut\n")]);
    scratch.run("copy item.csv out.graph", 0);
    for line in ["verify gone.csv out.graph", "verify item.csv gone.graph", "verify item.csv cut.csv"] {
        scratch.run(&format!("{line} --report report.json"), 1);
        assert!(scratch.read("report.json").contains("\"failed\""), "{line}");
    }
    let folder = std::fs::read_dir(scratch.0.path().join("out.graph/vertices/item")).unwrap();
    folder.for_each(|file| std::fs::write(file.unwrap().path(), "PAR1").unwrap());
    scratch.run("verify item.csv out.graph", 1);
}

#[test]
fn a_rejected_row_is_a_difference_but_makes_no_extra() {
    let job = "{target: out.graph, vertices: [{label: item, table: item.csv, id: id, types: {stock: long}}]}";
    let scratch = Scratch::with(&[("item.csv", ITEMS), ("job.yaml", job)]);
    scratch.run("run job.yaml", 0);
    for bad in ["2,nut,many", "2,nut"] {
        scratch.write("item.csv", &ITEMS.replace("2,nut,20", bad));
        assert!(scratch.run("verify job.yaml --repair --delete-extras", 3).contains("would reject 1 row"));
        assert_eq!(scratch.query("select count(*) from item"), ["3"]);
    }
}

#[test]
fn the_phases_and_mappings_of_one_label_add_up() {
    let job = "target: out.graph
phases:
  - vertices: [{label: item, table: item.csv, id: id}]
  - vertices: [{label: item, table: more.csv, id: id}]
  - vertices: [{label: item, table: gone.csv, id: id, mode: delete}]";
    let files = [
        ("item.csv", ITEMS),
        ("more.csv", "id,stock,size\n1,0,S\n4,40,M\n1,11,L\n"),
        ("gone.csv", "id\n3\n"),
        ("job.yaml", job),
    ];
    let scratch = Scratch::with(&files);
    scratch.run("run job.yaml", 0);
    scratch.run("verify job.yaml", 0);
    scratch.run("copy item.csv out.graph", 0);
    let expected = ["differing item ~id=1; stock is 10, not 11 (more.csv:4)", "extra item ~id=3"];
    assert_eq!(scratch.differences("verify job.yaml"), expected);
    scratch.run("verify job.yaml --repair --delete-extras", 0);
    assert_eq!(scratch.query("select * from item order by 1"), ["1,bolt,11,L", "2,nut,20,", "4,,40,M"]);
}

#[test]
fn other_labels_are_extra_only_between_two_endpoints() {
    let job = "{target: out.graph, vertices: [{label: item, table: item.csv, id: id}]}";
    let scratch = Scratch::with(&[("item.csv", ITEMS), ("shop.csv", "id\n9\n"), ("job.yaml", job)]);
    scratch.run("copy shop.csv out.graph", 0);
    scratch.run("copy item.csv out.graph --verify", 0);
    scratch.run("verify job.yaml", 0);
    assert_eq!(scratch.differences("verify item.csv out.graph"), ["extra shop ~id=9"]);
}

#[test]
fn stubs_prefixes_and_labels_from_a_column_are_no_differences() {
    let files = [("a/v.csv", "~id,~label,n\n1,item,5\n2,shop,\n"), ("a/e.csv", "~from,~to,~label\n1,2,at\n1,2,at\n")];
    let scratch = Scratch::with(&files);
    scratch.run("copy a labelled.graph --verify", 0);
    let job = "target: out.graph\ndangling: stub
vertices: [{label: item, table: item.csv, id: id}, {label: shop, table: item.csv, id: id}]
edges: [{label: at, table: at.csv, from: {label: item, id: a}, to: {label: shop, id: b}}]";
    [("item.csv", ITEMS), ("at.csv", "a,b\n1,1\n1,7\n"), ("job.yaml", job)]
        .iter()
        .for_each(|(name, text)| scratch.write(name, text));
    scratch.run("run job.yaml", 0);
    assert_eq!(scratch.query("select max(\"~id\") from shop"), ["shop:7"]);
    scratch.run("verify job.yaml", 0);
}

#[test]
fn a_repair_keeps_the_dangling_edges_of_a_vertex_that_it_deletes() {
    let scratch = Scratch::with(&[("a/item.csv", ITEMS), ("a/link.csv", "from,to\n1,2\n2,3\n")]);
    scratch.run("copy a out.graph", 0);
    scratch.write("a/item.csv", &ITEMS.replace("3,screw,30\n", ""));
    scratch.run("verify a out.graph --dangling allow --repair --delete-extras", 0);
    assert_eq!(scratch.query("select count(*) from link"), ["2"]);
}

#[test]
fn a_table_of_a_database_is_repaired_by_its_key() {
    let job = "{target: 'sqlite:shop.db', tables: [{label: item, table: item.csv, key: id}]}";
    let scratch = Scratch::with(&[("item.csv", ITEMS), ("job.yaml", job)]);
    scratch.run("run job.yaml", 0);
    scratch.write("item.csv", "id,name,stock\n1,bolt,11\n3,screw,30\n4,rivet,40\n");
    assert_eq!(scratch.differences("verify job.yaml").len(), 3);
    assert!(scratch.run("verify job.yaml --repair --delete-extras", 0).contains("Wrote 3 rows"));
    scratch.run("verify item.csv sqlite:shop.db", 0);
}
