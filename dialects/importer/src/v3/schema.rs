//! What the rows of a file become, by the block `schema` and by a typed header.

use graphferry_dialect::Block;
use graphferry_job::tree::Position;
use graphferry_model::{Error, Place, Result};

use crate::element::{Action, Element, Id, Property, Shape, TYPES};
use crate::values;

#[derive(Clone)]
pub struct Schema {
    at: Position,
    shape: Shape,
    /// The tags, or the one edge type.
    labels: Vec<Label>,
}

#[derive(Clone)]
struct Label {
    name: String,
    place: Place,
    properties: Vec<Property>,
}

impl Schema {
    /// What names no index comes in order: the ids, the rank, and the properties of one tag after another.
    pub fn read(schema: Block) -> Result<Self> {
        let at = schema.at("type");
        if schema.need("type", |schema, key| schema.word(key, &["vertex", "edge"]))? == "edge" {
            let edge = schema.need("edge", Block::block)?;
            let is_ranked = values::is_on(edge, "withRanking")?;
            let rank = match edge.block("rank")? {
                Some(rank) => Some(values::own_index(rank)?.unwrap_or(2)),
                None => is_ranked.then_some(2),
            };
            let shape = Shape::Edge { from: id(edge, "srcVID", 0)?, to: id(edge, "dstVID", 1)?, rank };
            return Ok(Self { at, shape, labels: vec![Label::read(edge, 2 + usize::from(rank.is_some()))?] });
        }
        let (mut labels, mut next) = (Vec::new(), 1);
        for (_, tag) in values::numbered(schema, "vertex.tags")? {
            labels.push(Label::read(tag, next)?);
            next += tag.items("props").len();
        }
        Ok(Self { at, shape: Shape::Tag(id(schema, "vertex.vid", 0)?), labels })
    }

    /// Takes in a cell of the header.
    pub fn add(&mut self, cell: &str, index: usize) -> Result<()> {
        for role in cell.split('/') {
            let marker = role.split('(').next().unwrap_or_default().to_uppercase();
            match (marker.as_str(), &mut self.shape) {
                (":VID", Shape::Tag(id))
                | (":SRC_VID", Shape::Edge { from: id, .. })
                | (":DST_VID", Shape::Edge { to: id, .. }) => describe_id(id, role, index)?,
                (":RANK", Shape::Edge { rank, .. }) => *rank = Some(index),
                (":IGNORE", _) => {}
                (":LABEL", _) => {
                    return Err(Error::usage("`:LABEL` is misplaced").help("put it first, and set `withLabel: true`"));
                }
                (":VID" | ":SRC_VID" | ":DST_VID" | ":RANK", _) => {
                    return Err(Error::usage(format!("`{marker}` does not go with the file's `schema.type`")));
                }
                _ => self.add_property(role, index),
            }
        }
        Ok(())
    }

    fn add_property(&mut self, role: &str, index: usize) {
        let (name, ty) = role.split_once(':').unwrap_or((role, ""));
        let ty = TYPES.iter().find(|known| known.eq_ignore_ascii_case(ty)).unwrap_or(&"string");
        let (number, name) = match (&self.shape, name.split_once('.')) {
            (Shape::Edge { .. }, dotted) => (0, dotted.map_or(name, |(_, name)| name)),
            (Shape::Tag(_), None | Some(("", _))) => return,
            (Shape::Tag(_), Some((tag, name))) => {
                let known = self.labels.iter().position(|label| label.name.to_lowercase() == tag.to_lowercase());
                let number = known.unwrap_or(self.labels.len());
                let new = Label { name: tag.to_owned(), place: self.at.place(), properties: Vec::new() };
                self.labels.extend(known.is_none().then_some(new));
                (number, name)
            }
        };
        let properties = &mut self.labels[number].properties;
        properties.retain(|property| property.name != name);
        properties.push(Property { name: name.to_owned(), index, ty, null: None });
    }

    pub fn elements(self, has_sign: bool) -> Result<Vec<Element>> {
        if self.labels.is_empty() {
            let help = "list one under `vertex.tags`, or write the header's names as TAG.PROPERTY";
            return self.at.refuse("these vertices have no tag", help);
        }
        let element = |(number, Label { name, place, properties })| {
            // The first tag's deletes clear the vertex. If the others did too, they would undo its later inserts.
            let action = if has_sign { Action::Signed { all_tags: number == 0 } } else { Action::Insert };
            Element { name, place, shape: self.shape.clone(), properties, action, filter: None }
        };
        Ok(self.labels.into_iter().enumerate().map(element).collect())
    }
}

impl Label {
    fn read(block: Block, first: usize) -> Result<Self> {
        let property = |(number, property)| Property::read(property, || Ok(first + number));
        Ok(Self {
            name: values::needed(block, "name")?.to_owned(),
            place: block.place("name"),
            properties: values::numbered(block, "props")?.into_iter().map(property).collect::<Result<_>>()?,
        })
    }
}

fn id(parent: Block, key: &str, index: usize) -> Result<Id> {
    let Some(block) = parent.block(key)? else { return Ok(Id { index, ..Id::default() }) };
    Id::read(block, index, values::text(block, "prefix")?.unwrap_or_default())
}

/// `:VID`, `:VID(type)`, `:VID(function+type)` or `:VID(function+type+prefix)`.
fn describe_id(id: &mut Id, role: &str, index: usize) -> Result<()> {
    let unknown = || {
        Error::usage(format!("`{role}` is not a kind of id"))
            .help("in the brackets, write `int` or `string`, with `hash+` before it or `+` and `+PREFIX` round it")
    };
    // The tool puts a prefix in lower case too, and the ids that it has stored must be found again.
    let lower = role.to_lowercase();
    let words: Option<Vec<&str>> = match lower.split_once('(') {
        Some((_, rest)) => Some(rest.split_once(')').ok_or_else(unknown)?.0.split('+').collect()),
        None => None,
    };
    let (function, ty, prefix) = match words.as_deref() {
        None => ("", "string", id.prefix.as_str()),
        Some(&[ty]) => ("", ty, ""),
        Some(&[function, ty]) => (function, ty, ""),
        Some(&[function, ty, prefix]) => (function, ty, prefix),
        _ => return Err(unknown()),
    };
    if !matches!((function, ty), ("" | "hash", "int" | "string")) {
        return Err(unknown());
    }
    (id.prefix, id.index, id.is_int, id.is_hashed) = (prefix.to_owned(), index, ty == "int", function == "hash");
    Ok(())
}
