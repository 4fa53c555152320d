//! A column of one file.

use graphferry_model::{Type, column};

use super::block::{Cell, Cells};
use super::ids;
use super::infer::Guess;
use super::options::Settings;
use super::spelling::{DateFormat, Spelling};

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    /// The label that it belongs to, in a file that names labels in its header.
    pub tag: Option<String>,
    /// The index of its cell in a record.
    pub cell: usize,
    pub form: Form,
    pub declared: Option<Type>,
    /// The header gave it no name, so it counts only if it has values.
    pub unnamed: bool,
    /// A row in which it is empty is a bad one.
    pub required: bool,
    /// Its name says that it holds ids, and its type is inferred.
    pub holds_ids: bool,
    /// Some id has been shortened by a spreadsheet.
    pub has_shortened: bool,
    pub guess: Guess,
    /// Its type in its table, once that is settled.
    pub ty: Type,
    pub spelling: Spelling,
}

/// How a cell holds a field's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Form {
    /// As text.
    Text,
    /// As a JSON value.
    Json,
    /// As items between separators.
    Items,
    /// As the one item of a set.
    Item,
    /// As an id that lacks this prefix.
    Prefixed(String),
    /// As `+` or `-`, for upsert or delete.
    Sign,
    /// As labels between separators, each of which gets the row.
    Labels,
    /// Not at all: every row has this value.
    Constant(Option<String>),
    /// As a column of a Parquet or ORC file.
    Stored,
}

impl Field {
    pub fn new(name: &str, cell: usize, form: Form, declared: Option<Type>, settings: &Settings) -> Self {
        // A Java pattern is applied whatever the values look like, so they need not be read twice.
        let has_fixed_dates = matches!(settings.date_format, None | Some(DateFormat::Java(..)));
        let guess = match &declared {
            Some(_) if settings.exact && settings.decimal.is_none() && has_fixed_dates => Guess::default(),
            Some(ty) => Guess::declared(ty, settings),
            None if settings.spark && form == Form::Json => Guess::as_spark(),
            None if !settings.infer && form != Form::Json => Guess::default(),
            None if [column::ID, column::FROM, column::TO, column::KEY].contains(&name) => Guess::id(),
            None if column::is_reserved(name) => Guess::default(),
            None => Guess::open(settings),
        };
        let holds_ids = declared.is_none() && settings.infer && ids::is_id_name(name);
        let (name, ty, spelling) = (name.to_owned(), Type::Text, Spelling::Plain);
        Self {
            name,
            tag: None,
            cell,
            form,
            declared,
            unnamed: false,
            required: false,
            holds_ids,
            has_shortened: false,
            guess,
            ty,
            spelling,
        }
    }

    pub fn constant(name: &str, value: Option<String>, settings: &Settings) -> Self {
        let mut field = Self::new(name, 0, Form::Constant(value.clone()), None, settings);
        field.guess.observe(value.iter().map(String::as_bytes), false, settings);
        field
    }

    /// Takes in a block's values, and counts the rows that further labels add.
    pub fn observe(&mut self, cells: Cells, european: bool, settings: &Settings) -> u64 {
        let texts = cells.texts();
        match self.form {
            Form::Json if self.holds_ids => cells.iter().flatten().for_each(|cell| {
                self.guess.observe_json(Cell { text: ids::without_point_zero(cell.text), ..cell }, settings);
            }),
            Form::Text if self.holds_ids => {
                self.guess.observe(texts.map(ids::without_point_zero), european, settings);
                self.has_shortened |=
                    !self.guess.is_long() && cells.iter().flatten().any(|cell| ids::is_shortened(cell.text));
            }
            Form::Json => cells.iter().flatten().for_each(|cell| self.guess.observe_json(cell, settings)),
            Form::Text | Form::Item => self.guess.observe(texts, european, settings),
            Form::Items => self.guess.observe(texts.flat_map(|text| items(text, settings)), european, settings),
            Form::Labels => return texts.map(|text| labels(text, settings).count().max(1) as u64 - 1).sum(),
            _ => {}
        }
        0
    }
}

/// The items of a cell, which still hold their escaped separators.
pub fn items<'a>(text: &'a [u8], settings: &Settings) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let (separator, mut previous) = (settings.list_separator, 0);
    text.split(move |byte| std::mem::replace(&mut previous, *byte) != b'\\' && *byte == separator)
}

pub fn labels<'a>(text: &'a [u8], settings: &Settings) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    items(text, settings).map(<[u8]>::trim_ascii).filter(|label| !label.is_empty())
}

/// An item without the escapes of its separators.
pub fn unescape(item: &[u8], settings: &Settings) -> String {
    let separator = char::from(settings.list_separator);
    String::from_utf8_lossy(item).replace(&format!("\\{separator}"), separator.encode_utf8(&mut [0; 4]))
}
