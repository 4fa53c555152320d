//! `write=sst`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use graphferry_connector::{Address, Batch, Context, Load, Sink, Start};
use graphferry_model::{EdgeKey, ErrorKind, Mode, Result, Strategy};
use serde_json::{Value, json};

use crate::harness::{Run, Space, assert_has, edges, in_mode, vertices};

/// A space, and the options that ingest into it. `None` if storaged's data path is unknown.
fn space(id_type: &str, schema: &str) -> Option<(Space, String)> {
    let space = Space::lease();
    space.data_dir()?;
    space.create(id_type, schema);
    let options = format!("write=sst&data_dirs={}", space.data_dirs()?);
    Some((space, options))
}

fn fresh(load: Load) -> Load {
    Load { fresh: true, ..load }
}

fn open(space: &Space, options: &str, context: &Context) -> Box<dyn Sink> {
    graphferry_nebula::sink(Address::parse(&space.url(options)).unwrap(), context).unwrap()
}

fn resume(space: &Space, options: &str, context: &Context, loads: &[Load], staged: &[u64]) -> Run {
    let mut sink = open(space, options, context);
    sink.prepare(loads, &Start::Resumed { staged: staged.to_vec() }).unwrap();
    Run { sink, loads: loads.to_vec(), notes: Vec::new() }
}

#[track_caller]
fn write(run: &Run, load: usize, number: u64, rows: Value) {
    assert_eq!(run.sink.write(&Batch { number, ..run.batch(load, rows) }).unwrap().rejected, []);
}

/// Tries again as the engine does: metad hears of a new space's leaders only at a heartbeat.
pub fn commit(run: &Run) -> Result<()> {
    for _ in 0..300 {
        match run.sink.commit(&[]) {
            Err(error) if error.kind == ErrorKind::Transient => std::thread::sleep(Duration::from_millis(100)),
            outcome => return outcome,
        }
    }
    run.sink.commit(&[])
}

/// The folder of a space under a data path.
fn home(space: &Space, data_dir: &Path) -> PathBuf {
    data_dir.join(format!("nebula/{}", space.run(format!("DESCRIBE SPACE `{}`", space.space()))[0][0]))
}

fn downloads(space: &Space) -> PathBuf {
    home(space, &space.data_dir().unwrap()).join("download")
}

/// The files in the folders of partitions.
fn files(root: &Path) -> Vec<PathBuf> {
    let inside =
        |dir: &Path| fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    inside(root).iter().flat_map(|part| inside(part)).collect()
}

#[test]
fn every_type_is_stored_as_by_an_insert() {
    let declared = "b bool, i8 int8, i16 int16, i32 int32, i64 int64, f float, d double, s string, \
        fs fixed_string(8), ts timestamp, da date, t time, dt datetime, du duration, g geography, \
        n int8 NOT NULL DEFAULT 7, x string DEFAULT \"x\"";
    let columns = "b:boolean i8:int i16:int i32:int i64:long f:float d:double s:string fs:string ts:long \
        da:string t:string dt:string du:string g:string";
    let values = json!([
        [
            true,
            -8,
            -1600,
            320_000,
            -6_400_000_000i64,
            1.5,
            -2.25,
            "héllo",
            "fix",
            1_577_934_245,
            "2020-01-02",
            "03:04:05.000006",
            "2020-01-02T03:04:05.000006",
            "P1MT2.000003S",
            "POINT(1 2)"
        ],
        [
            false,
            127,
            32767,
            0,
            i64::MAX,
            0.1,
            0.1,
            "",
            "12345678",
            0,
            "0001-01-01",
            "23:59:59",
            "9999-12-31T23:59:59",
            "PT1S",
            "POLYGON((0 0, 1 0, 1 1, 0 0))"
        ],
        [
            null,
            null,
            null,
            null,
            null,
            null,
            null,
            "a\u{0}b",
            null,
            null,
            null,
            null,
            null,
            null,
            "LINESTRING(0 0, 1 1)"
        ],
        vec![Value::Null; 15],
    ]);
    for (id_type, ty, ids) in [
        ("INT64", "long", json!([i64::MIN, -1, 0, 256])),
        ("FIXED_STRING(256)", "string", json!(["a", "abcdefgh", "北京", "z".repeat(256)])),
    ] {
        let schema = format!("CREATE TAG t({declared}); CREATE EDGE e({declared}); CREATE TAG bare()");
        let Some((by_files, options)) = space(id_type, &schema) else { return };
        let by_insert = Space::with(id_type, &schema);
        let loads = [
            vertices("t", &format!("~id:{ty} {columns}")),
            edges("e", EdgeKey::Columns(Vec::new()), &format!("~from:{ty} ~to:{ty} ~key:long {columns}")),
            vertices("bare", &format!("~id:{ty}")),
        ];
        let rows = |start: &dyn Fn(usize) -> Vec<Value>| {
            (0..4).map(|row| [start(row), values[row].as_array().unwrap().clone()].concat()).collect::<Value>()
        };
        for (space, options) in [(&by_files, &*options), (&by_insert, "write=ngql")] {
            let run = space.start(options, &loads.clone().map(fresh));
            run.write(0, rows(&|row| vec![ids[row].clone()]));
            run.write(
                1,
                rows(&|row| vec![ids[row].clone(), ids[row * 2 % 4].clone(), json!([0, -1, i64::MAX, 1][row])]),
            );
            run.write(2, json!([[ids[0]], [ids[3]]]));
            commit(&run).unwrap();
        }
        let stored =
            |space: &Space| [space.stored_vertices("t"), space.stored_edges("e"), space.stored_vertices("bare")];
        assert_eq!(stored(&by_files), stored(&by_insert));
        assert_eq!(stored(&by_files).map(|rows| rows.as_array().unwrap().len()), [4, 4, 2]);
        assert_eq!(files(&downloads(&by_files)), [] as [PathBuf; 0]);
    }
}

