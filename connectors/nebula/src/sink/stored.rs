//! Reads elements back through graphd.

use std::collections::HashMap;

use graphferry_model::Role;

use super::ngql::Statement;
use crate::schema::Label;
use crate::values::{Key, Vid};
use crate::wire::thrift::Malformed;
use crate::wire::{Answer, Failure, Graphd, Value};

/// Some values of an element; `None` if it does not exist, or has expired.
pub type Stored = Option<Vec<Value<'static>>>;

/// The `properties` of each element. Of an edge, the copy that its source keeps.
pub fn fetch(graphd: &Graphd, label: &Label, keys: &[Key], properties: &[usize]) -> Result<Vec<Stored>, Failure> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    line_up(&read(graphd, Statement::fetch(label, keys, properties))?, label, keys)
}

/// The `properties` of the copy that an edge's target keeps.
pub fn fetch_reversed(graphd: &Graphd, label: &Label, key: Key, properties: &[usize]) -> Result<Stored, Failure> {
    Ok(line_up(&read(graphd, Statement::fetch_reversed(label, key, properties))?, label, &[key])?.remove(0))
}

/// The tags of each vertex; `None` if the server has no trace of it.
pub fn tags(graphd: &Graphd, ids: &[Vid]) -> Result<Vec<Option<Vec<String>>>, Failure> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let answer = read(graphd, Statement::fetch_tags(ids))?;
    let rows = answer.rows()?;
    let mut found = HashMap::new();
    for row in &rows {
        let [id, Value::List(tags)] = &row[..] else { return Err(Malformed.into()) };
        found.insert(vid(id)?, tags.iter().filter_map(Value::as_str).map(str::to_owned).collect());
    }
    Ok(ids.iter().map(|id| found.get(id).cloned()).collect())
}

/// The edge that a row of an answer starts with, and the rest of the row.
pub fn edge_of<'r, 'v>(row: &'r [Value<'v>]) -> Result<(Key<'r>, &'r [Value<'v>]), Failure> {
    let [from, to, Value::Int(rank), rest @ ..] = row else { return Err(Malformed.into()) };
    Ok((Key { from: vid(from)?, to: vid(to)?, rank: *rank }, rest))
}

/// Equality that tells 0.0 from -0.0, and that holds between NaNs.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan(),
        _ => a == b,
    }
}

fn read(graphd: &Graphd, statement: Statement) -> Result<Answer, Failure> {
    graphd.execute(statement).map_err(Failure::harmless)
}

fn line_up(answer: &Answer, label: &Label, keys: &[Key]) -> Result<Vec<Stored>, Failure> {
    let rows = answer.rows()?;
    let mut found = HashMap::with_capacity(rows.len());
    for row in &rows {
        let (key, values) = match &row[..] {
            _ if label.role == Role::Edges => edge_of(row)?,
            // A vertex that has only other tags gets a row too.
            [_, Value::List(tags), ..] if tags.is_empty() => continue,
            [id, Value::List(_), values @ ..] => (Key { from: vid(id)?, to: vid(id)?, rank: 0 }, values),
            _ => return Err(Malformed.into()),
        };
        found.insert(key, values);
    }
    Ok(keys.iter().map(|key| Some(found.get(key)?.iter().cloned().map(Value::into_owned).collect())).collect())
}

fn vid<'a>(value: &'a Value) -> Result<Vid<'a>, Failure> {
    match value {
        Value::Int(number) => Ok(Vid::Int(*number)),
        Value::Bytes(text) => Ok(Vid::Text(text)),
        _ => Err(Malformed.into()),
    }
}
