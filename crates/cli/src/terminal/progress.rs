//! Notes and progress while the engine works.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use graphferry_dialect::Requests;
use graphferry_engine::{Activity, Monitor, Progress};
use graphferry_job::hide_secrets;
use graphferry_model::Error;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::{log, printable, rows, say};
use crate::metrics::{Figures, Metrics};
use crate::timeline::Timeline;

const TICK: Duration = Duration::from_millis(100);
/// A run shorter than this shows no bar.
const BAR_AFTER: Duration = Duration::from_millis(700);
const LINE_EVERY: Duration = Duration::from_secs(5);
/// How long the same note or line is not printed again. A process can run for months, and meet a fault twice.
const REPEAT_AFTER: Duration = Duration::from_secs(600);

/// Standard error, shared by the engine's threads and the one that draws.
pub struct Terminal {
    pub quiet: bool,
    pub metrics: Metrics,
    started: Instant,
    /// Apart from the screen, which is held while a result is written.
    timeline: Mutex<Timeline>,
    screen: Mutex<Screen>,
}

struct Screen {
    shows_progress: bool,
    shows_notes: bool,
    noted: HashMap<String, Instant>,
    latest: Option<Stage>,
    requests: Requests,
    bar: Option<ProgressBar>,
    /// When to draw next.
    due: Instant,
}

