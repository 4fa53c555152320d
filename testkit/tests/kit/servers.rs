use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use graphferry_testkit::hugegraph::Rest;
use graphferry_testkit::proxy::Proxy;
use graphferry_testkit::servers::{HugeGraph, Recipe, Server};
use serde_json::{Value, json};

#[test]
fn a_shared_hugegraph_asks_for_its_password_pages_and_is_emptied() {
    let recipe = HugeGraph::v1_7().password("pass-1");
    let Some(server) = recipe.clone().shared() else { return };
    let refusal = Rest::new(server.port(), None).request("GET", "schema", None).unwrap_err();
    assert!(refusal.to_string().starts_with("401"), "{refusal}");

    let proxy = Proxy::http(server.port());
    let rest = Rest::new(proxy.port(), Some("pass-1"));
    rest.post("schema/vertexlabels", &json!({"name": "stop", "id_strategy": "CUSTOMIZE_NUMBER"}));
    rest.post("schema/edgelabels", &json!({"name": "line", "source_label": "stop", "target_label": "stop"}));
    // Edges of one vertex and more than a page of them, which is where paging repeats.
    let ids: Vec<u32> = (0..2600).collect();
    for ids in ids.chunks(500) {
        let vertex = |id| json!({"label": "stop", "id": id, "properties": {}});
        let edge = |id| json!({"label": "line", "outV": 0, "outVLabel": "stop", "inV": id, "inVLabel": "stop", "properties": {}});
        rest.post("graph/vertices/batch", &ids.iter().map(vertex).collect::<Value>());
        rest.post("graph/edges/batch?check_vertex=false", &ids.iter().map(edge).collect::<Value>());
    }
    assert_eq!((rest.vertices().len(), rest.edges().len()), (ids.len(), ids.len()));

    drop(server);
    let rest = recipe.shared().unwrap().rest();
    assert_eq!((rest.vertices().len(), &rest.schema()["vertexlabels"]), (0, &json!([])));
}

/// A server that does nothing.
struct Sleeper;

impl Recipe for Sleeper {
    fn name(&self) -> String {
        "sleep".into()
    }

    fn install(&self) -> anyhow::Result<()> {
        Ok(())
    }

    fn command(&self, _port: u16, _data: &Path) -> Command {
        let mut command = Command::new("sleep");
        command.arg("3600");
        command
    }

    fn is_ready(&self, _port: u16) -> bool {
        true
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn a_server_ends_when_its_test_is_killed() {
    if std::env::var_os("BE_THE_OWNER").is_some() {
        let server = Server::launch(Sleeper).unwrap();
        eprintln!("{}", server.pid().unwrap());
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let mut owner = Command::new(std::env::current_exe().unwrap())
        .args(["a_server_ends_when_its_test_is_killed", "--nocapture"])
        .env("BE_THE_OWNER", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = BufReader::new(owner.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    // An orphan that has ended can stay as a zombie.
    let is_running = || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|state| !state.contains(") Z "));
    assert!(is_running());
    owner.kill().unwrap();
    owner.wait().unwrap();
    let ended = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        !is_running()
    });
    assert!(ended, "process {pid} outlived its owner");
}
