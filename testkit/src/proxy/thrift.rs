//! Where a message of Thrift's framed transport ends.

use std::io::{self, BufRead};

/// Reads one request or reply, exactly as it was sent.
pub fn read_message(input: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    crate::nebula::read_frame(input)
}

/// Whether a request is a call that gets no reply.
pub fn is_oneway(request: &[u8]) -> bool {
    // The message follows the length, or that and the shortest header.
    [4, 18].iter().any(|at| request.get(*at..at + 4) == Some(&[0x80, 1, 0, 4]))
}
