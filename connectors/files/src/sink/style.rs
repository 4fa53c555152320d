//! The format and compression that were asked for.

use std::collections::BTreeMap;
use std::str::FromStr;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use encoding_rs::{Encoding, UTF_8};
use graphferry_connector::{Load, Options, SinkPlan, TablePlan};
use graphferry_model::{Column, Error, Mode, Result, RowError, Type, text};

use super::encode::{
    BinaryEncoder, CsvEncoder, Dates, Encoder, JsonEncoder, Lines, Lzop, Markup, OrcEncoder, ParquetEncoder, Quoting,
    Recoded, Squeezed, bytes_of,
};
use crate::format::{Compression, Format, encoding};

/// A value of the option `format`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    File(Format),
    /// Aligned text for a person to read.
    Table,
    Excel,
    Xml,
    /// Files of any kind, from rows of their bytes.
    Binary,
}

impl FromStr for Asked {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "table" => Ok(Self::Table),
            "excel" | "xlsx" => Ok(Self::Excel),
            "binary" => Ok(Self::Binary),
            "xml" => Ok(Self::Xml),
            _ => name.parse().map(Self::File),
        }
    }
}

/// How files are written.
#[derive(Debug, Clone)]
pub struct Style {
    pub format: Format,
    pub compression: Option<Compression>,
    /// Written in place of `format`, which is then JSON, since that has the same options.
    pub markup: Option<Markup>,
    /// The same holds for files of any kind.
    pub is_binary: bool,
    is_lzo: bool,
    lines: Lines,
    /// Unless it is UTF-8.
    encoding: Option<&'static Encoding>,
    dates: Dates,
}

