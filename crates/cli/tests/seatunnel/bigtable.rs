//! GoogleBigtable, on Google's emulator: each statement of the source's documentation, and the sink.

use graphferry_testkit::bigtable::{Cell, Emulator};
use graphferry_testkit::protobuf::bytes;
use graphferry_testkit::proxy::{Fault, Proxy, When, grpc};
use serde_json::{Value, json};

use crate::{Site, TO_JSON, fake, samples, sorted};

const PLACE: &str = "project_id = shop, instance_id = main, table = events";

struct Events {
    site: Site,
    emulator: Emulator,
    proxy: Proxy,
}

impl Events {
    fn new(cells: &[Cell]) -> Option<Self> {
        let emulator = Emulator::start()?;
        emulator.put("events", cells);
        let proxy = Proxy::grpc(emulator.port(), false);
        Some(Self {
            site: Site::new().with("BIGTABLE_EMULATOR_HOST", format!("127.0.0.1:{}", proxy.port())),
            emulator,
            proxy,
        })
    }

    /// Rows with the keys `a` to `f`.
    fn six() -> Option<Self> {
        Self::new(&["a", "b", "c", "d", "e", "f"].map(|key| Cell::new(key, "cf:v", key)))
    }

    fn job(options: &str, fields: &str) -> String {
        format!("source {{ GoogleBigtable {{ {PLACE}\n{options}\nschema {{ fields {{ {fields} }} }} }} }}\n")
    }

    #[track_caller]
    fn rows(&self, options: &str, fields: &str) -> Vec<Value> {
        self.site.rows(&Self::job(options, fields))
    }

    #[track_caller]
    fn keys(&self, options: &str) -> String {
        sorted(&self.rows(options, "rowkey = STRING, \"cf:v\" = STRING"), "rowkey").concat()
    }

    /// Has the server say that its tablets end at these keys.
    fn sample(&self, keys: &[&str], status: u32) {
        self.proxy.heal();
        let samples = keys.iter().flat_map(|key| grpc::message(&bytes(1, key)));
        let answer = samples.chain(grpc::status(status as _, "")).collect();
        self.proxy.inject("/SampleRowKeys", When::From(1), Fault::Answer(answer));
    }
}

#[test]
fn the_samples_run() {
    const JANUARY: i64 = 1_704_067_200_000_000;
    let Some(samples) = samples("seatunnel-bigtable-source.txt") else { return };
    let row = |key: &str, at| {
        [("cf:type", &b"click"[..]), ("cf:data", b"x"), ("cf:ts", &7_i64.to_be_bytes())]
            .map(|(column, value)| Cell::new(key, column, value).at(at))
    };
    let Some(events) = Events::new(&[row("2024-01-15#1", JANUARY), row("2024-02-01#2", JANUARY - 1000)].concat())
    else {
        return;
    };
    let run = |sample: &String| {
        events.site.rows(&sample.replace("my-gcp-project", "shop").replace("my-bigtable-instance", "main"))
    };
    let [all, range, named, streamed] = &samples.iter().map(run).collect::<Vec<_>>()[..] else { panic!("{samples:?}") };
    assert_eq!(
        (sorted(all, "rowkey"), sorted(all, "cf:ts")),
        (vec!["MjAyNC0wMS0xNSMx".into(), "MjAyNC0wMi0wMSMy".into()], vec!["7".to_owned(); 2])
    );
    assert_eq!(range, &[json!({"rowkey": "2024-01-15#1", "cf:type": "click", "cf:data": "x"})]);
    assert_eq!(sorted(named, "event_id"), ["2024-01-15#1", "2024-02-01#2"]);
    assert_eq!(streamed, &[json!({"rowkey": "2024-01-15#1", "cf:type": "click", "cf:data": "x", "cf:ts": 7})]);
}

