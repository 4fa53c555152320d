//! Edges that have come before their vertices.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use graphferry_connector::Sink;
use graphferry_model::{Result, column};

use crate::graph::Graph;
use crate::hash::{self, Hash};
use crate::rows::{Piece, Raw};

/// The least time between two searches for the same ends.
const PAUSE: Duration = Duration::from_millis(100);

/// Edges, and when they came.
pub type Arrived = (Piece, Instant);

/// The edges that wait for an end, and the later changes of those edges. In the order of arrival.
pub struct Waiting {
    edges: Vec<Arrived>,
    identities: HashSet<Hash>,
    bytes: usize,
    next_search: Instant,
}

impl Waiting {
    /// None.
    pub fn new() -> Self {
        Self { edges: Vec::new(), identities: HashSet::new(), bytes: 0, next_search: Instant::now() }
    }

    /// The memory that they hold.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// When the first of them came.
    pub fn since(&self) -> Option<Instant> {
        self.edges.first().map(|(_, since)| *since)
    }

    /// A sequence number that no waiting row is below.
    pub fn first_sequence(&self) -> u64 {
        self.edges.iter().map(|(piece, _)| piece.raw.sequence).min().unwrap_or(u64::MAX)
    }

    /// When it is worth looking for their ends again.
    pub fn next_search(&self) -> Instant {
        self.next_search
    }

    /// Takes them all out, to be looked at again.
    pub fn take(&mut self) -> Vec<Arrived> {
        std::mem::replace(self, Self::new()).edges
    }

    /// Keeps those of some edges that must wait, and gives the others. None waits for an end if it came before `cutoff`.
    pub fn sift(
        &mut self,
        graph: &Graph,
        sink: &dyn Sink,
        edges: Vec<Arrived>,
        cutoff: Option<Instant>,
    ) -> Result<Vec<Piece>> {
        let (started, was_empty) = (Instant::now(), self.edges.is_empty());
        let mut ready = Vec::new();
        let lacking = graph.lack_ends(sink, &edges.iter().map(|(piece, _)| piece).collect::<Vec<_>>())?;
        for ((piece, since), mut waits) in edges.into_iter().zip(lacking) {
            if cutoff.is_some_and(|cutoff| since <= cutoff) {
                waits.fill(false);
            }
            if self.edges.is_empty() && !waits.contains(&true) {
                ready.push(piece);
                continue;
            }
            for (waits, identity) in waits.iter_mut().zip(identities(&piece)) {
                *waits = *waits || self.identities.contains(&identity);
                self.identities.extend(waits.then_some(identity));
            }
            let [go, stay] = piece.part(&waits)?;
            ready.extend(go);
            if let Some(stay) = stay.map(detached).transpose()? {
                self.bytes += stay.raw.rows.get_array_memory_size() + stay.own_bytes() + stay.len() * 32;
                self.edges.push((stay, since));
            }
        }
        if was_empty {
            // Searching again must not become most of the work.
            self.next_search = Instant::now() + (started.elapsed() * 4).clamp(PAUSE, 50 * PAUSE);
        }
        Ok(ready)
    }
}

fn identities(edges: &Piece) -> impl Iterator<Item = Hash> {
    let columns = if edges.get(column::ID).is_some() { &[column::ID][..] } else { &[column::FROM, column::TO] };
    let label = hash::string(&edges.name.label);
    hash::columns(&edges.rows, columns).into_iter().map(move |edge| hash::pair(edge, label))
}

/// A piece that holds on to no rows but its own.
fn detached(piece: Piece) -> Result<Piece> {
    let Raw { rows, origins, sequence } = &*piece.raw;
    let raw = Raw {
        rows: take_record_batch(rows, &UInt32Array::from(piece.raw_rows.clone()))?,
        origins: origins.take(&piece.raw_rows),
        sequence: *sequence,
    };
    Ok(Piece { raw: Arc::new(raw), raw_rows: (0..piece.len() as u32).collect(), ..piece })
}
