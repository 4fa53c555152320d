//! The sink that writes RocksDB files for storaged to ingest.
//!
//! A write turns rows into `keys` and `rows` with the `encoder`, and sorts them into a spool. The `commit` has
//! `build` merge those into `table`s, which pass the `table_check` before they go to their `places`. Then it runs
//! the server's jobs, and checks the `arrival`. The `journal` lets all this go on after a crash. On a cluster,
//! the work up to the places is `shared` among tasks.

mod arrival;
mod build;
mod cluster;
mod commit;
mod encoder;
mod journal;
mod keys;
mod places;
mod plan;
mod rows;
mod settings;
mod shared;
mod table;
mod table_check;
#[cfg(test)]
mod tests;

use std::time::Instant;

use arrow::array::{RecordBatch, StringArray};
use graphferry_connector::{
    Batch, Delivery, Found, Load, Sink, SinkPlan, Sorting, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, Role, RowError, Table};
use graphferry_sort::Spool;
use parking_lot::Mutex;

use self::cluster::Parts;
use self::commit::{Commit, Progress};
use self::encoder::Encoder;
use self::journal::{Basis, Journal, Stage};
pub use self::settings::Settings;
use crate::schema::{Design, Label, Schema, Space};
use crate::sink::Destination;

/// Smaller runs would be too many to merge well.
const MIN_RUN_BYTES: usize = 8 << 20;
/// A batch can have more ids than fit in a statement.
const IDS_PER_LOOKUP: usize = 2000;

pub fn sink(destination: Destination, settings: Settings) -> Result<Box<dyn Sink>> {
    Ok(Box::new(SstSink { destination, settings, prepared: None }))
}

struct SstSink {
    destination: Destination,
    settings: Settings,
    prepared: Option<(Prepared, Mutex<Progress>)>,
}

struct Prepared {
    loads: Vec<Load>,
    design: Design,
    space: Space,
    /// One for each load.
    encoders: Vec<Encoder>,
    spool: Spool,
}

fn labels<'a>(schema: &'a Schema, loads: &[Load]) -> Result<Vec<&'a Label>> {
    let label = |Load { table, .. }: &Load| {
        schema.label(table.role, &table.name).ok_or_else(|| Error::failed(format!("`{}` was dropped", table.name)))
    };
    loads.iter().map(label).collect()
}

impl SstSink {
    fn prepared(&self) -> Result<&(Prepared, Mutex<Progress>)> {
        self.prepared.as_ref().ok_or_else(|| Error::failed("the target was not prepared"))
    }

    fn with_commit<T>(&self, act: impl FnOnce(&mut Commit) -> Result<T>) -> Result<T> {
        let (Self { destination, settings, .. }, (prepared, progress)) = (self, self.prepared()?);
        act(&mut Commit { destination, settings, prepared, progress: &mut progress.lock() })
    }

    /// The number of writes at once, and the memory of each.
    fn lanes(&self) -> (usize, usize) {
        let (memory, threads) = (self.destination.context.memory / 8, self.destination.context.threads);
        let lanes = (memory / MIN_RUN_BYTES).min(threads).max(1);
        (lanes, memory / lanes)
    }

    fn schema(&self) -> Result<Schema> {
        Schema::fetch(&self.destination.graphd)?.ok_or_else(|| Error::failed("the space was dropped"))
    }

    /// Creates the schema, and settles what the rows are encoded with.
    fn begin(&self, design: &Design, loads: &[Load]) -> Result<Journal> {
        let Destination { graphd, context, .. } = &self.destination;
        let schema = design.apply(graphd, context)?;
        let (space_id, ids) = cluster::identify(graphd, loads)?;
        self.settings.target.replicas(space_id, &Parts::fetch(graphd)?, &context.run)?;
        let journal = Journal::new(Basis {
            space_id,
            labels: ids,
            vertex_keys: self
                .settings
                .vertex_keys
                .map_or_else(|| cluster::has_vertex_keys(graphd, schema.space.vid), Ok)?,
            time: chrono::Utc::now().timestamp_micros(),
            clock: cluster::read_clock(graphd, &labels(&schema, loads)?)?,
        });
        journal.save(&context.work_dir)?;
        Ok(journal)
    }
}

impl Sink for SstSink {
    fn traits(&self) -> Traits {
        let (max_lanes, run_bytes) = self.lanes();
        Traits {
            delivery: Delivery::Ingested,
            graph: true,
            multi_label: true,
            dangling_is_legal: true,
            statements: true,
            max_rows: usize::MAX,
            // An edge is two entries, each larger than its columns, in buffers that grow by doubling.
            max_bytes: run_bytes / 8,
            max_lanes,
            ..Traits::ROWS
        }
    }

