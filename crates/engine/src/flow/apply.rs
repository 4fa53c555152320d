//! Runs a flow over rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray, StringBuilder, TimestampMicrosecondArray,
};
use graphferry_connector::BadRow;
use graphferry_model::{Result, RowError, Type, cast, column, id, text};
use indexmap::IndexMap;

use super::unfold::unfold;
use super::{Derived, Flow, Output, UUID, Value};
use crate::census::{MAX_LABELS, too_many_labels};
use crate::graph::prefixed;
use crate::hash::{self, Hash};
use crate::rows::{Name, Piece, Reject, SetAside};

/// The value of `~op` that deletes. After a flow, the only other is `upsert`.
pub const DELETE: &str = "delete";

impl Flow {
    /// The name that rows are counted under when their own label is not known.
    pub fn name(&self) -> Name {
        Name::new(self.role, &self.label)
    }

    /// Maps rows as they were read.
    pub fn map(&self, mut piece: Piece, bad: &[BadRow], aside: &mut SetAside) -> Result<Vec<Piece>> {
        for bad in bad {
            let label = self.label_column.as_ref().and_then(|column| bad.row.get(column)?.as_str());
            match label.filter(|label| !label.is_empty()).map(|label| self.name_of(label)) {
                Some(name) if !self.wants(label) => aside.filtered.push((name, 1)),
                name => {
                    aside.rejects.push(Reject::unread(self.index, name.unwrap_or_else(|| self.name()), bad.clone()))
                }
            }
        }
        let [for_label, for_filter, rest] = &self.derived;
        self.conformer.iter().try_for_each(|conformer| conformer.apply(&mut piece, aside))?;
        if let Some(seed) = self.uuid_seed {
            piece.set(UUID, &Type::Text, uuids(&piece, seed))?;
        }
        derive(&mut piece, for_label, aside)?;
        let mut pieces = self.split(piece, aside)?;
        for piece in &mut pieces {
            derive(piece, for_filter, aside)?;
            if let Some(filter) = &self.filter {
                const PASSES: &str = "~where";
                let mut outcome = filter.evaluate(&piece.rows);
                piece.set(PASSES, &Type::Bool, outcome.array)?;
                outcome.errors.iter_mut().for_each(|error| error.reason.insert_str(0, "in `where`: "));
                piece.reject(outcome.errors, aside)?;
                let (passes, _) = piece.column(PASSES)?;
                keep(piece, passes.as_boolean(), aside)?;
            }
            derive(piece, rest, aside)?;
            unfold(piece, &self.mapping.unfold, aside)?;
            self.project(piece, aside)?;
        }
        Ok(pieces)
    }

    fn name_of(&self, label: &str) -> Name {
        if self.keeps_labels { self.name() } else { Name::new(self.role, label) }
    }

    pub(super) fn wants(&self, label: Option<&str>) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| Some(only.as_str()) == label)
    }

    fn split(&self, mut piece: Piece, aside: &mut SetAside) -> Result<Vec<Piece>> {
        let Some(label_column) = &self.label_column else { return Ok(vec![piece]) };
        let (labels, ty) = piece.column(label_column)?;
        let labels = text::to_text(&labels, &ty);
        if self.keeps_labels {
            keep(&mut piece, &labels.iter().map(|label| Some(self.wants(label))).collect(), aside)?;
            return Ok(vec![piece]);
        }
        let mut groups: IndexMap<&str, Vec<u32>> = IndexMap::new();
        let mut last = 0;
        for (row, label) in labels.iter().map(Option::unwrap_or_default).enumerate() {
            // Labels come in runs, so the last one is tried before the map.
            if groups.get_index(last).is_none_or(|(known, _)| *known != label) {
                let entry = groups.entry(label);
                last = entry.index();
                entry.or_default();
            }
            groups[last].push(row as u32);
        }
        if let Some((label, _)) = groups.get_index(MAX_LABELS) {
            return Err(self.blame(too_many_labels(label), ".label"));
        }
        let mut pieces = Vec::new();
        for (label, rows) in groups {
            // The graph file formats let a row leave its label out.
            let label = if label.is_empty() && label_column == column::LABEL { &self.label } else { label };
            if label.is_empty() {
                let no_label = |row: u32| RowError::new(row as usize, "the label is empty").in_column(label_column);
                aside.rejects.extend(rows.into_iter().map(|row| piece.rejection(no_label(row))));
            } else if !self.wants(Some(label)) {
                aside.filtered.push((self.name_of(label), rows.len() as u64));
            } else {
                let own = if rows.len() == piece.len() { piece.clone() } else { piece.take(rows)? };
                pieces.push(Piece { name: self.name_of(label), ..own });
            }
        }
        Ok(pieces)
    }

    fn project(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        let mut errors = Vec::new();
        let mut columns = Vec::new();
        for output in &self.outputs {
            columns.push((output.column.ty.field(&output.column.name), output.values(piece, &mut errors)?));
        }
        piece.set_columns(columns)?;
        piece.reject(errors, aside)
    }
}

