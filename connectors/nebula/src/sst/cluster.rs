//! What the sink asks of graphd and metad.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use graphferry_connector::Load;
use graphferry_model::{Error, Result};

use super::encoder::CLOCK_FUNCTIONS;
use super::journal::Basis;
use crate::schema::{Fallback, Label, VidType};
use crate::wire::{Access, Class, Graphd, Metad, Value};

/// Also proves that the login may run jobs, for which it needs the same role as to write.
pub fn metad(graphd: &Arc<Graphd>) -> Result<Metad> {
    Metad::open(graphd, Access::Write, false)?
        .map_err(|obstacle| Error::usage(format!("`write=sst` cannot be used: {}", obstacle.0)))
}

/// The id of the space, and the id and version of each load's label.
pub fn identify(graphd: &Arc<Graphd>, loads: &[Load]) -> Result<(i32, Vec<(i32, i64)>)> {
    // A new one, because it remembers the space's id.
    let metad = metad(graphd)?;
    let labels = loads.iter().map(|load| metad.label_id(load.table.role, &load.table.name));
    Ok((metad.space_id()?, labels.map(|label| label.map(|label| (label.id, label.version))).collect::<Result<_, _>>()?))
}

/// Fails unless rows that were encoded on this basis are still right.
pub fn check_unchanged(graphd: &Arc<Graphd>, loads: &[Load], basis: &Basis) -> Result<()> {
    let (space_id, labels) = identify(graphd, loads)?;
    let changed = loads.iter().zip(labels.iter().zip(&basis.labels)).find(|(_, (now, then))| now != then);
    let what = match changed {
        _ if space_id != basis.space_id => "the space was created anew".to_owned(),
        Some((load, _)) => format!("`{}` was altered", load.table.name),
        None => return Ok(()),
    };
    Err(Error::failed(format!("{what} while its files were being written")).help("run the job again from its start"))
}

/// Whether vertices have a key of their own. No statement shows storaged's `use_vertex_key`, but it goes with
/// graphd's `graph_use_vertex_key`, which allows a vertex without tags. Before 3.3, both always hold.
pub fn has_vertex_keys(graphd: &Graphd, ids: VidType) -> Result<bool> {
    let id = if ids == VidType::Int { "0" } else { "\"a\"" };
    match graphd.execute(format!("EXPLAIN INSERT VERTEX VALUES {id}:()")) {
        Ok(_) => Ok(true),
        Err(failure) if failure.message.contains("please specify the tag") => Ok(false),
        Err(failure) if failure.class == Class::Fatal => Err(Error::from(failure)
            .context("cannot tell whether storaged has `use_vertex_key`")
            .help("set the option `vertex_keys` to true or false")),
        Err(failure) => Err(failure.into()),
    }
}

/// Has graphd work out the labels' defaults that tell the time.
pub fn read_clock(graphd: &Graphd, labels: &[&Label]) -> Result<BTreeMap<String, Vec<u8>>> {
    let is_used = |function: &&str| {
        let mut defaults = labels.iter().flat_map(|label| &label.properties).flat_map(|property| &property.default);
        defaults.any(|default| matches!(default, Fallback::Expression(text) if text.eq_ignore_ascii_case(function)))
    };
    let read = |function: &str| {
        let mut bytes = Vec::new();
        graphd
            .execute(format!("YIELD {function}"))?
            .for_each_row(|row| row.iter().for_each(|value| value.write(&mut bytes)))?;
        Ok((function.to_owned(), bytes))
    };
    CLOCK_FUNCTIONS.into_iter().filter(is_used).map(read).collect()
}

/// Where the partitions are.
#[derive(Default)]
pub struct Parts {
    /// The number of replicas of each.
    pub replicas: BTreeMap<u32, usize>,
    /// Each storaged that holds any.
    pub hosts: BTreeSet<String>,
    /// Why a job would fail, or leave out a partition without a word.
    trouble: Option<String>,
}

impl Parts {
    pub fn fetch(graphd: &Graphd) -> Result<Self> {
        let mut parts = Self::default();
        for row in graphd.execute("SHOW PARTS")?.rows()? {
            let text = |column: usize| row.get(column).and_then(Value::as_str).unwrap_or_default();
            let part = row.first().and_then(Value::as_int).unwrap_or_default() as u32;
            let (leader, peers, lost) = (text(1), text(2).split(',').map(str::trim), text(3));
            parts.replicas.insert(part, peers.clone().count());
            parts.hosts.extend(peers.map(str::to_owned));
            if !lost.is_empty() {
                parts.trouble = Some(format!("storaged {lost} is offline"));
            } else if leader.is_empty() {
                parts.trouble.get_or_insert_with(|| format!("metad knows no leader of partition {part}"));
            }
        }
        Ok(parts)
    }

    /// INGEST passes by replication, so no replica may be away.
    pub fn check_ready(self) -> Result<()> {
        self.trouble.map_or(Ok(()), |trouble| Err(Error::transient(trouble)))
    }
}

/// What a space's list of jobs says.
#[derive(Default)]
pub struct Jobs {
    /// The latest job, and the latest DOWNLOAD that succeeded; 0 for none.
    pub latest: i64,
    pub latest_download: i64,
    /// Some job has not ended.
    pub busy: bool,
}

impl Jobs {
    pub fn fetch(graphd: &Graphd) -> Result<Self> {
        let mut jobs = Self::default();
        graphd.execute("SHOW JOBS")?.for_each_row(|row| {
            let [Value::Int(job), command, status, ..] = row else { return };
            jobs.latest = jobs.latest.max(*job);
            match status.as_str() {
                Some("QUEUE" | "RUNNING") => jobs.busy = true,
                Some("FINISHED") if command.as_str().is_some_and(|name| name.starts_with("DOWNLOAD")) => {
                    jobs.latest_download = jobs.latest_download.max(*job)
                }
                _ => {}
            }
        })?;
        Ok(jobs)
    }
}
