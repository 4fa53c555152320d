//! HDFS.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use graphferry_connector::{Address, Context};
use graphferry_model::{Error, ErrorKind, Result};
use graphferry_net::Host;
use hdfs_native::client::FileStatus;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::backend::{Backend, Found, Receiver, Stamp, Upload};
use crate::runtime::wait;

/// The name service that several NameNodes in a URL make.
const SERVICE: &str = "graphferry";
const PORT: u16 = 8020;
/// The client would wait for a NameNode without end.
const ANSWERING: Duration = Duration::from_secs(120);
const KEPT_OPEN: usize = 32;
/// About how long a DataNode takes to tell the NameNode of a block.
const REPORTING: Duration = Duration::from_millis(8);

pub struct Hdfs {
    /// A NameNode, a name service, or empty for Hadoop's `fs.defaultFS`.
    host: String,
    user: Option<String>,
    conf_dir: Option<String>,
    /// Over those in the folder; a later one wins.
    settings: Vec<(String, String)>,
    principal: Option<String>,
    keytab: Option<String>,
    ticket_cache: Option<String>,
    client: OnceCell<Client>,
    /// The latest first. Opening a file lists all of its blocks, which is too much to do for each range.
    opened: Mutex<VecDeque<Arc<Opened>>>,
}

struct Opened {
    path: PathBuf,
    /// What the path led to just afterwards.
    stamp: Option<Stamp>,
    file: FileReader,
}

impl Hdfs {
    pub fn new(address: &mut Address, context: &Context) -> Result<Self> {
        if address.password.is_some() {
            return Err(Error::usage("HDFS takes no password").help("run `kinit`, or give `principal` and `keytab`"));
        }
        let mut file = |name| match address.options.take::<PathBuf>(name)?.map(|file| context.base_dir.join(file)) {
            Some(file) if !file.exists() => {
                Err(Error::usage(format!("option `{name}`: there is no {}", file.display())))
            }
            file => Ok(file.map(|file| file.to_string_lossy().into_owned())),
        };
        let (conf_dir, keytab, ticket_cache) = (file("conf_dir")?, file("keytab")?, file("ticket_cache")?);
        let principal: Option<String> = address.options.take("principal")?;

        let defaults = [
            // By default it tries for minutes, during which a run cannot be stopped.
            ("dfs.client.failover.max.attempts", "4"),
            ("dfs.client.failover.sleep.max.millis", "100"),
            // Any value has it log in to those DataNodes of a secure cluster that demand it. They choose the level.
            ("dfs.data.transfer.protection", "privacy,integrity,authentication"),
        ];
        let mut settings = Vec::from(defaults.map(|(name, value)| (name.to_owned(), value.to_owned())));
        if principal.is_some() {
            settings.push(("hadoop.security.authentication".to_owned(), "kerberos".to_owned()));
        }
        let mut host = address.host.clone();
        if let Some(nodes) = Host::parse_list(&host, PORT).filter(|nodes| nodes.len() > 1) {
            let names: Vec<String> = (0..nodes.len()).map(|index| format!("nn{index}")).collect();
            settings.push((format!("dfs.ha.namenodes.{SERVICE}"), names.join(",")));
            let named = names.iter().zip(nodes);
            settings.extend(
                named.map(|(name, node)| (format!("dfs.namenode.rpc-address.{SERVICE}.{name}"), node.to_string())),
            );
            host = SERVICE.to_owned();
        }
        let given = address.options.take::<String>("hadoop_conf")?.unwrap_or_default();
        for setting in given.split([';', '\n']).filter(|setting| !setting.trim().is_empty()) {
            let (name, value) = (setting.split_once('='))
                .ok_or_else(|| Error::usage("option `hadoop_conf` takes NAME=VALUE, with `;` between several"))?;
            settings.push((name.trim().to_owned(), value.trim().to_owned()));
        }
        let (user, client, opened) = (address.user.clone(), OnceCell::new(), Mutex::default());
        Ok(Self { host, user, conf_dir, settings, principal, keytab, ticket_cache, client, opened })
    }

