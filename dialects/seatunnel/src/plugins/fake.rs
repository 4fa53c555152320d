//! FakeSource.

use graphferry_dialect::Block;
use graphferry_job::tree::{Node, Value};
use graphferry_job::{Endpoint, Job};
use graphferry_model::{Column, Error, Result, Type};
use serde_json::json;

use crate::build::{Build, positive};
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::Schema;
use crate::transform::KINDS;
use crate::types::{self, Declared, spell};

const GENERATE: &str = "generate://";
const KIND: &str = "row kind";

pub fn source(build: &mut Build, plugin: Block) -> Result<Vec<Flow>> {
    let readers = build.readers(plugin)?;
    plugin.tables(&["tables_configs"])?.into_iter().map(|block| table(block, plugin, readers)).collect()
}

/// Has every phase of a job get the same rows.
pub fn repeat_rows(job: &mut Job) {
    if job.phases.len() > 1 {
        let seed = chrono::Utc::now().timestamp_micros().to_string();
        for source in job.endpoints_mut().filter(|endpoint| endpoint.url == GENERATE) {
            source.options.insert("seed".to_owned(), seed.clone());
        }
    }
}

/// A source of no rows, with these columns.
pub fn empty(columns: &[Column]) -> Endpoint {
    let columns: Vec<_> = columns.iter().map(|it| json!({"name": it.name, "type": it.ty, "value": null})).collect();
    Endpoint::new(GENERATE).with("columns", json!(columns)).with("rows", 0)
}

fn table(block: Block, plugin: Block, readers: u64) -> Result<Flow> {
    let schema = Schema::need(block, plugin)?;
    let each: u64 = block.number("row.num")?.unwrap_or(5);
    let given = block.blocks("rows")?;
    let kinds =
        given.iter().map(|row| Ok(row.word("kind", &KINDS)?.unwrap_or(KINDS[0]))).collect::<Result<Vec<_>>>()?;
    let has_kinds = kinds.iter().any(|kind| *kind != KINDS[0]);
    let mut columns = Vec::new();
    for column in &schema.columns {
        let mut spec = if given.is_empty() { random(block, &column.ty)? } else { json!({}) };
        (spec["name"], spec["type"]) = (json!(column.name), json!(column.ty.native()));
        columns.push(spec);
    }
    columns.extend(has_kinds.then(|| json!({"name": KIND})));
    // The name also seeds the values, which must differ between two sources that are alike.
    let name = format!("{} (line {})", schema.id, block.at("schema").0);
    let mut source = Endpoint::new(GENERATE).with("table", name).with("columns", json!(columns));
    let mut rows = each;
    if !given.is_empty() {
        let data = given.iter().zip(kinds).map(|(row, kind)| fixed(*row, &schema, has_kinds.then_some(kind)));
        source = source.with("data", format!("[{}]", data.collect::<Result<Vec<_>>>()?.join(",")));
        let splits = each.div_ceil(each.div_ceil(positive(block, "split.num")?.unwrap_or(1)).max(1));
        rows = splits.saturating_mul(given.len() as u64);
    }
    let mut flow = Flow::new(source.with("rows", rows.saturating_mul(readers)), schema.clone(), Vec::new());
    flow.fields = schema.columns.iter().map(|it| flow.read(&it.name, &it.name, it.ty.native())).collect();
    flow.kind = has_kinds.then(|| flow.read(KIND, KIND, Type::Text).column);
    Ok(flow)
}

/// One of `rows`, as a JSON array.
fn fixed(row: Block, schema: &Schema, kind: Option<&str>) -> Result<String> {
    let fields = row.need("fields", |row, key| Ok(row.whole(key)))?;
    let given: Vec<Option<&Node>> = match &fields.value {
        Value::List(items) if items.len() <= schema.columns.len() => {
            (0..schema.columns.len()).map(|at| items.get(at)).collect()
        }
        Value::Map(_) => schema.columns.iter().map(|column| Some(&fields.get(&column.name)?.node)).collect(),
        _ => {
            let help = format!("give a list of up to {} values, or names and values", schema.columns.len());
            return fields.at.refuse("this row does not fit the schema", help);
        }
    };
    let values = given.iter().zip(&schema.columns).map(|(node, column)| {
        let node = node.filter(|_| column.ty != Declared::Null);
        node.map_or("null".to_owned(), |node| types::value(node, &column.ty.native().arrow()))
    });
    Ok(format!("[{}]", values.chain(kind.map(|kind| format!("\"{kind}\""))).collect::<Vec<_>>().join(",")))
}

/// What `generate://` is told of a random value.
fn random(block: Block, ty: &Declared) -> Result<serde_json::Value> {
    let size = |key: &str| Ok::<u32, Error>(block.number(key)?.unwrap_or(5));
    let template = |key: &str| {
        let values = block.list(&format!("{key}.template"))?;
        Ok::<_, Error>(if values.is_empty() { json!({}) } else { json!({"values": values}) })
    };
    let clock =
        |parts: &[&str]| Ok(json!({"parts": parts.iter().map(|key| template(key)).collect::<Result<Vec<_>>>()?}));
    let parts = ["date.year", "date.month", "date.day", "time.hour", "time.minute", "time.second"];
    let ty = match ty {
        Declared::Plain(ty) => ty,
        Declared::Null => return Ok(json!({"value": null})),
        Declared::Array(item) => return Ok(json!({"length": size("array.size")?, "parts": [random(block, item)?]})),
        Declared::Map(key, value) => {
            return Ok(json!({"length": size("map.size")?, "parts": [random(block, key)?, random(block, value)?]}));
        }
        Declared::Row(fields) => {
            return Ok(json!({"parts": fields.iter().map(|(_, ty)| random(block, ty)).collect::<Result<Vec<_>>>()?}));
        }
    };
    let name = spell(ty);
    let picked = template(&name)?;
    let (min, max) = (format!("{name}.min"), format!("{name}.max"));
    match ty {
        Type::Date => clock(&parts[..3]),
        Type::Time => clock(&parts[3..]),
        Type::DateTime | Type::Timestamp => clock(&parts),
        _ if picked.get("values").is_some() => Ok(picked),
        Type::Text | Type::Bytes => Ok(json!({"length": size(&format!("{name}.length"))?})),
        Type::Float32 | Type::Float64 => {
            let greatest = if *ty == Type::Float32 { f32::MAX.into() } else { f64::MAX };
            Ok(json!({"min": block.number(&min)?.unwrap_or(0.0), "max": block.number(&max)?.unwrap_or(greatest)}))
        }
        _ if ty.is_integer() => {
            let least: i64 = block.number(&min)?.unwrap_or(0);
            let below = |end: i64| if end > least { end - 1 } else { end };
            Ok(block.number(&max)?.map_or(json!({"min": least}), |end| json!({"min": least, "max": below(end)})))
        }
        _ => Ok(json!({})),
    }
}