#[test]
fn a_new_space_takes_many_rows_of_which_the_later_win() {
    let space = Space::lease();
    let Some(data_dir) = space.data_dir() else { return };
    let load = fresh(edges("e", EdgeKey::LastWins, "~from:long ~to:long n:long"));
    let run = space.start(&format!("write=sst&partitions=3&data_dirs={}", data_dir.display()), &[load]);
    let batch =
        |number: i64| (0..3000).map(|row| json!([row % 2000, row % 2000 * 7 % 100, number * 3000 + row])).collect();
    [2, 0, 1].into_iter().for_each(|number| write(&run, 0, number, batch(number as i64)));
    commit(&run).unwrap();
    let latest =
        |from: i64| json!([from, from * 7 % 100, 0, {"n": if from < 1000 { 8000 + from } else { 6000 + from }}]);
    assert_eq!(space.stored_edges("e"), (0..2000).map(latest).collect::<Value>());
}

#[test]
fn rejected_rows_are_named_by_their_place_in_the_batch() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int8)") else { return };
    let run = space.start(&options, &[vertices("t", "~id:long n:long")]);
    let mut batch = run.batch(0, json!([[1, 1], [2, 300]]));
    batch.rows.extend(run.batch(0, json!([[3, 3], [1, 400]])).rows);
    assert_eq!(run.sink.write(&batch).unwrap().rejected.iter().map(|error| error.row).collect::<Vec<_>>(), [1, 3]);
    commit(&run).unwrap();
    assert_eq!(space.stored_vertices("t"), json!([[1, {"n": 1}], [3, {"n": 3}]]));
}

#[test]
fn a_resume_keeps_what_the_checkpoint_covers_and_the_time_of_the_start() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int, at datetime DEFAULT datetime())") else { return };
    let (context, loads) = (space.context(), [fresh(vertices("t", "~id:long n:long"))]);
    let run = Run::start(open(&space, &options, &context), &loads);
    write(&run, 0, 0, json!([[1, 1]]));
    run.sink.sync().unwrap();
    write(&run, 0, 1, json!([[2, 2]]));
    drop(run);
    let run = resume(&space, &options, &context, &loads, &[1]);
    write(&run, 0, 1, json!([[3, 3]]));
    commit(&run).unwrap();
    let stored = space.stored_vertices("t");
    let at = &stored[0][1]["at"];
    assert!(!at.is_null());
    assert_eq!(stored, json!([[1, {"n": 1, "at": at}], [3, {"n": 3, "at": at}]]));

    // A commit that is repeated does not ingest its rows over newer ones.
    space.run("INSERT VERTEX t(n) VALUES 1:(9)");
    commit(&resume(&space, &options, &context, &loads, &[2])).unwrap();
    assert_eq!(space.stored_vertices("t")[0][1]["n"], 9);
}

#[test]
fn replace_waits_for_the_commit_and_leaves_the_index_right() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int); CREATE TAG INDEX by_n ON t(n)") else { return };
    space.run("INSERT VERTEX t(n) VALUES 1:(10), 2:(20)");
    let load = vertices("t", "~id:long n:long");
    assert_has(&space.refusal(&options, std::slice::from_ref(&load)), &["`by_n`", "old values", "replace"]);
    let run = space.start(&options, &[in_mode(Mode::Replace, &load)]);
    assert_has(&run.notes.join("\n"), &["are deleted just before"]);
    run.write(0, json!([[1, 11], [3, 30]]));
    assert_eq!(space.vertices("t").len(), 2);
    commit(&run).unwrap();
    assert_eq!(space.stored_vertices("t"), json!([[1, {"n": 11}], [3, {"n": 30}]]));
    let found = |n: i64| space.run(format!("LOOKUP ON t WHERE t.n == {n} YIELD id(vertex)")).concat();
    assert_eq!(json!([10, 11, 20, 30].map(found)), json!([[], [1], [], [3]]));
}

