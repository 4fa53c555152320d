//! The options of `write=sst`.

use graphferry_connector::{Context, Options};
use graphferry_model::{Error, Result};
use graphferry_stores::{Folder, open};

/// The options of `write=sst`.
pub struct Settings {
    pub(super) target: Target,
    /// Otherwise the files are only written.
    pub(super) ingest: bool,
    /// The labels are counted afterwards.
    pub(super) count: bool,
    /// Whether storaged has `use_vertex_key`, if the user says.
    pub(super) vertex_keys: Option<bool>,
}

/// Where the files go. It has data paths, a folder, or both.
pub struct Target {
    /// The data paths of storaged. Without a `folder`, files go straight to those that hold their partition.
    pub data_dirs: Vec<Box<dyn Folder>>,
    pub folder: Option<Box<dyn Folder>>,
    /// The URL by which the cluster downloads the `folder`, if that is in HDFS.
    pub hdfs: Option<String>,
}

impl Settings {
    /// Takes the options; `None` unless `chosen`, when any of them is an error.
    pub fn take(options: &mut Options, context: &Context, chosen: bool) -> Result<Option<Self>> {
        let (to, dirs) = (options.take::<String>("sst_to")?, options.take::<String>("data_dirs")?);
        let (ingest, count, vertex_keys) =
            (options.take("ingest")?, options.take("count")?, options.take("vertex_keys")?);
        let leave = options.take::<bool>("leave_downloads")?;
        if !chosen {
            let given = [
                ("sst_to", to.is_some()),
                ("data_dirs", dirs.is_some()),
                ("ingest", ingest.is_some()),
                ("count", count.is_some()),
                ("vertex_keys", vertex_keys.is_some()),
                ("leave_downloads", leave.is_some()),
            ];
            let stray = given.into_iter().find(|(_, given)| *given);
            return stray.map_or(Ok(None), |(name, _)| Err(Error::usage(format!("option `{name}` needs `write=sst`"))));
        }
        let ingest = ingest.unwrap_or(true);
        let dirs = dirs.iter().flat_map(|dirs| dirs.split(',')).map(str::trim).filter(|dir| !dir.is_empty());
        let data_dirs: Vec<_> = dirs.map(|dir| open(dir, context)).collect::<Result<_>>()?;
        let to = to.filter(|to| !to.is_empty());
        let folder = to.as_ref().map(|to| open(to, context)).transpose()?;
        let hdfs = to.as_ref().and_then(|to| to.strip_prefix("hdfs://")).map(download_url).transpose()?;
        let refuse = |message: &str, help: &str| Err(Error::usage(message).help(help));
        match (folder.is_some(), !data_dirs.is_empty()) {
            (false, false) => {
                return refuse(
                    "`write=sst` needs `data_dirs` or `sst_to`",
                    "`data_dirs` lists the data path of each storaged; `sst_to` is a folder, such as `hdfs://host:8020/load`",
                );
            }
            (true, _) if ingest && hdfs.is_none() => {
                return refuse(
                    "the cluster can download files only from `hdfs://`",
                    "give `data_dirs` in place of `sst_to`, or add `ingest=false` to write files and load nothing",
                );
            }
            (true, true) if !ingest => {
                return refuse("with `ingest=false`, files go to `data_dirs` or to `sst_to`", "leave out one of them");
            }
            (true, false) if ingest && leave != Some(true) => {
                return refuse(
                    "DOWNLOAD would leave files on the storaged hosts, which a later INGEST loads over newer rows",
                    "add `data_dirs` to have them removed; or add `leave_downloads=true` if storaged has \
                     `--move_files=true`, or if you will remove them yourself",
                );
            }
            _ => {}
        }
        let target = Target { data_dirs, folder, hdfs };
        Ok(Some(Self { target, ingest, count: count.unwrap_or(true), vertex_keys }))
    }
}

/// The URL without its user and options. metad and storaged put it into a shell command as it is.
fn download_url(location: &str) -> Result<String> {
    let location = location.split('?').next().unwrap_or_default();
    let (authority, path) = location.split_once('/').unwrap_or((location, ""));
    let (address, path) = (authority.rsplit('@').next().unwrap_or_default(), path.trim_end_matches('/'));
    let is_plain = |text: &str| text.chars().all(|letter| letter.is_alphanumeric() || "/._-=".contains(letter));
    match address.split_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() && !path.is_empty() && is_plain(host) && is_plain(path) => {
            Ok(format!("hdfs://{address}/{path}"))
        }
        _ => Err(Error::usage("NebulaGraph cannot download from the place that `sst_to` names")
            .help("write `hdfs://host:port/folder`, with only letters, digits and `/._-=` in the folder")),
    }
}

#[cfg(test)]
mod tests {
    use super::download_url;

    #[test]
    fn only_plain_urls_are_downloaded() {
        assert_eq!(download_url("etl@name:8020/load/day=1/?x=y").unwrap(), "hdfs://name:8020/load/day=1");
        for location in ["name/load", "name:8020", "name:8020/", "name:8020/two words", "name:8020/a;b", "a$b:1/c"] {
            assert!(download_url(location).is_err(), "{location}");
        }
    }
}
