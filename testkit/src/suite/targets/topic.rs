//! A topic whose messages are rows in JSON.

use std::collections::BTreeSet;

use super::columns::Row;
use crate::streams::Topics;
use crate::suite::element::text;
use crate::suite::{Element, Target};

const PARTITIONS: u32 = 3;

/// A topic on a broker of its own.
pub struct Topic<B> {
    /// The broker.
    pub broker: B,
    /// Clearing starts a new topic.
    generation: usize,
}

impl<B: Topics> Topic<B> {
    /// An empty one.
    pub fn on(broker: B) -> Self {
        let mut this = Self { broker, generation: 0 };
        this.clear();
        this
    }

    fn name(&self) -> String {
        format!("item-{}", self.generation)
    }
}

impl<B: Topics> Target for Topic<B> {
    fn url(&self) -> String {
        self.broker.url(&self.name())
    }

    /// Delivery is at least once, so equal messages count as one.
    fn read(&self) -> Vec<Element> {
        let messages: BTreeSet<_> =
            (0..PARTITIONS).flat_map(|number| self.broker.values(&self.name(), number)).collect();
        let element = |value: String| {
            let mut row: Row = serde_json::from_str(&value).unwrap();
            let bare = Element::vertex("item", text(&row.remove("id").expect("an id")));
            row.into_iter().fold(bare, |element, (name, value)| element.with(&name, value))
        };
        messages.into_iter().map(element).collect()
    }

    fn clear(&mut self) {
        self.generation += 1;
        self.broker.create(&self.name(), PARTITIONS);
    }

    fn holds(&self, ty: &str) -> bool {
        !["date", "time", "datetime", "timestamp"].contains(&ty)
    }

    fn is_graph(&self) -> bool {
        false
    }

    fn is_keyed(&self) -> bool {
        true
    }
}
