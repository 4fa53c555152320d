//! The events of a split.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{filter_record_batch, take};
use graphferry_connector::{BadRow, Chunk, Cursor, Event, Reader};
use graphferry_model::{Error, Origin, Origins, Positions, Result, RowError, Table, Type, Unit, column, text};
use serde_json::{Value, json};

use super::block::{Block, CellRules, Cells};
use super::convert::{convert, spread_labels, texts};
use super::field::{Field, Form};
use super::options::Settings;
use super::part::{Blocks, Body, Part, Range};
use crate::columnar::ColumnarFile;

/// A table that is wanted from a part.
struct Wanted<'a> {
    index: usize,
    table: Table,
    /// The part's fields for that table, each with its place among the wanted columns.
    fields: Vec<(&'a Field, Option<usize>)>,
}

pub fn read<'a>(
    part: &'a Part,
    range: Range,
    cursor: Option<&Cursor>,
    tables: &[Table],
    settings: &'a Settings,
) -> Result<Reader<'a>> {
    let number = |key: &str, first: u64| match cursor {
        Some(cursor) => {
            cursor[key].as_u64().ok_or_else(|| Error::failed(format!("`{cursor}` is not a place in a file")))
        }
        None => Ok(first),
    };
    let wanted = tables.iter().enumerate().filter_map(|(index, table)| {
        let (tag, _) = part.tables.iter().find(|(_, name)| *name == table.name)?;
        let place = |field: &Field| table.columns.iter().position(|column| column.name == field.name);
        // A tag's own column comes last, and so wins over a shared one of its name.
        let shared = part.fields.iter().filter(|field| field.tag.is_none());
        let own = part.fields.iter().filter(|field| field.tag.is_some() && field.tag == *tag);
        Some(Wanted {
            index,
            table: table.clone(),
            fields: shared.chain(own).map(|field| (field, place(field))).collect(),
        })
    });
    let wanted: Vec<_> = wanted.collect();
    let is_last = part.ranges.last().is_some_and(|last| last.start == range.start);
    let events: Reader = match &part.body {
        Body::Columnar(file) => stored_events(part, file, range, number("row", range.line)?, wanted, settings)?,
        _ => {
            let range =
                Range { start: number("offset", range.start)?, end: range.end, line: number("line", range.line)? };
            let mut blocks = part.blocks(range, settings.sizes.event, settings)?;
            Box::new(std::iter::from_fn(move || text_event(part, &mut blocks, &wanted, settings).transpose()))
        }
    };
    // Rows of a file that changed must not be handed on, and that also explains any other failure.
    let object = &part.input.object;
    let end = std::iter::once_with(move || if is_last { object.check_at_end().err().map(Err) } else { None });
    Ok(Box::new(events.map(|event| object.check_unchanged().and(event)).chain(end.flatten())))
}

fn text_event(part: &Part, blocks: &mut Blocks, wanted: &[Wanted], settings: &Settings) -> Result<Option<Event>> {
    while blocks.advance()? {
        if !blocks.block.lines.is_empty() || !blocks.block.malformed.is_empty() {
            let chunks =
                wanted.iter().map(|wanted| text_chunk(part, blocks, wanted, settings)).collect::<Result<_>>()?;
            let rest = blocks.rest();
            return Ok(Some(Event::Rows { chunks, cursor: json!({ "offset": rest.start, "line": rest.line }) }));
        }
    }
    if blocks.rest().start < blocks.rest().end {
        return Err(Error::failed(format!("{} ends sooner than it did before", part.input.name)));
    }
    Ok(None)
}

fn text_chunk(part: &Part, blocks: &Blocks, wanted: &Wanted, settings: &Settings) -> Result<Chunk> {
    let (block, name) = (&blocks.block, &part.input.name);
    let mut arrays: Vec<Option<ArrayRef>> = vec![None; wanted.table.columns.len()];
    let mut errors = BTreeMap::new();
    for &(field, place) in &wanted.fields {
        if field.required {
            let cells = blocks.cells(field.cell).iter().enumerate();
            for (row, _) in cells.filter(|(_, cell)| cell.is_none_or(|cell| cell.text.is_empty())) {
                errors.entry(row).or_insert_with(|| RowError::new(row, "a value is required").in_column(&field.name));
            }
        }
        // A declared type makes a row bad even where its column is not wanted.
        let can_fail = field.declared.is_some() && (field.ty != Type::Text || field.form == Form::Sign);
        let can_fail = can_fail || field.has_shortened;
        let Some(ty) = place.map(|place| &wanted.table.columns[place].ty).or(can_fail.then_some(&field.ty)) else {
            continue;
        };
        let converted = convert(field, blocks.cells(field.cell), ty, settings)?;
        for error in converted.errors {
            errors.entry(error.row).or_insert_with(|| error.in_column(&field.name));
        }
        if let Some(place) = place {
            arrays[place] = Some(converted.array);
        }
    }
    let filled = arrays.into_iter().zip(&wanted.table.columns);
    let mut arrays: Vec<_> = filled
        .map(|(array, column)| array.unwrap_or_else(|| new_null_array(&column.ty.arrow(), block.lines.len())))
        .collect();

    let mut bad = bad_rows(part, blocks, wanted, &errors, settings)?;
    bad.sort_by_key(|(line, _)| *line);
    let labels = wanted.fields.iter().find(|(field, _)| field.form == Form::Labels);
    let spread = labels.and_then(|(field, _)| spread_labels(blocks.cells(field.cell), settings));
    let mut rows: Option<Vec<usize>> = None;
    if let Some((indexes, labels)) = spread {
        for (array, column) in arrays.iter_mut().zip(&wanted.table.columns) {
            *array = if column.name == column::LABEL { Arc::new(labels.clone()) } else { take(array, &indexes, None)? };
        }
        rows = Some(indexes.values().iter().map(|row| *row as usize).collect());
    }
    let count = rows.as_ref().map_or(block.lines.len(), Vec::len);
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    let mut batch = RecordBatch::try_new_with_options(wanted.table.schema(), arrays, &options)?;
    if !errors.is_empty() {
        let all = rows.get_or_insert_with(|| (0..count).collect());
        batch = filter_record_batch(&batch, &all.iter().map(|row| Some(!errors.contains_key(row))).collect())?;
        all.retain(|row| !errors.contains_key(row));
    }
    let positions = match (rows, block.lines.as_slice()) {
        (Some(rows), lines) => Positions::Each(rows.iter().map(|row| lines[*row]).collect()),
        (None, lines @ [first, .., last]) if last - first + 1 == lines.len() as u64 => Positions::From(*first),
        (None, lines) => Positions::Each(lines.to_vec()),
    };
    let origins = Origins { name: name.clone(), unit: Unit::Line, positions };
    Ok(Chunk { table: wanted.index, rows: batch, origins, bad: bad.into_iter().map(|(_, row)| row).collect() })
}

