//! The rule of ids at a target of plain rows, which stores none that could settle it later.

use graphferry_job::{Label, Mapping};
use graphferry_model::{Error, IdRule, Result, Role, Type, column};

use super::{Flow, Flows, Value};

/// Has the flows write `label:id` for the labels that the job wants so, also at the ends of edges.
pub fn add(flows: &mut [Flow]) -> Result<()> {
    let asks = |flow: &Flow| flow.mapping.ids == Some(IdRule::Prefixed) && flow.ids != IdRule::Prefixed;
    let labels: Vec<String> =
        flows.iter().filter(|flow| flow.role == Role::Vertices && asks(flow)).map(|flow| flow.label.clone()).collect();
    for flow in flows.iter_mut().filter(|flow| flow.ids != IdRule::Prefixed) {
        let (asks, may_have_it) = (asks(flow), flow.ids == IdRule::Global);
        let ids = match (flow.role, &flow.mapping) {
            (Role::Vertices, _) if asks => vec![(column::ID, flow.label_column.is_none().then(|| flow.label.clone()))],
            (Role::Edges, Mapping { from: Some(from), to: Some(to), .. }) if asks || !labels.is_empty() => {
                let fixed = |label: &Option<Label>| {
                    if let Some(Label::Fixed(label)) = label { Some(label.clone()) } else { None }
                };
                vec![(column::FROM, fixed(&from.label)), (column::TO, fixed(&to.label))]
            }
            _ => continue,
        };
        for (name, label) in ids {
            let Some(label) = label else {
                let error =
                    Error::usage(format!("the target is no graph, so `ids: prefixed` needs one label for `{name}`"));
                return Err(flow.blame(error.help("name it in the job, or load a bundle and copy that"), ""));
            };
            let output = flow.outputs.iter_mut().find(|output| output.column.name == name);
            if let Some(output) = output.filter(|_| asks || labels.contains(&label)) {
                let id = Box::new(output.clone());
                (output.column.ty, output.value) = (Type::Text, Value::Prefixed { label, id, may_have_it });
            }
        }
    }
    Ok(())
}

impl Flows {
    /// Whether the ids that a flow gives as plain rows can repeat between labels. No survey looks, so it is enough that
    /// the job has several labels and nothing says otherwise.
    pub fn has_ids_per_label(&self, flow: &Flow) -> bool {
        let rule = |flow: &Flow| flow.mapping.ids.filter(|rule| *rule != IdRule::Auto).unwrap_or(flow.ids);
        let vertices = || self.all.iter().filter(|other| other.role == Role::Vertices);
        let has_prefix = |flow: &Flow| {
            flow.ids == IdRule::Prefixed || flow.outputs.iter().any(|it| matches!(it.value, Value::Prefixed { .. }))
        };
        match (flow.role, rule(flow)) {
            _ if flow.role == Role::Rows || has_prefix(flow) => false,
            (Role::Edges, IdRule::Auto) => vertices().count() > 0 && vertices().all(|it| self.has_ids_per_label(it)),
            (_, IdRule::Auto) => {
                let is_rival = |other: &Flow| other.label_column.is_some() || other.label != flow.label;
                // An end that names no label takes the ids for global.
                vertices().any(|it| is_rival(it) && !has_prefix(it)) && !self.all.iter().any(Flow::has_unlabelled_end)
            }
            (_, rule) => rule.is_per_label(),
        }
    }
}
