//! Writes and scans, sent to the leader of each partition.

use std::collections::{HashMap, HashSet};

use graphferry_model::{Result, Role};
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::catalog::SpaceId;
use super::connection::{Connection, Request};
use super::edits::{self, Place, Settings};
use super::endpoint::Host;
use super::failure::{LEADER_CHANGED, PART_NOT_FOUND};
use super::leaders::Leaders;
use super::rows::{Outcome, Share};
use super::thrift::Malformed;
use super::{Access, Answer, Class, Failure, Insert, LabelId, Metad, Obstacle, Scan, probe};

/// How many daemons one call asks for a partition: a dead leader, a follower, and the leader that it names.
const HOPS: usize = 3;

/// The storaged daemons of the space, and which of them leads each partition.
pub struct Storage {
    pub metad: Metad,
    leaders: Mutex<Leaders>,
    idle: Mutex<HashMap<Host, Vec<Connection>>>,
    /// The daemons that have given a label's id the same name as metad.
    recognised: Mutex<HashSet<(Host, i32)>>,
}

/// A call, for whichever partitions a daemon leads.
struct Call<'a> {
    space: i32,
    role: Role,
    labels: &'a [i32],
    /// They are sent one after another, with no wait for answers.
    requests: &'a dyn Fn(&[u32]) -> Vec<Request>,
}

impl Storage {
    /// Checks that every storaged that is online can be reached. The space need not exist yet.
    pub fn open(metad: Metad) -> Result<Result<Self, Obstacle>> {
        let routes: Vec<_> = metad.storaged()?.iter().map(|storaged| metad.route_to(&storaged.host)).collect();
        if routes.is_empty() {
            return Ok(Err(Obstacle("no storaged is online".to_owned())));
        }
        // No space has this id, so the daemon only shows that it is a storaged.
        let ping =
            Scan { role: Role::Vertices, labels: &[(1, &[])], part: 1, cursor: None, limit: 1 }.request(i32::MAX);
        for outcome in probe::each(routes, ping) {
            let checked = outcome.and_then(|(connection, reply)| {
                let other = |_| Failure::unsent(Class::Fatal, format!("{} is some other daemon", connection.route));
                Outcome::read(reply).map_err(other)
            });
            if let Err(failure) = checked {
                return Ok(Err(Obstacle::unreached(failure, "`address_map`")));
            }
        }
        Ok(Ok(Self { metad, leaders: Mutex::default(), idle: Mutex::default(), recognised: Mutex::default() }))
    }

    /// Sends each leader its partitions, all at once. A failure updates the leaders for the next try.
    pub fn insert(&self, insert: &Insert) -> Result<(), Failure> {
        let space = self.writable()?;
        insert.check(space)?;
        let request = |parts: &[u32]| {
            let shares: Vec<Share> = insert.parts.iter().filter(|share| parts.contains(&share.0)).copied().collect();
            vec![insert.request(space.id, &shares)]
        };
        let parts = insert.parts.iter().filter(|share| share.1 > 0).map(|share| share.0).collect();
        self.run(&Call { space: space.id, role: insert.role, labels: &[insert.label.id], requests: &request }, parts)
            .map(drop)
    }

    /// As [`insert`](Self::insert), with a request for each update. A daemon lets only 2,000 wait on a connection.
    pub fn update(&self, role: Role, label: LabelId, updates: &[(Place, &Settings)]) -> Result<(), Failure> {
        let space = self.writable()?.id;
        let requests = |parts: &[u32]| {
            let own = updates.iter().filter(|(place, _)| parts.contains(&place.part));
            own.map(|(place, settings)| edits::update(space, role, place, settings)).collect()
        };
        let parts = parts_of(updates.iter().map(|(place, _)| place));
        let outcome = self.run(&Call { space, role, labels: &[label.id], requests: &requests }, parts);
        outcome.map(drop).map_err(|failure| Failure { untouched: false, ..failure })
    }

