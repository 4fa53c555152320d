//! The target, opened as a source.

use graphferry_connector::{Delivery, Load, Selection};
use graphferry_job::{Label, Mapping, Properties, Settings};
use graphferry_model::{Error, ErrorKind, Result, Role, Table, Type, column};
use indexmap::IndexSet;

use crate::compare::Scope;
use crate::flow::{Flow, Flows, Target, bind};
use crate::input::{Input, Inputs, Request};
use crate::rows::Name;

/// What a target holds of the labels that are compared.
pub struct Held {
    /// The target.
    pub inputs: Inputs,
    /// A flow for each of its tables.
    pub flows: Flows,
    /// For each flow, the label that it is compared with.
    pub names: Vec<Name>,
}

impl Held {
    /// Opens the labels that the job can feed, or `all` that a graph has.
    pub fn open(scope: &Scope, all: bool) -> Result<Self> {
        let unreadable = |error: Error| {
            let kind = if error.kind == ErrorKind::Usage { ErrorKind::Failed } else { error.kind };
            Error { kind, ..error }.context("cannot read the target")
        };
        Self::try_open(scope, all).map_err(unreadable)
    }

    fn try_open(scope: &Scope, all: bool) -> Result<Self> {
        let Scope { env, traits, sink, .. } = scope;
        let mut source = env.open(|connectors| connectors.read_back(&scope.phase.target, &env.context("read-back")))?;
        if source.stream().is_some() || traits.delivery == Delivery::Streamed {
            return Err(Error::usage("it passes rows on, and keeps no current state"));
        }
        let given: IndexSet<Name> = scope.flows.all.iter().map(Flow::name).collect();
        let load = |name: &Name| {
            let outputs = scope.feeding(name).take(1).flat_map(|flow| &flow.outputs);
            let columns = outputs.map(|output| output.column.clone()).collect();
            Load { table: Table::new(&*name.label, name.role, columns), ..Load::default() }
        };
        let loads: Vec<Load> = given.iter().map(load).collect();
        let places = match traits.delivery {
            _ if traits.graph => Vec::new(),
            Delivery::Direct => loads.iter().map(|load| sink.destination(load).map(Some)).collect::<Result<_>>()?,
            _ => sink.paths(&loads)?,
        };
        let (placed, selections): (Vec<&Name>, Vec<Selection>) =
            given.iter().zip(places).filter_map(|(name, place)| Some((name, Selection::Table(place?)))).unzip();
        if selections.is_empty() && !all && !scope.flows.all.iter().any(Flow::mixes_labels) {
            source.expect_labels(&given.iter().map(|name| name.label.to_string()).collect::<Vec<_>>());
        }
        let mut catalog = env.retry(|| source.discover(&selections))?;

        let (mut inputs, mut names) = (Inputs::default(), Vec::new());
        let is_only = catalog.tables.len() == 1 && given.len() == 1;
        for (index, table) in catalog.tables.iter_mut().enumerate() {
            let name = if traits.graph {
                Some(Name::new(table.role, table.label())).filter(|name| all || scope.feeding(name).next().is_some())
            } else {
                let selected = catalog.selected.iter().position(|tables| tables.contains(&index));
                let by_name = || given.iter().find(|name| is_only || *name.label == *table.label());
                selected.map(|selected| placed[selected]).or_else(by_name).cloned()
            };
            let Some(name) = name else { continue };
            // The source's types say how to read this text.
            table.columns.iter_mut().filter(|column| column.inferred).for_each(|column| column.ty = Type::Text);
            let listed = Some((if traits.graph { table.role } else { Role::Rows }, env.job_path("target")));
            inputs.requests.push(Request { input: 0, table: index, listed, mapping: mapping(scope, &name, table) });
            names.push(name);
        }
        inputs.all.push(Input { source, catalog });
        let flows =
            bind(&inputs, &Settings::default(), if traits.graph { Target::NEW_GRAPH } else { Target::Rows(&[]) })?;
        Ok(Self { inputs, flows, names })
    }

    /// The flow of the table that holds a label.
    pub fn flow(&self, name: &Name) -> Option<&Flow> {
        self.names.iter().position(|own| own == name).map(|index| &self.flows.all[index])
    }
}

/// Reads a table of the target under the names that the job gives, and can delete its rows. A graph needs no
/// options for that, and some would make a delete take more than its element.
fn mapping(scope: &Scope, name: &Name, table: &Table) -> Mapping {
    let given: Vec<&String> = scope.feeding(name).flat_map(|flow| &flow.outputs).map(|out| &out.column.name).collect();
    // A database matches columns whatever their letter case.
    let as_given = |own: &String| {
        let twin = given.iter().find(|name| name.eq_ignore_ascii_case(own) && table.column(name).is_none());
        (twin.map_or(own, |twin| twin).clone(), own.clone())
    };
    let is_table = !scope.traits.graph && table.role == Role::Rows;
    Mapping {
        label: table.column(column::LABEL).is_none().then(|| Label::Fixed(name.label.to_string())),
        properties: is_table.then(|| Properties(table.columns.iter().map(|column| as_given(&column.name)).collect())),
        options: scope
            .feeding(name)
            .filter(|_| !scope.traits.graph)
            .flat_map(|flow| flow.mapping.options.clone())
            .collect(),
        ..Mapping::default()
    }
}
