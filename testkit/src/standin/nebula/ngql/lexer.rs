//! nGQL's tokens, with the server's reading of numbers and escapes.

use std::ops::Range;

#[derive(Debug, Clone, PartialEq)]
pub enum Token {
    /// A keyword or a bare name.
    Word,
    /// A name in backticks.
    Quoted(Vec<u8>),
    Text(Vec<u8>),
    /// Up to 2^63, which only a minus can make legal.
    Int(u64),
    Float(f64),
    Symbol,
    End,
    /// What is wrong. Nothing follows it.
    Bad(&'static str),
}

/// Each token with the bytes that an error would point at, down to `End` or `Bad`.
pub fn tokens(text: &[u8]) -> Vec<(Token, Range<usize>)> {
    let (mut lexer, mut tokens) = (Lexer { text, start: 0, end: 0 }, Vec::new());
    loop {
        let token = lexer.token().unwrap_or_else(Token::Bad);
        let last = matches!(token, Token::End | Token::Bad(_));
        tokens.push((token, lexer.start..lexer.end));
        if last {
            return tokens;
        }
    }
}

pub const SYNTAX_ERROR: &str = "syntax error";
pub const OUT_OF_RANGE: &str = "Out of range:";

/// `start..end` is the piece that was matched last.
struct Lexer<'a> {
    text: &'a [u8],
    start: usize,
    end: usize,
}

/// How many bytes at the start pass a test.
fn run(bytes: &[u8], test: impl Fn(&u8) -> bool) -> usize {
    let mut length = 0;
    while length < bytes.len() && test(&bytes[length]) {
        length += 1;
    }
    length
}

fn ascii(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

impl<'a> Lexer<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        (self.start, self.end) = (self.end, self.end + length);
        &self.text[self.start..self.end]
    }

    fn token(&mut self) -> Result<Token, &'static str> {
        loop {
            let rest = &self.text[self.end..];
            let (length, token) = match rest {
                [] => return Ok(Token::End),
                [b' ' | b'\t' | b'\r' | b'\n', ..] => (1, None),
                [b'#', ..] | [b'/', b'/', ..] => (run(rest, |&byte| byte != b'\n'), None),
                [b'/', b'*', body @ ..] => (memchr::memmem::find(body, b"*/").ok_or("unterminated comment")? + 4, None),
                [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => return self.number(rest),
                [b'"' | b'\'', ..] => return self.quoted().map(Token::Text),
                [b'`', ..] => return self.quoted().map(Token::Quoted),
                [b'a'..=b'z' | b'A'..=b'Z' | 0x80.., ..] => {
                    (run(rest, |&byte| byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80), Some(Token::Word))
                }
                [b'_', b's', b'r', b'c', ..] | [b'_', b'd', b's', b't', ..] => (4, Some(Token::Word)),
                [b'_', b'r', b'a', b'n', b'k', ..] => (5, Some(Token::Word)),
                [b'-', b'>' | b'-', ..] | [b'<', b'-' | b'>', ..] | [b'<' | b'>' | b'=' | b'!', b'=', ..] => {
                    (2, Some(Token::Symbol))
                }
                [b'$', b'-' | b'$' | b'^', ..] => (2, Some(Token::Symbol)),
                _ => (1, Some(Token::Symbol)),
            };
            self.take(length);
            if let Some(token) = token {
                return Ok(token);
            }
        }
    }

    fn number(&mut self, rest: &[u8]) -> Result<Token, &'static str> {
        let digits = |from: usize| from + run(&rest[from..], u8::is_ascii_digit);
        let whole = digits(0);
        let mut end = if rest.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] = rest[end..] {
            end = digits(end + 2);
        }
        let (digits, radix) = match rest {
            [b'0', b'x' | b'X', hex @ ..] if hex.first().is_some_and(u8::is_ascii_hexdigit) => {
                (&self.take(2 + run(hex, u8::is_ascii_hexdigit))[2..], 16)
            }
            _ if end > whole => return ascii(self.take(end)).parse().map(Token::Float).map_err(|_| OUT_OF_RANGE),
            [b'0', ..] if rest[..whole].iter().all(|&digit| digit < b'8') => (self.take(whole), 8),
            _ => (self.take(whole), 10),
        };
        u64::from_str_radix(ascii(digits), radix)
            .ok()
            .filter(|&number| number <= 1 << 63)
            .map(Token::Int)
            .ok_or(OUT_OF_RANGE)
    }

    fn quoted(&mut self) -> Result<Vec<u8>, &'static str> {
        let (quote, mut out) = (self.take(1)[0], Vec::new());
        let is_dot = |byte: u8| quote == b'`' && byte == b'.';
        loop {
            let rest = &self.text[self.end..];
            match *rest {
                [] => return Err("Unterminated string: "),
                [b'\\', b'0'..=b'9', ..] => {
                    let digits = &self.take(1 + run(&rest[1..], u8::is_ascii_digit))[1..];
                    out.push(
                        u8::from_str_radix(ascii(digits), 8).ok().filter(|_| digits.len() <= 3).ok_or(SYNTAX_ERROR)?,
                    );
                }
                [b'\\', b'u' | b'U' | b'x' | b'X', ref hex @ ..]
                    if run(&hex[..hex.len().min(4)], u8::is_ascii_hexdigit) == 4 =>
                {
                    // Surrogates are encoded too, each on its own.
                    let point = u16::from_str_radix(ascii(&self.take(6)[2..]), 16).map_err(|_| SYNTAX_ERROR)?;
                    let tail = |shift: u16| 0x80 | (point >> shift & 0x3f) as u8;
                    match point {
                        ..0x80 => out.push(point as u8),
                        0x80..0x800 => out.extend([0xc0 | (point >> 6) as u8, tail(0)]),
                        _ => out.extend([0xe0 | (point >> 12) as u8, tail(6), tail(0)]),
                    }
                }
                [b'\\', byte, ..] => {
                    let control = b"ntrbf".iter().position(|letter| letter.eq_ignore_ascii_case(&byte));
                    out.push(control.map_or(byte, |index| b"\n\t\r\x08\x0c"[index]));
                    self.take(2);
                }
                [byte, ..] if byte == quote || byte == b'\n' || byte == b'\\' || is_dot(byte) => {
                    self.take(1);
                    return match byte {
                        b'.' => Err("Don't allow DOT in label:"),
                        b'\n' | b'\\' => Err(SYNTAX_ERROR),
                        b'`' if out.len() > 4096 => {
                            Err("Out of range of the LABEL length, the  max length of LABEL is 4096:")
                        }
                        _ => Ok(out),
                    };
                }
                _ => {
                    // The server copies a run as a C string, so zeros take the place of what follows a NUL.
                    let plain =
                        self.take(run(rest, |&byte| byte != quote && byte != b'\n' && byte != b'\\' && !is_dot(byte)));
                    let length = out.len() + plain.len();
                    out.extend_from_slice(&plain[..run(plain, |&byte| byte != 0)]);
                    out.resize(length, 0);
                }
            }
        }
    }
}
