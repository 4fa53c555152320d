//! Against what a real server was sent, and answered.

use std::borrow::Cow;

use serde_json::{Value as Json, json};

use super::*;
use crate::wire::connection::{HEADER, Reply, Request, read_frame};
use crate::wire::endpoint::Host;
use crate::wire::rows::Outcome;
use crate::wire::thrift::Reader;

fn vectors(name: &str) -> Json {
    let path = graphferry_testkit::repository().join("vectors/nebula").join(name);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

pub fn calls(daemon: &str) -> Vec<Json> {
    items(&vectors(&format!("wire-{daemon}.json"))["calls"]).to_vec()
}

fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

fn int<T: TryFrom<i64, Error: std::fmt::Debug>>(json: &Json) -> T {
    json.as_i64().unwrap().try_into().unwrap()
}

pub fn unhex(json: &Json) -> Vec<u8> {
    text(json).as_bytes().chunks(2).map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap()).collect()
}

fn binary(json: &Json) -> Vec<u8> {
    json.get("hex").map_or_else(|| text(json).into(), unhex)
}

fn value(json: &Json) -> Value<'static> {
    let Some((kind, json)) = json.as_object().unwrap().iter().next() else { return Value::Empty };
    let date = || Date { year: int(&json["year"]), month: int(&json["month"]), day: int(&json["day"]) };
    let time = || Time {
        hour: int(&json["hour"]),
        minute: int(&json["minute"]),
        second: int(&json["sec"]),
        micros: int(&json["microsec"]),
    };
    let point = |json: &Json| ["x", "y"].map(|axis| json[axis].as_f64().unwrap());
    let line = |json: &Json| items(json).iter().map(point).collect();
    match kind.as_str() {
        "nVal" if json == 0 => Value::Null,
        "nVal" => Value::BadNull(int(json)),
        "bVal" => Value::Bool(json == true),
        "iVal" => Value::Int(int(json)),
        "fVal" => Value::Float(json.as_f64().unwrap_or_else(|| text(json).parse().unwrap())),
        "sVal" => bytes(&binary(json)),
        "dVal" => Value::Date(date()),
        "tVal" => Value::Time(time()),
        "dtVal" => Value::DateTime(date(), time()),
        "duVal" => Value::Duration(Duration {
            months: int(&json["months"]),
            seconds: int(&json["seconds"]),
            micros: int(&json["microseconds"]),
        }),
        "lVal" | "uVal" => Value::List(items(&json["values"]).iter().map(value).collect()),
        "ggVal" => Value::Geography(Cow::Owned(match (json.get("ptVal"), json.get("lsVal")) {
            (Some(json), _) => Geography::Point(point(&json["coord"])),
            (_, Some(json)) => Geography::Line(line(&json["coordList"])),
            _ => Geography::Polygon(items(&json["pgVal"]["coordListList"]).iter().map(line).collect()),
        })),
        _ => Value::Other,
    }
}

fn all_values(json: &Json) -> Vec<Value<'static>> {
    items(json).iter().map(value).collect()
}

fn host(json: &Json) -> Host {
    Host { name: text(&json["host"]).to_owned(), port: int(&json["port"]) }
}

/// The reply, which must also be skipped exactly.
fn reply(call: &Json) -> Reply {
    let reply = read_frame(&mut unhex(&call["response_hex"]).as_slice()).unwrap();
    if let Ok(mut reader) = reply.result() {
        assert_eq!((reader.skip(Wire::Struct), reader.left()), (Ok(()), 1));
    }
    reply
}

#[track_caller]
fn assert_sent(request: Request, call: &Json) {
    let mut recorded = unhex(&call["request_hex"]);
    // The number of the call.
    recorded[12 + text(&call["method"]).len()..][..4].fill(0);
    assert_eq!(request.0[4 + HEADER.len()..], recorded[4..], "{}", call["args"]);
}

#[track_caller]
fn assert_holds(answer: &Answer, data: &Json, call: &Json) {
    assert_eq!(answer.columns().unwrap(), items(&data["column_names"]).iter().map(text).collect::<Vec<_>>());
    let rows = answer.rows().unwrap();
    assert_eq!(rows, items(&data["rows"]).iter().map(|row| all_values(&row["values"])).collect::<Vec<_>>());
    let frame = unhex(&call["response_hex"]);
    for value in rows.iter().flatten().filter(|value| **value != Value::Other) {
        let mut written = Vec::new();
        value.write(&mut written);
        assert_eq!(&Value::read(&mut Reader::new(&written)).unwrap().into_owned(), value);
        // A set is written as a list.
        let same = memchr::memmem::find(&frame, &written).is_some() || *value == Value::List(vec![Value::Int(1)]);
        assert!(same, "{value:?}");
    }
}

