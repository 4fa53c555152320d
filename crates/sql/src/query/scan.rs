//! Reads a relation's splits on several threads, and gives their rows in the source's order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use arrow::array::RecordBatch;
use graphferry_connector::{BadRow, Event, Split};
use graphferry_model::{Error, Result};

use super::relation::Relation;

/// Rows of a relation, and the bad rows that lay between them.
pub struct Piece {
    pub rows: RecordBatch,
    pub bad: Vec<BadRow>,
    /// Names the split and table that it is from, the same in every scan.
    pub stretch: String,
}

pub struct Scan {
    relation: Arc<Relation>,
    waiting: VecDeque<(String, Split)>,
    /// The first is being consumed, and the others read ahead.
    reading: VecDeque<Lane>,
}

/// A split that a thread is reading. The thread ends when this is dropped.
struct Lane {
    messages: Receiver<(Message, usize)>,
    /// The sizes of the messages that have been taken.
    freed: Sender<usize>,
    thread: JoinHandle<Result<()>>,
}

enum Message {
    Piece(Piece),
    Found(String, Split),
}

impl Scan {
    pub fn new(relation: Relation) -> Self {
        let splits =
            relation.store.splits.iter().enumerate().filter(|(_, split)| !relation.requests(split).0.is_empty());
        let waiting = splits.map(|(number, split)| (number.to_string(), split.clone())).collect();
        Self { relation: Arc::new(relation), waiting, reading: VecDeque::new() }
    }

    fn next_piece(&mut self) -> Result<Option<Piece>> {
        loop {
            let context = &self.relation.store.context;
            context.check_stop()?;
            while self.reading.len() < context.threads.max(1)
                && let Some((name, split)) = self.waiting.pop_front()
            {
                self.reading.push_back(self.start(name, split)?);
            }
            let Some(lane) = self.reading.pop_front() else { return Ok(None) };
            let Ok((message, size)) = lane.messages.recv() else {
                lane.thread.join().map_err(|_| Error::failed("a thread that read for the query has crashed"))??;
                continue;
            };
            // The thread may have finished already.
            let _ = lane.freed.send(size);
            if let Message::Found(name, split) = &message {
                self.reading.push_front(self.start(name.clone(), split.clone())?);
            }
            self.reading.push_front(lane);
            if let Message::Piece(piece) = message {
                return Ok(Some(piece));
            }
        }
    }

    fn start(&self, name: String, split: Split) -> Result<Lane> {
        let ((sender, messages), (freed, taken)) = (channel(), channel());
        let relation = Arc::clone(&self.relation);
        let read = move || read_ahead(&relation, &name, &split, &sender, &taken);
        Ok(Lane { messages, freed, thread: thread::Builder::new().name("query-scan".to_owned()).spawn(read)? })
    }
}

impl Iterator for Scan {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().transpose()
    }
}

/// Sends a split's rows, and waits whenever its share of the memory is in use.
fn read_ahead(
    relation: &Relation,
    name: &str,
    split: &Split,
    messages: &Sender<(Message, usize)>,
    freed: &Receiver<usize>,
) -> Result<()> {
    /// A guess at the bytes of a message or of a bad row, besides any arrays.
    const OVERHEAD: usize = 1024;
    let context = &relation.store.context;
    let share = context.memory / 4 / context.threads.max(1);
    let mut in_use = 0;
    let mut send = |message, size| {
        messages.send((message, size)).ok()?;
        in_use += size;
        while in_use > share {
            in_use -= freed.recv().ok()?;
        }
        Some(())
    };
    let abandoned = Error::interrupted;
    let (parts, requests) = relation.requests(split);
    for (number, event) in relation.store.source.read(split, None, &requests)?.enumerate() {
        context.check_stop()?;
        match event? {
            Event::Found { split, .. } => {
                send(Message::Found(format!("{name}.{number}"), split), OVERHEAD).ok_or_else(abandoned)?
            }
            Event::Rows { chunks, .. } => {
                for chunk in chunks {
                    let request = &requests[chunk.table];
                    let rows = relation.conform(parts[chunk.table], request, chunk.rows)?;
                    let size = rows.get_array_memory_size() + OVERHEAD * (1 + chunk.bad.len());
                    let piece = Piece { rows, bad: chunk.bad, stretch: format!("{name} {}", request.name) };
                    send(Message::Piece(piece), size).ok_or_else(abandoned)?;
                }
            }
        }
    }
    Ok(())
}
