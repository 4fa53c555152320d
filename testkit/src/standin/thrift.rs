//! Thrift as a tree of values, in each protocol and transport that NebulaGraph's daemons accept.

use std::io::{self, ErrorKind, Read};

/// The binary protocol's number for a 32-bit integer.
pub const I32: u8 = 8;
/// Its number for a 64-bit integer.
pub const I64: u8 = 10;
/// Its number for bytes.
pub const BINARY: u8 = 11;
/// Its number for a struct.
pub const STRUCT: u8 = 12;
/// Its number for a list.
pub const LIST: u8 = 15;

/// The binary protocol's number for each of the compact protocol's.
const COMPACT: [u8; 13] = [0, 2, 2, 3, 6, I32, I64, 4, BINARY, LIST, 14, 13, STRUCT];

/// A value. Containers carry the type that they announce for their items.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
#[allow(missing_docs)]
pub enum Thrift {
    Bool(bool),
    Byte(i8),
    Double(f64),
    I16(i16),
    I32(i32),
    I64(i64),
    Binary(Vec<u8>),
    Struct(Vec<(i16, Thrift)>),
    Map(u8, u8, Vec<(Thrift, Thrift)>),
    Set(u8, Vec<Thrift>),
    List(u8, Vec<Thrift>),
}

macro_rules! from {
    ($($ty:ty => $variant:ident),*) => {$(
        impl From<$ty> for Thrift {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
from!(bool => Bool, i8 => Byte, f64 => Double, i16 => I16, i32 => I32, i64 => I64, &[u8] => Binary, &str => Binary);

/// A struct whose fields are numbered from 1.
#[macro_export]
macro_rules! fields {
    ($($value:expr),* $(,)?) => {
        $crate::standin::thrift::Thrift::Struct(
            (1..).zip::<Vec<$crate::standin::thrift::Thrift>>(vec![$($value.into()),*]).collect(),
        )
    };
}

impl Thrift {
    /// A list of structs.
    pub fn structs(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(STRUCT, items.into_iter().collect())
    }

    /// A list of texts.
    pub fn texts<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(BINARY, items.into_iter().map(|text| text.as_ref().into()).collect())
    }

    /// This struct with one more field.
    pub fn with(self, id: i16, value: impl Into<Self>) -> Self {
        self.maybe(id, Some(value))
    }

    /// This struct with one more field, if there is a value.
    pub fn maybe(mut self, id: i16, value: Option<impl Into<Self>>) -> Self {
        if let Self::Struct(fields) = &mut self {
            fields.extend(value.map(|value| (id, value.into())));
        }
        self
    }

    /// The fields of a struct. Like the other readers, it gives nothing or zero for another type.
    pub fn fields(&self) -> &[(i16, Self)] {
        if let Self::Struct(fields) = self { fields } else { &[] }
    }

    /// A field, if it is set.
    pub fn get(&self, id: i16) -> Option<&Self> {
        self.fields().iter().find(|field| field.0 == id).map(|field| &field.1)
    }

    /// A field, or an empty struct.
    pub fn at(&self, id: i16) -> &Self {
        static UNSET: Thrift = Thrift::Struct(Vec::new());
        self.get(id).unwrap_or(&UNSET)
    }

    /// An integer of any width, or a bool.
    pub fn int(&self) -> i64 {
        match *self {
            Self::Bool(value) => value.into(),
            Self::Byte(value) => value.into(),
            Self::I16(value) => value.into(),
            Self::I32(value) => value.into(),
            Self::I64(value) => value,
            _ => 0,
        }
    }

    /// A double.
    pub fn double(&self) -> f64 {
        if let Self::Double(value) = *self { value } else { 0.0 }
    }

    /// Bytes.
    pub fn bytes(&self) -> &[u8] {
        if let Self::Binary(bytes) = self { bytes } else { &[] }
    }

    /// Bytes as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    /// The items of a list or a set.
    pub fn items(&self) -> &[Self] {
        if let Self::List(_, items) | Self::Set(_, items) = self { items } else { &[] }
    }

    /// The entries of a map.
    pub fn pairs(&self) -> &[(Self, Self)] {
        if let Self::Map(_, _, pairs) = self { pairs } else { &[] }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Bool(_) => 2,
            Self::Byte(_) => 3,
            Self::Double(_) => 4,
            Self::I16(_) => 6,
            Self::I32(_) => I32,
            Self::I64(_) => I64,
            Self::Binary(_) => BINARY,
            Self::Struct(_) => STRUCT,
            Self::Map(..) => 13,
            Self::Set(..) => 14,
            Self::List(..) => LIST,
        }
    }

    /// Reads a struct in the compact protocol.
    pub fn from_compact(mut bytes: &[u8]) -> io::Result<Self> {
        Decoder { input: &mut bytes, compact: true }.value(STRUCT, 0)
    }

    /// Appends it in the binary protocol.
    pub fn binary(&self, out: &mut Vec<u8>) {
        let count = |count: usize, out: &mut Vec<u8>| out.extend_from_slice(&(count as u32).to_be_bytes());
        match self {
            Self::Bool(_) | Self::Byte(_) => out.push(self.int() as u8),
            Self::Double(value) => out.extend_from_slice(&value.to_be_bytes()),
            Self::I16(value) => out.extend_from_slice(&value.to_be_bytes()),
            Self::I32(value) => out.extend_from_slice(&value.to_be_bytes()),
            Self::I64(value) => out.extend_from_slice(&value.to_be_bytes()),
            Self::Binary(bytes) => {
                count(bytes.len(), out);
                out.extend_from_slice(bytes);
            }
            Self::Struct(fields) => {
                for (id, value) in fields {
                    out.extend_from_slice(&[value.kind(), (id >> 8) as u8, *id as u8]);
                    value.binary(out);
                }
                out.push(0);
            }
            Self::Map(key, value, pairs) => {
                out.extend([key, value]);
                count(pairs.len(), out);
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|item| item.binary(out));
            }
            Self::Set(kind, items) | Self::List(kind, items) => {
                out.push(*kind);
                count(items.len(), out);
                items.iter().for_each(|item| item.binary(out));
            }
        }
    }

    /// Appends it in version 2 of the compact protocol, whose doubles are big-endian.
    pub fn compact(&self, out: &mut Vec<u8>) {
        let code = |kind: u8| COMPACT.iter().position(|&known| known == kind).unwrap_or(0) as u8;
        match self {
            Self::Bool(value) => out.push(2 - u8::from(*value)),
            Self::Byte(_) | Self::Double(_) => self.binary(out),
            Self::I16(_) | Self::I32(_) | Self::I64(_) => varint((self.int() << 1 ^ self.int() >> 63) as u64, out),
            Self::Binary(bytes) => {
                varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
            Self::Struct(fields) => {
                let mut last = 0;
                for (id, value) in fields {
                    let kind = code(value.kind()) + u8::from(*value == Self::Bool(false));
                    if let step @ 1..=15 = id - last {
                        out.push((step as u8) << 4 | kind);
                    } else {
                        out.push(kind);
                        Self::I16(*id).compact(out);
                    }
                    if !matches!(value, Self::Bool(_)) {
                        value.compact(out);
                    }
                    last = *id;
                }
                out.push(0);
            }
            Self::Map(key, value, pairs) => {
                varint(pairs.len() as u64, out);
                out.extend((!pairs.is_empty()).then(|| code(*key) << 4 | code(*value)));
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|item| item.compact(out));
            }
            Self::Set(kind, items) | Self::List(kind, items) => {
                out.push((items.len().min(15) as u8) << 4 | code(*kind));
                if items.len() >= 15 {
                    varint(items.len() as u64, out);
                }
                items.iter().for_each(|item| item.compact(out));
            }
        }
    }
}

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// What surrounds a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// Nothing.
    Unframed,
    /// Its length.
    Framed,
    /// Its length and fbthrift's header, with these flags and this sequence number.
    Header([u8; 6]),
}

