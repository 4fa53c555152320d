//! An entry of `tags` or `edges`, as a mapping.

use std::collections::BTreeMap;

use graphferry_dialect::{Block, sql};
use graphferry_job::{Columns, End, Label, Mapping, Properties};
use graphferry_model::{IdRule, Mode, Place, Result, Role, Type};

use crate::is_on;
use crate::source::{Reading, Sources, kind};

const MAX_FIELDS: usize = 2000;
const MAX_UDF_BYTES: usize = 16 << 10;
const RANK: &str = "~ranking";

/// A tag or an edge type, and one source of its rows.
pub struct Entry {
    pub role: Role,
    pub name: String,
    pub mapping: Mapping,
    /// By the keys of the mapping, each with a dot before it.
    pub places: Vec<(String, Place)>,
    pub is_stream: bool,
    pub is_sst: bool,
    /// Some of its ids are hashes.
    pub hashes: bool,
    pub batch: u64,
    pub partitions: u64,
}

/// The columns that an entry can name.
#[derive(Default)]
struct Scope<'a> {
    /// Those that a `udf` adds, in SQL.
    joined: BTreeMap<&'a str, String>,
    /// Those of the source that it has named.
    used: Vec<&'a str>,
    /// Spark keeps the spaces around the names in a CSV header, and we do not.
    trims_names: bool,
}

impl<'a> Scope<'a> {
    fn column(&mut self, name: &'a str) -> String {
        self.joined.get(name).cloned().unwrap_or_else(|| {
            let name = if self.trims_names { name.trim() } else { name };
            self.used.extend((!self.used.contains(&name)).then_some(name));
            sql::name(name)
        })
    }

    /// A column as the tool spells it.
    fn text(&mut self, name: &'a str) -> String {
        format!("java_text({})", self.column(name))
    }

    fn join(&mut self, udf: Block<'a>) -> Result<()> {
        udf.need("oldColNames", |udf, key| Ok(udf.items(key).first()))?;
        let parts: Vec<_> = names(udf, "oldColNames")?.into_iter().map(|name| self.text(name)).collect();
        let joined = format!("concat_ws({}, {})", sql::text(udf.need("separator", Block::text)?), parts.join(", "));
        if joined.len() > MAX_UDF_BYTES {
            return udf.refuse("oldColNames", "this `udf` is too long", "join fewer columns");
        }
        self.joined.insert(udf.need("newColName", Block::text)?, joined);
        Ok(())
    }

    /// The id that `vertex`, `source` or `target` describes, and whether it is a hash.
    fn id(&mut self, entry: Block<'a>, key: &str) -> Result<(String, bool)> {
        let Ok(Some(id)) = entry.block(key) else {
            return Ok((format!("exchange_value({})", self.text(entry.need(key, Block::text)?)), false));
        };
        let mut text = format!("exchange_value({})", self.text(id.need("field", Block::text)?));
        if let Some(prefix) = id.text("prefix")? {
            text = format!("{} || {text}", sql::text(&format!("{prefix}_")));
        }
        match id.word("policy", &["hash", "uuid"])? {
            None => Ok((text, false)),
            Some("hash") => Ok((format!("nebula_hash({text})"), true)),
            Some(_) => {
                id.refuse("policy", "NebulaGraph 3 has no `uuid` of a key", "use `hash`, or a space with text ids")
            }
        }
    }
}

