//! TLS, logins, and a broker that is not there.

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use graphferry_testkit::proxy::Tls;
use graphferry_testkit::servers::{Kafka, free_port};
use graphferry_testkit::suite::Outcome;

use crate::{Place, assert_says};

/// The ports that want a login and a client's certificate, and the one certificate of both sides.
struct Doors {
    login: u16,
    mutual: u16,
    authority: String,
    identity: String,
}

static DOORS: LazyLock<Doors> = LazyLock::new(|| {
    let tls = Tls::generate().unwrap();
    let authority = std::fs::read_to_string(&tls.ca_file).unwrap();
    Doors { login: free_port(), mutual: free_port(), authority, identity: tls.server_pem }
});

pub fn recipe() -> Kafka {
    let Doors { login, mutual, authority, identity } = &*DOORS;
    let (chain, key) = identity.split_at(identity.find("-----BEGIN PRIVATE").unwrap());
    let jaas = |mechanism: &str, module: &str| {
        format!("listener.name.sasl_ssl.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module};")
    };
    let settings = [
        "ssl.keystore.type=PEM".to_owned(),
        "ssl.truststore.type=PEM".to_owned(),
        format!("ssl.keystore.key={}", key.replace('\n', " ")),
        format!("ssl.keystore.certificate.chain={}", chain.replace('\n', " ")),
        format!("ssl.truststore.certificates={}", authority.replace('\n', " ")),
        "listener.name.ssl.ssl.client.auth=required".to_owned(),
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER".to_owned(),
        "connections.max.reauth.ms=2000".to_owned(),
        jaas("plain", r#"plain.PlainLoginModule required user_ferry="pla/in""#),
        jaas("scram-sha-512", "scram.ScramLoginModule required"),
        jaas("oauthbearer", r#"oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker""#),
    ];
    let kafka = Kafka::default().variable("KAFKA_SCRAM", "SCRAM-SHA-512=[name=ferry,password=salted]");
    let listeners = format!("SASL_SSL://127.0.0.1:{login},SSL://127.0.0.1:{mutual}");
    settings.into_iter().fold(kafka.variable("KAFKA_LISTENERS", listeners), Kafka::setting)
}

/// An unsigned token, which this broker takes until it expires.
fn token(seconds: u64) -> String {
    let claims = format!(r#"{{"sub":"ferry","exp":{}}}"#, UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds);
    format!("{}.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), BASE64_URL_SAFE_NO_PAD.encode(claims))
}

#[test]
fn each_kind_of_login_reads_and_writes_and_a_wrong_one_fails_at_once() {
    let Some(place) = Place::new() else { return };
    place.write("ca.pem", &DOORS.authority);
    place.write("client.pem", &DOORS.identity);
    place.write("item.csv", "id\n1\n");
    let url = |login: &str, port: u16, options: &str| format!("kafka+s://{login}127.0.0.1:{port}/doors?{options}");
    let ways = [
        url("ferry:pla%2Fin@", DOORS.login, "ca_file=ca.pem"),
        url("ferry:salted@", DOORS.login, "ca_file=ca.pem&sasl=scram-sha-512"),
        url("", DOORS.login, &format!("ca_file=ca.pem&token={}", token(600))),
        url("", DOORS.mutual, "ca_file=ca.pem&client_cert_file=client.pem&client_key_file=client.pem"),
    ];
    let read = |url: &str| -> Outcome { place.start(&["copy", &format!("{url}&stop=latest"), "sqlite:out.db"]).wait() };
    for way in &ways {
        place.start(&["copy", "item.csv", way]).wait().finished(1, 0, 0);
        read(way).finished(1, 0, 0);
    }
    let wrong = [
        url("ferry:hunter2@", DOORS.login, "ca_file=ca.pem"),
        url("ferry:hunter2@", DOORS.login, "ca_file=ca.pem&sasl=scram-sha-512"),
        url("", DOORS.login, "ca_file=ca.pem&token=hunter2"),
        url("ferry:hunter2@", DOORS.login, "sasl=plain"),
        url("", DOORS.mutual, "ca_file=ca.pem"),
    ];
    for way in &wrong {
        let outcome = read(way);
        assert!(!outcome.output.contains("hunter2"), "{}", outcome.output);
        assert_says(outcome, 2, "cannot log in to Kafka");
    }
}

#[test]
fn a_stream_outlives_its_token() {
    let Some(place) = Place::new() else { return };
    place.write("ca.pem", &DOORS.authority);
    place.topic("renewed", &[&[r#"{"id":1}"#]]);
    place.write("token", &token(600));
    let source = format!("kafka+s://127.0.0.1:{}/renewed?ca_file=ca.pem&token_file=token&group=renewed", DOORS.login);
    let mut run = place.start(&["copy", &source, "sqlite:out.db"]);
    let reaches = |offset| {
        let kafka = place.kafka;
        move || kafka.position("renewed", "renewed", 0) == Some(offset)
    };
    assert!(run.runs_until(reaches(1)), "{}", run.output());
    place.write("token", &token(0));
    while !run.output().contains("cannot log in") {
        assert!(run.runs_until(|| true), "{}", run.output());
        std::thread::sleep(Duration::from_millis(100));
    }
    place.add("renewed", 0, &[r#"{"id":2}"#]);
    place.write("token", &token(600));
    assert!(run.runs_until(reaches(2)), "{}", run.output());
    run.terminate().finished(2, 0, 0);
}

#[test]
fn bad_addresses_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let port = free_port();
    let copy = |rest: &str| {
        let mut command = std::process::Command::new(crate::BINARY);
        command.args(["copy", &format!("kafka://127.0.0.1:{port}/{rest}"), "sqlite:out.db", "--retry-for", "1s"]);
        graphferry_testkit::suite::Running::start(command, folder.path()).wait()
    };
    assert_says(copy("a?kafka.enable.auto.commit=true"), 2, "guarantees of delivery");
    assert_says(copy("a?kafka.no.such=1"), 2, "No such configuration property");
    assert_says(copy("a?sasl=gssapi"), 2, "Kerberos is not supported");
    assert_says(copy("a?ca_file=ca.pem"), 2, "needs TLS");
    assert_says(copy("^a"), 2, "cannot be the name of a topic");
    assert_says(copy(""), 2, "no topic is named");
    assert_says(copy("a"), 1, "Connection refused");
}
