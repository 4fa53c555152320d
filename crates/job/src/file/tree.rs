//! YAML as a tree of text with positions. No scalar is given a type here, so `no` and `007` survive.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Span, StrInput, StructureStyle};
use graphferry_model::{Error, Place};

/// The deepest that lists and maps may be nested.
pub const MAX_DEPTH: usize = 32;
/// The most memory that a tree may take, with its aliases copied out.
pub const MAX_WEIGHT: usize = 64 << 20;

/// A line and a column, both from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64, pub u64);

impl Position {
    fn of(marker: &Marker) -> Self {
        Self(marker.line() as u64, marker.col() as u64 + 1)
    }

    /// Points the error here, unless it has a more exact place. The file's name is added later.
    pub fn mark(self, error: Error) -> Error {
        if error.place.is_some() { error } else { error.at("", self.0, Some(self.1)) }
    }

    /// This place in a file whose name is added later.
    pub fn place(self) -> Place {
        Place::File { name: String::new(), line: self.0, column: Some(self.1) }
    }

    /// A usage error here.
    pub fn refuse<T>(self, message: impl Into<String>, help: impl Into<String>) -> Result<T, Error> {
        Err(self.mark(Error::usage(message).help(help)))
    }
}

/// A value, and where it starts.
#[derive(Clone)]
pub struct Node {
    /// Where it starts.
    pub at: Position,
    /// What it is.
    pub value: Value,
}

/// What a node holds.
#[derive(Clone)]
pub enum Value {
    /// Any single value.
    Text {
        /// As it was written, but for quotes and escapes.
        text: String,
        /// It had no quotes, so it can also mean null or a number.
        plain: bool,
    },
    /// Values in order.
    List(Vec<Node>),
    /// Keys and their values, in order.
    Map(Vec<Entry>),
}

/// A key and its value.
#[derive(Clone)]
pub struct Entry {
    /// The key.
    pub key: String,
    /// Where the key starts.
    pub at: Position,
    /// The value.
    pub node: Node,
}

impl Node {
    /// Parses the one YAML document of a text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut builder =
            Builder { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), weight: 0, anchored: 0 };
        let mut root = None;
        loop {
            let (event, span) = builder.next()?;
            match event {
                Event::StreamEnd { .. } => break,
                event if event.is_node() => {
                    let node = builder.node(event, span, 0)?;
                    if !node.is_blank() && root.replace(node).is_some() {
                        let help = "a job is one document: remove the `---`, and use `phases` for several steps";
                        return Position::of(&span.start).refuse("a second YAML document starts here", help);
                    }
                }
                _ => {}
            }
        }
        Ok(root.unwrap_or(Self { at: Position(1, 1), value: Value::Map(Vec::new()) }))
    }

    /// Whether nothing at all was written.
    pub fn is_blank(&self) -> bool {
        matches!(&self.value, Value::Text { text, plain: true } if text.is_empty())
    }

    /// Whether it is a bare `null` or `~`.
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Text { text, plain: true } if text == "~" || text == "null")
    }

    /// Those of a map; none for anything else.
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The entry of a map that has this key.
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// The position of a path such as `edges[0].from.id`, or else of its nearest ancestor.
    pub fn find(&self, path: &str) -> Position {
        if let Value::List(items) = &self.value {
            let step = path.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            let item = step.and_then(|(index, rest)| Some((items.get(index.parse::<usize>().ok()?)?, rest)));
            return item.map_or(self.at, |(item, rest)| item.find(rest));
        }
        // Keys can hold dots, so the path cannot be split beforehand.
        let path = path.strip_prefix('.').unwrap_or(path);
        let steps = self.entries().iter().filter_map(|entry| Some((entry, path.strip_prefix(&entry.key)?)));
        let steps = steps.filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']));
        match steps.min_by_key(|(_, rest)| rest.len()) {
            Some((entry, "")) if !matches!(entry.node.value, Value::Text { .. }) => entry.at,
            Some((entry, rest)) => entry.node.find(rest),
            None => self.at,
        }
    }

    fn depth(&self) -> usize {
        match &self.value {
            Value::Text { .. } => 0,
            Value::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Value::Map(entries) => 1 + entries.iter().map(|entry| entry.node.depth()).max().unwrap_or(0),
        }
    }
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node, with its weight.
    anchors: HashMap<usize, (Node, usize)>,
    weight: usize,
    /// The weight of `anchors`, which has a node once for each anchor round it.
    anchored: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span), Error> {
        let event = self.parser.next().ok_or_else(|| Error::usage("the file ends too soon"))?;
        event.map_err(|error| syntax_error(&error, self.text))
    }

    /// The next node of a list or map, or `None` at its end.
    fn child(&mut self, depth: usize) -> Result<Option<Node>, Error> {
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Ok(None),
                (event, span) if event.is_node() => return self.node(event, span, depth + 1).map(Some),
                _ => {}
            }
        }
    }

    fn spend(&mut self, weight: usize, depth: usize, at: Position) -> Result<(), Error> {
        self.weight += weight;
        if self.weight.max(self.anchored) > MAX_WEIGHT {
            return at.refuse("the file is too large once its aliases are copied out", "use fewer aliases");
        }
        if depth > MAX_DEPTH {
            return at.refuse(format!("this is nested more than {MAX_DEPTH} deep"), "no job needs that");
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Error> {
        let at = Position::of(&span.start);
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            let at = span.tag_start().map_or(at, |marker| Position::of(&marker));
            return at.refuse("YAML takes a leading `!` for a tag", "put the value in quotes");
        }
        let (anchor, before) = (event.anchor_id(), self.weight);
        self.spend(size_of::<Entry>() + event.scalar().map_or(0, |(text, _)| text.len()), depth, at)?;
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                // The parser spells a missing value as `~`.
                let text = if plain && span.is_empty() { String::new() } else { value.into_owned() };
                if plain {
                    check_plain(&text, at)?;
                }
                Value::Text { text, plain }
            }
            Event::SequenceStart { .. } => {
                Value::List(std::iter::from_fn(|| self.child(depth).transpose()).collect::<Result<_, _>>()?)
            }
            Event::MappingStart { style, .. } => Value::Map(self.entries(depth, style == StructureStyle::Flow)?),
            alias => {
                let Some((node, weight)) = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned() else {
                    return at.refuse("this alias is inside its own anchor", "write the value out");
                };
                self.spend(weight, depth + node.depth(), at)?;
                return Ok(node);
            }
        };
        let node = Node { at, value };
        if let Some(anchor) = anchor {
            self.anchored += self.weight - before;
            self.spend(0, depth, at)?;
            self.anchors.insert(anchor, (node.clone(), self.weight - before));
        }
        Ok(node)
    }

    fn entries(&mut self, depth: usize, flow: bool) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        while let Some(Node { at, value }) = self.child(depth)? {
            let Value::Text { text: key, plain } = value else {
                return at.refuse("a key must be text", "put text that starts with `{` or `[` in quotes");
            };
            let Some(mut node) = self.child(depth)? else { break };
            if node.is_blank() {
                node.at = at;
                if flow {
                    let help = "inside { }, put a space after each `:`, and quotes round a value that holds a comma";
                    return at.refuse("this key has no value", help);
                }
            }
            if !seen.insert(key.clone()) {
                return at.refuse(format!("key `{key}` is given twice"), "remove one, or start a new entry with `- `");
            }
            if plain && key == "<<" {
                merged = if let Value::List(maps) = node.value { maps } else { vec![node] };
            } else {
                entries.push(Entry { key, at, node });
            }
        }
        for map in merged {
            let Value::Map(more) = map.value else { return map.at.refuse("`<<` takes keys", "write `<<: *ANCHOR`") };
            entries.extend(more.into_iter().filter(|entry| seen.insert(entry.key.clone())));
        }
        Ok(entries)
    }
}

