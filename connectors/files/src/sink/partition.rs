//! Rows into `k=v` folders.

use arrow::array::{Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take_record_batch;
use graphferry_connector::Options;
use graphferry_connector::template::{self, Part};
use graphferry_model::{Column, Error, Result, RowError, text};
use indexmap::IndexMap;

use crate::format::PATH;

/// What Hive, Spark and DuckDB read as null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const MAX_NAME_BYTES: usize = 255;

/// Which columns go into folder names, and which into the files.
pub struct Partitioning {
    keys: Vec<Key>,
    /// What comes after the last key's value.
    tail: String,
    kept: Vec<usize>,
    are_paths: bool,
}

/// The folders that were asked for.
#[derive(Default)]
pub struct Folders {
    /// A column for each key, with what comes before its value.
    keys: Vec<(String, String)>,
    tail: String,
    /// The files have the keys' columns too.
    keeps_columns: bool,
    /// The one key is a file's whole path, which is not escaped.
    are_paths: bool,
}

impl Folders {
    /// A partition for each file of the format `binary`.
    pub fn paths() -> Self {
        Self { keys: vec![(PATH.to_owned(), String::new())], tail: String::new(), keeps_columns: true, are_paths: true }
    }

    /// Takes `partition_by`, and if the files are `named`, the options that give another form.
    pub fn take(options: &mut Options, named: bool) -> Result<Self> {
        let mut folders = Self::default();
        let by = options.take::<String>("partition_by")?;
        for name in by.iter().flat_map(|by| by.split(',')).map(str::trim) {
            push_escaped(&mut folders.tail, name, name.starts_with(['.', '_']));
            folders.keys.push((name.to_owned(), std::mem::replace(&mut folders.tail, "/".to_owned()) + "="));
        }
        folders.keeps_columns = options.take("keep_partition_columns")?.unwrap_or(false);
        let form = if named { options.take::<String>("folders")? } else { None };
        let Some(form) = form else { return Ok(folders) };
        if by.is_some() || form.trim_end_matches('/').split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Err(Error::usage(
                "option `folders` must name folders inside the target, in place of `partition_by`",
            ));
        }
        for part in template::parse(&format!("{}/", form.trim_end_matches('/')))? {
            match part {
                Part::Text(text) => folders.tail = text,
                Part::Name(name) => folders.keys.push((name, std::mem::take(&mut folders.tail))),
            }
        }
        Ok(folders)
    }

    pub fn is_empty(&self) -> bool {
        self.tail.is_empty()
    }
}

struct Key {
    index: usize,
    column: Column,
    /// What comes between the value before it and its own, such as `/k=`.
    prefix: String,
}

/// The rows of each partition, by its path with a `/` after each folder.
pub type Partitions = Vec<(String, Vec<RecordBatch>)>;

impl Partitioning {
    pub fn new(columns: &[Column], folders: &Folders) -> Result<Self> {
        let key = |(name, prefix): &(String, String)| {
            let unknown = || Error::unknown("partition column", name, columns.iter().map(|column| &column.name));
            let index = columns.iter().position(|column| column.name == *name).ok_or_else(unknown)?;
            Ok(Key { index, column: columns[index].clone(), prefix: prefix.clone() })
        };
        let keys = folders.keys.iter().map(key).collect::<Result<Vec<_>>>()?;
        let mut kept: Vec<usize> =
            (0..columns.len()).filter(|&index| keys.iter().all(|key| key.index != index)).collect();
        if keys.len() + kept.len() > columns.len() {
            return Err(Error::usage("`partition_by` names a column twice"));
        }
        if folders.keeps_columns {
            kept = (0..columns.len()).collect();
        }
        if kept.is_empty() {
            return Err(Error::usage("no column is left to write"));
        }
        Ok(Self { keys, tail: folders.tail.clone(), kept, are_paths: folders.are_paths })
    }

    /// Those of the table's columns that the files have.
    pub fn kept(&self, columns: &[Column]) -> Vec<Column> {
        self.kept.iter().map(|&index| columns[index].clone()).collect()
    }

