//! Reads several partitions, alone or as a member of a group.
//!
//! A failover subscription would hand a partition on while its last reader still writes older changes. So a group
//! has two on each partition. The failover one, where each member has a seat, delivers nothing and only says whose
//! turn it is. The group's own is exclusive: the next reader gets it once the last has committed and left. The seats
//! follow its position, for others to read meanwhile.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use graphferry_model::{Error, Result};
use graphferry_topics::{Consumer, Messages, Offset, Partition, Places, Progress, Share};

use crate::cluster::Cluster;
use crate::feed::Feed;
use crate::positions::{bounds, is_held};
use crate::subscription::{Kind, Subscription, unique_name};
use crate::wire::Bell;
use crate::wire::proto::code;

const ASK_EVERY: Duration = Duration::from_secs(1);
/// How long to wait for a share before saying why there is none.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Feeds {
    cluster: Arc<Cluster>,
    feeds: BTreeMap<Partition, Feed>,
    bell: Arc<Bell>,
    asked: Instant,
    group: Option<Group>,
}

struct Group {
    name: String,
    memory: usize,
    seats: BTreeMap<Partition, Subscription>,
    state: State,
}

enum State {
    UndecidedSince(Instant),
    Holding,
    Changing,
}

impl Feeds {
    pub fn read(cluster: &Arc<Cluster>, from: &Places, memory: usize) -> Result<Self> {
        let (bell, name, mut feeds) = (Arc::<Bell>::default(), unique_name(), BTreeMap::new());
        for (partition, &position) in from {
            let reader = Subscription::open(cluster, partition, Kind::Reader { name: &name, from: position }, &bell)?;
            feeds.insert(partition.clone(), Feed::new(partition, reader, position, (memory / from.len()).max(1))?);
        }
        bell.ring();
        Ok(Self { cluster: cluster.clone(), feeds, bell, asked: Instant::now(), group: None })
    }

    pub fn join(cluster: &Arc<Cluster>, group: &str, partitions: &[Partition], memory: usize) -> Result<Self> {
        let (bell, mut seats) = (Arc::default(), BTreeMap::new());
        let member = unique_name();
        for partition in partitions {
            let seat = Subscription::open(cluster, partition, Kind::Seat { group, member: Some(&member) }, &bell)?;
            seats.insert(partition.clone(), seat);
        }
        let state = State::UndecidedSince(Instant::now());
        let group = Some(Group { name: group.to_owned(), memory, seats, state });
        Ok(Self { cluster: cluster.clone(), feeds: BTreeMap::new(), bell, asked: Instant::now(), group })
    }

    /// Learns where each partition ends, and whether the broker has moved us.
    fn ask_all(&mut self) -> Result<()> {
        self.asked = Instant::now();
        let answers: Vec<_> = self.feeds.values().map(|feed| feed.subscription.ask_standing()).collect();
        for ((partition, feed), standing) in self.feeds.iter_mut().zip(answers) {
            feed.learn(standing()?, self.asked);
            self.cluster.batches.lock().insert(partition.clone(), feed.batch);
            if self.group.is_none() {
                // Only then does the broker move a reader over trailing markers.
                feed.acknowledge(feed.next);
            }
        }
        Ok(())
    }
}

impl Group {
    /// The partitions where it is our turn, once the broker has spoken of all.
    fn turns(&self) -> Result<Option<Vec<Partition>>> {
        let mut turns = Some(Vec::new());
        for (partition, seat) in &self.seats {
            let inbox = seat.inbox();
            inbox.check()?;
            match (inbox.is_active, &mut turns) {
                (None, _) => turns = None,
                (Some(true), Some(turns)) => turns.push(partition.clone()),
                _ => {}
            }
        }
        Ok(turns)
    }

    /// Takes the group's subscription where it is our turn, and gives a partition that is not free yet.
    fn take_turns(
        &self,
        cluster: &Cluster,
        turns: &[Partition],
        feeds: &mut BTreeMap<Partition, Feed>,
        bell: &Arc<Bell>,
    ) -> Result<Option<Partition>> {
        feeds.retain(|partition, _| turns.contains(partition));
        for partition in turns {
            if feeds.contains_key(partition) {
                continue;
            }
            let held = match Subscription::open(cluster, partition, Kind::Durable { name: &self.name }, bell) {
                Err(fault) if fault.is(code::CONSUMER_BUSY) => return Ok(Some(partition.clone())),
                held => held?,
            };
            // The ledger of the last acknowledged message can be gone.
            let from = held.standing()?.position.max(bounds(cluster, partition)?.position);
            self.seats[partition].acknowledge(from);
            feeds.insert(partition.clone(), Feed::new(partition, held, from, (self.memory / turns.len()).max(1))?);
        }
        Ok(None)
    }
}

impl Consumer for Feeds {
    fn wait(&mut self, timeout: Duration) -> Result<Share> {
        let is_undecided = matches!(self.group, Some(Group { state: State::UndecidedSince(_), .. }));
        self.bell.wait(timeout.min(if is_undecided { ASK_EVERY / 10 } else { ASK_EVERY }));
        if self.asked.elapsed() >= ASK_EVERY {
            self.ask_all()?;
        }
        if let Some(group) = &mut self.group {
            match (&group.state, group.turns()?) {
                (State::Holding, Some(turns)) if turns.iter().eq(self.feeds.keys()) => {}
                (State::Holding | State::Changing, _) => {
                    group.state = State::Changing;
                    return Ok(Share::Changing);
                }
                (&State::UndecidedSince(since), turns) => {
                    let take = |turns: Vec<_>| group.take_turns(&self.cluster, &turns, &mut self.feeds, &self.bell);
                    let obstacle = match turns.map(take).transpose()? {
                        None => Some(Error::transient("the broker has not shared out the partitions")),
                        Some(busy) => busy.map(|partition| is_held(&group.name, &partition)),
                    };
                    match obstacle {
                        Some(obstacle) if since.elapsed() > PATIENCE => return Err(obstacle),
                        Some(_) => return Ok(Share::Undecided),
                        None => group.state = State::Holding,
                    }
                }
            }
        }
        Ok(Share::Holds(self.feeds.iter().map(|(partition, feed)| (partition.clone(), feed.start)).collect()))
    }

    fn take(&mut self, partition: &Partition, bytes: usize, into: &mut Messages) -> Result<Progress> {
        let feed = self.feeds.get_mut(partition).ok_or_else(|| Error::failed(format!("{partition} is not held")))?;
        feed.take(bytes, into)
    }

    fn commit(&mut self, places: &Places) -> Result<()> {
        let acknowledge = |(partition, position): (&Partition, &Offset)| {
            let (position, pending) = self.feeds.get_mut(partition)?.acknowledge(*position)?;
            self.group.as_ref()?.seats.get(partition)?.acknowledge(position);
            Some(pending)
        };
        let pending: Vec<_> = places.iter().filter_map(acknowledge).collect();
        Ok(pending.into_iter().try_for_each(|pending| pending.answer().map(drop))?)
    }

    fn restart(&mut self) -> Result<()> {
        self.feeds.clear();
        self.group.iter_mut().for_each(|group| group.state = State::UndecidedSince(Instant::now()));
        self.bell.ring();
        Ok(())
    }
}
