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
            .help("raise --memory; in a join, name the smaller table first"),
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

/// The first line of a message, with our names for types and without DataFusion's labels.
fn tidy(text: &str) -> Error {
    const LABELS: [&str; 3] = ["Internal error: ", "Execution error: ", "Error during planning: "];
    const MAX_CHARS: usize = 300;
    let first = text.lines().next().unwrap_or_default();
    let (first, help) = match first.split_once("No function matches the given name and argument types '") {
        Some((_, call)) => (
            format!("wrong arguments in {}", call.split_once("'.").map_or(call, |(call, _)| call)),
            Some("check their number, and convert them with CAST(… AS type)".to_owned()),
        ),
        None => (
            LABELS.iter().fold(first.to_owned(), |line, label| line.replace(label, "")),
            text.split_once("Did you mean '")
                .and_then(|(_, rest)| Some(format!("did you mean `{}`?", rest.split_once('\'')?.0))),
        ),
    };
    // Quotes hold the user's own values.
    let parts = first.trim_end_matches('.').split('\'').enumerate();
    let parts: Vec<String> =
        parts.map(|(index, part)| if index % 2 == 0 { rename_types(part) } else { part.to_owned() }).collect();
    let mut message: String = parts.join("'").chars().take(MAX_CHARS).collect();
    if message.chars().nth(1).is_some_and(char::is_lowercase)
        && let Some(initial) = message.get_mut(..1)
    {
        initial.make_ascii_lowercase();
    }
    Error { help, ..Error::usage(message) }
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
