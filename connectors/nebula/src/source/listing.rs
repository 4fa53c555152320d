//! Lists the keys of a label through graphd, which has no cursors: slice by slice, each a range of the keys' hashes.
//!
//! The statements are chosen for their plans. A label is named twice so that graphd scans the data, and not an
//! index that may never have been built. Each filter has a bare hash on its left, since graphd drops a `%` there.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};

use graphferry_connector::Context;
use graphferry_model::{Error, Result, Role};

use super::REACH_STORAGED;
use crate::schema::{Label, Space, VidType, read_of_leaders};
use crate::values::{Key, Vid, name};
use crate::wire::{Answer, Failure, Graphd, Value};

const ALL_HASHES: i128 = 1 << 64;
/// What a key takes in a reply and in a slice, without its ids.
const KEY_BYTES: usize = 100;
/// graphd needs about a kilobyte for each.
const MAX_KEYS: usize = 1_000_000;

/// The listers at work. Each slice costs a scan of the whole label, so they use the memory of idle readers too.
static LISTERS: AtomicUsize = AtomicUsize::new(0);

/// The keys that have a range of hashes, in the order of those.
#[derive(Default)]
pub struct Slice {
    has_int_ids: bool,
    entries: Vec<Entry>,
    ids: Vec<u8>,
}

struct Entry {
    hash: i64,
    rank: i64,
    /// Where its ends start and stop in `ids`.
    bounds: [u32; 3],
}

impl Entry {
    fn ends<'a>(&self, ids: &'a [u8]) -> [&'a [u8]; 2] {
        [0, 1].map(|end| &ids[self.bounds[end] as usize..self.bounds[end + 1] as usize])
    }
}

impl Slice {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn hash(&self, index: usize) -> i64 {
        self.entries[index].hash
    }

    pub fn key(&self, index: usize) -> Key<'_> {
        let entry = &self.entries[index];
        let [from, to] = entry.ends(&self.ids).map(|id| match id.try_into() {
            Ok(bytes) if self.has_int_ids => Vid::Int(i64::from_le_bytes(bytes)),
            _ => Vid::Text(id),
        });
        Key { from, to, rank: entry.rank }
    }

    /// Adds the keys that it lacks from rows of a hash and a key.
    fn add(&mut self, answer: &Answer) -> Result<()> {
        let mut is_sound = true;
        answer.for_each_row(|row| {
            let Some((Value::Int(hash), Some(key))) = row.split_first().map(|(hash, key)| (hash, key_of(key))) else {
                return is_sound = false;
            };
            let mut bounds = [self.ids.len() as u32; 3];
            for (id, end) in [key.from, key.to].into_iter().zip(&mut bounds[1..]) {
                match id {
                    Vid::Int(number) => self.ids.extend(number.to_le_bytes()),
                    Vid::Text(text) => self.ids.extend(text),
                }
                *end = self.ids.len() as u32;
            }
            self.entries.push(Entry { hash: *hash, rank: key.rank, bounds });
        })?;
        let order = |entry: &Entry| (entry.hash, entry.rank, entry.ends(&self.ids));
        self.entries.sort_unstable_by(|a, b| a.hash.cmp(&b.hash).then_with(|| order(a).cmp(&order(b))));
        self.entries.dedup_by(|a, b| order(a) == order(b));
        if is_sound { Ok(()) } else { Err(Error::failed("graphd listed something that is not a key")) }
    }
}

/// The key that a vertex's id, or an edge's ends and rank, make.
pub fn key_of<'a>(values: &'a [Value]) -> Option<Key<'a>> {
    let vid = |value: &'a Value| match value {
        Value::Int(number) => Some(Vid::Int(*number)),
        Value::Bytes(text) => Some(Vid::Text(text)),
        _ => None,
    };
    match values {
        [id] => Some(Key { from: vid(id)?, to: vid(id)?, rank: 0 }),
        [from, to, rank] => Some(Key { from: vid(from)?, to: vid(to)?, rank: rank.as_int()? }),
        _ => None,
    }
}

/// Gives the slices of a label in turn.
pub struct Lister {
    label: Label,
    space: Space,
    /// The first hash that has not been listed.
    next: i128,
    /// How many hashes the next slice covers.
    width: i128,
    /// A slice has fewer keys than this.
    limit: usize,
}

impl Lister {
    /// Lists the keys with a hash above `after`, or all.
    pub fn new(space: &Space, label: &Label, after: Option<i64>, context: &Context) -> Self {
        LISTERS.fetch_add(1, Ordering::Relaxed);
        Self {
            label: label.clone(),
            space: space.clone(),
            next: after.map_or(i64::MIN.into(), |hash| i128::from(hash) + 1),
            // graphd holds up to `limit` edges of each partition, so a narrow slice first tells how many there are.
            // It holds all ids of a tag whatever we ask for.
            width: if label.role == Role::Edges { ALL_HASHES / 1024 } else { ALL_HASHES },
            limit: keys_per_slice(space, context, context.threads),
        }
    }

    pub fn next_slice(&mut self, graphd: &Graphd, context: &Context) -> Result<Option<Slice>> {
        while let Ok(first) = i64::try_from(self.next) {
            context.check_stop()?;
            find_leaders(graphd, &self.space, &self.label)?;
            let last = i64::try_from(self.next + self.width - 1).unwrap_or(i64::MAX);
            let mut slice = Slice { has_int_ids: self.space.vid == VidType::Int, ..Slice::default() };
            let list = if self.label.role == Role::Edges { Self::list_edges } else { Self::list_vertices };
            let found = list(self, graphd, &(first..=last), &mut slice)?;
            let width = i128::from(last) - self.next + 1;
            if found < self.limit {
                self.limit = keys_per_slice(&self.space, context, LISTERS.load(Ordering::Relaxed).min(context.threads));
                // A small count says little, so take it to be larger.
                let at_most = found + 3 * found.isqrt() + 8;
                self.width = (width * (self.limit * 9 / 10) as i128 / at_most as i128).clamp(1, ALL_HASHES);
                self.next += width;
                return Ok(Some(slice));
            }
            if width == 1 {
                return Err(Error::failed(format!("too many keys of `{}` have the same hash", self.label.name)));
            }
            self.width = (width / 8).max(1);
        }
        Ok(None)
    }

