//! The choice between graphd and storaged, and that both store the same.

use arrow::array::StringArray;
use graphferry_connector::{Batch, Half, Load};
use graphferry_model::{EdgeKey, ErrorKind, Index, IndexKind, Mode};
use graphferry_testkit::nebula::port;
use graphferry_testkit::proxy::Proxy;
use serde_json::json;

use crate::harness::{Run, Space, assert_has, edges, in_mode, vertices};
use crate::modes::{SCHEMA, fill, item, items, link, links, on_both_paths, space_with};

#[test]
fn auto_passes_graphd_by_unless_storaged_is_out_of_reach() {
    let space = space_with(SCHEMA);
    let (graphd, closed) = (Proxy::thrift(port(space.address())), Proxy::thrift(port(space.address())));
    closed.refuse();
    let inserts = graphd.count("INSERT ");
    let maps: Vec<_> =
        space.hosts("STORAGE").iter().map(|host| format!("{host}=127.0.0.1:{}", closed.port())).collect();
    let unreachable = format!("address_map={}", maps.join(","));
    let loads = [items("name:string stock:long")];
    for (id, options, note, statements) in
        [(1, "", "`write=direct`", 0), (2, &unreachable, "`write=ngql`), because", 1)]
    {
        let url = space.url_at(&format!("127.0.0.1:{}", graphd.port()), space.credentials(), options);
        let run = Run::start(space.open_at(&url).unwrap(), &loads);
        run.write(0, json!([[id, "bolt", 10]]));
        assert_eq!(run.notes.len(), 1, "{:?}", run.notes);
        assert_has(&run.notes[0], &[note]);
        assert_eq!((inserts.matched(), space.vertices("item").len()), (statements, id));
    }
    assert_has(&space.refusal(&format!("write=direct&{unreachable}"), &loads), &["storaged", "`write=ngql`"]);
}

#[test]
fn updates_and_deletes_pass_graphd_by_too() {
    let space = space_with(SCHEMA);
    fill(&space);
    let graphd = Proxy::thrift(port(space.address()));
    let statements = ["UPDATE ", "DELETE EDGE", "DELETE TAG"].map(|words| graphd.count(words));
    let url = space.url_at(&format!("127.0.0.1:{}", graphd.port()), space.credentials(), "");
    let start = |loads: &[Load]| Run::start(space.open_at(&url).unwrap(), loads);
    let run = start(&[items("stock:long"), links("weight:long")]);
    run.write(0, json!([[1, 11], [2, null]]));
    run.write(1, json!([[1, 2, 7]]));
    run.delete(1, json!([[2, 3]]));
    run.delete(0, json!([[3]]));
    assert_eq!(space.stored_vertices("item"), json!([item(1, "bolt", 11), item(2, "nut", ())]));
    assert_eq!(space.stored_edges("link"), json!([link(1, 2, 7, "a")]));
    start(&[items(""), links("")].map(|load| in_mode(Mode::Replace, &load)));
    assert_eq!((space.stored_vertices("item"), space.stored_edges("link")), (json!([]), json!([])));
    assert_eq!(statements.map(|count| count.matched()), [0; 3]);
}

#[test]
fn the_plan_refuses_a_guest() {
    for (id_type, path) in [("INT64", "write=ngql"), ("FIXED_STRING(8)", "write=auto")] {
        let space = Space::with(id_type, SCHEMA);
        let (name, user) = (space.space(), format!("g{}", &space.space()[16..]));
        space.define(&format!("CREATE USER {user} WITH PASSWORD \"pw\"; GRANT ROLE GUEST ON {name} TO {user}"));
        let plan = space.open_at(&space.url_at(space.address(), (&user, "pw"), path)).unwrap().plan(&[items("")]);
        space.run(format!("DROP USER {user}"));
        let error = plan.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Usage);
        assert_has(&format!("{error} {:?}", error.help), &["cannot write to the space", "GRANT ROLE USER"]);
    }
}

#[test]
fn options_are_checked_before_any_connection() {
    let space = Space::lease();
    let closed = Proxy::thrift(port(space.address()));
    closed.refuse();
    for (options, word) in [("write=fast", "`ngql`"), ("writ=ngql", "did you mean `write`")] {
        let url = space.url_at(&format!("127.0.0.1:{}", closed.port()), space.credentials(), options);
        let error = space.open_at(&url).err().unwrap();
        assert_eq!(error.kind, ErrorKind::Usage);
        assert_has(&format!("{error} {:?}", error.help), &[word]);
    }
}

