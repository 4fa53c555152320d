//! The plugins for files, on disk, HDFS and a bucket.

use std::fs;

use graphferry_testkit::servers::{Hdfs, S3, Server};
use serde_json::{Value, json};

use crate::{Site, datax, printed, with};

/// The names and texts of the files in a folder.
fn files(site: &Site, folder: &str) -> Vec<(String, String)> {
    let entries = fs::read_dir(site.path(folder)).unwrap().map(Result::unwrap);
    let read =
        |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
    let mut files: Vec<_> = entries.map(read).collect();
    files.sort();
    files
}

#[test]
fn text_is_read_by_index_and_type() {
    let site = Site::new();
    site.write("in/a", "title\n1.9, TRUE ,x,1.50,\"a, b\",2024.03.01,more\n\n,true,x,1,a,2024.03.01\n2,true\n");
    site.write("in/deep/b.dat", "title\n\\N,false,x,1e3,,2024.03.02\n3,false,x,n/a,,2024.03.02\n");
    site.write("c.log", b"title\n4,true,x,1,\xd6\xd0,2024.03.03\n");
    let column = json!([
        {"index": 0, "type": "long"}, {"index": 1, "type": "boolean"}, {"index": "3", "type": "DOUBLE"},
        {"index": 4, "type": "string"}, {"index": 5, "type": "date", "format": "yyyy.MM.dd"}, {"value": "it's", "type": "string"},
    ]);
    let reading = json!({"path": ["in", "*.log"], "encoding": "gbk", "skipHeader": "true", "nullFormat": "\\N", "column": column});
    let outcome = site.run(&datax(("txtfile", reading), printed()), 3).counts(6, 3);
    let rows = [
        "1|true|1.50|a, b|2024-03-01 00:00:00|it's",
        "4|true|1|中|2024-03-03 00:00:00|it's",
        "null|false|1e3||2024-03-02 00:00:00|it's",
    ];
    assert_eq!(outcome.rows(), rows);
    site.refuses(&datax(("txtfile", json!({"path": "none/*"})), printed()), "none/*", "none/*");
    let optional = json!({"path": ["none/*", "gone", "in/deep"], "successOnNoFile": true, "skipHeader": true});
    site.run(&datax(("txtfile", optional), printed()), 0).counts(2, 0);
    site.run(&datax(("txtfile", json!({"path": "gone", "successOnNoFile": true})), printed()), 0).counts(0, 0);
}

#[test]
fn text_is_written_beside_or_in_place_of_earlier_files() {
    let site = Site::new();
    let (name, reading) = site.lines("a,b|2024-03-01\n\\N|2024-03-02\n");
    let reading = with(reading, json!({"column": [{"index": 0, "type": "string"}, {"index": 1, "type": "date"}]}));
    let job = |more| datax((name, reading.clone()), ("txtfile", with(json!({"path": "out", "fileName": "day"}), more)));
    site.write("out/other", "kept");
    site.run(
        &job(json!({"writeMode": "nonConflict", "fileFormat": "csv", "header": ["x", "y"], "dateFormat": "dd.MM."})),
        0,
    );
    let [(file, text), _] = &files(&site, "out")[..] else { panic!("two files") };
    assert!(file.starts_with("day__"), "{file}");
    assert_eq!(text, "x,y\n\"a,b\",01.03.\nnull,02.03.\n");
    site.run(&job(json!({"writeMode": "nonConflict"})), 2);
    site.run(&job(json!({"writeMode": "append", "fieldDelimiter": "\t"})), 0);
    assert_eq!(files(&site, "out").len(), 3);
    // Bare text cannot hold its delimiter.
    site.run(&job(json!({"writeMode": "truncate", "nullFormat": ""})), 3).counts(2, 1);
    assert_eq!(Vec::from_iter(files(&site, "out").iter().map(|(_, text)| text)), [",2024-03-02 00:00:00\n", "kept"]);

    site.run(&datax(site.lines("a|b\n"), ("stream", json!({"path": "plain", "fileName": "{x}"}))), 0);
    assert_eq!(files(&site, "plain"), [("{x}".to_owned(), "a\tb\n".to_owned())]);
}

