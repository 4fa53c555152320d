//! The command line of `datax.py`, and the variables that it sets.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use graphferry_dialect::{JOB, Request};
use graphferry_model::{Error, Result};
use regex::{Captures, Regex};

/// The flags that are about the JVM or a cluster.
const IGNORED: [(&str, Option<char>); 4] =
    [("jvm", Some('j')), ("jobid", None), ("mode", Some('m')), ("loglevel", None)];

pub fn command() -> Command {
    let flag = |name| Arg::new(name).long(name).allow_hyphen_values(true);
    Command::new("datax")
        .about("Run a job of DataX or DataWorks")
        .args_override_self(true)
        .arg(Arg::new(JOB).value_name("JOB").value_parser(value_parser!(PathBuf)).help("The job file"))
        .arg(flag("params").short('p').action(ArgAction::Append).help("Variables, as in \"-Dday=20240301 -Dtable=a\""))
        .args(IGNORED.map(|(name, short)| flag(name).short(short).help("Has no effect")))
}

pub fn ignored(flags: &ArgMatches) -> Vec<String> {
    IGNORED.iter().filter(|(name, _)| flags.contains_id(name)).map(|(name, _)| format!("--{name}")).collect()
}

/// The file's text with the values of `${name}` and `$name`, and notes on those that have none. They stay as they are,
/// which templates, Cypher and passwords rely on.
pub fn fill_variables(request: &Request) -> Result<(String, Vec<String>)> {
    let mut values = graphferry_job::Defines::new();
    for params in request.flags.get_many::<String>("params").into_iter().flatten() {
        let malformed =
            || Error::usage("cannot read the value of `-p`").help("write -p \"-Dname=value -Dother='a b'\"");
        for word in shlex::split(params).ok_or_else(malformed)? {
            let definition = word.strip_prefix("-D").ok_or_else(malformed)?;
            let (name, value) = definition.split_once('=').unwrap_or((definition, ""));
            values.insert(name.to_owned(), value.to_owned());
        }
    }
    values.extend(request.defines.clone());
    values.retain(|_, value| !value.trim().is_empty());
    let (text, mut notes) = (request.file.text(), BTreeSet::new());
    if text.contains("stepType") && text.contains("${bizdate}") && !values.contains_key("bizdate") {
        let yesterday = (chrono::Local::now().date_naive() - chrono::Days::new(1)).format("%Y%m%d");
        notes.insert(format!("`${{bizdate}}` is yesterday, {yesterday}, since it is not set"));
        values.insert("bizdate".to_owned(), yesterday.to_string());
    }
    let variable = Regex::new(r"\$\{([\w.]+)\}|\$((?-u:\w)+)").expect("the pattern is valid");
    let text = variable.replace_all(text, |found: &Captures| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        let before = &text[..found.get_match().start()];
        let line = before[before.floor_char_boundary(before.len().saturating_sub(200))..].rsplit('\n').next();
        let line = line.unwrap_or_default().to_lowercase();
        let may_be_secret = ["password", "accesskey", "token"].iter().any(|word| line.contains(word));
        if !values.contains_key(name) && found.get(1).is_some() && name.parse::<u32>().is_err() && !may_be_secret {
            notes.insert(format!("`${{{name}}}` is not set, so it stays as it is written"));
        }
        values.get(name).map_or(&found[0], String::as_str).to_owned()
    });
    Ok((text.into_owned(), notes.into_iter().collect()))
}
