//! metad's calls.

use super::catalog::{Column, Index, Kind, Of, Schema, Space};
use super::cluster::{Cluster, Daemon, Session};
use super::fault::Code;
use super::listener::Outcome;
use super::ngql::Expr;
use crate::fields;
use crate::standin::thrift::{BINARY, I32, I64, LIST, STRUCT, Thrift};

const NO_SESSION: i32 = -2069;

pub fn answer(cluster: &Cluster, method: &str, request: &Thrift) -> Outcome {
    let catalog = cluster.catalog();
    let reply = |code: i32, payload: Thrift| fields![code, cluster.address(None), payload];
    // What is asked of a space by its id; if there is none, the payload is empty.
    let space = catalog.space_by_id(request.at(1).int() as i32);
    let code = if space.is_some() { 0 } else { Code::NoSpace as i32 };
    let parts = || space.into_iter().flat_map(|space| (1..=space.partitions).map(move |part| (space, part)));
    let address = |storaged| cluster.address(Some(Daemon::Storaged(storaged)));
    let peers = |space: &Space, part| Thrift::structs(cluster.peers(space, part).map(address));
    let of = if method.contains("Tag") { Of::Tag } else { Of::Edge };
    Outcome::Reply(match method {
        "verifyClientVersion" => fields![0, cluster.address(None)],
        "listSpaces" => {
            reply(0, Thrift::structs(catalog.spaces.values().map(|space| fields![fields![space.id], &*space.name])))
        }
        "getSpace" => match catalog.spaces.get(&*request.at(1).text()) {
            Some(space) => reply(0, fields![space.id, describe(cluster, space)]),
            None => {
                let nothing = fields!["", 0, 0, "", "", kind(Kind::Fixed(8)), Thrift::texts([""; 0])];
                reply(Code::NoSpace as i32, fields![0, nothing])
            }
        },
        "listTags" | "listEdges" => {
            let items = space.into_iter().flat_map(|space| space.labels(of)).flat_map(|label| {
                let versions = label.versions.iter().enumerate().rev();
                versions.map(|(number, version)| fields![label.id, &*label.name, number as i64, schema(version)])
            });
            reply(code, Thrift::structs(items))
        }
        "getTag" | "getEdge" => {
            let label = space.and_then(|space| space.label(of, &request.at(2).text()));
            let version = usize::try_from(request.at(3).int());
            match label.and_then(|label| version.map_or(label.versions.last(), |version| label.versions.get(version))) {
                Some(version) => reply(0, schema(version)),
                None => reply(of.pick(Code::NoTag, Code::NoEdge) as i32, schema(&Schema::default())),
            }
        }
        "listTagIndexes" | "listEdgeIndexes" => reply(
            code,
            Thrift::structs(space.into_iter().flat_map(|space| space.indexes(of).map(|item| index(space, item)))),
        ),
        "getPartsAlloc" => {
            let peers = parts().map(|(space, part)| (Thrift::I32(part as i32), peers(space, part)));
            let terms = parts().map(|(_, part)| (Thrift::I32(part as i32), Thrift::I64(1)));
            reply(code, Thrift::Map(I32, LIST, peers.collect())).with(4, Thrift::Map(I32, I64, terms.collect()))
        }
        "listParts" => {
            let asked = request.at(2).items();
            let items = parts().filter(|(_, part)| asked.is_empty() || asked.contains(&Thrift::I32(*part as i32))).map(
                |(space, part)| {
                    let lost = cluster.peers(space, part).filter(|&peer| !cluster.host(Daemon::Storaged(peer)).up);
                    let item = fields![part as i32].maybe(2, cluster.leader(space, part).map(address));
                    item.with(3, peers(space, part)).with(4, Thrift::structs(lost.map(address)))
                },
            );
            reply(code, Thrift::structs(items))
        }
        "listHosts" => reply(0, hosts(cluster, request.at(1).int())),
        "listSessions" => {
            reply(0, Thrift::structs(cluster.sessions.iter().map(|(id, item)| session(cluster, *id, item))))
        }
        "getSession" => match cluster.sessions.get_key_value(&request.at(1).int()) {
            Some((id, item)) => reply(0, session(cluster, *id, item)),
            None => reply(NO_SESSION, session(cluster, 0, &Session { user: "".into(), space: None, graphd: 0 })),
        },
        _ => return Outcome::NoSuchMethod,
    })
}