/// The malformed records of a block and its rows with bad values, each with its line.
fn bad_rows(
    part: &Part,
    blocks: &Blocks,
    wanted: &Wanted,
    errors: &BTreeMap<usize, RowError>,
    settings: &Settings,
) -> Result<Vec<(u64, BadRow)>> {
    let bad = |line, column, reason: &String, row| {
        (line, BadRow { origin: Origin::new(&part.input.name, Unit::Line, line), column, reason: reason.clone(), row })
    };
    let mut rows = Vec::new();
    for record in &blocks.block.malformed {
        let is_at_fault =
            |field: &&Field| Some(field.cell) == record.column && !matches!(field.form, Form::Constant(_));
        let column = part.fields.iter().find(is_at_fault).map(|field| field.name.clone());
        rows.push(bad(record.line, column, &record.reason, Value::String(record.text.clone())));
    }
    if errors.is_empty() {
        return Ok(rows);
    }
    let columns = wanted
        .fields
        .iter()
        .map(|(field, _)| Ok((*field, texts(field, blocks.cells(field.cell), &field.ty, settings)?)));
    let columns: Vec<_> = columns.collect::<Result<_>>()?;
    for (&row, error) in errors {
        let values = columns.iter().map(|(field, texts)| {
            let text = texts.is_valid(row).then(|| texts.value(row));
            let is_json = matches!(field.ty, Type::List(_) | Type::Set(_) | Type::Json);
            let parsed = text.filter(|_| is_json).and_then(|text| serde_json::from_str(text).ok());
            (field.name.clone(), parsed.unwrap_or_else(|| text.into()))
        });
        rows.push(bad(blocks.block.lines[row], error.column.clone(), &error.reason, Value::Object(values.collect())));
    }
    Ok(rows)
}

/// The events of a row group, from the file's row `next` on.
fn stored_events<'a>(
    part: &'a Part,
    file: &ColumnarFile,
    range: Range,
    mut next: u64,
    mut wanted: Vec<Wanted<'a>>,
    settings: &'a Settings,
) -> Result<Reader<'a>> {
    let Some(wanted) = wanted.pop() else { return Ok(Box::new(std::iter::empty())) };
    let batches = file.read(range.start as usize, next.saturating_sub(range.line), &wanted.table.columns)?;
    Ok(Box::new(batches.map(move |rows| {
        let rows = rows?;
        let count = rows.batch.num_rows();
        let chunk = stored_chunk(part, rows.batch, rows.errors, next, &wanted, settings)?;
        next += count as u64;
        Ok(Event::Rows { chunks: vec![chunk], cursor: json!({ "row": next }) })
    })))
}

fn stored_chunk(
    part: &Part,
    batch: RecordBatch,
    errors: Vec<RowError>,
    first: u64,
    wanted: &Wanted,
    settings: &Settings,
) -> Result<Chunk> {
    let (_, mut arrays, count) = batch.into_parts();
    for &(field, place) in &wanted.fields {
        if let (Form::Constant(_), Some(place)) = (&field.form, place) {
            let block = Block { lines: vec![0], ..Block::default() };
            let one = Cells { bytes: &[], block: &block, column: 0, rules: CellRules::default() };
            let value = convert(field, one, &wanted.table.columns[place].ty, settings)?.array;
            arrays[place] = take(&value, &arrow::array::UInt32Array::from_value(0, count), None)?;
        }
    }
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    let mut rows = RecordBatch::try_new_with_options(wanted.table.schema(), arrays, &options)?;
    let mut origins = Origins { name: part.input.name.clone(), unit: Unit::Row, positions: Positions::From(first) };
    let mut good = vec![true; if errors.is_empty() { 0 } else { count }];
    let mut bad = Vec::new();
    for RowError { row, column, reason } in errors {
        good[row] = false;
        let values = wanted.table.columns.iter().zip(rows.columns());
        let values = values.map(|(column, array)| (column.name.clone(), text::to_json(array, &column.ty, row)));
        bad.push(BadRow { origin: origins.get(row), column, reason, row: Value::Object(values.collect()) });
    }
    if !bad.is_empty() {
        origins.positions =
            Positions::Each((first..).zip(&good).filter(|(_, good)| **good).map(|(row, _)| row).collect());
        rows = filter_record_batch(&rows, &BooleanArray::from(good))?;
    }
    Ok(Chunk { table: wanted.index, rows, origins, bad })
}
