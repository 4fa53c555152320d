//! SeaTunnel's delimited text, in files and in messages.

use arrow::datatypes::DataType;
use graphferry_dates::Pattern;
use graphferry_dialect::{Block, sql};
use graphferry_job::Endpoint;
use graphferry_model::{Result, Type};

use crate::flow::{Field, Flow};
use crate::options::Options;
use crate::schema::{SchemaColumn, usual_details};
use crate::types::Declared;

const FORMATS: [(&str, &str); 3] =
    [("date_format", "yyyy-MM-dd"), ("time_format", "HH:mm:ss"), ("datetime_format", "yyyy-MM-dd HH:mm:ss")];

/// The layouts that SeaTunnel tells from a value. ISO 8601 needs no pattern, but is first since it is the most common.
const GUESSED: &str = "yyyy-MM-dd[ HH:mm:ss]||yyyy.MM.dd[ HH:mm:ss]||yyyyMMdd[HHmmss]||yyyy年MM月dd日[ HH时mm分ss秒]";

/// What no line holds, so that it is read as one value.
pub const NO_DELIMITER: &str = "\u{0}\u{1}\u{0}";

/// The one column of a source that has no schema.
pub fn content(block: Block) -> SchemaColumn {
    let (name, ty) = ("content".to_owned(), Declared::Plain(Type::Text));
    SchemaColumn { name, ty, at: block.at("schema"), details: usual_details() }
}

fn pattern<'a>(block: Block<'a>, key: &str) -> Result<Option<&'a str>> {
    block.text(key)?.map(|text| block.blame(key, text.parse::<Pattern>().map(|_| text))).transpose()
}

/// The endpoint with the layouts in which dates are read.
pub fn with_dates(source: Endpoint, block: Block) -> Result<Endpoint> {
    let given = FORMATS.iter().filter_map(|(key, _)| pattern(block, key).transpose()).collect::<Result<Vec<_>>>()?;
    Ok(source.with("date_format", [given, vec![GUESSED]].concat().join("||")))
}

/// The delimiter of a source, which SeaTunnel takes for a regular expression.
pub fn delimiter(block: Block, default: &str) -> Result<String> {
    let key = block.spelling(&["field_delimiter", "delimiter"]);
    let written = block.text(key)?.unwrap_or(default);
    let code = [("\\u", 16), ("\\x", 16), ("\\0", 8)]
        .into_iter()
        .find_map(|(mark, radix)| char::from_u32(u32::from_str_radix(written.strip_prefix(mark)?, radix).ok()?));
    if let Some(code) = code {
        return Ok(code.into());
    }
    let (mut text, mut chars) = (String::new(), written.chars());
    while let Some(next) = chars.next() {
        text.push(match (next, if next == '\\' { chars.next() } else { None }) {
            (_, Some('t')) => '\t',
            (_, Some(escaped)) if !escaped.is_alphanumeric() => escaped,
            ('[', None) | (_, Some(_)) if written.len() > 1 => {
                return block.refuse(key, "this delimiter is a pattern", "give its text, or use a Split transform");
            }
            _ => next,
        });
    }
    Ok(text)
}

/// Whether a source reads values of this type as SeaTunnel does.
fn is_plain(ty: &Declared) -> bool {
    matches!(ty, Declared::Plain(ty) if *ty != Type::Bytes)
}

/// A list for an option such as `columns`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let quoted =
        |item: String| if item.contains([',', '"', ' ']) { format!("\"{}\"", item.replace('"', "\"\"")) } else { item };
    items.into_iter().map(quoted).collect::<Vec<_>>().join(",")
}

/// The option `columns` of JSON.
pub fn keys(declared: &[SchemaColumn]) -> String {
    listed(declared.iter().map(|column| column.name.replace(':', "\\:")))
}

/// A declared column as `NAME:TYPE`, with the type that it is first read as.
pub fn heading(name: &str, ty: &Declared) -> String {
    format!("{}:{}", name.replace(':', "\\:"), if is_plain(ty) { ty.native() } else { Type::Text })
}

