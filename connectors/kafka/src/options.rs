//! An address as properties of librdkafka.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};
use graphferry_net::Host;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use secrecy::{ExposeSecret, SecretString};

const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "graphferry"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    ("enable.metrics.push", "false"),
    // OpenSSL is built in, and does not know where this system keeps its authorities.
    ("ssl.ca.location", "probe"),
    // As Java's client, so that a key goes to the same partition whoever writes it.
    ("partitioner", "murmur2_random"),
];

/// The properties that a user cannot set, and why.
const RESERVED: [(&[&str], &str); 6] = [
    (&["bootstrap.servers", "metadata.broker.list"], "name the brokers in the address"),
    (&["group.id"], "use the option `group`"),
    (&["auto.offset.reset"], "use the options `start`, `rewind` and `dropped`"),
    (&["ssl.key.pem", "sasl.oauthbearer.config"], "use the option `client_key_file` or `token_file`"),
    (&["plugin.library.paths", "ssl.engine.location", "sasl.kerberos.kinit.cmd"], "an address cannot load other code"),
    (
        &[
            "enable.auto.commit",
            "auto.commit.enable",
            "enable.auto.offset.store",
            "enable.partition.eof",
            "isolation.level",
            "group.protocol",
            "transactional.id",
            "delivery.report.only.error",
        ],
        "the guarantees of delivery depend on it, so leave it out",
    ),
];

/// Where a token comes from.
pub enum Token {
    Given(SecretString),
    File(PathBuf),
}

/// How to reach a cluster.
pub struct Settings {
    /// For messages.
    pub hosts: String,
    pub token: Option<Token>,
    pub context: Context,
    /// The cluster has accepted this login, so a refusal now can pass when a password or token is renewed.
    pub has_worked: AtomicBool,
    /// They win over those of [`Settings::config`].
    properties: Vec<(String, SecretString)>,
}

impl Settings {
    /// Takes the options that are Kafka's own.
    pub fn take(address: &mut Address, context: &Context) -> Result<Self> {
        let hosts = Host::parse_list(&address.host, 9092)
            .ok_or_else(|| Error::usage("no broker is named").help("write kafka://HOST[:PORT]/TOPIC"))?;
        let hosts = hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(",");
        let mut properties = vec![("bootstrap.servers".to_owned(), hosts.as_str().into())];
        let mut set = |name: &str, value: &str| properties.push((name.to_owned(), value.into()));
        let options = &mut address.options;

        let files = [("ca_file", "ssl.ca"), ("client_cert_file", "ssl.certificate"), ("client_key_file", "ssl.key")];
        for (option, property) in files {
            let Some(file) = options.take::<PathBuf>(option)? else { continue };
            if !address.tls {
                return Err(Error::usage(format!("option `{option}` needs TLS")).help("write kafka+s://"));
            }
            set(&format!("{property}.location"), &readable(&context.base_dir.join(file))?.to_string_lossy());
        }
        let token = match (options.take_secret("token"), options.take::<PathBuf>("token_file")?) {
            (Some(_), Some(_)) => return Err(Error::usage("give `token` or `token_file`, not both")),
            (_, Some(file)) => Some(Token::File(readable(&context.base_dir.join(file))?.to_owned())),
            (token, None) => token.map(Token::Given),
        };
        let sasl = options.take::<String>("sasl")?.map(|name| name.to_ascii_uppercase());
        let mechanism = match (&address.user, &token, sasl.as_deref()) {
            (None, None, None) => None,
            (None, Some(_), None | Some("OAUTHBEARER")) => Some("OAUTHBEARER"),
            (Some(_), None, None | Some("PLAIN")) => Some("PLAIN"),
            (Some(_), None, Some(scram @ ("SCRAM-SHA-256" | "SCRAM-SHA-512"))) => Some(scram),
            (.., Some("GSSAPI" | "KERBEROS")) => return Err(Error::usage("Kerberos is not supported for Kafka")),
            _ => {
                return Err(Error::usage("this login is not one that Kafka takes")
                    .help("give a token, or USER:PASSWORD@ with `sasl` set to plain, scram-sha-256 or scram-sha-512"));
            }
        };
        let protocol = if address.tls { "ssl" } else { "plaintext" };
        set("security.protocol", &format!("{}{protocol}", if mechanism.is_some() { "sasl_" } else { "" }));
        mechanism.into_iter().for_each(|mechanism| set("sasl.mechanisms", mechanism));
        if let Some(user) = &address.user {
            set("sasl.username", user);
            set("sasl.password", address.password.as_ref().map_or("", ExposeSecret::expose_secret));
        }
        for (name, value) in options.take_prefixed("kafka.") {
            check(&name, &value)?;
            if address.tls && name == "security.protocol" && !value.to_ascii_lowercase().ends_with("ssl") {
                return Err(Error::usage("`kafka.security.protocol` would turn off the TLS of kafka+s://"));
            }
            set(&name, &value);
        }
        Ok(Self { hosts, token, context: context.clone(), has_worked: false.into(), properties })
    }

    /// The properties of a client, with `defaults` where the user has set none.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let own = self.properties.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
        for (name, value) in DEFAULTS.into_iter().chain(defaults.iter().copied()).chain(own) {
            config.set(canonical(name), value);
        }
        config
    }
}

/// Properties are handed over in no order, so one that has two names must be set by one.
fn canonical(name: &str) -> &str {
    match name {
        "sasl.mechanism" => "sasl.mechanisms",
        "compression.codec" => "compression.type",
        "queue.buffering.max.ms" => "linger.ms",
        "request.required.acks" => "acks",
        "delivery.timeout.ms" => "message.timeout.ms",
        "fetch.message.max.bytes" => "max.partition.fetch.bytes",
        other => other,
    }
}

fn readable(file: &Path) -> Result<&Path> {
    let unreadable = |cause| Error::usage(format!("cannot read {}: {cause}", file.display()));
    std::fs::File::open(file).map(|_| file).map_err(unreadable)
}

fn check(name: &str, value: &str) -> Result<()> {
    let refused = |why: &str| Error::usage(format!("option `kafka.{name}` cannot be set so")).help(why);
    if let Some((_, why)) = RESERVED.iter().find(|(names, _)| names.contains(&name)) {
        return Err(refused(why));
    }
    match canonical(name) {
        "partition.assignment.strategy" if value.contains("cooperative") => Err(refused("use `range` or `roundrobin`")),
        "acks" if !matches!(value, "all" | "-1") => Err(refused("a row counts as written once all replicas have it")),
        _ => ClientConfig::new().set(name, value).create_native_config().map(drop).map_err(|cause| match cause {
            // The error's own text would show the value, which can be a secret.
            KafkaError::ClientConfig(_, reason, ..) => Error::usage(format!("option `kafka.{name}`: {reason}")),
            _ => Error::usage(format!("option `kafka.{name}` holds a zero byte")),
        }),
    }
}