    /// How the folders' names start, from the top.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| key.prefix.trim_start_matches('/'))
    }

    /// The partition where all keys are null.
    pub fn of_nulls(&self) -> String {
        self.path_of(NULL)
    }

    /// The path in which each key has this value.
    pub fn path_of(&self, value: &str) -> String {
        self.keys.iter().flat_map(|key| [&key.prefix, value]).chain([&*self.tail]).collect()
    }

    /// Splits a batch, without the rows that have no possible folder or that `refusals` finds. Those go to `rejected`.
    pub fn split(
        &self,
        batch: &[RecordBatch],
        refusals: impl Fn(&RecordBatch) -> Vec<RowError>,
        rejected: &mut Vec<RowError>,
    ) -> Result<Partitions> {
        let mut partitions: IndexMap<String, Vec<RecordBatch>> = IndexMap::new();
        let mut first_row = 0;
        for rows in batch.iter().filter(|rows| rows.num_rows() > 0) {
            let kept = rows.project(&self.kept)?;
            let mut errors = refusals(&kept);
            if self.keys.is_empty() && errors.is_empty() {
                partitions.entry(self.tail.clone()).or_default().push(kept);
            } else {
                for (path, members) in self.group(rows, &mut errors) {
                    partitions.entry(path).or_default().push(take_record_batch(&kept, &UInt32Array::from(members))?);
                }
            }
            rejected.extend(errors.into_iter().map(|error| RowError { row: first_row + error.row, ..error }));
            first_row += rows.num_rows();
        }
        Ok(partitions.into_iter().collect())
    }

    /// The rows of each partition, but for those in `errors`, which is and stays in order.
    fn group(&self, rows: &RecordBatch, errors: &mut Vec<RowError>) -> IndexMap<String, Vec<u32>> {
        let texts: Vec<_> = self.keys.iter().map(|key| text::to_text(rows.column(key.index), &key.column.ty)).collect();
        group_by_path(rows.num_rows(), errors, |row, path| self.path(&texts, row, path))
    }

    fn path(&self, texts: &[StringArray], row: usize, path: &mut String) -> Result<(), RowError> {
        path.clear();
        if self.are_paths {
            path.push_str(texts[0].value(row));
            let is_name = |name: &str| {
                !matches!(name, "" | "." | "..") && !name.starts_with(".graphferry") && name.len() <= MAX_NAME_BYTES
            };
            let is_inside = path.split('/').all(is_name) && !path.contains('\0');
            let outside =
                || RowError::new(row, format!("`{path}` is no path of a file inside the target")).in_column(PATH);
            return is_inside.then_some(()).ok_or_else(outside);
        }
        for (key, texts) in self.keys.iter().zip(texts) {
            path.push_str(&key.prefix);
            let start = path.rfind('/').map_or(0, |slash| slash + 1);
            // A value that starts a name must not make it empty, hidden or a way out.
            let (value, leads) = (texts.value(row), path[start..].bytes().all(|byte| byte == b'.'));
            if texts.is_null(row) || leads && value.is_empty() {
                path.push_str(NULL);
            } else {
                let is_hidden = leads && value.starts_with(['.', '_']);
                push_escaped(path, value, is_hidden || value == NULL || value.eq_ignore_ascii_case("null"));
            }
            if path.len() - start > MAX_NAME_BYTES {
                let reason = format!("`{value}` is too long for the name of a folder");
                return Err(RowError::new(row, reason).in_column(&key.column.name));
            }
        }
        path.push_str(&self.tail);
        Ok(())
    }
}

/// Escapes what Hive does, and with `disguise` the first character, of a word that would mean something else.
fn push_escaped(out: &mut String, text: &str, disguise: bool) {
    for (at, character) in text.char_indices() {
        if character.is_ascii_control() || "\"#%'*/:<=>?[\\]^{|}".contains(character) || (disguise && at == 0) {
            out.push_str(percent_encoding::percent_encode_byte(character as u8));
        } else {
            out.push(character);
        }
    }
}

/// The rows that have each path, but for those in `errors`, which is and stays in order. `path_of` replaces its text
/// with a row's path, or refuses the row.
pub fn group_by_path(
    rows: usize,
    errors: &mut Vec<RowError>,
    path_of: impl Fn(usize, &mut String) -> Result<(), RowError>,
) -> IndexMap<String, Vec<u32>> {
    let mut refused = std::mem::take(errors).into_iter().peekable();
    let mut groups: IndexMap<String, Vec<u32>> = IndexMap::new();
    let mut path = String::new();
    for row in 0..rows {
        match refused.next_if(|error| error.row == row).map_or_else(|| path_of(row, &mut path), Err) {
            Err(error) => errors.push(error),
            Ok(()) => match groups.get_mut(&path) {
                Some(members) => members.push(row as u32),
                None => _ = groups.insert(path.clone(), vec![row as u32]),
            },
        }
    }
    groups
}
