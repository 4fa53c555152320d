//! What makes rows the same element.

use arrow::array::{AsArray, RecordBatch};
use graphferry_model::{EdgeKey, Mode, Result, Role, column};

use crate::flow::Flow;
use crate::graph::Graph;
use crate::hash::{self, Hash};
use crate::rows::Name;

/// Which of the rows with one identity a target keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Winner {
    /// Each property of the last row that gives it.
    Last,
    /// The first.
    First,
    /// All of them.
    All,
}

/// How the elements of a label are told apart.
#[derive(Debug, Clone)]
pub struct Identity {
    /// The columns that do.
    pub columns: Vec<String>,
    /// All other values do too.
    pub by_values: bool,
    /// The key of an edge.
    pub key: Option<EdgeKey>,
    /// What becomes of rows that agree in all that.
    pub winner: Winner,
    /// The vertex labels whose ids are their own, so that an edge's end goes by its label too.
    pub scopes: Vec<String>,
}

impl Identity {
    /// That of the rows which a flow gives to a label, of a graph or else of a store of plain rows.
    pub fn of(flow: &Flow, name: &Name, graph: Option<&Graph>) -> Result<Self> {
        let key = match graph {
            Some(graph) if name.role == Role::Edges => graph.rules.edge_key(flow, name)?.or(Some(EdgeKey::Ends)),
            _ => flow.key.clone(),
        };
        let own = |names: &[&str]| -> Vec<String> {
            names.iter().filter(|name| flow.gives(name)).map(|name| name.to_string()).collect()
        };
        let mut by_values = key.as_ref().is_some_and(|key| flow.numbers_edges(key));
        let mut columns = match (name.role, &key) {
            (Role::Vertices, _) => own(&[column::ID]),
            (Role::Rows, _) => flow.stated_row_key()?.or_else(|| flow.inherited_row_key()).unwrap_or_default(),
            (_, Some(EdgeKey::Id)) => own(&[column::FROM, column::TO, column::ID]),
            (_, Some(EdgeKey::Columns(names))) if !names.is_empty() => {
                [own(&[column::FROM, column::TO]), names.clone()].concat()
            }
            (_, Some(EdgeKey::Columns(_) | EdgeKey::Row)) => own(&[column::FROM, column::TO, column::KEY]),
            _ => own(&[column::FROM, column::TO]),
        };
        by_values |= columns.is_empty();
        if graph.is_none() && name.role != Role::Rows {
            columns.extend(own(&[column::LABEL, column::FROM_LABEL, column::TO_LABEL]));
        }
        let winner = match (&key, flow.mode) {
            _ if by_values => Winner::All,
            (_, Mode::Skip | Mode::Insert) => Winner::First,
            (Some(EdgeKey::Ends), _) if graph.is_some() && !flow.gives(column::OP) => Winner::First,
            _ => Winner::Last,
        };
        let scopes = graph.iter().filter(|_| name.role == Role::Edges).flat_map(|graph| {
            let labels = graph.rules.vertex_labels();
            labels
                .values()
                .filter(|label| label.rule.is_per_label())
                .map(|label| label.name.to_string())
                .collect::<Vec<_>>()
        });
        Ok(Self { columns, by_values, key, winner, scopes: scopes.collect() })
    }

    /// The column that is called `id` in any letter case, for plain rows that state no key.
    pub fn conventional(flow: &Flow) -> Option<String> {
        flow.outputs.iter().map(|output| &output.column.name).find(|name| name.eq_ignore_ascii_case("id")).cloned()
    }

    /// The hash of each row's element. `cells` gives the hashes of a column, and `values` those of all the rest.
    pub fn hashes(
        &self,
        name: &Name,
        rows: &RecordBatch,
        cells: impl Fn(&str) -> Vec<Hash>,
        values: impl FnOnce() -> Vec<u64>,
    ) -> Vec<Hash> {
        let mut hashes = vec![hash::pair(hash::string(&name.label), name.role as Hash); rows.num_rows()];
        let mut mix = |part: Vec<Hash>| hashes.iter_mut().zip(part).for_each(|(all, one)| *all = hash::pair(*all, one));
        self.columns.iter().for_each(|column| mix(cells(column)));
        if self.by_values {
            mix(values().into_iter().map(Hash::from).collect());
        }
        let ends = [column::FROM_LABEL, column::TO_LABEL].into_iter().filter(|_| !self.scopes.is_empty());
        for labels in ends.filter_map(|end| rows.column_by_name(end)?.as_string_opt::<i32>()) {
            for (all, label) in hashes.iter_mut().zip(labels) {
                if let Some(label) = label.filter(|label| self.scopes.iter().any(|scope| scope == label)) {
                    *all = hash::pair(*all, hash::string(label));
                }
            }
        }
        hashes
    }
}