impl Entry {
    pub fn new(entry: Block, role: Role, sources: &mut Sources) -> Result<Self> {
        let name = entry.need("name", Block::text)?.to_owned();
        let is_sst = entry.need("type.sink", |entry, key| entry.word(key, &["client", "sst"]))? == "sst";
        let (mode, option) = mode(entry, role, is_sst)?;
        let ids: &[&str] = if role == Role::Edges { &["source", "target"] } else { &["vertex"] };
        let mut scope = Scope { trims_names: kind(entry)? == "csv", ..Scope::default() };
        for key in ids {
            entry.block(&format!("{key}.udf"))?.map(|udf| scope.join(udf)).transpose()?;
        }

        // Each is a name, its SQL and the key that it comes from. The source's columns stay as they are for the filter.
        let mut computed = Vec::new();
        let mut hashes = false;
        for key in ids {
            let (sql, is_hash) = scope.id(entry, key)?;
            hashes |= is_hash;
            computed.push((format!("~{key}"), sql, *key));
        }
        let ranking = if role == Role::Edges { entry.text("ranking")? } else { None };
        computed.extend(
            ranking.map(|name| (RANK.to_owned(), format!("exchange_value({})", scope.column(name)), "ranking")),
        );
        let mut properties = Properties::default();
        for (property, field) in fields(entry)?.into_iter().filter(|_| mode != Mode::Delete) {
            let column = format!("~value {field}");
            computed.push((column.clone(), format!("exchange_value({})", scope.column(field)), "fields"));
            if properties.0.insert(property.to_owned(), column).is_some() {
                return entry.refuse(
                    "nebula.fields",
                    format!("`{property}` is listed twice"),
                    "remove one, with its field",
                );
            }
        }

        let Reading { mut mapping, key, is_stream } = sources.read(entry, &name, &scope.used)?;
        if is_stream && is_sst {
            return entry.refuse(
                "type.sink",
                "a topic never ends, so it cannot become SST files",
                "use `sink: client`",
            );
        }
        let query = ["sentence", "exec"].into_iter().find(|key| mapping.query.is_some() && entry.node(key).is_some());
        let keys = [
            ("", "name"),
            (".source", key),
            (".query", query.unwrap_or(key)),
            (".where", "filter"),
            (".properties", "fields"),
        ];
        let mut places: Vec<_> = keys.into_iter().map(|(path, key)| (path.to_owned(), entry.place(key))).collect();
        places.extend(mapping.table.is_some().then(|| (".table".to_owned(), entry.place("table"))));
        for (column, sql, key) in computed {
            places.push((format!(".compute.{column}"), entry.place(key)));
            mapping.compute.insert(column, sql);
        }
        let filter = entry.text("filter")?.map(graphferry_sql::spark_condition).transpose();
        mapping.filter = entry.blame("filter", filter)?;
        (mapping.label, mapping.properties, mapping.mode) =
            (Some(Label::Fixed(name.clone())), Some(properties), Some(mode));
        mapping.options.extend(option.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let column = |key: &str| Columns(vec![format!("~{key}")]);
        if role == Role::Edges {
            let end = |key| Some(End { label: None, id: column(key) });
            (mapping.from, mapping.to, mapping.key) = (end("source"), end("target"), Some(Columns::default()));
        } else {
            (mapping.id, mapping.ids) = (Some(column("vertex")), Some(IdRule::Global));
        }

        let batch = entry.number::<std::num::NonZeroU32>("batch")?.map_or(500, |batch| batch.get().into());
        let partitions = entry.number::<i32>("partition")?.unwrap_or(1).max(1).unsigned_abs().into();
        Ok(Self { role, name, mapping, places, is_stream, is_sst, hashes, batch, partitions })
    }

    pub fn has_ranking(&self) -> bool {
        self.mapping.compute.contains_key(RANK)
    }

    /// Makes the rank its key. All entries of an edge type need the same key, so one without `ranking` gives 0.
    pub fn key_by_rank(&mut self) {
        self.mapping.compute.entry(RANK.to_owned()).or_insert_with(|| "0".to_owned());
        self.mapping.types.insert(RANK.to_owned(), Type::Int64);
        self.mapping.key = Some(Columns(vec![RANK.to_owned()]));
    }
}

/// The mode, and the option of the mapping that makes it do what the tool's statement does.
fn mode(entry: Block, role: Role, is_sst: bool) -> Result<(Mode, Option<(&'static str, &'static str)>)> {
    Ok(match entry.word("writeMode", &["insert", "update", "upsert", "delete"])? {
        None | Some("insert") => (Mode::Upsert, Some(("whole_row", "true"))),
        Some(_) if is_sst => return entry.refuse("writeMode", "SST files can only insert", "use `sink: client`"),
        Some("update") => (Mode::Update, None),
        Some("upsert") => (Mode::Upsert, None),
        Some(_) if role == Role::Edges => (Mode::Delete, None),
        Some(_) if is_on(entry, "deleteEdge")? => (Mode::Delete, Some(("delete", "vertex_with_edges"))),
        Some(_) => (Mode::Delete, Some(("delete", "vertex"))),
    })
}

/// Each property, and its column.
fn fields<'a>(entry: Block<'a>) -> Result<Vec<(&'a str, &'a str)>> {
    entry.need("fields", |entry, key| Ok(entry.node(key)))?;
    let fields = names(entry, "fields")?;
    let properties = if entry.node("nebula.fields").is_some() { entry.texts("nebula.fields")? } else { fields.clone() };
    if properties.len() != fields.len() {
        let message = format!("`nebula.fields` has {} names, and `fields` has {}", properties.len(), fields.len());
        return entry.refuse("nebula.fields", message, "give one for each, with commas between");
    }
    Ok(properties.into_iter().zip(fields).collect())
}

fn names<'a>(block: Block<'a>, key: &str) -> Result<Vec<&'a str>> {
    if block.items(key).len() > MAX_FIELDS {
        return block.refuse(key, format!("`{key}` has more than {MAX_FIELDS} names"), "split the label");
    }
    block.texts(key)
}
