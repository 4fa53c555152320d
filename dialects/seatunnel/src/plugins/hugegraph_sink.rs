//! HugeGraph, as a sink.

use std::time::Duration;

use graphferry_dialect::{Block, json};
use graphferry_job::{Columns, Dangling, End, Label, Mapping, Phase, RejectBudget};
use graphferry_model::{Column, EdgeKey, Error, IdRule, Mode, Result, Role, Strategy, Table, Ttl, Type, column};

use super::hugegraph_source::{endpoint, labels, patience};
use super::hugegraph_values::Values;
use super::{fake, filled};
use crate::build::Build;
use crate::flow::{Field, Flow};
use crate::options::Options;

const STRATEGIES: [&str; 5] = ["PRIMARY_KEY", "CUSTOMIZE_STRING", "CUSTOMIZE_NUMBER", "CUSTOMIZE_UUID", "AUTOMATIC"];
/// A busy server must be waited for, however few retries the job has.
const LEAST_PATIENCE: Duration = Duration::from_secs(60);

pub fn sink(build: &mut Build, plugin: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let (flow, is_legacy) = (&flows[index], plugin.node("mappings").is_none());
    if is_legacy && plugin.node("schema_config").is_none() {
        return plugin.refuse(
            "mappings",
            "this sink has no `mappings`",
            "add mappings = [{ type = VERTEX, label = … }]",
        );
    }
    let mut blocks = plugin.blocks(if is_legacy { "schema_config" } else { "mappings" })?;
    let (id, all) = (flow.schema.id.to_string(), blocks.clone());
    blocks.retain(|it| {
        it.text(it.spelling(&["sourceTable", "source_table"])).ok().flatten().is_none_or(|only| only == id)
    });
    if blocks.is_empty() {
        let help = format!("add one with source_table = \"{id}\"");
        return plugin.refuse("mappings", format!("no mapping is for the table `{id}`"), help);
    }
    set_rejects(build, plugin)?;
    build.retry_for(patience(plugin)?.max(LEAST_PATIENCE));
    let modes = ["CREATE_SCHEMA_WHEN_NOT_EXIST", "ERROR_WHEN_SCHEMA_NOT_EXIST"];
    let creates = plugin.word("schema_save_mode", &modes)?.map_or(!is_legacy, |mode| mode == modes[0]);
    let drops = plugin.word("data_save_mode", &["APPEND_DATA", "DROP_DATA"])? == Some("DROP_DATA");
    let mut phase = Phase { target: endpoint(plugin)?, ..Phase::default() };
    let stored = labels(build, &phase.target, plugin)?;
    for block in blocks {
        let role = role(block)?;
        let label = filled(block, "label", flow)?;
        let details = block.block("mapping")?.unwrap_or(block);
        let values = Values::new(details, &stored)?;
        let mut mapper =
            Mapper { plugin, block, details, values, stored: &stored, creates, flow: flow.clone(), end_ids: None };
        let own = block.blame("label", mapper.find(role, &label))?;
        let mut mapping = match role {
            Role::Vertices => mapper.vertices(&label, own)?,
            _ => mapper.edges(build, &label, own)?,
        };
        mapping.mode = drops.then_some(Mode::Replace);
        if role == Role::Edges {
            phase.vertices.extend(mapper.missing_ends(&all)?);
        }
        if role == Role::Edges { &mut phase.edges } else { &mut phase.vertices }.push(mapping);
    }
    Ok(vec![phase])
}

fn role(block: Block) -> Result<Role> {
    let word = block.need("type", |block, key| block.word(key, &["VERTEX", "EDGE"]))?;
    Ok(if word == "EDGE" { Role::Edges } else { Role::Vertices })
}

fn set_rejects(build: &mut Build, plugin: Block) -> Result<()> {
    let settings = &mut build.job.settings;
    let checks = plugin.flag("check_vertex")? == Some(true) || settings.dangling == Some(Dangling::Reject);
    settings.dangling = Some(if checks { Dangling::Reject } else { Dangling::Allow });
    if plugin.flag("batch_failure_fallback")? == Some(true) {
        let most = plugin.number::<i64>("max_insert_errors")?.unwrap_or(0);
        settings.max_rejects = Some(most.try_into().map_or(RejectBudget::Percent(100.0), RejectBudget::Rows));
    }
    if let Some(folder) = plugin.text("failure_data_path")? {
        settings.rejects = Some(build.job.base_dir.join(folder).join("hugegraph-sink-failures.jsonl"));
    }
    Ok(())
}

/// Makes one mapping.
struct Mapper<'a> {
    plugin: Block<'a>,
    block: Block<'a>,
    /// Where the legacy form keeps the keys that shape values.
    details: Block<'a>,
    values: Values<'a>,
    stored: &'a [Table],
    creates: bool,
    flow: Flow,
    /// How the source must spell the ends of edges, once one end has said.
    end_ids: Option<&'static str>,
}

