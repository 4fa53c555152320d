//! Files and bundles on remote stores. They are fetched by other means than the product's, and read as local ones.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::servers::{Ftp, Hdfs, Recipe, S3WithKey, Server, Sftp};
use crate::suite::element::text;
use crate::suite::{Element, Target};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// A folder of a test's own, on a server that the process shares.
#[derive(Clone)]
pub struct Shelf {
    access: Access,
    /// The server's port.
    pub port: u16,
    /// The folder of the server's data.
    pub data: PathBuf,
    /// The folder's name.
    name: String,
    /// What comes before the name in a URL, and after the path.
    around: (String, String),
}

#[derive(Clone)]
enum Access {
    /// With this secret key.
    Bucket(&'static str),
    WebHdfs,
    /// The folder `home` in the server's data.
    Disk,
}

impl Shelf {
    fn on<R: Recipe>(
        shared: &OnceLock<Server<R>>,
        recipe: R,
        access: Access,
        around: fn(u16, &Path) -> (String, String),
    ) -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        if shared.get().is_none() {
            crate::installed(&recipe.name(), recipe.install())?;
        }
        let server = shared.get_or_init(|| Server::launch(recipe).unwrap_or_else(|cause| panic!("{cause:#}")));
        let (port, data) = (server.port(), server.data());
        let name = format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Some(Self { access, port, around: around(port, &data), data, name })
    }

    /// On MinIO.
    pub fn s3() -> Option<Self> {
        static SERVER: OnceLock<Server<S3WithKey>> = OnceLock::new();
        Self::bucket(&SERVER, "graphferry")
    }

    /// On a second MinIO, whose secret key is the first that is asked for.
    pub(crate) fn s3_with_key(key: &'static str) -> Option<Self> {
        static SERVER: OnceLock<Server<S3WithKey>> = OnceLock::new();
        Self::bucket(&SERVER, key)
    }

    fn bucket(shared: &OnceLock<Server<S3WithKey>>, key: &'static str) -> Option<Self> {
        crate::has_program("curl").then_some(())?;
        Self::on(shared, S3WithKey(key), Access::Bucket(key), |port, _| {
            (
                "s3://files".to_owned(),
                format!("endpoint=http://127.0.0.1:{port}&access_key=graphferry&secret_key=${{GRAPHFERRY_SECRET_KEY}}"),
            )
        })
    }

    /// On HDFS.
    pub fn hdfs() -> Option<Self> {
        static SERVER: OnceLock<Server<Hdfs>> = OnceLock::new();
        Self::on(&SERVER, Hdfs::default(), Access::WebHdfs, |port, _| {
            (format!("hdfs://etl@127.0.0.1:{port}"), "connections=8".to_owned())
        })
    }

    /// On OpenSSH, with a password.
    pub fn sftp() -> Option<Self> {
        static SERVER: OnceLock<Server<Sftp>> = OnceLock::new();
        Self::on(&SERVER, Sftp, Access::Disk, |port, data| {
            (format!("sftp://etl@127.0.0.1:{port}/~"), format!("known_hosts={}/known_hosts", data.display()))
        })
    }

    /// On vsftpd, with TLS if asked.
    pub fn ftp(tls: bool) -> Option<Self> {
        static SERVER: OnceLock<Server<Ftp>> = OnceLock::new();
        let around = match tls {
            true => |port, data: &Path| {
                (format!("ftps://ftp@127.0.0.1:{port}/~"), format!("ca_file={}/ca.pem", data.display()))
            },
            false => |port, _: &Path| (format!("ftp://ftp@127.0.0.1:{port}/~"), "connections=4".to_owned()),
        };
        Self::on(&SERVER, Ftp, Access::Disk, around)
    }

    /// The URL of a path in it, which has options and lacks the secrets.
    pub fn url(&self, path: &str) -> String {
        format!("{}/{}/{path}?{}", self.around.0, self.name, self.around.1)
    }

    /// The variables that give its URLs their secrets.
    pub fn secrets(&self) -> Vec<(String, String)> {
        let password = fs::read_to_string(self.data.join("password")).ok();
        let password = password.map(|text| ("GRAPHFERRY_PASSWORD".to_owned(), text.trim().to_owned()));
        password.into_iter().chain([("GRAPHFERRY_SECRET_KEY".to_owned(), self.key().to_owned())]).collect()
    }

