//! One round's dealings with one target: find the changes, announce them in the state, and settle them there.

use std::collections::HashSet;
use std::sync::Arc;

use graphferry_job::{Mapping, RejectBudget, Settings};
use graphferry_model::{Error, Mode, Result, Role};
use parking_lot::Mutex;

use super::changes::{Found, Search, Treatment};
use super::entries::{Entry, Standing};
use super::labels::{Label, Named};
use super::state::{Manifest, Part, State};
use super::unchanged::Unchanged;
use super::upkeep::Upkeep;
use super::{Changes, SyncOptions};
use crate::compare::{Excerpt, Kind, PARTS, Reading, Records, Scope, Side, Slot, Stash, Writes, key_of};
use crate::flow::{Target, bind};
use crate::hash::Hash;
use crate::input::Request;
use crate::key_index::KeyIndex;
use crate::load::in_lanes;
use crate::rows::{Name, Piece, Reject, SetAside};

/// The small file of a part is merged into the large one once it is this many times smaller, or less.
const MERGE_AT: u64 = 8;

/// The changes of one target, between finding and settling them.
pub struct Round<'s> {
    reading: Reading<'s>,
    /// The state, with the changes announced.
    pub announced: Manifest,
    /// The counts by label.
    pub changes: Vec<Changes>,
    /// By label, the rows that need no writing.
    pub left_out: Vec<(Name, u64)>,
    /// The elements with a rejected row, and whether the target may have taken it after all.
    refused: Mutex<KeyIndex<1>>,
    /// The labels with a rejected delete.
    undeleted: Mutex<HashSet<Name>>,
}

impl<'s> Round<'s> {
    /// Reads the source and compares it with the state. Neither that nor the target changes.
    pub fn find(scope: &'s Scope<'s>, state: &State, options: &SyncOptions, now: i64) -> Result<(Self, Writes<'s>)> {
        let env = &scope.env;
        check(scope)?;
        let since_last = state.manifest.last_round.map_or(0, |last| now - last);
        let gap = since_last.max(options.every.map_or(0, |every| every.as_secs().min(u32::MAX.into()) as i64));
        let is_wanted = |label: &Label| env.settings().labels.is_empty() || env.settings().labels.contains(&label.name);
        let known = &state.manifest.labels;
        let lost = known.iter().map(|label| scope.lacks(&label.name())).collect::<Result<Vec<_>>>()?;
        let treat = |labels: &[Label], deletes: &dyn Fn(&Label) -> bool| -> Result<Vec<Treatment>> {
            let treatment = |(number, label): (usize, &Label)| {
                let (upkeep, is_lost) = (Upkeep::of(scope, &label.name(), now, gap)?, lost.get(number) == Some(&true));
                Ok(Treatment { label: label.clone(), deletes: deletes(label), is_lost, upkeep })
            };
            labels.iter().enumerate().map(treatment).collect()
        };
        let mut unchanged = Mutex::new(Unchanged::load(env, state, &treat(known, &|_| false)?)?);
        let (stash, is_graph) = (&Stash::new(&env.dir)?, scope.traits.graph);
        let (reading, source, labels, treatments, Found { changes, left_out, deletes, recent }) = loop {
            let (reading, (source, records, labels)) = scope.with_rules(|reading| {
                let mut unchanged = unchanged.lock();
                // A survey may follow, and counts on all of the memory.
                read(reading, known, &unchanged).inspect_err(|_| unchanged.clear())
            })?;
            let unchanged = unchanged.get_mut();
            let treatments = treat(&labels, &|it| is_wanted(it) && !reading.is_uncertain(it.role, &it.name))?;
            let found = {
                let (source, records, unchanged, treatments) = (&source, &records, &*unchanged, &treatments);
                Search { env, state, source, unchanged, records, treatments, stash, is_graph, now }.run()?
            };
            if !unchanged.tries_again() {
                break (reading, source, labels, treatments, found);
            }
        };
        drop(unchanged);

        let shown = treatments.iter().zip(changes).filter(|(treatment, _)| is_wanted(&treatment.label));
        let mut changes: Vec<_> = shown.collect();
        changes.iter().try_for_each(|(_, changes)| check_deletes(changes, options.max_deletes))?;
        changes
            .iter()
            .flat_map(|(treatment, changes)| notes(treatment, changes))
            .for_each(|note| env.host.monitor.note(&note));
        changes.sort_by_key(|(_, changes)| changes.kind);

        let (mut deletes, mut upserts) = (excerpt_of_deletes(scope, &treatments, stash, deletes)?, source.excerpt()?);
        // A table would otherwise append an update, and a topic put it in another partition than the delete.
        for flow in deletes.flows.all.iter_mut().chain(&mut upserts.flows.all).filter(|_| !is_graph) {
            flow.row_key = labels.iter().find(|label| label.name() == flow.name()).map(Label::column_names);
        }
        let is_first = state.manifest.last_round.is_none();
        let writes = Writes {
            target: &scope.phase.target,
            after: &scope.phase.after,
            deletes: deletes.has_rows().then_some(deletes),
            upserts: (is_first || upserts.has_rows()).then_some(upserts),
        };
        let mut announced = Manifest { labels, ..state.manifest.clone() };
        announced.parts.iter_mut().zip(recent).for_each(|(part, recent)| part.recent = recent);
        let filtered = source.aside.iter().map(|(name, counts)| (name.clone(), counts.filtered));
        let round = Self {
            left_out: announced
                .labels
                .iter()
                .map(Label::name)
                .zip(left_out)
                .chain(filtered)
                .filter(|(_, rows)| *rows > 0)
                .collect(),
            changes: changes.into_iter().map(|(_, changes)| changes).filter(|changes| !changes.is_empty()).collect(),
            announced,
            reading,
            refused: Mutex::new(KeyIndex::new(env.memory() / 16, &env.dir)),
            undeleted: Mutex::default(),
        };
        Ok((round, writes))
    }

