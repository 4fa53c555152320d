//! Kafka and Pulsar.

use std::collections::BTreeMap;
use std::path::Path;

use graphferry_dialect::Block;
use graphferry_dialect::stores::{self, Properties};
use graphferry_job::Endpoint;
use graphferry_model::{Error, Result};

use crate::is_on;
use crate::source::Sources;

/// An entry's own reader of its topics, as each has in the tool.
pub fn source(sources: &mut Sources, entry: Block, kind: &str, label: &str, columns: &[&str]) -> Result<Endpoint> {
    let (endpoint, mut start) = if kind == "kafka" { kafka(sources, entry)? } else { pulsar(sources, entry)? };
    let checkpoint = entry.text("check_point_path")?;
    match checkpoint.map(|path| sources.spark.path(path).ok().and_then(|folder| committed(folder.url.as_ref()))) {
        Some(Some(offsets)) if kind == "kafka" => start = entry.blame("check_point_path", kafka_start(&offsets))?,
        Some(_) if start == "latest" => {
            let message =
                format!("Spark's checkpoint for `{label}` is not read, so the first run starts at the topic's end");
            sources.notes.push(message);
        }
        _ => {}
    }
    // Without a checkpoint, the tool starts anew each time. At `latest`, that would skip what came in between.
    let rewinds = checkpoint.is_none() && start != "latest";

    let name =
        format!("graphferry-{}-{label}", sources.target).replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let twins = sources.groups.iter().filter(|other| **other == name).count();
    let group = if twins == 0 { name.clone() } else { format!("{name}-{}", twins + 1) };
    sources.groups.push(name);
    // Other keys are left out, so that no value of theirs can reject a message.
    let columns: String = columns.iter().map(|name| format!("{name}:string,")).collect();
    let endpoint = endpoint.with("label", label).with("columns", columns + "...").with("group", group);
    Ok(endpoint.with("start", start).with("rewind", rewinds))
}

fn kafka(sources: &mut Sources, entry: Block) -> Result<(Endpoint, String)> {
    if is_on(entry, "kerberos")? {
        return entry.refuse("kerberos", "graphferry cannot log in to Kafka with Kerberos", "use PLAIN or SCRAM");
    }
    let mut properties = Properties::new();
    for (key, name) in [("securityProtocol", "security.protocol"), ("mechanism", "sasl.mechanism")] {
        properties.extend(entry.text(key)?.map(|value| (name.to_owned(), value.to_owned())));
    }
    if properties.get("security.protocol").is_some_and(|protocol| protocol.to_uppercase().starts_with("SASL")) {
        let Some(login) = entry.blame("securityProtocol", sources.spark.kafka_login())? else {
            let help =
                "name a file with a section KafkaClient: --driver-java-options -Djava.security.auth.login.config=FILE";
            return entry.refuse("securityProtocol", "Kafka's login is missing", help);
        };
        properties.insert("sasl.jaas.config".to_owned(), login);
    }
    let store = stores::kafka(entry.need("service", Block::text)?, entry.need("topic", Block::text)?, &properties);
    let start = kafka_start(entry.text("startingOffsets")?.unwrap_or("latest"));
    Ok((sources.keep(entry.blame("service", store)?), entry.blame("startingOffsets", start)?))
}

/// `earliest`, `latest`, or Spark's JSON, in which -2 and -1 stand for those.
fn kafka_start(text: &str) -> Result<String> {
    let word = text.trim().to_lowercase();
    if matches!(word.as_str(), "earliest" | "latest") {
        return Ok(word);
    }
    let help = r#"write earliest, latest, or offsets as {"TOPIC": {"0": 23, "1": -2}}"#;
    let topics: BTreeMap<String, BTreeMap<u32, i64>> =
        serde_json::from_str(text).map_err(|_| Error::usage("these are not offsets").help(help))?;
    let all =
        || topics.iter().flat_map(|(topic, parts)| parts.iter().map(move |(part, offset)| (topic, part, *offset)));
    if all().any(|(.., offset)| offset == -1) {
        let mixed =
            || Error::usage("-1 cannot be mixed with other offsets").help("give the partition's end as a number");
        return all().all(|(.., offset)| offset == -1).then(|| "latest".to_owned()).ok_or_else(mixed);
    }
    let given =
        all().filter(|(.., offset)| *offset >= 0).map(|(topic, part, offset)| format!("{topic}/{part}={offset}"));
    Ok(given.reduce(|all, next| format!("{all},{next}")).unwrap_or_else(|| "earliest".to_owned()))
}

/// The offsets after the last batch that Spark finished, if its checkpoint is in a local folder.
fn committed(folder: &Path) -> Option<String> {
    let batches = folder.join("commits").read_dir().ok()?;
    let last: u64 = batches.filter_map(|batch| batch.ok()?.file_name().to_str()?.parse().ok()).max()?;
    let offsets = std::fs::read_to_string(folder.join(format!("offsets/{last}"))).ok()?;
    offsets.lines().next_back().map(str::to_owned)
}

fn pulsar(sources: &mut Sources, entry: Block) -> Result<(Endpoint, String)> {
    let options = stores::properties(entry.need("options", |entry, key| Ok(entry.whole(key)))?);
    let mut options: Properties = options.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let service = entry.need("service", Block::text)?;
    let (scheme, hosts) = service.split_once("://").unwrap_or(("pulsar", service));
    let topics = options.remove("topic").or_else(|| options.remove("topics")).unwrap_or_default();
    if topics.is_empty() != options.contains_key("topicspattern") {
        return entry.refuse(
            "options",
            "the topics must be named in one way",
            "give `topic`, `topics` or `topicsPattern`",
        );
    }
    let (scheme, topics) = (if scheme.ends_with("ssl") { "pulsar+s" } else { "pulsar" }, topics.replace(' ', ""));
    let endpoint = stores::server(scheme, hosts.trim_end_matches('/'), &topics.replace("persistent://", ""));
    let mut endpoint = entry.blame("service", endpoint)?;
    let mut start = "latest".to_owned();
    for (name, value) in options {
        let word = value.trim().to_lowercase();
        match name.as_str() {
            "topicspattern" => {
                endpoint = match value.trim_start_matches("persistent://").splitn(3, '/').collect::<Vec<_>>()[..] {
                    [tenant, namespace, pattern] => {
                        endpoint.with("namespace", format!("{tenant}/{namespace}")).with("pattern", pattern)
                    }
                    _ => endpoint.with("pattern", &value),
                }
            }
            "startingoffsets" if matches!(word.as_str(), "earliest" | "latest") => start = word,
            "startingtime" => start = value,
            "startingoffsets" => {
                return entry.refuse(
                    "options",
                    "Pulsar's message ids are not read",
                    "give earliest, latest or `startingTime`",
                );
            }
            "failondataloss" => endpoint = endpoint.with("dropped", if word == "false" { "skip" } else { "fail" }),
            "pulsar.client.tlstrustcertsfilepath" => endpoint = endpoint.with("ca_file", value),
            "pulsar.client.authpluginclassname" if value.ends_with(".AuthenticationToken") => {}
            "pulsar.client.authpluginclassname" => {
                return entry.refuse("options", "graphferry cannot run this login's class", "log in with a token");
            }
            "pulsar.client.authparams" => {
                endpoint = match value.strip_prefix("file://") {
                    Some(path) => endpoint.with("token_file", path),
                    None => endpoint.with("token", value.trim_start_matches("token:")),
                }
            }
            _ => sources.ignored.push(format!("options.{name}")),
        }
    }
    Ok((endpoint, start))
}
