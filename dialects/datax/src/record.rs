//! DataX's records, whose columns have numbers, as the computed columns of a mapping.

use graphferry_dialect::{Block, sql};
use graphferry_job::{Mapping, Properties};
use graphferry_model::cast::DataX;
use graphferry_model::{Column, Error, Result, Type};

use crate::layout::Parameters;

/// The rows of one table, file pattern or query.
pub struct Record {
    /// What to read, and what is computed of it so far.
    pub mapping: Mapping,
    pub fields: Vec<Field>,
}

/// A value of each row.
#[derive(Clone)]
pub struct Field {
    pub sql: String,
    pub ty: Type,
    /// It is a double, which DataX keeps as the text that it read.
    pub is_spelled_number: bool,
}

impl Field {
    pub fn new(sql: impl Into<String>, ty: Type) -> Self {
        Self { sql: sql.into(), ty, is_spelled_number: false }
    }

    pub fn of(column: &Column) -> Self {
        Self::new(sql::name(&column.name), column.ty.clone())
    }

    pub fn constant(text: &str) -> Self {
        Self::new(sql::text(text), Type::Text)
    }

    pub fn is_moment(&self) -> bool {
        matches!(self.ty, Type::Date | Type::Time | Type::DateTime | Type::Timestamp)
    }
}

impl Record {
    pub fn new(mapping: Mapping) -> Self {
        Self { mapping, fields: Vec::new() }
    }

    /// Computes a field once, in a column of this name, which is what a reject shows.
    pub fn keep(&mut self, name: &str, field: Field) -> Field {
        self.mapping.compute.insert(name.to_owned(), field.sql);
        Field { sql: sql::name(name), ..field }
    }

    /// Adds the reader's next column.
    pub fn push(&mut self, field: Field) {
        let field =
            if column_of(&field).is_some() { field } else { self.keep(&format!("#{}", self.fields.len()), field) };
        self.fields.push(field);
    }

    /// The column that holds a field, which gets this name if it must be computed.
    pub fn column(&mut self, name: &str, field: Field) -> String {
        column_of(&field).unwrap_or_else(|| {
            self.keep(name, field);
            name.to_owned()
        })
    }

    /// Writes a field under a name.
    pub fn write(&mut self, name: &str, field: Field) -> String {
        let column = self.column(&format!("#{name}:"), field);
        self.mapping.properties.get_or_insert_with(Properties::default).0.insert(name.to_owned(), column.clone());
        column
    }

    /// The column of a number, as the job gives it at a key.
    pub fn field(&self, index: usize, block: Block, key: &str) -> Result<Field> {
        self.fields.get(index).cloned().ok_or_else(|| {
            let error = Error::usage(format!("the reader has no column {index}"));
            block.at(key).mark(error.help(format!("it has {}, which are counted from 0", self.fields.len())))
        })
    }

    /// Refuses names that are not one for each column.
    pub fn check_names(&self, names: &[impl AsRef<str>], block: Block, key: &str) -> Result<()> {
        if names.len() != self.fields.len() {
            let message = format!("the reader has {} columns, and `{key}` lists {}", self.fields.len(), names.len());
            return block.refuse(key, message, "list one for each, in the reader's order");
        }
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            Some((_, name)) => block.refuse(key, format!("`{key}` lists `{name}` twice"), "give each its own name"),
            None => Ok(()),
        }
    }
}

/// The column that a field is, if it is no more than that.
fn column_of(field: &Field) -> Option<String> {
    let name = field.sql.strip_prefix('"')?.strip_suffix('"')?.replace("\"\"", "\"");
    (sql::name(&name) == field.sql).then_some(name)
}

/// How times are spelled and in which zone, as `common.column` says.
pub struct Clock {
    pub zone: String,
    /// The patterns of dates, times, and both, where they are not the usual ones.
    patterns: [Option<String>; 3],
    /// All that text can have, if the job adds any.
    readable: Option<String>,
}

