//! What a target holds, in a form that does not depend on the target.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

/// A vertex or an edge.
///
/// Numbers, booleans and lists are JSON's; a number that is not finite is its name. Bytes are Base64,
/// a date or instant is `2024-03-01 10:00:00.000000`, and a set is sorted.
#[derive(Debug, Clone, PartialEq)]
pub struct Element {
    /// Its label.
    pub label: String,
    /// A vertex's id, or the label and id of each end of an edge.
    pub identity: String,
    /// The properties that are not null.
    pub properties: BTreeMap<String, Value>,
}

impl Element {
    /// The label of an end that has none.
    pub const NO_LABEL: &str = "?";

    /// A vertex with no properties.
    pub fn vertex(label: &str, id: impl fmt::Display) -> Self {
        Self { label: label.to_owned(), identity: id.to_string(), properties: BTreeMap::new() }
    }

    /// An edge with no properties. Each end is a label and an id.
    pub fn edge(label: &str, from: (&str, impl fmt::Display), to: (&str, impl fmt::Display)) -> Self {
        Self::vertex(label, format_args!("{} {} -> {} {}", from.0, from.1, to.0, to.1))
    }

    /// The label and id of each end, if it is an edge.
    pub fn ends(&self) -> Option<(&str, &str)> {
        self.identity.split_once(" -> ")
    }

    /// An edge whose ends have [`Element::NO_LABEL`]; a vertex as it is.
    pub fn without_end_labels(self) -> Self {
        let Some((from, to)) = self.ends() else { return self };
        let [from, to] = [from, to].map(|end| (Self::NO_LABEL, end.split_once(' ').expect("a label and an id").1));
        Self { identity: Self::edge(&self.label, from, to).identity, ..self }
    }

    /// Sets a property, unless the value is null.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.properties.extend(Some((name.to_owned(), value.into())).filter(|(_, value)| !value.is_null()));
        self
    }
}

/// Shows values as text, since not every target has types.
impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.label, self.identity)?;
        self.properties.iter().try_for_each(|(name, value)| write!(f, ", {name}={:?}", text(value)))
    }
}

/// A string without quotes, or other JSON.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Each element that one side has more often than the other.
pub(crate) fn differences(found: &[Element], expected: &[Element]) -> Vec<String> {
    let mut surplus: BTreeMap<String, i64> = BTreeMap::new();
    for (elements, step) in [(found, 1), (expected, -1)] {
        elements.iter().for_each(|element| *surplus.entry(element.to_string()).or_default() += step);
    }
    let differing = surplus.into_iter().filter(|(_, count)| *count != 0);
    differing.map(|(line, count)| format!("{} {line:.300}", if count > 0 { "extra  " } else { "missing" })).collect()
}

/// Panics unless both hold the same elements, in any order.
#[track_caller]
pub fn assert_same(found: &[Element], expected: &[Element]) {
    let lines = differences(found, expected);
    assert!(lines.is_empty(), "{} differences:\n{}", lines.len(), lines[..lines.len().min(12)].join("\n"));
}
