//! A folder that runs add files to, under names that the user shapes.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use graphferry_connector::template::{self, Part};
use graphferry_connector::{Context, Load, Options};
use graphferry_dates::{Moment, Pattern, Zone};
use graphferry_model::{Error, Mode, Result};
use graphferry_stores::Entry;

use super::staging::Site;

pub struct Naming {
    /// With only `{table}` and `{part}` left to fill.
    name: Vec<Part>,
    pub rows_per_file: Option<u64>,
    /// A table without rows still gets a file.
    pub empty_files: bool,
    creates: bool,
    others: Others,
    /// Only the files at the top whose names start so count as others.
    others_prefix: Option<String>,
}

/// What becomes of the files that the folder holds already.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Others {
    Keep,
    Remove,
    Refuse,
}

impl Naming {
    /// Takes `file_name`, and the options that go with it.
    pub fn take(options: &mut Options, context: &Context) -> Result<Option<Self>> {
        let Some(name) = options.take::<String>("file_name")? else { return Ok(None) };
        let name = template::parse(&name)?.into_iter().map(|part| fill(part, context));
        let naming = Self {
            name: name.collect::<Result<_>>().map_err(|error| error.context("option `file_name`"))?,
            rows_per_file: options.take("rows_per_file")?.map(NonZeroU64::get),
            empty_files: options.take("empty_files")?.unwrap_or(true),
            creates: options.take("create")?.unwrap_or(true),
            others: match options.take::<String>("others")?.as_deref() {
                None | Some("keep") => Others::Keep,
                Some("remove") => Others::Remove,
                Some("refuse") => Others::Refuse,
                Some(_) => return Err(Error::usage("option `others` must be `keep`, `remove` or `refuse`")),
            },
            others_prefix: options.take("others_prefix")?,
        };
        let first = naming.file("table", "0");
        if first.contains(['/', '\0']) || matches!(first.as_str(), "" | "." | "..") {
            return Err(Error::usage(format!("`{first}` cannot be the name of a file")).help("correct `file_name`"));
        }
        if naming.rows_per_file.is_some() && first == naming.file("table", "1") {
            return Err(Error::usage("option `rows_per_file` needs {part} in `file_name`"));
        }
        Ok(Some(naming))
    }

    /// Takes the options on other files, for files whose rows name them.
    pub fn by_rows(options: &mut Options, context: &Context) -> Result<Self> {
        let mut own = Options::from_iter([("file_name", "{table}"), ("empty_files", "false")]);
        for name in ["create", "others"] {
            options.take::<String>(name)?.into_iter().for_each(|value| own.set(name, value));
        }
        Self::take(&mut own, context)?.ok_or_else(|| Error::failed("the files have no names"))
    }

    /// The name of one of a table's files.
    pub fn file(&self, table: &str, part: &str) -> String {
        let texts = self.name.iter().map(|piece| match piece {
            Part::Text(text) => text,
            Part::Name(name) if name == "table" => table,
            Part::Name(_) => part,
        });
        texts.collect()
    }

    /// Refuses what cannot be done, and says what becomes of other files.
    pub fn plan(&self, site: &Site, loads: &[Load]) -> Result<Option<String>> {
        if loads.iter().any(|load| load.mode != Mode::Upsert) {
            return Err(Error::usage("files with a `file_name` have no modes").help("use the option `others`"));
        }
        if loads.len() > 1 && self.file("a", "0") == self.file("b", "0") {
            return Err(Error::usage("several tables would go to one file").help("add {table} to `file_name`"));
        }
        if !self.creates && site.store.has_folders() && !matches!(site.store.entry(&site.path)?, Entry::Folder) {
            return Err(Error::usage(format!("the folder {} does not exist", site.name)).help("create it first"));
        }
        match (self.others, self.others(site)?.as_slice()) {
            (_, []) => Ok(None),
            (Others::Refuse, [first, ..]) => {
                Err(Error::usage(format!("{} already holds {}", site.name, first.display()))
                    .help("choose another folder, or let the job keep or remove such files"))
            }
            (_, all) => Ok(Some(format!("removes the files in {} ({}) once its own are there", site.name, all.len()))),
        }
    }

    /// The files that must go once those in `tree` are published.
    pub fn stale(&self, site: &Site, tree: &Path) -> Result<Vec<PathBuf>> {
        let others = if self.others == Others::Remove { self.others(site)? } else { Vec::new() };
        Ok(others.into_iter().filter(|file| !tree.join(file).exists()).collect())
    }

    /// The files that matter, by their paths from the folder.
    fn others(&self, site: &Site) -> Result<Vec<PathBuf>> {
        if self.others == Others::Keep || !matches!(site.store.entry(&site.path)?, Entry::Folder) {
            return Ok(Vec::new());
        }
        let counts = |path: &Path, is_folder: bool| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // What is behind a link belongs to another folder.
            let leads_out = is_folder && site.store.is_local() && site.path.join(path).is_symlink();
            let is_ours = name.starts_with(".graphferry");
            let is_named = self.others_prefix.as_ref().is_none_or(|prefix| !is_folder && name.starts_with(prefix));
            is_named && !is_ours && !leads_out
        };
        let files = site.store.walk(&site.path, counts)?;
        let paths = files.iter().filter_map(|file| file.path().strip_prefix(&site.path).ok());
        let mut paths: Vec<_> = paths.map(Path::to_owned).collect();
        paths.sort();
        Ok(paths)
    }
}

/// Fills in what is the same for all files.
fn fill(part: Part, context: &Context) -> Result<Part> {
    match part.name() {
        None | Some("table" | "part") => Ok(part),
        Some("run") => Ok(Part::Text(context.run.clone())),
        Some(name) => {
            let unknown = || Error::unknown("name", name, ["table", "part", "run", "now:PATTERN"]);
            let pattern: Pattern = name.strip_prefix("now:").ok_or_else(unknown)?.parse()?;
            let (now, mut text) = (Moment::at(chrono::Utc::now().naive_utc(), Zone::Local), String::new());
            pattern.write(&now.unwrap_or_default(), &mut text)?;
            Ok(Part::Text(text))
        }
    }
}
