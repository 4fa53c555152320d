//! The native job file, in YAML or JSON.

mod decode;
mod expand;
mod print;
pub mod tree;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use graphferry_model::{Error, ErrorKind, Place, Result};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::expand::{Expander, Part};
use self::tree::{Entry, Node, Position, Value};
use crate::{Defines, Endpoint, Job, Phase, Settings, secrets};

const MAX_BYTES: u64 = 8 << 20;

const PHASE_KEYS: [&str; 7] = ["source", "target", "before", "vertices", "edges", "tables", "after"];
const SETTING_KEYS: &[&str] = &[
    "mode",
    "dangling",
    "labels",
    "max_rejects",
    "rejects",
    "dead_letters",
    "parallel",
    "rate",
    "rate_during",
    "memory",
    "checkpoint_every",
    "retry_for",
    "wait_for_ends",
    "snapshot_time",
];

/// A graphferry job: where rows come from, what they become, and where they go.
#[derive(Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "graphferry job", extend("patternProperties" = { "^(x-|\\$schema$)": true }))]
struct Document {
    #[serde(flatten)]
    phase: Phase,
    /// Several moves, in order. Each inherits the `source` and `target` at the top of the file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    phases: Vec<Phase>,
    #[serde(flatten)]
    settings: Settings,
}

/// The JSON Schema of job files, for editors.
pub fn json_schema() -> String {
    format!("{:#}\n", SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>().as_value())
}

fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error { kind: ErrorKind::Usage, ..Error::io("read", path, cause) }
}

/// The text of a job file.
pub struct JobFile {
    path: PathBuf,
    text: String,
}

impl JobFile {
    /// Reads a file: UTF-8, or UTF-16 with a byte order mark.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_from(path, File::open(path).map_err(|cause| unreadable(path, cause))?)
    }

    /// Reads such a file once it is open.
    pub fn read_from(path: &Path, file: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(path, cause))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::usage(format!("{} is too large for a job file: over 8 MiB", path.display())));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let file = Self::new(path, text);
        match file.text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
            Some(at) => {
                let before = file.text[..at].split('\n');
                let column = before.clone().next_back().unwrap_or_default().chars().count() + 1;
                let at = Position(before.count() as u64, column as u64);
                Err(file.locate(at.mark(Error::usage("this is not UTF-8 text").help("save the file as UTF-8"))))
            }
            None => Ok(file),
        }
    }

    /// A file whose text is at hand.
    pub fn new(path: impl Into<PathBuf>, text: impl AsRef<str>) -> Self {
        Self { path: path.into(), text: text.as_ref().replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// The file, as the user named it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its text, with `\n` after each line.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The job that the file describes. Variables come from `defines`, then from `environment`.
    pub fn job(&self, defines: &Defines, environment: &dyn Fn(&str) -> Option<String>) -> Result<Job> {
        self.build(defines, environment).map_err(|error| self.locate(error))
    }

    fn build(&self, defines: &Defines, environment: &dyn Fn(&str) -> Option<String>) -> Result<Job> {
        let mut root = Node::parse(&self.text)?;
        let Value::Map(entries) = &mut root.value else {
            return root.at.refuse("this is not a job file", "a job has keys such as `source:` and `target:`");
        };
        entries.retain(|entry| !entry.key.starts_with("x-") && entry.key != "$schema");
        let known = [PHASE_KEYS.as_slice(), &["phases"], SETTING_KEYS].concat();
        if let Some(Entry { key, at, .. }) = entries.iter().find(|entry| !known.contains(&entry.key.as_str())) {
            return Err(at.mark(Error::unknown("key", key, known)));
        }
        let mut expander = Expander { defines, environment, used: BTreeSet::new() };
        expander.expand(&mut root, Part::Phase)?;
        if let Some(name) = defines.keys().find(|name| !expander.used.contains(*name)) {
            let message = format!("-D sets `{name}`, which the job does not use");
            return Err(Error { message, ..Error::unknown("variable", name, &expander.used) });
        }
        let file = std::path::absolute(&self.path)?;
        let job = Job {
            base_dir: file.parent().unwrap_or(&file).to_owned(),
            phases: phases(&root)?,
            settings: only(&root, SETTING_KEYS).decode()?,
            file: Some(file),
        };
        job.check()?;
        Ok(job)
    }

    /// The whole file as one value, with its variables left in.
    pub(crate) fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        Node::parse(&self.text).and_then(|root| root.decode()).map_err(|error| self.locate(error))
    }

    /// Puts back what [`Job::redacted`] removed, as far as the file can still be read.
    pub fn restore_secrets(&self, job: &mut Job, defines: &Defines) {
        fn collect(node: &Node, part: Part, expander: &mut Expander, found: &mut Vec<Endpoint>) {
            match &node.value {
                _ if part == Part::Url => {
                    let mut node = node.clone();
                    found.extend(expander.expand(&mut node, part).and_then(|()| node.decode::<Endpoint>()));
                }
                Value::List(items) => items.iter().for_each(|item| collect(item, part, expander, found)),
                _ => node.entries().iter().for_each(|it| collect(&it.node, part.under(&it.key), expander, found)),
            }
        }
        let Ok(root) = Node::parse(&self.text) else { return };
        let mut written = Vec::new();
        let mut expander = Expander { defines, environment: &|_| None, used: BTreeSet::new() };
        collect(&root, Part::Phase, &mut expander, &mut written);
        job.restore_secrets(&written);
    }

    /// Turns an error's [`Place::Job`] into this file's line and column.
    pub fn locate(&self, error: Error) -> Error {
        let name = self.path.display().to_string();
        match &error.place {
            Some(Place::File { name: unnamed, line, column }) if unnamed.is_empty() => {
                error.clone().at(name, *line, *column)
            }
            Some(Place::Job(path)) => match Node::parse(&self.text) {
                Ok(root) => {
                    let Position(line, column) = root.find(&path_in_file(&root, path));
                    error.at(name, line, Some(column))
                }
                Err(_) => error,
            },
            _ => error,
        }
    }

    /// The line that a place in this file is on, cut short before anything that could be a secret.
    pub fn snippet(&self, place: &Place) -> Option<String> {
        let Place::File { name, line: number, .. } = place else { return None };
        let shown = line(&self.text, *number).filter(|_| *name == self.path.display().to_string())?;
        // A secret can go on below its key, further indented.
        let indentation = |line: &str| line.len() - line.trim_start().len();
        let above = self.text.lines().take(*number as usize - 1).filter(|line| !line.trim().is_empty());
        let parent = above.filter(|line| indentation(line) < indentation(shown)).last().unwrap_or_default();
        if secrets::start_in(parent).is_some() && !parent.contains("://") {
            return None;
        }
        let (safe, rest) = shown.split_at(secrets::start_in(shown).unwrap_or(shown.len()));
        Some(format!("{safe}{}", if rest.is_empty() { "" } else { "…" }))
    }
}

