//! The target of a stream, whose plan grows as rows of new shapes arrive.
//!
//! No survey can see what a stream will bring. So the plan is made from a sample of its rows, and made again, with
//! the target opened anew, whenever a row has a label, a column or a link that the plan lacks.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use arrow::array::Array;
use graphferry_connector::{Load, Sink, Start};
use graphferry_model::{Error, ErrorKind, Link, Result, Role, Type, column};

use super::turns::in_turns;
use super::{Books, ONLY_REPEATABLE};
use crate::env::Env;
use crate::flow::Flows;
use crate::graph::Graph;
use crate::input::Inputs;
use crate::load::Loader;
use crate::load::flow_control::{Limiter, Pacer};
use crate::load::lanes::map_in_lanes;
use crate::load::window::Window;
use crate::plan::{Plan, Planned, plan};
use crate::read::Position;
use crate::rows::{Name, Piece, SetAside};

/// What a plan can lack.
#[derive(PartialEq, Eq, Hash)]
enum Novelty {
    Label,
    Column(String),
    /// Ids that are text, where it has numbers.
    TextIds,
    Link(Link),
    /// Another label of the same vertices.
    Sharer(String),
}

/// A target that is ready for the rows so far.
pub struct Target<'a> {
    env: &'a Env<'a>,
    inputs: &'a Inputs,
    flows: &'a Flows,
    /// The sink.
    pub sink: Box<dyn Sink>,
    /// What is known of it, if it is a graph.
    pub graph: Option<Graph<'a>>,
    /// When it was opened.
    pub opened: Instant,
    plan: Plan,
    /// What has caused a new plan once, and so cannot gain from another.
    met: HashSet<(Name, Novelty)>,
    flow_control: Option<(Limiter, Pacer)>,
}

impl<'a> Target<'a> {
    /// Opens the target, and plans and prepares it for the sample in `inputs`.
    pub fn open(env: &'a Env<'a>, inputs: &'a Inputs, flows: &'a Flows, books: &mut Books) -> Result<Self> {
        // Processes that make the same schema at once get in each other's way, and a second look finds it made.
        const TRIES: usize = 4;
        let started = Instant::now();
        for _ in 1..TRIES {
            match Self::try_open(env, inputs, flows, books) {
                Err(error) if error.kind == ErrorKind::Failed && started.elapsed() < env.retry_for() => {
                    env.host.monitor.retrying(&error);
                    env.sleep_until(Instant::now() + Duration::from_millis(fastrand::u64(100..600)))?;
                }
                outcome => return outcome,
            }
        }
        Self::try_open(env, inputs, flows, books)
    }

    fn try_open(env: &'a Env<'a>, inputs: &'a Inputs, flows: &'a Flows, books: &mut Books) -> Result<Self> {
        let mut sink = env.sink()?;
        let stored = env.retry(|| sink.describe())?;
        let Planned { plan, graph } = plan(env, inputs, flows, &*sink, stored)?;
        if let Some((load, _)) =
            plan.loads.iter().zip(&plan.methods).find(|(_, way)| graph.is_some() && !way.repeatable)
        {
            let message = format!("writing a row of `{}` twice is not the same as writing it once", load.table.name);
            return Err(Error::usage(message).help(ONLY_REPEATABLE));
        }
        books.start(env, &plan, plan.summary.notes.clone())?;
        env.retry(|| sink.prepare(&plan.loads, &Start::Fresh))?;
        // Indexes are built by the commit, which a stream may never reach.
        if plan.loads.iter().any(|load| !load.table.indexes.is_empty()) {
            env.retry(|| sink.commit(&[]))?;
            sink = env.sink()?;
            env.retry(|| sink.prepare(&plan.loads, &Start::Resumed { staged: vec![0; plan.loads.len()] }))?;
        }
        let (graph, opened) = (graph.map(Graph::into_stream), Instant::now());
        Ok(Self { env, inputs, flows, sink, graph, opened, plan, met: HashSet::new(), flow_control: None })
    }

    /// Opens it anew, and so also learns what others have added to its schema.
    pub fn reopen(&mut self, books: &mut Books) -> Result<()> {
        let mut new = Self::open(self.env, self.inputs, self.flows, books)?;
        new.graph.iter_mut().zip(self.graph.take()).for_each(|(graph, earlier)| graph.inherit(earlier));
        *self = Self { met: std::mem::take(&mut self.met), flow_control: self.flow_control.take(), ..new };
        Ok(())
    }