#[test]
fn only_whole_rows_are_written() {
    let schema = "CREATE TAG t(a int, b int DEFAULT 5); CREATE TAG lucky(a int, b int DEFAULT rand32())";
    let Some((space, options)) = space("INT64", schema) else { return };
    space.run("INSERT VERTEX t(a, b) VALUES 1:(1, 1), 2:(2, 2)");
    let (whole, part) = (vertices("t", "~id:long a:long b:long"), vertices("t", "~id:long a:long"));
    let sums = Load { update: [("a".to_owned(), Strategy::Sum)].into(), ..whole.clone() };
    for (load, words) in [
        (part.clone(), ["would lose `b`", "whole_row"]),
        (Load { partial: true, ..whole.clone() }, ["several mappings", "whole_row"]),
        (vertices("lucky", "~id:long a:long"), ["rand32()", "map that property"]),
        (in_mode(Mode::Insert, &whole), ["exist", "leave out `write=sst`"]),
        (in_mode(Mode::Update, &whole), ["exist", "leave out `write=sst`"]),
        (in_mode(Mode::Delete, &whole), ["delete", "leave out `write=sst`"]),
        (Load { deletes: true, ..whole.clone() }, ["delete", "leave out `write=sst`"]),
        (sums, ["combine", "leave out `write=sst`"]),
    ] {
        assert_has(&space.refusal(&options, &[load]), &words);
    }
    assert_has(
        &space.refusal(&format!("{options}&ingest=false"), &[in_mode(Mode::Replace, &whole)]),
        &["ingest=false"],
    );

    let run = space.start(&options, &[Load { options: [("whole_row".to_owned(), "true".to_owned())].into(), ..part }]);
    run.write(0, json!([[1, 7]]));
    commit(&run).unwrap();
    assert_eq!(space.stored_vertices("t"), json!([[1, {"a": 7, "b": 5}], [2, {"a": 2, "b": 2}]]));
}

#[test]
fn options_that_lead_nowhere_are_refused() {
    let space = Space::lease();
    for (options, words) in [
        ("write=sst", "needs `data_dirs` or `sst_to`"),
        ("write=sst&sst_to=out&data_dirs=data&ingest=false", "to `data_dirs` or to `sst_to`"),
        ("write=sst&sst_to=hdfs://127.0.0.1:1/out", "DOWNLOAD would leave files"),
        ("write=sst&sst_to=out", "only from `hdfs://`"),
        ("sst_to=out", "needs `write=sst`"),
    ] {
        assert_has(&space.open_at(&space.url(options)).err().unwrap().message, &[words]);
    }
    assert_has(&space.refusal("write=sst&data_dirs=data", &[vertices("t", "~id:long")]), &["not the data path"]);
}

#[test]
fn files_that_are_only_written_load_nothing_and_stop_other_runs() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int)") else { return };
    let (context, loads) = (space.context(), [vertices("t", "~id:long n:long")]);
    let (only_files, out) = ("write=sst&sst_to=out&ingest=false", context.base_dir.join("out"));
    let run = Run::start(open(&space, only_files, &context), &loads);
    assert_has(&run.notes.join("\n"), &["no rows are loaded"]);
    run.write(0, json!([[1, 1], [2, 2]]));
    commit(&run).unwrap();
    let folder = downloads(&space).strip_prefix(space.data_dir().unwrap()).unwrap().display().to_string();
    assert_has(&run.sink.closing_note().unwrap(), &["No rows are loaded", &folder, "SUBMIT JOB INGEST;"]);
    drop(run);
    assert_eq!((files(&out).len(), space.vertices("t").len()), (2, 0));
    assert_has(&space.refusal(only_files, &loads), &["already holds", ".sst"]);

    // They turn up while another run is under way.
    let late = space.start(&options, &loads);
    late.write(0, json!([[3, 3]]));
    for file in files(&out) {
        let copy = downloads(&space).join(file.strip_prefix(&out).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    assert_has(&commit(&late).unwrap_err().message, &["already holds"]);
    assert_has(&space.refusal(&options, &loads), &["already holds"]);
    assert_eq!((files(&downloads(&space)).len(), space.vertices("t").len()), (2, 0));

    open(&space, only_files, &context).abort().unwrap();
    assert_eq!(files(&out).len(), 0);
}

#[test]
fn rows_that_do_not_arrive_fail_the_run_even_where_older_ones_are() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int)") else { return };
    space.run("INSERT VERTEX t(n) VALUES 1:(1)");
    let (context, loads) = (space.context(), [vertices("t", "~id:long n:long")]);
    let elsewhere = context.base_dir.join("another-cluster");
    for database in [home(&space, &elsewhere).join("data"), elsewhere.join("nebula/0/data")] {
        fs::create_dir_all(&database).unwrap();
        fs::write(database.join("IDENTITY"), "other").unwrap();
    }
    let run = Run::start(open(&space, "write=sst&data_dirs=another-cluster", &context), &loads);
    run.write(0, json!([[1, 2]]));
    assert_has(&commit(&run).unwrap_err().message, &["1 of `t` has not arrived"]);
    assert_eq!(files(&home(&space, &elsewhere).join("download")).len(), 0);

    // No statement reads a follower, so its database must show that it has changed.
    for file in ["data/MANIFEST-000004", "wal/1/1.wal"] {
        let path = home(&space, &elsewhere).join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "log")).unwrap();
    }
    let both = resume(&space, &format!("{options},another-cluster"), &context, &loads, &[1]);
    write(&both, 0, 1, (10..99).map(|id| json!([id, 0])).collect());
    assert_has(&commit(&both).unwrap_err().message, &["no storaged has taken in the files in another-cluster"]);

    commit(&resume(&space, &options, &context, &loads, &[2])).unwrap();
    assert_eq!(space.stored_vertices("t")[0], json!([1, {"n": 2}]));
}

