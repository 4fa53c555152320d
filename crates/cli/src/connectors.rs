//! The one list of connectors.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use graphferry_connector::{Address, Context, Reference, Sink, Source};
use graphferry_databases as databases;
use graphferry_engine::Connectors;
use graphferry_job::{Endpoint, Resolver, Surroundings};
use graphferry_model::{Error, Result};

use crate::terminal::{Terminal, printable};

type Open<T> = fn(Address, &Context) -> Result<Box<T>>;

struct Connector {
    source: Open<dyn Source>,
    sink: Open<dyn Sink>,
    reference: &'static Reference,
}

const fn of(source: Open<dyn Source>, sink: Open<dyn Sink>, reference: &'static Reference) -> Connector {
    Connector { source, sink, reference }
}

const FILES: Connector = of(graphferry_files::source, graphferry_files::sink, &graphferry_files::REFERENCE);
const BUNDLE: Connector = of(graphferry_bundle::source, graphferry_bundle::sink, &graphferry_stores::REFERENCE);
const SCHEMES: &[(&[&str], Connector)] = &[
    (&["nebula"], of(graphferry_nebula::source, graphferry_nebula::sink, &graphferry_nebula::REFERENCE)),
    (&["hugegraph"], of(graphferry_hugegraph::source, graphferry_hugegraph::sink, &graphferry_hugegraph::REFERENCE)),
    (
        &["gremlin", "gdb", "janusgraph", "neptune", "cosmos"],
        of(graphferry_gremlin::source, graphferry_gremlin::sink, &graphferry_gremlin::REFERENCE),
    ),
    (&["neo4j", "bolt"], of(graphferry_neo4j::source, graphferry_neo4j::sink, &graphferry_neo4j::REFERENCE)),
    (&["postgres", "postgresql"], of(databases::postgres_source, databases::postgres_sink, &databases::REFERENCE)),
    (&["mysql", "mariadb"], of(databases::mysql_source, databases::mysql_sink, &databases::REFERENCE)),
    (&["sqlite"], of(databases::sqlite_source, databases::sqlite_sink, &databases::REFERENCE)),
    (&["clickhouse"], of(databases::clickhouse_source, no_sink, &databases::REFERENCE)),
    (&["bigtable"], of(graphferry_bigtable::source, graphferry_bigtable::sink, &graphferry_bigtable::REFERENCE)),
    (&["hive"], of(graphferry_hive::source, graphferry_hive::sink, &graphferry_hive::REFERENCE)),
    (&["maxcompute"], of(graphferry_maxcompute::source, no_sink, &graphferry_maxcompute::REFERENCE)),
    (&["kafka"], of(graphferry_kafka::source, graphferry_kafka::sink, &graphferry_topics::REFERENCE)),
    (&["pulsar"], of(graphferry_pulsar::source, graphferry_pulsar::sink, &graphferry_topics::REFERENCE)),
    (&["generate"], of(graphferry_generate::source, no_sink, &graphferry_generate::REFERENCE)),
    (&["console"], of(no_source, graphferry_console::console, &graphferry_console::REFERENCE)),
    (&["check"], of(no_source, graphferry_console::check, &graphferry_console::REFERENCE)),
];

/// The options of each connector, with the schemes that have them.
pub fn references() -> Vec<(&'static Reference, Vec<&'static str>)> {
    let mut references = vec![(FILES.reference, vec!["file"]), (BUNDLE.reference, graphferry_stores::SCHEMES.to_vec())];
    for (schemes, Connector { reference, .. }) in SCHEMES {
        match references.iter_mut().find(|(known, _)| known.name == reference.name) {
            Some((_, known)) => known.extend(*schemes),
            None => references.push((reference, schemes.to_vec())),
        }
    }
    references
}

/// The options of a connector, by its name or one of its schemes.
pub fn reference(name: &str) -> Result<&'static Reference> {
    let references = references();
    let known =
        || references.iter().flat_map(|(it, schemes)| schemes.iter().chain([&it.name]).map(move |name| (*name, *it)));
    let found = known().find(|(known, _)| *known == name);
    found.map(|(_, reference)| reference).ok_or_else(|| Error::unknown("connector", name, known().map(|it| it.0)))
}

fn no_source(address: Address, _: &Context) -> Result<Box<dyn Source>> {
    Err(Error::usage(format!("`{}://` can be a target, but not a source", address.scheme)))
}

fn no_sink(address: Address, _: &Context) -> Result<Box<dyn Sink>> {
    Err(Error::usage(format!("`{}://` can be a source, but not a target", address.scheme)))
}

fn is_remote_files(address: &Address) -> bool {
    graphferry_stores::SCHEMES.contains(&address.scheme.as_str())
}

fn connector(address: &mut Address) -> Result<&'static Connector> {
    if !address.scheme.is_empty() && !is_remote_files(address) {
        let listed = SCHEMES.iter().find(|(schemes, _)| schemes.contains(&address.scheme.as_str()));
        let known = SCHEMES.iter().flat_map(|(schemes, _)| *schemes).chain(graphferry_stores::SCHEMES).chain(&["file"]);
        return listed.map(|(_, connector)| connector).ok_or_else(|| Error::unknown("scheme", &address.scheme, known));
    }
    let path = address.path.trim_end_matches('/');
    if !path.ends_with(".graph") {
        return Ok(&FILES);
    }
    address.path.truncate(path.len());
    Ok(&BUNDLE)
}

