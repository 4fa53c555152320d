//! Joins the chunks of large messages, between which those of other producers can come.

use std::collections::HashMap;

use graphferry_topics::Offset;

use crate::wire::{Entry, MAX_BYTES};

/// A message whose next chunk is this many milliseconds late was given up by its producer.
const PATIENCE: i64 = 60_000;
const MOST_OPEN: usize = 100;

#[derive(Default)]
pub struct Chunks {
    open: HashMap<Vec<u8>, Open>,
    /// The first and last entries of the whole messages that are not yet acknowledged, in the order of the last.
    spans: Vec<(Offset, Offset)>,
}

struct Open {
    first: Offset,
    time: i64,
    count: i32,
    bytes: Vec<u8>,
}

impl Chunks {
    /// The entry itself, or the message that it completes, or nothing for an earlier chunk.
    pub fn join(&mut self, mut entry: Entry) -> Option<Entry> {
        let (metadata, offset) = (&entry.metadata, entry.offset);
        let (number, count, time) = (metadata.chunk(), metadata.chunks(), metadata.time);
        let name = metadata.chunks_of.as_ref().filter(|_| count > 1);
        let own = name.and_then(|name| self.open.remove(name));
        self.open.retain(|_, open| time.saturating_sub(open.time) < PATIENCE);
        let (Some(name), Ok(payload)) = (name, &entry.payload) else { return Some(entry) };
        let mut open = match own {
            // It was sent twice.
            Some(open) if (1..open.count).contains(&number) => {
                self.open.insert(name.clone(), open);
                return None;
            }
            Some(open) if number > 0 => open,
            _ => Open { first: offset, time, count: 0, bytes: Vec::new() },
        };
        let held = open.bytes.len() + self.open.values().map(|open| open.bytes.len()).sum::<usize>();
        let fits = open.count == number && held + payload.len() <= MAX_BYTES && self.open.len() < MOST_OPEN;
        if fits {
            open.bytes.extend_from_slice(payload);
            open.count += 1;
        }
        if number < count - 1 {
            self.open.extend(fits.then(|| (name.clone(), open)));
            return None;
        }
        self.spans.push((open.first, offset));
        entry.payload = fits.then(|| open.bytes.into()).ok_or("some of its chunks are missing, or it is over 128 MiB");
        Some(entry)
    }

    /// The latest position up to `position` from which every later message can be read whole.
    pub fn whole_from(&mut self, position: Offset) -> Offset {
        let mut position = self.open.values().map(|open| open.first).fold(position, Offset::min);
        for &(first, last) in self.spans.iter().rev() {
            if last >= position {
                position = position.min(first);
            }
        }
        self.spans.retain(|(_, last)| *last >= position);
        position
    }
}
