//! Works out what a phase writes, and checks that with its target.

mod dividing;
mod label;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use graphferry_connector::{Delivery, Load, Sink, SinkPlan, Split};
use graphferry_job::{Mapping, Phase};
use graphferry_model::{EdgeKey, Error, ErrorKind, IdRule, Link, Mode, Place, Result, Role, Table, column};
use serde::{Deserialize, Serialize};

use self::dividing::is_divisible;
pub use self::dividing::obstacle_to_tasks;
use self::label::{Label, check_widening, describe_label};
use crate::census::{Census, empty_pieces};
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::graph::{Graph, Surveyed, survey};
use crate::input::Inputs;
use crate::rows::Name;
use crate::{PhasePlan, PlannedTable};

/// How long it is worth looking whether labels are empty: for each row to load, and if the rows are not counted.
const PATIENCE_PER_ROW: Duration = Duration::from_micros(5);
const PATIENCE: Duration = Duration::from_secs(3);

/// The decisions of a phase. They are stored, so that a resume neither repeats nor changes them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    /// What each source held.
    pub inputs: Vec<PlannedInput>,
    /// The flows, for a replay of their rejects.
    pub flows: Vec<PlannedFlow>,
    /// The labels that the target had before the run.
    pub stored: Vec<Table>,
    /// How many rows the survey found fit for the target; zero if there was none.
    pub surveyed_rows: u64,
    /// What the sink writes.
    pub loads: Vec<Load>,
    /// How the engine treats each load.
    pub methods: Vec<Method>,
    /// The plan, for a person to read.
    #[serde(default)]
    pub summary: PhasePlan,
}

/// What a source held.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedInput {
    /// The version of each of its parts.
    pub versions: BTreeMap<String, String>,
    /// Its splits, which a live source might cut differently the next time.
    pub splits: Vec<Split>,
}

/// A flow, with all that is needed to bind it again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlannedFlow {
    /// What its rows become.
    pub role: Role,
    /// Its mapping, with nothing left out.
    pub mapping: Mapping,
    /// Its table.
    pub table: Table,
}

/// How the engine treats a load.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Method {
    /// A batch can be sent again when its answer is lost.
    pub repeatable: bool,
    /// Its rows are merged with each other and the stored ones before the sink sees them.
    pub merged: bool,
    /// No element of it comes twice, so its rows can be written in any order.
    #[serde(default)]
    pub distinct: bool,
}

/// A plan that has passed.
pub struct Planned<'a> {
    /// The decisions.
    pub plan: Plan,
    /// What the survey learnt, if the target is a graph.
    pub graph: Option<Graph<'a>>,
}

/// Refuses a phase that its target cannot run, whatever the data.
pub fn check_target(env: &Env, phase: &Phase, sink: &dyn Sink) -> Result<()> {
    let key =
        [("before", &phase.before), ("after", &phase.after)].into_iter().find(|(_, statements)| !statements.is_empty());
    match key.filter(|_| !sink.traits().statements) {
        Some((key, _)) => Err(Error::usage(format!("{} runs no statements", phase.target)).in_job(env.job_path(key))),
        None => Ok(()),
    }
}

/// Has the sink take the phase's `before` as done, and says whether it does.
pub fn foresee(env: &Env, phase: &Phase, sink: &dyn Sink) -> Result<bool> {
    env.retry(|| sink.foresee(&phase.before)).map_err(|error| match &error.place {
        Some(Place::Job(index)) => Error { place: Some(Place::Job(env.job_path(&format!("before{index}")))), ..error },
        _ => error,
    })
}

