//! What is created for a load, what is read back, and what is refused.

use graphferry_connector::{Address, Load};
use graphferry_model::{EdgeKey, IdRule, Index, IndexKind, Mode, Table, Ttl, Type};
use serde_json::{Value, json};

use crate::harness::{Run, Space, assert_has, edges, in_mode, vertices};

const SMALL: &str = "partitions=2";

/// The labels as a source gives them.
fn tables(space: &Space) -> Vec<Table> {
    let mut source = graphferry_nebula::source(Address::parse(&space.url("")).unwrap(), &space.context()).unwrap();
    source.discover(&[]).unwrap().tables
}

/// The loads of a copy, which have been through JSON as they would in a bundle.
fn copy_of(space: &Space) -> Vec<Load> {
    let stored = serde_json::to_string(&tables(space)).unwrap();
    serde_json::from_str::<Vec<Table>>(&stored)
        .unwrap()
        .into_iter()
        .map(|table| Load { table, ..Load::default() })
        .collect()
}

fn named<'a>(tables: &'a [Table], name: &str) -> &'a Table {
    tables.iter().find(|table| table.name == name).unwrap()
}

fn words(table: &Table) -> String {
    table.columns.iter().map(|column| format!("{}:{}", column.name, column.ty)).collect::<Vec<_>>().join(" ")
}

/// All that the server says of the labels and indexes.
fn definitions(space: &Space) -> Vec<Value> {
    let mut all = Vec::new();
    for (list, what) in
        [("TAGS", "TAG"), ("EDGES", "EDGE"), ("TAG INDEXES", "TAG INDEX"), ("EDGE INDEXES", "EDGE INDEX")]
    {
        for row in space.run(format!("SHOW {list}")) {
            let name = row[0].as_str().unwrap().replace('`', "\\`");
            all.push(space.run(format!("SHOW CREATE {what} `{name}`"))[0][1].clone());
        }
    }
    all
}

fn created(space: &Space, label: &str) -> String {
    space.run(format!("SHOW CREATE {label}"))[0][1].as_str().unwrap().to_owned()
}

/// Partitions, replicas, id type and comment.
fn shape(space: &Space) -> Value {
    let row = &space.run(format!("DESCRIBE SPACE {}", space.space()))[0];
    json!([row[2], row[3], row[6], row[7]])
}

fn commit(space: &Space, options: &str, loads: &[Load]) -> Run {
    let run = space.start(options, loads);
    run.sink.commit(&[]).unwrap();
    run
}

fn changed(mut load: Load, change: impl FnOnce(&mut Table)) -> Load {
    change(&mut load.table);
    load
}

fn index(name: &str, properties: &[&str], kind: IndexKind) -> Index {
    Index { name: name.into(), properties: properties.iter().map(|&name| name.into()).collect(), kind }
}

#[test]
fn every_type_reads_back_as_it_was_loaded() {
    let columns = "~id:long a:boolean b:byte c:short d:int e:long f:float g:double h:string i:date j:time k:datetime \
                   l:timestamp m:binary n:uuid o:json p:decimal(9,2) q:list<int> r:set<string>";
    let space = Space::lease();
    let run = space.start(SMALL, &[vertices("item", columns)]);
    assert_has(&run.notes.join("\n"), &["vid_type=int64", "`q` of `item` is stored as text"]);
    let kinds: Vec<_> = space.run("DESCRIBE TAG item").iter().map(|row| row[1].as_str().unwrap().to_owned()).collect();
    let native = "bool int8 int16 int32 int64 float double string date time datetime datetime";
    assert_eq!(kinds.join(" "), format!("{native}{}", " string".repeat(6)));
    assert_eq!(words(&tables(&space)[0]), columns);
    assert_eq!(words(&space.open("").describe().unwrap()[0]), columns);
}

