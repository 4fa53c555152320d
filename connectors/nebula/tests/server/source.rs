//! Reading a space, by both paths.

use std::collections::BTreeMap;

use graphferry_connector::{Address, BadRow, Catalog, Context, Cursor, Event, Selection, Source, Split};
use graphferry_model::{Error, ErrorKind, Result, Table, Type, text};
use graphferry_testkit::proxy::{Fault, Proxy, When};
use serde_json::{Value, json};

use crate::harness::{Space, assert_has};

const PATHS: [&str; 2] = ["read=direct", "read=ngql"];

struct Opened {
    source: Box<dyn Source>,
    catalog: Catalog,
}

/// What some events held.
#[derive(Default)]
struct Read {
    /// By table, each as an array.
    rows: BTreeMap<String, Vec<Value>>,
    bad: Vec<BadRow>,
    cursor: Option<Cursor>,
    events: usize,
    largest_event: usize,
}

fn try_open(space: &Space, options: &str, labels: &[&str]) -> Result<Opened> {
    // So little memory that a few thousand keys take several slices.
    let context = Context { memory: 2 << 20, ..space.context() };
    let mut source = graphferry_nebula::source(Address::parse(&space.url(options))?, &context)?;
    let selections: Vec<_> = labels.iter().map(|label| Selection::Table((*label).to_owned())).collect();
    Ok(Opened { catalog: source.discover(&selections)?, source })
}

fn open(space: &Space, options: &str) -> Opened {
    try_open(space, options, &[]).unwrap()
}

fn words(error: Error) -> String {
    format!("{}; {}", error.message, error.help.unwrap_or_default())
}

impl Opened {
    fn tables(&self, split: &Split) -> Vec<Table> {
        self.catalog.tables.iter().filter(|table| split.tables.contains(&table.name)).cloned().collect()
    }

    fn try_all(&self) -> Result<Read> {
        let mut read = Read::default();
        for split in &self.catalog.splits {
            read.cursor = None;
            read.more(self, split, &self.tables(split), usize::MAX)?;
        }
        Ok(read)
    }

    fn all(&self) -> Read {
        self.try_all().unwrap()
    }
}

impl Read {
    /// Reads at most so many events from its cursor on, and says whether there were any.
    fn more(&mut self, opened: &Opened, split: &Split, tables: &[Table], events: usize) -> Result<bool> {
        let before = self.events;
        for event in opened.source.read(split, self.cursor.clone().as_ref(), tables)?.take(events) {
            let Event::Rows { chunks, cursor } = event? else { panic!("a new split") };
            let bytes = chunks.iter().map(|chunk| chunk.rows.get_array_memory_size()).sum();
            (self.cursor, self.events, self.largest_event) =
                (Some(cursor), self.events + 1, self.largest_event.max(bytes));
            for chunk in chunks {
                let table = &tables[chunk.table];
                assert_eq!(chunk.rows.schema(), table.schema());
                let columns = || table.columns.iter().zip(chunk.rows.columns());
                let row =
                    |row| columns().map(|(column, array)| text::to_json(array, &column.ty, row)).collect::<Value>();
                self.rows.entry(table.name.clone()).or_default().extend((0..chunk.rows.num_rows()).map(row));
                self.bad.extend(chunk.bad);
            }
        }
        Ok(self.events > before)
    }

    fn sorted(&self, table: &str) -> Value {
        let mut rows = self.rows.get(table).cloned().unwrap_or_default();
        rows.sort_by_cached_key(|row| (row[0].as_i64(), row.to_string()));
        rows.into()
    }
}

/// Inserts `count` elements, each written by `row`.
fn insert(space: &Space, head: &str, count: i64, row: impl Fn(i64) -> String) {
    space.run(format!("INSERT {head} VALUES {}", (0..count).map(row).collect::<Vec<_>>().join(", ")));
}

/// A proxy before the only storaged, and the option that leads through it. `None` if there are several.
fn storaged_proxy(space: &Space) -> Option<(Proxy, String)> {
    let [host] = &space.hosts("STORAGE")[..] else {
        graphferry_testkit::skip("the cluster has several storaged");
        return None;
    };
    let proxy = Proxy::thrift(host.rsplit_once(':').unwrap().1.parse().unwrap());
    let option = format!("address_map={host}=127.0.0.1:{}", proxy.port());
    Some((proxy, option))
}

