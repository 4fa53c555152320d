//! The `input` of a mapping.

use std::collections::HashSet;
use std::path::Path;

use graphferry_dates::{Pattern, Zone};
use graphferry_dialect::Block;
use graphferry_dialect::stores::{self, Properties, Store};
use graphferry_job::{Conform, Endpoint, ListFormat};
use graphferry_model::{Error, Result};

use crate::{Remarks, keys};

const COMMON: &[&str] = &["type", "header", "charset", "list_format", "batch_size"];
const TEXT: &[&str] = &["format", "delimiter", "date_format", "extra_date_formats", "time_zone", "skipped_line"];
const FILE: &[&str] = &["path", "file_filter", "filter", "dir_filter", "compression", "split_count"];
const HDFS: &[&str] = &["core_site_path", "hdfs_site_path", "kerberos_config"];
const JDBC: &[&str] =
    &["vendor", "driver", "url", "database", "schema", "table", "where", "custom_sql", "username", "password"];
const KAFKA: &[&str] = &["bootstrap_server", "topic", "group", "from_beginning", "early_stop"];

/// The loader's names, and the values of our options `compression` or `format`.
const COMPRESSIONS: [(&str, &str); 13] = [
    ("NONE", "none"),
    ("GZIP", "gzip"),
    ("BZ2", "bzip2"),
    ("XZ", "xz"),
    ("LZMA", "lzma"),
    ("DEFLATE", "deflate"),
    ("SNAPPY_RAW", "hadoop-snappy"),
    ("SNAPPY_FRAMED", "snappy"),
    ("LZ4_FRAMED", "lz4"),
    ("ORC", "orc"),
    ("PARQUET", "parquet"),
    ("LZ4_BLOCK", ""),
    ("Z", ""),
];

/// Reads an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How far an input is read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reading {
    /// Files or a table, whole.
    #[default]
    Table,
    /// A topic, up to where it ends at the start.
    Stretch,
    /// A topic, until the run is stopped.
    Endless,
}

/// Where rows come from, and how their values are spelled.
#[derive(Default)]
pub struct Input {
    pub endpoint: Endpoint,
    pub table: Option<String>,
    pub query: Option<String>,
    pub conform: Conform,
    /// The names of the columns, if the job gives them.
    header: Vec<String>,
    /// The same, to look up.
    names: HashSet<String>,
    pub reading: Reading,
    pub is_one_text_file: bool,
}

impl Input {
    pub fn read(block: Block, environment: Environment, remarks: &mut Remarks) -> Result<Self> {
        let kind = block.need("type", |block, key| block.word(key, &["file", "hdfs", "jdbc", "kafka", "graph"]))?;
        match kind {
            "file" => keys::only(block, &[COMMON, TEXT, FILE])?,
            "hdfs" => keys::only(block, &[COMMON, TEXT, FILE, HDFS])?,
            "jdbc" => keys::only(block, &[COMMON, JDBC])?,
            "kafka" => keys::only(block, &[COMMON, TEXT, KAFKA])?,
            _ => {
                let help = "copy it with `graphferry copy hugegraph://HOST/SPACE/GRAPH hugegraph://…`";
                return block.refuse("type", "graphferry cannot find a graph through PD", help);
            }
        }
        ignore(block, &["batch_size", "split_count", "driver"], remarks);
        let conform = Conform { list: list_format(block)?, unsigned: true, ..Conform::default() };
        let mut input = Self { conform, header: keys::texts(block, "header")?, ..Self::default() };
        if let Some(twice) = input.header.iter().find(|name| !input.names.insert(name.to_string())) {
            return block.refuse("header", format!("the header has `{twice}` twice"), "give each column its own name");
        }
        match kind {
            "jdbc" => input.database(block, remarks)?,
            "kafka" => input.topic(block, remarks)?,
            _ => {
                input.endpoint = if kind == "hdfs" { hdfs(block, environment)? } else { local(block)? };
                input.files(block, kind == "file", remarks)?;
            }
        }
        Ok(input)
    }

