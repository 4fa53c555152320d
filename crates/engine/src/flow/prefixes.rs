//! `ids: prefixed` at a target of plain rows, which stores no rule that could settle it later.

use graphferry_job::{Label, Mapping};
use graphferry_model::{Error, IdRule, Result, Role, Type, column};

use super::{Flow, Value};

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
