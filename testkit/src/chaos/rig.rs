//! Does the runs on one sink, and judges them.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::Value;

use super::plan::Plan;
use super::secrets::{self, SECRET};
use super::{Blow, Tally};
use crate::proxy::{Fault, Proxy, Rule, When};
use crate::suite::{Case, Element, Outcome, Running, Target, Workload, assert_same, caught, differences};

/// That of a run whose replies can be late.
const TIMEOUT: Duration = Duration::from_secs(3);

/// The longest that a rate stretches a load to, however slow the machine.
const LONGEST_PACE: Duration = Duration::from_millis(300);

/// A server gets faster as it warms, and the machine's other work changes.
const RUNS_PER_REHEARSAL: usize = 15;

/// The way to a server.
pub(super) struct Network {
    pub proxy: Proxy,
    /// The endpoint that goes through the proxy.
    pub url: String,
    pub write_mark: &'static str,
    pub busy_reply: fn(&[u8]) -> Vec<u8>,
}

/// How many times as likely any other fault is, and how to do it.
type Restart<T> = (usize, fn(&mut T));

/// A sink, and what can be done to it.
pub(super) struct Rig<T> {
    pub case: Case<T>,
    pub modes: &'static [&'static str],
    /// Whether a second load takes the place of the first.
    pub can_reload: bool,
    /// Puts the secret into an endpoint.
    pub login: fn(&str) -> String,
    pub network: Option<Network>,
    /// Whether its endpoint has the option `timeout`.
    pub has_timeout: bool,
    pub restart: Option<Restart<T>>,
}

/// The time and the writes of an undisturbed run, over which faults are spread.
#[derive(Clone, Copy)]
struct Span {
    time: Duration,
    writes: usize,
}

/// One run under way.
struct Trial {
    rng: Rng,
    span: Span,
    struck: Vec<Blow>,
    /// What has happened so far, for the report of a failure.
    story: String,
}