/// Whether it is our standard input or output, under any name.
fn is_standard_stream(address: &Address, context: &Context) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let is_ours = |file| ["/dev/stdin", "/dev/stdout"].iter().any(|ours| identity(Path::new(ours)) == Some(file));
    match address.scheme.as_str() {
        "" => address.path == "-" || identity(&context.base_dir.join(&address.path)).is_some_and(is_ours),
        scheme => scheme == "console",
    }
}

/// Opens endpoints, with secrets from the environment or the keyboard.
pub struct Opener<'a> {
    terminal: &'a Terminal,
    /// Standard input and output carry a worker's frames.
    is_worker: bool,
    answers: Mutex<HashMap<String, String>>,
    variables: Mutex<BTreeMap<String, String>>,
    /// The servers that have answered, by scheme and host.
    reached: Mutex<HashSet<(String, String)>>,
}

impl<'a> Opener<'a> {
    pub fn new(terminal: &'a Terminal, is_worker: bool) -> Self {
        Self { terminal, is_worker, answers: Mutex::default(), variables: Mutex::default(), reached: Mutex::default() }
    }

    /// The environment variables that endpoints have needed, but for those that name places on this machine.
    pub fn variables(&self) -> BTreeMap<String, String> {
        let mut variables = self.variables.lock().unwrap_or_else(PoisonError::into_inner).clone();
        variables.retain(|name, _| !["HOME", "XDG_CONFIG_HOME", "GRAPHFERRY_CONNECTIONS"].contains(&name.as_str()));
        variables
    }

    fn locate(&self, endpoint: &Endpoint, context: &Context) -> Result<Address> {
        let address = Resolver(self).locate(endpoint, &context.base_dir)?;
        if self.is_worker && is_standard_stream(&address, context) {
            return Err(Error::usage(format!(
                "`{endpoint}` needs standard input or output, which a worker uses itself"
            ))
            .help("exchange rows with the caller through `pipe:`"));
        }
        Ok(address)
    }

    /// Logs in and opens. A server that has answered before is taken to be restarting if it does not now.
    fn open<T: ?Sized>(&self, open: Open<T>, address: Address, context: &Context) -> Result<Box<T>> {
        let needs_no_password = address.scheme == "hive"
            || (is_remote_files(&address) && !graphferry_stores::needs_password(&address, context));
        let server = (address.scheme.clone(), address.host.clone());
        let opened = open(if needs_no_password { address } else { Resolver(self).log_in(address)? }, context);
        let mut reached = self.reached.lock().unwrap_or_else(PoisonError::into_inner);
        if opened.as_ref().err().is_none_or(|error| error.is_answered) {
            reached.insert(server.clone());
        }
        opened.map_err(|error| Error { is_answered: reached.contains(&server), ..error })
    }
}

impl Connectors for Opener<'_> {
    fn source(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Source>> {
        let mut address = self.locate(endpoint, context)?;
        self.open(connector(&mut address)?.source, address, context)
    }

    fn read_back(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Source>> {
        let mut address = self.locate(endpoint, context)?;
        address.options.mark_checked();
        self.open(connector(&mut address)?.source, address, context)
    }

    fn sink(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Sink>> {
        let mut address = self.locate(endpoint, context)?;
        let open = connector(&mut address)?.sink;
        let prints = address.scheme == "console" || address.scheme.is_empty() && address.path == "-";
        if prints && std::io::stdout().is_terminal() {
            // Rows and a bar cannot share the screen.
            self.terminal.end_progress();
        }
        self.open(open, address, context)
    }

    /// Streams name their groups after this, so it must never change.
    fn identify(&self, endpoint: &Endpoint, context: &Context) -> Result<String> {
        let Address { scheme, host, path, mut options, .. } = Resolver(self).locate(endpoint, &context.base_dir)?;
        let path = path.trim_end_matches('/');
        let place = match host.as_str() {
            "" => std::path::absolute(context.base_dir.join(path))?.display().to_string(),
            _ => format!("{scheme}://{host}/{path}"),
        };
        Ok(options.remove("table").into_iter().fold(place, |place, table| format!("{place} {table}")))
    }
}

impl Surroundings for Opener<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok()?;
        self.variables.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), value.clone());
        Some(value)
    }

    fn ask(&self, what: &str) -> Result<Option<String>> {
        if !std::io::stderr().is_terminal() {
            return Ok(None);
        }
        let mut answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if !answers.contains_key(what) {
            match self.terminal.pause(|| rpassword::prompt_password(format!("{}: ", printable(what)))) {
                Ok(answer) => answers.insert(what.to_owned(), answer),
                Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => return Err(Error::interrupted()),
                Err(_) => return Ok(None),
            };
        }
        Ok(answers.get(what).cloned())
    }
}
