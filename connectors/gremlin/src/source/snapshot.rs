//! All the wanted elements of one role, on disk.
//!
//! Gremlin has no schema, so the types are known only once every element has been seen. Keeping what was seen
//! spares the server a second reading, and the rows then surely fit the types. The ids are listed first, and cut into
//! parts that are fetched in parallel. A part that is on disk is not fetched again.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use graphferry_connector::{self as connector, Catalog, Chunk, Cursor, Event};
use graphferry_model::{Error, Result, Role};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::element::{Element, Form};
use super::fetch::{self, Unreadable};
use super::survey::{Labels, entry};
use super::twins::Twins;
use crate::listing::{self, PART_BYTES};
use crate::options::Endpoint;
use crate::spool::Lists;
use crate::wire::{Client, Failure, Reader};

/// The version of the files' layout.
const FORMAT: u32 = 1;
/// The bytes of elements that are fetched or decoded at a time.
pub const BATCH_BYTES: u64 = 1 << 20;

pub struct Snapshot {
    pub form: Form,
    pub parts: Vec<Part>,
    pub labels: Labels,
    pub twins: Twins,
    /// Differs for another listing, in which the same position is another element.
    version: u64,
    /// How many elements were deleted between their listing and their reading.
    vanished: u64,
}

pub struct Part {
    pub path: PathBuf,
    /// The position of its first element among those of its role.
    pub first: u64,
    /// The labels of its elements.
    pub labels: Vec<String>,
}

impl Part {
    /// The events after a cursor. `decode` takes lists of elements and the position of the first, which it moves on.
    pub fn read<'a>(
        &self,
        cursor: Option<&Cursor>,
        decode: impl Fn(&[Vec<u8>], &mut u64) -> Result<Vec<Chunk>> + Send + 'a,
    ) -> Result<connector::Reader<'a>> {
        let parse = |cursor| Deserialize::deserialize(cursor).map_err(|_| Error::failed("this is not a cursor"));
        let (offset, mut position) = cursor.map_or(Ok((0, self.first)), parse)?;
        let mut file = Lists::open(&self.path, offset)?;
        let mut next = move || {
            let lists = file.take(BATCH_BYTES)?;
            let chunks = decode(&lists, &mut position)?;
            Ok((!lists.is_empty()).then(|| Event::Rows { chunks, cursor: json!([file.position, position]) }))
        };
        let events = std::iter::from_fn(move || next().transpose());
        Ok(Box::new(events.filter(|event| !matches!(event, Ok(Event::Rows { chunks, .. }) if chunks.is_empty()))))
    }
}

/// What the threads share.
struct Progress {
    ids: Lists,
    listed: u64,
    found: u64,
    digest: Xxh3,
    parts: Vec<Part>,
    labels: Labels,
}

impl Snapshot {
    /// Adds its version to a catalog, and says what it has missed.
    pub fn describe(&self, role: Role, catalog: &mut Catalog) {
        catalog.versions.insert(format!("the list of {role}"), format!("{:016x}", self.version));
        if self.vanished > 0 {
            catalog.notes.push(format!("{} {role} were deleted while the graph was read", self.vanished));
        }
    }

