//! The statements that read and change the elements of a label.

use std::borrow::Borrow;

use graphferry_model::{Role, Strategy};

use crate::schema::Label;
use crate::values::{Key, Vid, literal, name};
use crate::wire::Value;

/// How a row of an answer names its vertex.
const VERTEX: &str = "id(vertex) AS v,tags(vertex) AS t";
/// How a row of an answer names its edge.
const EDGE: &str = "src(edge) AS s,dst(edge) AS d,rank(edge) AS r";

/// nGQL. It is bytes, because a string value can hold any.
#[derive(Default, PartialEq)]
pub struct Statement(Vec<u8>);

impl AsRef<[u8]> for Statement {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// What an update does to one property.
pub struct Assignment<'a> {
    /// Its index in the label.
    pub property: usize,
    pub strategy: Option<Strategy>,
    pub value: Value<'a>,
}

impl Statement {
    /// Writes whole rows with the values of some `properties`, over stored ones if `overwrite`.
    pub fn insert<'a, V: Borrow<Value<'a>>>(
        label: &Label,
        properties: &[usize],
        overwrite: bool,
        rows: impl IntoIterator<Item = (Key<'a>, impl IntoIterator<Item = V>)>,
    ) -> Self {
        let condition = if overwrite { "" } else { "IF NOT EXISTS " };
        Self::default()
            .text(&format!("INSERT {} {condition}{}(", noun(label), name(&label.name)))
            .list(properties, |out, &property| out.text(&name(&label.properties[property].name)))
            .text(") VALUES ")
            .list(rows, |out, (key, values)| {
                out.key(label, key).text(":(").list(values, |out, value| out.value(value.borrow())).text(")")
            })
    }

    /// Appends the update of one element.
    pub fn update(self, label: &Label, key: Key, assignments: &[Assignment]) -> Self {
        let start = self.text(&format!("UPDATE {} ON {} ", noun(label), name(&label.name))).key(label, key);
        let assign = |out: Self, Assignment { property, strategy, value }: &Assignment| {
            let own = name(&label.properties[*property].name);
            let out = out.text(&own).text("=");
            let keep_if = |out: Self, sign: &str| {
                let out = out.text(&format!("CASE WHEN {own} {sign} ")).value(value);
                out.text(&format!(" THEN {own} ELSE ")).value(value).text(" END")
            };
            match strategy {
                Some(Strategy::Sum) => out.text(&format!("coalesce({own},0) + ")).value(value),
                Some(Strategy::Bigger) => keep_if(out, ">"),
                Some(Strategy::Smaller) => keep_if(out, "<"),
                _ => out.value(value),
            }
        };
        start.text(" SET ").list(assignments, assign).text(";")
    }

    /// Gives the id and tags of each vertex, or the ends and rank of each edge, and then the `properties`.
    pub fn fetch(label: &Label, keys: &[Key], properties: &[usize]) -> Self {
        let start = Self::default().text(&format!("FETCH PROP ON {} ", name(&label.name)));
        start.list(keys, |out, &key| out.key(label, key)).columns(label, properties)
    }

    /// As [`fetch`](Self::fetch), for the copy that an edge's target keeps. It walks all edges into that vertex.
    pub fn fetch_reversed(label: &Label, key: Key, properties: &[usize]) -> Self {
        Self::default()
            .text("GO FROM ")
            .vid(key.to)
            .text(&format!(" OVER {} REVERSELY WHERE src(edge)==", name(&label.name)))
            .vid(key.from)
            .text(&format!(" AND rank(edge)=={}", key.rank))
            .columns(label, properties)
    }

    /// Gives the id and all tags of each vertex.
    pub fn fetch_tags(ids: &[Vid]) -> Self {
        Self::default().text("FETCH PROP ON * ").vids(ids).text(" YIELD ").text(VERTEX)
    }

    /// Gives the ends, rank and type of some edges that leave or reach the vertices.
    pub fn fetch_edges_at(ids: &[Vid], limit: usize) -> Self {
        let rest = format!(" OVER * BIDIRECT YIELD {EDGE},type(edge) AS t | LIMIT {limit}");
        Self::default().text("GO FROM ").vids(ids).text(&rest)
    }

    /// Deletes edges, or a tag from vertices.
    pub fn delete(label: &Label, keys: &[Key]) -> Self {
        if label.role == Role::Edges {
            return Self::delete_edges(&label.name, keys);
        }
        Self::default()
            .text(&format!("DELETE TAG {} FROM ", name(&label.name)))
            .list(keys, |out, key| out.vid(key.from))
    }

    pub fn delete_vertices(ids: &[Vid]) -> Self {
        Self::default().text("DELETE VERTEX ").vids(ids)
    }

    pub fn delete_edges(edge_type: &str, keys: &[Key]) -> Self {
        Self::default().text(&format!("DELETE EDGE {} ", name(edge_type))).list(keys, |out, &key| out.edge(key))
    }

    fn columns(self, label: &Label, properties: &[usize]) -> Self {
        let start = self.text(" YIELD ").text(if label.role == Role::Edges { EDGE } else { VERTEX });
        properties.iter().enumerate().fold(start, |out, (column, &property)| {
            out.text(&format!(",{}.{} AS c{column}", name(&label.name), name(&label.properties[property].name)))
        })
    }

    fn key(self, label: &Label, key: Key) -> Self {
        if label.role == Role::Edges { self.edge(key) } else { self.vid(key.from) }
    }

    fn edge(self, key: Key) -> Self {
        self.vid(key.from).text("->").vid(key.to).text("@").text(itoa::Buffer::new().format(key.rank))
    }

    fn vids(self, ids: &[Vid]) -> Self {
        self.list(ids, |out, &id| out.vid(id))
    }

    fn list<T>(self, items: impl IntoIterator<Item = T>, write: impl Fn(Self, T) -> Self) -> Self {
        let mut items = items.into_iter();
        match items.next() {
            Some(first) => items.fold(write(self, first), |out, item| write(out.text(","), item)),
            None => self,
        }
    }

    fn vid(mut self, id: Vid) -> Self {
        id.literal(&mut self.0);
        self
    }

    fn value(mut self, value: &Value) -> Self {
        literal(value, &mut self.0);
        self
    }

    fn text(mut self, text: &str) -> Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }
}

fn noun(label: &Label) -> &'static str {
    if label.role == Role::Edges { "EDGE" } else { "VERTEX" }
}
