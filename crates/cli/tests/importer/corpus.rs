//! The tool's own jobs. Each runs as it is and converted, and by the tool itself if the environment names it.

use std::collections::BTreeSet;
use std::fs;

use graphferry_testkit::corpus::Corpus;

use crate::{BINARY, Outcome, Site, serve, stores};

const WEB_FILE: &str = "https://raw.githubusercontent.com/vesoft-inc/nebula-importer/master/examples/v2/follow.csv";
const MOCKED: &str = "CREATE SPACE graphName(vid_type=int); USE graphName; \
    CREATE TAG node1(prop1 string, prop2 int, prop3 double); CREATE TAG node2(prop1 string, prop2 int, prop3 double); \
    CREATE EDGE edge1(prop1 string); CREATE EDGE edge2(prop1 string)";

/// Each `basic.string.insert.v3.yaml` gives a property no index, so the tool stores the id in it. Series add the index.
const UNNUMBERED: &str = "type: \"STRING\"\n    - name: Person";

/// Jobs of a folder that run one after another.
struct Series {
    folder: &'static str,
    /// Each with the number of tags and edges that the space then has.
    jobs: &'static [(&'static str, usize)],
    space: &'static str,
}

const fn series(folder: &'static str, jobs: &'static [(&'static str, usize)], space: &'static str) -> Series {
    Series { folder, jobs, space }
}

/// It was written for a mock, and gives two edges the id `a` in a space of numbers.
const WITH_REJECTS: &str = "v4/pkg/cmd/testdata/nebula-importer.v3.yaml";

const INT: &[(&str, usize)] =
    &[("basic.int.insert.v3.yaml", 33), ("basic.int.update.v3.yaml", 33), ("basic.int.delete.v3.yaml", 27)];
const STRING: &[(&str, usize)] =
    &[("basic.string.insert.v3.yaml", 33), ("basic.string.update.v3.yaml", 33), ("basic.string.delete.v3.yaml", 27)];
const WITH_DATA: &[Series] = &[
    series("v4/examples/basic", INT, "basic_int_examples"),
    series("v4/examples/basic", STRING, "basic_string_examples"),
    series("v4/integration-testing/testdata/basic", INT, "basic_int_tests"),
    series("v4/integration-testing/testdata/basic", STRING, "basic_string_tests"),
    series("v4/integration-testing/testdata/cases-int", &[("cases.int.v3.yaml", 14)], "tests_cases_string"),
    series("v4/integration-testing/testdata/cases-string", &[("cases.string.v3.yaml", 124)], "tests_cases_string"),
    series("v4/pkg/cmd/testdata", &[("nebula-importer.v3.yaml", 4)], "graphName"),
    series("v3.4.0/examples/v1", &[("example.yaml", 44)], "importer_test_v1"),
    series("v3.4.0/examples/v2", &[("example.yaml", 138)], "importer_test_v2"),
];

/// These plan, once the files that they name exist.
const WITHOUT_DATA: &[&str] = &[
    "v4/examples/ldbc-snb/ldbc-snb.v3.yaml",
    "v4/pkg/config/testdata/nebula-importer.v3.json",
    "v4/pkg/config/testdata/nebula-importer.v3.yaml",
    "v3.4.0/examples/sf/sf.yaml",
    "v3.4.0/pkg/config/testdata/test-parse-after-period.yaml",
    "v3.4.0/pkg/config/testdata/test-parse-concat-items.yaml",
    "v3.4.0/pkg/config/testdata/test-parse-log-path.yaml",
    "v3.4.0/pkg/config/testdata/test-parse-version.yaml",
];

/// All but the first two fail in the tool too.
const BROKEN: &[(&str, &str)] = &[
    ("v4/examples/basic/basic.string.insert.v3.yaml", "has no `index`"),
    ("v4/integration-testing/testdata/basic/basic.string.insert.v3.yaml", "has no `index`"),
    ("v4/pkg/cmd/testdata/build-failed.yaml", "`spaceName` is missing"),
    ("v4/pkg/cmd/testdata/optimize-failed.yaml", "`spaceName` is missing"),
    ("v3.4.0/pkg/config/testdata/test-parse-no-files.yaml", "has no `files`"),
    ("v3.4.0/examples/v2/example_with_working_dir.yaml", "`building`"),
];

pub fn site() -> Option<(Site, Corpus)> {
    let site = Site::new();
    Corpus::copy("nebula-importer", site.folder.path()).map(|corpus| (site, corpus))
}

/// Points a job at the stand-in, which needs shorter waits and has no settings to update, and fills in templates.
pub fn point(site: &Site, corpus: &Corpus, job: &str, more: &[(&str, &str)]) {
    let (address, web_file) = (site.nebula.address(), serve("follow.csv", site.read("v3.4.0/examples/v2/follow.csv")));
    let usual = [
        ("127.0.0.1:9669", address),
        ("127.0.0.1:0", address),
        ("graphd1:9669,graphd2:9669", address),
        ("192.168.8.142:9669", address),
        (WEB_FILE, &web_file),
        ("UPDATE CONFIGS storage:wal_ttl=", "YIELD "),
        ("UPDATE CONFIGS storage:rocksdb_column_family_options = { disable_auto_compactions = true }", "YIELD 1"),
        ("UPDATE CONFIGS storage:rocksdb_column_family_options = { disable_auto_compactions = false }", "YIELD 1"),
        ("wait: 10s", "wait: 200ms"),
        ("wait: 15s", "wait: 200ms"),
        ("wait: 1ms", "wait: 200ms"),
        ("afterPeriod: 10s", "afterPeriod: 200ms"),
        ("afterPeriod: 8s", "afterPeriod: 200ms"),
        ("statement1", MOCKED),
        ("statement2", "YIELD 1"),
        ("{{ .AfterPeriod }}", "afterPeriod: 1s"),
        ("{{ .ConcatItems }}", "concatItems: [a, 0]"),
        ("{{ .LogPath }}", "logPath: a.log"),
        ("{{ .Version }}", "version: v2"),
    ];
    corpus.point(job, &[more, &usual].concat());
    fs::create_dir_all(corpus.path(job).with_file_name("logs")).unwrap();
}

/// The graph after each job of a series.
fn graphs(Series { folder, jobs, space }: &Series, run: impl Fn(&Site, &str)) -> Option<Vec<Vec<String>>> {
    let (site, corpus) = site()?;
    let after = |(job, _): &(&str, usize)| {
        let job = format!("{folder}/{job}");
        point(&site, &corpus, &job, &[(UNNUMBERED, &UNNUMBERED.replacen('\n', "\n          index: 7\n", 1))]);
        run(&site, &job);
        site.graph_of(space)
    };
    Some(jobs.iter().map(after).collect())
}

fn as_the_tool(site: &Site, job: &str) {
    site.run(&format!("nebula-importer --config {job}")).exits((job == WITH_REJECTS).into());
}

#[test]
fn every_job_is_accounted_for() {
    let Some((_site, corpus)) = site() else { return };
    let loaded = WITH_DATA
        .iter()
        .flat_map(|Series { folder, jobs, .. }| jobs.iter().map(move |(job, _)| format!("{folder}/{job}")));
    let others = WITHOUT_DATA.iter().chain(BROKEN.iter().map(|(job, _)| job)).map(ToString::to_string);
    let listed: BTreeSet<_> = loaded.chain(others).chain(stores::EXAMPLES.map(stores::job)).collect();
    assert_eq!(corpus.files(&[".yaml", ".json"]), Vec::from_iter(listed));
}

#[test]
fn jobs_with_data_run_verify_sync_and_convert() {
    for series in WITH_DATA {
        let code = |job: &str| if job == WITH_REJECTS { 3 } else { 0 };
        let verified = |site: &Site, job: &str| {
            as_the_tool(site, job);
            site.run(&format!("verify {job}")).exits(code(job)).says("no differences");
        };
        let Some(direct) = graphs(series, verified) else { return };
        let sizes: Vec<_> = series.jobs.iter().map(|(job, _)| *job).zip(direct.iter().map(Vec::len)).collect();
        assert_eq!(sizes, series.jobs);
        let synced = graphs(&Series { jobs: &series.jobs[..1], ..*series }, |site, job| {
            site.run(&format!("sync {job}")).exits(code(job));
        });
        assert_eq!(synced.as_deref(), Some(&direct[..1]), "{}", series.folder);
        let converted = graphs(series, |site, job| {
            site.write("native.yaml", &site.run(&format!("convert {job}")).exits(0).out);
            Outcome::of(site.command(BINARY, "run native.yaml").env("GRAPHFERRY_PASSWORD", "nebula")).exits(code(job));
        });
        assert_eq!(converted, Some(direct), "{}", series.folder);
    }
}

#[test]
fn jobs_without_data_plan() {
    let Some((site, corpus)) = site() else { return };
    site.nebula
        .run("CREATE SPACE importer_test(vid_type=FIXED_STRING(9)); USE importer_test; CREATE EDGE choose(grade int)");
    site.nebula.settle();
    for job in WITHOUT_DATA {
        point(&site, &corpus, job, &[]);
        let text = site.read(job);
        for file in text.split([' ', '"', '\n']).filter(|word| word.starts_with("./") && word.ends_with(".csv")) {
            site.write(&format!("{}/{file}", job.rsplit_once('/').unwrap().0), "");
        }
        site.run(&format!("plan {job}")).exits(0).prints("nebula://");
    }
}

#[test]
fn broken_jobs_are_refused() {
    let Some((site, corpus)) = site() else { return };
    for (job, reason) in BROKEN {
        point(&site, &corpus, job, &[]);
        assert_ne!(site.run(&format!("nebula-importer -c {job}")).says(job).says(reason).code, 0);
    }
}

/// Among rows for one element the tool's winner is random, so it gets one source at a time and one connection.
fn by_the_tool(site: &Site, job: &str, tool: &str) {
    // The examples are newer than 4.1.0, which knows no comments.
    let people = site.path(job).with_file_name("person.csv");
    if let Ok(text) = fs::read_to_string(&people) {
        fs::write(people, text.replace("# I'm comment\n", "")).unwrap();
    }
    const SOURCE: &str = "\n  - path:";
    let text = site.read(job).replace("concurrency: 2", "concurrency: 1");
    let (head, sources) = text.split_once(SOURCE).unwrap();
    let without_hooks = head.replace("hooks:", "unknown:").replace("postStart:", "unknown:");
    for (number, source) in sources.split(SOURCE).enumerate() {
        site.write(job, &format!("{}{SOURCE}{source}", if number == 0 { head } else { &without_hooks }));
        let outcome = Outcome::of(&mut site.command(tool, &format!("--config {job}")));
        assert!(outcome.code == 0 || job == WITH_REJECTS, "{source}\n{}{}", outcome.out, outcome.err);
    }
}

/// The edges whose target has a leading zero: the source, the target in octal and in decimal, and the grade.
const OCTAL: [(i64, i64, i64, u8); 6] = [
    (-514, -0o2102, -2102, 6),
    (0, 0o47, 47, 4),
    (512, 0o5102, 5102, 3),
    (512, 0o7101, 7101, 5),
    (513, 0o102, 102, 3),
    (514, 0o2102, 2102, 3),
];

/// What the tool alone stores, and what graphferry alone does.
fn differences(series: &Series, tool: &str) -> Option<Vec<String>> {
    let (ours, theirs) = (graphs(series, as_the_tool)?, graphs(series, |site, job| by_the_tool(site, job, tool))?);
    let only = |side, own: &[String], other: &[String]| -> Vec<_> {
        own.iter().filter(|line| !other.contains(line)).map(|line| format!("{side}: {line}")).collect()
    };
    let pairs = theirs.iter().zip(&ours);
    Some(pairs.flat_map(|(theirs, ours)| [only("tool", theirs, ours), only("ours", ours, theirs)].concat()).collect())
}

#[test]
fn the_tool_leaves_the_same_graphs() {
    for (version, variable) in [("v4", "GRAPHFERRY_TEST_IMPORTER_4"), ("v3", "GRAPHFERRY_TEST_IMPORTER_3")] {
        let Ok(tool) = std::env::var(variable) else {
            graphferry_testkit::skip(&format!("{variable} does not name nebula-importer"));
            continue;
        };
        let Some((site, corpus)) = site() else { return };
        for (job, _) in BROKEN[2..].iter().filter(|(job, _)| job.starts_with(version)) {
            point(&site, &corpus, job, &[]);
            assert_ne!(Outcome::of(&mut site.command(&tool, &format!("--config {job}"))).code, 0, "{job}");
        }
        for series in WITH_DATA.iter().filter(|series| series.folder.starts_with(version)) {
            let Some(differences) = differences(series, &tool) else { return };
            let octal = OCTAL.iter().filter(|_| series.folder.ends_with("v1"));
            let theirs = octal.clone().map(|(from, to, _, grade)| format!("tool: choose {from}>{to}@0 [{grade}]"));
            let ours = octal.map(|(from, _, to, grade)| format!("ours: choose {from}>{to}@0 [{grade}]"));
            assert_eq!(differences, Vec::from_iter(theirs.chain(ours)), "{}", series.folder);
        }
    }
}
