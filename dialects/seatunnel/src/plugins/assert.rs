//! Assert.

use std::collections::BTreeSet;

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, Phase};
use graphferry_model::{Error, Result, Type};
use serde_json::json;

use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::{Key, SchemaColumn, usual_details};
use crate::types::{self, Declared, spell};

pub fn sink(_: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let (flow, all) = (&flows[index], block.need("rules", Block::block)?);
    let id = flow.schema.id.to_string();
    let mut mapping = flow.write(&id, &flow.fields);
    let ids: BTreeSet<String> = flows.iter().map(|flow| flow.schema.id.to_string()).collect();
    let names = BTreeSet::from_iter(all.list("table-names")?);
    let mut min_rows = 0.0_f64;
    if !names.is_empty() {
        demand(all, "table-names", "the tables", &ids, &names)?;
        min_rows = 1.0;
    }
    let tables = all.blocks("tables_configs")?;
    let mut own = tables.is_empty().then_some(all);
    for table in tables {
        let path = table.need("table_path", Block::text)?;
        if !ids.contains(path) {
            return table.blame("table_path", Err(Error::unknown("table", path, &ids)));
        }
        own = own.or((path == id).then_some(table));
    }
    if let Some(rules) = own {
        for rule in rules.blocks("row_rules")? {
            let value: f64 = rule.need("rule_value", Block::number)?;
            match rule.need("rule_type", |rule, key| rule.word(key, &["MIN_ROW", "MAX_ROW"]))? {
                "MIN_ROW" => min_rows = min_rows.max(value),
                _ => drop(mapping.options.insert("max_rows".to_owned(), (value as u64).to_string())),
            }
        }
        let fields = rules.blocks("field_rules")?.into_iter().map(|rule| field_rules(rule, flow));
        let fields = fields.collect::<Result<Vec<_>>>()?.concat();
        mapping.options.insert("rules".to_owned(), format!("[{}]", fields.join(",")));
        rules.block("catalog_table_rule")?.map_or(Ok(()), |rule| check_catalog(rule, flow))?;
    }
    mapping.options.insert("min_rows".to_owned(), (min_rows.ceil() as u64).to_string());
    Ok(vec![super::rows(Endpoint::new("check:"), mapping)])
}

/// The rules of `check:` for one field, each as JSON.
fn field_rules(rule: Block, flow: &Flow) -> Result<Vec<String>> {
    let field = rule.blame("field_name", flow.field(rule.need("field_name", Block::text)?))?;
    let mut demands = Vec::new();
    for value in rule.blocks("field_value")? {
        let kinds = ["NULL", "NOT_NULL", "MIN", "MAX", "MIN_LENGTH", "MAX_LENGTH"];
        demands.extend(match value.word("rule_type", &kinds)? {
            None => None,
            Some(kind @ ("NULL" | "NOT_NULL")) => Some(("null".to_owned(), (kind == "NULL").to_string())),
            Some(kind) => {
                let bound: f64 = value.need("rule_value", Block::number)?;
                let bound = if kind.ends_with("LENGTH") { json!(bound as u64) } else { json!(bound) };
                Some((kind.to_lowercase(), bound.to_string()))
            }
        });
        demands
            .extend(value.whole("equals_to").map(|node| ("equals".to_owned(), types::value(node, &field.ty.arrow()))));
    }
    if let Some(declared) = rule.whole("field_type").map(Declared::read).transpose()? {
        // A null has no type but `null`.
        if demands.iter().all(|(key, _)| key != "null") {
            demands.push(("null".to_owned(), (declared == Declared::Null).to_string()));
        }
        if declared != Declared::Null && !is_alike(&field.ty, &declared.native()) {
            demands.insert(0, ("type".to_owned(), json!(declared.native()).to_string()));
        }
    }
    Ok(demands.iter().map(|(key, value)| format!(r#"{{"column":{},"{key}":{value}}}"#, json!(field.name))).collect())
}

/// Whether SeaTunnel would have given a field of our type the declared one.
fn is_alike(ty: &Type, declared: &Type) -> bool {
    spell(ty) == spell(declared) || spell(ty).replace("timestamp_tz", "timestamp") == spell(declared)
}

fn check_catalog(rule: Block, flow: &Flow) -> Result<()> {
    let schema = &flow.schema;
    if let Some(id) = rule.block("table_identifier_rule")? {
        demand(id, "catalog_name", "the catalog", flow.plugin, id.text("catalog_name")?.unwrap_or(flow.plugin))?;
        demand(id, "table", "the table", &*schema.id.to_string(), id.need("table", Block::text)?)?;
    }
    if let Some(key) = rule.block("primary_key_rule")? {
        let mut wanted = Key::primary(key, ["primary_key_name", "primary_key_columns"])?;
        if wanted.name.is_empty() || schema.primary_key.name.is_empty() {
            wanted.name.clone_from(&schema.primary_key.name);
        }
        demand(rule, "primary_key_rule", "the primary key", &schema.primary_key, &wanted)?;
    }
    let keys = ["name", "type", "columns", "column_name", "sort_type"].map(|key| format!("constraint_key_{key}"));
    let wanted = rule.blocks("constraint_key_rule")?;
    let wanted = wanted.iter().map(|key| Key::constraint(*key, keys.each_ref().map(String::as_str)));
    let wanted = wanted.collect::<Result<Vec<_>>>()?;
    if !wanted.is_empty() {
        demand(rule, "constraint_key_rule", "the constraints", &schema.constraints, &wanted)?;
    }
    let wanted = rule.blocks("column_rule")?;
    let wanted = wanted.iter().map(|column| SchemaColumn::read(*column, ["column_length", "default_value"]));
    let wanted = wanted.collect::<Result<Vec<_>>>()?;
    if !wanted.is_empty() {
        demand(rule, "column_rule", "the columns", &flow.names(), &wanted.iter().map(|it| it.name.as_str()).collect())?;
    }
    for (field, wanted) in flow.fields.iter().zip(wanted) {
        let declared = schema.columns.iter().find(|column| column.name == field.name);
        let has = (spell(&field.ty), declared.map_or_else(usual_details, |column| column.details.clone()));
        let what = format!("the type, nullability, length, default and comment of `{}`", field.name);
        demand(rule, "column_rule", &what, &has, &(spell(&wanted.ty.native()), wanted.details))?;
    }
    Ok(())
}

/// A false assertion is a failure, and no mistake in the job.
fn demand<T: PartialEq + std::fmt::Debug + ?Sized>(
    rule: Block,
    key: &str,
    what: &str,
    is: &T,
    wanted: &T,
) -> Result<()> {
    if is == wanted {
        return Ok(());
    }
    rule.blame(key, Err(Error::failed(format!("the Assert fails on {what}: it wants {wanted:?}, and finds {is:?}"))))
}