impl<T: Target> Rig<T> {
    pub fn new(binary: &Path, target: T, modes: &'static [&'static str]) -> Self {
        let mut case = Case::new(binary, target);
        // A database's own password is the name of the product, which any output can hold.
        case.variables.retain(|(_, value)| value != "graphferry");
        case.variables.insert(0, ("GRAPHFERRY_PASSWORD".to_owned(), SECRET.to_owned()));
        Self { case, modes, can_reload: true, login: str::to_owned, network: None, has_timeout: false, restart: None }
    }

    pub fn run(mut self, seeds: &[u64]) -> Option<Tally> {
        let (mut tally, blows) = (Tally::default(), self.blows());
        // Warms the server.
        let mut span = self.rehearse();
        for (number, &seed) in seeds.iter().enumerate() {
            if number.is_multiple_of(RUNS_PER_REHEARSAL) {
                span = self.rehearse();
            }
            let mut rng = Rng::with_seed(seed);
            let plan = Plan::new(&mut rng, self.modes, &blows);
            let mut trial = Trial { rng, span, struck: Vec::new(), story: format!("{plan:?}\n") };
            if let Err(cause) = caught(|| self.try_run(seed, &plan, &mut trial)) {
                tally.failures.push((seed, format!("{cause}\n{}", trial.story)));
            }
            tally.runs += 1;
            tally.disturbed += usize::from(!trial.struck.is_empty());
            trial.struck.into_iter().for_each(|blow| *tally.struck.entry(blow).or_default() += 1);
        }
        Some(tally)
    }

    fn blows(&self) -> Vec<Blow> {
        let mut blows = vec![Blow::Kill, Blow::Kill, Blow::Kill, Blow::Stop, Blow::FullDisk];
        if self.network.is_some() {
            blows.extend([Blow::Outage, Blow::LostReply, Blow::LostReply, Blow::CutRequest, Blow::Busy]);
            blows.extend(self.has_timeout.then_some(Blow::LateReply));
        }
        match self.restart {
            Some((rarity, _)) => [blows.repeat(rarity), vec![Blow::Restart]].concat(),
            None => blows,
        }
    }

    /// Empties the target, and undoes what a failed run has left of its faults.
    fn reset(&mut self) {
        if let Some(network) = &self.network {
            network.proxy.heal();
            network.proxy.accept();
        }
        self.case.file_limit = None;
        self.case.target.clear();
        let url = self.network.as_ref().map_or_else(|| self.case.target.url(), |network| network.url.clone());
        self.case.url = (self.login)(&url);
    }

    fn count_writes(&self) -> Option<Arc<Rule>> {
        self.network.as_ref().map(|network| network.proxy.count(network.write_mark))
    }

    fn rehearse(&mut self) -> Span {
        self.reset();
        let (workload, writes, started) = (Workload::write(&self.case, 40, 0), self.count_writes(), Instant::now());
        let outcome = self.case.run("");
        let span = Span { time: started.elapsed(), writes: writes.map_or(0, |writes| writes.matched()) };
        workload.check(&self.case, outcome);
        span
    }

    /// Panics unless the run ends as an undisturbed one would.
    fn try_run(&mut self, seed: u64, plan: &Plan, trial: &mut Trial) {
        self.reset();
        let mut old = Vec::new();
        if plan.is_reload && self.can_reload {
            // `replace` must remove what the new load lacks.
            let shape = if plan.mode == "replace" { !seed } else { seed };
            let workload = Workload::seeded(&self.case, plan.rows_per_file, [shape, !seed], plan.mode);
            workload.check(&self.case, self.case.run(""));
            old = workload.expected;
        }
        if plan.passing.contains(&Blow::LateReply) {
            let mark = if self.case.url.contains('?') { '&' } else { '?' };
            self.case.url += &format!("{mark}timeout={}", TIMEOUT.as_secs());
        }
        let workload = Workload::seeded(&self.case, plan.rows_per_file, [seed, seed], plan.mode);
        let rules: Vec<_> = plan.passing.iter().map(|blow| (*blow, self.inject(*blow, trial))).collect();

        let mut settings = "--memory 16MiB --checkpoint-every 10ms".to_owned();
        if plan.is_paced {
            let pace = trial.span.time.min(LONGEST_PACE);
            settings += &format!(" --rate {:.0}", workload.rows() as f64 / pace.as_secs_f64());
            trial.span.time += pace;
        }
        let (mut blows, mut resuming) = (plan.ending.iter().copied().peekable(), false);
        let last = loop {
            let blow = blows.peek().copied();
            let outcome = self.attempt(blow, (!resuming).then_some(&settings), trial);
            let secrets: Vec<String> = self.case.variables.iter().map(|(_, value)| value.clone()).collect();
            secrets::assert_none_in(&self.case.path(""), &secrets);
            match outcome.code {
                Some(2) if resuming && outcome.output.contains("no run to resume") => {
                    // The fault came before there was any state, and so before any write.
                    assert_same(&self.case.target.read(), &old);
                    resuming = false;
                    continue;
                }
                None | Some(1) if blow.is_some() => self.judge_unfinished(&outcome, &old, &workload.expected),
                _ => break outcome,
            }
            (resuming, _) = (true, blows.next());
        };
        rules.iter().for_each(|(blow, rule)| trial.struck.extend([*blow].repeat(rule.fired())));
        self.network.iter().for_each(|network| network.proxy.heal());
        workload.check(&self.case, last);
    }

    fn inject(&self, blow: Blow, trial: &mut Trial) -> Arc<Rule> {
        let network = self.network.as_ref().expect("only a server gets such faults");
        let fault = match blow {
            Blow::LostReply if trial.rng.bool() => Fault::LoseReply,
            Blow::LostReply => Fault::CutReply,
            Blow::LateReply => Fault::DelayReply(TIMEOUT + TIMEOUT / 4),
            Blow::CutRequest => Fault::CutRequest,
            _ => Fault::Respond(network.busy_reply),
        };
        let number = trial.rng.usize(1..=trial.span.writes);
        trial.story += &format!("write {number}: {fault:?}\n");
        network.proxy.inject(network.write_mark, When::Nth(number), fault)
    }

    /// Starts the run with its settings, or else resumes it, and waits for its end.
    fn attempt(&mut self, blow: Option<Blow>, settings: Option<&String>, trial: &mut Trial) -> Outcome {
        let patience = if blow == Some(Blow::Outage) { "300ms" } else { "2min" };
        let flags = format!("--parallel {} --retry-for {patience}", trial.rng.usize(1..=4));
        // From 512 bytes to 64 KiB, and mostly small, since the state of a load into a server is.
        self.case.file_limit = (blow == Some(Blow::FullDisk)).then(|| 128f64.powf(trial.rng.f64().powi(2)) as u32);
        let (writes, started) = (self.count_writes(), Instant::now());
        let mut run = match settings {
            Some(settings) => self.case.start(&format!("{flags} {settings}")),
            None => self.case.start_resume(&flags),
        };

        // At some time, or within a few milliseconds of some write.
        let write = writes.filter(|_| trial.rng.u8(..3) > 0).map(|rule| (rule, trial.rng.usize(1..=trial.span.writes)));
        let life = trial.span.time.mul_f64(trial.rng.f64());
        let is_due = || write.as_ref().map_or(started.elapsed() > life, |(rule, number)| rule.matched() >= *number);
        let delay = Duration::from_micros(trial.rng.u64(..5000));
        let is_live = run.runs_until(is_due) && {
            std::thread::sleep(delay);
            run.runs_until(|| true)
        };
        let outcome = match blow.filter(|_| is_live) {
            Some(blow) => self.strike(blow, run),
            None => run.wait(),
        };

        let has_ended_it = !matches!(outcome.code, Some(0 | 2 | 3));
        trial.struck.extend(blow.filter(|blow| has_ended_it || *blow == Blow::Restart && is_live));
        let (limit, time) = (self.case.file_limit, started.elapsed());
        trial.story +=
            &format!("{blow:?} {limit:?} {flags}: exit {:?} after {time:?}\n{}", outcome.code, outcome.output);
        outcome
    }

    fn strike(&mut self, blow: Blow, run: Running) -> Outcome {
        match (blow, &self.network, self.restart) {
            (Blow::Kill, ..) => run.kill(),
            (Blow::Stop, ..) => run.terminate(),
            (Blow::Outage, Some(network), _) => {
                network.proxy.refuse();
                let outcome = run.wait();
                network.proxy.accept();
                outcome
            }
            (Blow::Restart, _, Some((_, restart))) => {
                restart(&mut self.case.target);
                run.wait()
            }
            _ => run.wait(),
        }
    }

    /// Panics unless a run that did not finish has accounted for its rows, and left an atomic target whole.
    fn judge_unfinished(&self, outcome: &Outcome, old: &[Element], new: &[Element]) {
        let count = |account: &Value, name: &str| account[name].as_u64().unwrap_or_default();
        for account in outcome.report["tables"].as_array().into_iter().flatten().chain([&outcome.report]) {
            let settled: u64 =
                ["written", "rejected", "filtered", "unknown"].iter().map(|name| count(account, name)).sum();
            assert_eq!(count(account, "read"), settled, "the rows read in {account}");
        }
        if self.case.target.is_atomic() {
            let found = self.case.target.read();
            if !differences(&found, old).is_empty() {
                assert_same(&found, new);
            }
        }
    }
}
