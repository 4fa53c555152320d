//! The id rule of each vertex label and the key of each edge label.
//!
//! What the target has stored comes first, so that today's load agrees with yesterday's. A new label
//! takes its rule from the job, then from the source, and last from what the survey finds.

use std::collections::HashMap;
use std::sync::Arc;

use graphferry_connector::Sink;
use graphferry_model::{EdgeKey, Error, IdRule, Mode, Result, Role, Table, Type, column};
use indexmap::IndexMap;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use crate::census::{MAX_LABELS, common, too_many_labels};
use crate::flow::{Flow, Flows};
use crate::hash::{self, Hash};
use crate::rows::Name;

/// Starts the name of the property that keeps an `~id` or `~key` which its label does not go by.
pub const KEPT_PREFIX: &str = "edge_";

/// A vertex label's index among those that are known.
pub type LabelId = u32;

/// What is known of a vertex label.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VertexLabel {
    /// Its name.
    pub name: Arc<str>,
    /// The hash of its name.
    pub hash: Hash,
    /// How its ids are stored.
    pub rule: IdRule,

    /// Nothing has settled its rule, so it can still take a prefix.
    pub undecided: bool,
    /// The type of its ids, if the target or the run has the label.
    pub id_type: Option<Type>,
    /// The target has the label, with ids of that type.
    pub stored: bool,
    /// The target holds vertices of it that the run does not remove first.
    pub occupied: bool,
    /// The run's vertices come with ids of the label's own, so an id that looks prefixed is not.
    comes_bare: bool,
}

impl VertexLabel {
    /// Whether ids that were read under `rule` can need this label's prefix.
    pub fn prefixes(&self, rule: IdRule) -> bool {
        self.rule == IdRule::Prefixed && rule != IdRule::Prefixed
    }

    /// The prefix that an id read under `rule` needs. A global one may be an export that has it already.
    pub fn prefix_for(&self, id: &str, rule: IdRule) -> Option<&str> {
        let has_it = || id.strip_prefix(&*self.name).is_some_and(|rest| rest.starts_with(':'));
        (self.prefixes(rule) && !(rule == IdRule::Global && !self.comes_bare && has_it())).then_some(&self.name)
    }
}

/// The vertex labels, by [`LabelId`].
pub type VertexLabels = IndexMap<Arc<str>, VertexLabel>;

/// The rules of a graph's labels.
pub struct Rules {
    given: Given,
    vertices: RwLock<VertexLabels>,
    edges: RwLock<HashMap<Arc<str>, EdgeKey>>,
}

/// What no row can change.
#[derive(Clone, Serialize, Deserialize)]
struct Given {
    #[serde(with = "indexmap::map::serde_seq")]
    stored: IndexMap<Name, Table>,
    /// Labels share ids, so those that are undecided take a prefix.
    prefix_undecided: bool,
    /// The target has no id that is unique only within a label.
    only_global_ids: bool,
    any_stored_dangling: bool,
}

/// [`Rules`] as they are sent to another process.
#[derive(Serialize, Deserialize)]
pub struct Settled(Given, VertexLabels, HashMap<Arc<str>, EdgeKey>);

impl From<Settled> for Rules {
    fn from(Settled(given, vertices, edges): Settled) -> Self {
        Self { given, vertices: vertices.into(), edges: edges.into() }
    }
}

impl Rules {
    /// The rules that the target and the job state. `replaced` are the labels that are emptied first.
    pub fn new(
        stored: &[Table],
        flows: &Flows,
        replaced: &[Name],
        sink: &dyn Sink,
        prefix_undecided: bool,
    ) -> Result<Self> {
        let any_stored_dangling =
            stored.iter().flat_map(|table| &table.links).any(|link| link.from.is_none() || link.to.is_none());
        let only_global_ids = sink.needs_global_ids();
        let given = Given { stored: IndexMap::new(), prefix_undecided, only_global_ids, any_stored_dangling };
        let mut rules = Self { given, vertices: RwLock::default(), edges: RwLock::default() };
        for table in stored {
            let name = Name::new(table.role, &table.name);
            let mut table = table.clone();
            if replaced.contains(&name) {
                table.rows = Some(0);
                if sink.traits().rewrites() {
                    table.columns.clear();
                    table.links.clear();
                }
            }
            if table.role == Role::Vertices {
                let id_type = table.column(column::ID).map(|id| id.ty.clone());
                let stored_form = table.column(column::ID).and_then(|id| id.also.as_ref());
                let is_restored = stored_form.is_some_and(|ty| flows.all.iter().all(|flow| exports_ids(flow, ty)));
                let rule = if table.ids == IdRule::Auto || is_restored { IdRule::Global } else { table.ids };
                let (stored, occupied) = (id_type.is_some(), table.rows != Some(0));
                let label = VertexLabel { rule, id_type, stored, occupied, ..unknown_label(&name.label) };
                rules.vertices.get_mut().insert(name.label.clone(), label);
            } else if let Some(key) = &table.key {
                rules.edges.get_mut().insert(name.label.clone(), key.clone());
            }
            rules.given.stored.insert(name, table);
        }
        // Fixed labels are settled in the job's order, before threads can race to be the first.
        for flow in flows.all.iter().filter(|flow| !flow.mixes_labels()) {
            match flow.role {
                Role::Edges => drop(rules.edge_key(flow, &flow.name())?),
                _ => drop(rules.vertex_label(flow, &flow.name().label)?),
            }
        }
        Ok(rules)
    }

