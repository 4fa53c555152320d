//! From sorted rows to loaded labels, in steps that can each be repeated.

use graphferry_model::{Error, ErrorKind, Mode, Result};
use parking_lot::Mutex;

use super::build::{Builder, Tables};
use super::cluster::{self, Parts};
use super::journal::{Journal, Stage};
use super::keys::Section;
use super::places::Place;
use super::plan::{download_statement, starts_empty};
use super::settings::{Settings, Target};
use super::{Prepared, arrival};
use crate::schema::run_job;
use crate::sink::Destination;

/// The least memory worth giving a merge.
const MERGE_BYTES: usize = 16 << 20;

type Built = Vec<(Section, Tables)>;

/// How far a commit has come. It is kept for the next try.
pub struct Progress {
    pub journal: Journal,
    /// Files of ours may lie where an INGEST would find them.
    pub exposed: bool,
}

pub struct Commit<'a> {
    pub destination: &'a Destination,
    pub settings: &'a Settings,
    pub prepared: &'a Prepared,
    pub progress: &'a mut Progress,
}

impl<'a> Commit<'a> {
    pub fn run(&mut self) -> Result<()> {
        let outcome = self.steps();
        // After a fault that may pass, the files wait for the next try, or for the sink to be dropped.
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Transient) {
            // The error at hand says more.
            let _ = self.clear();
        }
        outcome
    }

    fn steps(&mut self) -> Result<()> {
        let Destination { graphd, context, .. } = self.destination;
        if self.stage() < Stage::Ingested {
            self.deliver()?;
            if !self.settings.ingest {
                self.prepared.design.build_indexes(graphd, context, false)?;
                self.progress.exposed = false;
                return self.reach(Stage::Done);
            }
            self.ingest()?;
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

    /// Also makes sure that the tables are still right, and the only ones there.
    fn places(&self) -> Result<(Vec<Place<'a>>, Parts)> {
        let (Destination { graphd, context, .. }, basis) = (self.destination, &self.progress.journal.basis);
        cluster::check_unchanged(graphd, &self.prepared.loads, basis)?;
        let parts = Parts::fetch(graphd)?;
        Ok((self.settings.target.places(basis.space_id, &parts, &context.run)?, parts))
    }

    /// Builds the tables that some place lacks, or of which there is no record.
    fn build(&self, places: &[Place]) -> Result<Built> {
        let (context, Prepared { space, encoders, spool, .. }) = (&self.destination.context, self.prepared);
        // One more than there are threads, since some lane usually waits for a disk or the network.
        let lanes = (context.threads + 1).min(context.memory / 2 / MERGE_BYTES).max(1);
        // The other half of a lane's share is for the index of its table, and for the copying.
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

    fn deliver(&mut self) -> Result<()> {
        let (places, _) = self.places()?;
        self.progress.exposed = true;
        self.build(&places)?;
        match &self.settings.target {
            Target::Folder { hdfs: Some(url), .. } if self.settings.ingest => self.download(&places[0], url),
            _ => Ok(()),
        }
    }

    fn download(&mut self, place: &Place, url: &str) -> Result<()> {
        let Destination { graphd, context, .. } = self.destination;
        let (latest, downloaded) = cluster::latest_jobs(graphd)?;
        let journal = &mut self.progress.journal;
        if downloaded > *journal.job_before_download.get_or_insert(latest) {
            return Ok(());
        }
        journal.save(&context.work_dir)?;
        (1..=self.prepared.space.partitions).try_for_each(|part| place.mark(part))?;
        Parts::fetch(graphd)?.check_ready()?;
        match run_job(graphd, context, &download_statement(url)) {
            Err(error) if error.kind == ErrorKind::Failed => {
                // Otherwise a resume could take another's later DOWNLOAD for ours.
                journal.job_before_download = None;
                journal.save(&context.work_dir)?;
                Err(error.help(format!(
                    "metad and storaged need the command `hdfs`, and DOWNLOAD fails while an earlier one's files are \
                     there: remove `nebula/{}/download` under the data path of every storaged, then resume",
                    journal.basis.space_id
                )))
            }
            outcome => outcome,
        }
    }

    fn ingest(&mut self) -> Result<()> {
        let Destination { graphd, context, .. } = self.destination;
        self.places()?.1.check_ready()?;
        if self.stage() < Stage::Emptied && self.prepared.loads.iter().any(|load| load.mode == Mode::Replace) {
            self.destination.empty_replaced(&self.prepared.loads)?;
            self.reach(Stage::Emptied)?;
            // That can have taken long.
            self.places()?.1.check_ready()?;
        }
        // The job has a task for each storaged, and fails if any of them does.
        run_job(graphd, context, "SUBMIT JOB INGEST")?;
        self.reach(Stage::Ingested)
    }

    /// The error for rows that have not arrived, after which a resume ingests them again.
    fn lost(&mut self, message: String) -> Result<()> {
        self.progress.journal.job_before_download = None;
        self.reach(Stage::Emptied)?;
        Err(Error::failed(message).help(match self.settings.target {
            Target::DataDirs(_) => {
                "check that `data_dirs` names this cluster's data paths, and that storaged may read our files there"
            }
            Target::Folder { .. } => "check that the command `hdfs` works for every storaged",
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
