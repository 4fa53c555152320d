//! How the rows of one label are compared.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use graphferry_connector::Delivery;
use graphferry_model::{EdgeKey, Error, Mode, Origins, Positions, Result, Role, Ttl, Type, Unit, cast, column};
use indexmap::IndexMap;

use super::cells;
use super::target::Held;
use crate::census::common;
use crate::compare::{Identity, Reading, Scope, Winner};
use crate::flow::Flow;
use crate::hash::{self, Hash};
use crate::rows::{Name, Piece, Raw, SetAside, batch_of};

/// What is compared of a label, and how.
pub struct Layout {
    /// The label.
    pub name: Name,
    /// What tells its elements apart, on both sides.
    pub identity: Identity,
    /// The columns that are compared, each in one type for both sides.
    pub columns: IndexMap<String, Compared>,
    /// For each class of columns, the flows that give it. A row has a digest for each class, so that a later row
    /// can take the place of just some properties.
    pub classes: Vec<Vec<usize>>,
    /// The job says all that the label is to hold, and does not just change or delete some of it.
    pub is_whole: bool,
    /// The properties that are not compared.
    pub skipped: Vec<String>,
    ttl: Option<Ttl>,
}

/// A column that is compared.
pub struct Compared {
    ty: Type,
    /// The target has the property in this type. If that is a list, text from there is its only item, and not JSON.
    is_declared: bool,
    /// The index of its class.
    pub class: usize,
}

impl Layout {
    /// The layout of a label that either side has.
    pub fn new(reading: &Reading, held: &Held, name: &Name) -> Result<Self> {
        let scope = reading.scope;
        // A sample of a flow that has no rows of this label must not be what settles its key.
        if name.role == Role::Edges && scope.feeding(name).any(Flow::mixes_labels) {
            reading.require_rules(name)?;
        }
        let mut samples = Vec::new();
        for flow in scope.feeding(name) {
            match sample(reading, flow, name) {
                Ok(sample) => samples.push((flow, sample)),
                // It may have no rows of this label. If it has, they fail in the same way.
                Err(_) if flow.mixes_labels() => {}
                Err(error) => return Err(error),
            }
        }
        let found = held.flow(name);
        let identity = match (samples.first(), found) {
            (Some((flow, _)), _) => Identity::of(flow, name, reading.graph.as_ref())?,
            (None, Some(found)) => Identity::of(found, name, None)?,
            (None, None) => return Err(Error::failed(format!("neither side has `{}`", name.label))),
        };
        let identity = fit(identity, scope, name, &samples, found)?;

        let flows = || samples.iter().map(|(flow, _)| *flow);
        let stamps: Vec<&String> = flows().flat_map(|flow| &flow.mapping.stamp).collect();
        let is_combined = |name: &String| flows().any(|flow| flow.mapping.update.contains_key(name));
        let mut given: IndexMap<&String, (Type, Vec<usize>)> = IndexMap::new();
        for (flow, sample) in &samples {
            for field in sample.schema_ref().fields().iter().filter(|field| is_property(name, field.name())) {
                let ty = Type::of_field(field);
                let (known, givers) = given.entry(field.name()).or_insert_with(|| (ty.clone(), Vec::new()));
                *known = common(known, &ty);
                givers.push(flow.index);
            }
        }
        given.retain(|name, _| !stamps.contains(name) && !is_combined(name));
        let found_columns = || found.into_iter().flat_map(|flow| &flow.outputs).map(|output| &output.column);
        let unmapped = found_columns().map(|column| &column.name).filter(|own| {
            !samples.is_empty() && is_property(name, own) && !given.contains_key(own) && !stamps.contains(own)
        });
        let skipped = unmapped.cloned().collect();

        let converts = scope.traits.graph || scope.traits.delivery == Delivery::Direct;
        let (mut columns, mut classes) = (IndexMap::new(), Vec::new());
        for (own, (ty, givers)) in given {
            let givers = if identity.winner == Winner::All { flows().map(|flow| flow.index).collect() } else { givers };
            let class = classes.iter().position(|class| *class == givers).unwrap_or_else(|| {
                classes.push(givers);
                classes.len() - 1
            });
            let found = found_columns().find(|column| column.name == *own);
            let ty = found.map(|found| cells::common_type(&ty, found, converts)).unwrap_or(ty);
            let is_declared = scope.stored(name).is_some_and(|table| table.column(own).is_some());
            columns.insert(own.clone(), Compared { ty, is_declared, class });
        }
        let is_whole = samples.is_empty() || flows().any(|flow| !matches!(flow.mode, Mode::Update | Mode::Delete));
        let ttl = scope.stored(name).filter(|_| !scope.traits.rewrites()).and_then(|table| table.ttl.clone());
        let ttl = ttl.filter(|ttl| ttl.from.as_ref().is_some_and(|from| columns.contains_key(from)));
        Ok(Self { name: name.clone(), identity, columns, classes, is_whole, skipped, ttl })
    }

    /// The hash of each value of a column, which are all null if the rows lack it.
    pub fn cells(&self, piece: &Piece, name: &str) -> Vec<Hash> {
        match (piece.get(name), self.columns.get(name)) {
            (
                Some((texts, Type::Text)),
                Some(Compared { ty: Type::List(item) | Type::Set(item), is_declared: true, .. }),
            ) => cells::singletons(&texts, item),
            (Some((values, from)), Some(Compared { ty, .. })) => cells::hashes(&values, &from, ty),
            (Some((values, _)), None) => hash::values(&values),
            (None, _) => vec![hash::NULL; piece.len()],
        }
    }

