//! Follows partitions as their messages arrive.

use std::time::{Duration, Instant};

use graphferry_connector::{Cursor, Event};
use graphferry_model::{Error, ErrorKind, Result};

use super::Topics;
use super::decode::Wanted;
use super::lanes::{Lanes, Lot};
use super::options::Bound;
use super::places::{from_cursor, to_cursor};
use super::watch::Watch;
use crate::{At, Consumer, Partition, Places, Share};

const PAUSE: Duration = Duration::from_millis(40);
/// The least time between two lots that are not full. Each costs the target some requests, however small it is.
const GATHER: Duration = Duration::from_millis(25);

/// What outlasts a reader.
#[derive(Default)]
pub struct Session {
    /// It is kept while the tables are discovered again, so that its group does not notice.
    pub consumer: Option<Box<dyn Consumer>>,
    /// The partitions that it joined for.
    joined: Vec<Partition>,
    /// Where the first reader started, if it was in no group. `None` until `start` is dealt with.
    started: Option<Places>,
    /// Where `start` is yet to move the group.
    moves: Places,
    pub ends: Option<Places>,
    /// For the next catalog.
    pub notes: Vec<String>,
    /// The places after its last rows, once a reader has reached `stop`.
    last: Option<Places>,
    /// Those are acknowledged, so it has left its group for good.
    has_left: bool,
}

impl Session {
    /// A member that no longer reads would hold up each rebalance, and so the other sources in its group.
    pub fn leave_if_done(&mut self, acknowledged: Option<&Places>) {
        if self.last.is_some() && self.last.as_ref() == acknowledged {
            (self.consumer, self.has_left) = (None, true);
        }
    }
}

pub struct Follow<'a> {
    topics: &'a Topics,
    wanted: Wanted,
    watch: Watch,
    /// `None` until the group has given this reader its share.
    lanes: Option<Lanes>,
    lot: Lot,
    /// Past the rows that it has given.
    cursor: Cursor,
    last_lot: Instant,
}

impl<'a> Follow<'a> {
    pub fn open(topics: &'a Topics, cursor: Option<&Cursor>, wanted: Wanted) -> Result<Self> {
        let mut session = topics.session.lock();
        session.last = None;
        match &topics.group {
            _ if topics.partitions.is_empty() || session.has_left => session.consumer = None,
            Some(group) => join(topics, group, cursor.is_some(), &mut session)?,
            None => read_alone(topics, cursor, &mut session)?,
        }
        let known = topics.settings.stop.is_none().then(|| topics.partitions.clone());
        let watch = Watch::start(topics.broker.clone(), topics.subscription.clone(), known, topics.status.clone());
        let (lot, cursor) = (Lot::default(), cursor.filter(|_| topics.group.is_none()).cloned());
        let cursor = cursor.unwrap_or_else(|| to_cursor([]));
        Ok(Self { topics, wanted, watch, lanes: None, lot, cursor, last_lot: Instant::now() })
    }

    fn next_event(&mut self) -> Result<Option<Event>> {
        if self.watch.has_news().map_err(Topics::passing)? {
            return Ok(None);
        }
        let was_full = self.lot.is_full();
        self.lot.clear();
        if !was_full {
            std::thread::sleep(GATHER.saturating_sub(self.last_lot.elapsed()));
        }
        let mut session = self.topics.session.lock();
        let goes_on = self.fill(&mut session, if was_full { Duration::ZERO } else { PAUSE });
        if goes_on.is_err() {
            session.consumer = None;
        } else if self.topics.group.is_some() && self.topics.status.lock().has_ended {
            session.last = Some(from_cursor(&self.cursor)?);
            let acknowledged = self.topics.status.lock().acknowledged.clone();
            session.leave_if_done(acknowledged.as_ref());
        }
        drop(session);
        if !goes_on? {
            return Ok(None);
        }
        self.last_lot = Instant::now();
        let mut decoder = self.topics.decoder.lock();
        let Some(chunks) = decoder.follow(&self.lot, &self.wanted)? else { return Ok(None) };
        // While no table is wanted, nothing can account for a message, so none may be forgotten.
        if let Some(lanes) = self.lanes.as_ref().filter(|_| !self.wanted.is_empty()) {
            self.cursor = lanes.cursor();
        }
        Ok(Some(Event::Rows { chunks, cursor: self.cursor.clone() }))
    }

