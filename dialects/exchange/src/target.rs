//! The block `nebula`, as the endpoints that the phases write to.

use graphferry_dialect::{Block, stores};
use graphferry_job::Endpoint;
use graphferry_model::Result;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::spark::Spark;
use crate::{absolute, is_on, password};

pub struct Target<'a> {
    nebula: Block<'a>,
    /// With the login and the options of the connection.
    space: Endpoint,
    /// graphd has TLS, and the other daemons have none.
    is_partly_encrypted: bool,
}

impl<'a> Target<'a> {
    pub fn new(nebula: Block<'a>) -> Result<Self> {
        nebula.need("address.graph", |block, key| Ok(block.items(key).first()))?;
        let (graph_tls, meta_tls) = (is_on(nebula, "ssl.enable.graph")?, is_on(nebula, "ssl.enable.meta")?);
        if meta_tls && !graph_tls {
            return nebula.refuse("ssl.enable.meta", "TLS to metad needs TLS to graphd", "turn `graph` on too");
        }
        let (hosts, name) = (nebula.texts("address.graph")?.join(","), nebula.need("space", Block::text)?);
        let space = nebula
            .blame("address.graph", stores::server(if graph_tls { "nebula+s" } else { "nebula" }, &hosts, name))?;
        let mut space = stores::login(space, Some(nebula.need("user", Block::text)?), Some(&password::read(nebula)?));
        let metad = nebula.texts("address.meta")?;
        if !metad.is_empty() {
            space = space.with("metad", metad.join(","));
        }
        if graph_tls {
            let files: &[_] = match nebula.word("ssl.sign.type", &["ca", "self"])? {
                Some("self") => &[("ca_file", "ssl.self.param.crtFilePath")],
                _ => &[
                    ("ca_file", "ssl.ca.param.caCrtFilePath"),
                    ("client_cert_file", "ssl.ca.param.crtFilePath"),
                    ("client_key_file", "ssl.ca.param.keyFilePath"),
                ],
            };
            for (option, key) in files {
                space = space.with(option, nebula.blame(key, absolute(nebula.need(key, Block::text)?))?);
            }
        }
        Ok(Self { nebula, space, is_partly_encrypted: graph_tls && !meta_tls })
    }

    /// Tells this space from others, in the name of a consumer group.
    pub fn name(&self) -> &str {
        self.space.url.split_once("://").map_or("", |(_, name)| name)
    }

    /// For nGQL that failed before. Each of the tool's statements sets fixed values, so it is safe to repeat.
    pub fn statements(&self) -> Endpoint {
        self.space.clone().with("write", "statements").with("repeatable", true)
    }

    /// For `sink: client`. Hashes in a space of text ids would be ids that no query finds.
    pub fn client(&self, hashes: bool) -> Endpoint {
        let endpoint = self.space.clone().with("create", false).with("hash_ids", false).with("time_zone", "server");
        if hashes { endpoint.with("vid_type", "int64") } else { endpoint }
    }

    /// For `sink: sst`, which leaves the files for the user to ingest.
    pub fn sst(&self, hashes: bool, spark: &Spark) -> Result<Endpoint> {
        let nebula = self.nebula;
        let remote = nebula.need("path.remote", Block::text)?;
        let path = match nebula.text("path.hdfs.namenode")? {
            Some(root) if !remote.contains(":/") => {
                format!("{}/{}", root.trim_end_matches('/'), remote.trim_start_matches('/'))
            }
            _ => remote.to_owned(),
        };
        let Endpoint { mut url, options } = nebula.blame("path.remote", spark.path(&path))?;
        for (index, (name, value)) in options.iter().enumerate() {
            url += &format!(
                "{}{name}={}",
                if index == 0 { '?' } else { '&' },
                utf8_percent_encode(value, NON_ALPHANUMERIC)
            );
        }
        let mut endpoint = self.client(hashes).with("write", "sst").with("ingest", false);
        endpoint.options.insert("sst_to".to_owned(), url);
        if self.is_partly_encrypted {
            // No row goes to either.
            endpoint = endpoint.with("unencrypted", "metad,storaged");
        }
        Ok(endpoint.with("vertex_keys", is_on(nebula, "enableTagless")?))
    }
}
