//! What each mode does, through graphd and straight to storaged.

use graphferry_connector::{Load, Start};
use graphferry_model::{EdgeKey, Mode, Strategy};
use serde_json::{Value, json};

use crate::harness::{Space, assert_has, edges, in_mode, vertices};

pub const SCHEMA: &str = "CREATE TAG item(name string, stock int64); CREATE TAG sold(); \
    CREATE EDGE link(weight int64, kind string); CREATE EDGE fits()";
pub const INDEXES: &str = "CREATE TAG INDEX by_stock ON item(stock); CREATE EDGE INDEX by_weight ON link(weight)";

/// A space whose three partitions have elected their leaders, since no engine is here to try a write again.
pub fn space_with(schema: &str) -> Space {
    let space = Space::with("INT64", schema);
    space.run("FETCH PROP ON item 0,1,2 YIELD id(vertex) AS v");
    space
}

/// Runs a test once for each live path, in spaces of their own.
pub fn on_both_paths(schema: &str, test: impl Fn(&Space, &str) + Sync) {
    std::thread::scope(|scope| {
        for path in ["write=ngql", "write=direct"] {
            let test = &test;
            let thread = std::thread::Builder::new().name(path.to_owned());
            thread.spawn_scoped(scope, move || test(&space_with(schema), path)).unwrap();
        }
    });
}

pub fn items(properties: &str) -> Load {
    vertices("item", &format!("~id:long {properties}"))
}

pub fn links(properties: &str) -> Load {
    edges("link", EdgeKey::LastWins, &format!("~from:long ~to:long {properties}"))
}

pub fn updating(load: Load, strategies: &[(&str, Strategy)]) -> Load {
    Load { update: strategies.iter().map(|(name, strategy)| (name.to_string(), *strategy)).collect(), ..load }
}

fn with_option(load: &Load, name: &str, value: &str) -> Load {
    Load { options: [(name.to_owned(), value.to_owned())].into(), ..load.clone() }
}

pub fn item(id: i64, name: impl Into<Value>, stock: impl Into<Value>) -> Value {
    json!([id, {"name": name.into(), "stock": stock.into()}])
}

pub fn link(from: i64, to: i64, weight: impl Into<Value>, kind: impl Into<Value>) -> Value {
    json!([from, to, 0, {"weight": weight.into(), "kind": kind.into()}])
}

pub fn fill(space: &Space) {
    space.run(
        r#"INSERT VERTEX item(name,stock) VALUES 1:("bolt",10),2:("nut",20),3:("screw",30);
           INSERT EDGE link(weight,kind) VALUES 1->2:(5,"a"),2->3:(6,"b")"#,
    );
}

/// The items and links that the indexes find for a value.
fn indexed(space: &Space, value: i64) -> Value {
    let items = space.run(format!("LOOKUP ON item WHERE item.stock == {value} YIELD id(vertex) AS v"));
    let links = space.run(format!("LOOKUP ON link WHERE link.weight == {value} YIELD src(edge) AS s,dst(edge) AS d"));
    items.into_iter().chain(links).collect()
}

#[test]
fn the_later_whole_row_wins_with_and_without_indexes() {
    let test = |space: &Space, path: &str| {
        fill(space);
        let run = space.start(path, &[items("name:string stock:long"), links("weight:long kind:string")]);
        run.write(0, json!([[1, "a", 11], [4, "b", 40], [1, null, 12]]));
        run.write(1, json!([[1, 2, 11, "x"], [3, 3, 7, "loop"], [1, 2, 12, null]]));
        let expected = [item(1, (), 12), item(2, "nut", 20), item(3, "screw", 30), item(4, "b", 40)];
        assert_eq!(space.stored_vertices("item"), json!(expected));
        assert_eq!(space.stored_edges("link"), json!([link(1, 2, 12, ()), link(2, 3, 6, "b"), link(3, 3, 7, "loop")]));
    };
    on_both_paths(SCHEMA, test);
    on_both_paths(&format!("{SCHEMA}; {INDEXES}"), |space, path| {
        test(space, path);
        assert_eq!(
            [5, 10, 11, 12].map(|value| indexed(space, value)),
            [json!([]), json!([]), json!([]), json!([[1], [1, 2]])]
        );
    });
}