    /// Makes the client, which connects when it is used.
    async fn build(&self) -> Result<Client> {
        let build = |host: String| {
            let builder = ClientBuilder::new().with_url(format!("hdfs://{host}"));
            let builder = self.conf_dir.iter().fold(builder, ClientBuilder::with_config_dir);
            let builder = self.principal.iter().fold(builder, ClientBuilder::with_kerberos_principal);
            let builder = self.keytab.iter().fold(builder, ClientBuilder::with_kerberos_keytab);
            let builder = self.ticket_cache.iter().fold(builder, ClientBuilder::with_kerberos_cache);
            self.user.iter().fold(builder, ClientBuilder::with_user).with_config(self.settings.clone()).build_async()
        };
        match build(self.host.clone()).await {
            // It takes any name without a port for a name service.
            Err(HdfsError::InvalidArgument(said)) if said.contains("No NameNode") => {
                let Some(node) = Host::parse(&self.host, PORT).filter(|node| node.resolve().is_ok()) else {
                    return Err(Error::usage("it names neither a host nor a name service of Hadoop's settings")
                        .help("give the folder of hdfs-site.xml in HADOOP_CONF_DIR or the option `conf_dir`"));
                };
                build(node.to_string()).await.map_err(error)
            }
            client => client.map_err(error),
        }
    }

    /// Has the NameNode do some work with a path.
    fn at<T>(&self, path: &Path, work: impl AsyncFnOnce(&Client, &str) -> hdfs_native::Result<T>) -> Result<T> {
        let path = path.to_string_lossy();
        wait(async {
            let client = self.client.get_or_try_init(|| self.build()).await?;
            let answer = tokio::time::timeout(ANSWERING, work(client, &path)).await;
            answer.map_err(|_| Error::transient("the NameNode does not answer"))?.map_err(error)
        })
    }

    /// A file that had the same version before and after it was opened gives only that one, and is kept.
    fn open(&self, path: &Path, wanted: Option<&Stamp>) -> Result<Arc<Opened>> {
        let is_wanted = |opened: &Opened| wanted.is_some() && opened.stamp.as_ref() == wanted && opened.path == path;
        if let Some(opened) = self.opened.lock().iter().find(|opened| is_wanted(opened)) {
            return Ok(opened.clone());
        }
        let file = self.at(path, async |client, path| client.read(path).await)?;
        let stamp = if let Found::File(stamp) = self.find(path)? { Some(stamp) } else { None };
        let opened = Arc::new(Opened { path: path.to_owned(), stamp, file });
        if is_wanted(&opened) {
            let mut kept = self.opened.lock();
            kept.push_front(opened.clone());
            kept.truncate(KEPT_OPEN);
        }
        Ok(opened)
    }
}

fn found(status: &FileStatus) -> Found {
    let mark = format!("modified {}", status.modification_time);
    if status.isdir { Found::Folder } else { Found::File(Stamp { size: status.length as u64, mark }) }
}

