//! The format of version 4: `client`, `manager`, `log` and `sources`.

mod filter;
mod log;
mod stores;

use std::path::{Path, PathBuf};

use graphferry_dialect::Block;
use graphferry_job::Endpoint;
use graphferry_job::tree::Value;
use graphferry_model::Result;

use self::log::Log;
use crate::draft::{Csv, Draft, Hooks, Input, NewManner};
use crate::element::{Action, Element, Id, Property, Shape};
use crate::{endpoints, values};

pub fn read(root: Block, folder: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Result<(Draft, NewManner)> {
    let (client, manager) = (root.need("client", Block::block)?, root.need("manager", Block::block)?);
    let mut notes = Vec::new();
    let target = target(client, values::needed(manager, "spaceName")?, folder, &mut notes)?;
    let (mut inputs, mut files) = (Vec::new(), Vec::<PathBuf>::new());
    for (_, source) in values::numbered(root, "sources")? {
        let mut elements = Vec::new();
        for key in ["tags", "edges"] {
            for (_, block) in values::numbered(source, key)? {
                elements.push(element(block, key == "tags")?);
            }
        }
        if elements.is_empty() {
            return source.refuse("tags", "this source has no `tags` and no `edges`", "add some, or remove it");
        }
        let (endpoint, place) = match stores::remote(source, environment)? {
            Some(remote) => remote,
            None => {
                let path = endpoints::resolve(folder, &endpoints::pattern(values::needed(source, "path")?));
                files.extend(endpoints::matches(&path));
                (endpoints::local(&path), source.place("path"))
            }
        };
        let csv = Csv { comment: values::mark(source, "csv.comment")?, ..Csv::read(source)? };
        inputs.push(Input { endpoint, place, csv, elements });
    }
    let (before, after) = (hooks(manager, "hooks.before")?, hooks(manager, "hooks.after")?);
    if inputs.is_empty() && before.places().chain(after.places()).next().is_none() {
        return root.refuse("sources", "the job has no `sources`", "add some");
    }
    let log = Log::read(root, manager, folder, &files)?;
    Ok((Draft { target: (target, client.place("address")), before, inputs, after, notes }, log))
}

fn target(client: Block, space: &str, folder: &Path, notes: &mut Vec<String>) -> Result<Endpoint> {
    client.need("version", |client, key| client.word(key, &["v3"]))?;
    let hosts = client.need("address", endpoints::hosts)?;
    let user = values::word(client, "user")?.unwrap_or("root");
    let password = values::text(client, "password")?.unwrap_or_default();
    if !values::is_on(client, "ssl.enable")? {
        return Ok(endpoints::space("nebula", &hosts, space, user, password));
    }
    if values::is_on(client, "ssl.insecureSkipVerify")? {
        notes.push("the server's certificate is checked, although the job says `insecureSkipVerify`".to_owned());
    }
    let mut target = endpoints::space("nebula+s", &hosts, space, user, password);
    let files = [("ca_file", "ssl.caPath"), ("client_cert_file", "ssl.certPath"), ("client_key_file", "ssl.keyPath")];
    for (option, key) in files {
        if let Some(path) = values::word(client, key)? {
            target = target.with(option, endpoints::resolve(folder, path).display());
        }
    }
    Ok(target)
}

fn hooks(manager: Block, key: &str) -> Result<Hooks> {
    let mut hooks = Hooks::default();
    for (_, group) in values::numbered(manager, key)? {
        for node in group.items("statements").iter().filter(|node| !values::is_null(node)) {
            let Value::Text { text, .. } = &node.value else {
                return node.at.refuse("a statement must be text", "put it in quotes, or below a `|`");
            };
            hooks.run(text, node.at.place());
        }
        hooks.pause(group, "wait")?;
    }
    Ok(hooks)
}

fn element(block: Block, is_tag: bool) -> Result<Element> {
    let id = |key| Id::read(block.need(key, Block::block)?, 0, "");
    let rank = || block.block("rank")?.map(|rank| rank.need("index", |rank, _| values::own_index(rank))).transpose();
    let shape = if is_tag {
        Shape::Tag(id("id")?)
    } else {
        Shape::Edge { from: id("src.id")?, to: id("dst.id")?, rank: rank()? }
    };
    let action = match block.word("mode", &["INSERT", "UPDATE", "DELETE", ""])? {
        Some("UPDATE") => Action::Update,
        Some("DELETE") => Action::Delete,
        _ => Action::Insert,
    };
    let property = |(_, property): (_, Block)| {
        let help = "add the number of its column; nebula-importer reads column 0 in its place";
        let unnumbered = || property.refuse("index", "this property has no `index`", help);
        Property::read(property, || if action == Action::Delete { Ok(0) } else { unnumbered() })
    };
    let properties: Vec<_> = values::numbered(block, "props")?.into_iter().map(property).collect::<Result<_>>()?;
    if action == Action::Update && properties.is_empty() {
        return block.refuse("mode", "an UPDATE has no `props` to set", "add some");
    }
    let filter = match block.block("filter")? {
        Some(filter) => {
            Some(filter::translate(values::needed(filter, "expr")?).map_err(|it| filter.at("expr").mark(it))?)
        }
        None => None,
    };
    let (name, place) = (values::needed(block, "name")?.to_owned(), block.place("name"));
    Ok(Element { name, place, shape, properties, action, filter })
}
