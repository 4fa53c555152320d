//! Writes a batch: looks its elements up, creates the missing ones and updates the others.
//!
//! Without transactions a failed request leaves its first rows behind. The look-up is what makes it safe to send again.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::Ordering;

use arrow::array::Array;
use graphferry_connector::{Fate, WriteError, Written};
use graphferry_model::{Mode, RowError};

use super::find::cut;
use super::forms::{Change, Form};
use super::rows::Rows;
use super::stored::Stored;
use crate::wire::{Answer, Failure, Kind, Request, Value};

/// The writing of one batch.
pub struct Writer<'a> {
    rows: &'a Rows<'a>,
    /// By row, why it is rejected.
    faults: Vec<Option<RowError>>,
    /// By row, the id that the server gave its vertex.
    assigned: Vec<Option<i64>>,
    /// Some request has changed the graph, or may have.
    has_written: bool,
    /// The rows that the server has acknowledged.
    taken: Vec<usize>,
}

impl<'a> Writer<'a> {
    pub fn new(rows: &'a Rows<'a>) -> Self {
        let count = rows.ids.len();
        Self { rows, faults: vec![None; count], assigned: vec![None; count], has_written: false, taken: Vec::new() }
    }

    pub fn write(mut self) -> Result<Written, WriteError> {
        let mut elements = self.elements();
        let repeats = elements.iter().any(|rows| rows.len() > 1);
        while !elements.is_empty() {
            self.round(&mut elements).map_err(|failure| self.classify(failure, repeats))?;
        }
        let assigns = self.rows.graph.key().is_some() && self.rows.ends.is_empty();
        let rejected = self.faults.into_iter().flatten().collect();
        Ok(Written { rejected, assigned: assigns.then(|| self.assigned.into()) })
    }

    /// Rejects the rows that the server cannot hold, and gives the others of each element, in order.
    fn elements(&mut self) -> Vec<VecDeque<usize>> {
        for (row, fault) in self.faults.iter_mut().enumerate() {
            *fault = self.rows.check_identity(row).and_then(|()| self.rows.check_values(row)).err();
        }
        let (mut places, mut elements) = (HashMap::with_capacity(self.faults.len()), Vec::<VecDeque<_>>::new());
        for row in (0..self.faults.len()).filter(|&row| self.faults[row].is_none()) {
            // Where the server makes up the ids of edges, ours count only between the same ends.
            let ends = self
                .rows
                .graph
                .goes_by_ends(self.rows.target)
                .then(|| [0, 1].map(|side| self.rows.ends[side].ids.value(row)));
            let place = *places.entry((self.rows.ids.value(row), ends)).or_insert(elements.len());
            elements.resize_with(elements.len().max(place + 1), VecDeque::new);
            elements[place].push_back(row);
        }
        elements
    }

    fn classify(&mut self, failure: Failure, repeats: bool) -> WriteError {
        let Rows { graph, target, .. } = self.rows;
        graph.has_failed.store(true, Ordering::Relaxed);
        match failure.kind {
            Kind::Fatal(_) | Kind::Garbled => failure.into(),
            Kind::Busy(_) | Kind::Unreachable if !repeats && target.load.mode != Mode::Insert => {
                self.taken.sort_unstable();
                graph.taken.lock().insert(std::thread::current().id(), std::mem::take(&mut self.taken));
                failure.into()
            }
            // The engine then reads back or halves, so a batch gets through a server that takes part of it at a time.
            // A duplicate ends up here too: an earlier try has arrived since the look-up, or another writer was sooner.
            _ if self.has_written => WriteError::Unknown(failure.reason),
            _ => failure.into(),
        }
    }

