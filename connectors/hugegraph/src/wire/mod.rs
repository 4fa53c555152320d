//! Requests to one graph of one server.

mod failure;

pub use failure::{of_read, of_statement, to_error};
use graphferry_connector::WriteError;
use graphferry_model::{Error, ErrorKind, Result, suggest};
use graphferry_net::http;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::Agent;
pub use ureq::http::Method;
use ureq::http::{HeaderValue, Request, StatusCode};

use crate::options::Endpoint;

/// The most requests worth having under way.
pub const MAX_LANES: usize = 32;
/// The room for a query in a request's head, of which the server takes 8 KB.
pub const MAX_QUERY: usize = 6500;
/// The room for a script's arguments: as shipped, the Gremlin server takes bodies of 64 KB.
pub const MAX_ARGUMENTS: usize = 56_000;

const DEFAULT_SPACE: &str = "DEFAULT";

/// A connection pool, with the graph's place on the server.
pub struct Client {
    agent: Agent,
    root: String,
    login: Option<HeaderValue>,
    /// The graph's path, with a `/` at both ends.
    base: String,
    /// The graph's name in Gremlin.
    alias: String,
}

impl Client {
    /// Finds out the server's version, and checks the login and the graph's name.
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let Endpoint { host, tls, space, graph, login, timeout } = endpoint;
        let (agent, root) = (http::agent(&host, tls.as_ref(), timeout, MAX_LANES), http::root(&host, tls.as_ref()));
        let mut client = Self { agent, root, login, base: "/".into(), alias: String::new() };

