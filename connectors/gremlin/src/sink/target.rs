//! One load, as the server is to hold it.

use graphferry_connector::{Load, Options};
use graphferry_model::{EdgeKey, Error, IdRule, Mode, Result, Role, Strategy, Table, column};

use super::stored::{IdKind, Label};
use crate::identity::PREFIX_MARK;
use crate::options::Endpoint;

pub struct Target {
    pub load: Load,
    /// The type of its elements' ids.
    pub ids: IdKind,
    /// Its label holds edges that others gave their ids, so that only their ends and properties can find them.
    pub is_foreign: bool,
    /// The columns that hold properties as JSON.
    pub spread: Vec<String>,
    /// How a property is updated unless the job says so for it.
    pub strategy: Option<Strategy>,
}

impl Target {
    /// `key_kind` is the type of the property that holds the ids, if there is one.
    pub fn new(endpoint: &Endpoint, load: &Load, stored: &[Label], key_kind: Option<IdKind>) -> Result<Self> {
        let table = &load.table;
        let stored = stored.iter().find(|label| (label.table.role, &label.table.name) == (table.role, &table.name));
        let stored = stored.filter(|_| load.mode != Mode::Replace);
        let has_ids = table.role == Role::Vertices || table.key == Some(EdgeKey::Id);
        let own = table.column(column::ID).map(|id| IdKind::of(&id.ty)).unwrap_or_default();
        let ids = match key_kind {
            Some(kind) => kind,
            None if has_ids && !endpoint.vendor.text_ids => stored.map_or(own, |label| label.ids),
            None => IdKind::Text,
        };
        let goes_by_values = match &table.key {
            Some(EdgeKey::Ends | EdgeKey::LastWins) => true,
            Some(EdgeKey::Columns(names)) => !names.is_empty(),
            _ => false,
        };
        let is_foreign = goes_by_values && stored.is_some_and(|label| label.table.key.is_none());
        let mut options: Options = load.options.iter().collect();
        let spread = options.take::<String>("spread")?.map(|names| names.split(',').map(str::to_owned).collect());
        let strategy = options.take("keep_on_null")?.unwrap_or(false).then_some(Strategy::Override);
        options.finish()?;
        if spread.is_some() && endpoint.key.is_some() {
            return Err(Error::usage("JanusGraph's keys must be known beforehand").help("leave out `spread`"));
        }
        Ok(Self { load: load.clone(), ids, is_foreign, spread: spread.unwrap_or_default(), strategy })
    }

    /// Whether what a row leaves in an element can depend on the rows before it.
    pub fn combines(&self) -> bool {
        !self.load.update.is_empty() || !self.spread.is_empty() || self.strategy.is_some()
    }

    pub fn role(&self) -> Role {
        self.load.table.role
    }

    pub fn label(&self) -> &str {
        &self.load.table.name
    }

    pub fn noun(&self) -> &'static str {
        if self.role() == Role::Edges { "edge" } else { "vertex" }
    }
}

/// The property that marks the label's vertices as prefixed, if they are.
pub fn mark(table: &Table) -> Option<&'static str> {
    (table.ids == IdRule::Prefixed && table.column(PREFIX_MARK).is_none()).then_some(PREFIX_MARK)
}
