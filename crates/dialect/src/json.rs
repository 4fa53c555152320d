//! JSON as Java's lenient parsers take it: with comments, missing and trailing commas, single quotes, bare keys, raw
//! line breaks in strings, and repeated keys, of which the last counts.

use std::collections::HashMap;

use graphferry_job::tree::{Entry, MAX_DEPTH, Node, Position, Value};
use graphferry_model::{Error, Result};
use jsonc_parser::ast::{self, ObjectPropName};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};

/// Parses the one value of a text. Only strings are not `plain`.
pub fn parse(text: &str) -> Result<Node> {
    let mut builder = Builder { text, offset: 0, at: Position(1, 1) };
    let flat = builder.flattened()?;
    match syntax(&flat) {
        Ok(Some(value)) => builder.node(&value),
        Ok(None) => Position(1, 1).refuse("there is no JSON here", "start it with `{`"),
        Err(error) => Err(builder.syntax_error(&error)),
    }
}

/// A node as strict JSON.
pub fn print(node: &Node) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match &node.value {
        Value::Text { text, plain: true } if serde_json::from_str::<serde_json::Value>(text).is_ok() => text.clone(),
        Value::Text { text, .. } => quoted(text),
        Value::List(items) => format!("[{}]", items.iter().map(print).collect::<Vec<_>>().join(",")),
        Value::Map(entries) => {
            let pairs = entries.iter().map(|entry| format!("{}:{}", quoted(&entry.key), print(&entry.node)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
        }
    }
}

fn syntax(text: &str) -> Result<Option<ast::Value<'_>>, ParseError> {
    jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()).map(|parsed| parsed.value)
}

struct Builder<'a> {
    text: &'a str,
    /// The byte that `at` is the position of.
    offset: usize,
    at: Position,
}

