//! Every id strategy: writing, finding, and joining by edges.

use arrow::array::StringArray;
use graphferry_connector::{Load, Sink};
use graphferry_model::{EdgeKey, IdRule, Mode, Type};
use serde_json::{Value, json};

use crate::harness::{Graph, assert_has, edges, in_mode, on_each_server, vertices};

fn with_ids(rule: IdRule, primary_key: &[&str], mut load: Load) -> Load {
    load.table.ids = rule;
    load.table.primary_key = primary_key.iter().map(|name| (*name).to_owned()).collect();
    load
}

fn labels(sink: &dyn Sink, label: Option<&str>, ids: &[&str]) -> Vec<String> {
    let found = sink.lookup(label, &StringArray::from(ids.to_vec())).unwrap();
    found.into_iter().map(|found| found.map_or("-".to_owned(), |found| found.label)).collect()
}

#[test]
fn edges_reach_vertices_of_every_kind_of_id() {
    const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";
    // The columns after `~id`, the primary key, and the ids.
    let kinds: [(&str, &[&str], &[&str]); 12] = [
        ("long", &[], &["0", "-9223372036854775808", "9223372036854775807"]),
        ("string", &[], &["0", "a/b\\c \"d\"", "x>y", "é%2F&ids=+", UUID]),
        ("uuid", &[], &[UUID]),
        ("long", &["code"], &["0", "64", "-1"]),
        ("string", &["name"], &["a:b", "c!d", "`e>f", "P.gt(1)"]),
        ("string n:int s:string", &["n", "s"], &["1:a\\:b", "-5:", "7:x!y"]),
        ("string t:string u:string", &["t", "u"], &[":x", "x:"]),
        ("string f:float", &["f"], &["0.1", "-1.5", "NaN"]),
        ("string d:double b:boolean", &["d", "b"], &["-0.0:true", "1e300:false"]),
        ("string day:date", &["day"], &["1969-12-31", "2024-02-29"]),
        ("string blob:binary", &["blob"], &["0xAA", "/+8="]),
        ("uuid", &["token"], &[UUID]),
    ];
    on_each_server(|graph| {
        let mut loads = Vec::new();
        for (index, (words, key, _)) in kinds.iter().enumerate() {
            let (label, rule) = (format!("v{index}"), if key.is_empty() { IdRule::Global } else { IdRule::PrimaryKey });
            loads.push(with_ids(rule, key, vertices(&label, &format!("~id:{words}"))));
            loads.push(edges(&format!("e{index}"), &[(&label, &label)], EdgeKey::Ends, "w:int kept:int"));
        }
        let run = graph.start(&loads);
        for (index, (_, _, ids)) in kinds.iter().enumerate() {
            let label = format!("v{index}");
            let loops = |rest: &[i32]| -> Value {
                let row = |id: &&str| [label.as_str(), id, &label, id].map(Value::from).into_iter();
                ids.iter().map(|id| row(id).chain(rest.iter().map(|n| json!(n))).collect::<Value>()).collect()
            };
            run.write(2 * index, ids.iter().map(|id| json!([id])).collect());
            run.write(2 * index + 1, loops(&[1, 5]));
            run.write(2 * index + 1, loops(&[2]));
            let joined = format!("g.V().hasLabel('{label}').outE().has('w', 2).has('kept', 5).toList().size()");
            assert_eq!(graph.gremlin(&joined), json!([ids.len()]), "{label}");
            assert_eq!(labels(&*graph.open(), Some(&label), ids), vec![label.clone(); ids.len()]);

            run.delete(2 * index + 1, loops(&[]));
            assert_eq!(graph.edges(), json!([]), "{label}");
            run.delete(2 * index, ids.iter().map(|id| json!([id])).collect());
            assert_eq!(graph.vertex_properties(), json!([]), "{label}");
        }
    });
}

