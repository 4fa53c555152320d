//! LocalFile.

use std::process::Command;

use serde_json::json;

use crate::{Site, fake, sorted};

const FIELDS: &str = r#"s = string, f = float, d = date, t = timestamp, b = bytes, a = "array<int>", m = "map<string,double>", r { n = int, l = "array<string>" }"#;
const ROW: &str =
    r#"["é, \"q\"", 1e10, "2024-03-01", "2024-03-01T10:00:00", "aGk=", [1, 2], {k = 1.5, j = 2}, [7, [x, y]]]"#;

fn source(options: &str, fields: &str) -> String {
    format!("source {{ LocalFile {{ path = in, {options}, schema {{ fields {{ {fields} }} }} }} }}\n")
}

#[test]
fn text_is_written_as_seatunnel_writes_it() {
    let site = Site::new();
    let sink = r#"sink { LocalFile { path = in, file_format_type = text, field_delimiter = "|", date_format = "yyyy/MM/dd" } }"#;
    site.run(&(fake(FIELDS, &[ROW, "[]"]) + sink)).exits(0);
    let row = "é, \"q\"|1.0E10|2024/03/01|2024-03-01 10:00:00|hi|1\u{2}2|k\u{3}1.5\u{2}j\u{3}2.0|7\u{2}x\u{3}y";
    assert_eq!(site.text("in"), format!("{row}\n|||||||\n"));
    let [name] = &site.files("in")[..] else { panic!() };
    assert!(name.starts_with("T_") && name.ends_with("_0.txt"), "{name}");
}

#[test]
fn every_format_reads_back_what_it_wrote() {
    let expected = Site::new().rows(&fake(FIELDS, &[ROW]));
    let formats = [
        "text",
        "text, compress_codec = lzo",
        "text, encoding = gbk",
        "csv",
        "csv, enable_header_write = true, csv_use_header_line = true, csv_string_quote_mode = ALL",
        "json",
        "parquet",
        "excel, field_delimiter = \";\", skip_header_row_number = 1, sheet_name = rows",
        "xml, field_delimiter = \";\", xml_row_tag = row, xml_use_attr_format = true",
        "xml, field_delimiter = \";\", xml_row_tag = row, xml_use_attr_format = false",
    ];
    for format in formats {
        let (site, options) = (Site::new(), format!("file_format_type = {format}"));
        site.run(&format!("{}sink {{ LocalFile {{ path = in, {options} }} }}", fake(FIELDS, &[ROW]))).exits(0);
        assert_eq!(site.rows(&source(&options, FIELDS)), expected, "{format}");
    }
}

#[test]
fn what_cannot_be_converted_or_written_is_a_counted_reject() {
    let site = Site::new();
    site.write("in/a.txt", "1,2024.03.01\nx,2024-03-01\n300,2024-03-01\n2,20240301,extra\n3\n");
    let run = site.run(&(source("file_format_type = csv", "n = tinyint, d = date") + crate::TO_JSON)).exits(3);
    assert_eq!(run.counts(), [5, 3, 2]);
    assert_eq!(
        site.text("out"),
        "{\"n\":1,\"d\":\"2024-03-01\"}\n{\"n\":2,\"d\":\"2024-03-01\"}\n{\"n\":3,\"d\":null}\n"
    );
    let sink = "sink { LocalFile { path = text, file_format_type = text, field_delimiter = \",\" } }";
    assert_eq!(site.run(&(fake("s = string", &["[a]", "[\"b,c\"]"]) + sink)).exits(3).counts(), [2, 1, 1]);
    site.graphferry(&["seatunnel", "-c", "job.conf"]).exits(1);
}

#[test]
fn each_header_places_the_fields_and_must_have_one() {
    let site = Site::new();
    site.write("in/a.csv", "s,n\nx,1\n");
    site.write("in/b.csv", "n,s\n2,y\n");
    let options = "file_format_type = csv, csv_use_header_line = true";
    let rows = [json!({"n": 1, "s": "x", "other": null}), json!({"n": 2, "s": "y", "other": null})];
    assert_eq!(site.rows(&source(options, "n = int, s = string, other = int")), rows);
    let skipped = source(&format!("{options}, skip_header_row_number = 1"), "n = int");
    site.run(&(skipped + crate::TO_JSON)).refused(1, "none of the schema's fields");
}

#[test]
fn folders_give_partitions_and_patterns_choose_files() {
    let site = Site::new();
    for (file, text) in
        [("y=007/a.log", "one\n"), ("y=2024/b.log", "two\n"), ("y=2024/b.tmp", "x\n"), ("y=2024/_SUCCESS", "x")]
    {
        site.write(&format!("in/k=v/{file}"), text);
    }
    let job = |options| format!("source {{ LocalFile {{ path = \"in/k=v\", file_format_type = text, {options} }} }}");
    let rows = [("one", "007"), ("two", "2024")].map(|(content, y)| json!({"content": content, "k": "v", "y": y}));
    assert_eq!(site.rows(&job("filename_extension = log")), rows);
    assert_eq!(
        site.rows(&job("file_filter_pattern = \"a.*\", parse_partition_from_path = false")),
        [json!({"content": "one"})]
    );
    assert_eq!(site.rows(&job("recursive_file_scan = false")).len(), 0);
}

