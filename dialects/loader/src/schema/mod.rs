//! Turns the builder calls of a schema script into the statements of the HugeGraph connector.

mod groovy;

use std::collections::HashSet;
use std::path::Path;

use graphferry_job::JobFile;
use graphferry_job::tree::Position;
use graphferry_model::{Error, Place, Result};
use serde_json::{Value, json};

use self::groovy::Call;
use crate::Remarks;

pub const CLEAR: &str = "clear all data";

/// What a builder's method does to a field of the definition.
#[derive(Clone, Copy)]
enum Effect {
    /// Sets it to this word.
    Word(&'static str),
    /// Sets it to the one argument, which is text, a constant's name, a whole number or a boolean.
    Text,
    Constant,
    Number,
    Flag,
    /// Adds the arguments to it.
    Names,
    /// It takes code of its own.
    Special,
}

use Effect::{Constant, Flag, Names, Number, Special, Text, Word};

type Methods = &'static [(&'static str, &'static str, Effect)];

const ANY: Methods = &[("ifNotExist", "check_exist", Special), ("userdata", "user_data", Special)];
const PROPERTY_KEY: Methods = &[
    ("dataType", "data_type", Constant),
    ("asText", "data_type", Word("TEXT")),
    ("asInt", "data_type", Word("INT")),
    ("asLong", "data_type", Word("LONG")),
    ("asFloat", "data_type", Word("FLOAT")),
    ("asDouble", "data_type", Word("DOUBLE")),
    ("asBoolean", "data_type", Word("BOOLEAN")),
    ("asByte", "data_type", Word("BYTE")),
    ("asBlob", "data_type", Word("BLOB")),
    ("asDate", "data_type", Word("DATE")),
    ("asUUID", "data_type", Word("UUID")),
    ("cardinality", "cardinality", Constant),
    ("valueSingle", "cardinality", Word("SINGLE")),
    ("valueList", "cardinality", Word("LIST")),
    ("valueSet", "cardinality", Word("SET")),
    ("aggregateType", "aggregate_type", Constant),
    ("calcSum", "aggregate_type", Word("SUM")),
    ("calcMax", "aggregate_type", Word("MAX")),
    ("calcMin", "aggregate_type", Word("MIN")),
    ("calcOld", "aggregate_type", Word("OLD")),
    ("writeType", "write_type", Constant),
];
const LABEL: Methods = &[
    ("properties", "properties", Names),
    ("nullableKeys", "nullable_keys", Names),
    ("ttl", "ttl", Number),
    ("ttlStartTime", "ttl_start_time", Text),
    ("enableLabelIndex", "enable_label_index", Flag),
];
const VERTEX_LABEL: Methods = &[
    ("primaryKeys", "primary_keys", Names),
    ("idStrategy", "id_strategy", Constant),
    ("useAutomaticId", "id_strategy", Word("AUTOMATIC")),
    ("usePrimaryKeyId", "id_strategy", Word("PRIMARY_KEY")),
    ("useCustomizeStringId", "id_strategy", Word("CUSTOMIZE_STRING")),
    ("useCustomizeNumberId", "id_strategy", Word("CUSTOMIZE_NUMBER")),
    ("useCustomizeUuidId", "id_strategy", Word("CUSTOMIZE_UUID")),
];
const EDGE_LABEL: Methods = &[
    ("sourceLabel", "source_label", Text),
    ("targetLabel", "target_label", Text),
    ("link", "source_label", Special),
    ("sortKeys", "sort_keys", Names),
    ("frequency", "frequency", Constant),
    ("singleTime", "frequency", Word("SINGLE")),
    ("multiTimes", "frequency", Word("MULTIPLE")),
    ("asBase", "edgelabel_type", Word("PARENT")),
    ("asGeneral", "edgelabel_type", Word("GENERAL")),
    ("withBase", "parent_label", Special),
];
const INDEX_LABEL: Methods = &[
    ("onV", "base_value", Special),
    ("onE", "base_value", Special),
    ("on", "base_value", Special),
    ("by", "fields", Names),
    ("indexType", "index_type", Constant),
    ("secondary", "index_type", Word("SECONDARY")),
    ("range", "index_type", Word("RANGE")),
    ("search", "index_type", Word("SEARCH")),
    ("shard", "index_type", Word("SHARD")),
    ("unique", "index_type", Word("UNIQUE")),
    ("rebuild", "rebuild", Flag),
];

/// The calls that start a builder or remove what it makes, and the builder's methods.
const BUILDERS: [(&str, &str, &[Methods]); 4] = [
    ("propertyKey", "removePropertyKey", &[ANY, PROPERTY_KEY]),
    ("vertexLabel", "removeVertexLabel", &[ANY, LABEL, VERTEX_LABEL]),
    ("edgeLabel", "removeEdgeLabel", &[ANY, LABEL, EDGE_LABEL]),
    ("indexLabel", "removeIndexLabel", &[ANY, INDEX_LABEL]),
];
const VERBS: [&str; 4] = ["create", "append", "eliminate", "remove"];

/// The statements of a script, each with its place.
pub fn read(path: &Path, remarks: &mut Remarks) -> Result<Vec<(String, Place)>> {
    let file = JobFile::read(path)?;
    let place = |Position(line, column)| Place::File { name: path.display().to_string(), line, column: Some(column) };
    let statements = statements(file.text(), remarks).map_err(|error| file.locate(error))?;
    Ok(statements.into_iter().map(|(statement, at)| (statement, place(at))).collect())
}

pub fn statements(script: &str, remarks: &mut Remarks) -> Result<Vec<(String, Position)>> {
    let mut statements = Vec::new();
    for chain in groovy::parse(script)? {
        let at = chain[0].at;
        match statement(&chain)? {
            Some(statement) => statements.push((statement, at)),
            None => remarks.notes.push(format!("line {} of the schema has no `create()`, so it does nothing", at.0)),
        }
    }
    Ok(statements)
}

/// `None` for a builder that is never told to do anything.
fn statement(chain: &[Call]) -> Result<Option<String>> {
    let (first, mut calls) = (&chain[0], &chain[1..]);
    let Some((builder, remover, methods)) =
        BUILDERS.iter().find(|(builder, remover, _)| [*builder, *remover].contains(&first.name))
    else {
        return Err(first.at.mark(Error::unknown("method", first.name, BUILDERS.map(|(builder, ..)| builder))));
    };
    let [name @ Value::String(_)] = first.arguments.as_slice() else { return wrong_arguments(first) };
    let mut verb = (first.name == *remover).then_some("remove");
    if let Some((last, others)) = calls.split_last().filter(|(last, _)| VERBS.contains(&last.name) && verb.is_none()) {
        if !last.arguments.is_empty() {
            return wrong_arguments(last);
        }
        (verb, calls) = (Some(last.name), others);
    }
    let (methods, mut definition) = (methods.concat(), json!({"name": name}));
    for call in calls {
        let Some((_, field, effect)) = methods.iter().find(|(name, ..)| *name == call.name) else {
            let known = methods.iter().map(|(name, ..)| *name);
            return Err(call.at.mark(Error::unknown(&format!("method of `{builder}`:"), call.name, known)));
        };
        apply(call, field, *effect, &mut definition)?;
    }
    for names in definition.as_object_mut().into_iter().flatten().filter_map(|(_, value)| value.as_array_mut()) {
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
    }
    Ok(verb.map(|verb| format!("{verb} {}s {definition}", builder.to_lowercase())))
}

fn apply(call: &Call, field: &str, effect: Effect, definition: &mut Value) -> Result<()> {
    if field == "source_label" && !definition[field].is_null() {
        return call.at.refuse("an edge label joins only one pair of labels", "make a sub-label for each pair");
    }
    let mut on = |is_vertex: bool, label: &Value| {
        definition["base_type"] = if is_vertex { "VERTEX_LABEL" } else { "EDGE_LABEL" }.into();
        label.clone()
    };
    let value = match (effect, call.name, call.arguments.as_slice()) {
        (Word(word), _, []) => word.into(),
        (Text, _, [value @ Value::String(_)]) | (Flag, _, [value @ Value::Bool(_)]) => value.clone(),
        (Constant, _, [Value::Array(name)]) => name[0].clone(),
        (Constant, "writeType", [Value::String(name)]) => name.to_uppercase().into(),
        (Number, _, [number]) if number.is_u64() => number.clone(),
        (_, "ifNotExist", []) => false.into(),
        (_, "onV" | "onE", [label @ Value::String(_)]) => on(call.name == "onV", label),
        (_, "on", [Value::Bool(is_vertex), label @ Value::String(_)]) => on(*is_vertex, label),
        (Names, _, names) if names.iter().all(Value::is_string) => {
            let mut all = definition[field].as_array_mut().map(std::mem::take).unwrap_or_default();
            all.extend_from_slice(names);
            all.into()
        }
        (_, "userdata", [Value::String(key), value]) if !value.is_array() => {
            definition[field][key] = value.clone();
            return Ok(());
        }
        (_, "link", [from @ Value::String(_), to @ Value::String(_)]) => {
            definition["target_label"] = to.clone();
            from.clone()
        }
        (_, "withBase", [parent @ Value::String(_)]) => {
            definition["edgelabel_type"] = "SUB".into();
            parent.clone()
        }
        _ => return wrong_arguments(call),
    };
    definition[field] = value;
    Ok(())
}

fn wrong_arguments<T>(call: &Call) -> Result<T> {
    call.at.refuse(format!("`{}` does not take these arguments", call.name), "check their number and their quotes")
}
