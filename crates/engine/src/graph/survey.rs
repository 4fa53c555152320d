//! Reads a graph's input before anything is written, to learn its labels, ids and repeats.

use std::collections::{BTreeSet, HashMap};

use graphferry_connector::{Catalog, Sink};
use graphferry_job::{Dangling, Label};
use graphferry_model::{EdgeKey, Error, IdRule, Mode, Result, Role, Table, column};

use super::Graph;
use super::ends::Ends;
use super::repeats::Records;
use super::rules::{LabelId, Rules, VertexLabel};
use super::sample::{SAMPLE_SIZE, Sample};
use super::vertices::Located;
use crate::census::{Census, empty_pieces};
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::hash::{self, Hash};
use crate::input::{Input, Inputs};
use crate::read::{Pass, Position};
use crate::rows::{Name, Piece, SetAside};
use crate::{Activity, Counts, Progress};

/// What a survey found.
pub struct Surveyed<'a> {
    /// What the load needs to identify its rows.
    pub graph: Graph<'a>,
    /// The labels and their columns.
    pub census: Census,
    /// What was decided.
    pub notes: Vec<String>,
}

struct Survey<'a, 'b> {
    inputs: &'b Inputs,
    sink: &'b dyn Sink,
    graph: Graph<'a>,
    census: Census,
    rows_done: u64,
}

/// Surveys the input of a phase whose target holds the `stored` labels. Some of it may be loaded if `resumed`.
pub fn survey<'a>(
    env: &'a Env<'a>,
    inputs: &Inputs,
    flows: &'a Flows,
    sink: &dyn Sink,
    stored: &[Table],
    resumed: bool,
) -> Result<Surveyed<'a>> {
    let traits = sink.traits();
    let mut notes = Vec::new();
    let mut replaced: Vec<Name> =
        flows.all.iter().filter(|flow| flow.mode == Mode::Replace && !flow.mixes_labels()).map(Flow::name).collect();
    if flows.all.iter().any(|flow| flow.mode == Mode::Replace && flow.mixes_labels()) && !stored.is_empty() {
        let pass = Pass::new(env, inputs, flows, |flow| flow.mode == Mode::Replace && flow.mixes_labels());
        let mut names = BTreeSet::new();
        pass.run(
            Position::default(),
            |pieces, _| Ok(pieces),
            |item| {
                names.extend(item.value.into_iter().map(|piece| piece.name));
                Ok(())
            },
        )?;
        replaced.extend(names);
    }
    let start = |prefix| -> Result<Survey> {
        let rules = Rules::new(stored, flows, &replaced, sink, prefix)?;
        Ok(Survey {
            inputs,
            sink,
            graph: Graph::new(env, inputs, flows, sink, rules),
            census: Census::default(),
            rows_done: 0,
        })
    };

    let mut survey = start(false)?;
    survey.graph.fix_splits(inputs)?;
    if !survey.graph.own_ids && survey.graph.is_exact(inputs)? {
        survey.skip(resumed)?;
        return Ok(Surveyed { graph: survey.graph, census: survey.census, notes });
    }
    Survey::progress(&survey.graph, &mut 0, 0);
    if let Some(shared) = survey.run()? {
        if let Some(flow) = flows.all.iter().find(|flow| flow.has_unlabelled_end()) {
            return Err(unlabelled_ends(
                flow,
                &shared,
                "; or, if these are one vertex, give both labels `ids: global`",
            ));
        }
        notes.push(format!("{shared}, so the ids of new labels are stored as `label:id`"));
        survey = start(true)?;
        survey.run()?;
    }
    // Rows that were picked out can be just those that do not fit.
    if inputs.sample().is_none() && !inputs.is_excerpt {
        survey.check_conversions()?;
    }
    if traits.rewrites() {
        survey.modes()?;
    }
    Ok(Surveyed { graph: survey.graph, census: survey.census, notes })
}

/// Vertices, ready to be added to the index in order.
pub struct Named {
    piece: Piece,
    label: (LabelId, VertexLabel),
    ids: Vec<Hash>,
    /// The ids that the target holds under another label.
    taken: Vec<(Hash, LabelId)>,
}

