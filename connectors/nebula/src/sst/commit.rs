//! From sorted rows to loaded labels, in steps that can each be repeated.

use std::time::{Duration, Instant};

use graphferry_connector::Context;
use graphferry_model::{Error, ErrorKind, Mode, Result};
use parking_lot::Mutex;

use super::build::{Builder, Tables};
use super::cluster::{self, Jobs, Parts};
use super::journal::{Journal, Stage};
use super::keys::Section;
use super::places::Place;
use super::plan::{download_statement, starts_empty};
use super::settings::Settings;
use super::{Prepared, arrival, shared};
use crate::schema::{Pauses, run_job};
use crate::sink::Destination;

/// The least memory worth giving a merge.
const MERGE_BYTES: usize = 16 << 20;
/// A follower applies the last write of its partition only at the leader's next heartbeat. As shipped, those are up to
/// 10.5 s apart.
const FOLLOWER_LAG: Duration = Duration::from_secs(12);

pub type Built = Vec<(Section, Tables)>;

/// How far a commit has come. It is kept for the next try.
pub struct Progress {
    pub journal: Journal,
    /// Files of ours may lie outside the work folder.
    pub exposed: bool,
    /// Up to when the labels may have been written to by other means, unless they are new.
    pub last_write: Option<Instant>,
    /// The tables, if the tasks of a cluster have built them.
    pub taken_in: Option<Built>,
}

pub struct Commit<'a> {
    pub destination: &'a Destination,
    pub settings: &'a Settings,
    pub prepared: &'a Prepared,
    pub progress: &'a mut Progress,
}

impl<'a> Commit<'a> {
    pub fn run(&mut self) -> Result<()> {
        match self.steps() {
            // After a fault that may pass, the files wait for the next try, or for the sink to be dropped.
            Err(error) if error.kind != ErrorKind::Transient => Err(match self.clear() {
                Ok(()) => error,
                Err(cause) => {
                    Error { message: format!("{}; its files are left, since: {cause}", error.message), ..error }
                }
            }),
            outcome => outcome,
        }
    }

    fn steps(&mut self) -> Result<()> {
        let Destination { graphd, context, .. } = self.destination;
        if self.stage() < Stage::Ingested {
            let built = self.deliver()?;
            if !self.settings.ingest {
                self.prepared.design.build_indexes(graphd, context, false)?;
                self.replicas()?.0.iter().try_for_each(Place::release)?;
                self.reach(Stage::Done)?;
                self.progress.exposed = false;
                return Ok(());
            }
            self.download()?;
            self.make_way()?;
            self.ingest(&built)?;
        }
        self.clear()?;
        let built = self.build(&[])?;
        if self.stage() < Stage::Indexed {
            self.read_back(&built)?;
            self.prepared.design.build_indexes(graphd, context, true)?;
            self.reach(Stage::Indexed)?;
        }
        if self.stage() < Stage::Done && self.settings.count {
            self.count(&built)?;
        }
        Ok(())
    }

    fn stage(&self) -> Stage {
        self.progress.journal.stage
    }

    fn reach(&mut self, stage: Stage) -> Result<()> {
        self.progress.journal.reach(stage, &self.destination.context.work_dir)
    }

    pub fn clear(&mut self) -> Result<()> {
        if self.progress.exposed {
            self.settings.target.clear(self.progress.journal.basis.space_id, &self.destination.context.run)?;
            self.progress.exposed = false;
        }
        Ok(())
    }

    /// The data paths, if any are given. Also makes sure that the tables are still right, and the only ones there.
    fn replicas(&self) -> Result<(Vec<Place<'a>>, Parts)> {
        let (Destination { graphd, context, .. }, basis) = (self.destination, &self.progress.journal.basis);
        cluster::check_unchanged(graphd, &self.prepared.loads, basis)?;
        let parts = Parts::fetch(graphd)?;
        Ok((self.settings.target.replicas(basis.space_id, &parts, &context.run)?, parts))
    }

