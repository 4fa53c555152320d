//! Tells a plain copy of a graph, about which a survey could find out nothing that the plan needs.

use graphferry_job::{Columns, Dangling, End};
use graphferry_model::{Mode, Result, Role, column};

use super::Graph;
use crate::flow::Flow;
use crate::input::Inputs;

impl Graph<'_> {
    /// Whether the phase can do without a survey.
    pub(super) fn is_exact(&self, inputs: &Inputs) -> Result<bool> {
        // A store with one label per vertex declares which labels its edges join, and can have ids clash.
        let mut is_exact = self.traits.multi_label && matches!(self.dangling, Dangling::Allow | Dangling::Reject);
        for flow in &self.flows.all {
            is_exact = is_exact
                && inputs.all[flow.source.0].catalog.exact
                && matches!(flow.mode, Mode::Upsert | Mode::Replace)
                && keeps_identity(flow)
                && !self.flows.all[..flow.index].iter().any(|earlier| flow.can_meet(earlier))
                && self.agrees_with_target(flow)?;
        }
        Ok(is_exact)
    }

    fn agrees_with_target(&self, flow: &Flow) -> Result<bool> {
        let name = flow.name();
        let stored = |column: &str| self.rules.stored(&name)?.column(column);
        let columns = flow.outputs.iter().map(|output| &output.column);
        let same_types = columns.into_iter().all(|own| stored(&own.name).is_none_or(|stored| stored.ty == own.ty));
        let key = if flow.role == Role::Edges { self.rules.edge_key(flow, &name)? } else { None };
        let same_ids = !self.rules.vertex_labels().values().any(|label| label.prefixes(flow.ids));
        Ok(same_types && same_ids && key == flow.key && !key.is_some_and(|key| flow.numbers_edges(&key)))
    }
}

/// Whether each element of its table becomes one element, with the same id or ends and key.
fn keeps_identity(flow: &Flow) -> bool {
    let mapping = &flow.mapping;
    let is_own = |columns: &Columns, name: &str| {
        columns.0 == [name] && !mapping.compute.contains_key(name) && !mapping.types.contains_key(name)
    };
    let is_own_end =
        |end: &Option<End>, name| end.as_ref().is_some_and(|end| is_own(&end.id, name) && end.label.is_none());
    let is_identified = match flow.role {
        Role::Edges => {
            let has_key = mapping.key.is_none() && flow.key.is_some() && flow.key == flow.table.key;
            has_key && is_own_end(&mapping.from, column::FROM) && is_own_end(&mapping.to, column::TO)
        }
        _ => mapping.id.is_some(),
    };
    is_identified
        && mapping.id.as_ref().is_none_or(|id| is_own(id, column::ID))
        && flow.role == flow.table.role
        && mapping.query.is_none()
        && mapping.op.is_none()
        && !flow.mixes_labels()
}
