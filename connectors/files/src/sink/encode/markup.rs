//! XML, and the sheet of a workbook, which is XML too.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow::array::{Array, RecordBatch};
use graphferry_connector::Options;
use graphferry_model::{Column, Error, Result, Type, text};
use zip::write::{SimpleFileOptions, ZipWriter};

use super::{Encoder, Piece, Placed};

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
const SCHEMAS: &str = "http://schemas.openxmlformats.org";
/// Below its header.
pub const SHEET_ROWS: u64 = 1_048_575;
const CELL_CHARACTERS: usize = 32_767;
/// A spreadsheet keeps this many digits of a number.
const DIGITS: usize = 15;

#[derive(Debug, Clone)]
pub enum Markup {
    Sheet(String),
    Xml { root: String, row: String, attributes: bool },
}

impl Markup {
    pub fn sheet(options: &mut Options) -> Result<Self> {
        let name = options.take("sheet")?.unwrap_or_else(|| "Sheet1".to_owned());
        if !(1..=31).contains(&name.chars().count())
            || name.contains(|c: char| c.is_control() || r"\/?*[]:".contains(c))
        {
            return Err(Error::usage("a sheet's name has 1 to 31 characters, and none of \\ / ? * [ ] :"));
        }
        Ok(Self::Sheet(name))
    }

    pub fn xml(options: &mut Options) -> Result<Self> {
        let mut tag = |key, default: &str| check_name(options.take(key)?.unwrap_or_else(|| default.to_owned()));
        let (root, row) = (tag("root_tag", "rows")?, tag("row_tag", "row")?);
        Ok(Self::Xml { root, row, attributes: options.take("attributes")?.unwrap_or(false) })
    }

    /// Why it cannot hold a value, if so.
    pub fn refusal(&self, value: &str) -> Option<String> {
        if value.contains(|c| c < ' ' && !matches!(c, '\t' | '\n' | '\r') || matches!(c, '\u{fffe}' | '\u{ffff}')) {
            return Some("XML cannot hold this control character".to_owned());
        }
        let is_long = value.len() > CELL_CHARACTERS && value.encode_utf16().count() > CELL_CHARACTERS;
        (is_long && matches!(self, Self::Sheet(_))).then(|| format!("a cell holds {CELL_CHARACTERS} characters"))
    }

    pub fn encoder(&self, columns: &[Column]) -> Result<Box<dyn Encoder>> {
        let mut head = DECLARATION.to_owned();
        match self {
            Self::Sheet(_) => {
                head += &format!("<worksheet xmlns=\"{SCHEMAS}/spreadsheetml/2006/main\"><sheetData><row>");
                columns.iter().for_each(|column| push_cell(&mut head, &Type::Text, Some(&column.name)));
                head += "</row>";
            }
            Self::Xml { root, .. } => {
                columns.iter().try_for_each(|column| check_name(column.name.clone()).map(drop))?;
                head += &format!("<{root}>\n");
            }
        }
        Ok(Box::new(Rows { markup: self.clone(), columns: columns.to_vec(), head }))
    }
}

fn check_name(name: String) -> Result<String> {
    let fits = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if name.starts_with(|c: char| c.is_alphabetic() || c == '_') && name.chars().all(fits) {
        return Ok(name);
    }
    Err(Error::usage(format!("`{name}` cannot be a name in XML")).help("give it another"))
}

/// Line breaks and tabs too, which a reader would otherwise change.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(text).replace('\r', "&#13;").replace('\n', "&#10;").replace('\t', "&#9;")
}

fn push_cell(out: &mut String, ty: &Type, value: Option<&str>) {
    let is_number = |value: &str| match ty {
        Type::Float32 | Type::Float64 => value.ends_with(|c: char| c.is_ascii_digit()),
        _ => ty.arrow().is_numeric() && value.bytes().filter(u8::is_ascii_digit).count() <= DIGITS,
    };
    match value {
        None => out.push_str("<c/>"),
        Some(value) if *ty == Type::Bool => {
            out.extend(["<c t=\"b\"><v>", if value == "true" { "1" } else { "0" }, "</v></c>"])
        }
        Some(value) if is_number(value) => out.extend(["<c><v>", value, "</v></c>"]),
        Some(value) => {
            // `_x0041_` would be read as `A`.
            let value = escaped(value).replace("_x", "_x005F_x");
            out.extend(["<c t=\"inlineStr\"><is><t xml:space=\"preserve\">", &value, "</t></is></c>"]);
        }
    }
}

