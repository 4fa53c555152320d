//! Works out what a phase writes, and checks that with its target.

use std::collections::{BTreeMap, BTreeSet};

use graphferry_connector::{Delivery, Load, Sink, Split};
use graphferry_job::{Mapping, Phase};
use graphferry_model::{Column, EdgeKey, Error, IdRule, Link, Mode, Result, Role, Table, Type, column};
use serde::{Deserialize, Serialize};

use crate::census::{Census, Seen, empty_pieces, is_beyond_double};
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::graph::{Graph, Surveyed, survey};
use crate::input::Inputs;
use crate::rows::Name;
use crate::{PhasePlan, PlannedTable};

/// The reserved columns that a graph is given, in their order.
const GRAPH_COLUMNS: [&str; 6] =
    [column::ID, column::FROM, column::TO, column::FROM_LABEL, column::TO_LABEL, column::KEY];

/// The decisions of a phase. They are stored, so that a resume neither repeats nor changes them.
#[derive(Debug, Serialize, Deserialize)]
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
}

/// What a source held.
#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedInput {
    /// The version of each of its parts.
    pub versions: BTreeMap<String, String>,
    /// Its splits, which a live source might cut differently the next time.
    pub splits: Vec<Split>,
}

/// A flow, with all that is needed to bind it again.
#[derive(Debug, Serialize, Deserialize)]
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
}

/// A plan that has passed.
pub struct Planned<'a> {
    /// The decisions.
    pub plan: Plan,
    /// What the survey learnt, if the target is a graph.
    pub graph: Option<Graph<'a>>,
    /// The plan, for a person to read.
    pub summary: PhasePlan,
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

