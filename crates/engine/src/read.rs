//! Reads splits on several threads, and hands their rows on in order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use graphferry_connector::{Chunk, Cursor, Event, Split};
use graphferry_model::{ErrorKind, Result, Table};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use crate::env::{Backoff, Env};
use crate::flow::{Flow, Flows};
use crate::input::Inputs;
use crate::rows::{Piece, Raw, SetAside};

/// A sequence number is a split's index, then this many bits that count its rows.
const ROW_BITS: u32 = 40;

/// How far a pass has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// All splits before this one are finished.
    finished_before: usize,
    /// Later splits that are finished.
    finished: BTreeSet<usize>,
    /// The splits that are under way.
    started: BTreeMap<usize, Bookmark>,
    /// Splits that turned up while reading, each with its input. They follow the catalog's.
    found: Vec<(usize, Split)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Bookmark {
    cursor: Cursor,
    /// The rows read so far, by table.
    rows: Vec<u64>,
}

/// What one event of a source gave.
pub struct Mapped {
    /// The rows that passed the flows.
    pub pieces: Vec<Piece>,
    /// The rows that did not.
    pub aside: SetAside,
}

/// The outcome of one event, in the order of the input.
pub struct Item<'a, T> {
    /// What the pass made of its rows.
    pub value: T,
    /// How many rows it had, counted once for each flow.
    pub rows: u64,
    /// The memory that its rows take as read.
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
    splits: Vec<(usize, Split)>,
}

enum Message<T> {
    Rows { value: T, rows: u64, bookmark: Bookmark },
    Found { input: usize, split: Split, bookmark: Bookmark },
    Finished,
}

/// A message, the index of its split, and its size.
type Queued<T> = (Result<Message<T>>, usize, usize);

struct Shared<T> {
    waiting: VecDeque<(usize, usize, Split, Option<Bookmark>)>,
    /// The messages of each split that is under way; all under one key if order does not matter.
    queues: BTreeMap<usize, VecDeque<Queued<T>>>,
    bytes: usize,
    closed: bool,
}

struct Channel<T> {
    shared: Mutex<Shared<T>>,
    changed: Condvar,
    ordered: bool,
    capacity: usize,
}

impl<'a> Pass<'a> {
    /// A pass over the flows that `include` accepts.
    pub fn new(env: &'a Env<'a>, inputs: &'a Inputs, flows: &'a Flows, include: impl Fn(&Flow) -> bool) -> Self {
        let mut first_user = BTreeMap::new();
        for flow in flows.all.iter().rev() {
            first_user.insert((flow.source.0, flow.table.name.as_str()), flow.index);
        }
        // Every pass lists the splits of all flows, so that a row has the same sequence number in each.
        let mut splits = Vec::new();
        for (index, input) in inputs.all.iter().enumerate() {
            for split in &input.catalog.splits {
                let user = split.tables.iter().filter_map(|table| first_user.get(&(index, table.as_str()))).min();
                splits.extend(user.map(|user| (*user, (index, split.clone()))));
            }
        }
        splits.sort_by_key(|(user, _)| *user);
        let splits = splits.into_iter().map(|(_, split)| split).collect();
        Self {
            env,
            inputs,
            flows: flows.all.iter().filter(|flow| include(flow)).collect(),
            wanted: &flows.wanted,
            splits,
        }
    }

