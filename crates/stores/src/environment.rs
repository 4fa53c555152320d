//! The variables and files in which users keep their credentials.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Environment variables that are set and not empty.
pub struct Environment(pub HashMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let texts =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(texts.filter(|(_, value)| !value.is_empty()).collect())
    }

    /// The first of these that is set.
    pub fn any(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.0.get(*name)).cloned()
    }

    /// Those whose names start so, with the names in lower case.
    pub fn starting_with(&self, prefix: &str) -> impl Iterator<Item = (String, &String)> {
        self.0
            .iter()
            .filter(move |(name, _)| name.starts_with(prefix))
            .map(|(name, value)| (name.to_lowercase(), value))
    }

    /// A file in the user's home folder.
    pub fn at_home(&self, path: &str) -> Option<PathBuf> {
        self.any(&["HOME", "USERPROFILE"]).map(|home| Path::new(&home).join(path))
    }
}

/// The settings in one section of an INI file, with the names in lower case. A missing file has none.
pub fn section(file: Option<PathBuf>, wanted: &str) -> HashMap<String, String> {
    let text = file.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    let heading = |line: &str| Some(line.strip_prefix('[')?.split_once(']')?.0.trim() == wanted);
    let lines = text.lines().map(str::trim).skip_while(|line| heading(line) != Some(true)).skip(1);
    let settings = lines.take_while(|line| heading(line).is_none()).filter_map(|line| line.split_once('='));
    settings.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned())).collect()
}