/// Plans a phase whose target holds the `stored` labels.
pub fn plan<'a>(
    env: &'a Env<'a>,
    inputs: &Inputs,
    flows: &'a Flows,
    sink: &dyn Sink,
    stored: Vec<Table>,
) -> Result<Planned<'a>> {
    let traits = sink.traits();
    let mut notes: Vec<String> = inputs.notes().chain(flows.notes.iter().cloned()).collect();
    let (graph, census) = if traits.graph {
        let Surveyed { graph, census, notes: decided } = survey(env, inputs, flows, sink, &stored)?;
        notes.extend(decided);
        (Some(graph), census)
    } else {
        (None, plain_census(flows)?)
    };
    check_label_filter(env, &census, flows)?;

    let rewritten = traits.graph && traits.delivery == Delivery::Staged;
    let mut loads = Vec::new();
    let mut merged = Vec::new();
    let mut tables = Vec::new();
    for (name, seen) in census.in_order() {
        let feeding: Vec<&Flow> = seen.flows.keys().map(|&flow| &flows.all[flow]).collect();
        let mut load = load_of(name, &feeding)?;
        let before = graph.as_ref().and_then(|graph| graph.rules.stored(name));
        match &graph {
            Some(graph) => {
                // Without rows, nothing says what a new label links or what type its ids have.
                let is_blank =
                    name.role == Role::Edges || seen.stubs.is_none() && feeding.iter().all(|flow| flow.is_blank());
                if is_blank && seen.rows == 0 && before.is_none() {
                    continue;
                }
                describe_label(
                    &mut load,
                    &Label { graph, flows, feeding: &feeding, seen, before, rewritten },
                    &mut notes,
                )?;
            }
            None => {
                load.table.columns = seen.columns(flows, &[], |_| false);
                load.table.rows = feeding.iter().map(|flow| flow.table.rows.filter(|_| flow.keeps_every_row())).sum();
            }
        }
        if rewritten {
            check_widening(sink, &load.table, seen, before)
                .map_err(|error| feeding.iter().take(1).fold(error, |error, flow| flow.blame(error, ".types")))?;
        }
        let occupied = before.is_some_and(|table| table.rows != Some(0));
        let partial = seen.repeats || seen.stubs.is_some() || load.deletes || load.mode == Mode::Delete;
        merged.push(rewritten && (occupied || partial));
        let sources = feeding.iter().map(|flow| flow.table.name.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        tables.push(PlannedTable { table: Table::default(), mode: load.mode, exists: before.is_some(), sources });
        loads.push(load);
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

    let sink_plan = env.retry(|| sink.plan(&loads)).map_err(|error| error.in_job(env.job_path("target")))?;
    notes.extend(sink_plan.notes);
    let mut methods = Vec::new();
    for ((load, table_plan), merged) in loads.iter_mut().zip(sink_plan.tables).zip(merged) {
        load.table.columns.iter_mut().zip(table_plan.types).for_each(|(column, ty)| column.ty = ty);
        methods.push(Method { repeatable: table_plan.repeatable, merged });
    }
    tables.iter_mut().zip(&loads).for_each(|(planned, load)| planned.table = load.table.clone());

    let surveyed_rows = census.labels.values().map(|seen| seen.rows).sum();
    let target = env.job.phases[env.phase].target.to_string();
    let summary = PhasePlan { target, tables, rejected: census.rejected, first_rejects: census.first_rejects, notes };
    let inputs = inputs
        .all
        .iter()
        .map(|input| PlannedInput { versions: input.catalog.versions.clone(), splits: input.catalog.splits.clone() });
    let planned_flow = |flow: &Flow| PlannedFlow {
        role: flow.role,
        mapping: Mapping { source: None, mode: Some(flow.mode), ..flow.mapping.clone() },
        table: flow.table.clone(),
    };
    let plan = Plan {
        inputs: inputs.collect(),
        flows: flows.all.iter().map(planned_flow).collect(),
        stored,
        surveyed_rows,
        loads,
        methods,
    };
    Ok(Planned { plan, graph, summary })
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

/// The tables of a target that holds plain rows, which need no survey.
fn plain_census(flows: &Flows) -> Result<Census> {
    let mut census = Census::default();
    empty_pieces(flows, |_| true)?.iter().try_for_each(|piece| census.observe(piece))?;
    Ok(census)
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

/// All that is known of one label of a graph.
struct Label<'a> {
    graph: &'a Graph<'a>,
    flows: &'a Flows,
    feeding: &'a [&'a Flow],
    seen: &'a Seen,
    /// The label as the target has it.
    before: Option<&'a Table>,
    /// The load replaces the stored label, and so must keep what that has.
    rewritten: bool,
}

/// Fills in the columns and rules of a graph's label.
fn describe_label(load: &mut Load, label: &Label, notes: &mut Vec<String>) -> Result<()> {
    let &Label { flows, feeding, seen, before, rewritten, .. } = label;
    let blame = |error, key| feeding.iter().take(1).fold(error, |error, flow| flow.blame(error, key));
    let table = &mut load.table;
    if before.is_none() && matches!(load.mode, Mode::Update | Mode::Delete) {
        let error = Error::usage(format!("the target has no {} called `{}` to change", table.role, table.name));
        return Err(blame(error.help("check the label, or load it with `--mode upsert`"), ".label"));
    }

    if seen.stubs.is_some() && matches!(load.mode, Mode::Update | Mode::Delete) {
        let error = Error::usage(format!("edges need stub vertices of `{}`, but its mode creates none", table.name));
        return Err(blame(
            error.help("put the edges in a phase of their own, or choose another `--dangling`"),
            ".mode",
        ));
    }

    let kept = before.filter(|_| rewritten);
    let mut columns = seen.columns(flows, kept.map_or(&[], |kept| &kept.columns), |name| {
        before.is_some_and(|table| table.column(name).is_some())
    });
    let is_complete = |given: &indexmap::IndexMap<String, _>| {
        columns.iter().all(|column| column::is_reserved(&column.name) || given.contains_key(&column.name))
    };
    load.fresh = before.is_none_or(|table| table.rows == Some(0)) && seen.flows.values().all(is_complete);
    if load.mode == Mode::Delete {
        // A delete adds no property. Those that make up a key are still needed to find the element.
        columns.retain(|column| {
            column::is_reserved(&column.name) || before.is_some_and(|table| table.column(&column.name).is_some())
        });
    }
    table.columns = columns;
    table.rows = Some(seen.rows);
    if let Some(kept) = kept {
        table.ttl = table.ttl.take().or_else(|| kept.ttl.clone());
        let others = kept.indexes.iter().filter(|old| table.indexes.iter().all(|new| new.name != old.name));
        let others = others.filter(|index| index.properties.iter().all(|property| table.column(property).is_some()));
        table.indexes = others.cloned().chain(table.indexes.clone()).collect();
    }
    if table.role == Role::Vertices {
        describe_vertices(table, label).map_err(|error| blame(error, ".ids"))?;
    } else {
        describe_edges(table, label, notes);
    }
    table.columns.retain(|column| !column::is_reserved(&column.name) || GRAPH_COLUMNS.contains(&&*column.name));
    table
        .columns
        .sort_by_key(|column| GRAPH_COLUMNS.iter().position(|name| *name == column.name).unwrap_or(usize::MAX));

    let known =
        |name: &String| table.column(name).is_some() || before.is_some_and(|table| table.column(name).is_some());
    let used = load.update.keys().map(|name| (name, ".update"));
    let used = used.chain(table.indexes.iter().flat_map(|index| &index.properties).map(|name| (name, ".indexes")));
    match used
        .chain(table.ttl.iter().flat_map(|ttl| &ttl.from).map(|name| (name, ".ttl")))
        .find(|(name, _)| !known(name))
    {
        Some((name, key)) => {
            Err(blame(Error::unknown("property", name, table.properties().map(|column| &column.name)), key))
        }
        None => Ok(()),
    }
}

fn describe_vertices(table: &mut Table, label: &Label) -> Result<()> {
    table.ids = label.graph.rules.vertex_labels().get(table.name.as_str()).map_or(IdRule::Global, |label| label.rule);
    let stored_key = label.before.filter(|before| before.ids == table.ids).map(|before| before.primary_key.clone());
    let own_key =
        || label.feeding.iter().find_map(|flow| flow.id_properties()).filter(|_| table.ids == IdRule::PrimaryKey);
    table.primary_key = stored_key.or_else(own_key).unwrap_or_default();
    if table.ids == IdRule::PrimaryKey && table.primary_key.is_empty() {
        let error = Error::usage(format!(
            "the id of `{}` is to be its primary key, but is not among its properties",
            table.name
        ));
        return Err(error.help("list the id's columns under `properties` too"));
    }
    Ok(())
}

fn describe_edges(table: &mut Table, label: &Label, notes: &mut Vec<String>) {
    let &Label { graph, seen, before, rewritten, .. } = label;
    let kept = before.filter(|_| rewritten);
    table.ids = IdRule::Global;
    table.key = graph.rules.settled_key(&table.name);
    table.links = seen
        .links
        .iter()
        .chain(kept.iter().flat_map(|kept| &kept.links))
        .cloned()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    if table.key == Some(EdgeKey::Row) && table.column(column::KEY).is_none() {
        table.columns.push(Column::new(column::KEY, Type::Int64));
    }

    let labels = graph.rules.vertex_labels();
    for (side, name) in [column::FROM, column::TO].into_iter().enumerate() {
        let end_labels = table.links.iter().filter_map(|link| [&link.from, &link.to][side].as_deref());
        let id_types: Vec<_> =
            end_labels.map(|label| labels.get(label).and_then(|label| label.id_type.as_ref())).collect();
        let stored_type = kept.and_then(|kept| Some(&kept.column(name)?.ty));
        let all_numbers = id_types.iter().copied().flatten().chain(stored_type).all(Type::is_integer);
        if let Some(end) = table.columns.iter_mut().find(|column| column.name == name) {
            // An end that was found is a number if its label's ids are. A missing one can be anything.
            let fits = end.ty == Type::Int64 || seen.dangling == 0 && (stored_type.is_some() || !id_types.is_empty());
            end.ty = if all_numbers && fits { Type::Int64 } else { Type::Text };
        }
    }

    let name = &table.name;
    let decided = before.is_none() && label.feeding.iter().all(|flow| flow.key.is_none());
    match table.key {
        Some(EdgeKey::Row) if decided => {
            notes.push(format!("`{name}` repeats some pairs of vertices, so its edges are told apart by their values"))
        }
        Some(EdgeKey::Ends) if decided => {
            notes.push(format!("`{name}` repeats no pair of vertices, so its edges are identified by their ends"))
        }
        _ => {}
    }
    if seen.dangling > 0 {
        notes.push(format!(
            "{} edges of `{name}` name a vertex that is neither in the input nor at the target",
            seen.dangling
        ));
    }
}

/// Refuses to make doubles of a column of whole numbers if that would round one of them.
fn check_widening(sink: &dyn Sink, table: &Table, seen: &Seen, before: Option<&Table>) -> Result<()> {
    for name in table.properties().filter(|column| column.ty == Type::Float64).map(|column| column.name.as_str()) {
        let mut rounds = seen.flows.values().any(|columns| columns.get(name).is_some_and(|given| given.beyond_double));
        if before.and_then(|before| before.column(name)).is_some_and(|stored| stored.ty == Type::Int64) {
            for rows in sink.scan(table.role, &table.name, &[name])? {
                rounds |= is_beyond_double(rows?.column(0));
            }
        }
        if rounds {
            let message =
                format!("`{name}` of `{}` has fractions, and whole numbers too large for a double", table.name);
            return Err(
                Error::usage(message).help("declare one type for it under `types:`, such as `long` or `string`")
            );
        }
    }
    Ok(())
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
