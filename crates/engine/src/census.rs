//! What a pass has seen of each label.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use graphferry_model::{Column, Error, Link, Origins, Positions, Result, Type, Unit, column};
use indexmap::IndexMap;

use crate::Reasons;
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
    /// They are as the source declares them, and no rows were counted.
    pub declared: bool,
    /// The labels of the rows that were filtered.
    pub left_out: BTreeSet<Arc<str>>,
    /// How many rows were rejected.
    pub rejected: u64,
    /// The first few of them.
    pub first_rejects: Vec<String>,
    /// All of them, by reason.
    pub reasons: Reasons,
}

/// What a pass has seen of one label.
#[derive(Debug, Default)]
pub struct Seen {
    /// How many rows it gets.
    pub rows: u64,
    /// The columns of each flow that feeds it.
    pub flows: BTreeMap<usize, IndexMap<String, Given>>,
    /// The type of its ids, if it gets stub vertices.
    pub stubs: Option<Type>,
    /// The labels that its edges join.
    pub links: BTreeSet<Link>,
    /// Some of those, where the target records none and they are only for the user to see.
    pub likely_links: BTreeSet<Link>,
    /// How many of its edges lack an end, and are written all the same.
    pub dangling: u64,
    /// That number is from a sample.
    pub dangling_is_estimated: bool,
    /// The bytes of its longest id or end that is text.
    pub id_width: u32,
    /// Some element comes more than once.
    pub repeats: bool,
}

/// One column, as one flow gives it to one label.
#[derive(Debug)]
pub struct Given {
    /// Its type.
    pub ty: Type,
    /// It has a value in some row.
    pub filled: bool,
    /// It has a whole number that a double would round.
    pub beyond_double: bool,
}

/// Whether an array has a whole number that a double would round.
pub fn is_beyond_double(array: &ArrayRef) -> bool {
    let numbers = array.as_primitive_opt::<Int64Type>();
    let is_large = |number: i64| number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS;
    // The first test is the quick one, and also sees the values under nulls.
    numbers.is_some_and(|numbers| {
        numbers.values().iter().fold(false, |any, &number| any | is_large(number))
            && numbers.iter().flatten().any(is_large)
    })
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
        let ids = column::IDS.iter().filter_map(|name| piece.rows.column_by_name(name)?.as_string_opt::<i32>());
        seen.id_width =
            ids.flat_map(|ids| ids.offsets().lengths()).fold(seen.id_width, |most, bytes| most.max(bytes as u32));
        let columns = seen.flows.entry(piece.flow).or_default();
        for (field, array) in piece.rows.schema_ref().fields().iter().zip(piece.rows.columns()) {
            let new = || Given { ty: Type::of_field(field), filled: false, beyond_double: false };
            let given = columns.entry(field.name().clone()).or_insert_with(new);
            if array.null_count() < array.len() {
                // Only some pieces of a flow may have ends that take a prefix, and so are text.
                let ty = Type::of_field(field);
                given.ty = if given.filled { common(&given.ty, &ty) } else { ty };
                given.filled = true;
            }
            given.beyond_double |= !column::is_reserved(field.name()) && is_beyond_double(array);
        }
        Ok(())
    }

    /// Takes note of rows that go no further.
    pub fn set_aside(&mut self, aside: &SetAside) {
        self.left_out.extend(aside.filtered.iter().map(|(name, _)| name.label.clone()));
        self.rejected += aside.rejects.len() as u64;
        aside.rejects.iter().for_each(|reject| self.reasons.count(reject));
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
    /// A column without values is left out, unless its flow insists on it or `is_stored` says that the
    /// label has it already.
    pub fn columns(&self, flows: &Flows, known: &[Column], is_stored: impl Fn(&str) -> bool) -> Vec<Column> {
        let known = known.iter().map(|column| (column.name.as_str(), &column.ty, true, true));
        let given = self.flows.iter().flat_map(|(flow, columns)| {
            let flow = &flows.all[*flow];
            columns.iter().map(move |(name, given)| {
                (name.as_str(), &given.ty, given.filled, given.filled || flow.insists_on(name))
            })
        });
        let stubs = self.stubs.iter().map(|ty| (column::ID, ty, true, true));
        let mut types: IndexMap<&str, (Type, bool, bool)> = IndexMap::new();
        for (name, ty, filled, needed) in known.chain(given).chain(stubs) {
            let (known, any_filled, wanted) =
                types.entry(name).or_insert_with(|| (ty.clone(), filled, column::is_reserved(name) || is_stored(name)));
            // The type of a column without values is a guess, which must not outweigh real ones.
            if filled == *any_filled {
                *known = common(known, ty);
            } else if filled {
                (*known, *any_filled) = (ty.clone(), true);
            }
            *wanted |= needed;
        }
        types.into_iter().filter(|(_, (.., wanted))| *wanted).map(|(name, (ty, ..))| Column::new(name, ty)).collect()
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
