//! Bringing the server's schema to a design. Every step is safe to repeat after a crash.

use std::io::Write;
use std::time::Duration;

use graphferry_connector::{Context, Load, Start};
use graphferry_model::{Error, ErrorKind, Mode, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::design::Design;
use super::replace;
use crate::schema::{IndexLabel, Label, Schema};
use crate::wire::{Client, Method, encode, parse, to_error};

const SNAPSHOT_VERSION: u32 = 1;

/// The schema before `replace` dropped labels, without which a crash would lose their definitions.
#[derive(Serialize, Deserialize)]
struct Snapshot {
    version: u32,
    schema: Schema,
}

pub fn run(client: &Client, context: &Context, loads: &[Load], sub_labels: bool, start: &Start) -> Result<()> {
    let mut live = Schema::fetch(client)?;
    let starts = *start == Start::Fresh;
    let is_lost =
        |load: &&Load| load.mode != Mode::Delete && live.members(load.table.role, load.table.label()).is_empty();
    if let Some(load) = loads.iter().find(is_lost).filter(|_| !starts) {
        return Err(Error::failed(format!("label `{}` was removed since the run began", load.table.label()))
            .help("start the job again, as the rows that were written are gone"));
    }
    let replaces = starts && loads.iter().any(|load| load.mode == Mode::Replace);
    let design = Design::new(&if replaces { original(context, &live)? } else { live.clone() }, loads, sub_labels)?;

    if replaces {
        for label in replace::doomed(client, &live, loads)? {
            remove(client, context, label.collection(), &label.name)?;
        }
        live = Schema::fetch(client)?;
    }
    for key in design.schema.keys.iter().filter(|key| live.key(&key.name).is_none()) {
        create(client, "schema/propertykeys", &key.name, json!(key))?;
    }
    let mut labels: Vec<&Label> = design.schema.vertices.iter().chain(&design.schema.edges).collect();
    labels.sort_by_key(|label| (label.role(), !label.is_parent()));
    for label in labels {
        match live.label(label.role(), &label.name) {
            None => drop(create(client, label.collection(), &label.name, json!(label))?),
            Some(old) => extend(client, old, label)?,
        }
    }
    // Those that `replace` dropped, and those that find vertices with assigned ids, which writes need.
    let is_needed = |index: &&IndexLabel| match live.indexes.iter().find(|old| old.name == index.name) {
        Some(old) => {
            old.status != "CREATED" && live.vertices.iter().any(|label| old.is_on(label) && old.fields == label.keys())
        }
        None => true,
    };
    for index in design.schema.indexes.iter().filter(is_needed) {
        build_index(client, context, index)?;
    }
    Ok(())
}

/// The schema as this run first saw it.
fn original(context: &Context, live: &Schema) -> Result<Schema> {
    let path = context.work_dir.join("schema.json");
    if !path.exists() {
        let save = || -> std::io::Result<()> {
            std::fs::create_dir_all(&context.work_dir)?;
            let mut file = tempfile::NamedTempFile::new_in(&context.work_dir)?;
            file.write_all(&serde_json::to_vec(&Snapshot { version: SNAPSHOT_VERSION, schema: live.clone() })?)?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(|failure| failure.error)
        };
        save().map_err(|cause| Error::io("write", &path, cause))?;
    }
    let bytes = std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?;
    let snapshot = serde_json::from_slice::<Snapshot>(&bytes).ok().filter(|saved| saved.version == SNAPSHOT_VERSION);
    let unreadable = || Error::failed(format!("{} is damaged, or from another version of graphferry", path.display()));
    snapshot.map(|snapshot| snapshot.schema).ok_or_else(unreadable)
}

fn create(client: &Client, collection: &str, name: &str, mut definition: Value) -> Result<Value> {
    // Another run may be creating the same.
    definition["check_exist"] = false.into();
    let reply = client.send(Method::POST, collection, definition.to_string().as_bytes()).and_then(|body| parse(&body));
    reply.map_err(|failure| to_error(failure).context(format_args!("cannot create `{name}`")))
}

fn extend(client: &Client, old: &Label, new: &Label) -> Result<()> {
    let added: Vec<&String> = new.properties.iter().filter(|name| !old.properties.contains(name)).collect();
    if new.is_parent() || added.is_empty() && old.memo() == new.memo() {
        return Ok(());
    }
    let body = json!({"name": new.name, "properties": added, "nullable_keys": added, "user_data": new.user_data});
    let path = format!("{}/{}?action=append", new.collection(), encode(&new.name));
    let reply = client.send(Method::PUT, &path, body.to_string().as_bytes());
    reply.map(drop).map_err(|failure| to_error(failure).context(format_args!("cannot extend label `{}`", new.name)))
}

fn remove(client: &Client, context: &Context, collection: &str, name: &str) -> Result<()> {
    let reply =
        client.send(Method::DELETE, &format!("{collection}/{}", encode(name)), &[]).and_then(|body| parse(&body));
    let done = reply.map_err(to_error).and_then(|reply| await_task(client, context, &reply));
    done.map_err(|error| error.context(format_args!("cannot remove `{name}`")))
}

/// Creates an index, and waits until it covers the stored elements.
pub fn build_index(client: &Client, context: &Context, index: &IndexLabel) -> Result<()> {
    const INDEXES: &str = "schema/indexlabels";
    match Schema::fetch(client)?.indexes.iter().find(|old| old.name == index.name) {
        Some(old) if old.status == "CREATED" => return Ok(()),
        // An earlier build failed, or its server may have died since. Starting over covers both.
        Some(_) => remove(client, context, INDEXES, &index.name)?,
        None => {}
    }
    let reply = create(client, INDEXES, &index.name, json!(index))?;
    await_task(client, context, &reply).or_else(|error| {
        if error.kind == ErrorKind::Failed {
            // A broken index would make the server refuse writes and queries on its label.
            remove(client, context, INDEXES, &index.name)?;
        }
        Err(error.context(format_args!("cannot build index `{}`", index.name)))
    })
}

/// Waits for the task that a reply names, if it names one.
pub fn await_task(client: &Client, context: &Context, reply: &Value) -> Result<()> {
    /// A fault that passes must not make the engine start a long task again.
    const PATIENCE: u32 = 30;
    let Some(id) = reply["task_id"].as_u64().filter(|id| *id != 0) else { return Ok(()) };
    let (mut pause, mut failures) = (Duration::from_millis(5), 0);
    loop {
        context.check_stop()?;
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(250));
        let task: Value = match client.get(&format!("tasks/{id}")).map_err(to_error) {
            Err(error) if error.kind == ErrorKind::Transient && failures < PATIENCE => {
                failures += 1;
                continue;
            }
            other => other?,
        };
        failures = 0;
        match task["task_status"].as_str() {
            Some("success") => return Ok(()),
            Some(status @ ("failed" | "cancelled")) => {
                let result = task["task_result"].as_str().unwrap_or("no reason given");
                return Err(Error::failed(format!("HugeGraph's task {id} {status}: {result}")));
            }
            _ => {}
        }
    }
}