    fn scheme(&self) -> &'static str {
        crate::schema::SCHEME
    }

    fn describe(&self) -> Result<Vec<Table>> {
        self.destination.describe()
    }

    fn as_read_back(&self, role: Role, label: &str, rows: RecordBatch) -> Result<RecordBatch> {
        self.destination.as_read_back(role, label, rows)
    }

    /// With no deadline, since the answer decides what can be loaded.
    fn is_empty(&self, role: Role, label: &str, _deadline: Option<Instant>) -> Result<bool> {
        self.destination.is_empty(role, label, None)
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let Destination { graphd, wishes, context, .. } = &self.destination;
        loads.iter().try_for_each(|load| plan::check_mode(load, &self.settings))?;
        let metad = cluster::metad(graphd)?;
        let Design { schema, mut notes, .. } = Design::new(graphd, wishes, loads)?;
        if loads.is_empty() && Schema::fetch(graphd)?.is_none() {
            return Err(Error::usage("there is no label to load, so nothing says what ids the new space needs"));
        }
        let labels = labels(&schema, loads)?;
        let stored = if loads.iter().all(|load| load.fresh) { None } else { Schema::fetch(graphd)? };
        for (load, label @ Label { role, name, .. }) in loads.iter().zip(labels.iter().copied()) {
            let has_rows = (!load.fresh || load.mode == Mode::Replace) && !self.is_empty(*role, name, None)?;
            plan::check_label(
                load,
                label,
                stored.as_ref().filter(|_| has_rows).and_then(|now| now.label(*role, name)),
            )?;
            if has_rows && load.mode == Mode::Replace {
                notes.push(format!("all {role} of `{name}` are deleted just before the files are ingested"));
            }
        }
        self.settings.target.check(&context.run)?;
        // The space may not exist yet, in which case `prepare` looks at its folders.
        if let (Ok(space_id), Ok(parts)) = (metad.space_id(), Parts::fetch(graphd)) {
            self.settings.target.replicas(space_id, &parts, &context.run)?;
        }
        notes.push(plan::note(&self.settings));
        Ok(SinkPlan { tables: loads.iter().map(TablePlan::unchanged).collect(), notes })
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        let Destination { graphd, wishes, context, .. } = &self.destination;
        let design = Design::new(graphd, wishes, loads)?;
        let is_stored =
            |schema: Schema| loads.iter().any(|load| schema.label(load.table.role, &load.table.name).is_some());
        let last_write = Schema::fetch(graphd)?.is_some_and(is_stored).then(Instant::now);
        let (journal, kept) = match start {
            Start::Fresh => (self.begin(&design, loads)?, &[][..]),
            Start::Resumed { staged } => {
                let gone =
                    || Error::failed(format!("the rows that were sorted in {} are gone", context.work_dir.display()));
                (Journal::read(&context.work_dir)?.ok_or_else(gone)?, &staged[..])
            }
        };
        // Read after the versions, which are compared again before INGEST: then these are the schemas of those versions.
        let schema = self.schema()?;
        let encoder = |(load, label): (usize, &Label)| Encoder::new(label.clone(), load, &journal.basis);
        let encoders = labels(&schema, loads)?.into_iter().enumerate().map(encoder).collect();
        let spool = Spool::open(&context.work_dir.join("sorted"), kept)?;
        let (resumed, stage) = (*start != Start::Fresh, journal.stage);
        let progress = Progress { journal, exposed: resumed && stage < Stage::Done, last_write, taken_in: None };
        let prepared = Prepared { loads: loads.to_vec(), design, space: schema.space, encoders, spool };
        let (_, progress) = self.prepared.insert((prepared, progress.into()));
        if resumed && stage < Stage::Done {
            cluster::check_unchanged(graphd, loads, &progress.get_mut().journal.basis)?;
        }
        Ok(())
    }

    fn join(&mut self, loads: &[Load], basis: &str) -> Result<()> {
        Journal::new(shared::decode(basis)?).save(&self.destination.context.work_dir)?;
        let prepared = self.prepare(loads, &Start::Resumed { staged: Vec::new() });
        // The files are the run's, and must outlast this task.
        if let Some((_, progress)) = &mut self.prepared {
            progress.get_mut().exposed = false;
        }
        prepared
    }

    fn sorting(&self) -> Option<&dyn Sorting> {
        Some(self)
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let (Prepared { space, encoders, spool, .. }, _) = self.prepared()?;
        let mut out = spool.batch(batch.load, batch.number, self.lanes().1);
        let (mut rejected, mut first) = (Vec::new(), 0);
        for rows in &batch.rows {
            let add = |section, key: &[u8], value: &[u8]| out.push(section, key, value);
            let errors = encoders[batch.load].encode(&self.destination.graphd, space, rows, add)?;
            rejected.extend(errors.into_iter().map(|error| RowError { row: first + error.row, ..error }));
            first += rows.num_rows();
        }
        out.finish()?;
        Ok(Written { rejected, assigned: None })
    }

    fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        let (mut found, count) = (Vec::new(), ids.iter().len());
        for start in (0..count).step_by(IDS_PER_LOOKUP) {
            found.extend(self.destination.lookup(label, &ids.slice(start, IDS_PER_LOOKUP.min(count - start)))?);
        }
        Ok(found)
    }

    fn sync(&self) -> Result<()> {
        self.prepared()?.0.spool.sync()
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        self.with_commit(|commit| commit.run())
    }

    fn closing_note(&self) -> Option<String> {
        let (Prepared { loads, design, .. }, progress) = self.prepared.as_ref()?;
        let labels = labels(&design.schema, loads).ok()?;
        plan::closing_note(
            &self.settings,
            &self.destination.graphd.endpoint.space,
            progress.lock().journal.basis.space_id,
            &labels,
        )
    }

    fn abort(&self) -> Result<()> {
        let context = &self.destination.context;
        let journal = Journal::read(&context.work_dir)?;
        journal.map_or(Ok(()), |journal| self.settings.target.clear(journal.basis.space_id, &context.run))
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.destination.execute(statement)
    }
}

impl Drop for SstSink {
    /// A commit that was given up leaves nothing for a later INGEST.
    fn drop(&mut self) {
        let _ = self.with_commit(|commit| commit.clear());
    }
}
