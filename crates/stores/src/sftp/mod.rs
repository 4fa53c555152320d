//! A folder on an SSH server.

mod known_hosts;
mod login;

use std::io::SeekFrom;
use std::ops::Range;
use std::sync::Arc;

use graphferry_connector::{Address, Context, Options};
use graphferry_model::{Error, Result};
use login::{Link, Login};
use russh_sftp::client::SftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::fs::File;
use russh_sftp::protocol::StatusCode;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::Mutex;

use crate::environment::Environment;
use crate::runtime::wait;
use crate::store::{Backend, Upload, draft, join};

pub struct Sftp {
    login: Login,
    root: String,
    link: Mutex<Option<Arc<Link>>>,
}

impl Sftp {
    pub fn new(address: &Address, options: &mut Options, context: &Context, environment: &Environment) -> Result<Self> {
        let path = address.path.trim_matches('/');
        // The server starts relative paths at the user's home.
        let root = if path == "~" || path.starts_with("~/") { path.replacen('~', ".", 1) } else { format!("/{path}") };
        Ok(Self { login: Login::new(address, options, context, environment)?, root, link: Mutex::default() })
    }

    /// Does some work with the one connection, which is made again if it was lost, and the whole of a path.
    fn at<T>(&self, path: &str, work: impl AsyncFnOnce(Arc<Link>, String) -> Result<T>) -> Result<T> {
        wait(async {
            let mut kept = self.link.lock().await;
            let link = match kept.take().filter(|link| link.is_open()) {
                Some(link) => link,
                None => Arc::new(self.login.connect().await?),
            };
            *kept = Some(link.clone());
            drop(kept);
            link.watch(work(link.clone(), join(&self.root, path))).await
        })
    }
}

impl Backend for Sftp {
    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let draft = self.at(path, async |link, path| {
            let mut file = link.sftp.create(draft(&path)).await;
            if file.as_ref().is_err_and(is_missing) {
                let mut refusal = None;
                // Most of them exist, and a server says of those only that it failed.
                for (end, _) in path.match_indices('/').filter(|(end, _)| *end > 0) {
                    let denied = |cause: &SftpError| status(cause) == Some(StatusCode::PermissionDenied);
                    refusal = link.sftp.create_dir(&path[..end]).await.err().filter(denied).or(refusal);
                }
                file = link.sftp.create(draft(&path)).await.map_err(|cause| refusal.unwrap_or(cause));
            }
            Ok(Draft { file: Some(file.map_err(error)?), link, path })
        });
        Ok(Box::new(draft?))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        self.at(folder, async |link, root| {
            let (mut folders, mut files) = (vec![String::new()], Vec::new());
            while let Some(folder) = folders.pop() {
                let entries = match link.sftp.read_dir(join(&root, &folder)).await {
                    Err(cause) if is_missing(&cause) => continue,
                    entries => entries.map_err(error)?,
                };
                for entry in entries {
                    let (path, mut metadata) = (join(&folder, &entry.file_name()), entry.metadata());
                    if metadata.file_type().is_symlink() {
                        metadata = match link.sftp.metadata(join(&root, &path)).await {
                            Err(cause) if is_missing(&cause) => continue,
                            target => target.map_err(error)?,
                        };
                    }
                    if metadata.file_type().is_dir() { folders.push(path) } else { files.push((path, metadata.len())) }
                }
            }
            Ok(files)
        })
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
        self.at(path, async |link, path| {
            let (mut file, mut bytes) = (link.sftp.open(path).await.map_err(error)?, Vec::new());
            file.seek(SeekFrom::Start(range.start)).await.map_err(|cause| link.error(cause))?;
            file.take(range.end - range.start).read_to_end(&mut bytes).await.map_err(|cause| link.error(cause))?;
            Ok(bytes)
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.at(path, async |link, path| remove(&link.sftp, &path).await)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.at(from, async |link, from| rename(&link.sftp, &from, &join(&self.root, to)).await)
    }
}

struct Draft {
    link: Arc<Link>,
    /// Dropped inside the runtime, which it needs for that.
    file: Option<File>,
    path: String,
}

impl Upload for Draft {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = self.file.as_mut().expect("a file is written before it is finished");
        wait(self.link.watch(async { file.write_all(bytes).await.map_err(|cause| self.link.error(cause)) }))
    }

    fn finish(&mut self) -> Result<()> {
        wait(self.link.watch(async {
            let mut file = self.file.take().expect("a file is finished once");
            file.flush().await.and(file.close().await).map_err(|cause| self.link.error(cause))?;
            rename(&self.link.sftp, &draft(&self.path), &self.path).await
        }))
    }

    fn abort(&mut self) {
        let removal = async {
            self.file = None;
            remove(&self.link.sftp, &draft(&self.path)).await
        };
        wait(self.link.watch(removal)).ok();
    }
}

async fn rename(sftp: &SftpSession, from: &str, to: &str) -> Result<()> {
    // SFTP's own replaces nothing.
    remove(sftp, to).await?;
    sftp.rename(from, to).await.map_err(error)
}

async fn remove(sftp: &SftpSession, path: &str) -> Result<()> {
    sftp.remove_file(path).await.or_else(|cause| if is_missing(&cause) { Ok(()) } else { Err(error(cause)) })
}

fn status(cause: &SftpError) -> Option<StatusCode> {
    if let SftpError::Status(status) = cause { Some(status.status_code) } else { None }
}

fn is_missing(cause: &SftpError) -> bool {
    status(cause) == Some(StatusCode::NoSuchFile)
}

fn error(cause: SftpError) -> Error {
    match status(&cause) {
        Some(StatusCode::PermissionDenied) => Error::usage("permission denied"),
        Some(StatusCode::NoConnection | StatusCode::ConnectionLost) | None => Error::transient(cause.to_string()),
        Some(_) => Error::failed(cause.to_string()),
    }
}
