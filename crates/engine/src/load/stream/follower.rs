//! Applies lots of changes as if one row came after another, and tells the streams how far that has come.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use graphferry_connector::Cursor;
use graphferry_model::{ErrorKind, Result, Role};

use super::Books;
use super::expiry::Expiry;
use super::inbox::{Inbox, Lot, Mark};
use super::target::Target;
use super::waiting::{Arrived, Waiting};
use crate::Activity;
use crate::env::Env;
use crate::flow::Flows;
use crate::input::Inputs;
use crate::rows::{Piece, SetAside};

/// How long an edge waits for its vertices, by default. A broker takes 45 s to hand on the partitions of a dead reader.
const WAIT_FOR_ENDS: Duration = Duration::from_secs(90);
/// How long it is taken for granted, while edges wait, that no other process has added a label.
const SCHEMA_TRUST: Duration = Duration::from_secs(5);

/// What is known of the target's vertices takes this part of the memory.
const CACHE_SHARE: usize = 8;

/// Why a follower has stopped.
#[derive(PartialEq)]
pub enum End {
    /// The streams have no more rows.
    Finished,
    /// One of them wants to be discovered again.
    Again,
}

/// Follows streams whose tables stay as they are.
pub struct Follower<'a> {
    env: &'a Env<'a>,
    inputs: &'a Inputs,
    flows: &'a Flows,
    /// `None` until the first rows arrive.
    target: Option<Target<'a>>,
    waiting: Waiting,
    /// The places whose rows are all dealt with, unless they wait.
    marks: VecDeque<Mark>,
    /// No row that waited after the last whole lot has a lower sequence number. A lot that fails can have taken them out.
    unwritten: u64,
    /// What the streams were last told. The checkpoint can be ahead of that after a crash.
    told: BTreeMap<usize, Cursor>,
    acknowledged: Instant,
    expiry: Expiry,
}

