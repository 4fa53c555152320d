//! Frames: `size, command` and for a message `magic, checksum, metadata, payload`. Each part but the last has its size.

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, Bytes};
use prost::Message;

use super::MAX_BYTES;
use super::proto::{Command, Envelope, Metadata};

const HAS_CHECKSUM: [u8; 2] = [0x0e, 0x01];

pub fn write(command: Command, message: Option<(&Metadata, &[u8])>) -> Vec<u8> {
    let mut frame = vec![0; 4];
    put_sized(&mut frame, &Envelope::from(command));
    if let Some((metadata, payload)) = message {
        frame.extend(HAS_CHECKSUM.into_iter().chain([0; 4]));
        let checked = frame.len();
        put_sized(&mut frame, metadata);
        frame.extend_from_slice(payload);
        let checksum = crc32c::crc32c(&frame[checked..]);
        frame[checked - 4..checked].copy_from_slice(&checksum.to_be_bytes());
    }
    let size = frame.len() as u32 - 4;
    frame[..4].copy_from_slice(&size.to_be_bytes());
    frame
}

/// The next command, and what follows it in its frame. What is no frame is `InvalidData`.
pub fn read(from: &mut impl Read) -> io::Result<(Option<Command>, Bytes)> {
    let invalid = || io::Error::new(ErrorKind::InvalidData, "it does not speak Pulsar's protocol");
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    let size = Some(u32::from_be_bytes(size) as usize).filter(|size| *size <= MAX_BYTES).ok_or_else(invalid)?;
    let mut frame = vec![0; size];
    from.read_exact(&mut frame)?;
    let mut frame = Bytes::from(frame);
    let envelope: Envelope = take_sized(&mut frame).ok_or_else(invalid)?;
    Ok((envelope.command, frame))
}

/// The metadata and payload in what follows a command.
pub fn open(mut rest: Bytes) -> Result<(Metadata, Bytes), &'static str> {
    if rest.starts_with(&HAS_CHECKSUM) {
        rest.advance(HAS_CHECKSUM.len());
        if rest.try_get_u32().ok() != Some(crc32c::crc32c(&rest)) {
            return Err("its checksum is wrong");
        }
    }
    Ok((take_sized(&mut rest).ok_or("its metadata cannot be read")?, rest))
}

pub fn put_sized(into: &mut Vec<u8>, message: &impl Message) {
    into.extend((message.encoded_len() as u32).to_be_bytes());
    message.encode(into).expect("a vector grows");
}

pub fn take_sized<M: Message + Default>(from: &mut impl Buf) -> Option<M> {
    let size = from.try_get_u32().ok().map(|size| size as usize).filter(|size| *size <= from.remaining())?;
    M::decode(from.take(size)).ok()
}