impl Builder<'_> {
    /// The position of a byte that is no earlier than the last one asked for.
    fn position(&mut self, offset: usize) -> Position {
        for character in self.text.get(self.offset..offset).unwrap_or_default().chars() {
            let Position(line, column) = self.at;
            self.at = if character == '\n' { Position(line + 1, 1) } else { Position(line, column + 1) };
        }
        self.offset = offset;
        self.at
    }

    /// The text with spaces for the control characters in its strings, which the parser would refuse.
    fn flattened(&mut self) -> Result<String> {
        let mut flat = String::with_capacity(self.text.len());
        let mut depth = 0_usize;
        while let Some(first) = self.text[flat.len()..].chars().next() {
            let rest = &self.text[flat.len()..];
            let through = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| 2 + at + end.len());
            match first {
                '"' | '\'' => {
                    let mut escaped = true;
                    let end = rest.find(|character| {
                        let closes = !escaped && character == first;
                        escaped = !escaped && character == '\\';
                        closes
                    });
                    let string = &rest[..end.map_or(rest.len(), |end| end + 1)];
                    flat.extend(string.chars().map(|character| if character < ' ' { ' ' } else { character }));
                }
                '/' if rest.starts_with("//") => flat.push_str(&rest[..through("\n")]),
                '/' if rest.starts_with("/*") => flat.push_str(&rest[..through("*/")]),
                '{' | '[' if depth > MAX_DEPTH => {
                    let message = format!("this is nested more than {MAX_DEPTH} deep");
                    return self.position(flat.len()).refuse(message, "no job needs that");
                }
                _ => {
                    depth += usize::from(matches!(first, '{' | '['));
                    depth = depth.saturating_sub(usize::from(matches!(first, '}' | ']')));
                    flat.push(first);
                }
            }
        }
        Ok(flat)
    }

    fn node(&mut self, value: &ast::Value) -> Result<Node> {
        let at = self.position(value.start());
        let value = match value {
            ast::Value::StringLit(string) => Value::Text { text: self.string(string), plain: false },
            ast::Value::Array(array) => {
                // Since commas can be missing, the parser takes `007` and `2024-03-01` for several numbers.
                let joined = |pair: &&[ast::Value]| pair[0].end() == pair[1].start() && is_number(&pair[0]);
                if let Some(pair) = array.elements.windows(2).find(joined) {
                    return self.position(pair[0].start()).refuse("this is not a JSON number", "put it in quotes");
                }
                Value::List(array.elements.iter().map(|item| self.node(item)).collect::<Result<_>>()?)
            }
            ast::Value::Object(object) => Value::Map(self.entries(object)?),
            word => Value::Text { text: self.text[word.start()..word.end()].to_owned(), plain: true },
        };
        Ok(Node { at, value })
    }

    fn entries(&mut self, object: &ast::Object) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut indexes = HashMap::new();
        for property in &object.properties {
            let at = self.position(property.name.start());
            let key = match &property.name {
                ObjectPropName::String(string) => self.string(string),
                ObjectPropName::Word(word) => word.value.to_owned(),
            };
            let index = *indexes.entry(key.clone()).or_insert(entries.len());
            let entry = Entry { key, at, node: self.node(&property.value)? };
            match entries.get_mut(index) {
                Some(earlier) => *earlier = entry,
                None => entries.push(entry),
            }
        }
        Ok(entries)
    }

    /// The content of a string, with its control characters back.
    fn string(&self, string: &ast::StringLit) -> String {
        let written = &self.text[string.start()..string.end()];
        if !written.contains(|character| character < ' ') {
            return string.value.to_string();
        }
        let escape = |c: char| if c < ' ' { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
        match syntax(&written.chars().map(escape).collect::<String>()) {
            Ok(Some(ast::Value::StringLit(string))) => string.value.into_owned(),
            _ => string.value.to_string(),
        }
    }

    fn syntax_error(&mut self, error: &ParseError) -> Error {
        let at = self.position(error.range().start);
        let line = self.text.lines().nth(at.0 as usize - 1).unwrap_or_default();
        let help = match error.kind() {
            _ if line.contains(['“', '”', '‘', '’', '，', '：']) => {
                "use straight quotes, and plain `,` and `:`"
            }
            ParseErrorKind::String(_) => "end the string with the quote that starts it, and write `\\` as `\\\\`",
            ParseErrorKind::MultipleRootJsonValues => "remove what follows the last `}`, or look for a `}` too many",
            ParseErrorKind::UnterminatedObject | ParseErrorKind::UnterminatedArray => "close it with `}` or `]`",
            _ => "put text in quotes, and check the quotes and brackets before this place",
        };
        at.mark(Error::usage(format!("not valid JSON: {}", error.kind().to_string().to_lowercase())).help(help))
    }
}

fn is_number(value: &ast::Value) -> bool {
    matches!(value, ast::Value::NumberLit(_))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn refusal(text: &str) -> String {
        parse(text).err().expect("it is refused").to_string()
    }

    #[test]
    fn takes_what_javas_parsers_take() {
        let text = "{ // it's a \"note\"\n a: 'x\ty\nz' \"b\": [1.50 true, null,] /* ' */ \"c\": 1, \"c\": \"2\\n\", }";
        let root = parse(text).unwrap();
        assert_eq!(print(&root), r#"{"a":"x\ty\nz","b":[1.50,true,null],"c":"2\n"}"#);
        assert_eq!((root.find("a"), root.find("b[1]")), (Position(2, 5), Position(3, 15)));
    }

    #[test]
    fn refusals_name_the_place() {
        assert!(refusal("{\n \"é\": ${x} }").starts_with(":2:7: not valid JSON"));
        assert!(refusal("{} {}").starts_with(":1:4: not valid JSON"));
        assert_eq!(refusal("[1, 007]"), ":1:5: this is not a JSON number");
        assert_eq!(refusal(" // nothing"), ":1:1: there is no JSON here");
        assert_eq!(refusal(&"[".repeat(1 << 20)), ":1:34: this is nested more than 32 deep");
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn any_text_is_refused_or_reads_back(text in r#"[\[{]?([\[\]{}:,"'\\/*\n\t é1.-]|"a":|null|//){0,14}[\]}]?"#) {
            if let Ok(node) = parse(&text) {
                let printed = print(&node);
                prop_assert!(serde_json::from_str::<serde_json::Value>(&printed).is_ok(), "{printed}");
                prop_assert_eq!(print(&parse(&printed).unwrap()), printed);
            }
        }
    }
}
