//! TLS, certificates and tokens.

use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use graphferry_testkit::proxy::tls::Tls;
use graphferry_testkit::servers::free_port;
use graphferry_testkit::streams::Topics;

use crate::{Broker, Folder, broker, produce};

const SECRET: &[u8] = b"the key that signs these tests' tokens";

pub struct Security {
    port: u16,
    /// `ca.pem`, and `cert.pem` and `key.pem` for the broker and its clients alike.
    files: Folder,
}

impl Security {
    pub fn new() -> Self {
        let (tls, files) = (Tls::generate_rsa().unwrap(), Folder::new());
        let (certificate, key) = tls.server_pem.split_at(tls.server_pem.rfind("-----BEGIN").unwrap());
        files.write("ca.pem", &std::fs::read_to_string(&tls.ca_file).unwrap());
        files.write("cert.pem", certificate);
        files.write("key.pem", key);
        Self { port: free_port(), files }
    }

    pub fn settings(&self) -> Vec<String> {
        let (files, provider) = (self.files.0.path().display(), "org.apache.pulsar.broker.authentication");
        let settings = format!(
            "brokerServicePortTls={}
             tlsTrustCertsFilePath={files}/ca.pem
             tlsCertificateFilePath={files}/cert.pem
             tlsKeyFilePath={files}/key.pem
             authenticationEnabled=true
             authenticationProviders={provider}.AuthenticationProviderToken,{provider}.AuthenticationProviderTls
             authenticationRefreshCheckSeconds=1
             anonymousUserRole=anonymous
             tokenSecretKey=data:;base64,{}",
            self.port,
            BASE64_STANDARD.encode(SECRET),
        );
        settings.lines().map(|line| line.trim().to_owned()).collect()
    }

    fn url(&self, rest: &str) -> String {
        format!("pulsar+s://127.0.0.1:{}/{rest}", self.port)
    }
}

/// One that expires in some seconds.
fn token(secret: &[u8], seconds: u64) -> String {
    let claims = format!(r#"{{"sub":"ferry","exp":{}}}"#, UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds);
    let signed = [r#"{"alg":"HS256"}"#, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), signed.as_bytes());
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

#[test]
fn tls_takes_a_token_or_a_certificate_and_refuses_strangers() {
    let Some(Broker { security, .. }) = broker() else { return };
    let (folder, good, forged) = (&security.files, token(SECRET, 600), token(&[7; 32], 600));
    folder.write("rows.csv", &(0..20_000).fold("id".to_owned(), |rows, id| format!("{rows}\n{id}")));
    folder.run(&["copy", "rows.csv", &security.url(&format!("secure?ca_file=ca.pem&token={good}"))], 0);
    let source = security.url("secure?stop=latest&ca_file=ca.pem&client_cert_file=cert.pem&client_key_file=key.pem");
    assert_eq!(folder.ids(&source), Vec::from_iter(0..20_000));

    let stranger = Tls::generate().unwrap();
    for (options, words) in [
        (format!("ca_file=ca.pem&token={forged}"), "check `token`"),
        (format!("ca_file={}", stranger.ca_file.path().display()), "certificate"),
    ] {
        let [_, error] = folder.run(&["copy", &security.url(&format!("secure?{options}")), "-"], 1);
        assert!(error.contains(words) && !error.contains(&forged), "{error}");
    }
}

#[test]
fn a_stream_outlives_its_token() {
    let Some(Broker { server, .. }) = broker() else { return };
    let folder = Folder::new();
    produce(server, "renewed", 0..1);
    folder.write("token", &token(SECRET, 10));
    let expired = std::time::Instant::now() + Duration::from_secs(13);
    let following = folder.follow(&server.url("renewed?token_file=token"));
    following.expect(0..1);
    // The new one comes too late for the broker's first demand.
    std::thread::sleep(expired.saturating_duration_since(std::time::Instant::now()));
    folder.write("token", &(token(SECRET, 600) + "\n"));
    produce(server, "renewed", 1..2);
    following.expect(1..2);
    following.terminate();
}
