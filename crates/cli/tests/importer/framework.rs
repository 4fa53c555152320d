//! What every dialect gets from the commands.

use serde_json::Value;

use crate::v4::{HEAD, PEOPLE, people};
use crate::{BINARY, Outcome};

#[test]
fn run_detects_the_dialect_and_keeps_its_own_exit_codes() {
    let site = people("1,a,1\n2,b,x\n");
    site.run("run job.yaml").exits(3).prints("Records{Finished: 2, Failed: 1,");
    let report: Value = site.run("run job.yaml --max-rejects 1 --report -").exits(0).out.parse().unwrap();
    assert_eq!((&report["written"], &report["rejected"]), (&1.into(), &1.into()));
    site.run("run job.yaml --dialect native").exits(2).says("unknown key `client`");
    site.run("run job.yaml -D day=1").exits(2).says("no variables");
    site.run("run job.yaml -- --nonsense").exits(2).says("--nonsense");
    site.write("native.yaml", "source: people.csv\ntarget: out.csv\n");
    site.run("run native.yaml --dialect nebula-importer").exits(2).says("native.yaml:1:1").says("`client` is missing");
    site.run("--help").exits(0).prints("nebula-importer");
}

#[test]
fn plan_and_convert_list_what_has_no_effect_and_show_no_secret() {
    let site = people("1,a,1\n");
    site.write("job.yaml", &format!("{HEAD}  batch: 7\n  bacth: 7\n{PEOPLE}"));
    site.run("plan job.yaml").exits(0).prints("no effect: manager.batch, manager.bacth");
    site.run("convert job.yaml").exits(0).says("manager.batch").prints("password: '${GRAPHFERRY_PASSWORD}'");
    assert_eq!(site.graph(), [""; 0]);
    for key in ["password", "passphrase", "keyData", "accessKeySecret", "credentialsJSON"] {
        site.write("job.yaml", &format!("{HEAD}{key}: hush: hush\n"));
        assert!(!site.import().exits(1).says("job.yaml:4:").err.contains("hush"));
    }
}

#[test]
fn the_commands_that_a_linked_program_suggests_work() {
    let site = people("1,a,1\n2,b,x\n");
    let link = site.path("nebula-importer");
    std::os::unix::fs::symlink(BINARY, &link).unwrap();
    let suggestion = |outcome: Outcome| {
        let line = outcome.err.lines().last().unwrap().trim().to_owned();
        Outcome::of(&mut site.command(&link, line.strip_prefix(link.to_str().unwrap()).unwrap()))
    };
    Outcome::of(&mut site.command(&link, "--version")).exits(0).prints("graphferry");
    Outcome::of(&mut site.command(&link, "")).exits(2).says("no job file");

    let hooks = "  hooks: {after: [{statements: ['INSERT VERTEX late() VALUES 9:()']}]}\n";
    site.write("job.yaml", &format!("{HEAD}{hooks}{PEOPLE}"));
    let failed = Outcome::of(&mut site.command(&link, "-c job.yaml --state-dir state --report r.json")).exits(1);
    let report: Value = site.read("r.json").parse().unwrap();
    site.nebula.define("CREATE TAG late()");
    let resumed = suggestion(failed).exits(3).prints("Records{Finished: 2, Failed: 1,");
    let rejects = report["rejects_file"].as_str().unwrap();
    site.write(rejects, &site.read(rejects).replace(r#""x""#, r#""2""#));
    assert_eq!(suggestion(resumed).exits(0).out, "");
    assert_eq!(site.graph(), ["late 9 []", r#"person 1 ["a",1]"#, r#"person 2 ["b",2]"#]);
}