/// In the form of random ones.
fn uuids(piece: &Piece, seed: Hash) -> ArrayRef {
    let uuid = |row| {
        let bits = hash::pair(seed, piece.sequence(row).into()) & !(0xf << 76 | 3 << 62) | 4 << 76 | 2 << 62;
        let hex = format!("{bits:032x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    };
    Arc::new(StringArray::from_iter_values((0..piece.len()).map(uuid)))
}

fn derive(piece: &mut Piece, steps: &[Derived], aside: &mut SetAside) -> Result<()> {
    steps.iter().try_for_each(|Derived { name, ty, expression }| match expression {
        Some(expression) => piece.set_converted(name, ty, expression.evaluate(&piece.rows), aside),
        None => piece.convert(name, ty, aside),
    })
}

pub(super) fn keep(piece: &mut Piece, mask: &BooleanArray, aside: &mut SetAside) -> Result<()> {
    let dropped = piece.len() - mask.true_count();
    aside.filtered.extend((dropped > 0).then(|| (piece.name.clone(), dropped as u64)));
    piece.retain(mask)
}

impl Output {
    fn values(&self, piece: &Piece, errors: &mut Vec<RowError>) -> Result<ArrayRef> {
        match &self.value {
            Value::Column(source) => converted(piece, source, &self.column.ty, errors),
            Value::Constant(text) => Ok(Arc::new(StringArray::new_repeated(text, piece.len()))),
            Value::Stamp(time) => {
                let seconds = time.unwrap_or_else(|| chrono::Utc::now().timestamp());
                Ok(match self.column.ty {
                    Type::Int64 => Arc::new(Int64Array::from_value(seconds, piece.len())),
                    _ => {
                        let times = TimestampMicrosecondArray::from_value(seconds * 1_000_000, piece.len());
                        Arc::new(times.with_data_type(Type::Timestamp.arrow()))
                    }
                })
            }
            Value::Identity(sources) => {
                let what = if self.column.name == column::KEY { "key" } else { "id" };
                identity(piece, what, sources, &self.column.ty, errors)
            }
            Value::Prefixed { label, id, may_have_it } => {
                let has_it =
                    |id: &str| *may_have_it && id.strip_prefix(label).is_some_and(|rest| rest.starts_with(':'));
                Ok(prefixed(&id.values(piece, errors)?, &id.column.ty, |_, id| (!has_it(id)).then_some(label.as_str())))
            }
            Value::Op(source) => {
                let words = converted(piece, source, &Type::Text, errors)?;
                let ops = words.as_string::<i32>().iter().enumerate().map(|(row, word)| {
                    match word.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
                        "" | "+" | "upsert" | "insert" | "update" => {}
                        "-" | DELETE => return DELETE,
                        other => errors.push(
                            RowError::new(row, format!("`{other}` is neither `upsert` nor `delete`")).in_column(source),
                        ),
                    }
                    "upsert"
                });
                Ok(Arc::new(StringArray::from_iter_values(ops)))
            }
        }
    }
}

fn converted(piece: &Piece, source: &str, to: &Type, errors: &mut Vec<RowError>) -> Result<ArrayRef> {
    let (array, from) = piece.column(source)?;
    let converted = cast::exact(&array, &from, to);
    errors.extend(converted.errors.into_iter().map(|error| error.in_column(source)));
    Ok(converted.array)
}

/// An id or key from its columns, joined if there are several. A missing part is an error, and so
/// is an id that is empty.
pub fn identity(
    piece: &Piece,
    what: &str,
    sources: &[String],
    ty: &Type,
    errors: &mut Vec<RowError>,
) -> Result<ArrayRef> {
    let mut parts = Vec::new();
    for source in sources {
        let part = converted(piece, source, ty, errors)?;
        let padding = id::padding(&piece.column(source)?.1);
        parts.push(match part.as_string_opt::<i32>().filter(|_| !padding.is_empty()) {
            Some(texts) => {
                let trimmed = texts.iter().map(|text| text.map(|text| text.strip_suffix(padding).unwrap_or(text)));
                Arc::new(trimmed.collect::<StringArray>())
            }
            None => part,
        });
    }
    for (source, part) in sources.iter().zip(&parts) {
        let texts = part.as_string_opt::<i32>().filter(|_| parts.len() == 1 && what == "id");
        if part.null_count() > 0 || texts.is_some() {
            let is_empty = |&row: &usize| part.is_null(row) || texts.is_some_and(|texts| texts.value_length(row) == 0);
            let empty = (0..part.len()).filter(is_empty);
            errors.extend(empty.map(|row| RowError::new(row, format!("the {what} is empty")).in_column(source)));
        }
    }
    if let [only] = parts.as_slice() {
        return Ok(only.clone());
    }
    let parts: Vec<&StringArray> = parts.iter().map(AsArray::as_string).collect();
    let mut joined = StringBuilder::new();
    let mut text = String::new();
    for row in 0..piece.len() {
        text.clear();
        for (index, part) in parts.iter().enumerate() {
            id::push_part(&mut text, index == 0, part.value(row));
        }
        joined.append_value(&text);
    }
    Ok(Arc::new(joined.finish()))
}
