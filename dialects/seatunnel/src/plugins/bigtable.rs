//! GoogleBigtable.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Endpoint, Phase};
use graphferry_model::{Result, Type};

use super::{filled, pass_on};
use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::Schema;
use crate::types::{Declared, spell};

fn endpoint(block: Block, table: &str) -> Result<Endpoint> {
    let path = [block.need("project_id", Block::text)?, block.need("instance_id", Block::text)?, table].join("/");
    pass_on(stores::server("bigtable", "", &path)?, block, &[("credentials", "credentials_path")])
}

/// Text as the bytes of a key or qualifier, in a form that can stand in a list.
fn escaped(text: &str) -> String {
    let escape = |c: char| if "\\,=() \t".contains(c) { format!("\\x{:02x}", c as u8) } else { c.to_string() };
    text.chars().map(escape).collect()
}

pub fn source(_: &mut Build, block: Block) -> Result<Vec<Flow>> {
    let mut source = endpoint(block, block.need("table", Block::text)?)?;
    let schema = Schema::need(block, block)?;
    let mut keys = block.list("rowkey_column")?;
    let is_declared = |name: &str| schema.columns.iter().any(|column| column.name == name);
    if let Some(key) = keys.iter().find(|key| !is_declared(key)) {
        let help = format!("add {key} = STRING, or BYTES, to `schema.fields`");
        return block.refuse("rowkey_column", format!("the schema has no field `{key}`"), help);
    }
    keys.extend((keys.is_empty() && is_declared("rowkey")).then(|| "rowkey".to_owned()));
    let mut columns = Vec::new();
    for column in &schema.columns {
        let name = &column.name;
        if !keys.contains(name) && !name.contains(':') {
            let help = format!("write \"FAMILY:{name}\", or list it in `rowkey_column`");
            return column.at.refuse(format!("`{name}` is neither the row key nor `family:qualifier`"), help);
        }
        if !matches!(column.ty, Declared::Plain(_) | Declared::Null) {
            let message = format!("a cell cannot be read as {}", spell(&column.ty.native()));
            return column.at.refuse(message, format!("declare \"{name}\" = STRING, or BYTES"));
        }
        columns.push(format!("{}={}", escaped(name), column.ty.native()));
    }
    source = source.with("columns", columns.join(",")).with("nulls", "empty").with("allow_absent", true);
    if !keys.is_empty() {
        let keys: Vec<_> = keys.iter().map(|key| escaped(key)).collect();
        source = source.with("key", keys.join(",")).with("key_delimiter", "").with("key_encoding", "binary");
    }
    let (start, end) = (block.text("start_rowkey")?, block.text("end_rowkey")?.filter(|end| !end.is_empty()));
    if end.is_some() && start > end {
        return block.refuse(
            "end_rowkey",
            "`end_rowkey` comes before `start_rowkey`",
            "keys sort by bytes: 10 before 9",
        );
    }
    let (since, until) = (block.number::<u64>("start_timestamp")?, block.number::<u64>("end_timestamp")?);
    if until.is_some_and(|until| until <= since.unwrap_or(0)) {
        let help = "give microseconds since 1970, the end after the start";
        return block.refuse("end_timestamp", "no cell lies between these timestamps", help);
    }
    let limit = |key| block.number::<i32>(key).map(|most| most.filter(|most| *most > 0).map(|most| most.to_string()));
    let options = [
        ("start", start.map(escaped)),
        ("end", end.map(escaped)),
        ("since", since.map(|time| time.to_string())),
        ("until", until.map(|time| time.to_string())),
        ("versions", limit("max_versions")?),
        ("split_limit", limit("scan_row_limit")?),
    ];
    for (name, value) in options {
        source = value.into_iter().fold(source, |source, value| source.with(name, value));
    }
    let mut flow = Flow::new(source, schema.clone(), Vec::new());
    flow.fields = schema.columns.iter().map(|it| flow.read(&it.name, &escaped(&it.name), it.ty.native())).collect();
    Ok(vec![flow])
}

pub fn sink(_: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let mut flow = flows[index].clone();
    block.word("schema_save_mode", &["RECREATE_SCHEMA", "CREATE_SCHEMA_WHEN_NOT_EXIST"])?;
    block.word("data_save_mode", &["APPEND_DATA"])?;
    let table = filled(block, "table", &flow)?;
    let keys = flow.fill_list(block.filled_list("rowkey_column")?).and_then(|keys| flow.select(&keys));
    let keys = block.blame("rowkey_column", keys)?;
    let mut fields = Vec::new();
    for (part, key) in keys.iter().enumerate() {
        let text = if key.ty == Type::Bytes { key.clone() } else { flow.printed(key)? };
        fields.push(text.named(format!("key {}", part + 1)));
    }
    let mut target = endpoint(block, &table)?
        .with("key", fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(","))
        .with("key_delimiter", escaped(block.text("rowkey_delimiter")?.unwrap_or_default()))
        .with("nulls", block.word("null_mode", &["skip", "empty"])?.unwrap_or("skip"));
    let version = block.text("version_column")?;
    if let Some(name) = version {
        fields.push(block.blame("version_column", flow.field(name))?.named("version"));
        target = target.with("version", "version");
    }
    block.need("column_family", Block::block)?;
    let families = block.pairs("column_family")?;
    let family = |name: &str| families.iter().find(|(field, _)| *field == name).map(|(_, family)| *family);
    for field in flow.fields.iter().filter(|it| keys.iter().all(|key| key.name != it.name) && version != Some(&it.name))
    {
        let family = family(&field.name).or(family("all_columns")).unwrap_or("cf");
        fields.push(field.named(format!("{family}:{}", escaped(&field.name))));
    }
    flow.follow_kinds(false)?;
    Ok(vec![super::rows(target, flow.write(table, &fields))])
}