fn describe(cluster: &Cluster, space: &Space) -> Thrift {
    let zone = |index| format!("default_zone_{}", cluster.address_text(Daemon::Storaged(index)).replace(':', "_"));
    let (vid, zones) =
        (fields![space.vid.number(), space.vid.width() as i16], Thrift::texts((0..cluster.config.storaged).map(zone)));
    fields![&*space.name, space.partitions as i32, space.replicas as i32, "utf8", "utf8_bin", vid, zones]
        .maybe(9, space.comment.as_deref())
}

fn kind(kind: Kind) -> Thrift {
    match kind {
        Kind::Fixed(width) => fields![kind.number(), width as i16],
        Kind::Geography(shape) => fields![kind.number()].with(3, i32::from(shape)),
        _ => fields![kind.number()],
    }
}

fn column(column: &Column) -> Thrift {
    let default = column.default.as_ref().map(|default| match default {
        Expr::Constant(value) => {
            let mut bytes = vec![0];
            value.to_thrift().compact(&mut bytes);
            bytes
        }
        // Right for a call without arguments, such as `now()`.
        other => {
            let name = other.to_string().replace("()", "");
            [&[0x22][..], &(name.len() as u64).to_le_bytes(), name.as_bytes(), &[0; 8]].concat()
        }
    });
    fields![&*column.name, kind(column.kind)]
        .maybe(3, default.as_deref())
        .with(4, column.nullable)
        .maybe(5, column.comment.as_deref())
}

fn schema(schema: &Schema) -> Thrift {
    let properties = fields![].maybe(1, schema.ttl_duration).maybe(2, schema.ttl_column.as_deref());
    fields![Thrift::structs(schema.columns.iter().map(column)), properties.maybe(3, schema.comment.as_deref())]
}

fn index(space: &Space, index: &Index) -> Thrift {
    let label = fields![].with(index.of.pick(1, 2), space.labels[&index.label].id);
    let columns = Thrift::structs(index.fields.iter().map(column));
    fields![index.id, &*index.name, label, &*index.label, columns].maybe(6, index.comment.as_deref())
}

/// `wanted` is 0 for storaged with their partitions, or 1, 2 or 3 for graphd, metad or storaged.
fn hosts(cluster: &Cluster, wanted: i64) -> Thrift {
    let version = &cluster.config.version;
    Thrift::structs(cluster.hosts.iter().filter_map(|host| {
        let (role, allotted) = match (host.daemon, wanted) {
            (Daemon::Storaged(index), 0) => (2, Some(index)),
            (Daemon::Graphd(_), 1) | (Daemon::Metad, 2) | (Daemon::Storaged(_), 3) => (wanted as i32 - 1, None),
            _ => return None,
        };
        let parts = |led| {
            let spaces = allotted.into_iter().flat_map(|index| cluster.parts_at(index, led));
            let list =
                |parts: Vec<u32>| Thrift::List(I32, parts.into_iter().map(|part| Thrift::I32(part as i32)).collect());
            Thrift::Map(BINARY, LIST, spaces.map(|(name, parts)| ((*name).into(), list(parts))).collect())
        };
        let (address, status) = (cluster.address(Some(host.daemon)), i32::from(!host.up));
        Some(fields![address, status, parts(true), parts(false), role, &*format!("v{version}")].with(8, &**version))
    }))
}

fn session(cluster: &Cluster, id: i64, session: &Session) -> Thrift {
    let (space, graphd) =
        (session.space.as_deref().unwrap_or(""), cluster.address(Some(Daemon::Graphd(session.graphd))));
    let (configs, queries) = (Thrift::Map(BINARY, STRUCT, vec![]), Thrift::Map(I64, STRUCT, vec![]));
    fields![id, id, id, &*session.user, space, graphd, 0, "127.0.0.1", configs, queries]
}
