//! Questions about a job that write nothing: its plan, its implied mappings, and what its source holds.

use graphferry_job::{Job, Label, Mapping, Phase};
use graphferry_model::{Error, ErrorKind, Result, Role, Table};

use crate::census::{Census, empty_pieces};
use crate::env::{Env, PREVIEW};
use crate::flow::{Flow, Flows, Target, bind, conventions, relations};
use crate::input::Inputs;
use crate::load::stream;
use crate::plan::check_target;
use crate::read::{Pass, Position};
use crate::snapshot::Snapshot;
use crate::state::DeadLetters;
use crate::{Activity, Counts, Host, PhasePlan, Progress};

/// Calls `each` for every phase, with a temporary folder in place of a run's.
fn each_phase<T>(job: &Job, host: &Host, each: impl Fn(&Env, &Phase) -> Result<T>) -> Result<Vec<T>> {
    let scratch = tempfile::tempdir().map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
    let each = |(index, phase): (usize, &Phase)| {
        host.monitor.progress(Progress {
            activity: Activity::Opening,
            done: 0,
            total: None,
            counts: Counts::default(),
        });
        each(&Env { host, job, run: PREVIEW, phase: index, dir: scratch.path().join(index.to_string()) }, phase)
    };
    job.phases.iter().enumerate().map(each).collect()
}

/// Checks a job against both ends and says what it would do.
pub fn plan(job: &Job, host: &Host) -> Result<Vec<PhasePlan>> {
    Snapshot::of(job, host)?;
    each_phase(job, host, |env, phase| {
        if env.phase > 0 {
            check(env)?;
        } else {
            DeadLetters::open(Env { dir: env.dir.clone(), ..*env })?;
        }
        let sink = env.sink()?;
        check_target(env, phase, &*sink)?;
        let planned = Inputs::open(env, phase).and_then(|inputs| {
            let is_foreseen = phase.before.is_empty() || crate::plan::foresee(env, phase, &*sink)?;
            let stored = env.retry(|| sink.describe())?;
            let mut flows = bind(&inputs, env.settings(), Target::of(&*sink, &stored))?;
            if stream::is_followed(env, &inputs, &*sink)? {
                stream::take_sample(env, &inputs, &mut flows)?;
            }
            let mut summary = crate::plan::plan(env, &inputs, &flows, &*sink, stored)?.plan.summary;
            if !is_foreseen {
                summary.notes.push("this is the plan for the target as it is now; `before` may change it".to_owned());
            }
            Ok(summary)
        });
        let builds_on_earlier =
            reads_earlier_output(env) || job.phases[..env.phase].iter().any(|earlier| earlier.target == phase.target);
        match planned {
            Err(error) if builds_on_earlier && error.kind == ErrorKind::Usage => {
                let notes = vec![format!(
                    "this phase can be planned only once those before it have run; as things are: {error}"
                )];
                Ok(PhasePlan { target: phase.target.to_string(), notes, ..PhasePlan::default() })
            }
            planned => planned,
        }
    })
}

/// Checks a later phase as far as that can be done before the earlier ones have run.
pub(crate) fn check(env: &Env) -> Result<()> {
    let phase = &env.job.phases[env.phase];
    let sink = env.sink()?;
    check_target(env, phase, &*sink)?;
    if !reads_earlier_output(env) {
        // Mappings that conform create no label, so only statements change the schema. A wrong one fails in its own phase.
        let so_far = &env.job.phases[..=env.phase];
        let conforms = |other: &Phase| {
            other.target == phase.target
                && other.after.is_empty()
                && other.mappings().all(|(.., it)| it.conform.is_some())
        };
        let statements: Vec<String> = so_far.iter().flat_map(|phase| phase.before.clone()).collect();
        let is_foreseen = so_far.iter().all(conforms) && sink.foresee(&statements).unwrap_or(false);
        let foreseen = is_foreseen.then(|| env.retry(|| sink.describe())).transpose()?;
        crate::flow::check(&Inputs::open(env, phase)?, env.settings(), &*sink, foreseen.as_deref())?;
    }
    Ok(())
}

/// Whether a phase names, for reading, a place that an earlier one writes, or one in or around it.
fn reads_earlier_output(env: &Env) -> bool {
    fn place(url: &str) -> &str {
        url.split(['?', '*']).next().unwrap_or(url).trim_start_matches("./")
    }
    let phase = &env.job.phases[env.phase];
    let tables = phase.mappings().filter_map(|(_, _, mapping)| mapping.table.as_deref());
    let mut read = phase.sources().map(|source| place(&source.url)).chain(tables.map(place));
    let written: Vec<&str> = env.job.phases[..env.phase].iter().map(|earlier| place(&earlier.target.url)).collect();
    read.any(|read| written.iter().any(|written| written.starts_with(read) || read.starts_with(written)))
}

