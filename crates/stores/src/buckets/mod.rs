//! A bucket: S3, Alibaba Cloud OSS or Google Cloud Storage.

mod clients;
pub mod signer;

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use graphferry_connector::{Address, Context};
use graphferry_model::{Error, ErrorKind, Result};
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::io::AsyncWriteExt;

use crate::backend::{Backend, Found, Receiver, Stamp, Upload, overtaken};
use crate::environment::Environment;
use crate::runtime::wait;

/// A file is sent in parts of at least this size.
const PART: usize = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 2;

pub struct Bucket(Arc<dyn ObjectStore>);

impl Bucket {
    pub fn new(address: &mut Address, context: &Context, environment: &Environment) -> Result<Self> {
        clients::bucket(address, &context.base_dir, environment).map(Self)
    }

    async fn head(&self, key: &Key) -> object_store::Result<Option<ObjectMeta>> {
        match self.0.head(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            object => object.map(Some),
        }
    }
}

fn key(path: &Path) -> Result<Key> {
    Key::parse(path.to_string_lossy()).map_err(|cause| Error::usage(cause.to_string()))
}

fn stamp(object: &ObjectMeta) -> Stamp {
    let tag = object.e_tag.as_ref().map(|tag| format!("tag {}", tag.trim_matches('"').to_lowercase()));
    Stamp { size: object.size, mark: tag.unwrap_or_else(|| format!("modified {}", object.last_modified.timestamp())) }
}

impl Backend for Bucket {
    fn find(&self, path: &Path) -> Result<Found> {
        let key = key(path)?;
        if key.as_ref().is_empty() {
            return Ok(Found::Folder);
        }
        run(async {
            let object = self.head(&key).await?;
            // Some tools mark a folder with an empty file of its name.
            if object.as_ref().is_none_or(|object| object.size == 0)
                && self.0.list(Some(&key)).try_next().await?.is_some()
            {
                return Ok(Found::Folder);
            }
            Ok(object.map_or(Found::Missing, |object| Found::File(stamp(&object))))
        })
    }

    fn children(&self, folder: &Path) -> Result<Vec<(OsString, Option<Found>)>> {
        let folder = key(folder)?;
        let list = run(self.0.list_with_delimiter(Some(&folder)))?;
        let is_marker = |object: &ObjectMeta| {
            let is_also_folder = || list.common_prefixes.binary_search(&object.location).is_ok();
            object.location == folder
                || (object.size == 0 && (is_also_folder() || object.location.as_ref().ends_with("_$folder$")))
        };
        let files = list.objects.iter().filter(|object| !is_marker(object));
        let files = files.map(|object| (&object.location, Found::File(stamp(object))));
        let children = files.chain(list.common_prefixes.iter().map(|key| (key, Found::Folder)));
        Ok(children.filter_map(|(key, found)| Some((key.filename()?.into(), Some(found)))).collect())
    }

    fn read(&self, path: &Path, range: Range<u64>, _: Option<&Stamp>, receiver: Receiver) -> Result<Option<Stamp>> {
        let reply = run(self.0.get_opts(&key(path)?, GetOptions::new().with_range(Some(range))))?;
        let (seen, mut body) = (stamp(&reply.meta), reply.into_stream());
        while let Some(bytes) = run(body.try_next())? {
            receiver(&bytes)?;
        }
        Ok(Some(seen))
    }

    fn create(&self, path: &Path, size: Option<u64>) -> Result<Box<dyn Upload>> {
        let part = PART.max(size.unwrap_or(0).div_ceil(MAX_PARTS) as usize);
        // A file that is whole already is sent when a run needs its memory for nothing else.
        let at_once = if size.is_some() { 2 * PARTS_AT_ONCE } else { PARTS_AT_ONCE };
        Ok(Box::new(BufWriter::with_capacity(self.0.clone(), key(path)?, part).with_max_concurrency(at_once)))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        let key = key(path)?;
        run(async {
            match self.0.delete(&key).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome,
            }
        })
    }

    fn remove_folder(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        run(self.0.rename(&key(from)?, &key(to)?))
    }

    fn replace(&self, path: &Path, bytes: &[u8], check: &dyn Fn() -> Result<()>) -> Result<()> {
        let key = key(path)?;
        let of = |ObjectMeta { e_tag, version, .. }: ObjectMeta| UpdateVersion { e_tag, version };
        let version = || run(self.head(&key)).map(|object| object.map(of));
        let put = |mode: PutMode| run(self.0.put_opts(&key, bytes.to_vec().into(), mode.into())).map(drop);
        let old = version()?;
        check()?;
        match put(old.clone().map_or(PutMode::Create, PutMode::Update)) {
            Ok(()) => Ok(()),
            Err(_) if version()? != old => Err(overtaken()),
            // OSS and some other stores take no conditions.
            Err(_) => put(PutMode::Overwrite),
        }
    }

    fn has_folders(&self) -> bool {
        false
    }

    /// The parts under way, and the one that is being filled.
    fn buffer_bytes(&self) -> usize {
        (PARTS_AT_ONCE + 1) * PART
    }
}

impl Upload for BufWriter {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        run(self.put(Bytes::copy_from_slice(bytes)))
    }

    fn finish(&mut self) -> Result<()> {
        wait(async { self.shutdown().await.map_err(|cause| error(&cause)) })
    }

    fn abort(&mut self) {
        run(Self::abort(self)).ok();
    }
}

fn run<T>(work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    wait(async { work.await.map_err(|cause| error(&cause)) })
}

/// The client gives a response's status only as text. Its body is left out, since it can quote a session token.
fn error(cause: &dyn std::error::Error) -> Error {
    let text = cause.to_string();
    let Some((_, response)) = text.split_once("status code: ") else {
        if text.contains("redirect without LOCATION") {
            return Error::usage("the bucket is in another region").help("name it with the option `region`");
        }
        // Only for want of any other credentials does the client ask the machine for its own.
        if text.contains("/latest/api/token") || text.contains("/computeMetadata/") {
            return Error::usage("found no credentials, and this machine gave no role")
                .help("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or GOOGLE_APPLICATION_CREDENTIALS; a public bucket needs `anonymous=true`");
        }
        let root = std::iter::successors(cause.source(), |cause| cause.source()).last();
        return Error::transient(root.map_or(text.clone(), |root| format!("{text}: {root}")));
    };
    let (status, body) = response.split_once(':').unwrap_or((response, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    let message = format!("the store answered {status}{}", code.map(|code| format!(" ({code})")).unwrap_or_default());
    match (status.get(..3).and_then(|number| number.parse().ok()), code) {
        // An upload is gone once it is complete, also if the reply that said so was lost.
        (Some(408 | 429 | 500..), _) | (_, Some("RequestTimeout" | "NoSuchUpload")) => {
            Error::transient(message).answered()
        }
        (Some(416), _) => Error::failed("it has fewer bytes than were asked for"),
        (Some(400 | 401 | 403), _) | (_, Some("NoSuchBucket")) => {
            Error::usage(message).help("check the bucket, the credentials and the option `region`")
        }
        _ => Error::new(ErrorKind::Failed, message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn having_no_credentials_is_no_reason_to_try_again() {
        let kind = |url: &str| error(&std::io::Error::other(format!("Error performing PUT {url} in 1s"))).kind;
        assert_eq!(kind("http://machine/latest/api/token"), ErrorKind::Usage);
        assert_eq!(kind("http://store/files/a.csv"), ErrorKind::Transient);
    }
}
