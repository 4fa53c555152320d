//! The mapping file, in both of its versions.

use std::rc::Rc;

use graphferry_dialect::Block;
use graphferry_job::tree::MAX_WEIGHT;
use graphferry_job::{Columns, Conform, End, Label, Mapping};
use graphferry_model::{Place, Result, Role, Strategy, column};

use crate::input::{Environment, Input};
use crate::keys::MAX_ITEMS;
use crate::{Remarks, keys};

const LISTS: [(Role, &str); 2] = [(Role::Vertices, "vertices"), (Role::Edges, "edges")];
const COMMON: &[&str] = &[
    "label",
    "skip",
    "field_mapping",
    "value_mapping",
    "selected",
    "ignored",
    "null_values",
    "update_strategies",
    "batch_size",
];
const STRATEGIES: [(&str, Strategy); 8] = [
    ("SUM", Strategy::Sum),
    ("BIGGER", Strategy::Bigger),
    ("SMALLER", Strategy::Smaller),
    ("UNION", Strategy::Union),
    ("INTERSECTION", Strategy::Intersection),
    ("APPEND", Strategy::Append),
    ("ELIMINATE", Strategy::Eliminate),
    ("OVERRIDE", Strategy::Override),
];

/// One mapping of vertices or edges.
pub struct Element {
    pub role: Role,
    pub label: String,
    pub mapping: Mapping,
    pub input: Rc<Input>,
    /// Where the mapping is, and then some of its keys.
    pub places: Vec<(&'static str, Place)>,
}

/// The mappings that are not skipped, in the order that the loader takes them.
pub fn read(root: Block, environment: Environment, remarks: &mut Remarks) -> Result<Vec<Element>> {
    const FOR_SPARK: &str = "backendStoreInfo";
    let is_first_version = root.word("version", &["1.0", "2.0"])? != Some("2.0");
    if is_first_version && root.node("structs").is_some() {
        return root.refuse("structs", "`structs` belongs to version 2.0", "add `\"version\": \"2.0\"`");
    }
    keys::only(root, &[&["version", FOR_SPARK], if is_first_version { &["vertices", "edges"] } else { &["structs"] }])?;
    root.node(FOR_SPARK).into_iter().for_each(|_| remarks.ignore(FOR_SPARK));

    let (mut elements, mut weight) = (Vec::new(), 0);
    for (input, mappings) in if is_first_version { by_path(root, remarks)? } else { structs(root)? } {
        let mut wanted = Vec::new();
        for (role, block) in mappings {
            wanted.extend((!is_skipped(block)?).then_some((role, block)));
        }
        if !wanted.is_empty() {
            // Each mapping gets a copy of its input.
            weight += wanted.len() * input.print().len();
            if elements.len() + wanted.len() > MAX_ITEMS || weight > MAX_WEIGHT / 8 {
                let message = format!("the job has more than {MAX_ITEMS} mappings, or inputs of too much text");
                return input.refuse("type", message, "split it");
            }
            let read = Rc::new(Input::read(input, environment, remarks)?);
            for (role, block) in wanted {
                block.node("batch_size").into_iter().for_each(|_| remarks.ignore("batch_size"));
                elements.push(element(role, block, input, &read, is_first_version)?);
            }
        }
    }
    Ok(elements)
}

/// An `input`, and the mappings that it feeds.
type Struct<'a> = (Block<'a>, Vec<(Role, Block<'a>)>);

fn is_skipped(block: Block) -> Result<bool> {
    Ok(block.flag("skip")? == Some(true))
}

fn mappings(block: Block) -> Result<Vec<(Role, Block)>> {
    let mut all = Vec::new();
    for (role, key) in LISTS {
        keys::limit(block, key, block.items(key).len())?;
        all.extend(block.blocks(key)?.into_iter().map(|mapping| (role, mapping)));
    }
    Ok(all)
}

fn structs(root: Block) -> Result<Vec<Struct>> {
    let mut all = Vec::new();
    for block in root.blocks("structs")? {
        keys::only(block, &[&["id", "skip", "input", "vertices", "edges"]])?;
        if !is_skipped(block)? {
            all.push((block.need("input", Block::block)?, mappings(block)?));
        }
    }
    Ok(all)
}

/// In version 1, the first `input` that names a path serves every mapping of that path. Files come before the rest.
fn by_path<'a>(root: Block<'a>, remarks: &mut Remarks) -> Result<Vec<Struct<'a>>> {
    let (mut files, mut others) = (Vec::<(_, String, Struct)>::new(), Vec::new());
    for (role, mapping) in mappings(root)? {
        let input = mapping.need("input", Block::block)?;
        let Some(path) = input.text("path")? else {
            others.push((input, vec![(role, mapping)]));
            continue;
        };
        let file = (input.text("type")?.map(str::to_lowercase), path);
        match files.iter_mut().find(|(known, ..)| *known == file) {
            Some((_, first, (_, earlier))) => {
                let note = format!("every mapping of `{path}` reads it by the first `input` that names it");
                remarks.notes.extend((*first != input.print() && !remarks.notes.contains(&note)).then_some(note));
                earlier.push((role, mapping));
            }
            None => files.push((file, input.print(), (input, vec![(role, mapping)]))),
        }
    }
    Ok(files.into_iter().map(|(.., file)| file).chain(others).collect())
}

