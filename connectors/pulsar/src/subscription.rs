//! One consumer on one partition.

use std::sync::Arc;
use std::time::Duration;

use graphferry_model::{Error, ErrorKind};
use graphferry_topics::{Offset, Partition};
use parking_lot::{Mutex, MutexGuard};

use crate::cluster::Cluster;
use crate::wire::proto::{About, Ack, AskStats, Command, Flow, Id, Seek, Subscribe, code};
use crate::wire::{Bell, Connection, Fault, Inbox, Pending, after, id_of};

const EXCLUSIVE: i32 = 0;
const FAILOVER: i32 = 2;

/// What a consumer attaches to.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// A group's position, which is created at the earliest message. It takes one consumer at a time.
    Durable { name: &'a str },
    /// A position that goes with its consumer.
    Reader { name: &'a str, from: Offset },
    /// Only to hear which member of a group the broker picks for the partition. Without `member`, to look on.
    Seat { group: &'a str, member: Option<&'a str> },
}

/// It leaves when it is dropped.
pub struct Subscription {
    connection: Arc<Connection>,
    consumer: u64,
    inbox: Arc<Mutex<Inbox>>,
}

/// How a subscription stands.
pub struct Standing {
    /// Past all that it has acknowledged.
    pub position: Offset,
    /// Past the last message that can be delivered, or the default if there is none.
    pub end: Offset,
    /// How many messages the last entry has.
    pub last_batch: u64,
}

/// A name that no other process takes.
pub fn unique_name() -> String {
    format!("graphferry-{:016x}", fastrand::u64(..))
}

impl Subscription {
    /// It gets no messages before `keep_ahead`.
    pub fn open(cluster: &Cluster, partition: &Partition, kind: Kind, bell: &Arc<Bell>) -> Result<Self, Fault> {
        let log = cluster.log(partition)?;
        let usual = Subscribe {
            topic: log.name.clone(),
            sharing: EXCLUSIVE,
            consumer_name: "graphferry".to_owned(),
            // A partition of a topic that exists is only made on its first use.
            creates_topic: log.is_partition,
            ..Subscribe::default()
        };
        let subscribe = match kind {
            Kind::Durable { name } => {
                Subscribe { subscription: name.into(), is_durable: true, starts_at_earliest: true, ..usual }
            }
            Kind::Reader { from: Offset { ledger: None, entry: 1.., .. }, .. } => {
                let error = Error::usage(format!("the position in {partition} names no ledger"));
                return Err(error.help("write Pulsar's positions as LEDGER:ENTRY").into());
            }
            // With an index, every broker starts at the entry and not after it.
            Kind::Reader { name, from } => {
                Subscribe { subscription: name.into(), start: Some(Id { index: Some(0), ..id_of(from) }), ..usual }
            }
            Kind::Seat { group, member } => Subscribe {
                subscription: format!("{group}-members"),
                sharing: FAILOVER,
                consumer_name: member.unwrap_or("graphferry").into(),
                rank: member.is_none().into(),
                start: Some(id_of(Offset::default())),
                ..usual
            },
        };
        let attach = || {
            let connection = cluster.owner(&log)?;
            let (consumer, inbox) = (connection.number(), Arc::new(Mutex::new(Inbox::new(bell.clone()))));
            connection.add_inbox(consumer, inbox.clone());
            let pending =
                connection.ask(|request| Command::Subscribe(Subscribe { consumer, request, ..subscribe.clone() }));
            let subscription = Self { connection, consumer, inbox };
            pending.answer().map(|_| subscription)
        };
        // The broker takes a moment to clear away a passing subscription of the same name.
        let is_clearing = |fault: &Fault| match kind {
            Kind::Durable { .. } => fault.is(code::NOT_ALLOWED) && fault.error.message.contains("NonDurable"),
            _ => fault.code.is_some() && fault.error.kind == ErrorKind::Transient,
        };
        let mut outcome = attach();
        for _ in 0..40 {
            if !outcome.as_ref().is_err_and(is_clearing) {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
            outcome = attach();
        }
        outcome.map_err(|fault| fault.about(&partition.topic))
    }

    /// A reader whose messages nobody waits for.
    pub fn glance(cluster: &Cluster, partition: &Partition, name: &str, from: Offset) -> Result<Self, Fault> {
        Self::open(cluster, partition, Kind::Reader { name, from }, &Arc::default())
    }

    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock()
    }

    /// Has the broker send entries until about `bytes` wait in the inbox.
    pub fn keep_ahead(&self, bytes: usize) {
        let mut inbox = self.inbox();
        inbox.budget = bytes;
        let granted = inbox.grant();
        drop(inbox);
        if let Some(permits) = granted {
            self.connection.tell(Command::Flow(Flow { consumer: self.consumer, permits }));
        }
    }

    /// Asks now, so that several partitions take one round trip, and gives the way to the answer.
    pub fn ask_standing(&self) -> impl FnOnce() -> Result<Standing, Fault> + use<> {
        let pending = self.connection.ask(|request| Command::AskLast(About { consumer: self.consumer, request }));
        || {
            let Command::Last(last) = pending.answer()? else { return Err(Fault::unexpected()) };
            let acknowledged =
                last.acknowledged.ok_or_else(|| Error::failed("Pulsar must be version 2.10 or later"))?;
            let end = if last.id.entry < 0 { Offset::default() } else { after(&last.id) };
            Ok(Standing { position: after(&acknowledged), end, last_batch: last.id.index().max(0) as u64 + 1 })
        }
    }

    pub fn standing(&self) -> Result<Standing, Fault> {
        self.ask_standing()()
    }

    /// As `ask_standing`, for the number of entries that are not acknowledged.
    pub fn ask_backlog(&self) -> impl FnOnce() -> Result<u64, Fault> + use<> {
        let pending = self.connection.ask(|request| Command::AskStats(AskStats { consumer: self.consumer, request }));
        || if let Command::Stats(stats) = pending.answer()? { Ok(stats.backlog) } else { Err(Fault::unexpected()) }
    }

    /// Acknowledges all entries before a position.
    pub fn acknowledge(&self, position: Offset) -> Pending {
        let id = Id { entry: position.entry as i64 - 1, ..id_of(position) };
        let ack = |request| Command::Ack(Ack { consumer: self.consumer, is_cumulative: true, id, request });
        self.connection.ask(ack).while_open(&self.inbox)
    }

    /// Moves the subscription to a position, or else to a time. The broker then lets its consumer go.
    pub fn seek(self, position: Option<Offset>, time: Option<i64>) -> Result<(), Fault> {
        let seek = |request| Command::Seek(Seek { consumer: self.consumer, request, id: position.map(id_of), time });
        self.connection.ask(seek).answer().map(drop)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.connection.remove_inbox(self.consumer);
        // The broker handles it before any later request, so the answer says nothing.
        self.connection.ask(|request| Command::CloseConsumer(About { consumer: self.consumer, request }));
    }
}
