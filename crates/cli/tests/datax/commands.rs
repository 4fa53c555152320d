//! The command line, settings, transformers and the summary.

use serde_json::{Value, json};

use crate::{Site, dataworks, datax, printed, with};

fn constants(count: u64) -> Value {
    datax(("stream", json!({"sliceRecordCount": count, "column": [{"type": "long", "value": 7}]})), printed())
}

/// Ten records, of which two are dirty.
fn dirty(site: &Site, limit: Value) -> Value {
    let (name, reading) = site.lines("1\n2\nx\n4\n5\n6\n7\n8\ny\n10\n");
    let mut job = datax((name, with(reading, json!({"column": [{"index": 0, "type": "long"}]}))), printed());
    job["job"]["setting"] = json!({ "errorLimit": limit });
    job
}

#[test]
fn stands_in_for_datax_py() {
    let site = Site::new();
    site.write(
        "job.json",
        r#"// A comment, missing commas and bare keys.
        {job: {setting: {speed: {channel: $channels}} content: [{
            reader: {name: 'streamreader' parameter: {sliceRecordCount: "1", column: [
                {type: "string", value: "${greeting} $unset"}, {type: "date", value: "01.03.24", dateFormat: "dd.MM.yy"},
                {type: "bool", value: true}, {type: "bytes", value: "é"}, {type: "double", value: 1.50},
            ]}}
            writer: {name: "streamwriter", parameter: {}}}]}}"#,
    );
    std::os::unix::fs::symlink(crate::BINARY, site.path("datax.py")).unwrap();
    let mut command = std::process::Command::new(site.path("datax.py"));
    command.args(["--jvm=-Xmx1g", "-p", "-Dchannels=2 -Dgreeting='a b'", "job.json"]).current_dir(&site.0);
    let output = command.output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let (rows, summary) = stdout.split_once("\n\n").unwrap();
    assert_eq!(Vec::from_iter(rows.lines()), ["a b $unset\t2024-03-01 00:00:00\ttrue\té\t1.50"; 2]);
    let labels = Vec::from_iter(summary.lines().map(|line| line.split(' ').next().unwrap()));
    assert_eq!(
        labels.join(" "),
        "任务启动时刻 任务结束时刻 任务总计耗时 任务平均流量 记录写入速度 读出记录总数 读写失败总数"
    );
    assert!(
        summary.ends_with("读写失败总数                    :                   0\n") && !summary.contains(" 0B/s"),
        "{summary}"
    );
    site.call(&["run", "job.json", "-D", "channels=3"], 0).counts(3, 0);
    site.call(&["datax", "job.json"], 1).says("job.json:2:");
    site.call(&["datax", "--unknown", "job.json"], 255);
}

#[test]
fn the_error_limit_decides_the_exit_code() {
    let site = Site::new();
    let cases = [
        (json!({"record": "2"}), 0),
        (json!({"record": 1}), 1),
        (json!({"percentage": 0.2}), 0),
        (json!({"percentage": 0.1}), 1),
        (json!({"record": 2, "percentage": 0.01}), 0),
        (json!({"record": ""}), 3),
    ];
    for (limit, code) in cases {
        site.write("job.json", dirty(&site, limit).to_string());
        let outcome = site.call(&["datax", "job.json"], code).says("cannot convert the string `x` to long");
        assert!(code == 1 || outcome.counts(10, 2).rows().len() == 8);
    }
    site.refuses(&dirty(&site, json!({"percentage": 2})), "percentage", "write 0.02 for 2%");
}

#[test]
fn speed_becomes_rates_and_connections() {
    let site = Site::new();
    site.connections(json!({"graph": "gdb://127.0.0.1:1"}));
    let reader =
        json!({"datasource": "graph", "labelType": "VERTEX", "labels": [], "column": [{"columnType": "primaryKey"}]});
    let converted = |speed: Value| {
        let job = with(dataworks(("gdb", reader.clone()), printed()), json!({"setting": {"speed": speed}}));
        site.write("job.json", job.to_string());
        site.call(&["convert", "job.json"], 0)
    };
    converted(json!({"concurrent": 3, "throttle": true, "mbps": "12"})).says("parallel: 3").says("rate: '12MiB'");
    assert!(!converted(json!({"throttle": false, "mbps": "12"})).stdout.contains("rate"));
    converted(json!({"byte": 1024, "record": 50})).says("rate: '1KiB'").says("00:00-24:00");

    let mut job = with(constants(2), json!({"core": {"transport": {"channel": {"speed": {"record": 1000}}}}}));
    job["job"]["setting"] = json!({"speed": {"record": 3000, "channel": 1}});
    site.run(&job, 0).counts(6, 0);
    job["job"]["setting"]["dryRun"] = json!(true);
    assert!(!site.run(&job, 0).stdout.contains("读出记录总数"));
}

#[test]
fn a_converted_job_does_the_same() {
    let site = Site::new();
    site.write("job.json", dirty(&site, json!({"record": 2})).to_string());
    site.write("native.yaml", site.call(&["convert", "job.json"], 0).stdout);
    assert_eq!(site.call(&["run", "native.yaml"], 0).rows(), site.call(&["run", "job.json"], 0).rows());
}

#[test]
fn a_native_job_with_the_same_words_stays_native() {
    let site = Site::new();
    site.write("in.csv", "a,b\n1,2\n");
    let job = json!({"source": "in.csv", "target": "-", "tables": [{"properties": {"job": "a", "content": "b"}}]});
    assert_eq!(site.run(&job, 0).stdout, "job,content\n1,2\n");
}

