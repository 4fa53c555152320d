//! Addresses, logins, TLS and statements.

use graphferry_model::{Error, ErrorKind, Mode};
use graphferry_testkit::proxy::Proxy;
use graphferry_testkit::servers::free_port;
use serde_json::json;

use crate::harness::{Graph, PASSWORD, Run, assert_has, in_mode, on_each_server, vertices};

#[track_caller]
fn assert_refused(graph: &Graph, url: &str, kind: ErrorKind, parts: &[&str]) {
    let error: Error = graph.open_at(url).err().expect("a refusal");
    let text = format!("{error:?}");
    assert_eq!(error.kind, kind, "{text}");
    assert_has(&text, parts);
    assert!(!text.contains("opal-heron"), "{text}");
}

#[test]
fn a_wrong_address_is_explained() {
    on_each_server(|graph| {
        let root = graph.url.strip_suffix("/hugegraph").unwrap();
        let usage = |url: &str, parts| assert_refused(graph, url, ErrorKind::Usage, parts);
        usage(&format!("{root}/hugegrap"), &["unknown graph `hugegrap`", "did you mean `hugegraph`?"]);
        usage(root, &["names no graph", "`hugegraph`"]);
        usage(&format!("{root}/sales/hugegraph"), &["graph space `sales`"]);
        usage(&format!("{}?timout=5", graph.url), &["did you mean `timeout`?"]);
        assert_refused(graph, &graph.url_through(free_port()), ErrorKind::Transient, &["cannot reach"]);
        graph.open_at(&format!("{root}/DEFAULT/hugegraph")).unwrap().describe().unwrap();
    });
}

#[test]
fn logs_in_by_password_or_token() {
    on_each_server(|graph| {
        if !graph.is_guarded {
            return;
        }
        let anonymous = format!("hugegraph://127.0.0.1:{}/hugegraph", graph.port);
        let usage = |url: &str, parts| assert_refused(graph, url, ErrorKind::Usage, parts);
        usage(&anonymous, &["needs a login"]);
        usage(&anonymous.replace("//", "//admin:opal-heron-43@"), &["refused the login"]);
        usage(&format!("{anonymous}?token=opal-heron"), &["refused the login"]);

        let login = graph.rest.post("auth/login", &json!({"user_name": "admin", "user_password": PASSWORD}));
        let sink = graph.open_at(&format!("{anonymous}?token={}", login["token"].as_str().unwrap())).unwrap();
        let run = Run::start(sink, &[vertices("item", "~id:long n:int")]);
        run.write(0, json!([[1, 10]]));
        let deletes = run.sink.plan(&[in_mode(Mode::Delete, &run.loads[0])]);
        assert_has(&deletes.unwrap_err().message, &["does not take a `token`"]);
        assert_eq!(graph.vertex_properties(), json!([{"n": 10}]));
    });
}

#[test]
fn speaks_tls_only_to_a_trusted_server() {
    on_each_server(|graph| {
        let proxy = Proxy::https(graph.port);
        let url = graph.url_through(proxy.port()).replace("hugegraph://", "hugegraph+s://");
        assert_refused(graph, &url, ErrorKind::Usage, &["no secure connection", "ca_file"]);

        let sink = graph.open_at(&format!("{url}?ca_file={}", proxy.ca_file().display())).unwrap();
        Run::start(sink, &[vertices("item", "~id:long n:int")]).write(0, json!([[1, 10]]));
        assert_eq!(graph.vertex_properties(), json!([{"n": 10}]));
    });
}

#[test]
fn runs_gremlin_statements() {
    on_each_server(|graph| {
        let run = graph.start(&[vertices("item", "~id:long n:int")]);
        run.sink.execute("g.addV('item').property(T.id, 1).property('n', graph.name().length())").unwrap();
        assert_eq!(graph.vertex_properties(), json!([{"n": 9}]));
        let error = run.sink.execute("g.V(").unwrap_err();
        assert_eq!(error.kind, ErrorKind::Failed);
        assert_has(&error.message, &["unexpected token"]);
    });
}
