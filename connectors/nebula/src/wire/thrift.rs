//! Thrift's binary protocol.

/// The type of a field or of a list's items.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Wire {
    Bool = 2,
    Byte = 3,
    Double = 4,
    I16 = 6,
    I32 = 8,
    I64 = 10,
    Binary = 11,
    Struct = 12,
    Map = 13,
    Set = 14,
    List = 15,
}

/// Appends Thrift to bytes.
pub trait Writer {
    /// Appends bytes as they are.
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    #[inline]
    fn field(&mut self, id: i16, wire: Wire) -> &mut Self {
        let [high, low] = id.to_be_bytes();
        self.raw(&[wire as u8, high, low])
    }

    /// Ends a struct.
    #[inline]
    fn stop(&mut self) -> &mut Self {
        self.raw(&[0])
    }

    #[inline]
    fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    #[inline]
    fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    #[inline]
    fn binary(&mut self, bytes: &[u8]) -> &mut Self {
        self.i32(bytes.len() as i32).raw(bytes)
    }

    /// Starts a list of `count` items.
    #[inline]
    fn list(&mut self, item: Wire, count: usize) -> &mut Self {
        self.raw(&[item as u8]).i32(count as i32)
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}

/// Reads Thrift from bytes.
pub struct Reader<'a> {
    rest: &'a [u8],
}
