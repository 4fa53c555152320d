//! Wiring, transforms, the test plugins and the command line.

use serde_json::json;

use crate::{Site, fake, names, sorted};

#[test]
fn the_corpus_jobs_that_need_no_server_pass() {
    let site = Site::new();
    let Some(corpus) = site.corpus() else { return };
    let (read, tmp) =
        (format!("{}/", corpus.path("data/read").display()), format!("\"{}/", site.path("tmp").display()));
    let mut jobs = corpus.files(&[".conf"]);
    jobs.retain(|job| !job.starts_with("hugegraph/") && !job.starts_with("nebulagraph/"));
    assert_eq!(jobs.len(), 26);
    let variables = "resName=a1,rowNum=10,strTemplate=[abc,def],nameType=string,nameVal=abc,sourceTableName=sql";
    for job in jobs {
        let path = corpus.point(&job, &[("\"/tmp/", &tmp), ("/seatunnel/read/", &read)]);
        let [read, _, failed] = site.run_as_tool(&path, &["-i", variables]).exits(0).counts();
        assert!(read > 0 && failed == 0, "{job}");
    }
    assert_eq!(site.text("tmp/hive/warehouse/test2").lines().count(), 20);
    assert_eq!(site.files("tmp/hive/warehouse/test2").len(), 20);
}

