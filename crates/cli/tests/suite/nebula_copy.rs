//! Copies out of a NebulaGraph space whose schema was written by hand.

use std::fs;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::servers::Nebula;
use serde_json::{Value, json};
use tempfile::TempDir;

const SCHEMA: &str = r#"
    CREATE TAG airport(
        code fixed_string(3) NOT NULL COMMENT "IATA", name string DEFAULT "none", open bool DEFAULT true,
        runways int8, gates int16, elevation int32 NOT NULL DEFAULT -1, passengers int64, share float,
        area double DEFAULT 1.5, founded date, opens time, checked datetime, added timestamp DEFAULT now(),
        turnaround duration, place geography(point), outline geography
    ) COMMENT = "places to land";
    CREATE TAG hub();
    CREATE TAG unused(note string);
    CREATE TAG notice(body string, posted timestamp) TTL_DURATION = 3600, TTL_COL = "posted";
    CREATE EDGE route(km int32 NOT NULL, carrier string COMMENT "who flies") COMMENT = "flights";
    CREATE EDGE near();
    CREATE EDGE planned(since int64) TTL_DURATION = 60, TTL_COL = "since";
    CREATE TAG INDEX by_name ON airport(name(10), runways);
    CREATE TAG INDEX hubs ON hub();
    CREATE EDGE INDEX by_km ON route(km)"#;

/// `#` and a digit stands for an id. 8 and 9 are no vertices.
const DATA: &str = r#"
    INSERT VERTEX airport(code, name, open, runways, gates, elevation, passengers, share, area, founded, opens,
        checked, added, turnaround, place, outline) VALUES
        #1:("AUS", "Austin \"Bergstrom\"\n北京", false, -128, 32767, 165, 9223372036854775807, 0.1, 1e300,
            date("1999-05-23"), time("04:30:00.000001+00:00"), datetime("2020-01-02T03:04:05.000006+00:00"), 1700000000,
            duration({months: 1, seconds: 2, microseconds: 3}), ST_GeogFromText("POINT(-97.5 30.25)"),
            ST_GeogFromText("POLYGON((0 0, 1 0, 1 1, 0 0))")),
        #2:("LHR", NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    INSERT VERTEX airport(code, name) VALUES #3:("X", "");
    INSERT VERTEX hub() VALUES #1:(), #4:();
    INSERT VERTEX notice(body, posted) VALUES #1:("expired", 1), #5:("current", 4102444800);
    INSERT EDGE route(km, carrier) VALUES #1->#2:(1, "a"), #1->#2@7:(2, NULL), #1->#2@-9223372036854775807:(3, ""),
        #2->#2:(0, "b"), #1->#9:(4, "c"), #9->#1:(5, "d"), #8->#9:(6, "e");
    INSERT EDGE near() VALUES #3->#4:()"#;
const ROWS: u64 = 14;

fn filled(id_type: &str) -> Nebula {
    let space = Nebula::lease();
    space.create(id_type, SCHEMA);
    let id = |n: i64| if id_type == "INT64" { (n * 1000 - 2500).to_string() } else { format!("\"00{n}\"") };
    space.run((1..=9).fold(DATA.to_owned(), |data, n| data.replace(&format!("#{n}"), &id(n))));
    space
}

/// Where the binary runs, and the password that a resume needs.
struct Folder(TempDir, String);

impl Folder {
    fn new(space: &Nebula) -> Self {
        Self(TempDir::new().unwrap(), space.credentials().1.to_owned())
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(crate::BINARY);
        command.args(arguments).current_dir(&self.0).env("GRAPHFERRY_PASSWORD", &self.1).stdin(Stdio::null());
        command
    }