#[test]
fn dataworks_knows_yesterday() {
    let site = Site::new();
    let column = json!([{"type": "date", "value": "${bizdate}"}, {"type": "string", "value": "${other}"}]);
    let job = dataworks(("stream", json!({"sliceRecordCount": 1, "column": column})), printed());
    assert!(site.run(&job, 0).counts(1, 0).rows()[0].ends_with(" 00:00:00|${other}"));
    assert_eq!(site.call(&["run", "job.json", "-Dbizdate=20240301", "-Dother=x"], 0).rows(), ["2024-03-01 00:00:00|x"]);
}

#[test]
fn random_values_keep_to_their_ranges() {
    let types = [("long", "3,5"), ("double", "1,2"), ("string", "2,3"), ("bool", "0,1"), ("date", "0,999")];
    let columns = types.map(|(ty, range)| json!({"type": ty, "random": range}));
    let outcome =
        Site::new().run(&datax(("stream", json!({"sliceRecordCount": 200, "column": columns})), printed()), 0);
    for row in outcome.counts(200, 0).rows() {
        let [long, double, text, "true", "1970-01-01 08:00:00"] = Vec::from_iter(row.split('|'))[..] else {
            panic!("{row}")
        };
        assert!(("3"..="5").contains(&long) && (1.0..3.0).contains(&double.parse::<f64>().unwrap()), "{row}");
        assert!((2..=3).contains(&text.len()), "{row}");
    }
}

#[test]
fn transformers_change_and_drop_records() {
    let site = Site::new();
    let transformed = |lines: &str, ty: &str, steps: &[(&str, &[&str])]| {
        let (name, reading) = site.lines(lines);
        let mut job = datax((name, with(reading, json!({"column": [{"index": 0, "type": ty}]}))), printed());
        let step =
            |(name, paras): &(&str, &[&str])| json!({"name": name, "parameter": {"columnIndex": 0, "paras": paras}});
        job["job"]["content"][0]["transformer"] = steps.iter().map(step).collect();
        job["job"]["setting"] = json!({"errorLimit": {"record": 9}});
        job
    };
    let cases: [(&str, &str, &[&str], &[&str]); 15] = [
        ("string", "dx_substr", &["2", "3"], &["", "cdé", "null"]),
        ("string", "dx_pad", &["l", "4", "xy"], &["abcd", "xy10", "xyx9", "xyxy"]),
        ("string", "dx_pad", &["r", "3", "'"], &["'''", "10'", "9''", "abc"]),
        ("string", "dx_replace", &["1", "2", "**"], &["1**", "9**", "a**défg", "null"]),
        ("string", "dx_filter", &["like", "a.*"], &["10", "9", "null"]),
        ("string", "dx_filter", &["not like", "\\d"], &["9"]),
        ("string", "dx_filter", &[">", "5"], &["10", "null"]),
        ("string", "dx_filter", &["=", "null"], &["10", "9", "abcdéfg"]),
        ("string", "dx_filter", &["!=", "9"], &["9"]),
        ("long", "dx_filter", &[">", "9"], &["9", "null"]),
        ("long", "dx_filter", &["<=", "9"], &["10", "null"]),
        ("long", "dx_filter", &["!=", "null"], &["null"]),
        ("double", "dx_filter", &[">=", "9.5"], &["9", "null"]),
        (
            "long",
            "dx_digest",
            &["md5", "toUpperCase"],
            &[
                "45C48CCE2E2D7FBDEA1AFC51C7C6AD26",
                "D3D9446802A44259755D38E6D163E820",
                "D41D8CD98F00B204E9800998ECF8427E",
            ],
        ),
        (
            "long",
            "dx_digest",
            &["sha1", "toLowerCase"],
            &[
                "0ade7c2cf97f75d009975f4d720d1fa6c19f4897",
                "b1d5781111d84f7b3fe45a0852e59758cd7a87e5",
                "da39a3ee5e6b4b0d3255bfef95601890afd80709",
            ],
        ),
    ];
    for (ty, name, paras, wanted) in cases {
        let job = transformed("abcdéfg\n10\n9\n\\N\n", ty, &[(name, paras)]);
        assert_eq!(site.run(&job, 0).rows(), wanted, "{ty} {name} {paras:?}");
    }
    // What the first filter drops is too short for the next step.
    let steps: [(_, &[_]); 3] = [("dx_filter", &["=", "a"]), ("dx_substr", &["2", "9"]), ("dx_filter", &["=", "x"])];
    let outcome = site.run(&transformed("a\nb\nabx\nabc\n", "string", &steps), 0).counts(4, 1);
    assert_eq!(outcome.rows(), ["c"]);
    assert_eq!(["成功", "失败", "过滤"].map(|what| outcome.figure(&format!("Transformer{what}"))), ["1", "1", "2"]);

    site.refuses(&transformed("a\n", "string", &[("dx_groovy", &[])]), "dx_groovy", "known: dx_substr");
    site.refuses(&transformed("a\n", "string", &[("dx_pad", &["l"])]), "paras", r#"["l or r", "length", "fill"]"#);
}

#[test]
fn unknown_plugins_are_refused_with_the_known_ones() {
    let site = Site::new();
    site.refuses(&datax(("oracle", json!({})), printed()), "oraclereader", "known: gdbreader, odpsreader");
    site.refuses(&dataworks(site.lines("a\n"), ("odps", json!({}))), "odps", "known: gdb, stream");
    let mut job = constants(1);
    job["job"]["content"][0]["writer"]["parameter"]["colour"] = json!("red");
    site.write("job.json", job.to_string());
    site.call(&["plan", "job.json"], 0).says("no effect: job.content.writer.parameter.colour");
}
