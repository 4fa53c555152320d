//! `errors.json` and `literals.json`.

use super::*;

fn server_with(recording: &Value) -> (Nebula, Login) {
    let server = Nebula::start(prompt()).unwrap();
    let root = Login::root(&server);
    root.set_up(&recording["setup"], 0);
    (server, root)
}

/// A recorded statement, with what `<…>` describes.
fn spelled_out(statement: &str) -> String {
    let Some((start, note)) = statement.split_once('<') else { return statement.to_owned() };
    let count: usize = note.split(' ').find_map(|word| word.parse().ok()).unwrap();
    if note.starts_with("spaces") { start.to_owned() + &" ".repeat(count - start.len()) } else { start.repeat(count) }
}

#[test]
fn errors_have_the_recorded_codes_and_words() {
    let errors = recording("errors");
    let ((server, root), mut differences) = (server_with(&errors), Differences::default());
    root.rows("CREATE USER reader WITH PASSWORD 'p'; GRANT ROLE GUEST ON err_int TO reader");
    let refusal = |method, arguments| {
        let reply = call(&connect(server.port()), method, arguments).unwrap();
        (reply.at(1).int(), reply.at(2).text())
    };
    for case in list(&errors["errors"]) {
        let (name, statement) = (text(&case["case"]), text(&case["statement"]));
        let is_guest = matches!(name, "write as GUEST" | "space without a role");
        let mut login = if is_guest { Login::new(&server, "reader", "p") } else { Login::root(&server) };
        if is_guest || case["space"].is_string() {
            login.rows(&format!(
                "USE {}",
                case["space"].as_str().filter(|&space| space != "fresh").unwrap_or("err_int")
            ));
        }
        match name {
            // Left out: one lock is over all requests, so none conflict.
            "six sessions update one vertex" => continue,
            "session 0" => login.id = 0,
            "unknown session" => login.id = 12345,
            "session after signout" => {
                login.stream.write_all(&Message::call("signout", fields![login.id]).encode()).unwrap()
            }
            "killed session" => drop(root.rows(&format!("KILL SESSION {}", login.id))),
            "session expired (idle limit set to 20 s)" => server.expire_sessions(),
            "storaged is down" => server.kill_storaged(0),
            "old session on a restarted graphd, no new USE" => {
                server.kill();
                server.restart().unwrap();
                login.stream = connect(server.port());
            }
            _ => {}
        }
        let ours = match name {
            "wrong password" => refusal("authenticate", fields!["root", "wrong"]),
            "unknown user" => refusal("authenticate", fields!["nobody", "x"]),
            "client version 2.6.0" => refusal("verifyClientVersion", fields![fields!["2.6.0"]]),
            "too many sessions" => {
                let refused =
                    (0..=300).map(|_| refusal("authenticate", fields!["root", "nebula"])).find(|reply| reply.0 != 0);
                server.expire_sessions();
                refused.unwrap()
            }
            _ => login.attempt(spelled_out(statement)),
        };
        let (code, message) = outcome(case);
        let id = message.split(['[', ']']).nth(1).filter(|_| code == -1002);
        differences.check(
            name,
            ours,
            (code, id.map_or(message.clone(), |id| message.replace(id, &login.id.to_string()))),
        );
    }
    differences.none();
}

#[test]
fn a_failed_batch_leaves_what_was_recorded() {
    let (errors, mut differences) = (recording("errors"), Differences::default());
    for case in list(&errors["batches"]) {
        let (_server, root) = server_with(&errors);
        root.rows(&format!("USE {}; {}", text(&case["space"]), text(&case["before"])));
        differences.check(&case["case"], root.attempt(text(&case["statement"])), outcome(case));
        let ids = if case["space"] == "err_str" { "'a', 'b', 'c', 'd', 'e'" } else { "-2, -1, 1, 2, 3, 4, 5, 6, 7" };
        for (kind, query) in [
            ("vertices", format!("FETCH PROP ON t {ids} YIELD id(vertex), t.a")),
            ("forward_edges", format!("GO FROM {ids} OVER e YIELD src(edge), dst(edge), e.a")),
            ("reverse_edges", format!("GO FROM {ids} OVER e REVERSELY YIELD src(edge), dst(edge), e.a")),
        ] {
            let stored = sorted(list(&case["stored"][kind]).to_vec());
            differences.check(
                format_args!("{kind} of {} in {}", case["case"], case["space"]),
                root.plain(&query),
                stored,
            );
        }
    }
    differences.none();
}

#[test]
fn a_request_holds_as_many_statements_as_was_recorded() {
    let errors = recording("errors");
    let (_server, root) = server_with(&errors);
    root.rows("INSERT EDGE e(a) VALUES 1->2:(1)");
    for case in list(&errors["statement_counts"]) {
        let (statement, most) =
            (format!("{};", text(&case["statement"])), case["most_per_request"].as_u64().unwrap() as usize);
        root.rows(&statement.repeat(most));
        assert_eq!(root.attempt(statement.repeat(most + 1)), outcome(&case["one_more"]), "{statement}");
    }
}