#[test]
fn files_are_hidden_from_other_ingests_until_their_own() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int)") else { return };
    let (context, loads) = (space.context(), [vertices("t", "~id:long n:long")]);
    // As after a killed run.
    let left = downloads(&space).join("1/graphferry-run-0.1-0.sst.held");
    fs::create_dir_all(left.parent().unwrap()).and_then(|()| fs::write(&left, "not a table")).unwrap();
    let run = Run::start(open(&space, &options, &context), &loads);
    run.write(0, json!([[1, 1]]));
    commit(&run).unwrap();
    assert_eq!((run.sink.closing_note(), files(&downloads(&space))), (None, vec![left]));
}

#[test]
fn stubs_alone_lose_no_values() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int); CREATE TAG INDEX by_n ON t(n)") else { return };
    space.run("INSERT VERTEX t(n) VALUES 1:(1)");
    let mut load = vertices("t", "~id:long");
    load.table.rows = Some(0);
    let run = space.start(&options, &[load]);
    run.write(0, json!([[2]]));
    commit(&run).unwrap();
    assert_eq!(space.stored_vertices("t"), json!([[1, {"n": 1}], [2, {"n": null}]]));
}

#[test]
fn a_label_that_was_altered_is_not_ingested() {
    let Some((space, options)) = space("INT64", "CREATE TAG t(n int)") else { return };
    let run = space.start(&options, &[vertices("t", "~id:long n:long")]);
    run.write(0, json!([[1, 1]]));
    space.define("ALTER TAG t ADD (s string)");
    assert_has(&commit(&run).unwrap_err().message, &["`t` was altered"]);
    assert_eq!((files(&downloads(&space)).len(), space.vertices("t").len()), (0, 0));
}

#[test]
fn counts_allow_for_expired_rows_but_not_for_strangers() {
    let schema = "CREATE TAG t(n int); CREATE TAG brief(at int) TTL_DURATION = 100, TTL_COL = \"at\"";
    let Some((space, options)) = space("INT64", schema) else { return };
    let run =
        space.start(&options, &[vertices("brief", "~id:long at:long"), vertices("t", "~id:long n:long")].map(fresh));
    run.write(0, json!([[1, 5], [2, null], [3, 4_000_000_000i64], [4, 5]]));
    run.write(1, json!([[1, 1], [1, 2]]));
    space.run("INSERT VERTEX t(n) VALUES 9:(9)");
    let error = commit(&run).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Failed);
    assert_has(&error.message, &["`t` has 2 vertices where its files hold 1"]);
    commit(&run).unwrap();
    assert_eq!(space.stored_vertices("brief"), json!([[2, {"at": null}], [3, {"at": 4_000_000_000i64}]]));
}

#[test]
fn a_partition_can_get_nothing_but_the_second_copy_of_an_edge() {
    let Some((space, options)) = space("INT64", "CREATE EDGE e()") else { return };
    let run = space.start(&options, &[fresh(edges("e", EdgeKey::Ends, "~from:long ~to:long"))]);
    run.write(0, json!([[1, 2]]));
    commit(&run).unwrap();
    assert_eq!(space.stored_edges("e"), json!([[1, 2, 0, {}]]));
}