fn element(role: Role, block: Block, source: Block, input: &Rc<Input>, has_input: bool) -> Result<Element> {
    let own: &[&str] = if role == Role::Vertices {
        &["id", "unfold"]
    } else {
        &["source", "target", "unfold_source", "unfold_target"]
    };
    keys::only(block, &[COMMON, own, if has_input { &["input"] } else { &[] }])?;
    let mut conform = Conform {
        only: keys::texts(block, "selected")?,
        rename: keys::pairs(block.block("field_mapping")?)?,
        nulls: if block.node("null_values").is_some() {
            keys::texts(block, "null_values")?
        } else {
            vec![String::new()]
        },
        ..input.conform.clone()
    };
    for entry in block.block("value_mapping")?.map(Block::entries).unwrap_or_default() {
        conform.values.insert(entry.key.clone(), keys::pairs(Some(block.of(&entry.node)?))?);
    }
    let label = block.need("label", Block::text)?.to_owned();
    let mut mapping = Mapping {
        label: Some(Label::Fixed(label.clone())),
        source: Some(input.endpoint.clone()),
        table: input.table.clone(),
        query: input.query.clone(),
        exclude: keys::texts(block, "ignored")?,
        ..Mapping::default()
    };
    if !conform.only.is_empty() && !mapping.exclude.is_empty() {
        return block.refuse("ignored", "`selected` and `ignored` cannot both be given", "keep one of them");
    }
    input.check_names(block, "selected", &conform.only)?;
    input.check_names(block, "ignored", &mapping.exclude)?;
    input.check_names(block, "field_mapping", conform.rename.keys())?;
    input.check_names(block, "value_mapping", conform.values.keys())?;
    if let Some(strategies) = block.block("update_strategies")? {
        keys::limit(block, "update_strategies", strategies.entries().len())?;
        for entry in strategies.entries() {
            let name = strategies.word(&entry.key, &STRATEGIES.map(|(name, _)| name))?;
            let strategy = STRATEGIES.iter().find(|(known, _)| Some(*known) == name);
            mapping.update.extend(strategy.map(|(_, strategy)| (entry.key.clone(), *strategy)));
        }
    }
    if role == Role::Vertices {
        mapping.id = block.text("id")?.map(|id| Columns(vec![id.to_owned()]));
        mapping.unfold.extend((block.flag("unfold")? == Some(true)).then(|| column::ID.to_owned()));
    } else {
        let ends = [(&mut mapping.from, "source", column::FROM), (&mut mapping.to, "target", column::TO)];
        for (end, key, reserved) in ends {
            let fields =
                block.need(key, |block, key| Ok(Some(keys::texts(block, key)?).filter(|it| !it.is_empty())))?;
            *end = Some(End { label: None, id: Columns(fields) });
            mapping.unfold.extend((block.flag(&format!("unfold_{key}"))? == Some(true)).then(|| reserved.to_owned()));
        }
    }
    mapping.conform = Some(conform);
    let own = [("", "label"), (".id", "id"), (".from", "source"), (".to", "target"), (".update", "update_strategies")];
    let of_input = [(".source", "path"), (".table", "table"), (".query", "custom_sql"), (".conform.header", "header")];
    let places = own.map(|(ours, key)| (ours, block.place(key))).into_iter();
    let places = places.chain(of_input.map(|(ours, key)| (ours, source.place(key)))).collect();
    Ok(Element { role, label, mapping, input: input.clone(), places })
}
