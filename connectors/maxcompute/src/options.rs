//! What an address says.

use std::time::Duration;

use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};
use graphferry_net::{Host, Tls};

use crate::partitions::Pattern;
use crate::wire::Account;

const EXAMPLE: &str = "maxcompute+s://ACCESS_ID@service.REGION.maxcompute.aliyun.com/PROJECT/TABLE";

/// The way to a project.
pub struct Location {
    pub host: Host,
    /// What comes before each resource on that host.
    pub api_path: String,
    /// The Tunnel service, unless the project is to name it.
    pub tunnel: Option<Host>,
    pub tls: Option<Tls>,
    pub account: Account,
    pub project: String,
    pub schema: Option<String>,
    pub quota: Option<String>,
    pub compress: bool,
    pub timeout: Duration,
}

/// What to read there.
pub struct Scope {
    pub table: Option<String>,
    /// With none, all.
    pub partitions: Vec<Pattern>,
    /// A pattern that matches no partition is no mistake.
    pub allows_no_partition: bool,
    pub columns: Option<Vec<String>>,
    /// Timestamps keep their nanoseconds, and lose most of their range.
    pub nanos: bool,
    pub split_rows: Option<std::num::NonZeroU64>,
    /// Queries are in the SQL of Hive and Spark.
    pub takes_hive_sql: bool,
}

pub fn parse(mut address: Address, context: &Context) -> Result<(Location, Scope)> {
    let malformed = |what: &str| Error::usage(format!("this address {what}")).help(format!("write {EXAMPLE}"));
    let port = if address.tls { 443 } else { 80 };
    let host = Host::parse(&address.host, port).ok_or_else(|| malformed("does not name one host"))?;
    let path = address.path.trim_matches('/').to_owned();
    let (project, table) = match path.split('/').collect::<Vec<_>>()[..] {
        [""] | [_, _, _, ..] | [] => return Err(malformed("must end in /PROJECT or /PROJECT/TABLE")),
        [project] => (project, None),
        [project, table] => (project, Some(table)),
    };
    let (Some(id), Some(secret)) = (address.user.take(), address.password.take()) else {
        return Err(malformed("has no AccessKey ID"));
    };
    let tls = Tls::take(&mut address, &context.base_dir)?;
    let options = &mut address.options;
    let account = Account { id, secret, token: options.take_secret("security_token"), region: options.take("region")? };
    let tunnel = options.take::<String>("tunnel")?.map(|text| {
        let help = "write HOST or HOST:PORT; it has TLS if the address does";
        Host::parse(&text, port).ok_or_else(|| Error::usage(format!("option `tunnel` cannot be `{text}`")).help(help))
    });
    let api_path = options.take("api_path")?.unwrap_or_else(|| "api".to_owned());
    let location = Location {
        host,
        api_path: api_path.split('/').filter(|step| !step.is_empty()).flat_map(|step| ["/", step]).collect(),
        tunnel: tunnel.transpose()?,
        tls,
        account,
        project: checked_name("project", project)?,
        schema: options.take::<String>("schema")?.map(|name| checked_name("schema", &name)).transpose()?,
        quota: options.take("quota")?,
        compress: options.take("compress")?.unwrap_or(true),
        timeout: options.take_seconds("timeout")?.unwrap_or(Duration::from_secs(300)),
    };
    let partitions: Option<String> = options.take("partition")?;
    let columns: Option<String> = options.take("columns")?;
    let scope = Scope {
        table: table.map(str::to_owned),
        partitions: partitions.iter().flat_map(|list| list.split(';')).map(Pattern::parse).collect::<Result<_>>()?,
        allows_no_partition: options.take("allow_no_partition")?.unwrap_or(false),
        columns: columns.map(|list| list.split(',').map(|name| name.trim().to_owned()).collect()),
        nanos: options.take("nanos")?.unwrap_or(false),
        split_rows: options.take("split_rows")?,
        takes_hive_sql: match options.take::<String>("sql")?.as_deref() {
            None => false,
            Some("hive") => true,
            Some(_) => return Err(Error::usage("option `sql` can only be `hive`")),
        },
    };
    address.options.finish().map(|()| (location, scope))
}

/// A name that can go into a path as it is.
pub fn checked_name(what: &str, name: &str) -> Result<String> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')) {
        return Err(Error::usage(format!("`{name}` cannot name a {what}, which takes letters, digits and `_`")));
    }
    Ok(name.to_owned())
}