    /// The hash of each row's element, and for each class the digest of each row.
    pub fn digests(&self, piece: &Piece) -> (Vec<Hash>, Vec<Vec<u64>>) {
        let mut digests = vec![vec![0; piece.len()]; self.classes.len()];
        for (name, Compared { class, .. }) in &self.columns {
            hash::add_column(&mut digests[*class], name, &self.cells(piece, name));
        }
        let values = || digests.first().cloned().unwrap_or_else(|| vec![0; piece.len()]);
        (self.identity.hashes(&self.name, &piece.rows, |name| self.cells(piece, name), values), digests)
    }

    /// For each row, whether the target may have dropped it by now, if its label has a lifetime.
    pub fn expired(&self, piece: &Piece, now: i64) -> Option<Vec<bool>> {
        let Ttl { seconds, from } = self.ttl.as_ref()?;
        let (times, ty) = piece.get(from.as_ref()?)?;
        let is_over = |start: Option<i64>| start.is_some_and(|start| start.saturating_add_unsigned(*seconds) <= now);
        Some(if ty.is_integer() {
            cast::exact(&times, &ty, &Type::Int64).array.as_primitive::<Int64Type>().iter().map(is_over).collect()
        } else {
            let times = cast::exact(&times, &ty, &Type::Timestamp).array;
            let micros = times.as_primitive::<TimestampMicrosecondType>().iter();
            micros.map(|micros| is_over(micros.map(|micros| micros.div_euclid(1_000_000)))).collect()
        })
    }
}

fn is_property(label: &Name, name: &str) -> bool {
    name != column::OP && (label.role == Role::Rows || !column::is_reserved(name))
}

/// No rows, with the columns that those of a flow would have at the target.
fn sample(reading: &Reading, flow: &Flow, name: &Name) -> Result<RecordBatch> {
    let empty = |ty: &Type| -> ArrayRef { new_empty_array(&ty.arrow()) };
    let columns = flow.outputs.iter().map(|out| (out.column.ty.field(&out.column.name), empty(&out.column.ty)));
    let origins = Origins { name: "".into(), unit: Unit::Row, positions: Positions::From(0) };
    let raw = Arc::new(Raw { rows: batch_of(columns.collect(), 0)?, origins, sequence: 0 });
    let mut piece = Piece::new(flow.index, name.clone(), &raw);
    reading.spell(&mut piece, &mut SetAside::default())?;
    reading.scope.sink.as_read_back(name.role, &name.label, piece.rows)
}

/// The job's identity, as far as the target gives it back.
fn fit(
    mut identity: Identity,
    scope: &Scope,
    name: &Name,
    samples: &[(&Flow, RecordBatch)],
    found: Option<&Flow>,
) -> Result<Identity> {
    let is_given = |column: &str| samples.iter().all(|(_, sample)| sample.column_by_name(column).is_some());
    let is_found = |column: &str| found.is_none_or(|flow| flow.gives(column));
    let labels = [column::LABEL, column::FROM_LABEL, column::TO_LABEL];
    identity.columns.retain(|own| is_found(own) || !labels.contains(&own.as_str()));
    if samples.iter().any(|(flow, _)| flow.has_unlabelled_end()) || !is_found(column::FROM_LABEL) {
        identity.scopes.clear();
    }
    if !scope.traits.graph {
        let is_table = scope.traits.delivery == Delivery::Direct;
        let own_key = match is_table {
            true => found.and_then(Flow::inherited_row_key).unwrap_or_default(),
            false => samples.first().and_then(|(flow, _)| Identity::conventional(flow)).into_iter().collect(),
        };
        let is_better = is_table || identity.columns.is_empty();
        if is_better && !own_key.is_empty() && own_key.iter().all(|own| is_given(own) && is_found(own)) {
            (identity.columns, identity.by_values) = (own_key, false);
            identity.winner = if identity.winner == Winner::First { Winner::First } else { Winner::Last };
        }
        if !is_table {
            identity.winner = Winner::All;
        }
    }
    let has_key = |flow: &Flow| flow.gives(column::KEY) && is_given(column::KEY) && identity.key != Some(EdgeKey::Row);
    let ends = [column::FROM, column::TO].map(str::to_owned);
    if scope.traits.graph && found.is_some_and(has_key) {
        // A store can go by a key of its own making, as NebulaGraph does by ranks.
        identity.columns = [ends.as_slice(), &[column::KEY.to_owned()]].concat();
    }
    match identity.columns.iter().find(|own| !is_found(own)) {
        Some(_) if name.role == Role::Edges => Ok(Identity { columns: ends.into(), winner: Winner::All, ..identity }),
        Some(own) => {
            Err(Error::failed(format!("the target gives no `{own}` of `{}`, which identifies its rows", name.label)))
        }
        None => Ok(identity),
    }
}

/// The layouts that have been needed so far, each with its number.
#[derive(Default)]
pub struct Layouts {
    numbers: HashMap<Name, usize>,
    /// By number.
    pub all: Vec<Arc<Layout>>,
}

impl Layouts {
    /// The layout of a label, and its number.
    pub fn of(&mut self, reading: &Reading, held: &Held, name: &Name) -> Result<(usize, Arc<Layout>)> {
        if !self.numbers.contains_key(name) {
            if self.all.len() > usize::from(u16::MAX) {
                return Err(crate::census::too_many_labels(&name.label));
            }
            self.all.push(Arc::new(Layout::new(reading, held, name)?));
            self.numbers.insert(name.clone(), self.all.len() - 1);
        }
        let number = self.numbers[name];
        Ok((number, self.all[number].clone()))
    }
}