    /// Refuses the names under a mapping's key that the header lacks.
    pub fn check_names<'a>(&self, block: Block, key: &str, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
        match names.into_iter().find(|name| !self.header.is_empty() && !self.names.contains(*name)) {
            Some(name) => Err(block.at(key).mark(Error::unknown("column", name, &self.header))),
            None => Ok(()),
        }
    }

    fn set(&mut self, option: &str, value: impl ToString) {
        self.endpoint = std::mem::take(&mut self.endpoint).with(option, value);
    }

    fn files(&mut self, block: Block, is_local: bool, remarks: &mut Remarks) -> Result<()> {
        let path = Path::new(block.need("path", Block::text)?);
        self.set("label", path.file_name().map_or("input".into(), |name| name.to_string_lossy()));
        self.set("exact", true);
        self.set("may_be_empty", true);
        self.filters(block, is_local, remarks)?;
        self.dates(block)?;
        let name = block.word("compression", &COMPRESSIONS.map(|(name, _)| name))?.unwrap_or("NONE");
        match COMPRESSIONS.iter().find(|(known, _)| *known == name).map_or("", |(_, ours)| ours) {
            "" => {
                return block.refuse("compression", format!("graphferry cannot read {name}"), "use GZIP or LZ4_FRAMED");
            }
            format @ ("orc" | "parquet") => {
                self.set("format", format);
                self.conform.header.clone_from(&self.header);
                ignore(block, &["format", "delimiter", "charset", "skipped_line"], remarks);
                return Ok(());
            }
            compression => self.set("compression", compression),
        }
        if let Some(charset) = block.text("charset")?.filter(|charset| !charset.eq_ignore_ascii_case("UTF-8")) {
            self.set("encoding", charset);
        }
        let skipped = block.block("skipped_line")?;
        skipped.into_iter().try_for_each(|skipped| keys::only(skipped, &[&["regex"]]))?;
        self.set("skip_matching", block.text("skipped_line.regex")?.unwrap_or("(#|//).*"));
        if self.format(block, "jsonl", remarks)? {
            self.is_one_text_file = is_local && path.is_file();
            if !self.header.is_empty() {
                self.set("header", "optional");
            }
        }
        Ok(())
    }

    /// Sets the options of the format, and says whether it is delimited text.
    fn format(&mut self, block: Block, json: &str, remarks: &mut Remarks) -> Result<bool> {
        let format = block.word("format", &["CSV", "TEXT", "JSON"])?.unwrap_or("CSV");
        let delimiter = block.text("delimiter")?;
        if format == "JSON" {
            ignore(block, &["delimiter"], remarks);
            self.set("format", json);
            return Ok(false);
        }
        if format == "CSV" && delimiter.is_some_and(|delimiter| delimiter != ",") {
            return block.refuse("delimiter", "the delimiter of CSV is a comma", "set `format` to TEXT");
        }
        let delimiter = delimiter.unwrap_or(if format == "CSV" { "," } else { "\t" });
        if self.conform.list.as_ref().is_some_and(|list| list.separator == delimiter) {
            return block.refuse("list_format", "fields and list items have the same delimiter", "change one of them");
        }
        self.set("format", "csv");
        self.set("empty", "text");
        self.set("short_rows", "empty");
        self.set("long_rows", "empty");
        if format == "TEXT" {
            self.set("delimiter", delimiter);
            self.set("quote", "none");
        }
        let listed = |name: &String| match name.replace(':', "\\:") {
            name if name.contains([',', '"']) => format!("\"{}\"", name.replace('"', "\"\"")),
            name => name,
        };
        if !self.header.is_empty() {
            self.set("columns", self.header.iter().map(listed).collect::<Vec<_>>().join(","));
        }
        Ok(true)
    }

    fn filters(&mut self, block: Block, is_local: bool, remarks: &mut Remarks) -> Result<()> {
        if let Some(filter) = block.block("file_filter")?.or(block.block("filter")?) {
            keys::only(filter, &[&["extensions"]])?;
            let extensions = keys::texts(filter, "extensions")?;
            let pattern = |extension: &String| match extension.as_str() {
                "" => "[^.]*".to_owned(),
                _ => extension.chars().fold(r".*\.".to_owned(), |pattern, c| match c.is_ascii_punctuation() {
                    true => format!(r"{pattern}\x{:02x}", c as u32),
                    false => format!("{pattern}{c}"),
                }),
            };
            if filter.node("extensions").is_some() && extensions != ["*"] {
                self.set("name_pattern", extensions.iter().map(pattern).collect::<Vec<_>>().join("|"));
            }
        }
        if is_local {
            // The loader looks into subfolders only on HDFS.
            if Path::new(block.need("path", Block::text)?).is_dir() {
                self.set("folder_exclude", ".*");
            }
            ignore(block, &["dir_filter"], remarks);
        } else if let Some(filter) = block.block("dir_filter")? {
            keys::only(filter, &[&["include_regex", "exclude_regex"]])?;
            for (key, option) in [("include_regex", "folder_pattern"), ("exclude_regex", "folder_exclude")] {
                filter.text(key)?.filter(|it| !it.is_empty()).into_iter().for_each(|regex| self.set(option, regex));
            }
        }
        Ok(())
    }

    fn dates(&mut self, block: Block) -> Result<()> {
        let first = ("date_format", block.text("date_format")?.unwrap_or("yyyy-MM-dd HH:mm:ss"));
        let others = block.texts("extra_date_formats")?.into_iter().map(|format| ("extra_date_formats", format));
        for (key, format) in std::iter::once(first).chain(others) {
            if format == "timestamp" {
                self.conform.date_formats.push(Conform::MILLIS.to_owned());
            } else {
                block.blame(key, format.parse::<Pattern>())?;
                self.conform.date_formats.push(format.to_owned());
            }
        }
        let zone = block.text("time_zone")?.unwrap_or("GMT+8");
        block.blame("time_zone", zone.parse::<Zone>())?;
        self.conform.time_zone = Some(zone.to_owned());
        Ok(())
    }

    fn database(&mut self, block: Block, remarks: &mut Remarks) -> Result<()> {
        let (url, database) = (block.need("url", Block::text)?, block.need("database", Block::text)?);
        let (server, query) = url.split_once('?').unwrap_or((url, ""));
        let url =
            format!("{}/{}?{query}", server.trim_end_matches('/'), database.replace('%', "%25").replace('?', "%3F"));
        let store = stores::jdbc(&url, block.text("username")?, block.text("password")?);
        self.open(store.map_err(|error| block.at("url").mark(error))?, remarks);
        // As in the JDBC drivers.
        self.conform.time_zone = Some("local".to_owned());
        ignore(block, &["header", "charset"], remarks);
        if let Some(schema) = block.text("schema")?.filter(|_| self.endpoint.url.starts_with("postgres")) {
            self.set("schema", schema);
        }
        if let Some(condition) = block.text("where")?.filter(|condition| !condition.trim().is_empty()) {
            self.set("where", condition);
        }
        self.query = block.text("custom_sql")?.map(str::to_owned);
        self.table = self.query.is_none().then(|| block.need("table", Block::text)).transpose()?.map(str::to_owned);
        Ok(())
    }

    fn topic(&mut self, block: Block, remarks: &mut Remarks) -> Result<()> {
        let (servers, topic) = (block.need("bootstrap_server", Block::text)?, block.need("topic", Block::text)?);
        let store = stores::kafka(servers, topic, &Properties::new());
        self.open(store.map_err(|error| block.at("bootstrap_server").mark(error))?, remarks);
        block.text("group")?.into_iter().for_each(|group| self.set("group", group));
        self.set("start", if block.flag("from_beginning")? == Some(true) { "earliest" } else { "latest" });
        self.set("rewind", false);
        self.reading = if block.flag("early_stop")? == Some(true) { Reading::Stretch } else { Reading::Endless };
        if self.reading == Reading::Stretch {
            self.set("stop", "latest");
        }
        ignore(block, &["charset", "skipped_line"], remarks);
        self.dates(block)?;
        if self.format(block, "json", remarks)? {
            block.need("header", |block, key| Ok(block.node(key)))?;
            self.set("exact", true);
        }
        Ok(())
    }

    fn open(&mut self, store: Store, remarks: &mut Remarks) {
        self.endpoint = store.endpoint;
        store.ignored.into_iter().for_each(|setting| remarks.ignore(setting));
    }
}