impl Style {
    /// Takes its options. They win over `compression`, which is what the file's name says.
    pub fn new(format: Format, compression: Option<Compression>, options: &mut Options) -> Result<Self> {
        let named = options.take::<String>("compression")?;
        let is_lzo = named.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("lzo"));
        let mut named: Options = named.iter().filter(|_| !is_lzo).map(|name| ("compression", name.as_str())).collect();
        let compression = named.take("compression")?.or(compression).filter(|_| !is_lzo);
        if (is_lzo || compression.is_some()) && matches!(format, Format::Parquet | Format::Orc) {
            return Err(Error::usage("Parquet and ORC files are compressed inside, and cannot be compressed again")
                .help("leave the compression out"));
        }
        let encoding = options.take::<String>("encoding")?.map(|name| encoding(&name)).transpose()?;
        let encoding = encoding.filter(|encoding| *encoding != UTF_8);
        if encoding.is_some() && matches!(format, Format::Parquet | Format::Orc) {
            return Err(Error::usage("Parquet and ORC files hold UTF-8").help("leave the encoding out"));
        }
        let lines = Lines::take(format, options)?;
        Ok(Self {
            format,
            compression,
            markup: None,
            is_binary: false,
            is_lzo,
            lines,
            encoding,
            dates: Dates::new(format, options)?,
        })
    }

    /// The style of files whose bytes are given.
    pub fn binary() -> Result<Self> {
        Ok(Self { is_binary: true, ..Self::new(Format::Json, None, &mut Options::default())? })
    }

    /// The style of XML or of a workbook.
    pub fn with_markup(self, markup: Markup) -> Result<Self> {
        let is_packed = matches!(markup, Markup::Sheet(_)) && (self.compression.is_some() || self.is_lzo);
        if is_packed || self.encoding.is_some() {
            return Err(Error::usage("XML and workbooks are in UTF-8, and a workbook is compressed already"));
        }
        Ok(Self { markup: Some(markup), ..self })
    }

    /// How a file's name ends, from its first dot.
    pub fn extension(&self) -> String {
        let compression = match self.compression {
            None if self.is_lzo => ".lzo",
            None => "",
            Some(Compression::Gzip) => ".gz",
            Some(Compression::Zstd) => ".zst",
            Some(Compression::Bzip2) => ".bz2",
            Some(Compression::Zip) => ".zip",
        };
        format!("{}{compression}", self.format_extension())
    }

    /// The same, before it is compressed.
    pub fn format_extension(&self) -> &'static str {
        match self.format {
            _ if matches!(self.markup, Some(Markup::Sheet(_))) => ".xlsx",
            _ if self.markup.is_some() => ".xml",
            Format::Csv => ".csv",
            Format::Tsv => ".tsv",
            Format::Json => ".json",
            Format::JsonLines => ".jsonl",
            Format::Parquet => ".parquet",
            Format::Orc => ".orc",
        }
    }

    pub fn encoder(&self, columns: &[Column], is_graph: bool) -> Result<Box<dyn Encoder>> {
        self.dates.encoder(columns, |columns| self.plain_encoder(columns, is_graph))
    }

    fn plain_encoder(&self, columns: &[Column], is_graph: bool) -> Result<Box<dyn Encoder>> {
        let encoder: Box<dyn Encoder> = match self.format {
            _ if self.is_binary => Box::new(BinaryEncoder::new(columns)?),
            _ if let Some(markup) = &self.markup => markup.encoder(columns)?,
            Format::Csv | Format::Tsv => Box::new(CsvEncoder::new(columns, &self.lines, is_graph)),
            Format::Json | Format::JsonLines => {
                Box::new(JsonEncoder::new(columns, self.format == Format::Json, &self.lines.end))
            }
            Format::Parquet => Box::new(ParquetEncoder::new(columns)?),
            Format::Orc => Box::new(OrcEncoder::new(columns)),
        };
        let encoder = self.encoding.into_iter().fold(encoder, |text, encoding| Box::new(Recoded::new(text, encoding)));
        match self.compression {
            None if self.is_lzo => Ok(Box::new(Lzop::new(encoder)?)),
            None | Some(Compression::Zip) => Ok(encoder),
            Some(compression) => Ok(Box::new(Squeezed::new(encoder, compression)?)),
        }
    }

    /// The rows that the format cannot hold, in order.
    pub fn refusals(&self, rows: &RecordBatch) -> Vec<RowError> {
        if self.is_binary {
            return BinaryEncoder::refusals(rows);
        }
        if self.format == Format::Orc {
            return OrcEncoder::refusals(rows);
        }
        let is_bare = self.lines.quoting == Quoting::None;
        let marks: Vec<u8> = self.lines.marks().filter(|_| is_bare).collect();
        let can_be_in_any = marks.iter().any(|mark| mark.is_ascii_alphanumeric() || b" .:-+/=".contains(mark));
        let mut refused = BTreeMap::new();
        for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let is_free = *field.data_type() == DataType::Utf8 || field.data_type().is_nested();
            if !(can_be_in_any || is_free && (is_bare || self.encoding.is_some() || self.markup.is_some())) {
                continue;
            }
            let texts = text::to_text(values, &Type::of_field(field));
            // Most columns have nothing amiss, which a pass over all their bytes shows.
            let can_break = marks.iter().any(|mark| memchr::memchr(*mark, bytes_of(&texts)).is_some());
            let encoding = self.encoding.filter(|_| !bytes_of(&texts).is_ascii());
            let all = texts.iter().enumerate().take_while(|_| can_break || encoding.is_some() || self.markup.is_some());
            for (row, value) in all.filter_map(|(row, value)| Some((row, value?))) {
                let reason = match encoding.filter(|encoding| !Recoded::holds(encoding, value)) {
                    Some(encoding) => format!("`{value:.80}` has a character that {} lacks", encoding.name()),
                    None if can_break && self.lines.is_broken_by(value) => {
                        format!("`{value:.80}` holds the delimiter or a line end, and this file has no quotes")
                    }
                    None if let Some(reason) = self.markup.as_ref().and_then(|it| it.refusal(value)) => reason,
                    None => continue,
                };
                refused.entry(row).or_insert_with(|| RowError::new(row, reason).in_column(field.name()));
            }
        }
        refused.into_values().collect()
    }

    /// Refuses what files cannot do, and chooses the types.
    pub fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        for Load { table, mode, deletes, .. } in loads {
            if *deletes || matches!(mode, Mode::Update | Mode::Delete) {
                return Err(Error::usage(format!("rows of `{}` cannot be updated or deleted in a file", table.name))
                    .help("write to a bundle (NAME.graph) or a database"));
            }
            if *mode == Mode::Skip {
                return Err(Error::usage(format!("rows of `{}` cannot be skipped in a file", table.name))
                    .help("write to a bundle (NAME.graph) or a database"));
            }
            if table.columns.is_empty() {
                return Err(Error::usage(format!("`{}` has no columns to write", table.name)));
            }
        }
        match self.format {
            Format::Parquet => plan_types(loads, "a Parquet file", ParquetEncoder::holds),
            Format::Orc => plan_types(loads, "an ORC file", OrcEncoder::holds),
            _ => plan_types(loads, "a file", |_| true),
        }
    }
}

/// The plan of loads into `store`, which has no strategies or options, and keeps as text what it cannot hold.
pub fn plan_types(loads: &[Load], store: &str, holds: impl Fn(&Type) -> bool) -> Result<SinkPlan> {
    let mut plan = SinkPlan::default();
    for load in loads {
        let name = &load.table.name;
        if let Some(property) = load.update.keys().next() {
            return Err(Error::usage(format!("{store} cannot combine `{name}.{property}` with its stored value"))
                .help("remove `update`, or compute the value in a query"));
        }
        if let Some(option) = load.options.keys().next() {
            return Err(Error::usage(format!("unknown option `{option}` of `{name}`"))
                .help(format!("{store} has no options for a table")));
        }
        let mut table = TablePlan::unchanged(load);
        for (column, ty) in load.table.columns.iter().zip(&mut table.types).filter(|(_, ty)| !holds(ty)) {
            plan.notes.push(format!("`{name}.{}` is written as text, as {store} cannot hold {ty}", column.name));
            *ty = Type::Text;
        }
        plan.tables.push(table);
    }
    Ok(plan)
}
