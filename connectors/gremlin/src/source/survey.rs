//! What the elements of each label have in common: the label's table.

use std::collections::BTreeMap;

use graphferry_connector::Remark;
use graphferry_model::{Column, EdgeKey, IdRule, Link, Role, Table, Type, column};

use super::element::{Element, Id};
use super::shape::Shape;
use crate::identity;
use crate::vendor::Vendor;
use crate::wire::{Reader, Token, Value};

/// The labels of some elements of one role.
pub type Labels = BTreeMap<String, Label>;

#[derive(Debug, Clone, Default)]
pub struct Label {
    pub rows: u64,
    /// A bit for each class of id. The server keeps ids apart only within one, and keys not at all.
    pub id_classes: u8,
    /// Some of them have a value that cannot be read.
    pub has_faults: bool,
    is_prefixed: bool,
    id: Shape,
    ends: Shape,
    /// The rule that made the ids of all its edges, and the `~key` in those ids.
    rule: Option<EdgeKey>,
    key: Shape,
    links: BTreeMap<String, BTreeMap<String, ()>>,
    properties: BTreeMap<String, Property>,
}

#[derive(Debug, Clone, Default)]
struct Property {
    values: Shape,
    /// Some vertex has it more than once.
    is_repeated: bool,
}

/// The entry of a name, with no allocation once it exists.
pub fn entry<'m, T: Default>(map: &'m mut BTreeMap<String, T>, name: &str) -> &'m mut T {
    if !map.contains_key(name) {
        map.insert(name.to_owned(), T::default());
    }
    map.get_mut(name).expect("it was just inserted")
}

/// The number that this text is the usual spelling of.
fn canonical_number(text: &str) -> Option<i64> {
    let is_padded = text.starts_with(['+', '0']) && text != "0" || text.starts_with("-0");
    text.parse().ok().filter(|_| !is_padded)
}

fn id_shape(id: Id) -> Shape {
    Shape::Scalar(match id.value {
        Value::Text(text) if id.is_key && canonical_number(text).is_some() => Type::Int64,
        Value::Uuid(_) => Type::Uuid,
        other => other.integer().map_or(Type::Text, |_| Type::Int64),
    })
}

impl Label {
    pub fn add(&mut self, element: &Element, role: Role, vendor: &Vendor) {
        self.rows += 1;
        self.id_classes |= match element.id.value {
            _ if element.id.is_key => u8::MAX,
            Value::Text(_) => 1,
            Value::Long(_) => 2,
            Value::Int(_) => 4,
            _ => 8,
        };
        self.is_prefixed |= element.is_prefixed;
        self.id.widen(&id_shape(element.id));
        if role == Role::Edges {
            self.add_edge(element, vendor);
        }
        for (name, encoded) in &element.properties {
            let (property, mut reader) = (entry(&mut self.properties, name), Reader::new(encoded));
            let values = if role == Role::Edges { 1 } else { reader.next().map_or(0, |head| head.parts()) };
            property.is_repeated |= values > 1;
            let read = (0..values).try_for_each(|_| Shape::read(&mut reader, 1).map(|one| property.values.widen(&one)));
            self.has_faults |= read.is_err();
        }
    }

    fn add_edge(&mut self, edge: &Element, vendor: &Vendor) {
        let [(from, from_label), (to, to_label)] = edge.ends;
        self.ends.widen(&id_shape(from));
        self.ends.widen(&id_shape(to));
        entry(entry(&mut self.links, vendor.first_label(from_label)), vendor.first_label(to_label));
        if self.rule != Some(EdgeKey::Id) {
            let made = if let Value::Text(id) = edge.id.value { identity::rule_of(id) } else { None };
            let (rule, key) = made.unwrap_or((EdgeKey::Id, None));
            self.add_rule(rule);
            key.iter().for_each(|key| self.key.widen(&id_shape(Id { value: Value::Text(key), is_key: true })));
        }
    }

    fn add_rule(&mut self, rule: EdgeKey) {
        self.rule = Some(if self.rule.as_ref().is_none_or(|own| *own == rule) { rule } else { EdgeKey::Id });
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.id_classes |= other.id_classes;
        self.has_faults |= other.has_faults;
        self.is_prefixed |= other.is_prefixed;
        self.id.widen(&other.id);
        self.ends.widen(&other.ends);
        self.key.widen(&other.key);
        other.rule.into_iter().for_each(|rule| self.add_rule(rule));
        other.links.into_iter().for_each(|(from, to)| self.links.entry(from).or_default().extend(to));
        for (name, other) in other.properties {
            let property = self.properties.entry(name).or_default();
            property.values.widen(&other.values);
            property.is_repeated |= other.is_repeated;
        }
    }

    /// Whether its table has `~id`. The ids that we made up for edges are left out.
    pub fn has_ids(&self) -> bool {
        self.rule.as_ref().is_none_or(|rule| *rule == EdgeKey::Id)
    }

    /// Whether some vertex has this property more than once.
    pub fn repeats(&self, key: &str) -> bool {
        self.properties.get(key).is_some_and(|property| property.is_repeated)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.properties.keys().map(String::as_str)
    }

    /// Its table, and remarks on the columns. `cardinality` gives what the graph declares of a key, or else what
    /// a repeated one must be.
    pub fn table(
        &self,
        name: &str,
        role: Role,
        cardinality: impl Fn(&str, bool) -> Token,
    ) -> (Described, Vec<(String, Remark)>) {
        let key = (role == Role::Edges).then(|| self.rule.clone().unwrap_or(EdgeKey::Id));
        let mut table = Table { rows: Some(self.rows), key, ..Table::new(name, role, Vec::new()) };
        table.ids = if self.is_prefixed { IdRule::Prefixed } else { IdRule::Global };
        let mut add = |name: &str, ty| table.columns.push(Column::new(name, ty));
        if self.has_ids() {
            add(column::ID, self.id.ty());
        }
        if role == Role::Edges {
            [column::FROM, column::TO].into_iter().for_each(|end| add(end, self.ends.ty()));
            [column::FROM_LABEL, column::TO_LABEL].into_iter().for_each(|label| add(label, Type::Text));
        }
        if self.key != Shape::Nothing && self.rule != Some(EdgeKey::Id) {
            add(column::KEY, self.key.ty());
        }
        let (mut repeated, mut remarks) = (Vec::new(), Vec::new());
        for (name, Property { values, is_repeated }) in &self.properties {
            let cardinality = if role == Role::Edges { Token::Single } else { cardinality(name, *is_repeated) };
            let ty = match cardinality {
                Token::Set => Type::Set(values.ty().into()),
                Token::List => Type::List(values.ty().into()),
                _ => values.ty(),
            };
            add(name, ty);
            repeated.extend((cardinality != Token::Single).then(|| name.clone()));
            remarks.extend(values.remark().map(|remark| (name.clone(), Remark::Type(remark.to_owned()))));
        }
        let link = |from: &String, to: &String| Link { from: Some(from.clone()), to: Some(to.clone()) };
        table.links = self.links.iter().flat_map(|(from, to)| to.keys().map(move |to| link(from, to))).collect();
        (Described { table, repeated, has_faults: self.has_faults }, remarks)
    }
}

/// A table, with what its rows are decoded by.
pub struct Described {
    pub table: Table,
    /// The properties whose column is the list of a vertex's values.
    pub repeated: Vec<String>,
    pub has_faults: bool,
}
