//! Jobs: STATS, INGEST and REBUILD.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Parser, Run, Scope, Step, query};
use crate::standin::nebula::catalog::{Of, Role, Space};
use crate::standin::nebula::cluster::Cluster;
use crate::standin::nebula::fault::{Code, Fault, Result};
use crate::standin::nebula::key::Key;
use crate::standin::nebula::row::{self, Unreadable};
use crate::standin::nebula::sst::{self, Verdict};
use crate::standin::nebula::store::Entries;
use crate::standin::nebula::time::{datetime, now_micros};
use crate::standin::nebula::value::{Name, Table, Value, joined, row};

/// Its work is done when it is submitted, but it is shown as running for a heartbeat.
pub struct Job {
    id: i32,
    space: i32,
    command: &'static str,
    /// The names of the indexes that it rebuilds.
    indexes: String,
    started: i64,
    ends: i64,
    outcome: Outcome,
}

/// The name of the server's error code, if a job fails.
type Outcome = Result<(), &'static str>;

fn code_name(code: Code) -> &'static str {
    match code {
        Code::NoSpace => "E_SPACE_NOT_FOUND",
        Code::NoIndex => "E_INDEX_NOT_FOUND",
        _ => "E_RPC_FAILURE",
    }
}

impl Job {
    fn status(&self) -> &'static str {
        match self.outcome {
            _ if now_micros() < self.ends => "RUNNING",
            Ok(()) => "FINISHED",
            Err(_) => "FAILED",
        }
    }

    fn row(&self, id: i32, what: &str) -> Vec<Value> {
        let second = |micros: i64| datetime(micros - micros % 1_000_000);
        let (status, start) = (self.status(), second(self.started));
        row![id as i64, what, status, start, if status == "RUNNING" { Value::Empty } else { second(self.ends) }]
    }
}

fn start(
    scope: &Scope,
    command: &'static str,
    indexes: String,
    work: impl FnOnce(&mut Cluster, &Space) -> Outcome + 'static,
) -> Result<Step> {
    scope.allow(Role::User)?;
    query(move |run| {
        let (space, started) = (run.space()?, now_micros());
        let (id, outcome) = (run.cluster.next_id(), work(run.cluster, &space));
        let ends = started + run.cluster.config.heartbeat.as_micros() as i64;
        run.cluster.jobs.push(Job { id, space: space.id, command, indexes, started, ends, outcome });
        Ok(Table::new(&["New Job Id"], [row![id as i64]]))
    })
}

pub fn submit(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    match ["STATS", "INGEST", "COMPACT", "FLUSH"].into_iter().find(|command| p.eat(command)) {
        Some("STATS") => {
            start(scope, "STATS", String::new(), |cluster, space| count(cluster, space).map_err(code_name))
        }
        Some("INGEST") => start(scope, "INGEST", String::new(), ingest),
        Some(command) => start(scope, command, String::new(), |_, _| Ok(())),
        None => p.unexpected(),
    }
}

/// Counts keys, so expired rows too.
fn count(cluster: &mut Cluster, space: &Space) -> Result<(), Code> {
    let (store, mut rows) = (cluster.store(space.id)?, Vec::new());
    let (mut counts, mut vertices, mut edges) = (HashMap::<_, i64>::new(), HashSet::new(), 0);
    for of in [Of::Tag, Of::Edge] {
        for (key, _) in store.all(of)?.filter(|(key, _)| key.label > 0 && store.space.numbered(of, key.label).is_ok()) {
            *counts.entry(key.label).or_default() += 1;
            edges += of.pick(0, 1);
            vertices.extend(of.pick(Some((key.part, key.from)), None));
        }
        rows.extend(
            store
                .space
                .labels(of)
                .map(|label| row![format!("{of:?}"), &*label.name, counts.get(&label.id).copied().unwrap_or(0)]),
        );
    }
    rows.extend([row!["Space", "vertices", vertices.len() as i64], row!["Space", "edges", edges]]);
    cluster.stats.insert(space.id, rows);
    Ok(())
}

/// Each replica loads what is in its own folder, and leaves it there. The leader's is what can be read.
fn ingest(cluster: &mut Cluster, space: &Space) -> Outcome {
    for (part, peer) in (1..=space.partitions)
        .flat_map(|part| cluster.peers(space, part).map(move |peer| (part, peer)))
        .collect::<Vec<_>>()
    {
        let leader = cluster.store(space.id).map_err(code_name)?.leaders[part as usize - 1].ok_or("E_RPC_FAILURE")?;
        let folder = cluster.data_dir(peer).join(format!("nebula/{}/download/{part}", space.id));
        let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let files: BTreeMap<_, _> = paths
            .filter(|path| path.extension().is_some_and(|end| end == "sst"))
            .map(|path| (path.clone(), std::fs::read(path)))
            .collect();
        let mut entries = Entries::new();
        for (path, file) in files {
            let outside = |(key, bytes): &(Vec<u8>, Vec<u8>)| {
                let label = Key::decode(space, key).and_then(|key| space.numbered(key.of(), key.label).ok());
                label.is_some_and(|label| row::decode(label, bytes).err() == Some(Unreadable::OutOfBounds))
            };
            let cause = match sst::read(&file.map_err(|_| "E_UNKNOWN")?) {
                Verdict::Refused => return Err("E_UNKNOWN"),
                Verdict::Crash(cause) => cause,
                Verdict::Taken(pairs) if pairs.iter().any(outside) => "a row is too short, or points outside itself",
                Verdict::Taken(pairs) => {
                    entries.extend(pairs);
                    continue;
                }
            };
            cluster.crash(&format!("{cause}: {}", path.display()));
            return Err("E_RPC_FAILURE");
        }
        if peer == leader {
            cluster.entries.entry(space.id).or_default().extend(entries);
        }
    }
    Ok(())
}

