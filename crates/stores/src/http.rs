//! The files of a web server, which can only be read.
//!
//! A file is read in ranges if the server has those and names its versions. Any other is downloaded once, whole.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};
use graphferry_net::{Host, Tls, tls_refusal, words};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use ureq::{Agent, Body};
use xxhash_rust::xxh3::Xxh3;

use crate::backend::{Backend, Found, Receiver, Stamp, Upload, pass_on};

/// How long a server may be silent.
const TIMEOUT: Duration = Duration::from_secs(60);
const IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');
const IN_PATH: &AsciiSet = &IN_QUERY.add(b'%').add(b'?').add(b'`').add(b'{').add(b'}').add(b'\\').add(b'^').add(b'|');

type Response = ureq::http::Response<Body>;

pub struct Http {
    agent: Agent,
    root: String,
    query: SecretString,
    authorization: Option<SecretString>,
    /// This and those above it are folders. A server cannot be asked, since it answers with a page.
    folder: PathBuf,
    downloads: Mutex<HashMap<PathBuf, Arc<Download>>>,
    context: Context,
}

struct Download {
    file: File,
    /// Of its content.
    stamp: Stamp,
    /// What the server called this version.
    mark: Option<String>,
}

impl Http {
    pub fn new(address: &mut Address, connections: usize, context: &Context) -> Result<Self> {
        address.tls |= address.scheme == "https";
        let form = || Error::usage("the form is https://host[:port]/PATH");
        let host = Host::parse(&address.host, if address.tls { 443 } else { 80 }).ok_or_else(form)?;
        let tls = Tls::take(address, &context.base_dir)?;
        let Address { user, password, options, path, .. } = address;
        let mut take = |name| options.take_secret(name).map(|secret| secret.expose_secret().to_owned());
        let (token, secret_query) = (take("token"), take("secret_query"));
        let query: Vec<String> = options.take("query")?.into_iter().chain(secret_query).collect();
        let basic = user.as_ref().map(|user| {
            let password = password.as_ref().map_or("", ExposeSecret::expose_secret);
            format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        Ok(Self {
            agent: graphferry_net::http::agent(&host, tls.as_ref(), TIMEOUT, connections),
            // A signed URL covers the host as it was written.
            root: format!("{}://{}", if tls.is_some() { "https" } else { "http" }, address.host),
            query: utf8_percent_encode(&query.join("&"), IN_QUERY).to_string().into(),
            authorization: token.map(|token| format!("Bearer {token}")).or(basic).map(Into::into),
            folder: Path::new("/").join(path.rsplit_once('/').map_or("", |(folder, _)| folder)),
            downloads: Mutex::default(),
            context: context.clone(),
        })
    }

    /// `None` if there is no such file.
    fn get(&self, path: &Path, range: Option<Range<u64>>) -> Result<Option<Response>> {
        let (path, query) = (path.to_string_lossy(), self.query.expose_secret());
        let url = format!("{}{}{}{query}", self.root, utf8_percent_encode(&path, IN_PATH), &"?"[..query.len().min(1)]);
        let mut request = self.agent.get(url).header("accept-encoding", "identity");
        if let Some(Range { start, end }) = range {
            request = request.header("range", format!("bytes={start}-{}", end - 1));
        }
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization.expose_secret());
        }
        // The client sends no login on after a redirect. `receive` watches the body, whose length is open.
        let config = request.config().max_redirects(10).https_only(self.root.starts_with("https"));
        let response = config.timeout_recv_body(None).build().call().map_err(error)?;
        let message = format!("the server answered {}", response.status());
        match response.status().as_u16() {
            200 | 206 | 416 => Ok(Some(response)),
            404 | 410 => Ok(None),
            408 | 429 | 500.. => Err(Error::transient(message).answered()),
            401 | 403 => Err(Error::usage(message).help("check the login, or the option `token`")),
            _ => Err(Error::usage(message)),
        }
    }

    /// Reads a body on a thread of its own, since the client cannot give up on a silent server in mid-body.
    fn receive(&self, response: Response, receiver: Receiver) -> Result<()> {
        let (sender, pieces) = mpsc::sync_channel(2);
        std::thread::spawn(move || {
            let mut send = |bytes: &[u8]| sender.send(Ok(Some(bytes.to_vec()))).map_err(|_| Error::interrupted());
            let lost = |cause| Error::transient(format!("the download was cut short: {}", words(&cause)));
            let outcome = pass_on(response.into_body().into_reader(), &mut send, lost);
            sender.send(outcome.map(|()| None)).ok();
        });
        let mut heard = Instant::now();
        loop {
            self.context.check_stop()?;
            match pieces.recv_timeout(Duration::from_millis(100)) {
                Ok(piece) => {
                    let Some(bytes) = piece? else { return Ok(()) };
                    receiver(&bytes)?;
                    heard = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) if heard.elapsed() < TIMEOUT => {}
                Err(_) => return Err(Error::transient("the server fell silent")),
            }
        }
    }

    fn get_whole(&self, path: &Path) -> Result<Response> {
        let response = self.get(path, None)?.filter(|response| response.status() == 200);
        response.ok_or_else(|| Error::failed("the server no longer has it"))
    }

