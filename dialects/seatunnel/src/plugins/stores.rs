//! Where the files of LocalFile, S3File, OssFile, HdfsFile and Hive are.

use std::path::Path;

use graphferry_dialect::Block;
use graphferry_dialect::stores::{self, Properties};
use graphferry_job::Endpoint;
use graphferry_model::Result;

use super::pass_on;
use crate::build::Build;

/// The endpoint of `path`. `block` has the options, and is `plugin` or one of its tables.
pub fn files(build: &mut Build, block: Block, plugin: Block, path: &str) -> Result<Endpoint> {
    let name = plugin.need("plugin_name", Block::text)?.to_lowercase();
    let mut conf = Properties::new();
    let (root, keys): (_, &[(&str, &str)]) = match name.as_str() {
        "s3file" => {
            conf = block.whole("hadoop_s3_properties").map(stores::properties).unwrap_or_default();
            let provider = "fs.s3a.aws.credentials.provider";
            let keys = &[("fs.s3a.access.key", "access_key"), ("fs.s3a.secret.key", "secret_key")];
            for key in [provider, "fs.s3a.endpoint"] {
                conf.extend(block.text(key)?.map(|value| (key.to_owned(), value.to_owned())));
            }
            (Some(("bucket", "s3a")), keys)
        }
        "ossfile" => {
            let keys = &[
                ("fs.oss.accessKeyId", "access_key"),
                ("fs.oss.accessKeySecret", "access_secret"),
                ("fs.oss.endpoint", "endpoint"),
            ];
            (Some(("bucket", "oss")), keys)
        }
        "hdfsfile" => (Some(("fs.defaultFS", "hdfs")), &[]),
        _ => (None, &[]),
    };
    for (hadoop, key) in keys {
        conf.extend(block.text(key)?.map(|value| ((*hadoop).to_owned(), value.to_owned())));
    }
    if let Some((key, scheme)) = root {
        let root = block.need(key, Block::text)?;
        let root = if root.contains(":/") { root.to_owned() } else { format!("{scheme}://{root}") };
        conf.insert("fs.defaultFS".to_owned(), root);
    }
    let endpoint = block.blame("path", stores::hadoop(path, &conf))?;
    if endpoint.url.starts_with("hdfs:") { with_hdfs_login(build, endpoint, block) } else { Ok(endpoint) }
}

/// The endpoint with HDFS's settings, user and keytab.
pub fn with_hdfs_login(build: &mut Build, endpoint: Endpoint, block: Block) -> Result<Endpoint> {
    let options = [("user", "remote_user"), ("principal", "kerberos_principal"), ("keytab", "kerberos_keytab_path")];
    let endpoint = pass_on(endpoint, block, &options)?;
    if let Some(file) = block.text("krb5_path")? {
        build.note(format!("Kerberos finds its settings through the environment: set KRB5_CONFIG={file}"));
    }
    let folder = block.text("hdfs_site_path")?.and_then(|file| Path::new(file).parent());
    Ok(folder.into_iter().fold(endpoint, |it, folder| it.with("conf_dir", Path::new(".").join(folder).display())))
}