    /// The data paths, once a job of ours would start at once and on every replica. A space runs one job at a time,
    /// and takes a job that it is running already for the one that is asked for.
    fn ready(&self) -> Result<Vec<Place<'a>>> {
        let (Destination { graphd, context, .. }, pauses) = (self.destination, Pauses::new());
        while Jobs::fetch(graphd)?.busy {
            Parts::fetch(graphd)?.check_ready()?;
            pauses.pause(context)?;
        }
        let (replicas, parts) = self.replicas()?;
        parts.check_ready().map(|()| replicas)
    }

    /// Runs a job that works on our files. A request to stop waits for its end: removing them from under it would
    /// leave some behind, or load them into only some replicas.
    fn see_through(&self, statement: &str) -> Result<()> {
        let Destination { graphd, context, .. } = self.destination;
        context.check_stop()?;
        run_job(graphd, &Context { stop: Default::default(), ..context.clone() }, statement)
    }

    /// Builds the tables that some place lacks, or of which there is no record.
    pub fn build(&self, places: &[Place]) -> Result<Built> {
        if let Some(built) = &self.progress.taken_in {
            return shared::check_delivered(built, places).map(|()| built.clone());
        }
        let (context, Prepared { space, encoders, spool, .. }) = (&self.destination.context, self.prepared);
        // One more than there are threads, since some lane usually waits for a disk or the network.
        let lane_bytes = MERGE_BYTES.max(self.settings.target.upload_bytes());
        let lanes = (context.threads + 1).min(context.memory / 2 / lane_bytes).max(1);
        // A lane merges, with the other half of its share for the index of its table, and then it copies.
        let (time, budget) = (self.progress.journal.basis.time, context.memory / 4 / lanes);
        let builder = Builder { context, space, encoders, spool, time, budget };
        let tables = Mutex::new(Vec::new());
        let work = |section| builder.deliver(section, places).map(|built| tables.lock().push((section, built)));
        let queue = Mutex::new(Some(Section::all(space.partitions)));
        let lane = || {
            let next = || queue.lock().as_mut()?.next();
            std::iter::from_fn(next).try_for_each(work).inspect_err(|_: &Error| *queue.lock() = None)
        };
        std::thread::scope(|scope| {
            let lanes: Vec<_> = (0..lanes).map(|_| scope.spawn(lane)).collect();
            lanes.into_iter().try_for_each(|lane| lane.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        Ok(tables.into_inner())
    }

    /// Where the tables go.
    pub fn places(&self) -> Result<Vec<Place<'a>>> {
        let (replicas, _) = self.replicas()?;
        let depot = self.settings.target.depot(&self.destination.context.run)?;
        Ok(depot.map_or(replicas, |depot| vec![depot]))
    }

    fn deliver(&mut self) -> Result<Built> {
        let places = self.places()?;
        self.progress.exposed = true;
        self.build(&places)
    }

    /// Has the cluster fetch the tables, if they are in HDFS.
    fn download(&mut self) -> Result<()> {
        let (Destination { graphd, context, .. }, target) = (self.destination, &self.settings.target);
        let Some((url, depot)) = target.hdfs.as_ref().zip(target.depot(&context.run)?) else { return Ok(()) };
        let replicas = self.ready()?;
        // DOWNLOAD fails where it finds a file of an earlier try, so those must go or be used.
        replicas.iter().try_for_each(Place::clear)?;
        if replicas.is_empty() {
            let (jobs, journal) = (Jobs::fetch(graphd)?, &mut self.progress.journal);
            if jobs.latest_download > *journal.job_before_download.get_or_insert(jobs.latest) {
                return Ok(());
            }
            journal.save(&context.work_dir)?;
            (1..=self.prepared.space.partitions).try_for_each(|part| depot.mark(part))?;
        }
        match self.see_through(&download_statement(url)) {
            Err(error) if error.kind == ErrorKind::Failed => {
                // Otherwise a resume could take another's later DOWNLOAD for ours.
                self.progress.journal.job_before_download = None;
                self.progress.journal.save(&context.work_dir)?;
                let mut help = String::from("metad and every storaged need the command `hdfs`");
                if replicas.is_empty() {
                    help += &format!(
                        ", and DOWNLOAD fails while an earlier one's files are there: remove `nebula/{}/download` \
                         under the data path of every storaged, then resume",
                        self.progress.journal.basis.space_id
                    );
                }
                Err(error.help(help))
            }
            outcome => outcome,
        }
    }

    /// Empties the labels that are replaced. Then waits until no follower can apply an earlier write over our rows,
    /// which pass by replication.
    fn make_way(&mut self) -> Result<()> {
        let (context, loads) = (&self.destination.context, &self.prepared.loads);
        if self.stage() < Stage::Emptied && loads.iter().any(|load| load.mode == Mode::Replace) {
            self.ready()?;
            self.destination.empty_replaced(loads)?;
            self.progress.last_write = self.progress.last_write.map(|_| Instant::now());
            self.reach(Stage::Emptied)?;
        }
        if let Some(last_write) = self.progress.last_write.filter(|_| self.prepared.space.replicas > 1) {
            let pauses = Pauses::new();
            while last_write.elapsed() < FOLLOWER_LAG {
                pauses.pause(context)?;
            }
        }
        Ok(())
    }

    /// Reading back asks only leaders, so each data path is checked for the tables before, and for a change after.
    fn ingest(&mut self, built: &Built) -> Result<()> {
        self.ready()?.iter().try_for_each(Place::release)?;
        // Of two runs that release at once, at least one now sees the other.
        let (replicas, _) = self.replicas()?;
        let mut manifests = Vec::new();
        for place in &replicas {
            let served = built.iter().filter(|(section, _)| place.serves(section.part));
            let files = served.flat_map(|(section, tables)| tables.files.iter().map(|file| (section.part, file)));
            if let Some((part, _)) = files.clone().find(|(part, (name, size))| !place.holds(*part, name, *size)) {
                return self.lost(format!("the files of partition {part} have not arrived in {place}"));
            }
            if files.count() > 0 {
                manifests.extend(place.manifest()?.map(|manifest| (place, manifest)));
            }
        }
        // The job has a task for each storaged, and fails if any of them does.
        self.see_through("SUBMIT JOB INGEST").map_err(|error| match error.kind {
            ErrorKind::Interrupted => error,
            _ => error.context("until the run is resumed, its rows may be in only some replicas"),
        })?;
        for (place, manifest) in manifests {
            if !place.has_changed(&manifest)? {
                return self.lost(format!("INGEST has finished, but no storaged has taken in the files in {place}"));
            }
        }
        self.reach(Stage::Ingested)
    }

    /// The error for rows that have not arrived, after which a resume ingests them again.
    fn lost(&mut self, message: String) -> Result<()> {
        self.progress.journal.job_before_download = None;
        self.reach(Stage::Emptied)?;
        Err(Error::failed(message).help(match self.settings.target.hdfs {
            None => {
                "check that `data_dirs` names this cluster's data paths, and that storaged may read our files there"
            }
            Some(_) => "check that the command `hdfs` works for every storaged",
        }))
    }

    fn read_back(&mut self, built: &Built) -> Result<()> {
        let (Destination { graphd, context, .. }, Prepared { space, encoders, .. }) = (self.destination, self.prepared);
        for (section, tables) in built {
            for sample in &tables.samples {
                context.check_stop()?;
                if let Some(element) = arrival::missing(graphd, space, *section, &encoders[sample.load], sample)? {
                    return self.lost(format!(
                        "INGEST has finished, but {element} has not arrived in partition {}",
                        section.part
                    ));
                }
            }
        }
        Ok(())
    }

    fn count(&mut self, built: &Built) -> Result<()> {
        let Destination { graphd, context, .. } = self.destination;
        Parts::fetch(graphd)?.check_ready()?;
        let counts = arrival::counts(graphd, context)?;
        let mut written = vec![0; self.prepared.loads.len()];
        for (load, count) in built.iter().flat_map(|(_, tables)| &tables.counts) {
            written[*load] += count;
        }
        let mut surplus = None;
        for ((load, encoder), written) in self.prepared.loads.iter().zip(&self.prepared.encoders).zip(written) {
            let (role, name) = (load.table.role, &load.table.name);
            let stored = counts.get(&(role, name.clone())).copied().unwrap_or(0);
            let message =
                format!("INGEST has finished, but `{name}` has {stored} {role} where its files hold {written}");
            if stored < written {
                return self.lost(message);
            }
            // Expired rows are counted until the server gets round to dropping them.
            if stored > written && starts_empty(load) && encoder.label.ttl.is_none() {
                surplus = Some(message);
            }
        }
        self.reach(Stage::Done)?;
        let help = "the label was empty, so something else has written to it; if that is as it should be, resume to end the run";
        surplus.map_or(Ok(()), |message| Err(Error::failed(message).help(help)))
    }
}
