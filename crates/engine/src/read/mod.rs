//! Reads splits on several threads, and hands their rows on in order.

mod channel;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use graphferry_connector::{Chunk, Cursor, Event, Split};
use graphferry_model::{Error, ErrorKind, Result, Table};
use serde::{Deserialize, Serialize};

pub use self::channel::Channel;
use crate::env::{Backoff, Env};
use crate::flow::{Flow, Flows};
use crate::input::Inputs;
use crate::rows::{Piece, Raw, SetAside, memory_of};

/// A sequence number is a split's index, then this many bits that count its rows.
const ROW_BITS: u32 = 40;
/// About what a pass adds to a mapped row: end labels, hashes or a sort key.
const WORK_BYTES_PER_ROW: usize = 32;

/// How far a pass has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// All splits before this one are finished.
    finished_before: usize,
    /// Later splits that are finished.
    finished: BTreeSet<usize>,
    /// The splits that are under way.
    started: BTreeMap<usize, Bookmark>,
    /// Splits that turned up while reading. They follow the catalog's.
    found: Vec<Task>,
}

/// One reading of one split.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Task {
    input: usize,
    reading: usize,
    split: Split,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Bookmark {
    cursor: Cursor,
    /// The rows read so far, by table.
    rows: Vec<u64>,
}

/// The outcome of one event, in the order of the input.
pub struct Item<'a, T> {
    /// What the pass made of its rows.
    pub value: T,
    /// The rows that went no further.
    pub aside: SetAside,
    /// How many rows it had, counted once for each flow.
    pub rows: u64,
    /// The memory that its rows take as read, and its rejects.
    pub bytes: usize,
    /// The index of its split, and the cursor there after it.
    pub reached: (usize, Cursor),
    /// How far the pass is, with this event.
    pub position: &'a Position,
}

/// One reading of some flows.
pub struct Pass<'a> {
    env: &'a Env<'a>,
    inputs: &'a Inputs,
    flows: Vec<&'a Flow>,
    wanted: &'a BTreeMap<(usize, usize), Table>,
    tasks: Vec<Task>,
}

enum Message<T> {
    Rows { value: T, aside: SetAside, rows: u64, bytes: usize, bookmark: Bookmark },
    Found { task: Task, bookmark: Bookmark },
    Finished,
}

/// Gives out tasks, each with where to start, and brings back their messages.
type Tasks<T> = Channel<(Task, Option<Bookmark>), Result<Message<T>>>;

impl<'a> Pass<'a> {
    /// A pass over the flows that `include` accepts.
    pub fn new(env: &'a Env<'a>, inputs: &'a Inputs, flows: &'a Flows, include: impl Fn(&Flow) -> bool) -> Self {
        let mut first_user = BTreeMap::new();
        for flow in flows.all.iter().rev() {
            first_user.insert((flow.source.0, flow.table.name.as_str(), flow.reading), flow.index);
        }
        // Every pass lists the tasks of all flows, so that a row has the same sequence number in each.
        let mut tasks = Vec::new();
        for reading in 0..=flows.all.iter().map(|flow| flow.reading).max().unwrap_or(0) {
            for (input, splits) in inputs.all.iter().map(|input| &input.catalog.splits).enumerate() {
                for split in splits {
                    let user =
                        split.tables.iter().filter_map(|table| first_user.get(&(input, table.as_str(), reading))).min();
                    tasks.extend(user.map(|user| (*user, Task { input, reading, split: split.clone() })));
                }
            }
        }
        tasks.sort_by_key(|(user, _)| *user);
        let tasks = tasks.into_iter().map(|(_, task)| task).collect();
        Self {
            env,
            inputs,
            flows: flows.all.iter().filter(|flow| include(flow)).collect(),
            wanted: &flows.wanted,
            tasks,
        }
    }

    /// How many splits it reads.
    pub fn splits(&self) -> usize {
        self.own_tasks().count()
    }

    /// The position from which it reads only one of so many stretches of its splits.
    pub fn share(&self, share: usize, shares: usize) -> Position {
        let start = |share: usize| self.own_tasks().nth(self.splits() * share / shares).unwrap_or(self.tasks.len());
        let finished = (start(share + 1)..self.tasks.len()).collect();
        Position { finished_before: start(share), finished, ..Position::default() }
    }

    fn own_tasks(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(|&index| !self.users(&self.tasks[index]).is_empty())
    }

    /// Reads from `position` on. `work` gets the mapped rows of each event on a reading thread, and
    /// `consume` gets its results on this one.
    pub fn run<T: Send>(
        &self,
        mut position: Position,
        work: impl Fn(Vec<Piece>, &mut SetAside) -> Result<T> + Sync,
        mut consume: impl FnMut(Item<T>) -> Result<()>,
    ) -> Result<Position> {
        if let Some(sample) = self.inputs.sample() {
            let own = sample.into_iter().filter(|piece| self.flows.iter().any(|flow| flow.index == piece.flow));
            let mut aside = SetAside::default();
            let value = work(own.collect(), &mut aside)?;
            consume(Item { value, aside, rows: 0, bytes: 0, reached: Default::default(), position: &position })?;
            return Ok(position);
        }
        let ordered = self.flows.iter().any(|flow| self.inputs.all[flow.source.0].catalog.ordered);
        let channel = Tasks::new(ordered, (self.env.memory() / 32).min(64 << 20));
        let mut unfinished = 0;
        for index in position.finished_before..self.tasks.len() + position.found.len() {
            let task = self.task(index, &position);
            if position.finished.contains(&index) || self.users(task).is_empty() {
                position.finish(index);
            } else {
                channel.add(index, (task.clone(), position.started.get(&index).cloned()));
                unfinished += 1;
            }
        }
        std::thread::scope(|scope| {
            let _close = channel.closer();
            let mut readers = 0;
            while unfinished > 0 {
                while readers < unfinished.min(self.env.threads()) {
                    scope.spawn(|| self.read_tasks(&channel, &work));
                    readers += 1;
                }
                let (index, message) =
                    channel.receive().ok_or_else(|| Error::failed("a reading thread stopped unexpectedly"))?;
                match message? {
                    Message::Rows { value, aside, rows, bytes, bookmark } => {
                        let reached = (index, bookmark.cursor.clone());
                        position.started.insert(index, bookmark);
                        consume(Item { value, aside, rows, bytes, reached, position: &position })?;
                    }
                    Message::Found { task, bookmark } => {
                        position.started.insert(index, bookmark);
                        channel.add(self.tasks.len() + position.found.len(), (task.clone(), None));
                        position.found.push(task);
                        unfinished += 1;
                    }
                    Message::Finished => {
                        position.finish(index);
                        channel.finish(index);
                        unfinished -= 1;
                    }
                }
            }
            Ok(position)
        })
    }