struct Rows {
    markup: Markup,
    columns: Vec<Column>,
    head: String,
}

impl Rows {
    fn push<'a>(&self, out: &mut String, values: impl Iterator<Item = Option<&'a str>>) {
        let values = self.columns.iter().zip(values);
        let Markup::Xml { row, attributes, .. } = &self.markup else {
            out.push_str("<row>");
            values.for_each(|(column, value)| push_cell(out, &column.ty, value));
            return out.push_str("</row>");
        };
        out.extend(["  <", row, if *attributes { "" } else { ">" }]);
        for (name, value) in values.filter_map(|(column, value)| Some((column.name.as_str(), escaped(value?)))) {
            match attributes {
                true => out.extend([" ", name, "=\"", &value, "\""]),
                false => out.extend(["<", name, ">", &value, "</", name, ">"]),
            }
        }
        out.extend(if *attributes { ["/>\n", "", ""] } else { ["</", row, ">\n"] });
    }
}

impl Encoder for Rows {
    fn head(&self) -> &[u8] {
        self.head.as_bytes()
    }

    fn encode(&self, batches: &[RecordBatch]) -> Result<Piece> {
        let mut out = String::new();
        for rows in batches {
            let texts =
                rows.columns().iter().zip(&self.columns).map(|(values, column)| text::to_text(values, &column.ty));
            let texts: Vec<_> = texts.collect();
            for row in 0..rows.num_rows() {
                self.push(&mut out, texts.iter().map(|texts| texts.is_valid(row).then(|| texts.value(row))));
            }
        }
        Ok(Piece { bytes: out.into_bytes(), ..Piece::default() })
    }

    fn tail(&self, _: &[Placed]) -> Result<Vec<u8>> {
        Ok(match &self.markup {
            Markup::Sheet(_) => b"</sheetData></worksheet>".to_vec(),
            Markup::Xml { root, .. } => format!("</{root}>\n").into_bytes(),
        })
    }
}

/// Writes a new workbook whose one sheet is the file `sheet`.
pub fn workbook(sheet: &Path, name: &str, book: &Path) -> Result<()> {
    let office = format!("{SCHEMAS}/officeDocument/2006/relationships");
    let link = |kind: &str, target: &str| {
        format!(
            "<Relationships xmlns=\"{SCHEMAS}/package/2006/relationships\">\
             <Relationship Id=\"rId1\" Type=\"{office}/{kind}\" Target=\"{target}\"/></Relationships>"
        )
    };
    let media = "application/vnd.openxmlformats";
    let types = format!(
        "<Types xmlns=\"{SCHEMAS}/package/2006/content-types\">\
         <Default Extension=\"rels\" ContentType=\"{media}-package.relationships+xml\"/>\
         <Override PartName=\"/xl/workbook.xml\" ContentType=\"{media}-officedocument.spreadsheetml.sheet.main+xml\"/>\
         <Override PartName=\"/xl/worksheets/sheet1.xml\" ContentType=\"{media}-officedocument.spreadsheetml.worksheet+xml\"/>\
         </Types>"
    );
    let sheets = format!(
        "<workbook xmlns=\"{SCHEMAS}/spreadsheetml/2006/main\" xmlns:r=\"{office}\">\
         <sheets><sheet name=\"{}\" sheetId=\"1\" r:id=\"rId1\"/></sheets></workbook>",
        escaped(name)
    );
    let parts = [
        ("[Content_Types].xml", types),
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", sheets),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml")),
    ];
    let pack = || {
        let (mut sheet, mut zip) = (File::open(sheet)?, ZipWriter::new(BufWriter::new(File::create_new(book)?)));
        for (name, xml) in &parts {
            zip.start_file(name, SimpleFileOptions::default())?;
            write!(zip, "{DECLARATION}{xml}")?;
        }
        let large = SimpleFileOptions::default().large_file(sheet.metadata()?.len() >= 1 << 31);
        zip.start_file("xl/worksheets/sheet1.xml", large)?;
        io::copy(&mut sheet, &mut zip)?;
        zip.finish()?.into_inner()?.sync_all()
    };
    pack().map_err(|cause| Error::io("write", book, cause))
}
