//! What each mode and strategy does to stored elements.

use graphferry_connector::{Load, Start, WriteError};
use graphferry_model::{EdgeKey, Index, IndexKind, Mode, Strategy, Ttl};
use graphferry_testkit::proxy::{Fault, Proxy, When};
use serde_json::json;

use crate::harness::{assert_has, edges, in_mode, on_each_server, vertices};

#[test]
fn upsert_keeps_what_is_absent_and_clears_what_is_null() {
    on_each_server(|graph| {
        let run = graph.start(&[vertices("item", "~id:long a:int b:int"), vertices("other", "~id:long a:int b:int")]);
        run.write(0, json!([[1, 1, 1], [2, 2, 2], [3, 0, 0], [3, 3, 3]]));
        run.write(0, json!([[1, 7], [2, null], [4, 4], [1, 8]]));
        run.write(0, json!([[3], [5]]));
        run.rejects(1, json!([[3]]), &[(0, "", "label `item` has this id")]);
        assert_eq!(graph.vertex_properties(), json!([{"a": 3, "b": 3}, {"a": 4}, {"a": 8, "b": 1}, {"b": 2}, {}]));
    });
}

#[test]
fn insert_update_and_delete_mind_what_exists() {
    on_each_server(|graph| {
        let (item, other) = (vertices("item", "~id:long n:int"), vertices("other", "~id:long"));
        let near = edges("near", &[("item", "item")], EdgeKey::Ends, "n:int");
        let inserts = [in_mode(Mode::Insert, &item), in_mode(Mode::Insert, &near), other.clone()];
        assert!(!graph.open().plan(&inserts).unwrap().tables[0].repeatable);
        let run = graph.start(&inserts);
        run.rejects(0, json!([[1, 1], [2, 2], [1, 3]]), &[(2, "", "already exists")]);
        run.rejects(0, json!([[2, 4], [3, 5]]), &[(0, "", "already exists")]);
        run.write(1, json!([["item", "1", "item", "2", 1]]));
        run.rejects(
            1,
            json!([["item", "1", "item", "2", 2], ["item", "2", "item", "3", 3]]),
            &[(0, "", "already exists")],
        );

        let run = graph.start(&[in_mode(Mode::Update, &item), in_mode(Mode::Update, &near)]);
        run.rejects(0, json!([[9, 9], [3, 6]]), &[(0, "", "does not exist")]);
        run.rejects(
            1,
            json!([["item", "3", "item", "1", 9], ["item", "2", "item", "3", 4]]),
            &[(0, "", "does not exist")],
        );
        assert_eq!(graph.vertex_properties(), json!([{"n": 1}, {"n": 2}, {"n": 6}]));
        assert_eq!(graph.edges(), json!([[1, 2, {"n": 1}], [2, 3, {"n": 4}]]));

        let run =
            graph.start(&[&item, &other, &vertices("absent", "~id:long")].map(|load| in_mode(Mode::Delete, load)));
        run.write(0, json!([[1], [9], [1]]));
        run.write(1, json!([[2]]));
        run.write(2, json!([[2]]));
        assert_eq!(graph.vertex_properties(), json!([{"n": 2}, {"n": 6}]));
        assert_eq!(graph.edges(), json!([[2, 3, {"n": 4}]]));
        assert_eq!(graph.open().describe().unwrap().len(), 3);
    });
}

#[test]
fn strategies_combine_with_stored_values() {
    use Strategy::*;
    on_each_server(|graph| {
        let words = "~id:long sum:int max:timestamp min:double union:set<long> both:set<long> more:list<long> less:list<long> last:string";
        let mut load = vertices("item", words);
        let names = load.table.properties().map(|column| column.name.clone());
        load.update = names.zip([Sum, Bigger, Smaller, Union, Intersection, Append, Eliminate, Override]).collect();
        assert!(!graph.open().plan(std::slice::from_ref(&load)).unwrap().tables[0].repeatable);
        let run = graph.start(std::slice::from_ref(&load));
        graph.rest.post("graph/vertices", &json!({"label": "item", "id": 1, "properties": {"less": [1, 2]}}));
        run.write(0, json!([[1, 1, "1970-01-01T00:00:02Z", 1.5, [1], [1, 2], [1], null, "a"]]));
        let rows = json!([
            [1, 2, "1970-01-01T00:00:01Z", 0.5, [1, 2], [2, 3], [1], [1], null],
            [1, i32::MAX, null, null, null, null, [9], null, null],
            [1, 4, null, null, null, null, [2], null, null],
        ]);
        run.rejects(0, rows, &[(1, "sum", "out of range")]);
        let mut stored = graph.vertex_properties()[0].take();
        stored["max"] = graph.gremlin("g.V(1).next().value('max').time")[0].take();
        let wanted = json!({"sum": 7, "max": 2000, "min": 0.5, "union": [1, 2], "both": [2], "more": [1, 1, 2], "less": [2], "last": "a"});
        assert_eq!(stored, wanted);

        load.update.insert("last".into(), Sum);
        assert_has(&graph.refusal(&[load]), &["`last`", "string", "`sum`"]);
    });
}

fn index(name: &str, property: &str, kind: IndexKind) -> Index {
    Index { name: name.into(), properties: vec![property.into()], kind }
}

