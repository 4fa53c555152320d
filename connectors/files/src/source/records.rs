//! Records that come one by one, as a broker's messages do, read by the rules of text files.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow::array::{ArrayRef, new_null_array};
use graphferry_connector::Options;
use graphferry_model::{Column, Error, Result, RowError, Type};
use serde_json::Value;

use super::block::{Block, CellRules, Cells, Scanner};
use super::convert::convert;
use super::csv::scan::{Record, Splitter};
use super::csv::{given_names, header};
use super::field::{Field, Form};
use super::json::Framing;
use super::json::scan::Objects;
use super::options::Settings;
use super::spelling::{DateFormat, Spelling};

/// The options of files that say something about one record of either kind.
const OPTIONS: [&str; 3] = ["columns", "required", "date_format"];
const DELIMITED_OPTIONS: [&str; 14] = [
    "delimiter",
    "quote",
    "escape",
    "null",
    "null_quoted",
    "empty",
    "trim",
    "infer",
    "exact",
    "decimal",
    "list_separator",
    "short_rows",
    "long_rows",
    "lazy_quotes",
];
/// A record that would give its table more columns is a bad one.
const MAX_COLUMNS: usize = 1000;

/// How records are written.
pub struct Syntax {
    settings: Settings,
    /// What parts the fields, and how many there are. `None` for JSON.
    delimited: Option<(String, usize)>,
    given: Layout,
}

/// The columns of a table, as far as its records have shown them.
#[derive(Clone)]
pub struct Layout {
    fields: Vec<Field>,
    /// The columns whose type the user gave.
    fixed: Vec<String>,
}

/// Some records, cut into cells.
pub struct Records<'a> {
    syntax: &'a Syntax,
    bytes: &'a [u8],
    /// Its lines are the indexes of the records.
    block: Block,
    keys: Vec<String>,
}

impl Syntax {
    /// Takes the options of JSON, or with a usual `delimiter` those of delimited text.
    pub fn take(options: &mut Options, delimiter: Option<&str>) -> Result<Self> {
        let mut own = Options::default();
        for &name in OPTIONS.iter().chain(DELIMITED_OPTIONS.iter().filter(|_| delimiter.is_some())) {
            if let Some(value) = options.take::<String>(name)? {
                own.set(name, value);
            }
        }
        let mut settings = Settings::new(own)?;
        settings.long_rows |= settings.may_be_wider;
        let names = given_names(&settings).unwrap_or_default();
        if names.is_empty() && (delimiter.is_some() || settings.required.is_some()) {
            return Err(Error::usage("the option `columns` is needed, since messages have no header")
                .help("name the fields in their order, as in columns=id:long,name"));
        }
        let mut fields = header::fields(&names, &settings)?;
        for (cell, field) in fields.iter_mut().enumerate() {
            if delimiter.is_none() {
                let plain = Field::new(&field.name, cell, Form::Json, field.declared.take(), &settings);
                *field = Field { required: field.required, ..plain };
            }
            if let Some(ty) = field.declared.clone() {
                declare(field, ty, &settings);
            }
        }
        let fixed = fields.iter().filter(|field| field.declared.is_some()).map(|field| field.name.clone()).collect();
        let delimited = delimiter.map(|usual| (settings.delimiter.as_deref().unwrap_or(usual).to_owned(), names.len()));
        Ok(Self { settings, delimited, given: Layout { fields, fixed } })
    }

    /// The columns that the options name.
    pub fn layout(&self) -> Layout {
        self.given.clone()
    }

    /// Adds a key that every JSON record has, with the type that their schema states.
    pub fn state(&mut self, name: &str, ty: Type) {
        if !self.leaves_out(name) {
            let mut layout = self.layout();
            self.declare(&mut layout, name, ty);
            self.given = layout;
        }
    }

    /// Whether a key of JSON records is none of the `columns` that end in `...`.
    pub fn leaves_out(&self, name: &str) -> bool {
        self.settings.may_be_wider && self.given.field(name).is_none()
    }

