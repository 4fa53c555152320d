//! HugeGraph, as a source.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, StringArray};
use graphferry_dialect::{Block, sql, stores};
use graphferry_job::Endpoint;
use graphferry_model::{Column, Error, Result, Role, Table, Type, cast, column};

use crate::build::Build;
use crate::flow::{Field, Flow};
use crate::options::Options;
use crate::schema::{Schema, TableId};
use crate::types::spell;

const MIN_SPLIT_SIZE: i64 = 1 << 20;
const MAX_PAGE_SIZE: i64 = 10_000;

/// The reserved fields of an edge's ends, and our columns.
const ENDS: [(&str, &str); 4] = [
    ("~source_id", column::FROM),
    ("~source_label", column::FROM_LABEL),
    ("~target_id", column::TO),
    ("~target_label", column::TO_LABEL),
];

pub fn endpoint(block: Block) -> Result<Endpoint> {
    let (host, port) = (block.need("host", Block::text)?, block.need("port", Block::number::<u16>)?);
    let scheme = if block.word("protocol", &["http", "https"])? == Some("https") { "hugegraph+s" } else { "hugegraph" };
    let space = block.text("graph_space")?.filter(|space| !matches!(*space, "" | "DEFAULT"));
    let path: Vec<_> = space.into_iter().chain([block.need("graph_name", Block::text)?]).collect();
    let server = block.blame("host", stores::server(scheme, &format!("{host}:{port}"), &path.join("/")))?;
    Ok(stores::login(server, block.text("username")?, block.text("password")?))
}

/// How long the retries would take.
pub fn patience(block: Block) -> Result<Duration> {
    let retries: u32 = block.number("max_retries")?.unwrap_or(3);
    let first: u64 = block.number("retry_backoff_ms")?.unwrap_or(5000);
    let longest: u64 = block.number("retry_backoff_max_ms")?.unwrap_or(30_000);
    let pause = |retry: u32| first.saturating_mul(2_u64.saturating_pow(retry)).min(longest);
    let rest = pause(u64::BITS).saturating_mul(retries.saturating_sub(u64::BITS).into());
    Ok(Duration::from_millis((0..retries.min(u64::BITS)).map(pause).fold(rest, u64::saturating_add)))
}

/// All the labels of a graph.
pub fn labels(build: &mut Build, graph: &Endpoint, block: Block) -> Result<Vec<Table>> {
    // Neither of these asks anything of the Gremlin server, or counts elements.
    build.describe(&graph.clone().with("read", "scan").with("server_time_zone", "UTC"), None, (block, "host"))
}

/// The type that SeaTunnel gives a property.
pub fn seen_as(ty: &Type) -> Type {
    match ty {
        Type::List(item) | Type::Set(item) => Type::List(Box::new(seen_as(item))),
        Type::Int16 => Type::Int32,
        Type::Date | Type::DateTime | Type::Timestamp => Type::DateTime,
        Type::Decimal(..) | Type::Time | Type::Uuid | Type::Json | Type::Arrow(_) => Type::Text,
        same => same.clone(),
    }
}

pub fn source(build: &mut Build, block: Block) -> Result<Vec<Flow>> {
    // A DATE comes as the server's wall clock, and is kept so.
    let mut source = endpoint(block)?.with("ids", "server").with("server_time_zone", "UTC");
    block.zone("time_zone")?;
    let role =
        if block.word("label_type", &["VERTEX", "EDGE"])? == Some("EDGE") { Role::Edges } else { Role::Vertices };
    if let Some(size) = block.number("page_size")? {
        if !(1..=MAX_PAGE_SIZE).contains(&size) {
            return block.refuse("page_size", "`page_size` is out of range", "write a number from 100 to 10000");
        }
        source = source.with("page_size", size);
    }
    if let Some(size) = block.number::<i64>("split_size")? {
        if size < MIN_SPLIT_SIZE {
            return block.refuse("split_size", "`split_size` is below 1 MiB", "write split_size = 1048576, or more");
        }
        source = source.with("split_size", size);
    }
    let label = block.text("label")?.filter(|label| !label.is_empty());
    if let Some(key) = ["schema", "filter"].into_iter().find(|key| label.is_none() && block.node(key).is_some()) {
        let help = format!("add label = \"NAME\", or remove `{key}` to read all labels");
        return block.refuse(key, format!("`{key}` cannot describe all labels at once"), help);
    }
    let schema = Schema::read(block, block)?;
    build.retry_for(patience(block)?);
    let mut tables = labels(build, &source, block)?;
    tables.retain(|table| table.role == role);
    let kind = if role == Role::Edges { "edge label" } else { "vertex label" };
    if tables.is_empty() && label.is_none() {
        return block.refuse("label_type", format!("the graph has no {kind}"), "check `graph_name` and `label_type`");
    }
    if let Some(label) = label {
        let Some(table) = tables.iter().find(|table| table.label() == label).cloned() else {
            return block.blame("label", Err(Error::unknown(kind, label, tables.iter().map(Table::label))));
        };
        source = with_filter(source, block, &table)?;
        tables = vec![table];
    }
    let graph = block.need("graph_name", Block::text)?;
    let is_named = block.node("schema.table").is_some();
    let flow = |table: &Table| {
        let own = TableId { database: Some(graph.to_owned()), schema: None, table: table.label().to_owned() };
        let schema = Schema { id: if is_named { schema.id.clone() } else { own }, ..schema.clone() };
        let mut flow = Flow::new(source.clone(), schema, table.columns.clone());
        flow.scans_all_tables = true;
        read(flow, table)
    };
    tables.iter().map(flow).collect()
}

