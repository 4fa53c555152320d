//! The format up to version 3.

use crate::{Site, serve};

const HEAD: &str =
    "version: v2\nlogPath: log/a.log\nclientSettings:\n  space: $SPACE\n  connection: {address: 'ADDRESS'}\n";
const TAGS: &str =
    "CREATE TAG a(n int, s string); CREATE TAG b(s string NOT NULL); CREATE TAG other(); CREATE EDGE e(n int)";

fn site(ids: &str, files: &str) -> Site {
    let site = Site::with_schema(ids, TAGS);
    site.write("job.yaml", &format!("{HEAD}files:\n{files}"));
    site
}

#[test]
fn columns_are_in_order_unless_the_job_says() {
    let files = "  - path: v.csv
    limit: 2
    schema: {type: vertex, vertex: {vid: {prefix: p_}, tags: [{name: a, props: [{name: n, type: int}, {name: s, type: string, index: 0}]}, {name: b, props: [{name: s, type: string}]}]}}
  - path: e*.csv
    schema: {type: edge, edge: {name: e, withRanking: true, props: [{name: n, type: int}]}}
";
    let site = site("FIXED_STRING(9)", files);
    site.write("v.csv", "x,1,skipped,one\ny,2,skipped,two\nz,3,skipped,three\n");
    site.write("e1.csv", "x,y,-7,1\n");
    site.write("e2.csv", "x,y,8,2\n");
    site.run("nebula-importer -config=job.yaml").exits(0).prints("e2.csv): Time(").says("Finish import data");
    let expected = [
        r#"a "p_x" [1,"x"]"#,
        r#"a "p_y" [2,"y"]"#,
        r#"b "p_x" ["one"]"#,
        r#"b "p_y" ["two"]"#,
        r#"e "x">"y"@-7 [1]"#,
        r#"e "x">"y"@8 [2]"#,
    ];
    assert_eq!(site.graph(), expected);
    let log = site.read("log/a.log");
    assert!(log.contains("Finished(4), Failed(0), Read Failed(0)") && !log.lines().last().unwrap().contains("(0us)"));
    assert_eq!(site.read("err/v.csv"), "");
}

#[test]
fn each_file_goes_by_its_own_header() {
    let url = serve("e.csv", ":RANK,:DST_VID(int)/n:int,:SRC_VID(hash+int)\n1,2,a\n".to_owned());
    let files = format!(
        "  - {{path: 'v*.csv', csv: {{withHeader: true}}, schema: {{type: vertex}}}}
  - {{path: '{url}', csv: {{withHeader: true}}, schema: {{type: edge, edge: {{name: e}}}}}}\n"
    );
    let site = site("INT64", &files);
    site.write("v1.csv", "\u{feff}\"a.n:int\",:IGNORE,note,:VID(hash+string+A)/b.s\n5,x,y,b\n");
    site.write("v2.csv", ":vid(int),b.s\n\"hash(\"\"a\"\")\",x\n");
    site.write("v3.csv", "");
    site.import().exits(0);
    let expected = [
        "a 5498234120169091963 [5,null]",
        r#"b 4993892634952068459 ["x"]"#,
        r#"b 5498234120169091963 ["b"]"#,
        "e 4993892634952068459>2@1 [2]",
    ];
    assert_eq!(site.graph(), expected);
}

#[test]
fn signs_insert_and_delete_in_order() {
    let site = site("INT64", "  - {path: v.csv, csv: {withHeader: true, withLabel: true}, schema: {type: vertex}}\n");
    site.nebula.run("INSERT VERTEX other() VALUES 1:(), 2:(), 3:(); INSERT EDGE e(n) VALUES 1->2:(0)");
    site.write(
        "v.csv",
        ":LABEL,:VID(int),a.n:int,b.s\n+,1,1,x\n-,1,,\n-,2,,\n+,2,2,y\n+,3,3,z\n,3,4,blank\ndelete,3,,\n",
    );
    site.import().exits(201).prints("Finished(7), Failed(2)");
    assert_eq!(
        site.graph(),
        ["a 2 [2,null]", "a 3 [3,null]", r#"b 2 ["y"]"#, r#"b 3 ["z"]"#, "e 1>2@0 [0]", "other 3 []"]
    );
}

#[test]
fn failed_rows_are_saved_as_they_were_written() {
    let files =
        "  - {path: v.csv, failDataPath: bad, csv: {withHeader: true, delimiter: '|'}, schema: {type: vertex}}\n";
    let site = site("INT64", files);
    let header = ":VID(int)|a.n:int|:IGNORE|b.s\r\n";
    let bad = ["x|1|\"two\r\nlines\"|s\r\n", "3|short\r\n", "4|1|\"open|s\r\n7|y||s\r\n", "6|n/a|unread|s"];
    site.write(
        "v.csv",
        &format!("\r\n{header}1|1|\"a\nb\"|s\r\n{}\r\n{}{}5|1||s\r\n{}", bad[0], bad[1], bad[2], bad[3]),
    );
    let outcome = site.import().exits(201).prints("Finished(5), Failed(3), Read Failed(2)");
    outcome.says("Total 5 lines fail to insert");
    assert_eq!(site.read("bad/v.csv"), format!("\r\n{header}{}\n", bad.concat()));

    let (job, url) = (site.read("job.yaml"), serve("web.csv", format!("{header}1|1||s\n{}", bad[1])));
    site.write("job.yaml", &job.replace("v.csv", &format!("'{url}'")));
    site.import().exits(201);
    assert_eq!(site.read("bad/web.csv"), format!("{header}{}", bad[1]));

    site.write("job.yaml", &job);
    for nothing in ["", header] {
        site.write("v.csv", nothing);
        site.import().exits(0);
    }
    assert_eq!(site.read("bad/v.csv"), "");
    site.write("job.yaml", &site.read("job.yaml").replace("bad", "."));
    site.import().exits(1).says("is an input of this job");
    assert_eq!(site.read("v.csv"), header);
}

#[test]
fn exit_codes_tell_what_went_wrong() {
    let site = site("INT64", "  - {path: v.csv, csv: {withHeader: true}, schema: {type: vertex}}\n");
    site.write("v.csv", ":VID(int),a.n:int\n1,1\n");
    let (job, missing) = (site.read("job.yaml"), serve("other.csv", String::new()).replace("other", "v"));
    let from_web = job.replace("v.csv", &format!("'{missing}'"));
    let plain = "false}, schema: {type: vertex, vertex: {tags: [{name: other}]}}";
    let cases = [
        (job.replace("v.csv", "w.csv"), 1, "job.yaml:7:12"),
        (job.replace("type: vertex", "type: vertx"), 1, "did you mean `vertex`"),
        (job.replace("files:", "files: ]"), 2, "not valid YAML"),
        (from_web.replace("true}, schema: {type: vertex}", plain), 100, "v.csv"),
        (from_web, 100, "v.csv"),
        (job.replace("{address", "{password: wrong, address"), 200, "job.yaml:5:"),
        (job.replace("files:", "  postStart: {commands: NONSENSE}\nfiles:"), 200, "job.yaml:6:"),
    ];
    for (job, code, words) in cases {
        site.write("job.yaml", &job);
        site.import().exits(code).says(words);
    }
    assert_eq!(site.graph(), [""; 0]);
    site.run("nebula-importer --port 5699 --callback x").exits(2).says("no HTTP service");
}
