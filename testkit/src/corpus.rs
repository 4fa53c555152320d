//! Other tools' own job files, which are kept beside the repository.
//!
//! They name outside hosts, and some drop data, so tests run only copies that point at loopback.

use std::fs;
use std::path::{Path, PathBuf};

/// Where a folder such as `datax` is. `None` means that the test has been reported as skipped.
pub fn folder(name: &str) -> Option<PathBuf> {
    let folder = format!("../shared/corpus/{name}");
    crate::repository()
        .join(&folder)
        .canonicalize()
        .inspect_err(|_| crate::skip(&format!("{folder} is not there")))
        .ok()
}

/// A copy of a folder of the corpus.
pub struct Corpus {
    root: PathBuf,
}

impl Corpus {
    /// Copies a folder such as `datax` into another. `None` means that the test has been reported as skipped.
    pub fn copy(name: &str, into: impl Into<PathBuf>) -> Option<Self> {
        let original = Self { root: folder(name)? };
        let copy = Self { root: into.into() };
        for file in original.files(&[""]) {
            fs::create_dir_all(copy.path(&file).parent().unwrap()).unwrap();
            // Unlike `fs::copy`, this leaves the copy writable.
            fs::write(copy.path(&file), fs::read(original.path(&file)).unwrap()).unwrap();
        }
        Some(copy)
    }

    /// Where a file of the copy is.
    pub fn path(&self, file: &str) -> PathBuf {
        self.root.join(file)
    }

    /// The files whose names have one of these endings, in order, so that a test can show that it leaves no job out.
    pub fn files(&self, endings: &[&str]) -> Vec<String> {
        let mut files = Vec::new();
        walk(&self.root, &mut |path| files.push(path.strip_prefix(&self.root).unwrap().display().to_string()));
        files.retain(|file| endings.iter().any(|ending| file.ends_with(ending)));
        files.sort();
        files
    }

    /// Replaces texts in a job, in order, and gives its path. Panics if a URL or an IPv4 address outside a comment then
    /// names another host than loopback. Bare host names, buckets and default addresses are the caller's to replace.
    #[track_caller]
    pub fn point(&self, job: &str, replacements: &[(&str, &str)]) -> PathBuf {
        let text = fs::read_to_string(self.path(job)).unwrap();
        let text = replacements.iter().fold(text, |text, (old, new)| text.replace(old, new));
        assert_eq!(outside_host(&text), None, "in {job}");
        fs::write(self.path(job), text).unwrap();
        self.path(job)
    }
}

pub(crate) fn walk(folder: &Path, visit: &mut dyn FnMut(&Path)) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() { walk(&path, visit) } else { visit(&path) }
    }
}

fn outside_host(job: &str) -> Option<&str> {
    let is_in_host = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
    let is_address = |word: &&str| word.parse::<std::net::Ipv4Addr>().is_ok();
    let mut lines = job.lines().map(str::trim).filter(|line| !line.starts_with('#') && !line.starts_with("//"));
    lines.find_map(|line| {
        let is_bucket = |at: usize| ["s3", "s3a", "s3n", "oss", "gs"].iter().any(|scheme| line[..at].ends_with(scheme));
        let urls = line.match_indices("://").filter(|(at, _)| !is_bucket(*at)).filter_map(|(at, _)| {
            let authority = line[at + 3..].split(['/', '"', '\'', ' ', '?']).next()?;
            authority.rsplit('@').next()?.split(|c| !is_in_host(c)).next()
        });
        let mut hosts = urls.chain(line.split(|c| !is_in_host(c)).filter(is_address));
        hosts.find(|host| !["", "localhost", "127.0.0.1"].contains(host))
    })
}

#[cfg(test)]
mod tests {
    use super::outside_host;

    #[test]
    fn only_loopback_passes() {
        assert_eq!(outside_host("# http://example.org\nurl: http://a:b@127.0.0.1:80/x\npath: file:///tmp"), None);
        assert_eq!(outside_host("url = \"jdbc:mysql://db:3306/x\""), Some("db"));
        assert_eq!(outside_host("address: 192.168.8.142:9669"), Some("192.168.8.142"));
    }
}