#[test]
fn upsert_keeps_absent_properties_unless_told_otherwise() {
    on_both_paths(&format!("{SCHEMA}; {INDEXES}"), |space, path| {
        fill(space);
        space.run("INSERT VERTEX sold() VALUES 5:()");
        let run = space.start(path, &[items("stock:long"), links("weight:long")]);
        run.write(0, json!([[1, 99], [1, 11], [2, null], [3, 30], [4, 99], [4, 40], [5, 50]]));
        run.write(1, json!([[1, 2, 11], [3, 1, 40], [2, 3, 6]]));
        let expected =
            [item(1, "bolt", 11), item(2, "nut", ()), item(3, "screw", 30), item(4, (), 40), item(5, (), 50)];
        assert_eq!(space.stored_vertices("item"), json!(expected));
        assert_eq!(space.stored_edges("link"), json!([link(1, 2, 11, "a"), link(2, 3, 6, "b"), link(3, 1, 40, ())]));
        let found = [5, 10, 11, 40].map(|value| indexed(space, value));
        assert_eq!(found, [json!([]), json!([]), json!([[1], [1, 2]]), json!([[4], [3, 1]])]);

        space.start(path, &[with_option(&items("stock:long"), "whole_row", "true")]).write(0, json!([[1, 12]]));
        assert_eq!(space.stored_vertices("item")[0], item(1, (), 12));
    });
}

#[test]
fn an_update_stores_what_an_insert_does_for_every_kind() {
    let kinds = [
        ("bool", "boolean", json!(true)),
        ("int64", "long", json!(i64::MIN)),
        ("float", "float", json!(0.1)),
        ("double", "double", json!("-0.0")),
        ("double", "double", json!("NaN")),
        ("string", "string", json!("a\0\"\\\n;北")),
        ("fixed_string(4)", "string", json!("ab")),
        ("timestamp", "long", json!(1_700_000_000)),
        ("date", "date", json!("2024-02-29")),
        ("time", "time", json!("23:59:59.000001")),
        ("datetime", "datetime", json!("2024-02-29T23:59:59.000001")),
        ("duration", "string", json!("P1M2DT3.000004S")),
        ("geography", "string", json!("POINT(-1.5 2)")),
        ("geography", "string", json!("POLYGON((0 0, 1 0, 1 1, 0 0))")),
    ];
    let columns: String = kinds.iter().enumerate().map(|(at, kind)| format!("p{at} {}, ", kind.0)).collect();
    let words: String = kinds.iter().enumerate().map(|(at, kind)| format!("p{at}:{} ", kind.1)).collect();
    let row = |key: &[i64]| -> Value {
        key.iter().map(|id| json!(id)).chain(kinds.iter().map(|kind| kind.2.clone())).collect()
    };
    let schema = format!("CREATE TAG item({columns} other int64); CREATE EDGE link({columns} other int64)");
    on_both_paths(&schema, |space, path| {
        space.run("INSERT VERTEX item(p3) VALUES 1:(0.0); INSERT EDGE link(p3) VALUES 1->1:(0.0)");
        let run = space.start(path, &[items(&words), links(&words)]);
        // Only graphd can be given a polygon for an update, so that comes alone.
        let plain = |key: &[i64]| json!([row(key).as_array().unwrap().split_last().unwrap().1]);
        run.write(0, plain(&[1]));
        run.write(1, plain(&[1, 1]));
        let last = format!("p{}:string", kinds.len() - 1);
        let (shapes, polygon) = (space.start(path, &[items(&last), links(&last)]), &kinds[kinds.len() - 1].2);
        shapes.write(0, json!([[1, polygon]]));
        shapes.write(1, json!([[1, 1, polygon]]));
        run.write(0, json!([row(&[2])]));
        run.write(1, json!([row(&[2, 2])]));
        // This one is read and written again, to give it a reversed copy.
        run.write(1, json!([[2, 2]]));
        let (items, links) = (space.stored_vertices("item"), space.stored_edges("link"));
        let all = [&items[0][1], &items[1][1], &links[0][3], &links[1][3]].map(Value::to_string);
        assert!(all.iter().all(|properties| *properties == all[1]), "{all:#?}");
        assert_eq!(all[1].matches("null").count(), 1, "{}", all[1]);
    });
}

