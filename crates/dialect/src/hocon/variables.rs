//! The variables of SeaTunnel's `-i`.

use graphferry_job::Defines;
use graphferry_job::tree::Position;
use graphferry_model::{Error, Result};

use super::Form;

/// What a sink fills in for each table. These stay as they are written, defaults included.
const PLACEHOLDERS: [&str; 9] = [
    "database_name",
    "schema_name",
    "table_name",
    "schema_full_name",
    "table_full_name",
    "primary_key",
    "unique_key",
    "field_names",
    "partition_keys",
];

/// The variables that some `-i` flags set, each of which has one or more `name=value`.
pub fn variables<'a>(flags: impl IntoIterator<Item = &'a str>) -> Result<Defines> {
    let variable = |pair: &str| match pair.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some((name, _)) if PLACEHOLDERS.contains(&name) => {
            Err(Error::usage(format!("-i cannot set `{name}`, which sinks fill in")).help("choose another name"))
        }
        Some((name, value)) => Ok((name.to_owned(), unquoted(value).to_owned())),
        None => Err(Error::usage("-i takes NAME=VALUE").help("put a value that holds a comma in double quotes")),
    };
    flags.into_iter().flat_map(split).map(variable).collect()
}

/// Splits on the commas outside brackets and quotes.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let (mut in_brackets, mut in_quotes) = (false, false);
    let parts = text.split(move |c| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        in_quotes ^= c == '"';
        c == ',' && !in_brackets && !in_quotes
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text)
}

/// What a variable is outside quotes, where `[a,b]` is a list.
pub(super) fn value(text: &str, at: Position) -> Form {
    match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(items) => Form::List(split(items).map(|item| Form::quoted(unquoted(item)).at(at)).collect()),
        None => Form::quoted(text),
    }
}

/// Fills `${name}` and `${name:default}` inside a text. Unknown names stay, since plugins have their own.
pub(super) fn fill(text: &str, given: &Defines, mut spend: impl FnMut(usize) -> Result<()>) -> Result<String> {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece.split_once('}').and_then(|(inside, rest)| {
            let (name, default) = inside.split_once(':').map_or((inside, None), |(name, it)| (name, Some(it.trim())));
            let value = given.get(name).map(String::as_str).filter(|value| !value.is_empty());
            Some([value.or(default).filter(|_| !PLACEHOLDERS.contains(&name))?, rest])
        });
        let parts = known.unwrap_or(["${", piece]);
        spend(parts[0].len())?;
        filled.extend(parts);
    }
    Ok(filled)
}
