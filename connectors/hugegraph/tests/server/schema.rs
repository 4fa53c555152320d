//! Describing, checking and extending a schema.

use graphferry_connector::Load;
use graphferry_model::{EdgeKey, ErrorKind, IdRule, Index, IndexKind, Link, Mode, Ttl, Type};
use serde_json::json;

use crate::harness::{Graph, assert_has, edges, in_mode, on_each_server, vertices};

fn make_foreign_schema(graph: &Graph) {
    let post = |kind: &str, definition| graph.rest.post(&format!("schema/{kind}"), &definition);
    for (name, data_type) in [("code", "INT"), ("name", "TEXT"), ("since", "DATE")] {
        post("propertykeys", json!({"name": name, "data_type": data_type}));
    }
    post(
        "vertexlabels",
        json!({"name": "port", "primary_keys": ["code"], "properties": ["code", "name", "since"], "nullable_keys": ["since"]}),
    );
    post(
        "vertexlabels",
        json!({"name": "log", "id_strategy": "AUTOMATIC", "ttl": 60_000, "enable_label_index": false}),
    );
    let link = json!({"name": "route", "source_label": "port", "target_label": "port", "frequency": "MULTIPLE", "sort_keys": ["since"], "properties": ["since"]});
    post("edgelabels", link);
    post(
        "indexlabels",
        json!({"name": "by_since", "base_type": "VERTEX_LABEL", "base_value": "port", "index_type": "RANGE", "fields": ["since"]}),
    );
}

#[test]
fn describes_labels_that_others_made() {
    on_each_server(|graph| {
        make_foreign_schema(graph);
        graph.rest.post("graph/vertices", &json!({"label": "port", "properties": {"code": 1, "name": "a"}}));
        let (port, log, route) = (graph.table("port"), graph.table("log"), graph.table("route"));
        assert_eq!((port.ids, &port.primary_key[..], port.rows), (IdRule::PrimaryKey, &["code".to_owned()][..], None));
        let column = |name| port.column(name).map(|column| (column.ty.clone(), column.required)).unwrap();
        let wanted = [(Type::Int64, false), (Type::Int32, true), (Type::Text, true), (Type::Timestamp, false)];
        assert_eq!(["~id", "code", "name", "since"].map(column), wanted);
        assert_eq!(
            port.indexes,
            [Index { name: "by_since".into(), properties: vec!["since".into()], kind: IndexKind::Range }]
        );
        assert_eq!((log.ids, log.ttl, log.rows), (IdRule::Assigned, Some(Ttl { seconds: 60, from: None }), Some(0)));
        assert_eq!((route.key, route.rows), (Some(EdgeKey::Columns(vec!["since".into()])), Some(0)));
        assert_eq!(route.links, [Link { from: Some("port".into()), to: Some("port".into()) }]);

        graph.rest.post("graph/vertices", &json!({"label": "log", "properties": {}}));
        assert_eq!(graph.table("log").rows, None);
    });
}

#[test]
fn a_load_follows_and_extends_an_existing_label() {
    on_each_server(|graph| {
        make_foreign_schema(graph);
        let run = graph.start(&[vertices("port", "~id:long name:string size:int")]);
        assert_eq!(run.notes, ["adds property `size` to label `port`"]);
        run.rejects(
            0,
            json!([[1, "a", 5], [2, null, 5], [1_i64 << 40, "c", 5]]),
            &[(1, "name", "requires"), (2, "~id", "1099511627776")],
        );
        let partial = graph.start(&[vertices("port", "~id:long size:int")]);
        partial.rejects(0, json!([[1, 6], [3, 6]]), &[(1, "name", "requires")]);
        assert_eq!(graph.vertex_properties(), json!([{"code": 1, "name": "a", "size": 6}]));
    });
}

