//! Walks over tokens.

use std::ops::{Range, RangeInclusive};

use super::lexer::{OUT_OF_RANGE, SYNTAX_ERROR, Token, tokens};
use crate::standin::nebula::fault::{Fault, Result};
use crate::standin::nebula::value::{Name, Value};

/// The words that are names only in backticks.
const RESERVED: &str = "ACROSS ADD ALTER AND ANTI AS ASC ASCENDING BALANCE BOOL BY CASE CHANGE COMPACT CREATE DATE \
    DATETIME DELETE DESC DESCENDING DESCRIBE DISTINCT DOUBLE DOWNLOAD DROP EDGE EDGES EXISTS EXPLAIN FALSE FETCH FIND \
    FIXED_STRING FLOAT FLUSH FROM GET GO GRANT IF IGNORE_EXISTED_INDEX IN INDEX INDEXES INGEST INNER INSERT INT \
    INT16 INT32 INT64 INT8 INTERSECT IS JOIN LEFT LIST LOOKUP MAP MATCH MINUS NO NOT NULL OF ON OR ORDER \
    OUTER OVER OVERWRITE PATH PROP REBUILD RECOVER REMOVE RETURN REVERSELY REVOKE RIGHT SEMI SET SHOW STEP \
    STEPS STOP STRING SUBMIT TAG TAGS TIME TIMESTAMP TO TRUE UNION UPDATE UPSERT UPTO USE VERTEX VERTICES WHEN WHERE \
    WITH XOR YIELD";

pub struct Parser<'a> {
    text: &'a [u8],
    tokens: Vec<(Token, Range<usize>)>,
    /// The index of the next token.
    pub at: usize,
    pub parameters: &'a [(Name, Value)],
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], parameters: &'a [(Name, Value)]) -> Self {
        Self { text, tokens: tokens(text), at: 0, parameters }
    }

    pub fn peek(&self) -> &Token {
        &self.tokens[self.at].0
    }

    /// The text of a word or a symbol some tokens ahead, or nothing.
    pub fn ahead(&self, by: usize) -> &'a [u8] {
        match self.tokens.get(self.at + by) {
            Some((Token::Word | Token::Symbol, place)) => &self.text[place.start..place.end],
            _ => &[],
        }
    }

    pub fn at_end(&self) -> bool {
        matches!(self.peek(), Token::End | Token::Bad(_))
    }

    /// Some of the text from a token on.
    pub fn excerpt(&self, from: usize) -> String {
        let rest = &self.text[self.tokens[from].1.start..];
        String::from_utf8_lossy(&rest[..rest.len().min(120)]).into_owned()
    }

    /// A syntax error at the next token.
    pub fn error(&self, problem: &str) -> Fault {
        let (token, place) = &self.tokens[self.at];
        let problem = if let Token::Bad(problem) = token { problem } else { problem };
        let end = (place.start + if place.len() > 1 { place.len().min(80) } else { 8 }).min(self.text.len());
        Fault::syntax(format_args!("{problem} near `{}'", String::from_utf8_lossy(&self.text[place.start..end])))
    }

    pub fn unexpected<T>(&self) -> Result<T> {
        Err(self.error(SYNTAX_ERROR))
    }

    pub fn sees(&self, word: &str) -> bool {
        let next = self.ahead(0);
        next.len() == word.len() && next.eq_ignore_ascii_case(word.as_bytes())
    }

    /// Takes a keyword or a symbol if it comes next.
    pub fn eat(&mut self, word: &str) -> bool {
        let seen = self.sees(word);
        self.at += usize::from(seen);
        seen
    }

    /// Takes keywords or symbols, which spaces part, if all of them come next.
    pub fn phrase(&mut self, words: &str) -> bool {
        let start = self.at;
        let seen = words.split(' ').all(|word| self.eat(word));
        self.at = if seen { self.at } else { start };
        seen
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { self.unexpected() }
    }

    /// What follows a keyword, if that comes next.
    pub fn after<T>(&mut self, words: &str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.phrase(words).then(|| read(self)).transpose()
    }

    pub fn name(&mut self) -> Result<Name> {
        let word = self.ahead(0);
        let bytes = match self.peek() {
            Token::Quoted(bytes) => bytes,
            Token::Word if !RESERVED.split(' ').any(|reserved| word.eq_ignore_ascii_case(reserved.as_bytes())) => word,
            _ => return self.unexpected(),
        };
        let name = String::from_utf8_lossy(bytes).into();
        self.at += 1;
        Ok(name)
    }

    pub fn string(&mut self) -> Result<String> {
        let Token::Text(bytes) = self.peek() else { return self.unexpected() };
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.at += 1;
        Ok(text)
    }

    pub fn comment(&mut self) -> Result<String> {
        match self.peek() {
            Token::Text(bytes) if bytes.len() > 256 => Err(self.error("Too long comment more than 256 bytes")),
            _ => self.string(),
        }
    }

    /// An integer with an optional sign, which cannot be the least one.
    pub fn integer(&mut self) -> Result<i64> {
        let sign = if self.eat("+") || !self.eat("-") { 1 } else { -1 };
        let &Token::Int(number) = self.peek() else { return self.unexpected() };
        let number = i64::try_from(number).map_err(|_| self.error(OUT_OF_RANGE))?;
        self.at += 1;
        Ok(sign * number)
    }

    pub fn integer_in(&mut self, range: RangeInclusive<i64>) -> Result<i64> {
        let (start, number) = (self.at, self.integer()?);
        if range.contains(&number) {
            return Ok(number);
        }
        self.at = start;
        Err(self.error(if number < 0 { SYNTAX_ERROR } else { OUT_OF_RANGE }))
    }

    /// One or more, with commas between them.
    pub fn several<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![read(self)?];
        while self.eat(",") {
            items.push(read(self)?);
        }
        Ok(items)
    }

    /// Any number, in parentheses.
    pub fn enclosed<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = if self.sees(")") { Vec::new() } else { self.several(read)? };
        self.expect(")").map(|()| items)
    }
}
