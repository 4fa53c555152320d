//! Loads a rejects file: a job made from the one that wrote it, and a source that reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringArray};
use arrow::compute::filter_record_batch;
use graphferry_connector::{BadRow, Catalog, Chunk, Cursor, Delivery, Event, Reader, Selection, Sink, Source, Split};
use graphferry_job::{Endpoint, Job, Mapping, Phase, Settings};
use graphferry_model::{
    EdgeKey, Error, Mode, Origins, Positions, Result, Role, RowError, Strategy, Table, Type, Unit, cast, text,
};
use serde_json::Value;

use crate::Host;
use crate::env::Env;
use crate::graph::REPEATED_ENDS;
use crate::rows::batch_of;
use crate::state::{RejectLine, RunDir, check_format};

/// The URL of the source below. Its options name the file, and the run and phase that wrote it.
const URL: &str = "rejects:";
const LINES_PER_EVENT: usize = 2000;

/// Whether an endpoint is the rejects file of a replay.
pub fn is_rejects(endpoint: &Endpoint) -> bool {
    endpoint.url == URL
}

/// Whether a job is a replay.
pub fn is_replay(job: &Job) -> bool {
    job.phases.iter().any(|phase| phase.source.as_ref().is_some_and(is_rejects))
}

/// What a file holds of one run.
#[derive(Default)]
struct Held {
    /// Each phase and flow.
    flows: BTreeSet<(usize, usize)>,
    /// Each phase, flow and label of edges, and whether they were rejected as repeats.
    edges: BTreeSet<(usize, usize, String, bool)>,
}

/// The job that loads the rows of a rejects file. A stream's has those of several runs, which follow each other.
pub fn job(path: &Path, host: &Host) -> Result<Job> {
    let path = std::path::absolute(path)?;
    // The names of runs sort by their time.
    let mut runs = BTreeMap::<String, Held>::new();
    for line in lines(&path)? {
        let (number, line) = line?;
        if line.unknown {
            let error =
                Error::usage("the target may hold this row already, and writing it twice would change the result")
                    .help(
                        "check the target; then delete the line, or remove its `\"unknown\": true` to have it written",
                    );
            return Err(error.at(path.display().to_string(), number, None));
        }
        let held = runs.entry(line.run).or_default();
        held.flows.insert((line.phase, line.flow));
        held.edges.extend(
            (line.kind == Role::Edges)
                .then(|| (line.phase, line.flow, line.table, line.reason.starts_with(REPEATED_ENDS))),
        );
    }
    let mut jobs = runs.into_iter().map(|(run, held)| job_of_run(&path, &run, held, host));
    let first = jobs.next().ok_or_else(|| Error::usage(format!("{} has no rows to replay", path.display())))??;
    jobs.try_fold(first, |mut earlier, later| {
        let mut later = later?;
        if later.base_dir != earlier.base_dir {
            return Err(Error::usage(format!("{} has rejects of jobs in different folders", path.display()))
                .help("replay those of each job from a file of their own"));
        }
        earlier.phases.append(&mut later.phases);
        Ok(Job { phases: earlier.phases, ..later })
    })
}

fn job_of_run(path: &Path, run: &str, Held { mut flows, edges }: Held, host: &Host) -> Result<Job> {
    let dir = RunDir::find(&host.state_dir, run)?;
    let original = dir.job()?;
    let mut phases = Vec::new();
    for (index, phase) in original.phases.iter().enumerate() {
        if !flows.iter().any(|(phase, _)| *phase == index) {
            continue;
        }
        let options = [("file", path.display().to_string()), ("run", run.to_owned()), ("phase", index.to_string())];
        let source = Endpoint {
            url: URL.into(),
            options: options.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        };
        let mut replayed = Phase { source: Some(source), target: phase.target.clone(), ..Phase::default() };
        let plan = dir.plan(index)?;
        // These rows were told apart from the rest of their input, which a replay does not have. If
        // one is the same edge as a row that did arrive, it must not overwrite that unseen.
        let is_numbered = |label: &String| {
            plan.loads.iter().any(|load| load.table.name == *label && load.table.key == Some(EdgeKey::Row))
        };
        let edges = edges.iter().filter(|(phase, ..)| *phase == index);
        let strict: Vec<_> = edges
            .clone()
            .filter(|(.., label, repeated)| *repeated || is_numbered(label))
            .map(|(.., label, _)| label)
            .collect();
        for (number, flow) in plan.flows.into_iter().enumerate().filter(|(number, _)| flows.remove(&(index, *number))) {
            let adds_up = flow.mapping.update.values().any(|it| matches!(it, Strategy::Sum | Strategy::Append));
            if !flow.mapping.unfold.is_empty() && (adds_up || flow.role == Role::Rows) {
                return Err(Error::usage(
                    "these rows were unfolded, so a replay would add again the items that did arrive",
                )
                .help("put the items that are missing into a file of their own, and load that"));
            }
            let is_strict = edges.clone().any(|(_, flow, label, _)| *flow == number && strict.contains(&label));
            let mode = match flow.mapping.mode {
                Some(Mode::Upsert | Mode::Replace) if is_strict => Some(Mode::Insert),
                // The label was emptied once, and must keep the rows that did arrive.
                Some(Mode::Replace) => None,
                mode => mode,
            };
            let mapping = Mapping { table: Some(number.to_string()), query: None, mode, ..flow.mapping };
            match flow.role {
                Role::Vertices => replayed.vertices.push(mapping),
                Role::Edges => replayed.edges.push(mapping),
                Role::Rows => replayed.tables.push(mapping),
            }
        }
        phases.push(replayed);
    }
    if let Some((phase, flow)) = flows.first() {
        return Err(Error::usage(format!(
            "{} names flow {flow} of phase {phase}, which run {run} does not have",
            path.display()
        )));
    }
    let settings = Settings {
        mode: None,
        labels: Vec::new(),
        rejects: None,
        dead_letters: None,
        max_rejects: None,
        snapshot_time: None,
        loaded: BTreeMap::new(),
        ..original.settings
    };
    Ok(Job { phases, settings, ..original })
}