    /// Fills the slice, and gives how many keys its range has. From `limit` on, both are incomplete.
    fn list_vertices(&self, graphd: &Graphd, hashes: &RangeInclusive<i64>, slice: &mut Slice) -> Result<usize> {
        let (tag, hash, limit) = (name(&self.label.name), "hash(toString(id(v)))", self.limit);
        let filter = between(hash, hashes);
        slice.add(&ask(graphd, format!("MATCH (v:{tag}:{tag}) WHERE {filter} RETURN {hash}, id(v) LIMIT {limit}"))?)?;
        Ok(slice.len())
    }

    /// As `list_vertices`. MATCH hides an edge whose far end is missing, but its profile counts it.
    fn list_edges(&self, graphd: &Graphd, hashes: &RangeInclusive<i64>, slice: &mut Slice) -> Result<usize> {
        let (edge, limit) = (name(&self.label.name), self.limit);
        let hash = |from: &str, to: &str, rank: &str| format!(r#"hash(concat({from}, " ", {to}, " ", {rank}))"#);
        let scan = |pattern: String, from, to| {
            let filter = between(&hash(from, to, "e.`_rank`"), hashes);
            let columns = format!("{}, src(e), dst(e), rank(e)", hash("src(e)", "dst(e)", "rank(e)"));
            ask(graphd, format!("PROFILE MATCH {pattern} WHERE {filter} RETURN {columns} LIMIT {limit}"))
        };
        let forward = scan(format!("()-[e:{edge}|{edge}]->()"), "e.`_src`", "e.`_dst`")?;
        let stored = scanned_edges(&forward)?;
        if stored >= limit {
            return Ok(stored);
        }
        slice.add(&forward)?;
        drop(forward);
        if slice.len() < stored {
            slice.add(&scan(format!("()<-[e:{edge}|{edge}]-()"), "e.`_dst`", "e.`_src`")?)?;
        }
        if slice.len() < stored && !self.label.indexes.is_empty() {
            let (hash, filter) = (hash("src(edge)", "dst(edge)", "rank(edge)"), between("$-.h", hashes));
            slice.add(&ask(
                graphd,
                format!(
                    "LOOKUP ON {edge} YIELD {hash} AS h, src(edge) AS s, dst(edge) AS d, rank(edge) AS r \
                 | YIELD $-.h, $-.s, $-.d, $-.r WHERE {filter}"
                ),
            )?)?;
        }
        if slice.len() < stored { Err(self.hidden_edges()) } else { Ok(stored) }
    }

    fn hidden_edges(&self) -> Error {
        let label = &self.label.name;
        let index = name(&self.label.indexes.first().map_or(format!("{label}_all"), |index| index.name.clone()));
        let create = format!("CREATE EDGE INDEX {index} ON {}() and then ", name(label));
        let create = if self.label.indexes.is_empty() { create.as_str() } else { "" };
        Error::failed(format!(
            "`{label}` has edges with neither of their vertices, which graphd shows only from an index"
        ))
        .help(format!("{REACH_STORAGED}; or run {create}REBUILD EDGE INDEX {index}"))
    }
}

impl Drop for Lister {
    fn drop(&mut self) {
        LISTERS.fetch_sub(1, Ordering::Relaxed);
    }
}

fn keys_per_slice(space: &Space, context: &Context, listers: usize) -> usize {
    let id_bytes = if let VidType::Text(width) = space.vid { usize::from(width) } else { 8 };
    (context.memory / 5 / listers.max(1) / (KEY_BYTES + 3 * id_bytes)).clamp(1_000, MAX_KEYS)
}

/// Fails until every graphd knows who leads each partition. A former leader answers MATCH from what it has, however
/// far behind, and LOOKUP with nothing. Neither says so, whereas a FETCH corrects graphd.
pub fn find_leaders(graphd: &Graphd, space: &Space, label: &Label) -> Result<()> {
    graphd.execute_on_each(read_of_leaders(space, label)).map_err(to_error)
}

/// Runs a statement about a label that metad knows, and graphd may not until its next heartbeat.
pub fn ask(graphd: &Graphd, statement: impl AsRef<[u8]>) -> Result<Answer> {
    graphd.execute(statement).map_err(to_error)
}

pub fn to_error(failure: Failure) -> Error {
    const BEHIND: [&str; 3] = ["': Unknown tag", "': Unknown edge type", "', not found the property"];
    let is_behind = BEHIND.iter().any(|words| failure.message.contains(words));
    if is_behind { Error::transient(failure.message) } else { failure.into() }
}

fn between(hash: &str, hashes: &RangeInclusive<i64>) -> String {
    format!("{hash} >= {} AND {hash} <= {}", hashes.start(), hashes.end())
}

/// How many edges storaged gave graphd for a profiled MATCH.
pub fn scanned_edges(answer: &Answer) -> Result<usize> {
    answer.rows_of_step("ScanEdges")?.ok_or_else(|| {
        Error::failed("graphd has no plan that lists all edges of a type in this space").help(REACH_STORAGED)
    })
}