#[test]
fn bigger_and_smaller_compare_times() {
    let space = space_with("CREATE TAG item(last datetime, first date, early time)");
    let strategies = [("last", Strategy::Bigger), ("first", Strategy::Smaller), ("early", Strategy::Smaller)];
    let run = space.start("", &[updating(items("last:datetime first:date early:time"), &strategies)]);
    run.write(
        0,
        json!([
            [1, "2024-03-01T00:00:00", "2024-03-01", "10:00:00"],
            [2, "2024-03-01T00:00:01", "2023-12-31", "10:00:00"]
        ]),
    );
    run.write(
        0,
        json!([[1, "2024-03-01T00:00:01", "2023-12-31", "10:00:01"], [1, "2024-02-29T23:00:00", "2024-01-01", null]]),
    );
    let items = space.stored_vertices("item");
    assert_eq!(items[0][1], items[1][1]);
}

#[test]
fn a_batch_of_updates_can_exceed_what_one_request_holds() {
    on_both_paths(SCHEMA, |space, path| {
        let rows = |row: fn(i64) -> Value| (0..600).map(row).collect::<Value>();
        space.start(path, &[links("weight:long kind:string")]).write(0, rows(|id| json!([id, -id, 0, "k"])));
        space.start(path, &[links("weight:long")]).write(0, rows(|id| json!([id, -id, id])));
        assert_eq!(space.stored_edges("link"), rows(|id| link(id, -id, id, "k")));
    });
}

#[test]
fn insert_rejects_what_exists_and_update_what_does_not() {
    on_both_paths(&format!("{SCHEMA}; {INDEXES}"), |space, path| {
        fill(space);
        let loads = [items("stock:long"), links("weight:long")];
        let run = space.start(path, &loads.each_ref().map(|load| in_mode(Mode::Insert, load)));
        run.rejects(0, json!([[4, 40], [1, 0], [4, 0]]), &[(1, "", "already exists"), (2, "", "already exists")]);
        run.rejects(1, json!([[1, 2, 0], [2, 1, 7]]), &[(0, "", "edge already exists")]);
        let run = space.start(path, &loads.each_ref().map(|load| in_mode(Mode::Update, load)));
        run.rejects(0, json!([[9, 0], [2, 21]]), &[(0, "", "vertex does not exist")]);
        run.rejects(1, json!([[2, 3, 21], [3, 2, 0]]), &[(1, "", "does not exist")]);

        let expected = [item(1, "bolt", 10), item(2, "nut", 21), item(3, "screw", 30), item(4, (), 40)];
        assert_eq!(space.stored_vertices("item"), json!(expected));
        assert_eq!(space.stored_edges("link"), json!([link(1, 2, 5, "a"), link(2, 1, 7, ()), link(2, 3, 21, "b")]));
        assert_eq!([0, 21].map(|value| indexed(space, value)), [json!([]), json!([[2], [2, 3]])]);
    });
}