/// `None` if there is no such path.
fn present<T>(outcome: hdfs_native::Result<T>) -> hdfs_native::Result<Option<T>> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(cause) if cause.to_string().contains("is not a directory") => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Backend for Hdfs {
    fn find(&self, path: &Path) -> Result<Found> {
        let status = self.at(path, async |client, path| present(client.get_file_info(path).await))?;
        Ok(status.as_ref().map_or(Found::Missing, found))
    }

    fn children(&self, folder: &Path) -> Result<Vec<(OsString, Option<Found>)>> {
        let entries = self.at(folder, async |client, folder| present(client.list_status(folder, false).await))?;
        // A file lists itself.
        let inside = entries.iter().flatten().filter(|entry| Path::new(&entry.path) != folder);
        Ok(inside.filter_map(|entry| Some((Path::new(&entry.path).file_name()?.into(), Some(found(entry))))).collect())
    }

    fn read(
        &self,
        path: &Path,
        range: Range<u64>,
        wanted: Option<&Stamp>,
        receiver: Receiver,
    ) -> Result<Option<Stamp>> {
        let opened = self.open(path, wanted)?;
        let file = &opened.file;
        // The client panics at a range that the file lacks.
        let [start, end] = [range.start, range.end].map(|offset| file.file_length().min(offset as usize));
        let outcome = wait(async {
            let mut packets = std::pin::pin!(file.read_range_stream(start, end - start));
            while let Some(bytes) = packets.try_next().await.map_err(error)? {
                receiver(&bytes)?;
            }
            Ok(opened.stamp.clone())
        });
        // Its blocks may have moved.
        outcome.inspect_err(|_| self.opened.lock().retain(|opened| opened.path != path))
    }

    fn create(&self, path: &Path, _: Option<u64>) -> Result<Box<dyn Upload>> {
        let options = WriteOptions::default().overwrite(true);
        Ok(Box::new(Some(self.at(path, async |client, path| client.create(path, options).await)?)))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.at(path, async |client, path| client.delete(path, false).await.map(drop))
    }

    fn remove_folder(&self, path: &Path) -> Result<()> {
        self.remove(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let from = from.to_string_lossy();
        self.at(to, async |client, to| {
            // What was private stays so.
            if let Some(old) = present(client.get_file_info(to).await)? {
                client.set_permission(&from, old.permission.into()).await?;
            }
            client.rename(&from, to, true).await
        })
    }

    /// The client queues packets to send, and those that await their answer.
    fn buffer_bytes(&self) -> usize {
        13 << 20
    }
}

/// The writer is dropped inside the runtime, which it needs for that.
impl Upload for Option<FileWriter> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let writer = self.as_mut().expect("a file is written before it is finished");
        run(writer.write_bytes(Bytes::copy_from_slice(bytes))).map(drop)
    }

    /// The client waits half a second if it asks the NameNode to close the file before that has heard of the last
    /// block. So each of its steps is held back a little.
    fn finish(&mut self) -> Result<()> {
        run(async {
            let mut writer = self.take().expect("a file is finished once");
            let mut closing = std::pin::pin!(writer.close());
            loop {
                if let Poll::Ready(outcome) = futures::poll!(&mut closing) {
                    return outcome;
                }
                futures::pending!();
                tokio::time::sleep(REPORTING).await;
            }
        })
    }

    fn abort(&mut self) {
        wait(async { Ok(self.take().map(drop)) }).ok();
    }
}

fn run<T>(work: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
    wait(async { work.await.map_err(error) })
}

fn error(cause: HdfsError) -> Error {
    use HdfsError as E;
    let is_among = |class: &str, words: &[&str]| words.iter().any(|word| class.contains(word));
    // The rest is a Java stack trace.
    let message = cause.to_string().lines().next().unwrap_or_default().to_owned();
    let refused = |message| Error::usage(message).help("for Kerberos run `kinit`, or give `principal` and `keytab`");
    let kind = match &cause {
        E::SASLError(_) | E::GSSAPIError(..) | E::NoSASLMechanism => return refused(message),
        E::FatalRPCError(class, _) if is_among(class, &["AccessControl", "Sasl", "Authorization"]) => {
            return refused(message);
        }
        E::IOError(_) | E::DataTransferError(_) | E::LookupError(_) => ErrorKind::Transient,
        E::RPCError(class, _) if is_among(class, &["Standby", "Retriable", "SafeMode"]) => ErrorKind::Transient,
        E::PermissionDenied(_) | E::InvalidArgument(_) | E::InvalidPath(_) | E::UrlParseError(_) => ErrorKind::Usage,
        _ => ErrorKind::Failed,
    };
    Error { is_answered: matches!(cause, E::RPCError(..)), ..Error::new(kind, message) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_node_needs_no_port() {
        let mut address = Address::parse("hdfs://etl@127.0.0.1/files").unwrap();
        let hdfs = Hdfs::new(&mut address, &crate::tests::context(Path::new("/"))).unwrap();
        wait(async { hdfs.build().await.map(drop) }).unwrap();
    }
}
