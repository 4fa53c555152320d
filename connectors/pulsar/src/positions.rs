//! Finds and moves positions, with consumers that attach for a moment.

use std::sync::Arc;

use graphferry_model::{Error, Result};
use graphferry_topics::{At, Offset, Partition};

use crate::cluster::Cluster;
use crate::subscription::{Kind, Standing, Subscription, unique_name};
use crate::wire::Fault;
use crate::wire::proto::code;

/// Where a reader stands that starts at `from`, or at the first entry kept if that is later.
fn standing_at(cluster: &Cluster, partition: &Partition, from: Offset) -> Result<Standing, Fault> {
    Subscription::glance(cluster, partition, &unique_name(), from)?.standing()
}

/// The first position and the end.
pub fn bounds(cluster: &Cluster, partition: &Partition) -> Result<Standing, Fault> {
    standing_at(cluster, partition, Offset::default())
}

/// Every position in an empty partition is the default, since its ledger may never get an entry.
pub fn find(cluster: &Cluster, partition: &Partition, at: At) -> Result<Offset> {
    let Standing { position: first, end, last_batch } = bounds(cluster, partition)?;
    let found = match at {
        At::Earliest => first,
        At::Latest => end,
        At::Last(messages) => Offset { entry: end.entry.saturating_sub(messages.div_ceil(last_batch)), ..end },
        At::Time(time) if time <= 0 || end == Offset::default() => first,
        At::Time(time) => {
            // The broker keeps a reader's position for it to come back to.
            let name = unique_name();
            let reader = || Subscription::glance(cluster, partition, &name, Offset::default());
            reader()?.seek(None, Some(time))?;
            reader()?.standing()?.position
        }
    };
    Ok(found.max(first).min(end))
}

/// Ledgers are numbered across the cluster, so nothing tells whether a partition had any before its first.
pub fn has_dropped(cluster: &Cluster, partition: &Partition, position: Offset) -> Result<bool> {
    Ok(position != Offset::default() && standing_at(cluster, partition, position)?.position > position)
}

/// A group's position, if it has one.
pub fn committed(cluster: &Cluster, group: &str, partition: &Partition) -> Result<Option<Offset>> {
    // Subscribing would create the subscription, whereas a reader cannot take the name of one that exists.
    match Subscription::glance(cluster, partition, group, Offset::default()) {
        Ok(_) => return Ok(None),
        Err(fault) if fault.is(code::NOT_ALLOWED) && fault.error.message.contains("Durable subscription") => {}
        Err(fault) => return Err(fault.into()),
    }
    let position = match durable(cluster, group, partition) {
        // Members keep a copy of the position in their seats.
        Err(fault) if fault.is(code::CONSUMER_BUSY) => {
            let seat = Subscription::open(cluster, partition, Kind::Seat { group, member: None }, &Arc::default())?;
            let position = seat.standing()?.position;
            let has_members = seat.inbox().is_active == Some(false);
            has_members.then_some(position).ok_or_else(|| is_held(group, partition))?
        }
        held => held?.standing()?.position,
    };
    // The ledger of the last acknowledged message can be gone.
    Ok(Some(position.max(bounds(cluster, partition)?.position)))
}

pub fn reset(cluster: &Cluster, group: &str, partition: &Partition, position: Offset) -> Result<()> {
    // Refuses what is no position, before the subscription is made.
    standing_at(cluster, partition, position)?;
    match durable(cluster, group, partition) {
        Err(fault) if fault.is(code::CONSUMER_BUSY) => Err(is_held(group, partition)),
        held => Ok(held?.seek(Some(position), None)?),
    }
}

pub fn is_held(group: &str, partition: &Partition) -> Error {
    Error::transient(format!("another consumer holds the subscription `{group}` on {partition}"))
}

fn durable(cluster: &Cluster, name: &str, partition: &Partition) -> Result<Subscription, Fault> {
    Subscription::open(cluster, partition, Kind::Durable { name }, &Arc::default())
}