/// Plans a phase whose target holds the `stored` labels.
pub fn plan<'a>(
    env: &'a Env<'a>,
    inputs: &Inputs,
    flows: &'a Flows,
    sink: &dyn Sink,
    mut stored: Vec<Table>,
) -> Result<Planned<'a>> {
    let traits = sink.traits();
    find_empty_labels(env, flows, sink, &mut stored)?;
    let mut notes: Vec<String> = inputs.notes().chain(flows.notes.iter().cloned()).collect();
    let (graph, census) = if traits.graph {
        let Surveyed { graph, census, notes: decided } = survey(env, inputs, flows, sink, &stored, false)?;
        notes.extend(decided);
        (Some(graph), census)
    } else {
        (None, plain_census(flows)?)
    };
    let is_stream = inputs.sample().is_some();
    if !is_stream && !inputs.is_excerpt {
        check_label_filter(env, &census, flows)?;
    }

    let surveyed_rows: u64 = census.labels.values().map(|seen| seen.rows).sum();
    let patience = if census.declared { PATIENCE } else { PATIENCE_PER_ROW.mul_f64(surveyed_rows as f64) };
    let deadline = Some(Instant::now() + patience);
    let rewritten = traits.rewrites();
    let mut loads = Vec::new();
    let mut merged = Vec::new();
    let mut distinct = Vec::new();
    let mut tables = Vec::new();
    for (name, seen) in census.in_order() {
        let feeding: Vec<&Flow> = seen.flows.keys().map(|&flow| &flows.all[flow]).collect();
        let mut load = load_of(name, &feeding)?;
        // A comparison has resolved the rows that delete, and sends its deletes apart.
        load.deletes &= !inputs.is_excerpt;
        let before = graph.as_ref().and_then(|graph| graph.rules.stored(name));
        match &graph {
            Some(graph) => {
                // Without rows, nothing says what a new label links or goes by, or what type its ids have.
                let is_linked = |flow| traits.multi_label || !graph.declared_links(flow).is_empty();
                let is_declared = feeding.iter().all(|flow| flow.key.is_some() && is_linked(flow));
                let is_blank = name.role == Role::Edges && !is_declared
                    || seen.stubs.is_none() && feeding.iter().all(|flow| flow.is_blank());
                if is_blank && seen.rows == 0 && before.is_none() {
                    notes.extend((!is_stream).then(|| format!("`{}` gets no rows, so it is not created", name.label)));
                    continue;
                }
                describe_label(
                    &mut load,
                    &Label { graph, flows, feeding: &feeding, seen, before, rewritten, is_stream },
                    &mut notes,
                )?;
                notes.extend(left_behind(&load.table, sink).filter(|_| !rewritten && load.mode != Mode::Delete));
                let sees_repeats = feeding.iter().map(|flow| graph.sees_repeats(inputs, flow, name));
                distinct.push(!seen.repeats && !sees_repeats.collect::<Result<Vec<_>>>()?.contains(&false));
                load.table.rows = (!census.declared).then_some(seen.rows);
                if sink.has_own_ids() {
                    load.distinct = !seen.repeats && seen.stubs.is_none() && !load.deletes;
                    load.shares = if name.role == Role::Vertices { graph.sharers(&name.label) } else { Vec::new() };
                }
                if is_stream {
                    // What holds for a sample does not for the rows after it.
                    (load.fresh, load.distinct, load.table.rows) = (false, false, None);
                    let stored = before.iter().flat_map(|table| &table.links);
                    let whole = stored.filter(|link| link.from.is_some() && link.to.is_some());
                    let links: BTreeSet<&Link> = load.table.links.iter().chain(whole).collect();
                    load.table.links = links.into_iter().cloned().collect();
                } else if load.mode == Mode::Upsert && !load.partial && before.is_some_and(|table| table.rows.is_none())
                {
                    load.fresh = env.retry(|| sink.is_empty(name.role, &name.label, deadline))?;
                }
            }
            None => {
                load.table.columns = seen.columns(flows, &[], |_| false);
                set_row_key(&mut load, &feeding)?;
                if feeding.iter().any(|flow| flows.has_ids_per_label(flow)) {
                    load.table.ids = IdRule::PerLabel;
                }
                load.table.rows = feeding.iter().map(|flow| flow.table.rows.filter(|_| flow.keeps_every_row())).sum();
            }
        }
        if rewritten {
            check_widening(sink, &load.table, seen, before)
                .map_err(|error| feeding.iter().take(1).fold(error, |error, flow| flow.blame(error, ".types")))?;
        }
        let occupied = before.is_some_and(|table| table.rows != Some(0));
        let partial = seen.repeats || seen.stubs.is_some() || load.deletes || load.mode == Mode::Delete;
        // Only a merge can tell that nothing changes.
        let may_stay_empty = before.is_some() && seen.rows == 0 && load.mode != Mode::Replace;
        merged.push(rewritten && (occupied || partial || may_stay_empty));
        let sources = feeding.iter().map(|flow| flow.table.name.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        let (exists, feeds) = (before.is_some(), feeding.iter().map(|flow| flow.feed()).collect());
        let mut likely_links = seen.likely_links.clone();
        likely_links
            .extend(feeding.iter().filter(|_| load.table.links.is_empty()).filter_map(|flow| flow.stated_link()));
        let likely_links = likely_links.into_iter().collect();
        tables.push(PlannedTable { table: Table::default(), mode: load.mode, exists, sources, feeds, likely_links });
        loads.push(load);
    }
    if traits.delivery == Delivery::Direct
        && loads.iter().any(|load| load.mode == Mode::Replace)
        && let Some(target) = env.retry(|| sink.store())?
    {
        check_replaced_are_not_read(inputs, flows, &loads, sink, &target)?;
    }
    if rewritten {
        for Table { name, .. } in bystanders(&stored, &loads, |load| load.mode == Mode::Replace) {
            notes.push(format!("edges of `{name}` stay, also those whose vertex is not among the new ones"));
        }
        for table in bystanders(&stored, &loads, |load| load.deletes || load.mode == Mode::Delete) {
            notes.push(format!("edges of `{}` are removed with the vertices that they join", table.name));
            loads.push(Load { table: table.clone(), ..Load::default() });
            merged.push(true);
        }
    }

    let sink_plan = match env.retry(|| sink.plan(&loads)) {
        Err(error) if error.kind == ErrorKind::Usage && env.skipped_statements() => {
            let note = format!("unless `before` changes the target, the run is refused: {}", error.message);
            SinkPlan { tables: Vec::new(), notes: vec![note] }
        }
        planned => planned.map_err(|error| error.in_job(env.job_path("target")))?,
    };
    notes.extend(sink_plan.notes);
    let mut methods = Vec::new();
    for ((load, table_plan), merged) in loads.iter_mut().zip(sink_plan.tables).zip(merged) {
        load.table.columns.iter_mut().zip(table_plan.types).for_each(|(column, ty)| column.ty = ty);
        let distinct = distinct.get(methods.len()) == Some(&true);
        methods.push(Method { repeatable: table_plan.repeatable, merged, distinct });
    }
    tables.iter_mut().zip(&loads).for_each(|(planned, load)| planned.table = load.table.clone());

    let summary = PhasePlan {
        target: env.job.phases[env.phase].target.to_string(),
        keeps_rows: traits.graph || traits.delivery == Delivery::Direct,
        divisible: tables.iter().all(|table| table.exists) && is_divisible(env, flows, sink, &loads, &methods),
        tables,
        rejected: census.rejected,
        first_rejects: census.first_rejects,
        reasons: census.reasons,
        notes,
    };
    let inputs = inputs
        .all
        .iter()
        .map(|input| PlannedInput { versions: input.catalog.versions.clone(), splits: input.catalog.splits.clone() });
    let planned_flow =
        |flow: &Flow| PlannedFlow { role: flow.role, mapping: flow.restated(), table: flow.table.clone() };
    let plan = Plan {
        inputs: inputs.collect(),
        flows: flows.all.iter().map(planned_flow).collect(),
        stored,
        surveyed_rows,
        loads,
        methods,
        summary,
    };
    Ok(Planned { plan, graph })
}