fn property<'a>(table: &'a Table, name: &str) -> Result<&'a Column> {
    table.properties().find(|column| column.name == name).ok_or_else(|| {
        let error = Error::unknown("property", name, table.properties().map(|column| &column.name));
        error.context(format_args!("label `{}`", table.label()))
    })
}

fn with_filter(mut source: Endpoint, block: Block, table: &Table) -> Result<Endpoint> {
    for (name, text) in block.pairs("filter")? {
        let filter = block.need("filter", Block::block)?;
        let ty = &filter.blame(name, property(table, name))?.ty;
        let ty = if let Type::List(item) | Type::Set(item) = ty { item } else { ty };
        let value: ArrayRef = Arc::new(StringArray::from(vec![text]));
        if *ty != Type::Json && !cast::exact(&value, &Type::Text, ty).errors.is_empty() {
            let help = format!(
                "give a value of type {}",
                if *ty == Type::Uuid { "uuid".to_owned() } else { spell(&seen_as(ty)) }
            );
            return filter.refuse(name, format!("no `{name}` can be `{text}`"), help);
        }
        source = source.with(&format!("filter.{name}"), text);
    }
    Ok(source)
}

fn read(mut flow: Flow, table: &Table) -> Result<Flow> {
    flow.mapping.table = Some(table.name.clone());
    let id = flow.read("~id", column::ID, Type::Text);
    flow.fields = vec![id, flow.compute("~label", &sql::text(table.label()))?];
    for (name, column) in ENDS.into_iter().filter(|_| table.role == Role::Edges) {
        let end = flow.read(name, column, Type::Text);
        flow.fields.push(end);
    }
    let mut properties = Vec::new();
    for declared in &flow.schema.columns {
        let stored = property(table, &declared.name).map_err(|error| declared.at.mark(error))?;
        let (name, right) = (&stored.name, spell(&seen_as(&stored.ty)));
        if spell(&declared.ty.native()) != right {
            let message =
                format!("`{name}` is declared as {}, but is {right} on the server", spell(&declared.ty.native()));
            return declared.at.refuse(message, format!("declare it as {name} = \"{right}\""));
        }
        properties.push(stored);
    }
    if properties.is_empty() {
        properties = table.properties().collect();
        properties.sort_by_key(|column| &column.name);
    }
    for stored in properties {
        let field = as_seen(&mut flow, &Field::of(&stored.name, stored))?;
        flow.fields.push(field);
    }
    Ok(flow)
}

/// An OBJECT comes as JSON, whose strings lose their quotes as the items of a list.
fn as_seen(flow: &mut Flow, field: &Field) -> Result<Field> {
    let texts = Type::List(Box::new(Type::Text));
    match &field.ty {
        Type::Json => {
            let array = flow.compute(&field.name, &format!("'[' || {} || ']'", field.sql()))?;
            let list = flow.convert(&array, &texts)?;
            flow.compute(&field.name, &format!("array_element({}, 1)", list.sql()))
        }
        Type::List(item) | Type::Set(item) if **item == Type::Json => {
            flow.convert(field, &Type::Text).and_then(|array| flow.convert(&array, &texts))
        }
        ty => flow.convert(field, &seen_as(ty)),
    }
}
