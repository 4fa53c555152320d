//! Reads the keys of a job file, and notes which were never read.

use std::cell::RefCell;
use std::collections::HashSet;
use std::str::FromStr;

use graphferry_job::tree::{Entry, Node, Position, Value};
use graphferry_model::{Error, Place, Result};

/// A parsed job file, in any syntax.
pub struct Document {
    root: Node,
    /// The addresses of the entries that were asked for. Copies of one anchor share a position, so that would not do.
    read: RefCell<HashSet<*const Entry>>,
}

/// The keys and values between two braces. A key that is null, or has no value, is absent. No error quotes a value.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    document: &'a Document,
    node: &'a Node,
}

impl Document {
    /// A file of which nothing was read yet.
    pub fn new(root: Node) -> Self {
        Self { root, read: RefCell::default() }
    }

    /// The top level.
    pub fn root(&self) -> Result<Block<'_>> {
        Block { document: self, node: &self.root }.of(&self.root)
    }

    /// The keys that nobody asked for, each once, with the keys above them: `env.jars`.
    pub fn unread(&self) -> Vec<String> {
        let mut found = Vec::new();
        self.collect_unread(&self.root, "", &mut found);
        let mut seen = HashSet::new();
        found.retain(|path| seen.insert(path.clone()));
        found
    }

    fn collect_unread(&self, node: &Node, above: &str, found: &mut Vec<String>) {
        if let Value::List(items) = &node.value {
            items.iter().for_each(|item| self.collect_unread(item, above, found));
        }
        for entry in node.entries() {
            match self.read.borrow().contains(&std::ptr::from_ref(entry)) {
                true => self.collect_unread(&entry.node, &format!("{above}{}.", entry.key), found),
                false => found.push(format!("{above}{}", entry.key)),
            }
        }
    }

    fn mark_all(&self, node: &Node) {
        if let Value::List(items) = &node.value {
            items.iter().for_each(|item| self.mark_all(item));
        }
        for entry in node.entries() {
            self.read.borrow_mut().insert(entry);
            self.mark_all(&entry.node);
        }
    }
}

impl<'a> Block<'a> {
    /// Another node of the same document, which must be a block.
    pub fn of(self, node: &'a Node) -> Result<Self> {
        match node.value {
            Value::Map(_) => Ok(Self { node, ..self }),
            _ => Err(node.at.mark(Error::usage("expected keys and values here"))),
        }
    }