impl Plan {
    /// The name of each load.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.loads.iter().map(|load| Name::new(load.table.role, &load.table.name))
    }

    /// Takes up the sources where an interrupted run left them, unless they have changed.
    pub fn adopt(&self, inputs: &mut Inputs) -> Result<()> {
        for (planned, input) in self.inputs.iter().zip(&mut inputs.all) {
            let (then, now) = (&planned.versions, &input.catalog.versions);
            if let Some(name) = then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name)) {
                let what = match (then.contains_key(name), now.contains_key(name)) {
                    (true, true) => "has changed",
                    (true, false) => "has gone",
                    _ => "has appeared",
                };
                return Err(Error::usage(format!("cannot resume: {name} {what} since the run began"))
                    .help("run the job again from its start"));
            }
            input.catalog.splits.clone_from(&planned.splits);
        }
        Ok(())
    }
}

/// Names what a label had at a store of another kind, and cannot have at this one.
fn left_behind(table: &Table, sink: &dyn Sink) -> Option<String> {
    let foreign = table.native.iter().filter(|(scheme, _)| *scheme != sink.scheme());
    let listed = foreign.filter_map(|(_, native)| native.get("particulars")?.as_array()).flatten();
    let lost: Vec<&str> = listed.filter_map(serde_json::Value::as_str).collect();
    (!lost.is_empty()).then(|| format!("of `{}`, the target cannot hold: {}", table.name, lost.join("; ")))
}

/// Finds out which stored labels are empty, where that decides their key.
pub fn find_empty_labels(env: &Env, flows: &Flows, sink: &dyn Sink, stored: &mut [Table]) -> Result<()> {
    for table in stored.iter_mut().filter(|table| table.rows.is_none() && has_open_key(table, flows)) {
        table.rows = env.retry(|| sink.is_empty(table.role, &table.name, None))?.then_some(0);
    }
    Ok(())
}

/// Whether the survey may choose the key of a stored label, as it does only for an empty one.
fn has_open_key(table: &Table, flows: &Flows) -> bool {
    let feeds = |flow: &&Flow| flow.role == Role::Edges && (flow.mixes_labels() || *flow.name().label == table.name);
    let leaves_open = |flow: &Flow| flow.key.is_none() && flow.mode != Mode::Replace;
    table.role == Role::Edges && table.key.is_none() && flows.all.iter().filter(feeds).any(leaves_open)
}

