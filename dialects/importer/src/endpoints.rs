//! Users' hosts and paths as endpoints, in which no character of theirs has a meaning of ours.

use std::path::{Path, PathBuf};

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, escape};
use graphferry_model::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::values;

const IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'*').remove(b'~');

/// A path of the job, from its folder.
pub fn resolve(folder: &Path, path: &str) -> PathBuf {
    folder.join(path).components().collect()
}

/// A pattern of Go's as one of ours, in which `**` would reach into folders.
pub fn pattern(path: &str) -> String {
    let mut pattern = path.replace("[^", "[!");
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    pattern
}

/// A local file or pattern.
pub fn local(path: &Path) -> Endpoint {
    let path = path.to_string_lossy();
    if path.contains('?') { remote("file", "", &path) } else { Endpoint::new(escape(&path)) }
}

/// The files that a local path stands for, in order.
pub fn matches(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.to_owned()];
    }
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let found = glob::glob_with(&path.to_string_lossy(), options).into_iter().flatten().flatten();
    found.filter(|path| path.is_file()).collect()
}

pub fn remote(scheme: &str, host: &str, path: &str) -> Endpoint {
    Endpoint::new(format!("{scheme}://{host}/{}", utf8_percent_encode(path.trim_start_matches('/'), IN_PATH)))
}

/// A bucket, a host or several, with or without ports.
pub fn hosts(block: Block, key: &str) -> Result<Option<String>> {
    let is_allowed = |character: char| character.is_alphanumeric() || "-_.:,[]".contains(character);
    match values::word(block, key)?.map(|text| text.replace(' ', "")) {
        Some(hosts) if !hosts.chars().all(is_allowed) => block.refuse(
            key,
            format!("`{key}` holds more than a name and a port"),
            "leave out any scheme, login or path",
        ),
        hosts => Ok(hosts),
    }
}

/// The endpoint with those of the options that the block gives, each as our name and its own.
pub fn with_options(endpoint: Endpoint, block: Block, names: &[(&str, &str)]) -> Result<Endpoint> {
    names.iter().try_fold(endpoint, |endpoint, (option, key)| {
        Ok(values::word(block, key)?.into_iter().fold(endpoint, |endpoint, value| endpoint.with(option, value)))
    })
}

/// A space, whose schema is the user's to make. Times with no zone are the server's.
pub fn space(scheme: &str, hosts: &str, name: &str, user: &str, password: &str) -> Endpoint {
    remote(scheme, hosts, name)
        .with("user", user)
        .with("password", password)
        .with("create", false)
        .with("time_zone", "server")
}
