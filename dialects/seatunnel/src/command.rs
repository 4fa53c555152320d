//! The command line of `seatunnel.sh`.

use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};
use graphferry_dialect::{JOB, Request, hocon};
use graphferry_job::Defines;
use graphferry_model::{Error, Result};

/// The flags that change nothing here, and whether each takes a value.
const IGNORED: [(&str, bool); 6] =
    [("master", true), ("name", true), ("cluster", true), ("set-job-id", true), ("close-job", true), ("async", false)];

/// The flags that cannot work, whether each takes a value, and what to do instead.
const REFUSED: [(&str, bool, &str); 7] = [
    ("savepoint", true, "send the run SIGTERM, which saves a checkpoint"),
    ("cancel-job", true, "send the run SIGTERM"),
    ("job-id", true, "a run prints its own progress"),
    ("metrics", true, "use `graphferry run` with --metrics or --report"),
    ("list", false, "runs are listed in .graphferry/runs"),
    ("encrypt", false, "keep secrets in environment variables, and write ${NAME}"),
    ("decrypt", false, "a job with `shade.identifier = base64` runs as it is"),
];

pub fn command() -> Command {
    let flag = |name: &'static str, takes_value| {
        Arg::new(name).long(name).action(if takes_value { ArgAction::Set } else { ArgAction::SetTrue })
    };
    let others = IGNORED.into_iter().chain(REFUSED.map(|(name, takes_value, _)| (name, takes_value)));
    Command::new("seatunnel")
        .about("Run a job of SeaTunnel")
        .arg(Arg::new(JOB).short('c').long("config").value_parser(value_parser!(PathBuf)).help("The job file"))
        .arg(flag("variable", true).short('i').action(ArgAction::Append).help("Set variables: NAME=VALUE,…"))
        .arg(flag("check", false).help("Check the job, and show its plan"))
        .arg(flag("restore", true).short('r').help("Go on with the run of this name; for a job id, with the latest"))
        .args(others.map(|(name, takes_value)| flag(name, takes_value).hide(true)))
}

/// Spells out the short flags of those that only a cluster needs.
pub fn respell(arguments: Vec<String>) -> Vec<String> {
    let long = |argument: String| match argument.as_str() {
        "-m" | "-e" | "--deploy-mode" => "--master".to_owned(),
        "-n" => "--name".to_owned(),
        "-cn" => "--cluster".to_owned(),
        "-cj" => "--close-job".to_owned(),
        "-s" => "--savepoint".to_owned(),
        "-can" => "--cancel-job".to_owned(),
        "-j" => "--job-id".to_owned(),
        "-l" => "--list".to_owned(),
        _ => argument.strip_prefix("--deploy-mode=").map_or(argument.clone(), |mode| format!("--master={mode}")),
    };
    arguments.into_iter().map(long).collect()
}

/// What the flags ask for.
pub struct Flags {
    pub variables: Defines,
    pub only_checks: bool,
    /// The name of the run to go on with; empty for the latest.
    pub restore: Option<String>,
    pub ignored: Vec<String>,
}

impl Flags {
    pub fn read(Request { flags, defines, .. }: &Request) -> Result<Self> {
        let is_given = |name: &str| flags.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
        if let Some((name, _, help)) = REFUSED.into_iter().find(|(name, ..)| is_given(name)) {
            return Err(Error::usage(format!("graphferry has no --{name} for SeaTunnel")).help(help));
        }
        let mut variables =
            hocon::variables(flags.get_many::<String>("variable").into_iter().flatten().map(|it| &**it))?;
        variables.extend(Defines::clone(defines));
        let run = |id: &String| if id.bytes().all(|byte| byte.is_ascii_digit()) { String::new() } else { id.clone() };
        Ok(Self {
            variables,
            only_checks: flags.get_flag("check"),
            restore: flags.get_one("restore").map(run),
            ignored: IGNORED.iter().filter(|(name, _)| is_given(name)).map(|(name, _)| format!("--{name}")).collect(),
        })
    }
}
