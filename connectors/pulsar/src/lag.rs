//! Estimates how many messages follow a position. A broker counts only entries, and only for a subscription.

use std::collections::BTreeMap;

use graphferry_model::Result;
use graphferry_topics::{Offset, Partition, Places};
use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::subscription::{Subscription, unique_name};

/// For each partition, a reader that takes no messages, and where it stands.
#[derive(Default)]
pub struct Gauges(Mutex<BTreeMap<Partition, (Subscription, Offset)>>);

impl Gauges {
    pub fn behind(&self, cluster: &Cluster, places: &Places) -> Result<u64> {
        // After a failure all are made anew.
        let mut earlier = std::mem::take(&mut *self.0.lock());
        let (mut gauges, mut answers) = (BTreeMap::new(), Vec::new());
        for (partition, &position) in places {
            let gauge = match earlier
                .remove(partition)
                .filter(|(gauge, at)| *at <= position && gauge.inbox().check().is_ok())
            {
                Some((gauge, at)) => {
                    if at < position {
                        gauge.acknowledge(position);
                    }
                    gauge
                }
                None => Subscription::glance(cluster, partition, &unique_name(), position)?,
            };
            answers.push((gauge.ask_standing(), gauge.ask_backlog()));
            gauges.insert(partition.clone(), (gauge, position));
        }
        let mut messages = 0.0;
        for ((partition, position), (standing, backlog)) in places.iter().zip(answers) {
            let (standing, entries) = (standing()?, backlog()?);
            // Markers can follow the end.
            if *position < standing.end {
                let batch = cluster.batches.lock().get(partition).copied();
                messages += entries as f64 * batch.unwrap_or(standing.last_batch as f64);
            }
        }
        *self.0.lock() = gauges;
        Ok(messages.round() as u64)
    }
}
