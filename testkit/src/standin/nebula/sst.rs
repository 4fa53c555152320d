//! Reads RocksDB's block-based tables, as far as INGEST does.

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

/// What INGEST makes of a file.
pub enum Verdict {
    /// It succeeds. What is corrupt or out of order cannot be read afterwards, and is not among these.
    Taken(Pairs),
    Refused,
    Crash(&'static str),
}

const MAGIC: u64 = 0x88e2_41b7_85f4_cff7;

pub fn read(file: &[u8]) -> Verdict {
    judge(file).unwrap_or(Verdict::Refused)
}

fn judge(file: &[u8]) -> Option<Verdict> {
    let footer: &[u8; 53] = file.last_chunk()?;
    let version = u32::from_le_bytes(*footer[41..].first_chunk()?);
    if footer[0] != 1 || footer[45..] != MAGIC.to_le_bytes() || !(2..=5).contains(&version) {
        return None;
    }
    let handles = &mut &footer[1..];
    let (meta, index) = (handle(handles)?, handle(handles)?);
    let (_, properties) = pairs(&block(file, meta)?)?.into_iter().find(|(name, _)| name == b"rocksdb.properties")?;
    let properties = pairs(&block(file, handle(&mut &properties[..])?)?)?;
    let property = |name: &str| {
        let found = properties.iter().find(|(key, _)| key.strip_prefix(b"rocksdb.") == Some(name.as_bytes()));
        found.map(|(_, value)| &value[..])
    };
    let number = |name| property(name).and_then(|mut value| varint(&mut value)).unwrap_or(0);
    property("external_sst_file.version").and(property("external_sst_file.global_seqno"))?;
    if number("num.entries") == 0 || property("comparator").is_some_and(|name| name != b"leveldb.BytewiseComparator") {
        return None;
    }
    if number("raw.key.size") + number("raw.value.size") == 0 {
        return Some(Verdict::Crash("an SST file lacks rocksdb.raw.key.size and rocksdb.raw.value.size"));
    }
    if number("index.value.is.delta.encoded") != 0 {
        return Some(Verdict::Crash("the stand-in does not know this: an SST file with a delta-encoded index"));
    }
    // Each key ends with a sequence number and a type; the keys of the index may not.
    let trailer = if number("index.key.is.user.key") == 0 { 8 } else { 0 };
    let mut entries = Pairs::new();
    for (last, place) in pairs(&block(file, index)?)? {
        let last = last.get(..last.len().checked_sub(trailer)?)?;
        for (mut key, value) in
            block(file, handle(&mut &place[..])?).and_then(|block| pairs(&block)).unwrap_or_default()
        {
            if key.split_off(key.len().checked_sub(8)?) != [1, 0, 0, 0, 0, 0, 0, 0] {
                return None;
            }
            if &key[..] > last || entries.last().is_some_and(|(before, _)| *before >= key) {
                return Some(Verdict::Taken(Pairs::new()));
            }
            entries.push((key, value));
        }
    }
    Some(Verdict::Taken(entries))
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let length = rest.iter().take(9).position(|&byte| byte < 0x80)?;
    Some(rest.split_off(..=length)?.iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}

/// The offset and the size of a block.
fn handle(rest: &mut &[u8]) -> Option<(usize, usize)> {
    Some((varint(rest)?, varint(rest)?))
}

/// The contents of a block whose checksum is right.
fn block(file: &[u8], (offset, size): (usize, usize)) -> Option<Vec<u8>> {
    let (checked, checksum) = file.get(offset..)?.get(..size + 5)?.split_last_chunk()?;
    if crc32c::crc32c(checked).rotate_right(15).wrapping_add(0xa282_ead8) != u32::from_le_bytes(*checksum) {
        return None;
    }
    match checked.split_last()? {
        (0, contents) => Some(contents.to_vec()),
        (4, mut packed) => varint(&mut packed).and_then(|size| lz4_flex::block::decompress(packed, size).ok()),
        _ => None,
    }
}

/// The entries of a block. A search starts at a restart point, so each must be at a whole key.
fn pairs(block: &[u8]) -> Option<Pairs> {
    let (rest, count) = block.split_last_chunk()?;
    let (body, restarts) = rest.split_at(rest.len().checked_sub(4 * u32::from_le_bytes(*count) as usize)?);
    let mut restarts = restarts.as_chunks().0.iter().map(|&offset| u32::from_le_bytes(offset) as usize).peekable();
    let (rest, mut key, mut pairs) = (&mut &*body, Vec::new(), Pairs::new());
    while !rest.is_empty() {
        let restart = restarts.next_if_eq(&(body.len() - rest.len())).is_some();
        let (shared, own, value) = (varint(rest)?, varint(rest)?, varint(rest)?);
        key = [key.get(..shared).filter(|_| !restart || shared == 0)?, rest.split_off(..own)?].concat();
        pairs.push((key.clone(), rest.split_off(..value)?.to_vec()));
    }
    (pairs.is_empty() || restarts.next().is_none()).then_some(pairs)
}
