//! odpsreader.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Endpoint, Mapping};
use graphferry_model::{Error, Result, Type};

use super::{from, some_texts};
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Field, Record};

pub fn read(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    block.forbid(&["preSql", "postSql", "where"], "run it in MaxCompute, before or after the job")?;
    let mut source = context.datasource(block, &["maxcompute"])?.map_or_else(|| project(block), Ok)?;
    let mut patterns: Vec<String> =
        block.texts("partition")?.iter().map(|it| it.replace(['\'', '"', ' '], "")).collect();
    patterns.retain(|pattern| !pattern.is_empty());
    let keys = patterns.iter().flat_map(|pattern| pattern.split([',', '/'])).filter_map(|part| part.split_once('='));
    let keys: Vec<&str> = keys.map(|(key, _)| key).collect();
    if !patterns.is_empty() && patterns != ["*"] {
        source = source.with("partition", patterns.join(";"));
    }
    if block.flag("successOnNoPartition")? == Some(true) {
        source = source.with("allow_no_partition", true);
    }
    if let Some(schema) = block.filled("schema")? {
        source = source.with("schema", schema);
    }
    let mapping = Mapping { table: Some(block.need("table", Block::filled)?.to_owned()), ..from(source.clone()) };
    let table = block.blame("table", context.table(&mapping, true))?;
    let is_key = |name: &str| keys.iter().any(|key| key.eq_ignore_ascii_case(name));

    let (mut record, mut downloaded) = (Record::new(mapping), Vec::new());
    let empty_is_null = block.flag("emptyAsNull")? == Some(true);
    for listed in some_texts(block, "column")? {
        if let Some(constant) = listed.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            record.push(Field::constant(constant));
            continue;
        }
        let is_meant =
            |name: &str| if listed == "*" { !is_key(name) } else { name.eq_ignore_ascii_case(listed.trim()) };
        let columns = Vec::from_iter(table.columns.iter().filter(|column| is_meant(&column.name)));
        if columns.is_empty() {
            let known = table.columns.iter().map(|column| &column.name);
            return block.blame("column", Err(Error::unknown("column", listed, known)));
        }
        for column in columns {
            let field = Field::of(column);
            record.push(match field.ty {
                Type::Text if empty_is_null => Field::new(format!("nullif({}, '')", field.sql), Type::Text),
                _ => field,
            });
            if !downloaded.contains(&&*column.name) {
                downloaded.push(&column.name);
            }
        }
    }
    if table.columns.iter().any(|it| !is_key(&it.name) && !downloaded.contains(&&*it.name)) && !downloaded.is_empty() {
        record.mapping.source = Some(source.with("columns", downloaded.join(",")));
    }
    Ok(vec![record])
}

fn project(block: Block) -> Result<Endpoint> {
    let (scheme, host, path) = parts(block.need("odpsServer", Block::filled)?);
    let server = stores::server(scheme, host, block.need("project", Block::filled)?);
    let (id, key) = (block.need("accessId", Block::filled)?, block.need("accessKey", Block::filled)?);
    let mut source = stores::login(block.blame("odpsServer", server)?, Some(id), Some(key));
    if path != "api" {
        source = source.with("api_path", format!("/{path}"));
    }
    if let Some(tunnel) = block.filled("tunnelServer")? {
        source = source.with("tunnel", parts(tunnel).1);
    }
    if let Some(token) = block.filled("securityToken")? {
        source = source.with("security_token", token);
    }
    Ok(source)
}

/// Our scheme for a URL, its host and its path.
fn parts(url: &str) -> (&'static str, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    (if scheme == "http" { "maxcompute" } else { "maxcompute+s" }, host, path.trim_matches('/'))
}
