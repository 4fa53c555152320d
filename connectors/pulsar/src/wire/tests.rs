//! The decoder on what the encoder makes, and on that with seeded damage.

use bytes::Bytes;
use fastrand::Rng;
use graphferry_topics::{Message, Messages, Offset};

use super::proto::{Command, Delivery, Id, Metadata};
use super::{Compression, Entry, MAX_BYTES, Packed, frame, pack};
use crate::chunks::Chunks;

type Pair = (Option<Vec<u8>>, Option<Vec<u8>>);

fn at(entry: u64) -> Offset {
    Offset { ledger: Some(7), entry, index: 0 }
}

fn pairs(random: &mut Rng) -> Vec<Pair> {
    let part = |random: &mut Rng| {
        let most = if random.bool() { b'z' } else { u8::MAX };
        (random.u8(..5) > 0).then(|| (0..random.usize(1..40)).map(|_| random.u8(b'a'..=most)).collect())
    };
    (0..random.usize(1..12)).map(|_| (part(random), part(random))).collect()
}

fn packed(pairs: &[Pair], compression: Compression) -> Packed {
    let messages =
        pairs.iter().map(|(key, value)| Message { key: key.as_deref(), value: value.as_deref(), ..Message::default() });
    pack(&messages.collect::<Vec<_>>(), compression).unwrap()
}

fn framed(entry: i64, Packed { metadata, payload }: &Packed) -> Vec<u8> {
    let delivery = Delivery { consumer: 1, id: Id { ledger: 7, entry, index: None } };
    frame::write(Command::Delivery(delivery), Some((metadata, payload)))
}

fn arrive(mut frame: &[u8]) -> Option<Entry> {
    match frame::read(&mut frame) {
        Ok((Some(Command::Delivery(delivery)), rest)) => Some(Entry::new(&delivery.id, rest)),
        _ => None,
    }
}

/// Its messages, or the first fault.
fn unpacked(entry: &Entry) -> Result<Vec<Pair>, String> {
    let mut messages = Messages::default();
    entry.unpack(Offset::default(), &mut messages);
    assert!(messages.iter().map(|message| message.offset).is_sorted());
    let pair = |(index, Message { key, value, .. }): (usize, Message)| match messages.fault(index) {
        Some(fault) => Err(fault.to_owned()),
        None => Ok((key.map(Vec::from), value.map(Vec::from))),
    };
    messages.iter().enumerate().map(pair).collect()
}

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    for _ in 0..random.usize(1..4) {
        let place = random.usize(..=bytes.len());
        match (random.u8(..4), bytes.get_mut(place)) {
            (0, _) => bytes.truncate(place),
            (1, Some(byte)) => *byte ^= 1 << random.u8(..8),
            (2, Some(byte)) => *byte = 0xff,
            _ => bytes.insert(place, random.u8(..)),
        }
    }
}

#[test]
fn messages_come_back_and_a_damaged_frame_never_gives_others() {
    let mut random = Rng::with_seed(8);
    for compression in Compression::ALL.into_iter().cycle().take(5000) {
        let pairs = pairs(&mut random);
        let mut frame = framed(3, &packed(&pairs, compression));
        assert_eq!(unpacked(&arrive(&frame).unwrap()).as_ref(), Ok(&pairs));
        damage(&mut frame, &mut random);
        if let Some(Ok(survivors)) = arrive(&frame).as_ref().map(unpacked) {
            assert_eq!(survivors, pairs);
        }
    }
}

#[test]
fn whatever_a_producer_sends_is_accounted_for() {
    let (mut random, mut chunks, mut faults) = (Rng::with_seed(9), Chunks::default(), 0);
    for (number, compression) in (0..20_000).zip(Compression::ALL.into_iter().cycle()) {
        let mut entry = packed(&pairs(&mut random), compression);
        let odd = [i32::MIN, -1, 0, 1, 2, 3, 1000, i32::MAX].map(Some);
        let (first, second) = (random.choice(odd).unwrap(), random.choice(odd).unwrap());
        let metadata = &mut entry.metadata;
        match random.u8(..8) {
            0 => metadata.batch = first,
            1 => metadata.compression = first,
            2 => metadata.full_size = first.map(|size| size as u32),
            3 => (metadata.chunks_of, metadata.chunk, metadata.chunks) = (Some(vec![random.u8(..2)]), first, second),
            4 => metadata.time = random.i64(..),
            _ => damage(&mut entry.payload, &mut random),
        }
        if let Some(whole) = chunks.join(arrive(&framed(number, &entry)).unwrap()) {
            let outcome = unpacked(&whole);
            faults += usize::from(outcome.is_err());
            assert!(outcome.is_err() || whole.metadata.batch.is_some() || outcome.unwrap().len() == 1);
        }
        assert!(chunks.whole_from(at(number as u64)) <= at(number as u64));
    }
    assert!(faults > 5000, "{faults}");
}

#[test]
fn what_is_too_large_or_encrypted_is_refused() {
    assert!(frame::read(&mut &b"HTTP/1.1 400 Bad Request"[..]).unwrap_err().to_string().contains("protocol"));
    let fault = |metadata| unpacked(&Entry { offset: at(0), metadata, payload: Ok(Bytes::new()) }).unwrap_err();
    let full_size = Some(MAX_BYTES as u32 + 1);
    assert!(fault(Metadata { compression: Some(3), full_size, ..Metadata::default() }).contains("128 MiB"));
    let secret = Metadata { encryption_keys: vec![Vec::new()], batch: Some(4), ..Metadata::default() };
    assert_eq!(fault(secret), "a batch of 4 messages cannot be read: it is encrypted");
}

#[test]
fn chunks_of_two_producers_are_joined_and_never_acknowledged_in_part() {
    let mut chunks = Chunks::default();
    let mut join = |entry, name: u8, number, text: &'static str| {
        let metadata =
            Metadata { chunks_of: Some(vec![name]), chunk: Some(number), chunks: Some(2), ..Metadata::default() };
        let whole = chunks.join(Entry { offset: at(entry), metadata, payload: Ok(text.into()) });
        let value = whole.map(|whole| unpacked(&whole).map(|pairs| pairs[0].1.clone().unwrap()).map_err(drop));
        (value, chunks.whole_from(at(entry + 1)).entry)
    };
    assert_eq!(join(0, 1, 0, "a"), (None, 0));
    assert_eq!(join(1, 2, 0, "c"), (None, 0));
    assert_eq!(join(2, 1, 1, "b"), (Some(Ok(b"ab".into())), 0));
    assert_eq!(join(3, 2, 1, "d"), (Some(Ok(b"cd".into())), 4));
    assert_eq!(join(4, 3, 1, "f"), (Some(Err(())), 5));
}
