//! The one list of dialects, and the command lines of their tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, value_parser};
use graphferry_dialect::{Dialect, JOB};
use graphferry_job::JobFile;

const DIALECTS: &[&dyn Dialect] = &[
    &graphferry_importer::Importer,
    &graphferry_exchange::Exchange,
    &graphferry_loader::Loader,
    &graphferry_seatunnel::SeaTunnel,
    &graphferry_datax::DataX,
];

/// What `--dialect` takes.
pub fn names() -> impl Iterator<Item = &'static str> {
    DIALECTS.iter().map(|dialect| dialect.name()).chain(["native"])
}

/// The part of the help that lists the tools.
pub fn help() -> String {
    let names: Vec<_> = DIALECTS.iter().map(|dialect| dialect.name()).collect();
    format!("Other tools' command lines:\n  graphferry TOOL [ITS FLAGS], where TOOL is {}", names.join(", "))
}

/// The dialect of this name, or else the one that the file looks like. `None` is the native one.
pub fn choose(name: Option<&str>, file: &JobFile) -> Option<&'static dyn Dialect> {
    DIALECTS
        .iter()
        .copied()
        .find(|dialect| name.map_or_else(|| dialect.recognises(file), |name| name == dialect.name()))
}

/// Reads a tool's own flags, beside which `--report` and `--state-dir` work too.
pub fn parse_flags(dialect: &dyn Dialect, flags: Vec<String>) -> Result<ArgMatches, clap::Error> {
    let ours =
        |name, value, help| Arg::new(name).long(name).value_name(value).help(help).value_parser(value_parser!(PathBuf));
    let command = dialect.command().no_binary_name(true).bin_name(dialect.name()).args([
        ours("report", "FILE", "Write graphferry's report to this file as JSON"),
        ours("state-dir", "DIR", "Where runs keep their checkpoints and rejects [default: .graphferry]"),
    ]);
    command.try_get_matches_from(dialect.respell(flags))
}

/// The tool that a command line is for, and its arguments.
pub fn called(arguments: &[OsString]) -> Option<(&'static dyn Dialect, &[OsString])> {
    // A run suggests these under the name that it was started by.
    if arguments.get(1).is_some_and(|word| word == "resume" || word == "replay") {
        return None;
    }
    arguments.iter().take(2).enumerate().find_map(|(index, word)| {
        let word = if index == 0 { Path::new(word).file_name()? } else { word }.to_str()?;
        let dialect = DIALECTS.iter().find(|it| it.name() == word || it.aliases().contains(&word))?;
        Some((*dialect, &arguments[index + 1..]))
    })
}

/// A command line that was written for another tool.
pub struct ToolCall {
    pub dialect: &'static dyn Dialect,
    pub flags: ArgMatches,
    pub job: PathBuf,
}

impl ToolCall {
    /// The call, if the program is linked under a tool's name or has that name as its first argument.
    pub fn parse(arguments: Vec<OsString>) -> Option<Result<Self, clap::Error>> {
        let (dialect, rest) = called(&arguments)?;
        let flags: Option<_> = rest.iter().map(|flag| flag.to_str().map(str::to_owned)).collect();
        let flags = flags.ok_or_else(|| clap::Error::new(ErrorKind::InvalidUtf8));
        Some(flags.and_then(|flags| parse_flags(dialect, flags)).and_then(|flags| {
            let missing = || dialect.command().error(ErrorKind::MissingRequiredArgument, "no job file is named");
            Ok(Self { job: flags.get_one(JOB).cloned().ok_or_else(missing)?, dialect, flags })
        }))
    }

    /// The value of one of our own flags.
    pub fn path(&self, flag: &str) -> Option<PathBuf> {
        self.flags.get_one(flag).cloned()
    }
}
