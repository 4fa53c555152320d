//! The format of version 4.

use graphferry_testkit::servers::Nebula;
use graphferry_testkit::standin::nebula::Config;
use serde_json::Value;

use crate::Site;

pub const HEAD: &str =
    "client: {version: v3, address: 'ADDRESS', user: root, password: nebula}\nmanager:\n  spaceName: $SPACE\n";
pub const PEOPLE: &str = "sources:
  - path: people.csv
    tags:
      - {name: person, id: {type: INT}, props: [{name: name, index: 1}, {name: age, type: INT, index: 2}]}
";

pub fn people(rows: &str) -> Site {
    let site = Site::with_schema("INT64", "CREATE TAG person(name string, age int)");
    site.write("people.csv", rows);
    site.write("job.yaml", &format!("{HEAD}{PEOPLE}"));
    site
}

#[test]
fn cells_are_values_and_bad_rows_are_counted() {
    let rows = "1,a,010\n2,\"\u{1}\r\n \",0x1F\n3,,NULL\n4,d,\n5,e,1+1\n6,f\n7,\"g\"x,1\n8,h,1); DROP TAG person\n1,later,010\n";
    let site = people(rows);
    site.import().exits(1).prints("Records{Finished: 9, Failed: 5,").prints("Processed{Finished: 9, Failed: 5,");
    assert_eq!(site.graph(), [r#"person 1 ["later",10]"#, r#"person 2 ["\u0001\r\n ",31]"#, r#"person 3 ["",null]"#]);
}

#[test]
fn null_rules_ids_and_the_types_of_the_schema() {
    let site = Site::with_schema(
        "FIXED_STRING(9)",
        "CREATE TAG t(a string, f float, at datetime, ts timestamp, kept int DEFAULT 5)",
    );
    site.write(
        "${a}?x=1.csv",
        "1;\\N;x;0.123456789;2024-03-01T10:00:00+08:00;0x10\n2;\"\\N\";\\N;1;2024-03-01T10:00:00;1970-01-01T00:01:00\n",
    );
    let sources = r#"sources:
  - path: ${a}?x=1.csv
    csv: {delimiter: ';'}
    tags:
      - name: t
        id: {concatItems: ["it's", 0, "0"]}
        props:
          - {name: a, index: 1, nullable: yes, nullValue: '\N', alternativeIndices: [2], defaultValue: "${b}'"}
          - {name: f, type: double, index: 3}
          - {name: at, type: datetime, index: 4}
          - {name: ts, type: timestamp, index: 5}
"#;
    site.write("job.yaml", &format!("{HEAD}{sources}"));
    site.nebula.run("INSERT VERTEX t(kept) VALUES \"it's10\":(9)");
    site.import().exits(0);
    let expected = [
        r#"t "it's10" ["x",0.12345679104328156,"2024-03-01 02:00:00.000000",16,5]"#,
        r#"t "it's20" ["${b}'",1.0,"2024-03-01 10:00:00.000000",60,5]"#,
    ];
    assert_eq!(site.graph(), expected);
}

#[test]
fn filters_mean_what_they_do_in_go() {
    let long = vec![r#"Record[1] == "z""#; 100].join(" or ") + r#" or Record[0] == "2""#;
    let filters = [
        (r#"Record[2] < "5""#, "2"),
        ("int(Record[2]) < 8 and not (Record[0] == '3')", "1"),
        (r#"Record[1] in ["Ann", 'it\'s'] && true"#, "13"),
        (r#"Record[1] not in ["Ann"] and Record[1] not contains "'""#, "2"),
        (r#"Record[1] startsWith "A" || Record[1] endsWith "\u00e9""#, "12"),
        (r#"Record[1] matches "^\\w+$""#, "1"),
        ("len(Record[1]) == 4", "23"),
        ("int(Record[2]) / 2 == 3.5 or -float(Record[2]) * 2 + 1 == -19", "123"),
        ("int(Record[2]) % 4 in 2..2", "2"),
        (r#"Record[0] + Record[2] == "17" ? false : abs(1 - 2) > 0"#, "23"),
        (r#"Record[3] != "" && int(Record[3]) > 1"#, "3"),
        (&long, "2"),
    ];
    let schema: String = (0..filters.len()).map(|tag| format!("CREATE TAG t{tag}();")).collect();
    let site = Site::with_schema("INT64", &schema);
    let tag = |(tag, (filter, _)): (usize, &(&str, &str))| {
        format!("      - {{name: t{tag}, id: {{type: INT}}, filter: {{expr: {}}}}}\n", Value::from(*filter))
    };
    site.write("a.csv", "1,Ann,7,1\n2,Zoé,10,\n3,it's,7,2\n");
    let tags: String = filters.iter().enumerate().map(tag).collect();
    site.write("job.yaml", &format!("{HEAD}sources:\n  - path: a.csv\n    tags:\n{tags}"));
    site.import().exits(0).prints("Records{Finished: 3, Failed: 0,");
    for (tag, (filter, kept)) in filters.iter().enumerate() {
        let ids: String = site.nebula.vertices(&format!("t{tag}")).iter().map(|vertex| vertex.id.to_string()).collect();
        assert_eq!(ids, *kept, "{filter}");
    }
}

#[test]
fn modes_apply_in_the_order_of_the_job() {
    let site = Site::with_schema("INT64", "CREATE TAG a(n int, m int); CREATE TAG b(); CREATE EDGE e(n int)");
    site.write("all.csv", "1,2,3\n2,1,4\n");
    site.write("one.csv", "1,2,9\n");
    let sources = "sources:
  - path: all.csv
    tags:
      - {name: a, id: &id {type: INT}, props: [&n {name: n, type: INT, index: 2}, {name: m, type: INT, index: 2}]}
      - {name: b, id: *id}
    edges:
      - &e {name: e, src: {id: *id}, dst: {id: {type: INT, index: 1}}, props: [*n]}
      - {<<: *e, rank: {index: 2}}
  - path: one.csv
    tags: [{name: a, mode: update, id: *id, props: [*n]}, {name: b, mode: DELETE, id: *id}]
    edges: [{<<: *e, mode: DELETE}]
";
    site.write("job.yaml", &format!("{HEAD}{sources}"));
    site.import().exits(0).prints("Records{Finished: 3, Failed: 0,").prints("Processed{Finished: 11, Failed: 0,");
    assert_eq!(site.graph(), ["a 1 [9,3]", "a 2 [4,4]", "b 2 []", "e 1>2@3 [3]", "e 2>1@0 [4]", "e 2>1@4 [4]"]);
}

#[test]
fn hooks_run_round_the_load_and_a_plan_runs_none() {
    let site = Site::new();
    let hooks = "  statsInterval: 20ms
  hooks:
    before:
      - {statements: ['CREATE SPACE $SPACE(vid_type=INT64)'], wait: 300ms}
      - {statements: ['USE $SPACE; CREATE TAG person(name string, age int)', ''], wait: 1h}
    after:
      - statements: ['USE $SPACE; UPDATE VERTEX ON person 1 SET age = 2']
";
    site.write("people.csv", "1,a,1\n2,b,x\n");
    site.write("job.yaml", &format!("{HEAD}{hooks}{PEOPLE}"));
    site.run("plan job.yaml").exits(0).prints("person");
    assert!(site.nebula.reader().is_none());
    site.import().exits(1).prints("s ... 0.00%(0 B/12 B) Records{Finished: 0,");
    assert_eq!(site.graph(), [r#"person 1 ["a",2]"#]);
    site.import().exits(1).says("job.yaml:7:").prints("failed to execute");
}

#[test]
fn a_job_can_be_only_hooks() {
    let site = people("");
    site.write(
        "job.yaml",
        &format!("{HEAD}  hooks: {{before: [{{statements: ['INSERT VERTEX person() VALUES 1:()']}}]}}\n"),
    );
    site.run("plan job.yaml").exits(0);
    site.import().exits(0);
    assert_eq!(site.graph(), ["person 1 [null,null]"]);
}

#[test]
fn what_the_schema_lacks_is_not_created() {
    let site = people("1,a,1\n");
    for (old, new) in [("name: age", "name: aeg"), ("name: person", "name: persn"), ("$SPACE", "other")] {
        site.write("job.yaml", &format!("{HEAD}{PEOPLE}").replace(old, new));
        site.import().exits(1).says(new.trim_start_matches("name: ")).says("job.yaml:");
    }
    assert_eq!(site.graph(), [""; 0]);
}

#[test]
fn the_log_goes_where_the_job_says() {
    let site = people("1,a,1\n");
    let log = "log: {console: false, files: [logs/a.log], fields: [{key: team, value: 7}]}\n";
    site.write("job.yaml", &format!("{HEAD}{log}{PEOPLE}"));
    assert_eq!([site.import().exits(0).out, site.import().exits(0).out], ["", ""]);
    let lines: Vec<Value> = site.read("logs/a.log").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((lines.len(), &lines[1]["level"], &lines[1]["team"]), (6, &"info".into(), &7.into()));
    assert!(lines[1]["msg"].as_str().unwrap().contains(" 0s 100.00%(6 B/6 B) Records{Finished: 1, Failed: 0, Rate: "));
    let requests =
        lines[1]["msg"].as_str().unwrap().split_once("Requests{Finished: 1, Failed: 0, Latency: ").unwrap().1;
    assert!(!requests.starts_with('0'), "{requests}");
    site.write("job.yaml", &format!("{HEAD}log: {{level: ERROR}}\n{PEOPLE}"));
    assert_eq!(site.import().exits(0).out, "");
    site.write("job.yaml", &format!("{HEAD}log: {{files: [people.csv]}}\n{PEOPLE}"));
    site.import().exits(1).says("is an input of this job");
}

#[test]
fn tls_shows_the_jobs_certificate() {
    let nebula = Nebula::on_stand_in(Config { tls: true, asks_for_certificate: true, ..Config::default() });
    let site = Site { nebula, ..Site::new() };
    let server = site.nebula.stand_in().unwrap();
    std::fs::copy(server.ca_file().unwrap(), site.path("ca.pem")).unwrap();
    site.write("client.pem", server.certificate().unwrap());
    site.write("people.csv", "1,a,1\n");
    let schema = "CREATE SPACE $SPACE(vid_type=INT64); USE $SPACE; CREATE TAG person(name string, age int)";
    let job = |files: &str| {
        let head = HEAD.replace("user:", &format!("ssl: {{enable: true, caPath: ca.pem{files}}}, user:"));
        site.write("job.yaml", &format!("{head}  hooks: {{before: [{{statements: ['{schema}']}}]}}\n{PEOPLE}"));
        site.run("run job.yaml --retry-for 0s")
    };
    assert_ne!(job("").code, 0);
    job(", certPath: client.pem, keyPath: client.pem").exits(0).prints("Processed{Finished: 1, Failed: 0,");
}