impl Named {
    /// Adds them, and says whether any came before.
    pub fn index(&self, graph: &Graph) -> Result<bool> {
        for &(id, holder) in &self.taken {
            graph.vertices.write().remember(id, None, Some(holder))?;
        }
        graph.index(&self.piece, &self.label, &self.ids)
    }
}

impl Survey<'_, '_> {
    fn progress(graph: &Graph, done: &mut u64, rows: u64) {
        *done += rows;
        let total = graph.flows.all.iter().map(|flow| flow.table.rows).sum();
        graph.env.host.monitor.progress(Progress {
            activity: Activity::Checking,
            done: *done,
            total,
            counts: Counts::default(),
        });
    }

    /// Reads the input, but stops at an id that two labels share if a prefix could part them, and says so.
    fn run(&mut self) -> Result<Option<String>> {
        self.declare_vertices()?;
        self.vertices()?;
        if self.graph.shared.get().is_none() {
            self.declare_edges()?;
            self.edges()?;
        }
        Ok(self.graph.shared.take())
    }

    /// Takes the labels and columns as they are declared. Only vertices that the load may pass over are read.
    fn skip(&mut self, resumed: bool) -> Result<()> {
        self.declare_vertices()?;
        let any_edges = self.graph.flows.all.iter().any(|flow| flow.role == Role::Edges);
        self.graph.trusts_labels = self.graph.backs_up_labelled_ends();
        if resumed && any_edges && !self.graph.trusts_ends() && !self.graph.trusts_labels {
            self.vertices()?;
        }
        (self.graph.unsurveyed, self.census.declared) = (any_edges, true);
        self.declare_edges()
    }

    /// Notes the vertices that a staged target holds, and the columns that the flows of vertices declare.
    fn declare_vertices(&mut self) -> Result<()> {
        let Self { sink, graph, census, .. } = self;
        if graph.traits.rewrites() {
            index_stored(graph, *sink)?;
        }
        for mut piece in empty_pieces(graph.flows, |flow| flow.role == Role::Vertices)? {
            graph.name_vertices(&mut piece, &mut SetAside::default())?;
            census.observe(&piece)?;
        }
        Ok(())
    }

    /// Notes the columns that the flows of edges declare.
    fn declare_edges(&mut self) -> Result<()> {
        let Self { inputs, sink, graph, census, .. } = self;
        let names_labels = |flow: &Flow| flow.role == Role::Vertices && flow.mixes_labels();
        // A stream can bring the labels later.
        let has_more = graph.flows.all.iter().any(names_labels) || inputs.all.iter().any(Input::has_more_tables);
        if inputs.sample().is_none() || !has_more {
            check_end_labels(graph, census)?;
        }
        for mut piece in empty_pieces(graph.flows, |flow| flow.role == Role::Edges)? {
            graph.join_edges(*sink, &mut piece, &mut SetAside::default())?;
            census.observe(&piece)?;
        }
        Ok(())
    }

    /// Indexes the vertices.
    fn vertices(&mut self) -> Result<()> {
        let Self { inputs, sink, graph, census, rows_done } = self;
        let is_vertices = |flow: &Flow| flow.role == Role::Vertices;
        let work = |pieces: Vec<Piece>, aside: &mut SetAside| {
            pieces.into_iter().map(|piece| name(graph, *sink, piece, aside)).collect::<Result<Vec<_>>>()
        };

        Pass::new(graph.env, inputs, graph.flows, is_vertices).run(Position::default(), work, |item| {
            census.set_aside(&item.aside);
            for named in item.value {
                census.observe(&named.piece)?;
                census.of(&named.piece.name)?.repeats |= named.index(graph)?;
            }
            Self::progress(graph, rows_done, item.rows);
            Ok(())
        })?;
        Ok(())
    }

