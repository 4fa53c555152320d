//! What one load does to its label.

use std::str::FromStr;

use graphferry_connector::{Load, Options};
use graphferry_model::{Error, Mode, Result, Role, Strategy, Type};

use crate::schema::{Fallback, Kind, Label, Property, Schema, Space};

/// What the delete of a vertex removes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Removal {
    /// The tag, and the edges too if that was the last one.
    #[default]
    Label,
    Tag,
    Vertex,
    VertexWithEdges,
}

impl FromStr for Removal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "tag" => Ok(Self::Tag),
            "vertex" => Ok(Self::Vertex),
            "vertex_with_edges" => Ok(Self::VertexWithEdges),
            _ => Err("choose `tag`, `vertex` or `vertex_with_edges`"),
        }
    }
}

/// The `options` of a mapping.
pub struct LoadOptions {
    /// A write replaces the stored row, so a property that is not mapped gets its default.
    pub whole_row: bool,
    pub removal: Removal,
}

impl LoadOptions {
    pub fn of(load: &Load) -> Result<Self> {
        let take = || {
            let mut options: Options = load.options.iter().collect();
            let whole_row = options.take("whole_row")?.unwrap_or(false);
            let removal = options.take("delete")?;
            options.finish()?;
            if removal.is_some() && load.table.role == Role::Edges {
                return Err(Error::usage("option `delete` is for vertices only"));
            }
            if whole_row && (load.mode == Mode::Update || !load.update.is_empty()) {
                let error = Error::usage("option `whole_row` writes without regard to what is stored");
                return Err(error.help("remove it, or the mapping's `update` or `mode: update`"));
            }
            Ok(Self { whole_row, removal: removal.unwrap_or_default() })
        };
        take().map_err(|error| error.context(format_args!("the options of `{}`", load.table.name)))
    }
}

/// Labels are written apart, so a row that deletes all tags could come before or after another label's row.
pub fn check_removals(loads: &[Load]) -> Result<()> {
    let written: Vec<_> =
        loads.iter().filter(|load| load.table.role == Role::Vertices && load.mode != Mode::Delete).collect();
    for load in written.iter().filter(|load| load.deletes && written.len() > 1) {
        if matches!(LoadOptions::of(load)?.removal, Removal::Vertex | Removal::VertexWithEdges) {
            let message =
                format!("the deletes of `{}` would remove other tags while those are written", load.table.name);
            return Err(Error::usage(message).help("remove its option `delete`, or give it a phase of its own"));
        }
    }
    Ok(())
}

pub struct Target {
    pub load: Load,
    pub options: LoadOptions,
    pub space: Space,
    pub label: Label,
}

impl Target {
    /// Refuses what cannot be done to the label that `schema` has for the load.
    pub fn new(schema: &Schema, load: &Load) -> Result<Self> {
        let name = &load.table.name;
        let label = schema.label(load.table.role, name);
        let label = label.ok_or_else(|| Error::usage(format!("the space has no {} `{name}`", load.table.role)))?;
        for property in &label.properties {
            if let Some(strategy) = load.update.get(&property.name).filter(|strategy| !suits(**strategy, property)) {
                let strategy = format!("{strategy:?}").to_lowercase();
                let message = format!("`{strategy}` cannot update `{}` of `{name}`, a {}", property.name, property.ty);
                return Err(Error::usage(message).help(
                    "NebulaGraph has `sum` for numbers, `bigger` and `smaller` for numbers and times, and `override`",
                ));
            }
        }
        Ok(Self {
            load: load.clone(),
            options: LoadOptions::of(load)?,
            space: schema.space.clone(),
            label: label.clone(),
        })
    }

    pub fn is_repeatable(&self) -> bool {
        let adds_up = self.load.update.values().any(|strategy| *strategy == Strategy::Sum);
        self.load.mode == Mode::Delete || self.load.mode != Mode::Insert && !adds_up
    }

    pub fn strategy(&self, property: usize) -> Option<Strategy> {
        self.load.update.get(&self.label.properties[property].name).copied()
    }

    /// Whether rows that give these properties can take the place of stored ones.
    pub fn overwrites(&self, given: &[usize]) -> bool {
        let Load { mode, fresh, partial, update, .. } = &self.load;
        // An update finds only what another job has put there since.
        let loses_nothing = *fresh && *mode != Mode::Update
            || self.options.whole_row
            || given.len() == self.label.properties.len()
            || *mode == Mode::Replace && !partial;
        update.is_empty() && loses_nothing
    }

    /// Whether they can be written with no look at what is stored.
    pub fn is_blind(&self, given: &[usize]) -> bool {
        matches!(self.load.mode, Mode::Upsert | Mode::Replace) && self.overwrites(given)
    }

    /// Whether an edge lacks a property with a default such as `now()`, which only graphd works out once for both copies.
    pub fn needs_graphd(&self, given: &[usize]) -> bool {
        let is_computed = |(index, property): (usize, &Property)| {
            matches!(property.default, Some(Fallback::Expression(_))) && !given.contains(&index)
        };
        self.label.role == Role::Edges && self.label.properties.iter().enumerate().any(is_computed)
    }
}

fn suits(strategy: Strategy, property: &Property) -> bool {
    let is_stored_number =
        matches!(property.kind, Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Float | Kind::Double);
    let is_number =
        is_stored_number && (property.ty.is_integer() || matches!(property.ty, Type::Float32 | Type::Float64));
    let is_time = matches!(property.kind, Kind::Timestamp | Kind::Date | Kind::Time | Kind::DateTime);
    match strategy {
        Strategy::Sum => is_number,
        Strategy::Bigger | Strategy::Smaller => is_number || is_time,
        Strategy::Override => true,
        Strategy::Union | Strategy::Intersection | Strategy::Append | Strategy::Eliminate => false,
    }
}
