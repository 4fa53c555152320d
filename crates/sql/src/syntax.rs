//! From text to a syntax tree of a size that the planner can handle.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Statement, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, TokenizerError};
use graphferry_model::{Error, Result, column};

use crate::hive;

pub const MAX_BYTES: usize = 1 << 20;
/// Of names, keywords and operators. Values do not count, so `IN` lists can be long.
const MAX_WORDS: usize = 10_000;
const MAX_JOINS: usize = 100;
/// A chain such as `a or b or c` is as deep as it is long.
const MAX_DEPTH: usize = 128;

/// How one kind of SQL spells its names and text.
type Spelling = fn(&str) -> Result<Vec<TokenWithSpan>, TokenizerError>;

const OURS: Spelling = |sql| Tokenizer::new(&GenericDialect, sql).tokenize_with_location();

pub fn expression(sql: &str) -> Result<Expr> {
    parse(sql, OURS, |parser| parser.parse_expr())
}

pub fn hive_expression(sql: &str) -> Result<Expr> {
    parse(sql, hive::tokens, |parser| parser.parse_expr()).map_err(for_hive)
}

/// Refuses every statement but a query.
pub fn query(sql: &str, is_hive: bool) -> Result<Box<Query>> {
    if is_hive { query_in(sql, hive::tokens).map_err(for_hive) } else { query_in(sql, OURS) }
}

/// In Hive's SQL, a name in double quotes would be text.
fn for_hive(error: Error) -> Error {
    Error { help: error.help.map(|help| help.replace(r#""double quotes""#, "`backticks`")), ..error }
}

pub fn query_in(sql: &str, spelling: Spelling) -> Result<Box<Query>> {
    match parse(sql, spelling, |parser| parser.parse_statement())? {
        Statement::Query(query) => Ok(query),
        _ => Err(only_queries()),
    }
}

pub fn only_queries() -> Error {
    Error::usage("only a query can be run here").help("use SELECT; to write its result somewhere, put it in a job")
}

fn parse<T: Visit>(
    sql: &str,
    spelling: Spelling,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens(sql, spelling)?);
    let tree = read(&mut parser).map_err(invalid)?;
    while parser.consume_token(&Token::SemiColon) {}
    if parser.peek_token() != Token::EOF {
        return parser.expected("the end", parser.peek_token()).map_err(invalid);
    }
    match tree.visit(&mut Depth(0)) {
        ControlFlow::Continue(()) => Ok(tree),
        ControlFlow::Break(()) => Err(too_deep()),
    }
}

fn tokens(sql: &str, spelling: Spelling) -> Result<Vec<TokenWithSpan>> {
    let too_long = |limit: usize, of: &str| Err(Error::usage(format!("the SQL has more than {limit} {of}")));
    if sql.len() > MAX_BYTES {
        return too_long(MAX_BYTES, "bytes");
    }
    let read = spelling(sql).map_err(|error| invalid(error.into()))?;
    let (mut words, mut joins) = (0, 0);
    let mut tokens: Vec<TokenWithSpan> = Vec::with_capacity(read.len());
    for mut next in read {
        match &next.token {
            Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Word(word) => {
                use Keyword::{EXCEPT, INTERSECT, JOIN, UNION};
                words += 1;
                joins += usize::from(matches!(word.keyword, JOIN | UNION | EXCEPT | INTERSECT));
                // `~id` without quotes would be an operator and a name.
                let name = format!("~{}", word.value);
                if column::is_reserved(&name) && tokens.pop_if(|last| last.token == Token::Tilde).is_some() {
                    next.token = Token::make_word(&name, Some('"'));
                }
            }
            _ => words += 1,
        }
        tokens.push(next);
    }
    match () {
        () if words > MAX_WORDS => too_long(MAX_WORDS, "names and operators"),
        () if joins > MAX_JOINS => too_long(MAX_JOINS, "joins and unions"),
        () => Ok(tokens),
    }
}

fn invalid(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
            let plain = [
                ("Expected:", "expected"),
                ("found:", "found"),
                ("EOF", "the end"),
                ("Line:", "line"),
                ("Column:", "column"),
            ];
            let message = plain.iter().fold(message, |message, (from, to)| message.replace(from, to));
            let help = if message.starts_with("expected an SQL statement") {
                "write SELECT … FROM LABEL; a query is SQL, whatever language the store has"
            } else {
                r#"put text in 'single quotes', and a name that is not a plain word in "double quotes""#
            };
            Error::usage(format!("invalid SQL: {message}")).help(help)
        }
    }
}

pub fn too_deep() -> Error {
    Error::usage("the SQL is nested too deeply").help("write a long chain of OR as IN (…)")
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
