//! Kafka and Pulsar.

use graphferry_dialect::{Block, sql, stores};
use graphferry_job::{Endpoint, Phase, RejectBudget};
use graphferry_model::{Result, Type, column};

use super::messages::{self, format};
use super::{filled, pass_on, text};
use crate::build::Build;
use crate::flow::{Flow, Reading};
use crate::options::Options;
use crate::schema::Schema;

fn kafka(build: &mut Build, plugin: Block, topics: &str) -> Result<Endpoint> {
    let mut properties = plugin.whole("kafka.config").map(stores::properties).unwrap_or_default();
    properties.remove("auto.offset.reset");
    let store = stores::kafka(plugin.need("bootstrap.servers", Block::text)?, topics, &properties);
    let store = plugin.blame(plugin.spelling(&["kafka.config", "bootstrap.servers"]), store)?;
    build.ignored.extend(store.ignored.iter().map(|name| format!("{name} in kafka.config")));
    Ok(store.endpoint)
}

fn pulsar(block: Block, topics: &str) -> Result<Endpoint> {
    let (scheme, hosts) = block.need("client.service-url", Block::text)?.split_once("://").unwrap_or_default();
    let scheme = if scheme == "pulsar+ssl" { "pulsar+s" } else { "pulsar" };
    let server =
        stores::server(scheme, hosts.trim_end_matches('/'), &topics.replace("persistent://", "").replace(';', ","));
    let server = block.blame("client.service-url", server)?;
    let Some(class) = block.text("auth.plugin-class")? else { return Ok(server) };
    let login = block.need("auth.params", Block::text)?;
    match class.rsplit('.').next() {
        Some("AuthenticationToken") => Ok(match login.strip_prefix("file:") {
            Some(path) => server.with("token_file", path.strip_prefix("//").unwrap_or(path)),
            None => server.with("token", login.strip_prefix("token:").unwrap_or(login)),
        }),
        Some("AuthenticationTls") => {
            Ok(login.split(',').filter_map(|pair| pair.split_once(':')).fold(server, |it, (key, file)| {
                it.with(if key.trim() == "tlsKeyFile" { "client_key_file" } else { "client_cert_file" }, file.trim())
            }))
        }
        _ => block.refuse("auth.plugin-class", "graphferry cannot log in this way", "use a token or a TLS certificate"),
    }
}

pub fn kafka_source(build: &mut Build, plugin: Block) -> Result<Vec<Flow>> {
    let group = plugin.text("consumer.group")?.unwrap_or("SeaTunnel-Consumer-Group");
    let table = |block: Block| {
        let topics = block.need("topic", Block::text)?;
        let mut source = match block.flag("pattern")? {
            Some(true) => kafka(build, plugin, "")?.with("pattern", topics),
            _ => kafka(build, plugin, topics)?,
        };
        let modes = ["group_offsets", "earliest", "latest", "timestamp", "specific_offsets"];
        let mode = block.word("start_mode", &modes)?.unwrap_or(modes[0]);
        let start = match mode {
            "group_offsets" => {
                plugin.word("kafka.config.auto.offset.reset", &modes[1..3])?.unwrap_or("earliest").to_owned()
            }
            "timestamp" => block.need("start_mode.timestamp", Block::number::<u64>)?.to_string(),
            "specific_offsets" => {
                block.need("start_mode.offsets", Block::block)?;
                let offsets = block.pairs("start_mode.offsets")?.into_iter().map(|(place, offset)| {
                    let (topic, partition) = place.rsplit_once('-').unwrap_or((place, ""));
                    format!("{topic}/{partition}={offset}")
                });
                offsets.collect::<Vec<_>>().join(",")
            }
            end => end.to_owned(),
        };
        source = source.with("group", group).with("start", start).with("rewind", mode != modes[0]);
        let stop = block.text("start_mode.end_timestamp")?.or((!build.is_streaming).then_some("latest"));
        source = stop.into_iter().fold(source, |source, stop| source.with("stop", stop));
        if block.word("format_error_handle_way", &["fail", "skip"])? == Some("skip") {
            build.job.settings.max_rejects = Some(RejectBudget::Percent(100.0));
        }
        let commits = plugin.flag("commit_on_checkpoint")?.unwrap_or(true);
        read(source, block, plugin, reading(build, stop.is_some(), mode == modes[0], commits))
    };
    plugin.tables(&["tables_configs", "table_list"])?.into_iter().map(table).collect()
}

pub fn pulsar_source(build: &mut Build, block: Block) -> Result<Vec<Flow>> {
    let mut source = match block.text("topic-pattern")? {
        Some(pattern) => {
            let pattern = pattern.trim_start_matches("persistent://");
            match pattern.splitn(3, '/').collect::<Vec<_>>()[..] {
                [tenant, space, name] => {
                    pulsar(block, "")?.with("namespace", format!("{tenant}/{space}")).with("pattern", name)
                }
                _ => pulsar(block, "")?.with("pattern", pattern),
            }
        }
        None => pulsar(block, block.need("topic", Block::text)?)?,
    };
    let modes = ["latest", "earliest", "subscription", "timestamp"];
    let mode = block.word("cursor.startup.mode", &modes)?.unwrap_or(modes[0]);
    let start = match mode {
        "subscription" => block.word("cursor.reset.mode", &modes[..2])?.unwrap_or(modes[0]),
        "timestamp" => block.need("cursor.startup.timestamp", Block::text)?,
        end => end,
    };
    let stop = match block.word("cursor.stop.mode", &["never", "latest", "timestamp"])? {
        Some("timestamp") => Some(block.need("cursor.stop.timestamp", Block::text)?),
        mode => mode.filter(|mode| *mode == "latest"),
    };
    source = source.with("group", block.need("subscription.name", Block::text)?).with("start", start);
    source = stop.into_iter().fold(source.with("rewind", mode != "subscription"), |it, stop| it.with("stop", stop));
    Ok(vec![read(source, block, block, reading(build, stop.is_some(), mode == "subscription", true))?])
}

