//! What the tasks of a cluster must know of a survey. They get the index of the vertices only if that is small: the
//! vertices are written by the time of their edges, so the target can say which exist.

use graphferry_connector::{Delivery, Sink};
use graphferry_model::{EdgeKey, IdRule, Mode, Result, Role};
use serde::{Deserialize, Serialize};

use super::Graph;
use super::rules::{LabelId, Settled};
use crate::cluster::Entries;
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::input::Inputs;
use crate::rows::Name;

/// Every task gets them all.
const MAX_REPEATS: u64 = 2_000_000;
const MAX_VERTICES: u64 = 1_000_000;

/// The answers of a survey.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    rules: Settled,
    repeats: Entries,
    sure_ends: Vec<((usize, Name, usize), Option<LabelId>)>,
    /// The load indexes the vertices, and these are those so far.
    indexed: Option<Entries>,
}

impl<'a> Graph<'a> {
    /// The graph of a task.
    pub fn of_task(
        env: &'a Env<'a>,
        inputs: &Inputs,
        flows: &'a Flows,
        sink: &dyn Sink,
        findings: Findings,
    ) -> Result<Self> {
        let mut graph = Self::new(env, inputs, flows, sink, findings.rules.into());
        graph.fix_splits(inputs)?;
        graph.rules.assume_occupied();
        graph.sure_ends.extend(findings.sure_ends);
        graph.unsurveyed = findings.indexed.is_some();
        graph.learn(findings.indexed.unwrap_or_default())?;
        findings.repeats.0.into_iter().try_for_each(|(row, earlier)| graph.repeats.set(row, earlier))?;
        Ok(graph)
    }

    /// What holds now. No end is sure once the target has refused a vertex.
    pub fn findings(&self) -> Result<Findings> {
        let all_written = !self.vertices.read().any_standing();
        let sure_ends = self.sure_ends.clone().into_iter().filter(|_| all_written).collect();
        let indexed = (self.unsurveyed && all_written).then(|| self.indexed(1)).transpose()?;
        Ok(Findings { rules: self.rules.settled(), repeats: Entries(self.repeats.entries()?), sure_ends, indexed })
    }

    /// The vertices that one of `tasks` has indexed during the load, unless they are too many to pass on.
    pub fn indexed(&self, tasks: usize) -> Result<Entries> {
        self.vertices.read().entries(if self.unsurveyed { MAX_VERTICES / tasks as u64 } else { 0 }).map(Entries)
    }

    /// Takes in the vertices that another process has indexed.
    pub fn learn(&self, vertices: Entries) -> Result<()> {
        self.vertices.write().extend(vertices.0)
    }

    /// Why a task could not give its rows the fate that one process would.
    pub fn obstacle_to_tasks(&self) -> Option<&'static str> {
        let edges = || self.flows.all.iter().filter(|flow| flow.role == Role::Edges);
        let assigns = self.rules.vertex_labels().values().any(|label| label.rule == IdRule::Assigned);
        let is_shared = !self.traits.multi_label && self.vertices.read().any_shared;
        let is_ambiguous = self.rules.any_per_label() && edges().any(Flow::has_unlabelled_end);
        let is_blind = self.traits.delivery != Delivery::Direct && !self.trusts_ends() && edges().next().is_some();
        let obstacles = [
            (is_blind, "edges need their ends, which the target does not hold before the commit"),
            (assigns, "the target assigns the ids of some vertices"),
            (is_shared, "two labels have the same id"),
            (is_ambiguous, "some edges do not name the labels of their ends"),
            (self.deletes_vertices() && edges().next().is_some(), "it deletes vertices and has edges too"),
            (self.repeats.count() > MAX_REPEATS, "over 2 million edges without a `key` are repeats"),
        ];
        obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }

    /// Whether it would be known if a flow gave an element twice: to the survey, or because it cannot.
    pub fn sees_repeats(&self, inputs: &Inputs, flow: &Flow, name: &Name) -> Result<bool> {
        let is_surveyed = match name.role {
            Role::Edges => {
                self.rules.edge_key(flow, name)?.is_some_and(|key| key == EdgeKey::Ends || flow.numbers_edges(&key))
            }
            _ => flow.mode != Mode::Update,
        };
        Ok(is_surveyed || self.gives_each_once(inputs, flow)?)
    }
}