    /// Notes a delete that was rejected.
    pub fn keep(&self, reject: &Reject) {
        self.undeleted.lock().insert(reject.name.clone());
    }

    /// Notes a row that was rejected, or that may not have arrived.
    pub fn refuse(&self, reject: &Reject, may_be_written: bool) -> Result<()> {
        let Some((raw, row)) = reject.place() else { return Ok(()) };
        let (flow, aside) = (&self.reading.scope.flows.all[reject.flow], &mut SetAside::default());
        let only = Piece::new(flow.index, flow.name(), raw).take(vec![row as u32])?;
        for mut piece in flow.map(only, &[], aside)?.into_iter().filter(|piece| piece.len() > 0) {
            self.reading.spell(&mut piece, aside)?;
            for element in Named::new(&self.reading, &piece)?.elements {
                self.refused.lock().set(key_of(element), [may_be_written.into()])?;
            }
        }
        Ok(())
    }

    /// Records in the state that the target has acknowledged all that it did not reject.
    pub fn settle(self, state: &mut State, now: i64) -> Result<()> {
        let (refused, undeleted) = (self.refused.into_inner(), self.undeleted.into_inner());
        let is_undeleted: Vec<bool> =
            self.announced.labels.iter().map(|label| undeleted.contains(&label.name())).collect();
        let standing = |entry: &Entry| {
            let refusal = if refused.is_empty() { None } else { refused.get(entry.key)? };
            Ok::<_, Error>(match (entry.standing, refusal) {
                (Standing::Deleting, _) if !is_undeleted[entry.label] => Standing::Gone,
                // Whatever the target has under this key is not ours to delete.
                (Standing::Inserting, Some([0])) => Standing::Gone,
                (Standing::Inserting | Standing::Updating, None)
                    if entry.surplus == 0 || !is_undeleted[entry.label] =>
                {
                    Standing::Written
                }
                (Standing::Inserting | Standing::Updating | Standing::Deleting, _) => Standing::Doubted,
                (settled, _) => settled,
            })
        };
        let manifest = Mutex::new(Manifest { last_round: Some(now), ..state.manifest.clone() });
        in_lanes(self.reading.scope.env.threads(), (0..PARTS).map(Ok), |part| {
            let Part { base, recent: Some(recent) } = &state.manifest.parts[part] else { return Ok(()) };
            let merges = base.as_ref().is_none_or(|base| recent.bytes * MERGE_AT >= base.bytes);
            let (mut entries, mut writer) = (state.entries(part, merges)?, state.writer(part));
            while let Some((entry, _)) = entries.peek() {
                match standing(&entry)? {
                    Standing::Gone if merges => {}
                    Standing::Written => writer.add(Entry { standing: Standing::Written, surplus: 0, ..entry })?,
                    standing => writer.add(Entry { standing, ..entry })?,
                }
                entries.pass(entry.key)?;
            }
            let sealed = writer.seal()?;
            manifest.lock().parts[part] =
                if merges { Part { base: sealed, recent: None } } else { Part { base: base.clone(), recent: sealed } };
            Ok(())
        })?;
        state.save(manifest.into_inner())
    }
}

