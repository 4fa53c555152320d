//! streamreader.

use graphferry_dialect::Block;
use graphferry_job::Endpoint;
use graphferry_model::{Column, Result, Type};
use serde_json::{Value, json};

use super::{columns, from};
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Field, Record, declared_type};

pub fn read(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    let each: u64 = block.need("sliceRecordCount", Block::number)?;
    let (mut specs, mut fields) = (Vec::new(), Vec::new());
    for (index, column) in columns(block)?.into_iter().enumerate() {
        let (mut spec, ty) = match (column.text("value")?, column.filled("random")?) {
            (Some(value), _) => (json!({ "value": value }), Type::Text),
            (None, Some(range)) => random(column, range)?,
            (None, None) => return column.refuse("value", "the column has no values", "give it `value` or `random`"),
        };
        let name = format!("column_{index}");
        (spec["name"], spec["type"]) = (json!(name), json!(ty.to_string()));
        specs.push(spec);
        let field = Field::of(&Column::new(name, ty));
        fields.push(context.clock.declared(&field, column, if field.ty == Type::Text { "dateFormat" } else { "" })?);
        context.places.push((format!("#{index}"), column.place("type")));
    }
    let rows = each.saturating_mul(context.speed.channels.unwrap_or(1));
    let mut record = Record::new(from(Endpoint::new("generate://").with("rows", rows).with("columns", json!(specs))));
    fields.into_iter().for_each(|field| record.push(field));
    Ok(vec![record])
}

/// How to generate a column, and in which type.
fn random(column: Block, range: &str) -> Result<(Value, Type)> {
    let ty = declared_type(column)?;
    let bound = |text: &str| {
        let moment = || graphferry_model::parse::moment(text.trim().as_bytes()).filter(|_| ty == Type::DateTime);
        text.trim().parse::<i64>().ok().map(Value::from).or_else(|| moment().map(|_| text.trim().into()))
    };
    let Some((min, max)) = range.split_once(',').and_then(|(min, max)| bound(min).zip(bound(max))) else {
        return column.refuse("random", "`random` is two whole numbers", r#"write "random": "1,100""#);
    };
    Ok(match ty {
        Type::Bool => (json!({ "values": [false, true], "weights": [min, max] }), ty),
        Type::Float64 => (json!({ "min": min, "max": max.as_f64().map(|max| max + 1.0) }), ty),
        Type::DateTime if min.is_string() => (json!({ "min": min, "max": max }), ty),
        // Times are milliseconds.
        Type::Int64 | Type::DateTime => (json!({ "min": min, "max": max }), Type::Int64),
        _ => (json!({ "length": [min, max] }), Type::Text),
    })
}
