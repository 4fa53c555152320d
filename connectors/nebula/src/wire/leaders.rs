//! Our guess at the leader of each partition.
//!
//! metad learns of a new leader only at a heartbeat, and of a death much later. So it gives the replicas and the
//! first guess, and the replicas themselves correct that.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::catalog::Part;
use super::endpoint::Host;

/// metad is not asked more often than this.
const FRESH: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Leaders {
    /// Each partition's replicas, the supposed leader first.
    replicas: HashMap<u32, Vec<Host>>,
    asked: Option<Instant>,
}

impl Leaders {
    pub fn of(&self, part: u32) -> Option<&Host> {
        self.replicas.get(&part)?.first()
    }

    /// Whether metad may be asked again, which the caller then does.
    pub fn take_turn(&mut self) -> bool {
        let due = self.asked.is_none_or(|asked| asked.elapsed() > FRESH);
        if due {
            self.asked = Some(Instant::now());
        }
        due
    }

    /// Takes in what metad says.
    pub fn update(&mut self, parts: Vec<Part>) {
        for Part { id, leader, mut replicas } in parts {
            let position = |host: &Host| replicas.iter().position(|replica| replica == host);
            let first = self.of(id).and_then(position).or_else(|| leader.as_ref().and_then(position));
            replicas.rotate_left(first.unwrap_or(0));
            self.replicas.insert(id, replicas);
        }
    }

    /// `host` does not lead the partition: turns to the replica that it names, or else to the next.
    pub fn pass_over(&mut self, part: u32, host: &Host, hint: Option<&Host>) {
        // Another request may have found the leader meanwhile.
        if let Some(replicas) = self.replicas.get_mut(&part).filter(|replicas| replicas.first() == Some(host)) {
            let hinted = replicas.iter().position(|replica| Some(replica) == hint);
            replicas.rotate_left(hinted.unwrap_or(1));
        }
    }

    /// `host` does not answer, for any partition.
    pub fn avoid(&mut self, host: &Host) {
        let led = self.replicas.values_mut().filter(|replicas| replicas.first() == Some(host));
        led.for_each(|replicas| replicas.rotate_left(1));
    }
}