/// Refuses to empty a label before its own rows have been read.
fn check_replaced_are_not_read(
    inputs: &Inputs,
    flows: &Flows,
    loads: &[Load],
    sink: &dyn Sink,
    target: &str,
) -> Result<()> {
    let emptied = loads.iter().filter(|load| load.mode == Mode::Replace).map(|load| sink.destination(load));
    let emptied = emptied.collect::<Result<Vec<_>>>()?;
    for flow in flows.all.iter().filter(|flow| inputs.all[flow.source.0].catalog.store.as_deref() == Some(target)) {
        if let Some(name) = emptied.iter().find(|name| flow.mapping.query.is_some() || flow.table.name == **name) {
            let message = format!("the source is the target, so `replace` would empty `{name}` before it is read");
            return Err(flow.blame(Error::usage(message).help("copy it to a bundle first, and load that"), ".mode"));
        }
    }
    Ok(())
}

/// The tables of a target that holds plain rows, which need no survey.
fn plain_census(flows: &Flows) -> Result<Census> {
    let mut census = Census::default();
    empty_pieces(flows, |_| true)?.iter().try_for_each(|piece| census.observe(piece))?;
    Ok(census)
}

/// Says which columns identify a plain row. The keys of several tables can overlap, so only a single one is inherited.
fn set_row_key(load: &mut Load, feeding: &[&Flow]) -> Result<()> {
    let stated = feeding.iter().find_map(|flow| flow.stated_row_key().transpose()).transpose()?;
    let inherited = || if let [only] = feeding { only.inherited_row_key() } else { None };
    load.key_is_inherited = stated.is_none();
    load.table.key = feeding.iter().find_map(|flow| flow.key.clone()).filter(|key| matches!(key, EdgeKey::Columns(_)));
    load.table.primary_key = stated.or_else(inherited).unwrap_or_default();
    Ok(())
}

/// Refuses a label that was asked for and that no row has, where only the survey can tell.
fn check_label_filter(env: &Env, census: &Census, flows: &Flows) -> Result<()> {
    let is_seen = |label: &&String| census.labels.keys().any(|name| *name.label == **label);
    match env
        .settings()
        .labels
        .iter()
        .find(|label| !is_seen(label))
        .filter(|_| flows.all.iter().any(Flow::mixes_labels))
    {
        Some(label) => Err(Error::unknown("label", label, census.left_out.iter())),
        None => Ok(()),
    }
}

/// What the job says about a table, without its columns.
fn load_of(name: &Name, feeding: &[&Flow]) -> Result<Load> {
    let mut load = Load { table: Table::new(&*name.label, name.role, Vec::new()), ..Load::default() };
    load.mode = feeding.first().map(|flow| flow.mode).unwrap_or_default();
    for flow in feeding {
        if flow.mode != load.mode || flow.mapping.update != feeding[0].mapping.update {
            let error = Error::usage(format!("the mappings of `{}` differ in `mode` or `update`", name.label));
            return Err(flow.blame(error.help("make them the same, or put them in separate `phases`"), ".mode"));
        }
        let Mapping { update, options, ttl, indexes, .. } = &flow.mapping;
        load.update.clone_from(update);
        load.options.extend(options.clone());
        load.deletes |= flow.gives(column::OP) && flow.mode != Mode::Delete;
        let inherits = flow.table.role == name.role && !flow.mixes_labels();
        let has = |properties: &[String]| properties.iter().all(|property| flow.gives(property));
        let own_ttl = flow.table.ttl.as_ref().filter(|ttl| inherits && has(ttl.from.as_slice()));
        if inherits && load.table.native.is_empty() {
            load.table.native.clone_from(&flow.table.native);
        }
        load.table.ttl = ttl.as_ref().or(load.table.ttl.as_ref()).or(own_ttl).cloned();
        for index in indexes.iter().chain(flow.table.indexes.iter().filter(|index| inherits && has(&index.properties)))
        {
            if !load.table.indexes.iter().any(|known| known.name == index.name) {
                load.table.indexes.push(index.clone());
            }
        }
    }
    Ok(load)
}

/// The stored edge labels that the job does not load, but that join vertices of a load that `removes` some.
fn bystanders<'a>(stored: &'a [Table], loads: &[Load], removes: impl Fn(&Load) -> bool) -> Vec<&'a Table> {
    let removing = loads.iter().filter(|load| load.table.role == Role::Vertices && removes(load));
    let deleted: Vec<&String> = removing.map(|load| &load.table.name).collect();
    let is_loaded =
        |table: &Table| loads.iter().any(|load| load.table.role == table.role && load.table.name == table.name);
    let is_hit = |link: &Link| {
        [&link.from, &link.to]
            .iter()
            .any(|end| end.as_ref().map_or(!deleted.is_empty(), |label| deleted.contains(&label)))
    };
    stored.iter().filter(|table| table.links.iter().any(is_hit) && !is_loaded(table)).collect()
}
