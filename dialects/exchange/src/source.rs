//! Where the rows of a tag or an edge type come from.

use std::collections::BTreeMap;

use graphferry_dialect::Block;
use graphferry_dialect::stores::{self, Store};
use graphferry_job::{Endpoint, Mapping};
use graphferry_model::{Error, Result};

use crate::spark::Spark;
use crate::{is_on, topics};

const KINDS: [&str; 13] = [
    "csv",
    "json",
    "parquet",
    "orc",
    "hive",
    "maxcompute",
    "mysql",
    "postgresql",
    "clickhouse",
    "jdbc",
    "neo4j",
    "kafka",
    "pulsar",
];

/// What all entries of a job are read with, and what is said of them.
pub struct Sources<'a> {
    pub spark: &'a Spark,
    /// The paths that `--variable` chooses from.
    pub paths: Option<BTreeMap<&'a str, &'a str>>,
    /// The space that is loaded.
    pub target: &'a str,
    /// The consumer groups so far.
    pub groups: Vec<String>,
    pub ignored: Vec<String>,
    pub notes: Vec<String>,
}

/// What an entry reads.
pub struct Reading {
    /// With only its source, and its table or query.
    pub mapping: Mapping,
    /// The key that names the source.
    pub key: &'static str,
    pub is_stream: bool,
}

impl Sources<'_> {
    /// `columns` are those that the entry uses.
    pub fn read(&mut self, entry: Block, label: &str, columns: &[&str]) -> Result<Reading> {
        let from = |source| Mapping { source: Some(source), ..Mapping::default() };
        let text = |key| entry.need(key, Block::text);
        let kind = kind(entry)?;
        let (key, mapping) = match kind {
            "csv" => {
                let source = self.files(entry, "csv")?.with("delimiter", entry.text("separator")?.unwrap_or(","));
                let source = source.with("header", is_on(entry, "header")?);
                ("path", from(source.with("quote_escape", '\\').with("short_rows", true).with("multiline", false)))
            }
            "json" => ("path", from(self.files(entry, "jsonl")?)),
            "parquet" | "orc" => ("path", from(self.files(entry, kind)?)),
            "hive" => {
                let query = Some(text("exec")?.to_owned());
                ("exec", Mapping { query, ..from(entry.blame("type.source", self.spark.hive())?) })
            }
            "maxcompute" => {
                let query = entry.text("sentence")?.map(str::to_owned);
                ("odpsUrl", Mapping { query, ..from(maxcompute(entry)?) })
            }
            "mysql" | "postgresql" => {
                let host = format!("{}:{}", text("host")?, entry.need("port", Block::number::<u16>)?);
                let server = stores::server(kind, &host, text("database")?);
                let source = stores::login(entry.blame("host", server)?, entry.text("user")?, entry.text("password")?);
                ("host", database(entry, source)?)
            }
            "clickhouse" | "jdbc" => {
                let store = stores::jdbc(text("url")?, entry.text("user")?, entry.text("password")?);
                let mut source = self.keep(entry.blame("url", store)?);
                if let Some((column, count)) = entry.text("partitionColumn")?.zip(entry.number::<u32>("numPartitions")?)
                {
                    source = source.with("split_by", column).with("splits", count);
                }
                ("url", database(entry, source)?)
            }
            "neo4j" => ("server", from(neo4j(entry)?)),
            _ => ("service", from(topics::source(self, entry, kind, label, columns)?)),
        };
        Ok(Reading { mapping, key, is_stream: key == "service" })
    }

    pub fn keep(&mut self, Store { endpoint, ignored }: Store) -> Endpoint {
        self.ignored.extend(ignored);
        endpoint
    }

    fn files(&self, entry: Block, format: &str) -> Result<Endpoint> {
        let written = entry.need("path", Block::text)?;
        let path = self.paths.as_ref().map_or(Ok(written), |paths| {
            let missing =
                || Error::usage(format!("--param gives no path for `{written}`")).help(format!("add {written}=PATH"));
            paths.get(written).copied().ok_or_else(missing)
        });
        Ok(all_files(entry.blame("path", path.and_then(|path| self.spark.path(path)))?, format))
    }
}

fn database(entry: Block, source: Endpoint) -> Result<Mapping> {
    let is_name = |table: &str| table.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.'));
    let (table, query) = match entry.text("sentence")? {
        Some(sentence) => (None, Some(sentence.trim_end().trim_end_matches(';').to_owned())),
        None => match entry.need("table", Block::text)? {
            table if is_name(table) => (Some(table.to_owned()), None),
            // Spark takes whatever can follow FROM.
            other => (None, Some(format!("SELECT * FROM {other}"))),
        },
    };
    Ok(Mapping { source: Some(source), table, query, ..Mapping::default() })
}

/// The files that Spark would read at a place, as one table.
pub fn all_files(place: Endpoint, format: &str) -> Endpoint {
    place.with("format", format).with("exact", true).with("spark", true).with("label", "rows")
}

pub fn kind(entry: Block) -> Result<&'static str> {
    let given = entry.need("type.source", Block::text)?.trim().to_lowercase();
    let help = "export the data as CSV, JSON, Parquet or ORC, and load that";
    match given.as_str() {
        "hbase" | "oracle" => entry.refuse("type.source", format!("graphferry has no connector for {given}"), help),
        _ if !KINDS.contains(&given.as_str()) && entry.node("configResolver").is_some() => {
            entry.refuse("configResolver", "graphferry cannot run a plug-in class", help)
        }
        _ => entry.need("type.source", |entry, key| entry.word(key, &KINDS)),
    }
}

fn neo4j(entry: Block) -> Result<Endpoint> {
    let server = entry.need("server", Block::text)?;
    let (scheme, hosts) = server.split_once("://").unwrap_or(("bolt", server));
    let routes = scheme.starts_with("neo4j") || scheme.ends_with("routing");
    let tls = is_on(entry, "encryption")? || scheme.contains("+s");
    let scheme = format!("{}{}", if routes { "neo4j" } else { "bolt" }, if tls { "+s" } else { "" });
    let endpoint = stores::server(&scheme, hosts.trim_end_matches('/'), entry.text("database")?.unwrap_or_default());
    let endpoint = stores::login(entry.blame("server", endpoint)?, entry.text("user")?, entry.text("password")?);
    Ok(endpoint.with("cypher", entry.need("exec", Block::text)?))
}

fn maxcompute(entry: Block) -> Result<Endpoint> {
    let text = |key| entry.need(key, Block::text);
    let parts = |url: &str| {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        (url.starts_with("https:"), host.to_owned(), path.to_owned())
    };
    let (tls, host, api_path) = parts(text("odpsUrl")?);
    let path = format!("{}/{}", text("project")?, text("table")?);
    let endpoint =
        entry.blame("odpsUrl", stores::server(if tls { "maxcompute+s" } else { "maxcompute" }, &host, &path))?;
    let endpoint = stores::login(endpoint, Some(text("accessKeyId")?), Some(text("accessKeySecret")?));
    let mut endpoint = endpoint.with("api_path", api_path).with("sql", "hive");
    if let Some((tunnel_tls, host, _)) = entry.text("tunnelUrl")?.map(parts) {
        if tunnel_tls != tls {
            return entry.refuse("tunnelUrl", "only one of the two services has TLS", "start both URLs with https://");
        }
        endpoint = endpoint.with("tunnel", host);
    }
    let partition = entry.text("partitionSpec")?.filter(|spec| !spec.trim().is_empty() && *spec != "all");
    Ok(partition.into_iter().fold(endpoint, |it, spec| it.with("partition", spec.replace(['\'', '"'], ""))))
}