#[test]
fn a_mismatch_is_refused_before_any_change() {
    on_each_server(|graph| {
        make_foreign_schema(graph);
        let sizes = || ["propertykeys", "vertexlabels"].map(|kind| graph.rest.schema()[kind].as_array().unwrap().len());
        let before = sizes();
        let refused =
            |load: Load, parts| assert_has(&graph.refusal(&[vertices("fine", "~id:long ok:int"), load]), parts);
        let edited = |words, edit: &dyn Fn(&mut Load)| {
            let mut load = vertices("port", words);
            edit(&mut load);
            load
        };
        refused(vertices("port", "~id:long name:double"), &["`name`", "`port`", "string", "double", "types:"]);
        refused(vertices("city", "~id:long code:string"), &["`code`", "int in the whole graph", "`city`", "string"]);
        refused(in_mode(Mode::Insert, &vertices("port", "~id:long")), &["`port`", "requires the property `name`"]);
        refused(in_mode(Mode::Update, &vertices("prot", "~id:long")), &["does not exist", "did you mean `port`?"]);
        refused(vertices("..", "~id:long"), &["label name `..`"]);
        refused(vertices("a>b", "~id:long"), &["label name `a>b`"]);
        refused(vertices("city", "~id:long price:usd:int"), &["`city`", "property name `price:usd`", "rename"]);
        refused(edges("near", &[("port", "prot")], EdgeKey::Ends, ""), &["unknown vertex label `prot`"]);
        refused(edges("near", &[], EdgeKey::Ends, ""), &["which labels its edges join"]);
        refused(edited("~id:long", &|load| load.table.ids = IdRule::Global), &["primary key (code)", "replace"]);
        refused(edited("~id:long", &|load| load.table.ttl = Some(Ttl { seconds: 1, from: None })), &["no TTL"]);
        refused(
            edited("~id:long", &|load| drop(load.options.insert("labelindex".into(), "no".into()))),
            &["`label_index`?"],
        );
        let index = |name: &str, kind| Index { name: name.into(), properties: vec!["name".into()], kind };
        refused(
            edited("~id:long", &|load| load.table.indexes.push(index("i", IndexKind::Range))),
            &["index `i`", "number"],
        );
        refused(
            edited("~id:long", &|load| load.table.indexes.push(index("by_since", IndexKind::Exact))),
            &["different"],
        );
        assert_eq!(sizes(), before);
    });
}

#[test]
fn labels_that_disagree_on_a_type_share_one_that_holds_both() {
    on_each_server(|graph| {
        let run = graph
            .start(&[vertices("a", "~id:long size:int code:long"), vertices("b", "~id:long size:long code:string")]);
        assert_has(&run.notes.concat(), &["`code` of `a` is long, and is stored as string"]);
        run.write(0, json!([[1, 1, 7]]));
        run.write(1, json!([[2, 1_i64 << 40, "x"]]));
        graph.start(&[vertices("c", "~id:long code:boolean")]).write(0, json!([[3, true]]));
        let wanted = json!([{"code": "7", "size": 1}, {"code": "true"}, {"code": "x", "size": 1_i64 << 40}]);
        assert_eq!(graph.vertex_properties(), wanted);
        assert_eq!(graph.table("a").column("code").unwrap().ty, Type::Int64);
    });
}

#[test]
fn indexes_are_built_at_the_commit() {
    use IndexKind::*;
    on_each_server(|graph| {
        let mut load = vertices("port", "~id:long name:string size:int");
        load.options.insert("label_index".into(), "false".into());
        let index = |name: &str, fields: &[&str], kind| Index {
            name: name.into(),
            properties: fields.iter().map(|name| (*name).into()).collect(),
            kind,
        };
        load.table.indexes = vec![
            index("a", &["name"], Exact),
            index("b", &["size"], Range),
            index("c", &["name"], Search),
            index("d", &["name", "size"], Exact),
        ];
        let run = graph.start(std::slice::from_ref(&load));
        run.write(0, json!([[1, "north port", 1], [2, "south port", 2], [3, "south port", 3]]));
        assert_eq!(graph.rest.schema()["indexlabels"], json!([]));
        run.sink.commit(&[]).unwrap();
        run.sink.commit(&[]).unwrap();
        assert_eq!(graph.rest.get("schema/vertexlabels/port")["enable_label_index"], false);
        assert_eq!(graph.gremlin("g.V().has('name', 'north port').id()"), json!([1]));
        assert_eq!(graph.gremlin("g.V().has('size', gt(2)).id()"), json!([3]));

        load.table.indexes.push(index("once", &["name"], Unique));
        let error = graph.start(&[load]).sink.commit(&[]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Failed);
        assert_has(&error.message, &["cannot build index `once`", "Unique constraint"]);
        assert_eq!(graph.table("port").indexes.len(), 3);
    });
}

#[test]
fn text_that_would_fail_an_index_rejects_only_its_row() {
    on_each_server(|graph| {
        let mut load = vertices("port", "~id:long name:string tags:list<string> note:string");
        let index = |name: &str| Index { name: name.into(), properties: vec![name.into()], kind: IndexKind::Exact };
        load.table.indexes = vec![index("name"), index("tags")];
        let run = graph.start(&[load]);
        let rows = json!([[1, "a\0", ["x"], ""], [2, "b", ["x", "\u{1}"], ""], [3, "c", ["x"], "\0"]]);
        run.rejects(0, rows, &[(0, "name", "indexed"), (1, "tags", "indexed")]);
        run.sink.commit(&[]).unwrap();
        assert_eq!(graph.gremlin("g.V().has('name', 'c').id()"), json!([3]));
    });
}
