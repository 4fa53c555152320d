//! What a pass has seen of each label.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use graphferry_model::{Column, Error, Link, Origins, Positions, Result, Type, Unit, column};
use indexmap::IndexMap;

use crate::flow::{Flow, Flows};
use crate::rows::{Name, Piece, Raw, SetAside};

/// Far more than any real graph has. A column of ids mistaken for labels reaches it at once.
pub const MAX_LABELS: usize = 10_000;
/// How many rejects are shown to the user.
pub const SHOWN_REJECTS: usize = 5;

/// What a pass has seen.
#[derive(Debug, Default)]
pub struct Census {
    /// The labels.
    pub labels: BTreeMap<Name, Seen>,
    /// The labels of the rows that were filtered.
    pub left_out: BTreeSet<Arc<str>>,
    /// How many rows were rejected.
    pub rejected: u64,
    /// The first few of them.
    pub first_rejects: Vec<String>,
}

/// What a pass has seen of one label.
#[derive(Debug, Default)]
pub struct Seen {
    /// How many rows it gets.
    pub rows: u64,
    /// For each flow that feeds it, the type of each column and whether that had any value.
    pub flows: BTreeMap<usize, IndexMap<String, (Type, bool)>>,
    /// The type of its ids, if it gets stub vertices.
    pub stubs: Option<Type>,
    /// The labels that its edges join.
    pub links: BTreeSet<Link>,
    /// How many of its edges lack an end, and are written all the same.
    pub dangling: u64,
    /// Some element comes more than once.
    pub repeats: bool,
}

impl Census {
    /// The record of a label.
    pub fn of(&mut self, name: &Name) -> Result<&mut Seen> {
        if self.labels.len() >= MAX_LABELS && !self.labels.contains_key(name) {
            return Err(too_many_labels(&name.label));
        }
        Ok(self.labels.entry(name.clone()).or_default())
    }

    /// Takes note of rows.
    pub fn observe(&mut self, piece: &Piece) -> Result<()> {
        let seen = self.of(&piece.name)?;
        if piece.stubs {
            let (_, ty) = piece.column(column::ID)?;
            seen.stubs = Some(seen.stubs.as_ref().map_or(ty.clone(), |known| common(known, &ty)));
            return Ok(());
        }
        seen.rows += piece.len() as u64;
        let columns = seen.flows.entry(piece.flow).or_default();
        for (field, array) in piece.rows.schema_ref().fields().iter().zip(piece.rows.columns()) {
            let (_, filled) = columns.entry(field.name().clone()).or_insert_with(|| (Type::of_field(field), false));
            *filled |= array.null_count() < array.len();
        }
        Ok(())
    }

    /// Takes note of rows that go no further.
    pub fn set_aside(&mut self, aside: &SetAside) {
        self.left_out.extend(aside.filtered.iter().map(|(name, _)| name.label.clone()));
        self.rejected += aside.rejects.len() as u64;
        let room = SHOWN_REJECTS.saturating_sub(self.first_rejects.len());
        self.first_rejects.extend(aside.rejects.iter().take(room).map(|reject| reject.summary()));
    }

    /// The labels in the order of writing: by role, then as the job lists them.
    pub fn in_order(&self) -> Vec<(&Name, &Seen)> {
        let mut labels: Vec<_> = self.labels.iter().collect();
        labels.sort_by_key(|(name, seen)| (name.role, seen.flows.keys().next().copied().unwrap_or(usize::MAX)));
        labels
    }
}

impl Seen {
    /// The label's columns: `known` ones first, each of a type that serves all its flows.
    ///
    /// A file that mixes labels has the columns of all of them, so of those a label gets only the
    /// ones in which it has a value, or that `is_stored` says it has already.
    pub fn columns(&self, flows: &Flows, known: &[Column], is_stored: impl Fn(&str) -> bool) -> Vec<Column> {
        let mut types: IndexMap<&str, (Type, bool)> =
            known.iter().map(|column| (&*column.name, (column.ty.clone(), true))).collect();
        let stubs = self.stubs.iter().map(|ty| (column::ID, ty, true));
        let given = self.flows.iter().flat_map(|(flow, columns)| {
            let mixed = flows.all[*flow].mixes_labels();
            columns.iter().map(move |(name, (ty, filled))| (name.as_str(), ty, *filled || !mixed))
        });
        for (name, ty, needed) in given.chain(stubs) {
            let (known, wanted) =
                types.entry(name).or_insert_with(|| (ty.clone(), column::is_reserved(name) || is_stored(name)));
            *known = common(known, ty);
            *wanted |= needed;
        }
        types.into_iter().filter(|(_, (_, wanted))| *wanted).map(|(name, (ty, _))| Column::new(name, ty)).collect()
    }
}

/// The type that serves for the values of both.
pub fn common(a: &Type, b: &Type) -> Type {
    a.widen(b).unwrap_or(Type::Text)
}

/// The error for the label that is one too many.
pub fn too_many_labels(label: &str) -> Error {
    Error::usage(format!("there are more than {MAX_LABELS} labels, such as `{label}`"))
        .help("check which column holds the label")
}

/// A piece without rows for each flow that has one label, so that an empty table still has its columns.
pub fn empty_pieces<'a>(flows: &'a Flows, include: impl Fn(&Flow) -> bool + 'a) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    for flow in flows.all.iter().filter(|flow| include(flow)) {
        let origins = Origins { name: "".into(), unit: Unit::Row, positions: Positions::From(0) };
        let raw = Raw { rows: RecordBatch::new_empty(flows.wanted[&flow.source].schema()), origins, sequence: 0 };
        pieces.extend(flow.apply(&Arc::new(raw), &[], &mut SetAside::default())?);
    }
    Ok(pieces)
}