#[test]
fn only_a_new_element_needs_its_required_properties() {
    on_both_paths("CREATE TAG item(name string NOT NULL, stock int64)", |space, path| {
        space.run(r#"INSERT VERTEX item(name) VALUES 1:("bolt")"#);
        let run = space.start(path, &[items("stock:long")]);
        run.rejects(0, json!([[2, 20], [1, 10]]), &[(0, "name", "NOT NULL")]);
        assert_eq!(space.stored_vertices("item"), json!([item(1, "bolt", 10)]));
    });
}

#[test]
fn an_expired_element_counts_as_missing() {
    let ttl = r#"(at int64, a int64, b int64) TTL_DURATION=100, TTL_COL="at""#;
    on_both_paths(&format!("CREATE TAG item{ttl}; CREATE EDGE link{ttl}"), |space, path| {
        space.run("INSERT VERTEX item(at,b) VALUES 1:(1,1),2:(1,1); INSERT EDGE link(at,b) VALUES 1->2:(1,1)");
        let run = space.start(path, &[in_mode(Mode::Insert, &items("a:long")), links("a:long")]);
        run.write(0, json!([[1, 7]]));
        run.write(1, json!([[1, 2, 7]]));
        let run = space.start(path, &[in_mode(Mode::Update, &items("a:long"))]);
        run.rejects(0, json!([[2, 7]]), &[(0, "", "does not exist")]);
        let properties = json!({"at": null, "a": 7, "b": null});
        assert_eq!(space.stored_vertices("item"), json!([[1, properties]]));
        assert_eq!(space.stored_edges("link"), json!([[1, 2, 0, properties]]));
    });
}

#[test]
fn strategies_combine_with_the_stored_value() {
    let columns = "(total int8, high double, low int64, note string)";
    on_both_paths(&format!("CREATE TAG item{columns}; CREATE EDGE link{columns}"), |space, path| {
        use Strategy::*;
        let words = "total:long high:double low:long note:string";
        let strategies = [("total", Sum), ("high", Bigger), ("low", Smaller), ("note", Override)];
        let loads = [updating(items(words), &strategies), updating(links(words), &strategies)];
        assert!(space.open(path).plan(&loads).unwrap().tables.iter().all(|table| !table.repeatable));
        let run = space.start(path, &loads);
        for (load, key) in [(0, vec![json!(1)]), (1, vec![json!(1), json!(2)])] {
            let rows = |rows: Value| -> Value {
                rows.as_array().unwrap().iter().map(|row| [&key[..], row.as_array().unwrap()].concat()).collect()
            };
            run.write(load, rows(json!([[-100, 1e-9, null, "a"], [-20, null, null, null]])));
            run.write(load, rows(json!([[120, 2e-9, -5, null], [100, 0.0, -3, null]])));
            let overflow = [(0, "total", "the sum of 100 and 28 is out of range")];
            run.rejects(load, rows(json!([[28, 9.0, -9, "lost"], [27, -1.0, -4, null]])), &overflow);
            run.write(load, rows(json!([[null, null, null, null]])));
        }
        let properties = json!({"total": 127, "high": 2e-9, "low": -5, "note": "a"});
        assert_eq!(space.stored_vertices("item"), json!([[1, properties]]));
        assert_eq!(space.stored_edges("link"), json!([[1, 2, 0, properties]]));
    });
}

#[test]
fn strategies_and_options_that_cannot_apply_are_refused() {
    let space = space_with(SCHEMA);
    let refusal = |load: Load| space.refusal("", &[load]);
    assert_has(&refusal(updating(items("name:string"), &[("name", Strategy::Sum)])), &["`sum`", "`name`"]);
    assert_has(&refusal(updating(items("tags:list<long>"), &[("tags", Strategy::Union)])), &["`union`", "`tags`"]);
    assert_has(&refusal(with_option(&items(""), "whole_rows", "true")), &["did you mean `whole_row`"]);
    assert_has(&refusal(with_option(&items(""), "delete", "all")), &["vertex_with_edges"]);
    assert_has(&refusal(with_option(&links(""), "delete", "tag")), &["vertices only"]);
    assert_has(&refusal(with_option(&in_mode(Mode::Update, &items("")), "whole_row", "true")), &["mode: update"]);
}

#[test]
fn a_vertex_goes_with_its_edges_when_its_last_tag_does() {
    on_both_paths(&format!("{SCHEMA}; {INDEXES}"), |space, path| {
        fill(space);
        space.run("INSERT VERTEX sold() VALUES 1:(); INSERT EDGE fits() VALUES 3->1@-4:(),3->3:(),1->9:()");
        // More edges than one delete holds.
        space
            .start(path, &[links("weight:long kind:string")])
            .write(0, (10..1200).map(|id| json!([id, 3, 6, "c"])).collect());
        let run = space.start(path, &[in_mode(Mode::Delete, &items("")), in_mode(Mode::Delete, &links(""))]);
        run.delete(0, json!([[1], [3], [3], [8]]));
        assert_eq!(space.stored_vertices("item"), json!([item(2, "nut", 20)]));
        assert_eq!(space.stored_vertices("sold"), json!([[1, {}]]));
        assert_eq!(space.stored_edges("link"), json!([link(1, 2, 5, "a")]));
        assert_eq!(space.stored_edges("fits"), json!([[1, 9, 0, {}]]));

        run.delete(1, json!([[1, 2], [2, 1], [1, 2]]));
        assert_eq!(space.stored_edges("link"), json!([]));
        assert_eq!([5, 6, 10, 30].map(|value| indexed(space, value)), [(); 4].map(|()| json!([])));
    });
}

#[test]
fn vertices_go_with_more_edges_than_one_read_gives() {
    let space = space_with(SCHEMA);
    let run = space.start("", &[links("weight:long kind:string"), in_mode(Mode::Delete, &items(""))]);
    run.write(0, (0..10_500).map(|id| json!([id % 3, id + 10, 1, "a"])).chain([json!([5, 6, 1, "a"])]).collect());
    run.delete(1, json!([[0], [1], [2]]));
    assert_eq!(space.stored_edges("link"), json!([link(5, 6, 1, "a")]));
}

#[test]
fn an_id_that_cannot_exist_is_deleted_already() {
    let space = Space::with("FIXED_STRING(4)", "CREATE TAG item()");
    space.run(r#"INSERT VERTEX item() VALUES "bolt":(),"nut":()"#);
    let run = space.start("", &[in_mode(Mode::Delete, &vertices("item", "~id:string"))]);
    run.delete(0, json!([["bolts"]]));
    run.delete(0, json!([["bolts"], ["nut"]]));
    assert_eq!(space.stored_vertices("item"), json!([["bolt", {}]]));
}

#[test]
fn the_delete_option_gives_the_plain_forms() {
    let space = space_with(SCHEMA);
    for (form, tags_left, links_left) in [("tag", 1, 2), ("vertex", 0, 2), ("vertex_with_edges", 0, 0)] {
        fill(&space);
        space.run("INSERT VERTEX sold() VALUES 2:()");
        space.start("", &[with_option(&in_mode(Mode::Delete, &items("")), "delete", form)]).delete(0, json!([[2]]));
        let left = (space.vertices("item").len(), space.vertices("sold").len(), space.edges("link").len());
        assert_eq!(left, (2, tags_left, links_left), "{form}");
    }
}

#[test]
fn a_change_stream_cannot_delete_whole_vertices_beside_another_tag() {
    let stream = Load { deletes: true, ..with_option(&items(""), "delete", "vertex") };
    let space = space_with(SCHEMA);
    assert_has(&space.refusal("", &[stream.clone(), vertices("sold", "~id:long")]), &["other tags", "phase"]);
    space.open("").plan(&[stream, links("")]).unwrap();
}

#[test]
fn replace_empties_its_labels_once() {
    on_both_paths(&format!("{SCHEMA}; {INDEXES}"), |space, path| {
        fill(space);
        space.run("INSERT VERTEX sold() VALUES 1:(); INSERT EDGE fits() VALUES 1->2:()");
        let dangling = (10..2500).map(|id| json!([id, id + 1, 6, "c"])).collect();
        space.start(path, &[links("weight:long kind:string")]).write(0, dangling);

        let loads = [items("stock:long"), links("weight:long")].map(|load| in_mode(Mode::Replace, &load));
        let run = space.start(path, &loads);
        assert_has(&run.notes.join("\n"), &["all edges of `link` are deleted"]);
        run.write(0, json!([[2, 21]]));
        run.write(1, json!([[2, 3, 21]]));
        space.open(path).prepare(&loads, &Start::Resumed { staged: vec![0, 0] }).unwrap();
        assert_eq!(space.stored_vertices("item"), json!([item(2, (), 21)]));
        assert_eq!(space.stored_edges("link"), json!([link(2, 3, 21, ())]));
        assert_eq!((space.vertices("sold").len(), space.edges("fits").len()), (1, 1));
        assert_eq!([6, 10, 21].map(|value| indexed(space, value)), [json!([]), json!([]), json!([[2], [2, 3]])]);
    });
}
