//! Decides whether the two sides agree on one element.

use super::layout::Layout;
use crate::compare::{Group, Kind, Record, Winner};

/// The bytes of one digest in a record's payload.
pub const DIGEST_BYTES: usize = size_of::<u64>();

/// One way in which they do not.
pub enum Finding<'g> {
    /// The target lacks the element that these rows add up to.
    Missing(Vec<&'g Record>),
    /// The source lacks this one.
    Extra(&'g Record),
    /// The target has it with other values.
    Differs(Vec<&'g Record>, &'g Record),
}

/// What the records of a group come to.
#[derive(Default)]
pub struct Judgement<'g> {
    /// How many elements the source has.
    pub given: u64,
    /// How many the target has.
    pub found: u64,
    /// Where they disagree.
    pub findings: Vec<Finding<'g>>,
}

/// The row that gives an element its values of a class.
pub fn giver<'g>(layout: &Layout, rows: &[&'g Record], class: usize) -> Option<&'g Record> {
    rows.iter().rev().find(|row| layout.classes[class].contains(&row.place.flow)).copied()
}

/// Compares the records of one identity.
pub fn judge<'g>(layout: &Layout, group: &'g Group) -> Judgement<'g> {
    let digests = |record: &Record| &group.payload(record)[..layout.classes.len() * DIGEST_BYTES];
    if let [given, found] = group.records.as_slice()
        && (given.kind, found.kind) == (Kind::Given, Kind::Found)
        && digests(given) == digests(found)
    {
        return Judgement { given: 1, found: 1, findings: Vec::new() };
    }
    let mut found: Vec<&Record> = group.records.iter().filter(|record| record.kind == Kind::Found).collect();
    let mut given: Vec<Vec<&Record>> = match layout.identity.winner {
        Winner::Last => vec![group.given().collect()],
        Winner::First => vec![group.given().take(1).collect()],
        Winner::All => group.given().map(|row| vec![row]).collect(),
    };
    given.retain(|rows| !rows.is_empty());
    let mut judgement = Judgement { given: given.len() as u64, found: found.len() as u64, findings: Vec::new() };

    // Equal elements cancel out.
    if let [only] = given.as_slice() {
        let agrees = |found: &&Record| {
            let theirs = digests(found).chunks(DIGEST_BYTES).enumerate();
            theirs.into_iter().all(|(class, digest)| {
                giver(layout, only, class).is_none_or(|row| digests(row)[class * DIGEST_BYTES..].starts_with(digest))
            })
        };
        if let Some(equal) = found.iter().position(agrees) {
            found.remove(equal);
            given.clear();
        }
    } else {
        given.sort_by_key(|rows| digests(rows[0]));
        found.sort_by_key(|record| digests(record));
        let (mut rest, mut unmatched) = (found.into_iter().peekable(), Vec::new());
        given.retain(|rows| {
            unmatched.extend(std::iter::from_fn(|| rest.next_if(|found| digests(found) < digests(rows[0]))));
            rest.next_if(|found| digests(found) == digests(rows[0])).is_none()
        });
        unmatched.extend(rest);
        found = unmatched;
    }

    let mut found = found.into_iter();
    for rows in given {
        judgement.findings.push(match found.next() {
            Some(other) => Finding::Differs(rows, other),
            None => Finding::Missing(rows),
        });
    }
    if (layout.is_whole || group.has(Kind::Deleted)) && !group.has(Kind::Spared) {
        judgement.findings.extend(found.map(Finding::Extra));
    }
    judgement
}