#[test]
fn the_console_and_the_statistics_look_as_seatunnels() {
    let fields =
        r#"n = int, f = double, b = bytes, a = "array<int>", m = "map<string,int>", r { t = timestamp }, s = string"#;
    let rows = [r#"DELETE[1, 1e10, "/wE=", [1, 2], {k = 1}, ["2024-03-01T10:00:00"], null]"#];
    let run = Site::new().run(&(fake(fields, &rows) + "sink { Console {} }")).exits(0);
    let lines: Vec<_> = run.out.lines().collect();
    let row = "subtaskIndex=0  rowIndex=1:  SeaTunnelRow#tableId=default.default.default SeaTunnelRow#kind=DELETE : \
               1, 1.0E10, [-1, 1], [1, 2], {\"k\":1}, [2024-03-01T10:00], ";
    assert_eq!(lines[..3], [row, &"*".repeat(47), "           Job Statistic Information"]);
    assert_eq!(lines[7], "Total Read Count          :                   1");
}

#[test]
fn a_false_assert_fails_the_job() {
    let site = Site::new();
    let cases = [
        ("row_rules = [{rule_type = MIN_ROW, rule_value = 3}]", "it has 2 rows, and needs 3"),
        ("row_rules = [{rule_type = MAX_ROW, rule_value = 1}]", "may have 1"),
        ("field_rules = [{field_name = n, field_value = [{rule_type = MAX, rule_value = 1}]}]", "`n` is `2`"),
        ("field_rules = [{field_name = n, field_value = [{equals_to = 1}]}]", "must be `1`"),
        ("field_rules = [{field_name = n, field_type = bigint}]", "is of type int"),
        ("field_rules = [{field_name = s, field_type = string}]", "`s` is null"),
        ("table-names = [other]", "fails on the tables"),
        ("catalog_table_rule.x = 1, catalog_table_rule { column_rule = [{name = n, type = int}] }", "on the columns"),
    ];
    for (rules, words) in cases {
        let job = fake("n = int, s = string", &["[1, a]", "[2, null]"])
            + &format!("sink {{ Assert {{ rules {{ {rules} }} }} }}");
        site.run(&job).exits(1).says(words).says("job.conf:2:");
    }
}

#[test]
fn transforms_chain_by_name_in_any_order() {
    let job = r#"
        source { FakeSource { plugin_output = a, schema { fields { n = int, s = string } }
            rows = [{fields = [0, "x-y-z"]}, {fields = [5, "p"]}, {fields = [2, "q-r"]}, {fields = [20, "t"]}] } }
        transform {
          Sql { source_table_name = b, result_table_name = c, query = "select *, 10 / n as share from dual" }
          Sql { plugin_input = a, plugin_output = b, query = "select N as n, s from a where n > 0" }
          Sql { plugin_input = c, plugin_output = d, query = "select * from c where share > 1" }
          Split { plugin_input = d, plugin_output = e, split_field = s, separator = "-", output_fields = [s, rest] }
          Replace { plugin_input = e, plugin_output = f, replace_field = s, pattern = "(.)", replacement = "<$1>", is_regex = true }
          Copy { plugin_input = f, plugin_output = g, fields { m = n } }
          Filter { plugin_input = g, plugin_output = h, exclude_fields = [n] }
          FieldMapper { plugin_input = h, plugin_output = i, field_mapper { m = s, s = m, rest = rest, share = share } }
        }"#;
    let rows = Site::new().rows(job);
    assert_eq!(
        rows,
        [json!({"s": 5, "m": "<p>", "rest": null, "share": 2}), json!({"s": 2, "m": "<q>", "rest": "r", "share": 5})]
    );
    assert_eq!(names(&rows[0]), ["s", "m", "rest", "share"]);
}

#[test]
fn lists_explode_into_every_combination_in_order() {
    let views = "lateral view explode(split(a, ',')) as a lateral view explode(b) as b \
                 lateral view outer explode(c) as c lateral view explode(array(7)) as d";
    let rows = [r#"["y,x", [2, 1], [p, q]]"#, "[z, [3], []]", "[none, [], [p]]", "[null, [4], [p]]"];
    let job = fake(r#"a = string, b = "array<int>", c = "array<string>""#, &rows)
        + &format!("transform {{ Sql {{ query = \"select * from t {views}\" }} }}");
    let rows = Site::new().rows(&job);
    let rows = rows.iter().map(|row| ["a", "b", "c", "d"].map(|name| row[name].to_string()).concat().replace('"', ""));
    assert_eq!(Vec::from_iter(rows).join(" "), "y2p7 y2q7 y1p7 y1q7 x2p7 x2q7 x1p7 x1q7 z3null7");
}

#[test]
fn arrays_and_maps_nest() {
    let query = "select array(map('k', n), map(s, 2)) as a, map(1, array(s, n)) as m from dual";
    let job = fake("n = int, s = string", &[r#"[1, "007"]"#, "[3, b]"])
        + &format!("transform {{ Sql {{ query = \"{query}\" }} }}");
    let rows = [
        json!({"a": [{"k": 1}, {"007": 2}], "m": {"1": ["007", "1"]}}),
        json!({"a": [{"k": 3}, {"b": 2}], "m": {"1": ["b", "3"]}}),
    ];
    assert_eq!(Site::new().rows(&job), rows);
}

#[test]
fn tables_are_transformed_and_routed_apart_and_each_sink_gets_the_same_rows() {
    let site = Site::new();
    let table = |name| format!("{{ row.num = 3, schema {{ table = \"db.{name}\", fields {{ n = bigint }} }} }}");
    let job = format!(
        r#"env {{ parallelism = 2 }}
        source {{ FakeSource {{ plugin_output = in, tables_configs = [{}, {}, {}] }} }}
        transform {{ Copy {{ plugin_input = in, plugin_output = out, table_match_regex = "db.[ab]", fields {{ all = n }}
            table_transform = [{{ table_path = "db.b", fields {{ own = n }} }}] }} }}
        sink {{
          LocalFile {{ plugin_input = out, path = "one/${{database_name}}/${{schema_name:none}}/${{table_name}}", file_format_type = json }}
          LocalFile {{ plugin_input = out, path = two, file_format_type = json }}
        }}"#,
        table("a"),
        table("b"),
        table("c")
    );
    assert_eq!(site.run(&job).exits(0).counts(), [18, 36, 0]);
    assert_eq!(site.text("one"), site.text("two"));
    for (table, fields) in [("a", &["n", "all"][..]), ("b", &["n", "own"]), ("c", &["n"])] {
        let text = site.text(&format!("one/db/none/{table}"));
        assert_eq!(names(&serde_json::from_str(text.lines().next().unwrap()).unwrap()), fields);
    }
}

#[test]
fn row_kinds_are_filtered_and_extracted() {
    let transforms = "transform { FilterRowKind { exclude_kinds = [UPDATE_BEFORE] }, RowKindExtractor {} }";
    let job = fake("n = int", &["[1]", "UPDATE_BEFORE[1]", "UPDATE_AFTER[2]", "DELETE[2]"]) + transforms;
    assert_eq!(sorted(&Site::new().rows(&job), "row_kind"), ["+I", "+U", "-D"]);
}

#[test]
fn a_json_job_takes_variables_and_is_checked_converted_or_run() {
    let site = Site::new();
    let source = json!({"plugin_name": "FakeSource", "row.num": "${rows:2}", "schema": {"fields": {"n": "int"}}});
    let sink = json!({"plugin_name": "LocalFile", "path": "out", "file_format_type": "csv"});
    site.write("job.json", json!({"env": {"spark.master": "local"}, "source": [source], "sink": [sink]}).to_string());
    let plan = site.graphferry(&["seatunnel", "-c", "job.json", "--check"]).exits(0);
    assert!(plan.out.contains("env.spark.master") && site.files("out").is_empty(), "{}", plan.out);
    assert_eq!(
        site.graphferry(&["seatunnel", "-c", "job.json", "-e", "local", "-i", "rows=7"]).exits(0).counts(),
        [7, 7, 0]
    );
    site.write("native.yaml", site.graphferry(&["convert", "job.json", "-D", "rows=3"]).exits(0).out);
    site.graphferry(&["run", "native.yaml"]).exits(0);
    assert_eq!(site.text("out").lines().count(), 10);
    site.graphferry(&["seatunnel", "-c", "job.json", "-s", "12"]).exits(2).says("SIGTERM");
}

#[test]
fn mistakes_are_refused_at_their_line() {
    let (site, source) = (Site::new(), fake("n = int", &["[1]"]));
    let cases = [
        ("sink { Doris {} }", "known: Assert, Console, GoogleBigtable"),
        ("transform { LLM {} }, sink { Console {} }", "known: Copy, FieldMapper"),
        ("transform { Filter { fields = [m] } }, sink { Console {} }", "unknown field `m`"),
        (
            "transform { Sql { query = \"select count(*) from t group by n\" } }, sink { Console {} }",
            "one row at a time",
        ),
        ("transform { Sql { query = \"select n, n from t\" } }, sink { Console {} }", "two fields named `n`"),
        ("sink { Console { plugin_input = x }, Console {} }", "unknown input `x`"),
        ("sink { LocalFile { path = \"${database_name}\", file_format_type = avro } }", "file_format_type"),
        ("source { Kafka { debezium_record_table_filter { table_name = a } } }, sink { Console {} }", "not supported"),
        (
            "source { LocalFile { tables_configs = [{ file_filter_modified_end = x }] } }, sink { Console {} }",
            "not supported",
        ),
        ("source { FakeSource { schema { fields { n = integr } } } }, sink { Console {} }", "unknown type `integr`"),
    ];
    for (rest, words) in cases {
        site.run(&format!("{source}{rest}")).refused(2, words);
    }
}

#[test]
fn both_read_limits_become_rates() {
    let site = Site::new();
    let env = "env { parallelism = 2, read_limit.rows_per_second = 400, read_limit.bytes_per_second = 7000 }\n";
    site.write("job.conf", env.to_owned() + &fake("n = int", &["[1]"]) + "sink { Console {} }");
    let native = site.graphferry(&["convert", "job.conf"]).exits(0).out;
    assert!(native.contains("rate: 800") && native.contains("14kB"), "{native}");
}

#[test]
fn an_unknown_cipher_matters_only_with_a_secret() {
    let job = |options| {
        format!("env {{ shade.identifier = aes256 }}\n{}sink {{ Console {{ {options} }} }}", fake("id = int", &["[1]"]))
    };
    assert_eq!(Site::new().run(&job("")).exits(0).counts(), [1, 1, 0]);
    Site::new().run(&job("password = abc")).refused(3, "cannot decode `password`");
}