    /// Reads the elements with one of these labels, or all, as far as an earlier call has not.
    pub fn take(client: &Client, role: Role, labels: Option<&[String]>) -> Result<Self> {
        let (context, form) = (&client.endpoint.context, Form::of(role, &client.endpoint));
        let asked = xxh3_64(format!("{labels:?}{}", context.run).as_bytes());
        let dir = context.work_dir.join(format!("{role}-{FORMAT}-{asked:016x}"));
        fs::create_dir_all(&dir).map_err(|cause| Error::io("create", &dir, cause))?;
        if !dir.join("ids").exists() {
            listing::list(client, role, labels, &dir.join("ids"))?;
        }
        let ids = Lists::open(&dir.join("ids"), 0)?;
        let (digest, parts) = (Xxh3::new(), Vec::new());
        let progress = Mutex::new(Progress { ids, listed: 0, found: 0, digest, parts, labels: Labels::new() });
        let has_failed = AtomicBool::new(false);
        let work = || {
            let (fetcher, mut has_more) = (Fetcher { client, role, form, labels, dir: &dir }, true);
            while has_more && !has_failed.load(Ordering::Relaxed) {
                has_more = fetcher.next_part(&progress).inspect_err(|_| has_failed.store(true, Ordering::Relaxed))?;
            }
            Ok(())
        };
        // The threads mostly wait for the server.
        let outcomes: Vec<Result<()>> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..context.threads * 2).map(|_| scope.spawn(work)).collect();
            threads.into_iter().map(|thread| thread.join().expect("a fetch does not panic")).collect()
        });
        outcomes.into_iter().collect::<Result<()>>()?;
        let Progress { listed, found, digest, parts, labels, .. } = progress.into_inner();
        let twins = Twins::find(&client.endpoint, form, &parts, &labels, &dir)?;
        Ok(Self { form, parts, labels, twins, version: digest.digest(), vanished: listed.saturating_sub(found) })
    }
}

struct Fetcher<'a> {
    client: &'a Client,
    role: Role,
    form: Form,
    labels: Option<&'a [String]>,
    dir: &'a Path,
}

impl Fetcher<'_> {
    /// Fetches and surveys one part, unless none is left.
    fn next_part(&self, progress: &Mutex<Progress>) -> Result<bool> {
        let mut shared = progress.lock();
        let (ids, index, first) = (shared.ids.take(PART_BYTES)?, shared.parts.len(), shared.listed);
        if ids.is_empty() {
            return Ok(false);
        }
        for list in &ids {
            shared.digest.update(list);
            Reader::new(list).results(&mut |_| {
                shared.listed += 1;
                Ok::<_, Failure>(())
            })?;
        }
        let path = self.dir.join(index.to_string());
        shared.parts.push(Part { path: path.clone(), first, labels: Vec::new() });
        drop(shared);

        if !path.exists() {
            fetch::elements(self.client, self.form, &ids, &path)?;
        }
        let (labels, found) = self.survey(&path)?;
        let mut shared = progress.lock();
        shared.found += found;
        shared.parts[index].labels = labels.keys().cloned().collect();
        labels.into_iter().for_each(|(name, label)| shared.labels.entry(name).or_default().merge(label));
        Ok(true)
    }

    /// The wanted labels in a part, and how many elements it has.
    fn survey(&self, path: &Path) -> Result<(Labels, u64)> {
        let endpoint = &self.client.endpoint;
        let is_wanted = |label: &&str| self.labels.is_none_or(|wanted| wanted.iter().any(|name| name == label));
        let (mut labels, mut found) = (Labels::new(), 0);
        visit(endpoint, self.form, path, |saved| {
            found += 1;
            let joined = saved.map_or_else(|unreadable| unreadable.label, |element| element.label);
            for label in endpoint.vendor.labels(joined).filter(is_wanted) {
                match saved {
                    Ok(element) => entry(&mut labels, label).add(element, self.role, endpoint.vendor),
                    Err(_) => entry(&mut labels, label).has_faults = true,
                }
            }
            Ok(())
        })?;
        Ok((labels, found))
    }
}

/// Goes through the elements of a part.
pub fn visit(
    endpoint: &Endpoint,
    form: Form,
    path: &Path,
    mut each: impl FnMut(Result<&Element, &Unreadable>) -> Result<()>,
) -> Result<()> {
    let mut lists = Lists::open(path, 0)?;
    while let [list] = &lists.take(1)?[..] {
        endpoint.context.check_stop()?;
        let mut element = Element::new(form, endpoint.key.as_deref());
        Reader::new(list).results(&mut |result| match Unreadable::of(result) {
            Some(unreadable) => each(Err(&unreadable)),
            None => {
                element.read(result)?;
                each(Ok(&element))
            }
        })?;
    }
    Ok(())
}
