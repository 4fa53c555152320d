//! Finds what has changed, by going through the source's elements and the state's side by side.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use graphferry_model::{Result, Role};
use parking_lot::Mutex;

use super::Changes;
use super::entries::{Entry, EntryWriter, Sealed, Standing};
use super::labels::{Label, fields};
use super::state::State;
use super::unchanged::Unchanged;
use super::upkeep::Upkeep;
use crate::compare::{Group, Kind, Mark, PARTS, Records, Side, Slot, Stash};
use crate::env::Env;
use crate::hash;
use crate::key_index::KeyIndex;
use crate::load::in_lanes;

const DELETES_PER_BATCH: usize = 8192;

/// How a round treats a label.
pub struct Treatment {
    /// The label.
    pub label: Label,
    /// Its elements that the source lacks are deleted.
    pub deletes: bool,
    /// The target has none of its elements, whatever the state says.
    pub is_lost: bool,
    /// When its elements are renewed.
    pub upkeep: Option<Upkeep>,
}

/// What has changed.
pub struct Found {
    /// By label, the counts.
    pub changes: Vec<Changes>,
    /// By label, how many rows of the source need no writing.
    pub left_out: Vec<u64>,
    /// By label, the rows that delete its elements.
    pub deletes: Vec<Vec<Slot>>,
    /// By part, the recent entries, with those that are about to change.
    pub recent: [Option<Sealed>; PARTS],
}

/// A search for changes.
pub struct Search<'a> {
    /// Its surroundings.
    pub env: &'a Env<'a>,
    /// What was written before.
    pub state: &'a State,
    /// The source, in which the rows to write get marked.
    pub source: &'a Side<'a>,
    /// The rows that were passed over.
    pub unchanged: &'a Unchanged,
    /// The records of the others.
    pub records: &'a Records,
    /// By the number of their label.
    pub treatments: &'a [Treatment],
    /// Takes the deletes.
    pub stash: &'a Arc<Stash>,
    /// The target is a graph, where a vertex takes its edges along.
    pub is_graph: bool,
    /// The time of the round.
    pub now: i64,
}

/// The search in one part of the keys.
struct PartSearch<'a> {
    search: &'a Search<'a>,
    /// The ids of the vertices to delete: to be added to, and as they are known for the edges.
    deleting: &'a Mutex<KeyIndex<0>>,
    deleted: Option<&'a KeyIndex<0>>,
    recent: EntryWriter,
    found: Found,
    deletes: Unstashed,
}

/// The deletes that are not stashed yet.
#[derive(Default)]
struct Unstashed {
    by_label: HashMap<usize, Vec<(Vec<u8>, u32)>>,
    count: usize,
}

impl Search<'_> {
    /// Finds all changes.
    pub fn run(&self) -> Result<Found> {
        let index = || KeyIndex::new(self.env.memory() / 8, &self.env.dir);
        let (all, deleting) = (Mutex::new(self.nothing()), Mutex::new(index()));
        let search = |parts: Range<usize>, deleted: Option<&KeyIndex<0>>| {
            in_lanes(self.env.threads(), parts.map(Ok), |part| {
                let (recent, found) = (self.state.writer(part), self.nothing());
                let own = PartSearch {
                    search: self,
                    deleting: &deleting,
                    deleted,
                    recent,
                    found,
                    deletes: Default::default(),
                };
                let (own, recent) = own.run(part)?;
                let mut all = all.lock();
                all.recent[part] = recent;
                all.changes.iter_mut().zip(own.changes).for_each(|(all, own)| all.add(&own));
                all.left_out.iter_mut().zip(own.left_out).for_each(|(all, own)| *all += own);
                all.deletes.iter_mut().zip(own.deletes).for_each(|(all, own)| all.extend(own));
                Ok(())
            })
        };
        search(0..PARTS / 2, None)?;
        let deleted = std::mem::replace(&mut *deleting.lock(), index());
        search(PARTS / 2..PARTS, Some(&deleted).filter(|deleted| !deleted.is_empty()))?;
        Ok(all.into_inner())
    }

    fn nothing(&self) -> Found {
        let changes = |Treatment { label, .. }: &Treatment| Changes {
            name: label.name.clone(),
            kind: label.role,
            ..Changes::default()
        };
        Found {
            changes: self.treatments.iter().map(changes).collect(),
            left_out: vec![0; self.treatments.len()],
            deletes: vec![Vec::new(); self.treatments.len()],
            recent: Default::default(),
        }
    }
}

