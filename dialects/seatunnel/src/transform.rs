//! The transforms.

use graphferry_dialect::{Block, sql};
use graphferry_model::{Column, Error, Result};
use graphferry_sql::zeta::{self, Item};
use regex::Regex;

use crate::flow::{Field, Flow};
use crate::options::Options;

pub type Transform = fn(Block, &mut Flow) -> Result<()>;

pub const TRANSFORMS: &[(&str, Transform)] = &[
    ("Copy", copy),
    ("FieldMapper", field_mapper),
    ("Filter", filter),
    ("FilterRowKind", filter_row_kind),
    ("Replace", replace),
    ("RowKindExtractor", extract_row_kind),
    ("Split", split),
    ("Sql", query),
];

pub const KINDS: [&str; 4] = ["INSERT", "UPDATE_BEFORE", "UPDATE_AFTER", "DELETE"];

/// Transforms the tables that the plugin is meant for. The others pass through.
pub fn apply(transform: Transform, plugin: Block, mut flows: Vec<Flow>) -> Result<Vec<Flow>> {
    let pattern = format!("^(?:{})$", plugin.text("table_match_regex")?.unwrap_or(".*"));
    let pattern = Regex::new(&pattern).map_err(|cause| Error::usage(cause.to_string()));
    let (pattern, tables) = (plugin.blame("table_match_regex", pattern)?, plugin.blocks("table_transform")?);
    let paths = tables.iter().map(|table| table.need("table_path", Block::text)).collect::<Result<Vec<_>>>()?;
    for flow in &mut flows {
        let id = flow.schema.id.to_string();
        let own = paths.iter().position(|path| *path == id).map(|index| tables[index]);
        if let Some(block) = own.or(pattern.is_match(&id).then_some(plugin)) {
            let before = flow.fields.clone();
            block.blame("plugin_name", transform(block, flow).and_then(|()| check_names(flow)))?;
            follow_primary_key(flow, &before);
        }
    }
    Ok(flows)
}

fn check_names(flow: &Flow) -> Result<()> {
    let names = flow.names();
    match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
        Some((_, name)) => Err(Error::usage(format!("this gives two fields named `{name}`")).help("rename one")),
        None if names.is_empty() => Err(Error::usage("this leaves no field")),
        None => Ok(()),
    }
}

/// A key takes the new names of its fields, and is gone once one of them is.
fn follow_primary_key(flow: &mut Flow, before: &[Field]) {
    let now = |name: &String| {
        let column = &before.iter().find(|field| field.name == *name)?.column;
        let renamed = || flow.fields.iter().find(|field| field.column == *column).map(|field| field.name.clone());
        flow.field(name).map_or_else(|_| renamed(), |same| Some(same.name))
    };
    let key: Option<Vec<String>> = flow.schema.primary_key.columns.iter().map(now).collect();
    flow.schema.primary_key.columns = key.unwrap_or_default();
}

fn copy(block: Block, flow: &mut Flow) -> Result<()> {
    let mut pairs = block.pairs("fields")?;
    if pairs.is_empty() {
        pairs.push((block.need("dest_field", Block::text)?, block.need("src_field", Block::text)?));
    }
    let copies = pairs.iter().map(|(new, old)| Ok(flow.field(old)?.named(*new))).collect::<Result<Vec<_>>>();
    block.blame(block.spelling(&["src_field", "fields"]), copies)?.into_iter().for_each(|field| flow.set(field));
    Ok(())
}

fn field_mapper(block: Block, flow: &mut Flow) -> Result<()> {
    block.need("field_mapper", Block::block)?;
    let fields = block.pairs("field_mapper")?.into_iter().map(|(old, new)| Ok(flow.field(old)?.named(new)));
    flow.fields = block.blame("field_mapper", fields.collect())?;
    Ok(())
}

fn filter(block: Block, flow: &mut Flow) -> Result<()> {
    let key = block.spelling(&["include_fields", "fields"]);
    let excluded = block.blame("exclude_fields", flow.select(&block.list("exclude_fields")?))?;
    if excluded.is_empty() {
        flow.fields = block.blame(key, flow.select(&block.filled_list(key)?))?;
    } else if block.node(key).is_some() {
        return block.refuse(key, format!("`{key}` does not go with `exclude_fields`"), "keep one of them");
    }
    flow.fields.retain(|field| excluded.iter().all(|other| other.name != field.name));
    Ok(())
}

