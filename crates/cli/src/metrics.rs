//! What `--metrics` serves: figures for Prometheus, and a health check.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use graphferry_engine::{Activity, Counts, Progress};
use graphferry_model::{Error, Result};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// A store that has failed for this long, with nothing done since, makes the process unhealthy.
const FAILING: Duration = Duration::from_secs(30);
/// The time that the rate is taken over.
const RATE_OVER: Duration = Duration::from_secs(5);
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

/// The figures of this process, over all of its runs.
#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Figures>>);

/// See [`Metrics`].
pub struct Figures {
    pub total: Counts,
    pub retries: u64,
    pub lag: Option<u64>,
    /// Rows read in a second, of late.
    pub rate: f64,
    /// The counts of the run under way.
    latest: Counts,
    /// When the rate was last taken, and the rows read by then.
    sampled: (Instant, u64),
    /// When a store began to fail, and its latest words.
    failing: Option<(Instant, String)>,
}

impl Default for Metrics {
    fn default() -> Self {
        let (total, sampled) = (Counts::default(), (Instant::now(), 0));
        let figures = Figures { total, retries: 0, lag: None, rate: 0.0, latest: total, sampled, failing: None };
        Self(Arc::new(Mutex::new(figures)))
    }
}

impl Metrics {
    pub fn figures(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers at `PORT`, `:PORT` or `HOST:PORT` until the process ends, and gives the address.
    pub fn serve(&self, address: &str) -> Result<String> {
        let listener = match address.strip_prefix(':').unwrap_or(address).parse::<u16>() {
            Ok(port) => TcpListener::bind((Ipv4Addr::LOCALHOST, port)),
            Err(_) => TcpListener::bind(address),
        };
        let listener = listener.map_err(|cause| {
            Error::usage(format!("cannot serve metrics at `{address}`: {cause}"))
                .help("give a free PORT, which only this machine can reach, or HOST:PORT such as 0.0.0.0:9464")
        })?;
        let (address, metrics) = (listener.local_addr()?, self.clone());
        std::thread::spawn(move || {
            loop {
                let metrics = metrics.clone();
                // A thread each, so that a silent client does not fail the health check.
                let answering = listener
                    .accept()
                    .and_then(|(client, _)| std::thread::Builder::new().spawn(move || metrics.answer(client)));
                if answering.is_err() {
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        });
        Ok(format!("http://{address}"))
    }

    fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(CLIENT_PATIENCE))?;
        client.set_write_timeout(Some(CLIENT_PATIENCE))?;
        let (mut head, mut length) = ([0; 16 << 10], 0);
        let (method, path) = loop {
            let more = client.read(&mut head[length..])?;
            length += more;
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut request = httparse::Request::new(&mut headers);
            match request.parse(&head[..length]) {
                Ok(httparse::Status::Partial) if more > 0 => {}
                Ok(httparse::Status::Complete(_)) => break request.method.zip(request.path).unwrap_or_default(),
                _ => break Default::default(),
            }
        };
        let (status, kind, body) = match (method, path.split('?').next()) {
            ("GET" | "HEAD", Some("/metrics")) => ("200 OK", OPEN_METRICS, self.figures().text()),
            ("GET" | "HEAD", Some("/health")) => match self.figures().trouble(Instant::now()) {
                None => ("200 OK", TEXT, "ok\n".to_owned()),
                Some(trouble) => ("503 Service Unavailable", TEXT, trouble + "\n"),
            },
            ("GET" | "HEAD", _) => ("404 Not Found", TEXT, "ask for /metrics or /health\n".to_owned()),
            _ => ("400 Bad Request", TEXT, "GET /metrics or /health\n".to_owned()),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            body.len()
        );
        client.write_all((head + if method == "HEAD" { "" } else { &body }).as_bytes())
    }
}

impl Figures {
    /// Adds what a run has done since it was last heard of.
    pub fn progress(&mut self, Progress { activity, counts, .. }: Progress) {
        self.failing = None;
        // A survey counts nothing.
        if activity != Activity::Checking {
            let before = std::mem::replace(&mut self.latest, counts);
            self.total += Counts {
                read: counts.read.saturating_sub(before.read),
                written: counts.written.saturating_sub(before.written),
                rejected: counts.rejected.saturating_sub(before.rejected),
                filtered: counts.filtered.saturating_sub(before.filtered),
                unknown: counts.unknown.saturating_sub(before.unknown),
            };
        }
    }

    /// Counts a request that will be tried again for this `reason`.
    pub fn retrying(&mut self, reason: String) {
        self.retries += 1;
        self.failing.get_or_insert_with(|| (Instant::now(), String::new())).1 = reason;
    }

    /// Takes the rate, if it is time to.
    pub fn tick(&mut self) {
        let (then, read) = self.sampled;
        if then.elapsed() >= RATE_OVER {
            self.rate = (self.total.read - read) as f64 / then.elapsed().as_secs_f64();
            self.sampled = (Instant::now(), self.total.read);
        }
    }

    fn trouble(&self, now: Instant) -> Option<String> {
        let (since, reason) = self.failing.as_ref().filter(|(since, _)| now >= *since + FAILING)?;
        Some(format!("failing for {}s: {reason}", (now - *since).as_secs()))
    }

    fn text(&self) -> String {
        let mut registry = Registry::with_prefix("graphferry");
        let Counts { read, written, rejected, filtered, unknown } = self.total;
        for (name, help, count) in [
            ("rows_read", "Rows that are accounted for", read),
            ("rows_written", "Rows that the target acknowledged", written),
            ("rows_rejected", "Rows that were set aside", rejected),
            ("rows_filtered", "Rows that the job left out", filtered),
            ("rows_unknown", "Rows that may or may not be written", unknown),
            ("retries", "Requests to a source or target that were tried again", self.retries),
        ] {
            registry.register(name, help, ConstCounter::new(count));
        }
        registry.register("rows_per_second", "Rows read in a second, of late", ConstGauge::new(self.rate));
        if let Some(lag) = self.lag {
            registry.register("lag_messages", "Messages that are yet to be read", ConstGauge::new(lag as i64));
        }
        let is_healthy = i64::from(self.trouble(Instant::now()).is_none());
        registry.register("healthy", "1 unless a store keeps failing", ConstGauge::new(is_healthy));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(activity: Activity, rows: u64) -> Progress {
        let counts = Counts { read: rows, written: rows, ..Counts::default() };
        Progress { activity, done: rows, total: None, counts }
    }

    #[test]
    fn counters_go_on_over_surveys_and_runs() {
        let metrics = Metrics::default();
        let (opening, checking, loading) = (Activity::Opening, Activity::Checking, Activity::Loading);
        for (activity, rows) in [(loading, 5), (checking, 0), (loading, 7), (opening, 0), (loading, 2)] {
            metrics.figures().progress(written(activity, rows));
        }
        assert!(metrics.figures().text().contains("\ngraphferry_rows_written_total 9\n"));
    }

    #[test]
    fn only_a_lasting_failure_is_unhealthy() {
        let metrics = Metrics::default();
        let mut figures = metrics.figures();
        figures.retrying("connection refused".to_owned());
        let later = Instant::now() + FAILING;
        assert_eq!(figures.trouble(later - FAILING / 2), None);
        assert!(figures.trouble(later).unwrap().ends_with("s: connection refused"));
        figures.progress(written(Activity::Loading, 1));
        assert_eq!(figures.trouble(later), None);
    }
}
