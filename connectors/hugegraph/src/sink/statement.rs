//! The statements that change the schema over REST, such as `create propertykeys {"name": "age", …}`.

use graphferry_connector::Context;
use graphferry_model::{Error, Result, Role};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::migrate::await_task;
use crate::schema::{IndexLabel, Label, Schema};
use crate::wire::{Client, Method, encode, of_statement, parse};

const CLEAR: &str = "clear all data";
const KINDS: [(&str, &str); 4] = [
    ("propertykeys", "property key"),
    ("vertexlabels", "vertex label"),
    ("edgelabels", "edge label"),
    ("indexlabels", "index"),
];

pub enum Statement<'a> {
    /// Deletes all elements, and the schema.
    Clear,
    Change(Change<'a>),
}

pub struct Change<'a> {
    /// `create`, `append`, `eliminate` or `remove`.
    verb: &'a str,
    /// As in the server's paths.
    kind: &'a str,
    /// What the name stands for, in messages.
    noun: &'a str,
    name: String,
    /// As the server takes it.
    definition: Value,
}

impl<'a> Statement<'a> {
    /// `None` if the text is not one of these, and so is Gremlin.
    pub fn parse(text: &'a str) -> Option<Result<Self>> {
        if text.trim() == CLEAR {
            return Some(Ok(Self::Clear));
        }
        let (verb, rest) = text.trim().split_once(' ')?;
        let (kind, json) =
            rest.split_once(' ').filter(|_| ["create", "append", "eliminate", "remove"].contains(&verb))?;
        let (_, noun) = KINDS.iter().find(|(known, _)| *known == kind)?;
        let definition = serde_json::from_str::<Value>(json).unwrap_or_default();
        let name = definition["name"].as_str().filter(|name| !matches!(*name, "" | "." | "..")).map(str::to_owned);
        let malformed = || Error::usage(format!("`{verb} {kind}` takes a JSON object with a `name`"));
        Some(name.map(|name| Self::Change(Change { verb, kind, noun, name, definition })).ok_or_else(malformed))
    }

    /// Runs it, and waits for the task that it starts.
    pub fn run(&self, client: &Client, context: &Context) -> Result<()> {
        let Self::Change(Change { verb, kind, noun, name, definition }) = self else {
            let path = format!("clear?confirm_message={}", encode("I'm sure to delete all data"));
            let reply = client.send(Method::DELETE, &path, &[]);
            return reply.map(drop).map_err(|failure| of_statement(failure).context("cannot clear the graph"));
        };
        let (own, body) = (format!("schema/{kind}/{}", encode(name)), definition.to_string());
        let reply = match *verb {
            "create" => client.send(Method::POST, &format!("schema/{kind}"), body.as_bytes()),
            "remove" => client.send(Method::DELETE, &own, &[]),
            _ => client.send(Method::PUT, &format!("{own}?action={verb}"), body.as_bytes()),
        };
        let reply = reply.and_then(|body| if body.is_empty() { Ok(Value::Null) } else { parse(&body) });
        let done = reply.map_err(of_statement).and_then(|it| await_task(client, context, &it).map_err(Error::lasting));
        done.map_err(|error| error.context(format_args!("cannot {verb} {noun} `{name}`")))
    }

    /// Does to a copy of the schema what it would do to the server's, as far as a load can tell the difference.
    pub fn foresee(&self, schema: &mut Schema) -> Result<()> {
        match self {
            Self::Clear => *schema = Schema::default(),
            Self::Change(change) => change.foresee(schema)?,
        }
        Ok(())
    }
}

impl Change<'_> {
    fn foresee(&self, schema: &mut Schema) -> Result<()> {
        let Self { verb, kind, noun, name, definition } = self;
        let role = if *kind == "vertexlabels" { Role::Vertices } else { Role::Edges };
        let exists = match *kind {
            "propertykeys" => schema.key(name).is_some(),
            "indexlabels" => schema.indexes.iter().any(|index| index.name == *name),
            _ => schema.label(role, name).is_some(),
        };
        match (*verb, *kind, exists) {
            ("create", _, true) if definition["check_exist"] == false => {}
            ("create", _, true) => {
                return Err(Error::usage(format!("{noun} `{name}` exists already"))
                    .help("have it created only if it does not exist"));
            }
            ("create", "propertykeys", _) => {
                schema.keys.push(self.read(json!({"data_type": "TEXT", "cardinality": "SINGLE"}))?);
            }
            ("create", "indexlabels", _) => {
                let index: IndexLabel = self.read(json!({"index_type": "SECONDARY"}))?;
                if !schema.vertices.iter().chain(&schema.edges).any(|label| index.is_on(label)) {
                    return Err(Error::usage(format!("the label of index `{name}` does not exist")));
                }
                schema.indexes.push(index);
            }
            ("create", ..) => {
                let label = self.label(schema, role)?;
                schema.labels_mut(role).push(label);
            }
            (.., false) => return Err(Error::usage(format!("{noun} `{name}` does not exist"))),
            ("append", "vertexlabels" | "edgelabels", _) => {
                let added = self.label(schema, role)?;
                for label in schema.labels_mut(role).iter_mut().filter(|label| label.name == *name) {
                    label.properties.retain(|property| !added.properties.contains(property));
                    label.properties.extend(added.properties.clone());
                    label.nullable_keys.extend(added.nullable_keys.clone());
                }
            }
            ("remove", "propertykeys", _) => schema.keys.retain(|key| key.name != *name),
            ("remove", "indexlabels", _) => schema.indexes.retain(|index| index.name != *name),
            ("remove", ..) => {
                let gone = schema.label(role, name).cloned().unwrap_or_default();
                schema.indexes.retain(|index| !index.is_on(&gone));
                schema.labels_mut(role).retain(|label| label.name != *name);
            }
            _ => {}
        }
        Ok(())
    }

    /// The label that it defines, which must name only what exists.
    fn label(&self, schema: &Schema, role: Role) -> Result<Label> {
        let strategy = if self.definition["primary_keys"][0].is_null() { "AUTOMATIC" } else { "PRIMARY_KEY" };
        let label: Label =
            self.read(if role == Role::Vertices { json!({"id_strategy": strategy}) } else { json!({}) })?;
        if let Some(name) = label.properties.iter().find(|name| schema.key(name).is_none()) {
            return Err(Error::unknown("property key", name, schema.keys.iter().map(|key| &key.name)));
        }
        let mut ends = label.source_label.iter().chain(&label.target_label);
        match ends.find(|end| schema.label(Role::Vertices, end).is_none()) {
            Some(end) => Err(Error::unknown("vertex label", end, schema.vertices.iter().map(|label| &label.name))),
            None => Ok(Label { id: 0, ..label }),
        }
    }

    /// The definition, over the server's defaults.
    fn read<T: DeserializeOwned>(&self, mut defaults: Value) -> Result<T> {
        for (key, value) in self.definition.as_object().into_iter().flatten() {
            defaults[key] = value.clone();
        }
        serde_json::from_value(defaults)
            .map_err(|cause| Error::usage(format!("the definition of {} `{}` is wrong: {cause}", self.noun, self.name)))
    }
}
