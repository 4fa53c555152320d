//! Stores as Java programs name them, as endpoints. Errors have no place, and quote no address.

use std::collections::BTreeMap;
use std::path::Path;

use graphferry_job::tree::{Node, Value};
use graphferry_job::{Endpoint, JobFile, escape};
use graphferry_model::{Error, Result};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What a URL's path cannot hold as it is. Wildcards mean the same once they are decoded.
const IN_PATH: &AsciiSet = &CONTROLS.add(b'%').add(b'@').add(b'?').add(b'$');

/// Settings by their dotted names, such as `fs.s3a.endpoint`.
pub type Properties = BTreeMap<String, String>;

/// An endpoint, and the names of the settings that had no effect on it.
#[derive(Debug)]
pub struct Store {
    /// Where it is.
    pub endpoint: Endpoint,
    /// For [`Translation::ignored`](crate::Translation::ignored).
    pub ignored: Vec<String>,
}

/// The single values in a block, with the keys of nested blocks joined by dots.
pub fn properties(block: &Node) -> Properties {
    let mut found = Properties::new();
    for entry in block.entries() {
        match &entry.node.value {
            Value::Text { text, .. } if !entry.node.is_null() => found.extend([(entry.key.clone(), text.clone())]),
            _ => {
                found.extend(properties(&entry.node).into_iter().map(|(key, it)| (format!("{}.{key}", entry.key), it)))
            }
        }
    }
    found
}

/// The settings in one of Hadoop's XML files, such as `core-site.xml`.
pub fn site(path: &Path) -> Result<Properties> {
    #[derive(serde::Deserialize)]
    struct Configuration {
        #[serde(default)]
        property: Vec<Property>,
    }
    #[derive(serde::Deserialize)]
    struct Property {
        name: String,
        #[serde(default)]
        value: String,
    }
    let file = JobFile::read(path)?;
    let Configuration { property } = quick_xml::de::from_str(file.text())
        .map_err(|_| Error::usage(format!("{} is not XML with Hadoop's settings", path.display())))?;
    Ok(property.into_iter().map(|it| (it.name.trim().to_owned(), it.value.trim().to_owned())).collect())
}

/// `scheme://hosts/path`, in which neither part can be taken for another.
pub fn server(scheme: &str, hosts: &str, path: &str) -> Result<Endpoint> {
    let hosts: Vec<_> = hosts.split(',').map(str::trim).collect();
    if !hosts.concat().chars().all(|c| c.is_alphanumeric() || "._-:[]".contains(c)) {
        return Err(Error::usage("this is not a server's address").help("write HOST or HOST:PORT"));
    }
    Ok(Endpoint::new(format!("{scheme}://{}/{}", hosts.join(","), utf8_percent_encode(path, IN_PATH))))
}

/// The endpoint with a login. As in Java, a user with no password has an empty one.
pub fn login(endpoint: Endpoint, user: Option<&str>, password: Option<&str>) -> Endpoint {
    match user.filter(|user| !user.is_empty()) {
        Some(user) => endpoint.with("user", user).with("password", password.unwrap_or_default()),
        None => endpoint,
    }
}

/// A local path, from the working folder.
fn local(path: &str) -> Result<String> {
    let path =
        std::path::absolute(path).map_err(|_| Error::usage("the path is empty").help("name a file or folder"))?;
    Ok(escape(&path.to_string_lossy()))
}