    /// As [`insert`](Self::insert). An id that is too long for the space crashes storaged.
    pub fn delete(&self, role: Role, label: LabelId, places: &[Place]) -> Result<(), Failure> {
        let space = self.writable()?.id;
        let request =
            |parts: &[u32]| vec![edits::delete(space, role, places.iter().filter(|place| parts.contains(&place.part)))];
        self.run(&Call { space, role, labels: &[label.id], requests: &request }, parts_of(places.iter())).map(drop)
    }

    fn writable(&self) -> Result<SpaceId, Failure> {
        if self.metad.access != Access::Write {
            let message = "graphd has confirmed only that this login may read".to_owned();
            return Err(Failure::unsent(Class::Denied, message));
        }
        self.metad.space()
    }

    /// The rows, and the cursor of the next page if there is one. Reads from the leader.
    pub fn scan(&self, scan: &Scan) -> Result<(Answer, Option<Vec<u8>>), Failure> {
        scan.check()?;
        let space = self.metad.space_id()?;
        let labels: Vec<i32> = scan.labels.iter().map(|label| label.0.abs()).collect();
        let call = Call { space, role: scan.role, labels: &labels, requests: &|_| vec![scan.request(space)] };
        let Outcome { answer, mut cursors, .. } =
            self.run(&call, vec![scan.part]).map_err(Failure::harmless)?.ok_or(Malformed)?;
        scan.check_columns(&answer)?;
        // Only a cursor without a key says that the partition has ended.
        let (_, cursor) = cursors.pop().filter(|cursor| cursor.0 == scan.part).ok_or(Malformed)?;
        Ok((answer, cursor))
    }

    /// Makes the call for all partitions, following those whose leader has changed, and gives the last reply.
    fn run(&self, call: &Call, mut parts: Vec<u32>) -> Result<Option<Outcome>, Failure> {
        let (mut last, mut failures, mut untouched) = (None, Vec::new(), true);
        for hop in 1..=HOPS {
            let mut sent = Vec::new();
            for (host, parts) in self.by_leader(&std::mem::take(&mut parts))? {
                sent.push((self.send(call, &host, &parts), host, parts));
            }
            for (connection, host, asked) in sent {
                let failed = match connection.and_then(|(connection, count)| self.receive(&host, connection, count)) {
                    Ok(outcome) => self.refused(&host, last.insert(outcome)),
                    Err(failure) => {
                        if failure.code == 0 && matches!(failure.class, Class::Retry | Class::Unknown) {
                            self.idle.lock().remove(&host);
                            self.leaders.lock().avoid(&host);
                            self.refresh();
                        }
                        asked.iter().map(|part| (*part, failure.clone())).collect()
                    }
                };
                untouched &= failed.len() >= asked.len() && failed.iter().all(|(_, failure)| failure.untouched);
                for (part, failure) in failed {
                    let moved = failure.class == Class::Retry && self.leaders.lock().of(part) != Some(&host);
                    if moved && hop < HOPS && asked.contains(&part) { parts.push(part) } else { failures.push(failure) }
                }
            }
        }
        // A bad row is looked for only once nothing else is in the way.
        let order = [Class::Fatal, Class::Denied, Class::Unknown, Class::Busy, Class::Retry, Class::Unseen];
        let rank = |failure: &Failure| order.iter().position(|class| *class == failure.class).unwrap_or(order.len());
        failures.into_iter().min_by_key(rank).map_or(Ok(last), |worst| Err(Failure { untouched, ..worst }))
    }

    fn by_leader(&self, parts: &[u32]) -> Result<IndexMap<Host, Vec<u32>>, Failure> {
        let mut leaders = self.leaders.lock();
        if parts.iter().any(|part| leaders.of(*part).is_none()) {
            leaders.update(self.metad.parts()?);
        }
        let mut groups = IndexMap::<Host, Vec<u32>>::new();
        for &part in parts {
            let unknown = || Failure::unsent(Class::Fatal, format!("the space has no partition {part}"));
            groups.entry(leaders.of(part).ok_or_else(unknown)?.clone()).or_default().push(part);
        }
        Ok(groups)
    }