    fn key(&self) -> &'static str {
        if let Access::Bucket(key) = self.access { key } else { "graphferry" }
    }

    /// The paths of all files in it, hidden ones too, in order.
    pub fn files(&self) -> Vec<String> {
        let (mut folders, mut files) = (vec![String::new()], Vec::new());
        while let Some(folder) = folders.pop() {
            for (name, is_file) in self.children(&folder) {
                if is_file { files.push(format!("{folder}{name}")) } else { folders.push(format!("{folder}{name}/")) }
            }
        }
        files.sort();
        files
    }

    fn children(&self, folder: &str) -> Vec<(String, bool)> {
        if let Access::WebHdfs = self.access {
            let list = self.web_status(folder, "LISTSTATUS");
            let entries = list["FileStatuses"]["FileStatus"].as_array().into_iter().flatten();
            return entries.map(|entry| (text(&entry["pathSuffix"]), entry["type"] == "FILE")).collect();
        }
        let entries = fs::read_dir(self.on_disk(folder)).into_iter().flatten().flatten();
        let is_file = |path: PathBuf| path.is_file() || path.join("xl.meta").exists();
        entries.map(|entry| (entry.file_name().into_string().unwrap(), is_file(entry.path()))).collect()
    }

    /// The bytes of a file, if it exists.
    pub fn get(&self, path: &str) -> Option<Vec<u8>> {
        match self.access {
            Access::Bucket(_) => self.curl(path, &[]),
            Access::WebHdfs => self.web("GET", path, "OPEN"),
            Access::Disk => fs::read(self.on_disk(path)).ok(),
        }
    }

    fn modified(&self, path: &str) -> Option<SystemTime> {
        match self.access {
            Access::Bucket(_) => self.on_disk(path).join("xl.meta").metadata().ok()?.modified().ok(),
            Access::WebHdfs => {
                let time = self.web_status(path, "GETFILESTATUS")["FileStatus"]["modificationTime"].as_u64()?;
                Some(SystemTime::UNIX_EPOCH + Duration::from_millis(time))
            }
            Access::Disk => self.on_disk(path).metadata().ok()?.modified().ok(),
        }
    }

    fn clear(&self) {
        match self.access {
            Access::Bucket(_) => self.files().iter().for_each(|file| drop(self.curl(file, &["-XDELETE"]))),
            Access::WebHdfs => drop(self.web("DELETE", "", "DELETE&recursive=true")),
            Access::Disk => drop(fs::remove_dir_all(self.on_disk(""))),
        }
        assert_eq!(self.files(), [""; 0]);
    }

    /// Where the server keeps a path, unless it is HDFS.
    pub fn on_disk(&self, path: &str) -> PathBuf {
        let root = if let Access::Bucket(_) = self.access { "objects/files" } else { "home" };
        self.data.join(root).join(&self.name).join(path)
    }

    fn curl(&self, path: &str, arguments: &[&str]) -> Option<Vec<u8>> {
        let mut curl = Command::new("curl");
        curl.args([
            "-sSf",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-u",
            &format!("graphferry:{}", self.key()),
        ]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(arguments);
        let url = format!("http://127.0.0.1:{}/files/{}/{}", self.port, self.name, utf8_percent_encode(path, IN_PATH));
        let output = curl.arg(url).output().unwrap();
        assert!(output.status.success() || String::from_utf8_lossy(&output.stderr).contains("404"), "{output:?}");
        output.status.success().then_some(output.stdout)
    }

    fn web(&self, method: &str, path: &str, operation: &str) -> Option<Vec<u8>> {
        static AGENT: OnceLock<ureq::Agent> = OnceLock::new();
        let port = fs::read_to_string(self.data.join("web-port")).unwrap();
        let path = utf8_percent_encode(path, IN_PATH);
        let url = format!("http://127.0.0.1:{port}/webhdfs/v1/{}/{path}?user.name=etl&op={operation}", self.name);
        let agent = AGENT.get_or_init(|| ureq::Agent::config_builder().proxy(None).build().new_agent());
        match agent.run(ureq::http::Request::builder().method(method).uri(url).body(()).unwrap()) {
            Err(ureq::Error::StatusCode(404)) => None,
            reply => Some(reply.unwrap().body_mut().with_config().limit(u64::MAX).read_to_vec().unwrap()),
        }
    }

    fn web_status(&self, path: &str, operation: &str) -> Value {
        self.web("GET", path, operation).map_or(Value::Null, |reply| serde_json::from_slice(&reply).unwrap())
    }
}

/// A [`File`](super::File) or a [`Bundle`](super::Bundle) on a store.
pub struct OnStore<T> {
    /// Where it is.
    pub shelf: Shelf,
    /// Reads the copy that is fetched.
    local: T,
}

impl<T: Target> OnStore<T> {
    /// `None` without a shelf.
    pub fn new(shelf: Option<Shelf>, local: T) -> Option<Self> {
        Some(Self { shelf: shelf?, local })
    }

    fn name(&self) -> String {
        self.local.url().rsplit('/').next().unwrap().to_owned()
    }

    /// The file whose arrival is the commit.
    fn main_file(&self) -> String {
        if self.local.is_graph() { format!("{}/manifest.json", self.name()) } else { self.name() }
    }
}

impl<T: Target> Target for OnStore<T> {
    fn url(&self) -> String {
        self.shelf.url(&self.name())
    }

    fn variables(&self) -> Vec<(String, String)> {
        self.shelf.secrets()
    }

    /// Of a bundle, only the files in its manifest: a killed commit leaves others until it is resumed.
    fn read(&self) -> Vec<Element> {
        let folder = Path::new(&self.local.url()).parent().unwrap().to_owned();
        let fetch = |path: &str| {
            let (bytes, copy) = (self.shelf.get(path)?, folder.join(path));
            fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::write(copy, &bytes)).unwrap();
            Some(bytes)
        };
        fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
        if let Some(manifest) = fetch(&self.main_file()).filter(|_| self.local.is_graph()) {
            let manifest: Value = serde_json::from_slice(&manifest).unwrap();
            for file in
                manifest["labels"].as_array().unwrap().iter().flat_map(|label| label["files"].as_array().unwrap())
            {
                fetch(&format!("{}/{}", self.name(), text(&file["path"]))).expect("a file of the manifest");
            }
        }
        self.local.read()
    }

    fn clear(&mut self) {
        self.shelf.clear();
    }

    fn holds(&self, ty: &str) -> bool {
        self.local.holds(ty)
    }

    fn is_graph(&self) -> bool {
        self.local.is_graph()
    }

    fn is_atomic(&self) -> bool {
        true
    }

    fn published(&self) -> Option<SystemTime> {
        self.shelf.modified(&self.main_file())
    }
}