/// Writes records in each format, and reads them back. `place` gives the parameters for a folder and a format.
fn round_trips(plugin: &str, place: impl Fn(&str, &str) -> [Value; 2]) {
    let site = Site::new();
    let stored = [("id", "BIGINT"), ("name", "VARCHAR(9)"), ("size", "float"), ("seen", "timestamp")];
    let stored = stored.map(|(name, ty)| json!({"name": name, "type": ty}));
    let read =
        [(3, "date"), (0, "long"), (1, "string"), (2, "double")].map(|(index, ty)| json!({"index": index, "type": ty}));
    for (format, compress) in [("text", "gzip"), ("orc", ""), ("parquet", "")] {
        let [writing, reading] = place(&format!("{format}/"), format);
        let both = json!({"nullFormat": "\\N", "compress": compress});
        let writing = with(with(writing, both.clone()), json!({"writeMode": "truncate", "column": stored}));
        let job = datax(site.lines("1|a|0.5|2024-03-01 10:00:00\n2|\\N|\\N|\\N\nx|c|1|\\N\n"), (plugin, writing));
        for _ in 0..2 {
            site.run(&job, 3).counts(3, 1);
        }
        let reading = with(with(reading, both), json!({ "column": read }));
        assert_eq!(
            site.run(&datax((plugin, reading), printed()), 0).rows(),
            ["2024-03-01 10:00:00|1|a|0.5", "null|2|null|null"]
        );
    }
}

#[test]
fn hdfs_takes_text_orc_and_parquet() {
    let Some(server) = Server::for_test(Hdfs::default()) else { return };
    round_trips("hdfs", |folder, format| {
        let both = json!({"defaultFS": format!("hdfs://127.0.0.1:{}", server.port()), "fileType": format});
        [
            with(both.clone(), json!({"path": format!("/{folder}"), "fileName": "part"})),
            with(both, json!({"path": format!("/{folder}*")})),
        ]
    });
}

#[test]
fn oss_takes_text_orc_and_parquet() {
    let Some(server) = Server::for_test(S3) else { return };
    let endpoint = format!("http://127.0.0.1:{}", server.port());
    round_trips("oss", |folder, format| {
        let both = json!({"endpoint": endpoint, "accessId": "graphferry", "accessKey": "graphferry", "bucket": "files", "fileFormat": format});
        [
            with(both.clone(), json!({"object": format!("{folder}part")})),
            with(both, json!({"object": [format!("{folder}part*")]})),
        ]
    });
    let site = Site::new();
    let bucket =
        json!({"url": "oss://files/top", "endpoint": endpoint, "access_key": "graphferry", "secret_key": "graphferry"});
    site.connections(json!({ "lake": bucket }));
    let object =
        json!({"datasource": "lake", "object": "a b/one.txt", "writeMode": "truncate", "writeSingleObject": true});
    site.run(&crate::dataworks(site.lines("a|b\n"), ("oss", object.clone())), 0);
    assert_eq!(site.run(&crate::dataworks(("oss", object), printed()), 0).rows(), ["a|b"]);
}

#[test]
fn json_text_fills_the_nested_columns_of_a_parquet_schema() {
    let site = Site::new();
    let schema = "message m { required int64 id;
        required group tags (LIST) { repeated group list { required binary element (UTF8); } }
        optional group by (MAP) { repeated group key_value { required binary key (UTF8);
            required group value { required int64 n; repeated double sizes; } } } }";
    let writer = |schema: &str| {
        let place =
            json!({"defaultFS": "file:///", "path": site.path("out"), "fileName": "part", "writeMode": "append"});
        ("hdfs", with(place, json!({"fileType": "parquet", "parquetSchema": schema})))
    };
    let reader = site.lines("1|[\"a\"]|{\"k\":{\"n\":7,\"sizes\":[0.5]}}\n2|[]|{\"k\":{\"n\":\"x\"}}\n");
    site.run(&datax(reader.clone(), writer(schema)), 3).counts(2, 1);
    let sql = "select tags[1], \"by\"['k']['n'] + 1, \"by\"['k']['sizes'][1] from out";
    let found = site.call(&["query", "out?format=parquet&label=out", sql, "--format", "csv"], 0).stdout;
    assert_eq!(found.lines().skip(1).collect::<Vec<_>>(), ["a,8,0.5"]);
    site.refuses(
        &datax(reader, writer("message m { required int32 day (DATE); }")),
        "parquetSchema",
        "unsupported type",
    );
}
