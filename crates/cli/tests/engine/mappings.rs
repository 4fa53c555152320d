//! Filters, computed columns, fan-out and phases.

use crate::Scratch;

const ORDERS: (&str, &str) = ("orders.csv", "order,store,total,items\n10,s1,30,3\n11,s1,5,0\n12,s2,8,2\n13,s2,x,1\n");

#[test]
fn one_row_feeds_several_mappings_and_each_is_counted() {
    let job = "
target: out.graph
vertices:
  - {label: store, table: orders.csv, id: store, properties: []}
  - label: order
    table: orders.csv
    id: order
    types: {total: int}
    compute: {each: total / items}
    where: items > 0
    properties: {price: each}
edges:
  - {label: took, table: orders.csv, from: {label: store, id: store}, to: {label: order, id: order}, properties: []}
";
    let scratch = Scratch::with(&[ORDERS, ("job.yaml", job)]);
    scratch.run("run job.yaml --report report.json", 3);
    assert_eq!(scratch.counts("store"), [4, 4, 0, 0]);
    assert_eq!(scratch.counts("order"), [4, 2, 1, 1], "the row that would divide by zero is filtered, not rejected");
    assert_eq!(scratch.counts("took"), [4, 2, 2, 0]);
    assert_eq!(scratch.query(r#"select "~id", price from "order" order by 1"#), ["10,10", "12,4"]);
    assert_eq!(scratch.query("select count(*) from store"), ["2"]);
}

#[test]
fn a_label_from_a_column_gets_only_the_properties_that_it_uses() {
    let scratch = Scratch::with(&[("all.csv", "~id,~label,code:string,size:int\n1,port,OSL,\n2,ship,,40\n3,ship,,\n")]);
    scratch.run("copy all.csv out.graph --label ship --report report.json", 0);
    assert_eq!((scratch.counts("ship"), scratch.counts("port")), ([2, 2, 0, 0], [1, 0, 0, 1]));
    assert_eq!(scratch.query("select * from ship order by 1"), ["2,40", "3,"]);
    assert!(scratch.run("copy all.csv other.graph --label shp", 2).contains("did you mean `ship`"));
}

#[test]
fn a_later_phase_reads_what_an_earlier_one_wrote() {
    let job = "
phases:
  - target: totals.parquet
    tables: [{source: orders.csv, query: 'select store as id, sum(items) as items from t group by store'}]
  - source: totals.parquet
    target: out.graph
    vertices: [{label: store}]
";
    let scratch = Scratch::with(&[ORDERS, ("job.yaml", job)]);
    scratch.run("plan job.yaml", 0);
    scratch.run("run job.yaml", 0);
    assert_eq!(scratch.query("select * from store order by 1"), ["s1,3", "s2,3"]);
}

#[test]
fn a_mistake_in_a_later_phase_stops_the_job_before_the_first_writes() {
    let job = "
source: orders.csv
phases:
  - target: copy.parquet
  - target: out.graph
    vertices: [{label: store, id: stor}]
";
    let scratch = Scratch::with(&[ORDERS, ("job.yaml", job)]);
    let refusal = scratch.run("run job.yaml", 2);
    assert!(refusal.contains("job.yaml:6") && refusal.contains("did you mean `store`"), "{refusal}");
    assert!(!scratch.0.path().join("copy.parquet").exists() && !scratch.0.path().join(".graphferry").exists());
}

#[test]
fn a_column_that_never_fits_its_stored_type_is_a_mismatch_and_one_bad_value_a_reject() {
    let scratch = Scratch::with(&[("item.csv", "id,size\n1,10\n")]);
    scratch.run("copy item.csv out.graph", 0);
    scratch.write("item.csv", "id,size\n2,large\n3,small\n");
    assert!(scratch.run("copy item.csv out.graph", 2).contains("`size` of `item` is a long at the target"));
    scratch.write("item.csv", "id,size\n2,large\n3,30\n");
    scratch.run("copy item.csv out.graph", 3);
    assert_eq!(scratch.query("select * from item order by 1"), ["1,10", "3,30"]);
}

#[test]
fn the_later_mapping_wins_wherever_the_rows_are() {
    let rows: String = (0..150_000).map(|row| format!("{row},{}\n", row + 50_000)).collect();
    let mapping = |id: &str| {
        format!("  - {{label: node, table: rows.csv, id: {id}, compute: {{by: \"'{id}'\"}}, properties: [by]}}\n")
    };
    let job = format!("target: out.graph\nvertices:\n{}{}", mapping("a"), mapping("b"));
    let scratch = Scratch::with(&[("rows.csv", &format!("a,b\n{rows}")), ("job.yaml", &job)]);
    scratch.run("run job.yaml", 0);
    assert_eq!(scratch.query(r#"select "by", count(*) from node group by 1 order by 1"#), ["a,50000", "b,150000"]);
}

#[test]
fn a_column_is_never_widened_at_the_cost_of_a_value() {
    let scratch = Scratch::with(&[("a/item.csv", "id,size\n1,9007199254740993\n"), ("b/item.csv", "id,size\n2,1.5\n")]);
    scratch.run("copy a out.graph", 0);
    assert!(scratch.run("copy b out.graph", 2).contains("too large for a double"));
    scratch.run("copy b out.graph --mode delete", 0);
    assert_eq!(scratch.query("select * from item"), ["1,9007199254740993"]);
}

#[test]
fn files_of_one_label_agree_on_types_without_changing_a_value() {
    let files = [("in/a.csv", "~id,~label,price,size\n1,item,1.50,5\n"), ("in/item.csv", "id,price,size\n2,none,\n")];
    let scratch = Scratch::with(&files);
    scratch.run("copy in out.graph", 0);
    assert_eq!(scratch.query("select price, size + 1 from item order by 1"), ["1.50,6", "none,"]);
}

#[test]
fn insert_and_update_see_the_deletes_before_them() {
    let scratch = Scratch::with(&[("item.csv", "id,name\n1,one\n2,two\n")]);
    scratch.run("copy item.csv out.graph", 0);
    scratch.write("item.csv", "~id,~op,name\n1,-,\n1,+,new\n");
    scratch.run("copy item.csv out.graph --mode insert", 0);
    scratch.write("item.csv", "~id,~op,name\n2,-,\n2,+,back\n");
    scratch.run("copy item.csv out.graph --mode update", 3);
    assert_eq!(scratch.query("select * from item"), ["1,new"]);
}

#[test]
fn neither_an_empty_night_nor_a_replaced_one_fixes_a_type() {
    let scratch = Scratch::with(&[]);
    let nights = [("id,size\n", "upsert"), ("id,size\n1,\n", "upsert"), ("id,size\n1,5\n", "upsert")];
    let after_a_bad_one = [("id,size\n1,big\n", "replace"), ("id,size\n1,5\n", "replace")];
    for nights in [&nights[..], &after_a_bad_one] {
        for (text, mode) in nights {
            scratch.write("item.csv", text);
            scratch.run(&format!("copy item.csv out.graph --mode {mode}"), 0);
        }
        assert_eq!(scratch.query(r#"select arrow_typeof("~id"), arrow_typeof(size) from item"#), ["Int64,Int64"]);
    }
}

#[test]
fn a_header_in_another_letter_case_makes_no_second_property() {
    let scratch = Scratch::with(&[
        ("item.csv", "id,name,size\n1,a,1\n"),
        ("upper/item.csv", "ID,NAME,Size\n1,b,2\n2,c,ten\n3,d,3\n"),
        ("both/item.csv", "id,name,NAME\n1,e,f\n"),
        ("file/Item.csv", "id,name\n1,g\n"),
    ]);
    scratch.run("copy item.csv out.graph", 0);
    assert!(scratch.run("copy upper out.graph --rejects rejects.jsonl", 3).contains("`NAME` as `name`"));
    scratch.write("rejects.jsonl", &scratch.read("rejects.jsonl").replace("\"ten\"", "\"10\""));
    scratch.run("replay rejects.jsonl", 0);
    assert_eq!(scratch.query("select * from item order by 1"), ["1,b,2", "2,c,10", "3,d,3"]);
    assert!(scratch.run("copy file out.graph", 2).contains("`Item` would be a new label beside `item`"));
    scratch.run("copy both out.graph", 0);
    assert_eq!(scratch.query(r#"select "name", "NAME" from item order by "~id" limit 1"#), ["e,f"]);
}
