//! All that a job gives to one target, whichever phases it comes from.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use graphferry_connector::{Delivery, Sink, Traits};
use graphferry_job::{Endpoint, Job, Phase};
use graphferry_model::{EdgeKey, Error, ErrorKind, Mode, Result, Role, Table, column};
use parking_lot::Mutex;

use super::{Kind, Side, before, rejected};
use crate::Host;
use crate::env::Env;
use crate::flow::{self, DELETE, Flow, Flows, Target, bind};
use crate::graph::{Graph, survey};
use crate::input::{Inputs, fixed_label};
use crate::plan::{check_target, find_empty_labels, plan};
use crate::rows::{Name, Piece, SetAside};

/// How long it is worth asking whether a label is empty.
const PATIENCE: Duration = Duration::from_secs(2);

/// Why a job is compared.
pub enum Purpose {
    /// To verify it. No statement runs.
    Verify,
    /// To sync it.
    Sync {
        /// No sync has finished yet, so `before` can run and `replace` holds.
        is_first: bool,
        /// The keys that earlier syncs have given to edge labels.
        keys: Vec<(String, EdgeKey)>,
    },
}

/// The indexes of the phases of each target, without a last one that follows an endless stream.
pub fn by_target(job: &Job, host: &Host, scratch: &Path) -> Result<Vec<Vec<usize>>> {
    let mut count = job.phases.len();
    if count > 1 && is_endless(&Env { host, job, run: "compare", phase: count - 1, dir: scratch.join("stream") })? {
        count -= 1;
    }
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (index, phase) in job.phases[..count].iter().enumerate() {
        if let Some(other) =
            job.phases[..index].iter().find(|other| other.target != phase.target && can_meet(phase, other))
        {
            // Each would take the other's rows for extras.
            let error = Error::usage(format!("two phases write the same label to {} with other options", other.target));
            return Err(error.help("give them the same `target`").in_job(format!("phases[{index}].target")));
        }
        match groups.iter_mut().find(|group| job.phases[group[0]].target == phase.target) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    Ok(groups)
}

/// Asks the phase's source without reading it, since a stream can take long to show its tables.
fn is_endless(env: &Env) -> Result<bool> {
    let phase = &env.job.phases[env.phase];
    let own = phase.mappings().next().and_then(|(.., mapping)| mapping.source.as_ref());
    let Some(endpoint) = own.or(phase.source.as_ref()) else { return Ok(false) };
    let source = env.open(|connectors| connectors.source(endpoint, &env.context("source"))).map_err(unreadable)?;
    Ok(source.stream().is_some_and(|stream| stream.is_endless))
}

/// Whether two phases can write the same label of one store, whatever options they give it.
pub fn can_meet(a: &Phase, b: &Phase) -> bool {
    fn place(endpoint: &Endpoint) -> Option<&str> {
        endpoint.url.split('?').next()
    }
    fn labels(phase: &Phase) -> Vec<Option<&String>> {
        let whole = (phase.source.is_some() && phase.mappings().next().is_none()).then_some(None);
        phase.mappings().map(|(.., mapping)| fixed_label(mapping)).chain(whole).collect()
    }
    let shares = |own: &Option<&String>| labels(b).iter().any(|other| own.zip(*other).is_none_or(|(a, b)| a == b));
    place(&a.target) == place(&b.target) && labels(a).iter().any(shares)
}

/// A side that cannot be read is no fault of the job.
fn unreadable(error: Error) -> Error {
    if error.kind == ErrorKind::Usage { Error { kind: ErrorKind::Failed, ..error } } else { error }
}

/// Whether a label of a graph is known to have no elements.
pub(super) fn is_empty(env: &Env, sink: &dyn Sink, table: &Table) -> Result<bool> {
    let ask = || env.retry(|| sink.is_empty(table.role, &table.name, Some(Instant::now() + PATIENCE)));
    table.rows.map_or_else(ask, |rows| Ok(rows == 0))
}

/// The open sources and the target of some phases.
pub struct Scope<'a> {
    /// The surroundings of the first of them.
    pub env: Env<'a>,
    /// The target, with the statements that follow the load.
    pub phase: Phase,
    /// The target, which is only asked.
    pub sink: Box<dyn Sink>,
    /// Its traits.
    pub traits: Traits,
    /// Its labels.
    pub stored: Vec<Table>,
    /// The sources of all the phases.
    pub inputs: Inputs,
    /// Their flows, in the job's order.
    pub flows: Flows,
}

/// One attempt to read a scope.
pub struct Reading<'s> {
    /// What is read.
    pub scope: &'s Scope<'s>,
    /// The rules of the target, if it is a graph.
    pub graph: Option<Graph<'s>>,
    /// The rows read so far, of any side.
    pub done: AtomicU64,
    /// The labels with a rejected row that can be any of their elements.
    pub uncertain: Mutex<BTreeSet<Name>>,
    is_surveyed: bool,
    needs_survey: AtomicBool,
}

