//! The loader's command line.

use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use graphferry_dialect::{JOB, stores};
use graphferry_job::{Dangling, Endpoint, RejectBudget, Settings};
use graphferry_model::{Error, Result};

use crate::Remarks;
use crate::structs::Element;

const TEXTS: [(&str, Option<char>, &str); 9] = [
    ("schema", Some('s'), "A Groovy script that declares the schema"),
    ("graph", Some('g'), "The graph [default: hugegraph]"),
    ("graphspace", None, "Its graph space [default: DEFAULT]"),
    ("host", Some('h'), "The server [default: localhost]"),
    ("protocol", None, "http or https"),
    ("username", None, "The user [default: the graph's name]"),
    ("password", None, "The user's password"),
    ("token", None, "A token, or the password as loaders before 1.7 take it"),
    ("trust-store-file", None, "The certificates to trust, in PEM form"),
];
const SWITCHES: [(&str, &str); 6] = [
    ("clear-all-data", "Delete the graph's elements and schema first"),
    ("check-vertex", "Reject edges whose ends are missing"),
    ("incremental-mode", "Go on with an interrupted run, or load only new and changed files"),
    ("failure-mode", "Load only the rows that were rejected"),
    ("dry-run", "Check the job and its data, and write nothing"),
    ("print-progress", "Print the numbers of vertices and edges [default: true]"),
];
const BUDGETS: [&str; 3] = ["max-read-errors", "max-parse-errors", "max-insert-errors"];

/// These change nothing in the data.
const IGNORED: &str = "batch-size batch-insert-threads single-insert-threads max-conn max-conn-per-route parallel-count \
    parser-threads scatter-sources shutdown-timeout retry-times retry-interval batch-failure-fallback test-mode \
    trust-store-password pd-token route-type cluster backend serializer scheduler-type cdc-flush-interval \
    cdc-sink-parallelism vertex-partitions edge-partitions vertex-table-name edge-table-name hbase-zk-quorum \
    hbase-zk-port hbase-zk-parent";

const BY_REST: &str = "name a server's REST API with `-h` and `-p`";
const FEWER_FILES: &str = "name fewer files in the mapping file, or set `skip`";
/// Each flag that we cannot honour, with the value that asks for nothing, and what to do instead.
const REFUSED: [(&str, &str, &str); 10] = [
    ("restore", "false", "copy a graph with `graphferry copy hugegraph://… hugegraph://…`"),
    ("use-prefilter", "false", "leave it out; the last row of a vertex then wins"),
    ("start-file", "0", FEWER_FILES),
    ("end-file", "-1", FEWER_FILES),
    ("vertex-edge-limit", "-1", "leave it out, or filter the edges in a native job's `query`"),
    ("short-id", "", "use `ids: assigned` in a native job"),
    ("direct", "false", BY_REST),
    ("sink-type", "true", BY_REST),
    ("pd-peers", "", BY_REST),
    ("meta-endpoints", "", BY_REST),
];

/// Which rows a run loads.
pub enum WorkMode {
    Normal,
    /// With a file of the loader's own progress, if it has left one.
    Incremental(Option<PathBuf>),
    Failure,
}

pub fn command(name: &'static str) -> Command {
    let flag = |name: &'static str| Arg::new(name).long(name).allow_hyphen_values(true);
    let switch = |name| flag(name).value_name("true|false").value_parser(BoolishValueParser::new());
    let number = |name| flag(name).value_name("N").value_parser(value_parser!(u64).range(1..));
    let budget = |name| flag(name).value_name("N").value_parser(value_parser!(i64).range(-1..));
    let hidden = IGNORED.split_whitespace().chain(REFUSED.map(|(name, ..)| name));
    Command::new(name)
        .about("Runs a job of hugegraph-loader")
        .disable_help_flag(true)
        .args_override_self(true)
        .arg(Arg::new(JOB).short('f').long("file").value_parser(value_parser!(PathBuf)).help("The mapping file"))
        .args(
            TEXTS.map(|(name, short, help)| {
                flag(name).short(short).short_alias((name == "host").then_some('i')).help(help)
            }),
        )
        .arg(flag("port").short('p').value_parser(value_parser!(u16).range(1..)).help("Its port [default: 8080]"))
        .args(SWITCHES.map(|(name, help)| switch(name).hide_possible_values(true).help(help)))
        .args(BUDGETS.map(|name| budget(name).help("Fewer bad rows than this still count as success")))
        .arg(number("max-read-lines").help("The most rows to read, in a job with one text file"))
        .arg(number("timeout").help("Seconds to wait for the server [default: 60]"))
        .args([number("clear-timeout").hide(true), switch("create-graph").hide(true)])
        .args(hidden.map(|name| flag(name).hide(true)))
        .arg(Arg::new("help").long("help").action(ArgAction::Help).help("Print this"))
}

#[derive(Clone, Copy)]
pub struct Flags<'a>(pub &'a ArgMatches);