/// The line of this number, counted from 1.
fn line(text: &str, number: u64) -> Option<&str> {
    text.lines().nth(usize::try_from(number).ok()?.checked_sub(1)?)
}

/// A map with only some of its keys.
fn only(map: &Node, keys: &[&str]) -> Node {
    let kept = map.entries().iter().filter(|entry| keys.contains(&entry.key.as_str()));
    Node { at: map.at, value: Value::Map(kept.cloned().collect()) }
}

fn phases(root: &Node) -> Result<Vec<Phase>> {
    let top: Phase = only(root, &PHASE_KEYS).decode()?;
    let Some(listed) = root.get("phases") else { return Ok(vec![top]) };
    if let Some(Entry { key, at, .. }) = only(root, &PHASE_KEYS[2..]).entries().first() {
        return at.refuse(format!("`{key}` cannot be beside `phases`"), "move it into a phase");
    }
    let mut phases: Vec<Phase> = listed.node.decode()?;
    if phases.is_empty() {
        return listed.at.refuse("`phases` is empty", "add a phase, or remove the key");
    }
    for phase in &mut phases {
        phase.source = phase.source.take().or_else(|| top.source.clone());
        if phase.target.is_empty() {
            phase.target = top.target.clone();
        }
    }
    Ok(phases)
}

/// Where the file has what the job has at `path`: a single phase can be listed, and keys inherited.
fn path_in_file(root: &Node, path: &str) -> String {
    let Some(Value::List(phases)) = root.get("phases").map(|entry| &entry.node.value) else { return path.to_owned() };
    let numbered = path.strip_prefix("phases[").and_then(|rest| rest.split_once(']'));
    let (index, rest) =
        numbered.map_or((0, path), |(at, rest)| (at.parse().unwrap_or(0), rest.trim_start_matches('.')));
    let key = rest.split(['.', '[']).next().unwrap_or_default();
    let inherited = root.get(key).is_some() && phases.get(index).is_none_or(|phase| phase.get(key).is_none());
    if inherited { rest.to_owned() } else { format!("phases[{index}].{rest}") }
}
