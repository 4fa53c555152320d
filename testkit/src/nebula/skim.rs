//! Passes over the rows of a scan's reply without decoding them.

use crate::standin::thrift::{LIST, STRUCT, Thrift};

/// What a scan returned, with the number of rows in place of its `DataSet`. That may hold no polygon.
pub fn count_rows(frame: &[u8]) -> Thrift {
    // The frame's length, the version, the method, the sequence number and the header of the result.
    let (head, mut rest) = frame.split_at(12 + length(&frame[8..]) + 7);
    // Without its length, the rest reads as a message of the unframed transport.
    let (mut others, mut rows) = (head[4..].to_vec(), 0);
    while rest[0] != 0 {
        let field = rest;
        rest = skip(&field[3..], field[0]);
        if field.starts_with(&[STRUCT, 0, 2]) {
            // After the list of column names come the header of the rows, their type and their number.
            rows = length(&skip(&field[6..], LIST)[4..]);
        } else {
            others.extend(&field[..field.len() - rest.len()]);
        }
    }
    others.extend(rest);
    super::decode(&others).with(2, rows as i64)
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
