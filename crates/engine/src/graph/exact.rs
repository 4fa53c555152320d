//! Tells a plain copy of a graph, about which a survey could find out nothing that the plan needs.

use std::collections::BTreeSet;

use graphferry_job::{Columns, Dangling, End, Label};
use graphferry_model::{Link, Mode, Result, Role, Type, column};

use super::Graph;
use crate::flow::Flow;
use crate::input::Inputs;

impl Graph<'_> {
    /// Whether the phase can do without a survey.
    pub(super) fn is_exact(&self, inputs: &Inputs) -> Result<bool> {
        let mut is_exact = matches!(self.dangling, Dangling::Allow | Dangling::Reject)
            && (self.traits.multi_label || self.suits_single_labels(inputs));
        for flow in &self.flows.all {
            is_exact = is_exact && self.gives_each_once(inputs, flow)? && self.agrees_with_target(flow);
        }
        Ok(is_exact)
    }

    /// Whether no row of the flow can be a repeat or be refused by its mode, so that none is known by its place.
    pub(super) fn gives_each_once(&self, inputs: &Inputs, flow: &Flow) -> Result<bool> {
        let is_copy = inputs.all[flow.source.0].catalog.exact
            && matches!(flow.mode, Mode::Upsert | Mode::Replace)
            && keeps_identity(flow)
            && !self.flows.all[..flow.index].iter().any(|earlier| flow.can_meet(earlier));
        let key = if is_copy && flow.role == Role::Edges { self.rules.edge_key(flow, &flow.name())? } else { None };
        Ok(is_copy && key == flow.key && !key.is_some_and(|key| flow.numbers_edges(&key)))
    }

    /// Tells the sources whose rows are known by their place not to cut their splits.
    pub(super) fn fix_splits(&self, inputs: &Inputs) -> Result<()> {
        for flow in &self.flows.all {
            if !self.gives_each_once(inputs, flow)? {
                inputs.all[flow.source.0].source.fix_splits();
            }
        }
        Ok(())
    }

    /// The links that a flow's source declares, between labels that the graph has. They hold without any rows.
    pub fn declared_links(&self, flow: &Flow) -> BTreeSet<Link> {
        let labels = self.rules.vertex_labels();
        let exists = |end: &Option<String>| {
            end.as_deref().and_then(|name| labels.get(name)).is_some_and(|label| label.id_type.is_some())
        };
        let links = flow.table.links.iter().filter(|_| keeps_identity(flow) && flow.keeps_every_row());
        links.filter(|link| exists(&link.from) && exists(&link.to)).cloned().collect()
    }

    /// Whether an exact copy has nothing to learn from its vertices about the ends of its edges.
    pub(super) fn backs_up_labelled_ends(&self) -> bool {
        let mut edges = self.flows.all.iter().filter(|flow| flow.role == Role::Edges);
        self.traits.rewrites()
            && self.dangling == Dangling::Allow
            && edges.all(|flow| !flow.has_unlabelled_end() && !flow.table.links.is_empty())
    }

    /// A store with one label per vertex declares which labels its edges join, and can have ids clash. A source
    /// that declares links has such vertices too, so they cannot clash with each other.
    fn suits_single_labels(&self, inputs: &Inputs) -> bool {
        let mut edges = self.flows.all.iter().filter(|flow| flow.role == Role::Edges).peekable();
        inputs.all.len() == 1
            && edges.peek().is_some()
            && edges.all(|flow| self.declared_links(flow).len() == flow.table.links.len().max(1))
            && self.rules.vertex_labels().values().all(|label| !label.occupied)
    }

    fn agrees_with_target(&self, flow: &Flow) -> bool {
        let name = flow.name();
        let stored = |column: &str| self.rules.stored(&name)?.column(column);
        let columns = flow.outputs.iter().map(|output| &output.column);
        let same_types = columns.into_iter().all(|own| stored(&own.name).is_none_or(|stored| stored.ty == own.ty));
        let same_ids = !self.rules.vertex_labels().values().any(|label| label.prefixes(flow.ids));
        // A store with legal dangling edges sets the width of its ids beforehand.
        let mut ids = column::IDS.iter().filter_map(|name| flow.table.column(name));
        let knows_widths = !self.traits.dangling_is_legal || ids.all(|id| id.ty != Type::Text || id.width.is_some());
        same_types && same_ids && knows_widths
    }
}

/// Whether each element of its table becomes one element, with the same id or ends and key.
fn keeps_identity(flow: &Flow) -> bool {
    let mapping = &flow.mapping;
    let is_unchanged = |name: &str| !mapping.compute.contains_key(name) && !mapping.types.contains_key(name);
    let is_own = |columns: &Columns, name: &str| columns.0 == [name] && is_unchanged(name);
    let is_own_end = |end: &Option<End>, id, label: &str| {
        let is_own_label = |own: &Label| matches!(own, Label::Column { column } if column == label);
        end.as_ref().is_some_and(|end| is_own(&end.id, id) && end.label.iter().all(is_own_label) && is_unchanged(label))
    };
    let is_identified = match flow.role {
        Role::Edges => {
            let has_key = mapping.key.is_none() && flow.key.is_some() && flow.key == flow.table.key;
            has_key
                && is_own_end(&mapping.from, column::FROM, column::FROM_LABEL)
                && is_own_end(&mapping.to, column::TO, column::TO_LABEL)
        }
        _ => mapping.id.is_some(),
    };
    is_identified
        && mapping.id.as_ref().is_none_or(|id| is_own(id, column::ID))
        && flow.role == flow.table.role
        && mapping.query.is_none()
        && mapping.unfold.is_empty()
        && mapping.op.is_none()
        && !flow.mixes_labels()
}
