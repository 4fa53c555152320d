//! Where a message of Thrift's framed transport ends.

use std::io::{self, BufRead};

/// Reads one request or reply, exactly as it was sent.
pub fn read_message(input: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut message = length.to_vec();
    message.resize(4 + u32::from_be_bytes(length) as usize, 0);
    input.read_exact(&mut message[4..])?;
    Ok(message)
}

/// Whether a request is a call that gets no reply.
pub fn is_oneway(request: &[u8]) -> bool {
    request.get(4..8) == Some(&[0x80, 1, 0, 4])
}
