//! Labels as tables.

use std::collections::{BTreeSet, HashMap};

use graphferry_model::{Column, EdgeKey, IdRule, Index, Link, Result, Role, Table, Ttl, Type, column};
use serde::Deserialize;

use super::{IdStrategy, Label, Schema};
use crate::wire::{Client, encode, to_error};

impl Label {
    /// The rule of a vertex label's ids.
    pub fn id_rule(&self) -> IdRule {
        match self.id_strategy {
            None => IdRule::Auto,
            Some(IdStrategy::Automatic) => IdRule::Assigned,
            Some(IdStrategy::PrimaryKey) => IdRule::PrimaryKey,
            Some(_) => self.memo().ids.unwrap_or(IdRule::Global),
        }
    }

    /// What identifies the edges of an edge label.
    pub fn edge_key(&self) -> EdgeKey {
        let derived = if self.sort_keys.is_empty() { EdgeKey::Ends } else { EdgeKey::Columns(self.sort_keys.clone()) };
        self.memo().key.unwrap_or(derived)
    }

    /// When its elements expire, rounded up to a second.
    pub fn lifetime(&self) -> Option<Ttl> {
        (self.ttl > 0).then(|| Ttl { seconds: self.ttl.div_ceil(1000), from: self.ttl_start_time.clone() })
    }

    /// The reserved column that the values of [`Label::keys`] come from.
    pub fn key_column(&self) -> &'static str {
        if self.role() == Role::Vertices || self.edge_key() == EdgeKey::Id { column::ID } else { column::KEY }
    }
}

impl Schema {
    /// A table for each label. One that we split appears whole.
    pub fn tables(&self, client: &Client) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for (role, name) in self.table_names() {
            if let Some(table) = self.table(role, name) {
                tables.push(Table { rows: self.is_empty(client, role, name)?.then_some(0), ..table });
            }
        }
        Ok(tables)
    }

    fn table(&self, role: Role, name: &str) -> Option<Table> {
        let members = self.members(role, name);
        let first = *members.first()?;
        let mut table = Table::new(name, role, Vec::new());
        let hidden = Some(first.memo()).filter(|memo| !memo.id_is_column).and_then(|memo| memo.id_property);

        if role == Role::Vertices {
            table.ids = first.id_rule();
            table.primary_key =
                first.primary_keys.iter().filter(|name| Some(*name) != hidden.as_ref()).cloned().collect();
            table.columns.push(Column::new(column::ID, self.id_type(first)));
        } else {
            let links = || members.iter().filter_map(|member| member.link());
            let is_long = |name| self.label(Role::Vertices, name).is_some_and(|end| self.id_type(end) == Type::Int64);
            let ends = if links().all(|(from, to)| is_long(from) && is_long(to)) { Type::Int64 } else { Type::Text };
            table.columns.extend([column::FROM, column::TO].map(|name| Column::new(name, ends.clone())));
            if !first.sort_keys.is_empty() {
                table.columns.push(Column::new(first.key_column(), self.id_type(first)));
            }
            table.key = Some(first.edge_key());
            table.links = links().map(|(from, to)| Link { from: Some(from.into()), to: Some(to.into()) }).collect();
        }
        for property in self.all_properties(&members) {
            if Some(&property.name) != hidden.as_ref() {
                let required = members.iter().all(|member| member.required().any(|name| *name == property.name));
                let also = property.is_object.then(|| property.as_json());
                table.columns.push(Column { required, also, ..Column::new(property.name, property.ty) });
            }
        }
        table.ttl = first.lifetime();
        table.indexes = (members.iter().flat_map(|member| self.indexes_on(member)))
            .filter(|index| index.fields != hidden.as_slice())
            .map(|index| Index { name: index.name.clone(), properties: index.fields.clone(), kind: index.kind() })
            .collect();
        Some(table)
    }

    /// The type of the label's [`Label::key_column`].
    pub fn id_type(&self, label: &Label) -> Type {
        match (label.id_strategy, &self.properties(label, &label.keys())[..]) {
            (Some(IdStrategy::CustomizeNumber), _) => Type::Int64,
            (Some(IdStrategy::CustomizeUuid), _) => Type::Uuid,
            (_, [key]) if key.ty.is_integer() => Type::Int64,
            (_, [key]) if key.ty == Type::Uuid => Type::Uuid,
            _ => Type::Text,
        }
    }

    /// Whether the label is known to have no elements.
    pub fn is_empty(&self, client: &Client, role: Role, name: &str) -> Result<bool> {
        /// Without its index a label cannot be listed, and only so small a graph is read through.
        const READ_THROUGH: usize = 2000;
        #[derive(Deserialize)]
        struct Element {
            label: String,
        }
        let list = |query: String| -> Result<Vec<Element>> {
            let reply: HashMap<String, Vec<Element>> =
                client.get(&format!("graph/{role}?{query}")).map_err(to_error)?;
            Ok(reply.into_values().flatten().collect())
        };
        let mut unindexed = BTreeSet::new();
        for member in self.members(role, name).into_iter().filter(|member| member.exists()) {
            if member.enable_label_index == Some(false) {
                unindexed.insert(&member.name);
            } else if !list(format!("label={}&limit=1", encode(&member.name)))?.is_empty() {
                return Ok(false);
            }
        }
        if unindexed.is_empty() {
            return Ok(true);
        }
        let elements = list(format!("limit={READ_THROUGH}"))?;
        Ok(elements.len() < READ_THROUGH && elements.iter().all(|element| !unindexed.contains(&element.label)))
    }
}
