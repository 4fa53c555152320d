//! Users, roles, sessions, and SHOW for the cluster.

use super::{Parser, Scope, Step, action, query};
use crate::standin::nebula::catalog::{Role, User};
use crate::standin::nebula::cluster::{Cluster, Daemon, Host};
use crate::standin::nebula::fault::{Fault, Result};
use crate::standin::nebula::time::datetime;
use crate::standin::nebula::value::{Table, Value, joined, row};

const ROLES: [(&str, Role); 4] =
    [("GUEST", Role::Guest), ("USER", Role::User), ("DBA", Role::Dba), ("ADMIN", Role::Admin)];

fn no_such_user() -> Fault {
    Fault::failed("User not existed!")
}

pub fn create_user(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (tolerant, name) = (p.phrase("IF NOT EXISTS"), p.name()?);
    let password = p.after("WITH PASSWORD", Parser::string)?.unwrap_or_default();
    scope.god("write user")?;
    action(move |run| {
        run.cluster.change(|catalog| {
            if !tolerant && catalog.users.contains_key(&name) {
                return Err(Fault::failed("Existed!"));
            }
            catalog.users.entry(name).or_insert(User { password, ..User::default() });
            Ok(())
        })
    })
}

pub fn drop_user(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (tolerant, name) = (p.phrase("IF EXISTS"), p.name()?);
    scope.god("write user")?;
    action(move |run| {
        run.cluster.change(|catalog| {
            (catalog.users.remove(&name).is_some() || tolerant).then_some(()).ok_or_else(no_such_user)
        })
    })
}

/// GRANT, or else REVOKE.
pub fn grant(p: &mut Parser, scope: &mut Scope, granted: bool) -> Result<Step> {
    p.eat("ROLE");
    let Some((_, role)) = ROLES.into_iter().find(|(word, _)| p.eat(word)) else { return p.unexpected() };
    let space = p.expect("ON").and_then(|()| p.name())?;
    let user = p.expect(if granted { "TO" } else { "FROM" }).and_then(|()| p.name())?;
    scope.god("write grant/revoke role")?;
    let space = scope.find(&space)?.id;
    action(move |run| {
        run.cluster.change(|catalog| {
            let roles = &mut catalog.users.get_mut(&user).ok_or_else(no_such_user)?.roles;
            roles.remove(&space);
            roles.extend(granted.then_some((space, role)));
            Ok(())
        })
    })
}

pub fn kill_session(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let id = p.integer()?;
    scope.god("kill session")?;
    action(move |run| run.cluster.sessions.remove(&id).map(drop).ok_or_else(|| Fault::failed("Session not existed!")))
}

