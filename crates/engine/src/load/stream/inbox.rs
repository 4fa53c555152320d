//! Reads and maps the events of a phase's streams, one thread each, while earlier ones are written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use graphferry_connector::{Chunk, Cursor, Event};
use graphferry_model::{Error, Result, Role, Table};

use crate::flow::Flows;
use crate::input::Inputs;
use crate::read::Channel;
use crate::rows::{Piece, Raw, SetAside, memory_of};

/// All that has arrived since the last lot was taken.
#[derive(Default)]
pub struct Lot {
    /// The mapped rows, in the order of arrival.
    pub pieces: Vec<Piece>,
    /// The rows that went no further.
    pub aside: SetAside,
    /// Where each event ended.
    pub marks: Vec<Mark>,
    /// The inputs whose reader has ended, and how.
    pub ended: Vec<(usize, Result<()>)>,
    bytes: usize,
}

/// The place in a stream after an event.
pub struct Mark {
    /// The index of its input.
    pub input: usize,
    /// The rows up to it have lower sequence numbers than this.
    pub sequence: u64,
    /// The place.
    pub cursor: Cursor,
}

/// The lots that wait to be written.
pub struct Inbox<'a> {
    inputs: &'a Inputs,
    flows: &'a Flows,
    channel: Channel<(), Lot>,
    capacity: usize,
    sequence: AtomicU64,
    holds_edges: AtomicBool,
}

impl<'a> Inbox<'a> {
    /// Calls `work` with an inbox of about `capacity` bytes, which fills from the streams' `cursors` on.
    pub fn open<T>(
        inputs: &'a Inputs,
        flows: &'a Flows,
        cursors: &BTreeMap<usize, Cursor>,
        capacity: usize,
        work: impl FnOnce(&Self) -> T,
    ) -> T {
        let channel = Channel::new(false, capacity);
        let inbox = &Self { inputs, flows, channel, capacity, sequence: 0.into(), holds_edges: false.into() };
        std::thread::scope(|scope| {
            let _close = inbox.channel.closer();
            for input in 0..inputs.all.len() {
                scope.spawn(move || {
                    let close_on_panic = inbox.channel.closer();
                    let ended = vec![(input, inbox.read(input, cursors.get(&input)))];
                    inbox.channel.send(0, Lot { ended, ..Lot::default() }, 0);
                    std::mem::forget(close_on_panic);
                });
            }
            work(inbox)
        })
    }

    /// Waits for an event, and takes the others that are there too. So a lot is as large as the target is slow.
    pub fn take(&self) -> Result<Lot> {
        let mut lot = Lot::default();
        loop {
            let (_, mut next) =
                self.channel.receive().ok_or_else(|| Error::failed("a reading thread stopped unexpectedly"))?;
            lot.pieces.append(&mut next.pieces);
            lot.aside.append(next.aside);
            lot.marks.append(&mut next.marks);
            lot.ended.append(&mut next.ended);
            lot.bytes += next.bytes;
            if lot.bytes >= self.capacity || self.channel.is_empty() {
                return Ok(lot);
            }
        }
    }

    fn gives(&self, input: usize, role: Role) -> bool {
        self.flows.all.iter().any(|flow| flow.source.0 == input && flow.role == role)
    }

    /// Whether vertices and edges have sources of their own, so that edges can be held back alone.
    pub fn parts_edges(&self) -> bool {
        let mut inputs = 0..self.inputs.all.len();
        inputs.len() > 1 && !inputs.any(|input| self.gives(input, Role::Vertices) && self.gives(input, Role::Edges))
    }

    /// Whether such a source of vertices has a backlog.
    pub fn are_vertices_behind(&self) -> bool {
        const BACKLOG: u64 = 10_000;
        let lag = |input: usize| self.inputs.all[input].source.stream()?.lag;
        let mut givers = (0..self.inputs.all.len()).filter(|&input| self.gives(input, Role::Vertices));
        self.parts_edges() && givers.any(|input| lag(input) > Some(BACKLOG))
    }

    /// Stops or resumes the reading of such sources of edges.
    pub fn hold_edges(&self, holds: bool) {
        self.holds_edges.store(holds && self.parts_edges(), Ordering::Relaxed);
    }

    fn read(&self, input: usize, cursor: Option<&Cursor>) -> Result<()> {
        let wanted = self.flows.wanted.range((input, 0)..(input + 1, 0));
        let (sources, tables): (Vec<&(usize, usize)>, Vec<Table>) =
            wanted.map(|(at, table)| (at, table.clone())).unzip();
        let stream = &self.inputs.all[input];
        for event in stream.source.read(&stream.catalog.splits[0], cursor, &tables)? {
            let Event::Rows { chunks, cursor } = event? else { continue };
            let mut lot = Lot::default();
            // The rows of all tables are numbered together, since a vertex's delete and its edges can be in different ones.
            let last_turn = |chunk: &Chunk| Some(chunk.origins.turn(chunk.rows.num_rows().checked_sub(1)? as u32));
            let turns = chunks.iter().filter_map(last_turn).max().map_or(0, |last| u64::from(last) + 1);
            let sequence = self.sequence.fetch_add(turns, Ordering::Relaxed);
            for Chunk { table, rows, origins, bad } in chunks {
                lot.bytes += memory_of(&rows);
                let raw = Arc::new(Raw { rows, origins, sequence });
                for flow in self.flows.all.iter().filter(|flow| flow.source == *sources[table]) {
                    let pieces = flow.apply(&raw, &bad, &mut lot.aside)?;
                    lot.pieces.extend(pieces.into_iter().filter(|piece| piece.len() > 0));
                }
            }
            lot.marks.push(Mark { input, sequence: self.sequence.load(Ordering::Relaxed), cursor });
            // Events that bring nothing must not pile up either while the target is down.
            lot.bytes += EVENT_BYTES + lot.aside.bytes() + lot.pieces.iter().map(weight).sum::<usize>();
            let bytes = lot.bytes;
            if !self.channel.send(0, lot, bytes) {
                break;
            }
            while self.holds_edges.load(Ordering::Relaxed) && self.gives(input, Role::Edges) {
                std::thread::sleep(Duration::from_millis(50));
                if !self.channel.send(0, Lot::default(), EVENT_BYTES) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

/// About what an event takes besides its rows.
const EVENT_BYTES: usize = 4096;

/// The memory of a piece, with the keys that it gets on its way to the target.
fn weight(piece: &Piece) -> usize {
    piece.own_bytes() + piece.len() * 64
}