impl<'a> Follower<'a> {
    /// Follows the streams until a reader ends.
    pub fn run(env: &'a Env<'a>, inputs: &'a Inputs, flows: &'a Flows, books: &mut Books) -> Result<End> {
        let (now, waiting, marks, told) = (Instant::now(), Waiting::new(), VecDeque::new(), BTreeMap::new());
        let mut follower = Self {
            env,
            inputs,
            flows,
            target: None,
            waiting,
            marks,
            unwritten: 0,
            told,
            acknowledged: now,
            expiry: Expiry::new(now),
        };
        let cursors = books.ledger.checkpoint.streams.clone();
        let end = Inbox::open(inputs, flows, &cursors, follower.lot_bytes(), |inbox| follower.follow(inbox, books));
        if end.as_ref().is_err_and(|error| !matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Transient)) {
            // The error at hand says more than this one would.
            let _ = follower.acknowledge(books);
            return end;
        }
        follower.acknowledge(books)?;
        if let (Ok(End::Finished), Some(target)) = (&end, &follower.target) {
            env.retry(|| target.sink.commit(&[]))?;
            books.ledger.checkpoint.notes.extend(target.sink.closing_note());
        }
        end
    }

    /// One lot is written while the next arrives. The larger they are, the more the target gains from their order.
    fn lot_bytes(&self) -> usize {
        self.env.window_memory(self.env.memory() / CACHE_SHARE)
    }

    fn follow(&mut self, inbox: &Inbox, books: &mut Books) -> Result<End> {
        let patience = self.env.settings().wait_for_ends.unwrap_or(WAIT_FOR_ENDS);
        let most_waiting = self.lot_bytes() * 3 / 4;
        let mut open = self.inputs.all.len();
        while open > 0 {
            self.env.check_stop()?;
            // Sources that give only edges stand back for those that can give what edges wait for.
            let (waiting, are_vertices_due) = (self.waiting.bytes(), inbox.are_vertices_behind());
            inbox.hold_edges(waiting > most_waiting / 2 || waiting > 0 && are_vertices_due);
            let is_full = waiting > most_waiting && !inbox.parts_edges();
            let mut lot = if is_full {
                self.env.sleep_until(self.waiting.next_search()).map(|()| Lot::default())?
            } else {
                inbox.take()?
            };
            let (marks, ended) = (std::mem::take(&mut lot.marks), std::mem::take(&mut lot.ended));
            let (started, rows) = (Instant::now(), lot.pieces.iter().map(Piece::len).sum());
            self.apply(lot, started.checked_sub(patience).filter(|_| !are_vertices_due), false, books)?;
            self.expiry.wrote(rows, started.elapsed());
            self.unwritten = self.waiting.first_sequence();
            self.marks.extend(marks);
            for (input, outcome) in ended {
                outcome?;
                if !self.inputs.all[input].source.stream().is_some_and(|stream| stream.has_ended) {
                    return Ok(End::Again);
                }
                open -= 1;
            }
            // Also a sign of life, when nothing arrives.
            books.ledger.show(Activity::Loading);
            if self.acknowledged.elapsed() >= books.ledger.interval() {
                self.acknowledge(books)?;
            }
        }
        // Other processes may yet write the ends.
        while self.is_shared() && self.waiting.since().is_some_and(|since| since.elapsed() < patience) {
            self.env.sleep_until(self.waiting.next_search())?;
            self.apply(Lot::default(), None, false, books)?;
        }
        self.apply(Lot::default(), Some(Instant::now()), true, books)?;
        self.unwritten = u64::MAX;
        Ok(End::Finished)
    }

    fn is_shared(&self) -> bool {
        self.inputs.all.iter().filter_map(|input| input.source.stream()).any(|stream| stream.is_shared)
    }

    /// Edges that came before `cutoff` wait no longer.
    fn apply(&mut self, lot: Lot, cutoff: Option<Instant>, is_last: bool, books: &mut Books) -> Result<()> {
        let Lot { pieces, aside, .. } = lot;
        let is_due = self.waiting.since().is_some() && (is_last || self.waiting.next_search() <= Instant::now());
        if pieces.is_empty() && aside.is_empty() && !is_due {
            return Ok(());
        }
        let is_shared = self.is_shared();
        let target = match &mut self.target {
            Some(target) => target,
            empty => {
                let mut seen = HashSet::new();
                self.inputs
                    .add_to_sample(pieces.iter().filter(|piece| seen.insert((piece.flow, &piece.name))).cloned());
                empty.insert(Target::open(self.env, self.inputs, self.flows, books)?)
            }
        };
        // The label that an edge waits for may be one that another process has made.
        let is_stale = is_shared && target.opened.elapsed() > SCHEMA_TRUST;
        if self
            .waiting
            .since()
            .is_some_and(|since| is_due && (is_stale || target.opened < since && Some(since) <= cutoff))
        {
            target.reopen(books)?;
        }
        let Some(graph) = &target.graph else { return target.write(pieces, aside, books) };
        if is_shared {
            graph.forget_all();
        }
        let forget = |part| graph.forget_part(part, Expiry::PARTS);
        self.expiry.due(Instant::now()).for_each(forget);
        let is_too_large = |_: &usize| graph.memory() > self.env.memory() / CACHE_SHARE;
        (0..Expiry::PARTS).take_while(is_too_large).for_each(|_| forget(self.expiry.next_part()));

        let (vertices, edges): (Vec<_>, Vec<_>) =
            pieces.into_iter().partition(|piece| piece.name.role == Role::Vertices);
        let (deleted, now) = (graph.deleted(&vertices)?, Instant::now());
        let mut arrived = if is_due || !deleted.is_empty() { self.waiting.take() } else { Vec::new() };
        arrived.extend(edges.into_iter().map(|piece| (piece, now)));
        if !deleted.is_empty() {
            // A vertex takes the edges that came before its delete with it, so these go first.
            let (mut early, mut gone) = (Vec::new(), SetAside::default());
            for (piece, since) in std::mem::take(&mut arrived) {
                let outlived = graph.are_outlived(&piece, &deleted)?;
                let [stays, goes] = piece.part(&outlived)?;
                arrived.extend(stays.map(|piece| (piece, since)));
                early.extend(goes.map(|piece| without_loose(target, piece, &mut gone)).transpose()?.flatten());
            }
            target.write(early, gone, books)?;
        }
        target.write(vertices, aside, books)?;
        target.graph.iter().try_for_each(|graph| graph.forget(&deleted))?;
        let edges = match target.graph.as_ref().filter(|graph| graph.needs_ends()) {
            Some(graph) => self.waiting.sift(graph, &*target.sink, arrived, cutoff)?,
            None => arrived.into_iter().map(|(piece, _): Arrived| piece).collect(),
        };
        target.write(edges, SetAside::default(), books)
    }

    /// Saves the account, and only then lets the streams forget the rows that it covers.
    fn acknowledge(&mut self, books: &mut Books) -> Result<()> {
        let covered = self.marks.iter().take_while(|mark| mark.sequence <= self.unwritten).count();
        let mut cursors: BTreeMap<_, _> = self.marks.drain(..covered).map(|mark| (mark.input, mark.cursor)).collect();
        cursors.retain(|input, cursor| self.told.get(input) != Some(cursor));
        self.acknowledged = Instant::now();
        if cursors.is_empty() {
            return Ok(());
        }
        books.ledger.checkpoint.streams.extend(cursors.clone());
        books.ledger.save()?;
        self.told.extend(cursors.clone());
        self.target.iter().try_for_each(|target| self.env.retry(|| target.sink.checkpointed()))?;
        cursors.iter().try_for_each(|(&input, cursor)| {
            let input = &self.inputs.all[input];
            self.env.retry(|| input.source.acknowledge(&input.catalog.splits[0], cursor))
        })?;
        let streams: Vec<_> = self.inputs.all.iter().filter_map(|input| input.source.stream()).collect();
        books.snapshot.map_or(Ok(()), |snapshot| snapshot.acknowledged(&streams))
    }
}

/// Leaves out the edges that lack an end. They are about to be removed anyway, so they count as written.
fn without_loose(target: &Target, edges: Piece, aside: &mut SetAside) -> Result<Option<Piece>> {
    let Some(graph) = target.graph.as_ref().filter(|graph| graph.needs_ends()) else { return Ok(Some(edges)) };
    let loose = graph.lack_ends(&*target.sink, &[&edges])?.concat();
    let [whole, loose] = edges.part(&loose)?;
    aside.done.extend(loose.map(|piece| (piece.name.clone(), piece.len() as u64)));
    Ok(whole)
}
