//! Enough of Protocol Buffers to write a server's answer, and to read a number.

/// A number in as few bytes as it needs.
pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// A field that holds a number.
pub fn number(field: u64, number: u64) -> Vec<u8> {
    [varint(field << 3), varint(number)].concat()
}

/// A field that holds bytes, text or a message.
pub fn bytes(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

/// The number in a field of a message that holds only numbers and bytes.
pub fn number_in(mut message: &[u8], field: u64) -> Option<u64> {
    fn varint(bytes: &mut &[u8]) -> Option<u64> {
        let digits = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80)?)?;
        Some(digits.iter().rev().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
    }
    loop {
        match (varint(&mut message)?, varint(&mut message)?) {
            (tag, number) if tag == field << 3 => return Some(number),
            (tag, length) if tag & 7 == 2 => _ = message.split_off(..length as usize)?,
            _ => {}
        }
    }
}

/// Bytes in a frame of gRPC, whose `kind` is 0 for a message.
pub fn frame(kind: u8, bytes: &[u8]) -> Vec<u8> {
    [&[kind][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