#[test]
fn rules_are_remembered() {
    let space = Space::lease();
    let ends = "~from:string ~to:string";
    let by_day = EdgeKey::Columns(vec!["day of the flight, local".into()]);
    let loads = [
        changed(vertices("airport", "~id:string"), |table| {
            (table.ids, table.columns[0].width) = (IdRule::Prefixed, Some(21))
        }),
        vertices("number", "~id:long"),
        vertices("token", "~id:uuid"),
        edges("by_ends", EdgeKey::LastWins, "~from:long ~to:long"),
        edges("by_row", EdgeKey::Row, &format!("{ends} ~key:long")),
        edges("by_long", EdgeKey::Id, &format!("~id:long {ends}")),
        edges("by_uuid", EdgeKey::Id, &format!("~id:uuid {ends} edge_id:int")),
        edges("by_text", EdgeKey::Columns(Vec::new()), &format!("{ends} ~key:string")),
        changed(edges("by_day", by_day, &format!("{ends} day:date")), |table| {
            table.columns[2].name = "day of the flight, local".into()
        }),
    ];
    space.start(SMALL, &loads);
    assert_eq!(shape(&space)[2], "FIXED_STRING(48)");
    assert_has(&created(&space, "EDGE by_uuid"), &["`edge_id_` string", "[graphferry/1 key=id kept=edge_id_]"]);
    let (read, described) = (tables(&space), space.open("").describe().unwrap());
    for Load { table, .. } in &loads {
        let ids = if table.ids == IdRule::Auto { IdRule::Global } else { table.ids };
        assert_eq!(words(named(&read, &table.name)), words(table));
        for seen in [named(&read, &table.name), named(&described, &table.name)] {
            assert_eq!((seen.ids, &seen.key), (ids, &table.key));
        }
    }
    assert_eq!(named(&read, "airport").columns[0].width, Some(48));

    let copy = Space::from(space.another());
    commit(&copy, "", &copy_of(&space));
    assert_eq!((shape(&copy), definitions(&copy)), (shape(&space), definitions(&space)));

    let rekeyed = edges("by_row", EdgeKey::Id, &format!("~id:string {ends}"));
    assert_has(&space.refusal("", std::slice::from_ref(&rekeyed)), &["another key", "--mode replace"]);
    space.start("", &[in_mode(Mode::Replace, &rekeyed)]);
    assert_eq!(words(named(&tables(&space), "by_row")), words(&rekeyed.table));
}

#[test]
fn a_copy_has_the_same_schema() {
    let space = Space::lease();
    let full = "é".repeat(128);
    space.run(format!(
        r#"CREATE SPACE {}(partition_num=3, replica_factor=1, vid_type=FIXED_STRING(9)) COMMENT="a \"space\"""#,
        space.space()
    ));
    space.define(&format!(
        r#"CREATE TAG `odd\`one`(a string DEFAULT "now()" COMMENT "x\"\n) ttl_duration = 9, ttl_col = \"\"",
             b timestamp NOT NULL DEFAULT now(), `c d` fixed_string(3) DEFAULT "a\"\\", e date DEFAULT date("2020-01-02"),
             f double DEFAULT 1.0, g geography(point) DEFAULT ST_GeogFromText("POINT(1 2)"),
             h duration DEFAULT duration({{months:1, seconds:2}}), i int DEFAULT NULL, j int8 NOT NULL DEFAULT -1,
             k datetime DEFAULT datetime(), l time DEFAULT time("01:02:03.000004"), m string DEFAULT "", n bool DEFAULT true)
           TTL_DURATION=86400, TTL_COL="b", COMMENT="says \"hi\", comment = \"[graphferry/9 x]";
           CREATE TAG bare() COMMENT="{full}"; CREATE EDGE link(w float NOT NULL) COMMENT="{full}"; CREATE EDGE plain();
           CREATE TAG INDEX mixed ON `odd\`one`(a(10), `c d`, b) COMMENT "an \"index\"";
           CREATE TAG INDEX near ON `odd\`one`(g) WITH (s2_max_level=20, s2_max_cells=4);
           CREATE TAG INDEX all_bare ON bare(); CREATE EDGE INDEX weight ON link(w)"#
    ));
    let read = tables(&space);
    let link = named(&read, "link");
    assert_eq!(words(link), "~from:string ~to:string ~key:long w:float");
    assert_eq!((&link.key, link.columns[3].required), (&Some(EdgeKey::Columns(Vec::new())), true));
    assert_eq!(named(&read, "odd`one").ttl, Some(Ttl { seconds: 86400, from: Some("b".into()) }));
    let described = space.open("").describe().unwrap();
    let stamp = named(&described, "odd`one").column("b").unwrap();
    assert_eq!((&stamp.ty, &stamp.also, stamp.required), (&Type::Timestamp, &Some(Type::Int64), false));
    assert_eq!(named(&described, "link").key, None);

    let copy = Space::from(space.another());
    for _ in 0..2 {
        commit(&copy, "partitions=2", &copy_of(&space));
        assert_eq!(definitions(&copy), definitions(&space));
    }
    assert_eq!(shape(&copy), json!([2, 1, "FIXED_STRING(9)", "a \"space\""]));
}

