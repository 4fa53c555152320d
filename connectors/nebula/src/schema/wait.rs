//! Waits until the daemons know a schema. Each learns of a change at its own next heartbeat.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use graphferry_connector::Context;
use graphferry_model::{Error, ErrorKind, Result, Role};

use super::read::{ask, text};
use super::{Label, Schema, Space, VidType};
use crate::values::{Vid, name};
use crate::wire::{Class, Failure, Graphd};

/// Many heartbeats, which are 10 s apart as shipped.
const PATIENCE: Duration = Duration::from_secs(120);

/// Pauses that start short, since most waits are.
pub struct Pauses {
    start: Instant,
}

impl Pauses {
    pub fn new() -> Self {
        Self { start: Instant::now() }
    }

    pub fn pause(&self, context: &Context) -> Result<()> {
        std::thread::sleep((self.start.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(500)));
        context.check_stop()
    }

    /// Whether a daemon that is going to catch up has had time to.
    pub fn is_overdue(&self) -> bool {
        self.start.elapsed() > PATIENCE
    }
}

/// Waits until every graphd, and the leader of every partition, knows the labels with all of their properties.
/// Unless they were just `changed`, a fault that has nothing to do with the schema is left for the writes to meet.
pub fn for_labels(graphd: &Graphd, context: &Context, space: &Space, labels: &[Label], changed: bool) -> Result<()> {
    const LABELS_PER_REQUEST: usize = 32;
    let vids = vid_of_each_partition(space);
    for labels in labels.chunks(LABELS_PER_REQUEST) {
        let probe = labels.iter().map(|label| fetch(label, &vids)).collect::<Vec<_>>().join("; ");
        until(context, || match graphd.execute_on_each(&probe) {
            Err(failure) if !changed && !is_unseen(&failure) => Ok(()),
            outcome => outcome,
        })?;
    }
    Ok(())
}

/// Waits until every graphd, and the leader of every partition, knows some index of the label.
pub fn for_index(graphd: &Graphd, context: &Context, label: &Label) -> Result<()> {
    let probe = format!("LOOKUP ON {} YIELD {} | LIMIT 1", name(&label.name), identity(label));
    until(context, || graphd.execute_on_each(&probe))
}

/// Waits until the daemons know a schema that somebody else's statement may have changed.
pub fn wait_for_all(graphd: &Graphd, context: &Context) -> Result<()> {
    let pauses = Pauses::new();
    let schema = loop {
        match Schema::fetch(graphd) {
            Err(error) if error.kind == ErrorKind::Transient && !pauses.is_overdue() => pauses.pause(context)?,
            Ok(None) => return Ok(()),
            Ok(Some(schema)) => break schema,
            Err(error) => return Err(error),
        }
    };
    for_labels(graphd, context, &schema.space, &schema.labels, false)?;
    let mut indexed = schema.labels.iter().filter(|label| !label.indexes.is_empty());
    indexed.try_for_each(|label| for_index(graphd, context, label))
}

/// Waits until metad knows a leader of every partition, which in a new space takes a heartbeat after the election.
pub fn for_leaders(graphd: &Graphd, context: &Context) -> Result<()> {
    let pauses = Pauses::new();
    while ask(graphd, "SHOW PARTS")?.iter().any(|part| text(part, 1).is_none_or(|leader| leader.is_empty())) {
        if pauses.is_overdue() {
            return Err(Error::failed("a partition has no leader").help("see `SHOW PARTS` and `SHOW HOSTS`"));
        }
        pauses.pause(context)?;
    }
    Ok(())
}

fn is_unseen(failure: &Failure) -> bool {
    failure.class == Class::Unseen || failure.message.contains("not found the property")
}

fn until(context: &Context, probe: impl Fn() -> Result<(), Failure>) -> Result<()> {
    let pauses = Pauses::new();
    while let Err(failure) = probe() {
        if failure.class == Class::Denied || pauses.is_overdue() {
            return Err(Error::from(failure).context("the cluster has not taken up the schema"));
        }
        pauses.pause(context)?;
    }
    Ok(())
}

/// A read of a label that only the leader of every partition answers.
pub fn read_of_leaders(space: &Space, label: &Label) -> String {
    fetch(label, &vid_of_each_partition(space))
}

/// A read that fails at a daemon that lacks the label's last property, which is the one added last.
fn fetch(label: &Label, vids: &[String]) -> String {
    let on = name(&label.name);
    let key = |vid: &String| if label.role == Role::Edges { format!("{vid}->{vid}") } else { vid.clone() };
    let wanted = label.properties.last().map(|property| format!("{on}.{}", name(&property.name)));
    let keys = vids.iter().map(key).collect::<Vec<_>>().join(", ");
    format!("FETCH PROP ON {on} {keys} YIELD {}", wanted.as_deref().unwrap_or(identity(label)))
}

fn identity(label: &Label) -> &'static str {
    if label.role == Role::Edges { "rank(edge)" } else { "id(vertex)" }
}

/// As nGQL. A very short id type may have none for some partitions.
fn vid_of_each_partition(space: &Space) -> Vec<String> {
    let VidType::Text(bytes) = space.vid else { return (0..space.partitions).map(|id| id.to_string()).collect() };
    let mut found = BTreeMap::new();
    let mut candidates = (0u64..).map(|number| format!("{number:x}")).take_while(|id| id.len() <= bytes.into());
    while found.len() < space.partitions as usize
        && let Some(id) = candidates.next()
    {
        found.entry(Vid::Text(id.as_bytes()).partition(space.partitions)).or_insert_with(|| format!("\"{id}\""));
    }
    found.into_values().collect()
}
