//! Files, local or remote, behind one blocking interface.
//!
//! A [`Store`] finds, lists and writes them, by absolute paths. An [`Object`] is one version of a file, and reads
//! it. A [`Folder`] is a narrower view, for files that must stay under one path.

mod backend;
mod buckets;
mod environment;
mod folder;
mod ftp;
mod hdfs;
mod http;
mod local;
mod object;
pub mod parallel;
mod reference;
mod runtime;
mod sftp;
mod spool;
mod store;
#[cfg(test)]
mod tests;
mod writing;

use std::path::{Path, PathBuf};

use backend::Backend;
pub use buckets::signer::AwsSigner;
use environment::Environment;
pub use folder::{Folder, open};
use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};
pub use object::{Object, Reader};
pub use reference::REFERENCE;
pub use store::{Entry, Store};
pub use writing::{DRAFT, NewFile};

/// The schemes of remote stores.
pub const SCHEMES: &[&str] = &["s3", "s3a", "s3n", "oss", "gs", "hdfs", "sftp", "ftp", "ftps", "http", "https"];

impl Store {
    /// The store of an address, and the absolute path in it. Takes the store's options, and leaves the others.
    /// Connects only when it is first used.
    pub fn open(address: &mut Address, context: &Context) -> Result<(Self, PathBuf)> {
        Self::open_in(address, context, &Environment::of_process())
    }

    fn open_in(address: &mut Address, context: &Context, environment: &Environment) -> Result<(Self, PathBuf)> {
        if address.scheme.is_empty() {
            return Ok((Self::on_disk(context.stop.clone()), context.base_dir.join(&address.path)));
        }
        let prefix = format!("{}{}://{}", address.scheme, if address.tls { "+s" } else { "" }, address.host);
        if address.tls && !matches!(address.scheme.as_str(), "ftp" | "http") {
            return Err(Error::usage(format!("write `{}://` without `+s`", address.scheme)));
        }
        let connections = match address.options.take("connections")? {
            Some(count @ 1..=256) => count,
            Some(_) => return Err(Error::usage("option `connections` must be from 1 to 256")),
            // FTP servers allow few from one address.
            None if address.scheme.starts_with("ftp") => 4,
            None => 16,
        };
        let spool = spool::Spool::new(address.options.take("spool_mib")?, connections, context)?;
        let backend: Box<dyn Backend> = match address.scheme.as_str() {
            "s3" | "s3a" | "s3n" | "oss" | "gs" => Box::new(buckets::Bucket::new(address, context, environment)?),
            "hdfs" => Box::new(hdfs::Hdfs::new(address, context)?),
            "sftp" => Box::new(sftp::Sftp::new(address, context, environment)?),
            "ftp" | "ftps" => Box::new(ftp::Ftp::new(address, connections, context)?),
            "http" | "https" => Box::new(http::Http::new(address, connections, context)?),
            other => return Err(Error::unknown("kind of folder", other, SCHEMES)),
        };
        Ok((Self::remote(prefix, backend, spool, context), Path::new("/").join(&address.path)))
    }
}

/// Whether the user of an address cannot log in without a password. For SFTP, it tries the keys to find out.
pub fn needs_password(address: &Address, context: &Context) -> bool {
    match (address.scheme.as_str(), address.user.as_deref()) {
        ("hdfs", _) | ("ftp" | "ftps", Some(ftp::ANONYMOUS)) | (_, None) => false,
        ("sftp", _) if address.password.is_none() => {
            let sftp = sftp::Sftp::new(&mut address.clone(), context, &Environment::of_process());
            sftp.is_ok_and(|sftp| sftp.needs_password())
        }
        _ => true,
    }
}
