//! How the files of a partition hold their rows.

use encoding_rs::{Encoding, UTF_8};
use graphferry_model::{Error, Result};

use crate::metastore::{Properties, Storage, TableRecord};
use crate::table::{is_true, refusal};

/// What separates the parts of a value at each depth, unless the table says otherwise for the first three.
const SEPARATORS: [u8; 26] =
    [1, 2, 3, 4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31];

#[derive(Debug, PartialEq)]
pub enum Layout {
    Text(Text),
    Orc { by_position: bool },
    Parquet { by_position: bool },
}

#[derive(Debug, PartialEq)]
pub struct Text {
    pub header_lines: u64,
    pub footer_lines: usize,
    pub encoding: &'static Encoding,
    pub fields: Delimited,
    /// OpenCSVSerde's quote and escape.
    pub quoting: Option<(u8, u8)>,
}

/// The settings of LazySimpleSerDe.
#[derive(Debug, PartialEq)]
pub struct Delimited {
    pub separators: [u8; SEPARATORS.len()],
    pub escape: Option<u8>,
    pub null: Option<Vec<u8>>,
    pub last_takes_rest: bool,
    pub base64: bool,
}

impl Layout {
    /// `storage` is a partition's, or the table's own.
    pub fn new(table: &TableRecord, storage: &Storage) -> Result<Self> {
        let mut properties = table.storage.serde_properties.clone();
        properties.extend(storage.serde_properties.clone().into_iter().chain(table.properties.clone()));
        let class = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
        match (class(&storage.input_format).as_str(), class(&storage.serde).as_str()) {
            ("OrcInputFormat", "OrcSerde") => {
                Ok(Self::Orc { by_position: is_true(&properties, "orc.force.positional.evolution") })
            }
            ("MapredParquetInputFormat", "ParquetHiveSerDe") => {
                Ok(Self::Parquet { by_position: is_true(&properties, "parquet.column.index.access") })
            }
            ("TextInputFormat", "LazySimpleSerDe") => Text::new(&properties, false).map(Self::Text),
            ("TextInputFormat", "OpenCSVSerde") => Text::new(&properties, true).map(Self::Text),
            (format, serde) => Err(refusal(format!("it is stored with {format} and {serde}, which is not supported"))),
        }
    }
}

impl Text {
    pub fn new(properties: &Properties, is_csv: bool) -> Result<Self> {
        let get = |name: &str| properties.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let unusable = |name: &str| -> Error {
            refusal(format!("its property {name} is `{}`, which is not supported", get(name).unwrap_or_default()))
        };
        if let Some(name) =
            ["timestamp.formats", "textinputformat.record.delimiter"].into_iter().find(|name| get(name).is_some())
        {
            return Err(unusable(name));
        }
        let count = |name| get(name).map_or(Ok(0u32), |text| text.trim().parse().map_err(|_| unusable(name)));
        let label = get("serialization.encoding").unwrap_or("UTF-8");
        let encoding = Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
        let mut text = Self {
            header_lines: count("skip.header.line.count")?.into(),
            footer_lines: count("skip.footer.line.count")? as usize,
            encoding: if is_csv { UTF_8 } else { encoding.ok_or_else(|| unusable("serialization.encoding"))? },
            fields: Delimited {
                separators: SEPARATORS,
                escape: None,
                null: None,
                last_takes_rest: false,
                base64: true,
            },
            quoting: None,
        };
        let fields = &mut text.fields;
        if is_csv {
            let mark = |name, default| match get(name).map(|text| text.as_bytes()[0]) {
                Some(0x80..) => Err(unusable(name)),
                mark => Ok(mark.unwrap_or(default)),
            };
            fields.separators[0] = mark("separatorChar", b',')?;
            // The SerDe takes a quote here to mean its parser's default.
            let escape = Some(mark("escapeChar", b'"')?).filter(|escape| *escape != b'"').unwrap_or(b'\\');
            text.quoting = Some((mark("quoteChar", b'"')?, escape));
            return Ok(text);
        }
        // Hive 2 misspells the second.
        let names: [&[&str]; 3] =
            [&["field.delim", "serialization.format"], &["collection.delim", "colelction.delim"], &["mapkey.delim"]];
        for (separator, names) in fields.separators.iter_mut().zip(names) {
            *separator = names.iter().find_map(|name| byte(get(name)?)).unwrap_or(*separator);
        }
        fields.escape = properties.get("escape.delim").map(|text| byte(text).unwrap_or(b'\\'));
        fields.null = Some(properties.get("serialization.null.format").map_or("\\N", String::as_str).into());
        fields.last_takes_rest = is_true(properties, "serialization.last.column.takes.rest");
        fields.base64 = get("hive.serialization.decode.binary.as.base64") != Some("false");
        Ok(text)
    }
}

/// A byte by its number, or else the low byte of the first character, as Hive has it.
fn byte(text: &str) -> Option<u8> {
    text.parse().map(i8::cast_unsigned).ok().or_else(|| Some(text.encode_utf16().next()? as u8))
}