/// A JDBC URL of PostgreSQL, MySQL, MariaDB, ClickHouse or SQLite. A login in the URL serves if none is given.
pub fn jdbc(url: &str, user: Option<&str>, password: Option<&str>) -> Result<Store> {
    let (url, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let mut given: Properties = pairs.map(|(name, value)| (name.to_lowercase(), decode(value))).collect();
    let (driver, rest) = url.strip_prefix("jdbc:").and_then(|rest| rest.split_once(':')).unwrap_or_default();
    let scheme = match driver.to_lowercase().as_str() {
        "postgresql" => "postgres",
        "mysql" | "mariadb" => "mysql",
        "clickhouse" | "ch" => "clickhouse",
        "sqlite" => {
            let endpoint = Endpoint::new(format!("sqlite:{}", local(rest.trim_start_matches("file:"))?));
            return Ok(Store { endpoint, ignored: given.into_keys().collect() });
        }
        other => {
            let message = match other {
                "" => "this is not a JDBC URL".to_owned(),
                _ => format!("graphferry has no connector for `jdbc:{other}`"),
            };
            let help = "it has jdbc:postgresql, mysql, mariadb, clickhouse and sqlite; move other data through files";
            return Err(Error::usage(message).help(help));
        }
    };
    let mut tls = rest.starts_with("https:");
    let (hosts, database) = match rest.split_once("//") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("localhost", rest),
    };
    for name in ["ssl", "usessl", "requiressl", "sslmode"] {
        let value = given.remove(name).unwrap_or_default().to_lowercase();
        tls |= ["true", "require", "verify", "trust"].iter().any(|word| value.starts_with(word));
    }
    let endpoint = server(&format!("{scheme}{}", if tls { "+s" } else { "" }), hosts, &decode(database))?;
    let (named, its_password) = (given.remove("user"), given.remove("password"));
    let user = user.filter(|user| !user.is_empty()).or(named.as_deref());
    let mut endpoint = login(endpoint, user, password.filter(|it| !it.is_empty()).or(its_password.as_deref()));
    let mut ignored = Vec::new();
    for (name, value) in given {
        endpoint = match (scheme, name.as_str()) {
            (_, "sslrootcert" | "serversslcert") if tls => endpoint.with("ca_file", value),
            ("postgres", "currentschema") => endpoint.with("schema", value),
            ("mysql", "sessionvariables") => endpoint.with("session", format!("SET {value}")),
            ("mysql", "zerodatetimebehavior") if value.to_lowercase().ends_with("null") => {
                endpoint.with("zero_dates", "null")
            }
            _ => {
                ignored.push(name);
                endpoint
            }
        };
    }
    Ok(Store { endpoint, ignored })
}

/// A path or URI as Hadoop takes it. `conf` has Hadoop's settings, such as `fs.defaultFS` and `fs.s3a.access.key`.
pub fn hadoop(path: &str, conf: &Properties) -> Result<Endpoint> {
    let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    let Some((scheme, rest)) = path.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) else {
        return match conf.get("fs.defaultFS").filter(|root| root.contains("://") && !root.starts_with("file:")) {
            Some(root) => {
                let mut conf = conf.clone();
                conf.remove("fs.defaultFS");
                hadoop(&format!("{}/{}", root.strip_suffix('/').unwrap_or(root), path.trim_start_matches('/')), &conf)
            }
            None => local(path).map(Endpoint::new),
        };
    };
    let (host, path) = rest.strip_prefix('/').map_or(("", rest), |rest| rest.split_once('/').unwrap_or((rest, "")));
    let with = |endpoint: Endpoint, options: &[(&str, &str)]| {
        let given = options.iter().filter_map(|(ours, theirs)| Some((ours, conf.get(*theirs)?)));
        given.filter(|(_, value)| !value.is_empty()).fold(endpoint, |it, (name, value)| it.with(name, value))
    };
    match scheme.to_lowercase().as_str() {
        // `file://data/a.csv` can only be meant as a relative path.
        "file" if !matches!(host, "" | "localhost") => local(&rest[1..]).map(Endpoint::new),
        "file" => local(&format!("/{path}")).map(Endpoint::new),
        "hdfs" => {
            let default = conf.get("fs.defaultFS").and_then(|root| root.strip_prefix("hdfs://")).unwrap_or_default();
            let endpoint = server("hdfs", if host.is_empty() { default.trim_end_matches('/') } else { host }, path)?;
            let settings = conf.iter().filter(|(name, _)| name.starts_with("dfs."));
            let settings: Vec<_> = settings.map(|(name, value)| format!("{name}={value}")).collect();
            Ok(if settings.is_empty() { endpoint } else { endpoint.with("hadoop_conf", settings.join(";")) })
        }
        "s3" | "s3a" | "s3n" => {
            let options = [
                ("endpoint", "fs.s3a.endpoint"),
                ("region", "fs.s3a.endpoint.region"),
                ("access_key", "fs.s3a.access.key"),
                ("secret_key", "fs.s3a.secret.key"),
                ("session_token", "fs.s3a.session.token"),
            ];
            let mut endpoint = with(server("s3", host, path)?, &options);
            if conf.get("fs.s3a.connection.ssl.enabled").is_some_and(|on| on.eq_ignore_ascii_case("false"))
                && let Some(url) = endpoint.options.get_mut("endpoint").filter(|url| !url.contains("://"))
            {
                url.insert_str(0, "http://");
            }
            let anonymous = conf.get("fs.s3a.aws.credentials.provider").is_some_and(|it| it.contains("Anonymous"));
            Ok(if anonymous { endpoint.with("anonymous", true) } else { endpoint })
        }
        "oss" => {
            let options = [
                ("endpoint", "fs.oss.endpoint"),
                ("access_key", "fs.oss.accessKeyId"),
                ("secret_key", "fs.oss.accessKeySecret"),
                ("session_token", "fs.oss.securityToken"),
            ];
            Ok(with(server("oss", host, path)?, &options))
        }
        "gs" => {
            let options = [
                ("credentials_file", "google.cloud.auth.service.account.json.keyfile"),
                ("credentials_file", "fs.gs.auth.service.account.json.keyfile"),
            ];
            Ok(with(server("gs", host, path)?, &options))
        }
        other => Err(Error::usage(format!("graphferry has no connector for `{other}://`"))
            .help("it has local files, hdfs://, s3a://, oss:// and gs://")),
    }
}

