//! What Spark would tell the tool: its settings, and those of Hadoop and Hive.

use std::path::{Path, PathBuf};

use graphferry_dialect::stores::{self, Properties};
use graphferry_dialect::{Block, Request};
use graphferry_job::{Endpoint, JobFile};
use graphferry_model::{Error, Result};

use crate::absolute;
use crate::flags::{self, CLUSTER_OPTIONS, SETTING_OPTIONS};

/// The starts of the settings that can have an effect here.
const USED: [&str; 7] = [
    "spark.hadoop.",
    "spark.hive.metastore.uris",
    "spark.files",
    "spark.kerberos.",
    "spark.sql.session.timeZone",
    "spark.driver.extraJavaOptions",
    "spark.executor.extraJavaOptions",
];

pub struct Spark {
    settings: Properties,
    hadoop: Properties,
    /// The folders on Spark's class path.
    folders: Vec<PathBuf>,
    user: Option<String>,
    /// The options and settings that have no effect.
    pub ignored: Vec<String>,
}

impl Spark {
    /// As in Spark, the job wins over the command line, and that over the files of settings.
    pub fn new(root: Block, request: &Request) -> Result<Self> {
        let Request { flags, environment, .. } = request;
        let values = |name: &str| flags.get_many::<String>(name).into_iter().flatten();
        let folder = |name: &str| environment(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let own = folder("SPARK_CONF_DIR").or_else(|| Some(folder("SPARK_HOME")?.join("conf")));
        let defaults = own.iter().map(|own| own.join("spark-defaults.conf")).find(|file| file.is_file());
        let defaults = values("properties-file").next_back().map(PathBuf::from).or(defaults);

        let mut given = Properties::new();
        for setting in values("conf") {
            let (name, value) = setting.split_once('=').ok_or_else(|| Error::usage("--conf takes NAME=VALUE"))?;
            given.insert(name.to_owned(), value.to_owned());
        }
        for (option, name) in SETTING_OPTIONS {
            given.extend(values(option).map(|value| (name.to_owned(), value.clone())));
        }
        let in_job = root.whole("spark").map(stores::properties).unwrap_or_default();
        given.extend(in_job.into_iter().map(|(name, value)| (format!("spark.{name}"), value)));

        let options = CLUSTER_OPTIONS.iter().filter(|name| flags.contains_id(name)).map(|name| format!("--{name}"));
        let unused = given.keys().filter(|name| !USED.iter().any(|start| name.starts_with(start)));
        let ignored = options.chain(unused.cloned()).collect();
        let mut settings = defaults.map(|path| read_settings(&path)).transpose()?.unwrap_or_default();
        settings.extend(given);
        let others = ["HADOOP_CONF_DIR", "YARN_CONF_DIR", "HIVE_CONF_DIR"].map(folder);
        let folders = own.into_iter().chain(others.into_iter().flatten()).collect();
        let user = environment("HADOOP_USER_NAME").or_else(|| environment("USER"));

        let mut spark = Self { settings, hadoop: Properties::new(), folders, user, ignored };
        for file in ["core-site.xml", "hive-site.xml"].map(|name| spark.file(name)).into_iter().flatten() {
            // HDFS reads its own settings from the folder.
            spark.hadoop.extend(stores::site(&file)?.into_iter().filter(|(name, _)| !name.starts_with("dfs.")));
        }
        for (name, value) in &spark.settings {
            let of_hive = || name.strip_prefix("spark.").filter(|name| name.starts_with("hive."));
            let name = name.strip_prefix("spark.hadoop.").or_else(of_hive);
            spark.hadoop.extend(name.map(|name| (name.to_owned(), value.clone())));
        }
        Ok(spark)
    }

    /// A local file that `--files` ships, or that is on the class path.
    fn file(&self, name: &str) -> Option<PathBuf> {
        let shipped = self.settings.get("spark.files").and_then(|files| flags::shipped(files, name));
        let beside = self.folders.iter().map(|folder| folder.join(name));
        shipped.map(PathBuf::from).into_iter().chain(beside).find(|file| file.is_file())
    }

    /// A path or URI. One with no scheme is on Hadoop's default file system, and starts from the user's home there.
    pub fn path(&self, path: &str) -> Result<Endpoint> {
        let is_on_hdfs = self.hadoop.get("fs.defaultFS").is_some_and(|root| root.starts_with("hdfs:"));
        let endpoint = match &self.user {
            _ if !is_on_hdfs || path.starts_with('/') || path.contains(":/") => stores::hadoop(path, &self.hadoop)?,
            Some(user) => stores::hadoop(&format!("/user/{user}/{path}"), &self.hadoop)?,
            None => return Err(Error::usage("this path has no home folder to start from").help("write it in full")),
        };
        if endpoint.url.starts_with("hdfs:") { self.with_hdfs(endpoint) } else { Ok(endpoint) }
    }

    fn with_hdfs(&self, mut endpoint: Endpoint) -> Result<Endpoint> {
        if let Some(file) = self.file("hdfs-site.xml") {
            endpoint = endpoint.with("conf_dir", absolute(file.with_file_name("."))?);
        }
        let setting = |name| self.settings.get(&format!("spark.kerberos.{name}"));
        if let Some((principal, keytab)) = setting("principal").zip(setting("keytab")) {
            endpoint = endpoint.with("principal", principal).with("keytab", absolute(keytab)?);
        }
        Ok(endpoint)
    }

    /// Hive's database `default`.
    pub fn hive(&self) -> Result<Endpoint> {
        let Some(uris) = self.hadoop.get("hive.metastore.uris").filter(|uris| !uris.trim().is_empty()) else {
            return Err(Error::usage("nothing names the service of Hive's metastore, whose database is not read").help(
                "add `--conf spark.hadoop.hive.metastore.uris=thrift://HOST:9083`, or ship hive-site.xml with `--files`",
            ));
        };
        let endpoint = self.with_hdfs(stores::server("hive", &uris.replace("thrift://", ""), "default")?)?;
        Ok(self
            .settings
            .get("spark.sql.session.timeZone")
            .into_iter()
            .fold(endpoint, |it, zone| it.with("timezone", zone)))
    }

    /// The login that Java's options give Kafka's client.
    pub fn kafka_login(&self) -> Result<Option<String>> {
        let options = ["driver", "executor"].map(|of| self.settings.get(&format!("spark.{of}.extraJavaOptions")));
        let mut words = options.into_iter().flatten().flat_map(|options| options.split_whitespace());
        let Some(name) = words.find_map(|word| word.strip_prefix("-Djava.security.auth.login.config=")) else {
            return Ok(None);
        };
        let file = JobFile::read(&self.file(name).unwrap_or_else(|| name.into()))?;
        Ok(file.text().split_once("KafkaClient").map(|(_, section)| section.to_owned()))
    }
}

/// Lines of `NAME VALUE` or `NAME=VALUE`.
fn read_settings(path: &Path) -> Result<Properties> {
    let is_between = |c: char| c == '=' || c.is_whitespace();
    let file = JobFile::read(path)?;
    let pairs = file.text().lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let pairs = pairs.filter_map(|line| line.split_once(is_between));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.trim_start_matches(is_between).to_owned())).collect())
}