    /// Finds the labels that edges join and the pairs that repeat, and settles the undecided keys.
    fn edges(&mut self) -> Result<()> {
        let Self { inputs, sink, graph, census, rows_done } = self;
        let is_edges = |flow: &Flow| flow.role == Role::Edges;
        let sample = Sample::new(graph);
        let records = Records::new(graph.env, graph.env.spare_memory(graph.memory()));
        let work = |pieces: Vec<Piece>, aside: &mut SetAside| {
            let mut joined = Vec::new();
            for mut piece in pieces {
                let mut ends = graph.join_edges(*sink, &mut piece, aside)?;
                if graph.trusts_ends() {
                    (ends.dangling, ends.links) = sample.suspect(&piece)?;
                }
                let flow = &graph.flows.all[piece.flow];
                let key = graph.rules.edge_key(flow, &piece.name)?;
                // An undecided label may turn out to need the numbers.
                let numbered = key.as_ref().is_none_or(|key| flow.numbers_edges(key));
                // A direct target lets a repeated key overwrite; a staged one is given each element once.
                if numbered || key == Some(EdgeKey::Ends) || graph.traits.rewrites() || graph.own_ids {
                    let elements = hash::columns(&piece.rows, &graph.identity(Role::Edges, key.as_ref()));
                    let values = numbered.then(|| flow.value_hashes(&piece.rows));
                    records.add(&piece, &elements, values.as_deref(), &graph.deletes(&piece))?;
                }
                joined.push((piece, ends));
            }
            Ok(joined)
        };
        let mut sure_ends = HashMap::new();
        Pass::new(graph.env, inputs, graph.flows, is_edges).run(Position::default(), work, |item| {
            census.set_aside(&item.aside);
            for (piece, mut ends) in item.value {
                ends.stubs.iter().chain([&piece]).try_for_each(|piece| census.observe(piece))?;
                for (side, label) in ends.only_labels.into_iter().enumerate() {
                    let known = sure_ends.entry((piece.flow, piece.name.clone(), side)).or_insert(label);
                    *known = known.filter(|_| *known == label);
                }
                let seen = census.of(&piece.name)?;
                let links = if graph.trusts_ends() { &mut seen.likely_links } else { &mut seen.links };
                links.append(&mut ends.links);
                seen.dangling += ends.dangling;
            }
            Self::progress(graph, rows_done, item.rows);
            Ok(())
        })?;

        for (name, share) in sample.confirmed(*sink)? {
            let seen = census.of(&name)?;
            seen.dangling_is_estimated = seen.dangling > SAMPLE_SIZE as u64;
            seen.dangling = (seen.dangling as f64 * share).round() as u64;
        }

        // Files cannot change unnoticed, so the load need not look these ends up again. A live graph can.
        let is_fixed = |catalog: &Catalog| !catalog.versions.is_empty() && !catalog.exact;
        sure_ends.retain(|(flow, ..), _| is_fixed(&inputs.all[graph.flows.all[*flow].source.0].catalog));
        graph.sure_ends = sure_ends;

        let mut keys = HashMap::new();
        records.visit(graph.env, false, |repeat| {
            let flow = &graph.flows.all[repeat.flow];
            let key = match keys.get(&(repeat.flow, repeat.name.clone())) {
                Some(key) => key,
                None => {
                    graph.rules.settle_key(&repeat.name.label, EdgeKey::Row);
                    &*keys.entry((repeat.flow, repeat.name.clone())).or_insert(graph.rules.edge_key(flow, repeat.name)?)
                }
            };
            let seen = census.of(repeat.name)?;
            if key.as_ref().is_none_or(|key| flow.numbers_edges(key)) {
                if repeat.identical > 0 {
                    graph.repeats.set(repeat.row, [repeat.identical])?;
                }
            } else if *key == Some(EdgeKey::Ends) && !repeat.deletes {
                graph.repeats.set(repeat.row, [1])?;
                seen.rows -= 1;
                census.rejected += 1;
            } else {
                seen.repeats = true;
            }
            Ok(())
        })?;
        census
            .labels
            .keys()
            .filter(|name| name.role == Role::Edges)
            .for_each(|name| graph.rules.settle_key(&name.label, EdgeKey::Ends));
        // A flow can have passed before another one settled a key that it cannot give.
        for (name, seen) in census.labels.iter().filter(|(name, _)| name.role == Role::Edges) {
            seen.flows.keys().try_for_each(|&flow| graph.rules.edge_key(&graph.flows.all[flow], name).map(drop))?;
        }
        Ok(())
    }