/// The job with the mappings spelled out that it would otherwise infer for a graph. Opens no target.
pub fn draft(job: &Job, host: &Host) -> Result<Job> {
    let phases = each_phase(job, host, |env, phase| {
        let inputs = Inputs::open(env, phase)?;
        inputs.notes().for_each(|note| host.monitor.note(&note));
        let mut drafted = Phase { vertices: Vec::new(), edges: Vec::new(), tables: Vec::new(), ..phase.clone() };
        let tables = &inputs.all[0].catalog.tables;
        let (implied, notes) = relations::implied(tables);
        notes.iter().for_each(|note| host.monitor.note(note));
        for relations::Implied { table, role, mapping } in implied {
            let table = &tables[table];
            let mut mapping = Mapping { table: Some(table.name.clone()), ..mapping };
            let role = role.unwrap_or_else(|| {
                // A draft is for editing, so a guess that is said aloud serves better than an error.
                let id = table.column("id").or(table.columns.first());
                mapping.id = id.map(|id| graphferry_job::Columns(vec![id.name.clone()]));
                host.monitor.note(&format!(
                    "`{}` has no key, and no id or ends that are named as such: check its mapping",
                    table.name
                ));
                Role::Vertices
            });
            let list = if role == Role::Edges { &mut drafted.edges } else { &mut drafted.vertices };
            list.push(conventions::complete(&mapping, role, table)?);
        }
        if let [Mapping { label: only @ Some(Label::Fixed(_)), .. }] = drafted.vertices.as_slice() {
            let ends = drafted.edges.iter_mut().flat_map(|edges| [&mut edges.from, &mut edges.to]).flatten();
            ends.filter(|end| end.label.is_none()).for_each(|end| end.label.clone_from(only));
        }
        Ok(drafted)
    })?;
    Ok(Job { phases, ..job.clone() })
}

/// The tables that a job would read, as its sources describe them. Opens no target.
pub fn tables(job: &Job, host: &Host) -> Result<Vec<Table>> {
    let read = |inputs: Inputs| inputs.requests.iter().map(|request| inputs.table(request).clone()).collect::<Vec<_>>();
    Ok(each_phase(job, host, |env, phase| Inputs::open(env, phase).map(read))?.concat())
}

/// The tables and labels in the source of a job, with their counts.
pub fn inspect(job: &Job, host: &Host) -> Result<Vec<Table>> {
    let tables = each_phase(job, host, |env, phase| {
        let inputs = Inputs::open(env, phase)?;
        inputs.notes().for_each(|note| host.monitor.note(&note));
        let mut tables = Vec::new();
        let (mixed, single): (Vec<_>, Vec<_>) = inputs.requests.iter().cloned().partition(|request| {
            let table = inputs.table(request);
            table.role != Role::Rows && table.column(graphferry_model::column::LABEL).is_some()
        });
        let mut inputs = inputs;
        inputs.requests = mixed;
        if !inputs.requests.is_empty() {
            let flows = bind(&inputs, env.settings(), Target::NEW_GRAPH)?;
            for (name, seen) in count(env, &inputs, &flows)?.in_order() {
                tables.push(Table {
                    rows: Some(seen.rows),
                    ..Table::new(&*name.label, name.role, seen.columns(&flows, &[], |_| false))
                });
            }
        }
        let labels = &env.settings().labels;
        let is_asked = |table: &Table| labels.is_empty() || labels.iter().any(|label| label == table.label());
        for request in single {
            let table = inputs.table(&request).clone();
            if !is_asked(&table) {
                continue;
            }
            inputs.requests = vec![request];
            let counted = || -> Result<u64> {
                let flows = bind(&inputs, &graphferry_job::Settings::default(), Target::Rows(&[]))?;
                Ok(count(env, &inputs, &flows)?.labels.values().map(|seen| seen.rows).sum())
            };
            let rows = Some(table.rows.map_or_else(counted, Ok)?);
            tables.push(Table {
                name: table.label().to_owned(),
                label: None,
                role: conventions::role(&table).unwrap_or_default(),
                rows,
                ..table
            });
        }
        tables.sort_by_key(|table| table.role);
        Ok(tables)
    })?;
    Ok(tables.concat())
}

fn count(env: &Env, inputs: &Inputs, flows: &Flows) -> Result<Census> {
    let mut census = Census::default();
    empty_pieces(flows, |_| true)?.iter().try_for_each(|piece| census.observe(piece))?;
    Pass::new(env, inputs, flows, |_: &Flow| true).run(
        Position::default(),
        |pieces, _| Ok(pieces),
        |item| {
            census.set_aside(&item.aside);
            item.value.iter().try_for_each(|piece| census.observe(piece))
        },
    )?;
    if let Some(first) = census.first_rejects.first() {
        env.host
            .monitor
            .note(&format!("{} rows cannot be read and are not counted, the first at {first}", census.rejected));
    }
    Ok(census)
}
