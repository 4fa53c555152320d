//! Neo4j, read with its own driver.

use serde_json::Value;

use crate::proxy::{Proxy, bolt};
use crate::servers::{Lease, Neo4j};
use crate::suite::element::text;
use crate::suite::{Element, Readable, Remote, Target};

impl Target for Lease<Neo4j> {
    fn url(&self) -> String {
        self.url_through(self.port())
    }

    fn as_source(&self, url: &str) -> String {
        url.split('?').take(1).collect()
    }

    fn read(&self) -> Vec<Element> {
        // A vertex's id is in `_id`, or else in `id`. Other names that start with `_` hold the keys and ids of edges.
        let with = |element: Element, properties: &Value, is_own: fn(&str) -> bool| {
            let own = properties.as_object().unwrap().iter().filter(|(name, _)| is_own(name));
            own.fold(element, |element, (name, value)| element.with(name, value.clone()))
        };
        let vertex = |row: Vec<Value>| match row[1].get("_id") {
            Some(id) => with(Element::vertex(&text(&row[0]), text(id)), &row[1], |name| name != "_id"),
            None => with(Element::vertex(&text(&row[0]), text(&row[1]["id"])), &row[1], |name| name != "id"),
        };
        let edge = |row: Vec<Value>| {
            let [label, from_label, from, to_label, to] = [0, 1, 2, 3, 4].map(|index| text(&row[index]));
            with(Element::edge(&label, (&from_label, from), (&to_label, to)), &row[5], |name| !name.starts_with('_'))
        };
        let nodes = "MATCH (n) WHERE NOT n:_Graphferry UNWIND labels(n) AS label RETURN label, properties(n)";
        let edges = "MATCH (a)-[r]->(b) RETURN type(r), labels(a)[0], coalesce(a._id, a.id), labels(b)[0],
            coalesce(b._id, b.id), properties(r)";
        let (nodes, edges) = (self.driver().run(nodes), self.driver().run(edges));
        nodes.into_iter().map(vertex).chain(edges.into_iter().map(edge)).collect()
    }

    fn clear(&mut self) {
        self.driver().clear();
    }

    fn holds(&self, ty: &str) -> bool {
        !["decimal(38,4)", "json", "list<list<int>>"].contains(&ty)
    }

    fn holds_dangling(&self) -> bool {
        false
    }
}

impl Remote for Lease<Neo4j> {
    fn write_mark(&self) -> &'static str {
        "UNWIND $rows"
    }

    fn proxy(&mut self) -> (Proxy, String) {
        let proxy = Proxy::new(self.port(), bolt::read_message, false);
        // Small batches give a load more places to fail.
        let url = format!("{}?batch_rows=500", self.url_through(proxy.port()));
        (proxy, url)
    }

    fn busy_reply(&self) -> fn(&[u8]) -> Vec<u8> {
        |_| bolt::failure("TransientError.Transaction.DeadlockDetected")
    }

    fn kill(&mut self) {
        (**self).kill();
    }

    fn restart(&mut self) {
        (**self).restart();
    }
}

impl Readable for Lease<Neo4j> {
    fn read_mark(&self) -> &'static str {
        "UNWIND $ranges"
    }
}