/// Lets a mode that the user gave to a replay win over those of the run that it replays.
pub fn apply_mode(job: &mut Job) {
    let replays = job.phases.iter_mut().filter(|phase| phase.source.as_ref().is_some_and(is_rejects));
    for mapping in replays.flat_map(|phase| phase.vertices.iter_mut().chain(&mut phase.edges)) {
        mapping.mode = job.settings.mode.or(mapping.mode);
    }
}

/// Refuses a replay that would destroy something.
pub fn check(env: &Env, sink: &dyn Sink) -> Result<()> {
    let phase = &env.job.phases[env.phase];
    let Some(source) = phase.source.as_ref().filter(|source| is_rejects(source)) else { return Ok(()) };
    if !sink.traits().graph && sink.traits().delivery == Delivery::Staged {
        let error = Error::usage(format!(
            "{} is written whole, so a replay would leave only the replayed rows in it",
            phase.target
        ));
        return Err(error.help("fix the rows in the input, and run the job again"));
    }
    let real = |path: PathBuf| path.canonicalize().ok();
    let own = env.settings().rejects.as_ref().and_then(|file| real(env.job.base_dir.join(file)));
    if own.is_some() && own == source.options.get("file").and_then(|file| real(file.into())) {
        return Err(Error::usage("the replay would write its own rejects over the file that it reads")
            .help("name another file with `--rejects`"));
    }
    Ok(())
}

/// The source of an endpoint, if that is the rejects file of a replay.
pub fn source(endpoint: &Endpoint, env: &Env) -> Result<Option<Box<dyn Source>>> {
    let option = |name: &str| endpoint.options.get(name).filter(|_| is_rejects(endpoint));
    let (Some(path), Some(run), Some(Ok(phase))) =
        (option("file"), option("run"), option("phase").map(|phase| phase.parse()))
    else {
        return Ok(None);
    };
    let flows = RunDir::find(&env.host.state_dir, run)?.plan(phase)?.flows.into_iter().enumerate();
    let tables = flows.map(|(number, flow)| Table {
        name: number.to_string(),
        label: Some(flow.table.label().into()),
        rows: None,
        ..flow.table
    });
    Ok(Some(Box::new(Rejects { path: path.into(), run: run.clone(), phase, tables: tables.collect() })))
}

/// The lines of a rejects file that are not blank, each with its number.
fn lines(path: &Path) -> Result<impl Iterator<Item = Result<(u64, RejectLine)>> + Send> {
    let file = File::open(path).map_err(|cause| Error::usage(format!("cannot read {}: {cause}", path.display())))?;
    let parse = move |(text, number): (std::io::Result<String>, u64)| {
        let unreadable = |cause: &dyn std::fmt::Display, column| {
            Error::usage(format!("this is not a line of a rejects file: {cause}")).at(
                path.display().to_string(),
                number,
                column,
            )
        };
        let text = text.map_err(|cause| unreadable(&cause, None))?;
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Ok(None);
        }
        let line: Value =
            serde_json::from_str(text).map_err(|cause| unreadable(&cause, Some(cause.column() as u64)))?;
        check_format(line["format"].as_u64().unwrap_or(0).try_into().unwrap_or(u32::MAX), path)?;
        Ok(Some((number, serde_json::from_value(line).map_err(|cause| unreadable(&cause, None))?)))
    };
    Ok(BufReader::new(file).lines().zip(1..).filter_map(move |line| parse(line).transpose()))
}

