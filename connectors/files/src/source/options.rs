//! The options of the files source, checked.

use std::path::PathBuf;
use std::str::FromStr;

use encoding_rs::Encoding;
use graphferry_connector::Options;
use graphferry_dates::Zone;
use graphferry_model::{Error, Result};
use regex::bytes::Regex;

use super::spelling::DateFormat;
use super::view::View;
use crate::codec::Codec;
use crate::format::{Compression, Format, encoding};

/// How to read. What is `None` is worked out from each file.
#[derive(Debug, Clone)]
pub struct Settings {
    pub format: Option<Format>,
    /// `Some(None)` says that files are not compressed, whatever their names.
    pub compression: Option<Option<Compression>>,
    pub codec: Option<Codec>,
    pub view: Option<View>,
    /// Files are read as bytes, so few are hidden.
    pub is_binary: bool,
    /// Each file is a tar archive.
    pub is_tar: bool,
    pub name_pattern: Option<Regex>,
    pub folder_pattern: Option<Regex>,
    pub folder_exclude: Option<Regex>,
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
    pub skip_matching: Option<Regex>,
    pub header: Option<bool>,
    /// The first record is a header if it equals `columns`.
    pub optional_header: bool,
    pub columns: Option<String>,
    /// `columns` ended in `...`.
    pub may_be_wider: bool,
    /// Files are chosen, columns named and JSON typed as Spark does it.
    pub spark: bool,
    pub types: Option<String>,
    pub required: Option<String>,
    pub short_rows: bool,
    /// The fields that a short row lacks are empty, and not null.
    pub pads_with_empty: bool,
    pub long_rows: bool,
    /// The fields that a long row has too many must be empty.
    pub drops_only_empty: bool,
    pub lazy_quotes: bool,
    /// No files, or only empty ones, make a table with no columns.
    pub may_be_empty: bool,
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
        let compression: Option<String> = options.take("compression")?;
        let codec = compression.as_deref().and_then(Codec::named);
        let compression = compression.map(|name| if codec.is_some() { Ok(OrNone(None)) } else { name.parse() });
        let unknown = |help| {
            Error::usage("option `compression` names none that is known")
                .help(format!("{help}, or xz, lzma, deflate, lz4 or snappy"))
        };
        let (header, optional_header) = flag_or(&mut options, "header", "optional")?;
        let (short_rows, pads_with_empty) = flag_or(&mut options, "short_rows", "empty")?;
        let (long_rows, drops_only_empty) = flag_or(&mut options, "long_rows", "empty")?;
        let columns: Option<String> = options.take("columns")?;
        let first_columns = columns.as_deref().and_then(|columns| columns.strip_suffix(",...")).map(str::to_owned);
        let quote_escape = options.take::<Mark>("quote_escape")?.map(|mark| mark.0);
        let escape = options.take::<OrNone<Mark>>("escape")?.and_then(|choice| choice.0).map(|mark| mark.0);
        if escape.is_some() && quote_escape.is_some() {
            return Err(Error::usage("options `escape` and `quote_escape` cannot both be given"));
        }
        let (format, view) = View::take(&mut options)?;
        let mut settings = Self {
            exact,
            format,
            view,
            is_binary: false,
            is_tar: options.take("tar")?.unwrap_or(false),
            compression: compression.transpose().map_err(unknown)?.map(|choice| choice.0),
            codec,
            name_pattern: pattern(&mut options, "name_pattern")?,
            folder_pattern: pattern(&mut options, "folder_pattern")?,
            folder_exclude: pattern(&mut options, "folder_exclude")?,
            encoding: options.take::<String>("encoding")?.map(|name| encoding(&name)).transpose()?,
            label: options.take("label")?,
            delimiter: options.take::<String>("delimiter")?.map(|text| delimiter(&text)).transpose()?,
            quote: options.take::<OrNone<Mark>>("quote")?.map_or(Some(b'"'), |choice| choice.0.map(|mark| mark.0)),
            escape: escape.or(quote_escape),
            escapes_only_quotes: escape.is_none(),
            comment: options.take::<String>("comment")?.filter(|prefix| !prefix.is_empty()),
            skip_matching: pattern(&mut options, "skip_matching")?,
            header,
            optional_header,
            may_be_wider: first_columns.is_some(),
            columns: first_columns.or(columns),
            spark: options.take("spark")?.unwrap_or(false),
            types: options.take("types")?,
            required: options.take("required")?,
            short_rows: short_rows.unwrap_or(pads_with_empty),
            pads_with_empty,
            long_rows: long_rows.unwrap_or(drops_only_empty),
            drops_only_empty,
            lazy_quotes: options.take("lazy_quotes")?.unwrap_or(false),
            may_be_empty: options.take("may_be_empty")?.unwrap_or(false),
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
        if settings.spark && !exact {
            return Err(Error::usage("option `spark` needs `exact=true`"));
        }
        if let Some(DateFormat::Java(_, home)) = &mut settings.date_format {
            *home = settings.time_zone.unwrap_or_default();
        }
        if settings.may_be_empty && settings.label.is_none() {
            return Err(Error::usage("option `may_be_empty` needs `label`"));
        }
        if optional_header && !(exact && settings.columns.is_some()) {
            return Err(Error::usage("option `header=optional` needs `exact=true` and `columns`"));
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

    /// Whether a file or folder of this name is read.
    pub fn wants(&self, name: &str, is_folder: bool) -> bool {
        let fits = |pattern: &Regex| pattern.is_match(name.as_bytes());
        match is_folder {
            true => self.folder_pattern.as_ref().is_none_or(fits) && !self.folder_exclude.as_ref().is_some_and(fits),
            false => self.name_pattern.as_ref().is_none_or(fits),
        }
    }

    /// Whether the first line of these bytes is one that `skip_matching` leaves out.
    pub fn skips(&self, bytes: &[u8]) -> bool {
        let line = || &bytes[..memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())];
        self.skip_matching.as_ref().is_some_and(|pattern| pattern.is_match(line()))
    }
}

/// An option that is `true` or `false`, and whether it is one other word instead.
fn flag_or(options: &mut Options, name: &'static str, word: &str) -> Result<(Option<bool>, bool)> {
    match options.take::<String>(name)? {
        Some(value) if value == word => Ok((None, true)),
        value => Ok((value.iter().map(|value| (name, value.as_str())).collect::<Options>().take(name)?, false)),
    }
}

/// An option that is a regular expression for the whole of a text.
fn pattern(options: &mut Options, name: &'static str) -> Result<Option<Regex>> {
    let Some(text) = options.take::<String>(name)? else { return Ok(None) };
    let whole = Regex::new(&text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
    whole.map(Some).map_err(|cause| {
        let reason = cause.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned();
        Error::usage(format!("`{text}` is not a regular expression that option `{name}` takes: {reason}"))
    })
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