    /// Writes one row of each element, and keeps the rows that this does not settle.
    fn round(&mut self, elements: &mut Vec<VecDeque<usize>>) -> Result<(), Failure> {
        let Rows { graph, target, .. } = self.rows;
        let (load, noun) = (&target.load, target.noun());
        let only_creates = matches!(load.mode, Mode::Insert | Mode::Skip);
        let last_wins = !only_creates && !target.combines();
        let next = |rows: &mut VecDeque<usize>| if last_wins { rows.pop_back() } else { rows.pop_front() };
        let chosen: Vec<usize> = elements.iter_mut().filter_map(next).collect();
        let are_new = load.fresh && load.distinct && !graph.has_failed.load(Ordering::Relaxed);
        let found = if are_new { vec![Vec::new(); chosen.len()] } else { self.rows.find(&chosen, false)? };

        let exists = |row| RowError::new(row, format!("the {noun} already exists, and the mode is insert"));
        let (mut new, mut old) = (Vec::new(), Vec::new());
        for (&row, stored) in chosen.iter().zip(&found) {
            match (stored.first(), load.mode) {
                (None, Mode::Update) => {
                    self.faults[row] =
                        Some(RowError::new(row, format!("the {noun} does not exist, and the mode is update")));
                }
                (None, _) => new.push((row, None)),
                (Some(stored), mode) => {
                    self.faults[row] = self.clash(row, stored).or_else(|| (mode == Mode::Insert).then(|| exists(row)));
                    if self.faults[row].is_none() {
                        self.assigned[row] = stored.id.id().integer();
                        old.extend((mode != Mode::Skip).then_some((row, Some(&stored.id))));
                    }
                }
            }
        }
        if graph.form() != Form::Groovy {
            // Rows of one shape share a traversal, or at least the text of a script.
            for changes in [&mut new, &mut old] {
                changes.sort_by(|a, b| self.rows.shape(a.0).cmp(self.rows.shape(b.0)));
            }
        }
        self.put(&new)?;
        if self.rows.written(false).next().is_some() {
            self.put(&old)?;
        }

        for (rows, row) in elements.iter_mut().zip(chosen) {
            if self.faults[row].is_none() && (last_wins || only_creates) {
                rows.drain(..)
                    .filter(|_| load.mode == Mode::Insert)
                    .for_each(|row| self.faults[row] = Some(exists(row)));
            }
        }
        elements.retain(|rows| !rows.is_empty());
        Ok(())
    }

    /// Why the element that has a row's id is not the row's.
    fn clash(&self, row: usize, stored: &Stored) -> Option<RowError> {
        let Rows { graph, target, ids, ends, .. } = self.rows;
        let other = if !graph.client.endpoint.vendor.labels(&stored.label).any(|label| label == target.label()) {
            format!("has the label `{}`", stored.label)
        } else if (0..ends.len()).any(|side| self.rows.end(side, row).to_string() != stored.ends[side]) {
            format!("goes from `{}` to `{}`", stored.ends[0], stored.ends[1])
        } else {
            return None;
        };
        Some(RowError::new(row, format!("the {} with the id `{}` {other}", target.noun(), ids.value(row))))
    }

    /// Sends changes that all create or all update, and rejects those that the server refuses.
    fn put(&mut self, mut changes: &[Change]) -> Result<(), Failure> {
        let graph = self.rows.graph;
        while !changes.is_empty() {
            graph.client.endpoint.context.check_stop()?;
            let (form, most) = self.rows.form_for(graph.form(), changes);
            let (request, count) = cut(&graph.client, &changes[..most], |some| self.rows.request(form, some));
            let (sent, rest) = changes.split_at(count);
            changes = rest;
            let Some(refusal) = self.attempt(form, &request, sent)? else { continue };
            if let [(row, _)] = *sent {
                if !self.falls_back(form, &refusal, sent)? {
                    self.faults[row] = Some(self.rejection(row, refusal));
                }
            } else {
                sent.chunks(count.div_ceil(2)).try_for_each(|half| self.put(half))?;
            }
        }
        Ok(())
    }

    /// Gives the server's objection to some row, if it has one. Then none of the rows has created anything.
    fn attempt(&mut self, form: Form, request: &Request, sent: &[Change]) -> Result<Option<Failure>, Failure> {
        let graph = self.rows.graph;
        match self.run(request, form == Form::Groovy) {
            Ok(answer) => {
                graph.proven[self.rows.ends.len() / 2].fetch_or(form != Form::Chain, Ordering::Relaxed);
                self.taken.extend(sent.iter().map(|(row, _)| row));
                let mut rows = sent.iter().filter(|_| form == Form::Groovy);
                answer.each(|reader| {
                    let id = reader.next()?.integer();
                    rows.next().into_iter().for_each(|&(row, _)| self.assigned[row] = id);
                    Ok(())
                })?;
                Ok(None)
            }
            Err(failure @ Failure { kind: Kind::TooLarge, .. }) => Ok(Some(failure)),
            // With transactions, a unique index of the user's can make one row a duplicate for good.
            Err(failure @ Failure { kind: Kind::Duplicate, .. }) if graph.key().is_some() => {
                let rows: Vec<usize> = sent.iter().filter(|change| change.1.is_none()).map(|change| change.0).collect();
                if self.rows.find(&rows, false)?.iter().all(Vec::is_empty) { Ok(Some(failure)) } else { Err(failure) }
            }
            Err(failure @ Failure { kind: Kind::Refused | Kind::MissingEnd, .. }) => {
                if sent[0].1.is_none() && !graph.client.endpoint.vendor.transactions {
                    self.drop_all(&Vec::from_iter(sent.iter().map(|&(row, _)| self.rows.id(row))))?;
                }
                Ok(Some(failure))
            }
            Err(failure) => Err(failure),
        }
    }

