//! Binary messages, which only a schema can explain. Each is read and written as a JSON object of
//! [text forms](graphferry_model::text).

mod avro;
mod protobuf;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use graphferry_connector::Options;
use graphferry_model::{Column, Error, Result, Type, cast};

use self::avro::Avro;
use self::protobuf::Protobuf;
use crate::format::Format;

/// The layout of a message's value.
pub trait Schema: Send + Sync {
    /// The name and type of each field.
    fn fields(&self) -> Vec<(String, Type)>;

    /// A message as JSON.
    fn decode(&self, message: &[u8]) -> Result<String, String>;

    /// Appends the message of a JSON object. A value that its field would change is an error.
    fn encode(&self, json: &str, message: &mut Vec<u8>) -> Result<(), String>;

    /// What follows the header that a schema registry's producers put first: a zero, and the schema's id.
    fn after_header<'a>(&self, message: &'a [u8]) -> Option<&'a [u8]> {
        message.strip_prefix(&[0])?.get(4..)
    }
}

/// Takes the options of a format that has a schema.
pub fn take(format: Format, options: &mut Options, base_dir: &Path) -> Result<Option<Arc<dyn Schema>>> {
    if !matches!(format, Format::Avro | Format::Protobuf) {
        return Ok(None);
    }
    let text = match (options.take::<String>("schema")?, options.take::<PathBuf>("schema_file")?) {
        (Some(text), None) => text,
        (None, Some(path)) => std::fs::read_to_string(base_dir.join(&path))
            .map_err(|cause| Error::usage(format!("cannot read the schema {}: {cause}", path.display())))?,
        _ => {
            return Err(Error::usage("this format needs one schema, since its messages hold none")
                .help("give either its text as the option `schema`, or its path as `schema_file`"));
        }
    };
    Ok(Some(match format {
        Format::Avro => Arc::new(Avro::new(&text).map_err(|why| Error::usage(format!("the Avro schema {why}")))?),
        _ => Arc::new(Protobuf::new(&text, options.take::<String>("message")?.as_deref())?),
    }))
}

/// The field of each column: the one of its name, or else of that name in another letter case.
pub fn fields_of(schema: &dyn Schema, columns: &[Column]) -> Result<Vec<Column>> {
    let (fields, mut found) = (schema.fields(), Vec::<Column>::new());
    for Column { name, ty: given, .. } in columns {
        let is_taken = |field: &str| columns.iter().chain(&found).any(|other| other.name == field);
        let like = || fields.iter().find(|(field, _)| field.eq_ignore_ascii_case(name) && !is_taken(field));
        let Some((field, ty)) = fields.iter().find(|(field, _)| field == name).or_else(like) else {
            return Err(Error::unknown("field", name, fields.iter().map(|it| &it.0)).context("in the messages' schema"));
        };
        if !cast::is_possible(given, ty) {
            return Err(Error::usage(format!("`{name}` is of type {given}, and cannot be the schema's {ty}"))
                .help("compute a value of that type"));
        }
        found.push(Column::new(field, ty.clone()));
    }
    Ok(found)
}

/// A list of plain values has a type of its own, and any other is JSON.
fn list_of(item: Type) -> Type {
    if matches!(item, Type::Json | Type::List(_)) { Type::Json } else { Type::List(Box::new(item)) }
}

/// The `float` or `double` of a text, if it has all of that text's digits.
fn unrounded<F: FromStr + ryu::Float>(text: &str) -> Option<F> {
    let digits = |text: &str| {
        let all: String = text.chars().take_while(|it| !matches!(it, 'e' | 'E')).filter(char::is_ascii_digit).collect();
        all.trim_matches('0').to_owned()
    };
    text.parse().ok().filter(|number| digits(ryu::Buffer::new().format(*number)) == digits(text))
}