    /// Fills the lot, unless the reader must end.
    fn fill(&mut self, session: &mut Session, pause: Duration) -> Result<bool> {
        let (topics, finder) = (self.topics, self.topics.finder());
        if topics.settings.stop.is_some() && session.ends.is_none() {
            session.ends = finder.ends()?;
        }
        let Session { consumer: Some(consumer), ends, notes, moves, .. } = session else {
            topics.status.lock().has_ended = session.ends.is_some();
            return Ok(session.ends.is_none());
        };
        let lanes = match (consumer.wait(pause)?, &mut self.lanes) {
            (Share::Undecided, _) => return Ok(true),
            (Share::Changing, _) => return Ok(false),
            (Share::Holds(_), Some(lanes)) => lanes,
            (Share::Holds(mut places), lanes) => {
                if !moves.is_empty() {
                    return move_from_within(topics, &mut **consumer, &places, moves).map(|()| false);
                }
                if topics.group.is_some() {
                    notes.extend(finder.keep_up(&mut places)?);
                    if !notes.is_empty() {
                        return consumer.commit(&places).map(|()| false);
                    }
                }
                self.cursor = to_cursor(&places);
                let mut status = topics.status.lock();
                status.is_shared = topics.partitions.iter().any(|partition| !places.contains_key(partition));
                status.acknowledged = Some(places.clone());
                *lanes = Some(Lanes::new(&places, &topics.partitions, u64::MAX));
                return Ok(notes.is_empty());
            }
        };
        ends.iter().for_each(|ends| lanes.end_at(ends));
        if ends.is_some() && lanes.are_done() {
            topics.status.lock().has_ended = true;
            return if self.wanted.is_empty() { topics.decoder.lock().check_readable() } else { Ok(()) }
                .map(|()| false);
        }
        let until =
            if let (Some(Bound::Time(time)), None) = (&topics.settings.stop, ends) { Some(*time) } else { None };
        if let Err(error) = lanes.fill_by_time(&mut **consumer, until, &mut self.lot) {
            // The next reader passes over what the broker has dropped meanwhile.
            let may_skip = topics.settings.skip_dropped && error.kind == ErrorKind::Failed;
            // Pulsar can also move a group over messages that it still has.
            if may_skip && topics.group.is_some() && topics.broker.has_ledgers() {
                notes.push(format!("{error}; going on from the group's position"));
                return Err(Topics::passing(error));
            }
            let skips = may_skip && !finder.keep_up(&mut from_cursor(&lanes.cursor())?)?.is_empty();
            return Err(if skips { Topics::passing(error) } else { error });
        }
        Ok(true)
    }
}

fn join(topics: &Topics, group: &str, is_resumed: bool, session: &mut Session) -> Result<()> {
    if session.started.is_none() && !is_resumed && topics.settings.start.is_some() {
        let moves = moves(topics, group)?;
        match if moves.is_empty() { Ok(()) } else { topics.broker.reset(group, &moves) } {
            // Its members may be dead, or read other topics.
            Err(error) if error.kind == ErrorKind::Transient && topics.broker.commits_backwards() => {
                session.moves = self::moves(topics, group)?;
            }
            outcome => {
                outcome.map_err(|error| error.context(format_args!("cannot move the group `{group}` to `start`")))?
            }
        }
    }
    session.started.get_or_insert_default();
    let consumer = match session.consumer.take().filter(|_| session.joined == topics.partitions) {
        Some(mut consumer) => consumer.restart().map(|()| consumer)?,
        None => topics.broker.join(group, &topics.partitions, topics.context.memory / 8)?,
    };
    (session.consumer, session.joined) = (Some(consumer), topics.partitions.clone());
    Ok(())
}

/// The positions that `start` changes.
fn moves(topics: &Topics, group: &str) -> Result<Places> {
    let committed = topics.broker.committed(group, &topics.partitions)?;
    let mut moves = topics.finder().moves(&committed)?;
    let is_usual = topics.settings.start == Some(Bound::Earliest);
    moves.retain(|partition, place| committed.get(partition).map_or(!is_usual, |own| own != place));
    Ok(moves)
}

/// Moves the group as one of its members, which holds these partitions.
fn move_from_within(topics: &Topics, consumer: &mut dyn Consumer, held: &Places, moves: &mut Places) -> Result<()> {
    if topics.settings.rewind && moves.keys().any(|partition| !held.contains_key(partition)) {
        let group = topics.group.as_deref().unwrap_or_default();
        return Err(Error::usage(format!(
            "cannot move the group `{group}` to `start` while other processes read in it"
        ))
        .help("stop them, or join them with the option `rewind=false`"));
    }
    // A rebalance can swallow a commit, so the moves are done only when the next reader starts from them.
    moves.retain(|partition, place| held.get(partition).is_some_and(|own| own != place));
    consumer.commit(moves)
}

fn read_alone(topics: &Topics, cursor: Option<&Cursor>, session: &mut Session) -> Result<()> {
    session.consumer = None;
    if session.started.is_none() && cursor.is_none() {
        session.started = Some(topics.finder().starts()?);
    }
    let mut from = topics.broker.find(&topics.partitions, At::Earliest)?;
    from.extend(session.started.clone().unwrap_or_default());
    from.extend(cursor.map(from_cursor).transpose()?.unwrap_or_default());
    from.retain(|partition, _| topics.partitions.contains(partition));
    session.notes.extend(topics.finder().keep_up(&mut from)?);
    session.consumer = Some(topics.broker.read(&from, topics.context.memory / 8)?);
    Ok(())
}

impl Iterator for Follow<'_> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_event().transpose()
    }
}
