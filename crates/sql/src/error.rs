//! DataFusion's errors in our words.

use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use graphferry_model::{Error, Type, suggest};

/// Carries one of our errors through DataFusion, for [`explain`] to give back.
pub fn wrap(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub fn explain(error: &DataFusionError) -> Error {
    use DataFusionError as E;
    match error.iter().next().unwrap_or(error).find_root() {
        E::External(cause) => cause.downcast_ref().cloned().unwrap_or_else(|| tidy(&cause.to_string())),
        E::SchemaError(cause, _) => of_names(cause),
        E::ArrowError(cause, _) => match cause.as_ref() {
            ArrowError::DivideByZero => Error::usage("division by zero"),
            ArrowError::IoError(_, cause) => cannot_spill(cause),
            other => {
                let text = other.to_string();
                tidy(text.split_once(": ").map_or(&text, |(_kind, message)| message))
            }
        },
        E::IoError(cause) => cannot_spill(cause),
        E::ResourcesExhausted(_) => Error::failed("the query ran out of memory or temporary disk space")
            .help("raise --memory; a join keeps its smaller table in memory"),
        other => tidy(&other.message()),
    }
}

fn cannot_spill(cause: &std::io::Error) -> Error {
    Error::failed(format!("cannot use the query's temporary files: {cause}"))
}

fn of_names(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let known = valid_fields.iter().map(|known| match field.relation {
                Some(_) => known.flat_name(),
                None => known.name.clone(),
            });
            let mut help = suggest(&field.flat_name(), known);
            if let Some(list) = help.as_mut().filter(|help| !help.ends_with('?')) {
                list.push_str("; text goes in 'single quotes'");
            }
            Error { help, ..Error::usage(format!("unknown column `{}`", field.flat_name())) }
        }
        SchemaError::AmbiguousReference { field } => {
            Error::usage(format!("several tables have a column `{}`", field.name))
                .help("put the table's name and a dot before it")
        }
        SchemaError::DuplicateQualifiedField { name, .. } | SchemaError::DuplicateUnqualifiedField { name } => {
            Error::usage(format!("two columns are called `{name}`"))
                .help("give the column or its table another name with AS")
        }
    }
}

/// The gist of a message, with our names for types and without DataFusion's labels.
fn tidy(text: &str) -> Error {
    const MAX_CHARS: usize = 300;
    const PLAINER: [(&str, &str); 6] = [
        ("Internal error: ", ""),
        ("Execution error: ", ""),
        ("Error during planning: ", ""),
        ("isn't a", "is no"),
        ("Timestamp(µs, \"UTC\")", "timestamp"),
        ("Timestamp(µs)", "datetime"),
    ];
    let mut lines = text.lines();
    let first = lines.next().unwrap_or_default();
    if let Some((start, _)) = first.split_once("\" must appear in the GROUP BY clause") {
        let column = start.rsplit('"').next().unwrap_or(start);
        return Error::usage(format!("column `{column}` is neither in GROUP BY nor in an aggregate"));
    }
    if let Some(function) = quoted(first).filter(|_| first.contains(" signature") || first.contains(" but received ")) {
        return Error::usage(format!("wrong arguments for `{function}`"))
            .help("check their number, and convert them with CAST(… AS type)");
    }
    let gist = match lines.next_back().filter(|_| first.ends_with(':')) {
        Some(cause) => format!("{first} {}", cause.trim_start_matches("error: ")),
        None => first.to_owned(),
    };
    let gist = PLAINER.iter().fold(gist, |gist, (from, to)| gist.replace(from, to));
    // Quotes hold the user's own values.
    let parts = gist.trim_end_matches('.').split('\'').enumerate();
    let parts: Vec<String> =
        parts.map(|(index, part)| if index % 2 == 0 { rename_types(part) } else { part.to_owned() }).collect();
    let mut message: String = parts.join("'").chars().take(MAX_CHARS).collect();
    if message.chars().nth(1).is_some_and(char::is_lowercase)
        && let Some(initial) = message.get_mut(..1)
    {
        initial.make_ascii_lowercase();
    }
    let nearest = text.split_once("Did you mean").and_then(|(_, rest)| quoted(rest));
    Error { help: nearest.map(|name| format!("did you mean `{name}`?")), ..Error::usage(message) }
}

fn quoted(text: &str) -> Option<&str> {
    text.split('\'').nth(1)
}

fn rename_types(text: &str) -> String {
    let is_boundary = |character: char| !character.is_alphanumeric();
    let renamed = text.split_inclusive(is_boundary).map(|piece| {
        let word = piece.trim_end_matches(is_boundary);
        match word.parse::<DataType>() {
            Ok(data_type) if !data_type.is_null() => piece.replace(word, &Type::of(&data_type).to_string()),
            _ => piece.to_owned(),
        }
    });
    renamed.collect()
}
