//! The little of Groovy that schema scripts use: chains of calls on `schema`, with constants for arguments.
//! Nothing in that can be nested.

use graphferry_job::tree::Position;
use graphferry_model::Result;
use serde_json::Value;

const HELP: &str = "graphferry runs only calls such as `schema.propertyKey(\"a\").asText().create()`, with constants \
    for arguments; create the schema in another way, and leave out `-s`";

/// One call of a chain. The name of a constant, such as `DataType.INT`, is given as a list that holds its last part.
pub struct Call<'a> {
    pub name: &'a str,
    pub arguments: Vec<Value>,
    pub at: Position,
}

struct Scanner<'a> {
    rest: &'a str,
    at: Position,
}

/// The chains of a script. None is empty.
pub fn parse(text: &str) -> Result<Vec<Vec<Call<'_>>>> {
    let mut scanner = Scanner { rest: text, at: Position(1, 1) };
    if text.starts_with("#!") {
        scanner.take_while(|character| character != '\n');
    }
    let mut chains = Vec::new();
    loop {
        while scanner.eat(';')? {}
        let at = scanner.at;
        match scanner.word()? {
            "" if scanner.rest.is_empty() => return Ok(chains),
            "import" => drop(scanner.dotted_name()?),
            "schema" if scanner.eat('.')? => {
                let mut chain = vec![scanner.call()?];
                while scanner.eat('.')? {
                    chain.push(scanner.call()?);
                }
                chains.push(chain);
            }
            _ => return at.refuse("this Groovy is not a call on `schema`", HELP),
        }
    }
}

impl<'a> Scanner<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        for character in taken.chars() {
            let Position(line, column) = self.at;
            self.at = if character == '\n' { Position(line + 1, 1) } else { Position(line, column + 1) };
        }
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|character| !belongs(character)).unwrap_or(self.rest.len()))
    }

    /// Passes spaces and comments, and gives the character after them.
    fn peek(&mut self) -> Result<Option<char>> {
        loop {
            self.take_while(char::is_whitespace);
            if self.rest.starts_with("//") {
                self.take_while(|character| !matches!(character, '\n' | '\r'));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let Some(length) = comment.find("*/") else {
                    return self.at.refuse("this comment is not closed", "end it with `*/`");
                };
                self.take(length + 4);
            } else {
                return Ok(self.rest.chars().next());
            }
        }
    }

    fn eat(&mut self, mark: char) -> Result<bool> {
        Ok(self.peek()? == Some(mark) && !self.take(1).is_empty())
    }

    fn expect(&mut self, mark: char) -> Result<()> {
        if self.eat(mark)? { Ok(()) } else { self.at.refuse(format!("expected `{mark}` here"), HELP) }
    }

    fn word(&mut self) -> Result<&'a str> {
        self.peek()?;
        Ok(self.take_while(|character| character.is_ascii_alphanumeric() || character == '_'))
    }

    /// The last part of a name such as `a.b.C` or `a.*`, if it has several.
    fn dotted_name(&mut self) -> Result<Option<&'a str>> {
        let mut last = None;
        self.word()?;
        while self.eat('.')? && !self.eat('*')? {
            last = Some(self.word()?);
        }
        Ok(last)
    }

    fn call(&mut self) -> Result<Call<'a>> {
        self.peek()?;
        let mut call = Call { at: self.at, name: self.word()?, arguments: Vec::new() };
        self.expect('(')?;
        while !self.eat(')')? {
            if !call.arguments.is_empty() {
                self.expect(',')?;
            }
            call.arguments.push(self.constant()?);
        }
        Ok(call)
    }

    fn constant(&mut self) -> Result<Value> {
        let (first, at) = (self.peek()?, self.at);
        let before = self.rest;
        match first {
            Some(quote @ ('"' | '\'')) => self.string(quote).map(Value::from),
            Some('0'..='9' | '-') => self.product(),
            _ => match (self.dotted_name()?, before[..before.len() - self.rest.len()].trim_end()) {
                (Some(name), _) => Ok([name].into()),
                (None, word @ ("true" | "false")) => Ok((word == "true").into()),
                _ => at.refuse("this is not a constant", HELP),
            },
        }
    }

    /// A number, or whole ones multiplied, as a TTL is often written.
    fn product(&mut self) -> Result<Value> {
        let (at, mut product) = (self.at, self.number()?);
        while self.eat('*')? {
            let factors = product.as_i64().zip(self.number()?.as_i64());
            let Some(result) = factors.and_then(|(a, b)| a.checked_mul(b)) else {
                return at.refuse("this product is not a whole number of 64 bits", "write its result");
            };
            product = result.into();
        }
        Ok(product)
    }

    fn number(&mut self) -> Result<Value> {
        self.peek()?;
        let at = self.at;
        let text = self.take_while(|character| character.is_ascii_alphanumeric() || "-._".contains(character));
        // JSON refuses a leading zero, which makes a number octal in Groovy.
        match serde_json::from_str(&text.trim_end_matches(['l', 'L', 'f', 'F', 'd', 'D']).replace('_', "")) {
            Ok(number @ Value::Number(_)) => Ok(number),
            _ => at.refuse("this is not a decimal number", "write it in digits, with no leading zero"),
        }
    }

    fn string(&mut self, quote: char) -> Result<String> {
        let (start, mut text) = (self.at, String::new());
        self.take(1);
        loop {
            text += self.take_while(|character| !matches!(character, '\\' | '$' | '\n') && character != quote);
            let at = self.at;
            match self.take(self.rest.len().min(1)) {
                "\\" => {
                    text.push(self.escape().map_or_else(|| at.refuse("unknown escape", "write `\\` as `\\\\`"), Ok)?)
                }
                "$" if quote == '\'' => text.push('$'),
                "$" => return at.refuse("graphferry does not put variables into text", "write the text in full"),
                "\n" | "" => return start.refuse("this text is not closed", "end it on its line"),
                _ => return Ok(text),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        let letter = self.rest.chars().next().filter(char::is_ascii)?;
        self.take(1);
        match letter {
            'n' => Some('\n'),
            'r' => Some('\r'),
            't' => Some('\t'),
            '\\' | '"' | '\'' | '$' => Some(letter),
            'u' if self.rest.is_char_boundary(4) => char::from_u32(u32::from_str_radix(self.take(4), 16).ok()?),
            _ => None,
        }
    }
}
