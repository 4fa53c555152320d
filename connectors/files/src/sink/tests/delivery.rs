use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::process::Command;
use std::slice::from_ref;

use graphferry_connector::{Delivery, WriteError};
use graphferry_model::{ErrorKind, Mode, Strategy};

use super::*;

fn numbered(load: &Load, count: u64) -> Vec<RecordBatch> {
    (0..count).map(|number| rows(load, &[[&number.to_string(), &format!("p{}", number % 3)]])).collect()
}

fn resume(site: &Site, target: &str, load: &Load, staged: u64) -> Result<Box<dyn Sink>> {
    let mut sink = site.open(target)?;
    sink.prepare(from_ref(load), &Start::Resumed { staged: vec![staged] })?;
    Ok(sink)
}

fn refusal(site: &Site, target: &str, loads: &[Load]) -> String {
    let error = site.open(target).and_then(|sink| sink.plan(loads)).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Usage);
    error.message
}

#[test]
fn a_resumed_run_gives_the_same_bytes_as_a_clean_one() {
    let load = products();
    let batches = numbered(&load, 5);
    for target in ["a.csv", "a.json.gz", "a.parquet", "a.orc", "new/out/?partition_by=name&format=parquet"] {
        let clean = Site::new();
        clean.run(target, &load, &batches);
        for checkpoint in 0..=4 {
            let site = Site::new();
            let killed = site.start(target, from_ref(&load)).unwrap();
            let lost = rows(&load, &[["99", "lost"]]);
            for (number, rows) in batches[..checkpoint].iter().chain([&lost]).enumerate() {
                killed.write(&batch(0, number as u64, rows)).unwrap();
                killed.sync().unwrap();
            }
            let sink = resume(&site, target, &load, checkpoint as u64).unwrap();
            std::thread::scope(|scope| {
                for (number, rows) in batches.iter().enumerate().skip(checkpoint).rev() {
                    let sink = &sink;
                    scope.spawn(move || sink.write(&batch(0, number as u64, rows)).unwrap());
                }
            });
            sink.commit(&[]).unwrap();
            sink.commit(&[]).unwrap();
            resume(&site, target, &load, 5).unwrap().commit(&[]).unwrap();
            assert_eq!(site.files(), clean.files());
            for file in site.files() {
                assert_eq!(fs::read(site.path(&file)).unwrap(), fs::read(clean.path(&file)).unwrap(), "{file}");
            }
        }
    }
}

#[test]
fn a_commit_that_failed_halfway_can_be_finished() {
    let (site, load) = (Site::new(), products());
    let target = "out/?partition_by=name";
    fs::create_dir(site.path("out")).unwrap();
    let sink = site.start(target, from_ref(&load)).unwrap();
    for (number, rows) in numbered(&load, 3).iter().enumerate() {
        sink.write(&batch(0, number as u64, rows)).unwrap();
    }
    sink.sync().unwrap();
    fs::write(site.path("out/name=p1"), "in the way").unwrap();
    sink.commit(&[]).unwrap_err();
    fs::remove_file(site.path("out/name=p1")).unwrap();
    resume(&site, target, &load, 3).unwrap().commit(&[]).unwrap();
    assert_eq!(site.files().iter().map(|file| site.text(file)).collect::<Vec<_>>(), ["id\n0\n", "id\n1\n", "id\n2\n"]);
}

#[test]
fn lost_staging_fails_the_resume() {
    let (site, load) = (Site::new(), products());
    let sink = site.start("a.csv", from_ref(&load)).unwrap();
    sink.write(&batch(0, 0, &numbered(&load, 1)[0])).unwrap();
    assert!(resume(&site, "a.csv", &load, 2).is_err());
    site.open("a.csv").unwrap().abort().unwrap();
    assert!(site.files().is_empty());
    assert!(resume(&site, "a.csv", &load, 1).err().unwrap().message.contains("missing"));
}

