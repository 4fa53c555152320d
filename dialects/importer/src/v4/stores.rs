//! The remote blocks of a source.

use graphferry_dialect::Block;
use graphferry_job::Endpoint;
use graphferry_model::{Place, Result};

use crate::endpoints::{self, hosts, with_options};
use crate::values;

const KEYS: [(&str, &str); 2] = [("access_key", "accessKeyID"), ("secret_key", "accessKeySecret")];

/// The first block that a source has, in the order that the tool looks.
pub fn remote(source: Block, environment: &dyn Fn(&str) -> Option<String>) -> Result<Option<(Endpoint, Place)>> {
    for key in ["s3", "oss", "ftp", "sftp", "hdfs", "gcs"] {
        let Some(block) = source.block(key)? else { continue };
        let endpoint = match key {
            "s3" => s3(block),
            "oss" => oss(block),
            "ftp" => server("ftp", block),
            "sftp" => sftp(block),
            "hdfs" => hdfs(block, environment),
            _ => gcs(block),
        };
        return Ok(Some((endpoint?, source.place(key))));
    }
    Ok(None)
}

fn object(scheme: &str, block: Block) -> Result<Endpoint> {
    let endpoint = endpoints::remote(scheme, &block.need("bucket", hosts)?, values::needed(block, "key")?);
    with_options(endpoint, block, &[("endpoint", "endpoint")])
}

fn s3(block: Block) -> Result<Endpoint> {
    with_options(object("s3", block)?, block, &[KEYS[0], KEYS[1], ("region", "region"), ("session_token", "token")])
}

fn oss(block: Block) -> Result<Endpoint> {
    with_options(object("oss", block)?, block, &KEYS)
}

fn gcs(block: Block) -> Result<Endpoint> {
    let mut endpoint = object("gs", block)?;
    if let Some(url) = endpoint.options.get_mut("endpoint") {
        // Google's client wants the path of its JSON interface there.
        url.truncate(url.trim_end_matches('/').trim_end_matches("/storage/v1").len());
    }
    Ok(if let Some(file) = values::word(block, "credentialsFile")? {
        endpoint.with("credentials_file", std::path::absolute(file)?.display())
    } else if let Some(key) = values::word(block, "credentialsJSON")? {
        endpoint.with("secret_key", key)
    } else if values::is_on(block, "withoutAuthentication")? {
        endpoint.with("anonymous", true)
    } else {
        endpoint
    })
}

fn server(scheme: &str, block: Block) -> Result<Endpoint> {
    let port = block.number::<u16>("port")?.map(|port| format!(":{port}")).unwrap_or_default();
    let path = values::needed(block, "path")?;
    let path = if path.starts_with('/') { path.to_owned() } else { format!("~/{}", path.trim_start_matches("./")) };
    let endpoint = endpoints::remote(scheme, &(block.need("host", hosts)? + &port), &path);
    with_options(endpoint, block, &[("user", "user"), ("password", "password")])
}

fn sftp(block: Block) -> Result<Endpoint> {
    let endpoint = with_options(server("sftp", block)?, block, &[("key_password", "passphrase")])?;
    match values::word(block, "keyData")? {
        Some(key) => Ok(endpoint.with("secret_key", key)),
        None => with_file(endpoint, "key_file", block, "keyFile"),
    }
}

fn hdfs(block: Block, environment: &dyn Fn(&str) -> Option<String>) -> Result<Endpoint> {
    let path = endpoints::pattern(values::needed(block, "path")?);
    let endpoint = endpoints::remote("hdfs", &hosts(block, "address")?.unwrap_or_default(), &path);
    if values::word(block, "servicePrincipalName")?.is_none() {
        return with_options(endpoint, block, &[("user", "user")]);
    }
    if values::word(block, "password")?.is_some() {
        let help = "give a `keyTabFile`, or run `kinit` first";
        return block.refuse("password", "graphferry cannot log in to Kerberos with a password", help);
    }
    let configured = environment("KRB5_CONFIG").unwrap_or_else(|| "/etc/krb5.conf".to_owned());
    if values::word(block, "krb5ConfigFile")?.is_some_and(|file| file != configured) {
        let message = "graphferry takes Kerberos's settings from the environment";
        return block.refuse("krb5ConfigFile", message, "set KRB5_CONFIG to this path");
    }
    let endpoint = endpoint.with("hadoop_conf", "hadoop.security.authentication=kerberos");
    match values::word(block, "keyTabFile")? {
        Some(_) => with_file(endpoint.with("principal", values::needed(block, "user")?), "keytab", block, "keyTabFile"),
        None => with_file(endpoint, "ticket_cache", block, "ccacheFile"),
    }
}

/// Unlike a source's `path`, these start from the current folder.
fn with_file(endpoint: Endpoint, option: &str, block: Block, key: &str) -> Result<Endpoint> {
    let Some(file) = values::word(block, key)? else { return Ok(endpoint) };
    Ok(endpoint.with(option, std::path::absolute(file)?.display()))
}
