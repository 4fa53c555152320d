//! What the plugins of a job share, and the connections that several of them name alike.

use std::path::PathBuf;

use graphferry_dialect::{Block, Request, stores};
use graphferry_job::{Endpoint, Job, Mapping, Phase, Resolver, Settings, Surroundings};
use graphferry_model::{Error, Place, Result, Table};
use secrecy::ExposeSecret;

use crate::layout::{Layout, Parameters};
use crate::record::Clock;
use crate::settings::Speed;

const DATASOURCE: &str = "datasource";

pub struct Context<'a> {
    request: &'a Request<'a>,
    /// The working folder, which DataX's relative paths start from.
    pub folder: PathBuf,
    pub is_dataworks: bool,
    pub clock: Clock,
    pub speed: Speed,
    /// The job reads or writes a server, which its number of channels is there to spare.
    pub has_server: bool,
    /// Where computed columns come from, by their names.
    pub places: Vec<(String, Place)>,
    pub ignored: Vec<String>,
    pub notes: Vec<String>,
}

impl Surroundings for Context<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        (self.request.environment)(name)
    }

    fn ask(&self, _what: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

impl<'a> Context<'a> {
    pub fn new(request: &'a Request<'a>, layout: &Layout, mut notes: Vec<String>) -> Result<Self> {
        notes.extend((layout.left_out > 0).then(|| "only the first entry of `content` runs, as in DataX".to_owned()));
        Ok(Self {
            request,
            folder: std::env::current_dir()?,
            is_dataworks: layout.is_dataworks,
            clock: Clock::of(layout.root)?,
            speed: Speed::of(layout)?,
            has_server: false,
            places: Vec::new(),
            ignored: Vec::new(),
            notes,
        })
    }

    /// Asks a mapping's source for its table. Unless it `waits`, a server that is away gets no second try.
    pub fn table(&self, mapping: &Mapping, waits: bool) -> Result<Table> {
        let phase = Phase { tables: vec![mapping.clone()], ..Phase::default() };
        let settings = Settings { retry_for: (!waits).then(Default::default), ..Settings::default() };
        let job = Job { base_dir: self.folder.clone(), file: None, phases: vec![phase], settings };
        // The place of an error would be in this job, which the user has never seen.
        let tables = (self.request.tables)(&job).map_err(|error| Error { place: None, ..error })?;
        tables.into_iter().next().ok_or_else(|| Error::usage("there is nothing to read"))
    }

    /// The named connection of `datasource`, as it is named and in full. It must have one of these schemes.
    fn named(&self, block: Block, schemes: &[&str]) -> Result<Option<(Endpoint, Endpoint)>> {
        let Some(name) = block.filled(DATASOURCE)? else { return Ok(None) };
        let named = Endpoint::new(graphferry_job::escape(name));
        let mut address = block.blame(DATASOURCE, Resolver(self).locate(&named, &self.folder))?;
        if !schemes.contains(&address.scheme.as_str()) || name.contains(':') {
            let help = format!(
                "add `{name}: {{url: '{}://…'}}` to ~/.config/graphferry/connections.yaml, or to the file that \
                 GRAPHFERRY_CONNECTIONS names",
                schemes[0]
            );
            return block.refuse(DATASOURCE, format!("there is no {}:// connection called `{name}`", schemes[0]), help);
        }
        let scheme = format!("{}{}", address.scheme, if address.tls { "+s" } else { "" });
        let mut whole = stores::server(&scheme, &address.host, &address.path)?;
        let password = address.password.map(|password| ("password".to_owned(), password.expose_secret().to_owned()));
        let login = address.user.map(|user| ("user".to_owned(), user)).into_iter().chain(password);
        for (name, value) in address.options.take_prefixed("").into_iter().chain(login) {
            whole = whole.with(&name, value);
        }
        Ok(Some((named, whole)))
    }

    /// The server that `datasource` names.
    pub fn datasource(&mut self, block: Block, schemes: &[&str]) -> Result<Option<Endpoint>> {
        self.has_server = true;
        Ok(self.named(block, schemes)?.map(|(named, _)| named))
    }

    pub fn gdb(&mut self, block: Block) -> Result<Endpoint> {
        if let Some(named) = self.datasource(block, &["gdb", "gremlin", "neptune", "janusgraph", "cosmos"])? {
            return Ok(named);
        }
        let host = format!("{}:{}", block.need("host", Block::filled)?, block.count::<u16>("port")?.unwrap_or(8182));
        let (user, password) = (block.need("username", Block::text)?, block.need("password", Block::text)?);
        Ok(stores::login(block.blame("host", stores::server("gdb", &host, ""))?, Some(user), Some(password)))
    }

    /// A database by one of its JDBC URLs, which is in `connection`.
    pub fn jdbc(&mut self, block: Block, connection: Block, url: &str) -> Result<Endpoint> {
        let store = stores::jdbc(url, block.text("username")?, block.text("password")?);
        let store = connection.blame("jdbcUrl", store)?;
        self.ignored.extend(store.ignored.iter().map(|name| format!("jdbcUrl?{name}")));
        Ok(store.endpoint)
    }

    /// A path on HDFS.
    pub fn hdfs(&self, block: Block, path: &str) -> Result<Endpoint> {
        if let Some((_, root)) = self.named(block, &["hdfs"])? {
            return below(root, path);
        }
        let mut conf = block.whole("hadoopConfig").map(stores::properties).unwrap_or_default();
        conf.insert("fs.defaultFS".to_owned(), block.need("defaultFS", Block::filled)?.to_owned());
        let mut endpoint = block.blame("defaultFS", stores::hadoop(path, &conf))?;
        if let Some(user) = block.filled("hdfsUsername")? {
            endpoint = endpoint.with("user", user);
        }
        if block.flag("haveKerberos")? == Some(true) {
            endpoint = endpoint
                .with("principal", block.need("kerberosPrincipal", Block::filled)?)
                .with("keytab", block.need("kerberosKeytabFilePath", Block::filled)?);
        }
        Ok(endpoint)
    }

    /// A path in a bucket of OSS.
    pub fn oss(&self, block: Block, path: &str) -> Result<Endpoint> {
        block.forbid(&["proxyHost"], "set HTTPS_PROXY")?;
        block.forbid(&["cname"], "give the region's own `endpoint`")?;
        if let Some((_, root)) = self.named(block, &["oss", "s3"])? {
            return below(root, path);
        }
        let bucket = stores::server("oss", block.need("bucket", Block::filled)?, "");
        let root = block
            .blame("bucket", bucket)?
            .with("endpoint", block.need("endpoint", Block::filled)?)
            .with("access_key", block.need("accessId", Block::filled)?)
            .with("secret_key", block.need("accessKey", Block::filled)?);
        below(root, path)
    }
}

fn below(root: Endpoint, path: &str) -> Result<Endpoint> {
    let encoded = stores::server("", "", path.trim_start_matches('/'))?.url;
    Ok(Endpoint { url: format!("{}{}", root.url.trim_end_matches('/'), encoded.trim_start_matches("://")), ..root })
}

/// Adds the statements that each of a database's connections starts with.
pub fn with_session(endpoint: Endpoint, block: Block) -> Result<Endpoint> {
    let given = block.texts("session")?.into_iter().map(|statement| statement.trim().trim_end_matches(';'));
    let own = endpoint.options.get("session").cloned();
    let all: Vec<_> = own.as_deref().into_iter().chain(given).filter(|statement| !statement.is_empty()).collect();
    Ok(if all.is_empty() { endpoint } else { endpoint.with("session", all.join("; ")) })
}

/// A name without the quotes of SQL, unless it is something else than a name.
pub fn plain_name(sql: &str) -> Option<String> {
    let part = |part: &str| {
        let quoted = ['`', '"']
            .into_iter()
            .find_map(|mark| part.strip_prefix(mark)?.strip_suffix(mark).filter(|inside| !inside.contains(mark)));
        let is_word = part.starts_with(|first: char| !first.is_ascii_digit())
            && part.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'));
        quoted.or(is_word.then_some(part)).map(str::to_owned)
    };
    Some(sql.trim().split('.').map(part).collect::<Option<Vec<_>>>()?.join("."))
}
