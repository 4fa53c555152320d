//! Flows: mappings bound to tables. A flow turns rows as read into rows with the target's columns.

mod apply;
mod bind;
mod binder;
mod conform;
pub mod conventions;
mod feed;
mod images;
mod prefixes;
pub mod relations;
mod unfold;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use apply::{DELETE, identity};
use arrow::array::RecordBatch;
pub use bind::{Target, bind, check};
use graphferry_job::{End, Mapping};
use graphferry_model::{Column, EdgeKey, Error, IdRule, Mode, Role, Table, Type, column};
use graphferry_sql::Expression;

use crate::hash::{self, Hash};
use crate::rows::Name;

/// A column that every table has: a UUID that is new in each run, and the same for a row that is read again.
const UUID: &str = "~uuid";

/// The flows of a phase.
#[derive(Default)]
pub struct Flows {
    /// The flows, in the job's order.
    pub all: Vec<Flow>,
    /// What to ask the sources for, by input and table.
    pub wanted: BTreeMap<(usize, usize), Table>,
    /// What was inferred.
    pub notes: Vec<String>,
}

impl Flows {
    /// Adds the flows of a later phase, whose inputs come after so many others.
    pub fn append(&mut self, later: Self, inputs: usize) {
        let moved = |(input, table): (usize, usize)| (inputs + input, table);
        for flow in later.all {
            self.all.push(Flow { index: self.all.len(), source: moved(flow.source), ..flow });
        }
        self.wanted.extend(later.wanted.into_iter().map(|(source, table)| (moved(source), table)));
    }
}

/// A mapping, checked against its table.
#[derive(Clone)]
pub struct Flow {
    /// Its index among the phase's flows.
    pub index: usize,
    /// Its path in the job, if it is written there.
    pub path: Option<String>,
    /// Its input, and its table there.
    pub source: (usize, usize),
    /// Which reading of that table feeds it. Flows share one unless that would put rows out of order.
    pub reading: usize,
    /// That table.
    pub table: Table,
    /// What its rows become.
    pub role: Role,
    /// The mapping, with nothing left out.
    pub mapping: Mapping,
    /// What its writes do.
    pub mode: Mode,
    /// The rule of the vertex ids as they are read.
    pub ids: IdRule,
    /// What identifies an edge, if the job or the source says.
    pub key: Option<EdgeKey>,
    /// What identifies its rows at a target of plain rows, whatever the mapping says.
    pub row_key: Option<Vec<String>>,
    /// The columns that it gives.
    pub outputs: Vec<Output>,
    /// The label of the rows that carry none.
    pub label: String,
    /// The column that holds each row's label.
    pub label_column: Option<String>,
    /// The only labels to keep, if there are any.
    only: Vec<String>,
    /// Labels stay in their column: the target holds plain rows.
    keeps_labels: bool,
    conformer: Option<Arc<conform::Conformer>>,
    filter: Option<Expression>,
    /// What its rows' [`UUID`] is made from, if it uses that.
    uuid_seed: Option<Hash>,
    /// What to derive before the rows are split by label, before they are filtered, and after that.
    /// A row that is left out is thus never rejected for a value that did not decide so.
    derived: [Vec<Derived>; 3],
}

/// A column that a flow gives.
#[derive(Clone)]
pub struct Output {
    /// Its name and type.
    pub column: Column,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Column(String),
    /// An id or key: never null, and joined if it has several parts.
    Identity(Vec<String>),
    /// An id as `label:id`. A global one may be an export that has the prefix already.
    Prefixed {
        label: String,
        id: Box<Output>,
        may_have_it: bool,
    },
    Constant(String),
    Op(String),
    /// The time of the write, unless the run is told to take another, in seconds since 1970.
    Stamp(Option<i64>),
}

/// A column that is converted or computed.
#[derive(Clone)]
struct Derived {
    name: String,
    ty: Type,
    expression: Option<Expression>,
}

impl Flow {
    /// A mapping that does the same when it is bound to the table again.
    pub fn restated(&self) -> Mapping {
        let mapping = self.conformer.as_ref().map_or(&self.mapping, |conformer| &conformer.written);
        Mapping { source: None, label: self.mapping.label.clone(), mode: Some(self.mode), ..mapping.clone() }
    }

    /// Whether it gives a column of this name.
    pub fn gives(&self, name: &str) -> bool {
        self.outputs.iter().any(|output| output.column.name == name)
    }

    /// Whether it gives a property that a graph requires at the source, as it is there.
    pub fn requires(&self, name: &str) -> bool {
        let source = self.mapping.properties.as_ref().and_then(|properties| properties.0.get(name));
        let source = source.filter(|source| !self.mapping.compute.contains_key(*source));
        self.table.role == self.role
            && self.gives(name)
            && source.and_then(|source| self.table.column(source)).is_some_and(|column| column.required)
    }

    /// Whether its rows are split among labels by a column.
    pub fn mixes_labels(&self) -> bool {
        self.label_column.is_some() && !self.keeps_labels
    }

    /// One end of its edges: side 0 is where they leave, and 1 where they arrive.
    pub fn end(&self, side: usize) -> Option<&End> {
        [&self.mapping.from, &self.mapping.to][side].as_ref()
    }

