//! From a message to JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::{Avro, MAX_DEPTH, Node};
use crate::logical::{self, Logical};

/// Nulls and empty records take no bytes, so a short message can claim any number of them.
const MAX_JSON_BYTES: usize = 64 << 20;

struct Reader<'a> {
    nodes: &'a [Node],
    rest: &'a [u8],
    json: Vec<u8>,
}

pub fn message(schema: &Avro, bytes: &[u8]) -> Result<String, String> {
    let mut reader = Reader { nodes: &schema.nodes, rest: bytes, json: Vec::with_capacity(4 * bytes.len()) };
    reader.value(0, 0)?;
    match reader.rest.len() {
        0 => String::from_utf8(reader.json).map_err(|cause| cause.to_string()),
        left => Err(format!("{left} bytes are left over")),
    }
}

impl<'a> Reader<'a> {
    fn value(&mut self, node: usize, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH || self.json.len() > MAX_JSON_BYTES {
            return Err("it is too deep or too large".to_owned());
        }
        let nodes = self.nodes;
        match &nodes[node] {
            Node::Null => self.put(()),
            Node::Boolean => {
                self.choice(&[false, true], |it| Ok(it.fixed::<1>()?[0].into())).and_then(|it| self.put(it))
            }
            Node::Int | Node::Long => self.long().and_then(|number| self.put(number)),
            Node::Float => self.fixed().map(f32::from_le_bytes).and_then(|number| self.put_float(number)),
            Node::Double => self.fixed().map(f64::from_le_bytes).and_then(|number| self.put_float(number)),
            Node::String => self.string(),
            Node::Bytes(size) => self.bytes(*size).and_then(|bytes| self.put(BASE64_STANDARD.encode(bytes))),
            Node::Decimal { size, scale, .. } => {
                let digits = logical::decimal(self.bytes(*size)?, (*scale).into()).ok_or("it is no decimal")?;
                self.put(digits)
            }
            Node::Date => self.ticks(Logical::Days, ""),
            Node::Time(rate) => self.ticks(Logical::Time(*rate), ""),
            Node::Moment { rate, is_zoned } => self.ticks(Logical::DateTime(*rate), if *is_zoned { "Z" } else { "" }),
            Node::Enum(symbols) => self.choice(symbols, Self::long).and_then(|symbol| self.put(symbol)),
            Node::Union(branches) => self.choice(branches, Self::long).and_then(|it| self.value(*it, depth + 1)),
            Node::Array(item) => self.blocks(b"[]", |reader| reader.value(*item, depth + 1)),
            Node::Map(item) => self.blocks(b"{}", |reader| {
                reader.string()?;
                reader.json.push(b':');
                reader.value(*item, depth + 1)
            }),
            Node::Record(fields) => {
                self.json.push(b'{');
                for (index, (name, node)) in fields.iter().enumerate() {
                    self.json.extend((index > 0).then_some(b','));
                    self.put(name)?;
                    self.json.push(b':');
                    self.value(*node, depth + 1).map_err(|why| format!("`{name}`: {why}"))?;
                }
                self.json.push(b'}');
                Ok(())
            }
        }
    }

    /// The items of an array or map, which come in runs, each after its count.
    fn blocks(&mut self, brackets: &[u8; 2], item: impl Fn(&mut Self) -> Result<(), String>) -> Result<(), String> {
        self.json.push(brackets[0]);
        let start = self.json.len();
        while let count @ (..=-1 | 1..) = self.long()? {
            // A negative count has the run's size after it.
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.json.extend((self.json.len() > start).then_some(b','));
                item(self)?;
            }
        }
        self.json.push(brackets[1]);
        Ok(())
    }

    fn choice<'c, T>(&mut self, all: &'c [T], index: fn(&mut Self) -> Result<i64, String>) -> Result<&'c T, String> {
        let index = index(self)?;
        let found = usize::try_from(index).ok().and_then(|index| all.get(index));
        found.ok_or_else(|| format!("it has no choice {index}"))
    }

    fn ticks(&mut self, logical: Logical, zone: &str) -> Result<(), String> {
        let ticks = self.long()?;
        self.put(logical.text(&ticks.to_string()).ok_or_else(|| format!("{ticks} is out of range"))? + zone)
    }

    fn string(&mut self) -> Result<(), String> {
        let bytes = self.bytes(None)?;
        self.put(str::from_utf8(bytes).map_err(|_| "the text is not valid UTF-8")?)
    }

    fn long(&mut self) -> Result<i64, String> {
        let mut zigzag = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.fixed()?;
            zigzag |= u128::from(byte & 0x7f) << shift;
            if let (..0x80, Ok(zigzag)) = (byte, u64::try_from(zigzag)) {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err("a number has over 64 bits".to_owned())
    }

    fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8], String> {
        let size = size.map_or_else(|| self.long().map(|size| size.try_into().unwrap_or(usize::MAX)), Ok)?;
        self.rest.split_off(..size).ok_or_else(|| "it ends too soon".to_owned())
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], String> {
        self.bytes(Some(N)).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    fn put_float(&mut self, number: impl Into<f64> + Serialize + Copy) -> Result<(), String> {
        let wide: f64 = number.into();
        if wide.is_finite() { self.put(number) } else { self.put(wide.to_string().replace("inf", "Infinity")) }
    }

    fn put(&mut self, value: impl Serialize) -> Result<(), String> {
        serde_json::to_writer(&mut self.json, &value).map_err(|cause| cause.to_string())
    }
}