#[test]
fn lookup_tells_numbers_from_text_in_bulk() {
    on_each_server(|graph| {
        let run = graph.start(&[
            vertices("number", "~id:long"),
            vertices("text", "~id:string"),
            vertices("other", "~id:long"),
        ]);
        let long: Vec<String> = (0..500).map(|index| format!("{index:é>40}")).collect();
        run.write(0, json!([[5], [6]]));
        run.write(1, json!([["5"], ["7"]]));
        run.write(1, long.iter().map(|id| json!([id])).collect());

        let (sink, ids) = (graph.open(), ["5", "6", "7", "x", "6"]);
        assert_eq!(labels(&*sink, Some("number"), &ids), ["number", "number", "-", "-", "number"]);
        assert_eq!(labels(&*sink, Some("text"), &ids), ["text", "-", "text", "-", "-"]);
        assert_eq!(labels(&*sink, Some("other"), &ids), ["-"; 5]);
        assert_eq!(labels(&*sink, Some("unknown"), &ids), ["-"; 5]);
        assert_eq!(labels(&*sink, None, &ids[1..]), ["number", "text", "-", "number"]);
        assert_eq!(labels(&*sink, None, &long.iter().map(String::as_str).collect::<Vec<_>>()), ["text"; 500]);
    });
}

#[test]
fn lookup_does_not_guess_between_labels_that_share_a_key() {
    on_each_server(|graph| {
        let run =
            graph.start(&["a", "b"].map(|label| with_ids(IdRule::PrimaryKey, &["code"], vertices(label, "~id:long"))));
        run.write(0, json!([[1], [2]]));
        run.write(1, json!([[2], [3]]));
        assert_eq!(labels(&*run.sink, None, &["1", "2", "3"]), ["a", "-", "b"]);
        assert_eq!(labels(&*run.sink, Some("b"), &["1", "2", "3"]), ["-", "b", "b"]);
    });
}

#[test]
fn a_primary_key_must_agree_with_the_id() {
    on_each_server(|graph| {
        let run =
            graph.start(&[with_ids(IdRule::PrimaryKey, &["a", "b"], vertices("pair", "~id:string a:string b:int"))]);
        let rows =
            json!([["x:1", "x", 1], ["y:2", null, null], ["z:3", "z", 4], ["w", "w", 1], ["\u{1}:1", null, null]]);
        run.rejects(0, rows, &[(2, "b", "is 4, but `~id` makes it 3"), (3, "~id", "form a:b"), (4, "~id", "as a key")]);
        assert_eq!(graph.vertex_properties(), json!([{"a": "x", "b": 1}, {"a": "y", "b": 2}]));
    });
}

#[test]
fn assigned_ids_are_found_again_by_ours() {
    on_each_server(|graph| {
        let user = with_ids(IdRule::Assigned, &[], vertices("user", "~id:string n:int tags:list<long>"));
        let item = with_ids(IdRule::Assigned, &[], vertices("item", "~id:long"));
        let likes = edges("likes", &[("user", "item")], EdgeKey::Ends, "~from_assigned:long ~to_assigned:long");
        let loads = [user.clone(), item, likes];
        let odd = "a\",(b) \\\n";
        let first =
            graph.start(&loads).write(0, json!([[odd, 1, [1, 2]], ["c", 2, [3]], [odd, 3, [4]]])).assigned.unwrap();
        assert!(first.value(0) == first.value(2) && first.value(0) != first.value(1));

        let run = graph.start(&loads);
        let second = run.write(0, json!([["c", null, [5, 3]], ["d", 4, null], [odd, 3, [4]]])).assigned.unwrap();
        assert_eq!([second.value(0), second.value(2)], [first.value(1), first.value(0)]);
        let wanted = json!([{"_id": odd, "n": 3, "tags": [4]}, {"_id": "c", "tags": [5, 3]}, {"_id": "d", "n": 4}]);
        assert_eq!(graph.vertex_properties(), wanted);

        let items = run.write(1, (0..500).map(|id| json!([id])).collect()).assigned.unwrap();
        let texts: StringArray = (0..501).map(|id| Some(id.to_string())).collect();
        let found = graph.open().lookup(Some("item"), &texts).unwrap();
        assert!(found.iter().map(|found| found.as_ref()?.assigned).eq(items.iter().chain([None])));

        let rows =
            json!([["user", "c", "item", "7", first.value(1), items.value(7)], ["user", "e", "item", "7", null, 1]]);
        run.rejects(2, rows, &[(1, "~from", "missing")]);
        assert_eq!(graph.gremlin("g.V().has('user', '_id', 'c').out('likes').values('_id2')"), json!([7]));

        graph.start(&[in_mode(Mode::Delete, &user)]).write(0, json!([["c"], ["e"]]));
        assert_eq!(labels(&*run.sink, None, &["c", "d"]), ["-", "user"]);
        let described = graph.table("item");
        assert_eq!(
            (described.ids, described.columns.len(), &described.columns[0].ty),
            (IdRule::Assigned, 1, &Type::Int64)
        );
    });
}

