//! Merges repeated keys, and fills in substitutions.
//!
//! The values that one key was given are its layers, oldest first. Only those that show are ever worked out.

use std::collections::HashMap;
use std::rc::Rc;

use graphferry_job::tree::{Entry, MAX_WEIGHT, Node, Position, Value};
use graphferry_model::Result;

use super::{Field, Flavour, Form, Raw, check_depth, variables};

/// The most values that can wait for one another.
const MAX_CHAIN: usize = 200;

struct Resolver<'a> {
    root: Rc<Raw>,
    flavour: Flavour<'a>,
    environment: &'a dyn Fn(&str) -> Option<String>,
    chain: usize,
    /// Memory taken and work done, in bytes.
    weight: usize,
}

pub fn resolve(root: Rc<Raw>, flavour: Flavour, environment: &dyn Fn(&str) -> Option<String>) -> Result<Node> {
    let mut resolver = Resolver { root: root.clone(), flavour, environment, chain: 0, weight: 0 };
    let root = resolver.merge(std::slice::from_ref(&root))?.unwrap_or(root);
    resolver.node(&root, 0, 0)
}

fn fields(value: &Raw) -> &[Field] {
    if let Form::Object(fields) = &value.form { fields } else { &[] }
}

fn is_object(value: &Raw) -> bool {
    matches!(value.form, Form::Object(_))
}

fn is_space(value: &Raw) -> bool {
    matches!(value.form, Form::Space(_))
}

/// Drops the layer that is being worked out, and those after it.
fn look_back(layers: &mut Vec<Rc<Raw>>) -> bool {
    layers.iter().position(|layer| layer.busy.get()).inspect(|&busy| layers.truncate(busy)).is_some()
}