/// Kafka's `bootstrap.servers`, topics with commas between, and the properties of its Java client.
pub fn kafka(servers: &str, topics: &str, properties: &Properties) -> Result<Store> {
    let mut given = properties.clone();
    let protocol = given.remove("security.protocol").unwrap_or_default().to_uppercase();
    let servers: Vec<_> = servers.split(',').filter_map(|server| server.rsplit("://").next()).collect();
    let scheme = if protocol.ends_with("SSL") { "kafka+s" } else { "kafka" };
    let mut endpoint = server(scheme, &servers.join(","), &topics.replace(' ', ""))?;
    if protocol.starts_with("SASL") {
        let mechanism = given.remove("sasl.mechanism").unwrap_or("gssapi".to_owned()).to_lowercase();
        if !["plain", "scram-sha-256", "scram-sha-512"].contains(&mechanism.as_str()) {
            return Err(Error::usage(format!("the SASL mechanism `{mechanism}` is not supported"))
                .help("use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"));
        }
        let jaas = given.remove("sasl.jaas.config").unwrap_or_default();
        let Some(user) = jaas_value(&jaas, "username") else {
            return Err(
                Error::usage("Kafka's login is missing").help("give `sasl.jaas.config` a username and password")
            );
        };
        endpoint = login(endpoint, Some(&user), jaas_value(&jaas, "password").as_deref()).with("sasl", mechanism);
    }
    let is_pem =
        |store: &str| properties.get(&format!("ssl.{store}.type")).is_some_and(|it| it.eq_ignore_ascii_case("pem"));
    let mut ignored = Vec::new();
    for (name, value) in given {
        endpoint = match name.as_str() {
            "ssl.truststore.location" if is_pem("truststore") => endpoint.with("ca_file", value),
            "ssl.keystore.location" if is_pem("keystore") => {
                endpoint.with("client_cert_file", &value).with("client_key_file", value)
            }
            "ssl.truststore.location" | "ssl.keystore.location" if scheme == "kafka+s" => {
                return Err(Error::usage(format!("`{name}` names a Java key store, which graphferry cannot read"))
                    .help(format!("export it as PEM, and set `{}` to PEM", name.replace("location", "type"))));
            }
            "client.id" | "client.rack" | "isolation.level" | "compression.type" => {
                endpoint.with(&format!("kafka.{name}"), value)
            }
            _ => {
                ignored.push(name);
                endpoint
            }
        };
    }
    Ok(Store { endpoint, ignored })
}