    /// Fails if no value of some column fits its stored type: then the column is wrong, not its rows.
    fn check_conversions(&self) -> Result<()> {
        let is_replay =
            self.graph.env.job.phases[self.graph.env.phase].source.as_ref().is_some_and(crate::replay::is_rejects);
        for ((name, property), conversion) in self.graph.conversions.lock().iter().filter(|_| !is_replay) {
            if let (Some(stored), Some(example)) = (self.graph.rules.stored(name), &conversion.example)
                && conversion.failures == conversion.values
                && conversion.values > 1
            {
                let flow = self.census.labels.get(name).and_then(|seen| seen.flows.keys().next()).copied().unwrap_or(0);
                return Err(self.graph.mismatch(
                    flow,
                    stored,
                    property,
                    &format!("no value in the input is one ({example})"),
                ));
            }
        }
        Ok(())
    }

    /// Finds the rows that `insert` and `update` refuse, for a target that cannot say so itself.
    fn modes(&mut self) -> Result<()> {
        let Self { inputs, sink, graph, census, .. } = self;
        let is_strict = |flow: &Flow| matches!(flow.mode, Mode::Insert | Mode::Update);
        let identity =
            |graph: &Graph, name: &Name| graph.identity(name.role, graph.rules.settled_key(&name.label).as_ref());
        let records = Records::new(graph.env, graph.env.spare_memory(graph.memory()));
        for (name, seen) in &census.labels {
            if seen.flows.keys().any(|&flow| is_strict(&graph.flows.all[flow])) && graph.rules.stored(name).is_some() {
                let columns = identity(graph, name);
                for rows in sink.scan(name.role, &name.label, &columns)? {
                    graph.env.check_stop()?;
                    records.add_stored(name, &hash::columns(&rows?, &columns))?;
                }
            }
        }
        let work = |pieces: Vec<Piece>, aside: &mut SetAside| {
            for piece in pieces {
                for piece in graph.identify(*sink, piece, aside)?.into_iter().filter(|piece| !piece.stubs) {
                    let elements = hash::columns(&piece.rows, &identity(graph, &piece.name));
                    records.add(&piece, &elements, None, &graph.deletes(&piece))?;
                }
            }
            Ok(())
        };
        Pass::new(graph.env, inputs, graph.flows, is_strict).run(Position::default(), work, |_| Ok(()))?;
        let mut exists = false;
        records.visit(graph.env, true, |row| {
            if row.earlier == u64::from(row.stored) {
                exists = row.stored;
            }
            let inserts = graph.flows.all[row.flow].mode == Mode::Insert;
            let refused = !row.deletes && exists == inserts;
            exists = !row.deletes && (exists || inserts);
            if refused {
                graph.refused.set(row.row, [1])?;
                census.of(row.name)?.rows -= 1;
                census.rejected += 1;
            }
            Ok(())
        })
    }
}

/// Indexes the vertices that a staged target holds, since it cannot be asked for single ones.
fn index_stored(graph: &Graph, sink: &dyn Sink) -> Result<()> {
    let labels = graph.rules.vertex_labels().clone();
    let mut vertices = graph.vertices.write();
    for (label_id, label) in labels.values().enumerate().filter(|(_, label)| label.occupied) {
        for rows in sink.scan(Role::Vertices, &label.name, &[column::ID])? {
            graph.env.check_stop()?;
            for ids in hash::values(rows?.column(0)).chunks(64) {
                vertices.warm(ids);
                ids.iter().try_for_each(|&id| vertices.add(id, label_id as LabelId, label, true).map(drop))?;
            }
        }
    }
    Ok(())
}

