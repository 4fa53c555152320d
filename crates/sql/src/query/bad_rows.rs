//! The source's bad rows, which go round DataFusion to the query's reader.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use graphferry_connector::BadRow;

/// How many bad rows of each stretch of the source have been passed on.
pub type Reported = BTreeMap<String, usize>;

/// Collects each bad row once, however many scans come across it. A session has one as an extension.
#[derive(Debug)]
pub struct BadRows(Mutex<(Vec<BadRow>, Reported)>);

impl BadRows {
    pub fn after(reported: Reported) -> Self {
        Self(Mutex::new((Vec::new(), reported)))
    }

    /// Adds rows of a stretch, which come after `before` others in it.
    pub fn add(&self, stretch: &str, before: usize, rows: Vec<BadRow>) {
        let (waiting, reported) = &mut *self.lock();
        let reported = reported.entry(stretch.to_owned()).or_default();
        let known = reported.saturating_sub(before);
        *reported += rows.len().saturating_sub(known);
        waiting.extend(rows.into_iter().skip(known));
    }

    pub fn is_empty(&self) -> bool {
        self.lock().0.is_empty()
    }

    /// The new rows, and the counts that include them.
    pub fn take(&self) -> (Vec<BadRow>, Reported) {
        let (waiting, reported) = &mut *self.lock();
        (std::mem::take(waiting), reported.clone())
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<BadRow>, Reported)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