#[test]
fn tar_archives_are_read() {
    let site = Site::new();
    site.write("a.txt", "1\n2\n");
    site.write("b.txt", "3\n");
    site.write("in/.keep", "");
    for (flags, name) in [("-cf", "in/one.tar"), ("-czf", "in/two.tar.gz")] {
        assert!(
            Command::new("tar")
                .args([flags, name, "a.txt", "b.txt"])
                .current_dir(site.path(""))
                .status()
                .unwrap()
                .success()
        );
    }
    let rows = site.rows(&source("file_format_type = text, archive_compress_codec = tar", "n = int"));
    assert_eq!(sorted(&rows, "n"), ["1", "1", "2", "2", "3", "3"]);
}

#[test]
fn save_modes_partitions_and_names_are_followed() {
    let site = Site::new();
    let run = |options: &str| {
        let sink = format!("sink {{ LocalFile {{ path = out, {options} }} }}");
        site.run(&(fake("n = int, k = string", &["[1, a]", "[2, a]", "[3, b]"]) + &sink))
    };
    run("schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST").refused(2, "does not exist");
    run("batch_size = 1").exits(0);
    run("").exits(0);
    assert_eq!((site.files("out").len(), site.text("out").lines().count()), (4, 6));
    run("data_save_mode = ERROR_WHEN_DATA_EXISTS").refused(2, "already holds");
    let names = "is_enable_transaction = false, file_name_expression = rows, single_file_mode = true";
    run(&format!(
        "data_save_mode = DROP_DATA, partition_by = [k], partition_dir_expression = \"${{v0}}/${{k0}}\", {names}"
    ))
    .exits(0);
    assert_eq!(site.files("out"), ["a/k/rows.csv", "b/k/rows.csv"]);
    assert_eq!(site.text("out"), "1\n2\n3\n");
    let second = "}\nLocalFile { path = out, data_save_mode = DROP_DATA";
    run(&format!("data_save_mode = DROP_DATA {second}")).exits(0);
    assert_eq!(site.text("out"), "1,a\n2,a\n3,b\n".repeat(2));
    run(&format!("batch_size = 9 {second}")).refused(3, "put this sink first");
}

#[test]
fn a_row_can_declare_only_some_keys_of_an_object() {
    let site = Site::new();
    site.write("in/a.json", r#"{"r": {"other": 1, "n": 2, "m": {"k": {"big": 12345678901234567890.5, "other": []}}}}"#);
    let fields = r#"r { n = int, m = "map<string,{big = \"decimal(21,1)\"}>" }"#;
    site.rows(&source("file_format_type = json", fields));
    assert_eq!(site.text("out"), "{\"r\":{\"n\":2,\"m\":{\"k\":{\"big\":12345678901234567890.5}}}}\n");
}

#[test]
fn binary_files_are_copied_in_parts() {
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(1));
    let files = [("_a b.csv.gz", 2048), ("empty", 0), ("k=v/large.zip", (4 << 20) + 5)];
    let files =
        files.map(|(name, size)| (name, std::iter::repeat_with(|| random.u8(..)).take(size).collect::<Vec<_>>()));
    files.iter().for_each(|(name, bytes)| site.write(&format!("in/{name}"), bytes));
    let job = |options: &str, transform: &str| {
        let source = format!("source {{ LocalFile {{ path = in, file_format_type = binary, {options} }} }}");
        site.run(&format!("{source}\n{transform}\nsink {{ LocalFile {{ path = out, file_format_type = binary }} }}"))
    };
    let sql = |query: &str| format!("transform {{ Sql {{ query = \"{query}\" }} }}");
    job("", &sql("select * from t where partIndex <> 1")).exits(1).says("got part 2 where 1 should come");
    let outside = sql("select data, concat('../', relativePath) as relativePath, partIndex from t");
    job("binary_complete_file_mode = true", &outside).says("no path of a file inside the target");
    assert!(site.files("out").is_empty() && !site.path("empty").exists());
    job("", &sql("select data from t")).refused(3, "not the parts of files");
    for (options, rows) in [("", 4100), ("binary_complete_file_mode = true", 3)] {
        assert_eq!(job(options, "").exits(0).counts(), [rows, rows, 0]);
        assert_eq!(site.files("out"), files.each_ref().map(|(name, _)| *name));
        assert!(files.iter().all(|(name, bytes)| std::fs::read(site.path("out").join(name)).unwrap() == *bytes));
    }
}
