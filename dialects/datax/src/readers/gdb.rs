//! gdbreader.

use graphferry_dialect::Block;
use graphferry_model::{Column, Result, Type, column};
use serde_json::json;

use super::{columns, from};
use crate::context::Context;
use crate::layout::Parameters;
use crate::record::{Field, Record};

const ALL: &str = "~properties";
/// Each `columnType`, with the source's column for it. A property's is its own name.
const OF_VERTICES: [(&str, &str); 4] =
    [("primaryKey", column::ID), ("primaryLabel", column::LABEL), ("vertexProperty", ""), ("vertexJsonProperty", ALL)];
const OF_EDGES: [(&str, &str); 8] = [
    ("primaryKey", column::ID),
    ("primaryLabel", column::LABEL),
    ("srcPrimaryKey", column::FROM),
    ("srcPrimaryLabel", column::FROM_LABEL),
    ("dstPrimaryKey", column::TO),
    ("dstPrimaryLabel", column::TO_LABEL),
    ("edgeProperty", ""),
    ("edgeJsonProperty", ALL),
];

pub fn read(context: &mut Context, block: Block) -> Result<Vec<Record>> {
    let source = context.gdb(block)?;
    let (only, kinds) = match block.need("labelType", |block, key| block.exactly(key, &["VERTEX", "EDGE"]))? {
        "VERTEX" => ("vertices", &OF_VERTICES[..]),
        _ => ("edges", &OF_EDGES[..]),
    };
    if context.is_dataworks && block.node("labels").is_none() {
        return block.refuse("labels", "key `labels` is missing here", r#"write "labels": ["a", "b"], or [] for all"#);
    }
    let (names, mut wanted) = (Vec::from_iter(kinds.iter().map(|(kind, _)| *kind)), Vec::<Column>::new());
    for entry in columns(block)? {
        let kind = entry.need("columnType", |entry, key| entry.exactly(key, &names))?;
        wanted.push(match kinds.iter().find(|(known, _)| *known == kind).map_or("", |(_, own)| own) {
            "" => {
                let types = ["int", "integer", "long", "float", "double", "boolean", "string"];
                let ty = match entry.need("type", |entry, key| entry.word(key, &types))? {
                    "string" => Type::Text,
                    "boolean" => Type::Bool,
                    "float" | "double" => Type::Float64,
                    _ => Type::Int64,
                };
                Column::new(format!("{}:{ty}", entry.need("name", Block::filled)?), ty)
            }
            // These are text whatever they declare.
            own => {
                let _ = (entry.node("name"), entry.node("type"));
                Column::new(own, Type::Text)
            }
        });
        if wanted.iter().any(|it| it.name == ALL) && wanted.iter().any(|it| !it.name.starts_with('~')) {
            let help = "keep either the JSON column, which has all the properties, or the single ones";
            return entry.refuse("columnType", "a JSON column cannot be read beside single properties", help);
        }
    }
    let labels = Vec::from_iter(block.texts("labels")?.into_iter().filter(|label| !label.is_empty()));
    let names = Vec::from_iter(wanted.iter().map(|column| &column.name));
    let source = source.with("only", only).with("labels", json!(labels)).with("columns", json!(names));
    Ok(vec![Record { mapping: from(source), fields: wanted.iter().map(Field::of).collect() }])
}
