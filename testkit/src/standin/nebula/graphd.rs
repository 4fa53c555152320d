//! graphd's calls.

use super::cluster::{Session, Shared};
use super::fault::{Fault, Result};
use super::listener::Outcome;
use super::ngql::{self, Answer};
use super::time::now_micros;
use super::value::{Name, Value};
use crate::fields;
use crate::standin::thrift::{I64, Thrift};

const MOST_SESSIONS: usize = 300;

pub fn answer(cluster: &Shared, graphd: usize, method: &str, args: &Thrift) -> Outcome {
    let reply = match method {
        "verifyClientVersion" => verify(cluster, &args.at(1).at(1).text()),
        "authenticate" => authenticate(cluster, graphd, args.at(1).text().into(), &args.at(2).text()),
        "execute" | "executeWithParameter" => {
            Ok(execute(cluster, args).unwrap_or_else(|fault| fields![fault.code, 0_i64].with(5, &*fault.message)))
        }
        "signout" => {
            cluster.lock().sessions.remove(&args.at(1).int());
            return Outcome::Silence;
        }
        _ => return Outcome::NoSuchMethod,
    };
    Outcome::Reply(reply.unwrap_or_else(|fault| fields![fault.code, &*fault.message]))
}

fn verify(cluster: &Shared, version: &str) -> Result<Thrift> {
    let accepted = version == "3.0.0" || version == cluster.lock().config.version;
    let refusal = || Fault::new(-3061, format_args!("Graph client handshakeKey({version}) is not accepted."));
    accepted.then(|| fields![0]).ok_or_else(refusal)
}

fn authenticate(cluster: &Shared, graphd: usize, user: Name, password: &str) -> Result<Thrift> {
    let mut cluster = cluster.lock();
    if cluster.cached().users.get(&user).ok_or_else(|| Fault::new(-1001, "User not exist"))?.password != password {
        return Err(Fault::new(-1001, "Invalid password"));
    }
    if cluster.sessions.values().filter(|session| session.user == user).count() >= MOST_SESSIONS {
        let message = format_args!(
            "Create Session failed: Too many sessions created from 127.0.0.1 by user {user}. the threshold is \
             {MOST_SESSIONS}. You can change it by modifying 'max_sessions_per_ip_per_user' in nebula-graphd.conf"
        );
        return Err(Fault::new(-1002, message));
    }
    let id = now_micros().max(cluster.sessions.keys().next_back().map_or(0, |last| last + 1));
    cluster.sessions.insert(id, Session { user, space: None, graphd });
    Ok(fields![0].with(3, id).with(4, cluster.config.utc_offset).with(5, "UTC"))
}

/// Fails only if there is no such session.
fn execute(cluster: &Shared, args: &Thrift) -> Result<Thrift> {
    let (id, started) = (args.at(1).int(), now_micros());
    let mut session = cluster.lock().sessions.get(&id).cloned().ok_or_else(|| match id {
        0 => Fault::new(-1002, "Invalid session id"),
        _ => Fault::new(
            -1002,
            format_args!("Get sessionId[{id}] failed: Session `{id}' not found: Session not existed!"),
        ),
    })?;
    let parameters: Vec<_> =
        args.at(3).pairs().iter().map(|(name, value)| (name.text().into(), Value::from_thrift(value))).collect();
    let result = ngql::execute(cluster, &mut session, args.at(2).bytes(), &parameters);
    cluster.lock().sessions.entry(id).and_modify(|kept| kept.space = session.space.clone());

    let (latency, space) = (now_micros() - started, session.space.as_deref().unwrap_or(""));
    Ok(match result {
        Ok(Answer { table, plan }) => {
            let data = (!table.columns.is_empty()).then(|| table.to_thrift());
            let node = |(name, rows): (&str, usize)| {
                fields![name, 1_i64, name].with(5, Thrift::structs([fields![rows as i64, 0_i64, 0_i64]]))
            };
            let plan = plan.map(|nodes| {
                fields![Thrift::structs(nodes.into_iter().map(node)), Thrift::Map(I64, I64, vec![]), "row", 0]
            });
            fields![0, latency].maybe(3, data).with(4, space).maybe(6, plan)
        }
        Err(fault) => fields![fault.code, latency].with(4, space).with(5, &*fault.message),
    })
}
