//! Notes and progress while the engine works.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use graphferry_engine::{Activity, Monitor, Progress};
use graphferry_job::hide_secrets;
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};

use super::{printable, rows, say};

const TICK: Duration = Duration::from_millis(100);
/// A run shorter than this shows no bar.
const BAR_AFTER: Duration = Duration::from_millis(700);
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Standard error, shared by the engine's threads and the one that draws.
pub struct Terminal {
    pub quiet: bool,
    screen: Mutex<Screen>,
}

struct Screen {
    shows_progress: bool,
    shows_notes: bool,
    noted: HashSet<String>,
    latest: Option<Stage>,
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
        let screen =
            Screen { shows_progress: !quiet, shows_notes: !quiet, noted: HashSet::new(), latest: None, bar: None, due };
        Self { quiet, screen: Mutex::new(screen) }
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
                    self.screen().draw();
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

    /// The latest figures.
    pub fn latest(&self) -> Option<Progress> {
        self.screen().latest.as_ref().map(|stage| stage.progress)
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
        if screen.shows_notes && screen.noted.insert(message.to_owned()) {
            screen.suspend(|| say(&format!("note: {}", printable(&hide_secrets(message)))));
        }
    }

    fn progress(&self, progress: Progress) {
        let latest = &mut self.screen().latest;
        let same = latest.take().filter(|it| it.progress.activity == progress.activity && it.began.1 <= progress.done);
        // A pass that starts over counts from its own beginning.
        let same = same.filter(|stage| progress.total == stage.progress.total || progress.done >= stage.progress.done);
        *latest = Some(Stage { progress, began: same.map_or_else(|| (Instant::now(), progress.done), |it| it.began) });
    }
}

fn has_bar() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}

impl Screen {
    fn suspend<T>(&self, action: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(action),
            None => action(),
        }
    }

    fn draw(&mut self) {
        let Some(stage) = self.latest.as_ref().filter(|_| self.shows_progress && Instant::now() >= self.due) else {
            return;
        };
        let Progress { activity, done, total, .. } = stage.progress;
        let verb = match activity {
            Activity::Opening => "opening",
            Activity::Checking => "checking",
            Activity::Loading => "loading",
            Activity::Finishing => "finishing",
        };
        if !has_bar() {
            self.due = Instant::now() + LINE_EVERY;
            return say(format!("{verb} {}", stage.figures()).trim_end());
        }
        let template =
            if total.is_some() { "{prefix:9} [{bar:20}] {wide_msg}" } else { "{prefix:9} {spinner} {wide_msg}" };
        let bar = self.bar.get_or_insert_with(ProgressBar::no_length);
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> "));
        bar.set_prefix(verb);
        bar.set_length(total.unwrap_or(0));
        bar.set_position(done);
        bar.set_message(stage.figures());
        bar.tick();
    }
}

impl Stage {
    /// `40%, 2,000 rows, 500/s, 6s left, 3 rejected`, as far as that is known.
    fn figures(&self) -> String {
        let Progress { done, total, counts, .. } = self.progress;
        let rate = (done - self.began.1) as f64 / self.began.0.elapsed().as_secs_f64();
        let left = total.and_then(|total| Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / rate).ok());
        let figures = [
            total.and_then(|total| (done.min(total) * 100).checked_div(total)).map(|share| format!("{share}%")),
            (done > 0).then(|| rows(done)),
            (rate >= 1.0).then(|| format!("{}/s", HumanCount(rate as u64))),
            left.map(|left| format!("{:#} left", HumanDuration(left))),
            (counts.rejected > 0).then(|| format!("{} rejected", HumanCount(counts.rejected))),
        ];
        figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