    /// All of its entries, in order. They count as read.
    pub fn entries(self) -> &'a [Entry] {
        self.document.read.borrow_mut().extend(self.node.entries().iter().map(std::ptr::from_ref));
        self.node.entries()
    }

    /// All of it as JSON.
    pub fn print(self) -> String {
        crate::json::print(self.node)
    }

    /// The value of a key. A key with dots is looked for as it is, and then as nested blocks.
    pub fn node(self, key: &str) -> Option<&'a Node> {
        let entry = |key: &str| {
            let entry = self.node.get(key)?;
            self.document.read.borrow_mut().insert(entry);
            Some(&entry.node).filter(|node| !node.is_null() && !node.is_blank())
        };
        let nested = |(dot, _)| Self { node: entry(&key[..dot])?, ..self }.node(&key[dot + 1..]);
        entry(key).or_else(|| key.match_indices('.').find_map(nested))
    }

    /// The value of a key, with all that is inside it counted as read.
    pub fn whole(self, key: &str) -> Option<&'a Node> {
        self.node(key).inspect(|node| self.document.mark_all(node))
    }

    /// Where the value of a key is, or else the block.
    pub fn at(self, key: &str) -> Position {
        self.node(key).unwrap_or(self.node).at
    }

    /// The same, for [`Translation::places`](crate::Translation::places).
    pub fn place(self, key: &str) -> Place {
        self.at(key).place()
    }

    /// Points the error of a value at its key.
    pub fn blame<T>(self, key: &str, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.at(key).mark(error))
    }

    /// A usage error at a key.
    pub fn refuse<T>(self, key: &str, message: impl Into<String>, help: impl Into<String>) -> Result<T> {
        self.at(key).refuse(message, help)
    }

    /// A value that must be there, as in `block.need("name", Block::text)`.
    pub fn need<T>(self, key: &str, read: impl FnOnce(Self, &str) -> Result<Option<T>>) -> Result<T> {
        read(self, key)?.ok_or_else(|| {
            let known = self.node.entries().iter().map(|entry| entry.key.as_str()).filter(|other| *other != key);
            let mistyped = graphferry_model::suggest(key, known).filter(|help| help.starts_with("did you mean"));
            let help = match mistyped.as_deref().and_then(|help| help.split('`').nth(1)) {
                Some(other) => format!("add it, or correct the spelling of `{other}`"),
                None => "add it".to_owned(),
            };
            self.node.at.mark(Error::usage(format!("key `{key}` is missing here")).help(help))
        })
    }

    /// A single value, as text.
    pub fn text(self, key: &str) -> Result<Option<&'a str>> {
        self.node(key).map(|node| text(key, node)).transpose()
    }

    /// A number, with or without quotes.
    pub fn number<T: FromStr>(self, key: &str) -> Result<Option<T>> {
        let refuse = |_| self.refuse(key, format!("`{key}` is no number, or is out of range"), "write it in digits");
        self.text(key)?.map(|text| text.trim().parse().or_else(refuse)).transpose()
    }

    /// `true` or `false`, with or without quotes.
    pub fn flag(self, key: &str) -> Result<Option<bool>> {
        Ok(self.word(key, &["true", "false"])?.map(|word| word == "true"))
    }

    /// One of some words, in any letter case. It is given back as it is listed.
    pub fn word(self, key: &str, known: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let word = known.iter().copied().find(|word| word.eq_ignore_ascii_case(text.trim()));
        word.map(Some).ok_or_else(|| self.at(key).mark(Error::unknown(&format!("value of `{key}`:"), text, known)))
    }

    /// A block.
    pub fn block(self, key: &str) -> Result<Option<Self>> {
        self.node(key).map(|node| self.of(node)).transpose()
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(self, key: &str) -> &'a [Node] {
        match self.node(key) {
            Some(Node { value: Value::List(items), .. }) => items,
            Some(node) => std::slice::from_ref(node),
            None => &[],
        }
    }

    /// A list of single values.
    pub fn texts(self, key: &str) -> Result<Vec<&'a str>> {
        self.items(key).iter().map(|node| text(key, node)).collect()
    }

    /// A list of blocks.
    pub fn blocks(self, key: &str) -> Result<Vec<Self>> {
        self.items(key).iter().map(|node| self.of(node)).collect()
    }
}

fn text<'a>(key: &str, node: &'a Node) -> Result<&'a str> {
    match &node.value {
        Value::Text { text, .. } => Ok(text),
        _ => Err(node.at.mark(Error::usage(format!("`{key}` takes a single value here")))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(text: &str) -> Document {
        Document::new(Node::parse(text).unwrap())
    }

    #[test]
    fn keys_that_nobody_read_are_listed_once() {
        let document = document("a.b: 1\nc: {d.e: 2, f: 3}\nall: {g: [{h: 4}]}\nlist: [&x {i: 5, j: 6}, *x, *x]\nk:");
        let root = document.root().unwrap();
        assert_eq!(["a.b", "c.d.e", "k"].map(|key| root.number(key).unwrap()), [Some(1), Some(2), None]);
        root.whole("all");
        let items = root.blocks("list").unwrap();
        assert!(items.iter().all(|item| item.node("i").is_some()) && items[0].node("j").is_some());
        assert_eq!(document.unread(), ["c.f", "list.j"]);
    }

    #[test]
    fn errors_name_the_place() {
        let document = document("port: hush\nnmae: a\nlist: [1]\nmode: Isnert");
        let root = document.root().unwrap();
        assert_eq!(
            root.number::<u16>("port").unwrap_err().to_string(),
            ":1:7: `port` is no number, or is out of range"
        );
        assert!(root.need("name", Block::text).unwrap_err().help.unwrap().contains("`nmae`"));
        assert_eq!(root.text("list").unwrap_err().to_string(), ":3:7: `list` takes a single value here");
        assert!(root.block("port").is_err());
        assert_eq!(root.word("mode", &["insert", "delete"]).unwrap_err().help.unwrap(), "did you mean `insert`?");
    }
}
