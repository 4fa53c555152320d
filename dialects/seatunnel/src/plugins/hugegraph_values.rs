//! How a field becomes a property of HugeGraph.

use graphferry_dialect::{Block, sql};
use graphferry_job::tree::Value;
use graphferry_model::{Result, Table, Type};

use super::hugegraph_source::seen_as;
use crate::flow::{Field, Flow};
use crate::options::Options;

pub struct Values<'a> {
    block: Block<'a>,
    stored: &'a [Table],
    names: Vec<(&'a str, &'a str)>,
    zone: &'a str,
}

impl<'a> Values<'a> {
    pub fn new(block: Block<'a>, stored: &'a [Table]) -> Result<Self> {
        Ok(Self { block, stored, names: block.pairs("fieldMapping")?, zone: block.zone("timeZone")? })
    }

    /// The name of a field's property.
    pub fn name<'f>(&'f self, field: &'f Field) -> &'f str {
        self.names.iter().find(|(old, _)| *old == field.name).map_or(&field.name, |(_, new)| new)
    }

    /// The field with its null words and its value mapping applied.
    pub fn mapped(&self, flow: &mut Flow, field: &Field) -> Result<Field> {
        let mut cases: Vec<_> = self.block.list("nullValues")?.iter().map(|word| (sql::text(word), None)).collect();
        for entry in self.block.whole("valueMapping").iter().flat_map(|mapping| mapping.entries()) {
            // The legacy form has one mapping for all fields.
            let is_flat = matches!(entry.node.value, Value::Text { .. });
            let own = if is_flat { std::slice::from_ref(entry) } else { entry.node.entries() };
            for pair in own.iter().filter(|_| if is_flat { field.ty == Type::Text } else { entry.key == field.name }) {
                let Value::Text { text, .. } = &pair.node.value else {
                    return pair.at.refuse("a value maps to a single value", "write OLD = NEW");
                };
                cases.push((sql::text(&pair.key), (!pair.node.is_null()).then(|| sql::text(text))));
            }
        }
        if cases.is_empty() {
            return Ok(field.clone());
        }
        let text = flow.printed(field)?.sql();
        let otherwise = if cases.iter().all(|(_, new)| new.is_none()) { field.sql() } else { text.clone() };
        let cases = cases.iter().map(|(old, new)| format!("WHEN {old} THEN {} ", new.as_deref().unwrap_or("NULL")));
        flow.compute(&field.name, &format!("CASE {text} {}ELSE {otherwise} END", cases.collect::<String>()))
    }

    /// A field as a list: text is cut as `listFormat` says.
    pub fn list(&self, flow: &mut Flow, field: &Field) -> Result<Field> {
        if field.ty != Type::Text {
            return Ok(field.clone());
        }
        let format = self.block.block("listFormat")?.unwrap_or(self.block);
        let symbol = |key, default| format.text(key).map(|symbol| regex::escape(symbol.unwrap_or(default)));
        let brackets = format!("(?s)^{}(.*){}$", symbol("startSymbol", "[")?, symbol("endSymbol", "]")?);
        let inside = format!("java_replace({}, {}, '$1', 1)", field.sql(), sql::text(&brackets));
        let delimiter = sql::text(&format!(r"\s*{}\s*", symbol("elemDelimiter", ",")?));
        let items = format!("java_split(trim({inside}), {delimiter}, -1)");
        let ignored = format.list("ignoredElems")?.into_iter().chain([String::new()]);
        flow.compute(
            &field.name,
            &ignored.fold(items, |items, it| format!("array_remove_all({items}, {})", sql::text(&it))),
        )
    }

    /// A field under the name of its property, and in its type if that exists.
    pub fn property(&self, flow: &mut Flow, field: &Field) -> Result<Field> {
        let (name, mut value) = (self.name(field), self.mapped(flow, field)?);
        let stored = self.stored.iter().find_map(|label| label.column(name)).map(|column| column.ty.clone());
        let ty = stored.unwrap_or_else(|| match &value.ty {
            Type::Int8 | Type::Int16 => Type::Int32,
            other => other.clone(),
        });
        if matches!(ty, Type::List(_) | Type::Set(_)) {
            value = self.list(flow, &value)?;
        }
        let value = match (&value.ty, seen_as(&ty)) {
            (Type::Text, Type::DateTime) => {
                let first = self.block.text("dateFormat")?.unwrap_or("yyyy-MM-dd").to_owned();
                let patterns = [vec![first], self.block.list("extraDateFormats")?].concat().join("||");
                self.block.blame("dateFormat", flow.call(&value, "parse_timestamp", &[&patterns, self.zone]))?
            }
            (Type::Date | Type::DateTime, Type::DateTime) => flow.call(&value, "from_zone", &[self.zone])?,
            (Type::Int32 | Type::Int64, Type::DateTime) => {
                let utc = flow.call(&value, "to_timestamp_millis", &[])?;
                flow.convert(&utc, &Type::Timestamp)?
            }
            (Type::Timestamp, Type::DateTime) => value,
            // An OBJECT takes text as it is.
            (Type::Text, _) if ty == Type::Json => value,
            (Type::Float32 | Type::Float64, Type::Text) => flow.printed(&value)?,
            _ => flow.convert(&value, &ty)?,
        };
        Ok(value.named(name))
    }
}
