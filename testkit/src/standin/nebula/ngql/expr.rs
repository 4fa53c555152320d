//! Expressions: how they are written.

use std::fmt::{self, Display};

use super::functions::{self, FUNCTIONS};
use super::lexer::{OUT_OF_RANGE, Token};
use super::parser::Parser;
use crate::standin::nebula::fault::Result;
use crate::standin::nebula::value::{NULL, Name, Value, joined, named};

#[derive(Debug, Clone)]
pub enum Expr {
    Constant(Value),
    /// A variable, a label, a property, `VERTEX`, `EDGE`, `$-`, `$^` or `$$`.
    Name(Name),
    Attribute(Box<Expr>, Name),
    /// A function, by its name in [`FUNCTIONS`].
    Call(&'static str, Vec<Expr>),
    /// An operator, `[]` for a list, `at` for a subscript, or `CASE` with its tests and results in turn.
    Operator(&'static str, Vec<Expr>),
    Map(Vec<(Name, Expr)>),
}

/// What the names in an expression stand for.
pub type Bindings = Vec<(Name, Value)>;

/// Binary operators, from the loosest.
const LEVELS: [&[&str]; 5] =
    [&["OR"], &["AND"], &["==", "!=", "<>", "<=", ">=", "<", ">", "IN"], &["+", "-"], &["*", "/", "%"]];

impl Expr {
    pub fn eval(&self, bindings: &[(Name, Value)]) -> Value {
        let all = |items: &[Self]| items.iter().map(|item| item.eval(bindings)).collect::<Vec<_>>();
        match self {
            Self::Constant(value) => value.clone(),
            Self::Name(name) => named(bindings, name).cloned().unwrap_or_default(),
            Self::Attribute(owner, name) => functions::attribute(&owner.eval(bindings), name),
            Self::Call(name, arguments) => functions::call(name, &all(arguments)),
            Self::Operator(name, operands) => functions::operate(name, &all(operands)),
            Self::Map(pairs) => {
                Value::Map(pairs.iter().map(|(key, item)| (key.clone(), item.eval(bindings))).collect())
            }
        }
    }

    /// The first of it and its parts that passes a test.
    pub fn find(&self, test: &impl Fn(&Self) -> bool) -> Option<&Self> {
        match self {
            _ if test(self) => Some(self),
            Self::Constant(_) | Self::Name(_) => None,
            Self::Attribute(owner, _) => owner.find(test),
            Self::Call(_, parts) | Self::Operator(_, parts) => parts.iter().find_map(|part| part.find(test)),
            Self::Map(pairs) => pairs.iter().find_map(|(_, part)| part.find(test)),
        }
    }

    pub fn has_name(&self) -> bool {
        self.find(&|part| matches!(part, Self::Name(_))).is_some()
    }

    /// As a constant, unless it has a name or calls the like of `now()`.
    pub fn folded(self) -> Self {
        let varies =
            self.has_name() || self.find(&|part| matches!(part, Self::Call(_, none) if none.is_empty())).is_some();
        if varies { self } else { Self::Constant(self.eval(&[])) }
    }

    /// The two names of `owner.name`.
    pub fn as_property(&self) -> Option<(&Name, &Name)> {
        let Self::Attribute(owner, name) = self else { return None };
        if let Self::Name(owner) = &**owner { Some((owner, name)) } else { None }
    }
}

impl Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Constant(value) => value.fmt(out),
            Self::Name(name) => name.fmt(out),
            Self::Attribute(owner, name) => write!(out, "{owner}.{name}"),
            Self::Call(name, arguments) => write!(out, "{name}({})", joined(arguments, ",")),
            Self::Operator("[]", items) => write!(out, "[{}]", joined(items, ",")),
            Self::Operator(name, operands) if operands.len() == 1 => write!(out, "{name}({})", operands[0]),
            Self::Operator(name, operands) => write!(out, "({})", joined(operands, name)),
            Self::Map(pairs) => {
                write!(out, "{{{}}}", joined(pairs.iter().map(|(key, item)| format!("{key}:{item}")), ","))
            }
        }
    }
}

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        // Most are a literal in a list, and need no search for operators.
        if let [b',' | b')'] = self.ahead(1) { self.primary() } else { self.binary(0) }
    }

    fn binary(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        if level == 2 && self.eat("NOT") {
            return Ok(Expr::Operator("!", vec![self.binary(level)?]));
        }
        let mut left = self.binary(level + 1)?;
        while !matches!(self.ahead(0), [b',' | b')'])
            && let Some(operator) = operators.iter().find(|operator| self.eat(operator))
        {
            let right = self.binary(level + 1)?;
            left = Expr::Operator(operator, vec![left, if *operator == "IN" { right.folded() } else { right }]);
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        if self.eat("-") {
            let &Token::Int(number) = self.peek() else { return Ok(Expr::Operator("-", vec![self.unary()?])) };
            self.at += 1;
            return Ok(Expr::Constant(Value::Int((number as i64).wrapping_neg())));
        }
        if self.eat("+") {
            return self.unary();
        }
        let mut expr = self.primary()?;
        loop {
            expr = match self.ahead(0) {
                b"." => Expr::Attribute(Box::new(expr), self.expect(".").and_then(|()| self.name())?),
                b"[" => Expr::Operator("at", vec![expr, self.between("[", "]", Self::expr)?]),
                b"," | b")" => return Ok(expr),
                _ if self.phrase("IS NULL") => Expr::Operator("IS NULL", vec![expr]),
                _ if self.phrase("IS NOT NULL") => Expr::Operator("IS NOT NULL", vec![expr]),
                _ => return Ok(expr),
            };
        }
    }

    pub fn between<T>(&mut self, open: &str, close: &str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect(open)?;
        let inside = read(self)?;
        self.expect(close).map(|()| inside)
    }

    fn primary(&mut self) -> Result<Expr> {
        let value = match self.peek() {
            Token::Int(number) => Value::Int(i64::try_from(*number).map_err(|_| self.error(OUT_OF_RANGE))?),
            Token::Float(number) => Value::Float(*number),
            Token::Text(bytes) => Value::Text(bytes.clone()),
            Token::Word if self.sees("NULL") => NULL,
            Token::Word if self.sees("TRUE") || self.sees("FALSE") => Value::Bool(self.sees("TRUE")),
            _ => return self.compound(),
        };
        self.at += 1;
        Ok(Expr::Constant(value))
    }

    fn compound(&mut self) -> Result<Expr> {
        if *self.peek() == Token::Word && self.ahead(1) == b"(" {
            let name = FUNCTIONS.iter().find(|name| self.eat(name)).ok_or_else(|| self.error("Unknown function "))?;
            let all = *name == "count" && self.phrase("( * )");
            return Ok(Expr::Call(name, if all { vec![Expr::Name("*".into())] } else { self.enclosed(Self::expr)? }));
        }
        if let Some(name) = ["VERTEX", "EDGE", "$-", "$^", "$$"].into_iter().find(|name| self.eat(name)) {
            return Ok(Expr::Name(name.into()));
        }
        Ok(match self.ahead(0) {
            b"(" => self.between("(", ")", Self::expr)?,
            b"[" if self.phrase("[ ]") => Expr::Operator("[]", vec![]),
            b"[" => Expr::Operator("[]", self.between("[", "]", |p| p.several(Self::expr))?),
            b"{" => {
                let pair = |p: &mut Self| Ok((p.name()?, p.expect(":").and_then(|()| p.expr())?));
                Expr::Map(self.between("{", "}", |p| p.several(pair))?)
            }
            _ if self.eat("$") => {
                let name = self.name()?;
                named(self.parameters, &name).map_or(Expr::Name(name), |value| Expr::Constant(value.clone()))
            }
            _ if self.eat("CASE") => {
                let mut parts = Vec::new();
                while self.sees("WHEN") {
                    parts.extend([self.between("WHEN", "THEN", Self::expr)?, self.expr()?]);
                }
                parts.extend(self.after("ELSE", Self::expr)?);
                self.expect("END").map(|()| Expr::Operator("CASE", parts))?
            }
            _ => Expr::Name(self.name()?),
        })
    }

    /// A vertex id: a literal, a call, or a column of the input.
    pub fn vid(&mut self) -> Result<Expr> {
        match self.peek() {
            Token::Text(_) => self.primary(),
            Token::Word if self.ahead(1) == b"(" => self.compound(),
            _ => self.rank(),
        }
    }

    fn rank(&mut self) -> Result<Expr> {
        if self.sees("$-") { self.unary() } else { Ok(Expr::Constant(Value::Int(self.integer()?))) }
    }

    /// The source, the target and the rank of an edge.
    pub fn edge_key(&mut self) -> Result<[Expr; 3]> {
        let (from, to) = (self.vid()?, self.expect("->").and_then(|()| self.vid())?);
        Ok([from, to, if self.eat("@") { self.rank()? } else { Expr::Constant(Value::Int(0)) }])
    }
}
