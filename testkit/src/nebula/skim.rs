//! Passes over the rows of a scan's reply without decoding them.

use super::thrift::{self, Thrift, decode};

const STRUCT: u8 = 12;

/// A reply with the number of its rows in place of its `DataSet`. It may hold no polygon.
pub fn count_rows(mut reply: &[u8]) -> Thrift {
    let (mut others, mut rows) = (Vec::new(), 0);
    while reply[0] != 0 {
        let (field, kind) = (reply, reply[0]);
        reply = skip(&reply[3..], kind);
        if field.starts_with(&[STRUCT, 0, 2]) {
            // After the list of column names come the field's header, the type of a row and their number.
            rows = length(&skip(&field[6..], 15)[4..]);
        } else {
            others.extend(&field[..field.len() - reply.len()]);
        }
    }
    others.push(0);
    let Thrift::Struct(mut fields) = decode(&others) else { unreachable!() };
    fields.push((2, thrift::i64(rows as i64)));
    Thrift::Struct(fields)
}

fn length(bytes: &[u8]) -> usize {
    u32::from_be_bytes(*bytes.first_chunk().expect("a length")) as usize
}

/// What follows a value.
fn skip(mut bytes: &[u8], kind: u8) -> &[u8] {
    match kind {
        2 | 3 => &bytes[1..],
        6 => &bytes[2..],
        8 => &bytes[4..],
        4 | 10 => &bytes[8..],
        11 => &bytes[4 + length(bytes)..],
        STRUCT => {
            while bytes[0] != 0 {
                bytes = skip(&bytes[3..], bytes[0]);
            }
            &bytes[1..]
        }
        13 => (0..length(&bytes[2..])).fold(&bytes[6..], |rest, _| skip(skip(rest, bytes[0]), bytes[1])),
        _ => (0..length(&bytes[1..])).fold(&bytes[5..], |rest, _| skip(rest, bytes[0])),
    }
}