#[test]
fn graphd_calls() {
    for call in &calls("graph") {
        let (method, args, result) = (text(&call["method"]), &call["args"], &call["result"]);
        let code = match method {
            "signout" => {
                assert_sent(graphd::sign_out(int(&args["sessionId"])), call);
                continue;
            }
            "noSuchMethod" => {
                assert_has(
                    &failure(reply(call).result()).message,
                    &[text(&result["application_exception"]["message"])],
                );
                continue;
            }
            "verifyClientVersion" | "authenticate" => {
                if method == "authenticate" {
                    assert_sent(graphd::authenticate(text(&args["username"]), text(&args["password"])), call);
                } else if result["error_code"] == 0 {
                    assert_sent(graphd::verify_version(), call);
                }
                graphd::login_id(&reply(call)).map(|id| assert_eq!(id, result["session_id"].as_i64()))
            }
            _ => {
                if method == "execute" {
                    assert_sent(graphd::execute(int(&args["sessionId"]), &binary(&args["stmt"])), call);
                }
                graphd::answer(reply(call)).map(|answer| assert_holds(&answer, &result["data"], call))
            }
        };
        let got = code.map_or_else(|failure| json!([failure.code, failure.message]), |()| json!([0, null]));
        assert_eq!(got, json!([result["error_code"], result["error_msg"]]));
    }
}

#[test]
fn metad_calls() {
    for call in &calls("meta") {
        let (method, args, result, reply) = (text(&call["method"]), &call["args"]["req"], &call["result"], reply(call));
        let outcome = match method {
            "getSpace" => {
                assert_sent(catalog::get_space(text(&args["space_name"])), call);
                let item = &result["item"];
                let wanted = catalog::SpaceId { id: int(&item["space_id"]), int_ids: args["space_name"] == "wire_int" };
                catalog::payload("metad", &reply, catalog::space).map(|space| assert_eq!(space, wanted))
            }
            "listTags" | "listEdges" => {
                let (role, [list, name, id]) = match method {
                    "listTags" => (Role::Vertices, ["tags", "tag_name", "tag_id"]),
                    _ => (Role::Edges, ["edges", "edge_name", "edge_type"]),
                };
                assert_sent(catalog::list_labels(int(&args["space_id"]), role), call);
                let label = |item: &Json| {
                    (text(&item[name]).to_owned(), LabelId { id: int(&item[id]), version: int(&item["version"]) })
                };
                let wanted: Vec<_> = items(&result[list]).iter().map(label).collect();
                catalog::payload("metad", &reply, catalog::labels).map(|labels| assert_eq!(labels, wanted))
            }
            "listParts" => {
                assert_sent(catalog::list_parts(int(&args["space_id"])), call);
                let replicas = |part: &Json| items(&part["peers"]).iter().map(host).collect();
                let part = |part: &Json| catalog::Part {
                    id: int(&part["part_id"]),
                    leader: part.get("leader").map(host),
                    replicas: replicas(part),
                };
                let wanted: Vec<_> = items(&result["parts"]).iter().map(part).collect();
                catalog::payload("metad", &reply, catalog::parts).map(|parts| assert_eq!(parts, wanted))
            }
            "listHosts" if args["type"] == 3 => {
                assert_sent(catalog::list_storaged(), call);
                let found = catalog::payload("metad", &reply, catalog::storaged);
                found.map(|found| {
                    assert!(found[0].is_tested() && found[0].host == host(&result["hosts"][0]["hostAddr"]))
                })
            }
            _ => catalog::payload("metad", &reply, |_| Ok(())),
        };
        assert_eq!(outcome.map_or_else(|failure| failure.code, |()| 0), result["code"]);
    }
}

fn assert_scan(call: &Json, role: Role, outcome: &Outcome) {
    let args = &call["args"]["req"];
    let [(part, cursor)] = args["parts"].as_object().unwrap().iter().collect::<Vec<_>>()[..] else { return };
    let asked = items(&args["return_columns"]);
    let names: Vec<Vec<&str>> = asked.iter().map(|label| items(&label["props"]).iter().map(text).collect()).collect();
    let ids = asked.iter().map(|label| int(label.get("tag").unwrap_or(&label["type"])));
    let labels: Vec<_> = ids.zip(names.iter().map(Vec::as_slice)).collect();
    let cursor = cursor.get("next_cursor").map(binary);
    let scan = Scan {
        role,
        labels: &labels,
        part: part.parse().unwrap(),
        cursor: cursor.as_deref(),
        limit: int(&args["limit"]),
    };
    assert_sent(scan.request(int(&args["space_id"])), call);
    assert_eq!(scan.check().is_err(), call["note"] == "limit 0");
    let unknown = role == Role::Vertices && matches!(text(&call["note"]), "unknown tag" | "unknown property");
    assert_eq!(scan.check_columns(&outcome.answer).is_err(), unknown);
}