/// The activity under way.
struct Stage {
    progress: Progress,
    /// When it was first heard of and how far it was, so that a resume does not count as speed.
    began: (Instant, u64),
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        let due = Instant::now() + if has_bar() { BAR_AFTER } else { LINE_EVERY };
        let screen = Screen {
            shows_progress: !quiet,
            shows_notes: !quiet,
            noted: HashMap::new(),
            latest: None,
            requests: Requests::default(),
            bar: None,
            due,
        };
        let (started, timeline) = (Instant::now(), Mutex::default());
        Self { quiet, metrics: Metrics::default(), started, timeline, screen: Mutex::new(screen) }
    }

    /// Does the work while another thread draws its progress.
    pub fn while_showing_progress<T>(&self, signalled: &AtomicBool, work: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_working, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                let mut stopping = false;
                while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    if !stopping && signalled.load(Ordering::Relaxed) {
                        stopping = true;
                        self.note("stopping; a second Ctrl-C exits at once");
                    }
                    self.metrics.figures().tick();
                    self.screen().draw(&self.metrics);
                }
            });
            work()
        })
    }

    /// Clears the bar for good, before the result is printed.
    pub fn end_progress(&self) {
        let mut screen = self.screen();
        screen.shows_progress = false;
        screen.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    /// Takes the bar off the screen until there is progress again, and does `action`.
    pub fn between_runs<T>(&self, action: impl FnOnce() -> T) -> T {
        let mut screen = self.screen();
        screen.latest = None;
        screen.bar.take().inspect(ProgressBar::finish_and_clear);
        action()
    }

    /// The latest figures.
    pub fn latest(&self) -> Option<Progress> {
        self.screen().latest.as_ref().map(|stage| stage.progress)
    }

    /// The writes that targets have answered.
    pub fn requests(&self) -> Requests {
        self.screen().requests
    }

    /// The progress from the start until now.
    pub fn timeline(&self) -> Timeline {
        let mut timeline = self.timeline.lock().unwrap_or_else(PoisonError::into_inner).clone();
        timeline.extend(self.started.elapsed().as_secs_f64());
        timeline
    }

    /// Prints no notes from now on.
    pub fn drop_notes(&self) {
        self.screen().shows_notes = false;
    }

    /// Keeps the bar off the screen while `action` uses it.
    pub fn pause<T>(&self, action: impl FnOnce() -> T) -> T {
        self.screen().suspend(action)
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Monitor for Terminal {
    fn note(&self, message: &str) {
        let mut screen = self.screen();
        if !screen.shows_notes || !screen.is_news(message) {
            return;
        }
        let message = hide_secrets(message);
        if log::is_on() {
            return log::write("info", "note", &message, Value::Null);
        }
        screen.suspend(|| say(&format!("note: {}", printable(&message))));
    }

    fn retrying(&self, error: &Error) {
        self.metrics.figures().retrying(hide_secrets(&error.message));
    }

    fn answered(&self, time: Duration, has_rejects: bool) {
        let requests = &mut self.screen().requests;
        requests.answered += 1;
        requests.failed += u64::from(has_rejects);
        requests.time += time;
    }

    fn lag(&self, messages: Option<u64>) {
        self.metrics.figures().lag = messages;
    }

    fn progress(&self, progress: Progress) {
        self.metrics.figures().progress(progress);
        self.timeline
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .record(self.started.elapsed().as_secs_f64(), progress);
        let latest = &mut self.screen().latest;
        let same = latest.take().filter(|it| it.progress.activity == progress.activity && it.began.1 <= progress.done);
        // A pass that starts over counts from its own beginning.
        let same = same.filter(|stage| progress.total == stage.progress.total || progress.done >= stage.progress.done);
        *latest = Some(Stage { progress, began: same.map_or_else(|| (Instant::now(), progress.done), |it| it.began) });
    }
}

fn has_bar() -> bool {
    !log::is_on() && io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

impl Screen {
    fn suspend<T>(&self, action: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(action),
            None => action(),
        }
    }

    fn is_news(&mut self, text: &str) -> bool {
        self.noted.retain(|_, printed| printed.elapsed() < REPEAT_AFTER);
        !self.noted.contains_key(text) && self.noted.insert(text.to_owned(), Instant::now()).is_none()
    }

    fn draw(&mut self, metrics: &Metrics) {
        let Some(stage) = self.latest.as_ref().filter(|_| self.shows_progress && Instant::now() >= self.due) else {
            return;
        };
        let Progress { activity, done, total, counts } = stage.progress;
        let Figures { retries, lag, rate, .. } = *metrics.figures();
        // The average since a stream began says little.
        let rate = if lag.is_some() { rate } else { stage.rate() };
        let figures = stage.figures(rate, lag);
        let verb = match activity {
            Activity::Opening => "opening",
            Activity::Checking => "checking",
            Activity::Loading => "loading",
            Activity::Finishing => "finishing",
        };
        if !has_bar() {
            self.due = Instant::now() + LINE_EVERY;
            let line = format!("{verb} {figures}");
            // A stream can be idle for days.
            if lag == Some(0) && !self.is_news(&line) {
                return;
            }
            if !log::is_on() {
                return say(line.trim_end());
            }
            let fields = json!({
                "activity": verb, "read": counts.read, "written": counts.written, "rejected": counts.rejected,
                "filtered": counts.filtered, "total": total, "rate": rate as u64, "lag": lag, "retries": retries,
            });
            return log::write("info", "progress", line.trim_end(), fields);
        }
        let template =
            if total.is_some() { "{prefix:9} [{bar:20}] {wide_msg}" } else { "{prefix:9} {spinner} {wide_msg}" };
        let bar = self.bar.get_or_insert_with(ProgressBar::no_length);
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> "));
        bar.set_prefix(verb);
        bar.set_length(total.unwrap_or(0));
        bar.set_position(done);
        bar.set_message(figures);
        bar.tick();
    }
}

impl Stage {
    fn rate(&self) -> f64 {
        (self.progress.done - self.began.1) as f64 / self.began.0.elapsed().as_secs_f64()
    }

    /// `40%, 2,000 rows, 500/s, 6s left, 3 rejected`, as far as that is known.
    fn figures(&self, rate: f64, lag: Option<u64>) -> String {
        let Progress { done, total, counts, .. } = self.progress;
        let left = total.and_then(|total| Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / rate).ok());
        let figures = [
            total.and_then(|total| (done.min(total) * 100).checked_div(total)).map(|share| format!("{share}%")),
            (done > 0).then(|| rows(done)),
            (rate >= 1.0).then(|| format!("{}/s", HumanCount(rate as u64))),
            left.map(|left| format!("{:#} left", HumanDuration(left))),
            lag.filter(|lag| *lag > 0).map(|lag| format!("{} behind", HumanCount(lag))),
            (counts.rejected > 0).then(|| format!("{} rejected", HumanCount(counts.rejected))),
        ];
        figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
