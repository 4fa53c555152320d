//! The files that a path, folder or pattern stands for.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use graphferry_connector::Context;
use graphferry_model::{Error, Result, suggest};
use graphferry_stores::{Entry, Object, Store};

use super::input::{self, Input};
use super::options::Settings;
use super::store;
use crate::format::{Compression, Format, split_name, unsupported};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Files in natural order.
pub struct Listing {
    pub inputs: Vec<Input>,
    /// The name of the folder that they were found under.
    pub folder: String,
    /// The files that were left out, and may surprise by that.
    pub skipped: Vec<String>,
}

/// Lists files for one source.
pub struct Lister<'a> {
    pub store: &'a Store,
    pub settings: &'a Settings,
    pub context: &'a Context,
}

pub fn is_pattern(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.contains(WILDCARDS) || first_choice(&text).is_some()
}

/// The places of the first `{a,b}` in a pattern: its braces, and the commas between them.
fn first_choice(pattern: &str) -> Option<Vec<usize>> {
    let (mut open, mut is_in_class) = (Vec::new(), false);
    for (at, mark) in pattern.char_indices() {
        match mark {
            '[' | ']' => is_in_class = mark == '[',
            _ if is_in_class => {}
            '{' => open.push(vec![at]),
            ',' => open.last_mut().into_iter().for_each(|marks| marks.push(at)),
            '}' => match open.pop() {
                Some(marks) if marks.len() > 1 => return Some([marks, vec![at]].concat()),
                _ => {}
            },
            _ => {}
        }
    }
    None
}

/// The patterns without choices that a pattern stands for.
fn alternatives(pattern: &str) -> Result<BTreeSet<String>> {
    const MOST: usize = 10_000;
    let (mut open, mut done) = (BTreeSet::from([pattern.to_owned()]), BTreeSet::new());
    while let Some(next) = open.pop_first() {
        match first_choice(&next) {
            Some(marks) => {
                let (before, after) = (&next[..marks[0]], &next[marks[marks.len() - 1] + 1..]);
                open.extend(marks.windows(2).map(|ends| format!("{before}{}{after}", &next[ends[0] + 1..ends[1]])));
            }
            None => drop(done.insert(next)),
        }
        if open.len() + done.len() > MOST {
            return Err(Error::usage(format!("`{pattern}` has over {MOST} alternatives")).help("use `*` for some"));
        }
    }
    Ok(done)
}

/// Files and folders that other programs keep beside data.
fn is_hidden(name: &str, folder: bool) -> bool {
    let marker = name.starts_with('_') && if folder { !name.contains('=') } else { split_name(name).1.is_none() };
    marker || name.starts_with('.') || name.starts_with("~$") || (folder && name.ends_with(".graph"))
}

