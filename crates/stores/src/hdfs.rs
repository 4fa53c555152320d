//! A folder in HDFS.

use std::ops::Range;

use bytes::Bytes;
use graphferry_connector::Address;
use graphferry_model::{Error, ErrorKind, Result};
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use tokio::sync::OnceCell;

use crate::runtime::wait;
use crate::store::{Backend, Upload, draft, join};

pub struct Hdfs {
    /// A NameNode, a name service, or empty for Hadoop's `fs.defaultFS`.
    host: String,
    user: Option<String>,
    root: String,
    client: OnceCell<Client>,
}

impl Hdfs {
    pub fn new(address: &Address) -> Self {
        let root = format!("/{}", address.path.trim_matches('/'));
        Self { host: address.host.clone(), user: address.user.clone(), root, client: OnceCell::new() }
    }

    /// Does some work with the client and the whole of a path.
    fn at<T>(&self, path: &str, work: impl AsyncFnOnce(&Client, String) -> hdfs_native::Result<T>) -> Result<T> {
        let connect = || {
            let builder = ClientBuilder::new().with_url(format!("hdfs://{}", self.host));
            // By default it tries for minutes, during which a run cannot be stopped.
            let builder = builder.with_config([("dfs.client.failover.max.attempts", "4")]);
            self.user.iter().fold(builder, ClientBuilder::with_user).build_async()
        };
        run(async { work(self.client.get_or_try_init(connect).await?, join(&self.root, path)).await })
    }
}

impl Backend for Hdfs {
    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let draft = self.at(path, async |client, path| {
            let writer = client.create(&draft(&path), WriteOptions::default().overwrite(true)).await?;
            Ok(Draft { client: client.clone(), writer: Some(writer), path })
        });
        Ok(Box::new(draft?))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.at(folder, async |client, folder| {
            let entries = match client.list_status(&folder, true).await {
                Err(HdfsError::FileNotFound(_)) => Vec::new(),
                entries => entries?,
            };
            let files = entries.into_iter().filter(|entry| !entry.isdir);
            let inside = |path: &str| Some(path.strip_prefix(&folder)?.trim_start_matches('/').to_owned());
            Ok(files.filter_map(|file| Some((inside(&file.path)?, file.length as u64))).collect())
        })
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
        self.at(path, async |client, path| {
            let file = client.read(&path).await?;
            // The client panics at a range that the file lacks.
            if range.end > file.file_length() as u64 {
                return Ok(Vec::new());
            }
            Ok(file.read_range(range.start as usize, (range.end - range.start) as usize).await?.into())
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.at(path, async |client, path| client.delete(&path, false).await.map(drop))
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.at(from, async |client, from| client.rename(&from, &join(&self.root, to), true).await)
    }

    /// The client queues packets to send, and those that await their answer.
    fn buffer_bytes(&self) -> usize {
        13 << 20
    }
}

struct Draft {
    client: Client,
    /// Dropped inside the runtime, which it needs for that.
    writer: Option<FileWriter>,
    path: String,
}

impl Upload for Draft {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let writer = self.writer.as_mut().expect("a file is written before it is finished");
        run(writer.write_bytes(Bytes::copy_from_slice(bytes))).map(drop)
    }

    fn finish(&mut self) -> Result<()> {
        run(async {
            self.writer.take().expect("a file is finished once").close().await?;
            self.client.rename(&draft(&self.path), &self.path, true).await
        })
    }

    fn abort(&mut self) {
        let removal = async {
            self.writer = None;
            self.client.delete(&draft(&self.path), false).await
        };
        run(removal).ok();
    }
}

fn run<T>(work: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
    use HdfsError as E;
    let error = |cause: HdfsError| {
        let passing = |class: &str| ["Standby", "Retriable", "SafeMode"].iter().any(|word| class.contains(word));
        let kind = match &cause {
            E::IOError(_) | E::DataTransferError(_) | E::LookupError(_) => ErrorKind::Transient,
            E::RPCError(class, _) if passing(class) => ErrorKind::Transient,
            E::PermissionDenied(_) | E::InvalidArgument(_) | E::InvalidPath(_) | E::UrlParseError(_) => {
                ErrorKind::Usage
            }
            _ => ErrorKind::Failed,
        };
        // The rest is a Java stack trace.
        Error::new(kind, cause.to_string().lines().next().unwrap_or_default())
    };
    wait(async { work.await.map_err(error) })
}