/// A call or a reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    /// What surrounds it.
    pub transport: Transport,
    /// In the compact protocol, not the binary.
    pub compact: bool,
    /// 1 for a call, 2 for a reply, 3 for an exception and 4 for a call that wants no reply.
    pub kind: u8,
    /// The name of the method.
    pub method: String,
    /// The caller's number for it.
    pub sequence: i32,
    /// The arguments, or a struct whose field 0 is the result.
    pub body: Thrift,
}

impl Message {
    /// A call in the framed transport and the binary protocol.
    pub fn call(method: &str, body: Thrift) -> Self {
        Self { transport: Transport::Framed, compact: false, kind: 1, method: method.into(), sequence: 1, body }
    }

    /// Reads one in whichever form it has.
    pub fn read(input: &mut dyn Read) -> io::Result<Self> {
        let mut outer = Decoder { input, compact: false };
        let start: [u8; 4] = outer.array()?;
        if start[0] & 0x80 != 0 {
            return Decoder { input: &mut start.chain(outer.input), compact: false }.message(Transport::Unframed);
        }
        let frame = outer.bytes(u32::from_be_bytes(start).into())?;
        let (transport, payload) = match frame[..] {
            [0x0f, 0xff, a, b, c, d, e, f, high, low, _, 0, ..] => {
                let header = 10 + 4 * usize::from(u16::from_be_bytes([high, low]));
                (Transport::Header([a, b, c, d, e, f]), frame.get(header..))
            }
            _ => (Transport::Framed, Some(&frame[..])),
        };
        Decoder { input: &mut payload.ok_or(ErrorKind::InvalidData)?, compact: false }.message(transport)
    }