#[test]
fn every_element_comes_once_by_both_paths() {
    let space = Space::with(
        "FIXED_STRING(12)",
        "CREATE TAG airport(name string, runways int8); CREATE TAG hub(); CREATE TAG unused(a int);
         CREATE TAG notice(at timestamp) TTL_DURATION = 60, TTL_COL = \"at\";
         CREATE EDGE route(km double); CREATE EDGE near(); CREATE EDGE closed(at int) TTL_DURATION = 60, TTL_COL = \"at\"",
    );
    space.run(
        r#"INSERT VERTEX airport(name, runways) VALUES "AUS":("Austin", 2), "北京":(NULL, NULL), "a \"b\"":("", 0);
           INSERT VERTEX hub() VALUES "AUS":(), "LHR":();
           INSERT VERTEX notice(at) VALUES "AUS":(1), "old":(1), "new":(4102444800);
           INSERT EDGE route(km) VALUES "AUS"->"LHR":(1.5), "AUS"->"LHR"@-7:(NULL), "AUS"->"gone":(2.5), "gone"->"AUS":(3.5);
           INSERT EDGE near() VALUES "a \"b\""->"a \"b\"":();
           INSERT EDGE closed(at) VALUES "AUS"->"LHR":(1), "x"->"y":(1)"#,
    );
    // These indexes are never built, and so hold nothing.
    space.define("CREATE TAG INDEX airports ON airport(); CREATE EDGE INDEX routes ON route()");
    for path in PATHS {
        let opened = open(&space, path);
        let Catalog { tables, exact, dangling_is_legal, ordered, .. } = &opened.catalog;
        assert_eq!((tables.len(), *exact, *dangling_is_legal, *ordered), (7, true, true, false));
        assert!(tables.iter().all(|table| table.rows.is_none()));
        let read = opened.all();
        assert_eq!(read.sorted("airport"), json!([["AUS", "Austin", 2], ["a \"b\"", "", 0], ["北京", null, null]]));
        assert_eq!(read.sorted("hub"), json!([["AUS"], ["LHR"]]));
        assert_eq!(read.sorted("notice"), json!([["new", "2100-01-01T00:00:00Z"]]));
        assert_eq!(
            read.sorted("route"),
            json!([["AUS", "LHR", -7, null], ["AUS", "LHR", 0, 1.5], ["AUS", "gone", 0, 2.5], ["gone", "AUS", 0, 3.5]])
        );
        assert_eq!(read.sorted("near"), json!([["a \"b\"", "a \"b\"", 0]]));
        assert_eq!((read.rows.len(), read.bad), (5, vec![]));
    }
}

#[test]
fn a_read_goes_on_from_any_cursor() {
    let space = Space::with("INT64", "CREATE TAG a(n int); CREATE TAG b(); CREATE EDGE link(n int)");
    insert(&space, "VERTEX a(n), b()", 2500, |n| format!("{n}:({n})"));
    insert(&space, "EDGE link(n)", 2500, |n| format!("0->{}@{n}:({n})", n * 2));
    for path in PATHS {
        let (opened, mut read) = (open(&space, path), Read::default());
        for split in &opened.catalog.splits {
            read.cursor = None;
            while read.more(&opened, split, &opened.tables(split), 2).unwrap() {}
        }
        assert!(read.events > 2 * opened.catalog.splits.len(), "{path} was never cut");
        assert_eq!(read.sorted("a"), (0..2500).map(|n| json!([n, n])).collect::<Value>());
        assert_eq!(read.sorted("b"), (0..2500).map(|n| json!([n])).collect::<Value>());
        let mut links = read.rows["link"].clone();
        links.sort_by_key(|row| row[1].as_i64());
        assert_eq!(links, (0..2500).map(|n| json!([0, n * 2, n, n])).collect::<Vec<_>>());
        assert_eq!(opened.all().sorted("link"), read.sorted("link"));
    }
}

#[test]
fn graphd_gives_edges_without_any_vertex_from_an_index_or_says_so() {
    let space = Space::with("INT64", "CREATE TAG a(); CREATE EDGE link(n int)");
    space.run("INSERT VERTEX a() VALUES 1:(); INSERT EDGE link(n) VALUES 1->1:(1), 8->9:(2)");
    let all = json!([[1, 1, 0, 1], [8, 9, 0, 2]]);
    assert_eq!(open(&space, "read=direct").all().sorted("link"), all);
    let refusal = || words(open(&space, "read=ngql").try_all().err().unwrap());
    assert_has(
        &refusal(),
        &["`link` has edges with neither", "address_map", "CREATE EDGE INDEX `link_all` ON `link`()"],
    );

    let before = open(&space, "read=ngql").catalog.versions;
    space.define("CREATE EDGE INDEX links ON link()");
    assert_has(&refusal(), &["run REBUILD EDGE INDEX `links`"]);
    space.run("INSERT EDGE link(n) VALUES 8->9:(2)");
    let opened = open(&space, "read=ngql");
    assert_eq!(opened.all().sorted("link"), all);
    assert_eq!(opened.catalog.versions, before, "the run can be resumed");
}