/// SeaTunnel moves a group only at a checkpoint, and a BATCH job has none unless it asks.
fn reading(build: &Build, ends: bool, from_group: bool, commits: bool) -> Reading {
    match (ends, from_group) {
        (true, false) => Reading::Repeatable,
        (true, true) if commits && build.job.settings.checkpoint_every.is_some() => Reading::Committed,
        _ => Reading::Once,
    }
}

fn read(source: Endpoint, block: Block, plugin: Block, reading: Reading) -> Result<Flow> {
    let (mut schema, mut format) = (Schema::read(block, plugin)?, format(block)?);
    if let Some(topic) =
        block.text("topic")?.filter(|_| block.node("schema.table").is_none() && block.node("plugin_name").is_none())
    {
        schema.id = crate::schema::TableId { database: None, schema: None, table: topic.to_owned() };
    }
    let mut delimiter = text::delimiter(block, ",")?;
    if schema.columns.is_empty() {
        schema.columns.push(text::content(block));
        (format, delimiter) = ("csv", text::NO_DELIMITER.to_owned());
    }
    let (declared, source) = (schema.columns.clone(), source.with("format", format));
    let source = if let "avro" | "protobuf" = format {
        let source = pass_on(source, block, &[("registry_header", "strip_schema_registry_header")])?;
        messages::with_schema(source, block, declared.iter().map(|it| (&it.name, it.ty.native())), &declared)?
    } else {
        text::with_dates(source, block)?
    };
    let mut flow = Flow::new(source.clone(), schema, Vec::new());
    flow.reading = reading;
    flow.is_found_by_label = true;
    if format == "csv" {
        let columns = text::listed(declared.iter().map(|column| text::heading(&column.name, &column.ty)));
        let source = source.with("columns", columns).with("delimiter", delimiter).with("quote", "none");
        flow.mapping.source =
            Some(["exact", "short_rows", "long_rows"].iter().fold(source, |it, on| it.with(on, true)));
        for column in &declared {
            let field = text::read(&mut flow, &column.name, &column.ty)?;
            flow.fields.push(field);
        }
        return Ok(flow);
    }
    for column in flow.schema.columns.iter_mut().filter(|_| format == "protobuf") {
        column.name = messages::protobuf_field(column)?;
    }
    // Other keys are left out, so that no value of theirs can reject a message.
    flow.mapping.source = Some(source.with("columns", text::keys(&flow.schema.columns) + ",..."));
    flow.read_declared()?;
    flow.fields.iter_mut().zip(&declared).for_each(|(field, column)| field.name.clone_from(&column.name));
    flow.schema.columns = declared;
    if let "debezium" | "connect" = format {
        read_ticks(&mut flow)?;
    }
    if messages::has_changes(format) {
        flow.read(column::OP, column::OP, Type::Text);
        let kind = format!("CASE {} WHEN 'delete' THEN 'DELETE' ELSE 'INSERT' END", sql::name(column::OP));
        flow.kind = Some(flow.add("kind", &kind, None)?.column);
    }
    Ok(flow)
}

/// Debezium writes dates and times as numbers, which the source decodes only if an event has its schema.
fn read_ticks(flow: &mut Flow) -> Result<()> {
    for field in flow.fields.clone() {
        if matches!(field.ty, Type::Date | Type::Time | Type::DateTime) {
            flow.mapping.types.shift_remove(&field.column);
            let sql = format!("debezium_time({}, '{}')", field.sql(), field.ty);
            let decoded = flow.add(&field.name, &sql, Some(&field.ty))?;
            flow.set(decoded);
        }
    }
    Ok(())
}

pub fn kafka_sink(build: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let target = kafka(build, block, &filled(block, "topic", &flows[index])?.replace("${", "{"))?;
    write(build, pass_on(target, block, &[("partition", "partition")])?, block, flows, index)
}

pub fn pulsar_sink(build: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    write(build, pulsar(block, &filled(block, "topic", &flows[index])?)?, block, flows, index)
}

fn write(build: &mut Build, target: Endpoint, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let mut flow = flows[index].clone();
    let target = if flows.len() > 1 { target.with("table_names", false) } else { target };
    if block.word("semantics", &["NON", "AT_LEAST_ONCE", "EXACTLY_ONCE"])? == Some("EXACTLY_ONCE") {
        build.note("EXACTLY_ONCE: messages are sent outside transactions, so one can come twice after a crash");
    }
    let key = flow.fill_list(block.list("partition_key_fields")?)?;
    block.blame("partition_key_fields", flow.select(&key))?;
    let (format, mut fields) = (format(block)?, flow.fields.clone());
    let mut target =
        target.with("format", format).with("key", if key.is_empty() { "none".to_owned() } else { key.join(",") });
    match format {
        "csv" => {
            fields = text::write(&mut flow, block, &fields)?;
            target = target.with("delimiter", block.text("field_delimiter")?.unwrap_or(",")).with("quote", "none");
        }
        "avro" | "protobuf" => {
            let types = fields.iter().map(|field| (&field.name, field.ty.clone()));
            target = messages::with_schema(target, block, types, &flow.schema.columns)?;
        }
        "connect" => return block.refuse("format", "this format is only read", "write json"),
        "json" => {}
        _ => flow.follow_kinds(true)?,
    }
    Ok(vec![super::rows(target, flow.write(&flow.schema.id, &fields))])
}