    /// Writes rows that are all vertices, all edges or all plain, and counts those that are `aside`.
    pub fn write(&mut self, pieces: Vec<Piece>, mut aside: SetAside, books: &mut Books) -> Result<()> {
        // What is known of the vertices outlives a plan, so they are indexed only under the one that writes them.
        let has_vertices = pieces.iter().any(|piece| piece.name.role == Role::Vertices);
        while let Some(graph) = self.graph.as_ref().filter(|_| has_vertices) {
            let (spelled, _) = in_parallel(self.env, &pieces, |piece, aside| {
                let mut piece = piece.clone();
                graph.spell(&mut piece, aside)?;
                Ok(Vec::from_iter((piece.len() > 0).then_some(piece)))
            })?;
            if !self.sample_novelties(&pieces, &spelled) {
                break;
            }
            self.reopen(books)?;
        }
        let identified = loop {
            let Some(graph) = &self.graph else { break pieces };
            let (identified, more) = self.identify(graph, &pieces)?;
            if !self.sample_novelties(&pieces, &identified) {
                aside.append(more);
                break self.graph.iter().try_fold(identified.concat(), |pieces, graph| in_turns(graph, pieces))?;
            }
            // These vertices are indexed already, and the next plan may refuse some.
            self.graph.iter().filter(|_| has_vertices).for_each(Graph::forget_all);
            self.reopen(books)?;
        };
        let mut loader = Loader::new(self.env, &*self.sink, &self.plan, self.graph.as_ref(), books.ledger);
        if let Some(tuned) = self.flow_control.take() {
            (loader.limiter, loader.pacer) = tuned;
        }
        let mut window = Window::default();
        let (ready, more) = in_parallel(self.env, &identified, |piece, aside| loader.ready(piece.clone(), aside))?;
        aside.append(more);
        window.add(ready.into_iter().flatten().collect(), aside, 0, 0);
        loader.write_window(&mut window.sealed(Position::default(), loader.is_direct()))?;
        self.flow_control = Some((loader.limiter, loader.pacer));
        Ok(())
    }

    /// For each piece, what it becomes.
    fn identify(&self, graph: &Graph, pieces: &[Piece]) -> Result<(Vec<Vec<Piece>>, SetAside)> {
        graph.admit(&*self.sink, pieces)?;
        in_parallel(self.env, pieces, |piece, aside| {
            let mut identified = graph.identify(&*self.sink, piece.clone(), aside)?;
            identified.retain(|piece| piece.len() > 0);
            Ok(identified)
        })
    }

    /// Adds to the sample the pieces that show what the plan lacks, and says whether there are any.
    fn sample_novelties(&mut self, pieces: &[Piece], identified: &[Vec<Piece>]) -> bool {
        let examples = self.novel(identified);
        self.inputs.add_to_sample(examples.iter().map(|&index| pieces[index].clone()));
        !examples.is_empty()
    }

    /// The indexes of the pieces that show what the plan lacks.
    fn novel(&mut self, identified: &[Vec<Piece>]) -> Vec<usize> {
        let Self { graph: Some(graph), plan, met, .. } = self else { return Vec::new() };
        let loads: HashMap<Name, &Load> = plan.names().zip(&plan.loads).collect();
        let mut is_new = |name: &Name, novelty| met.insert((name.clone(), novelty));
        // Links and sharers are known by label, and not by piece.
        let mut grown = HashSet::new();
        for (name, link) in graph.take_links() {
            if loads.get(&name).is_none_or(|load| !load.table.links.contains(&link))
                && is_new(&name, Novelty::Link(link))
            {
                grown.insert(name);
            }
        }
        let mut examples = Vec::new();
        for (index, piece) in
            identified.iter().enumerate().flat_map(|(index, all)| all.iter().map(move |one| (index, one)))
        {
            let (name, load) = (&piece.name, loads.get(&piece.name));
            let mut shows = load.is_none() && is_new(name, Novelty::Label);
            for (field, values) in piece.rows.schema_ref().fields().iter().zip(piece.rows.columns()) {
                let is_lacking = load.is_none_or(|load| load.table.column(field.name()).is_none());
                if is_lacking && values.null_count() < values.len() && !column::is_reserved(field.name()) {
                    shows |= is_new(name, Novelty::Column(field.name().clone()));
                }
                // Without rows to go by, the plan cannot tell that ends get a prefix.
                let planned = load.and_then(|load| load.table.column(field.name())).map(|column| &column.ty);
                if column::IDS.contains(&field.name().as_str())
                    && (Type::of_field(field), planned) == (Type::Text, Some(&Type::Int64))
                {
                    shows |= is_new(name, Novelty::TextIds);
                }
            }
            if let Some(load) = load.filter(|_| name.role == Role::Vertices && self.sink.has_own_ids()) {
                let sharers = graph.sharers(&name.label).into_iter().filter(|other| !load.shares.contains(other));
                grown
                    .extend(sharers.filter(|other| is_new(name, Novelty::Sharer(other.clone()))).map(|_| name.clone()));
            }
            if (shows || grown.contains(name)) && examples.last() != Some(&index) {
                examples.push(index);
            }
        }
        examples
    }
}

/// Does `work` on each piece, and gives the results in their order.
fn in_parallel<T: Send>(
    env: &Env,
    pieces: &[Piece],
    work: impl Fn(&Piece, &mut SetAside) -> Result<T> + Sync,
) -> Result<(Vec<T>, SetAside)> {
    let with_aside = |piece: &Piece| {
        let mut aside = SetAside::default();
        Ok((work(piece, &mut aside)?, aside))
    };
    let (mut results, mut all_aside) = (Vec::new(), SetAside::default());
    for (result, aside) in map_in_lanes(env.threads(), pieces, with_aside)? {
        results.push(result);
        all_aside.append(aside);
    }
    Ok((results, all_aside))
}