/// The last two cases of `timing` are left out: they count what happened in real seconds.
#[test]
fn ddl_is_refused_in_the_recorded_words_until_a_heartbeat_has_passed() {
    let heartbeat = Duration::from_millis(400);
    let (server, errors) = (Nebula::start(Config { heartbeat, ..prompt() }).unwrap(), recording("errors"));
    let root = Login::root(&server);
    let changes = [
        "CREATE SPACE fresh(vid_type=INT64, partition_num=3)",
        "CREATE TAG t(a int)",
        "",
        "CREATE EDGE e(a int)",
        "ALTER TAG t ADD (z int)",
        "ALTER EDGE e ADD (z int)",
    ];
    let mut changed = std::time::Instant::now();
    for (change, case) in changes.iter().zip(list(&errors["timing"])) {
        if !change.is_empty() {
            changed = std::time::Instant::now();
            root.rows(change);
        }
        let (first, replies) = (root.attempt(text(&case["statement"])), list(&case["replies"]));
        // A busy machine may have let the heartbeat pass.
        assert!(first == outcome(&replies[0]) || changed.elapsed() >= heartbeat, "{case}: {first:?}");
        if let Some(later) = replies.get(1) {
            std::thread::sleep(heartbeat * 3 / 2);
            assert_eq!(root.attempt(text(&case["statement"])), outcome(later), "{case}");
        }
    }
}

/// Sends a case's literal between two texts, and compares the error or the last value that a query finds.
fn check_literal(root: &Login, differences: &mut Differences, case: &Value, [before, after, query]: [&str; 3]) {
    let literal = case["literal"].as_str().map_or_else(|| unhex(&case["literal_hex"]), Vec::from);
    let ours = root.attempt([before.as_bytes(), &literal, after.as_bytes()].concat());
    differences.check(case, &ours, &outcome(case));
    if ours.0 == 0 {
        let reply = root.execute(query);
        let stored = reply.at(3).at(2).items().first().map(|row| &row.at(1).items()[0]).map_or(Value::Null, |cell| {
            let mut value = recorded(cell);
            cell.get(4).inspect(|number| value["bits"] = hex(&number.double().to_be_bytes()).into());
            cell.get(5).inspect(|text| value["hex"] = hex(text.bytes()).into());
            value
        });
        differences.check(case, &stored, &case["stored"]);
    }
}

#[test]
fn literals_store_what_was_recorded() {
    const LEFT_OUT: [(&str, &str); 2] = [
        ("datetime(\"2020-07-02T03:04:05[America/New_York]\")", "the stand-in has no table of time zones"),
        ("0.0/0.0", "the sign of this NaN depends on the processor"),
    ];
    let literals = recording("literals");
    let ((_server, root), mut differences) = (server_with(&literals), Differences::default());
    root.rows("USE lit");
    let columns = root.plain("DESCRIBE TAG t");
    for case in
        list(&literals["values"]).iter().filter(|case| LEFT_OUT.iter().all(|(literal, _)| case["literal"] != *literal))
    {
        let column = text(&list(&columns).iter().find(|column| column[1] == case["type"]).unwrap()[0]);
        let (insert, fetch) =
            (format!("INSERT VERTEX t({column}) VALUES 1:("), format!("FETCH PROP ON t 1 YIELD t.{column}"));
        check_literal(&root, &mut differences, case, [&insert, ")", &fetch]);
    }
    for case in list(&literals["ids"]) {
        let space = if case["position"] == "fixed_string(8) vid" { "lit_s" } else { "lit_i" };
        root.rows(&format!(
            "USE {space}; DROP TAG t; DROP EDGE e; CLEAR SPACE {space}; CREATE TAG t(); CREATE EDGE e()"
        ));
        let texts = match text(&case["position"]) {
            "rank" => ["INSERT EDGE e() VALUES 1->2@", ":()", "GO FROM 1 OVER e YIELD rank(edge)"],
            _ => ["INSERT VERTEX t() VALUES ", ":()", "MATCH (v:t) RETURN id(v)"],
        };
        check_literal(&root, &mut differences, case, texts);
    }
    for case in list(&literals["tag_names"]) {
        let before = root.plain("SHOW TAGS");
        differences.check(case, root.attempt(format!("CREATE TAG {}()", text(&case["literal"]))), outcome(case));
        let new =
            list(&root.plain("SHOW TAGS")).iter().find(|row| !list(&before).contains(row)).map(|row| row[0].clone());
        differences.check(case, &new.unwrap_or_default(), &case["stored"]);
    }
    differences.none();
}

#[test]
fn what_it_does_not_know_is_said_so() {
    let (_server, root) = server_with(&recording("errors"));
    for statement in [
        "FIND SHORTEST PATH FROM 1 TO 2 OVER * YIELD path AS p",
        "GO 2 STEPS FROM 1 OVER e YIELD dst(edge)",
        "SHOW SNAPSHOTS",
    ] {
        let (_, message) = root.attempt(statement);
        assert!(message.starts_with(&format!("the stand-in does not know this: {statement}")), "{message}");
    }
}