#[test]
fn the_range_takes_its_start_and_not_its_end_and_compares_as_text() {
    let Some(events) = Events::new(&["1", "10", "2", "é", r"\x41"].map(|key| Cell::new(key, "cf:v", "x"))) else {
        return;
    };
    assert_eq!(events.keys(""), r"1102\x41é");
    assert_eq!(events.keys("start_rowkey = \"10\", end_rowkey = \"2\""), "10");
    assert_eq!(events.keys("end_rowkey = \"2\""), "110");
    assert_eq!(events.keys(r#"start_rowkey = "\\x41", end_rowkey = "é""#), r"\x41");
    assert_eq!(events.keys("start_rowkey = \"é\""), "é");
}

#[test]
fn each_row_key_field_is_decoded_by_its_own_type() {
    let Some(events) = Events::new(&[Cell::new("é", "cf:v", "x"), Cell::new(b"\xff\0", "cf:v", "y")]) else { return };
    let rows =
        events.rows("rowkey_column = [raw, text], end_rowkey = \"ü\"", "raw = BYTES, text = STRING, \"cf:v\" = STRING");
    assert_eq!(rows, [json!({"raw": "w6k=", "text": "é", "cf:v": "x"})]);
    assert_eq!(sorted(&events.rows("", "rowkey = BYTES"), "rowkey"), ["/wA=", "w6k="]);
}

#[test]
fn each_row_gives_one_row_with_only_the_declared_cells() {
    let cells = [
        Cell::new("a", "cf:tiny", [0xff]),
        Cell::new("a", "cf:small", 300_i16.to_be_bytes()),
        Cell::new("a", "cf:float", 0.5_f32.to_be_bytes()),
        Cell::new("a", "stats:flag", [1]),
        Cell::new("a", "stats:raw", [0xff, 1]),
        Cell::new("a", "cf:other", "x"),
        Cell::new("b", "cf:other", "y"),
    ];
    let Some(events) = Events::new(&cells) else { return };
    let fields = r#""cf:tiny" = TINYINT, "cf:small" = SMALLINT, "cf:float" = FLOAT, "stats:flag" = BOOLEAN, "stats:raw" = BYTES"#;
    let rows = [
        json!({"rowkey": "a", "cf:tiny": -1, "cf:small": 300, "cf:float": 0.5, "stats:flag": true, "stats:raw": "/wE="}),
        json!({"rowkey": "b", "cf:tiny": null, "cf:small": null, "cf:float": null, "stats:flag": null, "stats:raw": null}),
    ];
    assert_eq!(events.rows("", &format!("rowkey = STRING, {fields}")), rows);
}

#[test]
fn a_streaming_scan_that_failed_is_restored_and_ends() {
    let Some(events) = Events::six() else { return };
    let env = "env { job.mode = STREAMING, checkpoint.interval = 1 }\n";
    events.site.write("job.conf", env.to_owned() + &Events::job("scan_row_limit = 1", "rowkey = STRING") + TO_JSON);
    events.sample(&["c", "e"], 0);
    events.proxy.inject("/ReadRows", When::From(3), Fault::Answer(grpc::status(7, "denied")));
    events.site.graphferry(&["seatunnel", "-c", "job.conf"]).exits(1);
    assert_eq!(events.site.text("out"), "");
    events.sample(&["c", "e"], 0);
    assert_eq!(events.site.graphferry(&["seatunnel", "-c", "job.conf", "-r", "1"]).exits(0).counts(), [3, 3, 0]);
    assert_eq!(sorted(&events.site.output(), "rowkey"), ["a", "c", "e"]);
}

#[test]
fn a_row_has_the_latest_cell_between_the_timestamps() {
    let Some(events) = Events::new(&[1, 2, 3].map(|n| Cell::new("a", "cf:v", n.to_string()).at(n * 1000))) else {
        return;
    };
    let cases = [
        ("", "3"),
        ("max_versions = 3", "3"),
        ("end_timestamp = 3000", "2"),
        ("start_timestamp = 1000, end_timestamp = 2000, max_versions = 2", "1"),
        ("start_timestamp = 3000", "3"),
        ("start_timestamp = 4000", ""),
    ];
    for (options, expected) in cases {
        assert_eq!(sorted(&events.rows(options, "\"cf:v\" = STRING"), "cf:v").join(" "), expected, "{options}");
    }
}

#[test]
fn the_row_limit_counts_for_each_sampled_split() {
    let Some(events) = Events::six() else { return };
    events.sample(&["c", "e"], 0);
    assert_eq!(events.keys("scan_row_limit = 1"), "ace");
    assert_eq!(events.keys("scan_row_limit = 1, parallelism = 4, start_rowkey = b, end_rowkey = e"), "bc");
    assert_eq!(events.keys("scan_row_limit = -1, parallelism = 4"), "abcdef");
}

#[test]
fn without_useful_samples_there_is_one_split() {
    let Some(events) = Events::six() else { return };
    for (keys, status) in [(&[][..], 0), (&["x", "y"], 0), (&[], 7)] {
        events.sample(keys, status);
        assert_eq!(events.keys("scan_row_limit = 2, end_rowkey = f"), "ab");
        assert_eq!(events.keys("parallelism = 2"), "abcdef");
    }
}

#[test]
fn the_sink_writes_numbers_in_binary_and_the_rest_as_text_and_the_source_reads_them() {
    let Some(events) = Events::new(&[Cell::new("gone", "cf:n", "x")]) else { return };
    let fields = "k = string, n = int, l = bigint, f = double, b = boolean, s = string, d = date, t = time, ts = timestamp, c = \"decimal(5,2)\"";
    let row = r#"[a, 1, 2, 0.5, true, "é", "2024-03-01", "10:00:00", "2024-03-01T10:00:00", 1.5]"#;
    let sink = format!(
        "sink {{ GoogleBigtable {{ {PLACE}, rowkey_column = [k], column_family {{ all_columns = cf, c = stats }} }} }}"
    );
    events.site.run(&(fake(fields, &[row, "DELETE[gone]"]) + &sink)).exits(0);
    let cells: Vec<_> = events.emulator.cells("events").into_iter().map(|cell| cell.value).collect();
    let expected: [&[u8]; _] = [
        &[1],
        b"2024-03-01",
        &0.5_f64.to_be_bytes(),
        &2_i64.to_be_bytes(),
        &1_i32.to_be_bytes(),
        "é".as_bytes(),
        b"10:00:00",
        b"2024-03-01 10:00:00",
        b"1.50",
    ];
    assert_eq!(cells, expected);
    let fields = r#""cf:n" = INT, "cf:f" = DOUBLE, "cf:d" = DATE, "cf:t" = TIME, "cf:ts" = TIMESTAMP, "stats:c" = "DECIMAL(5,2)", "cf:none" = INT"#;
    let row = json!({"cf:n": 1, "cf:f": 0.5, "cf:d": "2024-03-01", "cf:t": "10:00:00", "cf:ts": "2024-03-01T10:00:00", "stats:c": 1.5, "cf:none": null});
    assert_eq!(events.rows("", fields), [row]);
}

#[test]
fn the_sink_joins_keys_and_takes_versions_and_empty_cells() {
    let Some(events) = Events::new(&[]) else { return };
    let options =
        "rowkey_column = [k, n], rowkey_delimiter = \"#\", version_column = at, null_mode = empty, column_family {}";
    let source = fake("k = string, n = int, at = bigint, \"cf:v\" = string", &["[a, 42, 5000, null]"]);
    events.site.run(&format!("{source}sink {{ GoogleBigtable {{ {PLACE}, {options} }} }}")).exits(0);
    assert_eq!(events.emulator.cells("events"), [Cell::new("a#42", "cf:cf:v", "").at(5000)]);
}

#[test]
fn a_cell_that_does_not_match_its_type_is_a_counted_reject() {
    let Some(events) =
        Events::new(&[Cell::new("a", "cf:n", 5_i64.to_be_bytes()), Cell::new("b", "cf:n", 5_i32.to_be_bytes())])
    else {
        return;
    };
    let run = events.site.run(&(Events::job("", "\"cf:n\" = INT") + TO_JSON)).exits(3);
    assert_eq!((run.counts(), events.site.text("out").as_str()), ([2, 1, 1], "{\"cf:n\":5}\n"));
}

#[test]
fn a_wrong_declaration_is_refused_at_its_line() {
    let Some(events) = Events::six() else { return };
    let cases = [
        ("", "name = STRING", 3, "write \"FAMILY:name\""),
        ("rowkey_column = [id]", "rowkey = STRING", 2, "add id = STRING"),
        ("rowkey_column = [id]", "id = STRING, rowkey = STRING", 3, "`rowkey` is neither"),
        ("", "\"cf:v\" = \"array<int>\"", 3, "declare \"cf:v\" = STRING"),
        ("start_rowkey = b, end_rowkey = a", "rowkey = STRING", 2, "comes before"),
        ("start_timestamp = 2000, end_timestamp = 1000", "rowkey = STRING", 2, "no cell lies"),
    ];
    for (options, fields, line, words) in cases {
        events.site.run(&(Events::job(options, fields) + TO_JSON)).refused(line, words);
    }
    let job = Events::job("", "rowkey = STRING") + TO_JSON;
    for key in ["project_id", "instance_id", "table ="] {
        events.site.run(&job.replacen(key, &format!("x{key}"), 1)).refused(1, "is missing");
    }
    events.site.run(&job.replace("events", "other")).refused(1, "other");
}

/// The Bigtable suite logs in with both.
#[test]
fn the_key_file_is_used_and_otherwise_the_default_credentials() {
    let Some(events) = Events::six() else { return };
    for (options, names_a_file) in [("credentials_path = \"/keys/sa.json\"", true), ("", false)] {
        events.site.write("job.conf", Events::job(options, "rowkey = STRING") + TO_JSON);
        let native = events.site.graphferry(&["convert", "job.conf"]).exits(0).out;
        assert_eq!((native.contains("credentials"), native.contains("/keys/sa.json")), (names_a_file, names_a_file));
    }
}
