//! Thrift's binary protocol in frames, as a tree of values.

use std::io::{self, Read, Write};
use std::net::TcpStream;

#[derive(Debug, Clone, PartialEq)]
pub enum Thrift {
    Bool(bool),
    /// With the id of its type.
    Int(u8, i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Vec<(i16, Thrift)>),
    Map(Vec<(Thrift, Thrift)>),
    List(Vec<Thrift>),
}

use Thrift::*;

pub fn i32(value: i64) -> Thrift {
    Int(8, value)
}
pub fn i64(value: i64) -> Thrift {
    Int(10, value)
}
pub fn bytes(value: impl AsRef<[u8]>) -> Thrift {
    Bytes(value.as_ref().to_vec())
}
pub fn fields(values: impl IntoIterator<Item = Thrift>) -> Thrift {
    Struct((1..).zip(values).collect())
}

impl Thrift {
    pub fn get(&self, id: i16) -> Option<&Thrift> {
        let Struct(fields) = self else { return None };
        fields.iter().find(|field| field.0 == id).map(|field| &field.1)
    }
    pub fn int(&self) -> i64 {
        if let Int(_, value) = self { *value } else { panic!("not a number: {self:?}") }
    }
    pub fn text(&self) -> String {
        if let Bytes(value) = self { String::from_utf8_lossy(value).into_owned() } else { panic!("not text: {self:?}") }
    }
    pub fn items(&self) -> &[Thrift] {
        if let List(items) = self { items } else { panic!("not a list: {self:?}") }
    }
    pub fn pairs(&self) -> &[(Thrift, Thrift)] {
        if let Map(items) = self { items } else { panic!("not a map: {self:?}") }
    }

    fn kind(&self) -> u8 {
        match self {
            Bool(_) => 2,
            Int(kind, _) => *kind,
            Double(_) => 4,
            Bytes(_) => 11,
            Struct(_) => 12,
            Map(_) => 13,
            List(_) => 15,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let count = |out: &mut Vec<u8>, count: usize| out.extend((count as u32).to_be_bytes());
        match self {
            Bool(value) => out.push(*value as u8),
            Int(kind, value) => out.extend(&value.to_be_bytes()[8 - width(*kind)..]),
            Double(value) => out.extend(value.to_be_bytes()),
            Bytes(value) => {
                count(out, value.len());
                out.extend(value)
            }
            Struct(fields) => {
                for (id, value) in fields {
                    out.push(value.kind());
                    out.extend(id.to_be_bytes());
                    value.write(out);
                }
                out.push(0);
            }
            Map(pairs) => {
                out.extend([pairs[0].0.kind(), pairs[0].1.kind()]);
                count(out, pairs.len());
                for (key, value) in pairs {
                    key.write(out);
                    value.write(out);
                }
            }
            List(items) => {
                out.push(items.first().map_or(11, Thrift::kind));
                count(out, items.len());
                items.iter().for_each(|item| item.write(out));
            }
        }
    }
}

impl std::ops::Index<i16> for Thrift {
    type Output = Thrift;
    fn index(&self, id: i16) -> &Thrift {
        self.get(id).unwrap_or_else(|| panic!("no field {id} in {self:?}"))
    }
}

fn width(kind: u8) -> usize {
    match kind {
        3 => 1,
        6 => 2,
        8 => 4,
        _ => 8,
    }
}

fn number(input: &mut &[u8], width: usize) -> i64 {
    let bytes = input.split_off(..width).unwrap();
    bytes[1..].iter().fold(bytes[0] as i8 as i64, |sum, byte| sum << 8 | *byte as i64)
}

fn read(input: &mut &[u8], kind: u8) -> Thrift {
    match kind {
        2 => Bool(number(input, 1) != 0),
        3 | 6 | 8 | 10 => Int(kind, number(input, width(kind))),
        4 => Double(f64::from_bits(number(input, 8) as u64)),
        11 => {
            let length = number(input, 4) as usize;
            bytes(input.split_off(..length).unwrap())
        }
        // A polygon's rings are announced as structs, but are lists of structs. No field has the id 0.
        12 if input.starts_with(&[12, 0, 0, 0]) => read(input, 15),
        12 => Struct(
            std::iter::from_fn(|| {
                let kind = number(input, 1) as u8;
                (kind != 0).then(|| (number(input, 2) as i16, read(input, kind)))
            })
            .collect(),
        ),
        13 => {
            let (key, value) = (number(input, 1) as u8, number(input, 1) as u8);
            Map((0..number(input, 4)).map(|_| (read(input, key), read(input, value))).collect())
        }
        14 | 15 => {
            let kind = number(input, 1) as u8;
            List((0..number(input, 4)).map(|_| read(input, kind)).collect())
        }
        _ => panic!("Thrift has no type {kind}"),
    }
}

pub fn message(name: &str, kind: u8, body: &Thrift) -> Vec<u8> {
    let mut out = vec![0, 0, 0, 0, 0x80, 1, 0, kind];
    bytes(name).write(&mut out);
    out.extend([0; 4]);
    body.write(&mut out);
    let length = out.len() as u32 - 4;
    out[..4].copy_from_slice(&length.to_be_bytes());
    out
}

/// Gives the bytes of the struct that a call returns.
pub fn call(stream: &mut TcpStream, name: &str, arguments: &Thrift) -> io::Result<Vec<u8>> {
    stream.write_all(&message(name, 1, arguments))?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut head = vec![0; 15 + name.len()];
    stream.read_exact(&mut head)?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize - head.len()];
    stream.read_exact(&mut body)?;
    match head[3] == 2 && head.ends_with(&[12, 0, 0]) {
        true => Ok(body),
        false => Err(io::Error::other(format!("{name} failed: {}", String::from_utf8_lossy(&body)))),
    }
}

pub fn decode(mut bytes: &[u8]) -> Thrift {
    read(&mut bytes, 12)
}