impl<'a> Flags<'a> {
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.0.get_one::<String>(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn flag(self, name: &str) -> Option<bool> {
        self.0.get_one(name).copied()
    }

    pub fn is_on(self, name: &str) -> bool {
        self.flag(name) == Some(true)
    }

    /// Refuses what we cannot honour, and notes what has no effect.
    pub fn review(self, remarks: &mut Remarks) -> Result<()> {
        for (name, idle, help) in REFUSED {
            if self.text(name).is_some_and(|value| !value.eq_ignore_ascii_case(idle)) {
                return Err(Error::usage(format!("graphferry does not have `--{name}`")).help(help));
            }
        }
        let given = IGNORED.split_whitespace().filter(|name| self.0.contains_id(name));
        given.for_each(|name| remarks.ignore(format!("--{name}")));
        remarks
            .notes
            .extend(self.is_on("create-graph").then(|| "the graph is not created, so it must exist".to_owned()));
        Ok(())
    }

    pub fn work_mode(self, job: &Path, remarks: &mut Remarks) -> Result<WorkMode> {
        // After the graph is cleared, either mode would leave most of it missing.
        let given: Vec<_> =
            ["incremental-mode", "failure-mode", "clear-all-data"].into_iter().filter(|it| self.is_on(it)).collect();
        let mode = match given[..] {
            [first, second, ..] => {
                return Err(Error::usage(format!("`--{first}` does not go with `--{second}`")).help("leave one out"));
            }
            ["incremental-mode"] => WorkMode::Incremental(own_progress(job)),
            ["failure-mode"] => WorkMode::Failure,
            _ => return Ok(WorkMode::Normal),
        };
        remarks.notes.push(format!("this is the whole job; `--{}` acts only on a run of the mapping file", given[0]));
        Ok(mode)
    }

    pub fn target(self, remarks: &mut Remarks) -> Result<Endpoint> {
        let host = self.text("host").unwrap_or("localhost");
        let (protocol, host) = host.split_once("://").unwrap_or((self.text("protocol").unwrap_or("http"), host));
        let scheme = match protocol.to_lowercase().as_str() {
            "http" => "hugegraph",
            "https" => "hugegraph+s",
            _ => return Err(Error::unknown("protocol", protocol, ["http", "https"])),
        };
        let (graph, port) = (self.text("graph").unwrap_or("hugegraph"), self.0.get_one::<u16>("port").unwrap_or(&8080));
        let path = self.text("graphspace").map_or(graph.to_owned(), |space| format!("{space}/{graph}"));
        let mut target = stores::server(scheme, &format!("{host}:{port}"), &path)?;

        // Before 1.7, `--token` took the password. The server's own tokens are JWTs.
        let is_token = |text: &&str| text.starts_with("eyJ") && text.split('.').count() == 3;
        let token = self.text("token");
        match (self.text("password").or(token.filter(|text| !is_token(text))), token) {
            (Some(password), _) => {
                target = stores::login(target, self.text("username").or(Some(graph)), Some(password))
            }
            (None, Some(token)) => target = target.with("token", token),
            (None, None) => self.text("username").into_iter().for_each(|_| remarks.ignore("--username")),
        }
        let seconds = |name| self.0.get_one::<u64>(name).copied();
        let clearing = self.is_on("clear-all-data").then(|| seconds("clear-timeout").unwrap_or(240));
        if let Some(seconds) = seconds("timeout").max(clearing) {
            target = target.with("timeout", seconds);
        }
        match self.text("trust-store-file") {
            Some(_) if scheme == "hugegraph" => remarks.ignore("--trust-store-file"),
            Some(file) => target = target.with("ca_file", pem_file(file)?.display()),
            None => {}
        }
        Ok(target)
    }

    pub fn settings(self) -> Settings {
        let limits: Vec<i64> = BUDGETS.iter().filter_map(|name| self.0.get_one(name).copied()).collect();
        // The loader stops at the error that reaches a limit.
        let allowed = limits.iter().map(|limit| limit.unsigned_abs().saturating_sub(1)).fold(0, u64::saturating_add);
        let budget = if limits.contains(&-1) { RejectBudget::Percent(100.0) } else { RejectBudget::Rows(allowed) };
        Settings {
            dangling: Some(if self.is_on("check-vertex") { Dangling::Reject } else { Dangling::Allow }),
            max_rejects: (!limits.is_empty()).then_some(budget),
            ..Settings::default()
        }
    }

    /// The loader counts the lines of all inputs together, as its threads happen to read them.
    pub fn limit_lines(self, elements: &mut [Element]) -> Result<()> {
        let Some(lines) = self.0.get_one::<u64>("max-read-lines") else { return Ok(()) };
        if !elements.iter().all(|it| it.input.is_one_text_file && it.mapping.source == elements[0].mapping.source) {
            return Err(Error::usage("`--max-read-lines` works only in a job with one local CSV or TEXT file")
                .help("leave it out, or try the job with `--dry-run true`"));
        }
        for element in elements {
            element.mapping.source = element.mapping.source.take().map(|source| source.with("limit", lines));
        }
        Ok(())
    }
}

/// The loader keeps its progress in a folder that is named after the mapping file.
fn own_progress(job: &Path) -> Option<PathBuf> {
    let files = std::fs::read_dir(job.with_extension("")).ok()?.flatten();
    files.filter(|file| file.file_name().to_string_lossy().starts_with("load-progress")).map(|file| file.path()).max()
}

fn pem_file(file: &str) -> Result<PathBuf> {
    let bytes = std::fs::read(file).map_err(|cause| Error::usage(format!("cannot read {file}: {cause}")))?;
    if !String::from_utf8_lossy(&bytes).contains("-----BEGIN CERTIFICATE-----") {
        return Err(Error::usage(format!("{file} is a Java key store, which graphferry cannot read"))
            .help(format!("name the file that `keytool -list -rfc -keystore {file} > trusted.pem` makes")));
    }
    Ok(std::path::absolute(file)?)
}
