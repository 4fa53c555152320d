//! Writes the rows of a phase, one window at a time.
//!
//! Reading threads map rows and convert them for the sink. One thread gathers them, in input order,
//! into a [`Window`], and sorts it. Lanes then write that window while the next one fills. A window
//! starts only when the one before it is written, so the later of two rows always wins.

mod direct;
mod end_labels;
mod flow_control;
mod lanes;
mod merge;
mod shares;
mod staged;
pub mod stream;
mod window;

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::Instant;

use arrow::array::BinaryArray;
use graphferry_connector::{Delivery, Order, Sink, Traits};
use graphferry_model::{Error, ErrorKind, Mode, Result, Role, column};
use parking_lot::Mutex;

use self::flow_control::{Limiter, Pacer};
pub use self::lanes::{in_lanes, map_in_lanes};
use self::window::{Ready, Window};
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::graph::Graph;
use crate::hash;
use crate::input::Inputs;
use crate::plan::Plan;
use crate::read::{Pass, Position};
use crate::rows::{Name, Piece, SetAside};
use crate::state::{Checkpoint, Ledger, Stage};

/// The steps of a graph, as a role and whether it deletes. Vertices come before their edges and go after them.
pub const GRAPH_STEPS: [(Role, bool); 4] =
    [(Role::Vertices, false), (Role::Edges, false), (Role::Edges, true), (Role::Vertices, true)];

/// Larger windows sort no better, and keep the target waiting for the first one.
const MAX_WINDOW_BYTES: usize = 256 << 20;

/// The pass over the flows of a step. Plain rows have only the first.
pub fn pass_of<'a>(env: &'a Env<'a>, inputs: &'a Inputs, flows: &'a Flows, is_graph: bool, step: usize) -> Pass<'a> {
    let step_of =
        |flow: &Flow| GRAPH_STEPS.iter().position(|step| is_graph && *step == (flow.role, flow.mode == Mode::Delete));
    Pass::new(env, inputs, flows, |flow| step_of(flow).unwrap_or(0) == step)
}

/// Fails once another process may have taken over the writing.
pub type Fence<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Everything that writing a phase needs.
pub struct Loader<'a, 'l> {
    env: &'a Env<'a>,
    sink: &'a dyn Sink,
    traits: Traits,
    plan: &'a Plan,
    graph: Option<&'a Graph<'a>>,
    ledger: Mutex<&'a mut Ledger<'l>>,
    loads: HashMap<Name, usize>,
    limiter: Limiter,
    pacer: Pacer,
    /// Asked before each write to a live store.
    pub fence: Fence<'a>,
    /// The files of rows to merge that no checkpoint has covered yet.
    unsynced: Mutex<Vec<std::path::PathBuf>>,
}

impl<'a, 'l> Loader<'a, 'l> {
    /// A loader for a sink that is prepared.
    pub fn new(
        env: &'a Env<'a>,
        sink: &'a dyn Sink,
        plan: &'a Plan,
        graph: Option<&'a Graph<'a>>,
        ledger: &'a mut Ledger<'l>,
    ) -> Self {
        let traits = sink.traits();
        let loads = plan.names().zip(0..).collect();
        let (limiter, pacer) = (Limiter::new(&traits, env.settings().parallel), Pacer::new());
        Self {
            env,
            sink,
            traits,
            plan,
            graph,
            ledger: Mutex::new(ledger),
            loads,
            limiter,
            pacer,
            fence: &|| Ok(()),
            unsynced: Mutex::default(),
        }
    }

    /// Writes all that the checkpoint has not covered, up to the commit.
    pub fn run(&self, inputs: &Inputs, flows: &Flows) -> Result<()> {
        let outcome = self.steps(inputs, flows).and_then(|()| self.merge());
        // Staged batches count only as whole windows, so a window that failed leaves the last checkpoint.
        let is_whole = || self.ledger.lock().checkpoint.window.is_none();
        match &outcome {
            Err(error) if self.is_direct() || error.kind == ErrorKind::Interrupted && is_whole() => {
                // The error at hand says more than a checkpoint's would, and the one before still holds.
                let _ = self.checkpoint();
                outcome
            }
            Err(_) => outcome,
            Ok(()) => self.checkpoint(),
        }
    }

    fn is_direct(&self) -> bool {
        self.traits.delivery == Delivery::Direct
    }

