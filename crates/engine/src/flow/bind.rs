//! Settles what each table of a phase becomes, and what must be read of it.

use std::collections::{BTreeMap, BTreeSet};

use graphferry_connector::Sink;
use graphferry_job::{Label, Mapping, Settings};
use graphferry_model::{Column, Error, Mode, Result, Role, Table, Type, column};

use super::binder::Binder;
use super::conform::Conformer;
use super::{Flow, Flows, blame, conventions, prefixes, relations};
use crate::input::{Input, Inputs, Request, fixed_label};

/// A request whose role and mapping are settled.
pub struct Settled<'a> {
    pub request: &'a Request,
    pub table: &'a Table,
    pub role: Role,
    pub mode: Mode,
    pub mapping: Mapping,
    pub conformer: Option<Conformer>,
    /// The target has the property of the mapping's `stamp` as a number.
    pub stamps_seconds: bool,
}

/// What binding needs to know of a target.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// It holds plain rows: these tables, once a live store has said what their types are.
    Rows(&'a [Table]),
    /// It is a graph.
    Graph {
        /// Its labels.
        stored: &'a [Table],
        /// A label that is replaced loses its types with its rows.
        rewritten: bool,
        /// A property has one type under all labels.
        shared_properties: bool,
    },
}

impl<'a> Target<'a> {
    /// A graph that is empty.
    pub const NEW_GRAPH: Self = Self::Graph { stored: &[], rewritten: false, shared_properties: false };

    /// The target behind a sink that holds the `stored` labels.
    pub fn of(sink: &dyn Sink, stored: &'a [Table]) -> Self {
        let traits = sink.traits();
        let (rewritten, shared_properties) = (traits.rewrites(), traits.shared_properties);
        if traits.graph { Self::Graph { stored, rewritten, shared_properties } } else { Self::Rows(&[]) }
    }

    /// The labels whose types a flow in this mode must keep.
    fn typed_labels(self, mode: Mode) -> &'a [Table] {
        match self {
            Self::Graph { stored, rewritten, .. } if !(rewritten && mode == Mode::Replace) => stored,
            _ => &[],
        }
    }
}

/// Checks a phase's mappings before statements or earlier phases have made its target ready. `foreseen` are the labels
/// that it will have then, if that is known.
pub fn check(inputs: &Inputs, settings: &Settings, sink: &dyn Sink, foreseen: Option<&[Table]>) -> Result<()> {
    if foreseen.is_none() && inputs.requests.iter().any(|request| request.mapping.conform.is_some()) {
        return Ok(());
    }
    bind(inputs, settings, Target::of(sink, foreseen.unwrap_or_default())).map(drop)
}

