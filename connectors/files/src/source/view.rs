//! Formats that are read as the text of another: a workbook as CSV, and XML as JSON Lines.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use calamine::{Data, Reader as _};
use graphferry_connector::Options;
use graphferry_model::{Error, Result};
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Map, Value};

use crate::codec::Bytes;
use crate::format::Format;

/// A workbook is read in memory.
const MAX_WORKBOOK: u64 = 128 << 20;

#[derive(Debug, Clone)]
pub enum View {
    /// The sheet of this name, or the first.
    Sheet(Option<String>),
    /// The elements of this name.
    Xml(String),
}

impl View {
    /// Takes the option `format`, and gives the one that the text is in.
    pub fn take(options: &mut Options) -> Result<(Option<Format>, Option<Self>)> {
        match options.take::<String>("format")?.as_deref() {
            Some("excel" | "xlsx" | "xls") => {
                options.add("delimiter", ",".to_owned())?;
                Ok((Some(Format::Csv), Some(Self::Sheet(options.take("sheet")?))))
            }
            Some("xml") => {
                let missing = || Error::usage("XML needs the option `row_tag`").help("name the element of a row");
                Ok((Some(Format::JsonLines), Some(Self::Xml(options.take("row_tag")?.ok_or_else(missing)?))))
            }
            other => Ok((other.iter().map(|name| ("format", *name)).collect::<Options>().take("format")?, None)),
        }
    }

    pub fn open(&self, bytes: Bytes) -> io::Result<Bytes> {
        Ok(match self {
            Self::Sheet(name) => Box::new(Cursor::new(sheet(bytes, name.as_deref())?)),
            Self::Xml(row_tag) => {
                let reader = quick_xml::Reader::from_reader(BufReader::new(bytes));
                Box::new(Rows { reader, row_tag: row_tag.clone(), depth: 0, line: Cursor::default() })
            }
        })
    }
}

fn sheet(bytes: Bytes, name: Option<&str>) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    if bytes.take(MAX_WORKBOOK + 1).read_to_end(&mut file)? as u64 > MAX_WORKBOOK {
        return Err(io::Error::other(format!("a workbook can have {} MiB", MAX_WORKBOOK >> 20)));
    }
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(&file[..])).map_err(io::Error::other)?;
    let names = book.sheet_names();
    let Some(name) = names.iter().find(|known| name.is_none_or(|name| name == *known)) else {
        return Err(io::Error::other(Error::unknown("sheet", name.unwrap_or_default(), &names)));
    };
    let cells = book.worksheet_range(name).map_err(io::Error::other)?;
    // The range starts at the first cell that is used, and a job counts from A1.
    let (top, left) = cells.start().unwrap_or_default();
    let mut csv = b"\n".repeat(top as usize);
    for row in cells.rows() {
        if row.iter().any(|cell| *cell != Data::Empty) {
            csv.extend(b",".repeat(left as usize));
            for cell in row {
                write_cell(&mut csv, cell)?;
                csv.push(b',');
            }
            csv.pop();
        }
        csv.push(b'\n');
    }
    Ok(csv)
}

fn write_cell(csv: &mut Vec<u8>, cell: &Data) -> io::Result<()> {
    match cell {
        Data::String(text) => write!(csv, "\"{}\"", text.replace('"', "\"\"")),
        Data::Float(number) if number.abs() >= 1e19 => write!(csv, "{number:e}"),
        Data::DateTime(time) if !time.is_duration() => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            if time.as_f64() >= 1.0 {
                write!(csv, "{year:04}-{month:02}-{day:02}{}", if time.as_f64().fract() == 0.0 { "" } else { " " })?;
            }
            match (time.as_f64() < 1.0 || time.as_f64().fract() != 0.0, milli) {
                (false, _) => Ok(()),
                (true, 0) => write!(csv, "{hour:02}:{minute:02}:{second:02}"),
                (true, _) => write!(csv, "{hour:02}:{minute:02}:{second:02}.{milli:03}"),
            }
        }
        other => write!(csv, "{other}"),
    }
}

/// Gives an object for each row element, with its attributes and the text of its children.
struct Rows {
    reader: quick_xml::Reader<BufReader<Bytes>>,
    row_tag: String,
    /// How many elements are open.
    depth: usize,
    line: Cursor<Vec<u8>>,
}

impl Rows {
    fn next_row(&mut self) -> io::Result<Option<Map<String, Value>>> {
        let (mut row, mut row_depth, mut child, mut buffer) = (None, 0, (String::new(), String::new()), Vec::new());
        loop {
            buffer.clear();
            let event = self.reader.read_event_into(&mut buffer).map_err(io::Error::other)?;
            match &event {
                Event::Start(tag) | Event::Empty(tag) => {
                    self.depth += 1;
                    let name = tag.local_name().into_inner();
                    if row.is_none() && name == self.row_tag {
                        (row, row_depth) = (Some(attributes(tag)?), self.depth);
                    } else if self.depth == row_depth + 1 {
                        child = (name.to_owned(), String::new());
                    }
                }
                Event::Eof if self.depth > 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                Event::Eof => return Ok(None),
                _ if row.is_none() || self.depth == row_depth => {}
                Event::Text(text) => child.1.push_str(&text.xml10_content()),
                Event::CData(text) => child.1.push_str(&text.xml10_content()),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(io::Error::other)? {
                    Some(character) => child.1.push(character),
                    None => {
                        let unknown = || io::Error::other(format!("the entity `&{};` is not one of XML's", &**name));
                        child.1.push_str(resolve_predefined_entity(name).ok_or_else(unknown)?);
                    }
                },
                _ => {}
            }
            if matches!(event, Event::End(_) | Event::Empty(_)) {
                self.depth = self.depth.saturating_sub(1);
                match &mut row {
                    Some(_) if self.depth < row_depth => return Ok(row),
                    Some(row) if self.depth == row_depth => add(row, std::mem::take(&mut child)),
                    _ => {}
                }
            }
        }
    }
}

fn attributes(tag: &BytesStart) -> io::Result<Map<String, Value>> {
    let mut row = Map::new();
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(io::Error::other)?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(io::Error::other)?;
        add(&mut row, (attribute.key.local_name().into_inner().to_owned(), value.into_owned()));
    }
    Ok(row)
}

/// No text is null, and a name that comes again makes a list.
fn add(row: &mut Map<String, Value>, (name, text): (String, String)) {
    let value = if text.is_empty() { Value::Null } else { text.into() };
    match row.get_mut(&name) {
        Some(Value::Array(earlier)) => earlier.push(value),
        Some(earlier) => *earlier = vec![earlier.take(), value].into(),
        None => drop(row.insert(name, value)),
    }
}

impl Read for Rows {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty()
            && let Some(row) = self.next_row()?
        {
            self.line = Cursor::new(format!("{}\n", Value::Object(row)).into_bytes());
        }
        self.line.read(buffer)
    }
}