    /// The rules so far.
    pub fn settled(&self) -> Settled {
        Settled(self.given.clone(), self.vertex_labels().clone(), self.edges.read().clone())
    }

    /// Whether some stored edge has an end without a label.
    pub fn any_stored_dangling(&self) -> bool {
        self.given.any_stored_dangling
    }

    /// A label as the target has it. One that is replaced has no rows.
    pub fn stored(&self, name: &Name) -> Option<&Table> {
        self.given.stored.get(name)
    }

    /// Takes it that the target can have vertices of any label.
    pub fn assume_occupied(&mut self) {
        self.vertices.get_mut().values_mut().for_each(|label| label.occupied = label.id_type.is_some());
    }

    /// The vertex labels that are known so far.
    pub fn vertex_labels(&self) -> RwLockReadGuard<'_, VertexLabels> {
        self.vertices.read_recursive()
    }

    /// Whether some label's ids are unique only within it.
    pub fn any_per_label(&self) -> bool {
        self.vertex_labels().values().any(|label| label.rule.is_per_label())
    }

    /// Whether the ids of two labels differ in type.
    pub fn have_other_ids(&self, first: LabelId, second: LabelId) -> bool {
        let labels = self.vertex_labels();
        labels[first as usize].id_type != labels[second as usize].id_type
    }

    /// The label that a flow's vertices go to.
    pub fn vertex_label(&self, flow: &Flow, name: &Arc<str>) -> Result<(LabelId, VertexLabel)> {
        let asked = flow.mapping.ids.filter(|rule| *rule != IdRule::Auto);
        // Under another label, ids that carry their old one are just ids.
        let is_renamed = flow.ids == IdRule::Prefixed && **name != *flow.table.label();
        let new = self.new_label(name, asked.unwrap_or(if is_renamed { IdRule::Global } else { flow.ids }));
        let rule = new.rule;
        let id_type =
            flow.outputs.iter().find(|output| output.column.name == column::ID).map(|id| id.column.ty.clone());
        let mut labels = self.vertices.write();
        let id = add(&mut labels, name, || new)?;
        let label = &mut labels[id as usize];
        label.comes_bare |=
            matches!(flow.ids, IdRule::PrimaryKey | IdRule::Assigned) || flow.table.column(column::SCOPE).is_some();
        if asked.is_some() && label.rule != rule {
            if flow.mode != Mode::Replace {
                let error = Error::usage(format!(
                    "the ids of `{name}` are {}, which the job cannot change",
                    id_words(label.rule)
                ));
                return Err(
                    flow.blame(error.help("leave `ids` out, or load the label anew with `--mode replace`"), ".ids")
                );
            }
            (label.rule, label.stored, label.id_type) = (rule, false, None);
        }

        if !label.stored && !flow.is_blank() {
            let new = if label.prefixes(flow.ids) { Some(Type::Text) } else { id_type };
            label.id_type = label.id_type.iter().chain(&new).cloned().reduce(|a, b| common(&a, &b));
        }
        Ok((id, label.clone()))
    }

    /// The label that an edge names for an end, which may have no vertices at all. `ids` is the rule
    /// of the edge's source.
    pub fn end_label(&self, name: &str, ids: IdRule) -> Result<LabelId> {
        let known = self.vertex_labels().get_index_of(name);
        let ids = if matches!(ids, IdRule::PrimaryKey | IdRule::Assigned) { IdRule::PerLabel } else { ids };
        let name = name.into();
        known.map_or_else(
            || add(&mut self.vertices.write(), &name, || self.new_label(&name, ids)),
            |id| Ok(id as LabelId),
        )
    }

    fn new_label(&self, name: &Arc<str>, ids: IdRule) -> VertexLabel {
        let rule = match ids {
            IdRule::Auto if !self.given.prefix_undecided => IdRule::Global,
            IdRule::Auto | IdRule::PerLabel => IdRule::Prefixed,
            IdRule::PrimaryKey | IdRule::Assigned if self.given.only_global_ids => IdRule::Prefixed,
            rule => rule,
        };
        VertexLabel { rule, undecided: ids == IdRule::Auto && !self.given.prefix_undecided, ..unknown_label(name) }
    }

    /// What identifies the edges that a flow gives to a label; `None` until the survey has decided.
    pub fn edge_key(&self, flow: &Flow, name: &Name) -> Result<Option<EdgeKey>> {
        use EdgeKey::{Columns, Ends, Id, LastWins};
        let asked = flow.mapping.key.is_some();
        let mut edges = self.edges.write();
        // Stored edges without a key of ours have none that a reload could find again.
        let is_occupied = self.stored(name).is_some_and(|table| table.rows != Some(0));
        let own = flow.key.as_ref().or(is_occupied.then_some(&Ends));
        if let Some(key) = own.filter(|_| !edges.contains_key(&name.label) || asked && flow.mode == Mode::Replace) {
            edges.insert(name.label.clone(), key.clone());
        }
        let Some(settled) = edges.get(&name.label) else { return Ok(None) };
        let conflict = |problem: &str| {
            let error =
                Error::usage(format!("edges of `{}` are identified by {}, {problem}", name.label, key_words(settled)));
            flow.blame(error.help("give all its edges the same `key`; to change it, load the label anew with `key` and `--mode replace`"), ".key")
        };
        let key = match (settled, &flow.key) {
            (Ends | LastWins, Some(LastWins)) => LastWins,
            // An export of such edges has their keys.
            (EdgeKey::Row, _) if flow.table.column(column::KEY).is_some() && flow.gives(column::KEY) => EdgeKey::Row,
            (_, Some(own)) if own != settled && asked => return Err(conflict(&format!("not by {}", key_words(own)))),
            // The source tells these edges apart, so they must not overwrite each other unseen.
            (LastWins, Some(own)) if *own != Ends => Ends,
            _ => settled.clone(),
        };
        let is_numbered = flow.numbers_edges(&key);
        if is_numbered && flow.gives(column::OP) {
            return Err(conflict("so a change cannot say which of them it means"));
        }
        let stored_properties = self.stored(name).into_iter().flat_map(Table::properties);
        let needed = match &key {
            _ if is_numbered && flow.mode == Mode::Delete => stored_properties
                .map(|column| column.name.as_str())
                .filter(|name| !name.starts_with(KEPT_PREFIX))
                .collect(),
            Id => vec![column::ID],
            Columns(properties) if properties.is_empty() => vec![column::KEY],
            Columns(properties) => properties.iter().map(String::as_str).collect(),
            _ => Vec::new(),
        };
        match needed.into_iter().find(|column| !flow.gives(column)) {
            Some(missing) => Err(conflict(&format!("but `{}` gives no `{missing}`", flow.table.name))),
            None => Ok(Some(key)),
        }
    }

    /// The key that is stored with an edge label, if it is settled.
    pub fn settled_key(&self, label: &str) -> Option<EdgeKey> {
        self.edges.read().get(label).cloned()
    }

    /// Settles the key of an edge label that has none.
    pub fn settle_key(&self, label: &str, key: EdgeKey) {
        self.edges.write().entry(label.into()).or_insert(key);
    }
}