    /// Tries a refused row as a chain, in case it is the form that the server objects to, and if so keeps to chains.
    fn falls_back(&mut self, form: Form, refusal: &Failure, sent: &[Change]) -> Result<bool, Failure> {
        let graph = self.rows.graph;
        let is_proven = graph.proven[self.rows.ends.len() / 2].load(Ordering::Relaxed);
        if form == Form::Chain || is_proven || !matches!(refusal.kind, Kind::Refused | Kind::MissingEnd) {
            return Ok(false);
        }
        let passes = self.attempt(Form::Chain, &self.rows.request(Form::Chain, sent), sent)?.is_none();
        graph.only_chains.fetch_or(passes, Ordering::Relaxed);
        Ok(passes)
    }

    fn rejection(&self, row: usize, refusal: Failure) -> RowError {
        match (&refusal.kind, &self.rows.ends[..]) {
            (Kind::MissingEnd, [from, to]) => {
                let (from, to) = (from.ids.value(row), to.ids.value(row));
                RowError::new(row, format!("there is no vertex `{from}`, or none `{to}`"))
            }
            _ => RowError::new(row, refusal.reason),
        }
    }

    /// Runs a request that changes the graph. The script takes turns with its like on the server, which costs less.
    fn run(&mut self, request: &Request, takes_turns: bool) -> Result<Answer, Failure> {
        let graph = self.rows.graph;
        let _turn = (takes_turns.then(|| graph.turns.read()), (!takes_turns).then(|| graph.alone()));
        let outcome = graph.client.run(request);
        if matches!(outcome, Err(Failure { kind: Kind::Lost | Kind::Timeout, .. })) {
            *graph.has_strays.lock() = true;
        }
        self.has_written |= match outcome.as_ref().map_err(|failure| &failure.kind) {
            Err(Kind::Unreachable | Kind::TooLarge) => false,
            // Only an insert can tell the rows that a throttled request has left behind.
            Err(Kind::Busy(_)) => {
                !graph.client.endpoint.vendor.transactions && self.rows.target.load.mode == Mode::Insert
            }
            _ => true,
        };
        outcome
    }

    fn drop_all(&mut self, mut ids: &[Value]) -> Result<(), Failure> {
        let (graph, role) = (self.rows.graph, self.rows.target.role());
        while !ids.is_empty() {
            let (request, count) = graph.dropping(role, ids);
            self.run(&request, false)?;
            ids = &ids[count..];
        }
        Ok(())
    }

    /// Deletes the elements. One that cannot exist, or whose id another element has, is already gone.
    pub fn delete(mut self) -> Result<Written, WriteError> {
        let rows: Vec<usize> = (0..self.faults.len()).filter(|&row| self.rows.check_identity(row).is_ok()).collect();
        let found = self.rows.find(&rows, false)?;
        let stored = rows.iter().zip(&found).flat_map(|(&row, stored)| stored.iter().map(move |stored| (row, stored)));
        let own = stored.filter(|(row, stored)| self.clash(*row, stored).is_none());
        self.drop_all(&Vec::from_iter(own.map(|(_, stored)| stored.id.id())))?;
        Ok(Written::default())
    }

    /// What became of inserted rows. An element that has exactly the values of its first row is that row's.
    pub fn settle(mut self) -> Result<Vec<Fate>, Failure> {
        let mut fates = vec![Fate::Missing; self.faults.len()];
        let rows: Vec<usize> = self.elements().iter().map(|rows| rows[0]).collect();
        for (&row, stored) in rows.iter().zip(self.rows.find(&rows, true)?) {
            let has_values = |stored: &Stored| {
                let mut given: HashMap<&str, BTreeSet<String>> = HashMap::new();
                for field in self.rows.written(true) {
                    given.entry(&field.name).or_default().extend(field.values(row).map(|value| value.to_string()));
                }
                given
                    .iter()
                    .all(|(name, ours)| *ours == stored.get(name).iter().map(|value| value.text.clone()).collect())
            };
            if stored.iter().any(|stored| self.clash(row, stored).is_none() && has_values(stored)) {
                fates[row] = Fate::Written;
            }
        }
        Ok(fates)
    }
}