        let (prefix, alias) = match (client.version()?, space.as_deref().unwrap_or(DEFAULT_SPACE)) {
            (version, _) if version < (1, 5) => {
                let (major, minor) = version;
                return Err(Error::usage(format!(
                    "the server is HugeGraph {major}.{minor}, and 1.5 or later is needed"
                )));
            }
            (version, space) if version >= (1, 7) => {
                (format!("graphspaces/{}/graphs", encode(space)), format!("{space}-{graph}"))
            }
            (_, DEFAULT_SPACE) => ("graphs".to_owned(), graph.clone()),
            (_, space) => {
                return Err(Error::usage(format!("unknown graph space `{space}`: HugeGraph has them from 1.7 on"))
                    .help(format!("leave out `{space}/`")));
            }
        };
        client.check_graph(&prefix, space.as_deref(), &graph).map_err(Error::answered)?;
        client.base = format!("/{prefix}/{}/", encode(&graph));
        client.alias = alias;
        Ok(client)
    }

    fn version(&self) -> Result<(u32, u32)> {
        let foreign = || Error::usage(format!("{} is not HugeGraph's REST API", self.root)).help("check the port");
        let reply = self.exchange(Method::GET, &format!("{}/versions", self.root), &[]).map_err(to_error)?;
        let body = self.judge(reply).map_err(|failure| match failure {
            WriteError::Fatal(error) if error.kind == ErrorKind::Usage => error,
            WriteError::Fatal(_) | WriteError::BadRows(_) => foreign(),
            passing => to_error(passing).answered(),
        })?;
        let reply: Value = serde_json::from_slice(&body).map_err(|_| foreign())?;
        let mut numbers = reply["versions"]["core"].as_str().unwrap_or("").split('.').map(|part| part.parse().ok());
        numbers.next().flatten().zip(numbers.next().flatten()).ok_or_else(foreign)
    }

    /// HugeGraph 1.7 answers 500 for an unknown graph, which would pass for a fault worth retrying.
    fn check_graph(&self, list: &str, space: Option<&str>, graph: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Graphs {
            graphs: Vec<String>,
        }
        let Graphs { graphs } = self.get(list).map_err(to_error)?;
        if graphs.iter().any(|name| name == graph) {
            return Ok(());
        }
        Err(match space {
            Some(space) if graphs.is_empty() => {
                Error::usage(format!("graph space `{space}` is unknown or has no graph"))
                    .help(format!("a standalone server has only `{DEFAULT_SPACE}`"))
            }
            _ if graph.is_empty() => Error { help: suggest("", graphs), ..Error::usage("the address names no graph") },
            _ => Error::unknown("graph", graph, graphs),
        })
    }

    /// Sends JSON, or nothing, to a path under the graph's, and gives the body of a good reply.
    pub fn send(&self, method: Method, path: &str, body: &[u8]) -> Result<Vec<u8>, WriteError> {
        self.request(method, &format!("{}{}{path}", self.root, self.base), body)
    }

    /// Reads JSON from a path under the graph's.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, WriteError> {
        self.send(Method::GET, path, &[]).and_then(|body| parse(&body)).map_err(of_read)
    }

    /// Fails if the login is one that the Gremlin server cannot take.
    pub fn check_gremlin(&self) -> Result<()> {
        if self.login.as_ref().is_some_and(|login| login.as_bytes().starts_with(b"Bearer")) {
            return Err(Error::usage("this job needs HugeGraph's Gremlin server, which does not take a `token`")
                .help("put user:password@ before the host instead"));
        }
        Ok(())
    }

    /// Runs a script with `g` and `graph` bound, and gives its results.
    pub fn gremlin(&self, script: &str, bindings: Value) -> Result<Vec<Value>, WriteError> {
        self.check_gremlin()?;
        let aliases = json!({"graph": self.alias, "g": format!("__g_{}", self.alias)});
        let body = json!({"gremlin": script, "language": "gremlin-groovy", "bindings": bindings, "aliases": aliases});
        let reply = self.request(Method::POST, &format!("{}/gremlin", self.root), body.to_string().as_bytes())?;
        match parse::<Value>(&reply)?.pointer_mut("/result/data").map(Value::take) {
            Some(Value::Array(results)) => Ok(results),
            _ => Ok(Vec::new()),
        }
    }

    fn request(&self, method: Method, url: &str, body: &[u8]) -> Result<Vec<u8>, WriteError> {
        self.judge(self.exchange(method, url, body)?)
    }

    fn judge(&self, (status, body): (StatusCode, Vec<u8>)) -> Result<Vec<u8>, WriteError> {
        if status.is_success() {
            Ok(body)
        } else {
            Err(failure::of_reply(status.as_u16(), &body, self.login.is_some()))
        }
    }

    fn exchange(&self, method: Method, url: &str, body: &[u8]) -> Result<(StatusCode, Vec<u8>), WriteError> {
        let mut request = Request::builder().method(method).uri(url).header("Content-Type", "application/json");
        if let Some(login) = &self.login {
            request = request.header("Authorization", login);
        }
        let sent = match body {
            [] => request.body(()).map(|request| self.agent.run(request)),
            _ => request.body(body).map(|request| self.agent.run(request)),
        };
        let broken = |cause| failure::of_transport(cause, &self.root);
        let mut reply = sent.map_err(ureq::Error::from).flatten().map_err(broken)?;
        let body = reply.body_mut().with_config().read_to_vec().map_err(broken)?;
        Ok((reply.status(), body))
    }
}

/// Reads a good reply. One that makes no sense says nothing of what the server did.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, WriteError> {
    serde_json::from_slice(body).map_err(|cause| WriteError::Unknown(format!("cannot read HugeGraph's reply: {cause}")))
}

/// Text as one segment of a path, or one value of a query.
pub fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Cuts items into runs whose sizes add up to `room` at most. A larger item is a run of its own.
pub fn runs<T>(mut items: &[T], room: usize, size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut used = 0;
        let fitting = items.iter().take_while(|item| {
            used += size(item);
            used <= room
        });
        let run;
        (run, items) = items.split_at_checked(fitting.count().max(1))?;
        Some(run)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_fill_the_room_and_lose_nothing() {
        let cut: Vec<&[usize]> = runs(&[2, 3, 1, 9, 5], 5, |size| *size).collect();
        assert_eq!(cut, [&[2, 3][..], &[1], &[9], &[5]]);
        assert_eq!(runs(&[], 5, |size: &usize| *size).count(), 0);
    }
}
