//! What a `hive://` address says.

use std::time::Duration;

use graphferry_connector::{Address, Context, Options};
use graphferry_model::{Error, Result};
use graphferry_net::{Host, Tls};

use crate::clock::Clock;

const DEFAULT_PORT: u16 = 9083;

pub struct Settings {
    pub hosts: Vec<Host>,
    pub tls: Option<Tls>,
    /// Who reads, for the metastore and for HDFS.
    pub user: Option<String>,
    pub timeout: Duration,
    /// The database of the names that give none.
    pub database: String,
    /// The tables that the address stands for; none for all of the database.
    pub tables: Vec<String>,
    /// The only partitions to read, each as some `key=value` pairs.
    pub partitions: Vec<Vec<(String, String)>>,
    pub ignore_missing: bool,
    pub clock: Clock,
    /// The options of the stores that hold the files.
    pub stores: Options,
}

impl Settings {
    pub fn new(mut address: Address, context: &Context) -> Result<Self> {
        let form = "write hive://HOST:9083/DATABASE, or hive://HOST:9083/DATABASE/TABLE";
        let hosts = Host::parse_list(&address.host, DEFAULT_PORT)
            .ok_or_else(|| Error::usage("this address names no metastore").help(form))?;
        if address.password.is_some() {
            return Err(Error::usage("a metastore takes no password").help("name the metastore, not HiveServer2"));
        }
        let path = address.path.trim_matches('/').to_lowercase();
        let (database, table) = path.split_once(['/', '.']).unwrap_or((&path, ""));
        let tls = Tls::take(&mut address, &context.base_dir)?;
        let options = &mut address.options;
        let tables = match options.take::<String>("tables")? {
            Some(_) if !table.is_empty() => {
                return Err(Error::usage("name tables in the path or in `tables`, not both"));
            }
            listed => items(listed.as_deref().unwrap_or(table)).map(str::to_lowercase).collect(),
        };
        let partitions = options.take::<String>("partitions")?.unwrap_or_default();
        let mut settings = Self {
            hosts,
            tls,
            user: address.user,
            timeout: options.take_seconds("metastore_timeout")?.unwrap_or(Duration::from_secs(120)),
            database: if database.is_empty() { "default" } else { database }.to_owned(),
            tables,
            partitions: items(&partitions).map(pairs).collect::<Result<_>>()?,
            ignore_missing: options.take("ignore_missing")?.unwrap_or(false),
            clock: Clock { zone: options.take("timezone")?, calendar: options.take("calendar")? },
            stores: Options::default(),
        };
        // No table is on a web server, and `query` would be taken for SQL.
        for name in graphferry_stores::REFERENCE.names().filter(|name| !name.ends_with("query")) {
            options.take::<String>(name)?.into_iter().for_each(|value| settings.stores.set(name, value));
        }
        address.options.finish().map(|()| settings)
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn pairs(partition: &str) -> Result<Vec<(String, String)>> {
    let pair =
        |pair: &str| pair.split_once('=').map(|(key, value)| (key.to_lowercase(), crate::table::unescape(value)));
    partition.split('/').map(pair).collect::<Option<_>>().ok_or_else(|| {
        Error::usage(format!("option `partitions` cannot hold `{partition}`"))
            .help("write KEY=VALUE/KEY=VALUE, with commas between partitions")
    })
}