    /// Runs a command that must succeed, and gives its standard output.
    #[track_caller]
    fn run(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(arguments).output().unwrap();
        assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn loads(&self, arguments: &[&str], rows: u64) {
        self.run(&[arguments, &["--report", "report.json"]].concat());
        let report: Value = serde_json::from_str(&self.read("report.json")).unwrap();
        assert_eq!((&report["read"], &report["written"]), (&rows.into(), &rows.into()));
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

/// Every definition and element, as lines.
fn contents(space: &Nebula) -> Vec<String> {
    let mut lines = Vec::new();
    let kinds = [("TAG", "TAGS"), ("EDGE", "EDGES"), ("TAG INDEX", "TAG INDEXES"), ("EDGE INDEX", "EDGE INDEXES")];
    for (kind, all) in kinds {
        let mut names: Vec<_> = space.run(format!("SHOW {all}")).into_iter().map(|mut row| row.remove(0)).collect();
        names.sort_by_key(Value::to_string);
        for name in names.iter().map(|name| name.as_str().unwrap()) {
            lines.push(space.run(format!("SHOW CREATE {kind} `{name}`"))[0][1].to_string());
            match kind {
                "TAG" => lines.extend(space.vertices(name).iter().map(|vertex| format!("{vertex:?}"))),
                "EDGE" => lines.extend(space.edges(name).iter().map(|edge| format!("{edge:?}"))),
                _ => {}
            }
        }
    }
    lines
}

/// The partitions and the id type.
fn shape(space: &Nebula) -> (Value, Value) {
    let row = &space.run(format!("DESCRIBE SPACE {}", space.space()))[0];
    (row[2].clone(), row[6].clone())
}

#[track_caller]
fn assert_same(copy: &Nebula, original: &Nebula) {
    let (found, expected) = (contents(copy), contents(original));
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
    assert_eq!(shape(copy).1, shape(original).1);
}

#[track_caller]
fn assert_indexed(copy: &Nebula) {
    assert_eq!(copy.run("LOOKUP ON route YIELD rank(edge)").len(), 7);
    assert_eq!(copy.run("LOOKUP ON hub YIELD id(vertex)").len(), 2);
}

fn comes_back_from_a_bundle(id_type: &str) {
    let original = filled(id_type);
    let folder = Folder::new(&original);
    let copy = original.another();
    folder.loads(&["copy", &original.url(""), "backup.graph"], ROWS);
    folder.loads(&["copy", "backup.graph", &copy.url("")], ROWS);
    assert_same(&copy, &original);
    assert_indexed(&copy);
    assert_eq!(shape(&copy), shape(&original));
}

fn is_copied_to_other_partitions(id_type: &str, read: &str, write: &str) {
    let original = filled(id_type);
    let copy = original.another();
    Folder::new(&original).loads(&["copy", &original.url(read), &copy.url(&format!("{write}&partitions=5"))], ROWS);
    assert_same(&copy, &original);
    assert_indexed(&copy);
    assert_eq!(shape(&copy).0, 5);
}

#[test]
fn a_space_with_number_ids_comes_back_from_a_bundle() {
    comes_back_from_a_bundle("INT64");
}

#[test]
fn a_space_with_text_ids_comes_back_from_a_bundle() {
    comes_back_from_a_bundle("FIXED_STRING(9)");
}

#[test]
fn a_space_with_number_ids_is_copied_through_graphd() {
    is_copied_to_other_partitions("INT64", "read=ngql", "write=ngql");
}

#[test]
fn a_space_with_text_ids_is_copied_directly() {
    is_copied_to_other_partitions("FIXED_STRING(9)", "read=direct", "write=direct");
}

#[test]
fn a_second_export_changes_nothing() {
    let space = filled("INT64");
    let folder = Folder::new(&space);
    folder.loads(&["copy", &space.url(""), "backup.graph"], ROWS);
    let manifest = folder.read("backup.graph/manifest.json");
    folder.loads(&["copy", &space.url("read=ngql"), "backup.graph"], ROWS);
    assert_eq!(folder.read("backup.graph/manifest.json"), manifest);
}

#[test]
fn an_end_with_several_tags_gets_the_first_whichever_is_read_sooner() {
    let space = Nebula::lease();
    let folder = Folder::new(&space);
    space.create("INT64", "CREATE TAG a(); CREATE TAG b(); CREATE EDGE link()");
    let many: Vec<_> = (0..5000).map(|n| format!("{n}:()")).collect();
    space.run(format!("INSERT VERTEX a() VALUES {}", many.join(",")));
    space.run(format!("INSERT VERTEX b() VALUES {}", many[..20].join(",")));
    space.run(format!(
        "INSERT EDGE link() VALUES {}",
        (0..20).map(|n| format!("{n}->{n}:()")).collect::<Vec<_>>().join(",")
    ));
    folder.loads(&["copy", &space.url("read=ngql"), "backup.graph"], 5040);
    let sql = r#"select distinct "~to_label" from link"#;
    assert_eq!(folder.run(&["query", "backup.graph", sql, "--format", "csv"]), "~to_label\na\n");
}

#[test]
fn a_file_with_only_a_header_says_nothing_about_the_type_of_ids() {
    let space = Nebula::lease();
    let folder = Folder::new(&space);
    space.create("INT64", "CREATE TAG a(); CREATE EDGE link()");
    fs::write(folder.0.path().join("a.csv"), "id\n").unwrap();
    fs::write(folder.0.path().join("link.csv"), "src,dst\n").unwrap();
    folder.loads(&["copy", "*.csv", &space.url("")], 0);
}

#[test]
fn a_graph_is_replaced_through_graphd_but_never_by_itself() {
    let space = Nebula::lease();
    let folder = Folder::new(&space);
    space.create("INT64", "CREATE TAG a(); CREATE EDGE link()");
    space.run("INSERT VERTEX a() VALUES 1:(), 2:(); INSERT EDGE link() VALUES 1->2:()");
    let (before, url) = (contents(&space), space.url("write=ngql"));
    let alias = space.url("").replace("127.0.0.1", "localhost");
    let refused = folder.command(&["copy", &alias, &url, "--mode", "replace"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("the source is the target"), "{refused:?}");
    folder.loads(&["copy", &space.url(""), "backup.graph"], 3);
    space.run("INSERT EDGE link() VALUES 2->1:()");
    folder.loads(&["copy", "backup.graph", &url, "--mode", "replace"], 3);
    assert_eq!(contents(&space), before);
}

#[test]
fn a_backup_of_hashed_ids_goes_back_into_its_own_space() {
    let space = Nebula::lease();
    let folder = Folder::new(&space);
    fs::write(folder.0.path().join("t.csv"), "id,next\n1,2\n2,1\n").unwrap();
    let end = |id: &str| json!({"label": "stop", "id": id});
    let job = json!({
        "target": space.url("hash_ids=true"),
        "vertices": [{"label": "stop", "table": "t.csv", "id": "id", "ids": "prefixed"}],
        "edges": [{"label": "leg", "table": "t.csv", "from": end("id"), "to": end("next")}],
    });
    fs::write(folder.0.path().join("job.yaml"), job.to_string()).unwrap();
    folder.loads(&["run", "job.yaml"], 4);
    let before = contents(&space);
    folder.loads(&["copy", &space.url(""), "backup.graph"], 4);
    for mode in ["upsert", "replace"] {
        folder.loads(&["copy", "backup.graph", &space.url(""), "--mode", mode], 4);
        folder.loads(&["run", "job.yaml"], 4);
        assert_eq!(contents(&space), before, "{mode}");
    }
}

#[test]
fn a_space_without_labels_makes_none_of_another_shape() {
    let space = Nebula::lease();
    space.create("FIXED_STRING(9)", "");
    let copy = space.another();
    Folder::new(&space).loads(&["copy", &space.url(""), &copy.url("")], 0);
    let refused = Folder::new(&space).command(&["inspect", &copy.url("")]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("unknown space"), "{refused:?}");
}

#[test]
fn an_edge_type_made_by_hand_keeps_repeated_pairs_only_if_it_is_empty() {
    let space = Nebula::lease();
    let folder = Folder::new(&space);
    space.create("INT64", "CREATE TAG a(); CREATE EDGE unused(n int); CREATE EDGE used(n int)");
    space.run("INSERT VERTEX a() VALUES 1:(), 2:(); INSERT EDGE used(n) VALUES 2->1:(0)");
    for label in ["unused", "used"] {
        fs::write(folder.0.path().join(format!("{label}.csv")), "src,dst,n\n1,2,1\n1,2,2\n").unwrap();
    }
    folder.loads(&["copy", "unused.csv", &space.url("")], 2);
    assert_eq!(folder.command(&["copy", "used.csv", &space.url("")]).output().unwrap().status.code(), Some(3));
    assert_eq!((space.edges("unused").len(), space.edges("used").len()), (2, 2));
}

#[test]
fn a_space_is_inspected_queried_and_saved_as_csv() {
    let space = filled("FIXED_STRING(9)");
    let folder = Folder::new(&space);
    let url = space.url("");
    let described = folder.run(&["inspect", &url]);
    assert!(["airport", "unused", "turnaround", "by_km"].iter().all(|word| described.contains(word)), "{described}");

    let sql =
        r#"select code, count(*) as routes from airport join route on "~id" = "~from" group by code order by code"#;
    assert_eq!(folder.run(&["query", &url, sql, "--format", "csv"]), "code,routes\nAUS,4\nLHR,1\n");

    folder.loads(&["copy", &url, "out/?format=csv"], ROWS);
    assert_eq!(folder.read("out/edges/near.csv"), "~from,~to,~label,~key\n003,004,near,0\n");
    let copy = space.another();
    folder.loads(&["copy", "out", &copy.url("")], ROWS);
}

#[test]
fn edges_keep_the_key_that_they_were_loaded_with_or_else_their_ranks() {
    let original = Nebula::lease();
    let folder = Folder::new(&original);
    let write = |name: &str, text: &str| fs::write(folder.0.path().join(name), text).unwrap();
    write("stop.csv", "id\na\nb\n");
    write("trip.csv", "~id,~from,~to,n,km,line\nt1,a,b,1,2.0,x:y\nt2,b,a,2,2.5,z\n");
    write("leg.csv", "~from,~to,n,km,line\na,b,1,2.0,x:y\nb,a,2,2.5,z\n");
    let keyed =
        |label: &str, key: Value| json!({"label": label, "table": "leg.csv", "key": key, "types": {"km": "double"}});
    let edges = json!([
        {"label": "trip", "table": "trip.csv"}, {"label": "leg", "table": "leg.csv", "types": {"km": "double"}},
        keyed("by_number", json!(["n"])), keyed("by_text", json!(["line"])), keyed("by_two", json!(["km", "line"])),
    ]);
    let vertices = json!([{"label": "stop", "table": "stop.csv"}]);
    write("job.yaml", &json!({"target": original.url(""), "vertices": vertices, "edges": edges}).to_string());
    folder.loads(&["run", "job.yaml"], 12);
    let copy = original.another();
    folder.loads(&["copy", &original.url(""), &copy.url("")], 12);
    assert_same(&copy, &original);

    let labels = ["trip", "leg", "by_number", "by_text", "by_two"];
    for label in labels {
        original.run(format!(r#"INSERT EDGE {label}(n, km, line) VALUES "a"->"b"@9:(1, 2.0, "x:y")"#));
    }
    let refused = folder.command(&["copy", &original.url(""), "some.graph"]).output().unwrap();
    let said = String::from_utf8_lossy(&refused.stderr);
    assert_eq!(refused.status.code(), Some(3), "{said}");
    assert!(["5 rows", "edge a->b@9", "ranks=true"].iter().all(|words| said.contains(words)), "{said}");
    let copy = original.another();
    folder.loads(&["copy", &original.url("ranks=true"), &copy.url("")], 17);
    labels.iter().for_each(|label| assert_eq!(copy.edges(label), original.edges(label)));
}

#[test]
fn a_copy_that_is_killed_in_mid_scan_resumes() {
    const COUNT: u64 = 6000;
    let original = Nebula::lease();
    let folder = Folder::new(&original);
    original.create("INT64", "CREATE TAG item(n int); CREATE EDGE link(n int)");
    let values = |row: fn(u64) -> String| (0..COUNT).map(row).collect::<Vec<_>>().join(",");
    original.run(format!("INSERT VERTEX item(n) VALUES {}", values(|n| format!("{n}:({n})"))));
    original.run(format!("INSERT EDGE link(n) VALUES {}", values(|n| format!("{n}->{}@{}:({n})", n / 2, n % 3))));
    let [storaged] = &original.hosts("STORAGE")[..] else {
        return graphferry_testkit::skip("the cluster has several storaged");
    };
    let proxy = Proxy::thrift(storaged.rsplit_once(':').unwrap().1.parse().unwrap());
    let source = original.url(&format!("read=direct&address_map={storaged}=127.0.0.1:{}", proxy.port()));
    let kill_and_resume = |target: &str| {
        let held = proxy.inject("scanEdge", When::From(7), Fault::Delay(Duration::from_secs(5)));
        let mut run = folder.command(&["copy", &source, target]).stderr(Stdio::null()).spawn().unwrap();
        while held.fired() == 0 {
            assert_eq!(run.try_wait().unwrap(), None, "the run ended too soon");
            std::thread::sleep(Duration::from_millis(5));
        }
        run.kill().unwrap();
        run.wait().unwrap();
        proxy.heal();
        folder.loads(&["resume"], 2 * COUNT);
    };

    let copy = original.another();
    kill_and_resume(&copy.url(""));
    assert_same(&copy, &original);

    let restored = original.another();
    kill_and_resume("backup.graph");
    folder.loads(&["copy", "backup.graph", &restored.url("")], 2 * COUNT);
    assert_same(&restored, &original);
}

#[test]
fn files_that_are_not_ingested_end_the_run_with_what_is_left_to_do() {
    let (from, to) = (filled("INT64"), Nebula::lease());
    let folder = Folder::new(&from);
    let target = to.url("write=sst&sst_to=files&ingest=false");
    let output = folder.command(&["copy", &from.url(""), &target, "--quiet", "--report", "-"]).output().unwrap();
    let (report, said) =
        (serde_json::from_slice::<Value>(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!((&report["written"], &report["notes"]), (&json!(ROWS), &json!([said.trim_end()])));
    assert!(said.starts_with("No rows are loaded") && said.contains("REBUILD EDGE INDEX `by_km`;"), "{said}");
}