#[test]
fn an_existing_file_is_replaced_at_the_commit_and_stays_private() {
    let (site, load) = (Site::new(), products());
    fs::write(site.path("real.csv"), "old").unwrap();
    fs::set_permissions(site.path("real.csv"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("real.csv", site.path("a.csv")).unwrap();
    assert_eq!(site.open("a.csv").unwrap().plan(from_ref(&load)).unwrap().notes, ["replaces the existing a.csv"]);
    let sink = site.start("a.csv", from_ref(&load)).unwrap();
    sink.write(&batch(0, 0, &numbered(&load, 1)[0])).unwrap();
    assert_eq!(site.text("a.csv"), "old");
    sink.commit(&[]).unwrap();
    assert_eq!((site.files(), site.text("a.csv")), (vec!["real.csv".to_owned()], "id,name\n0,p0\n".to_owned()));
    assert_eq!(fs::metadata(site.path("real.csv")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn partition_values_are_escaped() {
    let (site, load) = (Site::new(), products());
    let long = "x".repeat(300);
    let values = [["1", "../a=b"], ["2", "∅"], ["3", ""], ["4", &long], ["5", "NULL"], ["6", "../a=b"]];
    let sink = site.start("out?partition_by=name", from_ref(&load)).unwrap();
    let pieces = vec![rows(&load, &values[..2]), rows(&load, &values[2..])];
    let rejected = sink
        .write(&Batch { load: 0, number: 0, op: Op::Write, half: Default::default(), rows: pieces })
        .unwrap()
        .rejected;
    assert_eq!(rejected.iter().map(|error| error.row).collect::<Vec<_>>(), [3]);
    sink.commit(&[]).unwrap();
    let folders = ["", "%4EULL", "..%2Fa%3Db", "__HIVE_DEFAULT_PARTITION__"];
    assert_eq!(site.files(), folders.map(|value| format!("out/name={value}/products.csv")));
    assert_eq!(site.text("out/name=..%2Fa%3Db/products.csv"), "id\n1\n6\n");
}

#[test]
fn only_replace_removes_stale_partitions_and_never_other_files() {
    let (site, mut load) = (Site::new(), products());
    let target = "out?partition_by=name";
    site.run(target, &load, &numbered(&load, 3));
    fs::write(site.path("out/name=p2/notes.txt"), "mine").unwrap();
    site.run(target, &load, &numbered(&load, 1));
    assert_eq!(site.files().len(), 4);
    load.mode = Mode::Replace;
    site.run(target, &load, &numbered(&load, 1));
    assert_eq!(site.files(), ["out/name=p0/products.csv", "out/name=p2/notes.txt"]);
    assert!(!site.path("out/name=p1").exists());
}

#[test]
fn what_files_cannot_do_is_refused_before_anything_is_written() {
    let site = Site::new();
    fs::write(site.path("a.csv"), "old").unwrap();
    let with_mode = |mode| [Load { mode, ..products() }];
    let cases = [
        ("a.csv", &with_mode(Mode::Insert)[..], "already exists"),
        ("b.csv", &with_mode(Mode::Update), "cannot be updated"),
        ("b.csv", &with_mode(Mode::Delete), "cannot be updated or deleted"),
        ("b.csv", &[Load { update: [("id".into(), Strategy::Sum)].into(), ..products() }], "cannot combine"),
        ("b.csv", &[Load { options: [("x".into(), "1".into())].into(), ..products() }], "unknown option `x`"),
        ("b.csv", &[products(), products()], "2 tables"),
        ("-", &[products(), products()], "standard output"),
        ("b.csv?formt=csv", &[products()], "unknown option `formt`"),
        ("b.csv?format=table", &[products()], "only for standard output"),
        ("b.csv?partition_by=id", &[products()], "writes folders"),
        ("b.parquet.gz", &[products()], "compressed"),
        ("out?partition_by=nme", &[products()], "unknown partition column"),
        ("out?partition_by=id,name", &[products()], "no column is left"),
        ("a.csv/b.csv", &[products()], "not a folder"),
    ];
    for (target, loads, expected) in cases {
        let message = refusal(&site, target, loads);
        assert!(message.contains(expected), "{target}: {message}");
    }
    assert_eq!(site.files(), ["a.csv"]);
}

fn make_pipe(site: &Site) -> PathBuf {
    assert!(Command::new("mkfifo").arg(site.path("pipe")).status().unwrap().success());
    site.path("pipe")
}

#[test]
fn a_stream_is_written_into_as_aligned_text() {
    let (site, load) = (Site::new(), products());
    let pipe = make_pipe(&site);
    let reader = std::thread::spawn(|| fs::read_to_string(pipe).unwrap());
    assert_eq!(site.open("pipe").unwrap().traits().delivery, Delivery::Streamed);
    site.run(
        "pipe?format=table",
        &load,
        &[rows(&load, &[["1", "机场机场"]]), rows(&load, &[["100", "a\n\x1b"], ["∅", "∅"]])],
    );
    assert_eq!(reader.join().unwrap(), "  id  name\n----  ---------\n   1  机场机场\n 100  a\\n\\u{1b}\nNULL  NULL\n");
    assert!(fs::metadata(site.path("pipe")).unwrap().file_type().is_fifo());
}

#[test]
fn a_closed_pipe_fails_every_later_batch_alike() {
    let (site, load) = (Site::new(), products());
    let pipe = make_pipe(&site);
    let reader = std::thread::spawn(|| drop(fs::File::open(pipe).unwrap()));
    let sink = site.start("pipe", from_ref(&load)).unwrap();
    reader.join().unwrap();
    // More than a pipe buffers, in case a child of another test still holds the reading end.
    let rows = rows(&load, &[["1", &"x".repeat(2 << 20)]]);
    for number in [0, 2] {
        let outcome = sink.write(&batch(0, number, &rows));
        assert!(matches!(outcome, Err(WriteError::Fatal(error)) if error.kind == ErrorKind::ClosedPipe));
    }
}
