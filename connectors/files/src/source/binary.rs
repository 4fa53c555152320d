//! Files of any kind, as rows that each hold a part of one file's bytes.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, RecordBatchOptions, StringArray};
use graphferry_connector::{
    Address, Catalog, Chunk, Context, Cursor, Event, Options, Reader, Selection, Source, Split,
};
use graphferry_model::{Column, Error, Origins, Positions, Result, Role, Table, Unit};
use graphferry_stores::Store;
use serde::Deserialize;
use serde_json::json;

use super::input::Input;
use super::listing::Lister;
use super::options::Settings;
use crate::format::{BINARY_COLUMNS, DATA, PATH};

/// The options of files that choose among them.
const OPTIONS: [&str; 4] = ["name_pattern", "folder_pattern", "folder_exclude", "label"];

pub struct Binary {
    store: Store,
    path: PathBuf,
    settings: Settings,
    context: Context,
    part_bytes: u64,
    /// A file must fit one part.
    is_whole: bool,
    /// Each with its path from the folder.
    files: Vec<(String, Input)>,
}

impl Binary {
    pub fn new(mut address: Address, context: &Context) -> Result<Self> {
        let (store, path) = Store::open(&mut address, context)?;
        let path = if store.is_local() { address.path.into() } else { path };
        let (mut options, mut own) =
            (address.options, Options::from_iter([("exact", "true"), ("compression", "none")]));
        for name in OPTIONS {
            options.take::<String>(name)?.into_iter().for_each(|value| own.set(name, value));
        }
        own.set("format", "csv");
        let settings = Settings { is_binary: true, ..Settings::new(own)? };
        let (most, asked) = (settings.sizes.record as u64, options.take::<String>("part_bytes")?);
        let is_whole = asked.as_deref() == Some("all");
        let part_bytes = if is_whole { Some(most) } else { asked.map_or(Some(1 << 20), |it| it.parse().ok()) };
        let wrong = || Error::usage(format!("option `part_bytes` must be `all`, or from 1 to {most}"));
        let part_bytes = part_bytes.filter(|bytes| (1..=most).contains(bytes)).ok_or_else(wrong)?;
        options.finish()?;
        Ok(Self { store, path, settings, context: context.clone(), part_bytes, is_whole, files: Vec::new() })
    }

    /// An empty file has one, so that it is not lost.
    fn parts(&self, input: &Input) -> u64 {
        input.object.size().div_ceil(self.part_bytes).max(1)
    }

    /// How many parts make about this many bytes. A row costs some however short it is.
    fn parts_in(&self, bytes: u64) -> u64 {
        (bytes / self.part_bytes.max(256)).max(1)
    }

    fn chunk(&self, file: usize, parts: std::ops::Range<u64>, bytes: &mut impl Read, table: &Table) -> Result<Chunk> {
        let ((path, input), count) = (&self.files[file], (parts.end - parts.start) as usize);
        let end = input.object.size().min(parts.end * self.part_bytes);
        let mut data = vec![0; (end - parts.start * self.part_bytes) as usize];
        let read = bytes.read_exact(&mut data);
        if end == input.object.size() { input.object.check_at_end() } else { input.object.check_unchanged() }?;
        read.map_err(|cause| input.failure(cause))?;
        let array = |column: &Column| -> ArrayRef {
            let pieces = data.chunks(self.part_bytes as usize).chain(data.is_empty().then_some(&[][..]));
            match column.name.as_str() {
                DATA => Arc::new(BinaryArray::from_iter_values(pieces.collect::<Vec<_>>())),
                PATH => Arc::new(StringArray::new_repeated(path, count)),
                _ => Arc::new(Int64Array::from_iter_values(parts.clone().map(u64::cast_signed))),
            }
        };
        let (arrays, options) =
            (table.columns.iter().map(array), RecordBatchOptions::new().with_row_count(Some(count)));
        let rows = RecordBatch::try_new_with_options(table.schema(), arrays.collect(), &options)?;
        let origins =
            Origins { name: input.name.clone(), unit: Unit::Row, positions: Positions::From(parts.start + 1) };
        Ok(Chunk { table: 0, rows, origins, bad: Vec::new() })
    }
}

impl Source for Binary {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let lister = Lister { store: &self.store, settings: &self.settings, context: &self.context };
        let (listing, root) = (lister.list(&self.path)?, self.context.base_dir.join(lister.folder(&self.path)?));
        let name = self.settings.label.clone().unwrap_or(listing.folder);
        if selections.iter().any(|selection| *selection != Selection::Table(name.clone())) {
            return Err(Error::usage(format!("binary files are the one table `{name}`")).help("leave `table` out"));
        }
        let mut catalog = Catalog { ordered: true, selected: vec![vec![0]; selections.len()], ..Catalog::default() };
        let (step, mut rows) = (self.parts_in(self.settings.sizes.split), 0);
        self.files.clear();
        for (file, input) in listing.inputs.into_iter().enumerate() {
            let (path, parts) =
                (input.object.path().strip_prefix(&root).unwrap_or(input.stem.as_ref()), self.parts(&input));
            let path = path.to_str().ok_or_else(|| Error::usage(format!("the name of {} is not UTF-8", input.name)))?;
            if self.is_whole && parts > 1 {
                let message = format!("{} has over {} MiB, the most for one row", input.name, self.part_bytes >> 20);
                return Err(Error::usage(message).help("read it in parts"));
            }
            let spec = |first: u64| json!((file, path, first, parts.min(first + step)));
            let splits =
                (0..parts).step_by(step as usize).map(|it| Split { tables: vec![name.clone()], spec: spec(it) });
            catalog.splits.extend(splits);
            catalog.versions.insert(input.key.clone(), input.object.version());
            self.files.push((path.to_owned(), input));
            rows += parts;
        }
        let columns = BINARY_COLUMNS.map(|(name, ty)| Column::new(name, ty)).to_vec();
        catalog.tables.push(Table { rows: Some(rows), ..Table::new(&name, Role::Rows, columns) });
        Ok(catalog)
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let spec = <(usize, String, u64, u64)>::deserialize(&split.spec).ok();
        let spec = spec.filter(|(file, path, ..)| self.files.get(*file).is_some_and(|(known, _)| known == path));
        let lost = || Error::failed(format!("the split {} is not among these files", split.spec));
        let (file, _, first, end) = spec.ok_or_else(lost)?;
        let (first, input) = (cursor.map_or(Some(first), Cursor::as_u64).ok_or_else(lost)?, &self.files[file].1);
        let mut bytes = input.object.open(input.object.size().min(first * self.part_bytes))?;
        let (step, table) = (self.parts_in(self.settings.sizes.event as u64), tables.first().cloned());
        Ok(Box::new((first..end).step_by(step as usize).map(move |start| {
            let parts = start..end.min(start + step);
            let chunk = table.as_ref().map(|table| self.chunk(file, parts.clone(), &mut bytes, table));
            Ok(Event::Rows { chunks: Vec::from_iter(chunk.transpose()?), cursor: json!(parts.end) })
        })))
    }
}