    fn steps(&self, inputs: &Inputs, flows: &Flows) -> Result<()> {
        let (first, mut start, mut known_rows) = {
            let Checkpoint { stage, position, window, .. } = &self.ledger.lock().checkpoint;
            let &Stage::Load(first) = stage else { return Ok(()) };
            (first, position.clone(), window.as_ref().map(|window| window.rows_read).filter(|rows| *rows > 0))
        };
        let pass = |step| pass_of(self.env, inputs, flows, self.traits.graph, step);
        let passes: &Vec<Pass> = &(0..GRAPH_STEPS.len()).map(pass).collect();
        let reach = |step| {
            let mut ledger = self.ledger.lock();
            if ledger.checkpoint.stage < Stage::Load(step) {
                ledger.advance(Stage::Load(step));
            }
        };
        // A message is taken only once the window before it is written.
        let (sender, messages) = mpsc::sync_channel::<(usize, Option<Window>)>(0);
        let fill = move || {
            let send = |step, window| sender.send((step, window)).map_err(|_| Error::interrupted());
            passes.iter().enumerate().skip(first).try_for_each(|(step, pass)| {
                self.fill(pass, std::mem::take(&mut start), known_rows.take(), |window| send(step, Some(window)))?;
                // Edges wait to learn which vertices the target has refused, unless that cannot matter.
                if self.traits.rewrites() || self.graph.is_some_and(Graph::trusts_ends) {
                    Ok(())
                } else {
                    send(step + 1, None)
                }
            })
        };
        std::thread::scope(|scope| {
            let filler = scope.spawn(fill);
            messages.into_iter().try_for_each(|(step, window)| {
                reach(step);
                window.map_or(Ok(()), |window| self.write(&passes[step], window))
            })?;
            filler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        reach(GRAPH_STEPS.len());
        let mut ledger = self.ledger.lock();
        ledger.close_budget()?;
        ledger.advance(Stage::Merge);
        Ok(())
    }

    /// Reads a pass into windows. The first has `known_rows` if a checkpoint has partly written it.
    fn fill(
        &self,
        pass: &Pass,
        start: Position,
        mut known_rows: Option<u64>,
        send: impl Fn(Window) -> Result<()>,
    ) -> Result<()> {
        let send = |window: Window, end| send(window.sealed(end, self.is_direct()));
        let mut window = Window::default();
        let end = pass.run(
            start,
            |pieces, aside| self.make_ready(pieces, aside),
            |item| {
                window.add(item.value, item.aside, item.rows, item.bytes);
                window.cursors.extend([item.reached]);
                let is_full = known_rows.map_or(window.bytes >= self.window_bytes(), |rows| window.rows_read >= rows);
                let is_idle = item.rows == 0 && window.rows_read > 0 && known_rows.is_none();
                if is_full || is_idle {
                    known_rows = None;
                    send(std::mem::take(&mut window), item.position.clone())?;
                }
                Ok(())
            },
        )?;
        if window.rows_read > 0 || known_rows.is_some() { send(window, end) } else { Ok(()) }
    }

    fn window_bytes(&self) -> usize {
        let most = if self.is_direct() {
            MAX_WINDOW_BYTES
        } else {
            self.traits.max_bytes.saturating_mul(self.staging_lanes())
        };
        self.env.window_memory(self.graph.map_or(0, Graph::memory)).min(most)
    }

    /// Writes and counts all the rows of a window.
    fn write_window(&self, window: &mut Window) -> Result<()> {
        self.env.check_stop()?;
        let aside = std::mem::take(&mut window.aside);
        let (done, in_flight) =
            self.ledger.lock().begin(window.rows_read, window.fingerprint, window.rows() as u64, aside)?;
        if self.is_direct() {
            self.write_direct(window, &done, &in_flight)?
        } else {
            self.write_staged(window)?
        }
        self.ledger.lock().end(window.position.clone());
        Ok(())
    }

    fn write(&self, pass: &Pass, mut window: Window) -> Result<()> {
        self.write_window(&mut window)?;
        if self.is_direct() {
            self.checkpoint()?;
            self.env.retry(|| self.sink.checkpointed())?;
            pass.acknowledge(&window.cursors, &window.position)
        } else if self.ledger.lock().is_due() {
            self.checkpoint()
        } else {
            Ok(())
        }
    }

    fn checkpoint(&self) -> Result<()> {
        let started = Instant::now();
        if matches!(self.traits.delivery, Delivery::Staged | Delivery::Ingested) {
            self.sync_merge_files()?;
            self.env.retry(|| self.sink.sync())?;
        }
        let mut ledger = self.ledger.lock();
        let links = self.graph.into_iter().flat_map(Graph::unforeseen_links);
        ledger.checkpoint.links.extend(links.filter_map(|(name, link)| Some((*self.loads.get(&name)?, link))));
        ledger.save()?;
        // With thousands of labels, or a slow disk, syncing must not become most of the run.
        ledger.postpone(started.elapsed() * 4);
        Ok(())
    }

    fn make_ready(&self, pieces: Vec<Piece>, aside: &mut SetAside) -> Result<Vec<Ready>> {
        let mut ready = Vec::new();
        for piece in pieces {
            let identified = match self.graph {
                Some(graph) => graph.identify(self.sink, piece, aside)?,
                None => vec![piece],
            };
            for piece in identified.into_iter().filter(|piece| piece.len() > 0) {
                ready.extend(self.ready(piece, aside)?);
            }
        }
        Ok(ready)
    }

    /// Rows that are identified, in the form of their load, unless none are left.
    fn ready(&self, mut piece: Piece, aside: &mut SetAside) -> Result<Option<Ready>> {
        let load = *self.loads.get(&piece.name).ok_or_else(|| {
            Error::failed(format!("the source has gained the label `{}` since it was surveyed", piece.name.label))
        })?;
        self.conform(&mut piece, load, aside)?;
        let order = self.order(load, &piece);
        Ok((piece.len() > 0).then_some(Ready { load, piece, order }))
    }

    /// Gives rows the columns of their load that they have, in its order and its types.
    fn conform(&self, piece: &mut Piece, load: usize, aside: &mut SetAside) -> Result<()> {
        let table = &self.plan.loads[load].table;
        let rejected_before = aside.rejects.len();
        let before = piece.clone();
        table.columns.iter().try_for_each(|column| piece.convert(&column.name, &column.ty, aside))?;
        if aside.rejects.len() > rejected_before {
            let gone = (0..before.len() as u32)
                .filter(|&row| piece.raw_rows.binary_search(&before.raw_rows[row as usize]).is_err());
            self.doubt(&before.name, &before.take(gone.collect())?.rows)?;
        }
        let extras = [column::FROM_ASSIGNED, column::TO_ASSIGNED, column::OP].into_iter().filter(|_| self.traits.graph);
        let names = table.columns.iter().map(|column| column.name.as_str()).chain(extras);
        piece.set_columns(names.filter_map(|name| piece.get(name).map(|(array, ty)| (ty.field(name), array))).collect())
    }

    /// What a direct sink's rows are sorted by. Rows of one element have the same key.
    fn order(&self, load: usize, piece: &Piece) -> Option<Order> {
        let table = &self.plan.loads[load].table;
        let by_identity = || {
            let elements = hash::columns(&piece.rows, &self.graph?.identity(table.role, table.key.as_ref()));
            Some(Order {
                keys: BinaryArray::from_iter_values(elements.into_iter().map(u128::to_be_bytes)),
                second: None,
                apart: false,
            })
        };
        let order = self.is_direct().then(|| self.sink.order(load, &piece.rows).or_else(by_identity))??;
        // A delete between the halves would leave one behind, and a rate would keep them apart for long.
        let only_writes = self.plan.loads[load].mode != Mode::Delete && piece.get(column::OP).is_none();
        let may_part = only_writes && self.plan.methods[load].repeatable && self.env.settings().rate.is_none();
        Some(Order { apart: order.apart && may_part, ..order })
    }

    /// Notes vertices that the survey counted on and that were not written, for the sake of their edges.
    fn doubt(&self, name: &Name, rows: &arrow::array::RecordBatch) -> Result<()> {
        let Some(graph) = self.graph.filter(|_| name.role == Role::Vertices && !self.traits.rewrites()) else {
            return Ok(());
        };
        let keys = graph.vertex_keys(&name.label, rows);
        self.ledger.lock().doubt(&keys);
        graph.doubt(&keys)
    }
}