#[test]
fn a_label_with_a_unique_index_can_be_loaded_again() {
    on_each_server(|graph| {
        let mut load = vertices("port", "~id:string code:string note:string");
        load.table.indexes.push(index("one_code", "code", IndexKind::Unique));
        let rows = json!([["a/1", "A", "x"], ["b", "B", "y"]]);
        for _ in 0..2 {
            let run = graph.start(std::slice::from_ref(&load));
            run.write(0, rows.clone());
            run.sink.commit(&[]).unwrap();
        }
        let run = graph.start(&[load]);
        run.rejects(0, json!([["a/1", "C", null], ["b", "C", "z"]]), &[(1, "", "Unique constraint")]);
        assert_eq!(graph.gremlin("g.V('b').values('code', 'note').order()"), json!(["B", "y"]));
        run.write(0, json!([["c", "A", null]]));
        assert!(matches!(run.try_write(0, json!([["d", "D", null], ["e", "B", null]])), Err(WriteError::BadRows(_))));
        run.rejects(0, json!([["b", "B", "x".repeat(100_000)], ["c", "A", "z"]]), &[(0, "", "too large")]);
        assert_eq!(
            graph.vertex_properties(),
            json!([{"code": "A", "note": "z"}, {"code": "B", "note": "y"}, {"code": "C"}])
        );
    });
}

#[test]
fn edges_with_a_unique_index_are_changed_in_place() {
    on_each_server(|graph| {
        let mut load = edges("near", &[("a", "a"), ("b", "a")], EdgeKey::Ends, "code:long stops:list<int> at:date");
        load.table.indexes.push(index("one_code", "code", IndexKind::Unique));
        let loads = [vertices("a", "~id:long"), vertices("b", "~id:long"), load];
        let run = graph.start(&loads);
        run.write(0, json!([[1], [2], [3]]));
        run.write(2, json!([["a", "1", "a", "2", 1, [1], "2024-01-01"], ["a", "1", "a", "3", 2, [2], null]]));
        run.sink.commit(&[]).unwrap();
        let rows = json!([["a", "1", "a", "2", 1, [7, 8], null], ["a", "1", "a", "3", 1, [9], null]]);
        graph.start(&loads).rejects(2, rows, &[(1, "", "Unique constraint")]);
        assert_eq!(graph.edges(), json!([[1, 2, {"code": 1, "stops": [7, 8]}], [1, 3, {"code": 2, "stops": [2]}]]));
        assert_eq!(graph.gremlin("g.V(2).inE().values('stops')"), json!([[7, 8]]));
    });
}

#[test]
fn replace_empties_the_jobs_labels_and_no_others() {
    on_each_server(|graph| {
        let mut item = vertices("item", "~id:long n:int note:string");
        item.table.indexes.push(index("by_n", "n", IndexKind::Range));
        let near = edges("near", &[("item", "other")], EdgeKey::Ends, "");
        let unused = edges("unused", &[("item", "item"), ("item", "other")], EdgeKey::Ends, "");
        let run = graph.start(&[item, vertices("other", "~id:long n:int"), near.clone(), unused]);
        run.write(0, json!([[1, 1, "a"]]));
        run.write(1, json!([[2, 2]]));
        run.write(2, json!([["item", "1", "other", "2"]]));
        run.sink.commit(&[]).unwrap();
        let definitions = || {
            let mut tables = graph.open().describe().unwrap();
            tables.sort_by(|a, b| a.name.cmp(&b.name));
            tables.iter_mut().for_each(|table| table.columns.sort_by(|a, b| a.name.cmp(&b.name)));
            tables.into_iter().map(|table| (table.name, table.columns, table.links, table.indexes)).collect::<Vec<_>>()
        };
        let before = definitions();

        let loads: [Load; 2] =
            [in_mode(Mode::Replace, &vertices("item", "~id:long n:int")), in_mode(Mode::Replace, &near)];
        assert_has(&graph.refusal(&loads[..1]), &["also delete the edges of label `near`"]);

        // The first attempt breaks off when the labels are dropped and not yet made again.
        let proxy = Proxy::http(graph.port);
        proxy.inject("\"id_strategy\"", When::Nth(1), Fault::CutRequest);
        let url = graph.url_through(proxy.port());
        graph.open_run(&url, "run").unwrap().prepare(&loads, &Start::Fresh).unwrap_err();
        graph.open_run(&url, "run").unwrap().prepare(&loads, &Start::Fresh).unwrap();
        assert_eq!((graph.vertex_properties(), graph.edges()), (json!([{"n": 2}]), json!([])));
        assert_eq!(definitions(), before);

        graph.start(&loads).write(0, json!([[3, 3]]));
        graph.open().prepare(&loads, &Start::Resumed { staged: vec![0, 0] }).unwrap();
        assert_eq!(graph.gremlin("g.V().hasLabel('item').has('n', gt(0)).id()"), json!([3]));
    });
}

#[test]
fn a_label_that_is_made_anew_keeps_what_the_job_does_not_set() {
    on_each_server(|graph| {
        let mut near = edges("near", &[("a", "a")], EdgeKey::Row, "~key:long n:int day:date");
        near.table.ttl = Some(Ttl { seconds: 600, from: None });
        near.table.indexes.push(index("by_n", "n", IndexKind::Range));
        graph.start(&[vertices("a", "~id:long"), vertices("b", "~id:long"), near]).sink.commit(&[]).unwrap();
        let before = graph.table("near");

        let changes = [
            (edges("near", &[("a", "a"), ("a", "b")], EdgeKey::Ends, ""), vec!["by_n_a_a", "by_n_a_b"]),
            (edges("near", &[("a", "b")], EdgeKey::Columns(vec!["n".into()]), "~key:long n:int"), vec!["by_n"]),
        ];
        for (load, indexes) in changes {
            graph.start(&[in_mode(Mode::Replace, &load)]);
            let after = graph.table("near");
            assert_eq!((&after.key, &after.links, &after.ttl), (&load.table.key, &load.table.links, &before.ttl));
            assert_eq!((after.properties().count(), after.column("day")), (2, before.column("day")));
            let mut names: Vec<String> = after.indexes.into_iter().map(|index| index.name).collect();
            names.sort();
            assert_eq!(names, indexes);
        }
    });
}