impl<'a> Mapper<'a> {
    fn find(&self, role: Role, label: &str) -> Result<Option<&'a Table>> {
        let labels = self.stored.iter().filter(|table| table.role == role);
        match labels.clone().find(|table| table.label() == label) {
            None if !self.creates => Err(missing(Error::unknown("label", label, labels.map(Table::label)))),
            found => Ok(found),
        }
    }

    fn fields(&self, block: Block, key: &str) -> Result<Vec<Field>> {
        block.blame(key, self.flow.select(&self.flow.fill_list(block.list(key)?)?))
    }

    /// The fields as the properties that they become, in the order of `stored` if those are the same.
    fn as_properties(&mut self, fields: &[Field], stored: &[String]) -> Result<Vec<Field>> {
        let made = fields.iter().map(|field| self.values.property(&mut self.flow, field));
        let mut made = self.block.blame("label", made.collect::<Result<Vec<_>>>())?;
        if made.iter().all(|field| stored.contains(&field.name)) {
            made.sort_by_key(|field| stored.iter().position(|name| *name == field.name));
        }
        Ok(made)
    }

    /// The fields of an id that the job makes up, as `ty` if that is known.
    fn custom_id(&mut self, fields: &[Field], ty: &Type, unfolds: &str) -> Result<Vec<Field>> {
        if fields.len() > 1 && *ty != Type::Text {
            return self.block.refuse("idFields", "a number or a UUID is made of one field", "name only one");
        }
        let mut parts = Vec::new();
        for field in fields {
            let part = self.values.mapped(&mut self.flow, field)?;
            parts.push(if self.details.flag(unfolds)? == Some(true) {
                let list = self.values.list(&mut self.flow, &part)?;
                let list = self.flow.convert(&list, &Type::List(Box::new(ty.clone())))?;
                self.details.blame(unfolds, self.flow.unfold(&list))?
            } else if *ty == Type::Text {
                self.flow.printed(&part)?
            } else {
                self.flow.convert(&part, ty)?
            });
        }
        Ok(parts)
    }

    fn vertices(&mut self, label: &str, own: Option<&Table>) -> Result<Mapping> {
        let strategy =
            self.block.need("idStrategy", |block, key| Ok(block.word(key, &STRATEGIES)?.or(own.map(strategy))))?;
        if let Some(stored) = own.map(self::strategy).filter(|stored| *stored != strategy) {
            let message = format!("`{label}` has the id strategy {stored} on the server");
            return self.block.refuse("idStrategy", message, format!("write idStrategy = \"{stored}\""));
        }
        if strategy != "AUTOMATIC" {
            self.block.filled_list("idFields")?;
        }
        let (fields, mut keys) = (self.fields(self.block, "idFields")?, Vec::new());
        let (ids, id) = match strategy {
            "PRIMARY_KEY" => {
                keys = self.as_properties(&fields, own.map_or(&[], |own| &own.primary_key))?;
                (IdRule::PrimaryKey, columns(&keys))
            }
            "AUTOMATIC" => {
                let made_up = self.flow.read("id", "~uuid", Type::Text).sql();
                (IdRule::Assigned, columns(&[self.flow.add("id", &made_up, None)?]))
            }
            _ => (IdRule::Global, columns(&self.custom_id(&fields, &id_type(strategy), "unfold")?)),
        };
        self.flow.follow_kinds(false)?;
        let unfolded = if self.details.flag("unfold")? == Some(true) { &fields[..] } else { &[] };
        let mut mapping = Mapping { id: Some(id), ids: Some(ids), ..self.finish(label, own, keys, unfolded)? };
        mapping.options.extend((ids == IdRule::Assigned).then(|| ("id_property".to_owned(), "_id".to_owned())));
        Ok(mapping)
    }

    fn edges(&mut self, build: &mut Build, label: &str, own: Option<&Table>) -> Result<Mapping> {
        let (mut ends, mut end_fields) = (Vec::new(), Vec::new());
        for (key, unfolds) in [("sourceConfig", "unfoldSource"), ("targetConfig", "unfoldTarget")] {
            let config = self.block.need(key, Block::block)?;
            config.filled_list("idFields")?;
            let (label, fields) = (filled(config, "label", &self.flow)?, self.fields(config, "idFields")?);
            let strategy = self.end_strategy(config, &label)?;
            let stored = config.blame("label", self.find(Role::Vertices, &label))?;
            let id = match (&fields[..], strategy) {
                (_, "AUTOMATIC") => {
                    let message = format!("the server assigns the ids of `{label}`, so no row can name one");
                    return config.refuse("label", message, "give it another id strategy");
                }
                ([only], _) if [column::FROM, column::TO].contains(&only.column.as_str()) => {
                    self.cloned_end(build, config, only, strategy)?
                }
                (_, "PRIMARY_KEY") => self.as_properties(&fields, stored.map_or(&[], |it| &it.primary_key))?,
                _ => self.custom_id(&fields, &id_type(strategy), unfolds)?,
            };
            ends.push(End { label: Some(Label::Fixed(label)), id: columns(&id) });
            end_fields.extend(fields);
        }
        let sort_keys = self.fields(self.details, "sortKeys")?;
        if self.block.word("frequency", &["SINGLE", "MULTIPLE"])? == Some("MULTIPLE") && sort_keys.is_empty() {
            return self.block.refuse(
                "frequency",
                "MULTIPLE needs `sortKeys`",
                "name the fields that tell edges apart",
            );
        }
        let stored =
            if let Some(EdgeKey::Columns(names)) = own.and_then(|own| own.key.as_ref()) { &names[..] } else { &[] };
        let keys = self.as_properties(&sort_keys, stored)?;
        self.flow.follow_kinds(true)?;
        let (key, to, from) = (Some(columns(&keys)), ends.pop(), ends.pop());
        Ok(Mapping { from, to, key, ..self.finish(label, own, keys, &end_fields)? })
    }

    /// The id strategy of an end's label: the stored one, or that of its mapping, or else a primary key.
    fn end_strategy(&self, config: Block, label: &str) -> Result<&'static str> {
        if let Some(stored) = config.blame("label", self.find(Role::Vertices, label))? {
            return Ok(strategy(stored));
        }
        match self.vertex_mapping(&self.plugin.blocks("mappings")?, label)? {
            Some(block) => block.need("idStrategy", |block, key| block.word(key, &STRATEGIES)),
            None if config.list("idFields")?.iter().any(|name| name.starts_with('~')) => {
                config.refuse("label", format!("the vertex label `{label}` does not exist"), "copy the vertices first")
            }
            None => Ok("PRIMARY_KEY"),
        }
    }

    fn vertex_mapping(&self, blocks: &[Block<'a>], label: &str) -> Result<Option<Block<'a>>> {
        for block in blocks {
            if role(*block)? == Role::Vertices && filled(*block, "label", &self.flow)? == label {
                return Ok(Some(*block));
            }
        }
        Ok(None)
    }

    /// An end as another graph's server spells it. A primary-key id holds the number of its label there, so the
    /// source is asked for the key itself.
    fn cloned_end(&mut self, build: &mut Build, config: Block, end: &Field, strategy: &str) -> Result<Vec<Field>> {
        let source = self.flow.mapping.source.clone().unwrap_or_default().with("ids", "portable");
        let mut plain = source.clone();
        plain.options.retain(|name, _| !name.starts_with("filter."));
        let tables = labels(build, &plain, config)?;
        let own = tables.iter().find(|table| Some(&table.name) == self.flow.mapping.table.as_ref());
        let ends = own.iter().flat_map(|own| &own.links).map(|link| [&link.from, &link.to]);
        let mut labels = ends.filter_map(|ends| ends[usize::from(end.column == column::TO)].as_deref());
        let is_keyed = |label| tables.iter().any(|it| it.label() == label && it.ids == IdRule::PrimaryKey);
        let wanted = match (labels.any(is_keyed), strategy == "PRIMARY_KEY") {
            (true, true) => "portable",
            (true, false) => "server",
            (false, _) => return Ok(vec![end.clone()]),
        };
        if self.end_ids.replace(wanted).is_some_and(|other| other != wanted) {
            let message = "only one of two ends with primary keys keeps them at the target";
            return config.refuse("label", message, "give both labels the id strategy that they have at the source");
        }
        self.flow.mapping.source = Some(source.with("ids", wanted));
        Ok(vec![end.clone()])
    }

    /// Mappings of no rows, which create the labels of ends that nothing else does.
    fn missing_ends(&mut self, blocks: &[Block<'a>]) -> Result<Vec<Mapping>> {
        let mut mappings: Vec<Mapping> = Vec::new();
        for key in ["sourceConfig", "targetConfig"] {
            let config = self.block.need(key, Block::block)?;
            let label = filled(config, "label", &self.flow)?;
            if self.find(Role::Vertices, &label)?.is_none() && self.vertex_mapping(blocks, &label)?.is_none() {
                let keys = self.as_properties(&self.fields(config, "idFields")?, &[])?;
                let keys: Vec<_> = keys.into_iter().map(|key| Column::new(key.name, key.ty)).collect();
                let (id, label) =
                    (Columns(keys.iter().map(|key| key.name.clone()).collect()), Some(Label::Fixed(label)));
                if mappings.iter().all(|known| known.label != label) {
                    let (source, ids) = (Some(fake::empty(&keys)), Some(IdRule::PrimaryKey));
                    mappings.push(Mapping { label, source, id: Some(id), ids, ..Mapping::default() });
                }
            }
        }
        Ok(mappings)
    }

    /// The mapping with its properties, of which `keys` are made already. Those in `implied` need naming to be one.
    fn finish(&mut self, label: &str, own: Option<&Table>, keys: Vec<Field>, implied: &[Field]) -> Result<Mapping> {
        let (block, details) = (self.block, self.details);
        let is_legacy = self.plugin.node("mappings").is_none();
        let mut fields = self.fields(
            if is_legacy { self.plugin } else { block },
            if is_legacy { "selected_fields" } else { "properties" },
        )?;
        let mut ignored = details.list("ignored")?;
        if !fields.is_empty() && !ignored.is_empty() {
            return details.refuse("ignored", "`ignored` does not go with `properties`", "keep one of them");
        }
        ignored.extend(if is_legacy { self.plugin.list("ignored_fields")? } else { Vec::new() });
        if fields.is_empty() || is_legacy {
            ignored.extend(implied.iter().map(|field| field.name.clone()));
        }
        if fields.is_empty() {
            fields = self.flow.fields.iter().filter(|field| !field.name.starts_with('~')).cloned().collect();
        }
        let is_key = |field: &Field| keys.iter().any(|key| key.name == self.values.name(field));
        fields.retain(|field| !ignored.contains(&field.name) && !is_key(field));
        let properties = [keys, self.as_properties(&fields, &[])?].concat();
        for (index, Field { name, .. }) in properties.iter().enumerate() {
            if properties[..index].iter().any(|other| other.name == *name) {
                return details.refuse(
                    "fieldMapping",
                    format!("two fields become `{name}`"),
                    "leave one out of `properties`",
                );
            }
            if let Some(own) = own.filter(|own| !self.creates && own.column(name).is_none()) {
                let error = Error::unknown("property", name, own.properties().map(|column| &column.name));
                return block.blame("properties", Err(missing(error).context(format_args!("label `{label}`"))));
            }
        }
        let mut mapping = self.flow.write(label, &properties);
        for (name, word) in details.pairs("updateStrategies")? {
            let strategy = serde_json::from_value::<Strategy>(word.to_lowercase().into());
            let known = ["SUM", "BIGGER", "SMALLER", "UNION", "INTERSECTION", "APPEND", "ELIMINATE", "OVERRIDE"];
            let strategy =
                details.blame("updateStrategies", strategy.map_err(|_| Error::unknown("strategy", word, known)))?;
            mapping.update.insert(name.to_owned(), strategy);
        }
        // The rest shapes a new label.
        let (seconds, from) = (block.number::<u64>("ttl")?, block.text("ttlStartTime")?.map(str::to_owned));
        let (nullable, mut required) = (details.list("nullableKeys")?, details.list("notNullableKeys")?);
        if !nullable.is_empty() && !required.is_empty() {
            return details.refuse("nullableKeys", "this does not go with `notNullableKeys`", "keep one of them");
        }
        required.extend(
            properties.into_iter().map(|it| it.name).filter(|it| !nullable.is_empty() && !nullable.contains(it)),
        );
        let options = [
            ("label_index", block.flag("enableLabelIndex")?.map(|flag| flag.to_string())),
            ("user_data", block.whole("userdata").map(json::print)),
            ("required", (!required.is_empty()).then(|| required.join(","))),
        ];
        if own.is_none() {
            mapping.ttl = seconds.filter(|seconds| *seconds > 0).map(|seconds| Ttl { seconds, from });
            mapping.options.extend(options.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        }
        Ok(mapping)
    }
}

fn missing(error: Error) -> Error {
    let fix = "create it, or set schema_save_mode = CREATE_SCHEMA_WHEN_NOT_EXIST";
    let help = error.help.as_ref().map_or(fix.to_owned(), |known| format!("{fix}; or {known}"));
    error.help(help)
}

fn columns(fields: &[Field]) -> Columns {
    Columns(fields.iter().map(|field| field.column.clone()).collect())
}

fn strategy(label: &Table) -> &'static str {
    match (label.ids, label.column(column::ID).map(|id| &id.ty)) {
        (IdRule::PrimaryKey, _) => "PRIMARY_KEY",
        (IdRule::Assigned, _) => "AUTOMATIC",
        (_, Some(Type::Int64)) => "CUSTOMIZE_NUMBER",
        (_, Some(Type::Uuid)) => "CUSTOMIZE_UUID",
        _ => "CUSTOMIZE_STRING",
    }
}

fn id_type(strategy: &str) -> Type {
    match strategy {
        "CUSTOMIZE_NUMBER" => Type::Int64,
        "CUSTOMIZE_UUID" => Type::Uuid,
        _ => Type::Text,
    }
}