fn replace(block: Block, flow: &mut Flow) -> Result<()> {
    let key = block.spelling(&["replace_field", "replace_fields"]);
    let [pattern, replacement] = ["pattern", "replacement"].map(|key| block.need(key, Block::text).map(sql::text));
    let (pattern, replacement) = (pattern?, replacement?);
    let (is_regex, first_only) = (block.flag("is_regex")?, block.flag("replace_first")?.unwrap_or(false));
    for field in block.blame(key, flow.select(&block.filled_list(key)?))? {
        let text = flow.printed(&field)?.sql();
        let sql = match is_regex {
            Some(true) => format!("java_replace({text}, {pattern}, {replacement}, {})", u8::from(first_only)),
            _ => format!("replace({text}, {pattern}, {replacement})"),
        };
        let replaced = block.blame("pattern", flow.compute(&field.name, &sql))?;
        flow.set(replaced);
    }
    Ok(())
}

fn split(block: Block, flow: &mut Flow) -> Result<()> {
    let field = block.blame("split_field", flow.field(block.need("split_field", Block::text)?))?;
    let (separator, names) = (sql::text(block.need("separator", Block::text)?), block.filled_list("output_fields")?);
    let sql = format!("java_split({}, {separator}, {})", flow.printed(&field)?.sql(), names.len());
    let parts = block.blame("separator", flow.compute("parts", &sql))?.sql();
    for (index, name) in names.iter().enumerate() {
        let part = flow.compute(name, &format!("array_element({parts}, {})", index + 1))?;
        flow.set(part);
    }
    Ok(())
}

fn query(block: Block, flow: &mut Flow) -> Result<()> {
    let columns: Vec<_> = flow.fields.iter().map(|field| Column::new(&field.name, field.ty.clone())).collect();
    let select = zeta::select(block.need("query", Block::text)?, &columns);
    block.blame("query", select.and_then(|select| apply_select(select, flow)))
}

fn apply_select(select: zeta::Select, flow: &mut Flow) -> Result<()> {
    let over = |sql: &str, fields: &[Field]| {
        let named = |name: &str| {
            let any_case = || fields.iter().find(|field| field.name.eq_ignore_ascii_case(name));
            fields.iter().find(|field| field.name == name).or_else(any_case).map(Field::sql)
        };
        zeta::substitute(sql, &named)
    };
    let input = std::mem::take(&mut flow.fields);
    if let Some(condition) = &select.condition {
        flow.keep(&over(condition, &input)?)?;
    }
    for item in select.items {
        match item {
            Item::All => flow.fields.extend(input.iter().cloned()),
            Item::Column { name, sql } => {
                let field = flow.compute(&name, &over(&sql, &input)?)?;
                flow.fields.push(field);
            }
        }
    }
    for view in select.views {
        let list = flow.compute(&view.name, &over(&view.list, &flow.fields)?)?;
        let item = flow.unfold(&list)?;
        flow.set(item);
    }
    Ok(())
}

fn filter_row_kind(block: Block, flow: &mut Flow) -> Result<()> {
    let key = block.spelling(&["include_kinds", "exclude_kinds"]);
    let kind = |name: &String| {
        let known = KINDS.iter().find(|kind| kind.eq_ignore_ascii_case(name));
        known.map(|kind| sql::text(kind)).ok_or_else(|| Error::unknown("row kind", name, KINDS))
    };
    let kinds: Vec<_> = block.blame(key, block.filled_list(key)?.iter().map(kind).collect())?;
    let not = if key == "exclude_kinds" { "NOT " } else { "" };
    flow.keep(&format!("{} {not}IN ({})", flow.kind_sql(), kinds.join(", ")))
}

fn extract_row_kind(block: Block, flow: &mut Flow) -> Result<()> {
    let mut sql = flow.kind_sql();
    if block.word("transform_type", &["SHORT", "FULL"])? != Some("FULL") {
        let signs =
            KINDS.iter().zip(["+I", "-U", "+U", "-D"]).map(|(kind, sign)| format!("WHEN '{kind}' THEN '{sign}'"));
        sql = format!("CASE {sql} {} END", signs.collect::<Vec<_>>().join(" "));
    }
    let field = flow.compute(block.text("custom_field_name")?.unwrap_or("row_kind"), &sql)?;
    flow.fields.push(field);
    flow.kind = None;
    Ok(())
}
