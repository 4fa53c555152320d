use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use graphferry_connector::{Selection, Source};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{Content, Folder, content, read, refused, try_read};

fn summary(tables: &[Content]) -> Vec<String> {
    tables
        .iter()
        .map(|found| format!("{} as {}: {}", found.table.name, found.table.label(), found.rows.join(" ")))
        .collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), <_>::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(text: &str) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), <_>::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zip(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A file with a row group for each value.
fn parquet(values: &[i32]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(values.to_vec())) as ArrayRef)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_pattern_has_choices() {
    let files = [("a/1.csv", "n\n1\n"), ("b/2.csv", "n\n2\n"), ("c/d/3.csv", "n\n3\n"), ("{x}/4.csv", "n\n4\n")];
    let folder = Folder::new(&files);
    let rows = |pattern: &str| folder.read(&format!("{pattern}?label=t")).unwrap()[0].rows.join(" ");
    assert_eq!(rows("{a,b,a,none}/*.csv"), "1 2");
    assert_eq!(rows("{a,c/d}"), "1 3");
    assert_eq!(rows("*/{1,{2,9}}.csv"), "1 2");
    assert_eq!(rows("{x}/*.csv"), "4");
    refused(folder.read("{x,y}/*.csv").map(drop), "no file matches");
    refused(folder.read(&"{a,b}".repeat(14)).map(drop), "alternatives");
}

#[test]
fn files_group_into_tables() {
    let folder = Folder::new(&[
        ("city/part-10.csv", "N,extra\n3,x\n"),
        ("city/part-2.csv", "n\n2\n"),
        ("city/part-3.csv", ""),
        ("city/_SUCCESS", ""),
        ("edges/a.csv", "n\n4\n"),
        ("port_1.csv", "n\n5\n"),
        ("port_2.csv", "n\n6\n"),
        ("q_1.csv", "n\n7\n"),
        ("q_2.csv", "m\n8\n"),
        ("sale/year=2023/shop=a%2Fb/data.csv", "n\n9\n"),
        ("sale/year=2024/shop=__HIVE_DEFAULT_PARTITION__/data.csv", "n\n10\n"),
        ("vertices/a.jsonl", "{\"n\":11}"),
        (".hidden.csv", "x"),
        ("notes.md", "x"),
    ]);
    let found = folder.read(".").unwrap();
    let expected = [
        "city as city: 2|∅ 3|x",
        "edges/a as a: 4",
        "port as port: 5 6",
        "q_1 as q_1: 7",
        "q_2 as q_2: 8",
        "sale as sale: 9|2023|a/b 10|2024|∅",
        "vertices/a as a: 11",
    ];
    assert_eq!(summary(&found), expected);
    assert!(found[0].notes("skipped notes.md"));
    assert_eq!(summary(&folder.read("port_*.csv?label=harbour").unwrap()), ["harbour as harbour: 5 6"]);
    assert_eq!(summary(&folder.read("city").unwrap()), ["city as city: 2|∅ 3|x"]);
}

#[test]
fn a_selection_reads_only_its_own_files() {
    let files =
        [("a.csv", "n\n1\n"), ("in/b1.csv", "n\n2\n"), ("in/b2.csv", "m\n3\n"), ("bad.csv", "1,2\n"), ("bad.zip", "x")];
    let folder = Folder::new(&files);
    let found = folder.select(".", &["a", "in/b*.csv", "a.csv", "in/b2.csv"]).unwrap();
    assert_eq!(summary(&found), ["a as a: 1", "in as in: 2|∅ ∅|3", "a as a: 1", "b2 as b2: 3"]);
    refused(folder.select(".", &["aa"]), "unknown table `aa`");
    refused(folder.read("in/b3.csv"), "did you mean `b");
    refused(folder.read("*.tsv"), "no file matches `*.tsv`");
    refused(folder.open(".").unwrap().discover(&[Selection::Query("select 1".into())]), "query");
}

#[test]
fn compressed_files_are_read_whole_or_not_at_all() {
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 0).unwrap();
    let (first, second) = ("n\n1\n", "2\n");
    let files = [
        ("a.csv.gz", [gzip(first), gzip(second)].concat()),
        ("a.csv.zst", [zstd(first), zstd(second)].concat()),
        ("a.csv.bz2", [bzip2(first), bzip2(second)].concat()),
        ("a.zip", zip(&[("a.csv", "n\n1\n2\n"), ("__MACOSX/._a.csv", "x")])),
    ];
    for (name, bytes) in files {
        assert_eq!(read(name, &bytes).rows, ["1", "2"], "{name}");
        assert_eq!(read("unnamed", &bytes).rows, ["1", "2"], "{name}");
        refused(try_read(name, &bytes[..bytes.len() - 6]), name);
    }
    let mut archive = zip(&[("a.csv", "n\n1\n"), ("sub/b.json", "[{\"n\":2}]")]);
    assert_eq!(summary(&Folder::new(&[("x.zip", &archive)]).read("x.zip").unwrap()), ["a as a: 1", "b as b: 2"]);
    archive[36] ^= 4;
    refused(try_read("x.zip", archive), "x.zip/a.csv is truncated or corrupt");
}

#[test]
fn parquet_row_groups_are_splits() {
    let folder = Folder::new(&[("t/k=1/a.parquet", parquet(&[1, 2])), ("t/k=2/b.parquet", parquet(&[3]))]);
    let found = folder.read("t").unwrap().remove(0);
    assert_eq!(
        (found.columns(), found.rows.join(" "), found.lines),
        ("n:int k:long".into(), "1|1 2|1 3|2".into(), vec![1, 2, 1])
    );
    assert_eq!(folder.open("t").unwrap().discover(&[]).unwrap().splits.len(), 3);
    assert_eq!(read("unnamed", zstd::encode_all(&parquet(&[4])[..], 0).unwrap()).rows, ["4"]);
}

#[test]
fn a_file_that_changes_is_an_error() {
    let folder = Folder::new(&[("a.csv", "n\n1\n")]);
    let mut files = folder.open("a.csv").unwrap();
    let catalog = files.discover(&[]).unwrap();
    folder.write("a.csv", "n\n1\n2\n");
    assert!(content(&files, &catalog, &catalog.tables[0]).unwrap_err().message.contains("changed"));
    assert_ne!(folder.open("a.csv").unwrap().discover(&[]).unwrap().versions, catalog.versions);
}

#[test]
fn standard_input_is_found_again_after_a_resume() {
    let found = Folder::new(&[(".work/stream-stdin", gzip("{\"n\":1}\n"))]).read("-").unwrap();
    assert_eq!(summary(&found), ["stdin as stdin: 1"]);
}
