//! A Gremlin server as a source: a table for each label.

mod builder;
mod element;
mod fetch;
mod flat;
mod rows;
mod shape;
mod snapshot;
mod survey;
mod twins;

use std::collections::{BTreeMap, BTreeSet};

use graphferry_connector::{Address, Catalog, Context, Cursor, Reader, Selection, Source, Split, saved};
use graphferry_model::{Error, IdRule, Result, Role, Table};
use serde_json::json;

use self::flat::Flat;
use self::rows::Decoder;
use self::snapshot::Snapshot;
use self::survey::Described;
use crate::listing;
use crate::options::Endpoint;
use crate::wire::{Arg, Client, Failure, Kind, Token, Value};

/// Starts the name of an edge label's table where a vertex label has the same name.
const EDGES: &str = "edges/";

/// Opens `gremlin[+s]://[user:password@]host:8182[/SOURCE]`, or a vendor's scheme, for reading.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let endpoint = Endpoint::take(&mut address, context)?;
    let roles: &[Role] = match address.options.take::<String>("only")?.map(|only| only.to_lowercase()).as_deref() {
        None => &[Role::Vertices, Role::Edges],
        Some("vertices") => &[Role::Vertices],
        Some("edges") => &[Role::Edges],
        Some(other) => return Err(Error::unknown("value of `only`", other, ["vertices", "edges"])),
    };
    let mut list = |option| address.options.take::<String>(option)?.map(|json| flat::list(option, &json)).transpose();
    let (columns, labels) = (list("columns")?, list("labels")?);
    address.options.finish()?;
    if columns.is_some() && roles.len() > 1 || columns.is_none() && labels.is_some() {
        return Err(Error::usage("option `labels` needs `columns`, and that needs `only`"));
    }
    let client = Client::connect(endpoint)?;
    if let Some(columns) = columns {
        return Ok(Box::new(Flat::new(client, roles[0], labels.unwrap_or_default(), &columns)?));
    }
    Ok(Box::new(Gremlin { client, roles, expected: Vec::new(), snapshots: BTreeMap::new(), tables: BTreeMap::new() }))
}

struct Gremlin {
    client: Client,
    roles: &'static [Role],
    /// The labels that the job has use for, if it says.
    expected: Vec<String>,
    snapshots: BTreeMap<Role, Snapshot>,
    tables: BTreeMap<String, Described>,
}