fn ignore(block: Block, keys: &[&str], remarks: &mut Remarks) {
    keys.iter().filter(|key| block.node(key).is_some()).for_each(|key| remarks.ignore(format!("input.{key}")));
}

fn list_format(input: Block) -> Result<Option<ListFormat>> {
    let Some(block) = input.block("list_format")? else { return Ok(None) };
    keys::only(block, &[&["start_symbol", "end_symbol", "elem_delimiter", "ignored_elems"]])?;
    let (usual, text) = (ListFormat::default(), |key| Ok::<_, Error>(block.text(key)?.map(str::to_owned)));
    Ok(Some(ListFormat {
        start: text("start_symbol")?.unwrap_or_default(),
        end: text("end_symbol")?.unwrap_or_default(),
        separator: text("elem_delimiter")?.unwrap_or(usual.separator),
        skip: if block.node("ignored_elems").is_some() { keys::texts(block, "ignored_elems")? } else { usual.skip },
    }))
}

fn local(block: Block) -> Result<Endpoint> {
    let path = std::path::absolute(block.need("path", Block::text)?);
    let path = path.or_else(|_| block.refuse("path", "the path is empty", "name a file or folder"))?;
    Ok(Endpoint::new(graphferry_job::escape(&path.to_string_lossy())))
}

fn hdfs(block: Block, environment: Environment) -> Result<Endpoint> {
    let mut settings = Properties::new();
    for key in ["core_site_path", "hdfs_site_path"] {
        if let Some(path) = block.text(key)? {
            settings.extend(stores::site(Path::new(path)).map_err(|error| block.at(key).mark(error))?);
        }
    }
    let endpoint = stores::hadoop(block.need("path", Block::text)?, &settings);
    let endpoint = block.blame("path", endpoint)?;
    let Some(kerberos) = block.block("kerberos_config")? else { return Ok(endpoint) };
    keys::only(kerberos, &[&["enable", "krb5_conf", "principal", "keytab"]])?;
    if kerberos.flag("enable")? != Some(true) {
        return Ok(endpoint);
    }
    let used = environment("KRB5_CONFIG").unwrap_or("/etc/krb5.conf".to_owned());
    if let Some(file) = kerberos.text("krb5_conf")?.filter(|file| *file != used) {
        let help = format!("set KRB5_CONFIG={file} in the environment");
        return kerberos.refuse("krb5_conf", format!("Kerberos would read {used}, and not this file"), help);
    }
    let keytab = std::path::absolute(kerberos.need("keytab", Block::text)?)?;
    Ok(endpoint.with("principal", kerberos.need("principal", Block::text)?).with("keytab", keytab.display()))
}
