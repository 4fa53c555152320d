//! Pulsar standalone, its admin API, its own client, and a producer that shares nothing with graphferry's.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Recipe, Server, free_port, jars};
use crate::protobuf::{bytes, number, number_in};
use crate::streams::{Producer, Topics};

const VERSION: &str = "3.0.7";

/// One broker, which keeps every message of `public/default`.
pub struct Pulsar {
    admin_port: u16,
    bookie_port: u16,
    settings: Vec<String>,
}

impl Pulsar {
    /// With settings of the broker, each as `KEY=VALUE`.
    pub fn with(settings: impl IntoIterator<Item = String>) -> Self {
        Self { admin_port: free_port(), bookie_port: free_port(), settings: settings.into_iter().collect() }
    }

    fn admin(&self, method: &str, path: &str, body: &str) -> Result<Value> {
        Ok(serde_json::from_slice(self.request(method, path, body)?.body()).unwrap_or_default())
    }

    fn request(&self, method: &str, path: &str, body: &str) -> Result<ureq::http::Response<Vec<u8>>> {
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
        let url = format!("http://127.0.0.1:{}/admin/v2/{path}", self.admin_port);
        let request = ureq::http::Request::builder().method(method).uri(url).header("Content-Type", "application/json");
        let mut reply = if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }?;
        let bytes = reply.body_mut().read_to_vec()?;
        ensure!(reply.status().is_success(), "{method} {path}: {} {}", reply.status(), String::from_utf8_lossy(&bytes));
        Ok(reply.map(|_| bytes))
    }
}

impl Recipe for Pulsar {
    fn name(&self) -> String {
        format!("Pulsar {VERSION}")
    }

    fn install(&self) -> Result<()> {
        jars("pulsar", VERSION).map(drop)
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        let mut command = Command::new(crate::repository().join("servers/pulsar/serve"));
        command.arg(port.to_string()).arg(data).args(&self.settings);
        command.env("ADMIN_PORT", self.admin_port.to_string()).env("BOOKIE_PORT", self.bookie_port.to_string());
        command
    }

    fn is_ready(&self, _: u16) -> bool {
        self.admin("GET", "namespaces/public/default/bundles", "").is_ok()
    }
}

impl Topics for Server<Pulsar> {
    fn name(&self) -> String {
        self.recipe.name()
    }

    fn url(&self, topics: &str) -> String {
        format!("pulsar://127.0.0.1:{}/{topics}", self.port())
    }

    fn create(&self, topic: &str, partitions: u32) {
        self.admin("PUT", &format!("persistent/public/default/{topic}/partitions"), &partitions.to_string());
    }

    fn producer(&self, topic: &str, partition: u32) -> Producer {
        let mut producer = self.raw_producer(&format!("{topic}-partition-{partition}")).unwrap();
        Box::new(move |values| values.chunks(1000).for_each(|batch| producer.send(batch).unwrap()))
    }

    fn values(&self, topic: &str, partition: u32) -> Vec<String> {
        let (path, mut values) = (format!("persistent/public/default/{topic}-partition-{partition}"), Vec::new());
        for number in 1..=self.admin("GET", &format!("{path}/internalStats"), "")["numberOfEntries"].as_u64().unwrap() {
            let path = format!("{path}/examinemessage?initialPosition=earliest&messagePosition={number}");
            let entry = self.recipe.request("GET", &path, "").unwrap();
            let (is_batch, mut rest) = (entry.headers().contains_key("X-Pulsar-num-batch-message"), &entry.body()[..]);
            while !rest.is_empty() {
                let mut size = rest.len();
                if is_batch {
                    let header = u32::from_be_bytes(rest.split_off(..4).unwrap().try_into().unwrap()) as usize;
                    size = number_in(rest.split_off(..header).unwrap(), 3).unwrap() as usize;
                }
                values.push(String::from_utf8_lossy(rest.split_off(..size).unwrap()).into_owned());
            }
        }
        values
    }

    fn restart(&mut self) {
        Server::restart(self);
    }
}

impl Server<Pulsar> {
    /// Calls the admin API at a path under `/admin/v2/`.
    #[track_caller]
    pub fn admin(&self, method: &str, path: &str, body: &str) -> Value {
        self.recipe.admin(method, path, body).unwrap()
    }

    /// Runs `servers/pulsar/Vendor.java`, and gives what it printed.
    pub fn run_vendor_client(&self, topics: &[&str]) -> String {
        let java = std::env::var_os("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java"));
        let mut command = Command::new(java);
        command.args(["-XX:TieredStopAtLevel=1", "-Dlog4j2.level=off", "-Dfile.encoding=UTF-8", "-cp"]);
        command
            .arg(jars("pulsar", VERSION).unwrap() + "/*")
            .arg(crate::repository().join("servers/pulsar/Vendor.java"));
        let output = command.arg(self.url("")).args(topics).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A producer on a topic without partitions, or on one such as `NAME-partition-0`.
    pub fn raw_producer(&self, topic: &str) -> Result<PulsarProducer> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        let (mut producer, topic) = (PulsarProducer { socket, sent: 0 }, bytes(1, topic));
        producer.call(2, &[bytes(1, "testkit"), number(4, 6)], &[], 3)?;
        // The lookup makes the broker take the topic on.
        producer.call(23, &[topic.clone(), number(2, 1)], &[], 24)?;
        producer.call(5, &[topic, number(2, 1), number(3, 2)], &[], 17)?;
        Ok(producer)
    }
}

/// Writes to one partition.
pub struct PulsarProducer {
    socket: TcpStream,
    sent: u64,
}

impl PulsarProducer {
    /// Writes values as one batch, and waits until the broker has it.
    pub fn send(&mut self, values: &[impl AsRef<[u8]>]) -> Result<()> {
        let message = |value: &[u8]| [&sized(&number(3, value.len() as u64)), value].concat();
        let payload: Vec<_> = values.iter().map(|value| message(value.as_ref())).collect();
        self.send_entry(values.len() as u64, &[], &payload.concat())
    }

    /// Writes any payload as a batch of `count`, with more fields of metadata.
    pub fn send_entry(&mut self, count: u64, fields: &[u8], payload: &[u8]) -> Result<()> {
        self.sent += 1;
        let time = number(3, UNIX_EPOCH.elapsed()?.as_millis() as u64);
        let metadata = [bytes(1, "testkit"), number(2, self.sent), time, number(11, count), fields.into()].concat();
        let send = [number(1, 1), number(2, self.sent), number(3, count)];
        self.call(6, &send, &[&sized(&metadata), payload].concat(), 7)
    }

    /// Sends a command of a kind, and waits for an answer of the `expected` one.
    fn call(&mut self, kind: u64, fields: &[Vec<u8>], message: &[u8], expected: u8) -> Result<()> {
        const PING: u8 = 18;
        let command = |kind, fields: &[Vec<u8>]| sized(&[number(1, kind), bytes(kind, fields.concat())].concat());
        self.socket.write_all(&sized(&[&command(kind, fields), message].concat()))?;
        loop {
            let mut size = [0; 4];
            self.socket.read_exact(&mut size)?;
            let mut frame = vec![0; u32::from_be_bytes(size) as usize];
            self.socket.read_exact(&mut frame)?;
            if frame[5] != PING {
                ensure!(frame[5] == expected, "Pulsar says: {}", String::from_utf8_lossy(&frame));
                return Ok(());
            }
            self.socket.write_all(&sized(&command(u64::from(PING) + 1, &[])))?;
        }
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