    /// Tells the sources that the target holds their rows up to these cursors, by split.
    pub fn acknowledge(&self, cursors: &BTreeMap<usize, Cursor>, position: &Position) -> Result<()> {
        cursors.iter().try_for_each(|(&index, cursor)| {
            let Task { input, split, .. } = self.task(index, position);
            self.env.retry(|| self.inputs.all[*input].source.acknowledge(split, cursor))
        })
    }

    fn task<'t>(&'t self, index: usize, position: &'t Position) -> &'t Task {
        self.tasks.get(index).unwrap_or_else(|| &position.found[index - self.tasks.len()])
    }

    /// The flows that a task feeds, by table.
    fn users(&self, task: &Task) -> BTreeMap<usize, Vec<&'a Flow>> {
        let mut users: BTreeMap<usize, Vec<&Flow>> = BTreeMap::new();
        for flow in self.flows.iter().filter(|flow| (flow.source.0, flow.reading) == (task.input, task.reading)) {
            if task.split.tables.contains(&flow.table.name) {
                users.entry(flow.source.1).or_default().push(flow);
            }
        }
        users
    }

    fn read_tasks<T>(&self, channel: &Tasks<T>, work: &impl Fn(Vec<Piece>, &mut SetAside) -> Result<T>) {
        let _close = channel.closer();
        while let Some((index, (task, mut bookmark))) = channel.claim() {
            let mut backoff = Backoff::default();
            let end = loop {
                let before = bookmark.clone();
                match self.read_task(index, &task, &mut bookmark, channel, work) {
                    Err(error) if error.kind == ErrorKind::Transient => {
                        if bookmark != before {
                            backoff = Backoff::default();
                        }
                        if let Err(error) = backoff.wait(self.env, self.env.retry_for(), error) {
                            break Err(error);
                        }
                    }
                    outcome => break outcome.map(|()| Message::Finished),
                }
            };
            channel.send(index, end, 0);
        }
    }

    fn read_task<T>(
        &self,
        index: usize,
        task: &Task,
        bookmark: &mut Option<Bookmark>,
        channel: &Tasks<T>,
        work: &impl Fn(Vec<Piece>, &mut SetAside) -> Result<T>,
    ) -> Result<()> {
        let users = self.users(task);
        let tables: Vec<Table> = users.keys().map(|table| self.wanted[&(task.input, *table)].clone()).collect();
        let users: Vec<Vec<&Flow>> = users.into_values().collect();
        let mut counted = bookmark.as_ref().map_or_else(|| vec![0; tables.len()], |bookmark| bookmark.rows.clone());
        let start = bookmark.as_ref().map(|bookmark| bookmark.cursor.clone());
        for event in self.inputs.all[task.input].source.read(&task.split, start.as_ref(), &tables)? {
            self.env.check_stop()?;
            let mut reached =
                |cursor, counted: &[u64]| bookmark.insert(Bookmark { cursor, rows: counted.to_vec() }).clone();
            let (message, weight) = match event? {
                Event::Found { split, cursor } => {
                    (Message::Found { task: Task { split, ..*task }, bookmark: reached(cursor, &counted) }, 0)
                }
                Event::Rows { chunks, cursor } => {
                    let (mut pieces, mut aside) = (Vec::new(), SetAside::default());
                    let (mut total, mut bytes) = (0, 0);
                    for Chunk { table, rows, origins, bad } in chunks {
                        let sequence = ((index as u64) << ROW_BITS) + counted[table];
                        counted[table] += rows.num_rows() as u64;
                        total += (rows.num_rows() + bad.len()) * users[table].len();
                        bytes += memory_of(&rows);
                        let raw = Arc::new(Raw { rows, origins, sequence });
                        for flow in &users[table] {
                            pieces.extend(flow.apply(&raw, &bad, &mut aside)?);
                        }
                    }
                    let mapped = pieces.iter().map(Piece::own_bytes).sum::<usize>() + total * WORK_BYTES_PER_ROW;
                    let value = work(pieces, &mut aside)?;
                    bytes += aside.bytes();
                    (
                        Message::Rows { value, aside, rows: total as u64, bytes, bookmark: reached(cursor, &counted) },
                        bytes + mapped,
                    )
                }
            };
            if !channel.send(index, Ok(message), weight) {
                break;
            }
        }
        Ok(())
    }
}

impl Position {
    fn finish(&mut self, split: usize) {
        self.started.remove(&split);
        self.finished.extend((split >= self.finished_before).then_some(split));
        while self.finished.remove(&self.finished_before) {
            self.finished_before += 1;
        }
    }
}