impl<'a> Scope<'a> {
    /// Opens the phases with these indexes, which have one target. Scratch files go into `dir`.
    pub fn open(job: &'a Job, host: &'a Host<'a>, phases: &[usize], dir: &Path, purpose: Purpose) -> Result<Self> {
        let env_of = |phase: usize| Env { host, job, run: "compare", phase, dir: dir.join(phase.to_string()) };
        let env = env_of(phases[0]);
        let (is_first, keys, blame): (_, _, fn(Error) -> Error) = match purpose {
            Purpose::Verify => (false, Vec::new(), unreadable),
            Purpose::Sync { is_first, keys } => (is_first, keys, |error| error),
        };
        let sink = env.sink().map_err(blame)?;
        let mut phase = Phase { target: job.phases[env.phase].target.clone(), ..Phase::default() };
        let mut opened = Vec::new();
        for (env, own) in phases.iter().map(|&index| (env_of(index), &job.phases[index])) {
            check_target(&env, own, &*sink)?;
            phase.before.extend(own.before.iter().cloned());
            phase.after.extend(own.after.iter().cloned());
            if own.source.is_some() || own.mappings().next().is_some() {
                opened.push(open_inputs(&env, own, is_first).map_err(blame)?);
            } else if opened.is_empty() {
                phase.before.append(&mut phase.after);
            }
        }
        let mut settings = job.settings.clone();
        settings.mode = settings.mode.filter(|mode| is_first || *mode != Mode::Replace);
        let bind_all = |target: Target| -> Result<Vec<Flows>> {
            let mut unknown = Vec::new();
            let flows = opened.iter().map(|inputs| bind(inputs, &settings, target)).map(|flows| match flows {
                // Each label that is asked for need be in only one of the phases.
                Err(error) if error.message.starts_with("unknown label") && unknown.len() + 1 < opened.len() => {
                    unknown.push(error);
                    Ok(Flows::default())
                }
                flows => flows,
            });
            flows.collect()
        };
        if is_first && !phase.before.is_empty() {
            opened.iter().try_for_each(|inputs| flow::check(inputs, &settings, &*sink, None))?;
            before::run(&env, &*sink, &phase.before)?;
        }

        let traits = sink.traits();
        let mut stored = env.retry(|| sink.describe()).map_err(blame)?;
        let mut bound = bind_all(Target::of(&*sink, &stored))?;
        if !traits.graph && traits.delivery == Delivery::Direct {
            // Only a plan tells which columns are text there, and so must be read as they were written.
            let mut planned = Vec::new();
            for (inputs, flows) in opened.iter().zip(&bound) {
                let loads = plan(&env, inputs, flows, &*sink, Vec::new())?.plan.loads;
                planned.extend(loads.into_iter().map(|load| load.table));
            }
            bound = bind_all(Target::Rows(&planned))?;
        }
        let (mut inputs, mut flows) = (Inputs::default(), Flows::default());
        inputs.keys = keys;
        for (mut more_inputs, more) in opened.into_iter().zip(bound) {
            flows.append(more, inputs.all.len());
            inputs.all.append(&mut more_inputs.all);
        }
        find_empty_labels(&env, &flows, &*sink, &mut stored)?;
        Ok(Self { env, phase, sink, traits, stored, inputs, flows })
    }

    /// The flows that can give rows to a label.
    pub fn feeding<'s>(&'s self, name: &'s Name) -> impl Iterator<Item = &'s Flow> + Clone {
        self.flows.all.iter().filter(move |flow| flow.can_feed(name))
    }

    /// A label as the target has it.
    pub fn stored(&self, name: &Name) -> Option<&Table> {
        self.stored.iter().find(|table| table.role == name.role && table.name == *name.label)
    }

    /// Whether the target is a graph that has no element of a label, or is about to lose them all.
    pub fn lacks(&self, name: &Name) -> Result<bool> {
        match self.stored(name).filter(|_| self.feeding(name).all(|flow| flow.mode != Mode::Replace)) {
            Some(table) if self.traits.graph => is_empty(&self.env, &*self.sink, table),
            _ => Ok(self.traits.graph),
        }
    }

    /// Refuses mappings whose rows cannot be written again without harm.
    pub fn check_repeatable(&self, command: &str) -> Result<()> {
        if !self.traits.graph && self.traits.delivery != Delivery::Direct {
            let error =
                Error::usage(format!("{} is written whole, so {command} cannot change rows", self.phase.target));
            return Err(error.help("write it anew with `copy` or `run`").in_job(self.env.job_path("target")));
        }
        self.flows.all.iter().find(|flow| !flow.mapping.update.is_empty()).map_or(Ok(()), |flow| {
            let error =
                Error::usage(format!("{command} writes a row's own values, and cannot combine them with others"));
            Err(flow.blame(error.help("combine the rows in a `query`, and remove `update`"), ".update"))
        })
    }

