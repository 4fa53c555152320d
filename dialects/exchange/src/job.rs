//! The whole job: its phases and settings.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use graphferry_dialect::{Block, Document, Request, Translation};
use graphferry_job::{Job, Phase, Rate};
use graphferry_model::{Error, Result, Role};

use crate::manner::{Label, Log, REJECTS};
use crate::mapping::Entry;
use crate::source::{Sources, all_files};
use crate::spark::Spark;
use crate::target::Target;

const MAX_ENTRIES: usize = 2000;

pub fn translate(document: &Document, request: &Request) -> Result<Translation> {
    let (root, flags) = (document.root()?, request.flags);
    let nebula = root.need("nebula", Block::block)?;
    let (spark, target) = (Spark::new(root, request)?, Target::new(nebula)?);
    let mut job = Job { base_dir: std::env::current_dir()?, ..Job::default() };
    let mut log = Log { labels: Vec::new(), is_reload: false, errors: errors_folder(nebula)? };
    let (mut places, mut ignored, mut notes) = (Vec::new(), spark.ignored.clone(), Vec::new());
    let limit = nebula.number::<NonZeroU32>("rate.limit")?.map(|limit| u64::from(limit.get()));

    if let Some(path) = flags.get_one::<String>("reload") {
        job.phases.push(reload(path, &spark, &target)?);
        (job.settings.rate, log.is_reload) = (limit.map(Rate::Rows), true);
    } else {
        let (paths, groups) = (paths(flags)?, Vec::new());
        let mut sources = Sources { spark: &spark, paths, target: target.name(), groups, ignored, notes };
        let entries = entries(root, &mut sources)?;
        (ignored, notes) = (sources.ignored, sources.notes);
        // The tool's limit is in batches, for each partition of each entry.
        let widest = entries.iter().filter(|entry| !entry.is_sst).map(|entry| entry.batch * entry.partitions).max();
        job.settings.rate = limit.zip(widest).map(|(limit, rows)| Rate::Rows(limit.saturating_mul(rows)));
        log.labels =
            entries.iter().map(|it| Label { name: it.name.clone(), batch: it.batch, is_sst: it.is_sst }).collect();

        for (index, entries) in phases(entries).into_iter().enumerate() {
            let hashes = entries.iter().any(|entry| entry.hashes);
            let target = if entries[0].is_sst { target.sst(hashes, &spark)? } else { target.client(hashes) };
            let mut phase = Phase { target, ..Phase::default() };
            places.push((format!("phases[{index}].target"), nebula.place("space")));
            for entry in entries {
                let (key, list) = match entry.role {
                    Role::Edges => ("edges", &mut phase.edges),
                    _ => ("vertices", &mut phase.vertices),
                };
                let path = format!("phases[{index}].{key}[{}]", list.len());
                places.extend(entry.places.into_iter().map(|(part, place)| (format!("{path}{part}"), place)));
                list.push(entry.mapping);
            }
            job.phases.push(phase);
        }
    }
    ignored.extend(document.unread());
    let mut seen = HashSet::new();
    ignored.retain(|name| seen.insert(name.clone()));
    Ok(Translation { job, places, ignored, notes, only_checks: flags.get_flag("dry"), manner: Box::new(log) })
}

fn entries(root: Block, sources: &mut Sources) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (key, role) in [("tags", Role::Vertices), ("edges", Role::Edges)] {
        if entries.len() + root.items(key).len() > MAX_ENTRIES {
            return root.refuse(key, format!("the job has more than {MAX_ENTRIES} entries"), "split it");
        }
        for block in root.blocks(key)? {
            entries.push(Entry::new(block, role, sources)?);
        }
    }
    if entries.is_empty() {
        return root.refuse("tags", "the job has nothing to load", "add an entry to `tags` or `edges`");
    }
    let ranked: HashSet<_> =
        entries.iter().filter(|entry| entry.has_ranking()).map(|entry| entry.name.clone()).collect();
    entries.iter_mut().filter(|it| it.role == Role::Edges && ranked.contains(&it.name)).for_each(Entry::key_by_rank);
    Ok(entries)
}

/// Entries run in the file's order, with a new phase for each change of mode. SST files come next, since they share a
/// folder, and topics last, since they never end.
fn phases(entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let (mut phases, mut files, mut streams): (Vec<Vec<Entry>>, _, _) = Default::default();
    for entry in entries {
        let is_alike =
            |other: &Entry| other.mapping.mode == entry.mapping.mode && other.mapping.options == entry.mapping.options;
        match phases.last_mut() {
            _ if entry.is_sst => Vec::push(&mut files, entry),
            _ if entry.is_stream => Vec::push(&mut streams, entry),
            Some(phase) if is_alike(&phase[0]) => phase.push(entry),
            _ => phases.push(vec![entry]),
        }
    }
    phases.extend([files, streams].into_iter().filter(|phase| !phase.is_empty()));
    phases
}

/// What `--variable` and `--param` give.
fn paths(flags: &ArgMatches) -> Result<Option<BTreeMap<&str, &str>>> {
    let pairs = flags.get_one::<String>("param").map(|list| list.split(',').map(|pair| pair.split_once('=')).collect());
    match (flags.get_flag("variable"), pairs) {
        (false, None) => Ok(None),
        (true, Some(Some(paths))) => Ok(Some(paths)),
        _ => Err(Error::usage("--variable and --param go together").help("write -v -p NAME=PATH,NAME=PATH")),
    }
}

/// The tool's error files have a statement on each line.
fn reload(path: &str, spark: &Spark, target: &Target) -> Result<Phase> {
    let place = spark.path(path)?;
    let local = Path::new(&place.url);
    let inside = local.read_dir().into_iter().flatten().flatten().flat_map(|it| [it.path(), it.path().join(REJECTS)]);
    if let Some(file) = inside.chain([local.to_owned()]).find(|file| file.ends_with(REJECTS) && file.is_file()) {
        return Err(Error::usage(format!("{} holds rows that graphferry rejected, and no nGQL", file.display()))
            .help(format!("load them with: graphferry replay {}", file.display())));
    }
    let lines = all_files(place, "csv").with("columns", "statement").with("quote", "none").with("delimiter", r"\x00");
    Ok(Phase { source: Some(lines), target: target.statements(), ..Phase::default() })
}

/// Where the tool would leave its failures, if that is on this machine.
fn errors_folder(nebula: Block) -> Result<Option<PathBuf>> {
    let folder = nebula.text("error.output")?.map(|folder| folder.trim_start_matches("file://"));
    Ok(folder.filter(|folder| !folder.contains("://")).map(PathBuf::from))
}
