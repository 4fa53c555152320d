//! The start of a file of which nothing is guessed.

use std::collections::HashMap;

use graphferry_model::{Error, Result};

use super::{Head, SAMPLE_BYTES, given_names, sample, skip_lines, splitter, usual_width};
use crate::format::Format;
use crate::source::block::NOT_TEXT;
use crate::source::input::Text;
use crate::source::options::Settings;

/// As [`super::head`], with the option `exact`.
pub fn head(text: &Text, settings: &Settings) -> Result<Option<Head>> {
    let usual = if text.input.format == Some(Format::Tsv) { "\t" } else { "," };
    let delimiter = settings.delimiter.as_deref().unwrap_or(usual).to_owned();
    let mut window = text.open(0)?;
    let header_line = skip_lines(&mut window, settings.skip.unwrap_or(0), 1, settings)?;
    window.fill(SAMPLE_BYTES)?;
    // The header is the first record, whatever it looks like.
    let unskipped = Settings { skip_matching: None, ..settings.clone() };
    let rows = loop {
        let rows = sample(&window.bytes, window.ended, header_line, splitter(&delimiter, &unskipped));
        if rows.len() > 8 || window.ended || window.bytes.len() > settings.sizes.record {
            break rows;
        }
        window.grow(0)?;
    };
    let Some(top) = rows.first() else {
        return if window.ended { Ok(None) } else { Err(window.too_long(settings.sizes.record)) };
    };

    let is_header =
        |names: Vec<String>| names.iter().map(|name| name.replace("\\:", ":")).eq(top.cells.iter().cloned());
    let has_header = settings.header.unwrap_or(settings.columns.is_none())
        || settings.optional_header && given_names(settings).is_some_and(is_header);
    let width = match (has_header, settings.short_rows) {
        (true, _) => top.cells.len(),
        (false, _) if settings.spark => usual_width(&rows).max(top.cells.len()),
        (false, true) => rows.iter().map(|row| row.cells.len()).max().unwrap_or(0),
        (false, false) => usual_width(&rows),
    };
    let mut names = match given_names(settings) {
        Some(names) => names,
        None if settings.spark && !has_header => spark_names(&vec![String::new(); width]),
        None if settings.spark && top.is_text => spark_names(&top.cells),
        None if !has_header => (1..=width).map(|number| format!("column_{number}")).collect(),
        None if top.is_text => top.cells.clone(),
        None => return Err(Error::usage(NOT_TEXT).at(&*text.input.name, top.line, None)),
    };
    let named = names.len();
    if settings.may_be_wider || settings.long_rows && !settings.drops_only_empty {
        names.resize(width.max(named), String::new());
    }
    let required = if settings.long_rows { named } else { names.len() };
    let (start, line) = if has_header { (top.next, top.next_line) } else { (0, header_line) };
    window.advance(start);
    let line = skip_lines(&mut window, settings.skip_after_header, line, settings)?;
    let has_rows = rows.len() > usize::from(has_header);
    Ok(Some(Head { delimiter, names, required, header_line, offset: window.offset, line, has_rows, ..Head::default() }))
}

/// A column's position, from 0, stands in for a missing name, and follows a repeated one.
fn spark_names(header: &[String]) -> Vec<String> {
    let mut counts = HashMap::new();
    header.iter().for_each(|name| *counts.entry(name.to_lowercase()).or_insert(0) += 1);
    let name = |(index, name): (usize, &String)| match counts[&name.to_lowercase()] {
        _ if name.is_empty() => format!("_c{index}"),
        1 => name.clone(),
        _ => format!("{name}{index}"),
    };
    header.iter().enumerate().map(name).collect()
}