    /// Calls `attempt` with the rules that the target has stored. If it meets a label that has none, surveys the
    /// input as a load would, and calls it again.
    pub fn with_rules<'s, T>(&'s self, attempt: impl Fn(&Reading<'s>) -> Result<T>) -> Result<(Reading<'s>, T)> {
        let Self { env, inputs, flows, sink, stored, .. } = self;
        let reading = |graph, is_surveyed| Reading {
            scope: self,
            graph,
            done: AtomicU64::new(0),
            uncertain: Mutex::default(),
            is_surveyed,
            needs_survey: AtomicBool::new(false),
        };
        if !self.traits.graph || flows.all.iter().all(|flow| flow.mode != Mode::Replace) {
            let graph = self.traits.graph.then(|| Graph::unsurveyed(env, inputs, flows, &**sink, stored));
            let first = reading(graph.transpose()?, false);
            let outcome = attempt(&first);
            if !first.needs_survey.load(Ordering::Relaxed) {
                return outcome.map(|outcome| (first, outcome));
            }
        }
        let second = reading(Some(survey(env, inputs, flows, &**sink, stored, false)?.graph.only_rules()), true);
        attempt(&second).map(|outcome| (second, outcome))
    }
}

fn open_inputs(env: &Env, phase: &Phase, may_replace: bool) -> Result<Inputs> {
    let mut inputs = Inputs::open(env, phase)?;
    if inputs.is_endless() {
        let error = Error::usage("a stream that never ends cannot be compared");
        return Err(error.help("to read only what is there now, add ?stop=latest").in_job(env.job_path("source")));
    }
    for mapping in inputs.requests.iter_mut().map(|request| &mut request.mapping) {
        if mapping.mode == Some(Mode::Replace) && !may_replace {
            mapping.mode = Some(Mode::Upsert);
        }
    }
    Ok(inputs)
}

impl<'s> Reading<'s> {
    /// Reads the source. `note` gets its rows as the target would, each with what it says about its element, and
    /// gives back those that may get a mark.
    pub fn source(&self, note: impl Fn(Piece, &[Kind]) -> Result<Piece> + Sync) -> Result<Side<'s>> {
        let Scope { env, inputs, flows, .. } = self.scope;
        Side::read(env, inputs, flows, &self.done, |pieces, aside| {
            let mut kept = Vec::new();
            for mut piece in pieces.into_iter().filter(|piece| piece.len() > 0) {
                self.require_rules(&piece.name)?;
                self.spell(&mut piece, aside)?;
                let kinds = self.kinds(&piece);
                kept.push(note(piece, &kinds)?);
            }
            for reject in &aside.rejects {
                match rejected::element(flows, self.graph.as_ref(), reject)? {
                    Some(piece) => drop(note(piece, &[Kind::Spared])?),
                    None => {
                        let flow = &flows.all[reject.flow];
                        let label = if flow.mixes_labels() { "" } else { &flow.label };
                        self.uncertain.lock().insert(Name::new(flow.role, label));
                    }
                }
            }
            Ok(kept)
        })
    }

    /// Ends this attempt if only a survey can tell how a label is stored.
    pub fn require_rules(&self, name: &Name) -> Result<()> {
        if self.is_surveyed || self.graph.as_ref().is_none_or(|graph| graph.has_rules(name)) {
            return Ok(());
        }
        self.needs_survey.store(true, Ordering::Relaxed);
        Err(Error::interrupted())
    }

    /// Gives rows the ids, keys and types that the target stores.
    pub fn spell(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        self.graph.iter().try_for_each(|graph| graph.spell(piece, aside))
    }

    /// What each row of the source says about its element.
    pub fn kinds(&self, piece: &Piece) -> Vec<Kind> {
        let kind = |deletes| if deletes { Kind::Deleted } else { Kind::Given };
        let all_delete = self.scope.flows.all[piece.flow].mode == Mode::Delete;
        match piece.get(column::OP).filter(|_| !all_delete) {
            Some((ops, _)) => ops.as_string::<i32>().iter().map(|op| kind(op == Some(DELETE))).collect(),
            None => vec![kind(all_delete); piece.len()],
        }
    }

    /// Whether a rejected row can be any element of this label, so that none is known to be gone.
    pub fn is_uncertain(&self, role: Role, label: &str) -> bool {
        let uncertain = self.uncertain.lock();
        [label, ""].iter().any(|label| uncertain.contains(&Name::new(role, label)))
    }
}