fn assert_insert(call: &Json, role: Role) {
    let args = &call["args"]["req"];
    let (tag, names) = match args["prop_names"].as_object() {
        Some(tags) => tags.iter().map(|(tag, names)| (tag.parse().unwrap(), names)).next().unwrap(),
        None => (26, &args["prop_names"]),
    };
    let row = |row: &Json| {
        let Some(key) = row.get("key") else {
            return vertex(&value(&row["id"]), tag, &all_values(&row["tags"][0]["props"]));
        };
        let mut out = Vec::new();
        value(&key["src"]).write(out.field(1, Wire::Struct).field(1, Wire::Struct));
        out.field(2, Wire::I32).i32(int(&key["edge_type"])).field(3, Wire::I64).i64(int(&key["ranking"]));
        value(&key["dst"]).write(out.field(4, Wire::Struct));
        values(out.stop(), &all_values(&row["props"]));
        out
    };
    let parts = args["parts"].as_object().unwrap();
    let rows: Vec<Vec<u8>> = parts.values().map(|rows| items(rows).iter().flat_map(row).collect()).collect();
    let shares =
        parts.iter().zip(&rows).map(|((part, json), rows)| (part.parse().unwrap(), items(json).len(), &rows[..]));
    let (parts, properties): (Vec<_>, Vec<_>) = (shares.collect(), items(names).iter().map(text).collect());
    let insert = Insert { role, label: LabelId { id: tag, version: 0 }, properties: &properties, parts: &parts };
    let space = catalog::SpaceId { id: int(&args["space_id"]), int_ids: args["space_id"] == 23 };
    assert_sent(insert.request(space.id, &parts), call);
    // Values without names depend on the daemon's version of the schema.
    assert_eq!(insert.check(space).is_err(), properties.is_empty());
}

#[test]
fn storaged_calls() {
    for call in &calls("storage") {
        let (method, result, outcome) = (text(&call["method"]), &call["result"], Outcome::read(reply(call)).unwrap());
        let refusals = outcome.refusals.iter().map(|refusal| json!({"code": refusal.code, "part_id": refusal.part}));
        assert_eq!(refusals.collect::<Json>(), result["result"]["failed_parts"]);
        assert_holds(&outcome.answer, &result["props"], call);
        let cursors = result["cursors"].as_object().into_iter().flatten();
        let cursors = cursors.map(|(part, cursor)| (part.parse().unwrap(), cursor.get("next_cursor").map(binary)));
        assert_eq!(outcome.cursors, cursors.collect::<Vec<_>>());
        let role = if method.contains("Edge") { Role::Edges } else { Role::Vertices };
        if method.starts_with("scan") { assert_scan(call, role, &outcome) } else { assert_insert(call, role) }
    }
}

fn class_of(case: &str) -> Class {
    let has = |words: &[&str]| words.iter().any(|word| case.contains(word));
    match () {
        () if has(&["unknown space", "unknown tag", "unknown edge", "unknown property", "without an index"]) => {
            Class::Unseen
        }
        () if has(&["update of a missing"]) => Class::Missing,
        () if has(&[
            "vid",
            "NOT NULL",
            "out of range",
            "overflow",
            "wrong type",
            "list as",
            "date ",
            " date",
            "long m",
        ]) && !has(&["vid_type", "sessions"]) =>
        {
            Class::BadRow
        }
        () if has(&["bytes", "51"]) => Class::TooLarge,
        () if has(&["password", "unknown user", "GUEST", "without a role"]) => Class::Denied,
        () if has(&["too many sessions"]) => Class::Busy,
        () if has(&["session"]) && !has(&["no new USE"]) => Class::Retry,
        () if has(&["is down"]) => Class::Unknown,
        () => Class::Fatal,
    }
}

#[test]
fn errors() {
    let vectors = vectors("errors.json");
    let failure = |json: &Json| {
        (json["error_code"] != 0)
            .then(|| Failure::of_graphd(int(&json["error_code"]), text(&json["error_msg"]).to_owned()))
    };
    for (json, failure) in items(&vectors["errors"]).iter().filter_map(|json| Some((json, failure(json)?))) {
        assert_eq!(failure.class, class_of(text(&json["case"])), "{json}");
        assert_eq!(failure.lacks_space(), text(&json["error_msg"]).contains("not chosen"));
    }
    for (json, failure) in items(&vectors["batches"]).iter().filter_map(|json| Some((json, failure(json)?))) {
        assert_eq!(
            failure.class,
            if text(&json["case"]).ends_with("validation") { Class::Unseen } else { Class::BadRow }
        );
        assert_eq!(failure.untouched, json["stored"] == json!({}), "{json}");
    }
    let spreading = items(&vectors["timing"]).iter().flat_map(|json| items(&json["replies"])).filter_map(failure);
    let classes: Vec<_> = spreading.map(|failure| failure.class).collect();
    assert_eq!(classes, [[Class::Unseen; 4].as_slice(), &[Class::Unknown, Class::Retry]].concat());
    for json in items(&vectors["statement_counts"]) {
        assert!(
            failure(&json["one_more"]).is_some_and(|failure| failure.class == Class::TooLarge && failure.untouched)
        );
    }
}