impl Clock {
    pub fn of(root: Block) -> Result<Self> {
        const ZONE: &str = "common.column.timeZone";
        const USUAL: [(&str, &str); 3] =
            [("date", "yyyy-MM-dd"), ("time", "HH:mm:ss"), ("datetime", "yyyy-MM-dd HH:mm:ss")];
        let zone = root.filled(ZONE)?.unwrap_or("GMT+8");
        let zone = match zone.trim_start_matches("GMT").trim_start_matches("UTC") {
            "" => "+00:00".to_owned(),
            offset if offset.starts_with(['+', '-']) => {
                let (hours, minutes) = offset[1..].split_once(':').unwrap_or((&offset[1..], "00"));
                format!("{}{hours:0>2}:{minutes}", &offset[..1])
            }
            region => region.to_owned(),
        };
        root.blame(ZONE, DataX::in_zone(&zone))?;
        if root.filled("common.column.encoding")?.is_some_and(|name| !name.eq_ignore_ascii_case("utf-8")) {
            return root.refuse("common.column.encoding", "bytes are only taken for UTF-8", "leave it out");
        }
        let (mut patterns, mut all) = ([None, None, None], root.texts("common.column.extraFormats")?);
        let mut is_usual = all.iter().all(|extra| *extra == "yyyyMMdd");
        for (own, (kind, usual)) in patterns.iter_mut().zip(USUAL) {
            let pattern = root.filled(&format!("common.column.{kind}Format"))?.unwrap_or(usual);
            *own = (pattern != usual).then(|| pattern.to_owned());
            is_usual &= pattern == usual;
            all.insert(0, pattern);
        }
        Ok(Self { zone, patterns, readable: (!is_usual).then(|| all.join("||")) })
    }

    /// A field in another type, by DataX's rules.
    pub fn convert(&self, field: &Field, to: Type) -> Field {
        let pattern = match field.ty {
            Type::Date => &self.patterns[0],
            Type::Time => &self.patterns[1],
            _ => &self.patterns[2],
        };
        match (pattern, &self.readable) {
            _ if field.ty == to => Field::new(&field.sql, to),
            (Some(pattern), _) if field.is_moment() && to == Type::Text => self.format(field, pattern),
            (_, Some(patterns)) if field.ty == Type::Text && to == Type::DateTime => self.parse(field, to, patterns),
            _ => Field::new(format!("datax_cast({}, '{to}', {})", field.sql, sql::text(&self.zone)), to),
        }
    }

    pub fn text(&self, field: &Field) -> String {
        self.convert(field, Type::Text).sql
    }

    /// A field that a sink of text spells as DataX would.
    pub fn spelled(&self, field: &Field) -> Field {
        if field.ty.is_integer() || field.ty == Type::Bool { field.clone() } else { self.convert(field, Type::Text) }
    }

    pub fn format(&self, moment: &Field, pattern: &str) -> Field {
        Field::new(
            format!("format_time({}, {}, {})", moment.sql, sql::text(pattern), sql::text(&self.zone)),
            Type::Text,
        )
    }

    pub fn parse(&self, field: &Field, to: Type, pattern: &str) -> Field {
        Field::new(format!("parse_{to}({}, {}, {})", self.text(field), sql::text(pattern), sql::text(&self.zone)), to)
    }

    /// A field in the `type` that a reader's column declares.
    pub fn declared(&self, field: &Field, column: Block, format_key: &str) -> Result<Field> {
        Ok(match (declared_type(column)?, column.filled(format_key)?) {
            (Type::Float64, _) if field.ty == Type::Text => {
                let is_number = format!("{} IS NOT NULL", self.convert(field, Type::Float64).sql);
                Field {
                    sql: format!("CASE WHEN {is_number} THEN {} END", field.sql),
                    ty: Type::Text,
                    is_spelled_number: true,
                }
            }
            (Type::Float64, _) if matches!(field.ty, Type::Decimal(..)) => field.clone(),
            (Type::DateTime, Some(pattern)) if !field.is_moment() => self.parse(field, Type::DateTime, pattern),
            (to, _) => self.convert(field, to),
        })
    }
}

/// The `type` of a reader's column.
pub fn declared_type(column: Block) -> Result<Type> {
    Ok(match column.word("type", &["string", "long", "double", "boolean", "bool", "date", "bytes"])? {
        Some("long") => Type::Int64,
        Some("double") => Type::Float64,
        Some("boolean" | "bool") => Type::Bool,
        Some("date") => Type::DateTime,
        Some("bytes") => Type::Bytes,
        _ => Type::Text,
    })
}