/// Bundles hold this form.
#[test]
fn a_stored_definition_is_used_only_where_it_is_safe_and_still_true() {
    let property = |name, kind, ty, default: Value| json!({"name": name, "kind": kind, "type": ty, "nullable": false, "default": default});
    let native = json!({
        "version": 1,
        "space": {"partitions": 2, "replicas": 99, "vid": "int64"},
        "label": {"role": "vertices", "name": "old", "indexes": [], "rules": {"ids": "auto", "hashed": false}, "properties": [
            property("code", "fixed_string(3)", "string", json!({"text": "\")"})),
            property("size", "int64", "long", json!({"expression": "1), extra int DEFAULT (2"})),
            property("retyped", "int8", "byte", json!(null)),
        ]},
    });
    let with = |name, native| {
        changed(vertices(name, "~id:long retyped:double size:long code:string"), |table| {
            table.native.insert("nebula".into(), native);
        })
    };
    let space = Space::lease();
    let run = space.start("", &[with("item", native), with("later", json!({"version": 2}))]);
    assert_has(&run.notes.join("\n"), &["default of `size` of `item`", "came with `later` cannot be read"]);
    let stored: Value = space.run("DESCRIBE TAG item").iter().map(|row| json!(row[..4])).collect();
    let wanted = json!([
        ["code", "fixed_string(3)", "NO", "\")"],
        ["size", "int64", "NO", null],
        ["retyped", "double", "YES", null]
    ]);
    assert_eq!(stored, wanted);
}