impl Gremlin {
    fn all_labels(&self) -> Result<Vec<String>> {
        Ok(self.roles.iter().map(|role| listing::labels(&self.client, *role)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Adds the tables of a role to the catalog: those of these names that it does not have yet, or all.
    fn describe(&mut self, role: Role, names: &[&str], catalog: &mut Catalog) -> Result<()> {
        let label_of = |name: &&str| match name.strip_prefix(EDGES) {
            _ if self.tables.contains_key(*name) => None,
            Some(label) if role == Role::Edges => Some(label.to_owned()),
            _ => Some((*name).to_owned()),
        };
        let labels: Vec<String> = names.iter().filter_map(label_of).collect();
        if labels.is_empty() && !names.is_empty() {
            return Ok(());
        }
        let snapshot = Snapshot::take(&self.client, role, Some(&labels[..]).filter(|_| !names.is_empty()))?;
        let vendor = self.client.endpoint.vendor;
        let declared = if role == Role::Vertices { self.cardinalities(&snapshot)? } else { BTreeMap::new() };
        let cardinality = |key: &str, is_repeated: bool| match declared.get(key) {
            Some(declared) => *declared,
            None if is_repeated => vendor.cardinalities[0],
            None => Token::Single,
        };
        let mut table_names = BTreeMap::new();
        for (label, survey) in &snapshot.labels {
            let qualified = format!("{EDGES}{label}");
            let is_qualified = role == Role::Edges && (self.tables.contains_key(label) || names.contains(&&*qualified));
            let name = if is_qualified { &qualified } else { label };
            let (mut described, remarks) = survey.table(name, role, cardinality);
            described.table.label = is_qualified.then(|| label.clone());
            catalog.remarks.extend(remarks.into_iter().map(|(column, remark)| (catalog.tables.len(), column, remark)));
            catalog.tables.push(described.table.clone());
            self.tables.insert(name.clone(), described);
            table_names.insert(label, name.clone());
        }
        for (index, part) in snapshot.parts.iter().enumerate().filter(|(_, part)| !part.labels.is_empty()) {
            let tables = part.labels.iter().map(|label| table_names[label].clone()).collect();
            catalog.splits.push(Split { tables, spec: json!([role, index]) });
        }
        catalog.exact &= snapshot.twins.is_empty();
        snapshot.describe(role, catalog);
        self.snapshots.insert(role, snapshot);
        Ok(())
    }

    /// The keys that the graph declares as lists or sets, where it has a schema and lets us ask.
    fn cardinalities(&self, vertices: &Snapshot) -> Result<BTreeMap<String, Token>> {
        const SCRIPT: &str = "names.collect { g.getGraph().features().vertex().getCardinality(it).name() }";
        const KEYS_AT_ONCE: usize = 100;
        let keys: BTreeSet<&str> = vertices.labels.values().flat_map(survey::Label::keys).collect();
        let keys = Vec::from_iter(keys.into_iter().filter(|_| self.client.endpoint.vendor.declares_cardinality));
        let mut declared = BTreeMap::new();
        for keys in keys.chunks(KEYS_AT_ONCE) {
            let mut names = self.client.values();
            keys.iter().for_each(|key| names.push(Value::Text(key)));
            let answer = match self.client.run(&self.client.script(SCRIPT, &[("names", Arg::List(&names))])) {
                Err(Failure { kind: Kind::Refused | Kind::Fatal(_), .. }) => break,
                answer => answer?,
            };
            let mut keys = keys.iter();
            answer.each(|result| {
                let name = result.text()?;
                let many = [Token::List, Token::Set].into_iter().find(|token| token.spelling().name == name);
                declared.extend(keys.next().map(|key| (*key).to_owned()).zip(many));
                Ok(())
            })?;
        }
        Ok(declared)
    }
}

impl Source for Gremlin {
    fn expect_labels(&mut self, labels: &[String]) {
        self.expected = labels.to_vec();
    }

    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let names = Selection::names(selections)?;
        let expected = names.is_empty().then(|| self.narrow(&self.expected)).flatten().unwrap_or_default();
        let wanted = if names.is_empty() { expected.iter().map(String::as_str).collect() } else { names.clone() };
        let is_whole = wanted.is_empty() && self.roles.len() > 1;
        let mut catalog = Catalog { exact: is_whole, store: self.client.endpoint.store(), ..Catalog::default() };
        self.tables.clear();
        self.roles.iter().try_for_each(|role| self.describe(*role, &wanted, &mut catalog))?;
        if self.snapshots.get(&Role::Vertices).is_some_and(|vertices| vertices.twins.span_labels) {
            catalog.exact = false;
            catalog.tables.iter_mut().for_each(|table| table.ids = IdRule::PerLabel);
            catalog
                .notes
                .push("vertices of different labels have ids that read the same, so ids count per label".into());
        }
        for name in names {
            match catalog.tables.iter().position(|table| table.name == name) {
                Some(index) => catalog.selected.push(vec![index]),
                None => return Err(Error::unknown("label", name, self.all_labels()?)),
            }
        }
        Ok(catalog)
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        // SQL may spell a label in another letter case, and has its own words for one that is unknown.
        let labels = names.first().and_then(|_| self.all_labels().ok())?;
        let is_unique = |name: &String| labels.iter().filter(|label| *label == name).count() == 1;
        names.iter().all(is_unique).then(|| names.to_vec())
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let unknown = || Error::failed(format!("the graph has no split {}", split.spec));
        let (role, index): (Role, usize) = saved(&split.spec)?;
        let snapshot = self.snapshots.get(&role).ok_or_else(unknown)?;
        let part = snapshot.parts.get(index).ok_or_else(unknown)?;
        let described =
            tables.iter().map(|table| Ok((table.clone(), self.tables.get(&table.name).ok_or_else(unknown)?)));
        let decoder = Decoder { endpoint: &self.client.endpoint, snapshot, tables: described.collect::<Result<_>>()? };
        part.read(cursor, move |lists, position| decoder.decode(lists, position))
    }
}
