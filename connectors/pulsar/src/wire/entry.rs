//! What a broker stores as one: a message, a batch of them, or a chunk of one.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use graphferry_topics::{Message, Messages, Offset};

use super::proto::{Id, InBatch, Metadata};
use super::{Compression, frame};

/// The most that a frame or an expanded entry can take.
pub const MAX_BYTES: usize = 128 << 20;

/// The position that follows an entry. The entry -1 stands before the first of its ledger.
pub fn after(id: &Id) -> Offset {
    match (id.ledger.try_into(), id.entry.saturating_add(1).try_into()) {
        (Ok(ledger), Ok(entry)) => Offset { ledger: Some(ledger), entry, index: 0 },
        _ => Offset::default(),
    }
}

/// The entry at a position, where the default stands for the earliest.
pub fn id_of(position: Offset) -> Id {
    let (ledger, entry) = position.ledger.map_or((-1, -1), |ledger| (ledger as i64, position.entry as i64));
    Id { ledger, entry, index: None }
}

/// An entry as it arrived.
pub struct Entry {
    pub offset: Offset,
    pub metadata: Metadata,
    /// Or why it cannot be read.
    pub payload: Result<Bytes, &'static str>,
}

impl Entry {
    pub fn new(id: &Id, rest: Bytes) -> Self {
        let offset = Offset { ledger: Some(id.ledger.max(0) as u64), entry: id.entry.max(0) as u64, index: 0 };
        match frame::open(rest) {
            Ok((metadata, payload)) => Self { offset, metadata, payload: Ok(payload) },
            Err(fault) => Self { offset, metadata: Metadata::default(), payload: Err(fault) },
        }
    }

    /// How many messages the broker counts it as.
    pub fn messages(&self) -> u32 {
        self.metadata.batch().max(1) as u32
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.payload.as_ref().map_or(0, Bytes::len)
    }

    /// Appends its messages at or after `from`. What cannot be read is one bad message.
    pub fn unpack(&self, from: Offset, into: &mut Messages) {
        let mut offset = self.offset;
        if let Err(fault) = self.unpack_until_fault(from, &mut offset, into) {
            let reason = match self.messages().saturating_sub(offset.index) {
                0 | 1 => format!("the message cannot be read: {fault}"),
                left => format!("a batch of {left} messages cannot be read: {fault}"),
            };
            into.push_bad(offset, self.metadata.time, reason);
        }
    }

    fn unpack_until_fault(&self, from: Offset, offset: &mut Offset, into: &mut Messages) -> Result<(), &'static str> {
        let (metadata, payload) = (&self.metadata, self.payload.as_deref().map_err(|fault| *fault)?);
        if !metadata.encryption_keys.is_empty() {
            return Err("it is encrypted");
        }
        let payload = match metadata.compression() {
            0 => Cow::Borrowed(payload),
            number => Compression::expand(number, payload, metadata.full_size() as usize)?.into(),
        };
        let mut push = |offset: Offset, header: InBatch, payload: &[u8]| {
            if offset >= from && !header.is_compacted_out() {
                let key = header.key.as_deref().filter(|_| !header.is_key_null());
                let decoded = key.filter(|_| header.is_key_base64()).and_then(|key| BASE64_STANDARD.decode(key).ok());
                let (key, value) = inline_pair(payload).unwrap_or((decoded.as_deref().or(key), payload));
                // As for Pulsar's compaction, an empty value is a tombstone.
                let value = Some(value).filter(|value| !value.is_empty() && !header.is_null());
                into.push(Message { offset, time: metadata.time, key, value });
            }
        };
        let Some(count) = metadata.batch else {
            let Metadata { is_key_base64, is_null, is_key_null, .. } = *metadata;
            let header =
                InBatch { key: metadata.key.clone(), is_key_base64, is_null, is_key_null, ..InBatch::default() };
            push(*offset, header, &payload);
            return Ok(());
        };
        const CUT_SHORT: &str = "it is cut short";
        let mut rest = &payload[..];
        for _ in 0..count {
            let header: InBatch = frame::take_sized(&mut rest).ok_or(CUT_SHORT)?;
            let value = rest.split_off(..header.size as usize).ok_or(CUT_SHORT)?;
            push(*offset, header, value);
            offset.index += 1;
        }
        if rest.is_empty() { Ok(()) } else { Err("it is longer than its batch says") }
    }
}

/// The key and value in a payload of the schema `KeyValue` with the encoding `INLINE`: each after its size, or -1 for
/// none. No text starts as such a size does.
fn inline_pair(mut payload: &[u8]) -> Option<(Option<&[u8]>, &[u8])> {
    let mut part = || match i32::from_be_bytes(payload.split_off(..4)?.try_into().ok()?) {
        -1 => Some(None),
        size => payload.split_off(..size as usize).map(Some),
    };
    let pair = (part()?, part()?.unwrap_or_default());
    payload.is_empty().then_some(pair)
}

/// An entry to be sent. Its producer fills in the rest of the metadata.
pub struct Packed {
    pub metadata: Metadata,
    pub payload: Vec<u8>,
}

/// Makes one entry of messages.
pub fn pack(messages: &[Message], compression: Compression) -> std::io::Result<Packed> {
    let header = |message: &Message| {
        // Keys are text on the wire.
        let encoded = message.key.filter(|key| str::from_utf8(key).is_err()).map(|key| BASE64_STANDARD.encode(key));
        InBatch {
            is_key_base64: encoded.is_some().then_some(true),
            key: encoded.map(String::into_bytes).or_else(|| message.key.map(<[u8]>::to_vec)),
            size: message.value.map_or(0, <[u8]>::len) as i32,
            is_null: message.value.is_none().then_some(true),
            ..InBatch::default()
        }
    };
    let (mut metadata, mut payload) = (Metadata::default(), Vec::new());
    for message in messages {
        let header = header(message);
        if messages.len() == 1 {
            (metadata.key, metadata.is_key_base64, metadata.is_null) =
                (header.key, header.is_key_base64, header.is_null);
        } else {
            metadata.batch = Some(messages.len() as i32);
            frame::put_sized(&mut payload, &header);
        }
        payload.extend_from_slice(message.value.unwrap_or_default());
    }
    (metadata.compression, metadata.full_size) = (Some(compression as i32), Some(payload.len() as u32));
    Ok(Packed { metadata, payload: compression.shrink(payload)? })
}
