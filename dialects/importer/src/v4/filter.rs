//! A filter, which is in the language of Go's `expr`, as SQL.

use std::collections::BTreeSet;

use graphferry_dialect::sql;
use graphferry_model::{Error, Result};

use crate::element::{Filter, column};
use crate::values::MAX_INDEX;

const MAX_DEPTH: usize = 32;
const MAX_CHAIN: usize = 120;
const MAX_BYTES: usize = 1 << 16;
const KNOWN: &str = "a filter can have Record[N], text, numbers, comparisons, and, or, not, in, contains, startsWith, \
                     endsWith, matches, + - * / %, ?:, len, abs, int and float";

/// With how tightly each binds. Longer ones come before those that they start with.
#[rustfmt::skip]
const OPERATORS: &[(&str, u8)] = &[
    ("or", 10), ("||", 10), ("and", 15), ("&&", 15),
    ("==", 20), ("!=", 20), ("<=", 20), (">=", 20), ("<", 20), (">", 20),
    ("in", 20), ("matches", 20), ("contains", 20), ("startsWith", 20), ("endsWith", 20),
    ("+", 30), ("-", 30), ("*", 60), ("/", 60), ("%", 60),
];
const NOT: u8 = 50;
const SIGN: u8 = 90;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Whole,
    Fraction,
    Truth,
}

use Kind::{Fraction, Text, Truth, Whole};

/// SQL that needs no brackets round it.
struct Term(Kind, String);

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    indexes: BTreeSet<usize>,
}