/// Adds the entries that the rows should have, and removes none.
pub fn rebuild(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (of, space) = (p.of()?, p.expect("INDEX").and_then(|()| scope.seen(Role::User))?);
    let names: Vec<Name> = if p.at_end() || p.sees(";") { Vec::new() } else { p.several(Parser::name)? };
    if let Some(name) = names.iter().find(|name| space.index(of, name).is_err()) {
        return Err(Fault::semantic(format_args!("Index {name} not found in space {}", space.name)));
    }
    let ids: Vec<_> = space
        .indexes(of)
        .filter(|index| names.is_empty() || names.contains(&index.name))
        .map(|index| index.id)
        .collect();
    let work = move |cluster: &mut Cluster, space: &Space| {
        let (store, mut entries) = (cluster.store(space.id)?, Entries::new());
        ids.iter().try_for_each(|&id| store.index(id))?;
        for (key, row) in store.all(of)? {
            let Ok(label) = store.space.numbered(of, key.label) else { continue };
            entries.extend(store.index_entries(&key, label, row, |index| ids.contains(&index.id))?);
        }
        store.entries.extend(entries);
        Ok(())
    };
    let indexes = if names.is_empty() { format!("all_{}_indexes", of.pick("tag", "edge")) } else { joined(names, ",") };
    start(scope, rebuild_command(of), indexes, move |cluster, space| work(cluster, space).map_err(code_name))
}

fn rebuild_command(of: Of) -> &'static str {
    of.pick("REBUILD_TAG_INDEX", "REBUILD_EDGE_INDEX")
}

/// The jobs of the chosen space, from the oldest.
fn jobs<'a>(run: &'a Run) -> Result<impl DoubleEndedIterator<Item = &'a Job>> {
    let space = run.space()?.id;
    Ok(run.cluster.jobs.iter().filter(move |job| job.space == space))
}

pub fn show_job(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let id = p.integer()?;
    scope.allow(Role::Guest).and(query(move |run| {
        let job = jobs(run)?
            .find(|job| i64::from(job.id) == id)
            .ok_or_else(|| Fault::failed("Job not existed in chosen space!"))?;
        let status = job.status();
        let code = row![job.outcome.err().filter(|_| status == "FAILED").unwrap_or("SUCCEEDED")];
        let [done, failed, running] = ["FINISHED", "FAILED", "RUNNING"].map(|wanted| u8::from(status == wanted));
        let total = row![
            "Total:1",
            format!("Succeeded:{done}"),
            format!("Failed:{failed}"),
            format!("In Progress:{running}"),
            "",
            ""
        ];
        let rows = [
            [job.row(job.id, job.command), code.clone()].concat(),
            [job.row(0, &run.cluster.config.host), code].concat(),
            total,
        ];
        Ok(Table::new(&["Job Id(TaskId)", "Command(Dest)", "Status", "Start Time", "Stop Time", "Error Code"], rows))
    }))
}

pub fn show_jobs(_: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let columns = ["Job Id", "Command", "Status", "Start Time", "Stop Time"];
    scope
        .allow(Role::Guest)
        .and(query(move |run| Ok(Table::new(&columns, jobs(run)?.rev().map(|job| job.row(job.id, job.command))))))
}

pub fn index_status(scope: &Scope, of: Of) -> Result<Step> {
    scope.allow(Role::Guest).and(query(move |run| {
        let rebuilds = jobs(run)?.filter(|job| job.command == rebuild_command(of));
        let latest: BTreeMap<_, _> = rebuilds.map(|job| (&*job.indexes, job.status())).collect();
        Ok(Table::new(&["Name", "Index Status"], latest.into_iter().map(|(names, status)| row![names, status])))
    }))
}

pub fn show_stats(_: &mut Parser, scope: &mut Scope) -> Result<Step> {
    scope.allow(Role::Guest).and(query(|run| {
        let none = || Fault::failed("There is no any stats info to show, please execute `submit job stats' firstly!");
        Ok(Table::new(&["Type", "Name", "Count"], run.cluster.stats.get(&run.space()?.id).ok_or_else(none)?.clone()))
    }))
}
