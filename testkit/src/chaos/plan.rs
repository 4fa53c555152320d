//! What a seed makes of a run.

use fastrand::Rng;

/// A kind of fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blow {
    /// SIGKILL.
    Kill,
    /// SIGTERM.
    Stop,
    /// Writes fail beyond some size of any local file: the state, the rejects, and a local target.
    FullDisk,
    /// The server is killed, and started on the same data.
    Restart,
    /// The server cannot be reached until the run gives up.
    Outage,
    /// A write is applied, and the connection closes before or in the middle of its reply.
    LostReply,
    /// A write is applied, and its reply comes after the timeout.
    LateReply,
    /// The connection closes in the middle of a write.
    CutRequest,
    /// A write is answered with "too busy".
    Busy,
}

impl Blow {
    /// Whether it strikes single requests, which a run must get over by itself.
    fn is_passing(self) -> bool {
        self >= Self::LostReply
    }
}

/// One run.
#[derive(Debug)]
pub(super) struct Plan {
    pub rows_per_file: usize,
    pub mode: &'static str,
    /// Whether the target starts with an older load.
    pub is_reload: bool,
    /// Whether a rate stretches the load, which also changes how it is cut into batches.
    pub is_paced: bool,
    /// Faults of single requests, throughout the run.
    pub passing: Vec<Blow>,
    /// A fault for the first attempt, and then for each resume.
    pub ending: Vec<Blow>,
}

impl Plan {
    /// A blow that is listed several times is that much more likely.
    pub fn new(rng: &mut Rng, modes: &[&'static str], blows: &[Blow]) -> Self {
        let mode = modes[rng.usize(..modes.len())];
        let chosen: Vec<Blow> = (0..rng.usize(1..=4)).map(|_| blows[rng.usize(..blows.len())]).collect();
        let (passing, ending) = chosen.into_iter().partition(|blow| blow.is_passing());
        let is_reload = mode == "replace" || mode == "upsert" && rng.bool();
        Self { rows_per_file: rng.usize(10..80), mode, is_reload, is_paced: rng.bool(), passing, ending }
    }
}
