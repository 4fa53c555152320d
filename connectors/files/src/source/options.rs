//! The options of the files source, checked.

use std::path::PathBuf;
use std::str::FromStr;

use encoding_rs::Encoding;
use graphferry_connector::Options;
use graphferry_dates::Zone;
use graphferry_model::{Error, Result};

use super::spelling::DateFormat;
use crate::format::{Compression, Format, encoding};

/// How to read. What is `None` is worked out from each file.
#[derive(Debug, Clone)]
pub struct Settings {
    pub format: Option<Format>,
    /// `Some(None)` says that files are not compressed, whatever their names.
    pub compression: Option<Option<Compression>>,
    pub encoding: Option<&'static Encoding>,
    pub label: Option<String>,
    /// Nothing about delimited text is guessed.
    pub exact: bool,
    pub delimiter: Option<String>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// It works only inside quotes, and only before a quote or itself.
    pub escapes_only_quotes: bool,
    pub comment: Option<String>,
    pub header: Option<bool>,
    pub columns: Option<String>,
    /// `columns` ended in `...`.
    pub may_be_wider: bool,
    /// Columns with no name, or with a repeated one, are named as Spark names them.
    pub spark_names: bool,
    pub types: Option<String>,
    pub required: Option<String>,
    pub short_rows: bool,
    pub long_rows: bool,
    pub lazy_quotes: bool,
    pub limit: Option<u64>,
    pub skip: Option<u64>,
    pub skip_after_header: u64,
    pub multiline: Option<bool>,
    pub footer: Option<bool>,
    pub empty_rows: bool,
    pub trim: bool,
    pub null: Option<String>,
    pub null_quoted: bool,
    /// An empty field is text, and not null.
    pub empty_text: bool,
    pub infer: bool,
    pub date_format: Option<DateFormat>,
    pub time_zone: Option<Zone>,
    pub decimal: Option<u8>,
    pub list_separator: u8,
    pub records: Option<String>,
    pub sizes: Sizes,
    /// What goes before a job's relative path in a message.
    pub job_folder: PathBuf,
}

/// How input is cut, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub split: u64,
    pub event: usize,
    /// The longest record.
    pub record: usize,
}

impl Settings {
    pub fn new(mut options: Options) -> Result<Self> {
        let exact = options.take("exact")?.unwrap_or(false);
        let columns: Option<String> = options.take("columns")?;
        let first_columns = columns.as_deref().and_then(|columns| columns.strip_suffix(",...")).map(str::to_owned);
        let quote_escape = options.take::<Mark>("quote_escape")?.map(|mark| mark.0);
        let escape = options.take::<OrNone<Mark>>("escape")?.and_then(|choice| choice.0).map(|mark| mark.0);
        if escape.is_some() && quote_escape.is_some() {
            return Err(Error::usage("options `escape` and `quote_escape` cannot both be given"));
        }
        let mut settings = Self {
            exact,
            format: options.take("format")?,
            compression: options.take::<OrNone<_>>("compression")?.map(|choice| choice.0),
            encoding: options.take::<String>("encoding")?.map(|name| encoding(&name)).transpose()?,
            label: options.take("label")?,
            delimiter: options.take::<String>("delimiter")?.map(|text| delimiter(&text)).transpose()?,
            quote: options.take::<OrNone<Mark>>("quote")?.map_or(Some(b'"'), |choice| choice.0.map(|mark| mark.0)),
            escape: escape.or(quote_escape),
            escapes_only_quotes: escape.is_none(),
            comment: options.take::<String>("comment")?.filter(|prefix| !prefix.is_empty()),
            header: options.take("header")?,
            may_be_wider: first_columns.is_some(),
            columns: first_columns.or(columns),
            spark_names: match options.take::<String>("names")?.as_deref() {
                None => false,
                Some("spark") if exact => true,
                Some(_) => return Err(Error::usage("option `names` can only be `spark`, with `exact=true`")),
            },
            types: options.take("types")?,
            required: options.take("required")?,
            short_rows: options.take("short_rows")?.unwrap_or(false),
            long_rows: options.take("long_rows")?.unwrap_or(false),
            lazy_quotes: options.take("lazy_quotes")?.unwrap_or(false),
            limit: options.take("limit")?,
            skip: options.take("skip")?,
            skip_after_header: options.take("skip_after_header")?.unwrap_or(0),
            multiline: options.take("multiline")?.or(exact.then_some(true)),
            footer: options.take("footer")?.or(exact.then_some(false)),
            empty_rows: options.take("empty_rows")?.unwrap_or(false),
            trim: options.take("trim")?.unwrap_or(!exact),
            null: options.take("null")?,
            null_quoted: options.take("null_quoted")?.unwrap_or(false),
            empty_text: match options.take::<String>("empty")?.as_deref() {
                None | Some("null") => false,
                Some("text") => true,
                Some(_) => return Err(Error::usage("option `empty` must be `null` or `text`")),
            },
            infer: options.take("infer")?.unwrap_or(!exact),
            date_format: options.take("date_format")?,
            time_zone: options.take("time_zone")?,
            decimal: options.take::<Mark>("decimal")?.map(|mark| mark.0),
            list_separator: options.take::<Mark>("list_separator")?.map_or(b';', |mark| mark.0),
            records: options.take("records")?,
            sizes: Sizes { split: 4 << 20, event: 256 << 10, record: 64 << 20 },
            job_folder: PathBuf::new(),
        };
        options.finish()?;
        if let Some(DateFormat::Java(_, home)) = &mut settings.date_format {
            *home = settings.time_zone.unwrap_or_default();
        }
        if !matches!(settings.decimal, None | Some(b'.' | b',')) {
            return Err(Error::usage("option `decimal` must be `.` or `,`"));
        }
        let delimiter = settings.delimiter.as_deref().unwrap_or_default();
        if delimiter.bytes().any(|byte| Some(byte) == settings.quote || Some(byte) == settings.escape) {
            return Err(Error::usage("option `delimiter` cannot hold the quote or the escape character"));
        }
        Ok(Self { escape: settings.escape.filter(|escape| Some(*escape) != settings.quote), ..settings })
    }
}

fn delimiter(text: &str) -> Result<String> {
    let code = text.strip_prefix("\\x").or_else(|| text.strip_prefix("\\u"));
    let coded = code.and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
    let delimiter = match text {
        "tab" | "\\t" => "\t".to_owned(),
        "space" => " ".to_owned(),
        _ => coded.map_or_else(|| text.to_owned(), String::from),
    };
    if delimiter.is_empty() || delimiter.contains(['\r', '\n']) {
        return Err(Error::usage("option `delimiter` cannot be empty or hold a line break"));
    }
    Ok(delimiter)
}

/// One punctuation character.
struct Mark(u8);

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.as_bytes() {
            [byte] if !matches!(byte, b'\r' | b'\n') => Ok(Self(*byte)),
            _ => Err("give one ASCII character"),
        }
    }
}

/// A value, or the word `none`.
struct OrNone<T>(Option<T>);

impl<T: FromStr> FromStr for OrNone<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Self(if text.is_empty() || text.eq_ignore_ascii_case("none") { None } else { Some(text.parse()?) }))
    }
}