    /// Whether it gives edges with an end whose label it does not name.
    pub fn has_unlabelled_end(&self) -> bool {
        (0..2).filter_map(|side| self.end(side)).any(|end| end.label.is_none())
    }

    /// Whether its rows and those of `other` can have the same label.
    pub fn can_meet(&self, other: &Self) -> bool {
        self.role == other.role && (self.mixes_labels() || other.mixes_labels() || self.label == other.label)
    }

    /// Whether it can give rows to a label.
    pub fn can_feed(&self, name: &Name) -> bool {
        let has_label = if self.mixes_labels() { self.wants(Some(&name.label)) } else { self.label == *name.label };
        self.role == name.role && has_label
    }

    /// Whether a column is computed from another, in any number of steps.
    pub fn depends_on(&self, computed: &str, input: &str) -> bool {
        let mut needed = Vec::new();
        for step in self.derived.iter().flatten().rev() {
            if step.name == computed || needed.contains(&&step.name) {
                needed.extend(step.expression.iter().flat_map(Expression::inputs));
            }
        }
        needed.iter().any(|name| *name == input)
    }

    /// For each of its rows, the hash of the properties that come from the source.
    pub fn value_hashes(&self, rows: &RecordBatch) -> Vec<u64> {
        hash::contents(rows, |name| !column::is_reserved(name) && self.mapping.stamp.as_deref() != Some(name))
    }

    /// Whether a label gets this column even if it has no value. It does not if the column may be another
    /// label's, or if its type is a guess that later loads would have to live with.
    pub fn insists_on(&self, name: &str) -> bool {
        let Mapping { update, indexes, ttl, key, .. } = &self.mapping;
        let mut named = update
            .keys()
            .chain(indexes.iter().flat_map(|index| &index.properties))
            .chain(ttl.iter().flat_map(|ttl| &ttl.from));
        let is_guess = self.outputs.iter().any(|output| output.column.name == name && output.column.inferred);
        self.keeps_labels || !self.mixes_labels() && (!is_guess || key.is_some() || named.any(|named| named == name))
    }

    /// Whether it has no rows, and so no more than a guess at the type of its ids.
    pub fn is_blank(&self) -> bool {
        self.table.rows == Some(0) && self.table.columns.iter().any(|column| column.inferred)
    }

    /// Whether its edges, under this key, get their `~key` from their values and their number among
    /// identical rows. An export of such edges brings its own.
    pub fn numbers_edges(&self, key: &EdgeKey) -> bool {
        *key == EdgeKey::Row && !self.gives(column::KEY)
    }

    /// Whether it gives one row for each that it reads.
    pub fn keeps_every_row(&self) -> bool {
        self.filter.is_none() && self.only.is_empty() && self.conformer.is_none() && self.mapping.unfold.is_empty()
    }

    /// The properties that make up its `~id`, if all the parts are properties.
    pub fn id_properties(&self) -> Option<Vec<String>> {
        let sources = match self.mapping.id.as_ref()?.0.as_slice() {
            [only] if only == column::ID => &self.table.primary_key[..],
            sources => sources,
        };
        property_names(&self.mapping, sources).filter(|properties| !properties.is_empty())
    }

    /// The columns that identify its rows at a target of plain rows, if the mapping or an id says so.
    pub fn stated_row_key(&self) -> Result<Option<Vec<String>>, Error> {
        if self.row_key.is_some() {
            return Ok(self.row_key.clone());
        }
        let Some(key) = self.mapping.key.as_ref().filter(|_| self.role == Role::Rows) else {
            let names = [column::ID, column::LABEL].into_iter().filter(|name| self.gives(name));
            return Ok(self.gives(column::ID).then(|| names.map(str::to_owned).collect()));
        };
        let written = |source: &String| {
            let columns = self.mapping.properties.iter().flat_map(|properties| properties.0.values());
            let unknown = || self.blame(Error::unknown("column", source, columns), ".key");
            Ok(property_names(&self.mapping, std::slice::from_ref(source)).ok_or_else(unknown)?.remove(0))
        };
        key.0.iter().map(written).collect::<Result<_, Error>>().map(Some)
    }

    /// The primary key of its table, if all of that is written as it was read.
    pub fn inherited_row_key(&self) -> Option<Vec<String>> {
        let key = &self.table.primary_key;
        let is_kept = self.role == Role::Rows && !key.iter().any(|name| self.mapping.compute.contains_key(name));
        property_names(&self.mapping, key).filter(|_| is_kept)
    }

    /// Points an error at this flow's mapping, or at one of its keys such as `.id`.
    pub fn blame(&self, error: Error, key: &str) -> Error {
        blame(self.path.as_deref(), error, key)
    }
}

fn blame(path: Option<&str>, error: Error, key: &str) -> Error {
    match path {
        Some(path) => error.in_job(format!("{path}{key}")),
        None => error,
    }
}

/// The property that each of some source columns becomes, if all become one.
fn property_names(mapping: &Mapping, sources: &[String]) -> Option<Vec<String>> {
    let properties = &mapping.properties.as_ref()?.0;
    let property =
        |source: &String| properties.iter().find(|(_, from)| *from == source && !mapping.exclude.contains(source));
    sources.iter().map(|source| property(source).map(|(name, _)| name.clone())).collect()
}