#[test]
fn existing_vertices_with_assigned_ids_can_be_matched_by_a_column() {
    on_each_server(|graph| {
        graph.rest.post("schema/propertykeys", &json!({"name": "code", "data_type": "TEXT"}));
        graph
            .rest
            .post("schema/vertexlabels", &json!({"name": "port", "id_strategy": "AUTOMATIC", "properties": ["code"]}));
        graph.rest.post("graph/vertices", &json!({"label": "port", "properties": {"code": "OSL"}}));
        let mut load = with_ids(IdRule::Assigned, &[], vertices("port", "~id:string code:string n:int"));
        load.options.insert("id_property".into(), "code".into());
        graph.start(&[load]).write(0, json!([["OSL", "OSL", 1], ["BGO", "BGO", 2]]));
        assert_eq!(graph.vertex_properties(), json!([{"code": "BGO", "n": 2}, {"code": "OSL", "n": 1}]));
        assert!(graph.table("port").column("code").is_some());
    });
}

/// A label `port` that somebody else made and filled, with assigned ids. Gives that of port 7.
fn make_foreign_ports(graph: &Graph) -> Value {
    graph.rest.post("schema/propertykeys", &json!({"name": "code", "data_type": "INT"}));
    graph
        .rest
        .post("schema/vertexlabels", &json!({"name": "port", "id_strategy": "AUTOMATIC", "properties": ["code"]}));
    graph.rest.post("graph/vertices", &json!({"label": "port", "properties": {"code": 8}}));
    graph.rest.post("graph/vertices", &json!({"label": "port", "properties": {"code": 7}}))["id"].take()
}

#[test]
fn existing_vertices_with_assigned_ids_need_a_property_to_be_found_by() {
    on_each_server(|graph| {
        make_foreign_ports(graph);
        let mut load = with_ids(IdRule::Assigned, &[], vertices("port", "~id:string"));
        for mode in [Mode::Upsert, Mode::Insert, Mode::Update, Mode::Delete] {
            assert_has(&graph.refusal(&[in_mode(mode, &load)]), &["`port`", "id_property"]);
        }
        load.mode = Mode::Delete;
        load.options.insert("id_property".into(), "cod".into());
        assert_has(&graph.refusal(&[load.clone()]), &["did you mean `code`?"]);
        load.options.insert("id_property".into(), "code".into());
        graph.start(&[load]).write(0, json!([["7"], ["9"]]));
        assert_eq!(graph.vertex_properties(), json!([{"code": 8}]));
    });
}

#[test]
fn chosen_ids_and_those_that_the_server_makes_never_overwrite_each_other() {
    on_each_server(|graph| {
        let assigned = make_foreign_ports(graph);
        let city = with_ids(IdRule::PrimaryKey, &["name"], vertices("city", "~id:string"));
        let loads = [city, vertices("text", "~id:string"), vertices("number", "~id:long")];
        let run = graph.start(&loads.map(|load| Load { fresh: true, ..load }));
        let city = |name| format!("{}:{name}", graph.rest.get("schema/vertexlabels/city")["id"]);
        run.write(0, json!([["Oslo"]]));
        run.rejects(1, json!([[city("Oslo")], [city("Bergen")]]), &[(0, "", "label `city` has this id")]);
        run.rejects(0, json!([["Bergen"]]), &[(0, "", "label `text` has this id")]);
        run.rejects(2, json!([[1], [assigned]]), &[(1, "", "label `port` has this id")]);
        assert_eq!(graph.vertex_properties(), json!([{"code": 7}, {"code": 8}, {"name": "Oslo"}, {}, {}]));
    });
}
