//! The state that all daemons share.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Config;
use super::catalog::{Catalog, Space, User};
use super::fault::{Code, Result};
use super::ngql::Job;
use super::store::{Entries, Store};
use super::value::{Name, Value};
use crate::fields;
use crate::standin::thrift::Thrift;

/// One lock is over everything, so no two requests conflict.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Cluster>>);

impl Shared {
    pub fn new(cluster: Cluster) -> Self {
        Self(Arc::new(Mutex::new(cluster)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daemon {
    Graphd(usize),
    Metad,
    Storaged(usize),
}

pub struct Host {
    pub daemon: Daemon,
    pub port: u16,
    pub up: bool,
    /// When it was last stopped or started again.
    pub changed: Option<Instant>,
}

#[derive(Debug, Clone)]
pub struct Session {
    pub user: Name,
    pub space: Option<Name>,
    pub graphd: usize,
}

pub struct Cluster {
    pub config: Config,
    pub hosts: Vec<Host>,
    pub root: PathBuf,
    /// The catalog after each change that a daemon may not have seen yet.
    history: Vec<(Instant, Arc<Catalog>)>,
    /// The last id that a space or a job got.
    last_id: i32,
    pub entries: HashMap<i32, Entries>,
    /// By their ids, which are the microseconds at which they began.
    pub sessions: BTreeMap<i64, Session>,
    pub jobs: Vec<Job>,
    pub stats: HashMap<i32, Vec<Vec<Value>>>,
    pub crashed: Option<String>,
}

impl Cluster {
    pub fn new(config: Config, root: PathBuf) -> Self {
        let users = [("root".into(), User { password: config.password.clone(), ..User::default() })].into();
        let history = vec![(Instant::now(), Arc::new(Catalog { users, ..Catalog::default() }))];
        let (hosts, entries, sessions, jobs, stats, crashed) = Default::default();
        Self { config, hosts, root, history, last_id: 0, entries, sessions, jobs, stats, crashed }
    }

    fn catalog_after(&self, delay: Duration) -> Arc<Catalog> {
        self.history.iter().rfind(|(changed, _)| changed.elapsed() >= delay).unwrap_or(&self.history[0]).1.clone()
    }

    /// The catalog as metad has it.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog_after(Duration::ZERO)
    }

    /// The catalog as graphd has seen it.
    pub fn cached(&self) -> Arc<Catalog> {
        self.catalog_after(self.config.heartbeat)
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Catalog) -> Result<()>) -> Result<()> {
        let mut catalog = Catalog::clone(&self.catalog());
        change(&mut catalog)?;
        let seen = self.history.iter().rposition(|(changed, _)| changed.elapsed() > 2 * self.config.heartbeat);
        self.history.drain(..seen.unwrap_or(0));
        self.history.push((Instant::now(), Arc::new(catalog)));
        Ok(())
    }

    pub fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }

    /// A space as storaged has seen it.
    pub fn store(&mut self, id: i32) -> Result<Store<'_>, Code> {
        let space = self.catalog_after(self.config.heartbeat * 3 / 2).space_by_id(id).ok_or(Code::NoSpace)?.clone();
        let leaders = (1..=space.partitions).map(|part| self.leader(&space, part)).collect();
        Ok(Store { space, leaders, entries: self.entries.entry(id).or_default() })
    }

    pub fn host(&self, daemon: Daemon) -> &Host {
        self.hosts.iter().find(|host| host.daemon == daemon).expect("a daemon of this cluster")
    }

    /// `HostAddr`, which is empty for no daemon.
    pub fn address(&self, daemon: Option<Daemon>) -> Thrift {
        daemon.map_or(fields!["", 0], |daemon| fields![&*self.config.host, i32::from(self.host(daemon).port)])
    }

    pub fn address_text(&self, daemon: Daemon) -> String {
        format!("{}:{}", self.config.host, self.host(daemon).port)
    }

    pub fn data_dir(&self, storaged: usize) -> PathBuf {
        self.root.join(format!("storaged{storaged}"))
    }

    /// Makes the files by which one data path is told from another, for a space or else for the daemon itself.
    pub fn make_folders(&self, space: Option<&Space>) -> io::Result<()> {
        for storaged in 0..self.config.storaged {
            let folder = self.data_dir(storaged).join(format!("nebula/{}", space.map_or(0, |space| space.id)));
            let parts = space.iter().flat_map(|space| {
                (1..=space.partitions).filter(|&part| self.peers(space, part).any(|peer| peer == storaged))
            });
            for file in parts.map(|part| format!("wal/{part}/0000000000000000001.wal")).chain(["data/IDENTITY".into()])
            {
                let path = folder.join(file);
                std::fs::create_dir_all(path.parent().unwrap_or(&folder))?;
                std::fs::write(path, format!("{:032x}", fastrand::u128(..)))?;
            }
        }
        Ok(())
    }

    /// The storaged that hold a partition.
    pub fn peers(&self, space: &Space, part: u32) -> impl Iterator<Item = usize> + use<> {
        let count = self.config.storaged;
        (0..space.replicas).map(move |replica| (part as usize - 1 + replica) % count)
    }

    /// The peer that has been up longest, if most are up. An election takes a heartbeat.
    pub fn leader(&self, space: &Space, part: u32) -> Option<usize> {
        let peers = || self.peers(space, part).map(|peer| (peer, self.host(Daemon::Storaged(peer))));
        let missed = |host: &Host| !host.up && host.changed.is_some_and(|at| at.elapsed() >= self.config.heartbeat);
        let (leader, host) =
            peers().filter(|(_, host)| !missed(host)).min_by_key(|(_, host)| host.changed.filter(|_| host.up))?;
        (host.up && 2 * peers().filter(|(_, host)| host.up).count() > space.replicas).then_some(leader)
    }

    /// The partitions of each space that a storaged leads, or else holds.
    pub fn parts_at(&self, storaged: usize, led: bool) -> Vec<(Name, Vec<u32>)> {
        let is_at = |space: &Space, part| match led {
            true => self.leader(space, part) == Some(storaged),
            false => self.peers(space, part).any(|peer| peer == storaged),
        };
        let parts = |space: &Space| (1..=space.partitions).filter(|&part| is_at(space, part)).collect::<Vec<_>>();
        let spaces = &self.catalog().spaces;
        spaces.values().map(|space| (space.name.clone(), parts(space))).filter(|(_, parts)| !parts.is_empty()).collect()
    }

    /// Notes what would have crashed the real storaged.
    pub fn crash(&mut self, cause: &str) {
        eprintln!("the real storaged would have crashed: {cause}");
        self.crashed.get_or_insert_with(|| cause.to_owned());
    }
}