pub fn translate(text: &str) -> Result<Filter> {
    if text.len() > MAX_BYTES {
        return Err(Error::usage("this filter is longer than 64 KiB"));
    }
    let mut parser = Parser { rest: text.trim_start(), depth: 0, indexes: BTreeSet::new() };
    match parser.expression(0)? {
        _ if !parser.rest.is_empty() => Err(parser.unexpected()),
        Term(Truth, sql) => Ok(Filter { sql, indexes: parser.indexes }),
        _ => Err(Error::usage("a filter must be true or false").help(r#"compare it, as in Record[0] != """#)),
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl Kind {
    fn is_number(self) -> bool {
        matches!(self, Whole | Fraction)
    }

    fn suits(self, other: Self) -> bool {
        self == other || self.is_number() && other.is_number()
    }
}

fn mismatch(operator: &str) -> Error {
    Error::usage(format!("`{operator}` does not go with these kinds of values"))
        .help("a cell is text: compare it with text in quotes, or write int(Record[N])")
}

impl Parser<'_> {
    fn skip(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn take(&mut self, token: &str) -> bool {
        let goes_on = |rest: &str| token.ends_with(is_in_name) && rest.starts_with(is_in_name);
        let found = self.rest.strip_prefix(token).is_some_and(|rest| !goes_on(rest));
        self.skip(if found { token.len() } else { 0 });
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> Error {
        Error::usage(match self.rest {
            "" => "this filter ends too soon".to_owned(),
            rest => format!("this filter cannot be read from `{rest:.30}` on"),
        })
        .help(KNOWN)
    }

    /// As far as the operators bind at least as tightly as `least`.
    fn expression(&mut self, least: u8) -> Result<Term> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::usage(format!("this filter is nested more than {MAX_DEPTH} deep")));
        }
        let mut left = self.operand()?;
        let mut chained = "";
        for links in 0.. {
            let before = self.rest;
            let is_negated = self.take("not");
            let Some(&(operator, binding)) = OPERATORS.iter().find(|(it, binding)| *binding >= least && self.take(it))
            else {
                self.rest = before;
                break;
            };
            if links == MAX_CHAIN {
                let error = Error::usage(format!("this filter has more than {MAX_CHAIN} operators in a row"));
                return Err(error.help("write a list, as in Record[0] in [\"a\", \"b\"]"));
            }
            let term = match operator {
                "in" => self.membership(left)?,
                "matches" => self.matching(left)?,
                // Brackets round each link would nest a long chain too deeply for SQL.
                "and" | "&&" | "or" | "||" if operator == chained => binary(
                    operator,
                    Term(Truth, left.1[1..left.1.len() - 1].to_owned()),
                    self.expression(binding + 1)?,
                )?,
                _ => binary(operator, left, self.expression(binding + 1)?)?,
            };
            chained = if is_negated { "" } else { operator };
            left = if is_negated { negate(term)? } else { term };
        }
        if least == 0 && self.take("?") {
            let (yes, (), no) = (self.expression(0)?, self.expect(":")?, self.expression(0)?);
            if left.0 != Truth || yes.0 != no.0 {
                return Err(mismatch("?"));
            }
            left = Term(yes.0, format!("(CASE WHEN {} THEN {} ELSE {} END)", left.1, yes.1, no.1));
        }
        self.depth -= 1;
        Ok(left)
    }

    fn operand(&mut self) -> Result<Term> {
        if self.take("not") || self.take("!") {
            return negate(self.expression(NOT)?);
        }
        if let Some(sign) = ["-", "+"].into_iter().find(|sign| self.take(sign)) {
            let Term(kind, sql) = self.expression(SIGN)?;
            return if kind.is_number() { Ok(Term(kind, format!("({sign} {sql})"))) } else { Err(mismatch(sign)) };
        }
        if let Some(word) = ["true", "false"].into_iter().find(|word| self.take(word)) {
            return Ok(Term(Truth, word.to_owned()));
        }
        if let Some(name) = ["len", "abs", "int", "float"].into_iter().find(|name| self.take(name)) {
            let ((), argument, ()) = (self.expect("(")?, self.expression(0)?, self.expect(")")?);
            return call(name, argument);
        }
        if self.take("Record") {
            return self.cell();
        }
        if self.take("(") {
            let (inner, ()) = (self.expression(0)?, self.expect(")")?);
            return Ok(inner);
        }
        if self.rest.starts_with(['"', '\'']) { Ok(Term(Text, sql::text(&self.string()?))) } else { self.number() }
    }

    fn cell(&mut self) -> Result<Term> {
        self.expect("[")?;
        let index = self.number()?.1.parse().ok().filter(|index| *index <= MAX_INDEX);
        let index = index.ok_or_else(|| Error::usage(format!("the N of Record[N] must be from 0 to {MAX_INDEX}")))?;
        self.expect("]")?;
        self.indexes.insert(index);
        Ok(Term(Text, column(index)))
    }

    fn number(&mut self) -> Result<Term> {
        let word = self.rest.split(|character| !is_in_name(character) && character != '.').next().unwrap_or_default();
        let word = word.split("..").next().unwrap_or_default();
        let digits = word.replace('_', "");
        let term = match (digits.parse::<i64>(), digits.parse::<f64>()) {
            (Ok(whole), _) => Term(Whole, whole.to_string()),
            (_, Ok(fraction)) if fraction.is_finite() => Term(Fraction, format!("{fraction:?}")),
            _ => return Err(self.unexpected()),
        };
        self.skip(word.len());
        Ok(term)
    }

    fn string(&mut self) -> Result<String> {
        let mut characters = self.rest.chars();
        let quote = characters.next().filter(|first| matches!(first, '"' | '\'')).ok_or_else(|| self.unexpected())?;
        let mut text = String::new();
        loop {
            let character = match characters.next() {
                Some(character) if character == quote => break,
                Some('\\') => unescape(&mut characters),
                other => other,
            };
            text.push(character.ok_or_else(|| self.unexpected())?);
        }
        self.rest = characters.as_str().trim_start();
        Ok(text)
    }

    /// What follows `in`: a list, or a range such as `1..5`.
    fn membership(&mut self, Term(kind, sql): Term) -> Result<Term> {
        if !self.take("[") {
            return match (kind, self.expression(SIGN)?, self.expect("..")?, self.expression(SIGN)?) {
                (Whole, Term(Whole, low), (), Term(Whole, high)) => {
                    Ok(Term(Truth, format!("({sql} BETWEEN {low} AND {high})")))
                }
                _ => Err(mismatch("in")),
            };
        }
        let mut items = Vec::new();
        while !self.take("]") {
            let Term(own, item) = self.expression(0)?;
            items.push(if own.suits(kind) { item } else { return Err(mismatch("in")) });
            if !self.rest.starts_with(']') {
                self.expect(",")?;
            }
        }
        Ok(Term(
            Truth,
            if items.is_empty() { "false".to_owned() } else { format!("({sql} IN ({}))", items.join(", ")) },
        ))
    }

    fn matching(&mut self, Term(kind, text): Term) -> Result<Term> {
        let pattern = sql::text(&ascii_classes(&self.string()?));
        if kind == Text { Ok(Term(Truth, format!("regexp_like({text}, {pattern})"))) } else { Err(mismatch("matches")) }
    }
}

fn unescape(characters: &mut std::str::Chars) -> Option<char> {
    let digits = match characters.next()? {
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        itself @ ('\\' | '"' | '\'') => return Some(itself),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    char::from_u32(u32::from_str_radix(&characters.take(digits).collect::<String>(), 16).ok()?)
}

/// Go's `\d`, `\s`, `\w` and `\b` know only ASCII.
fn ascii_classes(pattern: &str) -> String {
    let (mut ours, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character, if character == '\\' { characters.next() } else { None }) {
            (_, Some('d')) => ours += "[0-9]",
            (_, Some('D')) => ours += "[^0-9]",
            (_, Some('s')) => ours += r"[\t\n\f\r ]",
            (_, Some('S')) => ours += r"[^\t\n\f\r ]",
            (_, Some('w')) => ours += "[0-9A-Za-z_]",
            (_, Some('W')) => ours += "[^0-9A-Za-z_]",
            (_, Some('b')) => ours += r"(?-u:\b)",
            (first, second) => ours.extend([first].into_iter().chain(second)),
        }
    }
    ours
}

fn negate(Term(kind, sql): Term) -> Result<Term> {
    if kind == Truth { Ok(Term(Truth, format!("(NOT {sql})"))) } else { Err(mismatch("not")) }
}

fn call(name: &str, Term(kind, sql): Term) -> Result<Term> {
    Ok(match (name, kind) {
        ("len", Text) => Term(Whole, format!("octet_length({sql})")),
        ("abs", Whole | Fraction) => Term(kind, format!("abs({sql})")),
        ("int", Text | Whole | Fraction) => Term(Whole, format!("CAST({sql} AS long)")),
        ("float", Text | Whole | Fraction) => Term(Fraction, format!("CAST({sql} AS double)")),
        _ => return Err(mismatch(name)),
    })
}

fn binary(operator: &str, Term(first, left): Term, Term(second, right): Term) -> Result<Term> {
    let between = |kind, word| Term(kind, format!("({left} {word} {right})"));
    let function = |kind, name| Term(kind, format!("{name}({left}, {right})"));
    Ok(match (operator, first) {
        _ if !first.suits(second) => return Err(mismatch(operator)),
        ("and" | "&&", Truth) => between(Truth, "AND"),
        ("or" | "||", Truth) => between(Truth, "OR"),
        ("==", _) => between(Truth, "="),
        ("!=", _) => between(Truth, "<>"),
        ("<" | "<=" | ">" | ">=", Text | Whole | Fraction) => between(Truth, operator),
        ("contains", Text) => function(Truth, "contains"),
        ("startsWith", Text) => function(Truth, "starts_with"),
        ("endsWith", Text) => function(Truth, "ends_with"),
        ("+", Text) => function(Text, "concat"),
        ("+" | "-" | "*", Whole | Fraction) => between(if first == second { first } else { Fraction }, operator),
        ("/", Whole | Fraction) => Term(Fraction, format!("(CAST({left} AS double) / {right})")),
        ("%", Whole) if second == Whole => between(Whole, "%"),
        _ => return Err(mismatch(operator)),
    })
}