    /// Reads from `position` on. `work` runs on the reading threads, and `consume` on this one.
    pub fn run<T: Send>(
        &self,
        mut position: Position,
        work: impl Fn(Mapped) -> Result<T> + Sync,
        mut consume: impl FnMut(Item<T>) -> Result<()>,
    ) -> Result<Position> {
        for (index, (input, split)) in self.splits.iter().enumerate().skip(position.finished_before) {
            if self.users(*input, split).is_empty() {
                position.finish(index);
            }
        }
        let all = self.splits.iter().chain(&position.found).enumerate().skip(position.finished_before);
        let waiting: VecDeque<_> = all
            .filter(|(index, _)| !position.finished.contains(index))
            .map(|(index, (input, split))| (index, *input, split.clone(), position.started.get(&index).cloned()))
            .collect();
        let mut unfinished = waiting.len();
        let channel = Channel {
            shared: Mutex::new(Shared { waiting, queues: BTreeMap::new(), bytes: 0, closed: false }),
            changed: Condvar::new(),
            ordered: self.flows.iter().any(|flow| self.inputs.all[flow.source.0].catalog.ordered),
            capacity: (self.env.memory() / 32).min(64 << 20),
        };
        std::thread::scope(|scope| {
            let _close = CloseOnDrop(&channel);
            let mut readers = 0;
            while unfinished > 0 {
                while readers < unfinished.min(self.env.threads()) {
                    scope.spawn(|| self.read_splits(&channel, &work));
                    readers += 1;
                }
                let (message, index, bytes) = channel.receive()?;
                match message? {
                    Message::Rows { value, rows, bookmark } => {
                        let reached = (index, bookmark.cursor.clone());
                        position.started.insert(index, bookmark);
                        consume(Item { value, rows, bytes, reached, position: &position })?;
                    }
                    Message::Found { input, split, bookmark } => {
                        position.started.insert(index, bookmark);
                        channel.add(self.splits.len() + position.found.len(), input, split.clone());
                        position.found.push((input, split));
                        unfinished += 1;
                    }
                    Message::Finished => {
                        position.finish(index);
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
            let (input, split) = self.splits.get(index).unwrap_or_else(|| &position.found[index - self.splits.len()]);
            self.env.retry(|| self.inputs.all[*input].source.acknowledge(split, cursor))
        })
    }

    /// The flows that read a split, by table.
    fn users(&self, input: usize, split: &Split) -> BTreeMap<usize, Vec<&'a Flow>> {
        let mut users: BTreeMap<usize, Vec<&Flow>> = BTreeMap::new();
        for flow in self.flows.iter().filter(|flow| flow.source.0 == input && split.tables.contains(&flow.table.name)) {
            users.entry(flow.source.1).or_default().push(flow);
        }
        users
    }

    fn read_splits<T>(&self, channel: &Channel<T>, work: &impl Fn(Mapped) -> Result<T>) {
        let _close = CloseOnDrop(channel);
        while let Some((index, input, split, mut bookmark)) = channel.claim() {
            let mut backoff = Backoff::default();
            let end = loop {
                let before = bookmark.clone();
                match self.read_split(index, input, &split, &mut bookmark, channel, work) {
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
            channel.send((end, index, 0));
        }
    }

    fn read_split<T>(
        &self,
        index: usize,
        input: usize,
        split: &Split,
        bookmark: &mut Option<Bookmark>,
        channel: &Channel<T>,
        work: &impl Fn(Mapped) -> Result<T>,
    ) -> Result<()> {
        let users = self.users(input, split);
        let tables: Vec<Table> = users.keys().map(|table| self.wanted[&(input, *table)].clone()).collect();
        let users: Vec<Vec<&Flow>> = users.into_values().collect();
        let mut counted = bookmark.as_ref().map_or_else(|| vec![0; tables.len()], |bookmark| bookmark.rows.clone());
        let start = bookmark.as_ref().map(|bookmark| bookmark.cursor.clone());
        for event in self.inputs.all[input].source.read(split, start.as_ref(), &tables)? {
            self.env.check_stop()?;
            let mut bytes = 0;
            let mut reached =
                |cursor, counted: &[u64]| bookmark.insert(Bookmark { cursor, rows: counted.to_vec() }).clone();
            let message = match event? {
                Event::Found { split, cursor } => Message::Found { input, split, bookmark: reached(cursor, &counted) },
                Event::Rows { chunks, cursor } => {
                    let mut mapped = Mapped { pieces: Vec::new(), aside: SetAside::default() };
                    let mut total = 0;
                    for Chunk { table, rows, origins, bad } in chunks {
                        let sequence = ((index as u64) << ROW_BITS) + counted[table];
                        counted[table] += rows.num_rows() as u64;
                        total += ((rows.num_rows() + bad.len()) * users[table].len()) as u64;
                        bytes += rows.get_array_memory_size() + bad.len() * 1024;
                        let raw = Arc::new(Raw { rows, origins, sequence });
                        for flow in &users[table] {
                            mapped.pieces.extend(flow.apply(&raw, &bad, &mut mapped.aside)?);
                        }
                    }
                    Message::Rows { value: work(mapped)?, rows: total, bookmark: reached(cursor, &counted) }
                }
            };
            if !channel.send((Ok(message), index, bytes)) {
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

impl<T> Channel<T> {
    fn key(&self, split: usize) -> usize {
        if self.ordered { split } else { 0 }
    }

    fn add(&self, index: usize, input: usize, split: Split) {
        self.shared.lock().waiting.push_back((index, input, split, None));
        self.changed.notify_all();
    }

    fn claim(&self) -> Option<(usize, usize, Split, Option<Bookmark>)> {
        let mut shared = self.shared.lock();
        self.changed.wait_while(&mut shared, |shared| shared.waiting.is_empty() && !shared.closed);
        let next = shared.waiting.pop_front().filter(|_| !shared.closed)?;
        shared.queues.entry(self.key(next.0)).or_default();
        Some(next)
    }

    /// Queues a message once there is room, and says whether anyone still listens.
    fn send(&self, message: Queued<T>) -> bool {
        let key = self.key(message.1);
        let mut shared = self.shared.lock();
        // The split that is next in order always has room for one message, or nothing would move.
        let is_awaited = |shared: &Shared<T>| {
            shared.queues.first_key_value().is_some_and(|(first, queue)| *first == key && queue.is_empty())
        };
        self.changed
            .wait_while(&mut shared, |shared| shared.bytes > self.capacity && !is_awaited(shared) && !shared.closed);
        shared.bytes += message.2;
        shared.queues.entry(key).or_default().push_back(message);
        self.changed.notify_all();
        !shared.closed
    }

    fn receive(&self) -> Result<Queued<T>> {
        let mut shared = self.shared.lock();
        loop {
            if let Some(message) = shared.queues.first_entry().and_then(|mut first| first.get_mut().pop_front()) {
                shared.bytes -= message.2;
                if self.ordered && matches!(message.0, Ok(Message::Finished)) {
                    shared.queues.pop_first();
                }
                self.changed.notify_all();
                return Ok(message);
            }
            if shared.closed {
                return Err(graphferry_model::Error::failed("a reading thread stopped unexpectedly"));
            }
            self.changed.wait(&mut shared);
        }
    }
}

/// Wakes everyone when the consumer leaves or a reader panics, so that nobody waits for ever.
struct CloseOnDrop<'a, T>(&'a Channel<T>);

impl<T> Drop for CloseOnDrop<'_, T> {
    fn drop(&mut self) {
        self.0.shared.lock().closed = true;
        self.0.changed.notify_all();
    }
}