pub fn show(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    match () {
        () if p.eat("SPACES") => query(|run| {
            let catalog = run.cluster.catalog();
            Ok(Table::new(
                &["Name"],
                catalog.spaces.keys().filter(|name| run.named(name).is_ok()).map(|name| row![&**name]),
            ))
        }),
        () if p.eat("HOSTS") => {
            let role = ["GRAPH", "META", "STORAGE"].into_iter().find(|role| p.eat(role));
            query(move |run| Ok(role.map_or_else(|| allocation(run.cluster), |role| hosts(run.cluster, role))))
        }
        () if p.phrase("META LEADER") => query(|run| {
            Ok(Table::new(
                &["Meta Leader", "secs from last heart beat"],
                [row![run.cluster.address_text(Daemon::Metad), 0]],
            ))
        }),
        () if p.eat("PARTS") => scope.allow(Role::Guest).and(query(|run| {
            let (space, cluster) = (run.space()?, &*run.cluster);
            let list = |peers: &mut dyn Iterator<Item = usize>| {
                joined(peers.map(|peer| cluster.address_text(Daemon::Storaged(peer))), ", ")
            };
            let rows = (1..=space.partitions).map(|part| {
                let lost = &mut cluster.peers(&space, part).filter(|&peer| !cluster.host(Daemon::Storaged(peer)).up);
                row![
                    part as i64,
                    list(&mut cluster.leader(&space, part).into_iter()),
                    list(&mut cluster.peers(&space, part)),
                    list(lost)
                ]
            });
            Ok(Table::new(&["Partition ID", "Leader", "Peers", "Losts"], rows))
        })),
        // The shipped configuration is local, and metad then holds none of it.
        () if p.eat("CONFIGS") => {
            ["GRAPH", "META", "STORAGE"].iter().any(|role| p.eat(role));
            scope.god("write space").and(query(|_| Ok(Table::new(&["module", "name", "type", "mode", "value"], []))))
        }
        () if p.eat("USERS") => scope.god("show users/snapshots/serviceClients").and(query(|run| {
            Ok(Table::new(&["Account"], run.cluster.catalog().users.keys().map(|name| row![&**name])))
        })),
        () if p.phrase("ROLES IN") => {
            let space = scope.find(&p.name()?)?.id;
            query(move |run| {
                let catalog = run.cluster.catalog();
                let word = |user: &User| ROLES.into_iter().find(|(_, role)| user.roles.get(&space) == Some(role));
                Ok(Table::new(
                    &["Account", "Role Type"],
                    catalog.users.iter().filter_map(|(name, user)| Some(row![&**name, word(user)?.0])),
                ))
            })
        }
        () if p.eat("SESSIONS") => scope.god("show users/snapshots/serviceClients").and(query(|run| {
            let rows = run.cluster.sessions.iter().map(|(&id, session)| {
                let (space, graphd) =
                    (session.space.as_deref().unwrap_or(""), run.cluster.address_text(Daemon::Graphd(session.graphd)));
                row![id, &*session.user, space, datetime(id), datetime(id), graphd, 0, "127.0.0.1"]
            });
            Ok(Table::new(
                &[
                    "SessionId",
                    "UserName",
                    "SpaceName",
                    "CreateTime",
                    "UpdateTime",
                    "GraphAddr",
                    "Timezone",
                    "ClientIp",
                ],
                rows,
            ))
        })),
        () => p.unexpected(),
    }
}

/// A host's name, port and status, then `middle`, then its version.
fn host_row(cluster: &Cluster, host: &Host, middle: Vec<Value>) -> Vec<Value> {
    let start = row![&*cluster.config.host, host.port as i64, if host.up { "ONLINE" } else { "OFFLINE" }];
    [start, middle, row![&*cluster.config.version]].concat()
}

fn hosts(cluster: &Cluster, role: &str) -> Table {
    let has_role = |host: &&Host| {
        matches!(
            (host.daemon, role),
            (Daemon::Graphd(_), "GRAPH") | (Daemon::Metad, "META") | (Daemon::Storaged(_), "STORAGE")
        )
    };
    let rows = cluster
        .hosts
        .iter()
        .filter(has_role)
        .map(|host| host_row(cluster, host, row![role, format!("v{}", cluster.config.version)]));
    Table::new(&["Host", "Port", "Status", "Role", "Git Info Sha", "Version"], rows)
}

fn allocation(cluster: &Cluster) -> Table {
    let rows = (0..cluster.config.storaged).map(|index| {
        let [led, held] = [true, false].map(|led| cluster.parts_at(index, led));
        let count: usize = led.iter().map(|(_, parts)| parts.len()).sum();
        let [led, held] = [led, held].map(|spaces| {
            match joined(spaces.iter().map(|(name, parts)| format!("{name}:{}", parts.len())), ", ") {
                none if none.is_empty() => "No valid partition".to_owned(),
                some => some,
            }
        });
        host_row(cluster, cluster.host(Daemon::Storaged(index)), row![count as i64, led, held])
    });
    Table::new(
        &["Host", "Port", "Status", "Leader count", "Leader distribution", "Partition distribution", "Version"],
        rows,
    )
}
