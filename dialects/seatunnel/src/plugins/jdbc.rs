//! Jdbc.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Columns, Endpoint, Mapping, Phase};
use graphferry_model::{Mode, Result};

use super::file_sink::SCHEMA_MODES;
use super::filled;
use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::TableId;

struct Database {
    endpoint: Endpoint,
    scheme: String,
    /// The one in its address, which can be empty.
    name: String,
}

impl Database {
    fn new(build: &mut Build, block: Block) -> Result<Self> {
        let mut url = block.need("url", Block::text)?.to_owned();
        for (name, value) in block.whole("properties").map(stores::properties).unwrap_or_default() {
            let value = value.replace('%', "%25").replace('&', "%26");
            url = format!("{url}{}{name}={value}", if url.contains('?') { '&' } else { '?' });
        }
        let user = block.text(block.spelling(&["username", "user"]))?;
        let store = block.blame("url", stores::jdbc(&url, user, block.text("password")?))?;
        build.ignored.extend(store.ignored.iter().map(|name| format!("{name} in a JDBC URL")));
        let url = &store.endpoint.url;
        let scheme = url.split([':', '+']).next().unwrap_or_default().to_owned();
        let name = url.splitn(4, '/').nth(3).unwrap_or_default().to_owned();
        Ok(Self { endpoint: store.endpoint, scheme, name })
    }

    /// The parts of a table's name in this database.
    fn parts<'a>(&self, id: &'a TableId) -> Vec<&'a str> {
        let outer = match self.scheme.as_str() {
            "sqlite" => None,
            "postgres" => id.schema.as_deref().or(id.database.as_deref().filter(|it| *it != self.name)),
            _ => id.database.as_deref().filter(|it| *it != self.name),
        };
        outer.into_iter().chain([id.table.as_str()]).collect()
    }

    fn quoted(&self, parts: &[&str]) -> String {
        let mark = if matches!(self.scheme.as_str(), "postgres" | "sqlite") { "\"" } else { "`" };
        let parts = parts.iter().map(|part| format!("{mark}{}{mark}", part.replace(mark, &mark.repeat(2))));
        parts.collect::<Vec<_>>().join(".")
    }

    /// MySQL's other databases are reached by another address.
    fn holding(&self, id: &TableId) -> Result<(Endpoint, String)> {
        match self.parts(id)[..] {
            [database, table] if self.scheme != "postgres" => {
                let (scheme, rest) = self.endpoint.url.split_once("://").unwrap_or_default();
                let url = stores::server(scheme, rest.split('/').next().unwrap_or_default(), database)?.url;
                Ok((Endpoint { url, ..self.endpoint.clone() }, table.to_owned()))
            }
            ref parts => Ok((self.endpoint.clone(), parts.join("."))),
        }
    }
}

pub fn source(build: &mut Build, plugin: Block) -> Result<Vec<Flow>> {
    let database = Database::new(build, plugin)?;
    let condition = plugin.text("where_condition")?.map(|text| match text.trim().split_at_checked(5) {
        Some((word, rest)) if word.eq_ignore_ascii_case("where") => Ok(format!("({})", rest.trim())),
        _ => plugin.refuse("where_condition", "this must start with `where`", "write \"where id > 0\""),
    });
    let condition = condition.transpose()?;
    let tables = plugin.tables(&["table_list"])?;
    tables.into_iter().map(|block| table(build, block, plugin, &database, condition.clone())).collect()
}

fn table(
    build: &mut Build,
    block: Block,
    plugin: Block,
    database: &Database,
    condition: Option<String>,
) -> Result<Flow> {
    let id = block.text("table_path")?.map(|path| TableId::parse(path, false));
    let (mut source, mut mapping) = (database.endpoint.clone(), Mapping::default());
    let key = block.spelling(&["query", "table_path"]);
    match id.as_ref().filter(|_| key == "table_path") {
        Some(id) => (source, mapping.table) = database.holding(id).map(|(source, table)| (source, Some(table)))?,
        None => mapping.query = Some(block.need("query", Block::text)?.trim().trim_end_matches(';').to_owned()),
    }
    let mut conditions = Vec::from_iter(condition);
    if let Some(column) = block.text("partition_column")? {
        source = super::pass_on(source.with("split_by", column), block, &[("splits", "partition_num")])?;
        for (key, comparison) in [("partition_lower_bound", ">="), ("partition_upper_bound", "<=")] {
            let bound = block.number::<f64>(key)?.and(block.text(key)?);
            conditions.extend(bound.map(|bound| format!("{} {comparison} {bound}", database.quoted(&[column]))));
        }
    }
    if !conditions.is_empty() {
        source = source.with("where", conditions.join(" AND "));
    }
    let table = build.describe_one(&source, Some(mapping.clone()), (block, key))?;
    let mut flow = Flow::of_table(source, id.map_or_else(|| TableId::of_plugin(plugin), Ok)?, &table);
    (flow.mapping.table, flow.mapping.query) = (mapping.table, mapping.query);
    Ok(flow)
}