impl Resolver<'_> {
    fn spend(&mut self, weight: usize, at: Position) -> Result<()> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT || self.chain > MAX_CHAIN {
            return at.refuse("the file is too large once its substitutions are filled in", "use fewer of them");
        }
        Ok(())
    }

    /// The last layer or, if that is an object, all the objects that it is merged with.
    fn showing(&mut self, layers: &[Rc<Raw>]) -> Result<Vec<Rc<Raw>>> {
        let mut showing = Vec::new();
        for layer in layers.iter().rev() {
            self.spend(size_of::<Entry>(), layer.at)?;
            let Some(value) = self.work_out(layer)? else { continue };
            if !is_object(&value) {
                showing.extend(showing.is_empty().then_some(value));
                break;
            }
            showing.push(value);
        }
        showing.reverse();
        Ok(showing)
    }

    /// What some layers come to, with no substitution and no repeated key left.
    fn merge(&mut self, layers: &[Rc<Raw>]) -> Result<Option<Rc<Raw>>> {
        let showing = self.showing(layers)?;
        let Some(first) = showing.first() else { return Ok(None) };
        self.chain += 1;
        let merged = match &first.form {
            Form::List(items) => {
                let items = items.chunks(1).filter_map(|item| self.merge(item).transpose());
                Form::List(items.collect::<Result<_>>()?).at(first.at)
            }
            Form::Object(_) => {
                let mut keys: Vec<(&Field, Vec<Rc<Raw>>)> = Vec::new();
                let mut numbers = HashMap::new();
                for field in showing.iter().flat_map(|object| fields(object)) {
                    self.spend(field.key.len() + 1, field.at)?;
                    let number = *numbers.entry(&field.key).or_insert(keys.len());
                    keys.extend((number == keys.len()).then(|| (field, Vec::new())));
                    keys[number].1.push(field.value.clone());
                }
                let mut merged = Vec::new();
                for (field, layers) in keys {
                    merged.extend(self.merge(&layers)?.map(|value| Field { value, ..field.clone() }));
                }
                Form::Object(merged).at(first.at)
            }
            _ => first.clone(),
        };
        self.chain -= 1;
        Ok(Some(merged))
    }

    /// The value of a substitution or concatenation. Anything else is its own value.
    fn work_out(&mut self, value: &Rc<Raw>) -> Result<Option<Rc<Raw>>> {
        if let Some(known) = value.known.get() {
            return Ok(known.clone());
        }
        if value.busy.replace(true) {
            return value.at.refuse("this value depends on itself", "write it out");
        }
        self.chain += 1;
        let known = match &value.form {
            Form::Reference { path, included_at, optional } => self.refer(path, *included_at, *optional, value.at)?,
            Form::Concatenation(parts) => self.join(parts, value.at)?,
            _ => {
                self.chain -= 1;
                value.busy.set(false);
                return Ok(Some(value.clone()));
            }
        };
        self.chain -= 1;
        value.busy.set(false);
        Ok(value.known.get_or_init(|| known).clone())
    }

    fn refer(&mut self, path: &[Rc<str>], included_at: usize, optional: bool, at: Position) -> Result<Option<Rc<Raw>>> {
        let written = &path[included_at..];
        let mut circular = false;
        for path in [path, written] {
            let mut layers = self.layers(path)?;
            circular |= look_back(&mut layers);
            if let Some(value) = self.merge(&layers)? {
                return Ok(Some(value));
            }
        }
        let name = written.join(self.flavour.separator());
        let (given, help) = match self.flavour {
            Flavour::Standard => (None, "set it in the file or the environment, or put the value in quotes"),
            Flavour::SeaTunnel(given) => (given.get(&name), "set it with `-i`, or put the value in quotes"),
        };
        match (self.environment)(&name).map(Form::quoted).or_else(|| given.map(|text| variables::value(text, at))) {
            Some(form) => Ok(Some(form.at(at))),
            None if optional => Ok(None),
            None if circular => at.refuse(format!("`{name}` depends on itself"), help),
            None => at.refuse(format!("`{name}` is not set"), help),
        }
    }

    /// The layers of a path. The objects on the way are not worked out, since they may hold the reference.
    fn layers(&mut self, path: &[Rc<str>]) -> Result<Vec<Rc<Raw>>> {
        let mut layers = vec![self.root.clone()];
        for key in path {
            let mut above = Vec::new();
            for layer in layers {
                self.spend(size_of::<Entry>(), layer.at)?;
                match &layer.form {
                    Form::Concatenation(parts) if layer.busy.get() && parts.iter().any(|part| is_object(part)) => {
                        self.spend(parts.len() * size_of::<usize>(), layer.at)?;
                        above.extend(parts.iter().filter(|part| !is_space(part)).cloned());
                    }
                    _ => above.push(layer),
                }
            }
            look_back(&mut above);
            layers = Vec::new();
            for object in self.showing(&above)? {
                self.spend(fields(&object).len() * size_of::<usize>(), object.at)?;
                layers.extend(fields(&object).iter().filter(|it| it.key == *key).map(|it| it.value.clone()));
            }
        }
        Ok(layers)
    }

    fn join(&mut self, parts: &[Rc<Raw>], at: Position) -> Result<Option<Rc<Raw>>> {
        let parts = parts.iter().filter_map(|part| self.work_out(part).transpose()).collect::<Result<Vec<_>>>()?;
        let (mut joined, mut items, mut merged) = (String::new(), Vec::new(), Vec::new());
        let mut first = None;
        for part in &parts {
            let kind = std::mem::discriminant(&part.form);
            if !is_space(part) && kind != std::mem::discriminant(&first.get_or_insert(part).form) {
                let help = "put a comma or a new line between values, and `=` after a key";
                return at.refuse("text, lists and blocks cannot be joined with one another", help);
            }
            let weight = match &part.form {
                Form::Text { text, .. } | Form::Space(text) => {
                    joined.push_str(text);
                    text.len()
                }
                Form::List(more) => {
                    items.extend_from_slice(more);
                    more.len() * size_of::<usize>()
                }
                _ => {
                    merged.extend_from_slice(fields(part));
                    size_of_val(fields(part))
                }
            };
            self.spend(weight, at)?;
        }
        Ok(match first.map(|first| &first.form) {
            _ if parts.len() < 2 && first.is_some() => first.cloned(),
            _ if parts.is_empty() => None,
            Some(Form::List(_)) => Some(Form::List(items).at(at)),
            Some(Form::Object(_)) => Some(Form::Object(merged).at(at)),
            _ => Some(Form::quoted(joined).at(at)),
        })
    }

    /// A merged value as a tree. The keys that lead to it take `path` bytes, which count, since readers join them.
    fn node(&mut self, value: &Raw, depth: usize, path: usize) -> Result<Node> {
        let at = value.at;
        self.spend(path, at)?;
        check_depth(depth, at)?;
        let value = match &value.form {
            Form::Text { text, plain } => {
                let text = match self.flavour {
                    Flavour::Standard => text.clone(),
                    Flavour::SeaTunnel(given) => variables::fill(text, given, |bytes| self.spend(bytes, at))?,
                };
                self.spend(text.len(), at)?;
                Value::Text { text, plain: *plain }
            }
            Form::List(items) => {
                Value::List(items.iter().map(|it| self.node(it, depth + 1, path)).collect::<Result<_>>()?)
            }
            _ => {
                let entry = |it: &Field| {
                    let node = self.node(&it.value, depth + 1, path + it.key.len())?;
                    Ok(Entry { key: it.key.to_string(), at: it.at, node })
                };
                Value::Map(fields(value).iter().map(entry).collect::<Result<_>>()?)
            }
        };
        Ok(Node { at, value })
    }
}
