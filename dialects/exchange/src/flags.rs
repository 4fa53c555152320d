//! The tool's command line, and that of `spark-submit` around it.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Command};
use graphferry_dialect::JOB;

const CLASS: &str = "com.vesoft.nebula.exchange.Exchange";

/// The options of `spark-submit` that shape only its cluster.
pub const CLUSTER_OPTIONS: [&str; 19] = [
    "archives",
    "deploy-mode",
    "driver-class-path",
    "driver-cores",
    "driver-library-path",
    "driver-memory",
    "exclude-packages",
    "executor-cores",
    "executor-memory",
    "jars",
    "master",
    "name",
    "num-executors",
    "packages",
    "proxy-user",
    "py-files",
    "queue",
    "repositories",
    "total-executor-cores",
];

/// Its options that stand for a setting of Spark.
pub const SETTING_OPTIONS: [(&str, &str); 4] = [
    ("files", "spark.files"),
    ("driver-java-options", "spark.driver.extraJavaOptions"),
    ("principal", "spark.kerberos.principal"),
    ("keytab", "spark.kerberos.keytab"),
];

const SPARK_SWITCHES: [&str; 2] = ["verbose", "supervise"];

pub fn command(name: &'static str) -> Command {
    let value = |name, short, value, help| Arg::new(name).long(name).short(short).value_name(value).help(help);
    let switch = |name, short, help| Arg::new(name).long(name).short(short).action(ArgAction::SetTrue).help(help);
    let of_spark = |name| Arg::new(name).long(name).hide(true).allow_hyphen_values(true).action(ArgAction::Append);
    Command::new(name)
        .about("Runs a job of NebulaGraph Exchange, without Spark")
        .after_help("The options and the jar of spark-submit can come first.")
        .disable_help_flag(true)
        .args([
            value("config", 'c', "FILE", "The job file").id(JOB).value_parser(job_file),
            switch("dry", 'D', "Check the job against both ends, and write nothing"),
            value("reload", 'r', "PATH", "Run the statements in Exchange's error files, in place of the job"),
            switch("variable", 'v', "Take each `path` of the job as a name that --param gives"),
            value("param", 'p', "NAME=PATH,...", "The paths for --variable"),
            switch("hive", 'h', "Accepted; Hive needs no flag"),
            switch("directly", 'd', "Accepted; it has no effect"),
            Arg::new("help").long("help").action(ArgAction::Help).help("Print help"),
            of_spark("class").value_parser([CLASS]),
            of_spark("conf"),
            of_spark("properties-file"),
        ])
        .args(CLUSTER_OPTIONS.into_iter().chain(SETTING_OPTIONS.map(|(name, _)| name)).map(of_spark))
        .args(SPARK_SWITCHES.map(|name| Arg::new(name).long(name).hide(true).action(ArgAction::SetTrue)))
}

fn job_file(path: &str) -> Result<PathBuf, &'static str> {
    match path.strip_prefix("file://") {
        None if path.contains("://") && !path.starts_with("hdfs://") => Err("the job file must be local or on HDFS"),
        local => Ok(local.unwrap_or(path).into()),
    }
}

/// Drops the jar. Before it, `-c` and `-v` are Spark's; after it, the job file can be one that `--files` ships.
pub fn respell(mut arguments: Vec<String>) -> Vec<String> {
    let mut options = Vec::new();
    let mut jar = 0;
    while let Some(option) = arguments.get(jar).filter(|word| word.starts_with('-')) {
        options.push(jar);
        let is_switch = option == "-v" || SPARK_SWITCHES.contains(&option.trim_start_matches('-'));
        jar += if is_switch || option.contains('=') { 1 } else { 2 };
    }
    if !arguments.get(jar).is_some_and(|word| word.ends_with(".jar")) {
        return arguments;
    }
    let mut files = String::new();
    for at in options {
        match arguments[at].as_str() {
            "-c" => arguments[at] = "--conf".to_owned(),
            "-v" => arguments[at] = "--verbose".to_owned(),
            "--files" => files.clone_from(&arguments[at + 1]),
            other => files = other.strip_prefix("--files=").map_or(files, str::to_owned),
        }
    }
    arguments.remove(jar);
    let job = (jar + 1..arguments.len()).find(|at| matches!(arguments[at - 1].as_str(), "-c" | "--config"));
    if let Some((at, path)) = job.and_then(|at| Some((at, shipped(&files, &arguments[at])?))) {
        arguments[at] = path.to_owned();
    }
    arguments
}

/// The file among `--files` that a cluster would see under this name.
pub fn shipped<'a>(files: &'a str, name: &str) -> Option<&'a str> {
    files.split(',').find_map(|file| {
        let (path, alias) = file.split_once('#').map_or((file, None), |(path, alias)| (path, Some(alias)));
        let seen = alias.or_else(|| Path::new(path).file_name()?.to_str())?;
        (seen == name.trim_start_matches("./")).then(|| path.trim_start_matches("file://"))
    })
}