    fn download(&self, path: &Path, response: Response) -> Result<Download> {
        let folder = &self.context.work_dir;
        let unwritable = |cause| Error::io("keep it in", folder, cause);
        let mut file = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map_err(unwritable)?;
        let has_end = ["content-length", "transfer-encoding"].iter().any(|name| header(&response, name).is_some());
        let mark = mark(&response);
        let stamp = self.digest(response, &mut |bytes| file.write_all(bytes).map_err(unwritable))?;
        // Where closing the connection is all that ends a body, only a second download shows that it was whole.
        if !has_end && self.digest(self.get_whole(path)?, &mut |_| Ok(()))? != stamp {
            return Err(Error::transient("the server gives no length, and two downloads differ"));
        }
        Ok(Download { file, stamp, mark })
    }

    fn digest(&self, response: Response, receiver: Receiver) -> Result<Stamp> {
        let (mut hash, mut size) = (Xxh3::new(), 0);
        self.receive(response, &mut |bytes| {
            hash.update(bytes);
            size += bytes.len() as u64;
            receiver(bytes)
        })?;
        Ok(Stamp { size, mark: format!("hash {:032x}", hash.digest128()) })
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn mark(response: &Response) -> Option<String> {
    let tag = header(response, "etag").map(|tag| format!("tag {}", tag.trim_matches('"')));
    tag.or_else(|| Some(format!("modified {}", header(response, "last-modified")?)))
}

/// Where a partial response starts, and the version that it is of.
fn partial(response: &Response) -> Option<(u64, Stamp)> {
    let (range, size) = header(response, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    let stamp = Stamp { size: size.parse().ok()?, mark: mark(response)? };
    Some((range.split_once('-')?.0.parse().ok()?, stamp)).filter(|_| response.status() == 206)
}

fn read_only() -> Error {
    Error::usage("files on a web server can only be read")
}

impl Backend for Http {
    fn find(&self, path: &Path) -> Result<Found> {
        if self.folder.starts_with(path) {
            return Ok(Found::Folder);
        }
        let known = self.downloads.lock().get(path).cloned();
        if let Some(known) = known.as_ref().filter(|known| known.mark.is_none()) {
            return Ok(Found::File(known.stamp.clone()));
        }
        let Some(mut response) = self.get(path, Some(0..1))? else { return Ok(Found::Missing) };
        if let Some((_, stamp)) = partial(&response) {
            // Frees the connection for the next request.
            response.body_mut().as_reader().take(2).read_to_end(&mut Vec::new()).ok();
            return Ok(Found::File(stamp));
        }
        if let Some(known) = known.filter(|known| response.status() != 200 || known.mark == mark(&response)) {
            return Ok(Found::File(known.stamp.clone()));
        }
        let response = if response.status() == 200 { response } else { self.get_whole(path)? };
        let download = Arc::new(self.download(path, response)?);
        self.downloads.lock().insert(path.to_owned(), download.clone());
        Ok(Found::File(download.stamp.clone()))
    }

    fn children(&self, _: &Path) -> Result<Vec<(OsString, Option<Found>)>> {
        Err(Error::usage("a web server has no folders or patterns")
            .help("name each file, in a job if there are several"))
    }

    fn read(&self, path: &Path, range: Range<u64>, _: Option<&Stamp>, receiver: Receiver) -> Result<Option<Stamp>> {
        let download = self.downloads.lock().get(path).cloned();
        if let Some(download) = download {
            let mut buffer = vec![0; (range.end - range.start).min(1 << 20) as usize];
            let count = download.file.read_at(&mut buffer, range.start)?;
            return receiver(&buffer[..count]).map(|()| Some(download.stamp.clone()));
        }
        let response = self.get(path, Some(range.clone()))?.ok_or_else(|| Error::failed("there is no such file"))?;
        match partial(&response) {
            Some((start, stamp)) if start == range.start => self.receive(response, receiver).map(|()| Some(stamp)),
            _ => Err(Error::failed("the server did not send the range that was asked for")),
        }
    }

    fn create(&self, _: &Path, _: Option<u64>) -> Result<Box<dyn Upload>> {
        Err(read_only())
    }

    fn remove(&self, _: &Path) -> Result<()> {
        Err(read_only())
    }

    fn remove_folder(&self, _: &Path) -> Result<()> {
        Err(read_only())
    }

    fn rename(&self, _: &Path, _: &Path) -> Result<()> {
        Err(read_only())
    }
}

/// Some of the client's own words quote the URL, whose query can be a secret.
fn error(cause: ureq::Error) -> Error {
    use ureq::Error as E;
    let untrusted = |refusal: String| Error::usage(refusal).help("name the server's authority with `ca_file`");
    match cause {
        E::Io(cause) => tls_refusal(&cause)
            .map_or_else(|| Error::transient(words(&cause)), |refusal| untrusted(refusal.to_string())),
        E::Rustls(refusal) => untrusted(refusal.to_string()),
        E::Timeout(_) | E::HostNotFound | E::ConnectionFailed => Error::transient(cause.to_string()),
        E::RequireHttpsOnly(_) => Error::usage("the server redirects to an address without TLS"),
        E::TooManyRedirects | E::RedirectFailed => Error::usage(cause.to_string()),
        E::Http(_) | E::BadUri(_) => {
            Error::usage("the address or the token holds a character that HTTP does not allow")
        }
        _ => Error::transient("the server gave no valid answer"),
    }
}