#[test]
fn a_new_space_is_created_written_and_indexed() {
    for path in ["write=ngql", "write=direct"] {
        let space = Space::lease();
        let mut airports = vertices("airport", "~id:string runways:long");
        let index = Index { name: "by_runways".into(), properties: vec!["runways".into()], kind: IndexKind::Exact };
        airports.table.indexes.push(index);
        let routes = edges("route", EdgeKey::Columns(Vec::new()), "~from:string ~to:string ~key:long");
        assert_eq!(space.open(path).describe().unwrap(), []);
        let run = space.start(&format!("{path}&partitions=3"), &[airports, routes]);
        run.write(0, json!([["AUS", 2], ["北京", 3]]));
        run.write(1, json!([["AUS", "北京", -1], ["AUS", "北京", 4]]));
        run.sink.commit(&[]).unwrap();
        assert_eq!(space.stored_edges("route"), json!([["AUS", "北京", -1, {}], ["AUS", "北京", 4, {}]]));
        assert_eq!(space.run("LOOKUP ON airport WHERE airport.runways == 3 YIELD id(vertex) AS v"), [[json!("北京")]]);
    }
}

#[test]
fn only_storaged_takes_the_copies_of_whole_edges_apart() {
    let space = space_with(SCHEMA);
    let (whole, rows) = (links("weight:long kind:string"), json!([[1, 2, 5, "a"], [2, 7, 6, "b"]]));
    let is_apart = |path: &str, load: Load| {
        let run = space.start(path, &[load]);
        let row = &rows[0].as_array().unwrap()[..run.loads[0].table.columns.len()];
        let order = run.sink.order(0, &run.batch(0, json!([row])).rows[0]).unwrap();
        assert!(order.second.is_some());
        order.apart
    };
    assert!(is_apart("write=direct", whole.clone()));
    assert!(is_apart("write=direct", Load { fresh: true, ..links("weight:long") }));
    assert!(!is_apart("write=ngql", whole.clone()));
    assert!(!is_apart("write=direct", links("weight:long")));
    assert!(!is_apart("write=direct", in_mode(Mode::Insert, &whole)));
    assert!(!is_apart("write=direct", Load { deletes: true, ..whole.clone() }));

    let run = space.start("write=direct", &[whole]);
    let write = |half| assert_eq!(run.sink.write(&Batch { half, ..run.batch(0, rows.clone()) }).unwrap().rejected, []);
    write(Half::First);
    assert_eq!([false, true].map(|reversed| space.edge_copies("link", reversed).len()), [2, 0]);
    write(Half::Second);
    assert_eq!(space.stored_edges("link"), json!([link(1, 2, 5, "a"), link(2, 7, 6, "b")]));
    assert_eq!(
        space.run("GO FROM 7 OVER link REVERSELY YIELD src(edge) AS s,link.weight AS w"),
        [[json!(2), json!(6)]]
    );
}

#[test]
fn an_absent_property_gets_its_default_and_a_null_stays_null() {
    let columns = "given int64 DEFAULT 7, absent int64 DEFAULT 8, made timestamp DEFAULT now()";
    on_both_paths(&format!("CREATE TAG item({columns}); CREATE EDGE link({columns})"), |space, path| {
        for (id, fresh) in [(1, true), (2, false)] {
            let run = space.start(path, &[items("given:long"), links("given:long")].map(|load| Load { fresh, ..load }));
            run.write(0, json!([[id, null]]));
            run.write(1, json!([[id, 5, null]]));
            // Each storaged would ask the clock for itself.
            assert!(!run.sink.order(1, &run.batch(1, json!([[id, 5, null]])).rows[0]).unwrap().apart);
        }
        let vertices = space.vertices("item").into_iter().map(|vertex| json!(vertex.properties));
        let all: Vec<_> = vertices.chain(space.edges("link").into_iter().map(|edge| json!(edge.properties))).collect();
        assert_eq!(all.len(), 4);
        for properties in all {
            assert_eq!((&properties["given"], &properties["absent"]), (&json!(null), &json!(8)));
            assert!(!properties["made"].is_null());
        }
    });
}

#[test]
fn describe_and_lookup_tell_what_is_there() {
    on_both_paths(SCHEMA, |space, path| {
        let empty = || -> Vec<String> {
            let sink = space.open(path);
            let tables = sink.describe().unwrap().into_iter();
            tables
                .filter(|table| sink.is_empty(table.role, &table.name, None).unwrap())
                .map(|table| table.name)
                .collect()
        };
        assert_eq!(empty().len(), 4);
        fill(space);
        space.run("INSERT VERTEX sold() VALUES 4:(); INSERT EDGE fits() VALUES 8->9:()");
        assert_eq!(empty(), [""; 0]);

        let sink = space.open(path);
        let found = |label| -> Vec<String> {
            let found = sink.lookup(label, &StringArray::from(vec!["4", "x", "1", "9", "1"])).unwrap();
            found.into_iter().map(|found| found.map(|found| found.label).unwrap_or_default()).collect()
        };
        assert_eq!(found(None), ["sold", "", "item", "", "item"]);
        assert_eq!(found(Some("item")), ["", "", "item", "", "item"]);
        assert_eq!(found(Some("shelf")), [""; 5]);

        sink.execute("INSERT VERTEX sold() VALUES 9:()").unwrap();
        assert_eq!(found(Some("sold")), ["sold", "", "", "sold", ""]);
    });
}