pub fn sink(build: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let (mut flow, database) = (flows[index].clone(), Database::new(build, block)?);
    // As in SeaTunnel, a statement wins over `generate_sink_sql`.
    if block.text("query")?.is_some_and(|query| !query.trim().is_empty()) {
        let target = database.endpoint.with("statement", filled(block, "query", &flow)?);
        return Ok(vec![super::rows(target, flow.write(&flow.schema.id, &flow.fields))]);
    }
    let mut id = match block.node("table") {
        Some(_) => TableId::parse(&filled(block, "table", &flow)?, database.scheme == "postgres"),
        None => TableId { database: None, schema: None, table: flow.schema.id.table.clone() },
    };
    if block.node("database").is_some() {
        id.database = id.database.or(Some(filled(block, "database", &flow)?));
    }
    if database.scheme == "postgres" && id.database.take().is_some_and(|name| name != database.name) {
        return block.refuse("database", "this is not the database in `url`", "name the same one in both");
    }
    let ide = block.word("field_ide", &["ORIGINAL", "UPPERCASE", "LOWERCASE"])?;
    let spelled = |name: &str| match ide {
        Some("UPPERCASE") => name.to_uppercase(),
        Some("LOWERCASE") => name.to_lowercase(),
        _ => name.to_owned(),
    };
    id.table = spelled(&id.table);
    let (mut target, label) = database.holding(&id)?;

    if database.scheme == "postgres" && id.schema.is_some() {
        // As a label, the schema would be part of a new table's name.
        target = target.with("table", &label);
    }

    let named = flow.fill_list(block.list("primary_keys")?)?;
    let is_whole = |key: &&[String]| !key.is_empty() && flow.select(key).is_ok();
    let known = [&flow.schema.primary_key.columns, flow.unique_key()].into_iter().find(is_whole);
    let key =
        block.blame("primary_keys", flow.select(if named.is_empty() { known.unwrap_or_default() } else { &named }))?;
    let mut inserts = !block.flag("enable_upsert")?.unwrap_or(true);
    if !key.is_empty() {
        flow.mapping.key = Some(Columns(key.into_iter().map(|field| field.column).collect()));
        flow.follow_kinds(block.flag("is_primary_key_updated")?.unwrap_or(true))?;
        inserts &= flow.kind.is_none();
    }
    flow.mapping.mode = inserts.then_some(Mode::Insert);

    let (mut before, mut phases) = (Vec::new(), Vec::new());
    let quoted = database.quoted(&database.parts(&id));
    let schema_mode = block.word("schema_save_mode", &SCHEMA_MODES)?;
    match schema_mode {
        Some("RECREATE_SCHEMA") => before.push(format!("DROP TABLE IF EXISTS {quoted}")),
        Some("ERROR_WHEN_SCHEMA_NOT_EXIST" | "IGNORE") => target = target.with("create", false),
        _ => {}
    }
    match block.word("data_save_mode", &["APPEND_DATA", "DROP_DATA", "CUSTOM_PROCESSING", "ERROR_WHEN_DATA_EXISTS"])? {
        Some("DROP_DATA") => flow.mapping.mode = Some(Mode::Replace),
        Some("CUSTOM_PROCESSING") => before.push(filled(block, "custom_sql", &flow)?),
        Some("ERROR_WHEN_DATA_EXISTS") if before.is_empty() => {
            let mapping =
                Mapping { query: Some(format!("SELECT 1 AS found FROM {quoted} LIMIT 1")), ..Mapping::default() };
            // A table that cannot be read is one that is yet to be made, or else the sink says what is wrong.
            if build.describe(&database.endpoint, Some(mapping.clone()), (block, "table")).is_ok() {
                let label = Some(graphferry_job::Label::Fixed(format!("{label} (ERROR_WHEN_DATA_EXISTS)")));
                let options = [("max_rows".to_owned(), "0".to_owned())].into();
                let mapping = Mapping { source: Some(database.endpoint.clone()), label, options, ..mapping };
                phases.push(super::rows(Endpoint::new("check:"), mapping));
            }
        }
        _ => {}
    }
    let fields: Vec<_> = flow.fields.iter().map(|field| field.named(spelled(&field.name))).collect();
    phases.push(Phase { before, ..super::rows(target, flow.write(label, &fields)) });
    Ok(phases)
}