impl PartSearch<'_> {
    fn run(mut self, part: usize) -> Result<(Found, Option<Sealed>)> {
        let Search { env, state, records, .. } = self.search;
        let mut entries = state.entries(part, true)?;
        records.groups(env, part, |group| {
            let mut is_known = false;
            while let Some((entry, is_recent)) = entries.peek().filter(|(entry, _)| entry.key <= group.key) {
                is_known = entry.key == group.key;
                self.visit(is_known.then_some(group), Some(entry), is_recent)?;
                entries.pass(entry.key)?;
            }
            if is_known { Ok(()) } else { self.visit(Some(group), None, false) }
        })?;
        while let Some((entry, is_recent)) = entries.peek() {
            self.visit(None, Some(entry), is_recent)?;
            entries.pass(entry.key)?;
        }
        self.stash_deletes()?;
        Ok((self.found, self.recent.seal()?))
    }

    /// Deals with one element, given what the source and the state have of it.
    #[inline(always)]
    fn visit(&mut self, group: Option<&Group>, stored: Option<Entry>, is_recent: bool) -> Result<()> {
        let Some(entry) = stored.filter(|entry| self.search.unchanged.has_met(entry)) else {
            return self.compare(group, stored, is_recent);
        };
        if group.is_some_and(|group| group.has(Kind::Given) || group.has(Kind::Deleted)) || self.loses_an_end(&entry)? {
            self.search.unchanged.withdraw(&entry);
        }
        self.found.changes[entry.label].before += 1;
        self.found.changes[entry.label].unchanged += 1;
        self.found.left_out[entry.label] += 1;
        if is_recent { self.recent.add(entry) } else { Ok(()) }
    }

    fn compare(&mut self, group: Option<&Group>, stored: Option<Entry>, is_recent: bool) -> Result<()> {
        let mut known = stored.filter(|entry| entry.standing != Standing::Gone);
        if let Some(entry) = &mut known {
            self.found.changes[entry.label].before += self.copies(entry);
            if entry.standing != Standing::Written
                || self.search.treatments[entry.label].is_lost
                || self.loses_an_end(entry)?
            {
                entry.standing = Standing::Doubted;
            }
        }
        let is_spared = group.is_some_and(|group| group.has(Kind::Spared));
        let change = match (group.filter(|group| group.given().next().is_some()), known) {
            (Some(group), _) => self.write(group, known)?,
            (None, Some(entry)) if !is_spared => self.delete(entry)?,
            (None, _) => None,
        };
        match change.or(known).or(stored) {
            Some(entry) if is_recent || stored.is_none_or(|stored| stored.standing != entry.standing) => {
                self.recent.add(entry)
            }
            _ => Ok(()),
        }
    }

    /// How many elements an entry stands for.
    #[inline]
    fn copies(&self, entry: &Entry) -> u64 {
        if self.search.treatments[entry.label].label.is_numbered { entry.digest + entry.surplus } else { 1 }
    }

    #[inline]
    fn loses_an_end(&self, entry: &Entry) -> Result<bool> {
        let Some(deleted) = self.deleted else { return Ok(false) };
        fields(entry.name)
            .take(2)
            .flatten()
            .try_fold(false, |any, id| Ok(any || deleted.get(hash::string(id))?.is_some()))
    }

    /// The entry that announces the write of an element, unless the target has it as it is.
    #[inline]
    fn write<'g>(&mut self, group: &'g Group, known: Option<Entry>) -> Result<Option<Entry<'g>>> {
        let Treatment { label, upkeep, deletes, .. } = &self.search.treatments[group.label];
        let (mut rows, mut digest, mut name) = (0, 0, &[][..]);
        for record in group.given() {
            let (own, rest) = group.payload(record).split_first_chunk().expect("a record has a digest");
            let own = u64::from_le_bytes(*own);
            digest = if rows == 0 { own } else { hash::pair(digest.into(), own.into()) as u64 };
            (rows, name) = (rows + 1, rest);
        }
        let (digest, copies) = if label.is_numbered { (rows, rows) } else { (digest, 1) };
        let held = known.map_or(0, |known| self.copies(&known));
        let changes = &mut self.found.changes[group.label];
        match known {
            // The identical edge that seems to be gone may be the one that was rejected.
            Some(_) if held > copies && !deletes => {
                changes.postponed += held - copies;
                self.found.left_out[group.label] += rows;
                return Ok(None);
            }
            Some(known)
                if known.standing == Standing::Written
                    && known.digest == digest
                    && !group.is_entangled(self.search.source.flows) =>
            {
                if !upkeep.is_some_and(|upkeep| upkeep.is_due(group.key, known.written)) {
                    changes.unchanged += copies;
                    self.found.left_out[group.label] += rows;
                    return Ok(None);
                }
                changes.renewed += copies;
            }
            _ => {
                changes.updated += copies.min(held);
                changes.inserted += copies.saturating_sub(held);
            }
        }
        group.given().for_each(|record| self.search.source.mark(Mark::Send, record.place));
        self.delete_copies(group.label, name, copies..held)?;
        Ok(Some(Entry {
            key: group.key,
            standing: if known.is_none() && rows == 1 { Standing::Inserting } else { Standing::Updating },
            label: group.label,
            digest,
            surplus: held.saturating_sub(copies),
            written: if upkeep.is_some() { self.search.now } else { 0 },
            name,
        }))
    }

    /// The entry that announces the delete of an element, unless that must wait.
    fn delete<'e>(&mut self, entry: Entry<'e>) -> Result<Option<Entry<'e>>> {
        let Treatment { label, deletes, .. } = &self.search.treatments[entry.label];
        if !deletes {
            self.found.changes[entry.label].postponed += self.copies(&entry);
            return Ok(None);
        }
        if let Some(id) =
            fields(entry.name).flatten().next().filter(|_| self.search.is_graph && label.role == Role::Vertices)
        {
            self.deleting.lock().set(hash::string(id), [])?;
        }
        self.delete_copies(entry.label, entry.name, 0..self.copies(&entry))?;
        Ok(Some(Entry { standing: Standing::Deleting, ..entry }))
    }

    fn delete_copies(&mut self, label: usize, name: &[u8], numbers: Range<u64>) -> Result<()> {
        for number in numbers {
            self.found.changes[label].deleted += 1;
            self.deletes.by_label.entry(label).or_default().push((name.to_vec(), number as u32));
            self.deletes.count += 1;
            if self.deletes.count == DELETES_PER_BATCH {
                self.stash_deletes()?;
            }
        }
        Ok(())
    }

    fn stash_deletes(&mut self) -> Result<()> {
        self.search.env.check_stop()?;
        for (label, elements) in std::mem::take(&mut self.deletes).by_label {
            let rows = self.search.treatments[label].label.deletes(&elements)?;
            self.found.deletes[label].push(self.search.stash.put_made_up("the last sync", &rows, &[])?);
        }
        Ok(())
    }
}