    /// Its bytes.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = if self.transport == Transport::Unframed { vec![] } else { vec![0; 4] };
        if let Transport::Header(echo) = self.transport {
            out.extend([&[0x0f, 0xff][..], &echo, &[0, 1, 2 * u8::from(self.compact), 0, 0, 0]].concat());
        }
        let method = Thrift::from(&*self.method);
        if self.compact {
            out.extend([0x82, self.kind << 5 | 2]);
            varint((self.sequence as u32).into(), &mut out);
            [&method, &self.body].iter().for_each(|part| part.compact(&mut out));
        } else {
            out.extend([0x80, 1, 0, self.kind]);
            [&method, &self.sequence.into(), &self.body].iter().for_each(|part| part.binary(&mut out));
        }
        if self.transport != Transport::Unframed {
            let length = out.len() as u32 - 4;
            out[..4].copy_from_slice(&length.to_be_bytes());
        }
        out
    }
}

struct Decoder<'a> {
    input: &'a mut dyn Read,
    compact: bool,
}

impl Decoder<'_> {
    fn message(mut self, transport: Transport) -> io::Result<Message> {
        let (kind, method, sequence) = match self.array()? {
            [0x80, 1] => (self.array::<2>()?[1], self.value(BINARY, 0)?, self.integer::<4>()?),
            [0x82, both] if both & 31 == 2 => {
                self.compact = true;
                let sequence = self.varint()? as i64;
                (both >> 5, self.value(BINARY, 0)?, sequence)
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        };
        let (method, sequence, body) = (method.text(), sequence as i32, self.value(STRUCT, 0)?);
        Ok(Message { transport, compact: self.compact, kind, method, sequence, body })
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    fn byte(&mut self) -> io::Result<u8> {
        Ok(self.array::<1>()?[0])
    }

    fn bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        // The largest frame that the server takes. It also tells a TLS handshake from a frame.
        if count > 0x3fff_ffff || count >> 16 == 0x1603 {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; count as usize];
        self.input.read_exact(&mut bytes).map(|()| bytes)
    }

    fn varint(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(value)
    }

    /// The low `N` bytes of the result hold the integer.
    fn integer<const N: usize>(&mut self) -> io::Result<i64> {
        if self.compact {
            return self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[8 - N..]).map(|()| i64::from_be_bytes(bytes))
    }

    fn count(&mut self) -> io::Result<u64> {
        if self.compact { self.varint() } else { Ok(self.integer::<4>()? as u64) }
    }

    /// `path` holds the ids of the fields that lead here, a byte each.
    fn value(&mut self, kind: u8, path: u32) -> io::Result<Thrift> {
        /// `Value.ggVal.pgVal.coordListList`, which holds lists whatever it announces.
        const RINGS: u32 = 0x10_03_01;
        let binary = |code: u8| COMPACT.get(usize::from(code)).copied().unwrap_or(0);
        Ok(match kind {
            2 => Thrift::Bool(self.byte()? == 1),
            3 => Thrift::Byte(self.byte()? as i8),
            4 => Thrift::Double(f64::from_be_bytes(self.array()?)),
            6 => Thrift::I16(self.integer::<2>()? as i16),
            I32 => Thrift::I32(self.integer::<4>()? as i32),
            I64 => Thrift::I64(self.integer::<8>()?),
            BINARY => Thrift::Binary(self.count().and_then(|count| self.bytes(count))?),
            STRUCT => {
                let (mut fields, mut id) = (Vec::new(), 0_i16);
                while let head @ 1.. = self.byte()? {
                    let stepped = self.compact && head > 15;
                    id = if stepped { id.wrapping_add((head >> 4).into()) } else { self.integer::<2>()? as i16 };
                    let value = match (self.compact, head & 15) {
                        (true, code @ 1..=2) => Thrift::Bool(code == 1),
                        (true, code) => self.value(binary(code), path << 8 | u32::from(id as u8))?,
                        (false, _) => self.value(head, path << 8 | u32::from(id as u8))?,
                    };
                    fields.push((id, value));
                }
                Thrift::Struct(fields)
            }
            13 => {
                let ([key, value], count) = if self.compact {
                    let count = self.count()?;
                    let both = if count == 0 { 0 } else { self.byte()? };
                    ([binary(both >> 4), binary(both & 15)], count)
                } else {
                    (self.array()?, self.count()?)
                };
                let pairs = (0..count).map(|_| Ok((self.value(key, 0)?, self.value(value, 0)?)));
                Thrift::Map(key, value, pairs.collect::<io::Result<_>>()?)
            }
            14 | LIST => {
                let head = self.byte()?;
                let announced = if self.compact { binary(head & 15) } else { head };
                let count = if self.compact && head < 0xf0 { (head >> 4).into() } else { self.count()? };
                let item = if path & 0xff_ffff == RINGS { LIST } else { announced };
                let items = (0..count).map(|_| self.value(item, 0)).collect::<io::Result<_>>()?;
                if kind == LIST { Thrift::List(announced, items) } else { Thrift::Set(announced, items) }
            }
            _ => return Err(ErrorKind::InvalidData.into()),
        })
    }
}