    /// Cuts the records at these places of `bytes` into cells.
    pub fn scan<'a>(
        &'a self,
        layout: &Layout,
        bytes: &'a [u8],
        records: impl Iterator<Item = Range<usize>>,
    ) -> Records<'a> {
        let mut block = Block::default();
        let Some((delimiter, width)) = &self.delimited else {
            let keys = layout.fields.iter().map(|field| field.name.clone()).collect();
            let mut objects = Objects::new(Framing::Lines, keys, &self.settings);
            objects.most_keys = MAX_COLUMNS.max(layout.fields.len());
            objects.skips_others = self.settings.may_be_wider;
            block.width = layout.fields.len();
            for record in records {
                objects.take(bytes, record.start, record.end, &mut block);
                block.next_line += 1;
            }
            return Records { syntax: self, bytes, block, keys: objects.keys() };
        };
        let (settings, delimiter, width) = (&self.settings, delimiter.as_bytes(), *width);
        let splitter = Splitter { settings, delimiter, width, required: width, quotes_all: false, header: b"" };
        block.width = width;
        for record in records {
            let kept = block.spans.len();
            match split(splitter, bytes, record.clone(), &mut block) {
                Ok(()) => {
                    block.spans.resize(kept + width, splitter.padding());
                    block.lines.push(block.next_line);
                }
                Err(reason) => {
                    block.spans.truncate(kept);
                    block.reject(block.next_line, None, reason, &bytes[record]);
                }
            }
            block.next_line += 1;
        }
        Records { syntax: self, bytes, block, keys: Vec::new() }
    }

    /// Gives a key of JSON records the type that they state for it, or one that also serves for those stated before.
    pub fn declare(&self, layout: &mut Layout, name: &str, ty: Type) {
        if layout.field(name).is_none() && layout.fields.len() < MAX_COLUMNS {
            layout.fields.push(Field::new(name, layout.fields.len(), Form::Json, None, &self.settings));
        }
        let found = layout.fields.iter_mut().find(|field| field.name == name && !layout.fixed.contains(&field.name));
        if let Some(field) = found {
            let wider = field.declared.as_ref().map_or(Some(ty.clone()), |earlier| earlier.widen(&ty));
            (field.ty, field.spelling) = (wider.unwrap_or(Type::Text), Spelling::Plain);
            field.declared = Some(field.ty.clone());
        }
    }
}

/// Only the options say how a declared type is spelled, or one odd record would change how the next are read.
fn declare(field: &mut Field, ty: Type, settings: &Settings) {
    let item = if let Type::List(item) | Type::Set(item) = &ty { item } else { &ty };
    field.spelling = match (item, &settings.date_format) {
        (Type::Date | Type::DateTime | Type::Timestamp, Some(format)) => match format {
            DateFormat::DayFirst => Spelling::DayFirst,
            DateFormat::MonthFirst => Spelling::MonthFirst,
            DateFormat::Pattern(_) | DateFormat::Java(..) => Spelling::Pattern,
        },
        _ if item.arrow().is_numeric() && settings.decimal == Some(b',') => Spelling::Comma,
        _ => Spelling::Plain,
    };
    field.ty = ty;
}

/// Appends the cells of a delimited record.
fn split(splitter: Splitter, bytes: &[u8], record: Range<usize>, block: &mut Block) -> Result<(), String> {
    simdutf8::basic::from_utf8(&bytes[record.clone()]).map_err(|_| "the text is not valid UTF-8")?;
    let (kept, Splitter { settings, width, .. }) = (block.spans.len(), splitter);
    match splitter.record(&bytes[..record.end], record.start, true, block) {
        Record::Whole { next, .. } if next == record.end => {}
        Record::Bad(_, reason) => return Err(reason.to_owned()),
        _ => return Err("a line break is not in quotes; a message holds one row".to_owned()),
    }
    let found = block.spans.len() - kept;
    let fits = (found >= width || settings.short_rows) && splitter.can_cut(&block.spans[kept..]);
    if fits { Ok(()) } else { Err(format!("expected {width} fields, found {found}")) }
}

impl Layout {
    /// The columns, in the order that they were met.
    pub fn columns(&self) -> Vec<Column> {
        let column =
            |field: &Field| Column { inferred: field.declared.is_none(), ..Column::new(&field.name, field.ty.clone()) };
        self.fields.iter().map(column).collect()
    }