/// Reads the source, and keeps the rows that may have changed. Gives the `known` labels with any new ones.
fn read<'s>(reading: &Reading<'s>, known: &[Label], unchanged: &Unchanged) -> Result<(Side<'s>, Records, Vec<Label>)> {
    let (records, labels) = (Records::new(&reading.scope.env)?, Mutex::new(known.to_vec()));
    unchanged.start_over();
    let source = records.fill(|writer| {
        reading.source(|piece, kinds| {
            let named = Named::new(reading, &piece)?;
            let label = named.label.number_in(&mut labels.lock())?;
            let given = kinds.iter().enumerate().map(|(row, kind)| (*kind == Kind::Given).then(|| named.alone(row)));
            let rows = unchanged.sift(&given.collect::<Vec<_>>());
            let elements: Vec<Hash> = rows.iter().map(|&row| named.elements[row as usize]).collect();
            let names = named.names(&rows)?;
            let piece = if rows.len() < piece.len() { piece.take(rows.clone())? } else { piece };
            writer.add(&piece, (piece.name.role, label), &elements, |index, payload| {
                payload.extend_from_slice(&named.digests[rows[index] as usize].to_le_bytes());
                names.append(index, payload);
                kinds[rows[index] as usize]
            })?;
            Ok(piece)
        })
    })?;
    Ok((source, records, labels.into_inner()))
}

/// Refuses a job that does not make its target a copy of its source.
fn check(scope: &Scope) -> Result<()> {
    scope.check_repeatable("a sync")?;
    scope.flows.all.iter().find(|flow| !matches!(flow.mode, Mode::Upsert | Mode::Replace)).map_or(Ok(()), |flow| {
        let error = Error::usage("a sync inserts, updates and deletes as the source changes, so it takes no such mode");
        Err(flow.blame(error.help("use `upsert`, or `replace` to empty the labels before the first sync"), ".mode"))
    })
}

/// An empty or half-written export looks like a great many deletes.
fn check_deletes(&Changes { ref name, deleted, before, .. }: &Changes, most: Option<RejectBudget>) -> Result<()> {
    let limit = match most.unwrap_or(RejectBudget::Percent(20.0)) {
        RejectBudget::Rows(most) if deleted > most => most.to_string(),
        RejectBudget::Percent(most) if deleted as f64 * 100.0 > most * before as f64 => format!("{most}%"),
        _ => return Ok(()),
    };
    let message =
        format!("this sync would delete {deleted} of the {before} elements of `{name}`, which is more than {limit}");
    Err(Error::usage(message).help(
        "nothing was written; check that the source is complete, and if these are to go, add `--max-deletes 100%`. \
         Another source for the same target needs its own `--state-dir`",
    ))
}

fn notes(treatment: &Treatment, Changes { name, postponed, updated, .. }: &Changes) -> Vec<String> {
    let lost = format!("the target has lost all of `{name}`, so that is written again");
    let waiting = format!("{postponed} deletes of `{name}` wait, since a rejected row can be any of its elements");
    let notes = [(treatment.is_lost && *updated > 0, lost), (*postponed > 0, waiting)];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect()
}

fn excerpt_of_deletes(
    scope: &Scope,
    treatments: &[Treatment],
    stash: &Arc<Stash>,
    deletes: Vec<Vec<Slot>>,
) -> Result<Excerpt> {
    let mut excerpt = Excerpt::empty();
    for (Treatment { label, .. }, slots) in treatments.iter().zip(deletes).filter(|(_, slots)| !slots.is_empty()) {
        let name = label.name();
        if scope.traits.graph && scope.stored(&name).is_none() {
            continue;
        }
        // A graph has stored all that it needs of them, and they could make a delete take more than its element.
        let feeding = scope.feeding(&name).filter(|_| !scope.traits.graph);
        let options = feeding.flat_map(|flow| flow.mapping.options.clone()).collect();
        let mapping = Mapping { mode: Some(Mode::Delete), options, ..Mapping::default() };
        let role = if scope.traits.graph { label.role } else { Role::Rows };
        let listed = Some((role, scope.env.job_path("target")));
        excerpt.inputs.requests.push(Request { input: excerpt.inputs.all.len(), table: 0, listed, mapping });
        excerpt.inputs.all.push(Excerpt::input(label.table(), stash, slots));
    }
    excerpt.flows = bind(&excerpt.inputs, &Settings::default(), Target::of(&*scope.sink, &scope.stored))?;
    Ok(excerpt)
}
