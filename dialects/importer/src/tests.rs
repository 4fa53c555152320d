//! Translations that need no server. Loads are tested in `crates/cli/tests/importer`.

use graphferry_dialect::{Dialect, Request, Translation};
use graphferry_job::{Defines, JobFile};
use graphferry_model::{ErrorKind, Result};

use crate::Importer;

const V4: &str = r#"client: {version: v3, address: "a:1, b:2", password: "p${x}"}
manager:
  spaceName: s
  hooks:
    before:
      - {statements: [CREATE TAG t()], wait: 1m30s}
      - {statements: [SHOW TAGS], wait: 10s}
sources:
  - path: ./data/**.csv
    csv: {delimiter: "|x", withHeader: on}
    tags:
      - name: t
        id: {type: INT, concatItems: [a, 1, "2"], function: hash}
        filter: {expr: 'Record[0] != "" and int(Record[4]) in 1..5'}
        props: [{name: p, type: int, index: 2, nullable: true, alternativeIndices: [1], defaultValue: 0}]
"#;

const V3: &str = "clientSettings: {space: s, connection: {}, postStart: {commands: SHOW TAGS, afterPeriod: 1s}}
files:
  - path: a.csv
    limit: 5
    csv: {withHeader: true, withLabel: true}
    schema: {type: edge, edge: {name: e, srcVID: {prefix: p}, rank: {index: 3}, props: [{name: n, type: int}]}}
";

fn translate_at(path: &std::path::Path, text: &str) -> Result<Translation> {
    let (file, flags) = (JobFile::new(path, text), Importer.command().get_matches_from(["nebula-importer"]));
    let (defines, tables) = (&Defines::new(), &|_: &_| unreachable!());
    Importer.translate(&Request { file: &file, flags: &flags, defines, environment: &|_| None, tables })
}

fn translate(text: &str) -> Result<Translation> {
    translate_at("/jobs/job.yaml".as_ref(), text)
}

#[track_caller]
fn refused(text: &str, words: &str) {
    let error = translate(text).err().expect("it is refused");
    assert!(error.kind == ErrorKind::Usage && error.place.is_some() && error.to_string().contains(words), "{error}");
}

fn with_source(source: &str) -> String {
    V4.replace("path: ./data/**.csv", source)
}

fn with_filter(filter: &str) -> String {
    V4.replace(r#"'Record[0] != "" and int(Record[4]) in 1..5'"#, &serde_json::Value::from(filter).to_string())
}

#[test]
fn a_job_becomes_a_native_one() {
    let phase = translate(V4).unwrap().job.phases.remove(0);
    assert_eq!((&*phase.target.url, &*phase.target.options["password"]), ("nebula://a:1,b:2/s", "p$${x}"));
    assert_eq!(phase.before, ["CREATE TAG t()", ":sleep 90", "SHOW TAGS"]);
    let (mapping, source) = (&phase.vertices[0], phase.vertices[0].source.as_ref().unwrap());
    assert_eq!(source.url, "/jobs/data/*.csv");
    assert_eq!([&source.options["columns"], &source.options["delimiter"]], ["c0,c1,c2,,c4,...", "|"]);
    assert_eq!(mapping.compute["vid"], "nebula_hash(concat('a', c1, '2'))");
    assert_eq!(mapping.compute["new_p"], "nebula_literal(coalesce(nullif(c2, ''), nullif(c1, ''), '0'))");
    assert_eq!(mapping.filter.as_deref(), Some("((c0 <> '') AND (CAST(c4 AS long) BETWEEN 1 AND 5))"));
}

#[test]
fn the_last_wait_stays_where_an_index_must_spread() {
    let job = translate(&V4.replace("SHOW TAGS", "CREATE TAG INDEX i ON t()")).unwrap().job;
    assert_eq!(job.phases[0].before[3], ":sleep 10");
}

#[test]
fn stores_get_their_logins() {
    let options = |block: &str| {
        let source = translate(&with_source(block)).unwrap().job.phases.remove(0).vertices.remove(0).source.unwrap();
        let own = source
            .options
            .iter()
            .filter(|(name, _)| graphferry_stores::REFERENCE.names().any(|known| known == name.as_str()));
        own.fold(source.url.clone(), |all, (name, value)| format!("{all} {name}={value}"))
    };
    assert_eq!(options("s3: {bucket: b, key: '/a b?c=@', token: t}"), "s3://b/a%20b%3Fc%3D%40 session_token=t");
    assert_eq!(
        options("gcs: {bucket: b, key: k, endpoint: 'http://h/storage/v1/', withoutAuthentication: true}"),
        "gs://b/k anonymous=true endpoint=http://h"
    );
    assert_eq!(options("gcs: {bucket: b, key: k, credentialsJSON: '{}'}"), "gs://b/k secret_key={}");
    assert_eq!(
        options("hdfs: {address: 'a:1,b:1', path: /k, user: u, servicePrincipalName: nn/_HOST, keyTabFile: /u.keytab}"),
        "hdfs://a:1,b:1/k hadoop_conf=hadoop.security.authentication=kerberos keytab=/u.keytab principal=u"
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_at_its_line() {
    refused(&V4.replace("hash", "uuid"), ":13:61: unknown value of `function`");
    refused(&V4.replace("index: 2, ", ""), ":15:17: this property has no `index`");
    refused(&V4.replace("index: 2", "index: -2"), "not the index of a column");
    refused(&V4.replace("version: v3", "version: v2"), "`version`");
    refused(&V4.replace("a:1,", "u@a/x?y="), "more than a name and a port");
    refused(&V4.replace("1m30s", "90"), "not a length of time");
    refused(&V4.replace(r#""|x""#, r"'\t'"), "a backslash and a `t`");
    refused(&V4.replace("tags:", "nodes:"), "no `tags` and no `edges`");
    refused(&with_source("hdfs: {path: /k, servicePrincipalName: nn, password: p}"), "Kerberos with a password");
    refused(&with_source("hdfs: {path: /k, servicePrincipalName: nn, krb5ConfigFile: /k}"), "from the environment");
    refused(&with_filter("Record[0] > 5"), ":14:24: `>` does not go with");
    refused(&with_filter(r#"not Record[0] == "a""#), "`not` does not go with");
    refused(&with_filter(r##"any(Record, {# == ""})"##), "cannot be read from `any(");
    refused(&with_filter("Record[0]"), "must be true or false");
}

#[test]
fn json_may_have_tabs_and_a_broken_job_is_still_known() {
    let json = "{\n\t\"client\": {\"version\": \"v3\", \"address\": \"a\"},\n\t\"manager\": {\"spaceName\": \"s\"},\n\t\"sources\":\
                [{\"path\": \"a\", \"tags\": [{\"name\": \"t\", \"id\": {\"concatItems\": [1, \"2\"]}}]}]}";
    assert_eq!(translate(json).unwrap().job.phases[0].vertices[0].compute["vid"], "concat(c1, '2')");
    let is_ours = |text: &str| Importer.recognises(&JobFile::new("job", text));
    assert!(is_ours(json) && is_ours(V3) && is_ours("client:\n\t]["));
    assert!(!is_ours("source: client\ntarget: {url: a, client: b}\n") && !is_ours("env { a = 1 }"));
}

#[test]
fn bombs_and_deep_nesting_are_refused() {
    let levels = (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    refused(&format!("{V4}a0: &a0 [x]\n{}", levels.collect::<String>()), "once its aliases are copied out");
    refused(&format!("{V4}a: {}", "[".repeat(100) + &"]".repeat(100)), "nested more than 32 deep");
    let anchors: String = (0..30).map(|level| format!("&a{level} [")).collect();
    refused(&format!("{V4}a: {anchors}{}{}", "x,".repeat(30_000), "]".repeat(30)), "once its aliases are copied out");
    let many = |tags: usize, sources: usize, path: &str| {
        let (tags, sources) = ("*t,".repeat(tags), "*s,".repeat(sources));
        let head = V4.split("sources:").next().unwrap();
        format!("{head}t: &t {{name: t, id: {{}}}}\ns: &s {{path: {path}, tags: [{tags}]}}\nsources: [{sources}]")
    };
    refused(&many(101, 100, "a"), "more than 10000 tags and edges");
    refused(&many(1, 10_001, "a"), "more than 10000 items");
    refused(&many(1000, 1, &"a".repeat(1 << 16)), "too much text");
    refused(&V4.replace("[a, 1,", &format!("[{}", "1,".repeat(101))), "more than 100 parts");
    for (part, words) in [("(", "nested more"), ("!", "nested more"), ("1+", "in a row"), ("true?true:", "nested more")]
    {
        refused(&with_filter(&part.repeat(5000)), words);
    }
}

/// A job that is changed at random is refused with a place, or its conversion reads back as the same job.
#[test]
fn mangled_jobs_are_refused_or_convert_exactly() {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "", "\"", "'", "\\", "[", "]", "{", "}", ",", ":", " ", "\n", "-", "0", "9999999999999999999999", "é", "${a}", "*",
        "&a ", "null", "~", "?", "(", ")", "..", "not ", "/", "+", "%", "@", "#", "\t", ".", "h", ":VID", ":RANK", "\u{feff}",
    ];
    let mut random = fastrand::Rng::with_seed(10);
    let mut mangle = |text: &str| {
        let mut characters: Vec<char> = text.chars().collect();
        for _ in 0..random.usize(..3) {
            let start = random.usize(..characters.len());
            let end = (start + random.usize(..3)).min(characters.len());
            characters.splice(start..end, PIECES[random.usize(..PIECES.len())].chars());
        }
        String::from_iter(characters)
    };
    let folder = tempfile::tempdir().unwrap();
    let (path, mut converted) = (folder.path().join("job.yaml"), 0);
    for round in 0..1500 {
        let header = mangle(":LABEL,:SRC_VID(hash+int+p),\":DST_VID/e.a:date\",:IGNORE,b\n");
        std::fs::write(folder.path().join("a.csv"), &header).unwrap();
        let text = match round % 3 {
            0 => mangle(V3),
            1 => mangle(V4),
            _ => with_filter(&mangle(r#"!(Record[1] + 'a\n' matches "\\d") || -len(Record[0]) * 1.5 not in [1, 2]"#)),
        };
        match translate_at(&path, &text) {
            Ok(Translation { job, .. }) => {
                let native = JobFile::new(&path, job.to_yaml().unwrap()).job(&Defines::new(), &|_| None);
                assert_eq!(native.map(|native| native.phases).ok(), Some(job.phases), "{text}\n{header}");
                converted += 1;
            }
            Err(error) => assert!(error.kind == ErrorKind::Usage && error.place.is_some(), "{error}\n{text}"),
        }
    }
    assert!((500..1350).contains(&converted), "{converted}");
}