/// The flows of a phase.
pub fn bind(inputs: &Inputs, settings: &Settings, target: Target) -> Result<Flows> {
    let (candidates, mut notes) = candidates(inputs, target);
    let mut settled = Vec::new();
    for Candidate { request, role, mut mapping } in select(inputs, candidates, &settings.labels)? {
        let table = inputs.table(request);
        let path = request.listed.as_ref().map(|(_, path)| path.as_str());
        let mode = mapping.mode.or(settings.mode).unwrap_or_default();
        let is_void = mapping.query.is_none() && table.columns.is_empty() && table.rows == Some(0);
        let role = match role {
            // Skipping it would leave a label as it is that should be emptied.
            Some(role) if !is_void || mode == Mode::Replace => role,
            _ if is_void => continue,
            _ => return Err(blame(path, relations::no_role(table, &inputs.all[request.input].catalog.tables), "")),
        };
        let is_stream = inputs.all[request.input].source.stream().is_some();
        let conformer = Conformer::bind(&mut mapping, role, table, is_stream, target.typed_labels(mode), path)?;
        let (names_label, names_properties) = (mapping.label.is_some(), mapping.properties.is_some());
        let mut mapping = conventions::complete(&mapping, role, table).map_err(|error| blame(path, error, ""))?;
        let stored: Vec<&Table> = target.typed_labels(mode).iter().filter(|label| label.role == role).collect();
        if !names_label {
            conventions::check_label_case(&mapping, table, &stored).map_err(|error| blame(path, error, ""))?;
        }
        if !names_properties {
            notes.extend(conventions::match_property_case(&mut mapping, table, &stored));
        }
        // The plan shows what keys have settled.
        if request.listed.is_none() && table.primary_key.is_empty() && table.foreign_keys.is_empty() {
            notes.extend(conventions::describe(&mapping, role, table));
        }
        if let Some(ttl) = mapping.ttl.as_mut().filter(|ttl| ttl.from.is_none()) {
            ttl.from.clone_from(&mapping.stamp);
        }
        let own = stored.iter().filter(|table| fixed_label(&mapping).is_none_or(|label| *label == table.name));
        let stamps_seconds =
            own.filter_map(|table| table.column(mapping.stamp.as_ref()?)).any(|column| column.ty.is_integer());
        settled.push(Settled { request, table, role, mode, mapping, conformer, stamps_seconds });
    }

    let mut wanted: BTreeMap<(usize, usize), Table> = BTreeMap::new();
    for one in &settled {
        let table = wanted.entry((one.request.input, one.request.table)).or_insert_with(|| one.table.clone());
        for column in table.columns.iter_mut().filter(|column| column.inferred) {
            if one.needs_text(column, &settled, target) {
                column.ty = Type::Text;
            }
        }
    }

    let mut all = Vec::new();
    let mut used: BTreeMap<(usize, usize), BTreeSet<String>> = BTreeMap::new();
    for one in settled {
        let source = (one.request.input, one.request.table);
        let path = one.request.listed.as_ref().map(|(_, path)| path.clone());
        let binder = Binder { columns: wanted[&source].columns.clone(), path, used: used.entry(source).or_default() };
        let flow = binder.flow(all.len(), one, settings, matches!(target, Target::Rows(_)), inputs.seed)?;
        all.push(Flow { reading: reading(&flow, &all), ..flow });
    }
    if matches!(target, Target::Rows(_)) {
        prefixes::add(&mut all)?;
    }
    // Text is scanned whole anyway, and a reject is easier to fix with all of its columns.
    for (source, table) in wanted.iter_mut().filter(|(_, table)| !table.columns.iter().any(|column| column.inferred)) {
        table.columns.retain(|column| used[source].contains(&column.name));
    }
    Ok(Flows { all, wanted, notes })
}

/// The latest reading of a flow's table, or a new one if since then a flow has begun that it must win over.
fn reading(flow: &Flow, earlier: &[Flow]) -> usize {
    let Some(latest) = earlier.iter().filter(|other| other.source == flow.source).map(|other| other.reading).max()
    else {
        return 0;
    };
    let mut since = earlier.iter().skip_while(|other| (other.source, other.reading) != (flow.source, latest));
    latest + usize::from(since.any(|other| flow.can_meet(other)))
}

/// A mapping that the job gives or implies.
struct Candidate<'a> {
    request: &'a Request,
    /// `None` if a graph needs one, and nothing tells.
    role: Option<Role>,
    mapping: Mapping,
}

fn candidates<'a>(inputs: &'a Inputs, target: Target) -> (Vec<Candidate<'a>>, Vec<String>) {
    if let (Target::Graph { .. }, [Request { listed: None, input, .. }, ..]) = (target, inputs.requests.as_slice()) {
        let requests: BTreeMap<usize, &Request> =
            inputs.requests.iter().map(|request| (request.table, request)).collect();
        let (implied, notes) = relations::implied(&inputs.all[*input].catalog.tables);
        let asked = implied.into_iter().filter_map(|relations::Implied { table, role, mapping }| {
            Some(Candidate { request: requests.get(&table)?, role, mapping })
        });
        return (asked.collect(), notes);
    }
    let candidate = |request: &'a Request| {
        let role = match (&request.listed, target) {
            (Some((role @ (Role::Vertices | Role::Edges), _)), _) => Some(*role),
            (Some(_), Target::Rows(_)) if request.mapping.properties.is_some() => Some(Role::Rows),
            (_, Target::Rows(_)) => Some(inputs.table(request).role),
            _ => conventions::role(inputs.table(request)),
        };
        Candidate { request, role, mapping: request.mapping.clone() }
    };
    (inputs.requests.iter().map(candidate).collect(), Vec::new())
}

