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