    /// Makes text of the columns that have JSON strings among other kinds of value. As `json`, one odd record would put
    /// the strings of all others in quotes.
    pub fn keep_strings(&mut self) {
        let is_mixed =
            |field: &&mut Field| field.ty == Type::Json && field.declared.is_none() && field.guess.has_strings();
        self.fields.iter_mut().filter(is_mixed).for_each(|field| field.ty = Type::Text);
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl Records<'_> {
    fn cells(&self, field: &Field) -> Cells<'_> {
        let Settings { trim, ref null, null_quoted: all_quoted, empty_text, .. } = self.syntax.settings;
        let rules = CellRules { trim, null: null.as_deref(), all_quoted, empty_text };
        let rules = if field.form == Form::Json { CellRules::default() } else { rules };
        Cells { bytes: self.bytes, block: &self.block, column: field.cell, rules }
    }

    /// Makes the layout that they were scanned with fit them. Types that `are_in_use` only grow within their kind, so
    /// that a stray word among numbers is a bad row.
    pub fn teach(&self, layout: &mut Layout, are_in_use: bool) {
        let settings = &self.syntax.settings;
        for (cell, key) in self.keys.iter().enumerate().skip(layout.fields.len()) {
            layout.fields.push(Field::new(key, cell, Form::Json, None, settings));
        }
        for field in layout.fields.iter_mut().filter(|field| field.declared.is_none()) {
            let is_set = are_in_use && field.guess.has_values();
            if is_set && matches!(field.ty, Type::Text | Type::Json) {
                continue;
            }
            let mut taught = field.clone();
            taught.observe(self.cells(field), false, settings);
            let verdict = taught.guess.verdict(0);
            let grows = field.ty.widen(&verdict.ty).as_ref() == Some(&verdict.ty) && verdict.spelling == field.spelling;
            // A string that was taken for a date was a string all along.
            let is_string = field.form == Form::Json && verdict.ty == Type::Text && !field.ty.arrow().is_numeric();
            if !is_set || grows || is_string {
                *field = Field { ty: verdict.ty, spelling: verdict.spelling, ..taught };
            }
        }
    }

    /// The index of the record in each row. The other records are [`malformed`](Self::malformed).
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.block.lines.iter().map(|&record| record as usize)
    }

    /// The index of each record that has no cells, and the reason.
    pub fn malformed(&self) -> impl Iterator<Item = (usize, &str)> {
        self.block.malformed.iter().map(|record| (record.line as usize, record.reason.as_str()))
    }

    /// The values of some columns, and the first fault of each bad row, whichever columns are asked for.
    pub fn convert(&self, layout: &Layout, columns: &[Column]) -> Result<(Vec<ArrayRef>, BTreeMap<usize, RowError>)> {
        let mut arrays: Vec<Option<ArrayRef>> = vec![None; columns.len()];
        let mut errors = BTreeMap::new();
        for field in &layout.fields {
            let (cells, place) = (self.cells(field), columns.iter().position(|column| column.name == field.name));
            let mut faults = Vec::new();
            if field.required {
                let empty = cells.iter().enumerate().filter(|(_, cell)| cell.is_none_or(|cell| cell.text.is_empty()));
                faults.extend(empty.map(|(row, _)| RowError::new(row, "a value is required")));
            }
            let ty = place.map_or(&field.ty, |place| &columns[place].ty);
            let converted = convert(field, cells, ty, &self.syntax.settings)?;
            for error in faults.into_iter().chain(converted.errors) {
                errors.entry(error.row).or_insert_with(|| error.in_column(&field.name));
            }
            if let Some(place) = place {
                arrays[place] = Some(converted.array);
            }
        }
        let filled = |(array, column): (Option<ArrayRef>, &Column)| {
            array.unwrap_or_else(|| new_null_array(&column.ty.arrow(), self.block.lines.len()))
        };
        Ok((arrays.into_iter().zip(columns).map(filled).collect(), errors))
    }

    /// A row as it was written, by column.
    pub fn row(&self, layout: &Layout, row: usize) -> Value {
        let value = |field: &Field| Some(String::from_utf8_lossy(self.cells(field).get(row)?.text).into_owned());
        layout.fields.iter().map(|field| (field.name.clone(), Value::from(value(field)))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_loses_only_empty_fields() {
        let settings = Settings::new([("long_rows", "empty")].into_iter().collect()).unwrap();
        let splitter =
            Splitter { settings: &settings, delimiter: b",", width: 2, required: 2, quotes_all: false, header: b"" };
        let fits = |text: &str| split(splitter, text.as_bytes(), 0..text.len(), &mut Block::default()).is_ok();
        assert_eq!(["a,1", "a,1,,", "a,1,2"].map(fits), [true, true, false]);
    }
}