/// Whether a flow gives ids of this type as a store has kept them. A hash has its prefix within it.
fn exports_ids(flow: &Flow, ty: &Type) -> bool {
    let name = if flow.role == Role::Edges { column::FROM } else { column::ID };
    !flow.table.native.is_empty()
        && flow.outputs.iter().any(|output| output.column.name == name && output.column.ty == *ty)
}

fn unknown_label(name: &Arc<str>) -> VertexLabel {
    VertexLabel {
        name: name.clone(),
        hash: hash::string(name),
        rule: IdRule::Global,

        undecided: false,
        id_type: None,
        stored: false,
        occupied: false,
        comes_bare: false,
    }
}

fn add(labels: &mut VertexLabels, name: &Arc<str>, new: impl FnOnce() -> VertexLabel) -> Result<LabelId> {
    if labels.len() >= MAX_LABELS && !labels.contains_key(name) {
        return Err(too_many_labels(name));
    }
    let entry = labels.entry(name.clone());
    let id = entry.index() as LabelId;
    entry.or_insert_with(new);
    Ok(id)
}

fn id_words(rule: IdRule) -> &'static str {
    match rule {
        IdRule::Auto | IdRule::Global => "stored as they are",
        IdRule::PerLabel | IdRule::Prefixed => "stored as `label:id`",
        IdRule::PrimaryKey => "derived from its primary key",
        IdRule::Assigned => "assigned by the target",
    }
}

fn key_words(key: &EdgeKey) -> String {
    match key {
        EdgeKey::Ends | EdgeKey::LastWins => "their ends".into(),
        EdgeKey::Row => "their values (`key: ~row`)".into(),
        EdgeKey::Columns(properties) if properties.is_empty() => "their ends and `~key`".into(),
        EdgeKey::Columns(properties) => format!("their ends and `{}`", properties.join("`, `")),
        EdgeKey::Id => "their own id".into(),
    }
}