/// The field of a column that has such a heading.
pub fn read(flow: &mut Flow, name: &str, ty: &Declared) -> Result<Field> {
    let field = flow.read(name, name, if is_plain(ty) { ty.native() } else { Type::Text });
    match ty {
        _ if is_plain(ty) => Ok(field),
        Declared::Null => flow.compute(name, "CAST(NULL AS string)"),
        Declared::Plain(_) => flow.compute(name, &format!("CAST({} AS binary)", field.sql())),
        _ => {
            let json = flow.call(&field, "separated_json", &[&ty.native().to_string()])?;
            flow.convert(&json, &ty.native())
        }
    }
}

/// The field of a cell of a workbook or of XML, where arrays and maps are JSON and a row has the `delimiter`.
pub fn read_cell(flow: &mut Flow, block: Block, cell: &Field, ty: &Declared, delimiter: &str) -> Result<Field> {
    let (name, text) = (&cell.name, cell.sql());
    match ty {
        Declared::Null => flow.compute(name, "CAST(NULL AS string)"),
        Declared::Plain(Type::Bytes) => flow.compute(name, &format!("CAST({text} AS binary)")),
        Declared::Plain(ty @ (Type::Date | Type::Time | Type::DateTime)) => {
            let key = format!("{ty}_format");
            let Some(pattern) = pattern(block, &key)? else { return flow.convert(cell, ty) };
            // A cell that is formatted as a date comes in ISO 8601.
            flow.call(
                cell,
                &format!("parse_{ty}"),
                &[&format!("{pattern}||yyyy-MM-dd[ HH:mm:ss[.SSS]]||HH:mm:ss[.SSS]")],
            )
        }
        Declared::Row(fields) => {
            let mut parts = Vec::new();
            for (index, (name, ty)) in fields.iter().enumerate() {
                let part = format!("nullif(split_part({text}, {}, {}), '')", sql::text(delimiter), index + 1);
                let part = flow.compute(name, &part)?;
                parts.push(format!("{}, {}", sql::text(name), read_cell(flow, block, &part, ty, delimiter)?.sql()));
            }
            flow.compute(name, &format!("CASE WHEN {text} IS NOT NULL THEN named_struct({}) END", parts.join(", ")))
        }
        _ => flow.convert(cell, &ty.native()),
    }
}

/// A field as [`read_cell`] reads it.
pub fn write_cell(flow: &mut Flow, block: Block, field: &Field, delimiter: &str) -> Result<Field> {
    match &field.ty {
        Type::Arrow(DataType::Struct(fields)) => {
            let mut parts = Vec::new();
            for name in fields.iter().map(|field| field.name()) {
                let part =
                    flow.call(field, "get_field", &[name]).and_then(|it| write_cell(flow, block, &it, delimiter))?;
                parts.push(format!("coalesce(java_text({}), '')", part.sql()));
            }
            let joined = format!("concat_ws({}, {})", sql::text(delimiter), parts.join(", "));
            flow.compute(&field.name, &format!("CASE WHEN {} IS NOT NULL THEN {joined} END", field.sql()))
        }
        Type::Bytes | Type::Date | Type::Time | Type::DateTime => {
            Ok(write(flow, block, std::slice::from_ref(field))?.remove(0))
        }
        _ => Ok(field.clone()),
    }
}

/// The fields as they are written.
pub fn write(flow: &mut Flow, block: Block, fields: &[Field]) -> Result<Vec<Field>> {
    let patterns = FORMATS.iter().map(|(key, default)| Ok(pattern(block, key)?.unwrap_or(default)));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    let written = |field: &Field| match &field.ty {
        Type::Text | Type::Bool | Type::Decimal(..) | Type::Uuid | Type::Json | Type::Timestamp => Ok(field.clone()),
        Type::Date if patterns[0] == FORMATS[0].1 => Ok(field.clone()),
        ty if ty.is_integer() => Ok(field.clone()),
        _ => flow.call(field, "separated_text", &patterns),
    };
    fields.iter().map(written).collect()
}