#[test]
fn an_existing_label_gains_only_what_it_lacks() {
    let space = Space::with(
        "INT64",
        r#"CREATE TAG item(name string) COMMENT="Ours"; CREATE TAG INDEX by_name ON item(name(8));
           CREATE EDGE plain() COMMENT="Plain"; CREATE EDGE twice() COMMENT="Twice""#,
    );
    let loads = [
        vertices("item", "~id:long name:string size:int"),
        edges("plain", EdgeKey::Ends, "~from:long ~to:long"),
        edges("twice", EdgeKey::Row, "~from:long ~to:long ~key:long"),
    ];
    // Through graphd, and with no second try: every daemon knows the new property.
    space.start("write=ngql", &loads).write(0, json!([[1, "a", 5], [2, "b", 6], [3, "c", 7]]));
    assert_has(&created(&space, "TAG item"), &["`size` int32 NULL", r#"comment = "Ours""#]);
    assert_has(&created(&space, "EDGE plain"), &[r#"comment = "Plain""#]);
    assert_has(&created(&space, "EDGE twice"), &[r#"comment = "Twice [graphferry/1 key=row]""#]);
    assert_eq!(space.open("write=ngql").plan(&loads).unwrap().notes, [""; 0]);
}

#[test]
fn what_cannot_be_is_refused_before_anything_changes() {
    let space = Space::with("INT64", "CREATE TAG item(at time, n int); CREATE EDGE link()");
    let before = definitions(&space);
    let item = || vertices("item", "~id:long n:long");
    let ttl = |from: &str| Some(Ttl { seconds: 60, from: Some(from.into()) });
    let cases = [
        ("", vertices("item", "~id:string"), "hash_ids=true"),
        ("partitions=7", item(), "exists with `partitions=3`"),
        ("vid_type=FIXED_STRING(8)", item(), "exists with `vid_type=int64`"),
        ("", vertices("item", "~id:long at:list<int>"), "`at` of `item` is of type time"),
        ("", vertices("item", "~id:long a.b:int"), "has a dot"),
        ("", vertices(&"x".repeat(4097), "~id:long"), "more than 4096 bytes"),
        ("", edges("link", EdgeKey::Ends, "~from:long ~to:long _rank:int"), "reserves `_rank`"),
        ("", vertices("link", "~id:long"), "both a tag and an edge type"),
        ("", changed(item(), |table| table.ttl = ttl("n")), "ALTER TAG"),
        ("", changed(vertices("new", "~id:long s:string"), |table| table.ttl = ttl("s")), "counted from `s`"),
    ];
    for (options, load, part) in cases {
        assert_has(&space.refusal(options, &[load]), &[part]);
    }
    assert_eq!(definitions(&space), before);
    assert_has(&Space::from(space.another()).refusal("replicas=99", &[item()]), &["needs 99 storaged"]);
    for options in ["partitions=0", "vid_type=string", "hash_ids=true&vid_type=fixed_string(8)"] {
        assert!(space.open_at(&space.url(options)).is_err(), "{options}");
    }
}

#[test]
fn a_ttl_gets_a_property_that_the_server_can_count_from() {
    let space = Space::lease();
    let expiring = |name, from: Option<&str>| {
        changed(vertices(name, "~id:long seen:timestamp"), |table| {
            table.ttl = Some(Ttl { seconds: 600, from: from.map(Into::into) })
        })
    };
    let loads = [expiring("visit", Some("seen")), expiring("ticket", None)];
    space.start(SMALL, &loads);
    assert_has(&created(&space, "TAG visit"), &["`seen` timestamp", r#"ttl_duration = 600, ttl_col = "seen""#]);
    assert_has(
        &created(&space, "TAG ticket"),
        &["`written_at` timestamp NULL DEFAULT now()", r#"ttl_col = "written_at""#],
    );
    assert_eq!(space.open("write=ngql").plan(&loads).unwrap().notes, [""; 0]);
}

#[test]
fn hashing_is_remembered_and_a_copy_does_not_hash_again() {
    let space = Space::lease();
    let airport = [vertices("airport", "~id:string")];
    space.start("hash_ids=true&partitions=2", &airport).write(0, json!([["Hello"]]));
    space.start("", &[edges("route", EdgeKey::Ends, "~from:string ~to:string")]).write(0, json!([["Hello", "Boris"]]));
    let (hello, boris) = (2275118702903107253_i64, 9126854228122744212_i64);
    assert_eq!(space.stored_vertices("airport"), json!([[hello, {"vertex_id": "Hello"}]]));
    assert_eq!(space.stored_edges("route"), json!([[hello, boris, 0, {}]]));
    assert_has(&space.refusal("hash_ids=false", &airport), &["exists with `hash_ids=true`"]);

    let (copy, loads) = (Space::from(space.another()), copy_of(&space));
    assert_eq!(words(&loads[0].table), "~id:long vertex_id:string");
    for _ in 0..2 {
        let run = copy.start("", &loads);
        run.write(0, json!([[hello, "Hello"]]));
        run.write(1, json!([[hello, boris]]));
    }
    assert_eq!(copy.stored_vertices("airport"), space.stored_vertices("airport"));
    assert_eq!(copy.stored_edges("route"), space.stored_edges("route"));
    assert_eq!(definitions(&copy), definitions(&space));
}

#[test]
fn indexes_are_built_after_the_data() {
    let space = Space::lease();
    let indexed = |name| {
        changed(vertices(name, "~id:long name:string"), |table| {
            table.indexes =
                vec![index("by_name", &["name"], IndexKind::Unique), index("words", &["name"], IndexKind::Search)];
        })
    };
    let run = space.start(SMALL, &[indexed("item"), indexed("shop")]);
    assert_has(
        &run.notes.join("\n"),
        &["after the data: `by_name`, `shop_by_name`", "no values unique", "`words` of `item` is left out"],
    );
    let long = "a".repeat(100);
    run.write(0, json!([[1, long], [2, format!("{long}b")]]));
    assert_eq!(space.run("SHOW TAG INDEXES").len(), 0);
    run.sink.commit(&[]).unwrap();
    assert_eq!(space.run(format!(r#"LOOKUP ON item WHERE item.name == "{long}" YIELD id(vertex)"#)), [[1]]);
    assert_eq!(space.run("SHOW TAG INDEXES").len(), 2);
}

#[test]
fn an_index_that_was_created_but_never_built_is_built_once() {
    let space = Space::with("INT64", "CREATE TAG item(size int)");
    space.run("INSERT VERTEX item(size) VALUES 1:(5)");
    space.run("CREATE TAG INDEX by_size ON item(size)");
    let load = changed(vertices("item", "~id:long size:long"), |table| {
        table.indexes = vec![index("by_size", &["size"], IndexKind::Range)];
    });
    commit(&space, "", std::slice::from_ref(&load));
    assert_eq!(space.run("LOOKUP ON item WHERE item.size == 5 YIELD id(vertex)"), [[1]]);
    let jobs = space.run("SHOW JOBS").len();
    commit(&space, "", &[load]);
    assert_eq!(space.run("SHOW JOBS").len(), jobs);
}

#[test]
fn a_role_that_may_not_create_is_told_so_and_can_still_load() {
    let space = Space::with("INT64", "CREATE TAG item(size int)");
    let user = format!("u{}", &space.space()[space.space().len() - 12..]);
    space.run(format!(r#"CREATE USER {user} WITH PASSWORD "secret""#));
    space.define(&format!("GRANT ROLE USER ON {} TO {user}", space.space()));
    let open = |space: &Space| space.open_at(&space.url_at(space.address(), (&user, "secret"), "")).unwrap();

    let loads = [vertices("item", "~id:long size:long")];
    Run::start(open(&space), &loads).write(0, json!([[1, 5]]));
    let label = open(&space).plan(&[vertices("item", "~id:long name:string")]).unwrap_err();
    let whole = open(&space.another().into()).plan(&loads).unwrap_err();
    space.run(format!("DROP USER {user}"));
    assert_has(&label.message, &["may not change the schema", "`name`"]);
    assert_has(&whole.message, &["may not create the space"]);
}

#[test]
fn nothing_is_created_if_the_target_says_so() {
    let space = Space::with("INT64", "CREATE TAG item(size int)");
    let refusal = |space: &Space, label, columns| space.refusal("create=false", &[vertices(label, columns)]);
    assert_has(&refusal(&space, "iten", "~id:long"), &["unknown tag `iten`", "`item`"]);
    assert_has(&refusal(&space, "item", "~id:long sise:long"), &["unknown property `sise`", "`size`"]);
    assert_has(&refusal(&space.another().into(), "item", "~id:long"), &["there is no space"]);
    let run = space.start("create=false&hash_ids=false", &[vertices("item", "~id:string size:long")]);
    run.rejects(0, json!([["1", 5], ["a", 6]]), &[(1, "~id", "INT64")]);
    assert_eq!(space.stored_vertices("item"), json!([[1, {"size": 5}]]));
}