/// Names vertices, and asks the target whether writing them would overwrite others.
pub fn name(graph: &Graph, sink: &dyn Sink, mut piece: Piece, aside: &mut SetAside) -> Result<Named> {
    let (label_id, label) = graph.name_vertices(&mut piece, aside)?;
    let (ids, ty) = piece.column(column::ID)?;
    let ends = Ends::new(ids, ty, Vec::new());
    let can_clash = |other: &VertexLabel| {
        let rules = [label.rule, other.rule];
        other.name != label.name
            && other.occupied
            && rules.contains(&IdRule::Global)
            && !rules.iter().any(|rule| rule.is_per_label())
    };
    let creates = !matches!(graph.flows.all[piece.flow].mode, Mode::Update | Mode::Delete);
    let mut taken = Vec::new();
    let can_overwrite = creates && !graph.traits.rewrites() && (!graph.traits.multi_label || graph.own_ids);
    // A sample is not written, and changes the plan only by a prefix or a second label.
    let has_effect = !graph.is_sampled || label.undecided || graph.traits.multi_label;
    let target_knows_more = !graph.vertices.read().is_whole;
    if can_overwrite && has_effect && target_knows_more && graph.rules.vertex_labels().values().any(can_clash) {
        let labels = graph.rules.vertex_labels().clone();
        let mut rows: Vec<usize> = (0..piece.len()).collect();
        if graph.streams && !graph.traits.multi_label {
            // Most of a stream's vertices have come before.
            let known =
                graph.search(&Ends::new(ends.ids.clone(), ends.ty.clone(), vec![Some(label_id); rows.len()]))?;
            rows.retain(|&row| known[row] != Located::Found(label_id));
        }
        for (row, found) in graph.ask(sink, &ends, rows.into_iter().map(|row| (row, None)))? {
            let holder = found
                .and_then(|found| labels.get_index_of(found.label.as_str()))
                .filter(|&holder| can_clash(&labels[holder]));
            taken.extend(holder.map(|holder| (ends.hashes()[row], holder as LabelId)));
        }
    }
    Ok(Named { piece, label: (label_id, label), ids: ends.hashes().to_vec(), taken })
}

/// Fails where every edge of a flow would be rejected for want of vertices.
fn check_end_labels(graph: &Graph, census: &Census) -> Result<()> {
    let labels = graph.rules.vertex_labels();
    for flow in graph.flows.all.iter().filter(|flow| graph.trusts_ends() && flow.ids != IdRule::Global) {
        let real: Vec<_> = labels.values().filter(|label| label.id_type.is_some()).collect();
        if flow.has_unlabelled_end() && real.len() > 1 && real.iter().all(|label| label.prefixes(flow.ids)) {
            return Err(unlabelled_ends(flow, "ids are stored as `label:id`", ""));
        }
    }
    if matches!(graph.dangling, Dangling::Allow | Dangling::Stub) {
        return Ok(());
    }
    for flow in graph.flows.all.iter().filter(|flow| flow.role == Role::Edges && flow.table.rows != Some(0)) {
        if labels.is_empty() && census.rejected == 0 && graph.env.settings().dangling.is_none() {
            let error = Error::usage(format!(
                "`{}` holds edges, but neither the input nor the target has vertices",
                flow.table.name
            ));
            return Err(flow
                .blame(error.help("load the vertices too, or create them from the edges with `--dangling stub`"), ""));
        }
        for (end, key) in [(&flow.mapping.from, ".from.label"), (&flow.mapping.to, ".to.label")] {
            if let Some(Label::Fixed(label)) = end.as_ref().and_then(|end| end.label.as_ref())
                && !labels.contains_key(label.as_str())
            {
                return Err(flow.blame(Error::unknown("vertex label", label, labels.keys()), key));
            }
        }
    }
    Ok(())
}

fn unlabelled_ends(flow: &Flow, cause: &str, other_help: &str) -> Error {
    let error =
        Error::usage(format!("{cause}, and the edges in `{}` do not say which label they mean", flow.table.name));
    let help = "in a job file (`graphferry init` drafts one) name the label of each end, as in `from: {label: LABEL, id: COLUMN}`";
    flow.blame(error.help(format!("{help}{other_help}")), ".from")
}