#[test]
fn bytes_that_are_not_text_are_bad_rows_unless_they_are_asked_for() {
    let space = Space::with("FIXED_STRING(8)", "CREATE TAG file(body string, size int)");
    space.run(r#"INSERT VERTEX file(body, size) VALUES "good":("a", 1), "raw":("a\377", 2), "x\376":("b", 3)"#);
    for path in PATHS {
        let opened = open(&space, path);
        let mut read = opened.all();
        assert_eq!(read.sorted("file"), json!([["good", "a", 1]]));
        read.bad.sort_by_key(|bad| bad.column.clone());
        let [body, id] = &read.bad[..] else { panic!("{:?}", read.bad) };
        assert_has(&format!("{}: {}", body.origin, body.reason), &["/file", "vertex raw", "not UTF-8", "binary="]);
        assert_eq!(body.row, json!({"~id": "raw", "body": "a\\377", "size": 2}));
        assert_eq!((id.column.as_deref(), &id.row["~id"]), (Some("~id"), &json!("x\\376")));
        assert!(!id.reason.contains("binary="), "{}", id.reason);

        let mut bare = Read::default();
        for split in &opened.catalog.splits {
            bare.cursor = None;
            bare.more(&opened, split, &[Table { columns: vec![], ..opened.catalog.tables[0].clone() }], 99).unwrap();
        }
        assert_eq!((bare.sorted("file"), bare.bad.len()), (json!([[]]), 2));

        let opened = open(&space, &format!("{path}&binary=file.body"));
        assert_eq!(opened.catalog.tables[0].column("body").unwrap().ty, Type::Bytes);
        assert_eq!(opened.all().sorted("file"), json!([["good", "YQ==", 1], ["raw", "Yf8=", 2]]));
    }
    assert_has(&words(try_open(&space, "binary=file.bodi", &[]).err().unwrap()), &["did you mean `file.body`"]);
}

#[test]
fn large_rows_make_small_pages() {
    let space = Space::with("INT64", "CREATE TAG file(body string)");
    insert(&space, "VERTEX file(body)", 600, |n| format!("{n}:(\"{}\")", "x".repeat(2000)));
    for path in PATHS {
        let read = open(&space, path).all();
        assert_eq!(read.rows["file"].len(), 600);
        assert!(read.largest_event < 128 << 10, "{path}: {}", read.largest_event);
    }
}

#[test]
fn many_labels_share_a_few_scans() {
    let schema: Vec<_> = (0..30).map(|n| format!("CREATE TAG t{n}(a int, b int); CREATE EDGE e{n}(a int)")).collect();
    let space = Space::with("INT64", &schema.join(";"));
    for n in 0..30 {
        space.run(format!("INSERT VERTEX t{n}(a, b) VALUES 1:({n}, NULL); INSERT EDGE e{n}(a) VALUES 1->2:({n})"));
    }
    let opened = open(&space, "read=direct");
    assert_eq!(opened.catalog.splits.len(), (2 + 2) * 3);
    let read = opened.all();
    for n in 0..30 {
        assert_eq!(read.sorted(&format!("t{n}")), json!([[1, n, null]]));
        assert_eq!(read.sorted(&format!("e{n}")), json!([[1, 2, 0, n]]));
    }

    let opened = try_open(&space, "read=direct", &["e7", "t3", "e7"]).unwrap();
    assert_eq!(opened.catalog.selected, [[1], [0], [1]]);
    assert_eq!(Vec::from_iter(opened.all().rows.into_keys()), ["e7", "t3"]);
}

#[test]
fn mistakes_get_suggestions() {
    let space = Space::with("INT64", "CREATE TAG airport()");
    let refusal = |space: &Space, options: &str, labels: &[&str]| {
        let error = try_open(space, options, labels).err().unwrap();
        assert_eq!(error.kind, ErrorKind::Usage, "{error}");
        words(error)
    };
    assert_has(&refusal(&space, "", &["airprot"]), &["unknown label", "`airport`"]);
    assert_has(&refusal(&space, "read=fast", &[]), &["`ngql`"]);
    assert_has(&refusal(&space, "raed=ngql", &[]), &["`read`"]);
    assert_has(&refusal(&space.another().into(), "", &[]), &["unknown space"]);
}

#[test]
fn a_label_that_changes_is_never_taken_for_an_empty_one() {
    let space = Space::with("INT64", "CREATE TAG a(n int, m int); CREATE TAG b(); CREATE EDGE link()");
    let versions = open(&space, "").catalog.versions;
    space.run("INSERT VERTEX a(n, m), b() VALUES 1:(1, 2); INSERT EDGE link() VALUES 1->1:()");
    assert_eq!(open(&space, "").catalog.versions, versions);

    let labels = ["a", "b", "link"];
    let opened = PATHS.map(|path| labels.map(|label| try_open(&space, path, &[label]).unwrap()));
    opened.iter().flatten().for_each(|opened| assert_eq!(opened.all().rows.len(), 1));
    space.define("ALTER TAG a DROP (m); DROP TAG b; DROP EDGE link");
    for (opened, label) in opened.iter().flat_map(|opened| opened.iter().zip(labels)) {
        let error = opened.try_all().err().unwrap();
        assert_eq!(error.kind, ErrorKind::Failed, "{error}");
        assert_has(&error.message, &[&format!("`{label}` was dropped or altered")]);
    }
    let key = versions.keys().next().unwrap();
    assert_ne!(open(&space, "").catalog.versions[key], versions[key]);
}

#[test]
fn a_schema_that_the_daemons_do_not_know_yet_is_waited_for() {
    let space = Space::with("INT64", "CREATE TAG a(n int); CREATE EDGE link()");
    space.run("INSERT VERTEX a(n) VALUES 1:(1); INSERT EDGE link() VALUES 1->1:()");
    for (added, path) in PATHS.into_iter().enumerate() {
        space.run(format!("ALTER TAG a ADD (m{added} int); ALTER EDGE link ADD (m{added} int); CREATE TAG b{added}()"));
        let opened = open(&space, path);
        let read = opened.try_all().unwrap_or_else(|error| {
            assert_eq!(error.kind, ErrorKind::Transient, "{error}");
            space.settle();
            opened.all()
        });
        assert_eq!((read.rows["a"].len(), read.rows["link"].len()), (1, 1));
    }
}

#[test]
fn graphd_serves_when_storaged_is_out_of_reach() {
    let space = Space::with("INT64", "CREATE TAG a()");
    insert(&space, "VERTEX a()", 100, |n| format!("{n}:()"));
    let Some((proxy, option)) = storaged_proxy(&space) else { return };
    let direct = open(&space, &option);
    assert_has(&direct.catalog.notes[0], &["straight from storaged"]);
    proxy.inject("scanVertex", When::Nth(3), Fault::LoseReply);
    assert_eq!(direct.try_all().err().unwrap().kind, ErrorKind::Transient);
    assert_eq!(direct.all().rows["a"].len(), 100);

    proxy.refuse();
    let fallback = open(&space, &option);
    assert_has(&fallback.catalog.notes[0], &["through graphd", "address_map"]);
    assert_eq!(fallback.all().sorted("a"), (0..100).map(|n| json!([n])).collect::<Value>());
    assert_has(&words(try_open(&space, &format!("{option}&read=direct"), &[]).err().unwrap()), &["read=direct"]);

    // A resumed run keeps its splits.
    let resumed = Opened { source: direct.source, catalog: fallback.catalog };
    assert_eq!(resumed.all().rows["a"].len(), 100);
    let resumed = Opened { source: fallback.source, catalog: direct.catalog };
    assert_has(&words(resumed.try_all().err().unwrap()), &["began to read from storaged"]);
}

#[test]
fn a_page_that_is_too_large_to_send_is_halved() {
    let space = Space::with("INT64", "CREATE TAG a()");
    insert(&space, "VERTEX a()", 100, |n| format!("{n}:()"));
    let Some((proxy, option)) = storaged_proxy(&space) else { return };
    let opened = open(&space, &option);
    assert_eq!(opened.all().rows["a"].len(), 100);
    let too_large = || Fault::Answer(b"BIGF\0\0\0\0".to_vec());
    let once = proxy.inject("scanVertex", When::Nth(1), too_large());
    assert_eq!(opened.all().sorted("a"), (0..100).map(|n| json!([n])).collect::<Value>());
    assert_eq!(once.fired(), 1);
    proxy.inject("scanVertex", When::From(1), too_large());
    assert_has(&words(opened.try_all().err().unwrap()), &["over 1 GiB"]);
}

#[test]
fn properties_with_reserved_names_are_renamed_or_left_out() {
    let space = Space::with(
        "INT64",
        "CREATE TAG a(`~id` string, `_id` int, `_tag` int); CREATE EDGE link(`_rank` int, `~op` string)",
    );
    space.run(r#"INSERT VERTEX a(`~id`, `_id`, `_tag`) VALUES 1:("x", 2, 3); INSERT EDGE link(`_rank`, `~op`) VALUES 1->1:(4, "delete")"#);
    for path in PATHS {
        let opened = open(&space, path);
        assert_has(
            &opened.catalog.notes.join("\n"),
            &["`~id` of `a` is read as `_id_`", "`_rank` of `link` is left out"],
        );
        assert!(opened.catalog.tables[1].column("_op").is_some());
        let read = opened.all();
        assert_eq!((read.sorted("a"), read.sorted("link")), (json!([[1, "x", 2]]), json!([[1, 1, 0, "delete"]])));
    }
}
