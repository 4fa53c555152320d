//! NebulaGraph, which takes the vertices of one tag.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Columns, Mapping, Phase};
use graphferry_model::{IdRule, Mode, Result, Type};

use super::filled;
use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::types::spell;

pub fn sink(_: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let mut flow = flows[index].clone();
    let server = stores::server("nebula", &block.filled_list("hosts")?.join(","), &filled(block, "space", &flow)?);
    let target = stores::login(block.blame("hosts", server)?, block.text("username")?, block.text("password")?);
    let id = block.blame("vid_field", flow.field(block.need("vid_field", Block::text)?))?;
    if !id.ty.is_integer() && !matches!(id.ty, Type::Text | Type::Uuid) {
        let message = format!("`{}` is of type {}, which cannot be a vertex id", id.name, spell(&id.ty));
        return block.refuse("vid_field", message, "declare it as string or bigint");
    }
    let mut fields = block.blame("write_fields", flow.select(&flow.fill_list(block.list("write_fields")?)?))?;
    if fields.is_empty() {
        fields = flow.fields.iter().filter(|field| field.name != id.name).cloned().collect();
    }
    let updates = block.word("write_mode", &["INSERT", "UPDATE"])? == Some("UPDATE");
    if flow.kind.is_some() {
        let kind = flow.kind_sql();
        if updates {
            flow.keep(&format!("{kind} <> 'UPDATE_BEFORE'"))?;
        }
        // Any other word rejects the row.
        let taken = if updates { "'INSERT', 'UPDATE_AFTER'" } else { "'INSERT'" };
        let op = format!("CASE WHEN {kind} IN ({taken}) THEN 'upsert' ELSE 'the kind ' || {kind} END");
        flow.mapping.op = Some(flow.add("op", &op, None)?.column);
    }
    let mapping = Mapping {
        id: Some(Columns(vec![id.column])),
        ids: Some(IdRule::Global),
        mode: Some(if updates { Mode::Update } else { Mode::Skip }),
        ..flow.write(filled(block, "tag", &flow)?, &fields)
    };
    let target = target.with("create", false).with("hash_ids", false);
    Ok(vec![Phase { target, vertices: vec![mapping], ..Phase::default() }])
}
