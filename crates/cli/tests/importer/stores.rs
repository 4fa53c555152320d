//! The tool's examples of remote stores, each pointed at a server of ours.

use std::fs;

use graphferry_testkit::suite::targets::Shelf;

use crate::corpus::{point, site};
use crate::{BINARY, Outcome};

pub const EXAMPLES: [&str; 6] = ["s3", "oss", "gcs", "ftp", "sftp", "hdfs"];

pub fn job(store: &str) -> String {
    format!("v4/examples/{store}/{store}.v3.yaml")
}

/// `changes` gives what to replace in the job, from the server and the path of the data there.
fn loads(store: &str, shelf: Option<Shelf>, changes: impl Fn(&Shelf, &str) -> Vec<(&'static str, String)>) {
    let Some((shelf, (site, corpus))) = shelf.zip(site()) else { return };
    site.write("data.csv", "7,seven\n8,eight\n");
    let url = shelf.url("data.tsv");
    let mut upload = site.command(BINARY, &format!("copy 'data.csv?exact=true' '{url}'"));
    Outcome::of(upload.envs(shelf.secrets())).exits(0);
    if let Ok(keys) = fs::read_to_string(shelf.data.join("known_hosts")) {
        site.write(".ssh/known_hosts", &keys);
    }
    let changes = changes(&shelf, url[url.find("test-").unwrap()..].split('?').next().unwrap());
    point(&site, &corpus, &job(store), &Vec::from_iter(changes.iter().map(|(old, new)| (*old, new.as_str()))));
    site.run(&format!("nebula-importer -c {}", job(store))).exits(0);
    assert_eq!(site.graph_of(&format!("{store}_examples")), [r#"Tag 7 ["seven"]"#, r#"Tag 8 ["eight"]"#]);
}

fn keys() -> [(&'static str, String); 2] {
    ["Access Key ID", "Access Key Secret"].map(|old| (old, "graphferry".to_owned()))
}

#[test]
fn s3() {
    loads("s3", Shelf::s3(), |shelf, path| {
        let endpoint = format!("http://127.0.0.1:{}/", shelf.port);
        let login = "accessKeyID: graphferry\n      accessKeySecret: graphferry";
        let own = [
            ("http://127.0.0.1:9000/", endpoint.clone()),
            ("# AWS s3", format!("\n      endpoint: {endpoint}\n      {login}")),
            ("gdelt-open-data", "files".to_owned()),
            ("events/20190918.export.csv", format!("/{path}")),
        ];
        own.into_iter().chain(keys()).collect()
    });
}

#[test]
fn oss() {
    loads("oss", Shelf::s3(), |shelf, path| {
        let own = [
            ("https://oss-cn-hangzhou.aliyuncs.com", format!("http://127.0.0.1:{}", shelf.port)),
            ("bucket-name", "files".to_owned()),
            ("object-key", path.to_owned()),
        ];
        own.into_iter().chain(keys()).collect()
    });
}

/// With no login, the client would look for a metadata server, so this one is only converted.
#[test]
fn gcs() {
    let Some((site, corpus)) = site() else { return };
    point(&site, &corpus, &job("gcs"), &[]);
    site.run(&format!("convert {}", job("gcs"))).exits(0).prints("gs://chicago-crime-sample/stats/000000000000.csv");
}

fn login(shelf: &Shelf, path: &str, user: &str) -> Vec<(&'static str, String)> {
    let password = shelf.secrets().into_iter().find(|(name, _)| name.ends_with("PASSWORD")).unwrap().1;
    vec![
        ("192.168.0.10", "127.0.0.1".to_owned()),
        ("port: 21\n", format!("port: {}\n", shelf.port)),
        ("port: 22\n", format!("port: {}\n", shelf.port)),
        ("user: user", format!("user: {user}")),
        ("password: password", format!("password: '{password}'")),
        ("/events/20190918.export.csv", path.to_owned()),
    ]
}

#[test]
fn ftp() {
    loads("ftp", Shelf::ftp(false), |shelf, path| login(shelf, path, "ftp"));
}

#[test]
fn sftp() {
    loads("sftp", Shelf::sftp(), |shelf, path| {
        let key = shelf.data.join("ed25519");
        let text = fs::read_to_string(&key).unwrap().replace('\n', "\n        ");
        let keys = [("/home/user/.ssh/id_rsa", key.display().to_string()), ("YOUR KEY DATA", text)];
        login(shelf, path, "etl").into_iter().chain(keys).collect()
    });
}

#[test]
fn hdfs() {
    loads("hdfs", Shelf::hdfs(), |shelf, path| {
        let pattern = path.replace("data.tsv", "da*");
        vec![
            ("127.0.0.1:8020", format!("127.0.0.1:{}", shelf.port)),
            (r#"user: "hdfs""#, "user: etl".to_owned()),
            ("events/20190918.export.csv", pattern),
        ]
    });
}
