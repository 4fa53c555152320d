//! neo4jWriter.

use graphferry_dialect::{Block, sql, stores};
use graphferry_job::Phase;
use graphferry_model::{Result, Type};

use super::rows;
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Clock, Field, Record};

#[rustfmt::skip]
const TYPES: [&str; 23] = [
    "NULL", "BOOLEAN", "STRING", "LONG", "SHORT", "INTEGER", "DOUBLE", "FLOAT", "LOCAL_DATE", "LOCAL_TIME",
    "LOCAL_DATE_TIME", "LIST", "MAP", "CHAR_ARRAY", "BYTE_ARRAY", "BOOLEAN_ARRAY", "STRING_ARRAY", "LONG_ARRAY",
    "INT_ARRAY", "SHORT_ARRAY", "DOUBLE_ARRAY", "FLOAT_ARRAY", "OBJECT_ARRAY",
];

pub fn write(context: &mut Context, block: Block, records: Vec<Record>) -> Result<Phase> {
    let mut target = match context.datasource(block, &["neo4j", "bolt"])? {
        Some(named) => named,
        None => {
            let uri = block.need("uri", Block::filled)?;
            let (scheme, host) = uri.split_once("://").unwrap_or(("", uri));
            if !["neo4j", "neo4j+s", "bolt", "bolt+s"].contains(&scheme) {
                return block.refuse(
                    "uri",
                    "this `uri` is not supported",
                    "start it with neo4j, bolt, neo4j+s or bolt+s",
                );
            }
            let server = stores::server(scheme, host.trim_end_matches('/'), block.filled("database")?.unwrap_or(""));
            stores::login(block.blame("uri", server)?, block.text("username")?, block.text("password")?)
        }
    };
    let options = [
        ("bearerToken", "token"),
        ("kerberosTicket", "kerberos_token"),
        ("batchDataVariableName", "batch_parameter"),
        ("batchSize", "batch_rows"),
    ];
    for (key, option) in options {
        if let Some(value) = block.filled(key)? {
            target = target.with(option, value);
        }
    }
    let lanes = context.speed.channels.filter(|_| records.len() > 1).unwrap_or(1);
    let target = target.with("cypher", block.need("cypher", Block::filled)?).with("lanes", lanes);
    let properties = block.blocks("properties")?;
    let names = properties.iter().map(|property| property.need("name", Block::filled)).collect::<Result<Vec<_>>>()?;
    rows(target, "records", records, |record| {
        record.check_names(&names, block, "properties")?;
        for ((name, property), field) in names.iter().zip(&properties).zip(record.fields.clone()) {
            let value = value(&context.clock, *property, &field)?;
            let is_parsed = value.ty == Type::Json || matches!(value.ty, Type::List(_));
            // A column of its own, so that its type is no other's.
            let value = if is_parsed { record.keep(&format!("#{name}:"), value) } else { value };
            let column = record.write(name, value.clone());
            record.mapping.types.extend(is_parsed.then_some((column, value.ty)));
        }
        Ok(())
    })
}

/// JSON and lists are still text or lists of text, for the mapping's `types` to read.
fn value(clock: &Clock, property: Block, field: &Field) -> Result<Field> {
    let pattern = property.filled("dateFormat")?;
    let moment = |ty| match pattern.filter(|_| !field.is_moment()) {
        Some(pattern) => clock.parse(field, ty, pattern),
        None => clock.convert(field, ty),
    };
    let split = sql::text(property.filled("split")?.unwrap_or(","));
    let list = |item: Type| {
        let sql = format!("array_slice(java_split({0}, {split}, 0), 1, length({0}))", clock.text(field));
        Field::new(sql, Type::List(item.into()))
    };
    Ok(match property.word("type", &TYPES)?.unwrap_or("STRING") {
        "NULL" => Field::new("CAST(NULL AS string)", Type::Text),
        "BOOLEAN" => clock.convert(field, Type::Bool),
        "STRING" => clock.convert(field, Type::Text),
        "LONG" | "INTEGER" => clock.convert(field, Type::Int64),
        "SHORT" => clock.convert(field, Type::Int16),
        "DOUBLE" | "FLOAT" => clock.convert(field, Type::Float64),
        "LOCAL_DATE" => moment(Type::Date),
        "LOCAL_TIME" => moment(Type::Time),
        "LOCAL_DATE_TIME" => moment(Type::DateTime),
        "MAP" => Field::new(clock.text(field), Type::Json),
        "BOOLEAN_ARRAY" => list(Type::Bool),
        "BYTE_ARRAY" => list(Type::Int8),
        "SHORT_ARRAY" => list(Type::Int16),
        "INT_ARRAY" => list(Type::Int32),
        "LONG_ARRAY" => list(Type::Int64),
        "DOUBLE_ARRAY" | "FLOAT_ARRAY" => list(Type::Float64),
        _ => list(Type::Text),
    })
}