/// A value in `Module required username="a" password='b';`.
fn jaas_value(jaas: &str, name: &str) -> Option<String> {
    let mut rest = jaas;
    loop {
        let (before, after) = rest.split_once('=')?;
        let after = after.trim_start();
        let quote = after.chars().next().filter(|c| matches!(c, '"' | '\''));
        let mut chars = after[quote.map_or(0, char::len_utf8)..].chars();
        let mut value = String::new();
        while let Some(c) = chars.next().filter(|&c| quote.map_or(c != ';' && !c.is_whitespace(), |quote| c != quote)) {
            value.extend(if c == '\\' { chars.next() } else { Some(c) });
        }
        if before.split_whitespace().next_back() == Some(name) {
            return Some(value);
        }
        rest = chars.as_str();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(Endpoint { url, options }: Endpoint) -> String {
        options.iter().fold(url, |text, (name, value)| format!("{text} {name}={value}"))
    }

    fn given(pairs: &[(&str, &str)]) -> Properties {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn reads_jdbc_urls() {
        for (url, expected) in [
            ("jdbc:postgresql://db/shop?ssl=true&currentSchema=s", "postgres+s://db/shop schema=s"),
            ("jdbc:postgresql:shop?user=etl&password=a%26b", "postgres://localhost/shop password=a&b user=etl"),
            (
                "jdbc:mysql://db:3306?useSSL=false&zeroDateTimeBehavior=CONVERT_TO_NULL",
                "mysql://db:3306/ zero_dates=null",
            ),
            ("jdbc:ch:https://a,b/shop", "clickhouse+s://a,b/shop"),
            ("jdbc:sqlite:/data/shop.db", "sqlite:/data/shop.db"),
        ] {
            assert_eq!(shown(jdbc(url, None, None).unwrap().endpoint), expected);
        }
        let store = jdbc("jdbc:mysql://db/shop?useUnicode=true", Some("etl"), Some("${x}")).unwrap();
        assert_eq!(shown(store.endpoint), "mysql://db/shop password=$${x} user=etl");
        assert_eq!(store.ignored, ["useunicode"]);
        for url in ["jdbc:oracle:thin:etl/hidden@db:1521:x", "jdbc:mysql://etl:hidden@db/shop", "hidden"] {
            assert!(!jdbc(url, None, None).unwrap_err().message.contains("hidden"));
        }
    }

    #[test]
    fn reads_hadoop_paths() {
        let conf = given(&[
            ("fs.defaultFS", "hdfs://nn:8020/"),
            ("fs.s3a.endpoint", "minio:9000"),
            ("fs.s3a.connection.ssl.enabled", "false"),
            ("fs.s3a.secret.key", "k"),
        ]);
        for (path, expected) in [
            ("/a/*.csv", "hdfs://nn:8020/a/*.csv"),
            ("hdfs:///a@b%", "hdfs://nn:8020/a%40b%25"),
            ("file:/a b", "/a b"),
            ("file:///a", "/a"),
            ("s3a://lake/a", "s3://lake/a endpoint=http://minio:9000 secret_key=k"),
        ] {
            assert_eq!(shown(hadoop(path, &conf).unwrap()), expected);
        }
        assert!(hadoop("a.csv", &Properties::new()).unwrap().url.starts_with('/'));
        assert!(hadoop("abfs://a/b", &conf).is_err());
    }

    #[test]
    fn stays_within_its_own_part_of_an_address() {
        for hosts in ["a/b", "user@a", "a?x=1", "${HOST}", "a b"] {
            assert!(server("mysql", hosts, "shop").is_err(), "{hosts}");
        }
        assert_eq!(server("mysql", "a, [::1]:1", "b?c@${d}").unwrap().url, "mysql://a,[::1]:1/b%3Fc%40%24{d}");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn never_panics(text in r#"(jdbc:|mysql:|sqlite:|file:|hdfs:|s3a:|//|username=|[/?&=:@%,;é"' \\a]){0,10}"#) {
            let conf = given(&[("fs.defaultFS", &text), ("sasl.jaas.config", &text)]);
            let login = given(&[("security.protocol", "SASL_SSL"), ("sasl.mechanism", "PLAIN"), ("sasl.jaas.config", &text)]);
            let stores = [jdbc(&text, None, None), kafka(&text, &text, &login)].map(|store| store.map(|it| it.endpoint));
            for endpoint in stores.into_iter().chain([hadoop(&text, &conf), hadoop("a", &conf)]).flatten() {
                proptest::prop_assert!(!endpoint.is_empty());
            }
        }
    }

    #[test]
    fn reads_kafka_properties() {
        let jaas = r#"PlainLoginModule required password = "a\" username=b;" username=etl;"#;
        let mut properties = given(&[("security.protocol", "SASL_SSL"), ("sasl.jaas.config", jaas), ("acks", "1")]);
        assert!(kafka("a", "t", &properties).unwrap_err().message.contains("gssapi"));
        properties.extend(given(&[("sasl.mechanism", "PLAIN")]));
        let store = kafka("SASL_SSL://a:1, b:2", "t, u", &properties).unwrap();
        assert_eq!(shown(store.endpoint), "kafka+s://a:1,b:2/t,u password=a\" username=b; sasl=plain user=etl");
        assert_eq!(store.ignored, ["acks"]);
        let own = given(&[("security.protocol", "SSL"), ("ssl.keystore.type", "PEM"), ("ssl.keystore.location", "k")]);
        assert_eq!(
            shown(kafka("a", "t", &own).unwrap().endpoint),
            "kafka+s://a/t client_cert_file=k client_key_file=k"
        );
    }
}
