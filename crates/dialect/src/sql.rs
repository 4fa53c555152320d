//! Users' names and text as parts of the SQL in a job.

/// A column or table.
pub fn name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A text value.
pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