/// What Spark leaves out besides. Below what a path or pattern names, it enters only partitions.
fn is_hidden_from_spark(name: &str, folder: bool, is_matched: bool) -> bool {
    (name.starts_with('_') || folder && !is_matched) && !name.contains('=') || name.ends_with("._COPYING_")
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// A folder's own name, also where its path ends in `..`.
fn folder_name(folder: &Path, store: &Store) -> String {
    let resolved = || Some(folder.canonicalize().ok().filter(|_| store.is_local())?.file_name()?.into());
    let name = folder.file_name().map(ToOwned::to_owned).or_else(resolved);
    name.map_or_else(|| "files".to_owned(), |name| name.to_string_lossy().into_owned())
}

/// Whether a path is in what the steps of a pattern match, or for a folder, whether something in it can be.
fn fits(steps: &[glob::Pattern], path: &Path, is_folder: bool) -> bool {
    let mut names = path.iter();
    match (steps, names.next()) {
        ([], _) => true,
        (_, None) => is_folder,
        ([step, rest @ ..], _) if step.as_str() == "**" => {
            fits(rest, path, is_folder) || fits(steps, names.as_path(), is_folder)
        }
        ([step, rest @ ..], Some(name)) => {
            step.matches(&name.to_string_lossy()) && fits(rest, names.as_path(), is_folder)
        }
    }
}

impl Lister<'_> {
    pub fn entry(&self, path: &Path) -> Result<Entry> {
        self.store.entry(&self.context.base_dir.join(path))
    }

    /// The folder that holds what `path` stands for.
    pub fn folder(&self, path: &Path) -> Result<PathBuf> {
        Ok(match self.entry(path)? {
            Entry::Folder => path.to_owned(),
            Entry::Missing if is_pattern(path) => {
                // A choice can span several names.
                let has_choice = first_choice(&path.to_string_lossy()).is_some();
                let is_plain = |name: &str| !(name.contains(WILDCARDS) || has_choice && name.contains('{'));
                path.iter().take_while(|name| is_plain(&name.to_string_lossy())).collect()
            }
            _ => path.parent().unwrap_or(path).to_owned(),
        })
    }

    pub fn list(&self, path: &Path) -> Result<Listing> {
        if path == Path::new("-") {
            return self.stream(None, "stdin");
        }
        let root = self.folder(path)?;
        let absolute = self.context.base_dir.join(&root);
        let walk = |patterns: &[Vec<glob::Pattern>]| {
            self.store.walk(&absolute, |path, folder| {
                let name = file_name(path);
                let is_marker = name.starts_with('.') || name == "_SUCCESS";
                let is_hidden = if self.settings.is_binary { is_marker } else { is_hidden(&name, folder) };
                let is_found = |steps: &Vec<_>| {
                    let is_matched = path.iter().count() <= steps.len();
                    fits(steps, path, folder)
                        && !(self.settings.spark && is_hidden_from_spark(&name, folder, is_matched))
                };
                !is_hidden && self.settings.wants(&name, folder) && patterns.iter().any(is_found)
            })
        };
        let entry = self.entry(path)?;
        let (named, is_folder) = (matches!(entry, Entry::File(_)), matches!(entry, Entry::Folder));
        let mut objects = Vec::new();
        match entry {
            Entry::Stream => return self.stream(Some(&self.context.base_dir.join(path)), &file_name(path)),
            Entry::File(_) if !self.settings.wants(&file_name(path), false) => {
                return Err(Error::usage(format!("`{}` is not among the names that are read", self.store.show(path))));
            }
            Entry::File(object) => objects.push(object),
            Entry::Folder => objects = walk(&[Vec::new()])?,
            Entry::Missing if is_pattern(path) => {
                let pattern = path.strip_prefix(&root).unwrap_or(path);
                let steps = |pattern: &String| {
                    let steps = Path::new(pattern).iter().map(|step| match &*step.to_string_lossy() {
                        "**" if self.settings.spark => "*".parse(),
                        step => step.parse(),
                    });
                    steps.collect::<Result<Vec<_>, _>>()
                };
                let patterns: Result<Vec<_>, _> = alternatives(&pattern.to_string_lossy())?.iter().map(steps).collect();
                objects = walk(&patterns.map_err(|cause: glob::PatternError| {
                    Error::usage(format!("`{}` is not a valid pattern: {}", pattern.display(), cause.msg))
                })?)?;
            }
            Entry::Missing => {}
        }
        if objects.is_empty() && !is_folder {
            return Err(self.missing(path));
        }
        objects.sort_by(|a, b| natural(&a.path().to_string_lossy(), &b.path().to_string_lossy()));
        // Only these are opened before the files that are no data have been left out.
        Object::in_order(
            objects.iter().filter(|object| split_name(&file_name(object.path())).2 == Some(Compression::Zip)),
        );
        let mut inputs = Vec::new();
        for object in objects {
            let below = object.path().strip_prefix(&absolute).unwrap_or(object.path()).to_owned();
            let shown = self.store.show(&root.join(&below));
            let shown = Path::new(&shown);
            let mut input = self.input(shown.strip_prefix(".").unwrap_or(shown), &below, object);
            if named {
                self.check_format(&input)?;
            }
            let is_unnamed = input.format.is_none() && input.compression.is_none() && !self.settings.is_tar;
            if named && is_unnamed && self.settings.compression.is_none() {
                input.compression = compression_of(&input.head(4)?);
            }
            inputs.extend(self.unpack(input, named)?);
        }
        let folder = folder_name(&absolute, self.store);
        self.finish(inputs, folder, path, !is_folder)
    }

    /// A stream is kept on disk, since types are inferred before rows are read.
    fn stream(&self, path: Option<&Path>, name: &str) -> Result<Listing> {
        let object = store::spool(&format!("stream-{name}"), self.context, || store::stream(path))?;
        let mut input = Input { name: name.into(), ..self.input(name.as_ref(), name.as_ref(), object) };
        if input.compression.is_none() && self.settings.compression.is_none() {
            input.compression = compression_of(&input.head(4)?);
        }
        self.finish(self.unpack(input, true)?, name.to_owned(), name.as_ref(), true)
    }

    fn input(&self, shown: &Path, below: &Path, object: Object) -> Input {
        let name = file_name(below);
        let (stem, format, compression) = split_name(&name);
        let (mut folders, mut partitions) = (Vec::new(), Vec::new());
        for folder in below.parent().into_iter().flatten().map(|folder| folder.to_string_lossy()) {
            let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
            match folder.split_once('=').filter(|(key, _)| !key.is_empty()) {
                Some((key, "__HIVE_DEFAULT_PARTITION__" | "NULL")) => partitions.push((decode(key), None)),
                Some((key, value)) => partitions.push((decode(key), Some(decode(value)))),
                None => folders.push(folder.into_owned()),
            }
        }
        let compression = self.settings.compression.unwrap_or(compression);
        let (key, stem) = (shown.to_string_lossy().into_owned(), stem.to_owned());
        let name = if self.store.is_local() { &self.settings.job_folder.join(shown) } else { shown };
        let name = name.to_string_lossy().into();
        let codec = self.settings.codec;
        let view = self.settings.view.clone();
        Input {
            name,
            key,
            object,
            member: None,
            compression,
            codec,
            view,
            format,
            stem,
            folders,
            partitions,
            header: None,
        }
    }

    /// An archive's members, as if it were a folder. A lone member stands in the archive's place.
    fn unpack(&self, archive: Input, named: bool) -> Result<Vec<Input>> {
        if archive.compression != Some(Compression::Zip) && !self.settings.is_tar {
            return Ok(vec![archive]);
        }
        let members =
            if self.settings.is_tar { Ok(input::tar_members(&archive)?) } else { input::members(&archive.object) };
        let mut members = match members {
            Ok(members) => members,
            Err(error) if named => return Err(error),
            // It fails when it is read, so only if it is selected.
            Err(_) => return Ok(vec![Input { format: archive.format.or(Some(Format::Csv)), ..archive }]),
        };
        members.retain(|(name, _)| !name.rsplit('/').enumerate().any(|(height, part)| is_hidden(part, height > 0)));
        let lone = members.len() == 1;
        let unpacked = members.into_iter().map(|(name, member)| {
            let shown = format!("{}/{name}", archive.key);
            let inner = self.input(shown.as_ref(), name.as_ref(), archive.object.clone());
            let as_folder = if lone { Vec::new() } else { vec![archive.stem.clone()] };
            Input {
                name: format!("{}/{name}", archive.name).into(),
                member: Some(member),
                compression: split_name(&name).2,
                format: inner.format.or(archive.format),
                folders: [archive.folders.clone(), as_folder, inner.folders.clone()].concat(),
                partitions: [archive.partitions.clone(), inner.partitions.clone()].concat(),
                ..inner
            }
        });
        Ok(unpacked.collect())
    }

    /// Leaves out what is not data, unless the user picked it, and settles formats and order.
    fn finish(&self, mut inputs: Vec<Input>, folder: String, path: &Path, picked: bool) -> Result<Listing> {
        inputs.sort_by(|a, b| natural(&a.name, &b.name));
        inputs.dedup_by(|a, b| a.name == b.name);
        let family = |format: Format| match format {
            Format::Tsv => Format::Csv,
            Format::JsonLines => Format::Json,
            other => other,
        };
        let is_data = |input: &Input| {
            // `license.csv` is a table.
            let is_plain = input.format.is_none() || input.name.to_lowercase().ends_with(".txt");
            let prose =
                is_plain && ["README", "LICENSE", "NOTICE"].iter().any(|name| input.stem.eq_ignore_ascii_case(name));
            let known = match (input.format, self.settings.format) {
                (Some(own), Some(wanted)) => family(own) == family(wanted),
                (None, Some(_)) => !input.stem.contains('.'),
                (own, None) => own.is_some(),
            };
            known && !prose
        };
        let take_all = self.settings.exact || (picked || self.settings.format.is_some()) && !inputs.iter().any(is_data);
        let (mut inputs, skipped): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|input| take_all || is_data(input));
        if inputs.is_empty() && !self.settings.may_be_empty {
            return Err(Error::usage(format!("`{}` holds no data files", self.store.show(path))).help(
                "files end in .csv, .tsv, .json, .jsonl, .parquet or .orc; for others, set the option `format`",
            ));
        }
        Object::in_order(inputs.iter().map(|input| &input.object));
        for input in &mut inputs {
            self.check_format(input)?;
            input.format = match self.settings.format.or(input.format) {
                None => Some(format_of(&input.head(1024)?)),
                known => known,
            };
        }
        Ok(Listing { inputs, folder, skipped: skipped.iter().map(|input| input.name.to_string()).collect() })
    }

    /// Almost any text passes for CSV of one column, so a name that says otherwise is believed.
    fn check_format(&self, input: &Input) -> Result<()> {
        let is_known = self.settings.format.or(input.format).is_some() || self.settings.is_tar;
        unsupported(&input.name).filter(|_| !is_known).map_or(Ok(()), Err)
    }

    fn missing(&self, path: &Path) -> Error {
        let exists = |folder: &&Path| matches!(self.entry(folder), Ok(Entry::Folder));
        let folder = path.ancestors().skip(1).find(exists).unwrap_or(Path::new(""));
        let name = path.strip_prefix(folder).ok().and_then(|rest| rest.iter().next()).unwrap_or_default();
        let what = if is_pattern(path) { "no file matches" } else { "there is no file or folder" };
        let names = self.store.names(&self.context.base_dir.join(folder)).unwrap_or_default();
        let names = names.iter().map(|name| name.to_string_lossy()).filter(|name| !name.starts_with('.'));
        Error {
            help: suggest(&name.to_string_lossy(), names),
            ..Error::usage(format!("{what} `{}`", self.store.show(path)))
        }
    }
}

fn compression_of(head: &[u8]) -> Option<Compression> {
    match head {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd] => Some(Compression::Zstd),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Some(Compression::Bzip2),
        [b'P', b'K', 3, 4] => Some(Compression::Zip),
        _ => None,
    }
}

fn format_of(head: &[u8]) -> Format {
    let text = encoding_rs::UTF_8.decode(head).0;
    let mut marks = text.chars().filter(|character| !character.is_whitespace());
    match (head, marks.next(), marks.next()) {
        ([b'P', b'A', b'R', b'1', 0x15, ..], ..) => Format::Parquet,
        ([b'O', b'R', b'C', rest @ ..], ..) if rest.iter().any(|byte| *byte < b'\t') => Format::Orc,
        (_, Some('['), Some('{' | ']')) => Format::Json,
        (_, Some('{'), _) => Format::Json,
        _ => Format::Csv,
    }
}

/// The order in which `part-2` comes before `part-10`.
fn natural(a: &str, b: &str) -> Ordering {
    fn runs(name: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            let digits = &run[run.iter().take_while(|byte| **byte == b'0').count()..];
            if run[0].is_ascii_digit() { (b'0', digits.len(), digits) } else { (run[0], 0, run) }
        })
    }
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}