/// Refuses what word processors and web pages put in place of quotes and spaces, and YAML keeps as text.
fn check_plain(text: &str, at: Position) -> Result<(), Error> {
    let is_invisible = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}');
    if text.starts_with(['“', '”', '„', '‘', '’', '‚']) {
        return at.refuse("this starts with a curly quote, which YAML takes for text", "use straight quotes: \" or '");
    }
    match text.chars().take(1).chain(text.chars().next_back()).find(|c| is_invisible(*c)) {
        Some(found) => at.refuse(
            format!("this starts or ends with an invisible character, U+{:04X}", u32::from(found)),
            "retype it with ordinary spaces, or put it in quotes to keep the character",
        ),
        None => Ok(()),
    }
}

fn syntax_error(error: &ScanError, text: &str) -> Error {
    let at = Position::of(error.marker());
    // With a special space after its colon a key is mere text, and the parser only fails further down.
    for (number, line) in (1..=at.0).zip(text.lines()) {
        if let Some(colon) = [":\u{a0}", ":\u{3000}"].into_iter().find_map(|mark| line.find(mark)) {
            let error = Error::usage("a special space follows this `:`").help("retype it as an ordinary space");
            return Position(number, line[..colon].chars().count() as u64 + 1).mark(error);
        }
    }
    let line = super::line(text, at.0).unwrap_or_default();
    let indentation = &line[..line.len() - line.trim_start().len()];
    let help = match error.kind() {
        _ if indentation.contains('\t') => Some("YAML does not allow tabs in indentation: use spaces"),
        _ if line.contains(['“', '”', '‘', '’']) => Some("use straight quotes: \" or '"),
        _ if line.contains(['\u{a0}', '\u{3000}']) => Some("this line holds a special space: use ordinary ones"),
        _ if line.starts_with("```") => Some("remove the lines of backticks round the job"),
        ErrorKind::UnknownAnchor => Some("put a pattern that starts with `*` in quotes"),
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
            Some("put text that holds `\\` in single quotes")
        }
        _ if line.contains("${") => Some("inside { } or [ ], put a value that holds ${VARIABLE} in quotes"),
        ErrorKind::MappingValueNotAllowed => Some("check the indentation, and put text that holds `: ` in quotes"),
        _ => None,
    };
    at.mark(Error { help: help.map(str::to_owned), ..Error::usage(format!("not valid YAML: {}", error.info())) })
}