/// Those that can have rows of the given labels, or all if none is given.
fn select<'a>(inputs: &Inputs, mut candidates: Vec<Candidate<'a>>, labels: &[String]) -> Result<Vec<Candidate<'a>>> {
    let label_of = |Candidate { request, mapping, .. }: &Candidate| match &mapping.label {
        Some(Label::Fixed(label)) => Some(label.clone()),
        Some(Label::Column { .. }) => None,
        None => {
            let table = inputs.table(request);
            table.column(column::LABEL).is_none().then(|| table.label().to_owned())
        }
    };
    let has_more = inputs.all.iter().any(Input::has_more_tables);
    if let ([only], [label]) = (candidates.as_mut_slice(), labels)
        && !has_more
        && only.request.listed.is_none()
        && inputs.table(only.request).role == Role::Rows
        && label_of(only).is_some()
    {
        // With one plain table there is nothing to choose from, so the label names it.
        only.mapping.label = Some(Label::Fixed(label.clone()));
        return Ok(candidates);
    }
    let known: Option<Vec<String>> = candidates.iter().map(label_of).collect();
    if let Some(known) = known.filter(|_| !has_more)
        && let Some(unknown) = labels.iter().find(|label| !known.contains(label))
    {
        return Err(Error::unknown("label", unknown, known));
    }
    candidates.retain(|candidate| labels.is_empty() || label_of(candidate).is_none_or(|label| labels.contains(&label)));
    Ok(candidates)
}

impl Settled<'_> {
    /// Whether an inferred column must be read as it was written: `1.50` is not the text `1.5`.
    fn needs_text(&self, column: &Column, all: &[Settled], target: Target) -> bool {
        if self.conformer.is_some() {
            return matches!(column.ty, Type::Float64 | Type::Date | Type::DateTime | Type::Timestamp);
        }
        let textual = |ty: &Type| {
            column.ty != *ty && matches!(ty, Type::Text | Type::Decimal(..) | Type::Uuid | Type::Json | Type::Bytes)
        };
        if let Some(declared) = self.mapping.types.get(&column.name) {
            return textual(declared);
        }
        let ends = [&self.mapping.from, &self.mapping.to].into_iter().flatten();
        let is_id = ends.map(|end| &end.id).chain(&self.mapping.id).any(|id| id.0.contains(&column.name));
        if is_id || self.mapping.label == Some(Label::Column { column: column.name.clone() }) {
            return column.ty != Type::Int64;
        }
        // `1.1` and `1.10` are two keys.
        if column.ty == Type::Float64 && self.mapping.key.iter().any(|key| key.0.contains(&column.name)) {
            return true;
        }
        let shares_types = |role: Role, label: Option<&String>| {
            let differs =
                matches!((&self.mapping.label, label), (Some(Label::Fixed(own)), Some(other)) if own != other);
            matches!(target, Target::Graph { shared_properties: true, .. }) || role == self.role && !differs
        };
        let properties = self.mapping.properties.iter().flat_map(|properties| &properties.0);
        properties.filter(|(_, source)| **source == column.name).any(|(property, _)| {
            let labels =
                target.typed_labels(self.mode).iter().filter(|label| shares_types(label.role, Some(&label.name)));
            let siblings = all.iter().filter(|other| shares_types(other.role, fixed_label(&other.mapping)));
            let mut beside =
                siblings.filter_map(|other| other.table.column(other.mapping.properties.as_ref()?.0.get(property)?));
            // A table that keeps dates as text still wants them in one spelling.
            if let (Target::Rows(planned), Type::Float64) = (target, &column.ty) {
                let own = planned.iter().filter(|table| shares_types(table.role, Some(&table.name)));
                if own.filter_map(|table| table.column(property)).any(|stored| stored.ty == Type::Text) {
                    return true;
                }
            }
            // A whole number has one spelling, so it can become text later, if that proves necessary.
            labels.filter_map(|label| label.column(property)).any(|stored| textual(&stored.ty))
                || column.ty != Type::Int64 && beside.any(|other| other.ty.widen(&column.ty).is_none())
        })
    }
}
