//! A run that is killed, stopped or out of space.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::suite::case::REJECTS;
use crate::suite::element::differences;
use crate::suite::workload::Workload;
use crate::suite::{Case, Element, Outcome, Target, assert_same};

const ROWS_PER_FILE: usize = 400;
const MANY_CHECKPOINTS: &str = "--memory 16MiB --checkpoint-every 20ms";

pub fn killed_and_resumed_equals_never_killed(case: &mut Case<impl Target>) {
    let workload = Workload::write(case, ROWS_PER_FILE, 0);
    let clean = Clean::run(case, &workload);
    for seed in seeds() {
        case.target.clear();
        kill_until_done(case, &workload, &clean, &[], seed);
    }
}

pub fn a_killed_reload_resumes(case: &mut Case<impl Target>) {
    let mut old = Workload::write(case, ROWS_PER_FILE, 0);
    let clean = Clean::run(case, &old);
    for seed in seeds() {
        let new = Workload::write(case, ROWS_PER_FILE, seed + 1);
        kill_until_done(case, &new, &clean, &old.expected, seed);
        old = new;
    }
}

/// `GRAPHFERRY_KILL_ROUNDS` asks for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("GRAPHFERRY_KILL_ROUNDS").map_or(1, |rounds| rounds.parse().expect("a number of rounds"))
}

/// A run that nothing disturbed.
struct Clean {
    outcome: Outcome,
    time: Duration,
}

impl Clean {
    fn run(case: &Case<impl Target>, workload: &Workload) -> Self {
        let started = Instant::now();
        let outcome = case.run(MANY_CHECKPOINTS);
        Self { time: started.elapsed(), outcome: workload.check(case, outcome) }
    }
}

/// Kills the run, and then each resume, until one gets to the end.
///
/// Each lives for a random time whose limit grows slowly, so every stage is hit, the commit included,
/// on a machine of any speed. An atomic target's run is also killed the moment that its output appears.
fn kill_until_done(case: &Case<impl Target>, workload: &Workload, clean: &Clean, old: &[Element], seed: u64) {
    let mut rng = Rng::with_seed(seed);
    // Loading is stretched to twice a clean run, or checking the input would get most of the kills.
    let rate = (workload.rows() as f64 / clean.time.as_secs_f64() / 2.0).ceil();
    let (mut limit, mut parallel, mut resuming) = (clean.time.mul_f64(0.4), 0, false);
    let mut kills = 0;
    let last = loop {
        parallel = (parallel + rng.usize(1..5)) % 5;
        let flags = format!("--parallel {}", parallel + 1);
        let published = case.target.published();
        let mut run = match resuming {
            true => case.start_resume(&flags),
            false => case.start(&format!("{flags} {MANY_CHECKPOINTS} --rate {rate}")),
        };
        let (started, life) = (Instant::now(), limit.mul_f64(rng.f64()));
        run.runs_until(|| started.elapsed() > life || case.target.published() != published);
        let outcome = run.kill();
        // Shown if the test fails.
        eprintln!("seed {seed}, resuming {resuming}, {flags}: exit {:?} after {:?}", outcome.code, started.elapsed());
        match outcome.code {
            None => (resuming, kills, limit) = (true, kills + 1, limit.mul_f64(1.15)),
            Some(2) if resuming && outcome.output.contains("no run to resume") => {
                // The kill came before there was any state, and so before any write.
                assert_same(&case.target.read(), old);
                resuming = false;
            }
            Some(_) => break outcome,
        }
        if case.target.is_atomic() {
            let found = case.target.read();
            if !differences(&found, old).is_empty() {
                assert_same(&found, &workload.expected);
            }
        }
    };
    eprintln!("seed {seed}: {kills} kills");

    let last = workload.check(case, last);
    assert_eq!(last.report["tables"], clean.outcome.report["tables"]);
    let essence = |rejects: &[serde_json::Value]| -> Vec<String> {
        let fields = ["table", "origin", "column", "reason"];
        rejects.iter().map(|reject| fields.map(|field| reject[field].to_string()).join(" ")).collect()
    };
    assert_eq!(essence(&last.rejects), essence(&clean.outcome.rejects));
}

pub fn sigterm_leaves_a_checkpoint(case: &mut Case<impl Target>) {
    let workload = Workload::write(case, ROWS_PER_FILE, 0);
    // So slow that it cannot finish first.
    let mut run = case.start(&format!("{MANY_CHECKPOINTS} --rate {}", workload.rows() / 20));
    let has_rejects = || case.path(REJECTS).metadata().is_ok_and(|file| file.len() > 0);
    assert!(run.runs_until(has_rejects), "the run ended by itself:\n{}", run.wait().output);
    let stopped = run.terminate().failed_resumably();
    assert!(stopped.report["read"].as_u64().unwrap() < workload.rows() as u64, "{}", stopped.report);
    if case.target.is_atomic() {
        case.assert_holds(&[]);
    }

    workload.check(case, case.resume("--rate 10000000 --parallel 3"));
    let again = workload.check(case, case.resume(""));
    assert!(again.output.contains("finished already"), "{}", again.output);
}

/// For atomic targets on a local disk.
pub fn a_full_disk_leaves_the_old_output_and_resumes(case: &mut Case<impl Target>) {
    let mut old = Workload::write(case, ROWS_PER_FILE, 0);
    old.check(case, case.run(""));
    for (edition, blocks) in [(1, 32), (2, 96)] {
        let new = Workload::write(case, ROWS_PER_FILE, edition);
        case.file_limit = Some(blocks);
        case.run(MANY_CHECKPOINTS).failed_resumably();
        case.file_limit = None;
        case.assert_holds(&old.expected);
        new.check(case, case.resume(""));
        old = new;
    }
}
