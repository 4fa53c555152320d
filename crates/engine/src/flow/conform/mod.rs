//! Fits a table to a label that the target already has, for a mapping with `conform`.

mod bind;
mod spelling;

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::compute::is_null;
use arrow::compute::kernels::zip::zip;
use graphferry_job::Mapping;
use graphferry_model::{Column, Result, RowError, Type, cast};

use self::spelling::Spelling;
use super::apply::keep;
use super::unfold::item_type;
use crate::rows::{Piece, SetAside};

/// Turns rows as read into the ids and properties of a stored label.
pub struct Conformer {
    /// The mapping as the job has it.
    pub written: Mapping,
    spelling: Spelling,
    fields: Vec<Field>,
    /// Columns that are no property, so that a value in one rejects its row.
    strays: Vec<String>,
}

/// A property, or a part of an id.
struct Field {
    name: String,
    /// A list, if it is to be unfolded.
    ty: Type,
    /// Of several, the last that has a value wins.
    sources: Vec<Source>,
    duty: Duty,
    unfolds: bool,
}

/// A column of the table, and what replaces its values.
#[derive(Clone)]
struct Source {
    column: String,
    values: HashMap<String, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Nullable,
    Required,
    /// A part of a primary key.
    Key,
    /// An id that is stored as it is.
    Id,
}

impl Field {
    fn identifies(&self) -> bool {
        matches!(self.duty, Duty::Key | Duty::Id)
    }

    /// The type of its column. An id that is a fraction goes as text, since it would be taken for a whole number.
    fn column_type(&self) -> Type {
        let is_fraction = matches!(item_type(&self.ty).unwrap_or(&self.ty), Type::Float32 | Type::Float64);
        match (self.identifies() && is_fraction, self.unfolds) {
            (false, _) => self.ty.clone(),
            (true, false) => Type::Text,
            (true, true) => Type::List(Box::new(Type::Text)),
        }
    }
}

impl Conformer {
    /// The columns of the table that one of its own is read from.
    pub fn sources_of(&self, name: &str) -> Option<String> {
        let field = self.fields.iter().find(|field| field.name == name)?;
        Some(field.sources.iter().map(|source| source.column.as_str()).collect::<Vec<_>>().join(", "))
    }

    /// The columns that it gives.
    pub fn columns(&self) -> Vec<Column> {
        self.fields.iter().map(|field| Column::new(&field.name, field.column_type())).collect()
    }

    /// The columns that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = String> {
        self.fields
            .iter()
            .flat_map(|field| &field.sources)
            .map(|source| source.column.clone())
            .chain(self.strays.clone())
    }

    /// Replaces the columns of a piece by its own.
    pub fn apply(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        self.drop_nameless(piece, aside)?;
        let (mut columns, mut errors) = (Vec::new(), Vec::new());
        for field in &self.fields {
            let (array, ty) = (self.read(field, piece, &mut errors)?, field.column_type());
            let array = if ty == field.ty { array } else { cast::exact(&array, &field.ty, &ty).array };
            columns.push((ty.field(&field.name), array));
        }
        for stray in &self.strays {
            let (values, _) = piece.column(stray)?;
            let rows = (0..values.len()).filter(|row| values.is_valid(*row));
            errors.extend(rows.map(|row| RowError::new(row, "the label has no such property").in_column(stray)));
        }
        piece.set_columns(columns)?;
        piece.reject(errors, aside)
    }

    /// Empty text in place of a text id or a key says that the row has no such element, as where one file feeds several labels.
    fn drop_nameless(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        for field in self.fields.iter().filter(|it| it.duty == Duty::Key || it.duty == Duty::Id && it.ty == Type::Text)
        {
            for source in field.sources.iter().filter(|source| !source.values.contains_key("")) {
                let (array, _) = piece.column(&source.column)?;
                if let Some(texts) = array.as_string_opt::<i32>() {
                    let is_named = (0..texts.len()).map(|row| texts.is_null(row) || texts.value_length(row) > 0);
                    keep(piece, &BooleanArray::from(is_named.collect::<Vec<_>>()), aside)?;
                }
            }
        }
        Ok(())
    }

    fn read(&self, field: &Field, piece: &Piece, errors: &mut Vec<RowError>) -> Result<ArrayRef> {
        let mut result: Option<ArrayRef> = None;
        for source in &field.sources {
            let (array, ty) = piece.column(&source.column)?;
            let mut own = self.spelling.read(array, &ty, field, &source.values)?;
            if field.identifies() && own.array.null_count() > 0 {
                let missing = (0..own.array.len()).filter(|row| own.array.is_null(*row));
                own.errors.extend(missing.map(|row| RowError::new(row, "the id is missing")));
            }
            errors.extend(own.errors.into_iter().map(|error| error.in_column(&source.column)));
            result = Some(match result {
                Some(earlier) => zip(&is_null(&own.array)?, &earlier, &own.array)?,
                None => own.array,
            });
        }
        Ok(result.unwrap_or_else(|| new_null_array(&field.ty.arrow(), piece.len())))
    }
}