/// The rows that one phase rejected, with a table for each of its flows.
struct Rejects {
    path: PathBuf,
    run: String,
    phase: usize,
    tables: Vec<Table>,
}

impl Source for Rejects {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let index = |selection: &Selection| {
            self.tables.iter().position(|table| *selection == Selection::Table(table.name.clone()))
        };
        let file = std::fs::metadata(&self.path).map_err(|cause| Error::io("read", &self.path, cause))?;
        let modified = file.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        Ok(Catalog {
            tables: self.tables.clone(),
            selected: selections.iter().map(|selection| Vec::from_iter(index(selection))).collect(),
            splits: vec![Split {
                tables: self.tables.iter().map(|table| table.name.clone()).collect(),
                spec: Value::Null,
            }],
            ordered: true,
            exact: false,
            store: None,
            dangling_is_legal: false,
            learnt: Default::default(),
            versions: [(self.path.display().to_string(), format!("{} {}", file.len(), modified.as_nanos()))].into(),
            notes: Vec::new(),
            remarks: Vec::new(),
        })
    }

    fn read(&self, _: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let done = cursor.and_then(Value::as_u64).unwrap_or(0);
        let is_left = move |line: &Result<(u64, RejectLine)>| {
            line.as_ref()
                .map_or(true, |(number, line)| *number > done && line.phase == self.phase && line.run == self.run)
        };
        let mut lines = lines(&self.path)?.filter(is_left);
        let tables = tables.to_vec();
        let mut next = move || -> Result<Option<Event>> {
            let lines: Vec<_> = lines.by_ref().take(LINES_PER_EVENT).collect::<Result<_>>()?;
            let Some(&(last, _)) = lines.last() else { return Ok(None) };
            let chunks = tables
                .iter()
                .enumerate()
                .map(|(index, table)| self.chunk(index, table, &lines))
                .collect::<Result<_>>()?;
            Ok(Some(Event::Rows { chunks, cursor: last.into() }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

impl Rejects {
    fn chunk(&self, index: usize, table: &Table, lines: &[(u64, RejectLine)]) -> Result<Chunk> {
        let lines: Vec<_> = lines.iter().filter(|(_, line)| line.flow.to_string() == table.name).collect();
        let mut errors: Vec<RowError> = lines
            .iter()
            .enumerate()
            .filter_map(|(row, (_, line))| self.fault(line).map(|reason| RowError::new(row, reason)))
            .collect();
        let mut columns = Vec::new();
        for column in &table.columns {
            let texts: StringArray =
                lines.iter().map(|(_, line)| text::from_json(&line.row[&column.name], &column.ty)).collect();
            let converted = cast::exact(&(Arc::new(texts) as ArrayRef), &Type::Text, &column.ty);
            errors.extend(converted.errors.into_iter().map(|error| error.in_column(&column.name)));
            columns.push((column.ty.field(&column.name), converted.array));
        }
        let name: Arc<str> = self.path.display().to_string().into();
        let mut keep = vec![true; lines.len()];
        let bad = errors.into_iter().filter(|error| std::mem::take(&mut keep[error.row])).map(
            |RowError { row, column, reason }| BadRow {
                origin: graphferry_model::Origin::new(&name, Unit::Line, lines[row].0),
                column,
                reason,
                row: lines[row].1.row.clone(),
            },
        );
        let bad = bad.collect();
        let positions = Positions::Each(
            lines.iter().zip(&keep).filter(|(_, keep)| **keep).map(|((number, _), _)| *number).collect(),
        );
        let rows = filter_record_batch(&batch_of(columns, lines.len())?, &BooleanArray::from(keep))?;
        Ok(Chunk { table: index, rows, origins: Origins { name, unit: Unit::Line, positions }, bad })
    }

    /// What keeps a line from being loaded, whatever its values.
    fn fault(&self, line: &RejectLine) -> Option<String> {
        let table = &self.tables[line.flow];
        let names = || table.columns.iter().map(|column| column.name.as_str());
        match &line.row {
            Value::Object(row) => row.keys().find(|name| table.column(name).is_none()).map(|name| {
                format!(
                    "the row has the unknown column `{name}`; {}",
                    graphferry_model::suggest(name, names()).unwrap_or_default()
                )
            }),
            _ => Some(format!("`row` must be an object with the keys {}", names().collect::<Vec<_>>().join(", "))),
        }
    }
}