    /// The partitions that a daemon refused, whose leaders are corrected.
    fn refused(&self, host: &Host, outcome: &Outcome) -> Vec<(u32, Failure)> {
        let mut failed = Vec::new();
        for refusal in &outcome.refusals {
            if matches!(refusal.code, LEADER_CHANGED | PART_NOT_FOUND) {
                self.refresh();
                self.leaders.lock().pass_over(refusal.part, host, refusal.leader.as_ref());
            }
            let daemon = format!("storaged {host}, partition {}", refusal.part);
            failed.push((refusal.part, Failure::of_daemon(daemon, refusal.code)));
        }
        failed
    }

    /// Partitions may have moved to other daemons. If metad cannot say, the replicas that we know must do.
    fn refresh(&self) {
        let due = self.leaders.lock().take_turn();
        if due && let Ok(parts) = self.metad.parts() {
            self.leaders.lock().update(parts);
        }
    }

    /// Gives the connection, and how many replies are due on it.
    fn send(&self, call: &Call, host: &Host, parts: &[u32]) -> Result<(Connection, usize), Failure> {
        let idle = std::iter::from_fn(|| self.idle.lock().get_mut(host)?.pop()).find(Connection::is_usable);
        let mut connection = match idle {
            Some(connection) => connection,
            None => Connection::open(&self.metad.route_to(host))?.settle(),
        };
        for &label in call.labels {
            if !self.recognised.lock().contains(&(host.clone(), label)) {
                self.recognise(&mut connection, call, label, parts[0]).map_err(Failure::harmless)?;
                self.recognised.lock().insert((host.clone(), label));
            }
        }
        let requests = (call.requests)(parts);
        let count = requests.len();
        connection.send(&requests.into_iter().reduce(Request::followed_by).ok_or(Malformed)?)?;
        Ok((connection, count))
    }

    /// The last reply, with the refusals of all.
    fn receive(&self, host: &Host, mut connection: Connection, count: usize) -> Result<Outcome, Failure> {
        let replies: Vec<_> = (0..count).map(|_| connection.receive()).collect::<Result<_, _>>()?;
        self.idle.lock().entry(host.clone()).or_default().push(connection);
        let mut outcomes = replies.into_iter().map(Outcome::read).collect::<Result<Vec<_>, _>>()?;
        let mut last = outcomes.pop().ok_or(Malformed)?;
        last.refusals.extend(outcomes.into_iter().flat_map(|outcome| outcome.refusals));
        Ok(last)
    }

    /// A storaged cannot say which cluster it is in, and another cluster's would take our rows under its own
    /// label of the same id. So it must first name the label, which it does in the columns of an empty scan.
    fn recognise(&self, connection: &mut Connection, call: &Call, label: i32, part: u32) -> Result<(), Failure> {
        let name = self.metad.label_name(label);
        let name =
            name.ok_or_else(|| Failure::unsent(Class::Fatal, format!("metad did not give the label id {label}")))?;
        let property = if call.role == Role::Edges { "_rank" } else { "_tag" };
        let scan = Scan { role: call.role, labels: &[(label, &[property])], part, cursor: None, limit: 0 };
        let columns = Outcome::read(connection.call(&scan.request(call.space))?)?.answer.columns()?;
        let route = &connection.route;
        Err(match columns.last().and_then(|column| column.rsplit_once('.')) {
            Some((named, _)) if named == name => return Ok(()),
            None | Some(("", _)) => Failure::unsent(Class::Unseen, format!("{route} does not know `{name}`")),
            Some(_) => {
                Failure::unsent(Class::Fatal, format!("{route} belongs to another cluster; check `address_map`"))
            }
        })
    }
}

fn parts_of<'a>(places: impl Iterator<Item = &'a Place<'a>>) -> Vec<u32> {
    places.map(|place| place.part).collect::<HashSet<_>>().into_iter().collect()
}
