//! NebulaGraph, read from storaged.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::{Map, Value};

use super::float;
use crate::nebula::{self, port, quote_name};
use crate::proxy::Proxy;
use crate::servers::Nebula;
use crate::suite::element::text;
use crate::suite::{Element, Remote, Target};

/// A space that is written by one path.
pub struct Space {
    nebula: Nebula,
    options: String,
    /// In front of graphd, where the faults are in front of storaged.
    graphd: Option<Proxy>,
}

impl Space {
    /// A space whose endpoint has these options.
    pub fn new(nebula: Nebula, options: &str) -> Self {
        let options = ["partitions=3", options].join("&").trim_end_matches('&').to_owned();
        Self { nebula, options, graphd: None }
    }

    /// A new space for `direct`, `ngql` or `sst`. `None` means that the test has been reported as skipped.
    pub fn written_by(path: &str) -> Option<Self> {
        let nebula = Nebula::lease();
        let folders =
            if path == "sst" { format!("&data_dirs={}", nebula.data_dir()?.display()) } else { String::new() };
        Some(Self::new(nebula, &format!("write={path}{folders}")))
    }

    /// The endpoint at other addresses, with more options.
    pub fn url_through(&self, addresses: &str, more: &str) -> String {
        self.url_at(addresses, self.credentials(), [&self.options, more].join("&").trim_end_matches('&'))
    }

    fn is_direct(&self) -> bool {
        self.options.contains("write=direct")
    }

    /// Adds an element's properties to it, given the rows of `DESCRIBE`.
    fn fill(element: Element, properties: Map<String, Value>, described: &[Vec<Value>]) -> Element {
        // Names that start with `_` hold graphferry's edge keys and ids.
        properties.into_iter().filter(|(name, _)| !name.starts_with('_')).fold(element, |element, (name, value)| {
            let kind = described.iter().find(|row| row[0] == name).map(|row| text(&row[1]));
            let value = match (value, kind.unwrap().as_str()) {
                (Value::Number(number), "float") => float(number.as_f64().unwrap() as f32),
                (Value::String(date), "date") => format!("{date} 00:00:00.000000").into(),
                (value, _) => value,
            };
            element.with(&name, value)
        })
    }
}

impl Deref for Space {
    type Target = Nebula;

    fn deref(&self) -> &Nebula {
        &self.nebula
    }
}

impl Target for Space {
    fn url(&self) -> String {
        self.nebula.url(&self.options)
    }

    fn read(&self) -> Vec<Element> {
        let Some(reader) = self.reader() else { return Vec::new() };
        let describe = |kind: &str, label| self.run(format!("DESCRIBE {kind} {}", quote_name(label)));
        let mut elements = Vec::new();
        for tag in reader.tags() {
            let described = describe("TAG", tag);
            reader.vertices(tag, |vertex| {
                elements.push(Self::fill(Element::vertex(tag, text(&vertex.id)), vertex.properties, &described));
            });
        }
        // An edge does not say which labels it joins, so an end gets that of its vertex.
        let labels: BTreeMap<_, _> =
            elements.iter().map(|vertex| (vertex.identity.clone(), vertex.label.clone())).collect();
        let end = |id: &Value| (labels.get(&text(id)).map_or(Element::NO_LABEL, String::as_str), text(id));
        for edge_type in reader.edge_types() {
            let described = describe("EDGE", edge_type);
            for edge in self.edges(edge_type) {
                let bare = Element::edge(edge_type, end(&edge.from), end(&edge.to));
                elements.push(Self::fill(bare, edge.properties, &described));
            }
        }
        elements
    }

    fn clear(&mut self) {
        self.define(&format!("DROP SPACE IF EXISTS {}", self.space()));
    }

    fn holds(&self, ty: &str) -> bool {
        !ty.contains('<') && !["decimal(38,4)", "json"].contains(&ty)
    }

    fn allows_dangling(&self) -> bool {
        true
    }
}

impl Remote for Space {
    fn write_mark(&self) -> &'static str {
        if self.is_direct() { "add" } else { "VALUES" }
    }

    fn proxy(&mut self) -> (Proxy, String) {
        let graphd = Proxy::thrift(port(self.address()));
        let front = format!("127.0.0.1:{}", graphd.port());
        if !self.is_direct() {
            return (graphd, self.url_through(&front, ""));
        }
        self.graphd = Some(graphd);
        let inner = &self.hosts("STORAGE")[0];
        let storaged = Proxy::thrift(port(inner));
        let url = self.url_through(&front, &format!("address_map={inner}=127.0.0.1:{}", storaged.port()));
        (storaged, url)
    }

    fn busy_reply(&self) -> fn(&[u8]) -> Vec<u8> {
        nebula::busy_reply
    }

    /// A server that is not ours only gets its proxies closed.
    fn kill(&mut self) {
        self.graphd.iter().for_each(Proxy::refuse);
        self.stand_in().inspect(|server| server.kill());
    }

    fn restart(&mut self) {
        self.stand_in().inspect(|server| server.restart().unwrap());
        self.graphd.iter().for_each(Proxy::accept);
    }
}
