//! Counts dangling edges for a target that takes them anyway, without asking it about every end.
//!
//! An edge is suspect if the run does not have both of its vertices. The target is asked about a sample of those.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use graphferry_connector::Sink;
use graphferry_model::{Link, Result, Type, column, text};
use parking_lot::Mutex;

use super::ends::Ends;
use super::vertices::Located;
use super::{Graph, row_key};
use crate::hash::Hash;
use crate::rows::{Name, Piece};

/// Gives a share to within about two points.
pub const SAMPLE_SIZE: usize = 2000;

/// The suspects of each label whose rows have the lowest keys, which makes it the same sample every time.
pub struct Sample<'a> {
    graph: &'a Graph<'a>,
    /// The run has more vertices than can be searched in memory, so every edge is suspect.
    is_spilled: bool,
    /// Only the target can clear a suspect.
    is_open: bool,
    ends: Mutex<HashMap<Name, BTreeMap<Hash, [String; 2]>>>,
}

impl<'a> Sample<'a> {
    /// No suspects yet, in a graph whose vertices are indexed.
    pub fn new(graph: &'a Graph<'a>) -> Self {
        let is_spilled = graph.vertices.read().is_spilled();
        let is_open = is_spilled || graph.rules.vertex_labels().values().any(|label| label.occupied);
        Self { graph, is_spilled, is_open, ends: Mutex::default() }
    }

    /// Takes note of the suspects among some edges. Says how many there are, and which labels the others join.
    pub fn suspect(&self, piece: &Piece) -> Result<(u64, BTreeSet<Link>)> {
        let sides = [piece.column(column::FROM)?, piece.column(column::TO)?];
        let mut is_suspect = vec![true; piece.len()];
        let (mut links, mut last) = (BTreeSet::new(), None);
        if !self.is_spilled {
            let search = |(ids, ty): &(ArrayRef, Type)| {
                self.graph.search(&Ends::new(ids.clone(), ty.clone(), vec![None; piece.len()]))
            };
            for (is_suspect, ends) in is_suspect.iter_mut().zip(search(&sides[0])?.into_iter().zip(search(&sides[1])?))
            {
                *is_suspect = !is_found(ends.0) || !is_found(ends.1);
                if let (Located::Found(from), Located::Found(to)) = ends
                    && last.replace(ends) != Some(ends)
                {
                    links.insert([Some(from), Some(to)]);
                }
            }
        }
        let deletes = self.graph.deletes(piece);
        let suspects: Vec<usize> = (0..piece.len()).filter(|&row| is_suspect[row] && !deletes[row]).collect();
        if self.is_open && !suspects.is_empty() {
            let mut ends = self.ends.lock();
            let ends = ends.entry(piece.name.clone()).or_default();
            for &row in &suspects {
                let key = row_key(piece.flow, piece.sequence(row));
                if ends.len() < SAMPLE_SIZE || ends.last_key_value().is_some_and(|(last, _)| key < *last) {
                    let text = |(ids, ty): &(_, Type)| {
                        text::to_text(&arrow::array::Array::slice(ids, row, 1), ty).value(0).to_owned()
                    };
                    ends.insert(key, sides.each_ref().map(text));
                }
                if ends.len() > SAMPLE_SIZE {
                    ends.pop_last();
                }
            }
        }
        Ok((suspects.len() as u64, links.into_iter().map(|labels| self.graph.link(labels)).collect()))
    }

    /// For each label whose suspects could be cleared, the share of them that does lack an end.
    pub fn confirmed(self, sink: &dyn Sink) -> Result<Vec<(Name, f64)>> {
        let confirm = |(name, sample): (Name, BTreeMap<Hash, [String; 2]>)| {
            let ids = Arc::new(StringArray::from_iter_values(sample.values().flatten().collect::<Vec<_>>()));
            let located = self.graph.locate(sink, &Ends::new(ids, Type::Text, vec![None; 2 * sample.len()]))?;
            let dangling = located.chunks(2).filter(|ends| !ends.iter().copied().all(is_found)).count();
            Ok((name, dangling as f64 / sample.len() as f64))
        };
        self.ends.into_inner().into_iter().map(confirm).collect()
    }
}

fn is_found(end: Located) -> bool {
    matches!(end, Located::Found(_) | Located::Ambiguous)
}
